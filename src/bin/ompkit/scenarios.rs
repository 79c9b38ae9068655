//! `ompkit scenarios`.

use std::ffi::OsString;
use std::fmt::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use fake_omp::shared::scenario::{Builtin, Mode, Scenario, json_schema};
use fake_omp::timeline::Detail;
use ompkit_harness::commands::convert;
use serde_json::{Value, json};

use crate::{output, show};

/// List the fake's built-in scenarios, print one, make one from a user's file, or check your own
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ompkit scenarios --catalogue\n  \
                        ompkit scenarios tool-loop > mine.toml\n  \
                        ompkit scenarios --from session.jsonl > bug.toml\n  \
                        ompkit scenarios --validate mine.toml\n  \
                        echo Hi | FAKE_OMP_SCENARIO=mine.toml FAKE_OMP_FAULT=killed fake-omp -p --mode=json")]
pub(crate) struct Args {
    /// Print this scenario, as a file to start from
    #[arg(exclusive = true)]
    name: Option<String>,
    /// List only the faults known from the field, with what a driver must do and the source
    #[arg(long)]
    catalogue: bool,
    /// List only those that FAKE_OMP_FAULT can add to another scenario
    #[arg(long)]
    faults: bool,
    /// List as JSON
    #[arg(long)]
    json: bool,
    /// Print the JSON Schema of a scenario file
    #[arg(long, exclusive = true)]
    schema: bool,
    /// Print a scenario that plays the conversation in a session, a stream, a log or a recording
    #[arg(long, value_name = "PATH", exclusive = true)]
    from: Option<PathBuf>,
    /// Read these files and report their mistakes, without running anything
    #[arg(long, value_name = "FILE", num_args = 1.., exclusive = true)]
    validate: Vec<OsString>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    if !args.validate.is_empty() {
        let mistakes = args
            .validate
            .iter()
            .filter_map(|file| match Scenario::find(file) {
                Ok(scenario) => Some(format!("{}: {}", file.display(), scenario.futile_run()?)),
                Err(error) => Some(error.to_string()),
            });
        return Ok(output::verdict(mistakes.map(output::say).count() == 0));
    }
    let text = match &args.name {
        Some(name) => Builtin::named(name)
            .map(|builtin| builtin.text.into())
            .ok_or_else(|| {
                anyhow::anyhow!(
                    "there is no built-in scenario {name:?}; `ompkit scenarios` lists them"
                )
            })?,
        None if let Some(path) = &args.from => convert::scenario(&show::read(path, Detail::Whole)?)
            .with_context(|| format!("cannot make a scenario of {}", path.display()))?,
        None if args.schema => json_schema(),
        None => list(&args)?,
    };
    output::result(text)?;
    Ok(ExitCode::SUCCESS)
}

fn list(args: &Args) -> anyhow::Result<String> {
    let width = Builtin::all()
        .map(|builtin| builtin.name.len())
        .max()
        .unwrap_or(0);
    let mut text = String::new();
    let mut rows = Vec::new();
    for builtin in Builtin::all() {
        let scenario = builtin.parse()?;
        let Scenario {
            name,
            shows,
            source,
            ..
        } = &scenario;
        let must = scenario.driver.as_ref().map(|driver| &driver.must);
        let (composes, in_catalogue) = (scenario.fault.is_some(), must.is_some());
        if (args.catalogue && !in_catalogue) || (args.faults && !composes) {
            continue;
        }
        let mode = if builtin.mode == Mode::Print {
            "print"
        } else {
            "rpc"
        };
        writeln!(text, "{name:width$}  {mode:5}  {shows}")?;
        if args.catalogue {
            let indent = " ".repeat(width + 9);
            if let Some(must) = must {
                writeln!(text, "{indent}A driver must {must}.")?;
            }
            writeln!(text, "{indent}Source: {source}")?;
        }
        rows.push(json!({
            "name": name,
            "mode": mode,
            "shows": shows,
            "source": source,
            "must": must,
            "catalogue": in_catalogue,
            "fault": composes,
            "fake_only": scenario.fake_only(),
        }));
    }
    Ok(if args.json {
        format!("{:#}\n", Value::from(rows))
    } else {
        text
    })
}
