//! Tool calls, and what omp would report of them. No command is ever run.

mod access;
mod bash;
mod execution;
mod read_write;
mod task;
mod todo;
mod wait;

use std::cell::Cell;
use std::rc::Rc;

use futures_util::future::{FutureExt, maybe_done, ready};
use futures_util::stream::{FuturesUnordered, StreamExt};

use access::Admission;
pub(crate) use access::check_tools_flag;
pub(crate) use todo::Todos;

use super::Agent;
use super::request::Answer;
use crate::omp::event::{CallName, CallResult, Event};
use crate::omp::message::{Assistant, Message, ToolCall, ToolOutput, ToolResult};
use crate::omp::session::Record;
use crate::shared::json::{Object, object};
use crate::shared::release::{EARLY_START_ENTRIES, FILLS_IN_AGENT};
use crate::shared::scenario::Tool;
use crate::shared::words::listed;

/// Tools whose calls omp runs alone. Other calls in one reply overlap.
const EXCLUSIVE: &str = "edit eval todo write";

/// How much of a command or a path the transcript's note of a call has.
const NOTED_CHARS: usize = 200;

/// One call, as its tool is given it.
#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) args: Object,
}

/// How a call ended.
pub(crate) struct Outcome {
    output: ToolOutput,
    failed: bool,
    /// The tool ran, and its own result says that it failed.
    reports_failure: bool,
    /// It tells the model nothing.
    useless: bool,
    /// An update that omp sends after the result.
    late_update: Option<&'static str>,
}

impl Outcome {
    pub(crate) fn ok(text: impl Into<String>, details: Object) -> Self {
        Self::of(ToolOutput::new(text, details))
    }

    pub(crate) fn of(output: ToolOutput) -> Self {
        Self {
            output,
            failed: false,
            reports_failure: false,
            useless: false,
            late_update: None,
        }
    }

    pub(crate) fn error(text: impl Into<String>, details: Object) -> Self {
        Self {
            failed: true,
            ..Self::ok(text, details)
        }
    }

    /// A result as a client gave it, which may itself say that it is a failure.
    pub(crate) fn given(output: ToolOutput, failed: bool) -> Self {
        Self {
            output,
            failed,
            reports_failure: failed,
            ..Self::ok("", object! {})
        }
    }

    fn reported_error(text: impl Into<String>, details: Object) -> Self {
        Self {
            reports_failure: true,
            ..Self::error(text, details)
        }
    }
}

impl Call {
    fn named(&self) -> CallName<'_> {
        CallName {
            tool_call_id: &self.id,
            tool_name: &self.name,
        }
    }
}

impl Agent {
    /// Carries out an answer's calls, and returns their result messages as they came.
    pub(super) async fn call_tools(self: &Rc<Self>, answer: &Answer) -> Vec<Message> {
        if answer.message.skips_its_calls() {
            return self.skip_calls(&answer.message);
        }
        let overlaps = |tool: &Tool| !listed(EXCLUSIVE, &tool.name) || !self.has_tool(&tool.name);
        let calls = Vec::from_iter(answer.message.calls().zip(&answer.tools));
        let mut results = Vec::new();
        let batches = Vec::from_iter(calls.chunk_by(|(_, a), (_, b)| overlaps(a) && overlaps(b)));
        let is_early = self.world.release.has(EARLY_START_ENTRIES);
        // A call that runs alone takes longer to start than the report of a fallback does to go out.
        if answer.tools.first().is_some_and(|first| !overlaps(first)) {
            self.report_fallback();
        }
        for (place, batch) in batches.iter().enumerate() {
            let unfinished = &Cell::new(batch.len());
            let following = batches.get(place + 1).copied().unwrap_or_default();
            let batch = Vec::from_iter(
                (batch.iter()).map(|&(block, tool)| (self.call_of(block), block, tool)),
            );
            let running = batch.iter().map(|(call, block, tool)| {
                // omp's questions overtake its events on their way out.
                let admission = self.admit(call, tool);
                let mut outcome = Box::pin(maybe_done(self.attempt(call, tool, admission)));
                if self.frontend.asks_before_start(call) {
                    outcome.as_mut().now_or_never();
                }
                if place == 0 || !is_early {
                    self.record_start(block);
                }
                self.emit(Event::ToolExecutionStart {
                    call: call.named(),
                    args: &call.args,
                    intent: &block.intent,
                });
                async move {
                    outcome.as_mut().await;
                    if unfinished.replace(unfinished.get() - 1) == 1 && is_early {
                        following
                            .iter()
                            .for_each(|(next, _)| self.record_start(next));
                    }
                    let outcome = outcome.as_mut().take_output();
                    self.report(call, outcome.expect("it has been awaited"))
                }
            });
            let running = FuturesUnordered::from_iter(running);
            self.report_fallback();
            results.extend(running.collect::<Vec<_>>().await);
        }
        results
    }

