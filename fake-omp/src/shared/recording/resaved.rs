//! Undoes what saving and pasting do to a stream. Bad UTF-8 stays, for it may be the bug.

use std::io::{self, Read};

use ompkit_protocol::json;
use serde::de::IgnoredAny;

use super::{frame_type, lines};

pub(super) fn has_byte_order_mark(file: &[u8]) -> bool {
    encoding_rs::Encoding::for_bom(file).is_some()
}

/// UTF-8 with no mark, from that or from UTF-16 with one.
pub(crate) fn decoded(file: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(file)
}

/// What an editor, PowerShell or git was given: UTF-8 with no mark, and LF if every line has CRLF.
pub(super) fn before_saving(file: &[u8]) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(file.len());
    decoded(file).read_to_end(&mut bytes)?;
    let rows = || lines(&bytes).map(|line| &bytes[line]);
    if rows().any(|row| row.ends_with(b"\n") && !row.ends_with(b"\r\n")) {
        return Ok(bytes);
    }
    let pieces = rows().flat_map(|row| match row.strip_suffix(b"\r\n") {
        Some(row) => [row, b"\n"],
        None => [row, b""],
    });
    Ok(pieces.collect::<Vec<_>>().concat())
}

/// The stream in a Markdown fence or between blank lines. A blank line inside it stays, since a
/// plugin can print one.
pub(super) fn before_pasting(text: &[u8]) -> Vec<u8> {
    let all: Vec<&[u8]> = lines(text).map(|line| &text[line]).collect();
    let is_fence = |row: &&[u8]| row.trim_ascii_start().starts_with(b"```");
    let has_text = |row: &&[u8]| !row.trim_ascii().is_empty();
    let first_frame = all.iter().position(|row| frame_type(row).is_some());
    let mut rows = &all[..];
    if let Some(opening) = rows[..first_frame.unwrap_or(0)].iter().rposition(is_fence) {
        rows = rows[opening + 1..]
            .split(is_fence)
            .next()
            .unwrap_or_default();
    }
    rows = &rows[..rows.iter().rposition(has_text).map_or(0, |last| last + 1)];
    rows = &rows[rows.iter().position(has_text).unwrap_or(0)..];
    let mut stream = rows.concat();
    // omp ends every whole frame, and a reader of RPC mode would wait for the end of this one.
    let is_whole = |row: &&[u8]| json::parse::<IgnoredAny>(row).is_ok();
    if !stream.ends_with(b"\n") && rows.last().is_some_and(is_whole) {
        stream.push(b'\n');
    }
    stream
}

/// What stands before the first frame, if the frames have a prefix each, as in a log. A plugin's
/// noise stands before a few, and a copy may begin after the first prefix.
pub(super) fn log_prefix(text: &[u8]) -> Option<String> {
    const SHOWN_CHARS: usize = 60;
    let before_frames = lines(text).filter_map(|line| before_frame(&text[line]));
    let (bare, prefixes): (Vec<_>, Vec<_>) =
        before_frames.partition(|before| before.trim_ascii().is_empty());
    (bare.len() <= 1 && prefixes.len() >= 2).then(|| {
        let first = String::from_utf8_lossy(prefixes[0]);
        first.chars().take(SHOWN_CHARS).collect()
    })
}

/// What stands before the frame on a line, if it has one. A prefix may have a few braces of its own.
fn before_frame(line: &[u8]) -> Option<&[u8]> {
    let mut braces = memchr::memchr_iter(b'{', line).take(4);
    let start = braces.find(|&at| frame_type(&line[at..]).is_some())?;
    Some(&line[..start])
}
