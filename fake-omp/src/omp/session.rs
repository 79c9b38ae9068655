//! Sessions: the transcript, entry for entry as omp writes it, and the context that the model sees.

mod blobs;
mod context;
mod ending;
mod entry;
mod file;
mod find;
mod folders;
mod load;
mod record;
mod uses;

use std::cell::Cell;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

pub(crate) use ending::CloseReason;
pub(crate) use entry::{SavedMessage, TranscriptEntry, fitting, totals};
pub(crate) use record::Record;
pub(crate) use uses::ReplyUsed;

use super::folder;
use crate::omp::message::Role;
use crate::omp::thinking::Thinking;
use crate::omp::world::World;
use crate::shared::clock::{epoch_ms, fingerprint};
use crate::shared::json::{Json, Object, object};
use crate::shared::release::{NAMES_PARENT_SESSION, SAVES_NEW_SESSIONS};
use crate::shared::scenario::Model;
use crate::shared::workspace::without_dots;
use file::SaveState;
use folders::refuse_omps_own;
use record::Stamp;
use uses::Uses;

const ADDED_FOLDERS: &str = "additionalDirectories";

pub(crate) struct Session {
    pub(crate) id: String,
    /// Known before the file exists. None under `--no-session`.
    file: Option<PathBuf>,
    pub(crate) cwd: PathBuf,
    /// The level of thinking that has been asked for.
    pub(crate) thinking: Thinking,
    /// The first two lines of the file.
    title: Object,
    header: Object,
    entries: Vec<TranscriptEntry>,
    /// The id of the entry that the next one follows.
    leaf: Option<String>,
    context: Vec<TranscriptEntry>,
    uses: Uses,
    /// Under a seed, an earlier process had this id too and may have left its children.
    replaces_earlier: Cell<bool>,
    /// A running omp has gone over to it, so its own model counts and not that of `--model`.
    pub(crate) is_switched_to: bool,
    written: SaveState,
    /// The folder of its larger images.
    blobs: PathBuf,
    /// This process has noted its exit.
    is_closed: bool,
}

impl Session {
    /// The session with which omp starts. It has no file until its first assistant message has ended.
    pub(crate) fn create(world: &World) -> Self {
        let mut session = Self::blank(world, &world.cwd).with_model(world);
        session.add_folders(world);
        session.kept_in(world, &folders::of(world, &world.cwd))
    }

    /// A new session of any working directory. It has a file whatever the flags say.
    pub(crate) fn create_for(world: &World, cwd: &Path) -> Self {
        let mut session = Self::blank(world, cwd).with_model(world);
        session.add_folders(world);
        session.placed_in(world, &folders::of(world, cwd))
    }

    /// The session that a running omp begins after this one. It names no model.
    pub(crate) fn renew(&self, world: &World, folder: Option<&Path>, parent: Option<&str>) -> Self {
        let usual = folders::of(world, &world.cwd);
        let mut session = Self::blank(world, &world.cwd).kept_in(world, folder.unwrap_or(&usual));
        session.header.set("parentSession", parent);
        let level = self
            .thinking
            .in_force(&world.model().abilities(&world.release));
        session.thinking = self.thinking;
        session.append(world, &Record::thinking_level(level, self.thinking));
        let tier = object! {"serviceTier": Json::Null};
        session.append(world, &Record::Fields("service_tier_change", tier));
        if world.release.has(SAVES_NEW_SESSIONS) {
            session.save();
        }
        session
    }

    /// A new session at a path where there is none. It names no model yet.
    pub(crate) fn create_at(world: &World, path: PathBuf) -> io::Result<Self> {
        refuse_omps_own(world, &path)?;
        let mut session = Self::blank(world, &world.cwd);
        session.file = Some(path);
        Ok(session)
    }

    /// A subagent's session, saved at once among its parent's artifacts.
    pub(crate) fn child(world: &World, parent: &Self, id: &str, model: &Model) -> Self {
        let mut session = Self::blank(world, &parent.cwd);
        session.name_model(world, model);
        if world.release.has(NAMES_PARENT_SESSION) {
            session.header.set("parentSession", parent.file());
        }
        session
            .header
            .set(ADDED_FOLDERS, &parent.header[ADDED_FOLDERS]);
        session.file = Some(parent.artifact(world, id, "jsonl"));
        session.save();
        session
    }

    fn blank(world: &World, cwd: &Path) -> Self {
        let (id, time) = (world.clock.uuid(), world.clock.iso());
        Self {
            title: untitled(&time),
            header: object! {"type": "session", "version": 3, "id": &id, "timestamp": time, "cwd": cwd},
            uses: Uses::new(world, &id),
            id,
            file: None,
            cwd: cwd.into(),
            thinking: Thinking::Unset,
            entries: Vec::new(),
            leaf: None,
            context: Vec::new(),
            replaces_earlier: Cell::new(false),
            is_switched_to: false,
            written: SaveState::default(),
            blobs: blobs::folder(world),
            is_closed: false,
        }
    }

