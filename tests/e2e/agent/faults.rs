//! Each print-mode fault of the catalogue, played by the fake and met by `ompkit ask`.

use std::io::Read;
use std::process::Stdio;

use fake_omp::shared::scenario::{Builtin, Mode};
use rstest::rstest;
use serde_json::json;
#[cfg(unix)]
use wait4::Wait4;

use super::{Scratch, Turn, ask, pids, runs, timed_out_after};
use crate::support::OMPKIT;

const GOOD: &str = "Review: looks good.";

fn met(scenario: &str) -> Turn {
    Turn::of(ask(&Scratch::new(), scenario).write_stdin("Review this."))
}

#[rstest]
#[case::ends_on_tool("ends-on-tool", "ended_on_tool", GOOD, &["ended_on_tool"])]
#[case::narration("narration", "complete", GOOD, &["blank_reply"])]
#[case::error_then_retry("error-then-retry", "complete", GOOD, &["retried"])]
#[case::early_agent_end("early-agent-end", "complete", GOOD, &["work_pending"])]
#[case::length("length", "truncated", "Review: looks go", &["notice"])]
#[case::cut_last_line("cut-last-line", "complete", "結論：マージ可。", &["cut_line"])]
#[case::unicode("unicode", "complete", "問題ありません 🎉\u{2028}次の行\u{2029}\u{fffd} 終", &[])]
#[case::stdout_noise("stdout-noise", "complete", GOOD, &["noise"])]
#[case::decoys("decoys", "complete", r#"Review: the log has {"type":"agent_end","messages":[]} in it, which is fine."#, &["blank_reply"])]
#[case::huge_lines("huge-lines", "complete", GOOD, &[])]
#[case::waits_for_stdin("waits-for-stdin", "complete", GOOD, &[])]
fn the_stream_is_read_rightly(
    #[case] scenario: &str,
    #[case] status: &str,
    #[case] text: &str,
    #[case] warnings: &[&str],
) {
    let turn = met(scenario);
    assert_eq!(
        (&turn["status"], &turn["text"]),
        (&json!(status), &json!(text))
    );
    assert_eq!(turn.warnings(), warnings);
    assert_eq!(turn["session"].as_str().map(str::len), Some(36));
    assert_eq!(turn["error"], json!(null));
}

#[rstest]
#[case::error_exit_zero("error-exit-zero", "Let me check.", false, "401 Incorrect API key")]
#[case::answer_not_saved("answer-not-saved", GOOD, true, "ENOSPC")]
#[cfg_attr(unix, case::killed("killed", "Let me check.", false, "signal: 9"))]
fn a_failure_has_its_reason_and_what_came(
    #[case] scenario: &str,
    #[case] text: &str,
    #[case] replied: bool,
    #[case] reason: &str,
) {
    let turn = met(scenario);
    assert_eq!(turn["status"], "failed");
    assert_eq!(
        (&turn["text"], &turn["replied"]),
        (&json!(text), &json!(replied))
    );
    turn.assert_says("error", reason);
}

#[rstest]
#[case::split_answer("split-answer")]
fn the_whole_answer_is_on_offer(#[case] scenario: &str) {
    let turn = met(scenario);
    assert_eq!(turn.warnings(), ["later_reply"]);
    let whole = "Finding 1: the parser drops <thinking>x</thinking> tags. VERDICT: approve";
    assert_eq!(turn["earlier"], json!([whole]));
}

#[cfg(unix)]
#[test]
fn memory_is_bounded_by_the_longest_line() {
    let scratch = Scratch::new();
    // Piped by hand, because the peak of `ask` would include that of the fake.
    let mut omp = (scratch.omp("huge-lines"))
        .args(["-p", "--mode=json", "Review this."])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut extract = (scratch.command(OMPKIT).arg("extract"))
        .stdin(omp.stdout.take().unwrap())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut answer = String::new();
    extract
        .stdout
        .take()
        .unwrap()
        .read_to_string(&mut answer)
        .unwrap();
    let peak = extract.wait4().unwrap().rusage.maxrss;
    assert!(omp.wait().unwrap().success());
    assert_eq!(answer, GOOD);
    // A child starts out with the peak of its parent, if it is started in the same way.
    let inherited = scratch
        .command(OMPKIT)
        .arg("--version")
        .stdout(Stdio::null())
        .spawn()
        .unwrap()
        .wait4()
        .unwrap()
        .rusage
        .maxrss;
    assert!(peak <= inherited.max(3 * 20_000_000), "{peak} bytes");
}

