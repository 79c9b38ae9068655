//! `ompkit judge`.

use std::ffi::OsString;
use std::process::ExitCode;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use indicatif::{ProgressBar, ProgressStyle};
use ompkit_harness::judge::{self, Options};
use ompkit_harness::process::{Orphanage, interruptible};
use ompkit_harness::report::Format;

use crate::output;

/// Test any omp driver against the known faults of print mode
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    ompkit judge -- ompkit ask\n  \
    ompkit judge --driver-timeout 10s -- python3 driver.py --timeout 10\n\n\
    The driver gets a prompt on stdin, and the fake first on PATH as omp. It should print the \
    answer and exit 0, or exit non-zero when there is none to trust.")]
pub(crate) struct Args {
    /// Run only these faults
    #[arg(long, value_name = "FAULT", value_delimiter = ',')]
    only: Vec<String>,
    /// When the driver gives up on omp. Faults in which omp never ends need it
    #[arg(long, value_name = "TIME")]
    driver_timeout: Option<humantime::Duration>,
    /// How long the driver may take for one fault, beyond its own timeout
    #[arg(long, value_name = "TIME", default_value_t = judge::DEFAULT_LIMIT.into())]
    timeout: humantime::Duration,
    /// How many copies of the driver run at once
    #[arg(short, long, default_value_t = 4, value_parser = clap::value_parser!(u8).range(1..))]
    jobs: u8,
    /// The form of the report
    #[arg(long, default_value = "text", value_parser = PossibleValuesParser::new(Format::NAMES).try_map(|name| name.parse::<Format>()))]
    format: Format,
    /// The driver and its arguments
    #[arg(last = true, required = true)]
    driver: Vec<OsString>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let options = Options {
        driver: args.driver,
        ompkit: std::env::current_exe()?,
        invoked_as: std::env::args_os().next().unwrap_or_default(),
        only: args.only,
        limit: args.timeout.into(),
        driver_timeout: args.driver_timeout.map(Into::into),
        jobs: args.jobs.into(),
    };
    let _orphans = Orphanage::open();
    let style = ProgressStyle::with_template("{bar:24} {pos}/{len} {elapsed}")?;
    let bar = ProgressBar::no_length().with_style(style);
    bar.enable_steady_tick(Duration::from_millis(500));
    let progress = |done, all| {
        bar.set_length(all as u64);
        bar.set_position(done as u64);
    };
    let judged =
        output::block_on(async { Ok(interruptible(judge::judge(&options, progress)).await?) });
    bar.finish_and_clear();
    let report = match judged? {
        Ok(report) => report?,
        Err(interrupted) => return Ok(ExitCode::from(interrupted)),
    };
    let colour = anstream::AutoStream::choice(&std::io::stdout()) != anstream::ColorChoice::Never;
    output::result(report.render(args.format, colour))?;
    Ok(ExitCode::from(report.exit_code()))
}
