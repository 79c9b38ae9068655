//! What a project or a command line sets up is played, or refused by name once it matters.

use std::fs;

use rstest::rstest;

use super::{Done, fake, run};
use crate::support::{FAKE_OMP, Scratch};

const WELL_KNOWN: &str = "settings.models = ['anthropic/claude-sonnet-4-5']";

fn count(done: &Done, kind: &str) -> usize {
    done.events()
        .iter()
        .filter(|event| event["type"] == kind)
        .count()
}

#[track_caller]
pub(super) fn assert_refused(done: &Done, what: &str) {
    assert_eq!(done.status.code(), Some(2), "{}", done.stderr);
    assert!(
        done.stderr.contains(what) && done.stderr.contains("`ompkit run"),
        "{}",
        done.stderr
    );
    assert_eq!(count(done, "agent_end"), 0);
}

#[rstest]
#[case("retry: { maxDelayMs: 1 }", "http-500", "`retry.maxDelayMs`")]
#[case(
    "retry: { fallbackChains: { default: [spare/m2] } }",
    "http-500",
    "spare/m2, which no [[model]] lists"
)]
#[case("todo: { reminders: false }", "todo-reminder", "`todo.reminders`")]
#[case(
    "task: { maxConcurrency: 1 }",
    "subagent-sync",
    "`task.maxConcurrency`"
)]
#[case(
    "compaction: { strategy: shake }",
    "context-overflow",
    "`compaction.strategy`"
)]
fn any_other_setting_is_refused_only_once_it_matters(
    #[case] config: &str,
    #[case] scenario: &str,
    #[case] key: &str,
) {
    let scratch = Scratch::new();
    scratch.write("work/.omp/config.yml", config);
    assert_eq!(
        run(&mut fake(&scratch, "plain"), "Hi").answer(),
        "Hello there."
    );
    assert_refused(&run(&mut fake(&scratch, scenario), "Hi"), key);
}

#[rstest]
#[case::not_yaml("a: [", "config.yml")]
#[case::aliases("a: &a [1]\nb: [*a, *a]", "aliases")]
#[case::endless(&"- ".repeat(100_000), "nested deeper")]
fn a_config_that_cannot_be_read_is_named(#[case] text: &str, #[case] cause: &str) {
    let scratch = Scratch::new();
    scratch.write("work/.omp/config.yml", text);
    let done = run(&mut fake(&scratch, "plain"), "Hi");
    assert_eq!((done.status.code(), done.stdout.len()), (Some(2), 0));
    assert!(done.stderr.contains(cause), "{}", done.stderr);
}

#[rstest]
#[case::unknown_role("plain", "--model=@nosuch", "the role `nosuch`")]
#[case::role_among_many(WELL_KNOWN, "--model=pi/slow:low", "the role `slow`")]
#[case::part_of_a_name(WELL_KNOWN, "--model=sonnet", "finding `sonnet`")]
#[case::pattern(WELL_KNOWN, "--models=*sonnet*", "a pattern in `--models`")]
#[case::advisor("plain", "--advisor", "`--advisor`")]
#[case::document("plain", "@paper.PDF", "converting")]
#[case::level_by_a_model("reasoning = ['low']", "--thinking=auto", "the thinking level `auto`")]
#[case::compaction_to_images(
    "images = true\nreply = [{ text = 'Full.', usage.input = 120_000 }]",
    "--yolo",
    "a model that takes images"
)]
#[case::long_code_block(
    &format!("settings.keep_recent_tokens = 9_000_000\nreply = [{{ text = '```{}```', usage.input = 120_000 }}]", "let x = 1; ".repeat(200)),
    "--yolo",
    "a long code block"
)]
#[case::compaction_in_a_loop(
    "settings.keep_recent_tokens = 1\nreply = [{ text = 'Looking.', tool.name = 'glob', usage.input = 120_000 }]",
    "--yolo",
    "in the middle of a tool loop"
)]
#[case::break_after_a_call(
    "api = 'openai-responses'\nreply = [{ tool.name = 'glob', cut = 'eof' }]",
    "--yolo",
    "breaks after a tool call"
)]
#[case::recovery_by_compaction(
    "settings.keep_recent_tokens = 1\nreply = [{ text = 'Half of it', finish = 'length', usage.input = 120000 }]",
    "--yolo",
    "by compacting"
)]
#[case::payload(
    "reply = [{ error = { status = 413, message = 'No.' } }]",
    "--yolo",
    "the status 413"
)]
#[case::words_of_an_error(
    "reply = [{ error = { status = 429, message = 'Too many concurrent requests' } }]",
    "--yolo",
    "the words `concurren`"
)]
#[case::long_mention("plain", "See @long.txt", "how omp cuts `@long.txt`")]
#[case::command_past_its_timeout(
    "reply = [{ tool = { name = 'bash', args = { command = 'make', timeout = 1 }, takes_ms = 9000 } }]",
    "--yolo",
    "a command of `bash` that lasts"
)]
#[case::doubtful_command(
    "reply = [{ tool = { name = 'bash', args.command = 'reboot' } }]",
    "--approval-mode=write",
    "a command with `reboot`"
)]
#[case::empty_yield(&delegation("task", ""), "--yolo", "neither `data` nor `error`")]
#[case::yield_beside_a_schema(&delegation("scout", "data.n = 1"), "--yolo", "`summary`, `files`")]
fn what_is_not_modelled_is_refused(#[case] scenario: &str, #[case] arg: &str, #[case] what: &str) {
    let scratch = Scratch::new();
    scratch.write("work/paper.PDF", "");
    scratch.write("work/long.txt", "A line.\n".repeat(3001));
    assert_refused(&run(fake(&scratch, scenario).arg(arg), "Hi"), what);
}

