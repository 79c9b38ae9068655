//! `FAKE_OMP_JOURNAL` for a call of real omp, in the lines that the fake writes.

use std::io;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::arguments::{Arguments, Input};

pub(super) struct Journal {
    path: PathBuf,
    input: Input,
    /// The call's own line, until it is written.
    call: Option<Value>,
    /// What has come on stdin and is not written yet.
    pending: Vec<u8>,
    /// The first write that failed.
    failure: Option<io::Error>,
}

impl Journal {
    pub(super) fn open(path: &Path, arguments: &Arguments) -> io::Result<Self> {
        let cwd = std::env::current_dir().unwrap_or_default();
        let mut journal = Self {
            path: path.into(),
            input: arguments.input(),
            call: Some(json!({
                "argv": arguments.without_keys(),
                "cwd": cwd.to_string_lossy(),
                "pid": std::process::id(),
                "stdin": null,
            })),
            pending: Vec::new(),
            failure: None,
        };
        journal.append("");
        journal.outcome().map(|()| journal)
    }

    /// omp is about to start. Only a prompt is waited for.
    pub(super) fn begin(&mut self) {
        if self.input != Input::Prompt {
            self.write_call();
        }
    }

    /// The next bytes of stdin, before omp gets them, or `None` at its end.
    pub(super) fn hear(&mut self, chunk: Option<&[u8]>) {
        let searched = self.pending.len();
        self.pending.extend(chunk.unwrap_or_default());
        let whole = match (chunk, self.input) {
            (None, _) => self.pending.len(),
            (Some(chunk), Input::Commands) if let Some(end) = memchr::memrchr(b'\n', chunk) => {
                searched + end + 1
            }
            (Some(_), _) => return,
        };
        let bytes = Vec::from_iter(self.pending.drain(..whole));
        let text = String::from_utf8_lossy(&bytes);
        if let Some(call) = &mut self.call {
            call["stdin"] = text.trim_start_matches('\u{feff}').into();
            return self.write_call();
        }
        for line in text.lines().filter(|line| !line.trim().is_empty()) {
            let command = line.parse().unwrap_or_else(|_| Value::from(line));
            let entry = json!({"pid": std::process::id(), "command": command});
            self.append(&format!("{entry}\n"));
        }
    }

    /// The call was refused, since only the fake can play it.
    pub(super) fn skip(&mut self, why: &str) {
        if let Some(call) = &mut self.call {
            call["skipped"] = why.into();
        }
    }

    /// A call that ended before it read stdin has its line too.
    pub(super) fn close(&mut self) -> io::Result<()> {
        self.write_call();
        self.outcome()
    }

    fn write_call(&mut self) {
        if let Some(call) = self.call.take() {
            self.append(&format!("{call}\n"));
        }
    }

    fn append(&mut self, lines: &str) {
        self.failure = self.failure.take().or(append(&self.path, lines).err());
    }

    fn outcome(&mut self) -> io::Result<()> {
        self.failure.take().map_or(Ok(()), |error| {
            let path = self.path.display();
            Err(io::Error::other(format!(
                "cannot write FAKE_OMP_JOURNAL, {path}: {error}"
            )))
        })
    }
}

/// Appends in one write, so that the lines of calls that share the file do not mix.
pub(super) fn append(path: &Path, lines: &str) -> io::Result<()> {
    ompkit_protocol::file::append_privately(path, lines.as_bytes())
}
