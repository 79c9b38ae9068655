use std::ffi::OsString;

use fake_omp::shared::scenario::Scenario;
use rstest::rstest;

use super::*;

fn scenario(call: &str) -> Scenario {
    Scenario::parse("test", &format!("reply = [{{ tool = {{ {call} }} }}]")).unwrap()
}

#[rstest]
#[case::nothing_to_stage("name = 'read', args.path = 'a'", "-p", "-p")]
#[case::to_be_run("name = 'bash', run = true", "-p", "-p")]
#[case::before_the_prompts("name = 'bash'", "-p -- -e", "-p --extension OURS -- -e")]
#[case::in_acp("name = 'bash'", "--model m acp", "--model m acp --extension OURS")]
#[case::beside_trusted_ones(
    "name = 'bash'",
    "--trusted-extension=/a",
    "--trusted-extension=/a --trusted-extension OURS"
)]
#[case::without_tools("name = 'bash'", "-p --no-tools", "-p --no-tools")]
#[case::a_subcommand("name = 'bash'", "models --json", "models --json")]
fn the_extension_is_added_only_where_it_is_needed(
    #[case] call: &str,
    #[case] given: &str,
    #[case] expected: &str,
) {
    let folder = tempfile::tempdir().unwrap();
    let argv: Vec<OsString> = given.split(' ').map(Into::into).collect();
    let model = "127.0.0.1:1".parse().unwrap();
    let argv = with_extension(&argv, "18.3.4", &scenario(call), folder.path(), model).unwrap();
    let ours = folder.path().join("index.ts");
    let shown = argv.join(" ".as_ref()).into_string().unwrap();
    assert_eq!(shown.replace(ours.to_str().unwrap(), "OURS"), expected);
    assert_eq!(ours.exists(), expected.contains("OURS"));
}

#[rstest]
#[case::marked(Some(&["bash"][..]), true, false, true)]
#[case::unmarked(None, true, false, false)]
#[case::unmarked_and_not_offered(None, false, false, false)]
#[case::marked_but_not_this_tool(Some(&["read"][..]), true, false, false)]
#[case::marked_and_taken_away(Some(&["read"][..]), false, false, true)]
#[case::launched_without_tools(None, false, true, true)]
fn a_call_is_handed_out_only_where_it_cannot_run(
    #[case] guarded: Option<&[&str]>,
    #[case] is_offered: bool,
    #[case] has_no_tools: bool,
    #[case] admitted: bool,
) {
    let scenario = scenario("name = 'bash'");
    let guarded: Option<Vec<String>> = guarded.map(|all| all.iter().map(|&it| it.into()).collect());
    let evidence = ToolEvidence {
        is_offered,
        guarded: guarded.as_deref(),
    };
    let driver = Driver {
        has_no_tools,
        ..Driver::default()
    };
    let stage = Stage::new("18.3.4", Workspaces::default());
    let outcome = stage.admit(scenario.every_call().next().unwrap(), evidence, &driver);
    assert_eq!(outcome.is_ok(), admitted);
}

#[rstest]
#[case("18.3.4", "greet -j '{}'", "staged")]
#[case("19.1.0", "greet -j '{\"to\": \"a; b\"}'", "happens")]
#[case("19.1.0", "mcp__db_query -j '{}'", "happens")]
#[case("19.1.0", "rm -rf greet", "staged")]
#[case("19.1.0", "ast_edit -j '{}'", "staged")]
#[case("19.1.0", "greet -j '{}'; rm -rf 'x'", "refused")]
#[case("19.1.0", "ls | greet", "refused")]
fn a_tool_command_happens_only_by_itself(
    #[case] version: &str,
    #[case] command: &str,
    #[case] expected: &str,
) {
    let attempt = json!({
        "call": "call_1_0", "tool": "bash", "isOmps": true, "args": {"command": command},
        "cwd": "/", "extensionTools": ["greet"],
    });
    let stage = Stage::new(version, Workspaces::default());
    let body = attempt.to_string();
    let got = match stage.serve("/order", body.as_bytes(), &Driver::default(), &drop) {
        Ok(order) if order["staged"].is_null() => "happens",
        Ok(_) => "staged",
        Err(_) => "refused",
    };
    assert_eq!(got, expected);
}
