//! Signals, process groups and file modes.

use std::fs::{DirBuilder, File, OpenOptions};
use std::os::fd::AsFd;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::{Arc, Once};
use std::{io, thread};

use ompkit_protocol::process::{kill_all, table, with_descendants};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, Stat, fstat, stat};
use signal_hook::consts::{SIGHUP, SIGINT, SIGKILL, SIGTERM, SIGXFSZ};
use signal_hook::low_level;

pub(crate) const SHARED_TEMP_FOLDERS: &[&str] = &["/tmp", "/var/tmp"];

/// Whether stdout is a pipe that holds bytes. Not every system tells that to the writing end.
pub(crate) fn stdout_has_unread_bytes() -> bool {
    rustix::io::ioctl_fionread(io::stdout()).is_ok_and(|bytes| bytes > 0)
}

/// Makes a folder and its parents, for this user alone.
pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Makes an empty file for this user alone, unless it is there.
pub(crate) fn touch_private_file(path: &Path) -> io::Result<()> {
    let mut options = OpenOptions::new();
    options.create(true).append(true).mode(0o600);
    options.open(path).map(drop)
}

/// Whether reading stdin cannot block: it is a file, or its writer leaves within a moment.
pub(crate) fn stdin_is_complete() -> bool {
    const MOMENT: Timespec = Timespec {
        tv_sec: 0,
        tv_nsec: 1_000_000,
    };
    let stdin = io::stdin();
    let is_null = |own: &Stat| {
        stat("/dev/null")
            .is_ok_and(|null| (null.st_mode, null.st_rdev) == (own.st_mode, own.st_rdev))
    };
    let is_file = |own: &Stat| FileType::from_raw_mode(own.st_mode) == FileType::RegularFile;
    let mut polled = [PollFd::new(&stdin, PollFlags::HUP)];
    fstat(&stdin).is_ok_and(|own| is_file(&own) || is_null(&own))
        || poll(&mut polled, Some(&MOMENT)).is_ok() && polled[0].revents().contains(PollFlags::HUP)
}

/// How many bytes wait in stdout for its reader. None for a file or a terminal, which has no client.
/// Only a pipe can tell, so what is in a socket counts as read.
pub(crate) fn unread_stdout() -> Option<usize> {
    let stdout = io::stdout();
    match FileType::from_raw_mode(fstat(&stdout).ok()?.st_mode) {
        FileType::Fifo => rustix::io::ioctl_fionread(&stdout).ok()?.try_into().ok(),
        FileType::Socket => Some(0),
        _ => None,
    }
}

/// At the first signal that asks the process to end, runs `tell` with the exit code for it and then
/// exits. That happens on a thread, since the main one may be stuck in a write to a full pipe.
pub(crate) fn exit_on_signal(tell: impl FnOnce(u8) + Send + 'static) -> io::Result<()> {
    let mut signals = signal_hook::iterator::Signals::new([SIGHUP, SIGINT, SIGTERM])?;
    let watch = move || {
        if let Some(signal) = signals.forever().next() {
            tell(128 + signal as u8);
            low_level::exit(128 + signal);
        }
    };
    thread::Builder::new().spawn(watch).map(drop)
}

/// Dies by this signal, as if the process had no handler for it.
pub(crate) fn die_by(signal: i32) -> io::Result<()> {
    match signal {
        SIGKILL => low_level::raise(SIGKILL),
        _ => low_level::emulate_default_handler(signal),
    }
}

/// Keeps a signal to our process group from reaching the command.
pub(crate) fn in_own_group(command: &mut Command) {
    command.process_group(0);
}

/// A command that does nothing for this long, and meanwhile may keep our stdout and stderr open.
pub(crate) fn sleeper(seconds: u32, holds_pipes: bool) -> Command {
    let mut command = Command::new("/bin/sleep");
    command.arg(seconds.to_string()).stdin(Stdio::null());
    if !holds_pipes {
        in_own_group(command.stdout(Stdio::null()).stderr(Stdio::null()));
    }
    command
}

pub(crate) fn unbuffered_stdout() -> io::Result<File> {
    Ok(io::stdout().as_fd().try_clone_to_owned()?.into())
}

/// Makes a write past the limit on a file's size an error, and not the end of the process.
pub fn fail_oversized_writes() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| drop(signal_hook::flag::register(SIGXFSZ, Arc::default())));
}

/// Kills all that this process has started, and then the process.
pub(crate) fn end_with_descendants() {
    let own = std::process::id();
    kill_all(|| {
        let below = with_descendants(table::processes(), |process| process.parent == own);
        below.iter().map(|process| process.pid).collect()
    });
    let _ = die_by(SIGKILL);
}

/// Lets everyone run a file. False if that changed nothing.
pub(crate) fn make_executable(path: &Path) -> bool {
    use std::os::unix::fs::PermissionsExt;
    let mode = path.metadata().map(|meta| meta.permissions().mode());
    let change = |mode| std::fs::set_permissions(path, PermissionsExt::from_mode(mode | 0o111));
    mode.is_ok_and(|mode| mode & 0o111 != 0o111 && change(mode).is_ok())
}
