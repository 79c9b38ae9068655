//! Transcripts, in omp's layout. A file is only ever appended to, so a kill or a full disk can
//! tear its last line and nothing before it.

mod entry;
mod find;

use std::cell::Cell;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

pub(crate) use entry::{Entry, Record, ReplyUsed, SavedMessage, fitting, totals};

use crate::clock::epoch_ms;
use crate::exit::say;
use crate::json::{self, Json, object};
use crate::message::Role;
use crate::world::World;
use crate::{files, os};

/// omp begins a transcript with a title line of this size, which it rewrites in place.
const TITLE_BYTES: usize = 256;

/// The `session` line.
#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename = "session", rename_all = "camelCase")]
struct Header {
    #[serde(default)]
    version: u32,
    id: String,
    #[serde(default)]
    timestamp: String,
    cwd: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent_session: Option<String>,
}

pub(crate) struct Session {
    pub(crate) id: String,
    /// Known before the file exists. None under `--no-session`.
    file: Option<PathBuf>,
    pub(crate) cwd: PathBuf,
    /// The `session` line, with any fields that only real omp writes.
    header: Json,
    entries: Vec<Entry>,
    /// Under a seed, an earlier process had this id too and may have left its children.
    replaces_earlier: Cell<bool>,
    /// How many entries are in the file, once there is one.
    saved: Option<usize>,
    /// The file ends in mid-line.
    torn: bool,
    failed: bool,
}

/// The fake appends to what it resumes, and must not do that to a user's real sessions.
fn refuse_omps_own(world: &World, path: &Path) -> io::Result<()> {
    let real = dirs::home_dir().map(|home| home.join(".omp"));
    let inside = |folder: &Path| files::inside(folder, path).is_ok();
    if real.is_some_and(|real| inside(&real)) && !inside(&world.home) {
        return Err(io::Error::other(
            "the fake does not write in ~/.omp; use a copy elsewhere",
        ));
    }
    Ok(())
}

impl Session {
    /// A new session. As in omp, it has no file until its first assistant message has ended.
    pub(crate) fn create(world: &World) -> Self {
        Self::create_in(world, &find::folder(world, &world.cwd))
    }

    /// A new session of any working directory. It has a file whatever the flags say.
    pub(crate) fn create_for(world: &World, cwd: &Path) -> Self {
        Self::blank(world, cwd, None).placed_in(world, &find::folder(world, cwd))
    }

    pub(crate) fn create_in(world: &World, folder: &Path) -> Self {
        let session = Self::blank(world, &world.cwd, None);
        match world.args.no_session {
            true => session,
            false => session.placed_in(world, folder),
        }
    }

    fn placed_in(mut self, world: &World, folder: &Path) -> Self {
        let time = self.header["timestamp"].as_str().unwrap_or_default();
        let name = format!("{}_{}.jsonl", time.replace([':', '.'], "-"), self.id);
        self.file = Some(folder.join(name));
        self.replaces_earlier.set(world.clock.is_seeded());
        self
    }

    /// A new session at a path where there is none.
    pub(crate) fn create_at(world: &World, path: PathBuf) -> io::Result<Self> {
        refuse_omps_own(world, &path)?;
        let mut session = Self::blank(world, &world.cwd, None);
        session.file = Some(path);
        Ok(session)
    }

    /// A subagent's session, saved at once among its parent's artifacts.
    pub(crate) fn child(world: &World, parent: &Self, id: &str) -> Self {
        let mut session = Self::blank(world, &parent.cwd, parent.file());
        session.file = Some(parent.artifact(id, "jsonl").unwrap_or_else(|| {
            // Under `--no-session` omp keeps children in a temporary folder.
            let path = format!("tmp/omp-task-{}/{}.jsonl", parent.id, session.id);
            world.home.join(path)
        }));
        session.save();
        session
    }

    fn blank(world: &World, cwd: &Path, parent: Option<&Path>) -> Self {
        let header = Header {
            version: 3,
            id: world.clock.uuid(),
            timestamp: world.clock.iso(),
            cwd: cwd.to_string_lossy().into(),
            parent_session: parent.map(|file| file.to_string_lossy().into()),
        };
        let mut session = Self {
            header: Json::of(&header),
            id: header.id,
            file: None,
            cwd: cwd.into(),
            entries: Vec::new(),
            replaces_earlier: Cell::new(false),
            saved: None,
            torn: false,
            failed: false,
        };
        let record = Record::ModelChange {
            model: &world.model().to_string(),
            role: None,
            resolved_model_is_fallback: None,
        };
        session.append(world, &record);
        session
    }

    /// Reads a transcript, passing over any line that was torn.
    pub(crate) fn open(world: &World, path: &Path) -> io::Result<Self> {
        refuse_omps_own(world, path)?;
        let bytes = fs::read(path)?;
        let mut lines = bytes.split(|&byte| byte == b'\n').filter_map(Entry::read);
        let first = lines.find(|line| line.fields().kind == "session");
        let header = first.as_ref().map(|first| first.parse::<Header>());
        let (Some(first), Some(Ok(header))) = (first, header) else {
            let kind = io::ErrorKind::InvalidData;
            return Err(io::Error::new(kind, "it has no session line"));
        };
        let entries: Vec<Entry> = lines.collect();
        let last = entries.last().unwrap_or(&first);
        (world.clock).resume_after(last.id(), last.time_ms().unwrap_or(0));
        Ok(Self {
            id: header.id,
            file: Some(path.into()),
            cwd: header.cwd.into(),
            header: first.parse()?,
            replaces_earlier: Cell::new(false),
            saved: Some(entries.len()),
            torn: !bytes.ends_with(b"\n"),
            failed: false,
            entries,
        })
    }

