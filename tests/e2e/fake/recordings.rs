//! The fake beside the recordings of real omp: given the same replies, it prints the same events
//! with the same keys in the same order, and the same values but for ids, times, paths and advice.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use rstest::rstest;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Done, Live, event};
use crate::support::{FAKE_OMP, Scratch, repo};

/// Recordings that are not played.
const LEFT_OUT: [&str; 3] = [
    // A scenario cannot split a character between two deltas.
    "lone-surrogate",
    // The model's retries that omp hides are not played: one `error` reply is one failed attempt.
    "http-429-once",
    // It takes 14 seconds.
    "stdin-held-open",
];

/// Keys whose values differ between two runs of real omp.
const VOLATILE: &str = "timestamp completedAt duration ttft wallTimeMs durationMs totalDurationMs \
    endMs delayMs entryId firstKeptEntryId persistenceKey recoveredAt";

/// The same inside strings.
const CHANGING: [&str; 5] = [
    r"[-0-9TZ]{24}_",
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    r"(?:call_|chatcmpl-)[0-9]+",
    r"Wall time: [0-9.]+|duration=.[0-9]+ms|#[0-9A-F]{4}\]",
    r"/(?:tmp/h/\.omp|(?:private/)?tmp/e2e[A-Za-z0-9]+/fake)/[-_./a-zA-Z0-9*]+",
];

/// Of omp's longer messages the fake keeps the words that a driver matches on, here in brackets.
const SHORTENED: [&str; 4] = [
    r"(?s)(was not executed|blocked by user policy|requires approval|Backgrounded as job \w+|\(job `\w+`\)|Overall: [^\n]*).*",
    r"(?s)(closed unexpectedly|Thinking loop detected|after retry cap|snapcompact needs|found nothing|too little context).*",
    r#"(?s)(Model "[^"]*" not found|no longer exists \([^)]*\)|remained pending: [^\n]*`\.).*"#,
    r"(has completed\.|is now idle)[^\n]*",
];

static MASKS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let masks = CHANGING.iter().chain(&SHORTENED);
    masks.map(|mask| Regex::new(mask).unwrap()).collect()
});

fn recordings(version: &str) -> Vec<PathBuf> {
    let folders = fs::read_dir(repo("tests/recordings").join(version)).unwrap();
    (folders.map(|entry| entry.unwrap().path()))
        .filter(|path| {
            let name = path.file_name().unwrap().to_str().unwrap();
            !name.starts_with("rpc-") && !LEFT_OUT.contains(&name)
        })
        .collect()
}

#[rstest]
fn the_fake_prints_what_was_recorded(#[values("18.2.3", "18.1.20", "17.3.5")] version: &str) {
    let folders = recordings(version);
    assert!(folders.len() >= 7);
    let differences: Vec<String> = std::thread::scope(|scope| {
        let compare = |folders: &[PathBuf]| {
            folders
                .iter()
                .filter_map(|folder| difference(version, folder))
                .collect::<Vec<_>>()
        };
        let threads: Vec<_> = folders
            .chunks(12)
            .map(|some| scope.spawn(move || compare(some)))
            .collect();
        threads
            .into_iter()
            .flat_map(|thread| thread.join().unwrap())
            .collect()
    });
    assert!(differences.is_empty(), "{}", differences.join("\n\n"));
}

#[test]
fn another_release_is_told_apart() {
    let found = difference("17.3.5", &repo("tests/recordings/18.2.3/plain")).unwrap();
    assert!(found.contains("advisor_cost_changed"), "{found}");
}

fn difference(version: &str, folder: &Path) -> Option<String> {
    let scratch = Scratch::new();
    let recorded = Recorded::read(folder);
    let done = recorded.play(version, &scratch);
    let mine = |bytes: &[u8]| {
        String::from_utf8_lossy(bytes)
            .replace(scratch.path("work").to_str().unwrap(), "/tmp/w")
            .replace(scratch.path("home").to_str().unwrap(), "/tmp/h")
    };
    let real = summary(
        version,
        recorded.run["exit_code"].as_i64(),
        &recorded.stderr,
        &recorded.stdout,
    );
    let fake = summary(
        version,
        done.status.code().map(i64::from),
        &mine(done.stderr.as_bytes()),
        &mine(&done.stdout),
    );
    let at = (0..real.len().max(fake.len())).find(|&at| real.get(at) != fake.get(at))?;
    let [real, fake] = [&real, &fake].map(|lines| lines.get(at).map_or("nothing", String::as_str));
    Some(format!("{}:\nreal: {real}\nfake: {fake}", folder.display()))
}

