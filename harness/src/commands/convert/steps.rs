//! What the client does in RPC or ACP mode.

use fake_omp::shared::release::is_tool_of_omp;
use fake_omp::shared::scenario::RunMode;
use fake_omp::timeline::{Exchange, Form, Item, Prompt, Row, items, main_argument, string};
use serde_json::{Value, json};

use super::calls::{UNFINISHED_MS, was_aborted};
use super::faults::damages_frames;
use super::launch::{RecordedLaunch, event, is_event};
use super::replies::ModelRequest;
use super::runs::{UNSEEN_PROMPT, expectations, prompt};
use super::toml_text::can_hold;
use super::{ScenarioDraft, comment, models, push, remove};

/// The commands that change only the session, and name no file, program or id of an earlier run.
const HARMLESS_COMMANDS: [&str; 14] = [
    "set_thinking_level",
    "set_steering_mode",
    "set_follow_up_mode",
    "set_interrupt_mode",
    "set_auto_compaction",
    "set_auto_retry",
    "set_session_name",
    "set_todos",
    "set_host_tools",
    "set_subagent_subscription",
    "set_event_filter",
    "compact",
    "session/set_mode",
    "session/set_config_option",
];

/// Those that the run's own client sends, or that show in the prompts and replies.
const IMPLIED_COMMANDS: [&str; 15] = [
    "",
    "negotiate_protocol",
    "new_session",
    "prompt",
    "steer",
    "follow_up",
    "abort",
    "abort_and_prompt",
    "set_model",
    "cycle_model",
    "initialize",
    "authenticate",
    "session/new",
    "session/load",
    "session/cancel",
];

/// Whether a call of this name can only reach the client. One of omp's own might be carried out.
pub(super) fn is_host_tool(name: &str) -> bool {
    !name.is_empty() && !is_tool_of_omp(&name.to_lowercase())
}

struct StepWriter<'a, 'b> {
    draft: &'a mut ScenarioDraft,
    launch: &'a RecordedLaunch<'b>,
    is_acp: bool,
    /// omp's frames come whole, so something can be expected of them.
    can_expect: bool,
    steps: Vec<Value>,
    /// The latest prompt: its place among the rows, and among the steps.
    prompt: Option<(usize, usize)>,
    /// Its run has not ended.
    is_busy: bool,
    /// The gate at which the last step leaves a reply.
    held: Option<String>,
    model: Option<String>,
    host_tools: Vec<String>,
}

/// None if the client does nothing that can be played.
pub(super) fn of(
    draft: &mut ScenarioDraft,
    launch: &RecordedLaunch,
    turns: &mut [ModelRequest],
    fault: &Value,
) -> Option<Vec<Value>> {
    let mut client = StepWriter {
        draft,
        launch,
        is_acp: launch.mode() == RunMode::Acp,
        can_expect: !damages_frames(fault),
        steps: Vec::new(),
        prompt: None,
        is_busy: false,
        held: None,
        model: None,
        host_tools: Vec::new(),
    };
    for (place, row) in launch.rows.iter().enumerate() {
        client.follow(row, place, turns);
    }
    client.end_prompt(launch.rows.len(), turns);
    Some(client.steps).filter(|steps| !steps.is_empty())
}

