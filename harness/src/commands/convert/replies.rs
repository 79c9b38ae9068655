//! The model's replies to one agent, and the settings that their failures imply.

use std::sync::LazyLock;

use fake_omp::timeline::{Block, Call, Item, Reply, Row, Usage};
use serde_json::{Value, json};

use super::failure::{self, Cause};
use super::launch::{event, is_event};
use super::models::{self, TOKEN_KINDS};
use super::{ScenarioDraft, acp, calls, comment, push, remove};

/// A scenario's own, which need not be written.
const DEFAULT_TOKENS: [u64; 4] = [100, 10, 0, 0];
const DEFAULT_RETRIES: u64 = 10;

/// omp gives up at once on a longer wait.
const MAX_WAIT_SECONDS: u64 = 300;

/// Near this, omp compacts the thread of a scenario's model.
const ROOMY_TOKENS: u64 = 100_000;

/// Stands for the message of a call with which a piece of a stream begins.
static UNSEEN_REPLY: LazyLock<Reply> = LazyLock::new(|| Reply {
    stop: Some("toolUse".into()),
    ..Reply::default()
});

/// One request to the model.
pub(super) struct ModelRequest<'a> {
    /// Its place among the agent's rows.
    pub(super) place: usize,
    pub(super) reply: &'a Reply,
    /// Each with its table.
    pub(super) calls: Vec<(&'a Call, Value)>,
    /// Its text and thinking, with None for each call.
    blocks: Vec<Option<Value>>,
    /// The reply's other keys.
    pub(super) keys: Value,
}

impl ModelRequest<'_> {
    pub(super) fn scripted(place: usize, keys: Value) -> Self {
        Self {
            place,
            reply: &UNSEEN_REPLY,
            calls: Vec::new(),
            blocks: Vec::new(),
            keys,
        }
    }

    /// Whether it stands for a message of the input.
    pub(super) fn was_seen(&self) -> bool {
        !std::ptr::eq(self.reply, &*UNSEEN_REPLY) || !self.calls.is_empty()
    }

    /// How many deltas of this kind, `text` or `thinking`, it is played in.
    pub(super) fn deltas(&self, kind: &str) -> usize {
        self.blocks
            .iter()
            .flatten()
            .filter(|it| it.get(kind).is_some())
            .count()
    }

    /// The last text that it is played with, unless all are blank.
    pub(super) fn answer(&self) -> Option<&str> {
        let blocks = self
            .blocks
            .iter()
            .flatten()
            .filter(|_| !self.reply.is_discarded);
        blocks
            .rev()
            .filter_map(|it| it["text"].as_str())
            .find(|it| !it.trim().is_empty())
    }

    /// All of its text, as ACP sends it in one message.
    pub(super) fn text(&self) -> String {
        let blocks = self.blocks.iter().flatten();
        blocks.filter_map(|it| it["text"].as_str()).collect()
    }

    fn into_table(self) -> Value {
        let mut calls = self
            .calls
            .into_iter()
            .map(|(_, table)| json!({"tool": table}));
        let mut blocks: Vec<_> = self
            .blocks
            .into_iter()
            .filter_map(|it| it.or_else(|| calls.next()))
            .collect();
        blocks.extend(calls);
        let rank = |block: &Value| {
            ["thinking", "text", "tool"]
                .iter()
                .position(|key| block.get(key).is_some())
        };
        let is_in_order = blocks
            .is_sorted_by(|a, b| rank(a) < rank(b) || a.get("tool").and(b.get("tool")).is_some());
        let mut table = json!({});
        if is_in_order {
            for (key, value) in blocks.iter().filter_map(Value::as_object).flatten() {
                match key.as_str() {
                    "tool" => push(&mut table, key, value.clone()),
                    _ => table[key] = value.clone(),
                }
            }
            if let Some([only]) = table["tool"].as_array().map(Vec::as_slice) {
                table["tool"] = only.clone();
            }
        } else {
            table["blocks"] = blocks.into();
        }
        for (key, value) in self.keys.as_object().into_iter().flatten() {
            table[key] = value.clone();
        }
        table
    }
}