    /// A new session with the entries before `entry_id`, or None if there is no such entry.
    pub(crate) fn branch(&self, world: &World, entry_id: &str) -> Option<Self> {
        let at = (self.entries.iter()).position(|entry| entry.id() == entry_id)?;
        let mut session = Self::create(world);
        session.entries = self.entries[..at].to_vec();
        if session.last_answer().is_some() {
            session.save();
        }
        Some(session)
    }

    /// A copy beside it under a new id, saved at once.
    pub(crate) fn fork(&self, world: &World) -> Self {
        let mut session = Self::blank(world, &self.cwd, None);
        if let Json::Object(header) = &mut session.header {
            header.set("parentSession", &self.id);
            header.set("providerPromptCacheKey", &self.id);
        }
        if let Some(folder) = self.file().and_then(Path::parent) {
            session = session.placed_in(world, folder);
        }
        session.entries = self.entries.clone();
        session.save();
        session
    }

    /// The `session` line.
    pub(crate) fn header(&self) -> &Json {
        &self.header
    }

    pub(crate) fn created_ms(&self) -> Option<u64> {
        let time = humantime::parse_rfc3339(self.header["timestamp"].as_str()?);
        time.ok().map(epoch_ms)
    }

    /// Its transcript, which need not exist yet.
    pub(crate) fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// The folder of its children's transcripts and outputs, which need not exist yet.
    pub(crate) fn artifacts(&self) -> Option<PathBuf> {
        let folder = self.file()?.with_extension("");
        if self.replaces_earlier.take() {
            // They would take the names that the children of this run must have.
            let _ = fs::remove_dir_all(&folder);
        }
        Some(folder)
    }

    /// The file of this kind that belongs to a child.
    pub(crate) fn artifact(&self, child: &str, extension: &str) -> Option<PathBuf> {
        // omp does not clean the name, but the fake writes nowhere outside its home.
        let name = format!(
            "{}.{extension}",
            child.replace(std::path::is_separator, "_")
        );
        Some(self.artifacts()?.join(name))
    }

    pub(crate) fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The entries that hold a message.
    pub(crate) fn messages(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.entries.iter().filter(|entry| entry.role().is_some())
    }

    pub(crate) fn messages_by(&self, role: Role) -> impl DoubleEndedIterator<Item = &Entry> {
        (self.entries.iter()).filter(move |entry| entry.role() == Some(role))
    }

    /// The last assistant message.
    pub(crate) fn last_answer(&self) -> Option<SavedMessage> {
        let last = self.messages_by(Role::Assistant).next_back();
        last.map(Entry::message)
    }

    /// Whether something could not be written.
    pub(crate) fn failed(&self) -> bool {
        self.failed
    }

    /// Adds an entry, and returns its id.
    pub(crate) fn append(&mut self, world: &World, record: &Record<'_>) -> String {
        let id = world.clock.short_id();
        let parent = self.entries.last().map(Entry::id);
        let entry = Entry::new(&id, parent, &world.clock.iso(), record);
        let answered = entry.role() == Some(Role::Assistant);
        self.entries.push(entry);
        if answered || self.saved.is_some() {
            self.save();
        }
        id
    }

    /// Writes what is not in the file yet. The first failure is reported, and ends the writing.
    pub(crate) fn save(&mut self) {
        let Some(path) = self.file.as_ref().filter(|_| !self.failed) else {
            return;
        };
        match self.write(path) {
            Ok(()) => (self.saved, self.torn) = (Some(self.entries.len()), false),
            Err(error) => {
                self.failed = true;
                say(&format!(
                    "fake-omp: cannot save the session to {}: {error}; free some space or set \
                     FAKE_OMP_HOME",
                    path.display()
                ));
            }
        }
    }

    fn write(&self, path: &Path) -> io::Result<()> {
        let mut bytes = Vec::new();
        let mut options = OpenOptions::new();
        if self.saved.is_none() {
            os::create_private_folder(path.parent().unwrap_or(path))?;
            options.write(true).create(true).truncate(true);
            let time = &self.header["timestamp"];
            let mut title =
                object! {"type": "title", "v": 1, "title": "", "updatedAt": time, "pad": ""};
            title.set(
                "pad",
                " ".repeat(TITLE_BYTES - 1 - json::to_string(&title).len()),
            );
            write!(bytes, "{}\n{}\n", json::to_string(&title), self.header)?;
        } else {
            options.append(true);
            bytes.extend(self.torn.then_some(b'\n'));
        }
        for entry in &self.entries[self.saved.unwrap_or(0)..] {
            bytes.extend_from_slice(entry.line().as_bytes());
            bytes.push(b'\n');
        }
        options.open(path)?.write_all(&bytes)
    }
}
