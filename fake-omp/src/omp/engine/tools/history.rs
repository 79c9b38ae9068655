//! What the file tools remember for as long as the process lives.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, SystemTime};
use std::{fs, io};

use crate::omp::engine::Agent;
use crate::shared::clock::fingerprint;

/// With more paths than this, omp forgets them all.
const MAX_PATHS: usize = 64;

/// By path, the fingerprint of the latest result and how often in a row it came.
type Reads = HashMap<String, (u64, usize)>;

#[derive(Default)]
pub(crate) struct FileHistory {
    reads: RefCell<HashMap<String, Reads>>,
    last_write: Cell<Option<SystemTime>>,
}

impl FileHistory {
    /// How often in a row this path has given this text. A subagent and a session of ACP each count
    /// for themselves, and the main agent's count goes on in its next session.
    pub(super) fn count_read(&self, agent: &Agent, path: &str, text: &str) -> usize {
        let is_apart = agent.id.is_some() || agent.out.frontend.editor().is_some();
        let reader = is_apart.then(|| agent.session.borrow().id.clone());
        let mut readers = self.reads.borrow_mut();
        let reads = readers.entry(reader.unwrap_or_default()).or_default();
        if reads.len() > MAX_PATHS {
            reads.clear();
        }
        let (seen, latest) = (fingerprint(text), reads.entry(path.into()).or_default());
        *latest = (seen, if latest.0 == seen { latest.1 + 1 } else { 1 });
        latest.1
    }

    /// Writes a file. `glob` sorts by the millisecond, and real omp never writes two files in one.
    pub(super) fn write(&self, path: &Path, text: &str) -> io::Result<()> {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        fs::write(path, text)?;
        let (now, earliest) = (SystemTime::now(), self.last_write.get());
        let time = earliest.map_or(now, |it| now.max(it + Duration::from_millis(1)));
        self.last_write.set(Some(time));
        fs::File::options()
            .write(true)
            .open(path)?
            .set_modified(time)
    }
}
