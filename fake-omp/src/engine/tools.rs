//! Tool calls, and what omp would report of them. No command is ever run.

use std::path::Path;
use std::rc::Rc;

use futures_util::stream::{FuturesUnordered, StreamExt};
use serde_json::{Value, json};

use super::message::{self, Job, merge};
use super::model::Answer;
use super::{Agent, files, task};
use crate::cli::listed;
use crate::scenario::Tool;

const TIMEOUT_SECONDS: u64 = 300;

/// Tools whose calls omp runs alone. Other calls in one reply overlap.
const EXCLUSIVE: &str = "edit eval todo write";

/// One call, as its events name it.
#[derive(Clone)]
pub(super) struct Call {
    pub(super) id: String,
    pub(super) name: String,
    pub(super) args: Value,
}

pub(super) struct Outcome {
    text: String,
    details: Value,
    failed: bool,
    /// An update that omp sends after the result.
    late_update: Option<&'static str>,
}

impl Outcome {
    pub(super) fn ok(text: impl Into<String>, details: Value) -> Self {
        Self {
            text: text.into(),
            details,
            failed: false,
            late_update: None,
        }
    }

    pub(super) fn error(text: impl Into<String>, details: Value) -> Self {
        Self {
            failed: true,
            ..Self::ok(text, details)
        }
    }
}

impl Agent {
    /// Carries out an answer's calls, and returns their result messages as they came.
    pub(super) async fn call_tools(self: &Rc<Self>, answer: &Answer) -> Vec<Value> {
        let cut_off = answer.message["stopReason"] == "length";
        let overlaps = |tool: &Tool| !cut_off && !listed(EXCLUSIVE, &tool.name);
        let mut results = Vec::new();
        for batch in (answer.calls).chunk_by(|(_, a), (_, b)| overlaps(a) && overlaps(b)) {
            let running = batch.iter().map(|(index, tool)| {
                let call = self.start(&answer.message["content"][index], cut_off);
                async move {
                    let outcome = match self.refusal(tool, cut_off) {
                        Some(refusal) => refusal,
                        None => (self.unless_stopped(self.execute(&call, tool)).await)
                            .unwrap_or_else(|_| self.cancelled(&call)),
                    };
                    let now = self.world.clock.now_ms();
                    self.work.borrow_mut().used(&call.name, now);
                    self.report(&call, outcome)
                }
            });
            results.extend(
                FuturesUnordered::from_iter(running)
                    .collect::<Vec<_>>()
                    .await,
            );
        }
        results
    }

    fn start(&self, block: &Value, cut_off: bool) -> Call {
        let [id, name] = ["id", "name"].map(|key| block[key].as_str().unwrap_or_default().into());
        let mut call = Call {
            id,
            name,
            args: block["arguments"].clone(),
        };
        if let Some(args) = call.args.as_object_mut().filter(|_| !cut_off) {
            args.shift_remove("i");
        }
        if call.name == "task" {
            task::fill_defaults(&mut call.args);
        }
        let mut start = call.event("start");
        start["args"] = call.args.clone();
        if let Some(intent) = block.get("intent") {
            start["intent"] = intent.clone();
        }
        self.emit(start);
        call
    }

    fn report(&self, call: &Call, outcome: Outcome) -> Value {
        let result = json!({"content": message::text(&outcome.text), "details": outcome.details});
        let mut end = call.event("end");
        merge(
            &mut end,
            json!({"result": result, "isError": outcome.failed}),
        );
        if outcome.failed && outcome.details.get("exitCode").is_some() {
            end["result"]["isError"] = true.into();
        }
        self.emit(end);
        let mut message =
            json!({"role": "toolResult", "toolCallId": call.id, "toolName": call.name});
        merge(&mut message, result);
        merge(
            &mut message,
            json!({"isError": outcome.failed, "timestamp": self.world.clock.now_ms()}),
        );
        self.announce(&message);
        if let Some(text) = outcome.late_update {
            self.update(call, text, &json!({}));
        }
        message
    }

    pub(super) fn update(&self, call: &Call, text: &str, details: &Value) {
        let mut event = call.event("update");
        let partial = json!({"content": message::text(text), "details": details});
        merge(
            &mut event,
            json!({"args": call.args, "partialResult": partial}),
        );
        self.emit(event);
    }

    fn cancelled(&self, call: &Call) -> Outcome {
        const CANCELLED: &str = "[Command cancelled]\n";
        match call.name.as_str() {
            "bash" if self.world.release.last_bash_update => Outcome {
                late_update: Some(CANCELLED),
                ..Outcome::error("Command aborted", json!({}))
            },
            "bash" => Outcome::error(CANCELLED, json!({})),
            _ => Outcome::error("Operation aborted", json!({})),
        }
    }

