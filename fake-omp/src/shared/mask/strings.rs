//! Finds the strings of a JSON line where they stand, so that they can be changed in place. It
//! takes any bytes: a line may be cut, and hold bad UTF-8 or lone surrogates.

use std::collections::HashMap;
use std::ops::Range;

/// Keys below this depth are not reported.
const MAX_PATH: usize = 32;

/// A string, and the keys that lead to it. Arrays add nothing to the path.
pub struct Located<'a> {
    /// Between the quotes.
    pub place: Range<usize>,
    /// For a key, the path of the object that has it.
    pub(crate) path: Vec<&'a [u8]>,
    pub is_key: bool,
    /// The innermost object or array around it. One that is not closed ends with the line.
    pub(crate) object: Range<usize>,
}

impl Located<'_> {
    /// The key whose value this is; empty for a key.
    pub(crate) fn key(&self) -> &[u8] {
        match self.path.last() {
            Some(key) if !self.is_key => key,
            _ => b"",
        }
    }
}

pub fn locate(line: &[u8]) -> Vec<Located<'_>> {
    let (mut found, mut path) = (Vec::new(), Vec::<&[u8]>::new());
    // For each open bracket: whether it is an object's, the length of the path outside it, and its place.
    let mut open = Vec::new();
    let mut ends = HashMap::new();
    let (mut at, mut is_key) = (0, false);
    while let Some(&byte) = line.get(at) {
        at += 1;
        match byte {
            b'{' | b'[' => {
                is_key = byte == b'{';
                open.push((is_key, path.len(), at));
            }
            b'}' | b']' => {
                let (_, outside, start) = open.pop().unwrap_or_default();
                path.truncate(outside);
                ends.insert(start, at);
            }
            b',' => {
                let (is_object, outside, _) = open.last().copied().unwrap_or_default();
                is_key = is_object;
                path.truncate(outside);
            }
            b':' => is_key = false,
            b'"' => {
                let place = at..closing_quote(line, at);
                at = place.end + 1;
                let text = &line[place.clone()];
                found.push(Located {
                    place,
                    path: path[..path.len().min(MAX_PATH)].to_vec(),
                    is_key,
                    object: open.last().map_or(at, |&(_, _, start)| start)..line.len(),
                });
                if is_key {
                    path.push(text);
                }
            }
            _ => {}
        }
    }
    for Located { object, .. } in &mut found {
        object.end = ends.get(&object.start).copied().unwrap_or(object.end);
    }
    found
}

fn closing_quote(line: &[u8], mut at: usize) -> usize {
    while let Some(found) = line
        .get(at..)
        .and_then(|rest| memchr::memchr2(b'"', b'\\', rest))
    {
        if line[at + found] == b'"' {
            return at + found;
        }
        at += found + 2;
    }
    line.len()
}

/// The escape at the start of `raw`: its length, and the character if it is a whole one.
pub fn escape(raw: &[u8]) -> (usize, Option<char>) {
    let unit = |at: usize| {
        let digits = raw.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    if let Some(first) = unit(0) {
        let decoded = char::decode_utf16([first, unit(6).unwrap_or(0)]).next();
        let decoded = decoded.and_then(Result::ok);
        return (decoded.map_or(1, char::len_utf16) * 6, decoded);
    }
    match raw
        .get(1)
        .and_then(|byte| br#""\/bfnrt"#.iter().position(|each| each == byte))
    {
        Some(at) => (2, Some(char::from(b"\"\\/\x08\x0c\n\r\t"[at]))),
        None => (1, None),
    }
}

/// A string with its escapes undone, which knows where each byte came from.
pub(super) struct Unescaped {
    pub(super) text: Vec<u8>,
    /// In order, and without gaps in the text.
    pub(super) sources: Vec<SourcePiece>,
}

/// One escape, or a run of bytes without any.
pub(super) struct SourcePiece {
    pub(super) text: Range<usize>,
    pub(super) stream: Range<usize>,
    pub(super) is_escape: bool,
}

impl SourcePiece {
    /// The bytes of the stream for its share of a part of the text. An escape is never divided.
    pub(super) fn in_stream(&self, part: Range<usize>) -> Range<usize> {
        if self.is_escape {
            return self.stream.clone();
        }
        let before = part.start.saturating_sub(self.text.start);
        let after = self.text.end.saturating_sub(part.end);
        self.stream.start + before..self.stream.end - after
    }
}

impl Unescaped {
    /// `raw` is the inside of a JSON string, and stands at `start` in the stream.
    pub(super) fn new(mut raw: &[u8], mut start: usize) -> Self {
        let mut unescaped = Self::plain(b"", start);
        while let Some(backslash) = memchr::memchr(b'\\', raw) {
            unescaped.add(&raw[..backslash], start..start + backslash, false);
            let (length, decoded) = escape(&raw[backslash..]);
            let end = backslash + length;
            let mut buffer = [0; 4];
            let decoded = decoded.unwrap_or('\u{fffd}').encode_utf8(&mut buffer);
            unescaped.add(decoded.as_bytes(), start + backslash..start + end, true);
            (raw, start) = (&raw[end..], start + end);
        }
        unescaped.add(raw, start..start + raw.len(), false);
        unescaped
    }

    /// Text that had no escapes to undo.
    pub(super) fn plain(text: &[u8], start: usize) -> Self {
        let mut plain = Self {
            text: Vec::new(),
            sources: Vec::new(),
        };
        plain.add(text, start..start + text.len(), false);
        plain
    }

    fn add(&mut self, bytes: &[u8], stream: Range<usize>, is_escape: bool) {
        if !bytes.is_empty() {
            let text = self.text.len()..self.text.len() + bytes.len();
            self.text.extend(bytes);
            self.sources.push(SourcePiece {
                text,
                stream,
                is_escape,
            });
        }
    }
}
