//! An agent's events and messages, which print mode, RPC mode and a session have in common.

use std::collections::HashMap;

use serde::de::IgnoredAny;
use serde_json::Value;

use super::reader::{Reader, take};
use super::{Block, Call, Detail, Form, Item, Outcome, Prompt, Reply, Text, Usage, items, string};

/// Where one agent's events have got to. Each number is a row.
#[derive(Default)]
pub(super) struct AgentCursor {
    /// The message that has begun and not ended.
    pub(super) reply: Option<usize>,
    /// The `contentIndex` of each of that message's blocks.
    block_indexes: Vec<u64>,
    pub(super) calls: HashMap<String, usize>,
    /// `turn_end` only repeats this turn's reply.
    pub(super) has_reply_in_turn: bool,
    /// `agent_end` only repeats the messages. A client can have omp leave their events out.
    pub(super) has_message_events: bool,
    pub(super) is_in_run: bool,
    /// A terminal `agent_end` after which no new input has come.
    ended: Option<usize>,
}

#[derive(Clone, Copy)]
pub(super) enum Delta {
    Text,
    Thinking,
    Arguments,
}

impl Delta {
    pub(super) fn named(kind: &str) -> Option<Self> {
        match kind {
            "text_delta" => Some(Self::Text),
            "thinking_delta" => Some(Self::Thinking),
            "toolcall_delta" => Some(Self::Arguments),
            _ => None,
        }
    }
}

/// Whether an update of this kind only opens or closes a block.
pub(super) fn is_block_boundary(kind: &str) -> bool {
    let block = kind.strip_suffix("_start").or(kind.strip_suffix("_end"));
    matches!(block, Some("text" | "thinking" | "toolcall"))
}

/// The text of a message's `content`, which is a string or a list of blocks.
pub(super) fn content_text(content: &Value) -> String {
    let texts = items(content).iter().map(|block| match &block["text"] {
        Value::String(text) => text.clone(),
        _ => format!("[{}]", string(&block["type"])),
    });
    match content {
        Value::String(text) => text.clone(),
        _ => texts.collect::<Vec<_>>().join("\n"),
    }
}

