//! The calls of a test that has failed: the end of each as text, and all of them on disk.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use ompkit_protocol::text::inert_line;

use super::source::read_call;
use super::{Detail, Style};
use crate::shared::calls::LoggedCall;
use crate::shared::mask::Masker;
use crate::shared::os::{create_private_folder, variable};
use crate::shared::recording::{Masked, PerStream, Recording, ToolText};

/// Names the folder in which calls are kept, in place of a new temporary one.
const FOLDER_VARIABLE: &str = "OMPKIT_CALLS";

/// With `all`, the alarm also keeps the calls of the checks that pass.
const WHICH_VARIABLE: &str = "OMPKIT_KEEP_CALLS";

/// A failure shows this many of the last calls, and of the last rows of each.
const SHOWN_CALLS: usize = 10;
const SHOWN_ROWS: usize = 20;

const MAX_NAME_CHARS: usize = 80;

/// One call of a failed test.
pub struct KeptCall {
    pub recording: Recording,
    /// The folder in which it was started, where that is the test's own choice.
    pub cwd: Option<PathBuf>,
}

impl From<&LoggedCall> for KeptCall {
    fn from(call: &LoggedCall) -> Self {
        let line = |command: &serde_json::Value| match command.as_str() {
            Some(line) => format!("{line}\n"),
            None => format!("{command}\n"),
        };
        let commands = || call.commands.iter().map(line).collect();
        let stdin = call.stdin.clone().unwrap_or_else(commands);
        let streams = [stdin, call.stdout.clone(), call.stderr.clone()];
        let streams = PerStream(streams.map(Into::into));
        Self {
            recording: Recording::untimed(call.line.words.clone(), streams, None),
            cwd: Some(call.cwd.clone()),
        }
    }
}

pub fn keeps_all_calls() -> bool {
    variable(WHICH_VARIABLE).is_some_and(|which| which == "all")
}

/// What a failure says of its calls, which this keeps under the test's `name`. `words` are those of a
/// command whose secret flags the calls may repeat.
pub fn account(name: &str, calls: &[KeptCall], words: &[String]) -> String {
    if calls.is_empty() {
        return String::new();
    }
    let style = Style {
        last_rows: Some(SHOWN_ROWS),
        ..Style::default()
    };
    let masked: Vec<_> = calls
        .iter()
        .map(|call| masked(&call.recording, words))
        .collect();
    let last = (1..)
        .zip(&masked)
        .skip(calls.len().saturating_sub(SHOWN_CALLS));
    let view = |(number, call): (usize, _)| {
        let cwd = calls[number - 1].cwd.as_ref();
        let place = cwd.map(|cwd| format!(", in {}", cwd.display()));
        let name = format!("Call {number}{}", place.unwrap_or_default());
        read_call(&name, call, Detail::Brief, &mut |_| {}).view(style) + "\n"
    };
    let ending = match keep(name, &masked) {
        Ok(folder) => format!("To open the calls: ompkit show {}", quoted(&folder)),
        Err(error) => format!("The calls could not be kept: {error}"),
    };
    last.map(view).collect::<String>() + &inert_line(&ending) + "\n"
}

/// A mask has the size of what it hides, so the index stays true.
pub(super) fn masked(call: &Recording, words: &[String]) -> Recording {
    let masker = Masker::of_command(&[words, &call.header.args].concat());
    let mut header = call.header.clone();
    header.args = masker.words(&header.args);
    (header.masked, header.tool_text) = (Masked::Secrets, Some(ToolText::Kept));
    Recording {
        header,
        entries: call.entries.clone(),
        bytes: PerStream(call.bytes.0.each_ref().map(|bytes| masker.bytes(bytes))),
    }
}

/// Saves the calls as a new folder of recordings.
fn keep(name: &str, calls: &[Recording]) -> io::Result<PathBuf> {
    let plain = |c: char| {
        if c.is_ascii_alphanumeric() || c == '_' {
            c
        } else {
            '-'
        }
    };
    let name: String = name.chars().take(MAX_NAME_CHARS).map(plain).collect();
    let parent = parent()?;
    let (mut folder, mut number) = (parent.join(&name), 1);
    while let Err(error) = fs::create_dir(&folder) {
        if error.kind() != io::ErrorKind::AlreadyExists {
            return Err(error);
        }
        number += 1;
        folder = parent.join(format!("{name}.{number}"));
    }
    for (number, call) in (1..).zip(calls) {
        call.save(&folder.join(format!("{number:04}")))?;
    }
    Ok(folder)
}

/// One for all the failures of this process.
fn parent() -> io::Result<PathBuf> {
    static TEMPORARY: Mutex<Option<PathBuf>> = Mutex::new(None);
    let mut temporary = TEMPORARY.lock().unwrap_or_else(PoisonError::into_inner);
    let folder = match (variable(FOLDER_VARIABLE), &*temporary) {
        (Some(named), _) => named.into(),
        (None, Some(made)) => made.clone(),
        (None, None) => {
            let name = format!(
                "ompkit-calls-{:08x}",
                getrandom::u32().map_err(io::Error::other)?
            );
            temporary.insert(std::env::temp_dir().join(name)).clone()
        }
    };
    create_private_folder(&folder)?;
    std::path::absolute(folder)
}

fn quoted(folder: &Path) -> String {
    let text = folder.to_string_lossy();
    let is_plain =
        |c: char| c.is_alphanumeric() || "/._-:".contains(c) || cfg!(windows) && c == '\\';
    if text.chars().all(is_plain) {
        text.into()
    } else if cfg!(windows) {
        format!("\"{text}\"")
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
