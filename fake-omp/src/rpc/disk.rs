//! Children on disk, and the scan that registers them once for each root.
//!
//! ```text
//! <root>.jsonl
//! <root>/Alpha.jsonl  Alpha.jsonl.tombstone  Alpha/Alpha.Kid.jsonl  __advisor.jsonl
//! ```

use std::collections::{HashMap, HashSet};
use std::fs::{self, OpenOptions};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use ompkit_protocol::link::Row;
use serde_json::{Value, json};

use super::{Host, MAIN, Thrown};
use crate::clock::epoch_ms;
use crate::engine::Agent;
use crate::host_script::Transcript;
use crate::session::Session;

/// What one process remembers of the disk. A new process starts with none of it.
#[derive(Default)]
pub(super) struct Latches {
    /// Each scanned root, with the entries that the scan found and their files.
    roots: HashMap<PathBuf, Vec<(String, String)>>,
    /// Every id given to a child, under any root.
    ids: HashSet<String>,
    pub(super) scans: u64,
    pub(super) lookups: u64,
}

/// The fields of a `session_init` entry.
pub(super) fn contract(agent: &str, task: &str) -> Value {
    json!({"systemPrompt": "This is fake-omp.", "task": task, "tools": ["yield"], "agent": agent})
}

fn tombstone(transcript: &Path) -> PathBuf {
    transcript.with_added_extension("tombstone")
}

pub(super) fn write_tombstone(transcript: &Path) -> io::Result<()> {
    fs::create_dir_all(transcript.parent().unwrap_or(transcript))?;
    let mut options = OpenOptions::new();
    options
        .create(true)
        .append(true)
        .mode(0o600)
        .open(tombstone(transcript))
        .map(drop)
}

impl Host {
    /// Gives a new child its id, and writes the header that omp writes before registering it.
    pub(super) fn create_stub(&self, parent: &Agent, name: Option<&str>) -> (String, Session) {
        let name = name.unwrap_or("Task");
        let name = parent
            .id
            .as_ref()
            .map_or(name.into(), |parent| format!("{parent}.{name}"));
        let parent = parent.session.borrow();
        let folder = parent.file.as_ref().map(|file| file.with_extension(""));
        let on_disk = |id: &str| {
            folder
                .as_ref()
                .is_some_and(|folder| folder.join(format!("{id}.jsonl")).exists())
        };
        let (mut id, mut number) = (name.clone(), 1);
        while on_disk(&id) || !self.latches.borrow_mut().ids.insert(id.clone()) {
            number += 1;
            id = format!("{name}-{number}");
        }
        let mut session = Session::child(&self.world, &parent, &id);
        if session.file.is_none() {
            // Under `--no-session` omp keeps children in a temporary folder.
            let folder = self.world.home.join(format!("tmp/omp-task-{}", parent.id));
            session.file = Some(folder.join(format!("{}.jsonl", session.id)));
            session.save();
        }
        (id, session)
    }

    /// A place in the current root's artifact directory.
    pub(super) fn transcript_file(&self, path: &str) -> Option<PathBuf> {
        Some(
            self.root()?
                .with_extension("")
                .join(format!("{path}.jsonl")),
        )
    }

    /// Writes a transcript under the current root, as an earlier process would have left it.
    pub(super) fn plant(&self, transcript: &Transcript) -> Result<(), Thrown> {
        let Transcript {
            path,
            agent,
            stub,
            tombstone,
            ..
        } = transcript;
        let inside = Path::new(path)
            .components()
            .all(|part| matches!(part, Component::Normal(_)));
        if !inside || path.is_empty() {
            return Err(format!(
                "the transcript {path:?} must lie inside the artifact directory"
            ));
        }
        let file = self
            .transcript_file(path)
            .ok_or("a transcript needs a session file; leave out --no-session")?;

        let mut session = Session::create(&self.world);
        session.file = Some(file.clone());
        if !stub {
            let task = "Earlier work.";
            session.append(
                &self.world,
                "session_init",
                contract(agent.as_deref().unwrap_or("task"), task),
            );
            let told = json!({"role": "user", "content": [{"type": "text", "text": task}], "timestamp": 0});
            session.append(&self.world, "message", json!({ "message": told }));
        }
        session.save();
        // It stands for an earlier process's work, and the bridge looks at the time of change.
        let earlier = SystemTime::now() - Duration::from_secs(3600);
        let dated = fs::File::open(&file).and_then(|saved| saved.set_modified(earlier));
        match tombstone {
            _ if session.failed() || dated.is_err() => {
                Err(format!("cannot write {}", file.display()))
            }
            true => write_tombstone(&file).map_err(|error| error.to_string()),
            false => Ok(()),
        }
    }

