//! Transcripts, in omp's layout. A file is only ever appended to, so a kill or a full disk can
//! tear its last line and nothing before it.

mod find;

use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::clock::epoch_ms;
use crate::engine::files;
use crate::engine::message::merge;
use crate::exit::say;
use crate::world::World;

/// omp begins a transcript with a title line of this size, which it rewrites in place.
const TITLE_BYTES: usize = 256;

pub(crate) struct Session {
    pub(crate) id: String,
    /// Known before the file exists. None under `--no-session`.
    pub(crate) file: Option<PathBuf>,
    pub(crate) cwd: PathBuf,
    header: Value,
    entries: Vec<Value>,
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
        let mut session = Self::blank(world, &world.cwd);
        if !world.args.no_session {
            let time = session.header["timestamp"].as_str().unwrap_or_default();
            let name = format!("{}_{}.jsonl", time.replace([':', '.'], "-"), session.id);
            session.file = Some(find::folder(world).join(name));
        }
        session
    }

    /// A subagent's session, saved at once in the folder named after its parent's file.
    pub(crate) fn child(world: &World, parent: &Self, id: &str) -> Self {
        let mut session = Self::blank(world, &parent.cwd);
        if let Some(parent) = &parent.file {
            // omp does not clean the name, but the fake writes nowhere outside its home.
            let name = format!("{}.jsonl", id.replace('/', "_"));
            session.file = Some(parent.with_extension("").join(name));
            session.header["parentSession"] = parent.to_string_lossy().into();
        }
        session.save();
        session
    }

    fn blank(world: &World, cwd: &Path) -> Self {
        let id = world.clock.uuid();
        let mut session = Self {
            header: json!({
                "type": "session",
                "version": 3,
                "id": id,
                "timestamp": world.clock.iso(),
                "cwd": cwd.to_string_lossy(),
            }),
            id,
            file: None,
            cwd: cwd.into(),
            entries: Vec::new(),
            saved: None,
            torn: false,
            failed: false,
        };
        let model = format!("{}/{}", world.provider, world.model);
        session.append(world, "model_change", json!({ "model": model }));
        session
    }

    /// Reads a transcript, passing over any line that was torn.
    pub(crate) fn open(world: &World, path: &Path) -> io::Result<Self> {
        refuse_omps_own(world, path)?;
        let bytes = fs::read(path)?;
        let mut lines = (bytes.split(|&byte| byte == b'\n'))
            .filter_map(|line| ompkit_protocol::json::parse::<Value>(line).ok())
            .filter(Value::is_object);
        let header = lines
            .find(|line| line["type"] == "session")
            .unwrap_or_default();
        let (Some(id), Some(cwd)) = (header["id"].as_str(), header["cwd"].as_str()) else {
            return Err(io::Error::new(
                io::ErrorKind::InvalidData,
                "it has no session line",
            ));
        };
        let entries: Vec<Value> = lines.collect();
        let last = entries.last().unwrap_or(&header);
        let time = humantime::parse_rfc3339(last["timestamp"].as_str().unwrap_or_default());
        (world.clock).resume_after(last["id"].as_str().unwrap_or(id), time.map_or(0, epoch_ms));
        Ok(Self {
            id: id.into(),
            file: Some(path.into()),
            cwd: cwd.into(),
            saved: Some(entries.len()),
            torn: !bytes.ends_with(b"\n"),
            failed: false,
            header,
            entries,
        })
    }

    /// A new session with the entries before `entry_id`, or None if there is no such entry.
    pub(crate) fn branch(&self, world: &World, entry_id: &str) -> Option<Self> {
        let at = self
            .entries
            .iter()
            .position(|entry| entry["id"] == entry_id)?;
        let mut session = Self::create(world);
        session.entries = self.entries[..at].to_vec();
        if session
            .messages()
            .any(|message| message["role"] == "assistant")
        {
            session.save();
        }
        Some(session)
    }

    /// The `session` line.
    pub(crate) fn header(&self) -> &Value {
        &self.header
    }

    pub(crate) fn entries(&self) -> &[Value] {
        &self.entries
    }

    pub(crate) fn messages(&self) -> impl DoubleEndedIterator<Item = &Value> {
        self.entries.iter().filter_map(|entry| entry.get("message"))
    }

    /// Whether something could not be written.
    pub(crate) fn failed(&self) -> bool {
        self.failed
    }

    /// Adds an entry, and returns its id.
    pub(crate) fn append(&mut self, world: &World, kind: &str, fields: Value) -> String {
        let id = world.clock.short_id();
        let answered = fields["message"]["role"] == "assistant";
        let mut entry = json!({
            "type": kind,
            "id": id,
            "parentId": self.entries.last().map(|entry| &entry["id"]),
            "timestamp": world.clock.iso(),
        });
        merge(&mut entry, fields);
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
            let folder = path.parent().unwrap_or(path);
            DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(folder)?;
            options.write(true).create(true).truncate(true);
            let time = &self.header["timestamp"];
            let mut title =
                json!({"type": "title", "v": 1, "title": "", "updatedAt": time, "pad": ""});
            title["pad"] = " ".repeat(TITLE_BYTES - 1 - title.to_string().len()).into();
            write!(bytes, "{title}\n{}\n", self.header)?;
        } else {
            options.append(true);
            bytes.extend(self.torn.then_some(b'\n'));
        }
        for entry in &self.entries[self.saved.unwrap_or(0)..] {
            serde_json::to_writer(&mut bytes, entry)?;
            bytes.push(b'\n');
        }
        options.open(path)?.write_all(&bytes)
    }
}
