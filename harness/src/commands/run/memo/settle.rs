//! The end of a run: what real omp has played becomes tapes. Only then is it known which of the old
//! ones no test needs, and a call that was killed could not have done it.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use fake_omp::shared::mask::Masker;
use fake_omp::shared::notes::Note;
use fake_omp::shared::summary::distinct;
use fake_omp::shared::words::plural;
use serde::{Deserialize, Serialize};

use super::super::release::WantedRelease;
use super::renames::{Renames, ids};
use super::shelf::{self, folder_name, name_start};
use super::step::TapeStep;
use super::surroundings::without_times;
use super::tape::{Head, Tape, VERSION};
use super::view::Cue;
use crate::commands::impact;

const DRAFTS: &str = "drafts";

/// What a tape has in place of the folders of the machine that recorded it.
const NOWHERE: &str = "/omp-replay";

/// A call on real omp, written down as it goes, in the run's private folder.
pub(super) struct TapeDraft(File);

#[derive(Serialize, Deserialize)]
pub(super) enum DraftLine {
    Start(Option<String>, Vec<String>),
    Cue(Cue),
    Session(String),
    Step(Duration, TapeStep),
    Unfit(String),
}

impl TapeDraft {
    pub(super) fn begin(
        private: &Path,
        test: Option<String>,
        args: Vec<String>,
        cues: &[Cue],
    ) -> io::Result<Self> {
        fs::create_dir_all(private.join(DRAFTS))?;
        // The names sort in the order of the calls.
        let now = humantime::format_rfc3339_nanos(std::time::SystemTime::now());
        let name = format!("{now}-{}", std::process::id());
        let mut draft = Self(File::create_new(private.join(DRAFTS).join(name))?);
        draft.add(&DraftLine::Start(test, args))?;
        cues.iter()
            .try_for_each(|it| draft.add(&DraftLine::Cue(it.clone())))?;
        Ok(draft)
    }

    pub(super) fn add(&mut self, entry: &DraftLine) -> io::Result<()> {
        self.0
            .write_all((serde_json::to_string(entry)? + "\n").as_bytes())
    }
}

/// Saves the run's new calls. Gives what the run is to say of the folder.
pub(in super::super) fn settle(private: &Path, asked: &WantedRelease) -> io::Result<Vec<String>> {
    let mut needed: BTreeSet<_> = shelf::used(private).into_iter().collect();
    let drafts = fs::read_dir(private.join(DRAFTS))
        .into_iter()
        .flatten()
        .flatten();
    let drafts: BTreeSet<_> = drafts.map(|it| it.path()).collect();
    let (mut outcomes, mut unsaved) = (Vec::new(), Vec::new());
    for draft in drafts {
        match tape_of(&draft, &asked.release)? {
            Ok(tape) => outcomes.extend(shelve(tape, &asked.folder, &mut needed)?),
            Err(why) => unsaved.push(format!("not recorded: {why}")),
        }
        fs::remove_file(draft)?;
    }
    let mut lines = distinct(unsaved.iter().map(String::as_str));
    let count = |outcome| outcomes.iter().filter(|&&it| it == outcome).count();
    let (new, replaced, kept) = (
        count(Shelved::New),
        count(Shelved::Replaced),
        count(Shelved::Kept),
    );
    if !outcomes.is_empty() {
        lines.push(format!(
            "in {}: {new} new recording{}, {replaced} replaced, {kept} confirmed",
            asked.folder.display(),
            plural(new)
        ));
    }
    let tapes = shelf::entries(&asked.folder).into_iter().rev();
    let tapes = tapes.flat_map(|it| {
        Some(shelf::entries(&it))
            .filter(|it| !it.is_empty())
            .unwrap_or(vec![it])
    });
    let unused = tapes.filter(|it| !needed.contains(it));
    let unused: Vec<_> = unused
        .map(|it| format!("no test used {}", it.display()))
        .collect();
    lines.extend(distinct(unused.iter().map(String::as_str)));
    Ok(lines)
}

/// Or else why none is kept.
fn tape_of(draft: &Path, release: &str) -> io::Result<Result<Tape, String>> {
    let mut head = Head {
        version: VERSION,
        test: None,
        releases: vec![release.into()],
        cues: Vec::new(),
        sessions: Vec::new(),
    };
    let (mut args, mut steps) = (Vec::new(), Vec::new());
    let text = fs::read(draft)?;
    // A killed call may have left half a line.
    for entry in serde_json::Deserializer::from_slice(&text)
        .into_iter()
        .map_while(Result::ok)
    {
        match entry {
            DraftLine::Start(test, given) => (head.test, args) = (test, given),
            DraftLine::Cue(cue) => head.cues.push(cue),
            DraftLine::Session(name) => head.sessions.push(name),
            DraftLine::Step(time, step) => steps.push((time, step)),
            DraftLine::Unfit(why) => return Ok(Err(why)),
        }
    }
    let mut neutral = Renames::default();
    let names = head.cues.iter_mut().flat_map(|it| &mut it.names);
    for (number, name) in names.enumerate().filter(|(_, it)| it.starts_with('/')) {
        let new = match ["cwd", "home", "agent", "sessions"].get(number) {
            Some(place) => format!("{NOWHERE}/{place}"),
            None => format!("{NOWHERE}/{number}"),
        };
        neutral.add(std::mem::replace(name, new.clone()), new);
    }
    let masker = Masker::default();
    for (_, step) in &mut steps {
        *step = neutral.step(step);
        if step.contents().is_some_and(|it| masker.bytes(it) != it) {
            return Ok(Err("it holds what looks like a secret".into()));
        }
    }
    Ok(Ok(Tape {
        folder: PathBuf::new(),
        args: args.iter().map(|it| neutral.text(it)).collect(),
        head,
        steps,
    }))
}

