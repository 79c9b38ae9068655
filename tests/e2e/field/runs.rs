//! `ompkit run --record` and `--replay`: a replayed test passes only if it makes the recorded calls.

use std::fs;

use assert_cmd::assert::Assert;
use predicates::prelude::*;
use predicates::str::contains;
use rstest::rstest;
use serde_json::json;

use crate::support::{OMPKIT, Scratch, repo};

/// `says TEXT` gives the next calls a scenario with that answer, in a new folder as a fixture does.
/// `rpc COMMAND…` sends each command once omp has answered the one before, and awaits the turn.
const FUNCTIONS: &str = r#"
plays() {
    folder=$(mktemp -d); printf '%s\n' "$1" > "$folder/inline"
    export FAKE_OMP_SCENARIO=$folder/inline FAKE_OMP_JOURNAL=$folder/journal
}
says() { plays "reply = [{ text = '$1' }]"; }
rpc() {
    coproc omp --mode rpc
    exec 3<&"${COPROC[0]}" 4>&"${COPROC[1]}" {COPROC[1]}>&-; pid=$COPROC_PID
    for command; do
        echo "$command" >&4
        case $command in *'"prompt"'*) end=agent_end ;; *) end=response ;; esac
        while read -r line <&3; do
            echo "$line"
            case $line in *"\"type\":\"$end\""*) break ;; esac
        done
    done
    exec 4>&-; cat <&3; wait $pid
}
prompt() { echo "{\"id\":\"$RANDOM\",\"type\":\"prompt\",\"message\":\"$1\"$2}"; }
"#;

fn run(scratch: &Scratch, options: &[&str], script: &str) -> Assert {
    let mut command = scratch.run(OMPKIT);
    command.arg("run").args(options);
    command.args(["--", "bash", "-c", &format!("{FUNCTIONS}{script}")]);
    command.env("SERVICE_TOKEN", "plumtreelantern").assert()
}

fn recorded(script: &str) -> Scratch {
    let scratch = Scratch::new();
    run(&scratch, &["--record", "calls"], script).success();
    scratch
}

fn replay(scratch: &Scratch, script: &str) -> Assert {
    run(scratch, &["--replay", "calls"], script)
}

#[rstest]
#[case::wrong_prompt(
    "echo Review | omp -p",
    "echo Delete | omp -p",
    "`Review` where this call has `Delete`"
)]
#[case::empty_prompt(
    "echo Review | omp -p",
    "omp -p",
    "`Review` where this call has nothing"
)]
#[case::added_prompt(
    "omp -p Review",
    "echo Also | omp -p Review",
    "nothing where this call has `Also`"
)]
#[case::prompt_in_argv(
    "omp -p Review",
    "omp -p Delete",
    "`Review` where this call has `Delete`"
)]
#[case::flag("omp -p --no-tools Go", "omp -p Go", "also have `--no-tools`")]
#[case::prompt_in_a_file(
    "echo Review >p; omp -p --system-prompt p Go",
    "echo Delete >p; omp -p --system-prompt p Go",
    "the file of a prompt has `Review`"
)]
#[case::changed_scenario(
    "says Yes; omp -p Go",
    "says No; omp -p Go",
    "another scenario was played"
)]
#[case::no_scenario("says Yes; omp -p Go", "omp -p Go", "another scenario was played")]
#[case::no_fault(
    "FAKE_OMP_FAULT=stdout-noise omp -p Go",
    "omp -p Go",
    "another scenario was played"
)]
#[case::rpc(
    r#"rpc "$(prompt Review)""#,
    r#"rpc "$(prompt Delete)""#,
    r#"message is "Delete" but was recorded as "Review""#
)]
#[case::rpc_empty(
    r#"rpc "$(prompt Review)""#,
    r#"rpc "$(prompt '')""#,
    r#"message is "" but"#
)]
#[case::rpc_added_field(
    r#"rpc "$(prompt Go)""#,
    r#"rpc "$(prompt Go ',"images":[]')""#,
    "images is [] but"
)]
fn a_call_that_was_not_recorded_is_refused(
    #[case] then: &str,
    #[case] now: &str,
    #[case] why: &str,
    #[values("", "omp models >/dev/null; ")] other_call: &str,
) {
    let scratch = recorded(&format!("{other_call}{then}"));
    replay(&scratch, then).success();
    let refused = replay(&scratch, now).code(2);
    refused.stderr(contains("fake-omp: ").and(contains(why)));
}

