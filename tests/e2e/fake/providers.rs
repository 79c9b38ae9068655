//! Models and launches.

use std::fs;

use serde_json::{Value, json};

use super::{fake, run};
use crate::rpc::omp::{Omp, column, command};
use crate::support::Scratch;

#[test]
fn a_client_chooses_among_the_models_and_the_journal_has_its_commands() {
    let scratch = Scratch::new();
    let scenario = "model = [{ name = 'spare/m2', api = 'anthropic-messages' }]
        reply = [{ when.model = 'm2', text = 'spare' }]";
    let mut omp = Omp::start(command(&scratch, scenario).env("FAKE_OMP_JOURNAL", "journal"));
    assert_eq!(
        column(&omp.ask("get_available_models", json!({}))["models"], "/id"),
        ["m1", "m2"]
    );
    omp.ask("set_model", json!({"provider": "spare", "modelId": "m2"}));
    omp.event("model_changed");
    omp.ask("new_session", json!({}));
    assert_eq!(
        omp.prompt("結論は？")["messages"][1]["api"],
        "anthropic-messages"
    );
    assert_eq!(omp.ask("cycle_model", json!({}))["model"]["id"], "m1");
    let journal = fs::read_to_string(scratch.path("work/journal")).unwrap();
    let lines = journal
        .lines()
        .map(|line| line.parse::<Value>().unwrap())
        .collect::<Value>();
    assert_eq!(lines[0]["argv"], json!(["--mode", "rpc-ui"]));
    assert_eq!(
        (&lines[4]["pid"], &lines[4]["command"]["message"]),
        (&json!(omp.pid()), &json!("結論は？"))
    );
}

#[test]
fn launches_are_not_counted_in_the_default_home() {
    let scratch = Scratch::new();
    let done = run(fake(&scratch, "relaunch").env_remove("FAKE_OMP_HOME"), "Hi");
    assert_eq!(done.status.code(), Some(2));
    assert!(
        done.stderr.contains("needs FAKE_OMP_HOME"),
        "{}",
        done.stderr
    );
}
