//! Nothing in a roster undoes `--read-only`.

use ompkit::agent::{Access, AgentKind, AgentSpec, Invocation, SeatState, build_command};
use ompkit::config::Config;
use predicates::str::contains;
use rstest::rstest;

use super::{Scratch, Turn, ask, install};
use crate::support::OMPKIT;

fn roster(scratch: &Scratch, kind: &str, keys: &str) {
    let agent = format!("[[agents]]\nid = 'a'\nkind = '{kind}'\n{keys}");
    scratch.write("work/magi.toml", agent);
}

/// The arguments on one line and the environment that the agent got, and the result.
fn run(kind: &str, keys: &str, options: &[&str]) -> (String, String, Turn) {
    let scratch = Scratch::new();
    install(
        &scratch,
        kind,
        r#"echo "$@" >argv; env >env; cat >/dev/null"#,
    );
    roster(
        &scratch,
        kind,
        &format!("prompt_delivery = 'stdin'\n{keys}"),
    );
    let mut command = scratch.run(OMPKIT);
    let turn = Turn::of(
        command
            .args(["ask", "--json", "--agent", "a", "Hi."])
            .args(options),
    );
    let got = |name| std::fs::read_to_string(scratch.path("work").join(name)).unwrap();
    (got("argv").trim_end().into(), got("env"), turn)
}

#[rstest]
#[case::tools(
    "omp",
    "--tools read,write --thinking low",
    "grep,glob --thinking low",
    "--tools"
)]
#[case::attached(
    "omp",
    "--tools=bash --tools=read",
    "grep,glob --tools=read",
    "--tools"
)]
#[case::code_and_settings(
    "omp",
    "-e x.ts --no-lsp --config=x.yml --hook h",
    "grep,glob --no-lsp",
    "-e, --config, --hook"
)]
#[case::a_flag_as_a_value("omp", "--thinking --tools write", "grep,glob", "--thinking, --tools")]
#[case::a_value_is_missing("omp", "--model", "grep,glob", "--model")]
#[case::a_bare_word(
    "omp",
    "--no-title @key.pem",
    "grep,glob --no-title",
    "a word that is no flag"
)]
#[case::a_subcommand("omp", "plugin install x", "grep,glob", "a word that is no flag")]
#[case::claude(
    "claude",
    "--effort high --tools Bash Write --settings s.json",
    "--strict-mcp-config --effort high",
    "--tools, --settings"
)]
#[case::codex(
    "codex",
    "-c model_verbosity=low -c sandbox_mode=danger-full-access -sdanger-full-access",
    r#""never" -c model_verbosity=low -"#,
    "-c, -s"
)]
#[case::opencode(
    "opencode",
    "--agent build --variant high",
    "ompkit-read-only --variant high",
    "--agent"
)]
fn only_harmless_arguments_are_taken(
    #[case] kind: &str,
    #[case] words: &str,
    #[case] tail: &str,
    #[case] left_out: &str,
) {
    let keys = format!("extra_args = {:?}", words.split(' ').collect::<Vec<_>>());
    let (argv, _, turn) = run(kind, &keys, &["--read-only"]);
    assert!(argv.ends_with(tail), "{argv}");
    turn.assert_says("warnings", &format!("ran without: {left_out}\""));
    let (argv, _, turn) = run(kind, &keys, &[]);
    assert!(argv.contains(words) && turn.warnings().is_empty(), "{argv}");
}

#[rstest]
fn only_harmless_variables_are_taken(#[values("omp", "claude", "codex", "opencode")] kind: &str) {
    let names = "MAGI_ALLOW_WRITE, NODE_OPTIONS, OPENCODE_CONFIG_CONTENT, PATH, PI_CONFIG_FILES";
    let keys: String = names
        .split(", ")
        .map(|name| format!("env.{name} = 'planted'\n"))
        .collect();
    let (_, env, turn) = run(kind, &(keys + "env.TZ = 'Asia/Tokyo'"), &["--read-only"]);
    assert!(
        env.contains("TZ=Asia/Tokyo") && !env.contains("planted"),
        "{env}"
    );
    turn.assert_says("warnings", names);
    assert!(!turn.to_string().contains("planted"));
}

#[test]
fn the_callers_own_arguments_are_kept() {
    let (argv, _, turn) = run("omp", "", &["--read-only", "--args", "-e mine.ts"]);
    assert!(
        argv.ends_with("-e mine.ts") && turn.warnings().is_empty(),
        "{argv}"
    );
}

#[rstest]
#[case::a_contradiction("", "--tools read,bash", "--tools would let omp write")]
#[case::a_roster_that_vouches_for_itself("trusted = true", "", "unknown field `trusted`")]
fn the_turn_is_refused(#[case] keys: &str, #[case] args: &str, #[case] reason: &str) {
    let scratch = Scratch::new();
    roster(&scratch, "omp", keys);
    let mut ask = ask(&scratch, "plain");
    ask.args(["--agent", "a", "--read-only", "Hi.", "--args", args]);
    ask.assert().code(2).stderr(contains(reason));
    assert!(scratch.fake("plain").calls().is_empty());
}

#[test]
fn a_plan_has_all_of_an_agent_made_in_code_and_not_of_a_rosters() {
    let scratch = Scratch::new();
    roster(&scratch, "omp", "env.API_KEY = 'hunter2'");
    let listed = Config::load(scratch.path("work/magi.toml"))
        .unwrap()
        .agents
        .remove(0);
    let mut own = AgentSpec::new("a", AgentKind::Omp);
    own.env.clone_from(&listed.env);
    let turn = Invocation::new(".", "Hi.").with_access(Access::EnforcedReadOnly);
    let seat = SeatState::new("k", "a", 1);
    let [listed, own] =
        [listed, own].map(|spec| build_command(&spec, &seat, &turn, "".as_ref()).unwrap());
    assert_eq!(
        (listed.env.get("API_KEY"), &listed.left_out[0]),
        (None, &"API_KEY".into())
    );
    assert_eq!(own.env["API_KEY"], "hunter2");
    assert!(!format!("{own:?}").contains("hunter2"));
}
