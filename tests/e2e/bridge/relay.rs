//! Stands between the typed client and the bridge, and validates every frame in both directions.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::thread;

use ompkit_harness::client::bridge::{schema_of, validate_response};
use ompkit_protocol::schema::Schema;
use serde_json::Value;

/// Carries one connection. Dropping it fails the test if a frame was bad, or none came.
pub(super) struct Relay {
    path: PathBuf,
    seen: Arc<Mutex<Seen>>,
    _dir: tempfile::TempDir,
}

#[derive(Default)]
struct Seen {
    /// The method of each request, by its id.
    methods: HashMap<String, String>,
    replies: usize,
    faults: Vec<String>,
}

impl Seen {
    fn request(&mut self, frame: &Value) -> Result<(), String> {
        let method = frame["method"].as_str().unwrap_or_default();
        self.methods.insert(frame["id"].to_string(), method.into());
        let valid = schema_of(method).validate_as("request", frame);
        valid.map_err(|violation| format!("a request for {method} {violation}"))
    }

    fn answer(&mut self, frame: &Value) -> Result<(), String> {
        self.replies += 1;
        let valid = match self.methods.get(&frame["id"].to_string()) {
            Some(method) => validate_response(method, frame),
            None if frame["type"] == "event" => Schema::NoliBridge.validate_as("event", frame),
            None => Schema::NoliBridge.validate_as("response", frame),
        };
        valid.map_err(|violation| format!("{frame} {violation}"))
    }
}

impl Relay {
    pub(super) fn to(bridge: &Path) -> Self {
        let dir = tempfile::tempdir_in("/tmp").unwrap();
        let path = dir.path().join("relay");
        let listener = UnixListener::bind(&path).unwrap();
        let bridge = UnixStream::connect(bridge).unwrap();
        let seen = Arc::<Mutex<Seen>>::default();
        let shared = Arc::clone(&seen);
        thread::spawn(move || {
            let (client, _) = listener.accept().unwrap();
            thread::scope(|scope| {
                scope.spawn(|| carry(&client, &bridge, &shared, Seen::request));
                carry(&bridge, &client, &shared, Seen::answer);
            });
        });
        Self {
            path,
            seen,
            _dir: dir,
        }
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }
}

/// A frame is checked before it is passed on, so no test can act on one that was not.
fn carry(
    from: &UnixStream,
    mut to: &UnixStream,
    seen: &Mutex<Seen>,
    check: fn(&mut Seen, &Value) -> Result<(), String>,
) {
    for line in BufReader::new(from).lines().map_while(Result::ok) {
        let mut seen = seen.lock().unwrap();
        let frame = serde_json::from_str(&line).map_err(|error| error.to_string());
        let fault = frame.and_then(|frame| check(&mut seen, &frame)).err();
        seen.faults.extend(fault);
        drop(seen);
        // The other side may have closed, which its own direction passes on.
        let _ = writeln!(to, "{line}");
    }
    let _ = to.shutdown(Shutdown::Write);
}

impl Drop for Relay {
    fn drop(&mut self) {
        if !thread::panicking() {
            let seen = self.seen.lock().unwrap();
            assert!(seen.faults.is_empty(), "{:#?}", seen.faults);
            assert_ne!(seen.replies, 0, "nothing came through the relay");
        }
    }
}

#[test]
#[should_panic(expected = "does not satisfy")]
fn a_frame_that_breaks_its_schema_fails_the_test() {
    let scratch = crate::support::Scratch::new();
    let server = UnixListener::bind(scratch.path("server")).unwrap();
    let relay = Relay::to(&scratch.path("server"));
    writeln!(server.accept().unwrap().0, r#"{{"type":"event"}}"#).unwrap();
    let client = UnixStream::connect(relay.path()).unwrap();
    BufReader::new(client)
        .read_line(&mut String::new())
        .unwrap();
}
