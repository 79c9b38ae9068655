//! The checks of what a client provides and of the subcommands: each fails on an omp that is broken
//! in just that way.

use rstest::rstest;

use crate::check::{cases, check, script};
use crate::support::Scratch;

/// `sed` edits the fake's stdin.
fn input(edit: &str) -> String {
    format!(r#"sed -uE '{edit}' | "$fake" "$@""#)
}

/// `sed` edits the fake's stdout.
fn output(edit: &str) -> String {
    format!(r#""$fake" "$@" | sed -uE '{edit}'"#)
}

#[rustfmt::skip]
#[rstest]
#[case("commands/approval", input(r#"s/"cancelled":true/"value":"Approve"/"#), r#""isError":true"#)]
#[case("commands/approval", input("s/Approve/Deny/"), r#""isError":false"#)]
#[case("commands/set_host_tools", input("s/From the host/Lost/"), "From the host")]
#[case("commands/host-tool-fails", input(r#"s/"isError":true/"isError":false/"#), "isError")]
#[case("commands/host-tool-cancel", output("/host_tool_cancel/d"), "host_tool_cancel")]
#[case("commands/set_host_uri_schemes", input(r#"s/"note"/"other"/"#), "isError")]
#[case("commands/host-uri-write", input("s/writable/unknown/"), "結論")]
#[case("commands/images", input("s/images/unknown/"), "image/png")]
#[case("commands/bash", output(r#"s/"exitCode":3/"exitCode":0/"#), "exitCode")]
#[case("commands/compact", output("s/compactionSummary/branchSummary/"), "compactionSummary")]
#[case("commands/handoff", input("s/handoff/unknown/"), "handoff to succeed")]
#[case("commands/slash-command", output("/command_output/d"), "command_output")]
#[case("subcommands/models-json", output("s/m2/m3/g"), "mock/m2")]
#[case("subcommands/config-get", output("s/4/10/"), "4")]
#[case("subcommands/usage", r#""$fake" "$@"; exit 0"#, "exit 1")]
fn a_broken_omp_fails_its_check(#[case] name: &str, #[case] body: impl AsRef<str>, #[case] expected: &str) {
    let scratch = Scratch::new();
    let body = format!("[ \"$1\" = --version ] && exec \"$fake\" --version\n{}", body.as_ref());
    script(&scratch, "work/omp", &body);
    let (code, cases) = cases(&mut check(&scratch, &["--omp=./omp", "--no-namespace", "--check", name]));
    let case = cases.iter().find(|case| case["name"] == name).unwrap();
    assert!(code == 1 && case["expected"].as_str().unwrap().contains(expected), "{case}");
}

#[test]
fn the_fake_skips_one_case_of_these_suites() {
    let (code, cases) = cases(&mut check(
        &Scratch::new(),
        &["--suite=commands,subcommands"],
    ));
    let others = cases.iter().filter(|case| case["status"] != "passed");
    let others = Vec::from_iter(others.map(|case| case["name"].as_str().unwrap()));
    assert_eq!(
        (code, others),
        (0, vec!["commands/images-resized"]),
        "{cases:#?}"
    );
}
