//! A run passes only if its calls were played, and by the player that it asked for.

use predicates::str::{contains, ends_with};
use rstest::rstest;
use serde_json::json;

use super::real::{REAL, installed, journal};
use super::run;
use crate::support::{FAKE_OMP, OMPKIT, Scratch};

const FAKE: &[&str] = &[];

/// A fixture of the Python or the Node package, in a runner that keeps nothing but PATH. `step` asks
/// something of it.
const UNDER_TOX: &str = r#"
    omp=$(echo '{"start": [{"replies": ["one"]}, {}]}' | env -i PATH="$PATH" $OMPKIT_FAKE --fixture | cut -d'"' -f4)
    step() { echo "{\"on\": [\"$omp\", \"$1\"]}" | $OMPKIT_FAKE --fixture >/dev/null 2>&1; }
    trap 'step remove' EXIT
"#;

fn play(scratch: &Scratch, options: &[&str], script: &str) -> assert_cmd::assert::Assert {
    let mut run = run(scratch, options, &format!("exec </dev/null; {script}"));
    run.env("FAKE_OMP_SCENARIO", "s");
    run.env("OMPKIT_FAKE", FAKE_OMP).assert()
}

#[rstest]
#[case(FAKE, "true", 0, "0 calls on the fake, 0 skipped")]
#[case(FAKE, "omp -p a; omp --version", 0, "2 calls on the fake, 0 skipped")]
#[case(
    REAL,
    "echo a | omp -p; FAKE_OMP_FAULT=killed omp -p; true",
    0,
    "1 call on real omp, 1 skipped"
)]
#[case(
    REAL,
    "true",
    2,
    "0 calls on real omp, 0 skipped; failed: no call reached real omp"
)]
#[case(
    REAL,
    "exit 5",
    5,
    "0 calls on real omp, 0 skipped; failed: no call reached real omp"
)]
#[case(&["--replay", "."], "true", 2, "0 calls on the replay, 0 skipped; failed: no call reached the replay")]
fn the_last_line_counts_the_calls(
    #[case] options: &[&str],
    #[case] script: &str,
    #[case] code: i32,
    #[case] last: &str,
) {
    let done = play(&installed("reply = [{ text = 'one' }]"), options, script);
    (done.code(code)).stderr(ends_with(format!("ompkit run: {last}\n")));
}

#[rstest]
fn both_players_take_acp_after_a_flag_for_the_mode(#[values(FAKE, REAL)] options: &[&str]) {
    let scratch = installed("");
    let cancel =
        json!({"jsonrpc": "2.0", "method": "session/cancel", "params": {"sessionId": "s"}});
    let script = format!("echo '{cancel}' | FAKE_OMP_JOURNAL=journal omp --model mock/m1 acp");
    play(&scratch, options, &script).success();
    let lines = journal(&scratch);
    assert_eq!(lines.len(), 2, "{lines:?}");
    assert_eq!(lines[0]["argv"], json!(["--model", "mock/m1", "acp"]));
    assert_eq!(lines[0]["stdin"], json!(null));
    assert_eq!(lines[1]["command"], cancel);
}

#[rstest]
fn both_players_take_a_thinking_level_off_the_model(#[values(FAKE, REAL)] options: &[&str]) {
    let scratch = installed("reply = [{ when.model = 'm1', text = 'from m1' }]");
    let done = play(&scratch, options, "echo a | omp -p --model mock/m1:auto");
    done.success().stdout("from m1\n");
}

#[rstest]
#[case::no_reply("", "true", "has run out of replies")]
#[case::no_gates("reply = [{ hold = 'g' }]", "true", "FAKE_OMP_GATES")]
#[case::no_scenario("", "export FAKE_OMP_SCENARIO=gone", "no such file")]
#[cfg_attr(
    target_os = "linux",
    case::no_room_for_the_journal(
        "reply = [{ text = 'one' }]",
        "export FAKE_OMP_JOURNAL=/dev/full",
        "cannot write FAKE_OMP_JOURNAL"
    )
)]
#[case::no_room_at_all("", "ulimit -f 0", "could not be written")]
fn a_call_that_was_not_played_fails_the_run_though_the_driver_swallows_it(
    #[case] scenario: &str,
    #[case] first: &str,
    #[case] cause: &str,
    #[values(FAKE, REAL)] options: &[&str],
) {
    let script = format!("{first}; echo a | omp -p >/dev/null 2>&1; true");
    (play(&installed(scenario), options, &script).code(2)).stderr(contains(cause));
}