    /// Answers each call of a reply that was cut off or has failed.
    fn skip_calls(&self, answer: &Assistant) -> Vec<Message> {
        let error = answer.error_message();
        let (source, text) = match error {
            None => ("assistant_stop_length", "the reply stopped for `length`."),
            Some(error) => ("assistant_stop_error", error),
        };
        let skip = |block: &ToolCall| {
            let call = Call {
                args: block.arguments.clone(),
                ..self.call_of(block)
            };
            if !self.world.release.has(EARLY_START_ENTRIES) {
                self.record_start(block);
            }
            self.emit(Event::ToolExecutionStart {
                call: call.named(),
                args: &call.args,
                intent: &block.intent,
            });
            if error.is_none() {
                self.report_fallback();
            }
            let details = object! {"__synthetic": true, "source": source, "executed": false, "upstreamError": error};
            self.report(
                &call,
                Outcome::error(format!("Tool call was not executed: {text}"), details),
            )
        };
        answer.calls().map(skip).collect()
    }

    /// omp notes the start of each call, so that it can tell after a crash what was running.
    pub(super) fn record_start(&self, call: &ToolCall) {
        let shown = |key: &str| {
            let text = call.arguments[key]
                .as_str()
                .filter(|text| !text.is_empty())?;
            Some(match text.char_indices().nth(NOTED_CHARS) {
                Some((end, _)) => format!("{}…", &text[..end]),
                None => text.into(),
            })
        };
        let args = object! {"command": shown("command"), "path": shown("path")};
        let data = object! {
            "toolCallId": &call.id,
            "toolName": &call.name,
            "startedAt": self.world.clock.peek_iso(),
            "args": (args.iter().len() > 0).then(|| args.clone()),
            "intent": &call.intent,
        };
        if !self.left.get() {
            (self.session.borrow_mut())
                .append(&self.world, &Record::Custom("tool_execution_start", data));
        }
    }

    fn call_of(&self, block: &ToolCall) -> Call {
        let mut call = Call {
            id: block.id.clone(),
            name: block.name.clone(),
            args: block.arguments.clone(),
        };
        call.args.remove("i");
        if call.name == "task" && self.has_tool("task") && self.world.release.has(FILLS_IN_AGENT) {
            task::fill_defaults(&mut call.args);
        }
        call
    }

    async fn attempt(self: &Rc<Self>, call: &Call, tool: &Tool, gate: Admission<'_>) -> Outcome {
        let gate = match self.id.is_none() && self.frontend.abort_waits_for_approval() {
            true => Box::pin(ready(gate.await)),
            false => gate,
        };
        let attempt = async {
            if let Err(refusal) = gate.await {
                return refusal;
            }
            self.execute(call, tool).await
        };
        (self.unless_interrupted(attempt).await).unwrap_or_else(|_| {
            match self.frontend.aborted(call) {
                Some(thrown) => Outcome::error(thrown, object! {}),
                None if call.name == "bash" => self.cancelled_command(),
                None => Outcome::error("Operation aborted", object! {}),
            }
        })
    }

    fn report(&self, call: &Call, outcome: Outcome) -> Message {
        let output = outcome.output;
        self.emit(Event::ToolExecutionEnd {
            call: call.named(),
            result: CallResult {
                is_error: outcome.reports_failure
                    || (outcome.failed && !output.details["exitCode"].is_undefined()),
                output: &output,
                useless: outcome.useless,
            },
            is_error: outcome.failed,
        });
        let result = Rc::new(ToolResult {
            tool_call_id: call.id.clone(),
            tool_name: call.name.clone(),
            output,
            is_error: outcome.failed,
            useless: outcome.useless,
            timestamp: self.world.clock.now_ms(),
        });
        let message = Message::ToolResult(Rc::clone(&result));
        self.announce(&message);
        self.follow_todos(&result);
        if let Some(text) = outcome.late_update {
            self.update(call, text, object! {});
        }
        message
    }

    /// Reports what a call has to show so far.
    fn update(&self, call: &Call, text: &str, details: Object) {
        self.progress(call, &ToolOutput::new(text, details));
    }

    fn progress(&self, call: &Call, output: &ToolOutput) {
        self.emit(Event::ToolExecutionUpdate {
            call: call.named(),
            args: &call.args,
            partial_result: output,
        });
    }
}