impl StepWriter<'_, '_> {
    fn follow(&mut self, row: &Row, place: usize, turns: &mut [ModelRequest]) {
        let so_far = turns.partition_point(|turn| turn.place <= place);
        match &row.item {
            Item::Prompt(prompt) => self.prompt(prompt, place, turns),
            Item::Reply(_) | Item::Call(_)
                if self.prompt.is_none() || self.is_acp && !self.is_busy =>
            {
                self.begin_prompt(UNSEEN_PROMPT.into(), place, turns);
                self.follow(row, place, turns);
            }
            Item::Reply(reply) if reply.stops_for("aborted") => {
                if let Some(turn) = turns[..so_far]
                    .last_mut()
                    .filter(|turn| turn.place == place)
                {
                    self.hold(turn);
                    self.abort();
                }
            }
            Item::Call(call)
                if self.is_busy && (was_aborted(call) || self.is_cancelled(row, place)) =>
            {
                let calls = turns[..so_far]
                    .last_mut()
                    .into_iter()
                    .flat_map(|it| &mut it.calls);
                for (_, table) in calls
                    .filter(|(it, table)| it.outcome.is_none() && table.get("result").is_some())
                {
                    table["takes_ms"] = UNFINISHED_MS.into();
                }
                let args =
                    main_argument(&call.args).map_or(json!({}), |(key, text)| json!({key: text}));
                self.wait_for(if self.is_acp {
                    json!({"params": {"update": {"sessionUpdate": "tool_call", "rawInput": args}}})
                } else {
                    json!({"type": "tool_execution_start", "toolName": call.name, "args": args})
                });
                self.abort();
            }
            Item::Command(command) => self.command(row, command, place, turns),
            Item::Question(question) => self.question(question, &turns[..so_far]),
            Item::Event(delivery) if delivery.kind == "async-result" && !self.is_busy => {
                let ends = self.launch.rows[..place]
                    .iter()
                    .filter_map(|row| event(row));
                let last = ends.rev().find(|it| it.kind == "agent_end");
                if last.is_some_and(|it| it.body["isTerminal"] == false) {
                    self.wait_for(json!({"type": "agent_end", "isTerminal": true}));
                } else {
                    self.wait_for(
                        json!({"type": "message_end", "message": {"customType": "async-result"}}),
                    );
                    // Any command's step lasts until omp is at rest.
                    self.steps.push(json!({"send": {"type": "get_state"}}));
                }
                self.is_busy = true;
            }
            Item::Event(event) if matches!(&*event.kind, "agent_end" | "prompt_end") => {
                self.is_busy = false
            }
            _ => {}
        }
    }

    /// In ACP, a call that is cancelled gets no result.
    fn is_cancelled(&self, row: &Row, place: usize) -> bool {
        let mut ends = self.launch.rows[place..]
            .iter()
            .filter_map(|row| event(row));
        let end = ends.find(|it| it.kind == "prompt_end");
        matches!(&row.item, Item::Call(call) if call.outcome.is_none())
            && end.is_some_and(|it| it.body["stopReason"] == "cancelled")
    }

    fn prompt(&mut self, given: &Prompt, place: usize, turns: &mut [ModelRequest]) {
        let message = prompt(self.draft, &given.text.kept);
        // A session does not show where a run ends.
        let is_queued = self.is_busy
            && !self.is_acp
            && (given.is_steering || self.launch.timeline.form != Form::Session);
        let kind = if given.is_steering {
            "steer"
        } else {
            "follow_up"
        };
        let step = json!({"send": {"type": kind, "message": message}});
        if !is_queued || !self.interject(step.clone(), place, turns) {
            let wakes =
                given.is_steering && !self.is_busy && self.launch.timeline.form != Form::Session;
            self.begin_prompt(message, place, turns);
            // A run that a steer begins ends in other frames than that of a prompt.
            if let Some(last) = self.steps.last_mut().filter(|_| wakes) {
                *last = step;
                last["until"] = json!([{"type": "agent_end", "isTerminal": true}]);
            }
        }
    }

    /// Has the client take a step while the reply before `place` is held, if its prompt has had one.
    fn interject(&mut self, mut step: Value, place: usize, turns: &mut [ModelRequest]) -> bool {
        let so_far = turns.partition_point(|turn| turn.place < place);
        let is_of_prompt =
            |turn: &&mut ModelRequest| self.prompt.is_some_and(|(row, _)| turn.place >= row);
        let Some(turn) = turns[..so_far].last_mut().filter(is_of_prompt) else {
            return false;
        };
        self.hold(turn);
        let gate = &turn.keys["hold"];
        step["until_held"] = gate.clone();
        let release = self.steps.iter().position(|step| step["release"] == *gate);
        self.steps.insert(release.unwrap_or(self.steps.len()), step);
        true
    }