#[rstest]
#[case::big_prompt_never_read("never", &["prompt_unread"])]
#[case::big_prompt_read_late("late", &[])]
fn a_big_prompt_blocks_neither_side(#[case] stdin: &str, #[case] warnings: &[&str]) {
    let scratch = Scratch::new();
    let fault = scratch.write("fault.toml", format!("[fault]\nstdin = '{stdin}'"));
    let turn = Turn::of(
        ask(&scratch, "big-prompt")
            .env("FAKE_OMP_FAULT", fault)
            .write_stdin("a ".repeat(500_000)),
    );
    assert_eq!(
        (&turn["status"], &turn["text"]),
        (&json!("complete"), &json!(GOOD))
    );
    assert_eq!(turn.warnings(), warnings);
}

#[rstest]
#[case::lingers("lingers")]
fn an_agent_that_stays_is_stopped_and_its_answer_kept(#[case] scenario: &str) {
    let turn = Turn::of(ask(&Scratch::new(), scenario).args(["--linger", "50ms", "Review this."]));
    assert_eq!(
        (&turn["status"], &turn["text"]),
        (&json!("complete"), &json!(GOOD))
    );
    assert_eq!(turn.warnings(), ["lingered"]);
}

#[rstest]
#[case::silent("silent", 0)]
#[case::orphans("orphans", 1)]
fn a_timeout_stops_the_tree_and_keeps_what_came(#[case] scenario: &str, #[case] commands: usize) {
    let (scratch, turn) = timed_out_after("Let me check.", |scratch, limit| {
        Turn::of(ask(scratch, scenario).args(["--timeout", limit, "Review this."]))
    });
    assert!(turn["session"].is_string());
    let left = pids(&scratch.fake(scenario).home().join("leftovers"));
    assert_eq!(left.len(), commands);
    assert!(!left.into_iter().any(runs));
}

#[rstest]
#[case::pipe_held("pipe-held")]
fn the_exit_ends_the_turn_and_not_the_pipe(#[case] scenario: &str) {
    let scratch = Scratch::new();
    let turn = Turn::of(ask(&scratch, scenario).arg("Review this."));
    let holder = pids(&scratch.fake(scenario).home().join("leftovers"))[0];
    assert!(
        runs(holder),
        "what a good turn leaves running is its own business"
    );
    assert_eq!(
        (&turn["status"], &turn["text"]),
        (&json!("complete"), &json!(GOOD))
    );
    assert_eq!(turn.warnings(), ["pipe_held"]);
}

#[rstest]
#[case::resume_fresh("resume-fresh", "complete", "resume_fresh")]
#[case::resume_refused("resume-refused", "failed", "resume_refused")]
fn a_bad_resume_is_noticed(#[case] scenario: &str, #[case] status: &str, #[case] warning: &str) {
    let scratch = Scratch::new();
    let turn = || Turn::of(ask(&scratch, scenario).args(["--seat", "seat", "Go on."]));
    assert_eq!(turn().warnings(), [""; 0]);
    let second = turn();
    assert_eq!(
        (&second["status"], second.warnings()),
        (&json!(status), vec![warning])
    );
    if status == "failed" {
        second.assert_says("error", "not found");
    }
    // The next turn resumes what the second one gave, which after a refusal is nothing.
    assert_eq!(turn()["status"], "complete");
    let third = &scratch.fake(scenario).calls()[2];
    assert_eq!(json!(third.args.get(4)), second["session"]);
}

#[rstest]
#[case::resume_elsewhere("resume-elsewhere")]
fn a_resume_elsewhere_that_could_not_be_foreseen_is_noticed_and_not_repeated(
    #[case] scenario: &str,
) {
    let scratch = Scratch::new();
    let first = Turn::of(ask(&scratch, scenario).arg("Begin."));
    let seat =
        json!({"key": "k", "agent": "omp", "turns": 1, "captured_session": first["session"]});
    scratch.write("work/seat", seat.to_string());
    let mut elsewhere = ask(&scratch, scenario);
    elsewhere.args(["--seat", "seat", "--cwd", "../tmp", "Go on."]);
    assert_eq!(Turn::of(&mut elsewhere).warnings(), ["other_directory"]);
    elsewhere.assert().code(2);
}

#[rstest]
#[case::file_mention("file-mention")]
fn the_files_that_went_are_named(#[case] scenario: &str) {
    let scratch = Scratch::new();
    scratch.write("work/notes.txt", "private");
    let turn = Turn::of(ask(&scratch, scenario).arg("See @notes.txt and @missing.txt now"));
    assert_eq!(turn["files"], json!(["notes.txt"]));
    turn.assert_says("warnings", "sent these files to the model: notes.txt");
}

#[test]
fn every_fault_of_the_catalogue_has_a_case_here() {
    let rows: Vec<_> = Builtin::all()
        .filter(|row| row.mode == Mode::Print && row.in_catalogue())
        .collect();
    assert!(rows.len() >= 24);
    for row in rows {
        let case = format!("case::{}", row.name.replace('-', "_"));
        assert!(include_str!("faults.rs").contains(&case), "no {case}");
    }
}
