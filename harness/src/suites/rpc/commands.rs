//! The `commands` suite: plays the cases in `commands.toml`, and then looks at the disk.

use serde::Deserialize;
use serde_json::Value;

use super::omp::Omp;
use super::rest::catalogue_in;
use super::reused::Reused;
use super::values::{expect, has, text};
use crate::alarm::check::{Check, Context, NoPass, Outcome, REFUSAL, ensure};
use crate::alarm::observation::catalogue::CATALOGUE;
use crate::alarm::observation::disk::Snapshot;
use crate::host::sandbox::Sandbox;

const SUITE: &str = "commands/";
const CASES: &str = include_str!("commands.toml");
const SCENARIO: &str = include_str!("scenarios/commands.toml");

const DISK_CASE: (&str, &str) = (
    "commands/disk",
    "omp exits 0 after all of them, and what they did to its files is observed",
);

/// Commands that start a run after they have been answered.
const PROMPTS: [&str; 2] = ["prompt", "abort_and_prompt"];

#[derive(Deserialize)]
struct File {
    case: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    shows: String,
    /// Not every release has the command, so its absence is observed and is no failure.
    #[serde(default)]
    optional: bool,
    /// Its responses hold lists of omp's own.
    #[serde(default)]
    catalogue: bool,
    /// It leaves a count in omp that later cases would show, so the process ends with it.
    #[serde(default)]
    ends_omp: bool,
    /// Why the fake cannot play it, if it cannot.
    real_only: Option<String>,
    steps: Vec<Step>,
}

#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
struct Step {
    /// A gate to open first, after which omp is read until it is at rest.
    release: Option<String>,
    send: Value,
    gives: Option<Value>,
    may_fail: bool,
    /// A failure comes, as the response or as a second one.
    then_fails: bool,
    until: Option<String>,
    /// Fields for the answers to what omp asks meanwhile.
    answer: Value,
    /// Frames that must come, each with all that is given here.
    sees: Vec<Value>,
    /// Once those have come, the next step begins, with omp's question unanswered.
    leaves_waiting: bool,
}

pub(super) fn check() -> Check {
    let mut cases = toml::from_str::<File>(CASES).expect("a test reads it").case;
    for case in &mut cases {
        case.name.insert_str(0, SUITE);
    }
    let named = cases
        .iter()
        .map(|case| (case.name.clone(), case.shows.clone()));
    let named = Vec::from_iter(named.chain([(DISK_CASE.0.into(), DISK_CASE.1.into())]));
    Check::group(&named, async move |cx: &Context| play(cx, &cases).await)
}

async fn play(cx: &Context, cases: &[Case]) -> Outcome {
    let sandbox = cx.sandbox(SCENARIO).await?;
    let disk = Snapshot::take(&sandbox.path(""))?;
    let mut reused = Reused::new(sandbox, vec!["--mode".into(), "rpc".into()]);
    let with_disk = cx.wants(DISK_CASE.0);
    for case in cases
        .iter()
        .filter(|case| with_disk || cx.wants(&case.name))
    {
        let outcome = reused.case(cx, async |omp, sandbox| case.play(cx, omp, sandbox).await);
        cx.done(&case.name, outcome.await);
    }
    if with_disk {
        let ended = reused
            .case(cx, async |omp, _| omp.finish().await.map(drop))
            .await;
        // The other suites read sessions, and here they would be numbered by what a release can do.
        let disk = disk.without(|path| path.ends_with(".jsonl") || path.ends_with(".html"));
        cx.done(DISK_CASE.0, ended.and(cx.disk(&disk)));
    }
    Ok(())
}

impl Case {
    async fn play(&self, cx: &Context, omp: &mut Omp, sandbox: &Sandbox) -> Outcome {
        if let Some(reason) = self.real_only.as_ref().filter(|_| cx.target.fake) {
            return Err(NoPass::skipped(reason));
        }
        omp.gone |= self.ends_omp;
        for step in &self.steps {
            let Some(response) = step.play(omp, sandbox, self.optional).await? else {
                omp.unobserved.clear();
                return Ok(());
            };
            if self.catalogue {
                cx.stream(CATALOGUE, catalogue_in(&response["data"]));
            }
        }
        if self.optional {
            cx.fact("command", self.name.trim_start_matches(SUITE));
        }
        if self.ends_omp {
            omp.finish().await?;
        }
        Ok(())
    }
}

impl Step {
    /// The response, or `None` if the command is `optional` and omp does not know it.
    async fn play(
        &self,
        omp: &mut Omp,
        sandbox: &Sandbox,
        optional: bool,
    ) -> Outcome<Option<Value>> {
        if let Some(gate) = &self.release {
            sandbox.release(gate)?;
            omp.come_to_rest().await?;
        }
        let from = omp.frames.len();
        omp.answer = self.answer.clone();
        let kind = text(&self.send["type"]);
        let response = omp.request(with_nulls(self.send.clone())).await?;
        let error = text(&response["error"]);
        if error.starts_with(REFUSAL) {
            return Err(NoPass::skipped(error));
        } else if optional && error.starts_with("Unknown command") {
            return Ok(None);
        }
        let succeeded = response["success"] == true;
        let is_known = !error.starts_with("Unknown command");
        ensure(
            succeeded || self.may_fail && is_known,
            format_args!("{kind} to succeed"),
            &response,
        )?;
        if let Some(part) = &self.gives {
            expect(&format!("a response to {kind}"), &response, part.clone())?;
        }
        if self.then_fails {
            omp.wait(from, "a failure", |frame| frame["success"] == false)
                .await?;
        } else if PROMPTS.contains(&kind)
            && response["data"]["agentInvoked"] != false
            && self.send["streamingBehavior"].is_null()
        {
            let begins = |frame: &Value| match self.until {
                Some(_) => frame["assistantMessageEvent"]["type"] == "text_delta",
                None => frame["type"] == "agent_start",
            };
            omp.wait(from, "the run to begin", begins).await?;
        }
        match &self.until {
            Some(gate) => sandbox.held(gate).await?,
            None if self.leaves_waiting => {
                for part in &self.sees {
                    omp.wait(from, &format!("a frame with {part}"), |it| has(it, part))
                        .await?;
                }
            }
            None => omp.come_to_rest().await?,
        }
        for part in &self.sees {
            let came = omp.frames[from..].iter().any(|frame| has(frame, part));
            ensure(came, format_args!("a frame with {part}"), "none")?;
        }
        Ok(Some(response))
    }
}

/// TOML has no null, so the file spells it as a string.
fn with_nulls(mut command: Value) -> Value {
    let values = command
        .as_object_mut()
        .into_iter()
        .flat_map(|fields| fields.values_mut());
    values
        .filter(|value| **value == "null")
        .for_each(|value| *value = Value::Null);
    command
}