/// `subagent` is the id of the agent whose rows these are.
pub(super) fn turns<'a>(
    draft: &mut ScenarioDraft,
    rows: &[&'a Row],
    subagent: Option<&str>,
) -> Vec<ModelRequest<'a>> {
    let mut turns = Vec::<ModelRequest>::new();
    let mut retries = 0;
    for (place, row) in rows.iter().enumerate() {
        let later = &rows[place + 1..];
        match &row.item {
            Item::Reply(reply) if !is_omps_own(reply, &turns) => {
                let mut turn = turn(draft, reply, place, later);
                if reply.stops_for("error") {
                    fail(draft, &mut turn, later, &mut retries);
                } else {
                    retries = 0;
                }
                turns.push(turn);
            }
            Item::Call(call) => {
                let is_expected = |turn: &ModelRequest| {
                    turn.calls.len() < turn.blocks.iter().filter(|it| it.is_none()).count()
                };
                if !turns.last().is_some_and(is_expected) {
                    turns.push(ModelRequest::scripted(place, json!({})));
                }
                let is_answered = subagent.is_none() && is_answered_by_client(call, later);
                let table = calls::table(draft, call, is_answered);
                if let Some(turn) = turns.last_mut() {
                    turn.calls.push((call, table));
                }
            }
            Item::Event(event) if event.kind == "auto_retry_start" => {
                let most = event.body["maxAttempts"]
                    .as_u64()
                    .filter(|most| (1..1000).contains(most));
                if let Some(most) = most.filter(|&most| most != DEFAULT_RETRIES) {
                    draft.settings["retries"] = most.into();
                }
            }
            Item::Event(event)
                if event.kind == "auto_compaction_end" && event.body["result"].is_object() =>
            {
                // A scripted thread is too short to have anything before what omp keeps.
                draft.settings["keep_recent_tokens"] = 10.into();
            }
            Item::Event(event) if event.kind == "prompt_end" => {
                let prompt = rows[..place]
                    .iter()
                    .rposition(|row| matches!(row.item, Item::Prompt(_)));
                let first = turns.partition_point(|turn| Some(turn.place) < prompt);
                let mut of_prompt = turns.split_off(first);
                acp::complete(draft, &turns, &mut of_prompt, place, &event.body);
                turns.extend(of_prompt);
            }
            _ => {}
        }
    }
    turns
        .iter_mut()
        .for_each(|turn| calls::keep_order(&mut turn.calls));
    turns
}

/// Whether omp made the message itself, as it does after it has aborted a tool, or dropped it for a rule.
fn is_omps_own(reply: &Reply, earlier: &[ModelRequest]) -> bool {
    let mut calls = earlier.last().into_iter().flat_map(|turn| &turn.calls);
    let follows_abort = reply.blocks.is_empty() && calls.any(|(call, _)| calls::was_aborted(call));
    let broke_rule = reply
        .error
        .as_ref()
        .is_some_and(|error| error.starts_with("TTSR"));
    reply.stops_for("aborted") && (follows_abort || broke_rule)
}

/// Whether the call went to the driver, as a host tool or as the dialog of `ask`.
fn is_answered_by_client(call: &Call, later: &[&Row]) -> bool {
    let mut of_its_turn = later
        .iter()
        .take_while(|row| !matches!(row.item, Item::Reply(_)));
    of_its_turn.any(|row| match &row.item {
        Item::Question(it) if it.name == "host_tool_call" => {
            let tool = it.request["toolName"].as_str().unwrap_or_default();
            let is_carried = call.name == "write" && call.args["path"] == format!("xd://{tool}");
            super::steps::is_host_tool(tool) && (call.name == tool || is_carried)
        }
        Item::Question(it) => call.name == "ask" && it.name == "select",
        _ => false,
    })
}

fn turn<'a>(
    draft: &mut ScenarioDraft,
    reply: &'a Reply,
    place: usize,
    later: &[&Row],
) -> ModelRequest<'a> {
    draft.models.learn(reply);
    let api = models::api_of(reply);
    if let Some(own) = reply.api.as_ref().filter(|own| *own != api) {
        draft.leave_out(format!("the API {own}, for which {api} stands"));
    }
    let mut turn = ModelRequest::scripted(place, json!({}));
    turn.reply = reply;
    for block in &reply.blocks {
        turn.blocks.push(match block {
            Block::Text { text, .. } | Block::Thinking(text) if text.kept.is_empty() => continue,
            Block::Text { text, phase } => {
                let mut block = json!({"text": draft.text(&text.kept)});
                let is_known = |it: &&str| matches!(*it, "commentary" | "final_answer");
                if let Some(phase) = phase
                    .as_deref()
                    .filter(is_known)
                    .filter(|_| api == models::RESPONSES)
                {
                    block["phase"] = phase.into();
                }
                Some(block)
            }
            Block::Thinking(text) if text.kept.len() > super::faults::PADDING_BYTES => continue,
            Block::Thinking(text) => Some(json!({"thinking": draft.text(&text.kept)})),
            Block::Call => None,
            Block::Arguments(_) | Block::Other(_) => {
                comment(
                    &mut turn.keys,
                    "A block that is no text, thinking or whole call is left out.",
                );
                continue;
            }
        });
    }
    if api == models::DEFAULT_API {
        turn.blocks.dedup_by(join);
    }
    match reply.stop.as_deref() {
        Some("length") => turn.keys["finish"] = "length".into(),
        Some("toolUse") if !reply.has_calls() => turn.keys["finish"] = "tool_calls".into(),
        Some("stop") if reply.has_calls() => turn.keys["finish"] = "stop".into(),
        Some("stop" | "toolUse" | "error" | "aborted") | None => {}
        Some(other) => comment(
            &mut turn.keys,
            format!("It stopped for `{other}`, which a scenario cannot say."),
        ),
    }
    if let Some(mut usage) = reply
        .usage
        .filter(|usage| usage.total() > 0 || !reply.has_failed())
    {
        let mut until_next = later
            .iter()
            .take_while(|row| !matches!(row.item, Item::Reply(_)));
        let compacts = until_next.any(|row| event(row).is_some_and(|it| it.label == "compact"));
        if usage.total() > ROOMY_TOKENS && !compacts {
            draft.leave_out(format!(
                "tokens past {ROOMY_TOKENS} in one request, at which omp would compact here"
            ));
            usage = roomy(usage);
        }
        write_usage(&mut turn.keys, usage);
    }
    turn
}

