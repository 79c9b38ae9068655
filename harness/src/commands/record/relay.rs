//! Carries one stream between the caller and omp, as if nothing stood between them.

use std::fs::File;
use std::io::{self, IsTerminal, PipeReader};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, FdFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions, OutputModes};

/// The size of a pipe's buffer, so that one read takes all that has been written.
const READ_BYTES: usize = 64 << 10;

/// More than a pipe holds. It bounds what is read after omp's exit from a grandchild that floods.
const MAX_DRAIN_BYTES: usize = 1 << 20;

/// Our end and omp's of a channel that looks like `outer`: a terminal or a pipe.
pub(super) fn channel_like(outer: BorrowedFd) -> io::Result<(OwnedFd, OwnedFd)> {
    if !outer.is_terminal() {
        let (ours, theirs) = io::pipe()?;
        return Ok((ours.into(), theirs.into()));
    }
    let ours = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
    rustix::io::fcntl_setfd(&ours, FdFlags::CLOEXEC)?;
    pty::grantpt(&ours)?;
    pty::unlockpt(&ours)?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let theirs = rustix::fs::open(pty::ptsname(&ours, Vec::new())?, flags, Mode::empty())?;
    // The real terminal turns LF into CRLF; done here as well, it would be done twice.
    let mut modes = termios::tcgetattr(&theirs)?;
    modes.output_modes.remove(OutputModes::OPOST);
    termios::tcsetattr(&theirs, OptionalActions::Now, &modes)?;
    copy_size(outer, theirs.as_fd());
    Ok((ours, theirs))
}

/// Does nothing unless both are terminals.
pub(super) fn copy_size(from: BorrowedFd, to: BorrowedFd) {
    let _ = termios::tcgetwinsize(from).and_then(|size| termios::tcsetwinsize(to, size));
}

/// Why a relay stopped.
#[derive(PartialEq, Eq)]
pub(super) enum RelayEnd {
    SourceClosed,
    ReaderGone,
    Exited,
}

/// Copies until either side closes, or until `exited` closes and what was waiting has been copied.
/// Each chunk is shown to `seen` before it is passed on, so what the caller has seen is recorded.
pub(super) fn relay(
    from: BorrowedFd,
    to: BorrowedFd,
    exited: &PipeReader,
    mut seen: impl FnMut(&[u8]),
) -> RelayEnd {
    pump(from, exited, |chunk| {
        seen(chunk);
        write_all(to, chunk)
    })
}

/// As [`relay`], where `pass` does the writing.
pub(super) fn pump(
    from: BorrowedFd,
    exited: &PipeReader,
    mut pass: impl FnMut(&[u8]) -> Result<(), Errno>,
) -> RelayEnd {
    let (mut buffer, mut drained) = (vec![0; READ_BYTES], 0);
    loop {
        let mut ready =
            [from, exited.as_fd()].map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
        if poll(&mut ready, None).is_err() {
            continue;
        }
        let has_exited = !ready[1].revents().is_empty();
        // Asked again, because omp may have written and exited between the two answers.
        let now = rustix::event::Timespec::default();
        if has_exited && (drained > MAX_DRAIN_BYTES || poll(&mut ready[..1], Some(&now)) == Ok(0)) {
            return RelayEnd::Exited;
        }
        let chunk = match rustix::io::read(from, &mut buffer) {
            Err(Errno::INTR | Errno::AGAIN) => continue,
            // A terminal whose other end has closed gives an error.
            Ok(0) | Err(_) => return RelayEnd::SourceClosed,
            Ok(read) => &buffer[..read],
        };
        drained += usize::from(has_exited) * chunk.len();
        if pass(chunk).is_err() {
            return RelayEnd::ReaderGone;
        }
    }
}

/// The caller's end may be non-blocking.
pub(super) fn write_all(to: BorrowedFd, mut bytes: &[u8]) -> Result<(), Errno> {
    while !bytes.is_empty() {
        match rustix::io::write(to, bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::INTR | Errno::AGAIN) => {
                let _ = poll(&mut [PollFd::from_borrowed_fd(to, PollFlags::OUT)], None);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Lets go of one of our standard streams, so that the caller sees that omp has closed it.
pub(super) fn hang_up(replace: fn(File) -> rustix::io::Result<()>) {
    if let Ok(null) = File::options().read(true).write(true).open("/dev/null") {
        let _ = replace(null);
    }
}
