//! Feeds arbitrary bytes to the core, for the fuzz targets. Each function panics on a finding.

use std::time::Instant;

use ompkit_protocol::bridge::limits;
use ompkit_protocol::link::{self, FromHost, Init, Probe, Row};
use serde_json::{Value, json};

use super::Token;
use super::core::{Core, Output, Ticket};

/// Not all text, so that a fuzzer cannot make the core echo it by chance.
const TOKEN: &str = "token-\u{1f511}-3f9c";

/// Sends the bytes as a stranger, and then as a client that has said `hello` in session `s`.
/// `Main`, a running child `Live` and a parked one `Parked` are registered.
pub fn client_frames(bytes: &[u8]) {
    let (mut sidecar, client) = Sidecar::greeted();
    let stranger = sidecar.core.handle_connect(sidecar.now);
    sidecar.send(stranger, bytes);
    sidecar.send(client, bytes);
    sidecar.finish();
}

/// Gives the bytes to a fresh sidecar, and then to one in the state of [`client_frames`] that
/// waits for the replies to calls 3 to 11, one of each kind.
pub fn host_lines(bytes: &[u8]) {
    let mut fresh = Sidecar::new();
    fresh.core.handle_host(bytes, fresh.now);
    fresh.finish();

    let (mut sidecar, client) = Sidecar::greeted();
    for (method, child) in [
        ("capabilities.get", ""),
        ("definitions.list", ""),
        ("agents.steer", "Live"),
        ("agents.followUp", "Live"),
        ("agents.turn", "Live"),
        ("agents.kill", "Live"),
        ("agents.kill", "Parked"),
        ("agents.output", "Parked"),
        ("agents.usage", "Parked"),
    ] {
        let params = json!({ "agentId": child, "text": "t", "agent": "task" });
        let request = json!({ "id": 1, "method": method, "sessionId": "s", "params": params });
        sidecar.send(client, format!("{request}\n").as_bytes());
    }
    sidecar.core.handle_host(bytes, sidecar.now);
    sidecar.core.handle_host(b"\n", sidecar.now);
    sidecar.finish();
}

struct Sidecar {
    core: Core,
    now: Instant,
}

impl Sidecar {
    fn new() -> Self {
        let now = Instant::now();
        Self {
            core: Core::new(now),
            now,
        }
    }

    fn greeted() -> (Self, Ticket) {
        let mut sidecar = Self::new();
        let row = |generation, id: &str, kind: &str, status: &str| Row {
            id: id.into(),
            generation,
            kind: kind.into(),
            status: status.into(),
            live: status == "running",
            session_file: Some(format!("/r/{id}.jsonl")),
            session_id: Some("s".into()),
            ..Row::default()
        };
        let rows = vec![
            row(1, "Main", "main", "running"),
            row(2, "Live", "sub", "running"),
            row(3, "Parked", "sub", "parked"),
        ];
        let init = Init {
            version: link::VERSION,
            token: Token::new(TOKEN),
            dir: "/b".into(),
            pid: 1,
            stale_inode: None,
        };
        let adopt = FromHost::Adopt {
            session_id: Some("s".into()),
            root: Some("/r.jsonl".into()),
            probe: Probe::default(),
            rows,
        };
        let lines = format!("{}\n{}\n", json!(FromHost::Init(init)), json!(adopt));
        sidecar.core.handle_host(lines.as_bytes(), sidecar.now);
        let client = sidecar.core.handle_connect(sidecar.now);
        let hello = json!({ "id": 0, "method": "hello", "params": { "token": TOKEN } });
        sidecar.send(client, format!("{hello}\n").as_bytes());
        sidecar.pass_time();
        assert!(sidecar.core.wants_bytes(client), "hello was not answered");
        (sidecar, client)
    }

    fn send(&mut self, client: Ticket, bytes: &[u8]) {
        self.core.handle_bytes(client, bytes);
        self.core.handle_bytes(client, b"\n");
        while self.core.serve_frame(client, self.now) {
            self.inspect();
        }
    }

    fn pass_time(&mut self) {
        self.now += limits::CALL_TIME;
        self.core.handle_time(self.now);
        self.inspect();
    }

    fn finish(mut self) {
        self.inspect();
        // A request that timed out may go on to one further wait, but not for ever.
        for _ in 0..8 {
            self.pass_time();
        }
        assert_eq!(
            self.core.next_deadline(),
            None,
            "the core does not come to rest"
        );
    }

    fn inspect(&mut self) {
        while let Some(output) = self.core.poll_output() {
            match output {
                Output::Send(_, frames) => {
                    let text = std::str::from_utf8(frames.bytes()).expect("frames are UTF-8");
                    assert!(text.ends_with('\n'), "a frame is cut");
                    for line in text.lines() {
                        let frame: Value = serde_json::from_str(line).expect("a frame is JSON");
                        assert!(
                            frame["type"] == "event" || frame["ok"].is_boolean(),
                            "{line}"
                        );
                        assert!(
                            !frame["error"].to_string().contains(TOKEN),
                            "an error quotes the token"
                        );
                    }
                }
                Output::Scan(ticket, _) => {
                    self.core.handle_scan(ticket, Ok(Vec::new()), self.now);
                }
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::client(client_frames, r#"{"id":1,"method":"agents.steer","sessionId":"s","params":{"agentId":"Live","text":"\ud83d"}}"#)]
    #[case::host(host_lines, r#"{"type":"reply","call":10,"outcome":{"status":"messages","total":2,"messages":[{"content":[{"type":"text"}]}]}}"#)]
    fn a_damaged_line_breaks_nothing(#[case] feed: fn(&[u8]), #[case] line: &str) {
        let mut random = fastrand::Rng::with_seed(1);
        feed(line.as_bytes());
        for _ in 0..50 {
            let mut bytes = line.as_bytes().to_vec();
            bytes[random.usize(..line.len())] = random.u8(..);
            feed(&bytes);
        }
    }
}
