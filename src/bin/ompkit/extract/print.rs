//! How `ask` and `extract` print a turn: the answer on stdout, and all else on stderr.

use std::io::{self, BufWriter, IsTerminal, Write};

use anyhow::{Context, Result};
use ompkit::agent::{AgentOutput, Status, WarningKind};
use ompkit_protocol::text::{inert, inert_json};
use serde::Serialize;

use crate::output;

pub(crate) fn turn(turn: &AgentOutput, json: bool) -> Result<()> {
    if json {
        return print_json(turn);
    }
    // Narration stays off stdout, where a script that ignores the exit code would take it.
    // A turn that omp cut short is the exception, since its last words may be all that there is.
    let is_reply = turn.usable || turn.replied || turn.status == Status::CutShort;
    if is_reply && io::stdout().is_terminal() {
        output::result(format!(
            "{}\n",
            inert(turn.text.replace("\r\n", "\n").trim_end())
        ))?;
    } else if is_reply {
        output::result(&turn.text)?;
    }
    let said = turn.stderr.trim();
    let in_error = turn
        .error
        .as_ref()
        .is_some_and(|error| error.starts_with(said));
    if !turn.usable && !said.is_empty() && !in_error {
        output::say(format_args!("the agent's stderr:\n{said}"));
    }
    if !is_reply && !turn.text.is_empty() {
        output::say(format_args!(
            "its last text, which is no answer:\n{}",
            turn.text
        ));
    }
    // What a warning points to is shown, since asking again with --json would be another turn.
    if turn.warns(WarningKind::LaterReply) {
        for earlier in &turn.earlier {
            output::say(format_args!("an earlier message:\n{earlier}"));
        }
    }
    if let Some(whole) = &turn.message
        && turn.warns(WarningKind::SplitAnswer)
    {
        output::say(format_args!("the whole message:\n{whole}"));
    }
    if let Some(partial) = &turn.partial {
        output::say(format_args!("its unfinished message:\n{partial}"));
    }
    for warning in &turn.warnings {
        output::say(format_args!("warning: {warning}"));
    }
    if !turn.usable {
        output::say(format_args!("error: {}: {}", turn.status, reason(turn)));
    }
    Ok(())
}

pub(crate) fn reason(turn: &AgentOutput) -> String {
    match (turn.status, &turn.error) {
        (Status::TimedOut, error) => {
            let last = error
                .as_ref()
                .map(|error| format!(" (its last error: {error})"));
            format!(
                "the agent was stopped at the deadline{}; --timeout sets it",
                last.unwrap_or_default()
            )
        }
        (_, Some(error)) => error.clone(),
        (Status::Incomplete, _) => "the output stops before the reply has ended".into(),
        (Status::Truncated, _) => "the answer was cut off at the output limit".into(),
        (Status::Empty, _) => "the agent gave no text".into(),
        _ => "the agent gave no reason".into(),
    }
}

/// Streams the object, so that a long answer is not held a second time.
fn print_json(turn: &AgentOutput) -> Result<()> {
    let mut stdout = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    let written = turn
        .serialize(&mut serde_json::Serializer::with_formatter(
            &mut stdout,
            Inert,
        ))
        .map_err(io::Error::from)
        .and_then(|()| stdout.write_all(b"\n"))
        .and_then(|()| stdout.flush());
    match written {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other.context("cannot write to stdout"),
    }
}

/// Compact JSON in which nothing acts on a terminal.
struct Inert;

impl serde_json::ser::Formatter for Inert {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        to: &mut W,
        text: &str,
    ) -> io::Result<()> {
        to.write_all(inert_json(text).as_bytes())
    }
}
