//! Reads the three things that can be replayed: a recording, a folder of raw streams with a
//! `run.json`, and a bare stream in a file.

use std::fs;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use ompkit_protocol::{file, text};
use serde::Deserialize;

use super::{
    Event, Exit, Header, INDEX_FILE, MAX_FILE_BYTES, PerStream, Recording, SIGKILL, Stream,
    TimedEvent, VERSION, first_type, lines, resaved,
};

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct LoadError {
    path: PathBuf,
    cause: LoadProblem,
}

#[derive(Debug, thiserror::Error)]
enum LoadProblem {
    #[error("{0}")]
    Io(#[from] io::Error),

    #[error("line {} is damaged: {}", .0, .1.to_string().replace(" line 1 column", " column"))]
    Damaged(usize, serde_json::Error),
    #[error("it cannot be read: {0}")]
    RunFile(serde_json::Error),
    #[error("it is in format {0}, and this release reads format {VERSION}; update ompkit")]
    Version(u32),
    #[error("it is not a recording, which has a {INDEX_FILE} or a stdout.jsonl")]
    NotRecording,
    #[error("it holds {0} recordings; name one of them, such as {1}")]
    Several(usize, String),
    #[error(
        "it is not an omp stream, in which a line is a JSON object with a \"type\"; to replay \
         other bytes, save them as stdout.jsonl in a folder and name the folder"
    )]
    NotStream,
    #[error(
        "its lines have a prefix before the JSON, such as {0:?}, as if copied from a log; remove \
         the prefixes, or, if omp printed them, save the file as stdout.jsonl in a folder and name \
         the folder"
    )]
    Prefixed(String),
    #[error("it is empty")]
    Empty,
    #[error("it is the index of a recording; name the folder that holds it")]
    Index,
    #[error("it is missing; restore it, or record again")]
    Missing,
    #[error("it has {found} bytes, where {noted} were recorded; restore it, or record again")]
    Length { found: usize, noted: usize },
}

/// What is known of a run whose streams were saved by other means.
#[derive(Default, Deserialize)]
struct RunFile {
    #[serde(default)]
    args: Vec<String>,
    stdin: Option<String>,
    /// Null after SIGKILL.
    #[serde(default, deserialize_with = "present")]
    exit_code: Option<Option<u8>>,
}

fn present<'de, D: serde::Deserializer<'de>>(value: D) -> Result<Option<Option<u8>>, D::Error> {
    Option::deserialize(value).map(Some)
}

impl Recording {
    /// As [`load`](Self::load), but a file that is missing, or has been cut or added to, is an error.
    pub fn load_intact(path: &Path) -> Result<Self, LoadError> {
        let index = path.join(INDEX_FILE);
        if !index.exists() {
            if path.is_dir() && is_numbered(path) {
                let (path, cause) = (index, LoadProblem::Missing);
                return Err(LoadError { path, cause });
            }
            return Self::load(path);
        }
        let Recording {
            header,
            entries,
            bytes,
        } = indexed(path)?;
        for stream in Stream::ALL {
            let path = path.join(stream.file_name(header.is_conversation()));
            if let Some(cause) = damage(&entries, stream, path.exists().then(|| &bytes[stream][..]))
            {
                return Err(LoadError { path, cause });
            }
        }
        Ok(reconciled(header, entries, bytes))
    }

    pub fn load(path: &Path) -> Result<Self, LoadError> {
        if !path.is_dir() {
            return parse(path, bare);
        }
        if !is_recording(path) {
            let cause = match &calls(path)[..] {
                [] => LoadProblem::NotRecording,
                [only] => return Self::load(only),
                all @ [first, ..] => LoadProblem::Several(all.len(), first.display().to_string()),
            };
            let path = path.to_owned();
            return Err(LoadError { path, cause });
        }
        let (index, run) = (path.join(INDEX_FILE), path.join("run.json"));
        if index.exists() {
            let Recording {
                header,
                entries,
                bytes,
            } = indexed(path)?;
            return Ok(reconciled(header, entries, bytes));
        }
        let bytes = streams(path, |_, file| resaved::has_byte_order_mark(file))?;
        let run = if run.exists() {
            parse(&run, |run| {
                serde_json::from_str(&text::decode(&run)).map_err(LoadProblem::RunFile)
            })?
        } else {
            RunFile::default()
        };
        Ok(untimed(run, bytes))
    }
}

/// A recording's files, before the index and the streams are made to agree.
fn indexed(folder: &Path) -> Result<Recording, LoadError> {
    let (header, entries) = parse(&folder.join(INDEX_FILE), |index| read_index(&index))?;
    // The recorder notes each chunk before it saves it, so it leaves no longer file.
    let bytes = streams(folder, |stream, file| file.len() > noted(&entries, stream))?;
    Ok(Recording {
        header,
        entries,
        bytes,
    })
}

