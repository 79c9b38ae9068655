//! Children on disk, and the scan that registers them once for each root.
//!
//! ```text
//! <root>.jsonl
//! <root>/Alpha.jsonl  Alpha.jsonl.tombstone  Alpha/Alpha.Kid.jsonl  __advisor.jsonl
//! ```

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use ompkit_protocol::link::Row;

use super::{DEFAULT_AGENT, MAIN, Registry, may_delegate};
use crate::omp::engine::Agent;
use crate::omp::engine::tools::TASK;
use crate::omp::message::Prompt;
use crate::omp::session::{Record, Session, TranscriptEntry};
use crate::omp::world::{Thrown, World};
use crate::shared::host_script::Transcript;
use crate::shared::json::{Json, object};
use crate::shared::os;
use crate::shared::release::SCANS_FOR_CHILDREN;
use crate::shared::scenario::Model;
use crate::shared::tools::listed_for_a_child;

/// The most of an assignment that a restored row shows, in characters.
const ACTIVITY_CHARS: usize = 1000;

/// The id and the file of each entry that a scan found.
type Found = Vec<(String, String)>;

/// What one process remembers of the disk. A new process starts with none of it.
#[derive(Default)]
pub(crate) struct Roster {
    /// The roots that were scanned.
    latches: RefCell<HashMap<PathBuf, Found>>,
    /// Every id given to a child, under any root.
    ids: RefCell<HashSet<String>>,
    scans: Cell<u64>,
}

/// The entry that says what a subagent is, and what it is to do.
pub(super) fn contract(
    world: &World,
    model: &Model,
    id: &str,
    agent: &str,
    task: &str,
) -> Record<'static> {
    let delegates = may_delegate(id);
    let tools = listed_for_a_child(&world.release).filter(|&name| delegates || name != TASK.name);
    let fields = object! {
        "systemPrompt": "This is fake-omp.",
        "task": task,
        "tools": tools.collect::<Json>(),
        "agent": agent,
        "resolvedModel": model.to_string(),
        "readOnly": false,
        "spawns": if delegates { "*" } else { "" },
    };
    Record::Fields("session_init", fields)
}

fn tombstone(transcript: &Path) -> PathBuf {
    transcript.with_added_extension("tombstone")
}

pub(super) fn write_tombstone(transcript: &Path) -> io::Result<()> {
    fs::create_dir_all(transcript.parent().unwrap_or(transcript))?;
    os::touch_private_file(&tombstone(transcript))
}

/// A place among a root's artifacts, such as `Alpha/Alpha.Kid`.
pub(crate) fn transcript_file(root: &Session, path: &str) -> Option<PathBuf> {
    Some(root.artifacts()?.join(format!("{path}.jsonl")))
}

/// Writes a transcript under a root, as an earlier process would have left it.
pub(crate) fn plant(world: &World, root: &Session, transcript: &Transcript) -> Result<(), Thrown> {
    let path = &transcript.path;
    let inside = |part| matches!(part, Component::Normal(_));
    if path.is_empty() || !Path::new(path).components().all(inside) {
        return Err(format!(
            "the transcript {path:?} must lie inside the artifact directory"
        ));
    }
    let file = transcript_file(root, path)
        .ok_or("a transcript needs a session file; leave out --no-session")?;
    let failed = |error: io::Error| format!("cannot write {}: {error}", file.display());

    let session = Session::create_at(world, file.clone()).map_err(failed)?;
    let mut session = session.with_model(world);
    if !transcript.stub {
        let agent = transcript.agent.as_deref().unwrap_or(DEFAULT_AGENT);
        let task = "Earlier work.";
        let id = path.rsplit('/').next().unwrap_or(path);
        session.append(world, &contract(world, &world.model(), id, agent, task));
        session.add(world, &Prompt::assignment(task, 0).into());
    }
    session.save();
    if session.failed() {
        return Err(format!("cannot write {}", file.display()));
    }
    // The file stands for an earlier process's work, and the bridge looks at the time of change.
    let earlier = SystemTime::now() - Duration::from_secs(3600);
    let saved = fs::File::options().append(true).open(&file);
    let dated = saved.and_then(|saved| saved.set_modified(earlier));
    dated.map_err(failed)?;
    if transcript.tombstone {
        write_tombstone(&file).map_err(failed)?;
    }
    Ok(())
}

impl Roster {
    /// An id that no child has had, in this process or beside its parent's transcript.
    pub(super) fn name_child(&self, parent: &Agent, name: Option<&str>) -> String {
        let name = name.unwrap_or("Task");
        let prefix = parent.id.as_ref().map(|parent| format!("{parent}."));
        let name = prefix.unwrap_or_default() + name;
        let (world, parent) = (&parent.world, parent.session.borrow());
        let on_disk = |id: &str| parent.artifact(world, id, "jsonl").exists();
        let (mut id, mut number) = (name.clone(), 1);
        while on_disk(&id) || !self.ids.borrow_mut().insert(id.clone()) {
            number += 1;
            id = format!("{name}-{number}");
        }
        id
    }

