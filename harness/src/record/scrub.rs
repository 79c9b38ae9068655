//! Masks the secrets of one stream as it passes.
//!
//! A mask has the length of what it hides, so chunk boundaries and sizes stay true. Bytes are held
//! back only while they may yet turn out to be part of a secret: an unfinished frame, or text that
//! ends like the start of one. The result does not depend on how the stream was chunked.

#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use fake_omp::recording::chunked::{self, Piece};
use serde::de::IgnoredAny;

use super::held::{End, Held, Tail};
use super::prose;
use super::secrets::Secrets;
use super::strings::{self, Unescaped};

/// Past this much held back for a delta that does not come, the doubtful end is masked and saved.
const MAX_HELD_BYTES: usize = 8 << 20;

pub(super) struct Scrubber {
    held: Held,
    /// Whether a `{` may begin a JSON frame.
    has_frames: bool,
    mask_prose: bool,
    /// How much has been scanned, and how much has been searched for a line feed.
    scanned: usize,
    searched: usize,
    plain: Tail,
    /// By the subagent that writes it, and the block's index.
    deltas: HashMap<(Vec<u8>, Vec<u8>), Tail>,
    /// The `rpc_chunk` lines of an unfinished frame, and where each begins.
    pieces: Vec<(usize, Piece)>,
}

impl Scrubber {
    pub(super) fn new(secrets: Arc<Secrets>, has_frames: bool, mask_prose: bool) -> Self {
        Self {
            held: Held {
                secrets,
                bytes: Vec::new(),
                start: 0,
                removed: BTreeSet::new(),
            },
            has_frames,
            mask_prose,
            scanned: 0,
            searched: 0,
            plain: Tail::default(),
            deltas: HashMap::new(),
            pieces: Vec::new(),
        }
    }

    /// Takes the next bytes, and gives those that are now safe to save.
    pub(super) fn push(&mut self, chunk: &[u8]) -> Vec<u8> {
        self.held.bytes.extend(chunk);
        let end = self.held.end();
        while let Some(found) = memchr::memchr(b'\n', self.held.at(self.searched..end)) {
            self.searched += found + 1;
            self.line(self.searched, true);
        }
        self.searched = end;
        if !self.mask_prose {
            self.text(end);
        }
        let mut safe = self.scanned;
        if let Some(from) = self.deltas.values().filter_map(Tail::holds_from).min() {
            if safe - from.max(self.held.start) > MAX_HELD_BYTES {
                (self.deltas.values()).for_each(|tail| self.held.close(tail, End::Snapshot));
            } else {
                // Whole lines only, so that a kill leaves no line that omp did not cut.
                let line = memchr::memrchr(b'\n', self.held.at(0..from));
                safe = self.held.start + line.map_or(0, |at| at + 1);
            }
        }
        let others = [
            self.plain.holds_from(),
            self.pieces.first().map(|piece| piece.0),
        ];
        let safe = others.into_iter().flatten().fold(safe, usize::min);
        self.release(safe)
    }

    /// Gives all the rest, at the end of the stream.
    pub(super) fn finish(&mut self) -> Vec<u8> {
        self.line(self.held.end(), false);
        self.join_pieces();
        let deltas = self.deltas.drain().map(|(_, tail)| (tail, End::Snapshot));
        for (tail, end) in deltas.chain([(std::mem::take(&mut self.plain), End::Closed)]) {
            self.held.close(&tail, end);
        }
        self.release(self.held.end())
    }

    /// All of a stream at once.
    pub(super) fn whole(&mut self, bytes: &[u8]) -> Vec<u8> {
        [self.push(bytes), self.finish()].concat()
    }

    /// What has been masked since the last call.
    pub(super) fn take_removed(&mut self) -> BTreeSet<String> {
        std::mem::take(&mut self.held.removed)
    }

    fn release(&mut self, end: usize) -> Vec<u8> {
        let count = end.saturating_sub(self.held.start);
        self.held.start += count;
        self.held.bytes.drain(..count).collect()
    }

    /// Scans up to `end`, or up to a frame that begins before it.
    fn text(&mut self, end: usize) {
        let rest = self.held.at(self.scanned..end);
        let brace = memchr::memchr(b'{', rest).filter(|_| self.has_frames);
        let place = self.scanned..brace.map_or(end, |at| self.scanned + at);
        self.scanned = place.end;
        if !place.is_empty() {
            let text = Unescaped::plain(self.held.at(place.clone()), place.start);
            self.plain = self.held.scan(&self.plain, &text, End::Open);
            if self.mask_prose {
                prose::mask(self.held.at(place));
            }
        }
    }

