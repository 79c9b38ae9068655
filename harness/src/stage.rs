//! Runs someone's command as they would, but with the fake first on PATH as `omp`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use rustix::fs::Access;
use tempfile::TempDir;

pub(crate) struct Stage {
    folder: TempDir,
    search_path: OsString,
    variables: [(&'static str, PathBuf); 3],
}

impl Stage {
    /// The fake replays the recording in the folder of this name, inside the stage.
    pub(crate) fn new(ompkit: &Path, recording: &str) -> io::Result<Self> {
        Self::build(ompkit, recording).map_err(|error| {
            let why = format!("cannot set the fake up in a temporary folder: {error}; see TMPDIR");
            io::Error::new(error.kind(), why)
        })
    }

    fn build(ompkit: &Path, recording: &str) -> io::Result<Self> {
        let private = || fs::Permissions::from_mode(0o700);
        let mut builder = tempfile::Builder::new();
        let folder = builder.prefix("ompkit-").permissions(private()).tempdir()?;
        let inside = |name| folder.path().join(name);
        let variables = [
            ("FAKE_OMP_HOME", inside("home")),
            ("FAKE_OMP_JOURNAL", inside("journal")),
            ("FAKE_OMP_REPLAY", inside(recording)),
        ];
        let omp = inside("bin/omp");
        fs::create_dir(inside("bin"))?;
        fs::write(&omp, script(ompkit, &variables).map_err(io::Error::other)?)?;
        fs::set_permissions(&omp, private())?;
        // On a `noexec` mount the search of PATH would go on to the real omp.
        rustix::fs::access(&omp, Access::EXEC_OK)?;
        let rest = std::env::var_os("PATH").unwrap_or_default();
        let folders = [inside("bin")].into_iter();
        let search_path = std::env::join_paths(folders.chain(std::env::split_paths(&rest)));
        Ok(Self {
            search_path: search_path.map_err(io::Error::other)?,
            variables,
            folder,
        })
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
        // For a command that starts a fake of its own.
        command.envs(self.variables.clone());
        command.env("PATH", &self.search_path);
        command
    }
}

/// It sets the variables itself, since a careful driver clears omp's environment.
fn script(ompkit: &Path, variables: &[(&str, PathBuf)]) -> Result<Vec<u8>, shlex::QuoteError> {
    let quote = |path: &Path| shlex::bytes::try_quote(path.as_os_str().as_bytes()).map(Vec::from);
    let mut script = b"#!/bin/sh\n".to_vec();
    for (name, value) in variables {
        script.extend([format!("export {name}=").into(), quote(value)?, "\n".into()].concat());
    }
    script.extend([b"exec ", &quote(ompkit)?[..], b" fake-omp \"$@\"\n"].concat());
    Ok(script)
}
