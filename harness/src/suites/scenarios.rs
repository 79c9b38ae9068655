//! Scenarios as checks: the built-in ones are the `fidelity` suite, and users bring their own.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use fake_omp::shared::scenario::{
    Builtin, Expect, Invocation, Mode, Scenario, SignalAt, read_text,
};
use ompkit_protocol::process::needs_unix;

use crate::alarm::check::{Check, Context, NoPass, Outcome, ensure};
use crate::alarm::observation::disk::Snapshot;
use crate::host::process::Process;
use crate::host::sandbox::Calls;
use crate::suites::print::RUNS_A_TURN;
use crate::suites::turn::{Turn, until};

/// What the names of users' scenarios begin with.
pub(crate) const OWN: &str = "scenario/";

/// The most scenario files in one folder.
const MAX_FILES: usize = 10_000;

/// How long a signal waits for a tool's command to start. One that is built in never does.
const COMMAND_LIMIT: Duration = Duration::from_secs(15);

/// Every built-in scenario that real omp can be made to play.
pub(crate) fn fidelity() -> io::Result<Vec<Check>> {
    let mut checks = Vec::new();
    for builtin in Builtin::all().filter(|builtin| builtin.mode == Mode::Print) {
        let scenario = builtin.parse().map_err(io::Error::other)?;
        if !scenario.fake_only() {
            let name = format!("fidelity/{}", builtin.name);
            let check = check(&name, scenario, builtin.text.into(), Calls::Run);
            checks.push(check.needing(RUNS_A_TURN));
        }
    }
    Ok(checks)
}

/// A check for each file, and for each `.toml` and `.json` file in each folder.
pub(crate) fn own(paths: &[PathBuf]) -> io::Result<Vec<(PathBuf, Check)>> {
    let at = |path: &Path, error| io::Error::other(format!("scenario {}: {error}", path.display()));
    let mut checks = Vec::new();
    for path in paths {
        for path in files(path).map_err(|error| at(path, error))? {
            let text = read_text(&path).map_err(io::Error::other)?;
            let scenario =
                Scenario::parse(&path.to_string_lossy(), &text).map_err(io::Error::other)?;
            if scenario.replies.is_empty() && scenario.runs.is_empty() {
                let problem = "it has no [[reply]] and no [[run]], so there is nothing to check";
                return Err(at(&path, io::Error::other(problem)));
            }
            let name = format!("{OWN}{}", path.file_stem().unwrap_or_default().display());
            let calls = Calls::Staged { workspace: "work" };
            checks.push((path, check(&name, scenario, text, calls)));
        }
    }
    Ok(checks)
}

fn files(path: &Path) -> io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = Vec::new();
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        // Editors and archives leave hidden files, and a schema is often kept beside its files.
        let stray = name.starts_with('.') || name.ends_with(".schema.json");
        if !stray && (name.ends_with(".toml") || name.ends_with(".json")) {
            files.push(entry.path());
        }
        if files.len() > MAX_FILES {
            return Err(io::Error::other(format!(
                "it holds over {MAX_FILES} files; split it"
            )));
        }
    }
    files.sort();
    match files.is_empty() {
        true => Err(io::Error::other("it holds no .toml or .json file")),
        false => Ok(files),
    }
}

fn check(name: &str, scenario: Scenario, text: String, calls: Calls) -> Check {
    let summary = scenario.shows.clone();
    Check::new(name, &summary, async move |cx: &Context| {
        play(cx, &scenario, &text, calls).await
    })
}