/// How the file of a stream differs from any that the recorder can have left.
fn damage(entries: &[TimedEvent], stream: Stream, file: Option<&[u8]>) -> Option<LoadProblem> {
    let is_ending =
        |it: &TimedEvent| matches!(it.event, Event::Exited { .. } | Event::Killed { .. });
    // A recorder that is killed loses what it held back. Before the ending it saves all.
    let ending = entries.iter().position(is_ending);
    let least = ending.map_or(0, |ending| noted(&entries[..ending], stream));
    let noted = noted(entries, stream);
    let Some(file) = file else {
        return (least > 0 || stream == Stream::Stdout).then_some(LoadProblem::Missing);
    };
    let found = file.len();
    let is_whole = match stream {
        // Editors and commit hooks change white space. Any other change shows as a mismatch.
        Stream::Stdin => found > 0 || least == 0,
        Stream::Stdout | Stream::Stderr => (least..=noted).contains(&found),
    };
    (!is_whole).then_some(LoadProblem::Length { found, noted })
}

/// The recordings directly inside a folder, in order of name.
pub fn calls(folder: &Path) -> Vec<PathBuf> {
    inside(folder, is_recording)
}

/// As [`calls`], with each folder that the recorder has numbered, whatever is left in it.
pub(crate) fn expected_calls(folder: &Path) -> Vec<PathBuf> {
    inside(folder, |it| {
        is_recording(it) || it.is_dir() && is_numbered(it)
    })
}

fn is_numbered(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default().as_encoded_bytes();
    name.len() >= 4 && name.iter().all(u8::is_ascii_digit)
}

fn inside(folder: &Path, is_call: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut calls: Vec<_> = entries.map(|entry| entry.path()).collect();
    calls.retain(|path| is_call(path));
    calls.sort();
    calls
}

pub(crate) fn is_recording(folder: &Path) -> bool {
    let names = [INDEX_FILE, Stream::Stdout.file_name(false)];
    names.iter().any(|name| folder.join(name).exists())
}

pub(crate) fn stream_file(folder: &Path, stream: Stream) -> Option<PathBuf> {
    let names = [true, false].map(|has_client| folder.join(stream.file_name(has_client)));
    names.into_iter().find(|path| path.exists())
}

fn streams(
    folder: &Path,
    is_resaved: impl Fn(Stream, &[u8]) -> bool,
) -> Result<PerStream<Vec<u8>>, LoadError> {
    let mut bytes = PerStream::<Vec<u8>>::default();
    for stream in Stream::ALL {
        if let Some(path) = stream_file(folder, stream) {
            bytes[stream] = parse(&path, |file| {
                if is_resaved(stream, &file) {
                    Ok(resaved::before_saving(&file)?)
                } else {
                    Ok(file)
                }
            })?;
        }
    }
    Ok(bytes)
}

/// The length of a stream according to the index.
fn noted(entries: &[TimedEvent], wanted: Stream) -> usize {
    let sizes = entries.iter().map(|entry| match entry.event {
        Event::Chunk { stream, bytes } if stream == wanted => bytes,
        _ => 0,
    });
    sizes.fold(0, usize::saturating_add)
}

fn parse<T>(
    path: &Path,
    read: impl FnOnce(Vec<u8>) -> Result<T, LoadProblem>,
) -> Result<T, LoadError> {
    let attempt = || read(file::read(path, MAX_FILE_BYTES)?);
    attempt().map_err(|cause| LoadError {
        path: path.to_owned(),
        cause,
    })
}

type Entries<'a, E> = Box<dyn Iterator<Item = Result<TimedEvent, E>> + 'a>;

/// The index of a recording, if it has one, to be read an entry at a time.
pub(crate) fn open_index(
    folder: &Path,
) -> Result<Option<(Header, Entries<'static, LoadError>)>, LoadError> {
    let path = folder.join(INDEX_FILE);
    if !path.exists() {
        return Ok(None);
    }
    let opened = fs::File::open(&path).map_err(LoadProblem::from);
    let located = move |cause| LoadError {
        path: path.clone(),
        cause,
    };
    let (header, entries) = opened.and_then(index_entries).map_err(&located)?;
    let entries = entries.map(move |entry| entry.map_err(&located));
    Ok(Some((header, Box::new(entries))))
}

fn read_index(index: &[u8]) -> Result<(Header, Vec<TimedEvent>), LoadProblem> {
    let (header, entries) = index_entries(index)?;
    Ok((header, entries.collect::<Result<_, _>>()?))
}

