//! `ompkit children`.

use std::io::{self, IsTerminal};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use ompkit::bridge::Error;
use ompkit::terminal::{self, Display, Endpoint, view};
use ompkit_protocol::bridge::{ErrorCode, Features, limits, method};
use ompkit_protocol::file;
use ompkit_protocol::text::{decode, inert};
use serde_json::json;

use crate::output;

/// See and control the subagents of an omp that runs the bridge
///
/// NOLI_BRIDGE_DIR names the bridge. The token comes from NOLI_BRIDGE_TOKEN, or else from the
/// `ompkit launch` that made it.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ompkit children list")]
pub(crate) struct Args {
    #[command(subcommand)]
    command: Command,
    /// Print the bridge's answer, or its refusal, as JSON
    #[arg(long, global = true)]
    json: bool,
    /// Which omp, where several share the directory
    #[arg(long, global = true)]
    pid: Option<u32>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show the agents as a tree, restoring those that are only on disk
    #[command(after_help = "Example:\n  ompkit children list --json | jq -r '.agents[].id'")]
    List,
    /// Follow the agents until omp ends: in place on a terminal, one JSON line an event in a pipe
    #[command(after_help = "Example:\n  ompkit children watch | jq -c '.agent | {id, state}'")]
    Watch,
    /// Interrupt a live child with a message
    #[command(after_help = "Example:\n  ompkit children steer Alpha 'Leave the tests alone'")]
    Steer(Message),
    /// Queue a message for when a live child would otherwise stop
    #[command(after_help = "Example:\n  git diff | ompkit children follow-up Alpha")]
    FollowUp(Message),
    /// Run one turn of a child, reviving it if it is parked, and print its answer
    #[command(after_help = "Example:\n  ompkit children turn Alpha 'What did you change?'")]
    Turn {
        #[command(flatten)]
        message: Message,
        /// The definition to run it with, if not the one it was spawned from
        #[arg(long, value_name = "DEFINITION")]
        agent: Option<String>,
    },
    /// Terminate a child for good
    #[command(after_help = "Example:\n  ompkit children kill Alpha")]
    Kill {
        /// The child's id
        id: String,
    },
    /// Show a child's messages and usage, without reviving it
    #[command(after_help = "Example:\n  ompkit children output Alpha --offset 10 --limit 5")]
    Output {
        /// The child's id
        id: String,
        /// The first message to show, counted from 0
        #[arg(long, default_value_t = 0)]
        offset: u64,
        /// The most messages to show [default: all]
        #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
        limit: Option<u64>,
    },
    /// Show a child's token, cost and tool counts
    #[command(after_help = "Example:\n  ompkit children usage Alpha --json")]
    Usage {
        /// The child's id
        id: String,
    },
    /// List the kinds of child that omp can spawn
    #[command(after_help = "Example:\n  ompkit children definitions")]
    Definitions,
    /// Show what the bridge can do in this omp
    #[command(after_help = "Example:\n  ompkit children capabilities")]
    Capabilities,
}

#[derive(clap::Args)]
struct Message {
    /// The child's id
    id: String,
    /// The message, up to 256 KiB [default: stdin]
    text: Option<String>,
}

impl Message {
    fn text(&self) -> Result<String> {
        if let Some(text) = &self.text {
            return Ok(text.clone());
        }
        if io::stdin().is_terminal() {
            output::say("Type the message, then Ctrl-D.");
        }
        let bytes = match file::read_all(io::stdin(), limits::TEXT_BYTES as u64) {
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => bail!(
                "the message is over the limit of {} KiB; put it in a file and name that instead",
                limits::TEXT_BYTES >> 10
            ),
            read => read.context("cannot read stdin")?,
        };
        Ok(decode(&bytes).into_owned())
    }
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    let remote = Remote {
        endpoint: Endpoint::from_env(args.pid)?,
        json: args.json,
    };
    output::block_on(remote.run(args.command)).or_else(|error| {
        let Some(Error::Refused(refusal)) = error.downcast_ref() else {
            return Err(error);
        };
        if args.json {
            output::json(&json!({ "error": refusal }))?;
        }
        output::say(format_args!("error: {refusal}\n{}", view::advice(refusal)));
        Ok(output::verdict(false))
    })
}

struct Remote {
    endpoint: Endpoint,
    json: bool,
}

