//! Providers' APIs, models and launches. The values are those that real omp 18.2.3 and 18.3.4 printed.

use std::fs;

use rstest::rstest;
use serde_json::{Value, json};

use super::{Done, fake, run};
use crate::rpc::omp::{Omp, column, command};
use crate::support::Scratch;

fn answers(done: &Done) -> Vec<Value> {
    let ends = done
        .events()
        .into_iter()
        .filter(|it| it["type"] == "message_end");
    let messages = ends.map(|end| end["message"].clone());
    messages.filter(|it| it["role"] == "assistant").collect()
}

/// These take other settings than the alarm's `details/fallback-*` have.
#[rstest]
#[case::transient("error = { status = 500, message = 'No.' }", 1, "m1 m2 m3")]
#[case::retries_off("error = { status = 500, message = 'No.' }", 0, "m1")]
fn a_failure_goes_down_the_chain(#[case] reply: &str, #[case] retries: u32, #[case] asked: &str) {
    let scenario = format!(
        "settings = {{ retries = {retries}, fallback = ['spare/m2', 'mock/m1', 'last/m3'] }}
        reply = [{{ {reply}, repeat = true }}]"
    );
    let answers = answers(&run(&mut fake(&Scratch::new(), &scenario), "Hi"));
    let models: Vec<_> = answers
        .iter()
        .map(|it| it["model"].as_str().unwrap())
        .collect();
    assert_eq!(models.join(" "), asked);
}

#[test]
fn a_resume_keeps_the_named_model_and_not_its_fallback() {
    let scratch = Scratch::new();
    let scenario = "settings.fallback = ['spare/m2']
        reply = [{ error = { status = 401, message = 'No.' } }, { text = 'a', repeat = true }]";
    let first = run(fake(&scratch, scenario).args(["--model", "mine/m9"]), "Hi");
    assert_eq!(answers(&first)[1]["model"], "m2");
    let resumed = run(
        fake(&scratch, scenario).args(["--resume", &first.session()]),
        "More",
    );
    assert_eq!(answers(&resumed)[0]["model"], "m9");
}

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
    let lines = Value::from_iter(journal.lines().map(|line| line.parse::<Value>().unwrap()));
    assert_eq!(lines[0]["argv"], json!(["--mode", "rpc-ui"]));
    assert_eq!(
        (&lines[4]["pid"], &lines[4]["command"]["message"]),
        (&json!(omp.pid()), &json!("結論は？"))
    );
}

#[rstest]
#[case(&["--system-prompt", "You are the critic."], "", "No.")]
#[case(&[], "AGENTS.md", "No.")]
#[case(&[], ".omp/SYSTEM.md", "No.")]
#[case(&["--system-prompt", "Be kind."], ".omp/SYSTEM.md", "Yes.")]
#[case(&[], "", "Yes.")]
fn the_system_prompt_chooses_the_reply(
    #[case] args: &[&str],
    #[case] file: &str,
    #[case] answer: &str,
) {
    let scratch = Scratch::new();
    if !file.is_empty() {
        scratch.write(&format!("work/{file}"), "You are the critic.");
    }
    let scenario = "reply = [{ when.system = 'the critic', text = 'No.' }, { text = 'Yes.' }]";
    assert_eq!(
        run(fake(&scratch, scenario).args(args), "Ask the critic.").answer(),
        answer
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
