//! Finds the strings of a JSON line where they stand, so that they can be changed in place. It
//! takes any bytes: a line may be cut, and hold bad UTF-8 or lone surrogates.

use std::ops::Range;

/// Keys below this depth are not reported.
const MAX_PATH: usize = 32;

/// A string, and the keys that lead to it. Arrays add nothing to the path.
pub(crate) struct Located<'a> {
    /// Between the quotes.
    pub(crate) place: Range<usize>,
    /// For a key, the path of the object that has it.
    pub(crate) path: Vec<&'a [u8]>,
    pub(crate) is_key: bool,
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

pub(crate) fn locate(line: &[u8]) -> Vec<Located<'_>> {
    let (mut found, mut path) = (Vec::new(), Vec::<&[u8]>::new());
    // For each open bracket: whether it is an object's, and the length of the path outside it.
    let mut open = Vec::new();
    let (mut at, mut is_key) = (0, false);
    while let Some(&byte) = line.get(at) {
        at += 1;
        match byte {
            b'{' | b'[' => {
                is_key = byte == b'{';
                open.push((is_key, path.len()));
            }
            b'}' | b']' => path.truncate(open.pop().map_or(0, |(_, outside)| outside)),
            b',' => {
                let (is_object, outside) = open.last().copied().unwrap_or_default();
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
                });
                if is_key {
                    path.push(text);
                }
            }
            _ => {}
        }
    }
    found
}

fn closing_quote(line: &[u8], mut at: usize) -> usize {
    while let Some(found) = (line.get(at..)).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if line[at + found] == b'"' {
            return at + found;
        }
        at += found + 2;
    }
    line.len()
}

/// The escape at the start of `raw`: its length, and the character if it is a whole one.
pub(crate) fn escape(raw: &[u8]) -> (usize, Option<char>) {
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
    start: usize,
    /// Each escape, in the text and in the raw bytes.
    escapes: Vec<(Range<usize>, Range<usize>)>,
}

impl Unescaped {
    /// `raw` stands at `start`.
    pub(super) fn new(raw: &[u8], start: usize) -> Self {
        let (mut text, mut escapes, mut at) = (Vec::with_capacity(raw.len()), Vec::new(), 0);
        while let Some(found) = memchr::memchr(b'\\', &raw[at..]) {
            text.extend(&raw[at..at + found]);
            at += found;
            let (length, decoded) = escape(&raw[at..]);
            let before = text.len();
            text.extend(
                decoded
                    .unwrap_or('\u{fffd}')
                    .encode_utf8(&mut [0; 4])
                    .bytes(),
            );
            escapes.push((before..text.len(), start + at..start + at + length));
            at += length;
        }
        text.extend(&raw[at..]);
        Self {
            text,
            start,
            escapes,
        }
    }

    /// Text that had no escapes to undo.
    pub(super) fn plain(text: &[u8], start: usize) -> Self {
        Self {
            text: text.to_vec(),
            start,
            escapes: Vec::new(),
        }
    }

    /// The raw bytes that a byte of the text came from.
    pub(super) fn source(&self, at: usize) -> Range<usize> {
        let earlier = self.escapes.partition_point(|(text, _)| text.start <= at);
        let raw = match self.escapes[..earlier].last() {
            Some((text, raw)) if text.contains(&at) => return raw.clone(),
            Some((text, raw)) => raw.end + at - text.end,
            None => self.start + at,
        };
        raw..raw + 1
    }
}
