//! Starts omp with the bridge, making whichever of the directory and the token the caller has not.

use std::fs::DirBuilder;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use ompkit_harness::record::Wrapped;
use ompkit_protocol::bridge::{DIR_VARIABLE, TOKEN_VARIABLE, Token};
use tempfile::TempDir;

use super::handover::Handover;

pub(super) const DIR_PREFIX: &str = "ompkit-launch-";

/// What omp needs to open a bridge. Whatever was made for it goes when omp has ended.
pub struct Launch {
    dir: PathBuf,
    token: Token,
    handover: Option<Handover>,
    made_dir: Option<TempDir>,
}

impl Launch {
    pub fn from_env() -> Result<Self> {
        let (dir, made_dir) = match dir_from_env() {
            // omp may change its working directory before the bridge starts.
            Some(dir) => (std::path::absolute(dir)?, None),
            None => {
                let made = tempfile::Builder::new()
                    .prefix(DIR_PREFIX)
                    .permissions(PermissionsExt::from_mode(0o700))
                    .tempdir()
                    .context("cannot make a directory for the bridge")?;
                (made.path().to_owned(), Some(made))
            }
        };
        let (token, handover) = match Token::from_env() {
            Some(token) => (token, None),
            None => {
                (DirBuilder::new().recursive(true).mode(0o700).create(&dir))
                    .with_context(|| format!("cannot make {}", dir.display()))?;
                let token = random_token()?;
                (token.clone(), Some(Handover::start(&dir, token)?))
            }
        };
        Ok(Self {
            dir,
            token,
            handover,
            made_dir,
        })
    }

    /// What another terminal must be told, unless the caller chose the directory.
    pub fn export_line(&self) -> Option<String> {
        self.made_dir.as_ref().map(|dir| export_line(dir.path()))
    }

    /// Runs omp in this process's place, and ends as it ended.
    pub fn run(self, mut omp: Command) -> Result<ExitCode> {
        omp.env(DIR_VARIABLE, &self.dir)
            .env(TOKEN_VARIABLE, self.token.expose());
        let failed = format!(
            "cannot start {}; install omp, or name it with --omp",
            omp.get_program().display()
        );
        if self.handover.is_none() && self.made_dir.is_none() {
            // With nothing to clean up, omp keeps this pid, under which a GUI looks for the socket.
            return Err(omp.exec()).context(failed);
        }
        let ending = Wrapped::spawn(&mut omp).context(failed)?.wait(|_| {})?;
        // Ending by a signal runs no destructor.
        drop(self);
        Ok(ending.reenact())
    }
}

pub(super) fn dir_from_env() -> Option<PathBuf> {
    let dir = std::env::var_os(DIR_VARIABLE)?;
    (!dir.is_empty()).then(|| dir.into())
}

pub(super) fn export_line(dir: &Path) -> String {
    let dir = dir.to_string_lossy();
    let quoted = shlex::try_quote(&dir).expect("a path holds no NUL");
    format!("export {DIR_VARIABLE}={quoted}")
}

fn random_token() -> Result<Token> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).context("cannot make a token")?;
    Ok(Token::new(bytes.map(|byte| format!("{byte:02x}")).concat()))
}
