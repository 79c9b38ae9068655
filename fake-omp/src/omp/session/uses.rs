//! Which replies of the scenario a session has had. omp's transcript has no place for that, so it is
//! kept in the fake's home, in a file for each session.

use std::collections::HashSet;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::TranscriptEntry;
use crate::omp::world::World;
use crate::shared::clock::fingerprint;
use crate::shared::{json, os};

/// One use of a reply: its index, and a fingerprint of what it says.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct ReplyUsed(pub(crate) usize, pub(crate) String);

/// A use, with the id of the entry that it answered.
#[derive(Clone, Serialize, Deserialize)]
struct UseNote(Box<str>, ReplyUsed);

pub(super) struct Uses {
    file: PathBuf,
    notes: Vec<UseNote>,
    /// How many notes are in the file. None until this session has read or written it.
    saved: Option<usize>,
}

impl Uses {
    pub(super) fn new(world: &World, session_id: &str) -> Self {
        // An id that was read from a transcript may be any text.
        let name = format!("run/replies/{:016x}", fingerprint(session_id));
        Self {
            file: world.home.join(name),
            notes: Vec::new(),
            saved: None,
        }
    }

    /// Copies of a transcript share a file, so only the notes on its own entries count.
    pub(super) fn read(world: &World, session_id: &str, entries: &[TranscriptEntry]) -> Self {
        let mut uses = Self::new(world, session_id);
        if let Ok(text) = fs::read_to_string(&uses.file) {
            uses.notes = on(entries, text.lines().flat_map(serde_json::from_str));
            uses.saved = Some(uses.notes.len());
        }
        uses
    }

    /// Takes over what another session has noted on these entries.
    pub(super) fn inherit(&mut self, from: &Self, entries: &[TranscriptEntry]) {
        self.notes = on(entries, from.notes.iter().cloned());
    }

    pub(super) fn add(&mut self, answered: &str, used: ReplyUsed) {
        self.notes.push(UseNote(answered.into(), used));
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &ReplyUsed> {
        self.notes.iter().map(|note| &note.1)
    }

    pub(super) fn save(&mut self) -> io::Result<()> {
        let unsaved = &self.notes[self.saved.unwrap_or(0)..];
        if unsaved.is_empty() {
            return Ok(());
        }
        // Each note begins a line, so that a torn note does not spoil the next.
        let line = |note| format!("\n{}", json::to_string(note));
        let text: String = unsaved.iter().map(line).collect();
        let is_new = self.saved.is_none();
        if is_new {
            os::create_private_folder(self.file.parent().unwrap_or(&self.file))?;
        }
        // Under a seed, an earlier session had this id too.
        let mut options = OpenOptions::new();
        options.create(true).write(true).truncate(is_new);
        let mut file = options.append(!is_new).open(&self.file)?;
        file.write_all(text.as_bytes())?;
        self.saved = Some(self.notes.len());
        Ok(())
    }
}

/// The notes on `entries`, each once.
fn on(entries: &[TranscriptEntry], notes: impl Iterator<Item = UseNote>) -> Vec<UseNote> {
    let ids: HashSet<&str> = entries.iter().map(TranscriptEntry::id).collect();
    let mut seen = HashSet::new();
    let is_new =
        |UseNote(id, used): &UseNote| ids.contains(&**id) && seen.insert((id.clone(), used.0));
    notes.filter(is_new).collect()
}
