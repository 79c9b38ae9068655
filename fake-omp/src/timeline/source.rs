//! What a path holds, and the reading of it.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

use ompkit_protocol::file;

use super::kept::{KeptCall, masked};
use super::reader::Reader;
use super::{Detail, Form, Item, Row, Stream, Timeline};
use crate::shared::calls;
use crate::shared::mask::Masker;
use crate::shared::recording::{self, Event, LoadError, MAX_FILE_BYTES, Recording};

const CHUNK_BYTES: usize = 64 << 10;

/// How far below a session the files of its subagents are looked for.
const MAX_SUBAGENT_DEPTH: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {}", .0.display(), .1)]
    Io(PathBuf, io::Error),
    #[error(transparent)]
    Recording(#[from] LoadError),
    #[error("{} holds no recording, no journal of calls and no .jsonl file", .0.display())]
    Nothing(PathBuf),
}

/// One call of omp, or one file, that is yet to be read.
#[expect(clippy::large_enum_variant, reason = "there are few")]
pub enum Source {
    /// Lines of any kind. `-` is stdin.
    File(PathBuf),
    Folder(PathBuf),
    /// A call that is in memory, with its name.
    Call(String, Recording),
}

impl Source {
    /// All that `path` holds, in order.
    pub fn all(path: &Path) -> Result<Vec<Self>, Error> {
        if !path.is_dir() {
            let folder = path.parent().map(|it| it.join("."));
            return Ok(match folder {
                Some(folder) if path.ends_with(recording::INDEX_FILE) => vec![Self::Folder(folder)],
                _ if is_journal(path) => Self::logged(path),
                _ => vec![Self::File(path.into())],
            });
        }
        if recording::is_recording(path) {
            return Ok(vec![Self::Folder(path.into())]);
        }
        if is_journal(&path.join("journal")) {
            return Ok(Self::logged(&path.join("journal")));
        }
        let calls = recording::calls(path).into_iter().map(Self::Folder);
        let files = jsonl_files(path).into_iter().map(Self::File);
        let all: Vec<_> = calls.chain(files).collect();
        if all.is_empty() {
            return Err(Error::Nothing(path.into()));
        }
        Ok(all)
    }

    fn logged(journal: &Path) -> Vec<Self> {
        let calls = calls::read(journal, &journal.with_file_name("trace"));
        let named =
            |(call, number)| Self::Call(format!("Call {number}"), KeptCall::from(call).recording);
        calls.iter().zip(1..).map(named).collect()
    }

    /// `tap` gets omp's stdout, or the file, for a reader of its own.
    pub fn read(&self, detail: Detail, tap: &mut dyn FnMut(&[u8])) -> Result<Timeline, Error> {
        match self {
            Self::Call(name, call) => Ok(read_call(name, call, detail, tap)),
            Self::Folder(path) => read_folder(path, detail, tap),
            Self::File(path) => {
                let masker = Masker::default();
                let mut timeline = read_file(path, detail, &masker, tap)?;
                if timeline.form == Form::Session && path.is_file() {
                    add_subagents(&mut timeline, path, detail, &masker, MAX_SUBAGENT_DEPTH)?;
                }
                Ok(timeline)
            }
        }
    }
}

fn is_journal(path: &Path) -> bool {
    let opening = b"{\"argv\":[";
    let mut start = Vec::new();
    // A pipe can be read only once.
    path.is_file()
        && File::open(path)
            .and_then(|file| file.take(opening.len() as u64).read_to_end(&mut start))
            .is_ok()
        && start == opening
}

/// A link is passed over, since it may lead to any file of whoever opens an archive.
fn jsonl_files(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let files = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file()));
    let mut paths: Vec<_> = files.map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|it| it == "jsonl"));
    paths.sort();
    paths
}

/// The bytes of a file as UTF-8 with no mark. For any detail but the brief one they are masked.
fn open(path: &Path, detail: Detail, masker: &Masker) -> io::Result<Box<dyn BufRead>> {
    let raw: Box<dyn Read> = if path == Path::new("-") {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path)?)
    };
    let decoded = recording::decoded(raw);
    if detail == Detail::Brief {
        let limited = decoded.take(if path.is_file() {
            u64::MAX
        } else {
            MAX_FILE_BYTES
        });
        return Ok(Box::new(BufReader::with_capacity(CHUNK_BYTES, limited)));
    }
    let bytes = file::read_all(decoded, MAX_FILE_BYTES)?;
    Ok(Box::new(Cursor::new(masker.bytes(&bytes))))
}

