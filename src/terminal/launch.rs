//! Starts omp with the bridge, making whichever of the directory and the token the caller has not.

use std::fs::DirBuilder;
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::os::unix::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use ompkit_harness::commands::record::{Wrapped, reenact};
use ompkit_protocol::bridge::{DIR_VARIABLE, TOKEN_FILE_VARIABLE, Token, socket_name};
use tempfile::{TempDir, TempPath};

use super::handover::Handover;

pub(super) const DIR_PREFIX: &str = "ompkit-launch-";
/// The random part of a directory's name.
const RANDOM_CHARS: usize = 6;
/// Linux allows no higher one, and other systems stay below it.
const HIGHEST_PID: u32 = 1 << 22;

/// How omp gets its token.
enum TokenSource {
    /// The caller's `NOLI_BRIDGE_TOKEN`, which is in the environment already.
    Inherited,
    /// The caller's `NOLI_BRIDGE_TOKEN_FILE`, which only omp reads.
    File(PathBuf),
    /// A token of our own. The extension removes its file, and so do we if omp ends before that.
    Made(TempPath),
}

/// What omp needs to open a bridge. Whatever was made for it goes when omp has ended.
pub struct Launch {
    dir: PathBuf,
    token: TokenSource,
    handover: Option<Handover>,
    made_dir: Option<TempDir>,
}

impl Launch {
    pub fn from_env() -> Result<Self> {
        let (dir, made_dir) = match dir_from_env() {
            // omp may change its working directory before the bridge starts.
            Some(dir) => (std::path::absolute(dir)?, None),
            None => {
                let parent = parent_dir();
                let made = tempfile::Builder::new()
                    .prefix(DIR_PREFIX)
                    .rand_bytes(RANDOM_CHARS)
                    .permissions(PermissionsExt::from_mode(0o700))
                    .tempdir_in(&parent)
                    .with_context(|| {
                        format!(
                            "cannot make a directory for the bridge in {}",
                            parent.display()
                        )
                    })?;
                (made.path().to_owned(), Some(made))
            }
        };
        let (token, handover) = match (path_from_env(TOKEN_FILE_VARIABLE), Token::from_env()) {
            (Some(file), _) => (TokenSource::File(std::path::absolute(file)?), None),
            (None, Some(_)) => (TokenSource::Inherited, None),
            (None, None) => {
                DirBuilder::new()
                    .recursive(true)
                    .mode(0o700)
                    .create(&dir)
                    .with_context(|| format!("cannot make {}", dir.display()))?;
                let token = random_token()?;
                let handover = Handover::start(&dir, token.clone())?;
                let file = token_file(&dir, &token).with_context(|| {
                    format!("cannot write the token's file in {}", dir.display())
                })?;
                (TokenSource::Made(file), Some(handover))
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
        omp.env(DIR_VARIABLE, &self.dir);
        match &self.token {
            TokenSource::Inherited => &mut omp,
            TokenSource::File(file) => omp.env(TOKEN_FILE_VARIABLE, file),
            TokenSource::Made(file) => omp.env(TOKEN_FILE_VARIABLE, file),
        };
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
        Ok(reenact(ending))
    }
}

pub(super) fn dir_from_env() -> Option<PathBuf> {
    path_from_env(DIR_VARIABLE)
}

fn path_from_env(variable: &str) -> Option<PathBuf> {
    let path = std::env::var_os(variable)?;
    (!path.is_empty()).then(|| path.into())
}

/// Where launches make their directories. A socket's path has about 100 bytes at most, so a long
/// `TMPDIR` is passed over.
pub(super) fn parent_dir() -> PathBuf {
    let name = format!("{DIR_PREFIX}{}", "x".repeat(RANDOM_CHARS));
    let socket = Path::new(&name).join(socket_name(HIGHEST_PID));
    let runtime_dir = dirs::runtime_dir().filter(|dir| dir.is_dir());
    let choices = [std::path::absolute(std::env::temp_dir()).ok(), runtime_dir];
    choices
        .into_iter()
        .flatten()
        .find(|parent| SocketAddr::from_pathname(parent.join(&socket)).is_ok())
        .unwrap_or_else(|| "/tmp".into())
}

pub(super) fn export_line(dir: &Path) -> String {
    let dir = dir.to_string_lossy();
    let quoted = shlex::try_quote(&dir).expect("a path holds no NUL");
    format!("export {DIR_VARIABLE}={quoted}")
}

/// Any process of the user can read omp's environment for as long as omp runs.
fn token_file(dir: &Path, token: &Token) -> std::io::Result<TempPath> {
    let mut file = tempfile::NamedTempFile::with_prefix_in("token-", dir)?;
    file.write_all(token.expose().as_bytes())?;
    Ok(file.into_temp_path())
}

fn random_token() -> Result<Token> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).context("cannot make a token")?;
    Ok(Token::new(bytes.map(|byte| format!("{byte:02x}")).concat()))
}