impl Remote {
    async fn run(&self, command: Command) -> Result<ExitCode> {
        match command {
            Command::List => {
                let list = self.endpoint.read(&method::ListAgents::default()).await?;
                self.show(&list, view::tree(&list.agents))?;
                if !list.discovery.pending.is_empty() {
                    let (ids, why) = (list.discovery.pending.join(", "), list.discovery.detail);
                    output::say(format_args!(
                        "note: on disk but not restored: {ids} ({why})"
                    ));
                }
            }
            Command::Watch => {
                let display = if self.json || !io::stdout().is_terminal() {
                    Display::Lines
                } else {
                    Display::InPlace { drawn: 0 }
                };
                terminal::watch(&self.endpoint, display).await?;
            }
            Command::Steer(message) => {
                let request = method::Steer::new(&message.id, message.text()?);
                self.show(&self.endpoint.act(&request).await?, ["queued".into()])?;
            }
            Command::FollowUp(message) => {
                let request = method::FollowUp::new(&message.id, message.text()?);
                self.show(&self.endpoint.act(&request).await?, ["queued".into()])?;
            }
            Command::Turn { message, agent } => return self.turn(message, agent).await,
            Command::Kill { id } => {
                let killed = self.endpoint.act(&method::Kill::new(id)).await?;
                self.show(&killed, [format!("killed ({})", killed.mode)])?;
            }
            Command::Output { id, offset, limit } => {
                self.output(&id, offset, limit.unwrap_or(u64::MAX)).await?;
            }
            Command::Usage { id } => {
                let usage = self.endpoint.act(&method::GetUsage::new(id)).await?;
                self.show(&usage, [view::usage(&usage)])?;
            }
            Command::Definitions => {
                let list = self
                    .endpoint
                    .read(&method::ListDefinitions::default())
                    .await?;
                self.show(&list, view::definitions(&list.definitions))?;
            }
            Command::Capabilities => self.capabilities().await?,
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn turn(&self, message: Message, agent: Option<String>) -> Result<ExitCode> {
        let mut request = method::Turn::new(&message.id, message.text()?);
        if let Some(agent) = agent {
            request = request.agent(agent);
        }
        let turn = self.endpoint.act(&request).await?;
        self.show(&turn, turn.output.lines().map(|line| inert(line).into()))?;
        let failure = match turn.exit_code {
            _ if turn.aborted => "was aborted".to_owned(),
            Some(code) if code != 0 => format!("ended with exit code {code}"),
            _ => return Ok(ExitCode::SUCCESS),
        };
        output::say(format_args!(
            "error: the turn {failure}. `ompkit children output` shows what the child did."
        ));
        Ok(output::verdict(false))
    }

    async fn output(&self, id: &str, offset: u64, limit: u64) -> Result<()> {
        let (all, usage) = self.endpoint.output(id, offset, limit).await?;
        let mut answer = serde_json::to_value(&all)?;
        answer["usage"] = serde_json::to_value(usage)?;
        let shown = format!("{} of {} messages", all.messages.len(), all.total);
        let lines = all.messages.iter().flat_map(view::message);
        self.show(
            &answer,
            lines.chain([format!("{shown}; {}", view::usage(&usage))]),
        )
    }

    async fn capabilities(&self) -> Result<()> {
        let list = self
            .endpoint
            .read(&method::GetCapabilities::default())
            .await?;
        let features = match self.endpoint.read(&method::GetFeatures::default()).await {
            // Another bridge may speak protocol 1 alone.
            Err(Error::Refused(refusal)) if refusal.code == ErrorCode::UnknownMethod => {
                Features::new()
            }
            answer => answer?.features,
        };
        let all = list
            .capabilities
            .iter()
            .map(|(name, each)| (name.as_str(), each))
            .chain(features.iter().map(|(name, each)| (name.as_str(), each)));
        let answer = json!({ "capabilities": list.capabilities, "features": features });
        self.show(&answer, view::capabilities(all))
    }

    fn show(
        &self,
        answer: &impl serde::Serialize,
        lines: impl IntoIterator<Item = String>,
    ) -> Result<()> {
        if self.json {
            return output::json(answer);
        }
        output::result(
            lines
                .into_iter()
                .map(|line| line + "\n")
                .collect::<String>(),
        )
    }
}
