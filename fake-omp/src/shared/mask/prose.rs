//! Masks all that a person or a model wrote, and keeps what a driver steers by.

use super::strings::{self, Located};
use crate::shared::argv::CommandLine;

/// Their values are words of the protocol, ids and times.
const STRUCTURE: &[&str] = &[
    "type",
    "role",
    "stopReason",
    "id",
    "toolCallId",
    "parentToolCallId",
    "toolName",
    "api",
    "provider",
    "model",
    "timestamp",
    "responseId",
    "method",
    "status",
    "customType",
    "attribution",
    "chunkId",
    "sessionId",
    "entryId",
    "streamingBehavior",
    "level",
    "reason",
    "action",
    "mimeType",
    // ACP's.
    "jsonrpc",
    "sessionUpdate",
    "kind",
    "outcome",
    "priority",
    "category",
    "currency",
    "currentValue",
    "updatedAt",
    "configId",
    "currentModeId",
    "messageId",
    "methodId",
    "modeId",
    "optionId",
    "terminalId",
];

/// Below these, a tool chooses the keys and what they mean.
const OPAQUE: &[&str] = &[
    "args",
    "arguments",
    "details",
    "extractedToolData",
    "rawInput",
    "_meta",
];

/// Their values may stay in argv.
const PLAIN_FLAGS: &[&str] = &["--mode", "--model", "--resume", "--thinking", "--max-time"];

/// A character of each size in UTF-8.
const STAND_INS: [char; 4] = ['x', 'é', 'あ', '🙂'];

const MAX_WORD_BYTES: usize = 128;
const MAX_VOCABULARY_BYTES: usize = 32;

pub(super) fn among(words: &[&str], word: &[u8]) -> bool {
    words.iter().any(|each| each.as_bytes() == word)
}

/// Where in its path the keys begin that a tool has chosen.
pub(super) fn opaque_from(string: &Located) -> Option<usize> {
    string.path.iter().position(|key| among(OPAQUE, key))
}

/// Whether it can be an id, a name or a time.
pub(super) fn is_word(text: &[u8]) -> bool {
    let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-.:/|".contains(byte);
    text.len() <= MAX_WORD_BYTES && text.iter().all(in_word)
}

pub(super) fn is_structure(string: &Located, text: &[u8]) -> bool {
    let opaque = opaque_from(string);
    let in_name = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    let is_known = match &string.path[..] {
        // The names of a tool's parameters stay.
        path if string.is_key => opaque.is_none_or(|at| at + 1 == path.len()),
        _ if opaque.is_some() => false,
        [b"command"] | [.., b"content" | b"toolCall", b"name"] => true,
        [.., b"configOptions", b"options", b"value"] | [b"params", b"value"] => true,
        _ => among(STRUCTURE, string.key()),
    };
    is_known && is_word(text) && (!string.is_key || text.iter().all(in_name))
}

/// Whether it is one of omp's own words: the name of a field, or a kind of event or message.
pub(super) fn is_vocabulary(string: &Located, text: &[u8]) -> bool {
    let is_method = string.path == [b"method"];
    let in_word =
        |&byte: &u8| byte.is_ascii_alphabetic() || byte == b'_' || is_method && byte == b'/';
    let kinds = ["type", "role", "stopReason", "sessionUpdate"];
    (string.is_key || is_method || among(&kinds, string.key()))
        && text.len() <= MAX_VOCABULARY_BYTES
        && text.iter().all(in_word)
        && opaque_from(string).is_none()
}

/// Whether it is an id, a signature or an image, which look random and are no secret.
pub(super) fn is_made_by_omp(string: &Located, text: &[u8]) -> bool {
    let key = string.key();
    is_structure(string, text)
        || key.ends_with(b"Signature")
        || among(&["encrypted_content", "sessionFile"], key)
        || matches!(
            string.path[..],
            [.., b"content" | b"images" | b"prompt", b"data"]
        )
}

/// Masks the strings of a frame, or all of `line` if it is no frame.
pub(super) fn mask_frame(line: &mut [u8]) {
    let original = line.to_vec();
    let found = strings::locate(&original);
    let top = |key: &[u8]| found.iter().find(|each| !each.is_key && each.path == [key]);
    let Some(kind) = top(b"type").or(top(b"jsonrpc")) else {
        return mask(line);
    };
    let is_response = original[kind.place.clone()] == *b"response";
    for string in &found {
        // In a `bash` command it is the user's; in a response it names the command answered.
        let is_shell = string.key() == b"command" && !is_response;
        if is_shell || !is_structure(string, &original[string.place.clone()]) {
            mask_escaped(&mut line[string.place.clone()]);
        }
    }
}

/// Masks the inside of a JSON string.
pub(super) fn mask_escaped(mut raw: &mut [u8]) {
    while let Some(found) = memchr::memchr(b'\\', raw) {
        mask(&mut raw[..found]);
        let (length, decoded) = strings::escape(&raw[found..]);
        let (escape, rest) = raw[found..].split_at_mut(length);
        match (length, decoded) {
            (6, Some(c)) if !stays(c) => escape.copy_from_slice(br"\u0078"),
            (12, _) => escape.copy_from_slice(br"\ud83d\ude42"),
            _ => {}
        }
        raw = rest;
    }
    mask(raw);
}

/// Each character becomes one of the same size, so a split inside one is still a split.
pub(super) fn mask(bytes: &mut [u8]) {
    let mut masked = Vec::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            let c = if stays(c) {
                c
            } else {
                STAND_INS[c.len_utf8() - 1]
            };
            masked.extend(c.encode_utf8(&mut [0; 4]).bytes());
        }
        masked.extend(chunk.invalid().iter().map(|_| 0xff));
    }
    bytes.copy_from_slice(&masked);
}

/// Whether a text is what `mask` or `mask_escaped` leaves. The latter keeps the short escapes.
pub(crate) fn is_masked(text: &str) -> bool {
    let is_left = |c: char| STAND_INS.contains(&c) || stays(c) || "\"\\".contains(c);
    !text.trim().is_empty() && text.chars().all(is_left)
}

/// A star stays because it marks a secret.
fn stays(c: char) -> bool {
    c.is_whitespace() || c.is_control() || c == '*'
}

/// Masks prompts and the values of most flags.
pub fn mask_args(args: &mut [String]) {
    let line = CommandLine::of_recording(args);
    for (place, word) in args.iter_mut().enumerate() {
        let is_plain = line
            .flag_at(place)
            .is_some_and(|flag| PLAIN_FLAGS.contains(&flag));
        if is_plain || word == "acp" {
            continue;
        }
        // The name of a flag stays even if it is unknown.
        let name = word.split('=').next().unwrap_or_default();
        let in_name = |c: char| c.is_ascii_alphanumeric() || c == '-';
        let is_flag = name.starts_with('-') && name.chars().all(in_name);
        let kept = if is_flag {
            word.len().min(name.len() + 1)
        } else {
            0
        };
        let mut bytes = std::mem::take(word).into_bytes();
        mask(&mut bytes[kept..]);
        *word = String::from_utf8_lossy(&bytes).into();
    }
}
