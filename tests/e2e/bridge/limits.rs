//! One client cannot use the bridge up. The exact deadlines are tested in the core, which needs no
//! clock.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use rstest::rstest;
use rustix::process::Signal;
use serde_json::json;

use super::client::{Caller, TOKEN};
use super::rig::{Is, Rig, to};
use crate::rpc::inbox::{assert_holds, block_on};
use crate::rpc::omp::signal;

#[rstest]
#[case::at_the_limit(64, json!({ "id": "deep", "ok": true }))]
#[case::one_more(65, json!({ "id": null, "error": { "code": "bad_frame" } }))]
#[case::enough_to_overflow_a_stack(200_000, json!({ "id": null, "error": { "code": "bad_frame" } }))]
fn nesting_is_limited(#[case] depth: usize, #[case] reply: serde_json::Value) {
    let mut rig = Rig::new();
    let request =
        json!({ "id": "deep", "method": "agents.list", "sessionId": rig.client.session, "x": "X" });
    let nest = "[".repeat(depth - 1) + &"]".repeat(depth - 1);
    rig.client
        .write(request.to_string().replace(r#""X""#, &nest) + "\n");
    assert_holds!(rig.client.frames.wait(&json!({})), reply);
    rig.client.sync();
}

#[test]
fn the_201st_client_is_turned_away_and_the_others_stay() {
    let mut rig = Rig::new();
    let _others: Vec<_> = (1..200).map(|_| rig.connect()).collect();
    let mut late = Caller::connect(&rig.socket());
    assert_holds!(late.frames.rest(), [{ "id": null, "error": { "code": "busy" } }]);
    rig.client.sync();
}

#[test]
fn connections_that_never_say_hello_cannot_lock_a_client_out() {
    let mut rig = Rig::new();
    let mut silent = Vec::new();
    for _ in 1..200 {
        silent.push(Caller::connect(&rig.socket()));
        // Keeps the listener's backlog short, since macOS refuses when it is full.
        rig.client.row("Main");
    }
    assert_holds!(rig.connect().row("Main"), { "kind": "main" });
}

#[test]
fn a_connection_that_never_finishes_its_hello_is_closed_and_no_other() {
    let mut rig = Rig::new();
    let mut slow = Caller::connect(&rig.socket());
    slow.write(r#"{"id":1,"method":"hel"#);
    assert_holds!(slow.frames.rest(), [{ "id": null, "error": { "code": "unauthorized" } }]);
    rig.client.sync();
}

#[test]
fn a_client_may_have_128_requests_waiting_for_omp() {
    let mut rig = Rig::with_host("hold = ['definitions']");
    let mut send = || rig.client.send("definitions.list", json!({}));
    let (waiting, one_more): (Vec<u64>, u64) = ((0..128).map(|_| send()).collect(), send());
    assert_holds!(rig.client.error(one_more), { "code": "busy" });
    assert_holds!(rig.connect().row("Main"), { "kind": "main" });
    rig.omp.release("definitions");
    for id in waiting {
        rig.client.result(id);
    }
}

#[test]
fn a_client_that_does_not_read_is_dropped_and_no_other() {
    let mut rig = Rig::new();
    rig.child("Alpha", Is::Parked);
    let activity = "x".repeat(500_000);
    rig.fake(
        "fake_update",
        json!({ "agentId": "Alpha", "activity": activity }),
    );
    let size = rig.client.ask("agents.list", json!({})).to_string().len();
    let requests = (10 << 20) / size.min(500_000);

    let mut slow = rig.connect();
    let request = json!({ "id": 1, "method": "agents.list", "sessionId": slow.session, "params": { "persisted": false } });
    slow.write(format!("{request}\n").repeat(requests));
    // Blank lines ask for nothing, and go on being taken until the bridge closes.
    let closed = std::iter::repeat_with(|| block_on(slow.frames.peer.write(&[b'\n'; 4096])));
    let error = closed
        .take(1 << 14)
        .find_map(Result::err)
        .expect("never dropped");
    assert_ne!(error.kind(), std::io::ErrorKind::TimedOut);
    assert_holds!(rig.client.row("Alpha"), { "state": "parked" });
}

#[test]
fn reads_are_answered_while_omp_is_stopped() {
    let mut rig = Rig::new();
    rig.child("Alpha", Is::Parked);
    signal(rig.omp.pid(), Signal::STOP);
    assert_holds!(rig.client.ask("agents.list", json!({})), { "agents": [{}, { "id": "Alpha" }] });
    assert_holds!(rig.client.refusal("agents.steer", to("Alpha")), { "code": "parked" });
}

#[test]
fn a_flood_from_one_client_starves_no_other() {
    let mut rig = Rig::new();
    let flooder = std::os::unix::net::UnixStream::connect(rig.socket()).unwrap();
    let hello = json!({ "id": 0, "method": "hello", "params": { "token": TOKEN } });
    let request = json!({ "id": 1, "method": "agents.list", "sessionId": rig.client.session });
    let burst = format!("{request}\n").repeat(100);
    let (mut writer, mut reader) = (&flooder, &flooder);
    write!(writer, "{hello}\n{burst}").unwrap();
    let served = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(move || std::io::copy(&mut reader, &mut std::io::sink()));
        let (served, burst) = (&served, &burst);
        scope.spawn(move || {
            while !served.load(Ordering::Relaxed) && writer.write_all(burst.as_bytes()).is_ok() {}
            writer.shutdown(std::net::Shutdown::Both)
        });
        // The flood ends only after this, so a starved client would run into the deadline.
        let _stop = StopOnDrop(served);
        for _ in 0..3 {
            assert_holds!(rig.client.sync(), { "agents.list": { "available": true } });
        }
    });
}

struct StopOnDrop<'a>(&'a AtomicBool);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
