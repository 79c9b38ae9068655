//! The examples of the docs: each is shown as it is in `tests/examples`, and run from there.

#[path = "../examples/first_test.rs"]
mod first_test;

use std::fs;

use predicates::str::contains;
use rstest::rstest;

use crate::support::{FAKE_OMP, Scratch, repo};

fn example(name: &str) -> String {
    fs::read_to_string(repo("tests/examples").join(name)).unwrap()
}

/// Runs a shell example where ompkit is installed.
fn shell(scratch: &Scratch, name: &str) -> assert_cmd::Command {
    let installed = scratch.path("bin/fake-omp");
    if !installed.exists() {
        std::os::unix::fs::symlink(FAKE_OMP, installed).unwrap();
    }
    let mut command = scratch.run("sh");
    command.arg(repo("tests/examples").join(name));
    command
}

/// `.ci/packages` runs those in Python and TypeScript.
#[rstest]
#[case("README.md", "test_first.py")]
#[case("docs/first-test.md", "any_omp.sh")]
#[case("docs/first-test.md", "first_test.rs")]
#[case("docs/first-test.md", "first.test.ts")]
#[case("docs/first-test.md", "test_first.py")]
#[case("docs/extensions.md", "guard.ts")]
#[case("docs/extensions.md", "guard.test.ts")]
#[case("docs/extensions.md", "test_guard.py")]
#[case("docs/field-bugs.md", "review.sh")]
#[case("docs/field-bugs.md", "review_test.sh")]
#[case("docs/field-bugs.md", "driver.sh")]
#[case("docs/field-bugs.md", "capture.sh")]
#[case("docs/field-bugs.md", "regression.sh")]
fn the_docs_show_the_example_that_is_run(#[case] page: &str, #[case] name: &str) {
    let (text, example) = (fs::read_to_string(repo(page)).unwrap(), example(name));
    assert!(
        text.contains(&format!("\n{example}```\n")),
        "{page} differs from {name}"
    );
    assert!(example.lines().count() <= 10);
}

/// Go keeps a test inside its module, and its imports make it longer than the others.
#[test]
fn the_docs_show_the_go_example_that_is_run() {
    let [page, example] = ["docs/first-test.md", "fake-omp/go/first_test.go"]
        .map(|path| fs::read_to_string(repo(path)).unwrap());
    assert!(page.contains(&example[example.find("import (").unwrap()..]));
}

#[rstest]
fn the_docs_show_the_built_in_scenario(#[values("relaunch", "fallback")] name: &str) {
    let page = fs::read_to_string(repo("docs/scenarios.md")).unwrap();
    let (_, rest) = page.split_once(&format!("```toml {name}\n")).unwrap();
    let builtin = fake_omp::shared::scenario::Builtin::named(name).unwrap();
    assert!(builtin.text.contains(rest.split_once("```").unwrap().0));
}

#[test]
fn the_shell_test_for_any_omp_passes_on_the_fake() {
    let scratch = Scratch::new();
    fs::remove_file(scratch.path("bin/omp")).unwrap();
    let mut run = scratch.run("ompkit");
    run.args(["run", "--", "sh"])
        .arg(repo("tests/examples/any_omp.sh"));
    run.assert().success();
}

#[test]
fn a_users_file_becomes_a_failing_test() {
    let scratch = Scratch::new();
    let sent = repo("tests/recordings/18.2.3/http-401-after-narration/stdout.jsonl");
    fs::copy(sent, scratch.path("work/turn.jsonl")).unwrap();
    let page = fs::read_to_string(repo("docs/field-bugs.md")).unwrap();
    for arguments in [&["show"][..], &["scenarios", "--from"]] {
        let mut command = scratch.run("ompkit");
        let printed = command.args(arguments).arg("turn.jsonl").unwrap().stdout;
        let printed = String::from_utf8(printed).unwrap();
        assert!(page.contains(&format!("\n{printed}```\n")), "{printed}");
        scratch.write("work/bug.toml", printed);
    }
    scratch.write("work/review.sh", example("review.sh"));
    let before = shell(&scratch, "review_test.sh").assert();
    before.code(1).stdout("Let me check.\n");
    scratch.write("work/review.sh", "omp -p --mode=json | ompkit extract");
    let after = shell(&scratch, "review_test.sh").assert();
    after.success().stderr(contains("401 Incorrect API key"));
}

#[test]
fn a_recording_becomes_a_regression_test() {
    let scratch = Scratch::new();
    let driver = example("driver.sh");
    scratch.write("work/driver.sh", &driver);
    // The fake stands for the user's omp, which has a plugin that prints.
    let mut capture = shell(&scratch, "capture.sh");
    let captured = capture.env("FAKE_OMP_SCENARIO", "stdout-noise").assert();
    captured.success().stderr(contains("to 1 line ("));

    fs::remove_file(scratch.path("bin/omp")).unwrap();
    let before = shell(&scratch, "regression.sh").assert();
    before.code(1).stderr(contains("a line is not JSON"));
    scratch.write("work/driver.sh", driver.replace("; exit 1", ""));
    shell(&scratch, "regression.sh").assert().success();
}

#[rstest]
#[case("docs/first-rpc-test.md", "test_rpc.py")]
#[case("docs/first-bridge-client.md", "list_agents.py")]
#[case("docs/first-bridge-client.md", "first_bridge.sh")]
fn the_guides_show_the_example_that_is_run(#[case] page: &str, #[case] name: &str) {
    assert!(
        fs::read_to_string(repo(page))
            .unwrap()
            .contains(&example(name))
    );
}

#[test]
fn every_link_in_the_docs_leads_somewhere() {
    let anchor = |heading: &str| {
        let words = heading
            .trim_start_matches('#')
            .trim()
            .to_lowercase()
            .replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    let files = ["", "docs", "docs/dev"]
        .into_iter()
        .flat_map(|it| fs::read_dir(repo(it)).unwrap());
    let pages = files
        .map(|it| it.unwrap().path())
        .filter(|it| it.extension() == Some("md".as_ref()));
    let mut broken = Vec::new();
    for page in pages {
        let text = fs::read_to_string(&page).unwrap();
        let links = text
            .split("](")
            .skip(1)
            .filter_map(|it| Some(it.split_once(')')?.0));
        for link in links.filter(|it| !it.starts_with("http")) {
            let (file, part) = link.split_once('#').unwrap_or((link, ""));
            let path = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            let has_part = |text: String| {
                text.lines()
                    .any(|it| it.starts_with('#') && anchor(it) == part)
            };
            if !path.exists() || !part.is_empty() && !fs::read_to_string(&path).is_ok_and(has_part)
            {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
