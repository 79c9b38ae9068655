//! Setting the fake up: its variables, its flags and what a scenario can ask of it.

use std::fs;

use rstest::rstest;
use serde_json::{Value, json};

use super::{Live, fake, run};
use crate::rpc::inbox::block_on;
use crate::support::{DEADLINE, FAKE_OMP, Scratch};

#[test]
fn with_nothing_set_it_gives_a_short_answer() {
    Scratch::new()
        .run(FAKE_OMP)
        .args(["-p", "Hi"])
        .assert()
        .success()
        .stdout("Hello there.\n");
}

#[rstest]
#[case::scenario("FAKE_OMP_SCENARIO", "nope", "no such file or built-in scenario")]
#[case::folder("FAKE_OMP_SCENARIO", ".", "cannot read the scenario")]
#[case::fault("FAKE_OMP_FAULT", "plain", "has no [fault] table")]
#[case::version("FAKE_OMP_VERSION", "1.0", "18.3.4, 18.2.3, 18.1.20, 17.3.5")]
#[case::seed("FAKE_OMP_SEED", "x", "whole number")]
#[case::journal("FAKE_OMP_JOURNAL", "no/such/folder", "cannot write FAKE_OMP_JOURNAL")]
fn a_wrong_variable_is_named(#[case] name: &str, #[case] value: &str, #[case] cause: &str) {
    let done = run(fake(&Scratch::new(), "plain").env(name, value), "Hi");
    assert_eq!((done.status.code(), done.stdout.len()), (Some(2), 0));
    assert!(done.stderr.contains(cause), "{}", done.stderr);
}

#[rstest]
#[case::subcommand(&["commit"], 2, "`omp commit` is not modelled")]
#[case::subcommand_after_flags(&["-p", "--model", "m", "wt"], 2, "`omp wt` is not modelled")]
#[case::interactive_only(&["-p", "--export", "x"], 2, "`--export` is not modelled")]
fn a_wrong_command_line_fails_before_stdin_ends(
    #[case] args: &[&str],
    #[case] code: i32,
    #[case] cause: &str,
) {
    let scratch = Scratch::new();
    let done = Live::open(scratch.command(FAKE_OMP).args(args)).finish();
    assert_eq!(done.status.code(), Some(code));
    assert!(done.stderr.contains(cause), "{}", done.stderr);
}

#[rstest]
#[case::version(&["--version", "-x"], "omp/18.3.4\n")]
#[case::version_later(&["-x", "-v"], "18.3.4\n")]
#[case::help(&["help"], "omp v18.3.4\n")]
#[case::help_wins(&["-p", "--help", "--version"], "omp v18.3.4\n")]
fn the_place_of_a_word_decides_what_it_means(#[case] args: &[&str], #[case] start: &str) {
    let done = Scratch::new().run(FAKE_OMP).args(args).assert().success();
    done.stdout(predicates::str::starts_with(start));
}

#[rstest]
#[case::from_an_extension("Mine", "{ name = 'Mine', result = 'found' }", "found")]
#[case::left_out("read", "{ name = 'Mine', result = 'found' }", "Tool Mine not found")]
fn the_tools_flag_decides_what_runs(#[case] tools: &str, #[case] call: &str, #[case] result: &str) {
    let scratch = Scratch::new();
    let scenario = format!("reply = [{{ tool = {call} }}, {{ text = 'Done.' }}]");
    let done = run(fake(&scratch, &scenario).args(["--tools", tools]), "Hi");
    let end = done.events().pop().unwrap();
    assert_eq!(end["messages"][2]["content"][0]["text"], result);
}

#[test]
fn the_least_delay_outlasts_any_work_that_has_none() {
    let scratch = Scratch::new();
    let scenario = "reply = [
        { tool = { name = 'task', args.tasks = [{ name = 'A', task = 'Go' }] } },
        { text = 'Waiting.', delay_ms = 1 },
        { when = 'A has completed', text = 'Heard.' },
    ]
    [[child]]
    name = 'A'
    reply = [{ tool.name = 'glob', repeat = 200 }, { tool = { name = 'yield', args.data = 1 } }]";
    assert_eq!(run(&mut fake(&scratch, scenario), "Hi").answer(), "Heard.");
}

