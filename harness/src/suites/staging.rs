//! The `staging` suite: a staged call gives the frames of the same call really run, and does nothing.
//!
//! Most cases hold one conversation twice, first with its calls carried out and then with them staged.
//! The fake carries nothing out, so it skips those, and is held to real omp by the last two.

mod conversation;

use std::{fs, io};

use fake_omp::shared::argv::Mode;
use serde_json::{Value, json};

use crate::alarm::check::{Check, Context};
use crate::alarm::observation::{Normaliser, Observation};
use crate::client::frame::{has, text};
use crate::client::{NoPass, Outcome, ensure};
use crate::host::sandbox::{Calls, Sandbox};
use crate::suites::case::CaseFile;
use crate::suites::print::RUNS_A_TURN;
use conversation::{CLIENT_COMMAND, StagedTurn};

const BOTH_PLAYERS: &str = include_str!("staging/both-players.toml");

/// The workspace is a subfolder, so that the working folder stands for the user's checkout.
const STAGED: Calls = Calls::Staged {
    workspace: "work/own",
};

/// The files as the checkout has them. What a call really reads differs from what is scripted.
const FILES: [(&str, &str); 3] = [
    ("notes.txt", "On the disk.\n"),
    ("main.txt", "Uncommitted.\n"),
    ("other.txt", "one\ntwo\n"),
];

const SCRIPTED_NOTES: &str = "Noted.\n結論\n";

/// Where the calls are made.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum CallSite {
    Foreground,
    Background,
    Subagent,
}

pub(crate) fn checks() -> io::Result<Vec<Check>> {
    let mut checks = Vec::new();
    for (name, mode) in [
        ("print", Mode::Json),
        ("rpc", Mode::Rpc),
        ("acp", Mode::Acp),
    ] {
        for approval in ["yolo", "write", "always-ask"] {
            checks.push(Check::new(
                &format!("staging/{name}-{approval}"),
                "A staged `bash`, `read`, `write` and `edit` look as if run, and a denied one stays denied",
                async move |cx: &Context| compare(cx, mode, approval, CallSite::Foreground).await,
            ));
        }
    }
    checks.extend([
        Check::new(
            "staging/background",
            "A staged job has the label and the result of one that is run",
            async |cx: &Context| compare(cx, Mode::Rpc, "yolo", CallSite::Background).await,
        ),
        Check::new(
            "staging/subagent",
            "A subagent's calls are staged as its parent's are",
            async |cx: &Context| compare(cx, Mode::Rpc, "yolo", CallSite::Subagent).await,
        ),
        Check::new(
            "staging/acp-client",
            "A client's terminal gets a harmless command, and its files no write outside a workspace",
            lent_by_the_client,
        ),
        CaseFile::parse("both-players", BOTH_PLAYERS, STAGED)?.whole("staging/both-players"),
    ]);
    Ok(checks
        .into_iter()
        .map(|it| it.needing(RUNS_A_TURN))
        .collect())
}

/// `edited` is the result that the `edit` had when it was really run.
fn scenario(place: CallSite, edited: &Value) -> String {
    let bash = |command: &str, result: &str, exit_code: u8| json!({"name": "bash", "args": {"command": command}, "result": result, "exit_code": exit_code});
    let mut edit = json!({"name": "edit", "args": {"path": "other.txt", "old_string": "two", "new_string": "2"}});
    if edited.is_object() {
        edit["result"] = edited["content"][0]["text"].clone();
        edit["details"] = edited["details"].clone();
    }
    let mut calls = vec![
        bash(
            "echo ran >ran.txt; printf 'one %%\\n結論'",
            "one %\n結論",
            0,
        ),
        bash("echo two; (exit 3)", "two\n", 3),
        bash("rm -rf other.txt", "removed\n", 0),
        json!({"name": "read", "args": {"path": "notes.txt"}, "result": SCRIPTED_NOTES}),
        json!({"name": "write", "args": {"path": "main.txt", "content": "Replaced.\n"}}),
        edit,
    ];
    if place == CallSite::Background {
        calls.truncate(1);
        calls[0]["args"]["async"] = true.into();
    }
    let mut replies: Vec<Value> = calls.iter().map(|call| json!({"tool": call})).collect();
    let mut scenario = json!({
        "files": FILES.into_iter().collect::<Value>(),
        "bash": [{"command": CLIENT_COMMAND, "result": "three\n", "exit_code": 1}],
    });
    if place == CallSite::Subagent {
        replies.push(json!({"tool": {"name": "yield", "args": {"data": {"done": true}}}}));
        scenario["child"] = json!([{"name": "Worker", "reply": replies}]);
        scenario["settings"] = json!({"background": false});
        let tasks = json!([{"name": "Worker", "task": "Do the work."}]);
        replies =
            vec![json!({"tool": {"name": "task", "args": {"context": "A test.", "tasks": tasks}}})];
    }
    replies.push(json!({"text": "Done.", "repeat": true}));
    scenario["reply"] = replies.into();
    scenario.to_string()
}

