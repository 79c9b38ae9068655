//! `ompkit scenarios`, and the schema and stored formats of scenarios.

use std::collections::BTreeSet;
use std::fs;

use fake_omp::shared::scenario::{Builtin, Mode, json_schema};
use predicates::str::contains;
use rstest::rstest;
use serde_json::{Value, json};

use super::{fake, run};
use crate::support::{OMPKIT, Scratch, repo};

fn scenarios(scratch: &Scratch, args: &[&str]) -> assert_cmd::assert::Assert {
    scratch.run(OMPKIT).arg("scenarios").args(args).assert()
}

#[test]
fn every_file_is_built_in_and_says_what_it_shows() {
    let files: BTreeSet<String> = fs::read_dir(repo("fake-omp/scenarios"))
        .unwrap()
        .filter_map(|entry| {
            Some(
                entry
                    .ok()?
                    .file_name()
                    .to_str()?
                    .strip_suffix(".toml")?
                    .into(),
            )
        })
        .collect();
    let print = Builtin::all().filter(|builtin| builtin.mode == Mode::Print);
    assert_eq!(files, print.map(|builtin| builtin.name.into()).collect());
    let mut names = BTreeSet::new();
    for builtin in Builtin::all() {
        let scenario = builtin.parse().unwrap();
        assert!(
            !scenario.shows.is_empty() && !scenario.source.is_empty(),
            "{}",
            builtin.name
        );
        assert!(
            names.insert(builtin.name),
            "{} is there twice",
            builtin.name
        );
    }
}

#[test]
fn the_catalogue_has_every_fault_with_a_drivers_duty() {
    let listed = scenarios(&Scratch::new(), &["--catalogue", "--json"]).success();
    let rows: Vec<Value> = serde_json::from_slice(&listed.get_output().stdout).unwrap();
    let whole = rows.iter().filter(|row| row["must"].is_string());
    let names: Vec<_> = whole.map(|row| row["name"].as_str().unwrap()).collect();
    assert_eq!(
        names.join(" "),
        "ends-on-tool narration error-exit-zero error-then-retry early-agent-end length \
         split-answer answer-not-saved cut-last-line huge-lines unicode stdout-noise decoys \
         waits-for-stdin big-prompt lingers silent pipe-held orphans killed resume-fresh \
         resume-refused resume-elsewhere file-mention \
         local-command big-frame dialog late-reply idle-parent unscanned kill-undone no-transcript \
         nested export-dropped"
    );
}

#[test]
fn a_printed_scenario_plays_like_the_built_in() {
    let scratch = Scratch::new();
    let printed = scenarios(&scratch, &["tool-loop"]).success();
    let text = std::str::from_utf8(&printed.get_output().stdout).unwrap();
    let [copy, builtin] =
        [text, "tool-loop"].map(|it| run(fake(&scratch, it).env("FAKE_OMP_SEED", "1"), "Hi"));
    assert_eq!(copy.answer(), "The command printed hi.");
    assert_eq!(copy.stdout, builtin.stdout);
    scenarios(&scratch, &["nope"])
        .code(2)
        .stderr(contains("no built-in scenario"));
}

#[test]
fn validate_names_the_file_and_line() {
    let scratch = Scratch::new();
    scratch.write("work/good.toml", "[[reply]]\ntext = 'a'");
    scratch.write("work/bad.toml", "[[reply]]\ntxet = 'a'");
    scenarios(&scratch, &["--validate", "good.toml"]).success();
    scenarios(&scratch, &["--validate", "good.toml", "bad.toml"])
        .code(1)
        .stderr(contains("bad.toml:2:1: "));
}

#[test]
fn the_published_schema_is_current() {
    let published = fs::read_to_string(repo("fake-omp/scenario.schema.json")).unwrap();
    assert!(
        published == json_schema(),
        "run: cargo run -- scenarios --schema > fake-omp/scenario.schema.json"
    );
}

#[test]
fn the_schema_takes_the_built_ins_and_refuses_mistakes() {
    let schema = jsonschema::validator_for(&serde_json::from_str(&json_schema()).unwrap()).unwrap();
    for builtin in Builtin::all() {
        let scenario: Value = toml::from_str(builtin.text).unwrap();
        assert_eq!(
            schema.validate(&scenario).err().map(|e| e.to_string()),
            None,
            "{}",
            builtin.name
        );
    }
    for reply in [
        json!({"txet": "a"}),
        json!({"text": 1}),
        json!({"repeat": 0}),
        json!({"tool": {}}),
    ] {
        assert!(!schema.is_valid(&json!({"reply": [reply]})), "{reply}");
    }
}

#[rstest]
#[case::crlf(|text: &str| text.replace('\n', "\r\n").into_bytes())]
#[case::bom(|text: &str| format!("\u{feff}\n\n{text}").into_bytes())]
#[case::powershell(|text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect())]
fn a_file_as_people_save_it_reads_like_a_clean_one(
    #[case] save: fn(&str) -> Vec<u8>,
    #[values(
        "[[reply]]\ntext = '''\n結\n論'''\n",
        "{\"reply\": [\n{\"text\": \"結\\n論\"}]}\n"
    )]
    text: &str,
) {
    let scratch = Scratch::new();
    let path = scratch.write("saved", save(text));
    assert_eq!(
        run(&mut fake(&scratch, path.to_str().unwrap()), "Hi").answer(),
        "結\n論"
    );
}

/// The sample is never changed: every later release must go on reading it.
#[test]
fn a_scenario_and_a_session_of_format_1_still_work() {
    let scratch = Scratch::new();
    let sample = |name: &str| fs::read_to_string(repo("fake-omp/samples").join(name)).unwrap();
    let session = scratch.write("saved.jsonl", sample("session-1.jsonl"));
    let mut command = fake(&scratch, &sample("scenario-1.toml"));
    assert_eq!(
        run(command.arg("--resume").arg(session), "Again").answer(),
        "Second answer."
    );
}

#[test]
fn the_examples_in_the_manual_give_their_answers() {
    let page = fs::read_to_string(repo("docs/scenarios.md")).unwrap();
    let answers: Vec<String> = page
        .split("```toml\n")
        .skip(1)
        .map(|rest| rest.split_once("```").unwrap().0)
        // These have no answer in print mode, and the tests of faults play their like.
        .filter(|example| !example.contains("fault."))
        .map(|example| run(&mut fake(&Scratch::new(), example), "Hi").answer())
        .collect();
    assert_eq!(answers, ["結論：マージ可。", "There is one.", "First."]);
}
