//! Writing a transcript. It is appended to, or replaced in one step, so a kill or a full disk can
//! tear its last line and nothing before it.

use std::borrow::Cow;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

use ompkit_protocol::file::{self, Mode};

use super::{Session, TranscriptEntry, blobs};
use crate::shared::exit::say;
use crate::shared::json::{self, Json, Object};
use crate::shared::os;

/// omp begins a transcript with a title line of this size, which it rewrites in place.
const TITLE_BYTES: usize = 256;

/// omp cuts a longer text, counted in UTF-16 units, as it writes it.
const MAX_TEXT_UNITS: usize = 500_000;
const CUT: &str = "\n\n[Session persistence truncated large content]";

/// How far the file has kept up.
#[derive(Clone, Copy, Default)]
pub(super) struct SaveState {
    /// How many entries are in it, once there is one.
    pub(super) entries: Option<usize>,
    /// omp writes the file anew at its first change, since it has an older form or a broken line.
    pub(super) is_stale: bool,
    /// The file ends in mid-line.
    pub(super) torn: bool,
    /// The file begins with a title line of omp's size.
    pub(super) has_title_line: bool,
    pub(super) failed: bool,
}

impl SaveState {
    pub(super) fn of(bytes: &[u8], entries: usize, is_stale: bool) -> Self {
        let first_end = memchr::memchr(b'\n', bytes);
        Self {
            entries: Some(entries),
            is_stale,
            torn: !bytes.ends_with(b"\n"),
            has_title_line: bytes.starts_with(br#"{"type":"title""#)
                && first_end == Some(TITLE_BYTES - 1),
            failed: false,
        }
    }
}

impl Session {
    /// Writes what is not in the file yet.
    pub(crate) fn save(&mut self) {
        match self.written.entries {
            Some(_) if !self.written.is_stale => self.write(Self::write_rest),
            _ => self.write(Self::write_whole),
        }
    }

    /// Writes the file anew, with whatever has been amended or taken out.
    pub(crate) fn rewrite(&mut self) {
        if self.written.entries.is_some() || self.has_answer() {
            self.write(Self::write_whole);
        }
    }

    pub(super) fn save_title(&mut self) {
        if !self.written.has_title_line || self.written.is_stale {
            return self.rewrite();
        }
        self.write(|session, path| {
            let mut file = OpenOptions::new().write(true).open(path)?;
            file.write_all(session.title_line().as_bytes())?;
            session.write_rest(path)
        });
    }

    /// The first failure is reported, and ends the writing.
    fn write(&mut self, how: impl FnOnce(&mut Self, &Path) -> io::Result<()>) {
        let Some(path) = self.file.clone().filter(|_| !self.written.failed) else {
            return;
        };
        match how(self, &path).and_then(|()| self.uses.save()) {
            Ok(()) => (self.written.entries, self.written.torn) = (Some(self.entries.len()), false),
            Err(error) => {
                self.written.failed = true;
                say(&format!(
                    "fake-omp: cannot save the session to {}: {error}; free some space or set \
                     FAKE_OMP_HOME",
                    path.display()
                ));
            }
        }
    }

    fn write_whole(&mut self, path: &Path) -> io::Result<()> {
        os::create_private_folder(path.parent().unwrap_or(path))?;
        let header = json::to_string(&self.header);
        let text = format!("{}{header}\n{}", self.title_line(), self.lines(0)?);
        let saved = self.written.entries;
        match saved.and_then(|_| dunce::canonicalize(path).ok()) {
            Some(target) => file::replace(&target, text.as_bytes(), Mode::Readable)?,
            // There is nothing to lose yet, and waiting for the disk would outlast a whole turn.
            None => fs::write(path, text)?,
        }
        (self.written.has_title_line, self.written.is_stale) = (true, false);
        Ok(())
    }

    fn write_rest(&mut self, path: &Path) -> io::Result<()> {
        let rest = self.lines(self.written.entries.unwrap_or(0))?;
        let line_end = if self.written.torn { "\n" } else { "" };
        let mut file = OpenOptions::new().append(true).open(path)?;
        file.write_all(format!("{line_end}{rest}").as_bytes())
    }

    /// The entries from this one on, as the file has them.
    fn lines(&self, from: usize) -> io::Result<String> {
        let mut lines = String::new();
        for entry in &self.entries[from..] {
            let without_images = blobs::stored(&self.blobs, entry)?;
            lines += &as_stored(without_images.as_ref().unwrap_or(entry));
            lines.push('\n');
        }
        Ok(lines)
    }

    fn title_line(&self) -> String {
        let mut line = self.title.clone();
        let mut title = String::from(line["title"].as_str().unwrap_or_default());
        title.truncate(title.floor_char_boundary(TITLE_BYTES));
        line.set("pad", "");
        let room = loop {
            line.set("title", &title);
            match (TITLE_BYTES - 1).checked_sub(json::to_string(&line).len()) {
                None if title.pop().is_some() => {}
                room => break room.unwrap_or(0),
            }
        };
        line.set("pad", " ".repeat(room));
        json::to_string(&line) + "\n"
    }
}

fn as_stored(entry: &TranscriptEntry) -> Cow<'_, str> {
    let line = entry.line();
    if line.len() <= MAX_TEXT_UNITS && !line.contains(r#""type":"reasoning""#) {
        return line.into();
    }
    let mut entry: Json = entry.parse().unwrap_or_default();
    // The payload holds each thought's signature too, and omp stores it once.
    if let Some(message) = entry.get_mut("message")
        && !message["providerPayload"].is_undefined()
        && let Some(Json::Array(blocks)) = message.get_mut("content")
    {
        for block in blocks {
            if let Json::Object(block) = block {
                block.remove("thinkingSignature");
            }
        }
    }
    shortened(entry).to_string().into()
}

fn shortened(value: Json) -> Json {
    // A provider would refuse a signed block that has changed.
    let is_signed = |block: &Object| {
        let signatures = ["thinkingSignature", "textSignature", "encrypted_content"].iter();
        signatures
            .filter_map(|&key| block[key].as_str())
            .any(|it| !it.is_empty())
    };
    match value {
        Json::String(text) if text.encode_utf16().nth(MAX_TEXT_UNITS).is_some() => {
            let mut units = CUT.len();
            let fits = |c: &char| {
                units += c.len_utf16();
                units <= MAX_TEXT_UNITS
            };
            (text.chars().take_while(fits).collect::<String>() + CUT).into()
        }
        Json::Array(items) => items.into_iter().map(shortened).collect(),
        Json::Object(fields) if !is_signed(&fields) && fields["type"] != "image" => {
            let fields = fields.iter().map(|(key, it)| (key, shortened(it.clone())));
            Json::Object(fields.collect())
        }
        other => other,
    }
}