    /// How often any root has been scanned.
    pub(crate) fn scans(&self) -> u64 {
        self.scans.get()
    }

    pub(super) fn is_latched(&self, root: &Session) -> bool {
        root.artifacts()
            .is_some_and(|folder| self.latches.borrow().contains_key(&folder))
    }

    /// Registers a root's children, unless that was done and they are all still there.
    pub(super) fn scan(&self, world: &World, registry: &Registry, root: &Session) {
        let scans = world.release.has(SCANS_FOR_CHILDREN);
        let Some(artifacts) = root.artifacts().filter(|_| scans) else {
            return;
        };
        let holds = |(id, file): &(String, String)| {
            registry.row(id).and_then(|row| row.session_file).as_ref() == Some(file)
        };
        let all_hold = |found: &Found| found.iter().all(holds);
        if self.latches.borrow().get(&artifacts).is_some_and(all_hold) {
            return;
        }
        let mut found = Vec::new();
        let scan = Scan {
            world,
            registry,
            artifacts: &artifacts,
        };
        scan.folder(&artifacts, MAIN, &mut found);
        found.retain(holds);
        self.scans.update(|scans| scans + 1);
        self.latches.borrow_mut().insert(artifacts, found);
    }
}

struct Scan<'a> {
    world: &'a World,
    registry: &'a Registry,
    artifacts: &'a Path,
}

impl Scan<'_> {
    fn folder(&self, folder: &Path, parent: &str, found: &mut Found) {
        let files = fs::read_dir(folder).into_iter().flatten().flatten();
        let files = files.filter(|file| file.file_type().is_ok_and(|kind| kind.is_file()));
        let mut names: Vec<String> = files
            .filter_map(|file| file.file_name().into_string().ok())
            .collect();
        names.sort();
        for name in names.iter().filter(|name| !name.contains(".bak")) {
            let Some(stem) = name.strip_suffix(".jsonl") else {
                continue;
            };
            let file = folder.join(name);
            let advisor = match stem.strip_prefix("__advisor") {
                Some("") => Some("advisor".to_owned()),
                rest => rest
                    .and_then(|rest| rest.strip_prefix('.'))
                    .map(|slug| format!("advisor:{slug}")),
            };
            let id = advisor
                .as_ref()
                .map_or(stem.into(), |name| format!("{parent}/{name}"));
            // Another root's child gives up its id only while it is parked.
            let gives_way = |row: Row| {
                let is_foreign = |held: String| !Path::new(&held).starts_with(self.artifacts);
                row.status == "parked" && row.session_file.is_some_and(is_foreign)
            };
            if self.registry.row(&id).is_none_or(gives_way)
                && let Some(mut row) = self.restore(&id, &file, advisor.is_some())
            {
                row.parent_id = Some(parent.into());
                if let Some(name) = &advisor {
                    (row.kind, row.name) = ("advisor".into(), name.clone());
                }
                self.registry.remove(&id);
                self.registry.register(row);
            }
            found.push((id, file.to_string_lossy().into()));
            if advisor.is_none() {
                self.folder(&folder.join(stem), stem, found);
            }
        }
    }

    /// The row for a transcript. A stub has none, unless it was killed.
    fn restore(&self, id: &str, file: &Path, advisor: bool) -> Option<Row> {
        let killed = !advisor && tombstone(file).exists();
        let mut row =
            self.registry
                .new_row(id, if killed { "aborted" } else { "parked" }, Some(file));
        let session = Session::open(self.world, file).ok();
        let entries = session.as_ref().map_or(&[][..], Session::entries);
        let mut fields = entries.iter().map(TranscriptEntry::fields);
        let init = fields.find(|fields| fields.kind == "session_init");
        let begun = init.is_some() || entries.iter().any(|entry| entry.role().is_some());
        if let Some(init) = init {
            row.history_agent = init.agent;
            let task = init.task.unwrap_or_default();
            let words = task.split_whitespace().collect::<Vec<_>>().join(" ");
            row.activity = Some(words.chars().take(ACTIVITY_CHARS).collect());
        }
        let created = session.as_ref().and_then(Session::created_ms);
        row.created_at = created.unwrap_or(row.created_at);
        let last = entries.last().and_then(TranscriptEntry::time_ms);
        row.last_activity = last.unwrap_or(row.created_at);
        (begun || killed || advisor).then_some(row)
    }
}
