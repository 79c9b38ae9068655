//! `ompkit extract`, and how it and `ask` print a turn.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ompkit::agent::{self, AgentKind, AgentOutput, Status};
use ompkit_protocol::text::{inert, inert_json};
use serde::Serialize;

use crate::output;

/// Read the answer out of an agent's saved output
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  omp -p --mode=json <prompt.md >turn.jsonl\n  ompkit extract turn.jsonl"
)]
pub(crate) struct Args {
    /// The kind of agent that wrote it
    #[arg(long, default_value = "omp", value_parser = kinds())]
    kind: AgentKind,
    /// Print one JSON object with the text, status, session id, warnings and usage
    #[arg(long)]
    json: bool,
    /// The saved output [default: stdin]
    file: Option<PathBuf>,
}

pub(crate) fn kinds() -> impl TypedValueParser<Value = AgentKind> {
    PossibleValuesParser::new(AgentKind::ALL.iter().map(|kind| kind.as_str()))
        .try_map(|name| serde_json::from_value(name.into()))
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    let turn = match args.file.filter(|file| file != "-") {
        Some(file) => File::open(&file)
            .and_then(|stream| agent::extract(args.kind, stream))
            .with_context(|| format!("cannot read {}", file.display()))?,
        None => {
            anyhow::ensure!(
                !io::stdin().is_terminal(),
                "name a file, or pipe the agent's output in"
            );
            agent::extract(args.kind, io::stdin().lock()).context("cannot read stdin")?
        }
    };
    print(&turn, args.json)?;
    Ok(output::verdict(turn.usable))
}

pub(crate) fn print(turn: &AgentOutput, json: bool) -> Result<()> {
    if json {
        return print_json(turn);
    }
    // Narration stays off stdout, where a script that ignores the exit code would take it.
    let is_reply = turn.usable || turn.replied;
    if is_reply && io::stdout().is_terminal() {
        output::result(format!(
            "{}\n",
            inert(turn.text.replace("\r\n", "\n").trim_end())
        ))?;
    } else if is_reply {
        output::result(&turn.text)?;
    }
    let said = turn.stderr.trim();
    if !turn.usable && !said.is_empty() && turn.error.as_deref() != Some(said) {
        output::say(format_args!("the agent's stderr:\n{said}"));
    }
    if !is_reply && !turn.text.is_empty() {
        output::say(format_args!(
            "its last text, which is no answer:\n{}",
            turn.text
        ));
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

fn reason(turn: &AgentOutput) -> String {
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
        (Status::Incomplete, _) => "the output stops in the middle of a message".into(),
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
