//! Small programs for the tests to run: a broken omp, a flawed driver and a daemon.
//!
//! Each is this test program under another name, beside a file that says which it is. So they need no
//! build of their own, and run wherever the tests do.
#![allow(unsafe_code)]

pub(crate) mod broken;
#[cfg(unix)]
mod daemon;
mod driver;
pub(crate) mod edit;
pub(crate) mod step;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, process, thread};

use serde::{Deserialize, Serialize};

use crate::support::link;

/// Most tests wait for other processes, so more of them than there are cores can run at once.
const TESTS_FOR_EACH_CORE: usize = 4;

/// Chooses the program for a process that one of them starts.
const VARIABLE: &str = "OMPKIT_TEST_PROGRAM";

#[derive(Serialize, Deserialize)]
pub(crate) enum Program {
    Broken(Box<broken::Broken>),
    Driver,
    /// Copies its stdin to its stdout, with this edit.
    Filter(edit::Edit),
    Sleeper,
    #[cfg(unix)]
    Detach,
    #[cfg(unix)]
    Daemon,
}

impl Program {
    /// Makes `path` this program, and gives the name of its file.
    pub(crate) fn install(&self, path: &Path) -> PathBuf {
        let settings = path.with_extension("program");
        if !settings.exists() {
            link(env::current_exe().unwrap(), path);
        }
        fs::write(settings, serde_json::to_vec(self).unwrap()).unwrap();
        path.with_extension(env::consts::EXE_EXTENSION)
    }

    fn command(&self) -> Command {
        let mut command = Command::new(env::current_exe().unwrap());
        command.env(VARIABLE, serde_json::to_string(self).unwrap());
        command
    }

    fn of_process() -> Option<Self> {
        let name = PathBuf::from(env::args_os().next()?);
        let beside = || fs::read_to_string(name.with_extension("program")).ok();
        let settings = env::var(VARIABLE).ok().or_else(beside)?;
        Some(serde_json::from_str(&with_values(&settings)).unwrap())
    }

    fn run(self) -> i32 {
        match self {
            Self::Broken(broken) => broken.run(),
            Self::Driver => driver::run(),
            Self::Filter(edit) => edit.filter(),
            Self::Sleeper => {
                thread::sleep(step::FOR_EVER);
                0
            }
            #[cfg(unix)]
            Self::Detach => daemon::detach(),
            #[cfg(unix)]
            Self::Daemon => daemon::run(),
        }
    }
}

/// In a program's settings `<NAME>` stands for that variable, and `<PID>` for the process's id.
fn with_values(settings: &str) -> String {
    let variables = env::vars().chain([("PID".into(), process::id().to_string())]);
    variables.fold(settings.into(), |settings, (name, value)| {
        let quoted = serde_json::to_string(&value).unwrap();
        settings.replace(&format!("<{name}>"), &quoted[1..quoted.len() - 1])
    })
}

ctor::declarative::ctor! {
    #[ctor(unsafe)]
    fn before_the_tests() {
        if let Some(program) = Program::of_process() {
            process::exit(program.run());
        }
        if env::var_os("RUST_TEST_THREADS").is_none() {
            let cores = thread::available_parallelism().map_or(1, usize::from);
            // SAFETY: `main` has not begun, so there is no other thread to read the environment.
            unsafe { env::set_var("RUST_TEST_THREADS", (cores * TESTS_FOR_EACH_CORE).to_string()) };
        }
    }
}
