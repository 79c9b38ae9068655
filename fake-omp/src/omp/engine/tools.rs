//! Tool calls, and what omp would report of them. No command is ever run.
//!
//! Each tool is a file with one [`ToolSpec`], which the table in `spec` lists. Other code asks that
//! row, and never spells a tool's name.

mod access;
mod arguments;
mod ask;
mod bash;
mod blocks;
mod danger;
mod edit;
mod eval;
mod execution;
mod glob;
mod grep;
mod history;
mod offer;
mod others;
mod read;
mod search;
mod spec;
mod target;
mod task;
mod todo;
mod wait;
mod walk;
mod write;
mod r#yield;

use std::cell::Cell;
use std::pin::pin;
use std::rc::Rc;

use futures_util::future::{FutureExt, maybe_done, ready};
use futures_util::stream::{FuturesUnordered, StreamExt};

use access::Admission;
pub(crate) use access::{approval_reason, check_tools_flag};
pub(crate) use arguments::{Owner, check as check_arguments};
use execution::Execution;
pub(crate) use history::FileHistory;
pub(crate) use offer::is_offered_to_main;
pub(crate) use read::split_selector;
pub(crate) use spec::{AcpGate, AcpKind, ToolSpec};
pub(crate) use task::{TASK, saved_usage_of_children};
pub(crate) use todo::{TODO, Todos};
pub(crate) use write::{WRITE, written_size};
pub(super) use r#yield::{YIELD, nested_yield};
pub(crate) use {bash::BASH, edit::EDIT, eval::EVAL, read::READ};

use super::request::Answer;
use super::{Agent, Interruption};
use crate::omp::event::{CallName, CallResult, Event};
use crate::omp::message::{Assistant, Message, ToolCall, ToolOutput, ToolResult};
use crate::omp::session::Record;
use crate::shared::files::MAX_OUTPUT_BYTES;
use crate::shared::json::{Object, object};
use crate::shared::release::EARLY_START_ENTRIES;
use crate::shared::scenario::Tool;

/// How much of a command or a path the transcript's note of a call has.
const NOTED_CHARS: usize = 200;

/// omp cuts a longer line of a file or of a command's output.
const MAX_LINE_UNITS: usize = 768;

/// Why a call has no result.
pub(crate) enum NoResult {
    /// omp fails it with this error.
    Thrown(String),
    /// The fake does not model this.
    Unplayed(String),
}

type Played = Result<Outcome, NoResult>;

impl NoResult {
    fn too_long(it: Execution<'_>) -> Self {
        let tool = &it.call.name;
        Self::Unplayed(format!(
            "how omp cuts a result of `{tool}` that has over 50 KiB"
        ))
    }
}

/// One call, as its tool is given it.
#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) args: Object,
    pub(crate) spec: &'static ToolSpec,
}

/// How a call ended.
pub(crate) struct Outcome {
    pub(crate) output: ToolOutput,
    pub(crate) failed: bool,
    /// The tool ran, and its own result says that it failed.
    reports_failure: bool,
    /// The result tells the model nothing.
    useless: bool,
    /// An update that omp sends after the result.
    late_update: Option<&'static str>,
    /// The work goes on as a job, which writes the scenario's files when it ends.
    is_background: bool,
}

impl Outcome {
    /// A result that itself says whether it is a failure.
    pub(crate) fn new(output: ToolOutput, failed: bool) -> Self {
        Self {
            output,
            failed,
            reports_failure: failed,
            useless: false,
            late_update: None,
            is_background: false,
        }
    }

    pub(crate) fn ok(text: impl Into<String>, details: Object) -> Self {
        Self::new(ToolOutput::new(text, details), false)
    }

    /// A result that tells the model nothing.
    fn useless(text: impl Into<String>, details: Object) -> Self {
        Self {
            useless: true,
            ..Self::ok(text, details)
        }
    }

    fn within_limit(it: Execution<'_>, text: String, details: Object) -> Played {
        if text.len() > MAX_OUTPUT_BYTES {
            return Err(NoResult::too_long(it));
        }
        Ok(Self::ok(text, details))
    }

