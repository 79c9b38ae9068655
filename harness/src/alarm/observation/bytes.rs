//! Raw bytes as frames. Nothing is mended: what a parser would pass over is spelt out or noted.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::masks::STDERR;

/// The frames in some bytes.
#[derive(Debug, Default)]
pub(crate) struct Read {
    pub(crate) frames: Vec<Value>,
    /// The ways in which the frames were not compact JSON lines.
    pub(crate) oddities: BTreeSet<&'static str>,
}

impl From<Vec<Value>> for Read {
    fn from(frames: Vec<Value>) -> Self {
        let oddities = BTreeSet::new();
        Self { frames, oddities }
    }
}

/// Each line that is a JSON object is a frame, and so is each run of other lines, as one string.
pub(crate) fn read(bytes: &[u8]) -> Read {
    let mut read = Read::default();
    for line in bytes.split_inclusive(|&byte| byte == b'\n') {
        let line = spell_bad_bytes(line);
        match (object(&line, &mut read.oddities), read.frames.last_mut()) {
            (Some(frame), _) => read.frames.push(frame),
            (None, Some(Value::String(text))) => *text += &line,
            (None, _) => read.frames.push(line.into()),
        }
    }
    read
}

/// All of stderr as one frame, if anything is left of it.
pub(crate) fn read_stderr(stderr: &str) -> Read {
    static LEFT_OUT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(STDERR.0).expect("it is a pattern"));
    let kept = LEFT_OUT.replace_all(stderr, "");
    (!kept.is_empty())
        .then(|| kept.into())
        .into_iter()
        .collect::<Vec<_>>()
        .into()
}

fn spell_bad_bytes(line: &[u8]) -> String {
    let mut text = String::with_capacity(line.len());
    for chunk in line.utf8_chunks() {
        text += chunk.valid();
        for byte in chunk.invalid() {
            let _ = write!(text, "«byte {byte:02x}»");
        }
    }
    text
}

fn object(line: &str, oddities: &mut BTreeSet<&'static str>) -> Option<Value> {
    if !line.trim_start().starts_with('{') {
        return None;
    }
    let body = line.trim_end_matches(['\r', '\n']);
    let scan = Scan::of(body);
    let frame: Value = serde_json::from_str(&scan.json).ok()?;
    let found = [
        (line.ends_with("\r\n"), "CRLF"),
        (!line.ends_with('\n'), "no last line feed"),
        (scan.spaces, "spaces between tokens"),
        (scan.needless_escapes, "escapes for plain characters"),
        (scan.keys > count_keys(&frame), "a key twice in one object"),
    ];
    oddities.extend(found.iter().filter(|odd| odd.0).map(|odd| odd.1));
    Some(frame)
}

/// What only the text of a JSON value shows.
#[derive(Default)]
struct Scan {
    /// The text with each lone surrogate spelt out, since serde_json refuses those.
    json: String,
    spaces: bool,
    needless_escapes: bool,
    keys: usize,
}

impl Scan {
    fn of(text: &str) -> Self {
        let (mut scan, bytes) = (Self::default(), text.as_bytes());
        let (mut at, mut copied, mut in_string) = (0, 0, false);
        while let Some(&byte) = bytes.get(at) {
            let mut width = 1;
            match (in_string, byte) {
                (_, b'"') => in_string = !in_string,
                (false, b':') => scan.keys += 1,
                (false, b' ' | b'\t' | b'\r') => scan.spaces = true,
                (true, b'\\') => match (code_unit(text, at), code_unit(text, at + 6)) {
                    (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => {
                        (scan.needless_escapes, width) = (true, 12);
                    }
                    (Some(lone @ 0xd800..=0xdfff), _) => {
                        let _ = write!(scan.json, "{}«lone {lone:x}»", &text[copied..at]);
                        (copied, width) = (at + 6, 6);
                    }
                    (unit, _) => {
                        scan.needless_escapes |= unit.is_some_and(|unit| unit >= 0x20)
                            || bytes.get(at + 1) == Some(&b'/');
                        width = 2;
                    }
                },
                _ => {}
            }
            at += width;
        }
        scan.json += &text[copied..];
        scan
    }
}

/// The value of the `\uXXXX` escape at `at`, if there is one.
fn code_unit(text: &str, at: usize) -> Option<u16> {
    u16::from_str_radix(text.get(at..at + 6)?.strip_prefix(r"\u")?, 16).ok()
}

fn count_keys(value: &Value) -> usize {
    match value {
        Value::Object(fields) => fields.len() + fields.values().map(count_keys).sum::<usize>(),
        Value::Array(items) => items.iter().map(count_keys).sum(),
        _ => 0,
    }
}
