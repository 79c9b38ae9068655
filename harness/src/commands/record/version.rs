//! omp's streams do not name its version, so it is asked for beside the call.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::sync::oneshot;

use crate::host::process;

const FLAG: &str = "--version";

/// How long the answer may take, and how long it may hold up the exit of a shorter call.
const LIMIT: Duration = Duration::from_secs(30);
const GRACE: Duration = Duration::from_secs(2);

pub(super) struct VersionQuery {
    stop: oneshot::Sender<Duration>,
    thread: JoinHandle<()>,
}

impl VersionQuery {
    /// `None` where it is not to be asked.
    pub(super) fn start(
        program: &Path,
        args: &[OsString],
        answered: impl FnOnce(String) + Send + 'static,
    ) -> Option<Self> {
        // Any other program might take the flag for work to do.
        let name = program.file_name()?.to_string_lossy();
        let is_omp = name.split(['-', '_', '.']).any(|word| word == "omp");
        if !is_omp || args == [FLAG] {
            return None;
        }
        let mut command = Command::new(program);
        command.arg(FLAG);
        let (stop, stopped) = oneshot::channel();
        let ask = async move {
            let given_up = async { tokio::time::sleep(stopped.await.unwrap_or_default()).await };
            let output = tokio::select! {
                output = process::run(command, b"", LIMIT) => output.ok()?,
                () = given_up => return None,
            };
            let version = str::from_utf8(&output.stdout).ok()?.trim();
            let is_version = version.starts_with("omp/") && !version.contains(char::is_whitespace);
            is_version.then(|| answered(version.to_owned()))
        };
        let thread = thread::spawn(move || {
            let mut builder = tokio::runtime::Builder::new_current_thread();
            if let Ok(runtime) = builder.enable_all().build() {
                runtime.block_on(ask);
            }
        });
        Some(Self { stop, thread })
    }

    /// Ends it. A caller who has sent a signal is not kept waiting.
    pub(super) fn close(self, in_a_hurry: bool) {
        let _ = self
            .stop
            .send(if in_a_hurry { Duration::ZERO } else { GRACE });
        let _ = self.thread.join();
    }
}
