//! `fault.probe`: a `--version` or a subcommand that goes wrong.

use std::io::{self, Write};
use std::process::ExitCode;
use std::thread;
use std::time::Duration;

use crate::shared::argv::CommandLine;
use crate::shared::exit::EarlyExit;
use crate::shared::journal::Journal;
use crate::shared::os::variable;
use crate::shared::scenario::{Fault, ProbeFault, Scenario};
use crate::shared::trace::{Stream, Traced};

/// A mistake in the scenario is left for a call that needs its replies to report.
pub(super) fn of_call(line: &CommandLine) -> Option<ProbeFault> {
    if line.runs_a_session() {
        return None;
    }
    let scenario = variable("FAKE_OMP_SCENARIO").map(Scenario::find);
    let fault = Fault::of_call(&scenario.transpose().ok()?.unwrap_or_default()).ok()?;
    fault.probe.into_iter().find(|probe| {
        let words: Vec<String> = probe.command.split_whitespace().map(Into::into).collect();
        line.words.starts_with(&words)
    })
}

pub(super) fn play(fault: &ProbeFault, journal: &Journal) -> Result<ExitCode, EarlyExit> {
    // A driver may kill it while it waits.
    journal.write(None)?;
    thread::sleep(Duration::from_millis(fault.delay_ms));
    super::print(&fault.stdout)?;
    // With a stream gone there is nobody left to tell.
    let _ = io::stdout().flush();
    let _ = Traced(Stream::Stderr, io::stderr()).write_all(fault.stderr.as_bytes());
    if fault.hang {
        loop {
            thread::park();
        }
    }
    Ok(fault.exit.into())
}
