//! Flags, subcommands, commands and files: an omp that has changed in one of them is heard.

use predicates::str::contains;
use rstest::rstest;
use serde_json::Value;

use super::{cases, check, check_on, compare_with_the_fake, listed};
use crate::programs::broken::*;
use crate::programs::edit::*;
use crate::support::Scratch;

/// Runs `selection` on a broken omp, and gives the exit code and the cases.
fn on_broken(omp: Broken, selection: &str) -> (i32, Vec<Value>) {
    cases(&mut check_on(&Scratch::new(), omp, &[selection]))
}

fn named(cases: &[Value], status: &str) -> Vec<String> {
    let cases = cases.iter().filter(|case| case["status"] == status);
    cases
        .map(|case| case["name"].as_str().unwrap().into())
        .collect()
}

fn refuses(flag: &str) -> Broken {
    let complaint = Step::Complain(format!("Error: unknown flag: {flag}"));
    instead(&[complaint], 2).if_arguments(&format!("(^| ){flag}( |$)"))
}

/// Drops `flag` and its value, if the arguments match the pattern `when`.
fn ignores(flag: &str, when: &str) -> Broken {
    dropping(flag).if_arguments(when)
}

#[rstest]
#[case(refuses("--provider"), "flags/provider", "on a first turn: exit 0")]
#[case(refuses("--add-dir"), "flags/add-dir", "on a first turn: exit 0")]
#[case(refuses("--fork"), "flags/fork", "on a resume: exit 0")]
#[case(refuses("--session"), "flags/session", "on a resume: exit 0")]
#[case(
    ignores("--model", "pick"),
    "flags/model",
    r#"on a first turn: a frame with {"message":{"model":"pick1""#
)]
#[case(
    ignores("--model", "pick2"),
    "flags/model",
    r#"on a resume: a frame with {"message":{"model":"pick2""#
)]
#[case(
    ignores("--tools", "--resume"),
    "flags/tools",
    "on a resume: no file written2"
)]
#[case(
    ignores("--session-dir", ""),
    "flags/session-dir",
    "a file seats/*.jsonl"
)]
#[case(ignores("-r", ""), "flags/r", r#"on a resume: a frame with {"id""#)]
fn one_broken_flag_is_one_failure(#[case] omp: Broken, #[case] name: &str, #[case] expected: &str) {
    // Its neighbours in the table, with which it shares its runs.
    let flags = listed("--suite=flags");
    let at = flags.iter().position(|flag| flag == name).unwrap();
    let near = flags[at.saturating_sub(3)..at + 4].join(",");
    let (code, cases) = on_broken(omp, &format!("--check={near}"));
    assert_eq!((code, named(&cases, "failed")), (1, vec![name.to_owned()]));
    let case = cases.iter().find(|case| case["name"] == name).unwrap();
    assert!(
        case["expected"].as_str().unwrap().contains(expected),
        "{case}"
    );
}

#[rstest]
fn no_case_passes_on_an_omp_that_does_nothing(
    #[values("flags", "subcommands", "commands", "conversations")] suite: &str,
) {
    let (code, cases) = on_broken(instead(&[], 3), &format!("--suite={suite}"));
    assert!(cases.len() >= 12, "{cases:#?}");
    assert_eq!((code, named(&cases, "failed").len()), (1, cases.len()));
}

#[test]
fn an_effect_that_only_a_model_shows_is_looked_for_on_real_omp_and_skipped_on_the_fake() {
    let selection = "--check=flags/append-system-prompt,flags/no-rules,flags/e,print/model-request";
    let (_, on_fake) = cases(&mut check(&Scratch::new(), &[selection]));
    assert_eq!(named(&on_fake, "skipped").len(), 4, "{on_fake:#?}");
    // It counts as real, and never asks the model.
    let dropped = r"^(-e|.*\.js|--no-rules|--append.*|APPENDED.*)$";
    let omp = arguments(once(dropped, "")).claiming("18.3.4");
    let (_, on_real) = on_broken(omp, selection);
    assert_eq!(named(&on_real, "failed").len(), 4, "{on_real:#?}");
}

