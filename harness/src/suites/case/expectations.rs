//! Holding what omp printed, in any mode, against an `expect` table.

use fake_omp::shared::scenario::{Expect, Fields};
use serde_json::Value;

use crate::alarm::check::Context;
use crate::client::frame::{fits, fits_but_for_wording, misfit, text};
use crate::client::print::Turn;
use crate::client::{NoPass, Outcome, ensure};
use crate::host::process::Exit;

const SIGKILL: i32 = 9;

/// Outside a check there is no baseline to tell that only wording has changed, so a failure stands.
pub(super) fn of_wording(cx: Option<&Context>, outcome: Outcome) -> Outcome {
    match cx {
        Some(cx) => cx.of_wording(outcome),
        None => outcome,
    }
}

/// Judges all of `expect` but its files. With no `cx`, other wording is a failure like any other.
pub(crate) fn meets(cx: Option<&Context>, turn: &Turn, expect: &Expect) -> Outcome {
    // No program can catch KILL, so that ending has only the number that shells give it.
    let is_killed = |&code: &i32| code == 128 + SIGKILL && turn.exit == Exit::Signal(SIGKILL);
    if let Some(code) = expect.exit.filter(|code| !is_killed(code)) {
        turn.exits(code)?;
    }
    if turn.events.iter().any(|it| it.get("jsonrpc").is_some()) {
        ends_in_acp(turn, expect)?;
    } else {
        let mut reason = expect.stop_reason.iter();
        reason.try_for_each(|it| turn.stops_for(it))?;
        expect.answer.iter().try_for_each(|it| turn.answers(it))?;
    }
    if let Some(expected) = &expect.streamed {
        let got: String = turn.events.iter().filter_map(streamed_text).collect();
        let what = format!("the streamed text {expected:?}");
        ensure(got == *expected, what, format!("{got:?}"))?;
    }
    has_events(turn, expect)?;
    if let Err(failure) = has_frames(turn, expect, fits) {
        has_frames(turn, expect, fits_but_for_wording).map_err(|_| failure.clone())?;
        of_wording(cx, Err(failure))?;
    }
    let stdout = String::from_utf8_lossy(&turn.stdout);
    for (name, text, wanted) in [
        ("stdout", &*stdout, &expect.stdout),
        ("stderr", &turn.stderr, &expect.stderr),
    ] {
        if let Some(wanted) = wanted {
            let got = if text.is_empty() { "nothing" } else { text };
            let is_there = ensure(text.contains(wanted), format!("{wanted:?} on {name}"), got);
            // A single word, such as a flag's name, is not omp's to change.
            of_wording(cx.filter(|_| wanted.contains(' ')), is_there)?;
        }
    }
    Ok(())
}

/// The piece of the assistant's text in a delta, or in a chunk of ACP.
fn streamed_text(frame: &Value) -> Option<&str> {
    let (event, update) = (&frame["assistantMessageEvent"], &frame["params"]["update"]);
    if event["type"] == "text_delta" {
        event["delta"].as_str()
    } else if update["sessionUpdate"] == "agent_message_chunk" {
        update["content"]["text"].as_str()
    } else {
        None
    }
}

/// In ACP the answer is the last message that is not blank, which comes in chunks.
fn ends_in_acp(turn: &Turn, expect: &Expect) -> Outcome {
    if let Some(expected) = &expect.answer {
        let updates = turn.events.iter().map(|frame| &frame["params"]["update"]);
        let chunks: Vec<_> = updates
            .filter(|update| update["sessionUpdate"] == "agent_message_chunk")
            .collect();
        let mut messages = chunks
            .chunk_by(|a, b| a["messageId"] == b["messageId"])
            .map(|chunks| {
                chunks
                    .iter()
                    .map(|it| text(&it["content"]["text"]))
                    .collect::<String>()
            });
        let answer = messages.rfind(|text| !text.trim().is_empty());
        let answer = answer.unwrap_or_default();
        let got = format!("the answer {answer:?}\n{}", turn.outline());
        ensure(answer == *expected, format!("the answer {expected:?}"), got)?;
    }
    if let Some(expected) = &expect.stop_reason {
        let mut frames = turn.events.iter().rev();
        let reason = frames.find_map(|frame| frame["result"]["stopReason"].as_str());
        let what = format!("a last prompt whose stopReason is {expected:?}");
        ensure(reason == Some(expected), what, reason.unwrap_or("none"))?;
    }
    Ok(())
}

fn has_events(turn: &Turn, expect: &Expect) -> Outcome {
    let mut from = 0;
    for mark in &expect.events {
        let Some(at) = turn.places(mark).find(|&at| at >= from) else {
            let marks: Vec<_> = expect.events.iter().map(ToString::to_string).collect();
            let expected = format!("the event {mark}, in the order {}", marks.join(", "));
            return Err(NoPass::failed(expected, turn.outline()));
        };
        from = at + 1;
    }
    expect.no_events.iter().try_for_each(|mark| {
        let absent = turn.places(mark).next().is_none();
        ensure(absent, format_args!("no event {mark}"), turn.outline())
    })
}

/// `is_match` holds a frame against one that is expected.
fn has_frames(turn: &Turn, expect: &Expect, is_match: fn(&Value, &Value) -> bool) -> Outcome {
    let pattern = |fields: &Fields| Value::from(fields.clone());
    let mut rest = &turn.events[..];
    for part in expect.frames.iter().map(pattern) {
        let Some(at) = rest.iter().position(|frame| is_match(frame, &part)) else {
            let got = if turn.events.iter().any(|frame| fits(frame, &part)) {
                format!("it came too early\n{}", turn.outline())
            } else {
                nearest(rest, &part).map_or_else(|| turn.outline(), |frame| misfit(frame, &part))
            };
            return Err(NoPass::failed(format!("a frame with {part}"), got));
        };
        rest = &rest[at + 1..];
    }
    for part in expect.no_frames.iter().map(pattern) {
        if let Some(frame) = turn.events.iter().find(|frame| fits(frame, &part)) {
            return Err(NoPass::failed(format!("no frame with {part}"), frame));
        }
    }
    Ok(())
}

/// The last of the frames that have the most of the pattern's values, if any has one.
fn nearest<'a>(frames: &'a [Value], part: &Value) -> Option<&'a Value> {
    fn likeness(value: &Value, part: &Value) -> usize {
        match part.as_object() {
            Some(fields) => fields
                .iter()
                .map(|(name, part)| likeness(&value[name], part))
                .sum(),
            None => fits(value, part).into(),
        }
    }
    let best = frames.iter().max_by_key(|frame| likeness(frame, part));
    best.filter(|frame| likeness(frame, part) > 0)
}