#[rstest]
#[case::print("echo Go | omp -p")]
#[case::rpc(r#"rpc '{"type":"get_state"}' "$(prompt Go)""#)]
fn equal_prompts_get_their_own_scenarios_answer(#[case] call: &str) {
    let answers = ["Due 2026-01-02", "Due 2026-01-03", "Never"];
    let test = |answer: &str| format!("says '{answer}'; {call}; ");
    let scratch = recorded(&answers.map(test).concat());
    for answer in answers {
        replay(&scratch, &test(answer))
            .success()
            .stdout(contains(answer));
    }
}

#[test]
fn a_temporary_path_inside_a_scenario_does_not_matter() {
    let test = |name: &str| format!("says \"See $(mktemp -d)/{name}\"; omp -p Go; ");
    let scratch = recorded(&(test("a.rs") + &test("b.rs")));
    replay(&scratch, &test("b.rs"))
        .success()
        .stdout(contains("/b.rs"));
}

#[test]
fn a_session_is_found_by_a_prompt_that_comes_after_it_had_to_be_chosen() {
    let test = |word| format!(r#"rpc '{{"type":"get_state"}}' "$(prompt {word})"; "#);
    let scratch = recorded(&["one", "two", "three"].map(test).concat());
    for word in ["three", "one", "two"] {
        let once = contains(r#""command":"get_state""#).count(1);
        let own = contains(format!(r#""text":"{word}""#));
        replay(&scratch, &test(word))
            .success()
            .stdout(once.and(own));
    }
    replay(&scratch, &test("four")).code(2);
}

#[test]
fn tests_with_one_scenario_may_take_turns_in_another_order() {
    let twins = r#"s='reply = [{ text = "1st", when.launch = 1 }, { text = "2nd", when.launch = 2 }]'
        plays "$s"; a=$folder; plays "$s"; b=$folder
        call() { FAKE_OMP_SCENARIO=$1/inline FAKE_OMP_JOURNAL=$1/journal omp -p Go; }; "#;
    let scratch = recorded(&format!("{twins} call $a; call $a; call $b; call $b"));
    let replayed = replay(
        &scratch,
        &format!("{twins} call $b; call $a; call $a; call $b"),
    );
    replayed.success().stdout("1st\n1st\n2nd\n2nd\n");
}

#[rstest]
#[case::no_index("rm 0002/recording.jsonl", "0002/recording.jsonl: it is missing")]
#[case::emptied("rm 0002/*", "0002/recording.jsonl: it is missing")]
#[case::no_call("rm -r 0002", "another scenario was played")]
#[case::no_stdout("rm 0002/stdout.jsonl", "0002/stdout.jsonl: it is missing")]
#[case::no_stdin("rm 0002/stdin.txt", "0002/stdin.txt: it is missing")]
#[case::no_stderr("rm 0002/stderr.txt", "0002/stderr.txt: it is missing")]
#[case::cut(
    "printf N > 0002/stdout.jsonl",
    "it has 1 bytes, where 3 were recorded"
)]
#[case::added_to("echo '=======' >> 0002/stdout.jsonl", "it has 11 bytes, where 3")]
#[case::cut_index(
    "head -1 0002/recording.jsonl > i; mv i 0002/recording.jsonl",
    "where 0 were recorded"
)]
#[case::bad_index("echo '=======' >> 0002/recording.jsonl", "is damaged")]
fn a_damaged_recording_is_refused(#[case] damage: &str, #[case] why: &str) {
    let test = "says No; echo Go | omp -p";
    let scratch = recorded(&format!("says Yes; echo Go | omp -p; {test}"));
    let refused = replay(&scratch, &format!("(cd calls; {damage}); {test}"));
    refused.code(2).stdout("").stderr(contains(why));
}

#[rstest]
#[case::crlf(
    r#"for f in calls/0001/*; do awk '{ printf "%s\r\n", $0 }' $f >saved; mv saved $f; done"#
)]
#[case::final_line_feed("echo >> calls/0001/stdin.txt")]
#[case::trailing_space("printf Go > calls/0001/stdin.txt")]
fn what_a_checkout_does_to_a_recording_is_no_damage(#[case] change: &str) {
    let test = "printf 'Go ' | omp -p";
    let replayed = replay(&recorded(test), &format!("{change}; {test}"));
    replayed.success().stdout("Hello there.\n");
}