    async fn execute(self: &Rc<Self>, call: &Call, tool: &Tool) -> Outcome {
        if call.name == "bash" && call.args["async"] == true {
            return self.bash_in_background(call, tool);
        }
        let began = self.world.clock.now_ms();
        self.take_effect(tool).await;
        let cwd = self.session.borrow().cwd.clone();
        let mut outcome = match call.name.as_str() {
            "bash" => self.bash(call, tool, began),
            "read" => read(call, tool, &cwd, self.has_tool("edit")),
            "write" => self.write(call, tool, &cwd),
            "todo" => self.todos.borrow_mut().apply(&call.args),
            "task" => self.task(call).await,
            "yield" => self.work.borrow_mut().submit(&call.args),
            _ => Outcome::ok(tool.result.clone().unwrap_or_default(), json!({})),
        };
        outcome.failed |= tool.exit_code != 0;
        if let Some(details) = &tool.details {
            outcome.details = details.clone().into();
        }
        outcome
    }

    /// Takes the time and writes the files that the scenario gives for a call.
    async fn take_effect(&self, tool: &Tool) {
        self.world.clock.wait(tool.takes_ms).await;
        for (path, content) in &tool.writes {
            let path = path.as_ref();
            if let Err(error) = files::write(&self.session.borrow().cwd, path, content) {
                self.world
                    .complain(format_args!("cannot write {}: {error}", path.display()));
            }
        }
    }

    fn bash(&self, call: &Call, tool: &Tool, began: u64) -> Outcome {
        if let Some(output) = tool.result.as_ref().filter(|output| !output.is_empty()) {
            self.update(call, output, &json!({}));
        }
        let wall_ms = self.world.clock.since_exact(began);
        let text = command_report(tool, wall_ms);
        let mut details = json!({"timeoutSeconds": timeout(call), "wallTimeMs": wall_ms});
        if tool.exit_code != 0 {
            details["exitCode"] = tool.exit_code.into();
        }
        if self.world.release.last_bash_update {
            self.update(call, &text, &details);
        }
        Outcome::ok(text, details)
    }

    fn bash_in_background(self: &Rc<Self>, call: &Call, tool: &Tool) -> Outcome {
        self.commands_backgrounded.update(|count| count + 1);
        let id = format!("bg_{}", self.commands_backgrounded.get());
        let outcome = Outcome::ok(
            format!("Backgrounded as job {id}"),
            json!({
                "async": {"state": "running", "jobId": id, "type": "bash"},
                "timeoutSeconds": timeout(call),
            }),
        );
        let label = call.args["command"].as_str().unwrap_or_default().into();
        let (agent, tool) = (Rc::clone(self), tool.clone());
        self.background(async move {
            let began = agent.world.clock.now_ms();
            agent.take_effect(&tool).await;
            let duration_ms = agent.world.clock.since(began);
            // The notice has no blank lines.
            let report = command_report(&tool, duration_ms as f64);
            let lines: Vec<_> = report.lines().filter(|line| !line.is_empty()).collect();
            Job {
                id,
                kind: "bash",
                label,
                duration_ms,
                result: lines.join("\n"),
            }
        });
        outcome
    }

    fn write(&self, call: &Call, tool: &Tool, cwd: &Path) -> Outcome {
        let [name, content] =
            ["path", "content"].map(|key| call.args[key].as_str().unwrap_or_default());
        let details = json!({"resolvedPath": cwd.join(name).to_string_lossy()});
        let size = content.len();
        self.update(
            call,
            &format!("Writing {size} bytes to {name}..."),
            &details,
        );
        let text = tool.result.clone().unwrap_or_else(|| {
            format!(
                "{}\nSuccessfully wrote {size} bytes to {name}",
                files::heading(name, content)
            )
        });
        Outcome::ok(text, details)
    }
}

impl Call {
    fn event(&self, step: &str) -> Value {
        json!({"type": format!("tool_execution_{step}"), "toolCallId": self.id, "toolName": self.name})
    }
}

fn timeout(call: &Call) -> u64 {
    call.args["timeout"].as_u64().unwrap_or(TIMEOUT_SECONDS)
}

fn command_report(tool: &Tool, wall_ms: f64) -> String {
    let output = tool.result.as_deref().filter(|output| !output.is_empty());
    let text = format!(
        "{}\n\nWall time: {:.2} seconds",
        output.unwrap_or("(no output)"),
        wall_ms / 1000.0
    );
    match tool.exit_code {
        0 => text,
        code => format!("{text}\n\nCommand exited with code {code}"),
    }
}

/// `result` stands for the file's content. Lines are numbered only if the model can `edit`.
fn read(call: &Call, tool: &Tool, cwd: &Path, numbered: bool) -> Outcome {
    let name = call.args["path"].as_str().unwrap_or_default();
    let on_disk = || files::read(&files::inside(cwd, Path::new(name)).ok()?);
    let Some(content) = tool.result.clone().or_else(on_disk) else {
        return Outcome::error(format!("Path '{name}' not found"), json!({}));
    };
    let shown = content.strip_suffix('\n').unwrap_or(&content);
    let lines = content.lines().count();
    let details = json!({
        "totalLines": lines,
        "displayContent": {"text": shown, "startLine": 1, "lineNumbers": Value::from_iter(1..=lines)},
        "fileSize": content.len(),
        "meta": {"source": {"type": "path", "value": cwd.join(name).to_string_lossy()}},
    });
    Outcome::ok(
        if numbered {
            files::numbered(name, &content)
        } else {
            shown.into()
        },
        details,
    )
}