#[test]
fn a_gate_that_nothing_can_open_is_an_error() {
    let done = run(
        &mut fake(&Scratch::new(), "reply = [{ hold = 'mid' }]"),
        "Hi",
    );
    assert_eq!(done.status.code(), Some(2));
    assert!(
        done.stderr.contains("set FAKE_OMP_GATES"),
        "{}",
        done.stderr
    );
}

#[test]
fn nothing_is_printed_until_stdin_ends() {
    let scratch = Scratch::new();
    let mut live = Live::open(&mut fake(&scratch, "waits-for-stdin"));
    live.process.send("Hi\n");
    let mut stderr = live.process.stderr().clone();
    block_on(async { tokio::time::timeout(DEADLINE, stderr.shows(0, b"\n")).await }).unwrap();
    assert!(
        stderr.text().contains("waiting for EOF"),
        "{}",
        stderr.text()
    );
    assert!(live.is_quiet());
    live.process.close_stdin();
    assert_eq!(live.finish().answer(), "Review: looks good.");
}

#[rstest]
#[case::main("reply = [{ when = 'ping', text = 'pong' }]", "the main agent")]
#[case::under_a_fault("reply = []\nfault = { exit = 0 }", "the main agent")]
#[case::child(
    "settings.background = false\n\
     reply = [{ tool = { name = 'task', args.tasks = [{ name = 'A', task = 'Go' }] } }, { text = 'a' }]",
    "subagent A"
)]
fn running_out_of_replies_is_loud(#[case] scenario: &str, #[case] whose: &str) {
    let done = run(
        fake(&Scratch::new(), scenario).env("FAKE_OMP_VERSION", "17.3.5"),
        "Hi",
    );
    assert_eq!(done.status.code(), Some(2));
    assert!(
        done.stderr.contains("has run out of replies") && done.stderr.contains(whose),
        "{}",
        done.stderr
    );
    assert_eq!(done.events().pop().unwrap()["type"], "agent_end");
}

#[test]
fn a_call_that_repeats_for_ever_is_stopped() {
    let scratch = Scratch::new();
    let mut command = fake(
        &scratch,
        "reply = [{ tool = { name = 'glob' }, repeat = true }]",
    );
    let done = run(command.args(["--mode=text", "--no-session"]), "Hi");
    assert_eq!(done.status.code(), Some(2));
    assert!(done.stderr.contains("would never end"), "{}", done.stderr);
}

#[rstest]
#[case("please ping", "pong")]
#[case("other", "what?")]
fn a_reply_is_matched_on_the_prompt(#[case] prompt: &str, #[case] answer: &str) {
    let scenario = "reply = [{ when = 'ping', text = 'pong' }, { text = 'what?' }]";
    assert_eq!(
        run(&mut fake(&Scratch::new(), scenario), prompt).answer(),
        answer
    );
}

#[test]
fn a_seed_fixes_every_byte() {
    let scratch = Scratch::new();
    let [a, b, c] = ["1", "1", "2"].map(|seed| {
        run(
            fake(&scratch, "subagent-sync").env("FAKE_OMP_SEED", seed),
            "Hi",
        )
    });
    assert_eq!(a.stdout, b.stdout);
    assert_ne!(a.session(), c.session());
}

#[test]
fn the_journal_has_every_call_and_no_key() {
    let scratch = Scratch::new();
    for args in [
        &["--api-key", "sk-1", "--api-key=sk-2", "--model=m1"][..],
        &["--version"],
        &["--nope"],
    ] {
        run(
            fake(&scratch, "plain")
                .env("FAKE_OMP_JOURNAL", scratch.path("journal"))
                .args(args),
            "結\n",
        );
    }
    let journal = fs::read_to_string(scratch.path("journal")).unwrap();
    let calls: Vec<Value> = journal
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert_eq!(calls.len(), 3);
    assert_eq!(calls[0]["stdin"], "結\n");
    assert_eq!(calls[0]["cwd"], scratch.path("work").to_str().unwrap());
    assert_eq!(calls[1]["argv"], json!(["-p", "--mode=json", "--version"]));
    assert!(!journal.contains("sk-"), "{journal}");
}