#[rstest]
#[case::to_the_fake(FAKE, "run = true", "only real omp carries such a call out")]
#[case::where_staging_does_not_take_hold(REAL, "result = 'gone'", "was held back")]
fn a_call_that_cannot_be_kept_to_its_meaning_is_refused(
    #[case] options: &[&str],
    #[case] key: &str,
    #[case] cause: &str,
) {
    let call = format!("{{ name = 'bash', args.command = 'rm -rf .', {key} }}");
    let scratch = installed(&format!("reply = [{{ tool = {call} }}]"));
    (play(&scratch, options, "echo a | omp -p; true").code(2)).stderr(contains(cause));
}

#[rstest]
#[case::staged("ls", 0, r#""command":"printf 'a'; (exit 1) # [[bash]] 1""#)]
#[case::to_be_run("pwd", 0, r#""command":"pwd""#)]
#[case::not_in_the_scenario("rm -rf .", 2, r#""command":"false""#)]
fn an_rpc_clients_command_reaches_real_omp_only_as_the_scenario_has_it(
    #[case] command: &str,
    #[case] code: i32,
    #[case] received: &str,
) {
    let scratch = installed(
        "bash = [{ command = 'ls', result = 'a', exit_code = 1 }, { command = 'pwd', run = true }]",
    );
    let script = format!(
        r#"printf '{{"type":"bash","command":"{command}"}}' | omp --mode=rpc --shell cat; true"#
    );
    (play(&scratch, REAL, &script).code(code)).stdout(contains(received));
}

#[rstest]
#[case::prompted("echo a | omp -p --shell 'cat >/dev/null'", 2)]
#[case::in_rpc(
    r#"mkfifo in; exec 3<>in; echo '{"type":"prompt","message":"a"}' >&3
    omp --mode=rpc --shell 'read line' <in"#,
    2
)]
#[case::hung_up_on(r#"printf '{"type":"prompt","message":"a"}' | omp --mode=rpc"#, 0)]
#[case::a_slash_command("echo /help | omp -p --shell 'cat >/dev/null'", 0)]
#[case::no_prompt("omp --mode=rpc", 0)]
#[case::omp_refuses_its_arguments("echo a | omp -p --shell 'cat >/dev/null; exit 1'; true", 0)]
fn a_prompt_that_never_reaches_the_model_fails(#[case] script: &str, #[case] code: i32) {
    let done = play(&installed("reply = [{ text = 'one' }]"), REAL, script).code(code);
    let said = String::from_utf8_lossy(&done.get_output().stderr);
    assert_eq!(said.contains("recognised no request"), code == 2, "{said}");
}

#[test]
fn a_fixture_finds_its_run_through_path() {
    let script = format!("{UNDER_TOX} echo a | env -i $omp -p; step finish");
    let done = play(&installed(""), REAL, &script).success();
    (done.stdout("one\n")).stderr(ends_with("1 call on real omp, 0 skipped\n"));
}

#[rstest]
#[case::judged("step finish", 0)]
#[case::abandoned("step report", 2)]
fn a_refusal_that_a_fixture_has_judged_is_the_tests_own(#[case] end: &str, #[case] code: i32) {
    let script = format!("{UNDER_TOX} $omp -p a; $omp -p --continue b; {end}; true");
    play(&installed(""), FAKE, &script).code(code);
}

#[rstest]
#[case::empty("", 2, "nothing to check")]
#[case::only_a_comment("\u{feff}# Later.\r\n", 2, "nothing to check")]
#[case::out_of_replies("reply = [{ tool = { name = 'bash' } }]", 1, "has run out of replies")]
fn check_passes_no_scenario_that_was_not_played(
    #[case] scenario: &str,
    #[case] code: i32,
    #[case] cause: &str,
) {
    let scratch = installed(scenario);
    let mut check = scratch.run(OMPKIT);
    let done = check.args(["check", "--scenario", "s"]).assert().code(code);
    let said = [&done.get_output().stdout[..], &done.get_output().stderr].concat();
    assert!(String::from_utf8_lossy(&said).contains(cause));
}