#[test]
fn a_recording_that_names_no_scenario_fits_any_but_only_its_own_prompt() {
    let (scratch, sample) = (Scratch::new(), repo("tests/fixtures/field/print-v1"));
    let args = fake_omp::shared::recording::Recording::load(&sample)
        .unwrap()
        .header
        .args
        .join(" ");
    let (options, path) = (["--replay", sample.to_str().unwrap()], sample.display());
    let right = format!("says Other; omp {args} < '{path}/stdin.txt'");
    run(&scratch, &options, &right)
        .success()
        .stdout(contains("マージ可"));
    run(&scratch, &options, &format!("echo Wrong | omp {args}")).code(2);
}

/// Recorded from omp 18.3.4. Users commit such folders, so every release must find the same calls.
#[rstest]
#[case::as_recorded("says Yes", "Yes\n")]
#[case::as_json(r#"plays '{"reply": [{"text": "No"}]}'"#, "No\n")]
#[case::other_folder("says 'See /tmp/other/a.rs'", "See /tmp/first/a.rs\n")]
#[case::built_in("export FAKE_OMP_SCENARIO=plain", "Hello there.\n")]
fn the_committed_sample_of_a_run_is_matched(#[case] scenario: &str, #[case] answer: &'static str) {
    let sample = repo("tests/fixtures/field/run-v1");
    let options = ["--replay", sample.to_str().unwrap()];
    let script = format!("{scenario}; echo Go | omp -p");
    run(&Scratch::new(), &options, &script)
        .success()
        .stdout(answer);
}

#[test]
fn a_prompt_that_came_after_the_first_output_is_compared_too() {
    let scratch = Scratch::new();
    super::executable(&scratch, "bin/noisy", "echo noise; cat");
    let record = "mkfifo seen; { read -r _ < seen; echo Review; } | ompkit record -o calls -- noisy -p | { read -r _; echo > seen; cat; }";
    run(&scratch, &[], record).success();
    replay(&scratch, "echo Review | omp -p").success();
    replay(&scratch, "echo Delete | omp -p").code(2);
}

#[test]
fn a_recording_that_a_test_brings_itself_takes_any_prompt() {
    let scratch = recorded("omp -p Go");
    let script = "omp -p Go; cp -r calls/0001 own; FAKE_OMP_REPLAY=own omp -p Other";
    replay(&scratch, script)
        .success()
        .stdout("Hello there.\n".repeat(2));
}

#[test]
fn only_a_run_leaves_unmasked_what_the_scenario_supplied() {
    const TEXT: &str = "DB_PASSWORD=hunter2\n\"sk-abcdefghijklmnopqrst\" q7Lm2ZxV9bKd4RtY8wNc3HfJ";
    let scratch = Scratch::new();
    let tool = json!({"name": "bash", "args": {"command": TEXT, "env": {"password": "letmein"}}, "result": TEXT});
    let deltas: Vec<_> = TEXT
        .as_bytes()
        .chunks(5)
        .map(String::from_utf8_lossy)
        .collect();
    let scenario = json!({"reply": [{"tool": tool}, {"text": deltas}]});
    scratch.write("work/mine.json", scenario.to_string());
    let call = r#"export FAKE_OMP_SCENARIO=mine.json; echo "Use $SERVICE_TOKEN" | $recorder omp -p --mode=json"#;
    let live = run(&scratch, &["--record", "calls"], call).success();
    let live = String::from_utf8_lossy(&live.get_output().stdout);
    let expected = live.replace("plumtreelantern", "***************");
    replay(&scratch, call).success().stdout(expected);
    let script = format!("recorder='ompkit record --keep-tool-output -o rec --'; {call}");
    run(&scratch, &[], &script).success();
    let saved = fs::read_to_string(scratch.path("work/rec/stdout.jsonl")).unwrap();
    for secret in ["hunter2", "letmein", "abcdefgh"] {
        assert!(live.contains(secret) && !saved.contains(secret), "{secret}");
    }
}