#[rstest]
#[case::allowed(&[], true)]
#[case::tool_removed(&["--tools", "read"], false)]
#[case::not_approved(&["--approval-mode", "write"], false)]
fn the_fake_runs_no_command_and_writes_only_what_is_asked(
    #[case] args: &[&str],
    #[case] written: bool,
) {
    let scratch = Scratch::new();
    let scenario = "[[reply]]\n\
        tool = { name = 'bash', args.command = 'touch ran', writes = { 'out/a.txt' = 'x' } }\n\
        [[reply]]\ntext = 'Done.'";
    assert_eq!(
        run(fake(&scratch, scenario).args(args), "Hi").answer(),
        "Done."
    );
    assert_eq!(scratch.path("work/out/a.txt").exists(), written);
    assert!(!scratch.path("work/ran").exists());
}

#[test]
fn a_held_reply_waits_for_its_gate() {
    let scratch = Scratch::new();
    let mut command = fake(&scratch, "reply = [{ text = 'Half', hold = 'mid' }]");
    let mut live = Live::start(command.env("FAKE_OMP_GATES", scratch.path("gates")), "Hi");
    live.until("text_delta");
    assert!(live.is_quiet());
    scratch.write("gates/mid.released", "");
    assert_eq!(live.finish().answer(), "Half");
    assert!(scratch.path("gates/mid.held").exists());
}

#[rstest]
#[case::a_profile("18.1.20", "18.1.20", None)]
#[case::between_two("18.1.0", "18.1.0", Some("17.3.5"))]
#[case::latest("latest", &fake_omp::shared::release::profiles().next().unwrap(), None)]
fn any_version_is_reported_and_its_stand_in_is_in_the_journal(
    #[case] wanted: &str,
    #[case] reported: &str,
    #[case] stand_in: Option<&str>,
) {
    let scratch = Scratch::new();
    let mut command = scratch.run(FAKE_OMP);
    command
        .env("FAKE_OMP_VERSION", wanted)
        .env("FAKE_OMP_JOURNAL", scratch.path("journal"));
    let done = command.arg("--version").assert().success();
    done.stdout(format!("omp/{reported}\n")).stderr("");
    let call: Value = serde_json::from_slice(&fs::read(scratch.path("journal")).unwrap()).unwrap();
    assert_eq!(call["behavesAs"].as_str(), stand_in);
}

#[rstest]
#[case::inline(
    "[[reply]]\ntool = { name = 'glob', args = { z = 1, m = { y = 2, b = [{ x = 3, a = 4 }] } } }"
)]
#[case::tables(
    "[[reply]]\n[reply.tool]\nname = 'glob'\nargs.z = 1\nargs.m.y = 2\n[[reply.tool.args.m.b]]\nx = 3\na = 4"
)]
#[case::json(r#"{"reply": [{"tool": {"name": "glob", "args": {"z": 1, "m": {"y": 2, "b": [{"x": 3, "a": 4}]}}}}]}"#)]
fn arguments_keep_the_order_in_which_they_were_written(#[case] scenario: &str) {
    let stdout = run(&mut fake(&Scratch::new(), scenario), "Hi").stdout;
    let stdout = String::from_utf8(stdout).unwrap();
    assert!(
        stdout.contains(r#""args":{"z":1,"m":{"y":2,"b":[{"x":3,"a":4}]}}"#),
        "{stdout}"
    );
}

#[test]
fn under_a_seed_work_does_not_hold_up_one_wait_against_another() {
    let scratch = Scratch::new();
    // A's calls take far longer than the 5 ms by which it is ahead.
    let scenario = "settings.background = false
    reply = [
        { tool = { name = 'task', args.tasks = [{ name = 'A', task = 'Go' }, { name = 'B', task = 'Go' }] } },
        { text = 'Done.' },
    ]
    child = [
        { name = 'A', reply = [
            { tool.name = 'glob', repeat = 200 },
            { tool = { name = 'yield', args.data = 1, writes.last = 'A' }, delay_ms = 5 },
        ] },
        { name = 'B', reply = [{ tool = { name = 'yield', args.data = 1, writes.last = 'B' }, delay_ms = 10 }] },
    ]";
    run(fake(&scratch, scenario).env("FAKE_OMP_SEED", "1"), "Hi");
    assert_eq!(fs::read_to_string(scratch.path("work/last")).unwrap(), "B");
}
