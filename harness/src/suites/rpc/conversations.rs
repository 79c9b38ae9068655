//! The `conversations` suite: the built-in scenarios again, each as one prompt in RPC mode.

use std::collections::BTreeMap;
use std::io;

use fake_omp::shared::scenario::{Builtin, Invocation, Mode, Scenario};
use serde_json::{Value, json};

use super::omp::Omp;
use super::reused::Reused;
use crate::alarm::check::{Check, Context, Outcome, ensure, scenario_value};
use crate::host::process::Exit;
use crate::suites::scenarios::is_json;
use crate::suites::turn::Turn;

/// More in one process would leave it running alone at the end.
const MAX_IN_ONE_PROCESS: usize = 16;

/// The keys of a scenario that a running omp does not hold on to.
const PER_CONVERSATION: [&str; 7] = [
    "shows", "source", "driver", "reply", "child", "run", "files",
];

struct Conversation {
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
        if let Some(conversation) = Conversation::of(builtin, &scenario) {
            let start = conversation.start(&scenario);
            by_start.entry(start).or_default().push(conversation);
        }
    }
    let mut checks = Vec::new();
    for mut alike in by_start.into_values() {
        while !alike.is_empty() {
            let some = Vec::from_iter(alike.drain(..alike.len().min(MAX_IN_ONE_PROCESS)));
            let cases = Vec::from_iter(some.iter().map(|it| (it.name.clone(), it.summary.clone())));
            checks.push(Check::group(&cases, async move |cx: &Context| {
                play(cx, &some).await
            }));
        }
    }
    Ok(checks)
}

impl Conversation {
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
            call: call.clone(),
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
        let configures = (scenario.files.keys()).any(|path| path.as_ref().starts_with(".omp"));
        let lingers = self.text.contains("async = true") || self.text.contains(r#"cut = "hang""#);
        // A child's name is taken for as long as the process lives.
        let alone = if configures || lingers || !scenario.children.is_empty() {
            &self.name
        } else {
            ""
        };
        format!("{:?} {fixed} {alone}", self.arguments)
    }

    async fn hold(&self, omp: &mut Omp) -> Outcome {
        let from = omp.frames.len();
        omp.call(json!({"type": "prompt", "message": self.call.prompt}))
            .await?;
        let starts = |frame: &Value| frame["type"] == "agent_start";
        omp.wait(from, "agent_start", starts).await?;
        omp.come_to_rest().await?;
        let turn = Turn {
            exit: Exit::Code(0),
            stdout: omp.unobserved.clone(),
            stderr: String::new(),
            events: omp.frames[from..].to_vec(),
        };
        let ended = turn.of_type("agent_end").next().is_some();
        ensure(ended, "an agent_end", turn.outline())?;
        let expect = &self.call.expect;
        (expect.answer.as_ref()).map_or(Ok(()), |answer| turn.answers(answer))?;
        (expect.stop_reason.as_ref()).map_or(Ok(()), |reason| turn.stops_for(reason))
    }
}

async fn play(cx: &Context, conversations: &[Conversation]) -> Outcome {
    let first = &conversations[0];
    let mut reused = Reused::new(cx.sandbox(first.text).await?, first.arguments.clone());
    for conversation in conversations.iter().filter(|it| cx.wants(&it.name)) {
        reused.sandbox.replace_scenario(conversation.text).await?;
        cx.given(scenario_value(conversation.text));
        // The fake reads its scenario as it starts.
        if cx.target.fake {
            reused.retire();
        }
        let outcome = reused.case(cx, async |omp, _| conversation.hold(omp).await);
        cx.done(&conversation.name, outcome.await);
    }
    Ok(())
}
