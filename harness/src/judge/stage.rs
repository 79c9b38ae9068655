//! Runs someone's command as they would, but with the fake first on PATH as `omp`.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

pub(crate) struct Stage {
    folder: TempDir,
    path: OsString,
}

impl Stage {
    /// `ompkit` is the fake under the name `omp`.
    pub(crate) fn new(ompkit: &Path) -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("ompkit-").tempdir()?;
        let bin = folder.path().join("bin");
        std::fs::create_dir(&bin)?;
        std::os::unix::fs::symlink(ompkit, bin.join("omp"))?;
        let rest = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::join_paths([bin].into_iter().chain(std::env::split_paths(&rest)));
        let path = path.map_err(io::Error::other)?;
        Ok(Self { folder, path })
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// It keeps the user's folder and environment, which their command may need.
    pub(crate) fn command(&self, words: &[OsString]) -> Command {
        let mut command = Command::new(words.first().cloned().unwrap_or_default());
        command.args(words.iter().skip(1));
        for name in ["SCENARIO", "FAULT", "REPLAY", "GATES"] {
            command.env_remove(format!("FAKE_OMP_{name}"));
        }
        command
            .env("PATH", &self.path)
            .env("FAKE_OMP_HOME", self.path("home"))
            .env("FAKE_OMP_JOURNAL", self.path("journal"));
        command
    }

    /// Whether any command has started the fake.
    pub(crate) fn was_called(&self) -> bool {
        self.path("journal").exists()
    }
}
