//! One client's socket.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice};
use std::rc::Rc;
use std::time::{Duration, Instant};

use ompkit_protocol::bridge::limits;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::sync::Notify;

use super::Hub;
use crate::bridge::core::{Frames, Ticket};

/// How long a connection that is being closed may go without taking any of its last frames.
const LINGER: Duration = Duration::from_secs(2);

/// What waits to be written to one client.
#[derive(Default)]
pub(super) struct Outbox {
    queue: RefCell<VecDeque<Rc<Frames>>>,
    /// How much of the first entry has been written.
    written: Cell<usize>,
    backlog: Cell<usize>,
    overflowed: Cell<bool>,
    closing: Cell<bool>,
    changed: Notify,
}

impl Outbox {
    pub(super) fn push(&self, frames: Rc<Frames>) {
        let backlog = self.backlog.get() + frames.bytes().len();
        let mut queue = self.queue.borrow_mut();
        // A client that has kept up gets even one answer that is larger than the limit.
        if self.overflowed.get() || (backlog > limits::BACKLOG_BYTES && !queue.is_empty()) {
            self.overflowed.set(true);
            queue.clear();
        } else {
            self.backlog.set(backlog);
            queue.push_back(frames);
        }
        self.wake();
    }

    pub(super) fn close(&self) {
        self.closing.set(true);
        self.wake();
    }

    pub(super) fn wake(&self) {
        self.changed.notify_one();
    }

    /// Writes what the socket takes. True when nothing is left.
    fn flush(&self, stream: &UnixStream) -> io::Result<bool> {
        let mut queue = self.queue.borrow_mut();
        while let Some(first) = queue.front() {
            let rest = queue.iter().skip(1).take(255).map(|frames| frames.bytes());
            let slices: Vec<IoSlice> = std::iter::once(&first.bytes()[self.written.get()..])
                .chain(rest)
                .map(IoSlice::new)
                .collect();
            let count = match stream.try_write_vectored(&slices) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                count => count?,
            };
            self.backlog.set(self.backlog.get() - count);
            let mut written = self.written.get() + count;
            while let Some(done) = queue.pop_front_if(|frames| frames.bytes().len() <= written) {
                written -= done.bytes().len();
            }
            self.written.set(written);
        }
        queue.shrink_to(16);
        Ok(true)
    }
}

pub(super) async fn serve(
    hub: &Rc<Hub>,
    client: Ticket,
    outbox: &Outbox,
    stream: UnixStream,
) -> io::Result<()> {
    while !outbox.overflowed.get() {
        if outbox.closing.get() {
            return close(outbox, stream).await;
        }
        let served = hub.drive(|core| core.serve_frame(client, Instant::now()));
        let flushed = outbox.flush(&stream)?;
        if served {
            // One frame a turn, so that a flood from this client starves no other.
            tokio::task::yield_now().await;
            continue;
        }
        let wanted = hub.core.borrow().wants_bytes(client);
        tokio::select! {
            ready = stream.readable(), if wanted => {
                ready?;
                read(&stream, |bytes| hub.drive(|core| match bytes {
                    [] => core.handle_end(client),
                    bytes => core.handle_bytes(client, bytes),
                }))?;
            }
            ready = stream.writable(), if !flushed => ready?,
            () = outbox.changed.notified() => {}
        }
    }
    Ok(())
}

/// Not async, so that the buffer is on the stack and not in each connection's task.
fn read<T>(stream: &UnixStream, take: impl FnOnce(&[u8]) -> T) -> io::Result<Option<T>> {
    let mut buffer = [0; 16 << 10];
    match stream.try_read(&mut buffer) {
        Ok(count) => Ok(Some(take(&buffer[..count]))),
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        Err(error) => Err(error),
    }
}

async fn close(outbox: &Outbox, mut stream: UnixStream) -> io::Result<()> {
    while !outbox.flush(&stream)? {
        tokio::time::timeout(LINGER, stream.writable()).await??;
    }
    stream.shutdown().await?;
    // A client still writing its oversized frame would get EPIPE, and never read the refusal.
    let drain = async {
        while read(&stream, <[u8]>::is_empty)? != Some(true) {
            tokio::task::yield_now().await;
            stream.readable().await?;
        }
        Ok(())
    };
    tokio::time::timeout(LINGER, drain).await?
}
