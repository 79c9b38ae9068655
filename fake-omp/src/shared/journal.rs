//! `FAKE_OMP_JOURNAL`: a line for each call and each command of its client, for a test to assert on.
//! Both players write it through this module, and `calls` reads it.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use ompkit_protocol::file::append_privately;
use serde::{Deserialize, Serialize};

use crate::shared::argv::CommandLine;
use crate::shared::environment;
use crate::shared::exit::EarlyExit;
use crate::shared::json::{self, Json};
use crate::shared::notes::{self, Note};
use crate::shared::os::variable;
use crate::shared::request::ModelRequest;

/// The variable that names the file.
pub const VARIABLE: &str = "FAKE_OMP_JOURNAL";

/// The variable that asks for more: `requests`, `env`, or both with a comma between.
pub const WITH_VARIABLE: &str = "FAKE_OMP_JOURNAL_WITH";

/// How a [`RequestLine`] begins, by which a reader can pass over it unparsed.
pub(crate) const REQUEST_START: &[u8] = br#"{"request":"#;

/// A line for one request to the model.
#[derive(Serialize, Deserialize)]
pub(crate) struct RequestLine {
    pub(crate) request: ModelRequest,
    pub(crate) pid: u32,
}

/// Any other line of the file. `J` is any type for JSON.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum JournalLine<J> {
    /// A line of stdin in RPC or ACP mode. One that is not JSON is a string.
    Command {
        pid: u32,
        command: J,
    },
    Call(CallLine),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct CallLine {
    pub(crate) argv: Vec<String>,
    pub(crate) cwd: String,
    pub(crate) pid: u32,
    /// The profile that stands in for a release that the fake does not know.
    #[serde(skip_serializing_if = "Option::is_none")]
    behaves_as: Option<String>,
    /// Why real omp was not started.
    #[serde(skip_serializing_if = "Option::is_none")]
    skipped: Option<String>,
    pub(crate) stdin: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) env: Option<BTreeMap<String, String>>,
}

/// A line could not be added.
#[derive(Debug, thiserror::Error)]
#[error("cannot write {VARIABLE}, {}: {cause}", path.display())]
pub struct Unwritable {
    path: PathBuf,
    cause: io::Error,
}

impl From<Unwritable> for EarlyExit {
    fn from(error: Unwritable) -> Self {
        Self::fake(error)
    }
}

/// This call's own line, until it is written. In print mode that waits for the end of stdin.
pub struct Journal(Mutex<Option<CallLine>>);

impl Journal {
    /// `behaves_as` is the profile that the fake plays in place of the release asked for.
    pub fn new(line: &CommandLine, behaves_as: Option<String>) -> Self {
        Self(Mutex::new(variable(VARIABLE).map(|_| {
            CallLine {
                argv: line.without_keys().into_iter().map(String::from).collect(),
                cwd: std::env::current_dir()
                    .unwrap_or_default()
                    .display()
                    .to_string(),
                pid: std::process::id(),
                behaves_as,
                skipped: None,
                stdin: None,
                env: is_with("env").then(environment::withholding_secrets),
            }
        })))
    }

    /// Notes that only the fake can play this call.
    pub fn skip(&self, why: &str) {
        if let Some(call) = &mut *self.pending() {
            call.skipped = Some(why.into());
        }
    }

    /// Writes this call's line, unless that is done already.
    pub fn write(&self, stdin: Option<&str>) -> Result<(), Unwritable> {
        // Held until the line is written, so that the process cannot end before that.
        let mut pending = self.pending();
        let Some(mut call) = pending.take() else {
            return Ok(());
        };
        call.stdin = stdin.map(String::from);
        append(&(json::to_string(&JournalLine::<Json>::Call(call)) + "\n"))
    }

    fn pending(&self) -> MutexGuard<'_, Option<CallLine>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Makes the file, to learn before omp starts that it cannot be opened.
pub fn create() -> Result<(), Unwritable> {
    append("")
}

/// Adds a line of stdin in RPC or ACP mode, unless it is blank.
pub fn write_command(line: &[u8]) -> Result<(), Unwritable> {
    let Some(command) = variable(VARIABLE).and_then(|_| read_command::<Json>(line)) else {
        return Ok(());
    };
    let pid = std::process::id();
    append(&(json::to_string(&JournalLine::Command { pid, command }) + "\n"))
}

/// Adds a request to the model, if the journal is to have those. `fill` gives it its long parts,
/// until this call has written `limit` bytes of requests.
pub fn write_request(
    request: impl FnOnce() -> ModelRequest,
    limit: usize,
    fill: impl FnOnce(&mut ModelRequest),
) -> Result<(), Unwritable> {
    static WRITTEN_BYTES: AtomicUsize = AtomicUsize::new(0);
    if !is_with("requests") {
        return Ok(());
    }
    let mut request = request();
    if WRITTEN_BYTES.load(Ordering::Relaxed) < limit {
        fill(&mut request);
    } else {
        let limit = limit >> 20;
        request.unknown = Some(format!("this call's requests have passed {limit} MiB"));
    }
    let request = json::to_string(&request);
    WRITTEN_BYTES.fetch_add(request.len(), Ordering::Relaxed);
    notes::pass_on(|| Note::Request(request.clone()));
    append_request(&request)
}

/// Adds a [`RequestLine`] for a request that is JSON already.
pub(crate) fn append_request(request: &str) -> Result<(), Unwritable> {
    let pid = std::process::id();
    append(&format!("{{\"request\":{request},\"pid\":{pid}}}\n"))
}

/// Whether the journal is to have this extra.
pub fn is_with(extra: &str) -> bool {
    let extras = variable(VARIABLE).and(variable(WITH_VARIABLE));
    extras.is_some_and(|it| it.to_string_lossy().split(',').any(|it| it.trim() == extra))
}

/// As [`write_command`] for the fake, which goes on after it has told of a failure.
pub(crate) fn note_command(line: &[u8]) {
    if let Err(error) = write_command(line) {
        EarlyExit::from(error).tell();
    }
}

/// A client's line as JSON, or else as a string. None if it is blank.
pub fn read_command<J: serde::de::DeserializeOwned + From<String>>(line: &[u8]) -> Option<J> {
    let line = ompkit_protocol::json::mend_without_bom(line);
    let line = Some(line.trim()).filter(|line| !line.is_empty())?;
    Some(serde_json::from_str(line).unwrap_or_else(|_| line.to_owned().into()))
}

fn append(text: &str) -> Result<(), Unwritable> {
    if notes::are_taken() {
        return Ok(());
    }
    let Some(path) = variable(VARIABLE).map(PathBuf::from) else {
        return Ok(());
    };
    append_privately(&path, text.as_bytes()).map_err(|cause| Unwritable { path, cause })
}

/// Appends in one write, so that the lines of fakes that share the file do not mix.
pub(crate) fn append_line(path: &Path, line: &str) -> io::Result<()> {
    append_privately(path, format!("{line}\n").as_bytes())
}