/// Adds a block to the one before it, if that is of its kind. One API cannot keep them apart.
fn join(block: &mut Option<Value>, before: &mut Option<Value>) -> bool {
    let (Some(block), Some(before)) = (block, before) else {
        return false;
    };
    ["text", "thinking"].into_iter().any(|kind| {
        match (block[kind].as_str(), before.get_mut(kind)) {
            (Some(more), Some(Value::String(text))) => *text += more,
            _ => return false,
        }
        true
    })
}

/// The usage, scaled down if omp would compact after it.
pub(super) fn roomy(mut usage: Usage) -> Usage {
    let share = (ROOMY_TOKENS as f64 / usage.total() as f64).min(1.0);
    usage.tokens = usage.tokens.map(|count| (count as f64 * share) as u64);
    usage
}

pub(super) fn write_usage(reply: &mut Value, usage: Usage) {
    let counts = TOKEN_KINDS
        .into_iter()
        .zip(usage.tokens)
        .zip(DEFAULT_TOKENS);
    for ((kind, count), default) in counts.chain([(("reasoning", usage.reasoning), 0)]) {
        if count != default {
            reply["usage"][kind] = count.min(u32::MAX.into()).into();
        }
    }
}

/// `retries` counts the attempts that have failed in a row before this one.
fn fail(draft: &mut ScenarioDraft, turn: &mut ModelRequest, later: &[&Row], retries: &mut u64) {
    let text = turn.reply.error.as_deref().unwrap_or_default();
    let mut of_this_prompt = later
        .iter()
        .take_while(|row| !matches!(row.item, Item::Prompt(_)) && !is_event(row, "agent_end"));
    let next = of_this_prompt.find_map(|row| match &row.item {
        Item::Reply(reply) => Some(reply),
        _ => None,
    });
    let fallback = next
        .and_then(|it| models::name_of(it))
        .filter(|it| Some(*it) != models::name_of(turn.reply));
    let mut is_retriable = turn.answer().is_none();
    match (
        failure::http_error(text, turn.reply.status),
        failure::cause(text),
    ) {
        (Some(mut error), _) if turn.blocks.is_empty() => {
            let wait = error["retry_after"].as_u64().unwrap_or(0);
            let status = error["status"].as_u64();
            is_retriable = matches!(status, Some(408 | 429 | 500..)) && wait <= MAX_WAIT_SECONDS;
            if wait > 0 && next.is_some() && fallback.is_none() {
                comment(
                    &mut turn.keys,
                    format!("The provider asked for a wait of {wait} s, which is left out."),
                );
                remove(&mut error, "retry_after");
            }
            remove(&mut turn.keys, "usage");
            turn.keys["error"] = error;
        }
        (_, Cause::ContentFilter) => {
            (turn.keys["finish"], is_retriable) = ("content_filter".into(), false)
        }
        (_, Cause::Repetition) => draft.settings["loop_guard"] = true.into(),
        (_, cause) => {
            turn.keys["cut"] = if cause == Cause::Reset {
                "reset"
            } else {
                "eof"
            }
            .into();
            if cause == Cause::Unknown {
                comment(
                    &mut turn.keys,
                    format!("A broken stream stands for the error: {text}"),
                );
            }
        }
    }
    if let Some(model) = fallback {
        if !draft.settings["fallback"]
            .as_array()
            .is_some_and(|it| it.contains(&model.into()))
        {
            push(&mut draft.settings, "fallback", model);
        }
    } else if next.is_some() {
        *retries += 1;
        draft.settings["retry_delay_ms"] = 10.into();
    } else {
        let made = std::mem::take(retries);
        if is_retriable && made != DEFAULT_RETRIES && draft.settings.get("retries").is_none() {
            draft.settings["retries"] = made.into();
        }
    }
}

/// Equal neighbours become one, with `repeat`.
pub(super) fn tables(turns: Vec<ModelRequest>) -> Vec<Value> {
    let tables: Vec<_> = turns.into_iter().map(ModelRequest::into_table).collect();
    let once = |equal: &[Value]| {
        let mut table = equal[0].clone();
        if equal.len() > 1 {
            table["repeat"] = equal.len().into();
        }
        table
    };
    tables.chunk_by(|a, b| a == b).map(once).collect()
}

/// Another release may ask once more, as for a reminder.
pub(super) fn repeat_last(replies: &mut [Value]) {
    if let Some(last) = replies.last_mut() {
        last["repeat"] = true.into();
    }
}
