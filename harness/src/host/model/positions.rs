//! Where each conversation stands in its replies, kept on disk so that another process can resume it.
//!
//! The fake keeps this in its transcripts. Real omp's requests name no session, so a conversation is
//! known by its content: it goes on from the latest point of its thread that was answered before.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::hash::{BuildHasher, Hash};
use std::io;
use std::path::{Path, PathBuf};

use fake_omp::replay::outline;
use fake_omp::shared::notes::{self, Note};
use fake_omp::shared::scenario::{Reply, SUMMARY, Tool};
use ompkit_protocol::file::append_privately;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh64::Xxh64Builder;

use super::children::Asker;
use super::conversation::{ThreadItem, is_injection};
use super::thread::without_day_and_folder;

/// How many of a thread's last entries are kept to know it by.
const TAIL_ENTRIES: usize = 32;

/// How far an agent has got.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Position {
    /// By a reply's index: its fingerprint, and how often it was used.
    uses: BTreeMap<usize, (u64, u64)>,
    /// The length and hash of each prompt that got an error, or an answer that omp may drop.
    failed_prompts: BTreeSet<(usize, u64)>,
    /// The hash of the latest prompt that was answered, and the length of its part that had failed.
    answered: (u64, usize),
    /// The number in the ids of the latest reply, which a resumed thread must not repeat.
    pub(super) number: usize,
}

impl Position {
    pub(super) fn count(&mut self, index: usize, reply: &Reply) {
        let (print, uses) = self.uses.entry(index).or_default();
        let now = fingerprint(reply);
        *uses = if *print == now { *uses + 1 } else { 1 };
        *print = now;
    }

    pub(super) fn note_failure(&mut self, prompt: &str) {
        self.failed_prompts.insert((prompt.len(), hash(prompt)));
    }

    /// The same words may come again as a new prompt, so an answer ends the earlier failures.
    pub(super) fn note_answer(&mut self, prompt: &str) {
        self.answered = (
            hash(prompt),
            prompt.len() - self.without_failed(prompt).len(),
        );
        self.failed_prompts.clear();
    }

    /// An error leaves no answer between its prompt and the next, so the two come as one.
    pub(super) fn without_failed<'a>(&self, prompt: &'a str) -> &'a str {
        let later = self
            .failed_prompts
            .iter()
            .rev()
            .find_map(|&(length, print)| {
                let (earlier, rest) = prompt.split_at_checked(length)?;
                rest.strip_prefix('\n').filter(|_| hash(earlier) == print)
            });
        let (answered, failed_bytes) = self.answered;
        let as_before = || {
            prompt
                .get(failed_bytes..)
                .filter(|_| hash(prompt) == answered)
        };
        let later = later.map(|rest| self.without_failed(rest));
        later.or_else(as_before).unwrap_or(prompt)
    }

    /// The reply that each earlier request got, unless it has changed since.
    pub(super) fn earlier(&self, replies: &[Reply]) -> impl Iterator<Item = Option<usize>> {
        self.uses.iter().flat_map(|(&index, &(print, uses))| {
            let is_unchanged = replies.get(index).map(fingerprint) == Some(print);
            (0..uses).map(move |_| is_unchanged.then_some(index))
        })
    }
}

/// One line of the file.
#[derive(Serialize, Deserialize)]
struct Point {
    asker: Asker,
    /// Tells this point from an equal one of another script, which a parallel test may be playing.
    script: u64,
    tail: Vec<u64>,
    position: Position,
}

pub(crate) struct Positions(PathBuf);

impl Positions {
    pub(crate) fn in_home(home: &Path) -> Self {
        Self(home.join(notes::POSITIONS))
    }

    /// Where a thread stood before its newest entries. A new thread stands at the start.
    pub(super) fn find(&self, asker: &Asker, replies: &[Reply], thread: &[ThreadItem]) -> Position {
        let text = fs::read_to_string(&self.0).unwrap_or_default();
        let points = text.lines().flat_map(serde_json::from_str::<Point>);
        let points: Vec<_> = points.filter(|point| point.asker == *asker).collect();
        let (marks, script) = (marks(thread), script_fingerprint(replies));
        let likeness = |point: &Point, end: usize| {
            let pairs = point.tail.iter().rev().zip(marks[..end].iter().rev());
            pairs.take_while(|(saved, now)| saved == now).count()
        };
        // After a compaction the summary may be all that is left.
        let is_summary = marks.last() == Some(&hash(SUMMARY));
        let ends = 1..marks.len() + usize::from(is_summary);
        // omp rewrites parts of a thread, so a point may match only in its last entries. Those also
        // come in other places, so none counts that was saved before the latest whole match.
        let whole_at = |end: usize| {
            let tail = &marks[end.saturating_sub(TAIL_ENTRIES)..end];
            let wholes = points.iter().enumerate().filter(|(_, it)| it.tail == tail);
            Some(wholes.max_by_key(|(_, it)| it.script == script)?.0)
        };
        let since = &points[ends.clone().rev().find_map(whole_at).unwrap_or(0)..];
        let ending_at = |end: usize| {
            let alike = since.iter().filter(|point| likeness(point, end) > 0);
            alike.max_by_key(|point| (likeness(point, end), point.script == script))
        };
        let found = ends.rev().find_map(ending_at);
        found.map_or_else(Position::default, |point| point.position.clone())
    }

