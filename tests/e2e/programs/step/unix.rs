//! The steps that need modes, process groups or signals.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;
use std::{env, fs, thread};

use rustix::process::{Pid, Signal, kill_process};
use serde::{Deserialize, Serialize};
use signal_hook::consts::SIGTERM;
use signal_hook::iterator::Signals;

use super::{Step, append, files};
use crate::programs::Program;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum UnixStep {
    /// Waits for a file at or below `place` whose name has this end, and gives it the mode.
    SetMode {
        place: String,
        end: String,
        mode: u32,
    },
    /// Starts a process that stays, in a group of its own, and adds a line with its id to this file.
    StartTool(String),
    /// Ends the process whose id `StartTool` has written to this file.
    KillTool(String),
    /// Prints a line and waits for SIGTERM.
    PrintAndAwaitTerm(String),
}

impl From<UnixStep> for Step {
    fn from(step: UnixStep) -> Self {
        Self::Unix(step)
    }
}

impl UnixStep {
    pub(super) fn take(&self) {
        match self {
            Self::SetMode { place, end, mode } => {
                let set =
                    |file| fs::set_permissions(file, PermissionsExt::from_mode(*mode)).is_ok();
                while !files(Path::new(place), end).into_iter().any(set) {
                    thread::sleep(Duration::from_millis(5));
                }
            }
            Self::StartTool(file) => {
                let mut tool = Program::Sleeper.command();
                tool.stdin(Stdio::null())
                    .stdout(Stdio::null())
                    .stderr(Stdio::null());
                append(
                    file,
                    &format!("{}\n", tool.process_group(0).spawn().unwrap().id()),
                );
            }
            Self::KillTool(file) => {
                let id = fs::read_to_string(env::home_dir().unwrap().join(file)).unwrap();
                let tool = Pid::from_raw(id.trim().parse().unwrap()).unwrap();
                kill_process(tool, Signal::TERM).unwrap();
            }
            Self::PrintAndAwaitTerm(line) => {
                let mut signals = Signals::new([SIGTERM]).unwrap();
                println!("{line}");
                signals.forever().next();
            }
        }
    }
}