/// All that is compared, a line each.
fn summary(version: &str, exit: Option<i64>, stderr: &str, stdout: &str) -> Vec<String> {
    let mut lines = vec![format!("exit {exit:?}"), mask(stderr)];
    let mut racy = Vec::new();
    for line in stdout.split_inclusive('\n') {
        if !line.starts_with('{') {
            lines.push(line.into());
            continue;
        }
        let mut event = event(line.as_bytes());
        settle(&mut event, version);
        // How many updates there are, how much of a reply its start holds, and where a retry is
        // found to have worked all vary between runs of real omp.
        match event["type"].as_str().unwrap() {
            "tool_execution_update" => {}
            "message_start" if event["message"]["role"] == "assistant" => {
                lines.push("start".into())
            }
            "auto_retry_end" if event["success"] == true => racy.push(event.to_string()),
            _ => lines.push(event.to_string()),
        }
    }
    [lines, racy].concat()
}

fn mask(text: &str) -> String {
    MASKS.iter().fold(text.into(), |text, mask| {
        mask.replace_all(&text, "$1*").into_owned()
    })
}

fn settle(value: &mut Value, version: &str) {
    match value {
        // The recorded model put spaces in its JSON.
        Value::String(text) => match serde_json::from_str::<Value>(text) {
            Ok(arguments @ Value::Object(_)) if !text.contains('\n') => {
                *text = arguments.to_string()
            }
            _ => *text = mask(text),
        },
        Value::Array(items) => items.iter_mut().for_each(|item| settle(item, version)),
        Value::Object(fields) => {
            // 18.1.20 has these or not, by timing.
            fields.retain(|key, _| {
                version != "18.1.20" || (key != "partialArgs" && key != "streamIndex")
            });
            for (key, value) in fields {
                if VOLATILE.split(' ').any(|volatile| volatile == key) {
                    *value = if value.is_number() {
                        json!(0)
                    } else {
                        json!("")
                    };
                }
                settle(value, version);
            }
        }
        _ => {}
    }
}

struct Recorded {
    folder: PathBuf,
    run: Value,
    stdout: String,
    stderr: String,
}

