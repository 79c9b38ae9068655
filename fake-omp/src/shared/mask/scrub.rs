//! Masks the secrets of one stream as it passes, following them across reads, deltas, JSON's
//! escapes and `rpc_chunk` lines.
//!
//! A mask has the length of what it hides, so chunk boundaries and sizes stay true. Bytes are held
//! back only while they may yet turn out to be part of a secret: an unfinished frame, or the rest of
//! a line in which one may have begun.

mod frame;
#[cfg(test)]
mod tests;
mod undecided;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::shared::recording::chunked::{self, Piece};
use serde::de::IgnoredAny;

use super::arguments::ArgumentsText;
use super::held::{Held, Mask, Removal};
use super::prose;
use super::scope::Scope;
use super::secrets::{self, ASSIGNED_SECRET, KnownValues};
use super::strings::{Located, Unescaped};
use super::text::TextMasker;
use super::tools::{self, StringKind};
pub(super) use frame::ScrubbedFrame;
use frame::StreamedBlock;
use undecided::UndecidedCopies;

/// Past this much held back for a frame that does not come, the doubtful end is masked and saved.
const MAX_HELD_BYTES: usize = 8 << 20;

/// Among the removals, it says that masked prose stands for what tools were given and gave.
const TOOL_TEXT: &str = "tool input and output";

/// Among the removals, it says that a star in a request to write or run may be a mask.
pub(crate) const CLIENT_TEXT: &str = "part of what a client was asked to write or run";

pub struct Scrubber {
    known: Arc<KnownValues>,
    /// Whether a `{` may begin a JSON frame.
    has_frames: bool,
    scope: Scope,
    held: Held,
    /// How much has been scanned, and how much has been searched for a line feed.
    scanned: usize,
    searched: usize,
    /// What is not in a frame.
    plain: TextMasker,
    deltas: BTreeMap<StreamedBlock, TextMasker>,
    /// The same deltas, where they are a call's arguments and tool text is masked.
    arguments: BTreeMap<StreamedBlock, ArgumentsText>,
    /// A line ended inside a frame with tool text, whose rest may follow on lines of its own.
    is_in_torn_tool_text: bool,
    undecided: UndecidedCopies,
    /// The `rpc_chunk` lines of an unfinished frame, and where each begins.
    pieces: Vec<(usize, Piece)>,
}

impl Scrubber {
    pub fn new(known: Arc<KnownValues>, has_frames: bool, scope: Scope) -> Self {
        Self {
            known,
            has_frames,
            scope,
            held: Held::default(),
            scanned: 0,
            searched: 0,
            plain: TextMasker::new(scope.masks_random(&StringKind::Other)),
            deltas: BTreeMap::new(),
            arguments: BTreeMap::new(),
            is_in_torn_tool_text: false,
            undecided: UndecidedCopies::default(),
            pieces: Vec::new(),
        }
    }

    /// Takes the next bytes, and gives those that are now safe to save.
    pub fn push(&mut self, chunk: &[u8]) -> Vec<u8> {
        self.held.push(chunk);
        let end = self.held.end();
        while let Some(found) = memchr::memchr(b'\n', self.held.at(self.searched..end)) {
            self.searched += found + 1;
            self.scan_line(self.searched, true);
        }
        self.searched = end;
        // Prose is masked by whole characters, and a read may end inside one.
        if !self.masks_plain_text() {
            self.scan_up_to_frame(end);
        }
        let holds = [
            self.frames_held_from(),
            self.plain.holds_from(&self.known),
            self.pieces.first().map(|(start, _)| *start),
        ];
        let safe = holds.into_iter().flatten().fold(self.scanned, usize::min);
        self.held.release(safe)
    }

    /// Gives all the rest, at the end of the stream.
    pub fn finish(&mut self) -> Vec<u8> {
        self.scan_line(self.held.end(), false);
        self.join_pieces();
        self.mask_all_undecided();
        self.deltas.clear();
        self.end_plain_line();
        self.held.release(self.held.end())
    }

