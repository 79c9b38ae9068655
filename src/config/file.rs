//! Finds magi's config files, and chooses the roster among them.

use std::io;
use std::path::{Path, PathBuf};

use super::Config;
use super::layer::Layer;

/// A config file could not be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The file could not be read.
    #[error("cannot read {}", path.display())]
    #[non_exhaustive]
    Read {
        /// The file.
        path: PathBuf,
        /// Why not.
        source: io::Error,
    },
    /// The file has a mistake.
    #[error("{}, line {line}: {problem}", path.display())]
    #[non_exhaustive]
    Invalid {
        /// The file.
        path: PathBuf,
        /// Where, counted from 1.
        line: usize,
        /// What is wrong. The line itself is not quoted, because it may hold a key.
        problem: String,
    },
}

impl Config {
    /// Reads one file and those that it includes. If none lists agents they are [autodetected](Self::autodetected).
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        Self::layered([path.as_ref().to_owned()])
    }

    /// Reads those of magi's files that exist: the user's `magi/config.toml`, then
    /// `.magi/config.toml` and `magi.toml` of the repository that holds `dir`. A later file's roster
    /// replaces an earlier one's. If none lists agents they are [autodetected](Self::autodetected).
    pub fn discover(dir: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let dir = dir.as_ref();
        let dir = dunce::canonicalize(dir).unwrap_or_else(|_| dir.into());
        let user = match std::env::var_os("MAGI_CONFIG_DIR") {
            Some(own) => (!own.is_empty()).then(|| own.into()),
            None => dirs::config_dir(),
        };
        let user = user.map(|dir: PathBuf| dir.join("magi/config.toml"));
        let files = |dir: &Path| [".magi/config.toml", "magi.toml"].map(|name| dir.join(name));
        // A roster names programs to run, so none is taken from above the repository.
        let top = ompkit_protocol::file::repositories(&dir)
            .next()
            .unwrap_or(&dir);
        let repository = dir
            .ancestors()
            .take_while(|dir| dir.starts_with(top))
            .map(files)
            .find(|files| files.iter().any(|file| file.exists()));
        let paths = user.into_iter().chain(repository.into_iter().flatten());
        Self::layered(paths.filter(|path| path.exists()))
    }

    fn layered(paths: impl IntoIterator<Item = PathBuf>) -> Result<Self, ConfigError> {
        let paths: Vec<PathBuf> = paths.into_iter().collect();
        let (mut roster, mut sessions) = (None, true);
        for at in 0..paths.len() {
            let layer = Layer::read(&paths, at)?;
            sessions = layer.sessions.unwrap_or(sessions);
            roster = layer.source.map(|source| (layer.agents, source)).or(roster);
        }
        let (agents, source) = match roster {
            Some((agents, source)) => (agents, Some(source)),
            None => (Self::autodetected().agents, None),
        };
        Ok(Self {
            agents,
            sessions,
            source,
        })
    }
}
