//! The manual's calls work, and a call that the fake cannot play truly is refused by name. The alarm's
//! `tools` suite holds what is played to real omp.

use std::fs;

use rstest::rstest;
use serde_json::{Value, json};

use super::{fake, run};
use crate::support::{Scratch, repo};

#[test]
fn every_call_in_the_manual_is_valid() {
    let page = fs::read_to_string(repo("docs/tool-calls.md")).unwrap();
    let (_, rest) = page.split_once("```toml tools\n").unwrap();
    let example = rest.split_once("```").unwrap().0;
    let scratch = Scratch::new();
    let files = toml::from_str::<Value>(example).unwrap()["files"].take();
    scratch.write("work/src/sum.py", files["src/sum.py"].as_str().unwrap());
    let mut omp = fake(&scratch, example);
    let done = run(omp.env("FAKE_OMP_WORKSPACE", scratch.path("work")), "Hi");
    assert_eq!(done.answer(), "Done.");
    let events = done.events();
    let failed = events
        .iter()
        .filter(|it| it["type"] == "tool_execution_end" && it["isError"] == true);
    let errors: Vec<_> = failed
        .map(|it| &it["result"]["content"][0]["text"])
        .collect();
    assert_eq!(errors, ["Tool ask not found"]);
    let mended = fs::read_to_string(scratch.path("work/src/sum.py")).unwrap();
    assert_eq!(mended, "def add(a, b):\n    return a + b\n");
}

#[rstest]
#[case::url(json!({"name": "read", "args": {"path": "artifact://1"}}), "`artifact://1`")]
#[case::unknown_scheme(json!({"name": "grep", "args": {"pattern": "a", "path": "zoo://a"}}), "`zoo://a`")]
#[case::archive(json!({"name": "read", "args": {"path": "a.zip:b.txt"}}), "`archive`")]
#[case::home(json!({"name": "read", "args": {"path": "~/a.txt"}}), "`spelling`")]
#[case::binary(json!({"name": "read", "args": {"path": "a.dat"}}), "`binary`")]
#[case::suffix(json!({"name": "read", "args": {"path": "long.rb"}}), "`suffix`")]
#[case::summary(json!({"name": "read", "args": {"path": "src/long.rb"}}), "`summary`")]
#[case::blocks(json!({"name": "read", "args": {"path": "src/long.rb:5-6"}}), "`blocks`")]
#[case::look_ahead(json!({"name": "grep", "args": {"pattern": "a(?=b)"}}), "`a(?=b)`")]
#[case::hashline(json!({"name": "edit", "args": {"input": "[a.txt#0000]\nREM"}}), "`edit.input`")]
#[case::near_match(json!({"name": "edit", "args": {"path": "a.txt", "old_string": "one  two", "new_string": ""}}), "fuzzy match")]
#[case::numbered(json!({"name": "write", "args": {"path": "b.txt", "content": "1:a\n"}}), "begin with a number")]
#[case::device(json!({"name": "write", "args": {"path": "xd://lsp", "content": "{}"}}), "`xd://lsp`")]
#[case::long_output(json!({"name": "bash", "args": {"command": "ls"}, "result": "a\n".repeat(30_000)}), "50 KiB")]
#[case::service(json!({"name": "bash", "args": {"command": "ls", "name": "web"}, "result": ""}), "`bash.name`")]
#[case::inner_parameter(json!({"name": "task", "args": {"context": "", "tasks": [{"task": "Go.", "tools": []}]}}), "`task.tasks.tools`")]
fn a_call_that_is_not_played_is_refused(#[case] call: Value, #[case] named: &str) {
    let scratch = Scratch::new();
    scratch.write("work/a.txt", "one two\n");
    scratch.write("work/a.dat", "\0");
    scratch.write("work/src/long.rb", "a\n".repeat(100));
    scratch.write(
        "scenario.json",
        json!({"reply": [{"tool": call}, {"text": "Done."}]}).to_string(),
    );
    let mut omp = fake(&scratch, "plain");
    omp.env("FAKE_OMP_SCENARIO", scratch.path("scenario.json"));
    let done = run(omp.env("FAKE_OMP_WORKSPACE", scratch.path("work")), "Hi");
    assert_eq!(done.status.code(), Some(2), "{}", done.stderr);
    assert!(done.stderr.contains(named), "{}", done.stderr);
    assert!(
        done.events()
            .iter()
            .all(|it| it["type"] != "tool_execution_end")
    );
}
