//! stdout itself, written at once or from a thread. After the first failure nothing more is written.

use std::cell::RefCell;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use tokio::sync::watch;

use crate::omp::pace::{UNWRITTEN, note_output};
use crate::shared::os::stdout_has_unread_bytes;
use crate::shared::trace::{self, Stream};

/// How long the writer pauses for its reader, and how often in all, since a reader may never come.
const PAUSE: Duration = Duration::from_millis(1);
const MAX_PAUSES: u32 = 1000;

/// Once the writing has ended, how it went.
type WriteResult = Option<Result<(), Arc<io::Error>>>;

/// Bytes that count as unwritten until they are dropped, whether the thread has written them or failed.
struct Queued(Vec<u8>);

impl Queued {
    fn new(bytes: Vec<u8>) -> Self {
        UNWRITTEN.add(bytes.len());
        Self(bytes)
    }
}

impl Drop for Queued {
    fn drop(&mut self) {
        UNWRITTEN.remove(self.0.len());
    }
}

pub(super) struct Stdout {
    piece: usize,
    /// To the thread, if there is one.
    queue: RefCell<Option<mpsc::Sender<Queued>>>,
    outcome: watch::Sender<WriteResult>,
    queued: bool,
}

impl Stdout {
    /// Each write is at most `piece` bytes. If `queued`, a slow reader never makes the caller wait.
    pub(super) fn new(piece: Option<NonZeroUsize>, queued: bool) -> Self {
        let piece = piece.map_or(usize::MAX, usize::from);
        let outcome = watch::Sender::new(None);
        let queue = queued.then(|| {
            let (queue, waiting) = mpsc::channel::<Queued>();
            let outcome = outcome.clone();
            thread::spawn(move || {
                let written = waiting.iter().try_for_each(|bytes| write(&bytes.0, piece));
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
        // In text mode an event has no bytes.
        if !bytes.is_empty() {
            note_output();
        }
        if let Some(queue) = &*self.queue.borrow() {
            // The thread has failed, which `lost` reports.
            let _ = queue.send(Queued::new(bytes));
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
    let cuts = (piece..bytes.len()).step_by(piece);
    let is_in_a_character = |&at: &usize| bytes[at] & 0xc0 == 0x80;
    let telling = cuts.clone().find(is_in_a_character).unwrap_or(piece);
    let mut written = 0;
    for cut in cuts.chain([bytes.len()]) {
        stdout.write_all(&bytes[written..cut])?;
        stdout.flush()?;
        written = cut;
        if cut == telling && cut < bytes.len() {
            let_the_reader_catch_up();
        }
    }
    Ok(())
}

/// Makes the reader see two pieces apart. Doing so after every piece would take seconds on a busy
/// machine.
fn let_the_reader_catch_up() {
    static PAUSES_LEFT: AtomicU32 = AtomicU32::new(MAX_PAUSES);
    let take_one = || PAUSES_LEFT.try_update(Relaxed, Relaxed, |left| left.checked_sub(1));
    while take_one().is_ok() {
        thread::sleep(PAUSE);
        if !stdout_has_unread_bytes() {
            return;
        }
    }
}
