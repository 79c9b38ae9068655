//! The `[fault]` table: what went wrong with the process or its bytes.

use fake_omp::shared::scenario::{RunMode, Scenario};
use fake_omp::timeline::{Block, Form, Item};
use ompkit_protocol::process::Exit;
use serde_json::{Value, json};

use super::launch::{RecordedLaunch, signal_name};
use super::replies::ModelRequest;
use super::{ScenarioDraft, comment, remove};

/// A larger thinking block is played as padding of its size.
pub(super) const PADDING_BYTES: usize = 1 << 20;

/// The keys under which a frame is not read whole, or does not come.
const DAMAGING: [&str; 4] = ["stop_after", "cut_last_line", "glue", "omit"];

pub(super) fn damages_frames(fault: &Value) -> bool {
    DAMAGING.iter().any(|key| fault.get(key).is_some())
}

/// The name of the `nth` event of a kind.
pub(super) fn nth(event: &str, nth: usize) -> String {
    if nth > 1 {
        format!("{event}#{nth}")
    } else {
        event.into()
    }
}

/// The last event of a reply that never ends, as it will be played.
pub(super) fn last_delta(turns: &[ModelRequest]) -> String {
    let kind = ["text", "thinking"]
        .into_iter()
        .find(|kind| turns.last().is_some_and(|it| it.deltas(kind) > 0));
    match kind {
        Some(kind) => nth(
            &format!("{kind}_delta"),
            turns.iter().map(|it| it.deltas(kind)).sum(),
        ),
        None => nth("turn_start", turns.len()),
    }
}

pub(super) fn of(
    draft: &mut ScenarioDraft,
    launch: &RecordedLaunch,
    turns: &mut [ModelRequest],
) -> Value {
    let (timeline, mut fault) = (launch.timeline, json!({}));
    let blocks = turns.iter().flat_map(|turn| &turn.reply.blocks);
    for block in blocks {
        if let Block::Thinking(text) = block
            && text.kept.len() > PADDING_BYTES
        {
            fault["pad_bytes"] = text.kept.len().into();
        }
    }
    if !launch.is_last || timeline.form == Form::Session {
        return fault;
    }
    let (wire, is_print) = (&timeline.wire, launch.mode() == RunMode::Print);
    let flags = [
        ("lone_surrogates", wire.has_lone_surrogates),
        ("full_updates", wire.has_full_updates && is_print),
        (
            "early_agent_end",
            timeline.is_marked("early-agent-end") && timeline.form != Form::Acp,
        ),
    ];
    for (key, _) in flags.into_iter().filter(|(_, is_set)| *is_set) {
        fault[key] = true.into();
    }
    for (key, text) in [("noise", &wire.noise), ("glue", &wire.glue)] {
        if let Some(text) = text.as_ref().filter(|_| timeline.frame_count > 0) {
            fault[key] = draft.text(text);
        }
    }
    for (mark, how) in [("resume-fresh", "fresh"), ("resume-refused", "refused")] {
        // A first run has no session to resume.
        if timeline.is_marked(mark) && !(launch.never_began() && draft.runs.is_empty()) {
            fault["resume"] = how.into();
        }
    }
    if timeline.is_marked("cut-line") {
        draft.leave_out("a cut line in the middle of the stream");
    }
    // The scenario's run sends that signal, and omp ends as it does then.
    if is_print && launch.signal().is_some() {
        if timeline.is_marked("lingers") {
            fault["hang"] = true.into();
        }
        return fault;
    }
    early_end(launch, turns, &mut fault);
    exit(draft, launch, turns, &mut fault);
    fault
}

