//! stdout itself, written at once or from a thread. After the first failure nothing more is written.

use std::cell::RefCell;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::sync::{Arc, mpsc};
use std::thread;

use tokio::sync::watch;

use crate::shared::trace::{self, Stream};

/// Once the writing has ended, how it went.
type WriteResult = Option<Result<(), Arc<io::Error>>>;

pub(super) struct Stdout {
    piece: usize,
    /// To the thread, if there is one.
    queue: RefCell<Option<mpsc::Sender<Vec<u8>>>>,
    outcome: watch::Sender<WriteResult>,
    queued: bool,
}

impl Stdout {
    /// Each write is at most `piece` bytes. If `queued`, a slow reader never makes the caller wait.
    pub(super) fn new(piece: Option<NonZeroUsize>, queued: bool) -> Self {
        let piece = piece.map_or(usize::MAX, usize::from);
        let outcome = watch::Sender::new(None);
        let queue = queued.then(|| {
            let (queue, waiting) = mpsc::channel::<Vec<u8>>();
            let outcome = outcome.clone();
            thread::spawn(move || {
                let written = waiting.iter().try_for_each(|bytes| write(&bytes, piece));
                outcome.send_replace(Some(written.map_err(Arc::new)));
            });
            queue
        });
        Self {
            piece,
            queue: RefCell::new(queue),
            outcome,
            queued,
        }
    }

    pub(super) fn write(&self, bytes: Vec<u8>) {
        if let Some(queue) = &*self.queue.borrow() {
            // The thread has failed, which `lost` reports.
            let _ = queue.send(bytes);
        } else if !self.queued
            && self.outcome.borrow().is_none()
            && let Err(error) = write(&bytes, self.piece)
        {
            self.outcome.send_replace(Some(Err(error.into())));
        }
    }

    pub(super) async fn lost(&self) {
        let _ = self.outcome.subscribe().wait_for(Option::is_some).await;
    }

    pub(super) async fn close(&self) -> io::Result<()> {
        self.queue.take();
        if self.queued {
            self.lost().await;
        }
        let outcome = self.outcome.borrow().clone().unwrap_or(Ok(()));
        outcome.map_err(|error| io::Error::new(error.kind(), error))
    }
}

fn write(bytes: &[u8], piece: usize) -> io::Result<()> {
    trace::printed(Stream::Stdout, bytes);
    let mut stdout = io::stdout().lock();
    bytes.chunks(piece).try_for_each(|chunk| {
        stdout.write_all(chunk)?;
        stdout.flush()?;
        if chunk.len() < bytes.len() {
            // Gives the reader the chance to see the pieces apart.
            thread::yield_now();
        }
        Ok(())
    })
}
