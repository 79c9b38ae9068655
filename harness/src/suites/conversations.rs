//! The `conversations` suite: the built-in scenarios again, each as one prompt in RPC mode.

use std::collections::BTreeMap;
use std::io;

use fake_omp::shared::scenario::{Builtin, Expect, Invocation, Mode, RunMode, Scenario};
use serde_json::Value;

use super::case::{Connection, Launch, Reused, converse, is_json};
use crate::alarm::check::{Check, Context, scenario_value};
use crate::client::Outcome;
use crate::host::sandbox::Sandbox;

/// With more, one process would still be running long after the other checks had ended.
const MAX_IN_ONE_PROCESS: usize = 16;

/// The keys of a scenario that a running omp does not hold on to.
const PER_CONVERSATION: [&str; 7] = [
    "shows", "source", "driver", "reply", "child", "run", "files",
];

struct RpcScenario {
    name: String,
    text: &'static str,
    summary: String,
    call: Invocation,
    arguments: Vec<String>,
}

/// Conversations share a process if they start it in the same way.
pub(super) fn checks() -> io::Result<Vec<Check>> {
    let mut by_start = BTreeMap::<_, Vec<_>>::new();
    for builtin in Builtin::all().filter(|builtin| builtin.mode == Mode::Print) {
        let scenario = builtin.parse().map_err(io::Error::other)?;
        if let Some(conversation) = RpcScenario::of(builtin, &scenario) {
            let start = conversation.start(&scenario);
            by_start.entry(start).or_default().push(conversation);
        }
    }
    let mut checks = Vec::new();
    for mut alike in by_start.into_values() {
        while !alike.is_empty() {
            let some: Vec<_> = alike.drain(..alike.len().min(MAX_IN_ONE_PROCESS)).collect();
            let cases: Vec<_> = some
                .iter()
                .map(|it| (it.name.clone(), it.summary.clone()))
                .collect();
            checks.push(Check::group(&cases, async move |cx: &Context| {
                play(cx, &some).await
            }));
        }
    }
    Ok(checks)
}

impl RpcScenario {
    /// `None` for a scenario about print mode itself: its stdin, arguments, signals or resumes.
    fn of(builtin: Builtin, scenario: &Scenario) -> Option<Self> {
        let [call] = &scenario.steps()[..] else {
            return None;
        };
        let argv = call.argv("");
        let plain = !scenario.fake_only()
            && is_json(&argv)
            && call.signal.is_none()
            && !call.prompt.is_empty()
            && call.args.first().is_none_or(|first| first == "--tools");
        let flags = argv
            .into_iter()
            .filter(|word| word != "-p" && word != "--mode=json");
        plain.then(|| Self {
            name: format!("conversations/{}", builtin.name),
            text: builtin.text,
            summary: scenario.shows.clone(),
            call: in_any_mode(call),
            arguments: ["--mode".into(), "rpc".into()]
                .into_iter()
                .chain(flags)
                .collect(),
        })
    }

    /// All that decides how omp starts.
    fn start(&self, scenario: &Scenario) -> String {
        let mut fixed = scenario_value(self.text);
        if let Value::Object(keys) = &mut fixed {
            keys.retain(|key, _| !PER_CONVERSATION.contains(&key.as_str()));
        }
        // omp reads a project's settings as it starts, and a background job outlives its session.
        let configures = scenario
            .files
            .keys()
            .any(|path| path.as_ref().starts_with(".omp"));
        let lingers = self.text.contains("async = true") || self.text.contains(r#"cut = "hang""#);
        // A child's name is taken for as long as the process lives.
        let alone = if configures || lingers || !scenario.children.is_empty() {
            &self.name
        } else {
            ""
        };
        format!("{:?} {fixed} {alone}", self.arguments)
    }
}

/// The call with only those expectations that hold in every mode.
fn in_any_mode(call: &Invocation) -> Invocation {
    let mut expect = Expect::default();
    expect.answer = call.expect.answer.clone();
    expect.stop_reason = call.expect.stop_reason.clone();
    expect.events.extend("agent_end".to_owned().try_into().ok());
    let mut call = call.clone();
    call.expect = expect;
    call
}

async fn play(cx: &Context, conversations: &[RpcScenario]) -> Outcome {
    let first = &conversations[0];
    let launch = Launch::new(RunMode::Rpc, &first.arguments);
    let mut omp = Reused::new(cx.sandbox(first.text).await?);
    for conversation in conversations.iter().filter(|it| cx.wants(&it.name)) {
        let hold = async |connection: &mut Connection, sandbox: &Sandbox| {
            converse(cx, connection, sandbox, &conversation.call, false).await
        };
        let outcome = omp.case_on(cx, conversation.text, &launch, hold).await;
        cx.done(&conversation.name, outcome);
    }
    Ok(())
}