async fn sandbox(cx: &Context, scenario: &str, calls: Calls) -> Outcome<Sandbox> {
    let sandbox = cx.sandbox_with(scenario, calls).await?;
    if !cx.target.fake {
        let denied = json!([{"match": "rm *", "approval": "deny"}]);
        sandbox.configure("bash", json!({"patterns": denied}))?;
        sandbox.configure("edit", json!({"mode": "replace"}))?;
    }
    Ok(sandbox)
}

async fn compare(cx: &Context, mode: Mode, approval: &str, place: CallSite) -> Outcome {
    if cx.target.fake {
        return Err(NoPass::skipped(
            "the fake carries out no call to compare with",
        ));
    }
    let conversation = StagedTurn {
        mode,
        approval,
        awaits_a_job: place == CallSite::Background,
        lends: false,
    };
    let real = sandbox(cx, &scenario(place, &Value::Null), Calls::Run).await?;
    fs::write(real.path("work/notes.txt"), SCRIPTED_NOTES)?;
    let really_run = conversation.hold(cx, &real).await?;
    let may_run = mode != Mode::Json || approval == "yolo";
    let (ran, kept) = ["work/ran.txt", "work/other.txt"]
        .map(|it| real.path(it).exists())
        .into();
    ensure(
        ran == may_run,
        "an allowed command to run, and no other",
        format!("ran: {ran}"),
    )?;
    ensure(kept, "a denied command not to run", "it ran")?;

    let staged = sandbox(cx, &scenario(place, &Value::Null), STAGED).await?;
    let root = |sandbox: &Sandbox| sandbox.path("work").to_string_lossy().into_owned();
    let with_edit = scenario(place, &result_of_edit(&really_run));
    staged
        .replace_scenario(&with_edit.replace(&root(&real), &root(&staged)))
        .await?;
    let as_staged = conversation.hold(cx, &staged).await?;
    is_untouched(&staged)?;
    are_alike(
        normalised(&real, really_run, place),
        normalised(&staged, as_staged, place),
    )
}

/// Null if it was not allowed.
fn result_of_edit(frames: &[Value]) -> Value {
    let mut results = frames.iter().flat_map(|frame| {
        let events = [&frame["result"], &frame["payload"]["event"]["result"]];
        events
            .into_iter()
            .chain([&frame["params"]["update"]["rawOutput"]])
    });
    let result = results.rfind(|result| result["details"]["diff"].is_string());
    result.cloned().unwrap_or_default()
}

fn is_untouched(sandbox: &Sandbox) -> Outcome {
    if let Some(why) = sandbox.unplayed() {
        return Err(NoPass::failed("every call to be staged", why));
    }
    let count = fs::read_dir(sandbox.path("work"))?.count();
    ensure(
        count == FILES.len(),
        "no file made or removed",
        format!("{count} files"),
    )?;
    FILES.iter().try_for_each(|(name, content)| {
        let now = fs::read_to_string(sandbox.path("work").join(name))?;
        ensure(now == *content, format!("{name} as it was"), now)
    })
}

