//! What became of each call, kept for the run and the fixture that it belongs to. The code under test
//! may swallow an exit code and stderr, so verdicts rest on this.
//!
//! A ledger is made empty before the first call. A call that cannot add to it removes it, which needs
//! no room on the disk, so a missing ledger means that something went unrecorded.

use std::collections::HashSet;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub use crate::shared::os::fail_oversized_writes;
use crate::shared::os::variable;

/// The variable that names the folder with a run's ledger and origin.
pub const RUN_VARIABLE: &str = "OMPKIT_RUN";

/// The variable that names the folder with a fixture's ledger, origin and trace.
pub const FIXTURE_VARIABLE: &str = "FAKE_OMP_TRACE";

const FILE: &str = "ledger";

/// What answers a call of omp.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Player {
    /// The fake.
    Fake,
    /// Real omp, on a scripted model.
    Real,
    /// The calls that `ompkit run --record` saved.
    Replay,
}

impl Player {
    /// As `OMPKIT_PLAYER` has it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Fake => "fake",
            Self::Real => "real",
            Self::Replay => "replay",
        }
    }
}

/// One thing that happened.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// A call reached this player.
    Call(Player),
    /// A call or a test was passed over, for this reason.
    Skipped(String),
    /// A call could not be played, for this reason.
    Unplayed(String),
    /// Something that a reader of the report should know. It fails nothing.
    Remark(String),
    /// A fixture has given its verdict on all of its calls so far.
    Judged,
}

/// One line of a ledger.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct LedgerLine {
    /// The process that wrote it.
    pub pid: u32,
    /// The folder of the fixture that it concerns.
    pub(crate) fixture: Option<PathBuf>,
    /// What happened.
    pub event: Event,
}

/// The folders of the run and of the fixture that this call belongs to.
pub(crate) fn own_folders() -> impl Iterator<Item = PathBuf> {
    let variables = [RUN_VARIABLE, FIXTURE_VARIABLE].into_iter();
    variables.filter_map(variable).map(PathBuf::from)
}

/// Adds an event of this call to each ledger that it has.
pub fn note(event: Event) {
    if super::notes::pass_on(|| super::notes::Note::Ledger(event.clone())) {
        return;
    }
    let fixture = variable(FIXTURE_VARIABLE).map(PathBuf::from);
    for folder in own_folders() {
        Ledger::at(&folder).add(fixture.as_deref(), event.clone());
    }
}

/// The ledger in one folder.
#[derive(Debug, Clone)]
pub struct Ledger(PathBuf);

/// The ledger is gone.
#[derive(Debug, thiserror::Error)]
#[error("the log of a call could not be written in {}; is the disk full?", .0.display())]
pub struct Torn(PathBuf);

impl Ledger {
    /// The one that is in this folder, or will be.
    pub fn at(folder: &Path) -> Self {
        Self(folder.join(FILE))
    }

    /// Makes it, empty.
    pub fn begin(&self) -> io::Result<()> {
        fs::write(&self.0, "")
    }

    /// Adds a line in one write, so that those of parallel calls do not mix.
    pub fn add(&self, fixture: Option<&Path>, event: Event) {
        fail_oversized_writes();
        let line = LedgerLine {
            pid: std::process::id(),
            fixture: fixture.map(|folder| folder.to_string_lossy().into_owned().into()),
            event,
        };
        let line = crate::shared::json::to_string(&line) + "\n";
        let file = OpenOptions::new().append(true).open(&self.0);
        let written = file.and_then(|mut file| file.write_all(line.as_bytes()));
        if written.is_err() {
            let _ = fs::remove_file(&self.0);
        }
    }

    /// For each call that was not played, its id and the first reason why.
    pub fn refusals(&self) -> Result<Vec<(u32, String)>, Torn> {
        let mut seen = HashSet::new();
        let refusal = |line: LedgerLine| match line.event {
            Event::Unplayed(why) | Event::Skipped(why) if seen.insert(line.pid) => {
                Some((line.pid, why))
            }
            _ => None,
        };
        Ok(self.read()?.into_iter().filter_map(refusal).collect())
    }

    /// Every line so far.
    pub fn read(&self) -> Result<Vec<LedgerLine>, Torn> {
        let torn = |_| Torn(self.0.parent().unwrap_or(&self.0).into());
        let bytes = fs::read(&self.0).map_err(torn)?;
        let lines = bytes.split(|&byte| byte == b'\n');
        Ok(lines.flat_map(serde_json::from_slice).collect())
    }
}
