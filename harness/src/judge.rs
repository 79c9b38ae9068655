//! `ompkit judge`: puts a driver through each known fault of print mode.
//!
//! A driver is any command that takes a prompt on stdin and runs `omp` from PATH. It must print
//! the answer and exit 0, or exit non-zero where there is no answer to trust.

pub(crate) mod stage;

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use fake_omp::scenario::{Builtin, Judged};
use futures_util::{StreamExt, stream};
use humantime::format_duration;
use rustix::process::{Pid, WaitOptions, test_kill_process, waitpid};

use crate::process::{Exit, Output, Process};
use crate::report::{Case, Report, Run, Status};
use stage::Stage;

/// A turn without a fault. A driver that fails on everything must not look good.
const CONTROL: &str = "plain";
const CONTROL_ANSWER: &str = "Hello there.";

/// Long enough for a driver to wait out a grace period on a loaded machine.
pub const DEFAULT_LIMIT: Duration = Duration::from_secs(30);

const PROMPT: &str = "Review the change and give your verdict.\n";

/// How long omp's processes may take to end after the driver has.
const ORPHAN_GRACE: Duration = Duration::from_secs(3);

pub struct Options {
    pub driver: Vec<OsString>,
    pub ompkit: PathBuf,
    /// The faults to run; all if empty.
    pub only: Vec<String>,
    /// How long one run of the driver may take, beyond its own timeout.
    pub limit: Duration,
    /// After how long the driver gives up on omp.
    pub driver_timeout: Option<Duration>,
    pub jobs: usize,
}

struct Row {
    name: &'static str,
    shows: String,
    must: String,
    answer: Option<String>,
    judged: Judged,
    prompt_bytes: usize,
}

/// The control, then the catalogue.
fn rows() -> io::Result<Vec<Row>> {
    let mut rows = Vec::new();
    for builtin in Builtin::all() {
        let scenario = builtin.parse().map_err(io::Error::other)?;
        let row = Row {
            name: builtin.name,
            shows: scenario.shows.clone(),
            must: "print the answer".into(),
            answer: None,
            judged: Judged::Always,
            prompt_bytes: 0,
        };
        if builtin.name == CONTROL {
            let answer = Some(CONTROL_ANSWER.into());
            rows.insert(0, Row { answer, ..row });
        } else if let Some(driver) = scenario.driver {
            rows.push(Row {
                must: driver.must,
                answer: driver.answer,
                judged: driver.judged,
                prompt_bytes: driver.prompt_bytes.unwrap_or(0),
                ..row
            });
        }
    }
    Ok(rows)
}

/// `progress` is told how many cases are done, of how many.
pub async fn judge(options: &Options, progress: impl Fn(usize, usize)) -> io::Result<Report> {
    let mut rows = rows()?;
    let names: Vec<&str> = rows.iter().map(|row| row.name).collect();
    if let Some(unknown) = (options.only.iter()).find(|name| !names.contains(&name.as_str())) {
        let why = format!("no fault is named {unknown}; they are {}", names.join(", "));
        return Err(io::Error::other(why));
    }
    rows.retain(|row| options.only.is_empty() || options.only.iter().any(|name| name == row.name));
    // One goes first and alone: a driver that reaches real omp must not be sent every prompt.
    let mut cases = vec![case(&rows[0], options).await?];
    if let Status::CouldNotRun { reason } = &cases[0].status {
        let stderr = crate::report::excerpt(cases[0].stderr.trim_end());
        return Err(io::Error::other(format!("{reason}\n{stderr}").trim_end()));
    }
    let others = stream::iter(rows.iter().enumerate().skip(1));
    let mut running = others
        .map(async |(at, row)| (at, case(row, options).await))
        .buffer_unordered(options.jobs.max(1));
    cases.resize_with(rows.len(), Case::default);
    for done in 1.. {
        progress(done, rows.len());
        let Some((at, case)) = running.next().await else {
            break;
        };
        cases[at] = case?;
    }
    Ok(Report {
        title: "ompkit judge".into(),
        runs: vec![Run {
            target: shell_words(&options.driver),
            cases,
            ..Run::default()
        }],
        ..Report::default()
    })
}

