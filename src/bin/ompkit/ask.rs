//! `ompkit ask`.

mod watch;

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use ompkit::agent::{Access, AgentKind, AgentSpec, Invocation, SeatState};
use ompkit_protocol::file;
use ompkit_protocol::text::decode_exactly;

use crate::{agents, extract, output};

const MAX_PROMPT_BYTES: u64 = 64 << 20;

/// Run one turn of omp or another coding agent, and print its answer
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    (echo 'Review this diff.'; git diff) | ompkit ask --seat review.json --read-only\n  \
    ompkit ask --seat review.json --read-only 'Now give a verdict in one line.'\n  \
    ompkit ask --agent sonnet --json 'Which tests are flaky?'\n\n\
    Exit status: 0 a usable answer, 1 none, 2 the agent could not be started.")]
pub(crate) struct Args {
    /// An agent of the roster that `ompkit agents` lists
    #[arg(long, value_name = "ID", conflicts_with = "kind")]
    agent: Option<String>,
    /// The roster's file [default: magi's config files]
    #[arg(long, value_name = "FILE", requires = "agent")]
    config: Option<PathBuf>,
    /// The kind of agent, whose program is found on PATH
    #[arg(long, default_value = "omp", value_parser = extract::kinds())]
    kind: AgentKind,
    /// The model, in the agent's own spelling
    #[arg(long)]
    model: Option<String>,
    /// Keep the conversation in this file, and continue it, in the same directory, if the file has one
    #[arg(long, value_name = "FILE")]
    seat: Option<PathBuf>,
    /// Stop the agent, and all that it started, after this long
    #[arg(long, value_name = "TIME", default_value = "20m", value_parser = duration)]
    timeout: Duration,
    /// Stop an agent that is done and has not exited after this long, and keep its answer. omp's wait
    /// for an advisor or for background work does not count
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = duration)]
    linger: Duration,
    /// The agent's working directory
    #[arg(long, short = 'C', value_name = "DIR", default_value = ".")]
    cwd: PathBuf,
    /// Keep the agent from writing in this turn, whatever the roster says. Without this, omp can write
    /// and run commands
    #[arg(long, conflicts_with = "write")]
    read_only: bool,
    /// Let claude, codex or antigravity edit files, as omp and opencode can anyway
    #[arg(long)]
    write: bool,
    /// Another directory that codex or antigravity may change
    #[arg(long, value_name = "DIR", requires = "write")]
    writable: Vec<PathBuf>,
    /// Run codex without its sandbox
    #[arg(long, requires = "write")]
    no_sandbox: bool,
    /// Print one JSON object with the text, status, session id, warnings and usage
    #[arg(long)]
    json: bool,
    /// More arguments for the agent, quoted as in a shell; with `--kind command`, the command itself
    #[arg(long, value_name = "WORDS", allow_hyphen_values = true)]
    args: Option<String>,
    /// What to ask. stdin is read only if this is absent or `-`
    prompt: Option<OsString>,
}

/// `90s`, `20m` or `1h 30m`. A bare number is seconds.
fn duration(text: &str) -> Result<Duration> {
    let time = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds)?,
        Err(_) => humantime::parse_duration(text)?,
    };
    ensure!(
        !time.is_zero(),
        "it must be longer than zero, such as 90s or 20m"
    );
    Ok(time)
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    let (mut spec, sessions) = choose(&args)?;
    let mut words = shlex::split(args.args.as_deref().unwrap_or_default())
        .context("--args has a quote that is not closed")?;
    if args.kind == AgentKind::Command {
        ensure!(
            !words.is_empty(),
            "name the command: --kind command --args 'PROGRAM ARGUMENT…'"
        );
        spec.command = std::mem::take(&mut words);
    }
    let mut seat = take_seat(args.seat.as_deref(), &spec)?;
    let mut invocation = Invocation::new(args.cwd, prompt(args.prompt)?).with_timeout(args.timeout);
    invocation.linger = args.linger;
    invocation.sessions = sessions;
    invocation.extra_args = words;
    invocation.writable = args.writable;
    invocation.access = match (args.read_only, args.write, args.no_sandbox) {
        (true, ..) => Access::EnforcedReadOnly,
        (_, true, true) => Access::Unsandboxed,
        (_, true, _) => Access::Write,
        _ => Access::ReadOnly,
    };
    let save = |seat: &SeatState| args.seat.as_ref().map_or(Ok(()), |file| seat.save(file));
    // Before the turn too, so that a file that cannot be written costs no tokens.
    save(&seat)?;
    let (turn, signalled) = output::block_on(watch::run_turn(&spec, &mut seat, &invocation))?;
    // Neither failure may cost the other's result.
    let saved = save(&seat);
    extract::print::turn(&turn, args.json)?;
    saved?;
    Ok(signalled.map_or(output::verdict(turn.usable), ExitCode::from))
}

/// The agent, and whether it resumes conversations.
fn choose(args: &Args) -> Result<(AgentSpec, bool)> {
    let (mut spec, sessions) = match &args.agent {
        None => (AgentSpec::new(args.kind.as_str(), args.kind), true),
        Some(id) => {
            let config = agents::roster(args.config.as_deref(), &args.cwd)?;
            let spec = config.agent(id).ok_or_else(|| {
                let ids: Vec<&str> = config.agents.iter().map(|spec| spec.id.as_str()).collect();
                let choices = if ids.is_empty() {
                    "none".into()
                } else {
                    ids.join(", ")
                };
                anyhow!(
                    "there is no agent `{id}` {}; the choices are: {choices}",
                    agents::origin(&config)
                )
            })?;
            (spec.clone(), config.sessions)
        }
    };
    spec.model = args.model.clone().or(spec.model);
    Ok((spec, sessions))
}

fn take_seat(file: Option<&Path>, spec: &AgentSpec) -> Result<SeatState> {
    if let Some(file) = file
        && let Some(seat) = SeatState::load(file)?
        && seat.turns > 0
    {
        ensure!(
            seat.agent == spec.id,
            "{} holds a conversation with `{}`, not `{}`; ask that agent, or name another file",
            file.display(),
            seat.agent,
            spec.id
        );
        return Ok(seat);
    }
    let key = file
        .and_then(Path::file_stem)
        .map_or("ask".into(), |stem| stem.to_string_lossy());
    let seed = getrandom::u64().map_err(|error| anyhow!("cannot get random bytes: {error}"))?;
    Ok(SeatState::new(&key, &spec.id, seed))
}

fn prompt(argument: Option<OsString>) -> Result<String> {
    if let Some(prompt) = argument.filter(|prompt| prompt != "-") {
        return prompt.into_string().map_err(|_| {
            anyhow!("the prompt is not UTF-8; convert it, or the terminal, to UTF-8")
        });
    }
    if io::stdin().is_terminal() {
        output::say("Type the prompt, then Ctrl-D.");
    }
    let unreadable = "cannot read the prompt from stdin";
    let bytes = file::read_all(io::stdin(), MAX_PROMPT_BYTES).context(unreadable)?;
    let prompt = decode_exactly(&bytes).context(unreadable)?;
    ensure!(
        !prompt.trim().is_empty(),
        "the prompt is empty; give it as an argument or on stdin"
    );
    Ok(prompt.into_owned())
}
