//! The roster: magi's config files, `ompkit agents` and `ask --agent`.

mod includes;
mod kinds;

use predicates::prelude::*;
use predicates::str::contains;
use rstest::rstest;
use serde_json::{Value, json};

use crate::agent::{Turn, install};
use crate::support::{OMPKIT, Scratch, repo};

/// ompkit with only the scratch folder on PATH, so that no real agent is found.
fn ompkit(scratch: &Scratch) -> assert_cmd::Command {
    let mut command = scratch.run(OMPKIT);
    command
        .env("PATH", scratch.path("bin"))
        .env("MAGI_CONFIG_DIR", scratch.path("user"));
    command
}

fn listed(command: &mut assert_cmd::Command) -> Value {
    serde_json::from_slice(&command.args(["agents", "--json"]).output().unwrap().stdout).unwrap()
}

fn ids(roster: &Value) -> Vec<&Value> {
    roster["agents"]
        .as_array()
        .unwrap()
        .iter()
        .map(|agent| &agent["id"])
        .collect()
}

fn sample() -> String {
    std::fs::read_to_string(repo("tests/fixtures/agents/magi.toml")).unwrap()
}

#[rstest]
#[case::omp_alone(&[], &["omp"])]
#[case::all(&["codex", "opencode", "agy", "claude"], &["opus", "sonnet", "antigravity", "opencode", "codex", "omp"])]
fn without_a_config_the_roster_is_what_is_on_path(
    #[case] programs: &[&str],
    #[case] expected: &[&str],
) {
    let scratch = Scratch::new();
    programs.iter().for_each(|name| install(&scratch, name, ""));
    assert_eq!(ids(&listed(&mut ompkit(&scratch))), expected);
    ompkit(&scratch).arg("agents").assert().success();
}

#[test]
fn with_no_agent_at_all_it_says_what_to_install() {
    let scratch = Scratch::new();
    let run = ompkit(&scratch)
        .env("PATH", scratch.path("tmp"))
        .arg("agents")
        .assert();
    run.code(1)
        .stdout("")
        .stderr(contains("claude, opencode, agy, codex, omp"));
}

#[rstest]
#[case::clean(|text: String| text.into())]
#[case::notepad(|text: String| format!("\u{feff}{}", text.replace('\n', "\r\n")).into())]
#[case::powershell(|text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect())]
fn a_roster_is_listed_with_its_missing_programs(#[case] save: fn(String) -> Vec<u8>) {
    let scratch = Scratch::new();
    scratch.write("work/magi.toml", save(sample()));
    let table = format!(
        "ID              KIND     MODEL    PROGRAM\n\
         reviewer        omp      mock/m1  {}\n\
         審査            codex    -        codex (missing)\n\
         second-opinion  codex    -        codex (missing)\n\
         echo            command  -        /bin/cat\n",
        scratch.path("bin/omp").display()
    );
    ompkit(&scratch)
        .arg("agents")
        .assert()
        .code(1)
        .stdout(table);
    let roster = listed(ompkit(&scratch).env("PATH", ""));
    assert_eq!(roster["missing"], json!(["omp", "codex"]));
    assert_eq!(roster["sessions"], false);
    assert!(!roster.to_string().contains("not-for-show"));
}

#[rstest]
#[case::user(&["user/magi/config.toml"], "work", "user/magi/config.toml")]
#[case::hidden_over_user(&["user/magi/config.toml", "work/.magi/config.toml"], "work", "work/.magi/config.toml")]
#[case::plain_over_hidden(&["work/.magi/config.toml", "work/magi.toml"], "work", "work/magi.toml")]
#[case::from_a_subfolder(&["work/magi.toml"], "work/src", "work/magi.toml")]
#[case::not_from_above_the_repository(&["magi.toml"], "work", "omp")]
fn the_nearest_roster_wins(#[case] files: &[&str], #[case] cwd: &str, #[case] id: &str) {
    let scratch = Scratch::new();
    scratch.write("work/.git", "");
    scratch.write("work/src/lib.rs", "");
    for file in files {
        scratch.write(file, format!("[[agents]]\nid = '{file}'\nkind = 'omp'"));
    }
    assert_eq!(
        ids(&listed(ompkit(&scratch).current_dir(scratch.path(cwd)))),
        [id]
    );
}