    /// Notes the position both with and without the answer, since omp drops one that failed; and
    /// without omp's requests for another try, which go when it builds the thread again.
    pub(super) fn save(
        &self,
        asker: &Asker,
        replies: &[Reply],
        [thread, answer]: [&[ThreadItem]; 2],
        position: &Position,
    ) -> io::Result<()> {
        let mut lines = String::new();
        let is_passing =
            |entry: &ThreadItem| matches!(entry, ThreadItem::User(text) if is_injection(text));
        let mut threads = vec![thread.to_vec(), [thread, answer].concat()];
        if thread.iter().any(is_passing) {
            let saved = |thread: &Vec<_>| {
                thread
                    .iter()
                    .filter(|it| !is_passing(it))
                    .cloned()
                    .collect()
            };
            threads.splice(..0, threads.iter().map(saved).collect::<Vec<_>>());
        }
        for marks in threads.iter().map(|thread| marks(thread)) {
            let point = Point {
                asker: asker.clone(),
                script: script_fingerprint(replies),
                tail: marks[marks.len().saturating_sub(TAIL_ENTRIES)..].into(),
                position: position.clone(),
            };
            lines += &(serde_json::to_string(&point)? + "\n");
        }
        if notes::pass_on(|| Note::Positions(lines.clone())) {
            return Ok(());
        }
        append_privately(&self.0, lines.as_bytes())
    }
}

/// Whether two threads ask for the same turn. For another model omp turns reasoning into text, and
/// only Anthropic's API needs a user's word between two answers.
pub(super) fn is_same_turn(earlier: &[ThreadItem], now: &[ThreadItem]) -> bool {
    let gist = |thread: &[ThreadItem]| {
        let kept = thread.iter().filter(|it| match it {
            ThreadItem::Assistant(_) => false,
            ThreadItem::User(text) => text != "Continue.",
            ThreadItem::Call { .. } => true,
        });
        marks(&kept.cloned().collect::<Vec<_>>())
    };
    gist(earlier) == gist(now)
}

/// A hash of each entry that is the same whenever the thread is sent, also where a replay has put
/// other temporary folders into it.
fn marks(thread: &[ThreadItem]) -> Vec<u64> {
    let mark = |(place, entry): (usize, &ThreadItem)| match entry {
        ThreadItem::User(text) if text.contains(SUMMARY) => Some(hash(SUMMARY)),
        ThreadItem::User(text) => {
            let text = if place == 0 {
                after_reminder(text)
            } else {
                // A hidden notice may stand before the first prompt.
                without_day_and_folder(text)
            };
            (!text.is_empty()).then(|| hash(("user", outline(text.trim()))))
        }
        ThreadItem::Assistant(text) => Some(hash(("assistant", outline(text.trim())))),
        ThreadItem::Call { name, .. } => Some(hash(("call", name))),
    };
    thread.iter().enumerate().filter_map(mark).collect()
}

/// omp opens a thread with the day and the folder, written anew for each request. They are a part
/// of their own, or on `anthropic-messages` in 18.2.3 the start of the prompt's.
fn after_reminder(text: &str) -> &str {
    let reminder = text.strip_prefix("<system-reminder>");
    let split = reminder.and_then(|rest| rest.split_once("</system-reminder>"));
    split.map_or(text, |(_, rest)| rest.trim())
}

fn fingerprint(reply: &Reply) -> u64 {
    let calls = reply.calls().map(Tool::arguments).map(|it| outline(&it));
    let error = reply.error.as_ref().map(|error| &error.message);
    hash((outline(&reply.text()), calls.collect::<Vec<_>>(), error))
}

fn script_fingerprint(replies: &[Reply]) -> u64 {
    hash(replies.iter().map(fingerprint).collect::<Vec<_>>())
}

/// The same in every build, since recordings hold it.
fn hash(value: impl Hash) -> u64 {
    Xxh64Builder::new(0).hash_one(value)
}
