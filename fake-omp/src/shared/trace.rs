//! `FAKE_OMP_TRACE`: the folder in which a call leaves what a test fixture cannot see from outside,
//! which is what it printed and which replies it used. The fake and the scripted model both write it.
//!
//! A call behaves the same with and without a trace, so a write that fails is told only to the ledger.

use std::collections::BTreeSet;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, PoisonError};

use crate::shared::json;
use crate::shared::ledger::{self, Event};
use crate::shared::notes::{self, Note};
use crate::shared::os::{fail_oversized_writes, variable};
pub use crate::shared::recording::Stream;

/// The variable that names the folder.
pub const VARIABLE: &str = ledger::FIXTURE_VARIABLE;

/// How much of one stream of one call is kept.
pub(crate) const MAX_PRINTED_BYTES: u64 = 8 << 20;

const USES: &str = "uses";

static FOLDER: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    variable(VARIABLE)
        .filter(|_| !notes::are_taken())
        .map(PathBuf::from)
});

/// One use of a reply: the id of the subagent that got it, if it was one, and the reply's index.
pub(crate) type Use = (Option<String>, usize);

/// Whether this process keeps a trace.
pub fn is_kept() -> bool {
    FOLDER.is_some()
}

/// Notes bytes that are about to be printed. A replay also notes its stdin, which any other call has
/// in the journal.
pub fn printed(stream: Stream, bytes: &[u8]) {
    static KEPT_BYTES: Mutex<[u64; 3]> = Mutex::new([0; 3]);
    let Some(folder) = &*FOLDER else { return };
    let mut kept = KEPT_BYTES.lock().unwrap_or_else(PoisonError::into_inner);
    let kept = &mut kept[stream as usize];
    let bytes = &bytes[..bytes.len().min((MAX_PRINTED_BYTES - *kept) as usize)];
    if !bytes.is_empty() {
        *kept += bytes.len() as u64;
        append(&stream_file(folder, std::process::id(), stream), bytes);
    }
}

/// Notes that the main agent, or the subagent with this id, has got its reply at `index`. `prompt` is
/// the text of the latest run of user messages.
pub fn answered(child: Option<&str>, index: usize, prompt: &str) {
    notes::pass_on(|| Note::Answered {
        child: child.map(Into::into),
        index,
        prompt: prompt.into(),
    });
    let Some(folder) = &*FOLDER else { return };
    append(
        &folder.join(USES),
        (json::to_string(&(child, index)) + "\n").as_bytes(),
    );
    let path = asked_file(folder, std::process::id());
    if child.is_none() && fs::metadata(&path).map_or(0, |file| file.len()) < MAX_PRINTED_BYTES {
        append(&path, (json::to_string(prompt) + "\n").as_bytes());
    }
}

/// Notes that a client has closed stdin, and how much had been printed by then.
pub(crate) fn stdin_ended() {
    let (Some(folder), pid) = (&*FOLDER, std::process::id()) else {
        return;
    };
    let printed =
        fs::metadata(stream_file(folder, pid, Stream::Stdout)).map_or(0, |file| file.len());
    append(&stdin_end_file(folder, pid), printed.to_string().as_bytes());
}

/// How many bytes the call with this id had printed when its client closed stdin.
pub(crate) fn read_stdin_end(folder: &Path, pid: u32) -> Option<usize> {
    fs::read_to_string(stdin_end_file(folder, pid))
        .ok()?
        .parse()
        .ok()
}

fn stdin_end_file(folder: &Path, pid: u32) -> PathBuf {
    folder.join(format!("{pid}.stdin-end"))
}

fn stream_file(folder: &Path, pid: u32, stream: Stream) -> PathBuf {
    folder.join(format!("{pid}.{stream:?}").to_lowercase())
}

fn asked_file(folder: &Path, pid: u32) -> PathBuf {
    folder.join(format!("{pid}.asked"))
}

/// What the call with this id has asked the model.
pub(crate) fn read_asked(folder: &Path, pid: u32) -> Vec<String> {
    let bytes = fs::read(asked_file(folder, pid)).unwrap_or_default();
    let lines = bytes.split(|&byte| byte == b'\n');
    lines.flat_map(serde_json::from_slice).collect()
}

/// The ids of the calls that have left anything in the folder.
pub fn calls(folder: &Path) -> BTreeSet<u32> {
    let files = fs::read_dir(folder).into_iter().flatten().flatten();
    files
        .filter_map(|file| file.path().file_stem()?.to_str()?.parse().ok())
        .collect()
}

/// A writer or a reader that also notes what goes through it.
pub(crate) struct Traced<W>(pub(crate) Stream, pub(crate) W);

impl<W: Write> Write for Traced<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.1.write(bytes)?;
        printed(self.0, &bytes[..written]);
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.1.flush()
    }
}

impl<R: Read> Read for Traced<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.1.read(buffer)?;
        printed(self.0, &buffer[..read]);
        Ok(read)
    }
}

impl<R: BufRead> BufRead for Traced<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.1.fill_buf()
    }

    fn consume(&mut self, amount: usize) {
        // With bytes left in the buffer, filling it reads nothing.
        if amount > 0
            && let Ok(bytes) = self.1.fill_buf()
        {
            printed(self.0, &bytes[..amount]);
        }
        self.1.consume(amount);
    }
}

/// What the call with this id has printed.
pub(crate) fn read_printed(folder: &Path, pid: u32, stream: Stream) -> Vec<u8> {
    fs::read(stream_file(folder, pid, stream)).unwrap_or_default()
}

/// Every use of a reply, by any call.
pub(crate) fn read_uses(folder: &Path) -> Vec<Use> {
    let text = fs::read_to_string(folder.join(USES)).unwrap_or_default();
    text.lines().flat_map(serde_json::from_str).collect()
}

/// In one write, so that the lines of calls that share the file do not mix.
fn append(path: &Path, bytes: &[u8]) {
    fail_oversized_writes();
    let opened = OpenOptions::new().create(true).append(true).open(path);
    // A folder that is gone belongs to a test that has ended.
    if let Err(error) = opened.and_then(|mut file: File| file.write_all(bytes))
        && error.kind() != io::ErrorKind::NotFound
    {
        let why = format!("cannot write the log {}: {error}", path.display());
        ledger::note(Event::Unplayed(why));
    }
}
