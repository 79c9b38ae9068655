//! The driver in ACP mode.

use serde_json::{Value, json};

use super::omp::Omp;
use super::{Answer, has, require, text};

#[derive(Default)]
struct Session {
    requests: u64,
    /// The id and the text of each message.
    messages: Vec<(Value, String)>,
    /// A subagent was left running.
    has_spawned: bool,
}

impl Session {
    fn update(&mut self, update: &Value) -> Answer<()> {
        if update["status"] == "failed" && has("fails-with-tool") {
            return Err("a tool failed".into());
        }
        self.has_spawned |=
            text(&update["rawOutput"]["content"][0]["text"]).starts_with("Spawned agent");
        let kind = text(&update["sessionUpdate"]);
        if kind == "notice_update" && has("known-frames-only") {
            return Err("an unknown update".into());
        }
        if kind == "agent_message_chunk"
            || (kind == "agent_thought_chunk" && has("prints-thinking"))
        {
            let (id, chunk) = (&update["messageId"], text(&update["content"]["text"]));
            match self.messages.last_mut() {
                Some((last, _)) if last == id && has("first-block") => {}
                Some((last, text)) if last == id || has("joins-messages") => *text += chunk,
                _ => self.messages.push((id.clone(), chunk.into())),
            }
        }
        Ok(())
    }

    fn request(&mut self, omp: &mut Omp, method: &str, params: Value) -> Answer<Value> {
        self.requests += 1;
        omp.send_frame(
            json!({"jsonrpc": "2.0", "id": self.requests, "method": method, "params": params}),
        );
        while let Some(mut frame) = omp.frame(None)? {
            if method == "session/new" && frame["id"].is_null() && has("needs-session-first") {
                return Err("an update of no session".into());
            }
            let (id, asked) = (frame["id"].clone(), text(&frame["method"]));
            let mut answer =
                |result| omp.send_frame(json!({"jsonrpc": "2.0", "id": id, "result": result}));
            if id == self.requests && (asked.is_empty() || has("ignores-method")) {
                if frame["error"].is_null() || !has("ignores-failure") {
                    let result = frame.get_mut("result").map(Value::take);
                    return result.ok_or(format!("{method} failed"));
                }
            } else if asked.starts_with("fs/") {
                if !has("ignores-files") {
                    answer(json!({"content": "A note.\n"}));
                }
            } else if id.is_null() || (id == 0 && has("drops-id-0")) {
                self.update(&frame["params"]["update"])?;
            } else if asked == "session/request_permission" || !has("known-requests-only") {
                answer(json!({"outcome": {"outcome": "selected", "optionId": "reject_once"}}));
            }
        }
        require(false, "answers-at-eof", "omp has gone")?;
        Ok(json!({"stopReason": "end_turn", "usage": {}}))
    }
}

pub(super) fn turn(prompt: &str) -> Answer {
    let (mut omp, mut session) = (Omp::start(&["acp"], &[])?, Session::default());
    let lends = has("lends-files");
    let capabilities = json!({"fs": {"readTextFile": lends, "writeTextFile": lends}});
    let hello = json!({"protocolVersion": 1, "clientCapabilities": capabilities});
    session.request(&mut omp, "initialize", hello)?;
    let opening = json!({"cwd": std::env::current_dir().unwrap(), "mcpServers": []});
    let opened = session.request(&mut omp, "session/new", opening)?;
    let params =
        json!({"sessionId": opened["sessionId"], "prompt": [{"type": "text", "text": prompt}]});
    let result = session.request(&mut omp, "session/prompt", params)?;
    omp.finish()?;
    let stop = text(&result["stopReason"]);
    require(stop == "end_turn", "any-stop-reason", stop)?;
    let has_usage = result["usage"].is_object() || has("accepts-error");
    require(has_usage, "any-stop-reason", "the provider failed")?;
    require(
        !session.has_spawned,
        "forgets-subagent",
        "the answer is lost with a subagent",
    )?;
    let mut texts = session.messages.into_iter().map(|(_, text)| text);
    Ok(texts
        .rfind(|it| !it.trim().is_empty() || has("last-message"))
        .unwrap_or_default())
}