#[rstest]
#[case::flag("", "--smol=a/b", "")]
#[case::variable("", "--yolo", "a/b")]
#[case::setting("modelRoles: { smol: a/b }", "--yolo", "")]
fn a_role_with_a_model_of_its_own_is_refused(
    #[case] config: &str,
    #[case] flag: &str,
    #[case] variable: &str,
) {
    let scratch = Scratch::new();
    scratch.write("work/.omp/config.yml", config);
    let mut omp = fake(&scratch, "plain");
    omp.args(["--model=@smol", flag])
        .env("PI_SMOL_MODEL", variable);
    assert_refused(&run(&mut omp, "Hi"), "the role `smol`");
}

#[rstest]
fn a_resume_across_projects_with_settings_is_refused(#[values("work", "other")] configured: &str) {
    let scratch = Scratch::new();
    let id = run(&mut fake(&scratch, "plain"), "Hi").session();
    scratch.write("other/file", "");
    scratch.write(
        &format!("{configured}/.omp/config.yml"),
        "retry: { enabled: false }",
    );
    let mut omp = fake(&scratch, "plain");
    omp.args(["--resume", &id])
        .current_dir(scratch.path("other"));
    assert_refused(&run(&mut omp, "Hi"), "a session of another folder");
}

#[test]
fn a_prompt_without_print_mode_or_a_piped_text_is_refused() {
    let scratch = Scratch::new();
    let done = run(scratch.command(FAKE_OMP).arg("Hi"), " \n");
    assert_eq!(done.status.code(), Some(2));
    assert!(done.stderr.contains("interactive mode"), "{}", done.stderr);
}

fn delegation(agent: &str, yielded: &str) -> String {
    format!(
        "settings.background = false
        reply = [{{ tool = {{ name = 'task', args = {{ context = 'c', tasks = [{{ name = 'A', agent = '{agent}', task = 't' }}] }} }} }}]
        child = [{{ name = 'A', reply = [{{ tool = {{ name = 'yield', args = {{ {yielded} }} }} }}] }}]"
    )
}

const BREAKS_A_RULE: &str =
    "reply = [{ text = ['Use FORB', 'IDDEN'], cut = 'hang' }, { text = 'FORBIDDEN, again.' }]";

#[rstest]
fn a_stream_rule_that_cannot_be_played_is_refused(
    #[values("condition: FORBIDDEN\ninterruptMode: never", "condition: (?<=Use )F")] front: &str,
) {
    let scratch = Scratch::new();
    scratch.write("work/.omp/rules/word.md", format!("---\n{front}\n---\n"));
    assert_refused(&run(&mut fake(&scratch, BREAKS_A_RULE), "Hi"), "word.md");
}

#[rstest]
#[case::home("home", "--yolo", "home/tmp", "-tmp")]
#[case::home_allowed("home", "--allow-home", "home", "-")]
#[case::below_home("home/work/a", "--yolo", "home/work/a", "-work-a")]
#[case::temporary("tmp/a", "--yolo", "tmp/a", "-tmp-a")]
fn the_working_directory_and_its_sessions_are_omps(
    #[case] start: &str,
    #[case] flag: &str,
    #[case] cwd: &str,
    #[case] folder: &str,
) {
    let scratch = Scratch::new();
    fs::create_dir_all(scratch.path(cwd)).unwrap();
    let done = run(
        fake(&scratch, "plain")
            .arg(flag)
            .current_dir(scratch.path(start)),
        "Hi",
    );
    assert_eq!(done.events()[0]["cwd"], scratch.path(cwd).to_str().unwrap());
    assert!(scratch.path("fake/agent/sessions").join(folder).is_dir());
}
