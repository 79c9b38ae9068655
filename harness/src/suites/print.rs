//! The `print` suite: one case for each thing that a driver of `omp -p --mode=json` relies on.

mod conversation;
mod size_and_process;

use std::collections::BTreeSet;
use std::io;
use std::process::Command;
use std::time::Duration;

use fake_omp::shared::scenario::{Invocation, Signal};
use regex::Regex;
use serde_json::{Value, json};

use crate::alarm::check::{Check, Context};
use crate::alarm::observation::catalogue::{self, CATALOGUE};
use crate::alarm::observation::read;
use crate::client::print::{Turn, until};
use crate::client::{NoPass, Outcome, ensure};
use crate::host::process::{Exit, TimedOut};
use crate::host::sandbox::{Calls, Sandbox, appears};
use crate::suites::case::CaseFile;

/// What drivers pass to omp.
const FLAGS: &[&str] = &[
    "-p",
    "--print",
    "--mode",
    "--model",
    "--resume",
    "--auto-approve",
    "--tools",
    "--no-tools",
    "-e",
    "--extension",
];

/// How long a tool's process may take to end after omp has.
const TOOL_GRACE: Duration = Duration::from_secs(3);

const HELLO: &str = "settings.models = ['mock/m1']\nreply = [{ text = 'Hello.' }]";

/// The case without which no other turn in print mode shows anything.
pub(crate) const RUNS_A_TURN: &str = "print/flags";

pub(crate) fn checks() -> io::Result<Vec<Check>> {
    let file = |text| CaseFile::parse("print", text, Calls::Run).map(|it| it.each_run("print"));
    let turns = [
        Check::group(size_and_process::CASES, size_and_process::run),
        file(include_str!("cases/print-refusals.toml"))?,
        Check::group(FAILED_TURN_CASES, failed_turn),
        file(include_str!("cases/print-length.toml"))?,
        file(include_str!("cases/print-retry.toml"))?,
        file(include_str!("cases/print-read-only.toml"))?,
        Check::new(
            "print/text-mode",
            "without --mode=json, stdout is the answer alone",
            text_mode,
        ),
        Check::group(SIGTERM_CASES, sigterm),
    ];
    let mut checks = vec![
        Check::new("print/version", "--version prints omp/<version>", version),
        Check::new(
            "print/help",
            "--help lists the flags that drivers pass",
            help,
        ),
        Check::group(conversation::CASES, conversation::run),
    ];
    checks.extend(turns.map(|check| check.needing(RUNS_A_TURN)));
    Ok(checks)
}

/// omp as a driver starts it, with `extra` after the usual flags.
fn driven(sandbox: &Sandbox, extra: &[&str]) -> Command {
    let mut omp = sandbox.omp();
    omp.args(Invocation::default().argv("")).args(extra);
    omp
}

/// What omp prints, with exit 0, when it has these arguments alone.
async fn printed(cx: &Context, arguments: &[&str]) -> Outcome<String> {
    let sandbox = cx.sandbox(HELLO).await?;
    let mut omp = sandbox.omp();
    omp.args(arguments);
    let turn = Turn::run(cx, &sandbox, omp, "Go.").await?;
    turn.exits(0)?;
    Ok(String::from_utf8_lossy(&turn.stdout).into_owned())
}

async fn version(cx: &Context) -> Outcome {
    let text = printed(cx, &["--version"]).await?;
    let form = Regex::new(r"^omp/[0-9]+\.[0-9]+\.[0-9]+[!-~]*\n$").expect("it is a pattern");
    ensure(
        form.is_match(&text),
        "one line such as omp/18.2.3",
        format_args!("{text:?}"),
    )
}

async fn help(cx: &Context) -> Outcome {
    let text = printed(cx, &["--help"]).await?;
    let flags = listed_flags(&text);
    cx.stream(CATALOGUE, listed_subcommands(&text));
    cx.names("flags", flags.iter().copied());
    let missing: Vec<_> = FLAGS
        .iter()
        .copied()
        .filter(|flag| !flags.contains(flag))
        .collect();
    ensure(
        missing.is_empty(),
        FLAGS.join(" "),
        format_args!("no {}", missing.join(" ")),
    )
}

/// The flags that begin a line. One that a description merely mentions does not count.
fn listed_flags(help: &str) -> BTreeSet<&str> {
    let words = help.lines().flat_map(|line| {
        let words = line
            .split_whitespace()
            .take_while(|word| word.starts_with('-'));
        words.filter_map(|word| word.split([',', '=', '[']).next())
    });
    words
        .filter(|flag| !flag.trim_matches('-').is_empty())
        .collect()
}