    /// Scans the rest of the line that stops at `end`.
    fn line(&mut self, end: usize, is_whole: bool) {
        self.text(end);
        let place = std::mem::replace(&mut self.scanned, end)..end;
        if place.is_empty() {
            return;
        }
        let line = self.held.at(place.clone()).to_vec();
        let is_json = serde_json::from_slice::<IgnoredAny>(&line).map_err(|error| error.is_eof());
        if is_json.is_ok() {
            self.held
                .close(&std::mem::take(&mut self.plain), End::Closed);
        } else {
            let text = Unescaped::plain(&line, place.start);
            self.plain = self.held.scan(&self.plain, &text, End::Open);
        }
        if let Some(piece) = Piece::parse(&line) {
            let last = piece.last;
            self.pieces.push((place.start, piece));
            if last {
                self.join_pieces();
            }
            return;
        }
        self.join_pieces();
        self.frame(&line, place.start);
        match is_json {
            _ if !self.mask_prose => {}
            Ok(_) => prose::mask_frame(self.held.at(place)),
            Err(is_cut) if is_cut && !is_whole => prose::mask_frame(self.held.at(place)),
            Err(_) => prose::mask(self.held.at(place)),
        }
    }

    fn frame(&mut self, line: &[u8], start: usize) {
        let found = strings::locate(line);
        let text = |string: &strings::Located| &line[string.place.clone()];
        let values = |key: &'static [u8], depth: usize| {
            let near =
                move |each: &&strings::Located| each.key() == key && each.path.len() <= depth;
            found.iter().filter(near).map(text)
        };
        // A subagent's events come wrapped, as `payload: {id, event}`.
        let is = |kinds: &[&[u8]]| values(b"type", 4).any(|kind| kinds.contains(&kind));
        let owner = found
            .iter()
            .find(|each| !each.is_key && each.path == [&b"payload"[..], b"id"]);
        let block = (
            owner.map(text).unwrap_or_default().to_vec(),
            block_index(line),
        );
        let is_snapshot = is(&[
            b"message_start",
            b"message_update",
            b"tool_execution_update",
        ]);
        for string in &found {
            // A password such as `session` must not turn the frames into ones that omp never sent.
            if prose::is_vocabulary(string, text(string)) {
                continue;
            }
            let next = Unescaped::new(text(string), start + string.place.start);
            if string.key() == b"delta" {
                let tail = self.deltas.entry(block.clone()).or_default();
                *tail = self.held.scan(tail, &next, End::Open);
            } else {
                let grows = is_snapshot && !prose::is_structure(string, text(string));
                let is_cut = string.place.end == line.len();
                let end = if grows || is_cut {
                    End::Snapshot
                } else {
                    End::Closed
                };
                self.held.scan(&Tail::default(), &next, end);
            }
        }
        let block_ends = is(&[b"text_end", b"thinking_end", b"toolcall_end"]);
        let message_ends = is(&[b"message_end", b"agent_end"]);
        let ends = |key: &(Vec<u8>, Vec<u8>), _: &mut Tail| {
            message_ends && key.0 == block.0 || block_ends && *key == block
        };
        for (_, tail) in self.deltas.extract_if(ends) {
            self.held.close(&tail, End::Closed);
        }
    }

    /// Scrubs the frame inside a run of `rpc_chunk` lines, and puts it back in their base64.
    fn join_pieces(&mut self) {
        if self.pieces.is_empty() {
            return;
        }
        let frame: Vec<&[u8]> = self.pieces.iter().map(|each| &each.1.bytes[..]).collect();
        let mut inner = Self::new(Arc::clone(&self.held.secrets), true, self.mask_prose);
        let clean = inner.whole(&frame.concat());
        self.held.removed.extend(inner.take_removed());
        let mut rest = &clean[..];
        for (start, piece) in self.pieces.drain(..) {
            let share;
            (share, rest) = rest.split_at(piece.bytes.len());
            let place = start + piece.place.start..start + piece.place.end;
            (self.held.at(place)).copy_from_slice(chunked::encode(share).as_bytes());
        }
    }
}

/// The digits of a frame's `contentIndex`.
fn block_index(line: &[u8]) -> Vec<u8> {
    const KEY: &[u8] = b"\"contentIndex\":";
    let after = memchr::memmem::find(line, KEY).map_or(line.len(), |at| at + KEY.len());
    let digits = line[after..].trim_ascii_start().iter().copied();
    digits.take_while(u8::is_ascii_digit).collect()
}

/// For fuzzing: scrubbing any bytes keeps their length, and does not depend on the chunks.
pub fn fuzz(input: &[u8]) {
    static SECRETS: std::sync::LazyLock<Arc<Secrets>> = std::sync::LazyLock::new(|| {
        let environment = [("API_KEY", "Zq81-hunter-Wv7Kp"), ("HOME", "/home/tester")];
        let environment = environment.map(|(name, value)| (name.into(), value.into()));
        Arc::new(Secrets::new(environment))
    });
    for mask_prose in [false, true] {
        let scrubber = || Scrubber::new(Arc::clone(&SECRETS), true, mask_prose);
        let (whole, mut parts) = (scrubber().whole(input), scrubber());
        let chunks = input.chunks(1 + input.len() % 7);
        let mut pieced: Vec<u8> = chunks.flat_map(|chunk| parts.push(chunk)).collect();
        pieced.extend(parts.finish());
        assert_eq!(whole.len(), input.len());
        assert_eq!(
            whole.escape_ascii().to_string(),
            pieced.escape_ascii().to_string()
        );
    }
}
