//! `FAKE_OMP_JOURNAL`: a line for each call and each RPC command, for a test to assert on.

use std::cell::Cell;
use std::io;
use std::path::{Path, PathBuf};

use crate::shared::argv::CommandLine;
use crate::shared::exit::Exit;
use crate::shared::json::{self, Json, Object, object};
use crate::shared::os::variable;
use crate::shared::release::Release;

pub(crate) struct Journal {
    /// The file and this call's entry, until it is written.
    pending: Cell<Option<(PathBuf, Object)>>,
}

impl Journal {
    pub(crate) fn new(line: &CommandLine, release: Option<&Release>) -> Self {
        let pending = variable("FAKE_OMP_JOURNAL").map(|path| {
            let cwd = std::env::current_dir().unwrap_or_default();
            let entry = object! {
                "argv": line.without_keys(),
                "cwd": cwd.as_path(),
                "pid": std::process::id(),
                "behavesAs": release.and_then(Release::stand_in),
            };
            (path.into(), entry)
        });
        Self {
            pending: Cell::new(pending),
        }
    }

    /// Writes this call's line, unless that is done already.
    pub(crate) fn write(&self, stdin: Option<&str>) -> Result<(), Exit> {
        let Some((path, mut entry)) = self.pending.take() else {
            return Ok(());
        };
        entry.set("stdin", stdin.map_or(Json::Null, Json::from));
        append_line(&path, &json::to_string(&entry)).map_err(|error| unwritable(&path, &error))
    }
}

fn unwritable(path: &Path, error: &io::Error) -> Exit {
    let path = path.display();
    Exit::fake(format_args!(
        "cannot write FAKE_OMP_JOURNAL, {path}: {error}"
    ))
}

/// Notes a line of stdin in RPC mode: as the command that it is, or else as text.
pub(crate) fn note_command(line: &[u8]) {
    let Some(path) = variable("FAKE_OMP_JOURNAL") else {
        return;
    };
    let line = ompkit_protocol::json::mend(line);
    let line = line.trim_start_matches('\u{feff}').trim();
    if !line.is_empty() {
        let command = serde_json::from_str(line).unwrap_or_else(|_| Json::from(line));
        let entry = object! {"pid": std::process::id(), "command": command};
        if let Err(error) = append_line(path.as_ref(), &json::to_string(&entry)) {
            unwritable(path.as_ref(), &error).tell();
        }
    }
}

/// Appends in one write, so that the lines of fakes that share the file do not mix.
pub(crate) fn append_line(path: &Path, line: &str) -> io::Result<()> {
    ompkit_protocol::file::append_privately(path, format!("{line}\n").as_bytes())
}