    /// An error of the agent's loop, for a call that never reaches its tool.
    fn rejected(text: String) -> Self {
        Self::error(&text, object! {"isError": true, "error": &text})
    }

    /// An error that the tool threw.
    pub(crate) fn thrown(text: impl Into<String>) -> Self {
        Self::error(text, object! {})
    }

    fn error(text: impl Into<String>, details: Object) -> Self {
        Self {
            failed: true,
            ..Self::ok(text, details)
        }
    }
}

impl Call {
    fn new(block: &ToolCall) -> Self {
        Self {
            id: block.id.clone(),
            name: block.name.clone(),
            args: block.arguments.clone(),
            spec: ToolSpec::of(&block.name),
        }
    }

    /// The call without its intent, and with its arguments checked. They stay as given if that fails.
    fn validated(agent: &Agent, block: &ToolCall) -> (Self, Result<(), NoResult>) {
        let mut call = Self::new(block);
        call.args.remove("i");
        if agent.out.has_host_tool(&call.name) {
            call.spec = &spec::OF_OTHERS;
        }
        let checked = offer::checked_arguments(agent, &call).map(|args| call.args = args);
        (call, checked)
    }

    /// An argument that is a string, or else the empty string.
    pub(crate) fn text(&self, key: &str) -> &str {
        self.args[key].as_str().unwrap_or_default()
    }

    fn report_start(&self, agent: &Agent, block: &ToolCall) {
        agent.out.emit(Event::ToolExecutionStart {
            call: self.named(),
            args: &self.args,
            intent: &block.intent,
        });
    }

    fn update(&self, agent: &Agent, text: &str, details: Object) {
        self.report_output(agent, &ToolOutput::new(text, details));
    }

    /// Reports what the call has to show so far.
    fn report_output(&self, agent: &Agent, output: &ToolOutput) {
        agent.out.emit(Event::ToolExecutionUpdate {
            call: self.named(),
            args: &self.args,
            partial_result: output,
        });
    }

    fn named(&self) -> CallName<'_> {
        CallName {
            tool_call_id: &self.id,
            tool_name: &self.name,
        }
    }
}

/// Carries out an answer's calls, and returns their result messages as they came.
pub(super) async fn call_tools(agent: &Rc<Agent>, answer: &Answer) -> Vec<Message> {
    if answer.message.skips_its_calls() {
        return skip_calls(agent, &answer.message);
    }
    let overlaps =
        |tool: &Tool| !ToolSpec::of(&tool.name).runs_alone || !agent.has_tool(&tool.name);
    let calls: Vec<_> = answer.message.calls().zip(&answer.tools).collect();
    let mut results = Vec::new();
    let batches = calls.chunk_by(|(_, a), (_, b)| overlaps(a) && overlaps(b));
    let batches: Vec<_> = batches.collect();
    let is_early = agent.world.release.has(EARLY_START_ENTRIES);
    // `retry_fallback_succeeded` precedes the start of a call that runs alone, and follows any other.
    if answer.tools.first().is_some_and(|first| !overlaps(first)) {
        agent.models.report_fallback();
    }
    for (place, batch) in batches.iter().enumerate() {
        let unfinished = &Cell::new(batch.len());
        let following = batches.get(place + 1).copied().unwrap_or_default();
        let validate = |&(block, _): &(_, _)| Call::validated(agent, block);
        let (calls, verdicts): (Vec<_>, Vec<_>) = batch.iter().map(validate).unzip();
        let checked = calls.iter().zip(verdicts).zip(*batch);
        let running = checked.map(|((call, verdict), &(block, tool))| {
            // A request to the client goes out before `tool_execution_start`.
            let (admission, is_rejected) = access::admit(agent, call, tool, verdict);
            let mut outcome = Box::pin(maybe_done(attempt(agent, call, tool, admission)));
            let host = agent.out.frontend.host();
            // A call that never reaches its tool has ended before the next one starts.
            let ends_at_once = is_rejected && batch.len() > 1;
            if ends_at_once
                || call.spec.asks_before_start
                || host.is_some_and(|host| host.is_asked_before_start(call))
            {
                outcome.as_mut().now_or_never();
            }
            if place == 0 || !is_early {
                record_start_with(agent, block, &call.args);
            }
            call.report_start(agent, block);
            let ended = ends_at_once
                .then(|| outcome.as_mut().take_output())
                .flatten();
            results.extend(ended.map(|outcome| report(agent, call, outcome)));
            async move {
                if !ends_at_once {
                    outcome.as_mut().await;
                }
                if unfinished.replace(unfinished.get() - 1) == 1 && is_early {
                    for (next, _) in following {
                        record_start(agent, next);
                    }
                }
                let outcome = outcome.as_mut().take_output();
                outcome.map(|outcome| report(agent, call, outcome))
            }
        });
        let running: FuturesUnordered<_> = running.collect();
        agent.models.report_fallback();
        results.extend(running.collect::<Vec<_>>().await.into_iter().flatten());
    }
    results
}