impl Recorded {
    fn read(folder: &Path) -> Self {
        let text = |name| fs::read_to_string(folder.join(name)).unwrap_or_default();
        Self {
            folder: folder.into(),
            run: serde_json::from_str(&text("run.json")).unwrap(),
            // 17.3.5 flagged its overflow as transient for a `502` in the time in a log's name.
            stdout: text("stdout.jsonl").replace(r#""errorId":8523776"#, r#""errorId":8392704"#),
            stderr: text("stderr.txt"),
        }
    }

    /// Does to the fake what was done to omp, the run that made the session included.
    fn play(&self, version: &str, scratch: &Scratch) -> Done {
        let run = &self.run;
        let local = |text: &str| {
            text.replace("/tmp/w", scratch.path("work").to_str().unwrap())
                .replace("/tmp/h", scratch.path("home").to_str().unwrap())
        };
        let mut args: Vec<String> = serde_json::from_value(run["args"].clone()).unwrap();
        if let Some(name) = run["after"].as_str() {
            let first = Self::read(&self.folder.with_file_name(name));
            let id = first.play(version, scratch).session();
            let named = args.last_mut().unwrap();
            if first.stdout.contains(&format!("\"id\":\"{named}")) {
                *named = id[..named.len()].into();
            }
        }
        if args.contains(&"--max-time".into()) {
            *args.last_mut().unwrap() = "1".into();
        }
        if let Some(setup) = run["setup"].as_str() {
            scratch
                .run("sh")
                .args(["-c", &local(setup)])
                .assert()
                .success();
        }
        let mut command = scratch.command(FAKE_OMP);
        command
            .args(args)
            .current_dir(local(run["cwd"].as_str().unwrap_or("/tmp/w")))
            .env("FAKE_OMP_VERSION", version)
            .env("FAKE_OMP_HOME", scratch.path("fake"))
            .env(
                "FAKE_OMP_SCENARIO",
                scratch.write("scenario.json", self.scenario().to_string()),
            );
        let stdin = match run["stdin_hex"].as_str() {
            Some(hex) => (0..hex.len() / 2)
                .map(|at| u8::from_str_radix(&hex[2 * at..][..2], 16).unwrap())
                .collect(),
            None => local(run["stdin"].as_str().unwrap()).into_bytes(),
        };
        let mut live = Live::start(&mut command, stdin);
        if let Some(name) = run["signal_sent"].as_str() {
            let in_tool = self.stdout.contains("tool_execution_start");
            live.until(if in_tool {
                "tool_execution_start"
            } else {
                "text_delta"
            });
            live.signal(match name {
                "SIGHUP" => Signal::HUP,
                "SIGINT" => Signal::INT,
                "SIGTERM" => Signal::TERM,
                _ => Signal::KILL,
            });
        }
        live.finish()
    }

    fn scenario(&self) -> Value {
        let replies = |kind: &str| {
            let listed = self.run["endpoint"][kind].as_array().into_iter().flatten();
            let mut replies: Vec<Value> = listed.map(|reply| self.reply(reply)).collect();
            replies
                .last_mut()
                .into_iter()
                .for_each(|last| last["repeat"] = true.into());
            replies
        };
        let mut settings = json!({"models": ["mock/m1"], "loop_guard": true});
        for (yaml, key, value) in [
            (
                "approvalMode: always-ask",
                "approval_mode",
                json!("always-ask"),
            ),
            (
                "bash: prompt",
                "approval",
                json!({"bash": "prompt", "write": "deny"}),
            ),
            ("keepRecentTokens: 100", "keep_recent_tokens", json!(100)),
            ("retry:\n  enabled: false", "retries", json!(0)),
            ("maxRetries: 1", "retries", json!(1)),
            ("async:\n  enabled: false", "background", json!(false)),
        ] {
            if self.run["extra_config"]
                .as_str()
                .is_some_and(|config| config.contains(yaml))
            {
                settings[key] = value;
            }
        }
        json!({
            "reply": replies("main"),
            "child": [{"name": "*", "reply": replies("child")}],
            "settings": settings,
        })
    }

    fn reply(&self, recorded: &Value) -> Value {
        if let Some(status) = recorded.get("status") {
            let mut error = recorded["error"].clone();
            error["status"] = status.clone();
            let wait = recorded["headers"]["retry-after"].as_str().unwrap_or("0");
            error["retry_after"] = wait.parse::<u64>().unwrap().into();
            return json!({ "error": error });
        }
        let parts = recorded["parts"].as_array().unwrap();
        let usage = match recorded["usage"].as_array() {
            Some(usage) => json!({"input": usage[0], "output": usage[1]}),
            None if recorded["bare"] == true => json!({"input": 0, "output": 0}),
            None => json!({}),
        };
        json!({
            "blocks": Value::from_iter(parts.iter().map(|part| self.block(part))),
            "finish": recorded["finish"],
            "cut": recorded["cut"],
            "usage": usage,
            // Only the order of events matters, and the fake's jobs take no time.
            "delay_ms": recorded["delay"].as_u64().unwrap_or(0) * 50,
        })
    }

    fn block(&self, part: &Value) -> Value {
        if let Some(name) = part.get("tool") {
            let command = part["args"]["command"].as_str().unwrap_or_default();
            let count = |from| (from..=200).map(|n| format!("{n}\n")).collect::<String>();
            let (result, takes_ms) = match command {
                "echo hi" => (json!("hi\n"), 0),
                "pwd" => (json!("/tmp/w\n"), 0),
                "seq 1 200" => (count(1).into(), 0),
                "seq 9 200" => (count(9).into(), 0),
                "/bin/sleep 0.5; echo finished" => (json!("finished\n"), 0),
                _ if command.contains("nohup") || command == "/bin/sleep 2" => (Value::Null, 0),
                _ => (
                    Value::Null,
                    if command.contains("sleep") {
                        600_000
                    } else {
                        0
                    },
                ),
            };
            json!({"tool": {
                "name": name,
                "args": part["args"],
                "raw_args": part["rawargs"],
                "result": result,
                "takes_ms": takes_ms,
            }})
        } else if let Some(text) = part.get("think") {
            json!({ "thinking": text })
        } else if let Some(times) = part["repeat"].as_u64() {
            json!({"text": vec![&part["text"]; times as usize]})
        } else {
            json!({"text": part["text"]})
        }
    }
}