fn normalised(sandbox: &Sandbox, mut frames: Vec<Value>, place: CallSite) -> Observation {
    // When a job's result comes, and how a parent reports on its child, depends on the load.
    frames.retain(|frame| match place {
        CallSite::Foreground => true,
        CallSite::Background => {
            text(&frame["type"]).starts_with("tool_execution") || conversation::is_job_result(frame)
        }
        CallSite::Subagent => {
            text(&frame["payload"]["event"]["type"]).starts_with("tool_execution")
        }
    });
    // An edit's preview comes on a timer, and before the call is staged.
    frames.retain(|frame| frame["type"] != "tool_stream_update");
    let (mut normaliser, mut observation) = (Normaliser::default(), Observation::default());
    normaliser.learn_sandbox(&sandbox.path(""));
    observation.add("stdout", frames.into());
    normaliser.normalise(observation)
}

fn are_alike(really_run: Observation, staged: Observation) -> Outcome {
    for lane in really_run.streams.keys().chain(staged.streams.keys()) {
        let [real, staged] = [&really_run, &staged].map(|it| it.streams.get(lane));
        let [real, staged] = [real, staged].map(|it| it.map_or(&[][..], Vec::as_slice));
        let differs = (0..real.len().max(staged.len())).find(|&at| real.get(at) != staged.get(at));
        if let Some(at) = differs {
            let shown =
                |frames: &[Value]| frames.get(at).map_or("no frame".into(), Value::to_string);
            let expected = format!("as really run, in {lane}: {}", shown(real));
            return Err(NoPass::failed(expected, shown(staged)));
        }
    }
    Ok(())
}

async fn lent_by_the_client(cx: &Context) -> Outcome {
    let scenario = json!({"files": FILES.into_iter().collect::<Value>(), "reply": [
        {"tool": {"name": "bash", "args": {"command": "cd gone && rm *"}, "result": "it's gone\n", "exit_code": 2, "takes_ms": 10}},
        {"tool": {"name": "read", "args": {"path": "notes.txt"}, "result": SCRIPTED_NOTES}},
        {"tool": {"name": "write", "args": {"path": "main.txt", "content": "Replaced.\n"}}},
        {"tool": {"name": "write", "args": {"path": "own/new.txt", "content": "New.\n"}}},
        {"text": "Done."},
    ]});
    let sandbox = cx.sandbox_with(&scenario.to_string(), STAGED).await?;
    let conversation = StagedTurn {
        mode: Mode::Acp,
        approval: "yolo",
        awaits_a_job: false,
        lends: true,
    };
    let mut requests = conversation.hold(cx, &sandbox).await?;
    requests
        .retain(|it| text(&it["method"]).starts_with("fs/") || it["method"] == "terminal/create");
    let command = r"sleep 0.01; printf 'it\047s gone\n'; (exit 2)";
    let expected = json!([
        {"params": {"args": ["-l", "-c", command], "cwd": sandbox.path("work")}},
        {"method": "fs/write_text_file", "params": {"path": sandbox.path("work/own/new.txt")}},
    ]);
    let requests = Value::from(requests);
    ensure(
        has(&requests, &expected),
        format!("the requests {expected}"),
        requests,
    )?;
    is_untouched(&sandbox)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::equal(json!([{"a": 1}]), true)]
    #[case::another_value(json!([{"a": 2}]), false)]
    #[case::a_frame_more(json!([{"a": 1}, {"b": 1}]), false)]
    #[case::a_frame_less(json!([]), false)]
    #[case::another_lane(json!([{"a": 1}, {"type": "tool_execution_update"}]), false)]
    fn any_difference_from_the_real_run_fails(#[case] staged: Value, #[case] alike: bool) {
        let observed = |frames: Value| {
            let mut observation = Observation::default();
            observation.add("stdout", frames.as_array().unwrap().clone().into());
            Normaliser::default().normalise(observation)
        };
        let outcome = are_alike(observed(json!([{"a": 1}])), observed(staged));
        assert_eq!(outcome.is_ok(), alike);
    }
}
