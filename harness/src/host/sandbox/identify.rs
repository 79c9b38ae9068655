//! Opens a target: finds its program, and asks it in a sandbox what it is.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{env, io};

use ompkit_protocol::process::needs_unix;

use super::{Sandbox, scratch};
use crate::host::excerpt::excerpt;
use crate::host::process::Exit;
use crate::host::target::{Source, Target, install};

impl Target {
    /// Finds the program and asks for its version, in a sandbox.
    pub async fn open(source: &Source, ompkit: &Path, limit: Duration) -> io::Result<Self> {
        Self::open_as(source, env::var("FAKE_OMP_VERSION").ok(), ompkit, limit).await
    }

    /// The built-in fake, playing this target's release.
    pub async fn twin(&self, limit: Duration) -> io::Result<Self> {
        let profile = Some(self.version.clone());
        Self::open_as(&Source::BuiltIn, profile, &self.ompkit, limit).await
    }

    async fn open_as(
        source: &Source,
        profile: Option<String>,
        ompkit: &Path,
        limit: Duration,
    ) -> io::Result<Self> {
        let (program, arguments) = match source {
            Source::BuiltIn => (ompkit.to_owned(), Vec::new()),
            Source::Program(name) => {
                let arguments = vec!["--omp".into(), name.display().to_string()];
                (find(name)?, arguments)
            }
            Source::Release(release) => {
                let arguments = vec!["--omp-version".into(), release.version.clone()];
                (release.program(), arguments)
            }
        };
        // npm puts `bun` beside `omp`.
        let mut path: Vec<_> = program.parent().into_iter().map(Path::to_owned).collect();
        path.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
        let (cache, temporary) = match source {
            Source::Release(release) => (release.folder.clone(), None),
            _ => scratch().map(|folder| (folder.path().into(), Some(Arc::new(folder))))?,
        };
        let mut target = Self {
            label: String::new(),
            version: String::new(),
            fake: false,
            ompkit: ompkit.to_owned(),
            cache,
            temporary,
            program,
            path,
            profile,
            arguments,
        };
        target.identify(limit).await?;
        // Real omp's sandbox rests on symbolic links and on `HOME`.
        if cfg!(windows) && !target.fake {
            return Err(needs_unix("running real omp in a sandbox"));
        }
        let kind = if target.fake { "fake-omp" } else { "omp" };
        target.label = format!("{kind} {}", target.version);
        Ok(target)
    }

    async fn identify(&mut self, limit: Duration) -> io::Result<()> {
        let sandbox = Sandbox::new(self, "", limit).await?;
        let mut command = sandbox.omp();
        command.arg("--version");
        let output = sandbox.spawn(command)?.finish().await;
        let printed = String::from_utf8_lossy(&output.stdout);
        if output.exit != Ok(Exit::Code(0)) {
            if self.program == self.ompkit && !output.stderr.is_empty() {
                return Err(io::Error::other(output.stderr.trim_end()));
            }
            let end = output
                .exit
                .map_or_else(|late| late.to_string(), |exit| exit.to_string());
            return Err(io::Error::other(format!(
                "`{} --version` failed ({end}). It runs with an empty home, and real omp needs \
                 `bun` on PATH or beside it.\n{}",
                self.program.display(),
                excerpt(output.stderr.trim_end()),
            )));
        }
        let line = printed.lines().next().unwrap_or_default().trim();
        let version = line.strip_prefix("omp/").unwrap_or(line);
        self.version = version.chars().take(install::MAX_VERSION_BYTES).collect();
        self.fake = sandbox.path("journal.jsonl").exists();
        Ok(())
    }
}

fn find(name: &Path) -> io::Result<PathBuf> {
    let found = which::which(name).map_err(|_| {
        io::Error::other(format!(
            "{} is not an executable file or a program on PATH; to install omp, use --omp-version latest",
            name.display()
        ))
    })?;
    std::path::absolute(found)
}
