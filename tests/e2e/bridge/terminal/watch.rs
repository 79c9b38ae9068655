//! `ompkit children watch`.

use std::process::Stdio;
use std::sync::mpsc;

use ompkit_harness::client::{Dialect, Outcome, Peer, validate};
use ompkit_harness::host::process::Process;
use ompkit_protocol::link;
use ompkit_protocol::schema::Schema;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::command;
use super::pty::Pty;
use crate::bridge::rig::{Is, Rig};
use crate::rpc::inbox::{Inbox, block_on};
use crate::rpc::omp::{signal, spawn};
use crate::support::DEADLINE;

/// The events that `watch` prints.
struct Printed(Process);

impl Dialect for Printed {
    const FRAMES: &str = "bridge frames";

    async fn line(&mut self) -> Outcome<Option<Vec<u8>>> {
        Ok(self.0.line().await?)
    }

    fn receive(&mut self, frame: &Value) -> Outcome {
        validate(frame, Schema::NoliBridge.validate(frame))
    }
}

fn watch(rig: &Rig) -> Inbox<Printed> {
    Inbox::new(Peer::speaking(Printed(spawn(&command(rig, &["watch"])))))
}

#[test]
fn a_pipe_gets_the_rows_then_events_through_a_switch_until_omp_ends() {
    let mut rig = Rig::new();
    rig.child("Alpha", Is::Idle);
    let mut events = watch(&rig);
    events.wait(&json!({ "agent": { "id": "Alpha", "state": "idle" } }));
    rig.omp.on("fake_park", "Alpha");
    events.wait(&json!({ "agent": { "id": "Alpha", "state": "parked" } }));

    rig.switch("new_session", json!({}));
    let session = rig.omp.state()["sessionId"].take();
    events.wait(&json!({ "sessionId": session, "agent": { "id": "Main" } }));
    rig.child("Beta", Is::Running);
    events.wait(&json!({ "sessionId": session, "agent": { "id": "Beta", "live": true } }));

    rig.omp.finish();
    events.rest();
    assert_eq!(block_on(events.peer.0.wait()).unwrap().code(), Some(0));
}

#[test]
fn a_restarted_sidecar_is_followed_and_a_lost_one_is_an_error() {
    let mut rig = Rig::new();
    let mut events = watch(&rig);
    let mut kill_sidecar = |rig: &mut Rig| {
        events.wait(&json!({ "agent": { "id": "Main" } }));
        let pid = rig.omp.registry()["sidecarPid"].as_u64().unwrap();
        signal(pid as u32, Signal::KILL);
    };
    (0..=link::RESTARTS).for_each(|_| kill_sidecar(&mut rig));
    events.rest();
    assert_eq!(block_on(events.peer.0.wait()).unwrap().code(), Some(2));
}

#[test]
fn a_terminal_gets_the_tree_redrawn_in_place() {
    let mut rig = Rig::new();
    rig.child("Alpha", Is::Idle);
    let mut screen = Pty::spawn(command(&rig, &["watch"]), 80, 24);
    let first = screen.through("\x1b[J");
    assert!(first.contains("└─ Alpha  idle"), "{first:?}");
    assert_eq!(first.matches('\n').count(), 3);
    rig.omp.on("fake_park", "Alpha");
    let later = screen.through("└─ Alpha  parked");
    assert!(later.starts_with("\r\x1b[3A"), "{later:?}");
}

#[test]
fn a_watch_ends_when_its_reader_has_left() {
    let rig = Rig::new();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut watch = command(&rig, &["watch"]);
    let watch = watch.stdout(writer).stderr(Stdio::piped()).spawn().unwrap();
    let (sender, ended) = mpsc::channel();
    std::thread::spawn(move || sender.send(watch.wait_with_output().unwrap()));
    let ended = ended.recv_timeout(DEADLINE).unwrap();
    assert!(
        ended.status.success() && ended.stderr.is_empty(),
        "{ended:?}"
    );
}
