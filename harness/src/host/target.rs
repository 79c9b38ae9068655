//! The program under test.

pub mod install;
pub mod network;

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

/// A program that has answered `--version`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Target {
    /// The name in reports.
    pub(crate) label: String,
    pub(crate) program: PathBuf,
    /// The release that it claims to be, such as `18.2.3`.
    pub(crate) version: String,
    /// The program wrote the fake's journal, so it runs no command and asks no model.
    pub(crate) fake: bool,
    /// Our own executable, for the extension and the sidecar.
    pub(crate) ompkit: PathBuf,
    /// The folders of its PATH.
    pub(crate) path: Vec<PathBuf>,
    /// What one start may leave for the next: compiled code, unpacked addons, measured retries.
    pub(crate) cache: PathBuf,
    /// Holds the cache of a program that we did not install, and which may change.
    #[serde(skip)]
    pub(super) temporary: Option<Arc<TempDir>>,
    /// `FAKE_OMP_VERSION`, the one variable of the user's that a target sees.
    pub(crate) profile: Option<String>,
    /// The arguments of `ompkit check` that name it.
    pub(crate) arguments: Vec<String>,
}

/// Where a target comes from.
#[derive(Debug, Clone)]
pub enum Source {
    BuiltIn,
    /// A path, or a name to find on PATH.
    Program(PathBuf),
    Release(install::Release),
}

impl Target {
    /// Adds its path to the label of each target that claims the same release as another.
    pub fn tell_apart(targets: &mut [Self]) {
        let labels: Vec<_> = targets.iter().map(|target| target.label.clone()).collect();
        for target in targets {
            let namesakes = labels.iter().filter(|label| **label == target.label);
            if namesakes.count() > 1 {
                target.label += &format!(" ({})", target.arguments.join(" "));
            }
        }
    }

    /// The same target, for use after this process has ended. `cache` replaces a temporary one.
    pub(crate) fn outliving(mut self, cache: PathBuf) -> Self {
        if self.temporary.take().is_some() {
            self.cache = cache;
        }
        self
    }

    pub fn label(&self) -> &str {
        &self.label
    }

    pub fn is_fake(&self) -> bool {
        self.fake
    }

    pub fn version(&self) -> &str {
        &self.version
    }
}