    /// Notes in the header the folders of `--add-dir`, after any that it has.
    fn add_folders(&mut self, world: &World) {
        let mut folders = self.header[ADDED_FOLDERS].items().to_vec();
        let known = folders.len();
        for folder in &world.args.added_folders {
            let folder = without_dots(&self.cwd.join(folder));
            let name = Json::from(folder.as_path());
            if folder != self.cwd && !folders.contains(&name) {
                folders.push(name);
            }
        }
        if folders.len() > known {
            self.header.set(ADDED_FOLDERS, folders);
            self.rewrite();
        }
    }

    pub(crate) fn with_model(mut self, world: &World) -> Self {
        let model = world.model();
        self.name_model(world, &model);
        let abilities = model.abilities(&world.release);
        let flag = world.args.model_flags.thinking.map(Thinking::named);
        let wanted = flag.unwrap_or(Thinking::usual_for(&abilities));
        self.thinking = wanted.fitted_to(&abilities);
        if self.thinking != Thinking::Auto {
            self.append(
                world,
                &Record::thinking_level(self.thinking, Thinking::Unset),
            );
        }
        self
    }

    fn name_model(&mut self, world: &World, model: &Model) {
        // Drawn and dropped, so that a seed keeps giving the ids and times that it gave before.
        let _ = (world.clock.short_id(), world.clock.now_ms());
        let model = model.to_string();
        self.append(world, &Record::model_change(&model, None, false));
    }

    fn kept_in(self, world: &World, folder: &Path) -> Self {
        if world.args.no_session {
            return self;
        }
        self.placed_in(world, folder)
    }

    fn placed_in(mut self, world: &World, folder: &Path) -> Self {
        let time = self.header["timestamp"].as_str().unwrap_or_default();
        let name = format!("{}_{}.jsonl", time.replace([':', '.'], "-"), self.id);
        self.file = Some(folder.join(name));
        self.replaces_earlier.set(world.clock.is_seeded());
        self
    }

    /// A new session with the entries that lead to `entry_id`, or None if there is no such entry.
    pub(crate) fn branch(&self, world: &World, entry_id: &str) -> Option<Self> {
        let mut path = self.path_to(Some(entry_id));
        path.pop()?;
        let entries = path.into_iter().cloned().collect();
        let mut session = self.copy(world, entries, &self.cwd, self.folder());
        session.header.set("parentSession", self.file());
        session.save();
        Some(session)
    }

    /// A copy beside it under a new id, saved at once.
    pub(crate) fn fork(&self, world: &World) -> io::Result<Self> {
        self.fork_to(world, &self.cwd, self.folder())
            .saved_as_copy_of(self)
    }

    /// Saves it, with what the source keeps beside its transcript.
    fn saved_as_copy_of(mut self, source: &Self) -> io::Result<Self> {
        self.save();
        if let Some((from, to)) = source.artifacts().zip(self.artifacts()) {
            folder::copy(&from, &to)?;
        }
        Ok(self)
    }

    fn fork_to(&self, world: &World, cwd: &Path, folder: Option<&Path>) -> Self {
        let mut session = self.copy(world, self.entries.clone(), cwd, folder);
        let cache_key = self.header["providerPromptCacheKey"].as_str();
        session.header.set("parentSession", &self.id);
        session
            .header
            .set("providerPromptCacheKey", cache_key.unwrap_or(&self.id));
        session
    }

    fn folder(&self) -> Option<&Path> {
        self.file().and_then(Path::parent)
    }

    fn copy(
        &self,
        world: &World,
        entries: Vec<TranscriptEntry>,
        cwd: &Path,
        folder: Option<&Path>,
    ) -> Self {
        let mut session = Self::blank(world, cwd);
        if let Some(folder) = folder {
            session = session.placed_in(world, folder);
        }
        session.thinking = self.thinking;
        session
            .header
            .set(ADDED_FOLDERS, &self.header[ADDED_FOLDERS]);
        if self.title().is_some() {
            let title = &self.title;
            session.name(&title["title"], &title["source"], &title["updatedAt"]);
        }
        session.uses.inherit(&self.uses, &entries);
        session.leaf = entries.last().map(|last| last.id().into());
        session.entries = entries;
        session.rebuild_context();
        session
    }

    /// The `session` line.
    pub(crate) fn header(&self) -> Object {
        let title = object! {"title": self.title(), "titleSource": &self.title["source"]};
        self.header.clone().and(title)
    }

    pub(crate) fn title(&self) -> Option<&str> {
        self.title["title"].as_str().filter(|it| !it.is_empty())
    }

