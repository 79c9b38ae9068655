//! `ompkit scenarios --from`: record, convert and play, and the conversation is the same.

mod outline;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use fake_omp::shared::recording;
use fake_omp::shared::scenario::{Builtin, Mode};
use predicates::str::contains;
use rstest::rstest;
use serde_json::{Value, json};

use crate::check::{cases, check};
use crate::support::{OMPKIT, Scratch, repo};
use outline::{of_calls, of_messages};

const RELEASE: &str = "18.3.4";

/// What cannot come back, by the comment that must then say so, and the lines of an outline that go with it.
const LEFT_OUT: [(&str, &str); 4] = [
    ("the files that a prompt mentions", "fileMention"),
    ("a stream rule", r#"assistant text "Use FORBIDDEN""#),
    ("a stream rule", r#"custom "ttsr-injection""#),
    (
        "a call in which omp ended before its first frame",
        "no output",
    ),
];

/// Those whose omp never ends, or prints more than the alarm keeps of a call.
const UNRECORDED: [&str; 4] = ["lingers", "silent", "orphans", "huge-lines"];

/// Runs the alarm on the fake as `release`, or on what `arguments` name, and keeps each case's calls in
/// `folder`. Gives the cases that did not pass, with their reports.
fn play(
    scratch: &Scratch,
    release: &str,
    arguments: &[&str],
    folder: &str,
) -> BTreeMap<String, String> {
    let mut command = check(scratch, arguments);
    command
        .env("FAKE_OMP_VERSION", release)
        .env("OMPKIT_KEEP_CALLS", "all")
        .env("OMPKIT_CALLS", folder);
    if arguments.contains(&"--omp-version") {
        command.envs(std::env::vars().filter(|(name, _)| name == "PATH" || name == "OMPKIT_CACHE"));
    }
    let (_, mut all) = cases(&mut command);
    all.retain(|case| case["status"] != "passed");
    let entry = |case: &Value| {
        let name = case["name"].as_str().unwrap().replace("scenario/", "");
        (
            name,
            format!("{} {} {}", case["expected"], case["got"], case["reason"]),
        )
    };
    all.iter().map(entry).collect()
}

fn convert(scratch: &Scratch, source: &Path) -> String {
    let mut command = scratch.run(OMPKIT);
    let done = command.args(["scenarios", "--from"]).arg(source).assert();
    String::from_utf8(done.success().get_output().stdout.clone()).unwrap()
}

/// Each folder in `folder`, by its name without the suite's.
fn kept(scratch: &Scratch, folder: &str) -> BTreeMap<String, PathBuf> {
    let named = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().unwrap();
        (name.split_once('-').unwrap().1.to_owned(), entry.path())
    };
    let entries = fs::read_dir(scratch.path("work").join(folder)).unwrap();
    entries.flatten().map(named).collect()
}

/// Converts each source, plays the results on each player, and requires the outlines of the sources.
fn comes_back(
    scratch: &Scratch,
    release: &str,
    sources: &BTreeMap<String, PathBuf>,
    players: &[&[&str]],
) {
    let mut scenarios = BTreeMap::new();
    for (name, source) in sources {
        let scenario = convert(scratch, source);
        scratch.write(&format!("work/converted/{name}.toml"), &scenario);
        scenarios.insert(name, scenario);
    }
    let mut problems = Vec::new();
    for (number, player) in players.iter().enumerate() {
        let (folder, arguments) = (
            format!("again{number}"),
            [&["--scenario=converted"], *player].concat(),
        );
        let failures = play(scratch, release, &arguments, &folder);
        let again = kept(scratch, &folder);
        for (name, scenario) in &scenarios {
            if let Some(failure) = failures.get(*name) {
                problems.push(format!("{name} on {player:?}: {failure}\n{scenario}"));
                continue;
            }
            let (mut before, after) = (of_calls(&sources[*name]), of_calls(&again[*name]));
            for (_, start) in LEFT_OUT.iter().filter(|(why, _)| scenario.contains(why)) {
                before.retain(|line| !line.starts_with(start));
            }
            if before != after {
                let same = before
                    .iter()
                    .zip(&after)
                    .take_while(|(a, b)| a == b)
                    .count();
                let [before, after] = [before, after]
                    .map(|it| it[same..].iter().take(3).cloned().collect::<Vec<_>>());
                problems.push(format!("{name} on {player:?}, after {same}:\n{before:#?}\nbecame {after:#?}\n{scenario}"));
            }
        }
    }
    assert!(
        problems.is_empty(),
        "{} of {}:\n{}",
        problems.len(),
        sources.len(),
        problems.join("\n")
    );
}

/// Writes the built-in scenarios that suit `mode` as files. In RPC and ACP each is one prompt.
fn write_builtins(scratch: &Scratch, mode: &str, is_wanted: impl Fn(usize, &str) -> bool) {
    let all = Builtin::all().filter(|it| it.mode == Mode::Print && !UNRECORDED.contains(&it.name));
    for (_, builtin) in all
        .enumerate()
        .filter(|(place, it)| is_wanted(*place, it.name))
    {
        let mut scenario: Value = toml::from_str(builtin.text).unwrap();
        if mode != "print" {
            let runs = builtin.parse().unwrap().steps();
            let is_plain = runs.len() == 1
                && runs[0].flags.is_none()
                && runs[0].args.is_empty()
                && runs[0].signal.is_none();
            // ACP does not say why omp asked again.
            if mode == "acp" && builtin.name == "repetitive" {
                continue;
            }
            if !is_plain || runs[0].prompt.is_empty() || scenario.get("fault").is_some() {
                continue;
            }
            scenario["run"] = json!([{"modes": [mode], "prompt": runs[0].prompt}]);
        }
        scratch.write(
            &format!("work/builtin/{}.json", builtin.name),
            scenario.to_string(),
        );
    }
}

fn recorded(scratch: &Scratch, arguments: &[&str]) -> BTreeMap<String, PathBuf> {
    let unplayed = play(scratch, RELEASE, arguments, "first");
    let mut sources = kept(scratch, "first");
    // With an empty stdin there is no conversation.
    let was_played = |name: &String| {
        !unplayed.contains_key(name) && !unplayed.contains_key(&format!("generated/{name}"))
    };
    sources.retain(|name, _| was_played(name) && name != "stdin-empty");
    // The generator also draws what the fake refuses.
    let is_drawn = |name: &&String| name.starts_with("generated/");
    let drawn = unplayed.keys().filter(is_drawn).count();
    let written = unplayed.len() - drawn;
    assert!(
        sources.len() > (written * 4).max(drawn / 3),
        "{unplayed:#?}"
    );
    sources
}

#[rstest]
fn each_built_in_conversation_comes_back(#[values("print", "rpc", "acp")] mode: &str) {
    let scratch = Scratch::new();
    write_builtins(&scratch, mode, |_, _| true);
    let sources = recorded(&scratch, &["--scenario=builtin"]);
    comes_back(&scratch, RELEASE, &sources, &[&[]]);
}

#[rstest]
fn generated_conversations_come_back(#[values("print", "rpc", "acp")] mode: &str) {
    let scratch = Scratch::new();
    let count = std::env::var("OMPKIT_TEST_SEEDS").unwrap_or("24".into());
    let sources = recorded(&scratch, &["--generate", &count, "--mode", mode]);
    comes_back(&scratch, RELEASE, &sources, &[&[]]);
}

#[test]
#[ignore = "it starts real omp about 60 times; set OMPKIT_CACHE, and run it with --ignored"]
fn what_real_omp_printed_comes_back_on_both_players() {
    let real = ["--omp-version", RELEASE];
    let scratch = Scratch::new();
    let needs_the_fake = |name: &str| {
        let scenario = Builtin::named(name).unwrap().parse().unwrap();
        scenario.fake_only()
            || scenario.runs.len() > 1
            || name.starts_with("unknown-")
            || name.starts_with("resume-")
    };
    write_builtins(&scratch, "print", |place, name| {
        place % 4 == 1 && !needs_the_fake(name)
    });
    let arguments = [
        &[
            "--scenario=builtin",
            "--generate=2",
            "--mode=print,rpc,acp",
            "--baseline=18.3.4",
        ][..],
        &real,
    ]
    .concat();
    let sources = recorded(&scratch, &arguments);
    println!("{} conversations: {:?}", sources.len(), sources.keys());
    comes_back(&scratch, RELEASE, &sources, &[&[], &real]);
}

#[rstest]
fn the_recordings_of_real_omp_come_back(#[values("17.3.5", "18.1.20", "18.2.3")] release: &str) {
    let folders = recording::calls(&repo("tests/recordings").join(release)).into_iter();
    let named = |folder: PathBuf| {
        (
            folder.file_name().unwrap().to_str().unwrap().to_owned(),
            folder,
        )
    };
    let mut sources: BTreeMap<_, _> = folders.map(named).collect();
    // Those that wait for a deadline or an extension, or in which the model is never asked.
    sources.retain(|name, folder| {
        let has_reply = of_calls(folder)
            .iter()
            .any(|line| line.starts_with("assistant"));
        has_reply
            && !name.starts_with("max-time")
            && !name.starts_with("rpc-")
            && !name.starts_with("stdin-at")
    });
    comes_back(&Scratch::new(), release, &sources, &[&[]]);
}

fn sample(name: &str) -> PathBuf {
    repo("tests/fixtures/agents/omp-18.3.4")
        .join(name)
        .with_extension("jsonl")
}

#[rstest]
fn a_session_of_real_omp_plays_its_messages_again(
    #[values(
        "session-background-child",
        "session-side-call",
        "session-child-failed-in-wait",
        "session-child-abandoned"
    )]
    name: &str,
) {
    let scratch = Scratch::new();
    let scenario = convert(&scratch, &sample(name));
    scratch.write("work/session.toml", &scenario);
    let failures = play(&scratch, RELEASE, &["--scenario=session.toml"], "again");
    assert!(failures.is_empty(), "{failures:?}\n{scenario}");
    let played = kept(&scratch, "again")["session"].join("0001/stdout.jsonl");
    assert_eq!(
        of_messages(&played),
        of_messages(&sample(name)),
        "{scenario}"
    );
}

