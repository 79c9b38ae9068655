//! Installs a release from npm into the cache. A release's folder appears by one rename, so it is
//! whole if it is there.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use ompkit_protocol::process::needs_unix;

use crate::host::excerpt::excerpt;
use crate::host::process::{self, Exit};

const PACKAGE: &str = "@oh-my-pi/pi-coding-agent";

pub(crate) const MAX_VERSION_BYTES: usize = 64;

/// For one npm command, and for the wait on another process's install.
const NPM_LIMIT: Duration = Duration::from_secs(20 * 60);

/// A release in the cache, installed or not.
#[derive(Debug, Clone)]
pub struct Release {
    pub version: String,
    pub(crate) folder: PathBuf,
}

/// Accepts `latest` or an exact version. npm would also take a URL or a folder, and run its scripts.
pub fn parse_version(text: &str) -> Result<String, String> {
    let version = text.strip_prefix('v').unwrap_or(text);
    let (core, tag) = version.split_once('-').unwrap_or((version, "0"));
    let number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || b".-".contains(&byte);
    let exact =
        core.split('.').count() == 3 && core.split('.').all(number) && tag.bytes().all(plain);
    if (exact && version.len() <= MAX_VERSION_BYTES) || text == "latest" {
        Ok(version.into())
    } else {
        Err("give an exact version, such as 18.2.3, or `latest`".into())
    }
}

/// `$OMPKIT_CACHE`, or else `ompkit` in the user's cache.
pub fn cache() -> io::Result<PathBuf> {
    let named = std::env::var_os("OMPKIT_CACHE").filter(|folder| !folder.is_empty());
    let folder = named
        .map(PathBuf::from)
        .or_else(|| Some(dirs::cache_dir()?.join("ompkit")));
    std::path::absolute(
        folder.ok_or_else(|| io::Error::other("no cache folder: set OMPKIT_CACHE"))?,
    )
}

impl Release {
    /// `version` is from [`parse_version`]. Only `latest` needs the registry.
    pub async fn resolve(version: &str, cache: &Path) -> io::Result<Self> {
        let version = match version {
            "latest" => latest().await?,
            exact => exact.to_owned(),
        };
        let folder = cache.join("omp").join(&version);
        Ok(Self { version, folder })
    }

    /// Each release once, installed. `announce` is told of one that has to be fetched.
    pub async fn install_all(
        versions: &[String],
        announce: impl Fn(&str),
    ) -> io::Result<Vec<Self>> {
        if cfg!(windows) && !versions.is_empty() {
            return Err(needs_unix("running real omp in a sandbox"));
        }
        let mut releases: Vec<Self> = Vec::new();
        for version in versions {
            let release = Self::resolve(version, &cache()?).await?;
            if !release.is_installed() {
                announce(&release.version);
                release.install().await?;
            }
            if releases.iter().all(|it| it.version != release.version) {
                releases.push(release);
            }
        }
        Ok(releases)
    }

    pub(crate) fn program(&self) -> PathBuf {
        self.folder.join("node_modules/.bin/omp")
    }

    pub fn is_installed(&self) -> bool {
        self.program().exists()
    }

    pub async fn install(&self) -> io::Result<()> {
        self.install_once().await.map_err(|error| {
            let (version, folder) = (&self.version, self.folder.display());
            io::Error::other(format!("cannot install omp {version} in {folder}: {error}"))
        })
    }

    async fn install_once(&self) -> io::Result<()> {
        let releases = self.folder.parent().expect("it is in the cache");
        fs::create_dir_all(releases)?;
        let _lock = lock(&releases.join(format!(".{}.lock", self.version))).await?;
        if self.is_installed() {
            return Ok(());
        }
        // With the lock held, these can only be what a killed install or a cache cleaner left.
        let prefix = format!(".{}.partial", self.version);
        for stale in [&releases.join(&prefix), &self.folder] {
            if stale.exists() {
                fs::remove_dir_all(stale)?;
            }
        }
        let partial = tempfile::Builder::new()
            .prefix(&prefix)
            .rand_bytes(0)
            .tempdir_in(releases)?;
        let manifest = json!({
            "private": true,
            "dependencies": {PACKAGE: self.version, "bun": "1"},
            // bun's script puts its executable in place.
            "allowScripts": {"bun": true},
        });
        fs::write(partial.path().join("package.json"), manifest.to_string())?;
        let mut install = Command::new("npm");
        install.args([
            "install",
            "--no-audit",
            "--no-fund",
            "--loglevel=error",
            "--prefix",
        ]);
        install.arg(partial.path());
        npm(install).await?;
        for name in ["omp", "bun"] {
            if !partial.path().join("node_modules/.bin").join(name).exists() {
                return Err(io::Error::other(format!("npm installed no `{name}`")));
            }
        }
        fs::rename(partial.path(), &self.folder)
    }
}

async fn latest() -> io::Result<String> {
    let mut view = Command::new("npm");
    view.args(["view", "--json", &format!("{PACKAGE}@latest"), "version"]);
    let version = npm(view).await.and_then(|printed| {
        let value: Value = serde_json::from_slice(&printed)?;
        let version = value.get(0).unwrap_or(&value).as_str().unwrap_or_default();
        parse_version(version).map_err(|_| io::Error::other(format!("npm answered {value}")))
    });
    version.map_err(|error| io::Error::other(format!("cannot find the latest omp: {error}")))
}

async fn npm(command: Command) -> io::Result<Vec<u8>> {
    let output = process::run(command, b"", NPM_LIMIT)
        .await
        .map_err(|error| {
            io::Error::other(format!("{error}; install npm, or name an omp with --omp"))
        })?;
    match output.exit.map_err(io::Error::other)? {
        Exit::Code(0) => Ok(output.stdout),
        exit => Err(io::Error::other(format!(
            "npm ended with {exit}\n{}",
            excerpt(output.stderr.trim_end())
        ))),
    }
}

/// Polls, because a blocking lock could not be interrupted. The system frees it when its holder dies.
pub(crate) async fn lock(path: &Path) -> io::Result<File> {
    let file = File::create(path)?;
    let deadline = Instant::now() + NPM_LIMIT;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            Err(error) => return Err(error.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case("18.2.3", Some("18.2.3"))]
    #[case("v18.2.3", Some("18.2.3"))]
    #[case("19.0.0-rc.1", Some("19.0.0-rc.1"))]
    #[case("latest", Some("latest"))]
    #[case("18", None)]
    #[case("^18.2.3", None)]
    #[case("1.2.3-/../..", None)]
    #[case("file:../omp", None)]
    #[case("", None)]
    fn only_exact_versions_reach_npm(#[case] text: &str, #[case] expected: Option<&str>) {
        assert_eq!(parse_version(text).ok().as_deref(), expected);
    }
}
