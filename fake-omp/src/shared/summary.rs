//! How a run went, from its ledger.

use std::collections::HashSet;

use ompkit_protocol::text::inert_line;
use serde::Serialize;

use crate::shared::ledger::{Event, Ledger, LedgerLine, Player};
use crate::shared::mask::Masker;
use crate::shared::words::plural;

/// How many different lines of one kind a summary shows.
const SHOWN_LINES: usize = 20;

/// What a run says at its end.
#[derive(Debug, Serialize)]
pub struct Summary {
    /// The last one counts the calls.
    pub lines: Vec<String>,
    /// Why the run fails, whatever its tests said.
    pub failure: Option<&'static str>,
}

impl Summary {
    /// `wanted` is the player that the run asked for.
    pub fn of(ledger: &Ledger, wanted: Player) -> Self {
        match ledger.read() {
            Ok(lines) => Self::of_lines(&lines, wanted),
            Err(torn) => Self {
                failure: Some("a log is missing"),
                lines: vec![inert_line(&torn.to_string()).into()],
            },
        }
    }

    fn of_lines(lines: &[LedgerLine], wanted: Player) -> Self {
        let (mut told, mut unplayed) = (Vec::new(), Vec::new());
        let (mut calls, mut skips, mut judged) = (Vec::new(), 0, HashSet::new());
        let mut on_real = HashSet::new();
        // Backwards, because a verdict covers the lines before it.
        for line in lines.iter().rev() {
            match &line.event {
                // Real omp has taken this replay over.
                Event::Call(Player::Replay) if on_real.remove(&line.pid) => {}
                Event::Call(player) => {
                    on_real.extend((*player == Player::Real).then_some(line.pid));
                    calls.push(*player);
                }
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
        } else if wanted == Player::Fake
            // Beside a release, only its own recordings are replayed.
            || calls.iter().any(|&it| it == wanted || it == Player::Replay)
        {
            None
        } else if wanted == Player::Real {
            Some("no call reached real omp")
        } else {
            Some("no call reached the replay")
        };
        let mut counts = Vec::new();
        let players = [
            (Player::Real, "real omp"),
            (Player::Replay, "the replay"),
            (Player::Fake, "the fake"),
        ];
        for (player, place) in players {
            let count = calls.iter().filter(|&&call| call == player).count();
            if count > 0 || player == wanted {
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

/// Each text once, masked and safe for a terminal, up to a limit.
pub fn distinct<'a>(texts: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut seen = HashSet::new();
    let mut texts = texts.filter(|text| seen.insert(*text));
    let shown = texts.by_ref().take(SHOWN_LINES);
    let mut lines: Vec<String> = shown
        .map(|text| inert_line(&Masker::default().text(text)).into())
        .collect();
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
        let summary = Summary::of(&ledger, wanted);
        assert_eq!(summary.lines.last().unwrap(), last);
        assert_eq!(summary.failure.is_some(), last.contains("failed"));
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_line_that_finds_no_room_fails_the_run() {
        let folder = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink("/dev/full", folder.path().join("ledger")).unwrap();
        let ledger = Ledger::at(folder.path());
        ledger.add(None, Call(Fake));
        ledger.add(None, Call(Fake));
        assert_eq!(Summary::of(&ledger, Fake).failure, Some("a log is missing"));
    }
}
