//! Takes the races out of a stream's order. A frame whose place is racy moves to a lane, which is a
//! stream of its own, and deltas that follow each other become one.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::masks::{FRAMES, FrameMask, Keep};
use crate::client::frame::acp_kind;

/// The field that says how many deltas were joined.
pub(crate) const DELTAS: &str = "«deltas»";

/// Between the name of a stream and that of one of its lanes.
const LANE: &str = " / ";

/// A stream's name without its lane, and the lane.
pub(crate) fn split_lane(name: &str) -> (&str, Option<&str>) {
    name.split_once(LANE)
        .map_or((name, None), |(stream, lane)| (stream, Some(lane)))
}

/// Whether a run can lack this lane by chance.
pub(crate) fn may_be_absent(name: &str) -> bool {
    split_lane(name).0.ends_with("stdout") && is_lane(name, Keep::UnlessLost)
}

fn is_lane(name: &str, keep: Keep) -> bool {
    let lane = split_lane(name).1.unwrap_or_default();
    FRAMES
        .iter()
        .any(|mask| mask.keep == keep && mask.types.contains(&lane))
}

/// The stream and its lanes, by name.
pub(super) fn sort(stream: &str, frames: Vec<Value>) -> BTreeMap<String, Vec<Value>> {
    let mut lanes = BTreeMap::from([(stream.to_owned(), Vec::new())]);
    let (mut calls, mut ended) = (Vec::new(), BTreeSet::new());
    for frame in frames {
        let event = event_in(&frame);
        let about_call = event["params"].get("update").unwrap_or(event);
        let call = about_call["toolCallId"].as_str().map(String::from);
        match type_of(event) {
            Some("tool_execution_start" | "tool_call") => calls.extend(call.clone()),
            Some("tool_execution_end" | "tool_call_update") => ended.extend(call.clone()),
            _ => {}
        }
        let Some((mut name, keep)) = lane_of(stream, &frame) else {
            push(lanes.entry(stream.into()).or_default(), frame);
            continue;
        };
        if keep == Keep::Nothing {
            continue;
        } else if let (Keep::Last, Some(call)) = (keep, &call) {
            if ended.contains(call) {
                continue;
            }
            let number = calls.iter().position(|started| started == call);
            name += &format!(" of call {}", number.map_or(0, |at| at + 1));
        }
        let lane = lanes.entry(name).or_default();
        if keep == Keep::Last {
            lane.clear();
        }
        push(lane, frame);
    }
    forget_without_a_turn(&mut lanes);
    lanes
}

/// Moves each frame that has a lane today, and had none when it was stored.
pub(super) fn sort_again(streams: &mut BTreeMap<String, Vec<Value>>) {
    let mut moved = Vec::new();
    for (name, frames) in &mut *streams {
        frames.retain_mut(|frame| match lane_of(split_lane(name).0, frame) {
            Some((lane, keep)) if keep != Keep::Last && lane != *name => {
                moved.push((lane, frame.take()));
                false
            }
            _ => true,
        });
    }
    for (lane, frame) in moved {
        streams.entry(lane).or_default().push(frame);
    }
    forget_without_a_turn(streams);
}

/// Puts each `message_start` before the updates that have overtaken it.
pub(super) fn put_starts_first(frames: &mut [Value]) {
    for at in 1..frames.len() {
        if frames[at]["type"] == "message_start" {
            let earlier = frames[..at].iter().rev();
            let ahead = earlier
                .take_while(|it| it["type"] == "message_update")
                .count();
            frames[at - ahead..=at].rotate_right(1);
        }
    }
}

fn forget_without_a_turn(streams: &mut BTreeMap<String, Vec<Value>>) {
    let has_no_turn = |stream: &str| {
        let mut frames = streams.get(stream).into_iter().flatten();
        stream.ends_with("stdout") && !frames.any(|frame| frame["type"] == "agent_start")
    };
    let racing =
        |name: &&String| is_lane(name, Keep::BesideATurn) && has_no_turn(split_lane(name).0);
    for name in streams.keys().filter(racing).cloned().collect::<Vec<_>>() {
        streams.remove(&name);
    }
}

/// The name of the lane for a frame of `stream`, if its place is racy.
fn lane_of(stream: &str, frame: &Value) -> Option<(String, Keep)> {
    // A child's event is racy as a frame, and may be racy among the child's events too.
    let (kind, mask) = mask_of(event_in(frame)).or(mask_of(frame))?;
    let of_child = child_of(frame).map(|child| format!(" of {child}"));
    let name = format!("{stream}{LANE}{kind}{}", of_child.unwrap_or_default());
    Some((name, mask.keep))
}

fn type_of(frame: &Value) -> Option<&str> {
    match frame["type"].as_str() {
        Some("prompt_result") if frame["status"] == "aborted" => Some("prompt_result aborted"),
        kind => kind.or(acp_kind(frame)),
    }
}

fn mask_of(frame: &Value) -> Option<(&'static str, &'static FrameMask)> {
    // A retry that failed is announced by the loop itself.
    if frame["type"] == "auto_retry_end" && frame["success"] == false {
        return None;
    }
    FRAMES.iter().find_map(|mask| {
        let kind = mask
            .types
            .iter()
            .find(|kind| type_of(frame) == Some(kind))?;
        Some((*kind, mask))
    })
}

fn child_of(frame: &Value) -> Option<&str> {
    let payload = &frame["payload"];
    payload["id"]
        .as_str()
        .or(payload["progress"]["id"].as_str())
}

/// The child's event that a frame carries, or else the frame.
fn event_in(frame: &Value) -> &Value {
    frame["payload"].get("event").unwrap_or(frame)
}

/// A delta joins the one before it if they differ in their text alone.
fn push(lane: &mut Vec<Value>, frame: Value) {
    const STEP: &str = "assistantMessageEvent";
    if let Some(more) = frame[STEP]["delta"].as_str()
        && let Some(last) = lane.last_mut()
        && equal_but_for_text(last, &frame)
        && let Value::String(text) = &mut last[STEP]["delta"]
    {
        *text += more;
        last[STEP][DELTAS] = (last[STEP][DELTAS].as_u64().unwrap_or(1) + 1).into();
    } else {
        lane.push(frame);
    }
}

fn equal_but_for_text(one: &Value, other: &Value) -> bool {
    let (Value::Object(one), Value::Object(other)) = (one, other) else {
        return one == other;
    };
    let one: Vec<_> = one.iter().filter(|(name, _)| *name != DELTAS).collect();
    one.len() == other.len()
        && one
            .into_iter()
            .zip(other)
            .all(|((name, a), (other_name, b))| {
                name == other_name
                    && (name == "delta" && a.is_string() && b.is_string()
                        || equal_but_for_text(a, b))
            })
}
