//! A subagent's side: working on an assignment until it yields.

use std::pin::Pin;
use std::rc::Rc;

use serde_json::{Value, json};

use super::tools::Outcome;
use super::{Agent, message};

/// How often omp tells a subagent that has stopped to call `yield`.
const YIELD_REMINDERS: u32 = 3;
const REMINDER: &str = "<system-reminder>Call the yield tool to finish.</system-reminder>";
const NO_YIELD: &str = "SYSTEM WARNING: Subagent exited without calling yield.";

/// One subagent that a `task` call asks for.
pub(crate) struct Spawn {
    pub(crate) name: Option<String>,
    /// The name of its definition.
    pub(crate) agent: String,
    /// Its assignment, with omp's words before it.
    pub(crate) task: String,
    pub(crate) call_id: String,
    pub(crate) index: usize,
    /// It runs in the background.
    pub(crate) detached: bool,
}

/// Starts subagents. RPC mode keeps a registry of them; print mode only runs them.
pub(crate) trait Spawner {
    /// The subagent's id, and its first assignment.
    fn spawn(
        self: Rc<Self>,
        parent: &Rc<Agent>,
        request: Spawn,
    ) -> (String, Pin<Box<dyn Future<Output = ChildResult>>>);
}

/// What came of an assignment.
#[derive(Debug, Clone, Default)]
pub(crate) struct ChildResult {
    pub(crate) output: String,
    pub(crate) exit_code: u8,
    pub(crate) aborted: bool,
    pub(crate) error: Option<String>,
    pub(crate) duration_ms: u64,
    pub(crate) requests: u64,
    pub(crate) tokens: u64,
    pub(crate) input_tokens: u64,
    /// The size of the last request and its reply.
    pub(crate) context_tokens: u64,
    /// The text of each reply.
    pub(crate) said: Vec<String>,
    /// Each call, as `recentTools` lists it.
    pub(crate) tools: Vec<Value>,
    /// The details of its `yield`.
    pub(crate) yielded: Option<Value>,
}

impl ChildResult {
    /// The tokens used, in omp's shape.
    pub(crate) fn usage(&self) -> Value {
        let mut usage = message::usage(self.input_tokens, self.tokens - self.input_tokens);
        message::insert_after(&mut usage, "totalTokens", "reasoningTokens", 0.into());
        usage
    }

    /// omp's word for how it ended.
    pub(crate) fn status(&self) -> &'static str {
        match self.exit_code {
            _ if self.aborted => "aborted",
            0 => "completed",
            _ => "failed",
        }
    }

    pub(super) fn abort_reason(&self) -> Option<&str> {
        let given = self
            .yielded
            .as_ref()
            .and_then(|details| details["error"].as_str());
        self.aborted.then(|| given.unwrap_or("Cancelled by caller"))
    }

    pub(super) fn finished(&self) -> bool {
        self.yielded.is_some()
    }

    pub(super) fn count(&mut self, answer: &Value) {
        let tokens = |key: &str| answer["usage"][key].as_u64().unwrap_or_default();
        self.requests += 1;
        self.tokens += tokens("totalTokens");
        self.input_tokens += tokens("input");
        self.context_tokens = tokens("totalTokens");
        self.said.extend(message::texts(answer).map(String::from));
        self.error = answer["errorMessage"].as_str().map(String::from);
    }

    pub(super) fn used(&mut self, tool: &str, end_ms: u64) {
        self.tools
            .push(json!({"tool": tool, "args": "", "endMs": end_ms}));
    }

    /// The `yield` tool.
    pub(super) fn submit(&mut self, args: &Value) -> Outcome {
        let args = args.get("result").unwrap_or(args);
        let (text, details) = match args["error"].as_str() {
            Some(error) => (
                format!("Task aborted: {error}"),
                json!({"status": "aborted", "error": error}),
            ),
            None => (
                "Result submitted.".into(),
                json!({"data": args["data"], "status": "success"}),
            ),
        };
        self.yielded = Some(details.clone());
        Outcome::ok(text, details)
    }
}

impl Agent {
    /// Runs a subagent on a prompt until it yields, fails, is stopped or ignores every reminder.
    pub(crate) async fn assignment(self: &Rc<Self>, text: &str) -> ChildResult {
        self.idle().await;
        let began = self.world.clock.now_ms();
        self.work.take();
        self.run(vec![message::assignment(&self.world, text)]).await;
        let mut reminders = 0..YIELD_REMINDERS;
        while self.owes_a_yield() {
            if *self.jobs.borrow() > 0 || !self.notices.borrow().is_empty() {
                self.await_jobs().await;
            } else if reminders.next().is_some() {
                self.idle().await;
                self.run(vec![message::reminder(&self.world, REMINDER)])
                    .await;
            } else {
                break;
            }
        }
        let mut result = self.work.take();
        result.duration_ms = self.world.clock.since(began);
        match &result.yielded {
            Some(details) if details["status"] == "aborted" => {
                result.aborted = true;
                result.output =
                    format!("{:#}", json!({"aborted": true, "error": details["error"]}));
            }
            Some(details) => result.output = format!("{:#}", details["data"]),
            None => {
                result.aborted = self.stopped().is_some();
                result.output = result.said.concat();
                let failed = result.aborted || result.error.is_some();
                result.exit_code = (failed || result.output.is_empty()).into();
                if !failed && result.output.is_empty() {
                    result.output = NO_YIELD.into();
                }
            }
        }
        result
    }

    fn owes_a_yield(&self) -> bool {
        let work = self.work.borrow();
        !work.finished() && work.error.is_none() && self.stopped().is_none()
    }

    /// Waits for this subagent's own jobs, and lets it hear their results.
    async fn await_jobs(self: &Rc<Self>) {
        let mut jobs = self.jobs.subscribe();
        self.waiting.set(true);
        let settled = self
            .unless_stopped(async { drop(jobs.wait_for(|&jobs| jobs == 0).await) })
            .await;
        self.waiting.set(false);
        if settled.is_ok() {
            self.idle().await;
            self.resume().await;
        }
    }
}
