//! The `[[run]]` that makes one call of omp again, with what should come of it.

use fake_omp::shared::argv::Mode;
use fake_omp::shared::scenario::RunMode;
use fake_omp::timeline::{Form, Item, Row};
use serde_json::{Value, json};

use super::calls::{UNFINISHED_MS, was_aborted};
use super::faults::{damages_frames, last_delta, nth};
use super::launch::{RecordedLaunch, is_event};
use super::models::{self, DEFAULT_MODEL};
use super::replies::ModelRequest;
use super::{ScenarioDraft, comment, failure, push, remove, steps};

/// The flags that change what omp prints, and name no file and no program.
const HARMLESS_FLAGS: [&str; 6] = [
    "tools",
    "no-tools",
    "thinking",
    "approval-mode",
    "no-session",
    "max-time",
];

/// Those for which a run has keys or words of its own.
const OWN_FLAGS: [&str; 8] = [
    "print",
    "mode",
    "model",
    "provider",
    "auto-approve",
    "resume",
    "continue",
    "cwd",
];

/// A longer answer would only repeat its reply.
const MAX_EXPECTED_BYTES: usize = 2000;

/// Stands in where a piece of a stream begins after its prompt.
pub(super) const UNSEEN_PROMPT: &str = "(The input does not have this prompt.)";

/// None if there is nothing to play.
pub(super) fn of(
    draft: &mut ScenarioDraft,
    launch: &RecordedLaunch,
    turns: &mut Vec<ModelRequest>,
    fault: &Value,
) -> Option<Value> {
    let (mode, mut run) = (launch.mode(), json!({}));
    if launch.timeline.form == Form::Text {
        turns.extend(printed_reply(draft, launch));
    }
    let is_whole = fault.get("stop_after").is_none();
    if mode == RunMode::Print {
        print(draft, launch, turns, fault, &mut run)?;
    } else {
        run["modes"] = json!([mode.as_str()]);
        run["step"] = steps::of(draft, launch, turns, fault)?.into();
        if !is_whole || fault.get("exit").or(fault.get("signal")).is_some() {
            comment(
                &mut run,
                "omp ends early, so `ompkit check` reports this run as failed.",
            );
        }
    }
    let is_asked_again = turns.last().is_none_or(|last| {
        let is_stopped = last
            .calls
            .iter()
            .any(|(_, it)| it["takes_ms"] == UNFINISHED_MS && it["args"]["async"] != true);
        let is_answered = launch.rows[last.place..]
            .iter()
            .all(|row| !matches!(row.item, Item::Prompt(_)));
        !last.calls.is_empty() && !is_stopped && !last.reply.has_failed() || !is_answered
    });
    let has_prompt =
        launch.prompts().next().is_some() && !launch.never_began() || !turns.is_empty();
    if is_asked_again && has_prompt && (is_whole || turns.is_empty()) {
        let mut keys = json!({"text": "(The input ends before this reply.)"});
        comment(&mut keys, "omp asks the model once more.");
        turns.push(ModelRequest::scripted(launch.rows.len(), keys));
        let last_step = run
            .get_mut("step")
            .and_then(|it| it.as_array_mut()?.last_mut());
        last_step.into_iter().for_each(|it| remove(it, "expect"));
        remove(&mut run, "expect");
    }
    if launch.resumes || fault.get("resume").is_some() && !draft.runs.is_empty() {
        run["resume"] = "id".into();
    }
    flags(draft, launch, turns, &mut run);
    Some(run)
}

/// In text mode omp prints only the answer, or the error.
fn printed_reply<'a>(
    draft: &mut ScenarioDraft,
    launch: &RecordedLaunch,
) -> Option<ModelRequest<'a>> {
    draft.leave_out("all but the last message, which is all that text mode prints");
    let keys = launch.rows.iter().rev().find_map(|row| match &row.item {
        Item::Output(text) => Some(json!({"text": draft.text(&text.kept)})),
        Item::Stderr(text) => {
            let mut starts = [0].into_iter().chain(text.kept.match_indices('\n').map(|(at, _)| at + 1));
            Some(json!({"error": starts.find_map(|at| failure::http_error(&text.kept[at..], None))?}))
        }
        _ => None,
    });
    Some(ModelRequest::scripted(launch.rows.len() - 1, keys?))
}

/// A prompt that omp will hand to the model, and not take for one of its commands.
pub(super) fn prompt(draft: &mut ScenarioDraft, text: &str) -> Value {
    let first_word = text.split_whitespace().next().unwrap_or_default();
    if first_word
        .strip_prefix('/')
        .is_some_and(|name| !name.contains('/') || name.contains(':'))
    {
        draft.leave_out(
            "the `/` at the start of a prompt, which could run a command; `\\/` stands for it",
        );
        return draft.text(&format!("\\{}", text.trim_start()));
    }
    draft.text(text)
}

