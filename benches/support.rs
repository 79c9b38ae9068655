//! What the benchmarks share: measuring a process, and printing a figure beside its target.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use wait4::Wait4;

pub(crate) const OMPKIT: &str = env!("CARGO_BIN_EXE_ompkit");
pub(crate) const FAKE_OMP: &str = env!("CARGO_BIN_EXE_fake-omp");
pub(crate) const NOLI_BRIDGE: &str = env!("CARGO_BIN_EXE_noli-bridge");
pub(crate) const MIB: f64 = 1024.0 * 1024.0;

/// What a process cost, with the descendants that it waited for.
#[derive(Debug, Clone, Copy, serde::Serialize, serde::Deserialize)]
pub(crate) struct Cost {
    pub(crate) wall: Duration,
    pub(crate) cpu: Duration,
    pub(crate) peak_bytes: u64,
}

/// Measures a program from a fresh, small process: a child inherits its parent's peak memory.
pub(crate) struct Meter(tempfile::NamedTempFile);

impl Meter {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self(tempfile::NamedTempFile::new()?))
    }

    /// Runs `program` under the meter. Arguments, environment, stdio and the exit code pass through.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("meter").arg(self.0.path()).arg(program);
        Ok(command)
    }

    /// The cost of the last command that ended.
    pub(crate) fn cost(&self) -> Result<Cost> {
        Ok(serde_json::from_slice(&std::fs::read(self.0.path())?)?)
    }
}

/// The process that [`Meter::command`] starts.
pub(crate) fn meter(args: &[OsString]) -> Result<ExitCode> {
    let [report, program, args @ ..] = args else {
        anyhow::bail!("usage: meter REPORT PROGRAM…")
    };
    let started = Instant::now();
    let ended = Command::new(program)
        .args(args)
        .spawn()
        .context("cannot start it")?
        .wait4()?;
    let cost = Cost {
        wall: started.elapsed(),
        cpu: ended.rusage.utime + ended.rusage.stime,
        peak_bytes: ended.rusage.maxrss,
    };
    std::fs::write(Path::new(report), serde_json::to_vec(&cost)?)?;
    Ok(ExitCode::from(
        ended.status.code().map_or(1, |code| code as u8),
    ))
}

/// The value below which `fraction` of the samples lie.
pub(crate) fn quantile<T: Copy + PartialOrd>(samples: &[T], fraction: f64) -> T {
    let mut sorted = samples.to_vec();
    sorted.sort_by(|a, b| a.partial_cmp(b).expect("no sample is NaN"));
    sorted[((sorted.len() - 1) as f64 * fraction).round() as usize]
}

/// Prints one row of the table.
pub(crate) fn figure(what: &str, measured: &str, target: &str, met: bool) {
    row([what, measured, target, if met { "met" } else { "MISSED" }]);
}

pub(crate) fn row(cells: [&str; 4]) {
    let _ = writeln!(std::io::stdout(), "| {} |", cells.join(" | "));
}

pub(crate) fn ratio(what: &str, ours: f64, theirs: f64, goal: f64) {
    let measured = format!("{:.2} times ({ours:.2} ms, {theirs:.2} ms)", ours / theirs);
    figure(
        what,
        &measured,
        &format!("at most {goal} times"),
        ours / theirs <= goal,
    );
}

pub(crate) fn succeed(command: &mut Command) -> Result<()> {
    let output = command.stdin(Stdio::null()).output()?;
    ensure!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}

/// The median milliseconds of each, taking turns.
pub(crate) fn medians<const N: usize>(
    rounds: usize,
    work: [&dyn Fn() -> Result<()>; N],
) -> Result<[f64; N]> {
    let mut samples = [(); N].map(|()| Vec::new());
    for _ in 0..rounds {
        for (work, samples) in work.iter().zip(&mut samples) {
            let started = Instant::now();
            work()?;
            samples.push(started.elapsed().as_secs_f64() * 1e3);
        }
    }
    Ok(samples.map(|it| quantile(&it, 0.5)))
}
