//! One assignment of a child, and its progress as omp sums it up from the child's events.

use std::rc::Rc;

use serde::Serialize;

use super::Bundled;
use crate::omp::engine::assignment::ChildResult;
use crate::omp::engine::models::Serving;
use crate::omp::engine::tools::{TASK, YIELD};
use crate::omp::event::Event;
use crate::omp::message::{Assistant, Message};
use crate::omp::thinking::Thinking;
use crate::shared::json::{self, Json, Object, object};
use crate::shared::release::{CHILD_MODEL_IDENTITY, Release};
use crate::shared::scenario::Model;

/// What omp puts before the assignment of a first run.
const PREAMBLE: &str = "Complete assignment thoroughly:\n\n";
/// How many tools and lines of output the progress keeps.
const RECENT_TOOLS: usize = 5;
const RECENT_LINES: usize = 8;
/// The arguments that say what a call is about, best first, and how much of one is shown.
const TELLING_ARGUMENTS: &str = "command file_path path pattern query url task prompt";
const PREVIEW_CHARS: usize = 60;

/// What a child is asked to do.
#[derive(Clone)]
pub(crate) struct Brief {
    /// The name of its definition.
    pub(crate) agent: String,
    pub(crate) text: String,
    /// The call of `task` that asks for it. A later turn has none.
    pub(crate) call_id: Option<String>,
    /// The place of its task among those of that call.
    pub(crate) index: usize,
    /// The child runs in the background.
    pub(crate) detached: bool,
    /// A model has asked for it, so the limits of a [`Bundled`] definition apply.
    pub(crate) is_from_model: bool,
}

impl Brief {
    /// For a new child.
    pub(crate) fn first(agent: &str, text: &str, call_id: String) -> Self {
        Self {
            call_id: Some(call_id),
            ..Self::turn(agent, text)
        }
    }

    /// For a child that has run before.
    pub(crate) fn turn(agent: &str, text: &str) -> Self {
        Self {
            agent: agent.into(),
            text: text.into(),
            call_id: None,
            index: 0,
            detached: true,
            is_from_model: false,
        }
    }
}

/// An assignment that is under way.
pub(crate) struct Assignment {
    pub(crate) brief: Brief,
    pub(crate) session_file: Option<String>,
    pub(crate) progress: Progress,
    pub(super) began_ms: u64,
}

/// An assignment that has ended.
pub(crate) struct Report {
    pub(crate) progress: Progress,
    pub(crate) result: ChildResult,
}

impl Report {
    pub(super) fn new(mut progress: Progress, result: ChildResult) -> Self {
        progress.status = Status::after(&result);
        Self { progress, result }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Status {
    #[default]
    Pending,
    Running,
    Completed,
    Failed,
    Aborted,
}

impl Status {
    pub(super) fn after(result: &ChildResult) -> Self {
        match result.exit_code {
            _ if result.aborted() => Self::Aborted,
            0 => Self::Completed,
            _ => Self::Failed,
        }
    }
}

#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Progress {
    pub(crate) index: usize,
    pub(crate) id: String,
    pub(crate) agent: String,
    pub(crate) agent_source: String,
    pub(crate) status: Status,
    /// The prompt that the child is given.
    pub(crate) task: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) assignment: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) description: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) last_intent: Option<String>,
    pub(crate) recent_tools: Vec<Object>,
    pub(crate) recent_output: Vec<String>,
    pub(crate) tool_count: u64,
    pub(crate) requests: u64,
    pub(crate) tokens: u64,
    #[serde(serialize_with = "json::number")]
    pub(crate) cost: f64,
    pub(crate) duration_ms: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) model_override: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) model_role: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) context_window: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) resolved_model_identity: Option<String>,
    #[serde(skip_serializing_if = "Json::is_undefined")]
    pub(crate) resolved_thinking_level: Json,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) resolved_model: Option<String>,
    /// Absent until its model has changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) resolved_model_is_fallback: Option<bool>,
    /// The size of the last request and its reply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) context_tokens: Option<u64>,
    #[serde(flatten)]
    pub(crate) current: Option<CurrentTool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) retry_state: Option<Object>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) retry_failure: Option<Object>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) extracted_tool_data: Option<Object>,
    /// The name in the call, to which the id may add a parent and a number.
    #[serde(skip)]
    pub(super) asked_name: Option<String>,
    #[serde(skip)]
    pub(crate) bundled: Option<&'static Bundled>,
    /// What the `resolved_model` fields say, in a form that is cheap to compare.
    #[serde(skip)]
    pub(in crate::omp::engine) serving: Option<Serving>,
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct CurrentTool {
    #[serde(rename = "currentTool")]
    name: String,
    #[serde(rename = "currentToolArgs")]
    preview: String,
    #[serde(rename = "currentToolStartMs")]
    start_ms: u64,
}

