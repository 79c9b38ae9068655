//! A seat's conversation stays in the directory where it began.

use predicates::str::contains;
use rstest::rstest;
use serde_json::json;

use super::{Scratch, Turn, ask};

fn turn(scratch: &Scratch, options: &[&str]) -> assert_cmd::Command {
    let mut command = ask(scratch, "resume");
    command.args(["--seat", "seat", "Go on."]).args(options);
    command
}

fn begun_in_a() -> Scratch {
    let scratch = Scratch::new();
    scratch.write("work/a/below/file", "");
    scratch.write("work/b/file", "");
    Turn::of(&mut turn(&scratch, &["-C", "a"]));
    scratch
}

#[rstest]
#[case::another(&["-C", "b"])]
#[case::above(&[])]
#[case::below(&["-C", "a/below"])]
#[case::by_omps_own_flag(&["-C", "a", "--args", "--cwd ../b"])]
fn a_turn_elsewhere_is_refused_before_omp_starts(#[case] options: &[&str]) {
    let scratch = begun_in_a();
    let seat = std::fs::read(scratch.path("work/seat")).unwrap();
    let reason = format!("belongs to {},", scratch.path("work/a").display());
    turn(&scratch, options)
        .assert()
        .code(2)
        .stderr(contains(reason));
    assert_eq!(scratch.fake("resume").calls().len(), 1);
    assert_eq!(std::fs::read(scratch.path("work/seat")).unwrap(), seat);
}

#[test]
fn another_name_for_the_directory_will_do() {
    let second = Turn::of(&mut turn(&begun_in_a(), &["-C", "b/../a"]));
    assert_eq!(
        (&second["text"], second.warnings()),
        (&json!("Second answer."), vec![])
    );
}

#[test]
fn a_seat_without_a_directory_is_held_to_that_of_omps_session_file() {
    let scratch = begun_in_a();
    let seat = json!({"key": "k", "agent": "omp", "turns": 1, "captured_session": "01a2"});
    scratch.write("work/seat", seat.to_string());
    let header = json!({"type": "session", "id": "01a2", "cwd": scratch.path("work/a")});
    let session = format!("{}\n{header}\n", json!({"type": "title"}));
    scratch.write("home/.omp/agent/sessions/-a/2027-01-02_01a2.jsonl", session);
    turn(&scratch, &["-C", "b"])
        .assert()
        .code(2)
        .stderr(contains("belongs to"));
    assert_eq!(scratch.fake("resume").calls().len(), 1);
}