    pub(super) fn is_latched(&self) -> bool {
        self.root()
            .is_some_and(|root| self.latches.borrow().roots.contains_key(&root))
    }

    /// Registers the current root's children, unless that was done and they are all still there.
    pub(super) fn scan(&self) {
        let scans = self.world.release.scans_for_children;
        let Some(root) = self.root().filter(|_| scans) else {
            return;
        };
        let holds = |(id, file): &(String, String)| {
            self.row(id)
                .is_some_and(|row| row.session_file.as_ref() == Some(file))
        };
        if self
            .latches
            .borrow()
            .roots
            .get(&root)
            .is_some_and(|owned| owned.iter().all(holds))
        {
            return;
        }
        let (artifacts, mut owned) = (root.with_extension(""), Vec::new());
        self.scan_folder(&artifacts, &artifacts, MAIN, &mut owned);
        owned.retain(holds);
        let mut latches = self.latches.borrow_mut();
        latches.scans += 1;
        latches.roots.insert(root, owned);
    }

    fn scan_folder(
        &self,
        artifacts: &Path,
        folder: &Path,
        parent: &str,
        owned: &mut Vec<(String, String)>,
    ) {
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
                row.status == "parked"
                    && row
                        .session_file
                        .is_some_and(|held| !Path::new(&held).starts_with(artifacts))
            };
            if self.row(&id).is_none_or(gives_way)
                && let Some(mut row) = self.restore(&id, &file, advisor.is_some())
            {
                row.parent_id = Some(parent.into());
                if let Some(name) = &advisor {
                    (row.kind, row.name) = ("advisor".into(), name.clone());
                }
                self.remove(&id);
                self.register(row);
            }
            owned.push((id, file.to_string_lossy().into()));
            if advisor.is_none() {
                self.scan_folder(artifacts, &folder.join(stem), stem, owned);
            }
        }
    }

    /// The row for a transcript. A stub has none, unless it was killed.
    fn restore(&self, id: &str, file: &Path, advisor: bool) -> Option<Row> {
        let killed = !advisor && tombstone(file).exists();
        let mut row = self.new_row(id, if killed { "aborted" } else { "parked" }, Some(file));
        let session = Session::open(&self.world, file).ok();
        let entries = session.as_ref().map_or(&[][..], Session::entries);
        let begun = entries
            .iter()
            .any(|entry| entry["type"] == "session_init" || entry["type"] == "message");
        if let Some(init) = entries.iter().find(|entry| entry["type"] == "session_init") {
            row.history_agent = init["agent"].as_str().map(String::from);
            let words = init["task"].as_str().unwrap_or_default().split_whitespace();
            row.activity = Some(Vec::from_iter(words).join(" ").chars().take(1000).collect());
        }
        let created = session.as_ref().and_then(|session| {
            humantime::parse_rfc3339(session.header()["timestamp"].as_str()?).ok()
        });
        row.created_at = created.map_or(row.created_at, epoch_ms);
        let last = entries
            .last()
            .and_then(|entry| humantime::parse_rfc3339(entry["timestamp"].as_str()?).ok());
        row.last_activity = last.map_or(row.created_at, epoch_ms);
        (begun || killed || advisor).then_some(row)
    }
}
