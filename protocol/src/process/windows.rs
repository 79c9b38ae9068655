//! A job object holds every descendant, whatever becomes of its parent.

use std::io;
use std::process::ExitStatus;

use process_wrap::tokio::{ChildWrapper, CommandWrap, JobObject};
use tokio::process::Command;

use super::Pipes;

/// A child process with all that it starts. Dropping it kills them all.
pub struct Tree {
    job: Box<dyn ChildWrapper>,
    released: bool,
}

impl Tree {
    pub fn spawn(command: Command) -> io::Result<Self> {
        let job = CommandWrap::from(command).wrap(JobObject).spawn()?;
        Ok(Self {
            job,
            released: false,
        })
    }

    pub fn pipes(&mut self) -> Pipes {
        (
            self.job.stdin().take(),
            self.job.stdout().take(),
            self.job.stderr().take(),
        )
    }

    /// Waits for the child alone. The job's own wait is for every process in it.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.job.inner_mut().wait().await
    }

    /// Windows has no signal that asks.
    pub fn ask_to_stop(&mut self) {
        self.kill();
    }

    pub fn kill(&mut self) {
        // It fails only if nothing is left.
        let _ = self.job.start_kill();
    }

    pub fn release(mut self) {
        self.released = true;
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        if !self.released {
            self.kill();
        }
    }
}
