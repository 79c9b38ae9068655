//! Appends to a recording. Nothing is buffered, so what a call has returned from survives a kill.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{Header, INDEX_FILE, MAX_FILE_BYTES, PerStream, Stream, TimedEvent};

pub struct Writer {
    folder: PathBuf,
    is_conversation: bool,
    index: Log,
    /// Each is made when it is first written to.
    streams: PerStream<Option<Log>>,
}

impl Writer {
    /// Begins a recording in a folder that is empty or absent.
    pub fn create(folder: &Path, header: &Header) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        if fs::read_dir(folder)?.next().is_some() {
            return Err(io::Error::new(
                io::ErrorKind::AlreadyExists,
                "the folder is not empty; name another, or remove it",
            ));
        }
        let index = folder.join(INDEX_FILE);
        let mut writer = Self {
            folder: folder.to_owned(),
            is_conversation: header.is_conversation(),
            index: Log::create(&index)?,
            streams: PerStream::default(),
        };
        // Without its header it would not open, and would stand in the way of the next try.
        writer
            .index
            .lines([header])
            .inspect_err(|_| drop(fs::remove_file(index)))?;
        writer.log(Stream::Stdout)?;
        Ok(writer)
    }

    pub fn entries(&mut self, entries: &[TimedEvent]) -> io::Result<()> {
        self.index.lines(entries)
    }

    pub fn bytes(&mut self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        self.log(stream)?.append(bytes)
    }

    fn log(&mut self, stream: Stream) -> io::Result<&mut Log> {
        Ok(match &mut self.streams[stream] {
            Some(log) => log,
            none => none.insert(Log::create(
                &self.folder.join(stream.file_name(self.is_conversation)),
            )?),
        })
    }
}

struct Log {
    file: File,
    length: u64,
}

impl Log {
    fn create(path: &Path) -> io::Result<Self> {
        let mut options = File::options();
        // A recording holds prompts and source code.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let file = options.append(true).create_new(true).open(path)?;
        Ok(Self { file, length: 0 })
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.length += bytes.len() as u64;
        if self.length > MAX_FILE_BYTES {
            return Err(io::Error::new(
                io::ErrorKind::FileTooLarge,
                format!("a file reached the limit of {MAX_FILE_BYTES} bytes"),
            ));
        }
        self.file.write_all(bytes)
    }

    fn lines(&mut self, values: impl IntoIterator<Item = impl Serialize>) -> io::Result<()> {
        let mut text = Vec::new();
        for value in values {
            serde_json::to_writer(&mut text, &value)?;
            text.push(b'\n');
        }
        self.append(&text)
    }
}
