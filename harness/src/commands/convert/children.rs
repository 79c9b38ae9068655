//! The replies to each subagent: its own where the input has them, and else one that gives its result.

use std::collections::HashMap;

use fake_omp::shared::scenario::RunMode;
use fake_omp::timeline::{Item, Row, Subagent, Usage};
use serde_json::{Value, json};

use super::calls::UNFINISHED_MS;
use super::launch::RecordedLaunch;
use super::toml_text::can_hold;
use super::{ScenarioDraft, background, comment, failure, replies};

/// `paces` says how long those in the background take.
pub(super) fn add(
    draft: &mut ScenarioDraft,
    launch: &RecordedLaunch,
    paces: &HashMap<String, u64>,
) {
    let mut agents = Vec::<(&str, Vec<&Row>)>::new();
    for row in &launch.others {
        let id = row.agent.as_deref().unwrap_or_default();
        match agents.iter_mut().find(|(known, _)| *known == id) {
            Some((_, rows)) => rows.push(row),
            None => agents.push((id, vec![row])),
        }
    }
    let mut paces = paces.clone();
    for (id, rows) in agents {
        if id.starts_with("__") {
            draft.leave_out("omp's advisor");
        } else if draft.children.iter().all(|child| child["name"] != id) {
            let mut child = child(draft, id, &rows, &mut paces);
            if launch.mode() == RunMode::Acp {
                // The sum for the prompt, which the parent's replies share, has its tokens.
                replies::write_usage(&mut child["reply"][0], Usage::default());
            }
            draft.children.push(child);
        }
    }
}

fn child(
    draft: &mut ScenarioDraft,
    id: &str,
    rows: &[&Row],
    paces: &mut HashMap<String, u64>,
) -> Value {
    let mut child = json!({"name": id});
    let end = rows.iter().find_map(|row| match &row.item {
        Item::Subagent(subagent) if subagent.has_ended() => Some(&**subagent),
        _ => None,
    });
    let mut turns = replies::turns(draft, rows, Some(id));
    paces.extend(background::pace(&mut turns, rows));
    let is_cut = |turn: &&mut replies::ModelRequest| {
        turn.reply.stop.is_none() || turn.reply.stops_for("aborted")
    };
    let hangs = turns
        .last_mut()
        .filter(is_cut)
        .map(|turn| turn.keys["cut"] = "hang".into());
    let has_ending = turns.last().is_some_and(|turn| {
        let yields = turn.calls.iter().any(|(call, _)| call.name == "yield");
        // One that is reminded to yield, and never does, fails.
        let fails = turn.calls.is_empty() && end.is_some_and(Subagent::has_failed);
        yields || fails || turn.reply.has_failed()
    });
    if turns.is_empty() {
        comment(
            &mut child,
            "The input has none of its messages, so one reply gives its result.",
        );
    }
    let mut replies = replies::tables(turns);
    if !has_ending && hangs.is_none() {
        let usage = end
            .and_then(|it| it.usage)
            .filter(|it| replies.is_empty() && it.total() > 0);
        let mut last = ending(draft, end);
        if let Some(usage) = usage.filter(|_| last.get("error").is_none()) {
            replies::write_usage(&mut last, replies::roomy(usage));
        }
        replies.push(last);
    }
    if let Some(&pace) = paces
        .get(id)
        .filter(|&&pace| pace > 0 && replies[0].get("delay_ms").is_none())
    {
        replies[0]["delay_ms"] = pace.into();
    }
    replies::repeat_last(&mut replies);
    child["reply"] = replies.into();
    child
}

fn ending(draft: &mut ScenarioDraft, end: Option<&Subagent>) -> Value {
    let gives = |args: Value| json!({"tool": {"name": "yield", "args": args}});
    let Some(end) = end else {
        return json!({"text": "Still working.", "delay_ms": UNFINISHED_MS});
    };
    let text = &end.text.kept;
    if !end.has_failed() {
        let data = serde_json::from_str(text).ok().filter(can_hold);
        return gives(json!({"data": data.unwrap_or_else(|| draft.text(text))}));
    }
    // omp puts the model's name before a provider's error.
    let unnamed = text.strip_prefix('[').and_then(|it| it.split_once("] "));
    match failure::http_error(unnamed.map_or(text, |(_, error)| error), None) {
        Some(error) => json!({"error": error}),
        None if end.status == "failed" => {
            json!({"error": {"status": 400, "message": draft.text(text)}})
        }
        None if text.is_empty() => gives(json!({"error": end.status})),
        None => gives(json!({"error": draft.text(text)})),
    }
}
