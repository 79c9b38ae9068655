//! What stands for signals, process groups and file modes. `unix.rs` says what each item is for.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::windows::io::AsHandle;
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::{self, Command, Stdio};

use ompkit_protocol::process::{keep_streams_from_children, needs_unix, on_ctrl_c};

pub(crate) const SHARED_TEMP_FOLDERS: &[&str] = &[];

/// The exit code for SIGINT.
const INTERRUPTED: u8 = 130;

const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;

pub(crate) fn stdout_has_unread_bytes() -> bool {
    false
}

/// Who may use a new folder or file is taken from the folder above.
pub(crate) fn create_private_folder(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)
}

pub(crate) fn touch_private_file(path: &Path) -> io::Result<()> {
    let mut options = OpenOptions::new();
    options.create(true).append(true).open(path).map(drop)
}

/// Windows cannot tell without a read.
pub(crate) fn stdin_is_complete() -> bool {
    false
}

pub(crate) fn exit_on_signal(tell: impl FnOnce(u8) + Send + 'static) -> io::Result<()> {
    on_ctrl_c(|| {
        tell(INTERRUPTED);
        process::exit(INTERRUPTED.into());
    })
}

pub(crate) fn die_by(_signal: i32) -> io::Result<()> {
    Err(needs_unix("a fault by signal"))
}

pub(crate) fn in_own_group(command: &mut Command) {
    command.creation_flags(CREATE_NEW_PROCESS_GROUP);
}

/// Windows has no `sleep`. `ping` waits a second between two echoes.
pub(crate) fn sleeper(seconds: u32, holds_pipes: bool) -> Command {
    keep_streams_from_children();
    let mut command = Command::new("ping");
    command.args(["-n", &(seconds + 1).to_string(), "127.0.0.1"]);
    command.stdout(Stdio::null());
    if holds_pipes {
        // It prints, so it holds our stdout as its stdin, which it never reads.
        command.stdin(io::stdout());
    } else {
        in_own_group(command.stdin(Stdio::null()).stderr(Stdio::null()));
    }
    command
}

pub(crate) fn unbuffered_stdout() -> io::Result<File> {
    Ok(io::stdout().as_handle().try_clone_to_owned()?.into())
}

/// There is no such limit.
pub fn fail_oversized_writes() {}

/// What it has started is in its job, and ends with it.
pub(crate) fn end_with_descendants() {
    process::exit(INTERRUPTED.into());
}

/// Windows has no such mode, so omp's `chmod` seems to change it each time.
pub(crate) fn make_executable(path: &Path) -> bool {
    path.exists()
}

/// What is in the pipe counts as read. None for a terminal, which has no client.
pub(crate) fn unread_stdout() -> Option<usize> {
    (!io::IsTerminal::is_terminal(&io::stdout())).then_some(0)
}
