//! Which sessions are the work of one call of real omp, where others may be running beside it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use fake_omp::shared::argv::Mode;
use memchr::memmem;

use super::launch::CallStart;
use super::renames::{STAMP, UUID, ids};
use super::view::View;

/// RPC commands after which there is one more transcript.
const BEGINNERS: [&str; 4] = ["\"new_session\"", "\"branch\"", "\"handoff\"", "\"fork\""];

#[derive(Default)]
pub(super) struct Sessions {
    /// Each folder in which omp may begin one, with the files that are accounted for.
    folders: BTreeMap<PathBuf, BTreeSet<PathBuf>>,
    pub(super) transcripts: Vec<PathBuf>,
    /// How many omp may have begun. It begins none before it is prompted.
    expected: usize,
    claimed: usize,
    /// As a tape's head has them.
    pub(super) names: Vec<String>,
}

impl Sessions {
    /// To be called before omp gets an input. Gives the earlier transcripts that it may now open.
    pub(super) fn expect(
        &mut self,
        launch: &CallStart,
        view: &mut View,
        sent: &[u8],
    ) -> Vec<PathBuf> {
        let opened = std::mem::take(&mut view.transcripts);
        let beside = opened
            .iter()
            .filter_map(|it| it.parent().map(PathBuf::from));
        for folder in view
            .cwds
            .iter()
            .map(|it| launch.session_folder(it))
            .chain(beside)
        {
            self.folders
                .entry(folder)
                .or_insert_with_key(|it| transcripts_in(it).collect());
        }
        let has = |word: &str| memmem::find(sent, word.as_bytes()).is_some();
        let is_prompt = launch.line.mode.is_print() || has("\"message\"");
        let is_first = self.expected == 0 && is_prompt && !launch.line.has(&["no-session"]);
        self.expected += usize::from(is_first || BEGINNERS.iter().any(|it| has(it)));
        let is_new = |path: &PathBuf| !self.transcripts.contains(path);
        let opened: Vec<_> = opened.into_iter().filter(is_new).collect();
        self.transcripts.extend(opened.clone());
        opened
    }

    /// Looks for new transcripts. It is an error if one may be another call's. `copies` names
    /// those that are made for the client after a tape.
    pub(super) fn claim(
        &mut self,
        launch: &CallStart,
        view: &View,
        copies: &[String],
    ) -> Result<(), &'static str> {
        let names_its_own =
            launch.line.mode == Mode::Acp || launch.line.value("mode") == Some("json");
        let mut found = Vec::new();
        for (folder, accounted) in &mut self.folders {
            for path in transcripts_in(folder)
                .filter(|it| !accounted.contains(it))
                .collect::<Vec<_>>()
            {
                let name = path.file_name().unwrap_or_default().display().to_string();
                let is_in = |names: &[String]| {
                    names
                        .iter()
                        .any(|it| it.len() == UUID.len() && name.contains(it))
                };
                if is_in(&self.names) || !names_its_own && self.expected > 0 && !is_in(copies) {
                    accounted.insert(path.clone());
                    found.push((name, path));
                }
            }
        }
        for (name, path) in found {
            self.claimed += 1;
            self.learn(name.as_bytes(), view);
            self.transcripts.push(path);
        }
        if names_its_own || self.claimed <= self.expected.max(1) {
            return Ok(());
        }
        Err("another call had its home and its folder at the same time")
    }

    /// Notes the sessions that a frame or the name of a file tells of, unless the client did first.
    pub(super) fn learn(&mut self, text: &[u8], view: &View) {
        let is_header = text.starts_with(b"{\"type\":\"session\"");
        for at in ids(text) {
            let (before, name) = (
                &text[..at.start],
                String::from_utf8_lossy(&text[at.clone()]),
            );
            let is_id = name.len() == UUID.len()
                && (before.ends_with(b"\"sessionId\":\"")
                    || before.ends_with(b"Z_")
                    || is_header && before.ends_with(b"\"id\":\""));
            let is_stamp = name.len() == STAMP.len() && text[at.end..].starts_with(b"_");
            let mut known = view.cues.iter().flat_map(|it| &it.names).chain(&self.names);
            if (is_id || is_stamp) && !known.any(|it| *it == name) {
                self.names.push(name.into());
            }
        }
    }
}

fn transcripts_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let paths = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .map(|it| it.path());
    paths.filter(|it| it.extension().is_some_and(|it| it == "jsonl"))
}

/// For each of one player's names, the one of its kind that stands at the same place in another's.
pub(super) fn counterpart<'a>(
    own: &[String],
    at: usize,
    others: &'a [String],
) -> Option<&'a String> {
    let is_of_kind = |name: &&String| name.len() == own[at].len();
    let place = own[..at].iter().filter(is_of_kind).count();
    others.iter().filter(is_of_kind).nth(place)
}
