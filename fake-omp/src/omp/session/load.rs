//! Reading a transcript, as tolerantly as omp does.

use std::cell::Cell;
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use ompkit_protocol::text::after_bom;

use super::file::SaveState;
use super::folders::refuse_omps_own;
use super::uses::Uses;
use super::{Session, TranscriptEntry, blobs, untitled};
use crate::omp::thinking::Thinking;
use crate::omp::world::World;
use crate::shared::clock::fingerprint;
use crate::shared::json::{self, Json, Object};

/// The `version` of the transcripts that omp writes.
const VERSION: u64 = 3;

/// Whether [`Session::open`] has failed because there is no file, or no entry in it.
pub(super) fn is_vacant(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::UnexpectedEof)
}

impl Session {
    /// Reads a transcript, passing over any line that was torn. The error is `InvalidData` if the
    /// file holds something else.
    pub(crate) fn open(world: &World, path: &Path) -> io::Result<Self> {
        refuse_omps_own(world, path)?;
        let bytes = fs::read(path)?;
        let lines = after_bom(&bytes).unwrap_or(&bytes);
        let lines = lines.split(|&byte| byte == b'\n');
        let lines = lines.filter(|line| !line.trim_ascii().is_empty());
        let lines: Vec<_> = lines.map(TranscriptEntry::read).collect();
        let has_broken_line = lines.iter().any(Option::is_none);
        let mut lines = lines.into_iter().flatten().peekable();
        let title = lines.next_if(|line| line.fields().kind == "title");
        let mut header: Object = match lines.next() {
            None if !has_broken_line => return Err(ErrorKind::UnexpectedEof.into()),
            first => first.and_then(|it| it.parse().ok()).unwrap_or_default(),
        };
        let id = header["id"]
            .as_str()
            .filter(|_| header["type"] == "session");
        let Some(id) = id.map(String::from) else {
            let cause = "the session header is missing or malformed";
            return Err(io::Error::new(ErrorKind::InvalidData, cause));
        };
        let mut entries: Vec<TranscriptEntry> = lines.collect();
        let version = header["version"].as_u64().unwrap_or(1);
        if version < VERSION {
            header.set("version", VERSION);
            entries = migrated(&entries, version);
        }
        let blobs = blobs::folder(world);
        entries.iter_mut().for_each(|it| blobs::restore(&blobs, it));
        let title = title.and_then(|title| title.parse().ok());
        let cwd = header["cwd"].as_text().map(|cwd| world.cwd.join(cwd));
        let mut session = Self {
            uses: Uses::read(world, &id, &entries),
            id,
            file: Some(world.cwd.join(path)),
            cwd: cwd.filter(|cwd| cwd.is_dir()).unwrap_or(world.cwd.clone()),
            thinking: Thinking::DEFAULT,
            title: title.unwrap_or_else(|| title_in(&header)),
            header,
            leaf: entries.last().map(|last| last.id().into()),
            context: Vec::new(),
            replaces_earlier: Cell::new(false),
            is_switched_to: false,
            written: SaveState::of(&bytes, entries.len(), has_broken_line || version < VERSION),
            entries,
            blobs,
            is_closed: false,
        };
        let last = session.entries.last();
        let time_ms = last.map_or(session.created_ms(), TranscriptEntry::time_ms);
        let last_id = last.map_or(&*session.id, TranscriptEntry::id);
        world.clock.resume_after(last_id, time_ms.unwrap_or(0));
        session.thinking = session.saved_thinking().unwrap_or(Thinking::DEFAULT);
        session.rebuild_context();
        Ok(session)
    }

    /// The session as its file has it, without what omp has changed only in memory.
    pub(crate) fn as_saved(&self, world: &World) -> io::Result<Self> {
        let mut saved = Self::open(world, self.file().ok_or(ErrorKind::NotFound)?)?;
        saved.uses.inherit(&self.uses, &saved.entries);
        Ok(saved)
    }

    /// The session in a file, or a new one there if the file is missing or empty.
    pub(crate) fn open_or_begin(world: &World, path: &Path) -> io::Result<Self> {
        match Self::open(world, path) {
            Err(error) if is_vacant(&error) => Self::create_at(world, path.into()),
            opened => opened,
        }
    }

    /// The working directory that its header names, which may be gone.
    pub(crate) fn recorded_cwd(&self) -> Option<PathBuf> {
        self.header["cwd"].as_text().map(PathBuf::from)
    }

    /// Its recorded working directory, if that is not the one of this launch.
    pub(crate) fn other_folder(&self, world: &World) -> Option<PathBuf> {
        let recorded = self.recorded_cwd()?;
        let folder = dunce::canonicalize(&recorded).unwrap_or(recorded);
        (folder != world.cwd).then_some(folder)
    }

    fn saved_thinking(&self) -> Option<Thinking> {
        let branch = self.path_to(self.leaf.as_deref()).into_iter().rev();
        let mut notes = branch
            .filter(|it| it.role().is_none())
            .map(TranscriptEntry::fields);
        let latest = notes.find(|fields| fields.kind == "thinking_level_change")?;
        let name = latest.configured.or(latest.thinking_level);
        Some(Thinking::named(name.as_deref().unwrap_or("off")))
    }
}

/// The title line for a file that has none.
fn title_in(header: &Object) -> Object {
    let mut title = untitled(header["timestamp"].as_str().unwrap_or_default());
    if let Some(text) = header["title"].as_text() {
        title.set("title", text);
        title.set("source", &header["titleSource"]);
    }
    title
}

/// In version 1 entries had no ids. Before 3 a notice had the role `hookMessage`.
fn migrated(entries: &[TranscriptEntry], version: u64) -> Vec<TranscriptEntry> {
    let id_at = |place: u64| format!("{:08x}", fingerprint(&format!("{place} entry")) >> 32);
    let migrate = |(entry, place): (&TranscriptEntry, u64)| {
        let mut fields: Object = entry.parse().ok()?;
        if version < 2 {
            fields.set("id", id_at(place));
            let parent = (place > 1).then(|| id_at(place - 1).into());
            fields.set("parentId", parent.unwrap_or(Json::Null));
            if let Some(kept) = fields.remove("firstKeptEntryIndex").as_u64() {
                fields.set("firstKeptEntryId", id_at(kept));
            }
        }
        if let Some(Json::Object(message)) = fields.get_mut("message")
            && message["role"] == "hookMessage"
        {
            message.set("role", "custom");
        }
        TranscriptEntry::read(json::to_string(&fields).as_bytes())
    };
    // The header is at place 0.
    entries.iter().zip(1..).filter_map(migrate).collect()
}
