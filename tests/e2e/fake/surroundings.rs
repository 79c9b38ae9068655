//! Files, variables and extensions around a call are refused at the moment when they would matter.

use rstest::rstest;

use super::refusals::assert_refused;
use super::{fake, run};
use crate::support::Scratch;

const SAYS_WOMBAT: &str = "reply = [{ text = 'A wombat.' }]";
const RULE: &str = "---\ncondition: wombat\n---\nDo not.\n";

#[rstest]
#[case::another_agents_rule("work/.cursor/rules/deep/a.mdc", RULE, SAYS_WOMBAT, "a.mdc")]
#[case::a_rule_above(".agents/rules/a.md", RULE, SAYS_WOMBAT, "a.md")]
#[case::a_setting_in_the_home(
    "fake/agent/config.yml",
    "retry: { maxDelayMs: 1 }",
    "http-500",
    "`retry.maxDelayMs`"
)]
#[case::another_agents_json(
    "work/.claude/settings.json",
    "\u{feff}{\"model\": \"opus\",\r\n\"retry\": {\"maxDelayMs\": 1}}",
    "http-500",
    "`retry.maxDelayMs`"
)]
#[case::another_agents_toml(
    "work/.codex/config.toml",
    "[todo]\nreminders = false",
    "todo-reminder",
    "`todo.reminders`"
)]
#[case::an_mcp_server(
    "work/.mcp.json",
    "{}",
    "reply = [{ tool.name = 'mcp__wiki_search' }]",
    ".mcp.json"
)]
#[case::a_projects_tool(
    "work/.omp/tools/deploy/index.ts",
    "",
    "reply = [{ tool.name = 'deploy' }]",
    "a call of `deploy`"
)]
#[case::an_agent_with_its_own_tools(
    ".omp/agents/task.md",
    "---\nname: task\ndescription: Reads\ntools: read\n---\n",
    "subagent-sync",
    "`tools` in the definition"
)]
#[case::context(
    "work/CLAUDE.md",
    "You are the critic.",
    "reply = [{ when.system = 'critic', text = 'No.' }, { text = 'Yes.' }]",
    "CLAUDE.md"
)]
#[case::dotenv(
    "work/.env",
    "PI_TASK_MAX_OUTPUT_LINES=3",
    "subagent-sync",
    "PI_TASK_MAX_OUTPUT_LINES"
)]
fn a_file_is_refused_only_once_it_matters(
    #[case] path: &str,
    #[case] content: &str,
    #[case] scenario: &str,
    #[case] named: &str,
) {
    let scratch = Scratch::new();
    scratch.write(path, content);
    assert_eq!(
        run(&mut fake(&scratch, "plain"), "Hi").answer(),
        "Hello there."
    );
    assert_refused(&run(&mut fake(&scratch, scenario), "Hi"), named);
}

#[rstest]
#[case::played_in_another_form(
    ".omp/config.yml",
    "retry: { maxRetries: many }",
    "`retry.maxRetries`"
)]
#[case::an_old_name(".omp/config.yml", "queueMode: all", "`queueMode`")]
#[case::another_model(
    ".omp/config.yml",
    "modelRoles: { default: other/m9 }",
    "`modelRoles.default`"
)]
#[case::dotenv(".env", "export PI_NO_INTENT=1\r\n", "PI_NO_INTENT in")]
#[case::dotenv_by_its_other_name(".env.local", "OMP_TIMING=1", "OMP_TIMING in")]
fn what_changes_every_turn_is_refused_at_once(
    #[case] path: &str,
    #[case] content: &str,
    #[case] named: &str,
) {
    let scratch = Scratch::new();
    scratch.write(&format!("work/{path}"), content);
    assert_refused(&run(&mut fake(&scratch, "plain"), "Hi"), named);
}

#[test]
fn a_variable_is_refused_only_if_omp_would_act_on_it() {
    let scratch = Scratch::new();
    let with = |name: &str, value: &str| run(fake(&scratch, "plain").env(name, value), "Hi");
    let file = scratch.write("roots.pem", "");
    for (name, value) in [
        ("OMP_NUM_THREADS", "4"),
        ("PI_NO_PTY", "1"),
        ("PI_DIALECT", ""),
        ("NODE_EXTRA_CA_CERTS", file.to_str().unwrap()),
    ] {
        assert_eq!(with(name, value).answer(), "Hello there.");
    }
    assert_refused(&with("PI_DIALECT", "xml"), "the variable PI_DIALECT");
    assert_refused(&with("NODE_EXTRA_CA_CERTS", "gone.pem"), "NODE_EXTRA_CA");
}

#[rstest]
#[case::named("work/mine.ts", &["-e", "mine.ts"], "the extension mine.ts")]
#[case::as_a_hook("work/mine.ts", &["--hook=mine.ts"], "the extension mine.ts")]
#[case::a_plugin("work/mine/index.ts", &["--plugin-dir", "mine"], "`--plugin-dir`")]
#[case::in_the_project("work/.omp/extensions/mine/index.ts", &[], "extensions")]
#[case::another_agents_hook("work/.codex/hooks/pre-bash.js", &[], "hooks")]
#[case::in_the_home("fake/agent/hooks/post/mine.ts", &[], "post")]
fn an_extension_is_refused_unless_the_test_lets_it_be_ignored(
    #[case] path: &str,
    #[case] arguments: &[&str],
    #[case] named: &str,
) {
    let scratch = Scratch::new();
    scratch.write(path, "not even TypeScript");
    let refused = run(fake(&scratch, "plain").args(arguments), "Hi");
    assert_refused(&refused, named);
    assert!(refused.stdout.is_empty() && refused.stderr.contains("ignore_extensions"));

    let ignoring = "settings.ignore_extensions = true\nreply = [{ text = 'Fine.' }]";
    assert_eq!(
        run(fake(&scratch, ignoring).args(arguments), "Hi").answer(),
        "Fine."
    );
    let mut by_variable = fake(&scratch, "plain");
    by_variable
        .args(arguments)
        .env("FAKE_OMP_IGNORE_EXTENSIONS", "1");
    assert_eq!(run(&mut by_variable, "Hi").answer(), "Hello there.");
}
