//! What the model replies, to the main agent and to its children.

use fake_omp::shared::scenario::Api;
use serde_json::{Value, json};

use super::dice::Dice;
use super::setup::{CLOSING_PROMPT, DrawnSetup};
use super::{RunMode, calls, words};

const TODOS: [&str; 3] = ["Feed quokka", "Brush tapir", "Weigh marzipan"];

/// Tools whose calls omp runs alone. Two other calls side by side would race.
const EXCLUSIVE: [&str; 2] = ["write", "todo"];

pub(super) struct Author<'a> {
    pub(super) dice: &'a mut Dice,
    pub(super) setup: &'a DrawnSetup,
    /// The client queues messages. What omp does with those that a failed or aborted run leaves
    /// behind races with its report of that run, so such a conversation has neither.
    pub(super) has_queues: bool,
    /// In every name, since conversations may share a process and a folder.
    seed: u32,
    names: usize,
    /// The scenario's `child` tables.
    pub(super) children: Vec<Value>,
    /// The gates at which the main agent's replies are held. Each one's name is the last text before it.
    pub(super) gates: Vec<String>,
}

impl<'a> Author<'a> {
    pub(super) fn new(dice: &'a mut Dice, setup: &'a DrawnSetup, seed: u32) -> Self {
        Self {
            has_queues: setup.mode == RunMode::Rpc && dice.one_in(3),
            dice,
            setup,
            seed,
            names: 0,
            children: Vec::new(),
            gates: Vec::new(),
        }
    }

    pub(super) fn replies(&mut self, prompts: &[String]) -> Vec<Value> {
        let mut replies = Vec::new();
        for _ in prompts {
            for _ in 0..self.dice.within(0..=3) {
                let reply = if self.dice.one_in(4) && !self.has_queues {
                    self.mishap()
                } else {
                    self.work()
                };
                replies.push(self.finished(reply));
            }
            let reply = if self.dice.one_in(5) && !self.has_queues {
                self.mishap()
            } else {
                self.answer()
            };
            replies.push(self.finished(reply));
        }
        if self.dice.one_in(4) {
            let prompt = self.dice.pick(prompts);
            let mut reply = self.answer();
            reply["when"] = prompt
                .split(' ')
                .find(|word| word.starts_with("Ocelot"))
                .into();
            replies.insert(0, reply);
        }
        replies.push(json!({"text": words::line(self.dice), "repeat": true}));
        replies
    }

    /// The reply to [`CLOSING_PROMPT`], which decides how print mode exits.
    pub(super) fn closing_reply(&mut self) -> Value {
        let mut reply = json!({"text": words::line(self.dice)});
        match self.dice.within(1..=8) {
            _ if self.setup.falls_back() => {}
            1 => reply = json!({"error": {"status": 401, "message": "Quokka forbids."}}),
            2 => reply["finish"] = "length".into(),
            _ => {}
        }
        reply["when"] = CLOSING_PROMPT.into();
        reply["repeat"] = true.into();
        reply
    }

    fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}x{}", self.seed, self.names)
    }

    /// Adds what any reply may have: its usage, a second use, or a gate.
    fn finished(&mut self, mut reply: Value) -> Value {
        if reply.get("error").is_some() {
            return reply;
        }
        if self.dice.one_in(2) {
            let [read, written, reasoning] = [9000, 900, 2].map(|most| {
                let tokens = self.dice.within(1..=most);
                if self.dice.one_in(2) { tokens } else { 0 }
            });
            reply["usage"] = json!({
                "input": self.dice.within(1..=5000), "output": self.dice.within(2..=900),
                "cache_read": read, "cache_write": written, "reasoning": reasoning,
            });
        }
        let is_whole = reply.get("cut").is_none();
        let blocks = reply.get_mut("blocks").and_then(Value::as_array_mut);
        let Some(blocks) = blocks.filter(|_| is_whole) else {
            return reply;
        };
        let is_call = |block: &Value| block.get("tool").is_some();
        // A tag that is left open would swallow the text by which the client knows of the gate.
        let leaves_a_tag_open = Value::from(blocks.clone())
            .to_string()
            .contains(words::OPEN_TAG);
        if self.setup.mode == RunMode::Rpc && self.dice.one_in(4) && !leaves_a_tag_open {
            let gate = self.name("gate");
            let place = blocks.iter().position(is_call).unwrap_or(blocks.len());
            blocks.insert(place, json!({"text": gate}));
            reply["hold"] = gate.as_str().into();
            self.gates.push(gate);
        } else if !blocks.iter().any(|block| block["tool"]["name"] == "task")
            && self.dice.one_in(12)
        {
            reply["repeat"] = 2.into();
        }
        reply
    }

    fn text(&mut self) -> Value {
        let mut block = json!({"text": words::deltas(self.dice, true)});
        if self.setup.api == Api::OpenaiResponses && self.dice.one_in(2) {
            block["phase"] = self.dice.pick(&["commentary", "final_answer"]).into();
        }
        block
    }

    fn thinking(&mut self) -> Value {
        let mut block = json!({"thinking": words::deltas(self.dice, false)});
        if self.setup.api != Api::OpenaiCompletions && self.dice.one_in(2) {
            block["signature"] = "cXVva2th".into();
        }
        block
    }

    /// Up to `most` blocks of text and thinking.
    fn prose(&mut self, most: usize) -> Vec<Value> {
        let count = self.dice.within(0..=most);
        let block = |_| {
            if self.dice.one_in(3) {
                self.thinking()
            } else {
                self.text()
            }
        };
        (0..count).map(block).collect()
    }

    fn answer(&mut self) -> Value {
        let mut blocks = self.prose(2);
        blocks.push(self.text());
        json!({"blocks": blocks})
    }

    /// A reply that calls tools.
    fn work(&mut self) -> Value {
        let mut blocks = self.prose(2);
        if self.dice.one_in(3) {
            let (name, args) = calls::draw(self.dice);
            // Steering sends a command to the background, unless that ends first.
            if name != "bash" || !self.has_queues {
                blocks.push(json!({"tool": self.call(name, args)}));
                return json!({"blocks": blocks});
            }
        }
        let mut overlaps = false;
        let count = self.dice.pick(&[1, 1, 1, 2, 3]);
        // A tool that is not there keeps no others apart.
        let has_all_tools = !self.setup.flags.contains(&"--tools");
        for _ in 0..if has_all_tools { count } else { 1 } {
            let call = if overlaps || self.dice.one_in(3) {
                self.exclusive_call()
            } else {
                self.shared_call()
            };
            // ACP's `plan` would race with the start of the next call.
            let is_last = self.setup.mode == RunMode::Acp && call["name"] == "todo";
            overlaps = !EXCLUSIVE.iter().any(|name| call["name"] == *name);
            blocks.push(json!({"tool": call}));
            if is_last {
                break;
            }
        }
        if self.dice.one_in(8) {
            blocks.push(self.text());
        }
        let mut reply = json!({"blocks": blocks});
        if self.dice.one_in(10) {
            reply["finish"] = "stop".into();
        }
        reply
    }

    /// A reply that is empty, broken or no reply at all.
    fn mishap(&mut self) -> Value {
        match self.dice.within(1..=12) {
            1 => json!({"text": self.dice.pick(&["", " \n"])}),
            2 => json!({"blocks": [self.thinking()]}),
            3 => json!({"text": words::line(self.dice), "finish": "tool_calls"}),
            4 => {
                let call = json!({"name": "bash", "raw_args": r#"{"i":"Peering","command":"ec"#});
                json!({"tool": call, "finish": "length"})
            }
            5 | 6 => {
                let mut reply = self.any_reply();
                reply["finish"] = self.dice.pick(&["length", "content_filter"]).into();
                reply
            }
            7 => {
                let mut reply = self.any_reply();
                reply["cut"] = "eof".into();
                reply
            }
            8 => {
                // A reset waits until omp has printed the last delta, which text mode never does.
                let cut = if self.setup.is_text { "eof" } else { "reset" };
                let kind = self.dice.pick(&["text", "thinking", "thinking"]);
                json!({kind: words::line(self.dice), "cut": cut})
            }
            _ => json!({"error": self.error()}),
        }
    }

    fn any_reply(&mut self) -> Value {
        if self.dice.one_in(3) {
            json!({"blocks": [{"tool": self.command()}]})
        } else {
            self.answer()
        }
    }

    fn error(&mut self) -> Value {
        // On Anthropic's API omp spends a minute on silent retries. After a 500 it leaves a
        // fallback by the clock.
        let may_be_passing =
            !self.setup.may_use(Api::AnthropicMessages) && !self.setup.falls_back();
        match self.dice.within(1..=8) {
            1..=4 if may_be_passing => {
                json!({"status": 500, "message": "The server had an error.", "type": "server_error"})
            }
            1 => json!({"status": 429, "message": "Rate limit reached", "retry_after": 3600}),
            2 | 5 => json!({
                "status": 400, "code": "context_length_exceeded", "type": "invalid_request_error",
                "message": "This model's maximum context length is 128000 tokens, not 135000.",
            }),
            3 | 6 => json!({"status": self.dice.pick(&[401, 403]), "message": "Quokka forbids."}),
            _ => {
                json!({"status": self.dice.pick(&[404, 422]), "message": "Tapir unheard.", "code": "tapir"})
            }
        }
    }

    fn call(&mut self, name: &str, args: Value) -> Value {
        let mut all = json!({});
        if !self.dice.one_in(6) {
            all["i"] = self
                .dice
                .pick(&["Peering", "Peering at quokka.", " 確認 "])
                .into();
        }
        for (key, value) in args.as_object().into_iter().flatten() {
            all[key] = value.clone();
        }
        json!({"name": name, "args": all})
    }

    fn command(&mut self) -> Value {
        let (line, code) = (words::line(self.dice), self.dice.pick(&[0, 0, 0, 1, 3]));
        let (command, output) = if self.dice.one_in(4) {
            (format!("(exit {code})"), String::new())
        } else {
            (format!("echo '{line}'; (exit {code})"), line + "\n")
        };
        let mut args = json!({"command": command});
        if self.dice.one_in(5) {
            args["timeout"] = self.dice.within(60..=600).into();
        }
        let mut call = self.call("bash", args);
        call["result"] = output.into();
        call["exit_code"] = code.into();
        call
    }

    fn shared_call(&mut self) -> Value {
        match self.dice.within(1..=10) {
            1 | 2 => self.call("read", json!({"path": words::NOTES.0})),
            3 => self.call("read", json!({"path": "tapir.txt"})),
            4 => self.call("teleport", json!({"to": "Zanzibar"})),
            5 | 6 => self.task(),
            // Steering sends a command to the background, unless that ends first.
            _ if self.has_queues => self.call("read", json!({"path": words::NOTES.0})),
            _ => self.command(),
        }
    }

    fn exclusive_call(&mut self) -> Value {
        if self.dice.one_in(2) {
            let (path, content) = (self.name("den") + ".txt", words::line(self.dice) + "\n");
            let mut call = self.call("write", json!({"path": path, "content": content}));
            call["writes"] = json!({path: content});
            return call;
        }
        let task = self.dice.pick(&TODOS);
        let args = match self.dice.within(1..=8) {
            1..=3 => {
                let items = &TODOS[..self.dice.within(1..=3)];
                json!({"op": "init", "list": [{"phase": "Menagerie", "items": items}]})
            }
            4 => json!({"op": "append", "phase": "Aviary", "items": [task]}),
            5 => json!({"op": self.dice.pick(&["view", "done", "rm"])}),
            _ => json!({"op": self.dice.pick(&["start", "done", "drop", "block"]), "task": task}),
        };
        self.call("todo", args)
    }

    fn task(&mut self) -> Value {
        let tasks = (0..self.dice.pick(&[1, 1, 2]))
            .map(|_| self.child())
            .collect::<Vec<_>>();
        let context = words::line(self.dice);
        self.call("task", json!({"context": context, "tasks": tasks}))
    }

    /// Writes a child's replies, and gives its task.
    fn child(&mut self) -> Value {
        let name = self.name("Cub");
        let mut replies = Vec::new();
        for _ in 0..self.dice.within(0..=2) {
            let mut blocks = self.prose(1);
            blocks.push(if self.dice.one_in(3) {
                self.text()
            } else {
                json!({"tool": self.command()})
            });
            replies.push(json!({"blocks": blocks}));
        }
        let said = words::line(self.dice);
        let mut last = match self.dice.within(1..=8) {
            1 => json!({"text": said}),
            2 => json!({"tool": {"name": "yield", "args": {"error": said}}}),
            3 => json!({"error": {"status": 401, "message": "Quokka forbids."}}),
            _ => json!({"tool": {"name": "yield", "args": {"data": {"said": said}}}}),
        };
        last["repeat"] = true.into();
        replies.push(last);
        if self.setup.has_background() {
            // It would race with its parent, so it waits at a gate of its own name.
            let call = self.command();
            replies.insert(0, json!({"tool": call, "hold": name}));
        }
        self.children.push(json!({"name": name, "reply": replies}));
        json!({"name": name, "task": format!("Groom {name}.")})
    }
}
