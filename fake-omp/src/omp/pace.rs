//! Keeps the fake from outrunning its client.
//!
//! A real model takes time to answer, in which a client reads what has come and acts on it. So before
//! a run and each reply, the fake waits until its output has been read, leaves the client a moment, and
//! takes what that has sent. The waits block the thread: to every task they take no
//! time, so the order of events depends on the exchange and not on the load.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{future, thread};

use crate::shared::clock::Clock;
use crate::shared::os;
use crate::shared::stand_in::SIGNAL_FOLLOWS;

/// How long a reply waits for the client to read. The client may be reading only at the end.
const READ_PATIENCE: Duration = Duration::from_millis(250);

/// How long a client has to act on what it has read, before each of a prompt's early replies.
const REACTION: Duration = Duration::from_millis(10);
const EARLY_REPLIES: u32 = 16;

/// The same before a run and its first reply. Every prompt pays for these, so they are short.
const FIRST_REACTION: Duration = Duration::from_millis(4);

/// How long it has to act on the news of a first retry, unless omp would wait less.
const RETRY_REACTION: Duration = Duration::from_millis(50);

/// How long it has before each early reply, the first too, if it is to send a signal. Real omp is so
/// slow to ask the model that a signal at an earlier event comes first.
const SIGNAL_REACTION: Duration = Duration::from_millis(150);

/// A longer loop goes this many times faster, and a seed allows a busy machine this many times longer.
const LOOP_SPEEDUP: u32 = 10;
const SEEDED_SLOWDOWN: u32 = 5;

/// How much output may wait in memory before a reply stops streaming.
const BACKLOG_BYTES: usize = 4 << 20;

/// How long it stays stopped for a client that reads nothing at all.
const BACKLOG_PATIENCE: Duration = Duration::from_secs(20);

const POLL: Duration = Duration::from_micros(200);

/// How many quiet spells it takes for a line to be read, handed on and acted on.
const SPELLS_FOR_A_LINE: usize = 3;

/// The bytes that wait for the thread which writes stdout.
pub(crate) static UNWRITTEN: Count = Count(AtomicUsize::new(0));

/// Whether anything has been printed since the latest reply began.
static HAS_NEWS: AtomicBool = AtomicBool::new(false);

pub(crate) fn note_output() {
    HAS_NEWS.store(true, Relaxed);
}

static IS_SIGNALLED: AtomicBool = AtomicBool::new(false);

pub(crate) fn note_signal() {
    IS_SIGNALLED.store(true, Relaxed);
}

/// The lines of stdin that have arrived and have not been taken.
pub(crate) static UNTAKEN: Count = Count(AtomicUsize::new(0));

pub(crate) struct Count(AtomicUsize);

impl Count {
    pub(crate) fn add(&self, amount: usize) {
        self.0.fetch_add(amount, Relaxed);
    }

    pub(crate) fn remove(&self, amount: usize) {
        self.0.fetch_sub(amount, Relaxed);
    }

    fn get(&self) -> usize {
        self.0.load(Relaxed)
    }
}

#[derive(Default)]
pub(crate) struct Pace {
    /// How many replies have begun since the client's latest prompt.
    replies: Cell<u32>,
    /// A client can send commands, which it cannot in print mode.
    has_client: Cell<bool>,
    expects_signal: bool,
    /// How much was unread when a wait was given up. No other begins until there is less.
    given_up_at: Cell<usize>,
    /// Likewise for the backlog.
    stalled_at: Cell<usize>,
}

impl Pace {
    pub(crate) fn of_call() -> Self {
        Self {
            expects_signal: std::env::var_os(SIGNAL_FOLLOWS).is_some(),
            ..Self::default()
        }
    }

    /// omp acknowledges a client's prompt some time before its run begins.
    pub(crate) async fn before_run(&self, clock: &Clock) {
        self.replies.set(0);
        self.has_client.set(true);
        self.hear_client(clock, FIRST_REACTION).await;
    }

    pub(crate) async fn before_reply(&self, clock: &Clock) {
        let earlier = self.replies.replace(self.replies.get().saturating_add(1));
        let has_news = HAS_NEWS.swap(false, Relaxed);
        if earlier == 0 && !self.has_client.get() && !self.expects_signal || !has_news {
            return;
        }
        let reaction = match earlier {
            0..=EARLY_REPLIES if self.expects_signal => SIGNAL_REACTION,
            0 => FIRST_REACTION,
            1..=EARLY_REPLIES => REACTION,
            _ => REACTION / LOOP_SPEEDUP,
        };
        self.hear_client(clock, reaction).await;
        // The whole reply would be out before the mode had its turn to end the run.
        if IS_SIGNALLED.load(Relaxed) {
            future::pending::<()>().await;
        }
    }

    /// Stands for the delay before a first retry, in which a client may call that off.
    pub(crate) async fn before_retry(&self, clock: &Clock, delay: Duration) {
        self.hear_client(clock, delay.min(RETRY_REACTION)).await;
    }

    async fn hear_client(&self, clock: &Clock, reaction: Duration) {
        if os::unread_stdout().is_none() {
            return;
        }
        self.within_backlog();
        if self.is_read_in_time() {
            let slowdown = if clock.is_seeded() {
                SEEDED_SLOWDOWN
            } else {
                1
            };
            thread::sleep(reaction * slowdown);
        }
        // A line that cannot be taken now, such as one behind a command that waits, holds nothing up.
        let mut untaken = usize::MAX;
        while (1..untaken).contains(&UNTAKEN.get()) {
            untaken = UNTAKEN.get();
            for _ in 0..SPELLS_FOR_A_LINE {
                clock.quiet().await;
            }
        }
    }

    fn is_read_in_time(&self) -> bool {
        let unread = || UNWRITTEN.get() + os::unread_stdout().unwrap_or(0);
        if (1..=unread()).contains(&self.given_up_at.get()) {
            return false;
        }
        let is_read = comes_true(READ_PATIENCE, || unread() == 0);
        self.given_up_at.set(if is_read { 0 } else { unread() });
        is_read
    }

    /// Waits while too much output is in memory. In RPC mode each delta repeats the message so far,
    /// so a long reply is far larger than its text.
    pub(crate) fn within_backlog(&self) {
        while let backlog = UNWRITTEN.get()
            && backlog > BACKLOG_BYTES
            && !(1..=backlog).contains(&self.stalled_at.get())
        {
            let has_shrunk = comes_true(BACKLOG_PATIENCE, || UNWRITTEN.get() < backlog);
            self.stalled_at.set(if has_shrunk { 0 } else { backlog });
        }
    }
}

fn comes_true(patience: Duration, condition: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > patience {
            return false;
        }
        thread::sleep(POLL);
    }
    true
}