/// Each line of the section on commands.
fn listed_subcommands(help: &str) -> Vec<Value> {
    let section = help.lines().skip_while(|line| *line != "COMMANDS").skip(1);
    let lines = section.map_while(|line| line.trim_start().split_once(' '));
    let described = lines.map(|(name, rest)| (name, json!({"description": rest.trim_start()})));
    catalogue::entries("subcommand", described)
}

const FAILED_TURN_CASES: &[(&str, &str)] = &[
    (
        "print/failed-turn-reason",
        "a provider's error is in the last assistant message",
    ),
    ("print/failed-turn-exit", "a failed turn exits non-zero"),
];

async fn failed_turn(cx: &Context) -> Outcome {
    let scenario = "reply = [{ error = { status = 401, message = 'The key is wrong.' } }]";
    let sandbox = cx.sandbox(scenario).await?;
    let turn = Turn::run(cx, &sandbox, driven(&sandbox, &[]), "Go.").await?;
    cx.events("stdout", &turn.events);
    cx.stream("stdout", read(&turn.stdout));
    let message = &turn.last_message()["errorMessage"];
    let quoted = message
        .as_str()
        .is_some_and(|text| text.contains("The key is wrong."));
    let reason = ensure(quoted, "an errorMessage that quotes the provider", message);
    cx.done(
        "print/failed-turn-reason",
        turn.validate(cx).and(turn.stops_for("error")).and(reason),
    );
    cx.fact("ends with", turn.exit);
    let failed = matches!(turn.exit, Exit::Code(1..));
    cx.done(
        "print/failed-turn-exit",
        ensure(failed, "a non-zero exit after HTTP 401", turn.outline()),
    );
    Ok(())
}

async fn text_mode(cx: &Context) -> Outcome {
    let text = printed(cx, &["-p", "--model", "mock/m1"]).await?;
    ensure(
        text == "Hello.\n",
        r#""Hello.\n""#,
        format_args!("{text:?}"),
    )
}

const SIGTERM_CASES: &[(&str, &str)] = &[
    (
        "print/sigterm-exit",
        "SIGTERM during a tool ends omp, and not with exit 0",
    ),
    (
        "print/sigterm-ends-tools",
        "SIGTERM leaves no tool process running",
    ),
];

async fn sigterm(cx: &Context) -> Outcome {
    let scenario = r#"
        [[reply]]
        [reply.tool]
        name = "bash"
        args = { i = "Waiting", command = "/bin/sh -c 'echo $$ >draft; mv draft pid; exec sleep 600'" }
        takes_ms = 600_000"#;
    let sandbox = cx.sandbox(scenario).await?;
    let mut process = cx.spawn(&sandbox, driven(&sandbox, &[]))?;
    process.send("Wait.");
    process.close_stdin();
    until(&mut process, "the tool to start", |event| {
        event["type"] == "tool_execution_start"
    })
    .await?;
    let pid_file = sandbox.path("work/pid");
    if !cx.target.fake {
        let started = tokio::time::timeout(cx.limit, appears(&pid_file)).await;
        started.map_err(|_| TimedOut(cx.limit))?;
    }
    process.try_signal(Signal::Term).map_err(NoPass::skipped)?;
    let turn = Turn::finish(&mut process).await?;
    cx.fact("ends with", turn.exit);
    cx.done(
        "print/sigterm-exit",
        ensure(
            turn.exit != Exit::Code(0),
            "any end but exit 0",
            turn.outline(),
        ),
    );

    if cx.target.fake {
        return Err(NoPass::skipped("the fake runs no command"));
    }
    let tool = std::fs::read_to_string(pid_file)?;
    let runs = |living: &[u32]| living.iter().any(|pid| pid.to_string() == tool.trim());
    let left = runs(
        &process
            .descendants_once(TOOL_GRACE, |living| !runs(living))
            .await,
    );
    cx.fact(
        "the tool's process",
        if left { "left running" } else { "ended" },
    );
    let got = format_args!(
        "it still ran {} s after omp had exited",
        TOOL_GRACE.as_secs()
    );
    cx.done(
        "print/sigterm-ends-tools",
        ensure(!left, "the tool's process to end with omp", got),
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_flags_that_begin_a_line_are_listed() {
        let help =
            "FLAGS\n  -p, --print  Unlike --gone\n      --mode=<value>  Mode\n  - a note\n---";
        assert_eq!(
            listed_flags(help).into_iter().collect::<Vec<_>>(),
            ["--mode", "--print", "-p"]
        );
    }
}