    /// All of a stream at once.
    pub fn whole(&mut self, bytes: &[u8]) -> Vec<u8> {
        [self.push(bytes), self.finish()].concat()
    }

    /// What has been masked since the last call.
    pub fn take_removals(&mut self) -> Vec<Removal> {
        std::mem::take(&mut self.held.removals)
    }

    /// The start of the first frame that a later one must decide about. Whole lines are held, so
    /// that a kill leaves no line that omp did not cut.
    fn frames_held_from(&mut self) -> Option<usize> {
        let deltas = self.deltas.values_mut();
        let deltas = deltas.filter_map(|text| text.holds_from(&self.known));
        let from = deltas.chain(self.undecided.holds_from()).min()?;
        if self.scanned - from.max(self.held.start()) > MAX_HELD_BYTES {
            self.mask_all_undecided();
            return None;
        }
        let line_feed = memchr::memrchr(b'\n', self.held.at(0..from));
        Some(self.held.start() + line_feed.map_or(0, |at| at + 1))
    }

    fn mask_all_undecided(&mut self) {
        self.undecided.mask_all(&mut self.held);
        let masks = self
            .deltas
            .values()
            .flat_map(|text| text.if_cut(&self.known));
        self.mask(masks.collect());
    }

    fn mask(&mut self, masks: Vec<Mask>) {
        masks.into_iter().for_each(|mask| self.held.mask(mask));
    }

    /// Scans up to `end`, or up to a frame that begins before it.
    fn scan_up_to_frame(&mut self, end: usize) {
        let rest = self.held.at(self.scanned..end);
        let brace = memchr::memchr(b'{', rest).filter(|_| self.has_frames);
        let place = self.scanned..brace.map_or(end, |at| self.scanned + at);
        self.scanned = place.end;
        self.scan_plain(place.clone());
        if self.masks_plain_text() {
            prose::mask(self.held.at(place));
        }
    }

    fn scan_plain(&mut self, place: Range<usize>) {
        let part = Unescaped::plain(self.held.at(place.clone()), place.start);
        let masks = self.plain.push(part, &self.known);
        self.mask(masks);
    }

    fn end_plain_line(&mut self) {
        let masks = self.plain.end_line(&self.known);
        self.mask(masks);
    }

    /// Scans the rest of the line that stops at `end`. `is_whole` if a line feed stops it.
    fn scan_line(&mut self, end: usize, is_whole: bool) {
        self.scan_up_to_frame(end);
        let place = std::mem::replace(&mut self.scanned, end)..end;
        if place.is_empty() {
            return;
        }
        let line = self.held.at(place.clone()).to_vec();
        let parsed = serde_json::from_slice::<IgnoredAny>(&line);
        let is_frame = parsed
            .as_ref()
            .err()
            .is_none_or(|error| error.is_eof() && !is_whole);
        if parsed.is_ok() {
            self.end_plain_line();
            self.plain = TextMasker::new(self.plain.masks_random);
            self.is_in_torn_tool_text = false;
        } else {
            self.scan_plain(place.clone());
        }
        if let Some(piece) = Piece::parse(&line) {
            let is_last = piece.last;
            self.pieces.push((place.start, piece));
            if is_last {
                self.join_pieces();
            }
            return;
        }
        self.join_pieces();
        let is_rest_of_torn = self.is_in_torn_tool_text && !is_frame;
        // Even a line that is no frame may hold one, with noise around it.
        if is_frame || memchr::memmem::find(&line, b"{\"").is_some() {
            self.scan_frame(&ScrubbedFrame::new(&line, place.start));
        }
        if self.scope == Scope::Prose && is_frame {
            prose::mask_frame(self.held.at(place));
        } else if self.scope == Scope::Prose || is_rest_of_torn {
            prose::mask(self.held.at(place));
        }
    }