/// Gives the reader up to `count` bytes.
fn feed(
    reader: &mut Reader,
    stream: Stream,
    from: &mut dyn BufRead,
    count: usize,
) -> io::Result<()> {
    let mut left = count;
    while left > 0 {
        let bytes = from.fill_buf()?;
        let size = bytes.len().min(left).min(CHUNK_BYTES);
        if size == 0 {
            break;
        }
        reader.bytes(stream, &bytes[..size]);
        from.consume(size);
        left -= size;
    }
    Ok(())
}

fn read_file(
    path: &Path,
    detail: Detail,
    masker: &Masker,
    tap: &mut dyn FnMut(&[u8]),
) -> Result<Timeline, Error> {
    let mut reader = Reader::new(&path.to_string_lossy(), detail, tap);
    open(path, detail, masker)
        .and_then(|mut file| feed(&mut reader, Stream::Stdout, &mut file, usize::MAX))
        .map_err(|error| Error::Io(path.into(), error))?;
    Ok(reader.finish(masker))
}

pub(super) fn read_call(
    name: &str,
    call: &Recording,
    detail: Detail,
    tap: &mut dyn FnMut(&[u8]),
) -> Timeline {
    let masker = Masker::of_command(&call.header.args);
    let copy = (detail != Detail::Brief).then(|| masked(call, &[]));
    let call = copy.as_ref().unwrap_or(call);
    let mut reader = Reader::new(name, detail, tap);
    reader.called_with(&call.header.args, &masker);
    for (entry, chunk) in call.timeline() {
        reader.recorded(entry);
        if let Some((stream, place)) = chunk {
            reader.bytes(stream, &call.bytes[stream][place]);
        }
    }
    reader.finish(&masker)
}

fn read_folder(path: &Path, detail: Detail, tap: &mut dyn FnMut(&[u8])) -> Result<Timeline, Error> {
    let name = path.to_string_lossy();
    let Some((header, entries)) = recording::open_index(path)? else {
        return Ok(read_call(&name, &Recording::load(path)?, detail, tap));
    };
    let masker = Masker::of_command(&header.args);
    let mut reader = Reader::new(&name, detail, tap);
    reader.called_with(&header.args, &masker);
    let failed = |error| Error::Io(path.into(), error);
    let mut files = Vec::new();
    for stream in Stream::ALL {
        files.push(match recording::stream_file(path, stream) {
            Some(file) => open(&file, detail, &masker).map_err(failed)?,
            None => Box::new(io::empty()),
        });
    }
    for entry in entries {
        let entry = entry?;
        reader.recorded(&entry);
        if let Event::Chunk { stream, bytes } = entry.event {
            feed(&mut reader, stream, &mut files[stream as usize], bytes).map_err(failed)?;
        }
    }
    // Where the index and a stream disagree, the stream counts.
    for (stream, file) in Stream::ALL.into_iter().zip(&mut files) {
        feed(&mut reader, stream, file, usize::MAX).map_err(failed)?;
    }
    Ok(reader.finish(&masker))
}

/// omp keeps a session's subagents in a folder of its name, and theirs likewise.
fn add_subagents(
    timeline: &mut Timeline,
    session: &Path,
    detail: Detail,
    masker: &Masker,
    depth: usize,
) -> Result<(), Error> {
    let folder = session.with_extension("");
    if depth == 0 || folder.is_symlink() {
        return Ok(());
    }
    for path in jsonl_files(&folder) {
        let mut child = read_file(&path, detail, masker, &mut |_| {})?;
        let id = masker.text(&path.file_stem().unwrap_or_default().to_string_lossy());
        child.rows.retain(|row| !is_setup(row));
        for row in &mut child.rows {
            row.agent.get_or_insert_with(|| id.clone());
        }
        add_subagents(&mut child, &path, detail, masker, depth - 1)?;
        merge(timeline, child);
    }
    Ok(())
}

fn is_setup(row: &Row) -> bool {
    matches!(&row.item, Item::Event(it) if matches!(it.label, "session" | "exit" | "model"))
}

/// Puts a subagent's rows among its parent's by their times. Each keeps its own order.
fn merge(parent: &mut Timeline, mut child: Timeline) {
    for frame in child.rows.iter_mut().flat_map(|row| &mut row.frames) {
        *frame += parent.frames.len();
    }
    parent.frames.append(&mut child.frames);
    parent.frame_count += child.frame_count;
    let mut theirs = child.rows.into_iter().peekable();
    for row in std::mem::take(&mut parent.rows) {
        let is_earlier = |it: &Row| row.at_ms.is_some() && it.at_ms < row.at_ms;
        parent
            .rows
            .extend(std::iter::from_fn(|| theirs.next_if(is_earlier)));
        parent.rows.push(row);
    }
    parent.rows.extend(theirs);
}