    /// A user's title, or else one that omp has asked the model for because of `trigger`.
    pub(crate) fn set_title(&mut self, world: &World, title: &str, trigger: Option<&str>) {
        let source = Json::from(if trigger.is_some() { "auto" } else { "user" });
        if trigger.is_some() && self.title["source"] == "user" {
            return;
        }
        let change = object! {"title": title, "source": &source, "previousTitle": self.title(), "trigger": trigger};
        self.name(&title.into(), &source, &world.clock.peek_iso().into());
        self.append(world, &Record::Fields("title_change", change));
        self.save_title();
    }

    fn name(&mut self, title: &Json, source: &Json, time: &Json) {
        self.title =
            object! {"type": "title", "v": 1, "title": title, "source": source, "updatedAt": time};
        self.header = self.header();
    }

    pub(crate) fn created_ms(&self) -> Option<u64> {
        let time = humantime::parse_rfc3339(self.header["timestamp"].as_str()?);
        time.ok().map(epoch_ms)
    }

    /// Its transcript, which need not exist yet.
    pub(crate) fn file(&self) -> Option<&Path> {
        self.file.as_deref()
    }

    /// The same path, as frames give it.
    pub(crate) fn file_text(&self) -> Option<String> {
        Some(self.file()?.to_string_lossy().into())
    }

    /// The folder of its children's transcripts and outputs, which need not exist yet.
    pub(crate) fn artifacts(&self) -> Option<PathBuf> {
        let folder = self.file()?.with_extension("");
        if self.replaces_earlier.take() {
            // An earlier process's children would take the names that this run's must have.
            let _ = fs::remove_dir_all(&folder);
        }
        Some(folder)
    }

    /// The file of this kind that belongs to a child.
    pub(crate) fn artifact(&self, world: &World, child: &str, extension: &str) -> PathBuf {
        // omp does not clean the name, but the fake writes nowhere outside its own folders.
        let name = child.replace(std::path::is_separator, "_");
        let folder = self
            .artifacts()
            .unwrap_or_else(|| world.task_folder(&self.id));
        folder.join(format!("{name}.{extension}"))
    }

    pub(crate) fn entries(&self) -> &[TranscriptEntry] {
        &self.entries
    }

    /// The entries that hold a message.
    pub(crate) fn messages(&self) -> impl DoubleEndedIterator<Item = &TranscriptEntry> {
        self.entries.iter().filter(|entry| entry.role().is_some())
    }

    pub(crate) fn messages_by(
        &self,
        role: Role,
    ) -> impl DoubleEndedIterator<Item = &TranscriptEntry> {
        self.entries
            .iter()
            .filter(move |entry| entry.role() == Some(role))
    }

    fn has_answer(&self) -> bool {
        self.messages_by(Role::Assistant).next().is_some()
    }

    /// Whether a write of the transcript has failed.
    pub(crate) fn failed(&self) -> bool {
        self.written.failed
    }

    /// The scenario's replies that this session is known to have used.
    pub(crate) fn uses(&self) -> impl Iterator<Item = &ReplyUsed> {
        self.uses.all()
    }

    /// Notes the reply that answers the entry with this id, or else the latest.
    pub(crate) fn note_use(&mut self, answered: Option<&str>, used: ReplyUsed) {
        let answered = answered.or(self.leaf.as_deref());
        self.uses.add(answered.unwrap_or_default(), used);
    }

    /// Adds an entry to the transcript, and returns its id.
    pub(crate) fn append(&mut self, world: &World, record: &Record<'_>) -> String {
        self.push(world, record.role(), |stamp| record.line(stamp))
    }

    fn push(
        &mut self,
        world: &World,
        role: Option<Role>,
        line: impl FnOnce(&Stamp<'_>) -> String,
    ) -> String {
        // Only a message moves a seeded clock on, so that a new kind of entry changes no frame.
        let (id, timestamp) = match role {
            Some(_) => (world.clock.short_id(), world.clock.iso()),
            None => (self.next_id(), world.clock.peek_iso()),
        };
        let line = line(&Stamp {
            id: &id,
            parent_id: self.leaf.as_deref(),
            timestamp: &timestamp,
        });
        self.entries.push(TranscriptEntry::new(&id, role, &line));
        self.leaf = Some(id.clone());
        if role == Some(Role::Assistant) || self.written.entries.is_some() {
            self.save();
        }
        id
    }

    fn next_id(&self) -> String {
        let place = format!("{} {:?} {}", self.id, self.leaf, self.entries.len());
        format!("{:08x}", fingerprint(&place) >> 32)
    }
}

fn untitled(time: &str) -> Object {
    object! {"type": "title", "v": 1, "title": "", "updatedAt": time}
}
