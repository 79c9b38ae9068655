//! ACP, whose updates are read back into the replies and calls that caused them.

use serde_json::{Value, json};

use super::events::{Delta, content_text};
use super::reader::{Reader, take};
use super::{Block, Call, Form, Item, Prompt, Reply, Stream, Text, items, string};

const PROMPT: &str = "session/prompt";

const ANTHROPIC: &str = "anthropic-messages";

/// How omp's words for a reply that has failed begin, and the API that they give away.
const ERROR_SIGNS: [(&str, Option<&str>); 7] = [
    ("Provider finish_reason: ", None),
    ("OpenAI completions stream closed", None),
    ("ECONNRESET: ", None),
    ("Refusal (", Some(ANTHROPIC)),
    ("Anthropic stream envelope error", Some(ANTHROPIC)),
    ("incomplete: content_filter", Some("openai-responses")),
    ("OpenAI responses stream closed", Some("openai-responses")),
];

/// Whether it is omp that sends a message with this method.
fn is_omps(method: &str, has_id: bool) -> bool {
    let asks = ["fs/", "terminal/", "elicitation/", "session/request_"];
    method == "session/update"
        || asks.iter().any(|start| method.starts_with(start))
        || method.starts_with('_') && !has_id
}

impl Reader<'_> {
    pub(super) fn acp(&mut self, mut frame: Value) {
        self.timeline.form = Form::Acp;
        let Some(method) = frame["method"].as_str().map(String::from) else {
            return self.acp_response(frame);
        };
        let has_id = frame.get("id").is_some();
        if self.stream == Stream::Stdin || !is_omps(&method, has_id) {
            return self.acp_request(&method, frame);
        }
        self.exchanges.has_omp = true;
        if has_id {
            self.send_next_request();
            self.question(method, frame);
        } else if method == "session/update" {
            self.acp_update(&mut take(&mut take(&mut frame, "params"), "update"));
        } else {
            self.unknown(&method, &frame);
        }
    }

    /// Without times, the client's next request is taken to have been sent once omp works on it.
    fn send_next_request(&mut self) {
        if self.exchanges.commands.is_empty() {
            self.send_queued_through(|sent| sent["method"].is_string() && sent.get("id").is_some());
        }
    }

    fn acp_request(&mut self, method: &str, frame: Value) {
        self.exchanges.has_driver = true;
        let id = frame.get("id").cloned();
        if let Some(cwd) = frame["params"]["cwd"].as_str() {
            self.timeline.cwd.get_or_insert_with(|| cwd.into());
        }
        let row = if method == PROMPT {
            self.close_reply("stop");
            self.agent.is_in_run = true;
            let blocks = &frame["params"]["prompt"];
            self.add(Item::Prompt(Prompt {
                text: Text::within(&content_text(blocks), self.prose_limit()),
                is_steering: false,
                attachments: items(blocks)
                    .iter()
                    .filter(|it| it["type"] != "text")
                    .count(),
            }))
        } else {
            self.add_command(method, frame)
        };
        if let Some(id) = id {
            self.open(&id, method, row);
        }
    }

    fn acp_response(&mut self, frame: Value) {
        let (id, result) = (&frame["id"], &frame["result"]);
        // The two sides count their ids apart, so in a log of both only the content tells.
        let own = [
            "stopReason",
            "sessionId",
            "protocolVersion",
            "configOptions",
        ];
        let is_asked = self.exchanges.questions.contains_key(&id.to_string())
            && self.timeline.args.is_none()
            && own.iter().all(|key| result.get(key).is_none());
        if self.stream == Stream::Stdin || is_asked {
            self.exchanges.has_driver = true;
            return self.answer(frame);
        }
        self.exchanges.has_omp = true;
        if !self.exchanges.commands.contains_key(&id.to_string()) {
            self.send_queued_through(|sent| sent["id"] == *id && sent["method"].is_string());
        }
        let next = self.exchanges.queued.front();
        if result["stopReason"] == "cancelled" && next.is_some() {
            let count = next.map(|(sent, _)| sent["method"] == "session/cancel");
            self.send_queued_through(|_| count == Some(true));
        }
        let sent = self.exchanges.close(id, None);
        if let Some(version) = result["agentInfo"]["version"].as_str() {
            self.timeline.version.get_or_insert_with(|| version.into());
        }
        if let Some(session) = result["sessionId"].as_str() {
            self.timeline.session.get_or_insert_with(|| session.into());
        }
        match sent {
            Some((method, _)) if method == PROMPT => self.end_prompt(&frame),
            None if result.get("stopReason").is_some() => self.end_prompt(&frame),
            _ => {
                if self.exchanges.commands.is_empty() && self.exchanges.has_driver {
                    // `session/load` has replayed the history.
                    self.close_reply("stop");
                    self.agent.is_in_run = false;
                }
                let row = sent.map_or_else(|| self.add_command("", Value::Null), |(_, row)| row);
                self.respond(row, frame);
            }
        }
    }

    fn end_prompt(&mut self, response: &Value) {
        let result = &response["result"];
        let reason = result["stopReason"].as_str();
        let replied = self.agent.reply;
        self.close_reply(match reason {
            Some("max_tokens") => "length",
            Some("cancelled") => "aborted",
            Some("refusal") | None => "error",
            Some(_) => "stop",
        });
        if let Some(row) = replied {
            self.recognise_error(row);
        }
        let text = reason.map_or_else(|| response["error"].to_string(), String::from);
        self.note("prompt_end", "end", text, result.clone());
        self.agent.is_in_run = !self.exchanges.commands.is_empty();
    }

    /// omp sends a provider's error as the text of a message.
    fn recognise_error(&mut self, row: usize) {
        let Item::Reply(reply) = &mut self.timeline.rows[row].item else {
            return;
        };
        let [Block::Text { text, .. }] = &reply.blocks[..] else {
            return;
        };
        let first_word = text.kept.split_once(' ').map_or("", |(word, _)| word);
        let status = first_word.parse().ok();
        let known = [
            400, 401, 402, 403, 404, 408, 413, 422, 429, 500, 502, 503, 504, 529,
        ];
        let status = status.filter(|status| known.contains(status));
        let sign = ERROR_SIGNS
            .iter()
            .find(|(start, _)| text.kept.starts_with(start));
        if status.is_none() && sign.is_none() {
            return;
        }
        let is_anthropics = text.kept.contains(r#" {"type":"error""#);
        let api = is_anthropics
            .then_some(ANTHROPIC)
            .or(sign.and_then(|(_, api)| *api));
        **reply = Reply {
            stop: Some("error".into()),
            error: Some(text.kept.clone()),
            status,
            api: api.map(String::from),
            ..Reply::default()
        };
        let says = "this reads as a provider's error, which ACP sends as an ordinary message";
        self.mark(row, "error-as-text", says);
    }

    fn close_reply(&mut self, stop: &str) {
        let open = self.agent.reply.take();
        if let Some(Item::Reply(reply)) = open.map(|row| &mut self.timeline.rows[row].item) {
            let has_calls = reply.has_calls() && stop != "length";
            reply.stop = Some(if has_calls { "toolUse" } else { stop }.into());
        }
    }

    pub(super) fn chunk(&mut self, delta: Delta, message_id: &str, text: &str) {
        (self.timeline.form, self.exchanges.has_omp) = (Form::Acp, true);
        self.send_next_request();
        if self.exchanges.message_id != message_id {
            self.exchanges.message_id = message_id.into();
            self.close_reply("stop");
        }
        self.delta(delta, None, text);
    }

    fn acp_update(&mut self, update: &mut Value) {
        let kind = string(&update["sessionUpdate"]).to_owned();
        let text = content_text(&json!([update["content"]]));
        let message_id = string(&update["messageId"]);
        match kind.as_str() {
            "agent_message_chunk" => self.chunk(Delta::Text, message_id, &text),
            "agent_thought_chunk" => self.chunk(Delta::Thinking, message_id, &text),
            "user_message_chunk" => {
                self.send_next_request();
                self.close_reply("stop");
                self.add(Item::Prompt(Prompt {
                    text: Text::within(&text, self.prose_limit()),
                    ..Prompt::default()
                }));
            }
            "tool_call" | "tool_call_update" => self.acp_call(update, kind == "tool_call"),
            "plan" => {
                let entries = items(&update["entries"]).iter();
                let line =
                    |it: &Value| format!("{}: {}", string(&it["status"]), string(&it["content"]));
                let text = entries.map(line).collect::<Vec<_>>().join("\n");
                self.note(&kind, "plan", text, Value::Null);
            }
            "available_commands_update"
            | "session_info_update"
            | "usage_update"
            | "current_mode_update"
            | "config_option_update" => self.touch_last(),
            _ => self.unknown(&kind, update),
        }
    }

    fn acp_call(&mut self, update: &mut Value, is_new: bool) {
        let id = string(&update["toolCallId"]).to_owned();
        if is_new || !self.agent.calls.contains_key(&id) {
            self.send_next_request();
            let own_frames = std::mem::take(&mut self.unplaced);
            let row = self.agent.reply.unwrap_or_else(|| self.begin_reply());
            if let Item::Reply(reply) = self.touch(row) {
                reply.blocks.push(Block::Call);
            }
            self.unplaced = own_frames;
            let name = tool_name(update).to_owned();
            let mut args = take(update, "rawInput");
            // The title is the call's intent, if it has one and is no command.
            let title = string(&update["title"]);
            let is_intent =
                !title.is_empty() && !title.starts_with("$ ") && !title.starts_with(&name);
            if let Some(args) = args.as_object_mut().filter(|_| is_intent) {
                args.entry("i").or_insert(title.into());
            }
            let call = Call {
                name,
                args: self.shortened(args),
                has_started: true,
                ..Call::default()
            };
            self.add_call(&id, call);
        }
        self.touch_call(&id);
        let has_failed = update["status"] == "failed";
        if has_failed || update["status"] == "completed" {
            self.close_reply("toolUse");
            let mut result = take(update, "rawOutput");
            if !result["content"].is_array() {
                let content = items(&update["content"]).iter().map(|it| &it["content"]);
                result =
                    json!({"content": content.filter(|it| it.is_object()).collect::<Vec<_>>()});
            }
            self.end_call(update, result, has_failed);
        }
    }
}

/// ACP does not name the tool, so its kind and arguments must.
fn tool_name(call: &Value) -> &str {
    let has = |key: &str| call["rawInput"].get(key).is_some();
    match string(&call["kind"]) {
        "execute" if has("code") => "eval",
        "execute" => "bash",
        "read" => "read",
        "edit"
            if has("content")
                || !["input", "edits", "old_string", "old_text"]
                    .into_iter()
                    .any(has) =>
        {
            "write"
        }
        "edit" | "delete" | "move" => "edit",
        "search" if has("pattern") => "grep",
        "search" => "glob",
        "fetch" => "web_search",
        "think" => "todo",
        _ if has("tasks") => "task",
        _ if has("questions") => "ask",
        _ => {
            let title = string(&call["title"]);
            let is_name = title.chars().all(|c| c.is_ascii_lowercase() || c == '_');
            if is_name && !title.is_empty() {
                title
            } else {
                "tool"
            }
        }
    }
}
