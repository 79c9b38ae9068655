//! The subcommands that answer from the scenario.

use std::collections::BTreeMap;

use predicates::str::contains;
use rstest::rstest;
use serde_json::{Value, json};

use super::inbox::assert_holds;
use crate::support::{FAKE_OMP, Scratch, repo};

const SCENARIO: &str = r#"
settings = { models = ["mock/m2", "big/mock-long-name", "mock/m1"], retries = 4, approval.bash = "deny" }
host.plugin = [{ name = "noli", version = "1.2.3", disabled = true }]
fault.exit = 9"#;

fn omp(scratch: &Scratch, scenario: &str, arguments: &str) -> assert_cmd::Command {
    let mut command = scratch.run(FAKE_OMP);
    command.env("FAKE_OMP_SCENARIO", scratch.write("probe.toml", scenario));
    command.env("FAKE_OMP_HOME", scratch.path("fake"));
    command.args(arguments.split(' '));
    command
}

fn document(command: &mut assert_cmd::Command) -> Value {
    serde_json::from_slice(&command.assert().success().get_output().stdout).unwrap()
}

#[rstest]
#[case::all("", &["big/mock-long-name", "mock/m1", "mock/m2"])]
#[case::of_a_provider(" MOCK", &["mock/m1", "mock/m2"])]
#[case::found(" find mock", &["big/mock-long-name", "mock/m1", "mock/m2"])]
#[case::typo(" find mock/n1", &[])]
fn only_the_scenarios_models_are_listed(#[case] filter: &str, #[case] names: &[&str]) {
    let listed = document(&mut omp(
        &Scratch::new(),
        SCENARIO,
        &format!("models{filter} --json"),
    ));
    assert_eq!(super::omp::column(&listed["models"], "/selector"), names);
}

#[rstest]
#[case("config get retry.baseDelayMs", "500\n")]
#[case("config", "\n  tools.approvalMode = yolo (always-ask|write|yolo)\n")]
#[case("config path", if cfg!(unix) { "fake/agent\n" } else { "fake\\agent\n" })]
#[case("plugin list", "npm Plugins:\n\n⦸ noli@1.2.3\n")]
#[case("plugins --json", "\"enabled\": false")]
#[case("usage -j", "\"reports\": []")]
fn a_probe_answers_and_plays_no_fault(#[case] arguments: &str, #[case] part: &str) {
    let scratch = Scratch::new();
    let ran = omp(&scratch, SCENARIO, arguments).assert();
    ran.success().stdout(contains(part)).stderr("");
}

#[rstest]
#[case("config set a b", "`omp config set` is not modelled")]
#[case("plugin install a", "`omp plugin install` is not modelled")]
#[case("usage --history", "`omp usage --history` is not modelled")]
fn a_subcommand_that_is_not_played_is_refused(#[case] arguments: &str, #[case] cause: &str) {
    let ran = omp(&Scratch::new(), SCENARIO, arguments).assert();
    ran.code(2).stdout("").stderr(contains(cause));
}

#[test]
fn usage_has_the_scenarios_reports() {
    let (scratch, scenario) = (
        Scratch::new(),
        "host.usage.reports = [{ provider = 'big' }]",
    );
    let usage = document(&mut omp(&scratch, scenario, "usage --json"));
    assert_holds!(usage, { "reports": [{ "provider": "big" }], "capacity": {} });
    omp(&scratch, scenario, "usage").assert().code(2);
}

/// A failure names the rows of `fake-omp/src/omp/modes/subcommands/settings.tsv` that are out of date.
#[rstest]
fn the_settings_are_those_of_the_shipped_baseline(
    #[values("18.1.20", "18.2.3", "18.3.4")] version: &str,
) {
    let file = std::fs::read(repo(&format!("harness/baselines/{version}.json"))).unwrap();
    let baseline: Value = serde_json::from_slice(&file).unwrap();
    let recorded =
        &baseline["checks"]["subcommands/config-list-json"]["saw"]["streams"]["catalogue"];
    // Strings are stored with marks in them.
    let brief = |it: &Value| json!([it["type"], it["value"].as_bool(), it["value"].as_f64()]);
    let real: BTreeMap<_, _> = recorded
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| {
            (
                entry["«entry»"].as_str().unwrap().replace("setting ", ""),
                brief(entry),
            )
        })
        .collect();
    let scratch = Scratch::new();
    let mut command = omp(&scratch, "settings.retries = 4", "config list --json");
    let listed = document(command.env("FAKE_OMP_VERSION", version));
    let fake = listed.as_object().unwrap().iter();
    let fake: BTreeMap<_, _> = fake
        .map(|(key, setting)| (key.clone(), brief(setting)))
        .collect();
    let keys = real.keys().chain(fake.keys());
    let differing: Vec<_> = keys
        .filter(|key| real.get(*key) != fake.get(*key))
        .collect();
    assert!(real.len() > 300 && differing.is_empty(), "{differing:?}");
}