pub(crate) async fn play(cx: &Context, scenario: &Scenario, text: &str, calls: Calls) -> Outcome {
    if scenario.fake_only() && !cx.target.fake {
        return Err(NoPass::skipped(
            "only the fake can play its [fault] or [host] table",
        ));
    }
    if cfg!(windows) && scenario.fault.iter().any(|fault| fault.signal.is_some()) {
        return Err(NoPass::skipped(needs_unix("a fault by signal")));
    }
    let sandbox = cx.sandbox_with(text, calls).await?;
    let (steps, work) = (scenario.steps(), sandbox.path("work"));
    let mut disk = Snapshot::take(&sandbox.path(""))?;
    if !scenario.children.is_empty() && scenario.settings.background != Some(false) {
        disk = disk.without(is_of_a_child);
    }
    let (mut session, mut verdict) = (String::new(), Ok(()));
    for (step, number) in steps.iter().zip(1..) {
        if let Some(folder) = &step.remove {
            fs::remove_dir_all(work.join(folder))?;
        }
        let argv = step.argv(&session);
        let mut omp = sandbox.launch(&argv)?;
        if let Some(folder) = &step.cwd {
            fs::create_dir_all(work.join(folder))?;
            omp.current_dir(work.join(folder));
        }
        if !resumes(&argv) && scenario.settings.auto_resume != Some(true) {
            sandbox.model().rewind();
        }
        let mut process = cx.spawn(&sandbox, omp)?;
        sandbox.prompt(&mut process, &step.prompt);
        let turn = call(cx, process, step).await?;
        let name = if steps.len() > 1 {
            format!("run {number}")
        } else {
            String::new()
        };
        match &step.signal {
            // How much more omp prints before it exits depends on the load (18.2.3).
            Some(signal) => turn.through(&signal.at).observe(cx, &name),
            None => turn.observe(cx, &name),
        }
        // A fault may damage the stream on purpose, and text mode prints no events.
        let streams = scenario.fault.is_none() && turn.session().is_some() && is_json(&argv);
        let judged = if streams { turn.validate(cx) } else { Ok(()) };
        // The later calls are made even after a failure, so that all of them are observed.
        verdict = verdict.and(
            judged
                .and_then(|()| meets(&turn, &step.expect))
                .map_err(|stop| stop.within(&name)),
        );
        if let Some(id) = turn.session() {
            session = id.into();
        }
    }
    // A user's scenario may expect nothing, and has still to be played. Ours each expect enough.
    if let (Calls::Staged { .. }, Some(why)) = (calls, sandbox.unplayed()) {
        let unplayed = NoPass::failed("every call to be played", why);
        verdict = verdict.and(Err(unplayed));
    }
    // How much a signalled omp has saved depends on the load.
    if steps.iter().all(|step| step.signal.is_none()) {
        cx.disk(&disk)?;
    }
    verdict
}

/// A child's files are in a folder beside its parent's session.
fn is_of_a_child(path: &str) -> bool {
    let below = path.split_once("/sessions/");
    below.is_some_and(|(_, below)| below.matches('/').count() > 1)
}

fn resumes(argv: &[String]) -> bool {
    let mut flags = argv.iter().filter_map(|word| word.split('=').next());
    flags.any(|flag| matches!(flag, "--resume" | "-r" | "--session" | "--continue" | "-c"))
}

pub(crate) fn is_json(argv: &[String]) -> bool {
    argv.iter().any(|word| word == "--mode=json")
        || argv.windows(2).any(|two| two == ["--mode", "json"])
}

async fn call(cx: &Context, mut process: Process, step: &Invocation) -> Outcome<Turn> {
    cx.given(step.prompt.as_str());
    if let Some(SignalAt { name, at, .. }) = &step.signal {
        let mut seen = 0;
        let event = until(
            &mut process,
            &format!("the event {at}, to signal at"),
            |event| {
                seen += usize::from(at.matches(event));
                seen == at.nth()
            },
        )
        .await?;
        // The event comes before the command, and a signal between the two is another story.
        if !cx.target.fake && event["type"] == "tool_execution_start" {
            process.has_child(COMMAND_LIMIT).await;
        }
        process.try_signal(*name).map_err(NoPass::skipped)?;
    }
    let mut turn = Turn::finish(&mut process).await?;
    if step.signal.is_some() {
        // A signal can cut the last line anywhere.
        let whole = memchr::memrchr(b'\n', &turn.stdout).map_or(0, |end| end + 1);
        turn.stdout.truncate(whole);
    }
    Ok(turn)
}

fn meets(turn: &Turn, expect: &Expect) -> Outcome {
    expect.exit.map_or(Ok(()), |code| turn.exits(code))?;
    expect
        .answer
        .as_ref()
        .map_or(Ok(()), |answer| turn.answers(answer))?;
    expect
        .stop_reason
        .as_ref()
        .map_or(Ok(()), |reason| turn.stops_for(reason))?;
    let mut from = 0;
    for mark in &expect.events {
        let found = turn.places(mark).find(|&at| at >= from);
        let expected = || {
            let marks = Vec::from_iter(expect.events.iter().map(ToString::to_string));
            format!("the event {mark}, in the order {}", marks.join(", "))
        };
        from = 1 + found.ok_or_else(|| NoPass::failed(expected(), turn.outline()))?;
    }
    for mark in &expect.no_events {
        let absent = turn.places(mark).next().is_none();
        ensure(absent, format_args!("no event {mark}"), turn.outline())?;
    }
    let stdout = String::from_utf8_lossy(&turn.stdout);
    for (name, text, wanted) in [
        ("stdout", &*stdout, &expect.stdout),
        ("stderr", &turn.stderr, &expect.stderr),
    ] {
        if let Some(wanted) = wanted {
            let got = if text.is_empty() { "nothing" } else { text };
            ensure(
                text.contains(wanted),
                format_args!("{wanted:?} on {name}"),
                got,
            )?;
        }
    }
    Ok(())
}
