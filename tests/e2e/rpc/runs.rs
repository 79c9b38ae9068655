//! A user's runs pass only for what was played, and a failure names its cause.

use predicates::str::contains;
use rstest::rstest;
use serde_json::Value;

use crate::check::{cases, check};
use crate::support::{OMPKIT, Scratch};

const REPLIES: &str = r#"reply = [
    { when = "Write", tool = { name = "write", args = { path = "out/a.md", content = "A." } } },
    { when = "Wait", text = "Held.", hold = "gate" },
    { when = "Overflow", error = { status = 400, message = "context length exceeded" } },
    { text = "Yes.", repeat = true },
]
bash = [{ command = "ls", result = "a" }]
"#;

fn play(runs: &str, options: &[&str]) -> Vec<Value> {
    let scratch = Scratch::new();
    scratch.write("work/a.toml", format!("{REPLIES}run = [{runs}]"));
    cases(check(&scratch, &["--scenario=a.toml"]).args(options)).1
}

#[rstest]
#[case::files_in_the_runs_folder(
    "{ cwd = 'pkg', prompt = 'Write', expect.files.'out/a.md' = 'A.' }"
)]
#[case::cwd_in_each_mode(
    "{ cwd = 'pkg', expect.frames = [{ cwd = '{cwd}' }] }, { cwd = 'pkg', modes = ['acp'], step = [{ send.method = 'session/list', gives.result.sessions = [{ cwd = '{cwd}' }, { cwd = '{cwd}' }] }] }"
)]
#[case::kept_text_in_a_file(
    "{ modes = ['rpc'], step = [{ prompt = 'Hi' }, { send.type = 'get_state', keep.id = '/data/sessionId' }], expect.files.'~/*.jsonl' = '{id}' }"
)]
#[case::held_in_each_mode(
    "{ modes = ['rpc', 'acp'], step = [{ prompt = 'Wait', until_held = 'gate' }, { release = 'gate', expect.answer = 'Held.' }] }"
)]
#[case::gate_closed_again(
    "{ modes = ['acp', 'rpc'], step = [{ prompt = 'Wait', until_held = 'gate' }, { release = 'gate', expect.stdout = 'stopReason' }] }"
)]
#[case::signal_in_print("{ signal = { name = 'TERM', at = 'agent_start' }, expect.exit = 143 }")]
#[case::signal_in_rpc(
    "{ modes = ['rpc'], step = [{ prompt = 'Hi', until = [{ type = 'agent_start' }] }, { signal = 'TERM' }], expect.streamed = '' }"
)]
#[case::killed("{ modes = ['rpc'], step = [{ signal = 'KILL' }], expect.exit = 137 }")]
#[case::for_other_releases(
    "{ before = '17', expect.answer = 'No.' }, { since = '17' }, { since = '99' }, { resume = 'id', expect.answer = 'Yes.' }"
)]
#[case::no_file_of_another_run(
    "{ name = 'a', prompt = 'Write' }, { name = 'b', expect.no_files.'out/a.md' = '' }"
)]
#[case::no_setting_of_another_run(
    "{ name = 'a', modes = ['rpc'], step = [{ send = { type = 'set_steering_mode', mode = 'all' } }] }, \
     { name = 'b', modes = ['rpc'], step = [{ send.type = 'get_state', gives.data.steeringMode = 'one-at-a-time' }] }"
)]
fn a_true_claim_passes(#[case] runs: &str) {
    let cases = play(runs, &[]);
    assert!(
        cases.iter().all(|it| it["status"] == "passed"),
        "{cases:#?}"
    );
}

#[rstest]
#[case::a_folder(
    "{ prompt = 'Write', expect.no_files.out = '' }",
    "failed",
    "no file out"
)]
#[case::cwd_in_print(
    "{ expect.no_frames = [{ cwd = '{cwd}' }] }",
    "failed",
    "no frame with"
)]
#[case::the_field(
    "{ modes = ['rpc'], step = [{ send.type = 'get_state', gives.data.messageCount = 1 }] }",
    "failed",
    "0 at /data/messageCount"
)]
#[case::unknown_command(
    "{ modes = ['rpc'], step = [{ send.type = 'nope', may_fail = true }] }",
    "failed",
    "only `optional` excuses"
)]
#[case::refused(
    "{ modes = ['rpc'], step = [{ prompt = 'Overflow' }, { send = { type = 'bash', command = 'ls' } }, { prompt = 'Hi' }] }",
    "failed",
    "after an overflow and a later message"
)]
#[case::optional(
    "{ modes = ['rpc'], optional = true, step = [{ send.type = 'nope' }], expect.exit = 7 }",
    "skipped",
    "has no command"
)]
#[case::one_real_only(
    "{ real_only = 'a plugin', expect.answer = 'No.' }, {}",
    "skipped",
    "run 1: a plugin"
)]
#[case::resumed_real_only(
    "{ real_only = 'a plugin' }, { resume = 'id', expect.answer = 'No.' }",
    "skipped",
    "run 1: a plugin"
)]
#[case::resumed_of_another_release(
    "{ since = '99' }, { resume = 'id' }",
    "skipped",
    "run 2: it is not for omp"
)]
#[case::failure_beside_a_skip(
    "{ real_only = 'a plugin' }, { expect.answer = 'No.' }",
    "failed",
    "run 2: the answer"
)]
fn anything_else_is_no_pass(#[case] runs: &str, #[case] status: &str, #[case] cause: &str) {
    let case = &play(runs, &[])[0];
    assert!(
        case["status"] == status && case.to_string().contains(cause),
        "{case:#}"
    );
}

#[rstest]
fn a_reply_that_nothing_releases_is_named_at_the_deadline(
    #[values("print", "rpc", "acp")] mode: &str,
) {
    let run = format!("{{ modes = ['{mode}'], prompt = 'Wait' }}");
    let case = &play(&run, &["--timeout=5s"])[0];
    assert!(
        case["got"].to_string().contains("held at the gate `gate`"),
        "{case:#}"
    );
}

#[test]
fn a_futile_run_is_refused_before_anything_is_played() {
    let scratch = Scratch::new();
    scratch.write("work/a.toml", "run = [{ resume = 'id' }]");
    let said = || contains("a.toml: run 1: `resume` needs an earlier run");
    check(&scratch, &["--scenario=a.toml"])
        .assert()
        .code(2)
        .stderr(said());
    let mut validate = scratch.run(OMPKIT);
    validate.args(["scenarios", "--validate", "a.toml"]);
    validate.assert().code(1).stderr(said());
}
