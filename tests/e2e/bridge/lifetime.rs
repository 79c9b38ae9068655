//! omp and the sidecar ending, each without the other.

use rstest::rstest;
use rustix::process::Signal;
use serde_json::json;

use super::rig::{self, Is, Rig, say, to};
use crate::rpc::inbox::assert_holds;
use crate::rpc::omp::{Omp, signal};
use crate::support::Scratch;

/// Kills the sidecar, and gives omp's warning.
fn kill_sidecar(rig: &mut Rig) -> String {
    let pid = rig.omp.registry()["sidecarPid"].as_u64().unwrap();
    signal(pid.try_into().unwrap(), Signal::KILL);
    rig.omp.warning()
}

fn restart_sidecar(rig: &mut Rig) {
    assert!(kill_sidecar(rig).starts_with("Noli bridge: "));
    rig.omp.ask("fake_listening", json!({}));
    rig.client.frames.rest();
    rig.client = rig.connect();
}

#[rstest]
#[case::end_of_input(None, Some(0))]
#[case::sigterm(Some(Signal::TERM), Some(143))]
#[case::sigkill(Some(Signal::KILL), None)]
fn when_omp_ends_clients_are_closed_and_the_socket_goes(
    #[case] sent: Option<Signal>,
    #[case] code: Option<i32>,
) {
    let mut rig = Rig::new();
    rig.child("Alpha", Is::Idle);
    rig.client.send("agents.turn", say("Alpha", "Now wait."));
    rig.omp.held("work");
    let end = match sent {
        None => rig.omp.finish(),
        Some(sent) => {
            signal(rig.omp.pid(), sent);
            rig.omp.ended()
        }
    };
    assert_eq!((end.status.code(), end.stderr.as_str()), (code, ""));
    // The sidecar removes its socket before it closes its clients.
    rig.client.frames.rest();
    assert_eq!(
        std::fs::read_dir(rig.scratch.path("bridge"))
            .unwrap()
            .count(),
        0
    );
}

#[test]
fn a_file_that_took_the_sockets_place_is_not_removed() {
    let mut rig = Rig::new();
    std::fs::rename(rig.scratch.write("mine", "mine"), rig.socket()).unwrap();
    rig.omp.finish();
    assert_eq!(std::fs::read(rig.socket()).unwrap(), b"mine");
}

#[test]
fn a_restarted_sidecar_knows_the_children_and_their_names() {
    let mut rig = Rig::new();
    rig.child("Alpha", Is::Parked);
    rig.child("Beta", Is::Running);
    let before = rig.client.ask("agents.list", json!({}));
    restart_sidecar(&mut rig);
    assert_eq!(rig.client.ask("agents.list", json!({})), before);
    assert_holds!(rig.client.ask("agents.turn", to("Alpha")), { "exitCode": 0 });
}

#[test]
fn a_reply_meant_for_the_dead_sidecar_does_not_answer_a_new_call() {
    let mut rig = Rig::new();
    rig.child("Alpha", Is::Idle);
    rig.client.send("agents.turn", say("Alpha", "Now wait."));
    rig.omp.held("work");
    restart_sidecar(&mut rig);
    let turn = rig.client.send("agents.turn", say("Alpha", "Now give up."));
    rig.client.sync();
    rig.omp.release("work");
    assert_holds!(rig.client.result(turn), { "aborted": true });
}

#[test]
fn the_sidecar_is_restarted_three_times_and_omp_carries_on() {
    let mut rig = Rig::new();
    (0..3).for_each(|_| restart_sidecar(&mut rig));
    kill_sidecar(&mut rig);
    assert_holds!(rig.omp.reply("fake_listening", json!({})), { "success": false });
    rig.omp.prompt("Still there?");
    assert_eq!(rig.omp.finish().stderr.lines().count(), 4);
}

#[rstest]
#[case::missing(&["/nonexistent/noli-bridge"], 1)]
#[case::exits_at_once(&["/bin/sh", "-c", "exit 3"], 4)]
#[case::prints_nonsense(&["/bin/sh", "-c", "echo nonsense"], 4)]
fn omp_warns_and_works_without_a_sidecar(#[case] sidecar: &[&str], #[case] warnings: usize) {
    let scratch = Scratch::new();
    let mut omp = Omp::start(&mut rig::command(&scratch, "", sidecar));
    assert_holds!(omp.reply("fake_listening", json!({})), { "success": false });
    omp.prompt("Still there?");
    let stderr = omp.finish().stderr;
    assert_eq!(
        stderr.matches("Noli bridge: ").count(),
        warnings,
        "{stderr}"
    );
}
