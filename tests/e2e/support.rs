//! What the tests of every area share.

use std::path::{Path, PathBuf};
use std::time::Duration;

pub(crate) const OMPKIT: &str = env!("CARGO_BIN_EXE_ompkit");
pub(crate) const FAKE_OMP: &str = env!("CARGO_BIN_EXE_fake-omp");
pub(crate) const NOLI_BRIDGE: &str = env!("CARGO_BIN_EXE_noli-bridge");

/// How long a test waits for an event before it fails. Long, because CI cores are busy.
pub(crate) const DEADLINE: Duration = Duration::from_secs(60);

/// A path in the checkout.
pub(crate) fn repo(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// A home and a working directory of a test's own, with the fake first on PATH as `omp`.
pub(crate) struct Scratch {
    root: PathBuf,
    _dir: tempfile::TempDir,
}

impl Scratch {
    pub(crate) fn new() -> Self {
        // Under /tmp, because a socket path must be short and macOS's TMPDIR is not.
        let dir = tempfile::Builder::new()
            .prefix("e2e")
            .tempdir_in("/tmp")
            .unwrap();
        let root = dir.path().canonicalize().unwrap();
        for name in ["home", "work", "bin", "tmp"] {
            std::fs::create_dir(root.join(name)).unwrap();
        }
        std::os::unix::fs::symlink(FAKE_OMP, root.join("bin/omp")).unwrap();
        std::os::unix::fs::symlink(OMPKIT, root.join("bin/ompkit")).unwrap();
        Self { root, _dir: dir }
    }

    /// A path in the scratch folder. Commands run in `work`.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// A command that sees nothing of the user's environment.
    pub(crate) fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> std::process::Command {
        let mut command = std::process::Command::new(program);
        command
            .current_dir(self.path("work"))
            .env_clear()
            .env("HOME", self.path("home"))
            .env("TMPDIR", self.path("tmp"))
            .env(
                "PATH",
                format!("{}:/usr/bin:/bin", self.path("bin").display()),
            );
        command
    }

    /// The same, to run to its end within the deadline and assert on.
    pub(crate) fn run(&self, program: impl AsRef<std::ffi::OsStr>) -> assert_cmd::Command {
        let mut command = assert_cmd::Command::from_std(self.command(program));
        command.timeout(DEADLINE);
        command
    }
}
