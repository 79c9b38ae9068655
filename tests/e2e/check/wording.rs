//! What the manual calls wording fails no run without `--strict`, and a report gives the changed words.

use predicates::str::contains;
use rstest::rstest;

use super::{cases, check, compare_with_the_fake};
use crate::programs::broken::*;
use crate::programs::edit::*;
use crate::support::Scratch;

/// Cuts each text that this key has after its first three letters, into two frames.
fn cut_finer(key: &str) -> Broken {
    let pattern = format!(r#"^(.*{key}")(\w{{3}})([^"\\]+)(".*)$"#);
    frames(once(&pattern, "${1}${2}${4}\n${1}${3}${4}"))
}

#[rstest]
#[case::keys(
    "fidelity/cached-tokens",
    frames(all(r#"("cacheRead":\d+),("cacheWrite":\d+)"#, "${2},${1}")),
    "now comes before"
)]
#[case::in_a_result(
    "fidelity/write-without-edit",
    frames(all("Successfully wrote", "Wrote")),
    "is now `Wrote"
)]
#[case::deltas("fidelity/sigterm-stream", cut_finer(r#""delta":"#), "other deltas")]
#[case::chunks(
    "acp/answer",
    cut_finer(r#"agent_message_chunk","content":\{"type":"text","text":"#),
    "other deltas"
)]
#[case::on_stderr(
    "fidelity/unknown-flag",
    complaints(all("unknown flag", "no such flag")),
    "no such flag"
)]
#[case::in_a_response(
    "details/rpc-wrong-commands",
    frames(all("Invalid entry ID", "No such entry")),
    "No such entry"
)]
#[case::in_a_name(
    "acp/initialize",
    frames(all("Set up omp", "Configure omp")),
    "Configure omp"
)]
fn other_wording_fails_only_a_strict_run(
    #[case] name: &str,
    #[case] omp: Broken,
    #[case] said: &str,
) {
    let scratch = Scratch::new();
    let mut command = compare_with_the_fake(&scratch, omp, name);
    command.assert().success().stdout(contains(said));
    command.arg("--strict").assert().code(1);
    scratch
        .run("ompkit")
        .args(["accept", "b.json", "--all"])
        .assert()
        .success();
    command.assert().success();
}

#[test]
fn what_a_user_expects_must_hold_as_it_is() {
    let scratch = Scratch::new();
    let own = "reply = [{ text = 'a' }]\nrun = [{ args = ['-x'], expect.stderr = 'unknown flag' }]";
    scratch.write("work/own.toml", own);
    check(&scratch, &["--scenario=own.toml", "--save-baseline=b.json"])
        .assert()
        .success();
    complaints(all("unknown flag", "no such flag")).install(&scratch);
    let arguments = ["--scenario=own.toml", "--omp=./omp", "--baseline=b.json"];
    let (code, cases) = cases(&mut check(&scratch, &arguments));
    assert_eq!((code, cases[0]["status"].as_str()), (1, Some("failed")));
}

#[rstest]
#[case::whole(&[], "was `…it was dark\\n` and is now `…it was light\\n`")]
#[case::hashed(&["--hashes-only"], "has changed past its opening words")]
fn the_changed_words_of_a_long_text_are_given(#[case] options: &[&str], #[case] said: &str) {
    let scratch = Scratch::new();
    let run = |end: &str, options: &[&str]| {
        let text = format!(
            "{}Last of all it was {end}",
            "Many words come first. ".repeat(20)
        );
        first(Step::Complain(text)).install(&scratch);
        let arguments = ["--check=fidelity/plain", "--omp=./omp", "--no-namespace"];
        check(&scratch, &arguments).args(options).assert().success()
    };
    run("dark", &[options, &["--save-baseline=b.json"]].concat());
    run("light", &["--baseline=b.json"]).stdout(contains(said));
}
