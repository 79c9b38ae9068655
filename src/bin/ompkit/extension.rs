//! `ompkit extension`.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;

use crate::output;

/// Write out the Noli bridge's extension, and print the path for `omp -e` or `omp plugin install`
#[derive(clap::Args, Default)]
#[command(after_help = "Example:\n  \
    export NOLI_BRIDGE_DIR=\"$(mktemp -d)\" NOLI_BRIDGE_TOKEN=\"$(openssl rand -hex 32)\"\n  \
    omp --mode rpc-ui -e \"$(ompkit extension)\"")]
pub(crate) struct Args {
    /// Where to write it [default: a folder in your cache]
    #[arg(long, short, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The `noli-bridge` program to run, which is smaller [default: this program]
    #[arg(long, value_name = "PATH")]
    sidecar: Option<PathBuf>,
}

pub(crate) fn run(args: Args) -> anyhow::Result<ExitCode> {
    let path = install(args)?;
    output::result([path.as_os_str().as_bytes(), b"\n"].concat())?;
    Ok(ExitCode::SUCCESS)
}

/// Writes the extension and gives its path. The default arguments put it in the cache.
pub(crate) fn install(args: Args) -> anyhow::Result<PathBuf> {
    let sidecar = match args.sidecar {
        Some(program) => {
            let found = which::which(&program).with_context(|| {
                format!("{} is not a program that can be run", program.display())
            })?;
            vec![std::path::absolute(found)?]
        }
        None => vec![
            std::env::current_exe().context("cannot find this program's own path")?,
            "noli-bridge".into(),
        ],
    };
    let dir = match args.out {
        Some(dir) => dir,
        // A folder for each installation, so that two do not overwrite each other's.
        None => {
            let mut installation = DefaultHasher::new();
            sidecar.hash(&mut installation);
            let cache = dirs::cache_dir().context("you have no cache folder; pass --out")?;
            cache.join(format!(
                "ompkit/extension-{:08x}",
                installation.finish() as u32
            ))
        }
    };
    ompkit::bridge::write_extension(&dir, &sidecar)
        .with_context(|| format!("cannot write the extension to {}", dir.display()))
}