    fn scan_frame(&mut self, frame: &ScrubbedFrame) {
        let (block, undecided_before) = (frame.block(), self.undecided.count());
        // The strings of an array are read as the lines of one text: they may be a command's
        // arguments, or the lines of a key.
        let mut text = TextMasker::default();
        let kinds = tools::kinds(frame);
        for (index, string) in frame.strings.iter().enumerate() {
            if string.is_key {
                text = TextMasker::default();
                self.mask_number_after(string, frame);
            }
            // A password such as `session` must not turn the frames into ones that omp never sent.
            if prose::is_vocabulary(string, frame.raw(string)) {
                continue;
            }
            let part = Unescaped::new(frame.raw(string), frame.start + string.place.start);
            let masks_random = self.scope.masks_random(&kinds[index])
                && !prose::is_made_by_omp(string, frame.raw(string));
            if frame.is_delta(string) {
                let deltas = self.deltas.entry(block.clone()).or_default();
                deltas.masks_random = masks_random;
                let masks = deltas.push(part, &self.known);
                self.mask(masks);
            } else {
                text.masks_random = masks_random;
                self.scan_string(frame, index, part, &mut text);
            }
        }
        if frame.asks_client_to_act() {
            self.note_masks_for_client(frame);
        }
        if self.scope == Scope::Tools {
            self.mask_tool_text(frame, &block, &kinds);
        }
        let has_ended = |each: &StreamedBlock| {
            frame.ends_message() && each.writer == block.writer
                || frame.ends_block() && *each == block
        };
        self.arguments.retain(|each, _| !has_ended(each));
        let ended = self.deltas.extract_if(.., |each, _| has_ended(each));
        let masks = ended.flat_map(|(_, mut text)| text.end_line(&self.known));
        let masks = masks.collect();
        self.mask(masks);
        if self.undecided.count() == undecided_before {
            self.undecided.settle(frame, &mut self.held);
        }
    }

    /// Scans the `index`th string of a frame, whose content is `part`, as the next line of `text`.
    fn scan_string(
        &mut self,
        frame: &ScrubbedFrame,
        index: usize,
        part: Unescaped,
        text: &mut TextMasker,
    ) {
        let string = &frame.strings[index];
        let place = frame.in_stream(&string.place);
        let is_cut = frame.may_grow(string) || string.place.end == frame.line.len();
        let is_secret = secrets::is_secret_field(frame.name_of(index), &part.text, is_cut)
            && !self.known.spares(&part.text);
        let mut masks = text.push(part, &self.known);
        masks.extend(if is_cut {
            std::mem::take(text).if_cut(&self.known)
        } else {
            text.end_line(&self.known)
        });
        masks.extend(is_secret.then(|| Mask {
            what: ASSIGNED_SECRET.into(),
            places: vec![place.clone()],
        }));
        for mask in masks {
            if is_cut && mask.places.last().is_some_and(|last| last.end == place.end) {
                self.undecided.add(mask, string, frame);
            } else {
                self.held.mask(mask);
            }
        }
    }

    /// A secret that is a number becomes nines, since stars would not be JSON.
    fn mask_number_after(&mut self, key: &Located, frame: &ScrubbedFrame) {
        const MIN_DIGITS: usize = 4;
        if !frame.line[key.place.end..].starts_with(b"\":") {
            return;
        }
        let place = frame.digits_at(key.place.end + 2);
        let digits = &frame.line[place.clone()];
        if digits.len() >= MIN_DIGITS
            && digits.iter().any(|&digit| digit != b'9')
            && secrets::is_secret_field(frame.raw(key), digits, false)
            && !self.known.spares(digits)
        {
            let place = frame.in_stream(&place);
            self.note(ASSIGNED_SECRET, place.start);
            self.held.at(place).fill(b'9');
        }
    }