    fn begin_prompt(&mut self, message: Value, place: usize, turns: &[ModelRequest]) {
        self.end_prompt(place, turns);
        let (earlier, later) = turns.split_at(turns.partition_point(|turn| turn.place < place));
        let next = later.first().and_then(|turn| models::name_of(turn.reply));
        let last = earlier.last().and_then(|turn| models::name_of(turn.reply));
        if let Some(next) = next
            && self
                .model
                .replace(next.into())
                .is_some_and(|chosen| chosen != next)
            && last != Some(next)
        {
            let (provider, id) = next.split_once('/').unwrap_or_default();
            self.steps
                .push(json!({"send": {"type": "set_model", "provider": provider, "modelId": id}}));
        }
        (self.prompt, self.is_busy) = (Some((place, self.steps.len())), true);
        self.steps.push(json!({"prompt": message}));
    }

    /// Lets the latest prompt's run end, and expects what it gave before the row at `end`.
    fn end_prompt(&mut self, end: usize, turns: &[ModelRequest]) {
        self.release();
        let Some((start, first_step)) = self.prompt.take().filter(|_| self.can_expect) else {
            return;
        };
        let [from, to] = [start, end].map(|row| turns.partition_point(|turn| turn.place < row));
        let (rows, mut expect) = (&self.launch.rows[start..end], json!({}));
        let is_one_step = first_step + 1 == self.steps.len();
        if !self.is_acp {
            expectations(&mut expect, &turns[from..to], rows, is_one_step);
        } else if is_one_step {
            let last = turns[from..to].last().filter(|it| it.reply.error.is_none());
            if let Some(last) = last.filter(|it| it.answer().is_some()) {
                expect["answer"] = last.text().into();
            }
            let end = rows
                .iter()
                .filter_map(|row| event(row))
                .rfind(|it| it.kind == "prompt_end");
            if let Some(reason) = end.and_then(|it| it.body["stopReason"].as_str()) {
                expect["stop_reason"] = reason.into();
            }
        }
        if let Some(last) = self.steps.last_mut().filter(|_| expect != json!({})) {
            last["expect"] = expect;
        }
    }

    fn release(&mut self) {
        if let Some(gate) = self.held.take() {
            self.steps.push(json!({"release": gate}));
        }
    }

    /// Has the last step end with this reply held.
    fn hold(&mut self, turn: &mut ModelRequest) {
        if turn.keys.get("hold").is_some() {
            return;
        }
        self.release();
        let gate = format!("run{}-step{}", self.draft.runs.len() + 1, self.steps.len());
        turn.keys["hold"] = gate.as_str().into();
        comment(&mut turn.keys, "The client acts while this reply is held.");
        if let Some(last) = self.steps.last_mut() {
            last["until_held"] = gate.as_str().into();
        }
        self.held = Some(gate);
    }

    fn wait_for(&mut self, frame: Value) {
        self.release();
        if let Some(last) = self.steps.last_mut() {
            push(last, "until", frame);
        }
    }

    fn abort(&mut self) {
        (self.held, self.is_busy) = (None, self.is_acp);
        let command = if self.is_acp {
            json!({"method": "session/cancel"})
        } else {
            json!({"type": "abort"})
        };
        self.steps.push(json!({"send": command}));
    }