impl Progress {
    /// Before the child has begun.
    pub(super) fn pending(id: &str, brief: &Brief, agent_source: String) -> Self {
        let first = brief.call_id.is_some();
        let bundled = Bundled::of(&brief.agent, &agent_source).filter(|_| brief.is_from_model);
        Self {
            bundled,
            model_role: bundled.and_then(|it| it.model_role),
            index: brief.index,
            id: id.into(),
            agent: brief.agent.clone(),
            agent_source,
            task: format!("{}{}", if first { PREAMBLE } else { "" }, brief.text),
            assignment: first.then(|| brief.text.clone()),
            ..Self::default()
        }
    }

    pub(super) fn begin(&mut self, release: &Release, model: &Rc<Model>) {
        self.status = Status::Running;
        self.serving = Some(Serving {
            model: Rc::clone(model),
            level: Thinking::Unset,
            is_fallback: false,
        });
        self.resolved_model = Some(model.to_string());
        if release.has(CHILD_MODEL_IDENTITY) {
            self.resolved_model_identity = Some(model.to_string());
        } else {
            self.description = Some(self.asked_name.as_ref().unwrap_or(&self.id).clone());
        }
        if self.assignment.is_some() {
            self.model_override = Some(vec![model.to_string()]);
            self.context_window = Some(model.abilities(release).context_window);
        }
    }

    /// Names the model that does the work, and tells whether that is news.
    pub(super) fn credit(&mut self, serving: &Serving) -> bool {
        let is_news = self.serving.as_ref() != Some(serving);
        if is_news {
            let name = Some(serving.model.to_string());
            self.serving = Some(serving.clone());
            self.resolved_model_identity = self.resolved_model_identity.take().and(name.clone());
            let level = serving.level.name();
            let with_level = level.as_str().map(|it| format!("{}:{it}", serving.model));
            self.resolved_model = with_level.or(name);
            if self.resolved_model_identity.is_some() {
                self.resolved_thinking_level = level;
            }
            self.resolved_model_is_fallback = Some(serving.is_fallback);
        }
        is_news
    }

    /// What the registry shows the child to be doing.
    pub(super) fn activity(&self) -> Option<String> {
        let tool = || Some(format!("running {}", self.current.as_ref()?.name));
        self.last_intent.clone().or_else(tool)
    }

    /// Takes in an event, and tells whether omp reports progress after it.
    pub(super) fn hear(&mut self, event: Event<'_>, now_ms: u64) -> bool {
        match event {
            Event::MessageEnd {
                message: Message::Assistant(answer),
            } => self.count(answer),
            Event::ToolExecutionStart { call, args, intent } => {
                let mut keys = TELLING_ARGUMENTS.split(' ');
                let telling = keys.find_map(|key| args[key].as_str()).unwrap_or_default();
                self.tool_count += 1;
                if let Some(intent) = intent.as_str() {
                    self.last_intent = Some(intent.into());
                }
                self.current = Some(CurrentTool {
                    name: call.tool_name.into(),
                    preview: telling.chars().take(PREVIEW_CHARS).collect(),
                    start_ms: now_ms,
                });
            }
            Event::ToolExecutionEnd { call, result, .. } => {
                if let Some(CurrentTool { name, preview, .. }) = self.current.take() {
                    let used = object! {"tool": name, "args": preview, "endMs": now_ms};
                    self.recent_tools.insert(0, used);
                    self.recent_tools.truncate(RECENT_TOOLS);
                }
                let details = &result.output.details;
                let has_results = call.tool_name == TASK.name && !details["results"].is_undefined();
                if call.tool_name == YIELD.name || has_results {
                    let data = self.extracted_tool_data.get_or_insert_default();
                    let earlier = data[call.tool_name].items().iter().filter(|_| has_results);
                    let all: Json = earlier.chain([details]).collect();
                    data.set(call.tool_name, all);
                }
            }
            Event::AutoRetryStart {
                attempt,
                max_attempts,
                delay_ms,
                error_message,
                ..
            } => {
                self.retry_failure = None;
                self.retry_state = Some(object! {
                    "attempt": attempt,
                    "maxAttempts": max_attempts,
                    "delayMs": delay_ms,
                    "errorMessage": error_message,
                    "startedAtMs": now_ms,
                });
            }
            Event::AutoRetryEnd {
                attempt,
                final_error,
                ..
            } => {
                let state = self.retry_state.take();
                let attempt = state.map_or(attempt.into(), |it| it["attempt"].clone());
                self.retry_failure =
                    final_error.map(|error| object! {"attempt": attempt, "errorMessage": error});
            }
            other => return matches!(other, Event::AgentStart | Event::AgentEnd { .. }),
        }
        true
    }

    fn count(&mut self, answer: &Assistant) {
        let tokens = answer.usage.total_tokens;
        self.requests += 1;
        self.tokens += tokens - answer.usage.cache_read;
        self.cost += answer.usage.cost.total;
        if tokens > 0 {
            self.context_tokens = Some(tokens);
        }
        let lines = answer.texts().flat_map(str::lines);
        let lines: Vec<_> = lines.filter(|line| !line.trim().is_empty()).collect();
        let newest_first = lines.into_iter().rev().take(RECENT_LINES);
        self.recent_output = newest_first.map(String::from).collect();
    }
}
