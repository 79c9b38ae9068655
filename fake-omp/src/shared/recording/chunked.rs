//! `rpc_chunk` lines, in which RPC protocol 2 sends a frame of more than 1 MiB as base64.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

/// One line's share of a frame.
pub struct Piece {
    pub(crate) chunk_id: String,
    pub(crate) first: bool,
    pub last: bool,
    pub bytes: Vec<u8>,
    /// Where the base64 stands in the line.
    pub place: Range<usize>,
}

impl Piece {
    pub fn parse(line: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Line<'a> {
            r#type: &'a str,
            chunk_id: String,
            index: u64,
            count: u64,
            data: &'a str,
        }
        memchr::memmem::find(line, b"\"rpc_chunk\"")?;
        let piece: Line = serde_json::from_slice(line).ok()?;
        (piece.r#type == "rpc_chunk").then_some(Self {
            chunk_id: piece.chunk_id,
            first: piece.index == 0,
            last: piece.index.saturating_add(1) >= piece.count,
            bytes: STANDARD.decode(piece.data).ok()?,
            place: place(line, piece.data),
        })
    }
}

/// Where `part`, which was borrowed from `whole`, stands in it.
pub(crate) fn place(whole: &[u8], part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

pub fn encode(bytes: &[u8]) -> String {
    STANDARD.encode(bytes)
}

/// The lines that carry `frame` in pieces of `size` bytes, each with its line feed.
pub fn split(chunk_id: &str, frame: &[u8], size: usize) -> Vec<u8> {
    /// The fields are in omp's order.
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Line<'a> {
        r#type: &'a str,
        chunk_id: &'a str,
        index: usize,
        count: usize,
        byte_length: usize,
        data: String,
    }
    let pieces = frame.chunks(size.max(1));
    let (count, mut lines) = (pieces.len(), Vec::new());
    for (index, piece) in pieces.enumerate() {
        let line = Line {
            r#type: "rpc_chunk",
            chunk_id,
            index,
            count,
            byte_length: frame.len(),
            data: encode(piece),
        };
        serde_json::to_writer(&mut lines, &line).expect("strings and numbers are JSON");
        lines.push(b'\n');
    }
    lines
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_line_is_written_as_omp_writes_it() {
        let line = r#"{"type":"rpc_chunk","chunkId":"rpc-1","index":0,"count":1,"byteLength":2,"data":"e30="}"#;
        assert_eq!(
            super::split("rpc-1", b"{}", 9),
            format!("{line}\n").as_bytes()
        );
    }
}
