//! Every benchmark, as one Markdown table. docs/dev/performance.md has the figures and their method.
//!
//! `cargo bench` runs them all and `cargo bench -- stream` one. `OMPKIT_BENCH_OMP` names real omp.

mod busy_omp;
mod fixtures;
mod real_omp;
mod show;
mod sidecar;
mod stream;
mod suite;
mod support;
mod turn;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;

type Benchmark = (&'static str, fn() -> Result<()>);

const ALL: &[Benchmark] = &[
    ("stream", stream::run),
    ("show", show::run),
    ("turn", turn::run),
    ("suite", suite::run),
    ("rust", fixtures::rust),
    ("pytest", fixtures::pytest),
    ("node", fixtures::node),
    ("go", fixtures::go),
    ("latency", busy_omp::latency),
    ("sidecar", sidecar::run),
    ("load", busy_omp::load),
];

fn main() -> Result<ExitCode> {
    let args: Vec<OsString> = std::env::args_os().skip(1).collect();
    if args.first().is_some_and(|first| first == "meter") {
        return support::meter(&args[1..]);
    }
    let wanted: Vec<&OsString> = args.iter().filter(|arg| *arg != "--bench").collect();
    let names: Vec<&str> = ALL.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = wanted
        .iter()
        .find(|arg| !names.iter().any(|name| **arg == name))
    {
        anyhow::bail!(
            "no benchmark is named {unknown:?}; there are {}",
            names.join(", ")
        );
    }
    support::row(["Figure", "Measured", "Target", "Result"]);
    support::row(["---"; 4]);
    let mut code = ExitCode::SUCCESS;
    for (name, run) in ALL {
        if (wanted.is_empty() || wanted.iter().any(|arg| *arg == name))
            && let Err(error) = run()
        {
            support::row([name, &format!("{error:#}"), "", "COULD NOT RUN"]);
            code = ExitCode::from(2);
        }
    }
    Ok(code)
}
