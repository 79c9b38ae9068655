//! Real omp, or the fake, in the harness's sandbox and under the meter.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use ompkit_harness::host::sandbox::Sandbox;
use ompkit_harness::host::target::{Source, Target};

use crate::support::{Meter, OMPKIT};

pub(crate) const LIMIT: Duration = Duration::from_secs(600);

pub(crate) fn block_on(work: impl Future<Output = Result<()>>) -> Result<()> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_all().build()?.block_on(work)
}

pub(crate) async fn target(program: impl Into<PathBuf>) -> Result<Target> {
    Ok(Target::open(&Source::Program(program.into()), OMPKIT.as_ref(), LIMIT).await?)
}

pub(crate) async fn real() -> Result<Target> {
    let program = std::env::var_os("OMPKIT_BENCH_OMP");
    let target = target(program.context("set OMPKIT_BENCH_OMP to the path of real omp")?).await?;
    anyhow::ensure!(!target.is_fake(), "OMPKIT_BENCH_OMP names a fake");
    Ok(target)
}

/// The sandbox's omp, with no arguments.
pub(crate) fn metered(sandbox: &Sandbox, meter: &Meter) -> Result<Command> {
    let template = meter.command(sandbox.omp().get_program())?;
    let mut command = sandbox.command(template.get_program());
    command.args(template.get_args());
    Ok(command)
}
