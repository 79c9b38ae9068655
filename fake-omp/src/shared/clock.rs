//! Waits, times and ids. Under `FAKE_OMP_SEED`, times and ids are the same on every run.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tokio::sync::Notify;

/// Where seeded time begins: 2026-01-01T00:00:00Z.
const SEEDED_EPOCH_MS: u64 = 1_767_225_600_000;

/// How many turns of the scheduler with no event show that every other task is waiting.
const QUIET_TURNS: usize = 4;

pub(crate) struct Clock {
    /// Under a seed, the time. It moves on by 1 ms at each reading.
    ticks: Option<Cell<u64>>,
    state: Cell<u64>,
    events: Cell<u64>,
    waits: Waits,
}

/// The waits under way, in the order in which they would end if nothing else took any time.
#[derive(Default)]
struct Waits {
    /// When the latest to end was due, counting the scenario's waits alone.
    now_ms: Cell<u64>,
    begun: Cell<u64>,
    /// When each is due, and its number.
    due: RefCell<BTreeSet<(u64, u64)>>,
    changed: Notify,
}

/// A place among the waits, which is given up when it is dropped.
struct WaitTicket<'a>(&'a Waits, (u64, u64));

impl Waits {
    fn join(&self, ms: u64) -> WaitTicket<'_> {
        let key = (
            self.now_ms.get().saturating_add(ms),
            self.begun.replace(self.begun.get() + 1),
        );
        self.due.borrow_mut().insert(key);
        WaitTicket(self, key)
    }
}

impl WaitTicket<'_> {
    fn is_first(&self) -> bool {
        self.0.due.borrow().first() == Some(&self.1)
    }
}

impl Drop for WaitTicket<'_> {
    fn drop(&mut self) {
        self.0.due.borrow_mut().remove(&self.1);
        self.0.changed.notify_waiters();
    }
}

impl Clock {
    pub(crate) fn new(seed: Option<u64>) -> Result<Self, getrandom::Error> {
        Ok(Self {
            ticks: seed.map(|_| Cell::new(SEEDED_EPOCH_MS)),
            state: Cell::new(seed.map_or_else(getrandom::u64, Ok)?),
            events: Cell::new(0),
            waits: Waits::default(),
        })
    }

    /// Goes on from a saved entry, so that a seeded resume repeats no id and no time.
    pub(crate) fn resume_after(&self, id: &str, time_ms: u64) {
        self.state.set(self.state.get() ^ fingerprint(id));
        if let Some(ticks) = &self.ticks {
            ticks.set(ticks.get().max(time_ms));
        }
    }

    pub(crate) fn now_ms(&self) -> u64 {
        match &self.ticks {
            Some(ticks) => ticks.replace(ticks.get() + 1),
            None => epoch_ms(SystemTime::now()),
        }
    }

    /// The time, for what no frame of print mode shows. Under a seed this reading does not move it
    /// on, so the bytes that a seed gives stay the same from one version of the fake to the next.
    pub(crate) fn peek_ms(&self) -> u64 {
        self.ticks.as_ref().map_or_else(|| self.now_ms(), Cell::get)
    }

    pub(crate) fn is_seeded(&self) -> bool {
        self.ticks.is_some()
    }

    pub(crate) fn count_event(&self) {
        self.events.update(|events| events + 1);
    }

    /// Waits this long, and then for all work that takes no time in the scenario. On a busy machine
    /// that work could otherwise lose the race, and the order of events would change.
    pub(crate) async fn wait(&self, ms: u64) {
        if ms == 0 {
            return;
        }
        let place = self.waits.join(ms);
        tokio::time::sleep(Duration::from_millis(ms)).await;
        self.quiet().await;
        // Under a seed, load must not change the order of two waits either.
        while self.is_seeded() && !place.is_first() {
            self.waits.changed.notified().await;
            self.quiet().await;
        }
        self.waits.now_ms.set(place.1.0);
        self.count_event();
    }

    /// Waits until all work that takes no time in the scenario is done.
    pub(crate) async fn quiet(&self) {
        let mut seen = None;
        while seen.replace(self.events.get()) != Some(self.events.get()) {
            for _ in 0..QUIET_TURNS {
                tokio::task::yield_now().await;
            }
        }
    }

    pub(crate) fn since(&self, start_ms: u64) -> u64 {
        self.now_ms().saturating_sub(start_ms)
    }

    /// A duration as omp's high-resolution timer gives it, which is never a whole number.
    pub(crate) fn since_exact(&self, start_ms: u64) -> f64 {
        self.since(start_ms) as f64 + 0.25
    }

    pub(crate) fn iso(&self) -> String {
        iso(self.now_ms())
    }

    pub(crate) fn peek_iso(&self) -> String {
        iso(self.peek_ms())
    }

    /// A UUIDv7.
    pub(crate) fn uuid(&self) -> String {
        let mut random = [0; 10];
        random.fill_with(|| self.random() as u8);
        let id = uuid::Builder::from_unix_timestamp_millis(self.now_ms(), &random);
        id.into_uuid().to_string()
    }

    /// The id of a transcript entry.
    pub(crate) fn short_id(&self) -> String {
        format!("{:08x}", self.random() as u32)
    }

    /// SplitMix64, spelt out so that a seed gives the same ids in every release.
    fn random(&self) -> u64 {
        let mut z = self.state.get().wrapping_add(0x9e37_79b9_7f4a_7c15);
        self.state.set(z);
        z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    }
}

fn iso(ms: u64) -> String {
    humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(ms)).to_string()
}

pub(crate) fn epoch_ms(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_millis() as u64
}

/// FNV-1a. It is saved in transcripts, so it must not change with the compiler as std's hash may.
pub(crate) fn fingerprint(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    })
}