fn early_end(launch: &RecordedLaunch, turns: &[ModelRequest], fault: &mut Value) {
    let wire = &launch.timeline.wire;
    if let Some(cut) = &wire.cut {
        fault["cut_last_line"] = if cut.is_in_character {
            "character"
        } else {
            "record"
        }
        .into();
    }
    if !wire.is_unfinished {
        return;
    }
    let count = |event: &str| wire.counts.get(event).copied().unwrap_or(0);
    let cut_event = wire.cut.as_ref().and_then(|cut| cut.event.as_deref());
    let (event, number) = match cut_event {
        Some(event) => (event, count(event) + 1),
        None => (wire.last_event.as_str(), count(&wire.last_event)),
    };
    let last = turns.last();
    let is_done = last.is_some_and(|turn| turn.reply.stop.is_some() && turn.calls.is_empty());
    let mark = match event {
        _ if launch.timeline.form == Form::Acp => match last {
            Some(turn) if turn.calls.iter().any(|(call, _)| call.outcome.is_none()) => {
                nth("tool_call", turns.iter().map(|turn| turn.calls.len()).sum())
            }
            Some(turn) if turn.deltas("text") > 0 => nth(
                "agent_message_chunk",
                turns.iter().map(|turn| turn.deltas("text")).sum(),
            ),
            _ => return,
        },
        "turn_end" if is_done && wire.cut.is_none() => {
            return fault["omit"] = json!([nth("agent_end", count("agent_end") + 1)]);
        }
        "message_update" => last_delta(turns),
        "tool_execution_update" => nth("tool_execution_start", count("tool_execution_start")),
        _ => nth(event, number),
    };
    let is_playable = |mark: &str| {
        Scenario::parse("", &json!({"fault": {"stop_after": mark}}).to_string()).is_ok()
    };
    fault["stop_after"] = if is_playable(&mark) {
        mark
    } else {
        comment(
            fault,
            format!("The input ends after `{event}`, which the fake does not print."),
        );
        nth("message_end:assistant", turns.len())
    }
    .into();
}

fn exit(
    draft: &mut ScenarioDraft,
    launch: &RecordedLaunch,
    turns: &[ModelRequest],
    fault: &mut Value,
) {
    let Some(exit) = launch.exit() else { return };
    let timeline = launch.timeline;
    let has_failed = turns
        .last()
        .is_some_and(|it| it.reply.has_failed() || it.keys.get("error").is_some());
    let own = i32::from(has_failed && launch.mode() == RunMode::Print);
    let is_old = timeline
        .version
        .as_ref()
        .is_some_and(|it| it.starts_with("17."));
    match exit {
        Exit::Code(code) if code == own && fault.get("stop_after").is_none() => return,
        Exit::Code(0) if is_old && has_failed => {
            return draft.leave_out("exit 0 after an error, which is omp 17's own way");
        }
        _ if launch.signal().is_some() => {
            return draft.leave_out("the signal with which the driver ended omp");
        }
        _ if fault["resume"] == "refused" => return,
        Exit::Code(code) => fault["exit"] = code.clamp(0, 255).into(),
        Exit::Signal(number) => fault["signal"] = signal_name(number).unwrap_or("KILL").into(),
    }
    let stderr = launch.rows.iter().filter_map(|row| match &row.item {
        Item::Stderr(text) => Some(text.kept.trim_end()),
        _ => None,
    });
    let stderr = stderr.collect::<Vec<_>>().join("\n");
    if !stderr.is_empty() {
        fault["stderr"] = draft.text(&stderr);
    }
    if launch.never_began() {
        (fault["stop_after"], fault["omit"]) = ("session".into(), json!(["session"]));
    }
}

/// A scenario has one table of faults for all its runs.
pub(super) fn settle(draft: &mut ScenarioDraft, of_each_run: Vec<Value>) {
    // Only a run that resumes meets this one.
    let common = |fault: &Value| {
        let mut fault = fault.clone();
        remove(&mut fault, "resume");
        fault
    };
    let are_alike = of_each_run
        .windows(2)
        .all(|two| common(&two[0]) == common(&two[1]));
    for (fault, run) in of_each_run.into_iter().zip(&mut draft.runs) {
        if let Some(how) = fault.get("resume") {
            draft.fault["resume"] = how.clone();
        }
        if are_alike {
            for (key, value) in fault.as_object().into_iter().flatten() {
                draft.fault[key] = value.clone();
            }
        } else if common(&fault) != json!({}) {
            comment(
                run,
                format!("Not carried over, as it would strike every run: the fault {fault}"),
            );
            remove(run, "expect");
        }
    }
}