/// Answers each call of a reply that was cut off or has failed.
fn skip_calls(agent: &Agent, answer: &Assistant) -> Vec<Message> {
    let error = answer.error_message();
    let (source, text) = match error {
        None => ("assistant_stop_length", "the reply stopped for `length`."),
        Some(error) => ("assistant_stop_error", error),
    };
    let skip = |block: &ToolCall| {
        let call = Call::new(block);
        if !agent.world.release.has(EARLY_START_ENTRIES) {
            record_start(agent, block);
        }
        call.report_start(agent, block);
        if error.is_none() {
            agent.models.report_fallback();
        }
        let details = object! {"__synthetic": true, "source": source, "executed": false, "upstreamError": error};
        let text = format!("Tool call was not executed: {text}");
        report(agent, &call, Outcome::error(text, details))
    };
    answer.calls().map(skip).collect()
}

/// omp notes the start of each call, so that it can tell after a crash what was running.
pub(super) fn record_start(agent: &Agent, call: &ToolCall) {
    record_start_with(agent, call, &call.arguments);
}

/// The same for a call whose arguments the check may have mended.
fn record_start_with(agent: &Agent, call: &ToolCall, arguments: &Object) {
    let shown = |key: &str| {
        let text = arguments[key].as_text()?;
        Some(match text.char_indices().nth(NOTED_CHARS) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None => text.into(),
        })
    };
    let args = object! {"command": shown("command"), "path": shown("path")};
    let data = object! {
        "toolCallId": &call.id,
        "toolName": &call.name,
        "startedAt": agent.world.clock.peek_iso(),
        "args": (args.iter().len() > 0).then(|| args.clone()),
        "intent": &call.intent,
    };
    if !agent.out.is_muted() {
        let note = Record::Custom("tool_execution_start", data);
        agent.out.append(&note);
    }
}

async fn attempt(
    agent: &Rc<Agent>,
    call: &Call,
    scripted: &Tool,
    mut gate: Admission<'_>,
) -> Outcome {
    // In RPC mode an abort takes effect only once the approval dialog is answered.
    if agent.out.frontend.host().is_some() {
        gate = Box::pin(ready(gate.await));
    }
    let reports_abort = &Cell::new(false);
    let mut attempt = pin!(async {
        if let Err(refusal) = gate.await {
            return refusal;
        }
        let execution = Execution {
            agent,
            call,
            scripted,
            reports_abort,
        };
        execution.run().await
    });
    match agent.activity.unless_interrupted(&mut attempt).await {
        Ok(outcome) => outcome,
        Err(Interruption::Asked(_)) if reports_abort.get() => attempt.await,
        Err(_) => match agent.out.frontend.abort_error(call) {
            Some(error) => Outcome::thrown(error),
            None => (call.spec.aborted)(agent),
        },
    }
}

fn report(agent: &Agent, call: &Call, outcome: Outcome) -> Message {
    let output = outcome.output;
    agent.out.emit(Event::ToolExecutionEnd {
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
        timestamp: agent.world.clock.now_ms(),
    });
    let message = Message::ToolResult(Rc::clone(&result));
    agent.out.announce(&message);
    let is_change = call.spec.changes_things && !result.is_error;
    agent.reminders.borrow_mut().count_result(is_change);
    (call.spec.after_result)(agent, &result);
    if let Some(text) = outcome.late_update {
        call.update(agent, text, object! {});
    }
    message
}
