//! `ompkit catalogue`, which is for those who work on the fake.

use std::env;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use fake_omp::shared::catalogue::ALL;
use ompkit_harness::commands::catalogue;
use ompkit_harness::host::process::Orphanage;
use ompkit_harness::host::target::{Target, install};

use crate::{check, output};

const START_LIMIT: Duration = Duration::from_secs(180);

/// Take omp's own lists of tools, flags, settings and the like from real releases
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder of the catalogues. Rows of other releases are kept
    #[arg(required_unless_present = "table", requires = "omp_version")]
    folder: Option<PathBuf>,
    /// The releases to install from npm and ask
    #[arg(long, value_name = "VERSION", value_delimiter = ',',
          value_parser = install::parse_version)]
    omp_version: Vec<String>,
    /// A catalogue to take [default: all]
    #[arg(long, value_delimiter = ',',
          value_parser = ALL.iter().map(|it| it.kind).collect::<Vec<_>>())]
    kind: Vec<String>,
    /// Print the manual's page of what the fake does about each entry
    #[arg(long, exclusive = true)]
    table: bool,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    match &args.folder {
        Some(folder) => {
            let _orphanage = Orphanage::open();
            output::block_on(take(&args, folder))?;
        }
        None => output::result(catalogue::table::page())?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn take(args: &Args, folder: &Path) -> anyhow::Result<()> {
    let ompkit = env::current_exe().context("cannot find this program's own file")?;
    let is_wanted = |kind: &&str| args.kind.is_empty() || args.kind.iter().any(|it| it == kind);
    for source in check::sources(&[], &args.omp_version, false).await? {
        let target = Target::open(&source, &ompkit, START_LIMIT).await?;
        for kind in ALL.iter().map(|it| it.kind).filter(is_wanted) {
            let saved = catalogue::save(&target, kind, folder).await;
            let count = saved.with_context(|| target.label().to_owned())?;
            output::result(format!("{}: {count} {kind}\n", target.label()))?;
        }
    }
    Ok(())
}
