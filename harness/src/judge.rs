//! `ompkit judge`: puts a driver through each known fault of print mode.
//!
//! A driver is any command that takes a prompt on stdin and runs `omp` from PATH. It must print
//! the answer and exit 0, or exit non-zero where there is no answer to trust.

mod rerun;
mod rules;

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use fake_omp::scenario::Judged;
use futures_util::{StreamExt, stream};
use rustix::process::{Pid, WaitOptions, test_kill_process, waitpid};

use crate::process::Process;
use crate::report::{Case, Report, Run, Status};
use crate::stage::{Play, Stage};
use rules::{Row, did, rows, verdict};

/// Long enough for a driver to wait out a grace period on a loaded machine.
pub const DEFAULT_LIMIT: Duration = Duration::from_secs(30);

const PROMPT: &str = "Review the change and give your verdict.\n";

/// How long omp's processes may take to end after the driver has.
const ORPHAN_GRACE: Duration = Duration::from_secs(3);

pub struct Options {
    pub driver: Vec<OsString>,
    pub ompkit: PathBuf,
    /// What the user typed to start it.
    pub invoked_as: OsString,
    /// The faults to run; all if empty.
    pub only: Vec<String>,
    /// How long one run of the driver may take, beyond its own timeout.
    pub limit: Duration,
    /// After how long the driver gives up on omp.
    pub driver_timeout: Option<Duration>,
    pub jobs: usize,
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
    let mut cases = Vec::new();
    for row in &rows {
        progress(cases.len(), rows.len());
        cases.push(case(row, options).await?);
        let last = &cases[cases.len() - 1];
        match &last.status {
            Status::Skipped { .. } => {}
            Status::CouldNotRun { reason } => {
                let stderr = crate::report::excerpt(last.stderr.trim_end());
                return Err(io::Error::other(format!("{reason}\n{stderr}").trim_end()));
            }
            _ => break,
        }
    }
    let first = cases.len();
    let others = stream::iter(rows.iter().enumerate().skip(first));
    let mut running = others
        .map(async |(at, row)| (at, case(row, options).await))
        .buffer_unordered(options.jobs.max(1));
    cases.resize_with(rows.len(), Case::default);
    for done in first.. {
        progress(done, rows.len());
        let Some((at, case)) = running.next().await else {
            break;
        };
        cases[at] = case?;
    }
    Ok(Report {
        title: "ompkit judge".into(),
        runs: vec![Run {
            target: rerun::join(&options.driver),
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
    Ok(Case {
        name: format!("judge/{}", row.name),
        summary: row.shows.clone(),
        status,
        seconds: started.elapsed().as_secs_f64(),
        stderr,
        rerun: rerun::command(row.name, options),
        ..Case::default()
    })
}

async fn run(row: &Row, options: &Options, limit: Duration) -> io::Result<(Status, String)> {
    let stage = Stage::new(&options.ompkit, Play::Scenario(row.name))?;
    let mut driver = Process::spawn(stage.command(&options.driver), limit)?;
    driver.send(PROMPT.repeat(row.prompt_bytes / PROMPT.len() + 1));
    let output = driver.finish().await;
    let processes = stage.processes();
    if processes.is_empty() {
        let reason = format!(
            "the driver did not run omp from PATH ({}); it takes the prompt on stdin",
            did(&output)
        );
        return Ok((Status::CouldNotRun { reason }, output.stderr));
    }
    let left = match row.judged {
        Judged::WithTimeout => still_running(processes).await,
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
