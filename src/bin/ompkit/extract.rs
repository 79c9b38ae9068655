//! `ompkit extract`.

pub(crate) mod print;

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ompkit::agent::{self, AgentKind};

use crate::output;

/// Read the answer out of an agent's saved output, or omp's RPC log or session file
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
    print::turn(&turn, args.json)?;
    Ok(output::verdict(turn.usable))
}