fn index_entries<'a>(
    index: impl io::Read + 'a,
) -> Result<(Header, Entries<'a, LoadProblem>), LoadProblem> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    let mut index = BufReader::new(resaved::decoded(index.take(MAX_FILE_BYTES)));
    let next_row = move || {
        let mut row = Vec::new();
        let read = index.read_until(b'\n', &mut row);
        let text = || String::from_utf8_lossy(&row).into_owned();
        read.map(|size| (size > 0).then(text)).transpose()
    };
    let is_blank = |row: &io::Result<String>| row.as_ref().is_ok_and(|it| it.trim().is_empty());
    let rows = (1..).zip(std::iter::from_fn(next_row));
    let mut rows = rows.filter(move |(_, row)| !is_blank(row));
    let (number, first) = rows.next().unwrap_or((1, Ok(String::new())));
    let first = first?;
    let damaged = |error| LoadProblem::Damaged(number, error);
    let Versioned { version } = serde_json::from_str(first.trim_end()).map_err(damaged)?;
    if version != VERSION {
        return Err(LoadProblem::Version(version));
    }
    let header = serde_json::from_str(first.trim_end()).map_err(damaged)?;
    let entry = |number, row: String| match serde_json::from_str(row.trim_end()) {
        Ok(entry) => Ok(Some(entry)),
        // The recorder was stopped in the middle of it.
        Err(error) if error.is_eof() && !row.ends_with('\n') => Ok(None),
        Err(error) => Err(LoadProblem::Damaged(number, error)),
    };
    let entries = rows.filter_map(move |(number, row)| {
        let row = row.map_err(LoadProblem::from);
        row.and_then(|row| entry(number, row)).transpose()
    });
    Ok((header, Box::new(entries)))
}

/// The bytes are the truth where the index disagrees, as it does after a kill or an edit.
fn reconciled(
    header: Header,
    mut entries: Vec<TimedEvent>,
    bytes: PerStream<Vec<u8>>,
) -> Recording {
    let mut left = PerStream(bytes.0.each_ref().map(Vec::len));
    entries.retain_mut(|entry| match &mut entry.event {
        Event::Chunk { stream, bytes } => {
            *bytes = left[*stream].min(*bytes);
            left[*stream] -= *bytes;
            *bytes > 0
        }
        event => *event != Event::Unknown,
    });
    let us = entries.last().map_or(0, |entry| entry.us);
    for stream in Stream::ALL {
        if let bytes @ 1.. = left[stream] {
            let event = Event::Chunk { stream, bytes };
            entries.push(TimedEvent { us, event });
        }
    }
    Recording {
        header,
        entries,
        bytes,
    }
}

fn untimed(run: RunFile, mut bytes: PerStream<Vec<u8>>) -> Recording {
    if let Some(prompt) = run.stdin {
        bytes[Stream::Stdin] = prompt.into_bytes();
    }
    let ending = match run.exit_code {
        Some(None) => Exit::Signal(SIGKILL),
        code => Exit::Code(code.flatten().map_or(0, i32::from)),
    };
    Recording::untimed(run.args, bytes, Some(ending))
}

impl Recording {
    /// With no times, stdin comes first, then each line of stdout as omp writes it, then stderr.
    pub fn untimed(args: Vec<String>, bytes: PerStream<Vec<u8>>, ending: Option<Exit>) -> Self {
        let chunks = |stream| {
            lines(&bytes[stream]).map(move |line| Event::Chunk {
                stream,
                bytes: line.len(),
            })
        };
        let events = chunks(Stream::Stdin)
            .chain([Event::StdinClosed])
            .chain(chunks(Stream::Stdout))
            .chain(chunks(Stream::Stderr))
            .chain(ending.map(Into::into));
        Self {
            header: Header::of(args),
            entries: events.map(|event| TimedEvent { us: 0, event }).collect(),
            bytes,
        }
    }
}

fn bare(file: Vec<u8>) -> Result<Recording, LoadProblem> {
    let stdout = resaved::before_pasting(&resaved::before_saving(&file)?);
    if let Some(prefix) = resaved::log_prefix(&stdout) {
        return Err(LoadProblem::Prefixed(prefix));
    }
    if first_type(&stdout).is_none() {
        return Err(match read_index(&stdout) {
            Ok(_) => LoadProblem::Index,
            Err(_) if stdout.is_empty() => LoadProblem::Empty,
            Err(_) => LoadProblem::NotStream,
        });
    }
    let bytes = PerStream([Vec::new(), stdout, Vec::new()]);
    Ok(untimed(RunFile::default(), bytes))
}

/// For fuzzing: reads `input` as a bare stream, and as an index, stdin and stdout with NULs between.
#[cfg(feature = "fuzz")]
pub(crate) fn from_fuzz_input(input: &[u8]) -> Vec<Recording> {
    let mut parts = input.splitn(3, |&byte| byte == 0);
    let mut part = || parts.next().unwrap_or_default().to_vec();
    let (index, bytes) = (part(), PerStream([part(), part(), Vec::new()]));
    let indexed = read_index(&index).map(|(header, entries)| reconciled(header, entries, bytes));
    [bare(input.to_vec()), indexed]
        .into_iter()
        .flatten()
        .collect()
}
