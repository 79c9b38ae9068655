//! What a project or a command line sets up is played, or refused by name once it matters.

use std::fs;

use rstest::rstest;
use serde_json::{Value, json};

use super::{Done, fake, run};
use crate::support::{FAKE_OMP, Scratch};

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
#[case::project(".omp/config.yml", "retry:\n  enabled: false\n")]
#[case::as_notepad_saves(
    ".omp/config.yml",
    "\u{feff}# mine\r\n\r\nretry:\r\n  maxRetries: 0\r\n"
)]
#[case::json(".omp/settings.json", r#"{"retry": {"enabled": false}}"#)]
#[case::overlay("ci.yml", "retry: { enabled: false }")]
fn a_setting_that_a_scenario_could_have_is_played(#[case] file: &str, #[case] text: &str) {
    let scratch = Scratch::new();
    scratch.write("work/ci.yml", "retry.enabled: false");
    let failing = || {
        run(
            fake(&scratch, "http-500").args(["--config", "ci.yml"]),
            "Hi",
        )
    };
    assert_ne!(count(&failing(), "auto_retry_start"), 0);
    scratch.write(&format!("work/{file}"), text);
    let done = failing();
    assert_eq!(
        (done.status.code(), count(&done, "auto_retry_start")),
        (Some(1), 0)
    );
}

#[rstest]
#[case("retry: { maxDelayMs: 1 }", "http-500", "`retry.maxDelayMs`")]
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
#[case::text("---\ncondition: FORBIDDEN\nscope: text\n---\nDo not.\n")]
#[case::as_notepad_saves("\u{feff}---\r\ncondition: ['x{9}', 'FORB\\w+']\r\n---\r\nDo not.\r\n")]
fn a_stream_rule_drops_the_reply_once(#[case] rule: &str) {
    let scratch = Scratch::new();
    scratch.write("work/.omp/rules/word.md", rule);
    let done = run(&mut fake(&scratch, BREAKS_A_RULE), "Hi");
    assert_eq!(done.answer(), "FORBIDDEN, again.");
    assert_eq!(
        (count(&done, "ttsr_triggered"), count(&done, "agent_end")),
        (1, 1)
    );
}

#[rstest]
fn a_stream_rule_that_cannot_be_played_is_refused(
    #[values("condition: FORBIDDEN\ninterruptMode: never", "condition: (?<=Use )F")] front: &str,
) {
    let scratch = Scratch::new();
    scratch.write("work/.omp/rules/word.md", format!("---\n{front}\n---\n"));
    assert_refused(&run(&mut fake(&scratch, BREAKS_A_RULE), "Hi"), "word.md");
}

#[rstest]
#[case::open("op = 'view'", "Stopping.", 1)]
#[case::blocked("op = 'block', task = 'a'", "Stopping.", 0)]
#[case::dropped("op = 'drop', phase = 'Tasks'", "Stopping.", 0)]
#[case::removed("op = 'rm'", "Stopping.", 0)]
#[case::no_such_task("op = 'done', task = 'b'", "Stopping.", 1)]
#[case::question("op = 'view'", "Which key should I use?", 0)]
#[case::request("op = 'view'", "- Please confirm.", 0)]
#[case::musing("op = 'view'", "A bug, perhaps?", 1)]
fn only_work_that_can_go_on_brings_a_reminder(
    #[case] args: &str,
    #[case] text: &str,
    #[case] reminders: usize,
) {
    let scenario = format!(
        "reply = [
            {{ tool = {{ name = 'todo', args = {{ op = 'init', items = ['a'] }} }} }},
            {{ tool = {{ name = 'todo', args = {{ {args} }} }} }},
            {{ text = '{text}', repeat = true }},
        ]"
    );
    let done = run(&mut fake(&Scratch::new(), &scenario), "Hi");
    assert_eq!(
        (done.status.code(), count(&done, "todo_reminder")),
        (Some(0), reminders)
    );
}

#[rstest]
#[case::from_the_project("mine", "/details/results/0/agentSource", "project")]
#[case::unknown(
    "nobody",
    "/content/0/text",
    "Unknown agent \"nobody\". Available: mine, scout"
)]
fn a_task_finds_its_definition(#[case] agent: &str, #[case] pointer: &str, #[case] expected: &str) {
    let scratch = Scratch::new();
    scratch.write(
        "work/.omp/agents/mine.md",
        "---\nname: mine\ndescription: Mine\n---\n",
    );
    let scenario = json!({
        "settings": {"background": false},
        "reply": [{"tool": {"name": "task", "args": {"tasks": [{"agent": agent, "task": "Go"}]}}}, {"text": "Done."}],
        "child": [{"name": "*", "reply": [{"tool": {"name": "yield", "args": {"data": 1}}}]}],
    });
    let end = run(&mut fake(&scratch, &scenario.to_string()), "Hi")
        .events()
        .pop()
        .unwrap();
    let found = end["messages"][2].pointer(pointer).and_then(Value::as_str);
    assert!(found.unwrap().contains(expected), "{end}");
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
