//! Processes as Windows has them: no signals, no `exec`, and a [`Job`] in place of a group.
#![allow(unsafe_code)]

use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::process::{self, ExitStatus};
use std::{io, mem, thread};

use tokio::process::{Child, Command};
use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation, WAIT_TIMEOUT};
use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, TH32CS_SNAPTHREAD, THREADENTRY32, Thread32First, Thread32Next,
};
use windows_sys::Win32::System::Threading::{
    CREATE_SUSPENDED, OpenProcess, OpenThread, PROCESS_SYNCHRONIZE, ResumeThread,
    THREAD_SUSPEND_RESUME, WaitForSingleObject,
};

use super::job::{Job, owned, succeeded};
use super::{Pipes, cannot_start};

/// A child process with all that it starts. Dropping it kills them all.
pub struct Tree {
    job: Job,
    child: Child,
    root: u32,
    released: bool,
}

impl Tree {
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let job = Job::new()?;
        // A child of an `ompkit` that is killed would otherwise run on unwatched.
        job.end_with_us(true)?;
        // Suspended, it can start nothing before it is in the job.
        let child = command
            .creation_flags(CREATE_SUSPENDED)
            .kill_on_drop(true)
            .spawn()?;
        let (root, handle) = child
            .id()
            .zip(child.raw_handle())
            .expect("it was not waited for");
        job.add(handle)?;
        resume(root)?;
        Ok(Self {
            job,
            child,
            root,
            released: false,
        })
    }

    /// No process can be taken out of a job, so a daemon that the child starts ends with it.
    pub fn spawn_sparing_daemon(command: Command) -> io::Result<Self> {
        Self::spawn(command)
    }

    /// A job needs no mark, so this is [`spawn`](Self::spawn).
    pub fn spawn_unchanged(command: Command) -> io::Result<Self> {
        Self::spawn(command)
    }

    pub fn root(&self) -> u32 {
        self.root
    }

    pub fn living(&mut self) -> Vec<u32> {
        self.job.living()
    }

    pub fn pipes(&mut self) -> Pipes {
        let child = &mut self.child;
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    }

    /// Waits for the child alone.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.child.wait().await
    }

    /// Windows has no signal that asks.
    pub fn ask_to_stop(&mut self) {
        self.kill();
    }

    pub fn kill(&mut self) {
        self.job.kill();
    }

    /// Leaves running whatever the child has left behind.
    pub fn release(mut self) {
        self.released = self.job.end_with_us(false).is_ok();
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        if !self.released {
            self.kill();
        }
    }
}

/// Lets a suspended process run. Stable Rust does not give the handle of its one thread.
fn resume(process: u32) -> io::Result<()> {
    let mut entry = THREADENTRY32 {
        dwSize: mem::size_of::<THREADENTRY32>() as u32,
        ..THREADENTRY32::default()
    };
    // SAFETY: each handle is new, and `entry` holds its own size.
    unsafe {
        let threads = owned(CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0))?;
        succeeded(Thread32First(threads.as_raw_handle(), &mut entry))?;
        while entry.th32OwnerProcessID != process {
            succeeded(Thread32Next(threads.as_raw_handle(), &mut entry))?;
        }
        let thread = owned(OpenThread(THREAD_SUSPEND_RESUME, 0, entry.th32ThreadID))?;
        succeeded((ResumeThread(thread.as_raw_handle()) != u32::MAX).into())
    }
}

pub fn is_running(id: u32) -> bool {
    // SAFETY: the handle is new, and open during the wait.
    unsafe {
        owned(OpenProcess(PROCESS_SYNCHRONIZE, 0, id))
            .is_ok_and(|process| WaitForSingleObject(process.as_raw_handle(), 0) == WAIT_TIMEOUT)
    }
}

/// Runs the command and exits as it does. If this process is killed, so is the command. It returns
/// only if that cannot be started.
pub fn go_on_as(command: &mut process::Command) -> io::Error {
    let mut run = || {
        let job = Job::new()?.join()?;
        job.end_with_us(true)?;
        // The console sends Ctrl-C to the command too, which decides what comes of it.
        on_ctrl_c(|| {})?;
        let status = command.status();
        job.end_with_us(false)?;
        status
    };
    match run() {
        Ok(status) => process::exit(status.code().unwrap_or(1)),
        Err(error) => cannot_start(command.get_program(), error),
    }
}

/// Runs `then` on a thread at the first Ctrl-C, which no longer ends this process.
pub fn on_ctrl_c(then: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let mut presses = tokio::signal::windows::ctrl_c()?;
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let watch = move || {
        runtime.block_on(presses.recv());
        then();
        // Once nothing listens, the next one would end the process.
        while runtime.block_on(presses.recv()).is_some() {}
    };
    thread::Builder::new().spawn(watch).map(drop)
}

/// Windows has no `noexec` mounts.
pub fn require_executable(program: &Path) -> io::Result<()> {
    program.metadata().map(drop)
}

/// Beside the streams that it is given, a child inherits ours. One that outlived us would keep our
/// caller waiting for the end of stdout.
pub fn keep_streams_from_children() {
    // A stream that is missing cannot be inherited.
    let _ = set_inherited(&io::stdin(), false);
    let _ = set_inherited(&io::stdout(), false);
    let _ = set_inherited(&io::stderr(), false);
}

pub(super) fn set_inherited(handle: &impl AsRawHandle, inherited: bool) -> io::Result<()> {
    let flags = if inherited { HANDLE_FLAG_INHERIT } else { 0 };
    // SAFETY: it reads no memory of ours.
    succeeded(unsafe { SetHandleInformation(handle.as_raw_handle(), HANDLE_FLAG_INHERIT, flags) })
}