impl Reader<'_> {
    pub(super) fn event(&mut self, mut frame: Value) {
        let kind = string(&frame["type"]).to_owned();
        self.count(&kind, &frame);
        match kind.as_str() {
            "session" => self.header(frame),
            "agent_start" => self.agent.is_in_run = true,
            "turn_start" => self.agent.has_reply_in_turn = false,
            "message_start" if frame["message"]["role"] == "assistant" => _ = self.begin_reply(),
            "message_start" | "advisor_cost_changed" => {}
            "message_update" => self.update(&frame),
            "message_end" => {
                self.agent.has_message_events = true;
                self.message(take(&mut frame, "message"));
            }
            "turn_end" => self.end_turn(frame),
            "agent_end" => {
                let messages = take(&mut frame, "messages");
                self.recover(items(&messages));
                self.end_run(frame["isTerminal"] != false);
            }
            "tool_execution_start" => self.start_call(frame),
            "tool_execution_update" | "tool_stream_update" => {
                self.touch_call(string(&frame["toolCallId"]));
                self.hear_of_subagents(&frame["partialResult"]["details"]);
            }
            "tool_execution_end" => {
                let result = take(&mut frame, "result");
                self.end_call(&frame, result, frame["isError"] == true);
            }
            _ => match remark(&kind, &frame) {
                Some((label, text)) => _ = self.note(&kind, label, text, frame),
                None => self.unknown(&kind, &frame),
            },
        }
    }

    fn count(&mut self, kind: &str, frame: &Value) {
        if self.detail == Detail::Brief || self.agent_id.is_some() {
            return;
        }
        let name = match frame["message"]["role"].as_str() {
            Some(role) if matches!(kind, "message_start" | "message_end") => {
                format!("{kind}:{role}")
            }
            _ => kind.to_owned(),
        };
        let wire = &mut self.timeline.wire;
        wire.has_full_updates |= kind == "message_update" && frame["message"].is_object();
        *wire.counts.entry(name.clone()).or_default() += 1;
        // The line that was cut was not the last.
        wire.cut = None;
        wire.last_event = name;
    }

    fn header(&mut self, frame: Value) {
        let [id, cwd] = ["id", "cwd"].map(|key| frame[key].as_str().map(String::from));
        let text = format!("{} in {}", string(&frame["id"]), string(&frame["cwd"]));
        if self.timeline.session.is_none() {
            (self.timeline.session, self.timeline.cwd) = (id, cwd);
        }
        let was_in_run = std::mem::take(&mut self.agent).is_in_run;
        let row = self.note("session", "session", text, frame);
        if was_in_run {
            self.mark(row, "no-agent-end", "the call before this has no agent_end");
        }
    }

    pub(super) fn begin_reply(&mut self) -> usize {
        if let Some(early) = self.agent.ended.take() {
            let says = "this agent_end is terminal, yet the model goes on with no new prompt";
            self.mark(early, "early-agent-end", says);
        }
        let row = self.add(Item::Reply(Box::default()));
        self.agent.reply = Some(row);
        self.agent.block_indexes.clear();
        self.agent.is_in_run = true;
        row
    }

    fn update(&mut self, frame: &Value) {
        let update = &frame["assistantMessageEvent"];
        let kind = string(&update["type"]);
        match (Delta::named(kind), update["delta"].as_str()) {
            (Some(delta), Some(text)) => self.delta(delta, update["contentIndex"].as_u64(), text),
            _ if is_block_boundary(kind) => self.touch_reply(),
            _ => self.unknown(&format!("message_update {kind}"), update),
        }
    }

    fn touch_reply(&mut self) {
        if let Some(row) = self.agent.reply {
            self.touch(row);
        }
    }

    /// Without an index, a delta goes on with the last block if that is of its kind.
    pub(super) fn delta(&mut self, delta: Delta, index: Option<u64>, more: &str) {
        let row = self.agent.reply.unwrap_or_else(|| self.begin_reply());
        let limit = self.prose_limit();
        self.touch(row);
        let Item::Reply(reply) = &mut self.timeline.rows[row].item else {
            return;
        };
        let place = match index {
            Some(index) => self.agent.block_indexes.iter().rposition(|&it| it == index),
            None => reply.blocks.len().checked_sub(1),
        };
        match (place.and_then(|place| reply.blocks.get_mut(place)), delta) {
            (Some(Block::Text { text, .. }), Delta::Text)
            | (Some(Block::Thinking(text)), Delta::Thinking)
            | (Some(Block::Arguments(text)), Delta::Arguments) => text.push(more, limit),
            _ => {
                let text = Text::within(more, limit);
                self.agent.block_indexes.push(index.unwrap_or(u64::MAX));
                reply.blocks.push(match delta {
                    Delta::Text => Block::Text { text, phase: None },
                    Delta::Thinking => Block::Thinking(text),
                    Delta::Arguments => Block::Arguments(text),
                });
            }
        }
    }

    pub(super) fn message(&mut self, mut message: Value) {
        self.stated_ms = self.stated_ms.or(message["timestamp"].as_u64());
        let role = string(&message["role"]).to_owned();
        let custom = string(&message["customType"]).to_owned();
        let is_users_own = matches!(&*custom, "skill-prompt" | "collab-prompt")
            && message["attribution"] == "user";
        match role.as_str() {
            "assistant" => return self.end_reply(message),
            "toolResult" => {
                let call = serde_json::json!({
                    "toolCallId": message["toolCallId"], "toolName": message["toolName"],
                });
                let has_failed = message["isError"] == true;
                return self.end_call(&call, message, has_failed);
            }
            _ => self.agent.ended = None,
        }
        let text = content_text(&take(&mut message, "content"));
        if is_users_own || role == "user" && message["synthetic"] != true {
            return self.prompt(&text, &message);
        }
        let (label, shown) = match role.as_str() {
            "fileMention" => {
                let paths = items(&message["files"])
                    .iter()
                    .map(|it| string(&it["path"]));
                ("mention", paths.collect::<Vec<_>>().join(", "))
            }
            "bashExecution" => {
                let [command, output] = ["command", "output"].map(|key| string(&message[key]));
                ("shell", format!("$ {command}\n{output}"))
            }
            "custom" | "hookMessage" => ("message", format!("{custom}: {}", without_tags(&text))),
            "user" | "developer" => ("message", without_tags(&text)),
            _ if text.is_empty() => return self.unknown(&format!("message {role}"), &message),
            _ => ("message", format!("{role}: {text}")),
        };
        let kind = if custom.is_empty() { &role } else { &custom };
        self.note(kind, label, shown, message);
        self.hear_reports(&text);
    }

    fn prompt(&mut self, text: &str, message: &Value) {
        let prompt = Item::Prompt(Prompt {
            text: Text::within(text, self.prose_limit()),
            is_steering: message["steering"] == true,
            attachments: text.lines().filter(|line| *line == "[image]").count(),
        });
        match self.delivered_command() {
            Some(row) => {
                *self.touch(row) = prompt;
                self.timeline.rows[row].line = self.line_number();
            }
            None => _ = self.add(prompt),
        }
    }

    fn end_reply(&mut self, mut message: Value) {
        let row = self.agent.reply.unwrap_or_else(|| self.begin_reply());
        (self.agent.reply, self.agent.has_reply_in_turn) = (None, true);
        let (mut blocks, mut calls) = (Vec::new(), Vec::new());
        let prose = |text: &Value| Text::within(string(text), self.prose_limit());
        match take(&mut message, "content") {
            Value::Array(content) => {
                for block in content {
                    blocks.push(match string(&block["type"]) {
                        "text" => Block::Text {
                            text: prose(&block["text"]),
                            phase: phase(&block),
                        },
                        "thinking" => Block::Thinking(prose(&block["thinking"])),
                        "toolCall" => {
                            calls.push(block);
                            Block::Call
                        }
                        _ => Block::Other(Text::within(&block.to_string(), self.limit())),
                    });
                }
            }
            text @ Value::String(_) => blocks.push(Block::Text {
                text: prose(&text),
                phase: None,
            }),
            _ => {}
        }
        let field = |key: &str| message[key].as_str().map(String::from);
        let error = message["errorMessage"].as_str();
        let mut whole = Reply {
            blocks,
            stop: field("stopReason").or(Some("stop".into())),
            error: error.map(|error| Text::within(error, self.prose_limit()).kept),
            status: message["errorStatus"].as_u64(),
            model: field("provider")
                .zip(field("model"))
                .map(|(provider, id)| format!("{provider}/{id}")),
            api: field("api"),
            usage: Usage::of(&message["usage"]),
            is_discarded: false,
        };
        let at_ms = self.stated_ms;
        if let Item::Reply(reply) = self.touch(row) {
            if whole.blocks.is_empty() && whole.has_failed() && !reply.blocks.is_empty() {
                (whole.blocks, whole.is_discarded) = (std::mem::take(&mut reply.blocks), true);
            }
            **reply = whole;
        }
        let began = &mut self.timeline.rows[row].at_ms;
        *began = began.or(at_ms);
        for mut block in calls {
            let is_cut = |raw: &&str| serde_json::from_str::<IgnoredAny>(raw).is_err();
            let raw = block["partialArgs"].as_str().filter(|raw| !raw.is_empty());
            let call = Call {
                name: string(&block["name"]).into(),
                raw_args: raw
                    .filter(is_cut)
                    .map(|raw| Text::within(raw, self.limit()).kept),
                args: self.shortened(take(&mut block, "arguments")),
                ..Call::default()
            };
            self.add_call(string(&block["id"]), call);
        }
    }

    pub(super) fn add_call(&mut self, id: &str, call: Call) -> usize {
        let row = self.add(Item::Call(Box::new(call)));
        self.agent.calls.insert(id.into(), row);
        row
    }

    pub(super) fn touch_call(&mut self, id: &str) -> Option<&mut Call> {
        match self.touch(*self.agent.calls.get(id)?) {
            Item::Call(call) => Some(call),
            _ => None,
        }
    }

    /// A piece of a stream may begin after the message that made the call.
    fn call_of(&mut self, frame: &Value) -> Option<&mut Call> {
        let id = string(&frame["toolCallId"]);
        if !self.agent.calls.contains_key(id) {
            let call = Call {
                name: string(&frame["toolName"]).into(),
                args: self.shortened(frame["args"].clone()),
                ..Call::default()
            };
            self.add_call(id, call);
        }
        self.touch_call(id)
    }

    pub(super) fn start_call(&mut self, frame: Value) {
        if let Some(call) = self.call_of(&frame) {
            call.has_started = true;
        }
    }

    pub(super) fn end_call(&mut self, frame: &Value, mut result: Value, has_failed: bool) {
        // A stream repeats a result. In a session, a second one is of a later branch.
        let is_session = self.timeline.form == Form::Session;
        let is_due = |call: &&mut Call| call.outcome.is_none() || is_session;
        if self.call_of(frame).filter(is_due).is_none() {
            return;
        }
        let (text, details) = (
            content_text(&result["content"]),
            take(&mut result, "details"),
        );
        let has_subagents = ["results", "progress", "jobs", "proc"]
            .iter()
            .any(|key| details.get(key).is_some());
        if has_subagents {
            self.hear_of_subagents(&details);
            self.hear_reports(&text);
        }
        let outcome = Outcome {
            text: Text::within(&text, self.limit()),
            details: match self.detail {
                Detail::Brief => details["exitCode"]
                    .as_i64()
                    .map_or(Value::Null, |code| serde_json::json!({"exitCode": code})),
                Detail::Whole | Detail::Frames => details,
            },
            line: self.line_number(),
            has_failed,
        };
        if let Some(call) = self.call_of(frame) {
            (call.has_started, call.outcome) = (true, Some(outcome));
        }
    }

    fn end_turn(&mut self, mut frame: Value) {
        if !self.agent.has_reply_in_turn && frame["message"].is_object() {
            self.agent.has_message_events = true;
            self.message(take(&mut frame, "message"));
            for result in items(&frame["toolResults"]) {
                self.message(result.clone());
            }
        }
        self.agent.has_reply_in_turn = false;
        self.touch_last();
    }

    /// Takes from `agent_end` the messages whose own events did not come.
    fn recover(&mut self, messages: &[Value]) {
        let last_reply = messages.iter().rposition(|it| it["role"] == "assistant");
        let first_missing = match last_reply {
            _ if !self.agent.has_message_events => 0,
            Some(last) if self.agent.reply.is_some() => last,
            _ => return,
        };
        for message in &messages[first_missing..] {
            self.stated_ms = None;
            self.message(message.clone());
        }
    }

    pub(super) fn end_run(&mut self, is_terminal: bool) {
        let text = if is_terminal {
            "agent_end"
        } else {
            "agent_end, with work pending"
        };
        let body = serde_json::json!({"isTerminal": is_terminal});
        let row = self.note("agent_end", "end", text, body);
        (self.agent.is_in_run, self.agent.reply) = (false, None);
        self.agent.ended = is_terminal.then_some(row);
    }
}