    fn command(&mut self, row: &Row, command: &Exchange, place: usize, turns: &mut [ModelRequest]) {
        let (name, request) = (command.name.as_str(), &command.request);
        let has_mark = |wanted: &str| row.marks.iter().any(|mark| mark.name == wanted);
        let has_gone_on = self.launch.rows[place + 1..].iter().any(|row| row.line > 0);
        for (mark, key) in [("no-response", "never"), ("late-reply", "no_id")] {
            if has_mark(mark) && has_gone_on && !self.launch.timeline.wire.is_unfinished {
                let rows = self.launch.rows[..=place].iter();
                let nth = rows
                    .filter(|row| matches!(&row.item, Item::Command(it) if it.name == name))
                    .count();
                return push(
                    &mut self.draft.host,
                    "response",
                    json!({"command": name, "nth": nth, key: true}),
                );
            }
        }
        let mut sent = request.clone();
        if let Some(fields) = sent.as_object_mut() {
            fields
                .retain(|key, value| !matches!(key.as_str(), "id" | "jsonrpc") && !value.is_null());
        }
        sent.get_mut("params")
            .into_iter()
            .for_each(|it| remove(it, "sessionId"));
        let mut step = if has_mark("local-command") {
            self.local_command(request, place)
        } else if name == "bash" && request["command"].is_string() {
            let (data, line) = (&command.response["data"], &request["command"]);
            let code = data["exitCode"].as_u64().unwrap_or(0).min(255);
            if self
                .draft
                .bash
                .iter()
                .all(|known| known["command"] != *line)
            {
                let result = self.draft.text(string(&data["output"]));
                self.draft
                    .bash
                    .push(json!({"command": line, "result": result, "exit_code": code}));
            }
            json!({"send": {"type": "bash", "command": line}})
        } else if HARMLESS_COMMANDS.contains(&name) && can_hold(&sent) {
            self.host_tools.extend(
                items(&sent["tools"])
                    .iter()
                    .map(|it| string(&it["name"]).to_owned()),
            );
            if let Some(model) = sent["params"]["value"]
                .as_str()
                .filter(|it| models::is_plain_name(it))
            {
                self.draft.models.add_named(models::DEFAULT_MODEL);
                self.draft.models.add_named(model);
            }
            json!({"send": sent})
        } else {
            if command.has_failed() {
                self.draft
                    .leave_out(format!("a command {name} that failed"));
            } else if !IMPLIED_COMMANDS.contains(&name) && !name.starts_with("get_") {
                self.draft.leave_out(format!("the command {name}"));
            }
            return;
        };
        if command.has_failed() || name == "compact" {
            step["may_fail"] = true.into();
        }
        let mut later = self.launch.rows[place..].iter();
        let goes_on = |row: &&Row| matches!(row.item, Item::Reply(_)) || is_event(row, "agent_end");
        if !self.is_busy || !later.any(goes_on) {
            self.end_prompt(place, turns);
            self.steps.push(step);
        } else if !self.interject(step.clone(), place, turns)
            && let Some((_, first_step)) = &mut self.prompt
        {
            self.steps.insert(*first_step, step);
            *first_step += 1;
        }
    }

    /// A slash command is played by the fake alone, so that real omp never runs one.
    fn local_command(&mut self, request: &Value, place: usize) -> Value {
        let words = string(&request["message"]).trim_start_matches('/');
        let name = words.split_whitespace().next().unwrap_or("command");
        let mut command = json!({"name": name});
        let is_its = |row: &&&Row| !matches!(row.item, Item::Command(_) | Item::Prompt(_));
        let before = self.launch.rows[..place]
            .last()
            .filter(|_| request.is_null());
        for row in before
            .into_iter()
            .chain(self.launch.rows[place + 1..].iter().take_while(is_its))
        {
            match &row.item {
                Item::Event(event) if event.kind == "command_output" => {
                    command["output"] = self.draft.text(&event.text.kept)
                }
                Item::Question(question) => {
                    let asked = &question.request;
                    let mut dialog =
                        json!({"method": question.name, "title": string(&asked["title"])});
                    match question.name.as_str() {
                        "select" => {
                            dialog["options"] =
                                items(&asked["options"]).iter().map(string).collect()
                        }
                        "confirm" => dialog["message"] = string(&asked["message"]).into(),
                        _ => dialog["method"] = "input".into(),
                    }
                    push(&mut command, "dialog", dialog);
                }
                _ => {}
            }
        }
        if items(&self.draft.host["command"])
            .iter()
            .all(|known| known["name"] != name)
        {
            push(&mut self.draft.host, "command", command);
        }
        json!({"prompt": format!("/{}", if words.trim().is_empty() { name } else { words })})
    }