#[test]
fn a_file_without_agents_keeps_the_roster_below_it() {
    let scratch = Scratch::new();
    scratch.write(
        "user/magi/config.toml",
        "[[agents]]\nid = 'mine'\nkind = 'omp'",
    );
    scratch.write("work/magi.toml", "[graph]\nsessions = false");
    let roster = listed(&mut ompkit(&scratch));
    assert_eq!(
        (ids(&roster), &roster["sessions"]),
        (vec![&json!("mine")], &json!(false))
    );
    assert_eq!(
        ids(&listed(ompkit(&scratch).env("MAGI_CONFIG_DIR", ""))),
        ["omp"]
    );
}

#[rstest]
#[case::kind(
    "kind = \"omp\"",
    "kind = \"opm\"",
    "magi.toml, line 6: unknown variant `opm`, expected one of `claude`"
)]
#[case::key(
    "extra_args",
    "extra-args",
    "magi.toml, line 13: unknown field `extra-args`, expected one of `id`"
)]
#[case::beside_a_key("show\" }", "show }", "magi.toml, line 14")]
fn a_mistake_names_its_line(#[case] right: &str, #[case] wrong: &str, #[case] says: &str) {
    let scratch = Scratch::new();
    scratch.write("magi.toml", sample().replace(right, wrong));
    let run = ompkit(&scratch)
        .args(["agents", "--config", "../magi.toml"])
        .assert();
    run.code(2)
        .stderr(contains(says).and(contains("not-for-show").not()));
}

#[test]
fn ask_takes_its_agent_from_the_roster() {
    let scratch = Scratch::new();
    scratch.write("work/magi.toml", sample());
    let ask = |id| {
        let mut command = ompkit(&scratch);
        command.args(["ask", "--agent", id, " 結論？"]);
        command
    };
    ask("echo").assert().success().stdout(" 結論？");
    ask("nobody")
        .assert()
        .code(2)
        .stderr(contains("reviewer, 審査, second-opinion, echo"));
    // Sessions are off in this roster.
    let session =
        || Turn::of(ask("reviewer").args(["--json", "--seat", "seat"]))["session"].clone();
    assert_ne!(session(), session());
}

#[test]
fn an_agent_has_its_own_path_and_time_limit() {
    let scratch = Scratch::new();
    install(&scratch, "omp", "exec /bin/sleep 300");
    let bin = scratch.path("bin");
    let config =
        format!("[[agents]]\nid = 'a'\nkind = 'omp'\nmax_turn_secs = 1\nenv.PATH = {bin:?}");
    scratch.write("work/magi.toml", config);
    let turn = Turn::of(
        ompkit(&scratch)
            .env("PATH", "")
            .args(["ask", "--json", "--agent", "a", "Hi."]),
    );
    assert_eq!(turn["status"], "timed_out");
}

#[rstest]
#[case::as_written("deep.toml", 2, "line 1: this is nested deeper")]
#[case::behind_a_template("{{ 'deep' }}.toml", 0, "")]
fn the_deepest_toml_does_no_harm(#[case] include: &str, #[case] code: i32, #[case] says: &str) {
    let scratch = Scratch::new();
    let agent = "[[agents]]\nid = 'deep'\nkind = 'omp'";
    scratch.write("work/deep.toml", crate::support::deepest_toml() + agent);
    scratch.write("work/magi.toml", format!("include = [\"{include}\"]"));
    let listed = scratch.run(OMPKIT).arg("agents").assert();
    let listed = listed.code(code).stderr(contains(says));
    listed.stdout(contains(if code == 0 { "deep" } else { "" }));
}