fn phase(block: &Value) -> Option<String> {
    let signature: Value = serde_json::from_str(block["textSignature"].as_str()?).ok()?;
    signature["phase"].as_str().map(String::from)
}

/// omp wraps its own messages to the model in a tag, which would fill the first line shown.
fn without_tags(text: &str) -> String {
    let is_tag = |line: &&str| line.starts_with("<system-") || line.starts_with("</system-");
    let is_alone = |line: &&str| line.matches('>').count() == 1 && line.ends_with('>');
    let lines = text
        .lines()
        .filter(|line| !(is_tag(line) && is_alone(line)));
    lines.collect::<Vec<_>>().join("\n")
}

/// The label and the words for an event that stands alone.
fn remark(kind: &str, frame: &Value) -> Option<(&'static str, String)> {
    let text = |key: &str| string(&frame[key]);
    let names = |list: &str, key: &str| {
        let names = items(&frame[list]).iter().map(|it| string(&it[key]));
        names.collect::<Vec<_>>().join(", ")
    };
    let attempt = &frame["attempt"];
    Some(match kind {
        "auto_retry_start" => {
            let (most, delay) = (&frame["maxAttempts"], frame["delayMs"].as_f64());
            let seconds = delay.unwrap_or(0.0) / 1000.0;
            (
                "retry",
                format!("attempt {attempt} of {most}, in {seconds:.1} s"),
            )
        }
        "auto_retry_end" if frame["success"] == true => {
            ("retry", format!("attempt {attempt} succeeded"))
        }
        "auto_retry_end" => ("retry", format!("given up: {}", text("finalError"))),
        "retry_fallback_applied" => ("fallback", format!("{} to {}", text("from"), text("to"))),
        "retry_fallback_succeeded" => ("fallback", format!("{} answered", text("model"))),
        "auto_compaction_start" | "manual_compaction_start" => {
            let why = frame["reason"].as_str().unwrap_or("asked for");
            ("compact", format!("begins: {why}"))
        }
        "auto_compaction_end" | "manual_compaction_end" => {
            let summary = frame["result"]["summary"].as_str();
            let said = frame["errorMessage"].as_str().or(summary);
            ("compact", format!("ends: {}", said.unwrap_or("no summary")))
        }
        "notice" => ("notice", format!("{}: {}", text("level"), text("message"))),
        "todo_reminder" => ("reminder", format!("todos: {}", names("todos", "content"))),
        "ttsr_triggered" => ("rule", format!("matched: {}", names("rules", "name"))),
        "model_changed" => ("model", "changed".into()),
        "thinking_level_changed" => ("model", format!("thinking: {}", text("thinkingLevel"))),
        _ => return None,
    })
}