#[derive(Clone, Copy, PartialEq)]
enum Shelved {
    New,
    Replaced,
    Kept,
}

/// `None` if this run has made the same call before.
fn shelve(
    mut tape: Tape,
    root: &Path,
    needed: &mut BTreeSet<PathBuf>,
) -> io::Result<Option<Shelved>> {
    let (test, cues) = (tape.head.test.as_deref(), &tape.head.cues);
    let (folder, start) = (root.join(folder_name(test, cues)), name_start(test, cues));
    let is_near = |it: &PathBuf| {
        it.file_name()
            .is_some_and(|it| it.to_string_lossy().starts_with(&start))
    };
    let others = shelf::entries(&folder).into_iter().rev().filter(is_near);
    let others = others.filter_map(|it| Some((Head::read(&it).ok()?, it)));
    let (taken, spare): (Vec<_>, Vec<_>) = others.partition(|(_, it)| needed.contains(it));
    let all = |head: &Head, same: fn(&Cue, &Cue) -> bool| {
        head.cues.len() == cues.len() && head.cues.iter().zip(cues).all(|(a, b)| same(a, b))
    };
    if taken.iter().any(|(head, _)| all(head, Cue::fits)) {
        return Ok(None);
    }
    let same_input = |a: &Cue, b: &Cue| a.input == b.input && a.names.len() == b.names.len();
    let twin = spare.iter().find(|(head, _)| all(head, same_input));
    // Without a name, a tape of other inputs may be that of a test that did not run.
    let of_test = || {
        spare
            .iter()
            .find(|(head, _)| test.is_some() && head.test.as_deref() == test)
    };
    let old = twin.or_else(of_test);
    let mut free = (1..).map(|number| folder.join(format!("{start}{number}")));
    let place = old
        .map(|(_, it)| it.clone())
        .or(free.find(|it| !it.exists()));
    let place = place.unwrap_or_default();
    needed.insert(place.clone());

    fs::create_dir_all(&folder)?;
    let beside = tempfile::tempdir_in(root)?;
    tape.folder = beside.path().join("new");
    tape.save()?;
    if let Some((head, _)) = twin.filter(|(head, _)| are_alike(&place, head, &tape)) {
        let mut head = head.clone();
        // What the other releases do with changed files is not known.
        if !all(&head, Cue::fits) {
            head.releases.clear();
        }
        head.releases.retain(|it| !tape.head.releases.contains(it));
        head.releases.extend(tape.head.releases.clone());
        for (old, new) in head.cues.iter_mut().zip(cues) {
            old.disk.clone_from(&new.disk);
        }
        return head.replace_in(&place).map(|()| Some(Shelved::Kept));
    }
    if old.is_some() {
        fs::rename(&place, beside.path().join("old"))?;
    }
    fs::rename(&tape.folder, &place)?;
    Ok(Some(if old.is_some() {
        Shelved::Replaced
    } else {
        Shelved::New
    }))
}

fn are_alike(folder: &Path, head: &Head, new: &Tape) -> bool {
    // The same mask for both, so that a frame which names the release is a difference.
    let release = new.head.releases.concat();
    Tape::load(folder, head.clone()).is_ok_and(|old| off_streams(&old) == off_streams(new))
        && impact::are_alike(folder, &new.folder, &release)
}

/// What a tape leaves in files and logs, without its ids and times, and in whatever pieces.
fn off_streams(tape: &Tape) -> std::collections::BTreeMap<String, String> {
    let outline = |text: &[u8]| {
        let mut text = without_times(text).into_bytes();
        for id in ids(&text).collect::<Vec<_>>() {
            text[id].fill(b'-');
        }
        String::from_utf8_lossy(&text).into_owned()
    };
    let mut left = std::collections::BTreeMap::<_, String>::new();
    for (_, step) in &tape.steps {
        let content = outline(step.contents().unwrap_or_default());
        match step {
            TapeStep::Disk(change) => {
                let file = left
                    .entry(outline(change.path.as_os_str().as_encoded_bytes()))
                    .or_default();
                if !matches!(change.edit, super::step::Edit::Append(_)) {
                    file.clear();
                }
                *file += &content;
            }
            TapeStep::Note(Note::Request(_)) => *left.entry(String::new()).or_default() += &content,
            _ => {}
        }
    }
    left
}