    fn question(&mut self, question: &Exchange, so_far: &[ModelRequest]) {
        let (asked, answer) = (&question.request, &question.response);
        let calls = || {
            so_far
                .last()
                .into_iter()
                .flat_map(|turn| &turn.calls)
                .map(|(call, _)| *call)
        };
        let outcome = |name: &str| {
            calls()
                .find(|it| it.name == name)
                .and_then(|it| it.outcome.as_ref())
        };
        let mut given = answer.clone();
        if let Some(fields) = given.as_object_mut() {
            fields.retain(|key, value| !matches!(key.as_str(), "id" | "type") && can_hold(value));
        }
        let (key, value) = match question.name.as_str() {
            "session/request_permission" => (
                "approve",
                string(&answer["result"]["outcome"]["optionId"])
                    .starts_with("allow")
                    .into(),
            ),
            method if self.is_acp => {
                return self.draft.leave_out(format!(
                    "omp's requests of {method}; their calls are staged"
                ));
            }
            "select" if asked["options"] == json!(["Approve", "Deny"]) => {
                let title = string(&asked["title"]).lines().next().unwrap_or_default();
                let Some(call) = calls().find(|call| title.ends_with(&format!(" {}", call.name)))
                else {
                    return self.draft.leave_out("a request for approval");
                };
                self.draft.settings["approval"][&call.name] = "prompt".into();
                let was_denied = outcome(&call.name)
                    .is_some_and(|it| it.has_failed && it.text.kept.contains("denied"));
                (
                    "approve",
                    answer["value"]
                        .as_str()
                        .map_or(answer.is_null() && !was_denied, |it| it == "Approve")
                        .into(),
                )
            }
            "host_tool_call" if is_host_tool(string(&asked["toolName"])) => {
                let name = string(&asked["toolName"]);
                self.offer_tool(name);
                let seen = outcome(name).or(outcome("write"));
                let text = self.draft.text(seen.map_or("", |it| &it.text.kept));
                let mut result = json!({"result": {"content": [{"type": "text", "text": text}]}});
                if seen.is_some_and(|it| it.has_failed) {
                    result["isError"] = true.into();
                }
                ("answer", if given.is_null() { result } else { given })
            }
            "select"
                if given.is_null()
                    && let Some(chosen) =
                        outcome("ask").and_then(|it| it.details["selectedOptions"].get(0)) =>
            {
                ("answer", json!({"value": string(chosen)}))
            }
            _ if given.as_object().is_some_and(|it| !it.is_empty())
                && (!self.is_busy || outcome("ask").is_some()) =>
            {
                ("answer", given)
            }
            name => {
                return self
                    .draft
                    .leave_out(format!("omp's question {name}, or its answer"));
            }
        };
        self.answer(key, value, asked);
    }

    /// A step has one answer for all its questions, so another answer needs a step of its own.
    fn answer(&mut self, key: &str, value: Value, asked: &Value) {
        self.release();
        let Some(last) = self.steps.last_mut() else {
            return;
        };
        match last.get("approve").or(last.get("answer")) {
            None => last[key] = value,
            Some(earlier) if *earlier == value => {}
            Some(_) if self.is_acp => comment(
                last,
                "The client answered a later request of this prompt otherwise.",
            ),
            Some(_) => {
                let keys = ["type", "title", "toolName", "arguments"].into_iter();
                let known = keys
                    .filter(|key| can_hold(&asked[key]))
                    .map(|key| (key, asked[key].clone()));
                push(last, "until", known.collect::<Value>());
                self.steps.push(json!({key: value}));
            }
        }
    }

    /// A capture of stdout alone does not have the command that gave omp the tool.
    fn offer_tool(&mut self, name: &str) {
        if self.host_tools.iter().any(|known| known == name) {
            return;
        }
        self.host_tools.push(name.into());
        let tool = json!({"name": name, "description": name, "parameters": {"type": "object"}});
        match self
            .steps
            .iter_mut()
            .find(|it| it["send"]["type"] == "set_host_tools")
        {
            Some(step) => push(&mut step["send"], "tools", tool),
            None => {
                self.steps.insert(
                    0,
                    json!({"send": {"type": "set_host_tools", "tools": [tool]}}),
                );
                self.prompt.iter_mut().for_each(|(_, step)| *step += 1);
            }
        }
    }
}
