//! `FAKE_OMP_JOURNAL` for a call of real omp, in the lines that the fake writes.

use std::io;
use std::path::{Path, PathBuf};

use fake_omp::shared::argv::CommandLine;
use serde_json::{Value, json};

pub(super) struct Journal {
    path: PathBuf,
    /// The call's own line, until it is written.
    call: Option<Value>,
    /// The first write that failed.
    failure: Option<io::Error>,
}

impl Journal {
    pub(super) fn open(path: &Path, line: &CommandLine) -> io::Result<Self> {
        let cwd = std::env::current_dir().unwrap_or_default();
        let mut journal = Self {
            path: path.into(),
            call: Some(json!({
                "argv": line.without_keys(),
                "cwd": cwd.to_string_lossy(),
                "pid": std::process::id(),
            })),
            failure: None,
        };
        journal.append("");
        journal.outcome().map(|()| journal)
    }

    /// Writes the call's own line, unless that is done already.
    pub(super) fn write_call(&mut self, stdin: Option<&str>) {
        if let Some(mut call) = self.call.take() {
            call["stdin"] = stdin.into();
            self.append(&format!("{call}\n"));
        }
    }

    pub(super) fn write_command(&mut self, command: &Value) {
        let entry = json!({"pid": std::process::id(), "command": command});
        self.append(&format!("{entry}\n"));
    }

    /// The call was refused, since only the fake can play it.
    pub(super) fn skip(&mut self, why: &str) {
        if let Some(call) = &mut self.call {
            call["skipped"] = why.into();
        }
    }

    /// A call that ended before it read stdin has its line too.
    pub(super) fn close(&mut self) -> io::Result<()> {
        self.write_call(None);
        self.outcome()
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
