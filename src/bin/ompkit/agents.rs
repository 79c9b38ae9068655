//! `ompkit agents`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use ompkit::agent::{AgentKind, AgentSpec, missing_programs};
use ompkit::config::Config;
use ompkit_protocol::columns;
use serde_json::json;

use crate::output;

/// List the agents of magi's roster, or else those found on PATH
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ompkit agents --config magi.toml\n\n\
    Exit status: 0 every agent can be started, 1 a program is missing or there is no agent, \
    2 the config has a mistake.")]
pub(crate) struct Args {
    /// The roster's file [default: magi's config files]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub(crate) fn roster(file: Option<&Path>, dir: &Path) -> Result<Config> {
    Ok(match file {
        Some(file) => Config::load(file)?,
        None => Config::discover(dir)?,
    })
}

pub(crate) fn origin(config: &Config) -> String {
    config
        .source
        .as_ref()
        .map_or("on PATH".into(), |file| format!("in {}", file.display()))
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    let config = roster(args.config.as_deref(), Path::new("."))?;
    let missing = missing_programs(&config.agents);
    if args.json {
        // Neither `env` nor any argument is shown, since keys are kept there.
        let agent = |spec: &AgentSpec| {
            json!({
                "id": spec.id,
                "kind": spec.kind,
                "model": spec.model,
                "delivery": spec.delivery(),
                "program": spec.program(),
                "path": spec.locate().map(|path| path.display().to_string()),
            })
        };
        let report = json!({
            "source": config.source.as_ref().map(|file| file.display().to_string()),
            "sessions": config.sessions,
            "agents": config.agents.iter().map(agent).collect::<Vec<_>>(),
            "missing": missing,
        });
        output::json(&report)?;
    } else if config.agents.is_empty() {
        let programs: Vec<&str> = AgentKind::ALL
            .iter()
            .filter_map(|kind| kind.program())
            .collect();
        output::say(format_args!(
            "There is no agent {}. Install one of {}, or add an [[agents]] table to magi.toml.",
            origin(&config),
            programs.join(", ")
        ));
    } else {
        output::say(format_args!("Agents {}:", origin(&config)));
        output::result(table(&config.agents))?;
        if !missing.is_empty() {
            output::say(format_args!(
                "Not found: {}. Install each, or add its folder to PATH.",
                missing.join(", ")
            ));
        }
    }
    Ok(output::verdict(
        missing.is_empty() && !config.agents.is_empty(),
    ))
}

fn table(agents: &[AgentSpec]) -> String {
    let row = |spec: &AgentSpec| {
        let program = match spec.locate() {
            Some(path) => path.display().to_string(),
            None => format!("{} (missing)", spec.program().unwrap_or_default()),
        };
        let model = spec.model.as_deref().unwrap_or("-");
        [&spec.id, spec.kind.as_str(), model, &program].map(String::from)
    };
    let mut rows = vec![["ID", "KIND", "MODEL", "PROGRAM"].map(String::from)];
    rows.extend(agents.iter().map(row));
    columns::lines(&rows, None).join("\n") + "\n"
}