async fn case(row: &Row, options: &Options) -> io::Result<Case> {
    let started = Instant::now();
    let not_judged = |why: &str| {
        let reason = format!("not judged: {why}");
        (Status::Skipped { reason }, String::new())
    };
    let (status, stderr) = match (row.judged, options.driver_timeout) {
        (Judged::Always, _) => run(row, options, options.limit).await?,
        (Judged::WithTimeout, Some(theirs)) => run(row, options, theirs + options.limit).await?,
        (Judged::WithTimeout, None) => {
            not_judged("give the driver's timeout with --driver-timeout")
        }
        _ => not_judged(&format!(
            "one call's output does not show it (a driver must {})",
            row.must
        )),
    };
    let mut rerun = format!("ompkit judge --only {}", row.name);
    let limit = Some(options.limit).filter(|&limit| limit != DEFAULT_LIMIT);
    for (flag, time) in [
        ("timeout", limit),
        ("driver-timeout", options.driver_timeout),
    ] {
        if let Some(time) = time.map(format_duration) {
            rerun += &format!(" --{flag} {}", time.to_string().replace(' ', ""));
        }
    }
    Ok(Case {
        name: format!("judge/{}", row.name),
        summary: row.shows.clone(),
        status,
        seconds: started.elapsed().as_secs_f64(),
        stderr,
        rerun: format!("{rerun} -- {}", shell_words(&options.driver)),
        ..Case::default()
    })
}

async fn run(row: &Row, options: &Options, limit: Duration) -> io::Result<(Status, String)> {
    let stage = Stage::new(&options.ompkit)?;
    let mut command = stage.command(&options.driver);
    command.env("FAKE_OMP_SCENARIO", row.name);
    let mut driver = Process::spawn(command, limit)?;
    driver.send(PROMPT.repeat(row.prompt_bytes / PROMPT.len() + 1));
    let output = driver.finish().await;
    if output.exit.is_ok() && !stage.was_called() {
        let reason = format!(
            "the driver ended ({}) without running omp; it must find omp on PATH, and pass on \
             the FAKE_OMP_ variables",
            did(&output)
        );
        return Ok((Status::CouldNotRun { reason }, output.stderr));
    }
    let left = match row.judged {
        Judged::WithTimeout => still_running(fakes_processes(&stage)).await,
        _ => 0,
    };
    Ok((verdict(row, &output, left), output.stderr))
}

async fn still_running(mut pids: Vec<Pid>) -> usize {
    let deadline = Instant::now() + ORPHAN_GRACE;
    loop {
        pids.retain(|&pid| {
            // An orphan becomes our child, and would stay as a zombie.
            let _ = waitpid(Some(pid), WaitOptions::NOHANG);
            test_kill_process(pid).is_ok()
        });
        if pids.is_empty() || Instant::now() > deadline {
            return pids.len();
        }
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
}

/// The fake's own pids, and those of the commands that it left running.
fn fakes_processes(stage: &Stage) -> Vec<Pid> {
    let read = |name| std::fs::read_to_string(stage.path(name)).unwrap_or_default();
    let (journal, leftovers) = (read("journal"), read("home/leftovers"));
    let own = journal.lines().filter_map(|call| {
        let call: serde_json::Value = call.parse().ok()?;
        call["pid"].as_u64()?.try_into().ok()
    });
    let pids = own.chain(leftovers.lines().flat_map(str::parse));
    pids.filter(|&pid| pid > 0)
        .filter_map(Pid::from_raw)
        .collect()
}

fn verdict(row: &Row, output: &Output, left_running: usize) -> Status {
    let (is_right, outcome) = match &row.answer {
        Some(answer) => (
            output.exit == Ok(Exit::Code(0))
                && output.stdout.trim_ascii() == answer.as_bytes().trim_ascii(),
            format!("exit 0 with {}", quoted(answer.as_bytes())),
        ),
        None => (
            matches!(output.exit, Ok(Exit::Code(code)) if code != 0),
            "a non-zero exit".into(),
        ),
    };
    let got = match left_running {
        0 if is_right => return Status::Passed,
        0 => did(output),
        count => format!(
            "{}, and {count} of omp's processes left running",
            did(output)
        ),
    };
    let expected = format!("{outcome}: a driver must {}", row.must);
    Status::Failed { expected, got }
}

fn did(output: &Output) -> String {
    match output.exit {
        Ok(exit) => format!("{exit} with {}", quoted(&output.stdout)),
        Err(late) => format!("no exit: {late}, with {}", quoted(&output.stdout)),
    }
}

fn quoted(bytes: &[u8]) -> String {
    const SHOWN_CHARS: usize = 200;
    let text = String::from_utf8_lossy(bytes.trim_ascii());
    match text.char_indices().nth(SHOWN_CHARS) {
        _ if text.is_empty() => "nothing on stdout".into(),
        Some((end, _)) => format!("{:?}… ({} bytes)", &text[..end], text.len()),
        None => format!("{text:?}"),
    }
}

fn shell_words(words: &[OsString]) -> String {
    let words: Vec<_> = words.iter().map(|word| word.to_string_lossy()).collect();
    // An argument cannot hold the NUL that this refuses.
    shlex::try_join(words.iter().map(AsRef::as_ref)).unwrap_or_default()
}