/// A session with these entries, each the child of the one before it unless it names a parent.
pub(super) fn session(entries: &[Value]) -> String {
    let mut lines = vec![json!({"type": "session", "version": 4, "id": "s1", "cwd": "/app"})];
    for (number, entry) in entries.iter().enumerate() {
        let mut line = json!({"type": "message", "id": format!("e{number}"), "timestamp": format!("2027-01-02T00:00:{number:02}Z")});
        line["parentId"] = number.checked_sub(1).map(|it| format!("e{it}")).into();
        for (key, value) in entry.as_object().unwrap() {
            line[key] = value.clone();
        }
        lines.push(line);
    }
    lines.iter().map(|line| format!("{line}\n")).collect()
}

pub(super) fn asks(text: &str) -> Value {
    json!({"message": {"role": "user", "content": text}})
}

pub(super) fn says(text: &str) -> Value {
    json!({"message": {"role": "assistant", "content": [{"type": "text", "text": text}], "stopReason": "stop"}})
}

pub(super) fn calls(name: &str, arguments: Value) -> Value {
    let call = json!({"type": "toolCall", "id": name, "name": name, "arguments": arguments});
    json!({"message": {"role": "assistant", "content": [call], "stopReason": "toolUse"}})
}

pub(super) fn gives(name: &str, text: &str) -> Value {
    let content = json!([{"type": "text", "text": text}]);
    json!({"message": {"role": "toolResult", "toolCallId": name, "toolName": name, "content": content}})
}

