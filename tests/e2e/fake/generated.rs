//! `ompkit check --generate`, with the fake or a wrapper around it in real omp's place.

use predicates::str::contains;
use rstest::rstest;

use crate::check::{cases, check};
use crate::programs::broken::frames;
use crate::programs::edit::once;
use crate::support::{OMPKIT, Scratch};

#[rstest]
fn the_fake_plays_each_conversation_the_same_way_twice(
    #[values("print", "rpc", "acp")] mode: &str,
    #[values("18.2.3", "18.3.4")] release: &str,
) {
    let scratch = Scratch::new();
    let arguments = ["--generate=8", "--seed=16", "--mode", mode];
    let mut command = check(&scratch, &arguments);
    command.args(["--baseline=fake", "--strict"]);
    let (code, cases) = cases(command.env("FAKE_OMP_VERSION", release));
    assert_eq!((code, cases.len()), (0, 8), "{cases:#?}");
    assert_eq!(cases[0]["name"], format!("generated/{mode}-16"));
}

#[rstest]
fn a_changed_value_is_heard_and_its_conversation_named(#[values("print", "rpc")] mode: &str) {
    let scratch = Scratch::new();
    let wrapper = frames(once(r#""contentIndex":0"#, r#""contentIndex":9"#)).install(&scratch);
    let mut command = check(
        &scratch,
        &["--generate=8", "--mode", mode, "--baseline=fake"],
    );
    let heard = command.arg("--omp").arg(wrapper).assert().code(1);
    heard
        .stdout(contains("contentIndex` was `0` and is now `9`"))
        .stdout(contains(format!("see generated/{mode}-")));
}

#[test]
fn a_saved_conversation_is_a_scenario_file() {
    let scratch = Scratch::new();
    let arguments = ["--generate=1", "--seed=5", "--list", "--save-generated=out"];
    check(&scratch, &arguments)
        .assert()
        .success()
        .stdout(contains("generated/rpc-5"));
    let files = ["out/print-5.json", "out/rpc-5.json", "out/acp-5.json"];
    scratch
        .run(OMPKIT)
        .args(["scenarios", "--validate"])
        .args(files)
        .assert()
        .success();
    assert!(scratch.path("work/out/rpc-5.client").is_file());
}

#[rstest]
#[case(&["--generate=0"], "0 is not in")]
#[case(&["--generate=2", "--seed=4294967295"], "not so many seeds")]
#[case(&["--seed=1"], "--generate")]
#[case(&["--save-generated=out"], "needs --generate")]
#[case(&["--check=generated/tui-1"], "no check is named")]
fn a_wrong_request_is_named(#[case] arguments: &[&str], #[case] cause: &str) {
    let refused = check(&Scratch::new(), arguments).assert().code(2);
    refused.stderr(contains(cause));
}