    /// Masks the tool text of a frame whose secrets are masked. Their stars stay.
    fn mask_tool_text(
        &mut self,
        frame: &ScrubbedFrame,
        block: &StreamedBlock,
        kinds: &[StringKind],
    ) {
        for (string, kind) in frame.strings.iter().zip(kinds) {
            let place = match kind {
                StringKind::Other => continue,
                StringKind::Quoted(place) => place,
                _ => &string.place,
            };
            let mut masked = frame.line[place.clone()].to_vec();
            match kind {
                StringKind::Arguments => ArgumentsText::default().mask(&mut masked),
                StringKind::ArgumentsDelta => {
                    let so_far = self.arguments.entry(block.clone()).or_default();
                    so_far.mask(&mut masked);
                }
                _ => prose::mask_escaped(&mut masked),
            }
            let saved = self.held.at(frame.in_stream(place)).iter_mut();
            let unmasked = saved.zip(masked).filter(|(saved, _)| **saved != b'*');
            unmasked.for_each(|(saved, masked)| *saved = masked);
        }
        if kinds.iter().any(|kind| *kind != StringKind::Other) {
            self.note(TOOL_TEXT, frame.start);
            self.is_in_torn_tool_text = frame
                .strings
                .iter()
                .any(|it| it.object.end >= frame.line.len())
                && frame.line.ends_with(b"\n");
        }
    }

    /// A replay tells a mask in a path by itself, and may put the caller's own folder there.
    fn note_masks_for_client(&mut self, frame: &ScrubbedFrame) {
        let is_masked = |string: &Located| {
            !prose::among(&["path", "cwd"], string.key())
                && self.held.at(frame.in_stream(&string.place)) != frame.raw(string)
        };
        if frame.strings.iter().any(is_masked) {
            self.note(CLIENT_TEXT, frame.start);
        }
    }

    fn note(&mut self, what: &'static str, at: usize) {
        let what = what.into();
        self.held.removals.push(Removal { what, at });
    }

    /// Whether what is in no frame is masked as prose.
    fn masks_plain_text(&self) -> bool {
        self.scope == Scope::Prose || self.is_in_torn_tool_text
    }

    /// Scrubs the frame inside a run of `rpc_chunk` lines, and puts it back in their base64.
    fn join_pieces(&mut self) {
        let Some(&(first_line, _)) = self.pieces.first() else {
            return;
        };
        let frame: Vec<&[u8]> = self.pieces.iter().map(|each| &each.1.bytes[..]).collect();
        let mut inner = Self::new(Arc::clone(&self.known), true, self.scope);
        let clean = inner.whole(&frame.concat());
        for Removal { what, .. } in inner.take_removals() {
            let at = first_line;
            self.held.removals.push(Removal { what, at });
        }
        let mut rest = &clean[..];
        for (start, piece) in self.pieces.drain(..) {
            let share;
            (share, rest) = rest.split_at(piece.bytes.len());
            let place = start + piece.place.start..start + piece.place.end;
            self.held
                .at(place)
                .copy_from_slice(chunked::encode(share).as_bytes());
        }
    }
}

/// For fuzzing: scrubbing any bytes keeps their length, and does not depend on the chunks.
#[cfg(any(test, feature = "fuzz"))]
pub fn fuzz(input: &[u8]) {
    for scope in [Scope::Rules, Scope::Tools, Scope::Prose] {
        let scrubber = || {
            let environment = [("API_KEY", "Zq81-hunter-Wv7Kp"), ("HOME", "/home/tester")];
            let environment = environment.map(|(name, value)| (name.into(), value.into()));
            Scrubber::new(Arc::new(KnownValues::new(environment)), true, scope)
        };
        let (whole, mut parts) = (scrubber().whole(input), scrubber());
        let chunks = input.chunks(1 + input.len() % 7);
        let mut pieced: Vec<u8> = chunks.flat_map(|chunk| parts.push(chunk)).collect();
        pieced.extend(parts.finish());
        assert_eq!((whole.len(), pieced.len()), (input.len(), input.len()));
        // Of a random string, or a key that lacks its opening marker, the first bytes may be saved
        // before it shows.
        let has_key = String::from_utf8_lossy(input)
            .to_lowercase()
            .contains("private");
        if scope != Scope::Tools && !has_key {
            assert_eq!(
                whole.escape_ascii().to_string(),
                pieced.escape_ascii().to_string()
            );
        }
    }
}