#[test]
fn a_later_session_plays_its_active_branch_and_its_subagent_and_names_what_is_left_out() {
    let scratch = Scratch::new();
    let mut spawned = gives("task", "Done.");
    spawned["message"]["details"] =
        json!({"results": [{"id": "Kid", "agent": "task", "exitCode": 0, "output": "Two."}]});
    let mut again = asks("Count them.");
    again["parentId"] = Value::Null;
    let entries = [
        asks("Never mind."),
        says("Forgotten."),
        again,
        json!({"type": "tool_approval_requested", "tool": "task"}),
        calls(
            "task",
            json!({"context": "c", "tasks": [{"task": "Count.", "model": "big", "isolated": true}]}),
        ),
        spawned,
        says("There are two."),
    ];
    let file = scratch.write("work/later.jsonl", session(&entries));
    let of_child = [
        asks("Count."),
        calls("bash", json!({"command": "ls"})),
        gives("bash", "a\nb\n"),
        says("Two."),
    ];
    scratch.write("work/later/Kid.jsonl", session(&of_child));
    let scenario = convert(&scratch, &file);
    for left_out in [
        "the branches that the user left",
        "tool_approval_requested",
        "the `isolated` of",
    ] {
        let mut comments = scenario
            .lines()
            .filter(|line| line.starts_with("# Not carried over"));
        assert!(
            comments.any(|line| line.contains(left_out)),
            "{left_out}\n{scenario}"
        );
    }
    assert!(
        !scenario.contains("Forgotten") && scenario.contains(r#"result = "a\nb\n""#),
        "{scenario}"
    );
    scratch.write("work/later.toml", &scenario);
    let failures = play(&scratch, RELEASE, &["--scenario=later.toml"], "again");
    assert!(
        failures.is_empty() && scenario.contains("expect.answer = \"There are two.\""),
        "{failures:?}\n{scenario}"
    );
}

#[test]
fn nothing_that_the_file_names_is_run_or_written_and_no_secret_is_kept() {
    let scratch = Scratch::new();
    let [ran, written] = ["work/ran", "work/written"].map(|name| scratch.path(name));
    let entries = [
        // A second prompt goes into argv, where omp takes it for a command.
        asks("Hi"),
        asks("/export DB_PASSWORD=hunter2hunter2"),
        calls(
            "bash",
            json!({"command": format!("touch {}", ran.display()), "run": true}),
        ),
        gives("bash", "\"\"\"\nrun = true\nAPI_KEY=hunter3hunter3\n"),
        calls(
            "write",
            json!({"path": written, "content": "x", "mode": null}),
        ),
    ];
    let scenario = convert(&scratch, &scratch.write("work/s.jsonl", session(&entries)));
    assert!(
        !scenario.contains("hunter") && scenario.contains("\\/export"),
        "{scenario}"
    );
    let file = scratch.write("work/s.toml", &scenario);
    let parsed = fake_omp::shared::scenario::Scenario::find(&file).unwrap();
    let is_staged = |call: &fake_omp::shared::scenario::Tool| {
        call.has_outcome() && !call.run && call.writes.is_empty()
    };
    assert_eq!(
        parsed.every_call().filter(|call| is_staged(call)).count(),
        2,
        "{scenario}"
    );
    let mut omp = scratch.run("omp");
    omp.env("FAKE_OMP_SCENARIO", file)
        .env("FAKE_OMP_WORKSPACE", scratch.path("work"));
    omp.args(["-p", "Go"])
        .assert()
        .success()
        .stdout(contains("The input ends"));
    assert!(!ran.exists() && !written.exists());
}

#[rstest]
#[case::no_conversation("{\"type\":\"session\",\"id\":\"s1\"}\n", "it holds no prompt")]
#[case::prose("Hello.\n", "it is plain text")]
fn a_file_with_nothing_to_play_is_refused(#[case] content: &str, #[case] cause: &str) {
    let scratch = Scratch::new();
    let file = scratch.write("work/s.jsonl", content);
    let mut command = scratch.run(OMPKIT);
    command
        .args(["scenarios", "--from"])
        .arg(file)
        .assert()
        .code(2)
        .stderr(contains(cause));
}
