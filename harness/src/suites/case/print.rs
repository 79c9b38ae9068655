//! Playing a run in print mode.

use std::time::Duration;

use fake_omp::shared::argv::{CommandLine, Mode};
use fake_omp::shared::scenario::{EventMark, Invocation, Part, SignalAt};

use super::connection::working_directory;
use super::{CaseFile, Launch, Placeholders, StepEnvironment, files, meets};
use crate::alarm::check::Context;
use crate::client::print::{Turn, until};
use crate::client::{NoPass, Outcome};
use crate::host::process::Process;
use crate::host::sandbox::Sandbox;

/// How long a signal waits for a tool's command to start. One that is built in never does.
const COMMAND_LIMIT: Duration = Duration::from_secs(15);

/// A staged call starts no process, and its `takes_ms` may be short.
const STAGED_LIMIT: Duration = Duration::from_millis(100);

impl CaseFile {
    /// How many events come up to and with `mark`. A delta of the scenario's that omp has cut finer
    /// counts with all of its pieces.
    fn events_through(&self, turn: &Turn, mark: &EventMark) -> usize {
        let Some(at) = turn.places(mark).next() else {
            return 0;
        };
        let parts: Vec<_> = self
            .scenario
            .replies
            .iter()
            .flat_map(|it| it.parts())
            .collect();
        let is_scripted = |text: &str| {
            parts.iter().any(|part| match part {
                Part::Text(said, _) | Part::Thinking(said, _) => {
                    said.deltas().iter().any(|it| it == text)
                }
                Part::Tool(_) => false,
            })
        };
        let mut joined = String::new();
        let deltas = turn.events[at..].iter();
        let mut deltas = deltas.map_while(|it| it["assistantMessageEvent"]["delta"].as_str());
        let more = deltas.position(|delta| {
            joined += delta;
            is_scripted(&joined)
        });
        at + more.unwrap_or(0) + 1
    }

    /// One call in print mode, observed under `part`. Gives the id of its session, and its verdict.
    pub(super) async fn print(
        &self,
        cx: &Context,
        sandbox: &Sandbox,
        run: &Invocation,
        launch: &Launch,
        part: &str,
    ) -> Outcome<(Option<String>, Outcome)> {
        self.rewind(sandbox, launch);
        let mut process = launch.spawn(cx, sandbox)?;
        sandbox.prompt(&mut process, &run.prompt);
        cx.given(run.prompt.as_str());
        let turn = match &run.signal {
            Some(signal) => {
                let turn = interrupt(cx, sandbox, process, signal).await?;
                // How much more omp prints before it exits depends on the load (18.2.3).
                turn.first(self.events_through(&turn, &signal.at))
                    .observe(cx, part);
                cx.forget_requests();
                turn
            }
            None => {
                let turn = Turn::finish(&mut process).await?;
                turn.observe(cx, part);
                turn
            }
        };
        // A fault may damage the stream on purpose, and text mode prints no events.
        let streams =
            self.scenario.fault.is_none() && turn.session().is_some() && is_json(&launch.argv);
        let valid = if streams { turn.validate(cx) } else { Ok(()) };
        let cwd = working_directory(sandbox, run.cwd.as_ref());
        let expect = Placeholders::in_folder(cwd.clone()).filled_expect(&run.expect)?;
        let verdict = valid
            .and_then(|()| meets(Some(cx), &turn, &expect))
            .and_then(|()| files::meet(&sandbox.folders(cwd), &expect));
        Ok((turn.session().map(Into::into), verdict))
    }
}

pub(crate) fn is_json(argv: &[String]) -> bool {
    CommandLine::of_any_release(argv).mode == Mode::Json
}

async fn interrupt(
    cx: &Context,
    sandbox: &Sandbox,
    mut process: Process,
    signal: &SignalAt,
) -> Outcome<Turn> {
    let (at, mut seen) = (&signal.at, 0);
    let what = format!("the event {at}, to signal at");
    let event = until(&mut process, &what, |event| {
        seen += usize::from(at.matches(event));
        seen == at.nth()
    })
    .await?;
    // The event comes before the command, and a signal between the two is another story.
    if !cx.target.fake && event["type"] == "tool_execution_start" {
        let limit = if sandbox.is_staged {
            STAGED_LIMIT
        } else {
            COMMAND_LIMIT
        };
        process.has_child(limit).await;
    }
    process.try_signal(signal.name).map_err(NoPass::skipped)?;
    let mut turn = Turn::finish(&mut process).await?;
    // A signal can cut the last line anywhere.
    let whole = memchr::memrchr(b'\n', &turn.stdout).map_or(0, |end| end + 1);
    turn.stdout.truncate(whole);
    Ok(turn)
}
