//! An omp that is silent after its last `agent_end` is stopped, unless it waits on purpose.

use rstest::rstest;

use super::{Scratch, Turn, fixture, install, timed_out_after, valid, without};
use crate::support::OMPKIT;

const ON: &str = "advisor:\n  enabled: true\n";
const YIELDED: &str = "{\"type\":\"advisor_yielded\"}\n";

/// An omp that prints `early`, and after `pause` seconds all that its advisor said.
fn ask(scratch: &Scratch, early: impl Fn(&str) -> String, pause: &str) -> assert_cmd::Command {
    let stream = fixture("advisor-blocker");
    let (before, after) = stream.split_at(stream.rfind(r#"{"type":"message_start""#).unwrap());
    scratch.write("work/early", valid(early(before)));
    // Once the advisor has yielded, a busy machine could take longer than the linger to end omp.
    scratch.write("work/late", without(after, YIELDED));
    install(
        scratch,
        "omp",
        &format!("cat early; sleep {pause}; cat late"),
    );
    let mut command = scratch.run(OMPKIT);
    command.args(["ask", "--json", "--linger", "10ms", "Review the change."]);
    command
}

#[rstest]
#[case::flag("unused", "", "--advisor", None)]
#[case::jobs("unused", "", "--wait-async", None)]
#[case::user("home/.omp/agent/config.yml", ON, "", None)]
#[case::as_notepad_saves(
    "home/.omp/agent/config.yaml",
    "\u{feff}advisor: { enabled: true }\r\n",
    "",
    None
)]
#[case::project("work/.omp/config.yml", ON, "", None)]
#[case::json("work/.omp/settings.json", r#"{"advisor":{"enabled":true}}"#, "", None)]
#[case::overlay("work/ci.yml", ON, "--config=ci.yml", None)]
#[case::overlay_variable("work/ci.yml", ON, "", Some(("PI_CONFIG_FILES", "ci.yml")))]
#[case::profile("home/.omp/profiles/p/agent/config.yml", ON, "--profile p", None)]
#[case::moved("work/elsewhere/config.yml", ON, "", Some(("PI_CODING_AGENT_DIR", "elsewhere")))]
fn a_wait_that_is_set_up_is_waited_for(
    #[case] file: &str,
    #[case] settings: &str,
    #[case] args: &str,
    #[case] variable: Option<(&str, &str)>,
) {
    let scratch = Scratch::new();
    scratch.write(file, settings);
    let turn = Turn::of(
        ask(&scratch, str::to_owned, "0.3")
            .args(["--args", args])
            .envs(variable),
    );
    assert_eq!(turn.warnings(), ["advisor"]);
}

#[rstest]
#[case::not_terminal(r#""isTerminal":true"#, r#""isTerminal":false"#)]
#[case::awaiting(r#""isTerminal":true"#, r#""awaitingAsyncWork":true"#)]
#[case::an_advisor_has_been_heard("advisor_cost_changed", "advisor_yielded")]
fn a_wait_that_the_stream_shows_is_waited_for(#[case] from: &str, #[case] to: &str) {
    let scratch = Scratch::new();
    let turn = Turn::of(&mut ask(&scratch, |early| early.replace(from, to), "0.3"));
    assert_eq!(turn["advice"][0]["severity"], "blocker");
}

#[rstest]
#[case::turned_off_for_the_project("advisor:\n  enabled: false\n", "")]
#[case::the_advisor_is_done("", YIELDED)]
fn any_other_silence_is_lingering(#[case] project: &str, #[case] more: &str) {
    let scratch = Scratch::new();
    scratch.write("home/.omp/agent/config.yml", ON);
    scratch.write("work/.omp/config.yml", project);
    let turn = Turn::of(&mut ask(&scratch, |early| format!("{early}{more}"), "300"));
    assert_eq!(turn.warnings(), ["lingered"]);
}

#[test]
fn one_of_several_advisors_does_not_end_the_wait() {
    let scratch = Scratch::new();
    scratch.write("work/WATCHDOG.yml", "advisors: [{name: a}, {name: b}]");
    let early = |early: &str| format!("{early}{YIELDED}");
    assert_eq!(
        Turn::of(&mut ask(&scratch, early, "0.3")).warnings(),
        ["advisor"]
    );
}

#[test]
fn the_timeout_still_holds() {
    let (_, turn) = timed_out_after("Safe to merge.", |scratch, limit| {
        Turn::of(ask(scratch, str::to_owned, "300").args(["--args=--advisor", "--timeout", limit]))
    });
    assert_eq!(turn["replied"], true);
}
