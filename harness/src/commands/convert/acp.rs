//! The replies to one prompt of ACP, which does not show all that the model did.

use fake_omp::timeline::Usage;
use serde_json::{Value, json};

use super::ScenarioDraft;
use super::replies::{ModelRequest, roomy, write_usage};

/// How often omp asks in all when the reply is empty.
const EMPTY_ATTEMPTS: usize = 4;

/// Makes `turns` what omp needs to end the prompt with this `result`, which is the row at `place`.
pub(super) fn complete(
    draft: &mut ScenarioDraft,
    earlier: &[ModelRequest],
    turns: &mut Vec<ModelRequest>,
    place: usize,
    result: &Value,
) {
    let usage = Usage::of(&result["usage"]);
    // The failure of a reply that has begun comes as a message of its own.
    if let [.., begun, failure] = &mut turns[..]
        && begun.calls.is_empty()
        && failure.reply.error.is_some()
        && failure.reply.status.is_none()
    {
        (begun.reply, begun.keys) = (failure.reply, failure.keys.take());
        turns.pop();
    }
    // Only a reminder or a job has omp ask again after an answer.
    let last_place = turns.last().map(|turn| turn.place);
    let first_call = turns
        .iter()
        .find(|it| !it.calls.is_empty())
        .map(|it| it.place);
    let mut earlier_calls = earlier.iter().flat_map(|it| &it.calls);
    let has_todos = earlier_calls.any(|(call, _)| call.name == "todo");
    turns.retain(|turn| {
        let is_kept = turn.answer().is_none()
            || has_todos
            || Some(turn.place) == last_place
            || first_call.is_some_and(|first| first <= turn.place);
        if !is_kept {
            draft.leave_out("a message that omp dropped and asked for again, for a reason that ACP does not give");
        }
        is_kept
    });
    let empty = |place| ModelRequest::scripted(place, json!({}));
    let mut empties = 0;
    match turns.last() {
        _ if result["stopReason"] != "end_turn" => {}
        Some(only) if turns.len() == 1 && only.reply.status.is_some() && usage.is_some() => {
            turns.insert(0, empty(only.place));
        }
        Some(last) if last.calls.is_empty() => {}
        _ => empties = EMPTY_ATTEMPTS,
    }
    if let Some(sum) = usage {
        share(turns, sum);
    }
    // omp drops these, and their tokens with them.
    turns.extend((0..empties).map(|_| empty(place)));
}

/// ACP gives only the sum of the tokens.
fn share(turns: &mut [ModelRequest], sum: Usage) {
    // omp drops a blank reply too.
    let is_blank =
        |it: &ModelRequest| it.calls.is_empty() && !it.text().is_empty() && it.answer().is_none();
    let answered = turns
        .iter_mut()
        .filter(|it| it.reply.status.is_none() && !is_blank(it));
    let (mut cut, mut answered): (Vec<_>, Vec<_>) =
        answered.partition(|it| it.reply.error.is_some());
    if answered.is_empty() {
        std::mem::swap(&mut cut, &mut answered);
    }
    // A stream that is cut may never tell its tokens.
    for turn in cut {
        write_usage(&mut turn.keys, Usage::default());
    }
    let count = answered.len() as u64;
    for (place, turn) in answered.iter_mut().enumerate() {
        let share = |all: u64| all / count + if place == 0 { all % count } else { 0 };
        let tokens = sum.tokens.map(share);
        write_usage(&mut turn.keys, roomy(Usage { tokens, ..sum }));
    }
}
