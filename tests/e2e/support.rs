//! What the tests of every area share.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fake_omp::FakeOmp;

pub(crate) const OMPKIT: &str = env!("CARGO_BIN_EXE_ompkit");
pub(crate) const FAKE_OMP: &str = env!("CARGO_BIN_EXE_fake-omp");
pub(crate) const NOLI_BRIDGE: &str = env!("CARGO_BIN_EXE_noli-bridge");

/// How long a test waits for an event before it fails. Long, because CI cores are busy.
pub(crate) const DEADLINE: Duration = Duration::from_secs(60);

/// A path in the checkout.
pub(crate) fn repo(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

#[cfg(unix)]
pub(crate) fn link(program: impl AsRef<Path>, name: &Path) {
    std::os::unix::fs::symlink(program, name).unwrap();
}

#[cfg(windows)]
pub(crate) fn link(program: impl AsRef<Path>, name: &Path) {
    let (program, name) = (program.as_ref(), name.with_extension("exe"));
    (std::fs::hard_link(program, &name).or_else(|_| std::fs::copy(program, &name).map(drop)))
        .unwrap();
}

/// The user's end of a new terminal, and the program's.
#[cfg(unix)]
pub(crate) fn pseudo_terminal() -> (std::fs::File, std::fs::File) {
    use rustix::fs::{Mode, OFlags, open};
    use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};

    let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
    grantpt(&master).unwrap();
    unlockpt(&master).unwrap();
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let slave = open(ptsname(&master, []).unwrap(), flags, Mode::empty());
    (master.into(), slave.unwrap().into())
}

/// A home and a working directory of a test's own, with the fake first on PATH as `omp`.
pub(crate) struct Scratch {
    root: PathBuf,
    fakes: Mutex<Vec<(String, Arc<FakeOmp>)>>,
    _dir: tempfile::TempDir,
}

impl Scratch {
    pub(crate) fn new() -> Self {
        // Under /tmp, because a socket path must be short and macOS's TMPDIR is not.
        let parent = if cfg!(unix) {
            "/tmp".into()
        } else {
            std::env::temp_dir()
        };
        let dir = tempfile::Builder::new()
            .prefix("e2e")
            .tempdir_in(parent)
            .unwrap();
        let root = dunce::canonicalize(&dir).unwrap();
        for name in ["home", "work", "bin", "tmp"] {
            std::fs::create_dir(root.join(name)).unwrap();
        }
        link(FAKE_OMP, &root.join("bin").join("omp"));
        link(OMPKIT, &root.join("bin").join("ompkit"));
        Self {
            root,
            fakes: Mutex::default(),
            _dir: dir,
        }
    }

    /// This test's fake for a scenario: a built-in name, or its text. The first call makes it.
    pub(crate) fn fake(&self, scenario: &str) -> Arc<FakeOmp> {
        let mut fakes = self.fakes.lock().unwrap();
        if let Some((_, fake)) = fakes.iter().find(|(known, _)| known == scenario) {
            return Arc::clone(fake);
        }
        let builder = match scenario {
            "" => FakeOmp::builder().scenario("plain"),
            text if text.contains(['=', '{']) => FakeOmp::builder().toml(text),
            name => FakeOmp::builder().scenario(name),
        };
        let fake = Arc::new(builder.start());
        fakes.push((scenario.into(), Arc::clone(&fake)));
        fake
    }

    /// A command that is that fake.
    pub(crate) fn omp(&self, scenario: &str) -> std::process::Command {
        self.command(self.fake(scenario).path())
    }

    /// A program that finds that fake on PATH, to run to its end.
    pub(crate) fn driver(&self, program: &str, scenario: &str) -> assert_cmd::Command {
        let fake = self.fake(scenario);
        let mut command = self.run(program);
        command.env("PATH", self.search_path(fake.path().parent()));
        command
    }

    /// A path in the scratch folder. Commands run in `work`.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.root
            .join(name.replace('/', std::path::MAIN_SEPARATOR_STR))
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
            .env("PATH", self.search_path(None));
        if cfg!(windows) {
            let kept = ["SystemRoot", "ComSpec", "PATHEXT"].into_iter();
            command
                .envs(kept.filter_map(|name| Some((name, std::env::var_os(name)?))))
                .envs([
                    ("USERPROFILE", self.path("home")),
                    ("TMP", self.path("tmp")),
                ])
                // Windows's cache folder does not follow the home.
                .env("FAKE_OMP_HOME", self.path("home/fake-omp"));
        }
        command
    }

    fn search_path(&self, first: Option<&Path>) -> std::ffi::OsString {
        let system = match std::env::var_os("SystemRoot") {
            Some(root) if cfg!(windows) => vec![Path::new(&root).join("System32")],
            _ => vec!["/usr/bin".into(), "/bin".into()],
        };
        let own = first
            .map(Path::to_owned)
            .into_iter()
            .chain([self.path("bin")]);
        std::env::join_paths(own.chain(system)).unwrap()
    }

    /// The same, to run to its end within the deadline and assert on.
    pub(crate) fn run(&self, program: impl AsRef<std::ffi::OsStr>) -> assert_cmd::Command {
        let mut command = assert_cmd::Command::from_std(self.command(program));
        command.timeout(DEADLINE);
        command
    }
}

/// These tests share scenarios and provoke the fake's own errors, so its verdict is not theirs. A test
/// that fails still gets its report.
impl Drop for Scratch {
    fn drop(&mut self) {
        for (_, fake) in self.fakes.get_mut().into_iter().flat_map(std::mem::take) {
            let _ = Arc::into_inner(fake).map(FakeOmp::finish);
        }
    }
}

/// As deep as the parser's own limits let through.
pub(crate) fn deepest_toml() -> String {
    let opening = format!("{{{}a = ", "a.".repeat(75));
    format!("a = {}1{}\n", opening.repeat(75), "}".repeat(75))
}