fn print(
    draft: &mut ScenarioDraft,
    launch: &RecordedLaunch,
    turns: &mut Vec<ModelRequest>,
    fault: &Value,
    run: &mut Value,
) -> Option<()> {
    match launch.prompts().collect::<Vec<_>>()[..] {
        [] if turns.is_empty() && *fault == json!({}) => return None,
        [] => run["prompt"] = UNSEEN_PROMPT.into(),
        // omp runs none of its commands from stdin.
        [only] => run["prompt"] = draft.text(only),
        ref several => {
            run["prompt"] = "".into();
            for text in several {
                // As an argument, it would be a flag or a file.
                let guard = if text.starts_with(['-', '@']) {
                    " "
                } else {
                    ""
                };
                push(
                    run,
                    "args",
                    prompt(draft, &format!("{guard}{}", text.replace('\0', ""))),
                );
            }
        }
    }
    let is_late = turns.last().is_some_and(|last| {
        last.reply.stops_for("aborted") || last.calls.iter().any(|(call, _)| was_aborted(call))
    });
    if let Some(name) = launch.signal() {
        run["signal"] = json!({"name": name, "at": stall(turns, fault)});
        return Some(());
    }
    if is_late {
        stall(turns, fault);
        if !launch.command_line().has(&["max-time"]) {
            comment(run, "omp aborted the run, as it does at a deadline.");
            ["--max-time", "10"]
                .into_iter()
                .for_each(|word| push(run, "args", word));
        }
    }
    let mut expect = json!({});
    if let Some(code) = launch.exit().and_then(|exit| exit.code()) {
        // An error's exit code depends on the release.
        if fault.get("exit").is_some() || !turns.last().is_some_and(|it| it.reply.has_failed()) {
            expect["exit"] = code.into();
        }
    }
    if launch.timeline.form != Form::Text && !damages_frames(fault) {
        expectations(&mut expect, turns, &launch.rows, true);
    }
    if expect != json!({}) {
        run["expect"] = expect;
    }
    Some(())
}

/// Has omp stand still where it was stopped, and gives the last event before that.
fn stall(turns: &mut Vec<ModelRequest>, fault: &Value) -> String {
    let calls: usize = turns.iter().map(|turn| turn.calls.len()).sum();
    let mut is_running = false;
    for (call, table) in turns.last_mut().into_iter().flat_map(|it| &mut it.calls) {
        if call.outcome.is_none() || was_aborted(call) {
            is_running = true;
            if table.get("result").is_some() {
                table["takes_ms"] = UNFINISHED_MS.into();
            }
        }
    }
    match turns.last_mut() {
        _ if fault["hang"] == true => return "agent_end".into(),
        Some(last) if is_running => {
            return nth("tool_execution_start", calls + 1 - last.calls.len());
        }
        Some(last) if last.reply.stop.is_none() || last.reply.stops_for("aborted") => {
            last.keys["cut"] = "hang".into();
        }
        last => {
            let place = last.map_or(0, |last| last.place);
            turns.push(ModelRequest::scripted(place, json!({"cut": "hang"})));
        }
    }
    last_delta(turns)
}

/// Adds what these turns and rows show. An earlier turn's text is the answer only if `spans_all`.
pub(super) fn expectations(
    expect: &mut Value,
    turns: &[ModelRequest],
    rows: &[&Row],
    spans_all: bool,
) {
    let Some(last) = turns.last().filter(|last| last.was_seen()) else {
        return;
    };
    let earlier = || {
        turns
            .iter()
            .rev()
            .find_map(ModelRequest::answer)
            .filter(|_| spans_all)
    };
    let answer = last
        .answer()
        .or_else(earlier)
        .filter(|it| it.len() <= MAX_EXPECTED_BYTES);
    if let Some(answer) = answer {
        expect["answer"] = answer.into();
    }
    let is_playable = |stop: &&str| matches!(*stop, "stop" | "length" | "error" | "aborted");
    let stop = last.reply.stop.as_deref().filter(is_playable);
    if let Some(stop) = stop.filter(|stop| *stop != "stop" || answer.is_none()) {
        expect["stop_reason"] = stop.into();
    }
    for event in ["auto_retry_start", "retry_fallback_applied"] {
        if spans_all
            && expect.get("events").is_none()
            && rows.iter().any(|row| is_event(row, event))
        {
            expect["events"] = json!([event]);
        }
    }
}

fn flags(
    draft: &mut ScenarioDraft,
    launch: &RecordedLaunch,
    turns: &[ModelRequest],
    run: &mut Value,
) {
    let line = launch.command_line();
    let mut args = Vec::new();
    for (flag, value) in line.flags() {
        if HARMLESS_FLAGS.contains(&flag)
            && value
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || ",._-".contains(c))
        {
            args.push(if value.is_empty() {
                format!("--{flag}")
            } else {
                format!("--{flag}={value}")
            });
        } else if !OWN_FLAGS.contains(&flag) {
            draft.leave_out(format!("the flag --{flag}"));
        }
    }
    let asks = |method: &str| {
        launch
            .rows
            .iter()
            .any(|row| matches!(&row.item, Item::Question(it) if it.name == method))
    };
    let has_ask = turns
        .iter()
        .flat_map(|it| &it.calls)
        .any(|(call, it)| call.name == "ask" && it.get("result").is_none());
    if launch.mode() == RunMode::Rpc && (line.mode == Mode::RpcUi || has_ask) {
        args.push("--mode=rpc-ui".into());
    }
    if !args.is_empty() {
        let prompts = run["args"].as_array().cloned().unwrap_or_default();
        run["args"] = args.into_iter().map(Value::from).chain(prompts).collect();
    }
    let model = turns
        .iter()
        .find_map(|turn| models::name_of(turn.reply))
        .unwrap_or(DEFAULT_MODEL);
    let approves = !asks("session/request_permission")
        && (line.has(&["auto-approve"]) || !line.has(&["approval-mode"]));
    let is_text = launch.timeline.form == Form::Text;
    if model != DEFAULT_MODEL || !approves || is_text {
        let mut flags = match launch.mode() {
            RunMode::Print if is_text => vec!["-p"],
            RunMode::Print => vec!["-p", "--mode=json"],
            RunMode::Rpc | RunMode::Acp => Vec::new(),
        };
        flags.extend(approves.then_some("--auto-approve"));
        flags.extend(["--model", model]);
        run["flags"] = flags.into();
    }
}
