//! The release whose calls a folder of recordings stands for. It is installed only once a call needs it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io};

use serde::{Deserialize, Serialize};

use crate::host::target::Target;

/// In the run's private folder, once the release has been made ready.
const TARGET: &str = "target.json";

/// What npm needs of the run's environment, which a driver may clear before it calls omp.
const FOR_INSTALLING: [&str; 4] = ["PATH", "HOME", "OMPKIT_CACHE", "XDG_CACHE_HOME"];

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct WantedRelease {
    pub(super) release: String,
    pub(super) folder: PathBuf,
    ompkit: PathBuf,
    variables: Vec<(String, Option<OsString>)>,
}

impl WantedRelease {
    pub(super) fn new(release: &str, folder: &Path, ompkit: &Path) -> io::Result<Self> {
        let made = fs::create_dir_all(folder).and_then(|()| dunce::canonicalize(folder));
        let unusable =
            |error| io::Error::other(format!("cannot replay {}: {error}", folder.display()));
        Ok(Self {
            release: release.into(),
            folder: made.map_err(unusable)?,
            ompkit: ompkit.into(),
            variables: FOR_INSTALLING.map(|it| (it.into(), env::var_os(it))).into(),
        })
    }

    pub(super) fn keep(target: &Target, private: &Path) -> io::Result<()> {
        fs::write(private.join(TARGET), serde_json::to_vec(target)?)
    }

    /// The first call to ask installs it, and the others wait.
    #[cfg_attr(windows, expect(dead_code))]
    pub(super) fn target(&self, private: &Path) -> io::Result<Target> {
        let lock = File::create(private.join("target.lock"))?;
        lock.lock()?;
        if !private.join(TARGET).exists() {
            let mut command = Command::new(&self.ompkit);
            command.args(["run", "--describe", "--omp-version", &self.release]);
            for (name, value) in &self.variables {
                match value {
                    Some(value) => command.env(name, value),
                    None => command.env_remove(name),
                };
            }
            let output = command.stdin(Stdio::null()).output()?;
            if !output.status.success() {
                let why = String::from_utf8_lossy(&output.stderr);
                let why = format!(
                    "no recording fits, and omp {} is not to be had: {}",
                    self.release,
                    why.trim()
                );
                return Err(io::Error::other(why));
            }
            fs::write(private.join(TARGET), output.stdout)?;
        }
        Ok(serde_json::from_slice(&fs::read(private.join(TARGET))?)?)
    }
}