#[rstest]
#[case(once("set_todos", "renamed"), "commands/set_todos")]
#[case(once("The review", "Another name"), "commands/set_session_name")]
#[case(
    once(r#""mode":"wait""#, r#""mode":"immediate""#),
    "commands/set_steering_mode"
)]
fn one_broken_command_is_one_failure(#[case] edit: Edit, #[case] name: &str) {
    let (code, cases) = on_broken(commands(edit), "--suite=commands");
    assert_eq!((code, named(&cases, "failed")), (1, vec![name.to_owned()]));
}

#[test]
fn what_every_turn_needs_is_one_failure_and_the_rest_could_not_run() {
    let scratch = Scratch::new();
    arguments(once("--auto-approve", "--renamed")).install(&scratch);
    let mut command = check(
        &scratch,
        &["--omp=./omp", "--no-namespace", "--baseline=18.3.4"],
    );
    let ran = command.arg("--suite=print,fidelity,flags").assert().code(1);
    let report = String::from_utf8_lossy(&ran.get_output().stdout);
    assert!(
        report.contains("FAIL print/flags") && report.contains(" 1 failed, "),
        "{report}"
    );
    let outside_the_calls = report
        .lines()
        .filter(|line| !line.starts_with(&" ".repeat(12)));
    assert!(outside_the_calls.count() < 20, "{report}");
}

#[rstest]
#[case::new_file("fidelity/plain", then(Step::Append(".omp/notes".into(), "x\n".into())), 0, "file `home/.omp/notes` is new")]
#[case::config_rewritten("commands/disk", then(Step::Append(".omp/agent/config.yml".into(), "\n".into())), 1, "is now `home/.omp/agent/config.yml`")]
#[case::sessions_moved("fidelity/plain", then(Step::Rename(".omp/agent/sessions".into(), ".omp/agent/threads".into())), 1, "file `home/.omp/agent/sessions/")]
#[case::entry_changed("fidelity/plain", then(Step::Rewrite(".jsonl".into(), once("parentId", "parent"))), 1, "field `parentId` is gone")]
#[case::stderr("fidelity/plain", then(Step::Complain("Deprecated".into())), 0, "stderr: the text `Deprecated")]
#[case::after_the_end("print/schema,print/agent-end", then(Step::Print(r#"{"type":"late"}"#.into())), 0, "event `late` is new")]
#[case::tokens(
    "fidelity/plain",
    frames(all(r#""input":100"#, r#""input":101"#)),
    1,
    "field `usage.input` of `assistant` messages was `100` and is now `101`"
)]
#[case::arguments("fidelity/tool-loop", frames(once("echo hi", "echo  hi").in_lines("execution_start")), 1, "field `args.command`")]
#[case::result("fidelity/tool-loop", frames(all(r#""hi\\n"#, r#"""#)), 1, "breaking")]
#[case::racy_frame_gone(
    "fidelity/tool-loop",
    frames(without("tool_execution_update")),
    1,
    "event `tool_execution_update bash` is gone"
)]
#[case::optional("fidelity/tool-loop", frames(once(r#""provider":"mock","#, "").in_lines(r#""toolUse""#)), 1, "field `provider` of `assistant` messages is gone")]
#[case::bad_bytes(
    "fidelity/japanese",
    frames(damaged(r"(?-u)\x82", 0xff)),
    1,
    "«byte ff»"
)]
#[case::wording(
    "fidelity/unknown-flag",
    complaints(once("for available flags", "to see the flags")),
    0,
    "wording   stderr"
)]
#[case::rpc_after_the_end("conversations/plain", frames(once("$", "\n{\"type\":\"settled\"}").in_lines(r#"^\{"type":"agent_end"#)), 0, "rpc: event `settled` is new")]
#[case::rpc_value(
    "rpc/state",
    frames(once(r#""interruptMode":"immediate""#, r#""interruptMode":"wait""#)),
    1,
    "field `data.interruptMode`"
)]
fn a_change_is_heard(
    #[case] checks: &str,
    #[case] omp: Broken,
    #[case] lax: i32,
    #[case] said: &str,
) {
    let scratch = Scratch::new();
    let mut command = compare_with_the_fake(&scratch, omp, checks);
    command.assert().code(lax).stdout(contains(said));
    command.arg("--strict").assert().code(1);
}
