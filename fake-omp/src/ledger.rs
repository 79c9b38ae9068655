//! What became of each call, kept for the run and the fixture that it belongs to. The code under test
//! may swallow an exit code and stderr, so verdicts rest on this.
//!
//! A ledger is made empty before the first call. A call that cannot add to it removes it, which needs
//! no room on the disk, so a missing ledger means that something went unrecorded.

use std::collections::HashSet;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use ompkit_protocol::text::inert_line;
use serde::{Deserialize, Serialize};

use crate::os::{fail_oversized_writes, variable};
use crate::words::plural;

/// The variable that names the folder with a run's ledger and origin.
pub const RUN_VARIABLE: &str = "OMPKIT_RUN";

/// The same for a fixture. That folder also holds the trace.
pub const FIXTURE_VARIABLE: &str = "FAKE_OMP_TRACE";

const FILE: &str = "ledger";

/// How many different lines of one kind a summary shows.
const SHOWN_LINES: usize = 20;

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

    fn in_prose(self) -> &'static str {
        match self {
            Self::Fake => "the fake",
            Self::Real => "real omp",
            Self::Replay => "the replay",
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
pub struct Line {
    /// The process that wrote it.
    pub pid: u32,
    /// The folder of the fixture that it concerns.
    fixture: Option<PathBuf>,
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
        let line = Line {
            pid: std::process::id(),
            fixture: fixture.map(|folder| folder.to_string_lossy().into_owned().into()),
            event,
        };
        let line = crate::json::to_string(&line) + "\n";
        let file = OpenOptions::new().append(true).open(&self.0);
        let written = file.and_then(|mut file| file.write_all(line.as_bytes()));
        if written.is_err() {
            let _ = fs::remove_file(&self.0);
        }
    }

    /// Every line so far.
    pub fn read(&self) -> Result<Vec<Line>, Torn> {
        let torn = |_| Torn(self.0.parent().unwrap_or(&self.0).into());
        let bytes = fs::read(&self.0).map_err(torn)?;
        let lines = bytes.split(|&byte| byte == b'\n');
        Ok(lines.flat_map(serde_json::from_slice).collect())
    }

    /// How a run went that was to be played by `wanted`.
    pub fn summary(&self, wanted: Player) -> Summary {
        match self.read() {
            Ok(lines) => Summary::of(&lines, wanted),
            Err(torn) => Summary {
                failure: Some("a log is missing"),
                lines: vec![inert_line(&torn.to_string()).into()],
            },
        }
    }
}

/// What a run says at its end.
#[derive(Debug, Serialize)]
pub struct Summary {
    /// The last one counts the calls.
    pub lines: Vec<String>,
    /// Why the run fails, whatever its tests said.
    pub failure: Option<&'static str>,
}

impl Summary {
    fn of(lines: &[Line], wanted: Player) -> Self {
        let (mut told, mut unplayed) = (Vec::new(), Vec::new());
        let (mut calls, mut skips, mut judged) = (Vec::new(), 0, HashSet::new());
        // Backwards, because a verdict covers the lines before it.
        for line in lines.iter().rev() {
            match &line.event {
                Event::Call(player) => calls.push(*player),
                Event::Skipped(text) => {
                    skips += 1;
                    told.push(text.as_str());
                }
                Event::Remark(text) => told.push(text),
                Event::Unplayed(_) if judged.contains(&line.fixture) => {}
                Event::Unplayed(why) => unplayed.push(why.as_str()),
                Event::Judged => drop(judged.insert(&line.fixture)),
            }
        }
        let failure = if !unplayed.is_empty() {
            Some("a call could not be played")
        } else if wanted == Player::Fake || calls.contains(&wanted) {
            None
        } else if wanted == Player::Real {
            Some("no call reached real omp")
        } else {
            Some("no call reached the replay")
        };
        let mut counts = Vec::new();
        for player in [Player::Real, Player::Replay, Player::Fake] {
            let count = calls.iter().filter(|&&call| call == player).count();
            if count > 0 || player == wanted {
                let place = player.in_prose();
                counts.push(format!("{count} call{} on {place}", plural(count)));
            }
        }
        counts.push(format!("{skips} skipped"));
        let verdict = failure.map(|why| format!("; failed: {why}"));
        let mut lines = distinct(told.into_iter().rev());
        let reasons = distinct(unplayed.into_iter().rev()).into_iter();
        lines.extend(reasons.map(|why| format!("could not be played: {why}")));
        lines.push(counts.join(", ") + &verdict.unwrap_or_default());
        Self { lines, failure }
    }
}

/// Each text once and safe for a terminal, up to a limit.
pub fn distinct<'a>(texts: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut seen = HashSet::new();
    let mut texts = texts.filter(|text| seen.insert(*text));
    let shown = texts.by_ref().take(SHOWN_LINES);
    let mut lines: Vec<String> = shown.map(|text| inert_line(text).into()).collect();
    if let more @ 1.. = texts.count() {
        lines.push(format!("and {more} more"));
    }
    lines
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::Event::{Call, Judged, Skipped};
    use super::Player::{Fake, Real, Replay};
    use super::*;

    fn unplayed() -> Event {
        Event::Unplayed("why".into())
    }

    #[rstest]
    #[case::nothing_is_asked_of_the_fake(Fake, vec![], "0 calls on the fake, 0 skipped")]
    #[case::counted(Real, vec![("", Call(Real)), ("", Call(Fake)), ("", Call(Real)), ("", Skipped("x".into()))],
        "2 calls on real omp, 1 call on the fake, 1 skipped")]
    #[case::only_the_fake(Replay, vec![("", Call(Fake))],
        "0 calls on the replay, 1 call on the fake, 0 skipped; failed: no call reached the replay")]
    #[case::judged(Fake, vec![("a", unplayed()), ("a", Judged)], "0 calls on the fake, 0 skipped")]
    #[case::judged_by_another(Fake, vec![("a", unplayed()), ("b", Judged)],
        "0 calls on the fake, 0 skipped; failed: a call could not be played")]
    #[case::after_the_verdict(Fake, vec![("a", Judged), ("a", unplayed())],
        "0 calls on the fake, 0 skipped; failed: a call could not be played")]
    fn the_last_line_counts_the_calls_and_gives_the_verdict(
        #[case] wanted: Player,
        #[case] events: Vec<(&str, Event)>,
        #[case] last: &str,
    ) {
        let folder = tempfile::tempdir().unwrap();
        let ledger = Ledger::at(folder.path());
        ledger.begin().unwrap();
        for (fixture, event) in events {
            ledger.add((!fixture.is_empty()).then_some(fixture.as_ref()), event);
        }
        let summary = ledger.summary(wanted);
        assert_eq!(summary.lines.last().unwrap(), last);
        assert_eq!(summary.failure.is_some(), last.contains("failed"));
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_line_that_finds_no_room_fails_the_run() {
        let folder = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink("/dev/full", folder.path().join(FILE)).unwrap();
        let ledger = Ledger::at(folder.path());
        ledger.add(None, Call(Fake));
        ledger.add(None, Call(Fake));
        assert_eq!(ledger.summary(Fake).failure, Some("a log is missing"));
    }
}
