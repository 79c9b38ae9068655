//! Tells the text that a scenario or a client put in from omp's own wording, and shortens both.

use std::collections::BTreeSet;

use serde_json::Value;

use super::marks::{self, GIVEN_CLOSE, GIVEN_OPEN};

/// A longer text is stored as its beginning, its size and a hash.
const MAX_TEXT_BYTES: usize = 200;

/// A longer one is not kept beside its hash. No sentence of omp's is so long.
const MAX_KEPT_BYTES: usize = 32 << 10;

/// How much of a long text is kept to read.
const HEAD_CHARS: usize = 48;

/// Keys of a scenario or a command whose values steer a run, and are no text in it.
const STEERING: &[&str] = &[
    "agent",
    "code",
    "cut",
    "driver",
    "expect",
    "finish",
    "flags",
    "hold",
    "id",
    "level",
    "mode",
    "op",
    "resume",
    "settings",
    "shows",
    "signal",
    "source",
    "streamingBehavior",
    "type",
    "when",
];

#[derive(Debug, Clone, Default)]
pub(super) struct Given {
    texts: BTreeSet<String>,
    /// Those of them that omp quotes within its own sentences. A call's arguments are left out,
    /// since such words as `true` come there by chance.
    quoted: BTreeSet<String>,
}

impl Given {
    /// Takes each text in a scenario or a command. A list of deltas also counts as one text.
    pub(super) fn learn(&mut self, value: &Value, quoted: bool) {
        match value {
            Value::String(text) => {
                self.quoted.extend(quoted.then(|| text.clone()));
                self.texts.insert(text.clone());
            }
            Value::Array(items) => {
                let joined: Option<String> = items.iter().map(Value::as_str).collect();
                self.learn(&joined.into(), quoted);
                items.iter().for_each(|item| self.learn(item, quoted));
            }
            Value::Object(fields) => {
                for (name, value) in fields {
                    match name.as_str() {
                        name if STEERING.contains(&name) => {}
                        "args" | "name" => self.learn(value, value.is_array()),
                        // What a child yields.
                        "data" => self.learn(value, true),
                        _ => self.learn(value, quoted),
                    }
                }
            }
            _ => {}
        }
    }

    /// Only those texts that could not stand in omp's system prompt by chance.
    pub(super) fn sentences(&self) -> Self {
        let is_sentence = |text: &&String| text.split_whitespace().nth(3).is_some();
        Self {
            texts: self.texts.iter().filter(is_sentence).cloned().collect(),
            quoted: self.quoted.iter().filter(is_sentence).cloned().collect(),
        }
    }

    /// `text` with what was given marked, and shortened if it is long.
    pub(super) fn mark(&self, text: &str) -> String {
        // Any change to a single word is breaking, so it needs no mark.
        if !marks::has_words(text) {
            return shorten(text);
        }
        if self.texts.iter().any(|given| given.contains(text)) {
            return format!("{GIVEN_OPEN}{}{GIVEN_CLOSE}", shorten(text));
        }
        let mut marked = String::new();
        let mut copied = 0;
        for (start, piece) in self.pieces_in(text) {
            if start >= copied {
                marked += &text[copied..start];
                marked += &format!("{GIVEN_OPEN}{}{GIVEN_CLOSE}", shorten(piece));
                copied = start + piece.len();
            }
        }
        marked += &text[copied..];
        if marked.len() <= MAX_TEXT_BYTES {
            return marked;
        }
        let pieces = marks::given_pieces(&marked).collect::<BTreeSet<_>>();
        let pieces = pieces
            .iter()
            .map(|piece| format!(" {GIVEN_OPEN}{piece}{GIVEN_CLOSE}"));
        digest(text) + &pieces.collect::<String>()
    }

    /// Where given texts stand as whole words: in order, and the longest first at one place.
    fn pieces_in<'a>(&'a self, text: &'a str) -> Vec<(usize, &'a str)> {
        let in_word = |c: Option<char>| c.is_some_and(char::is_alphanumeric);
        let telling = |piece: &&str| piece.len() > 1 && piece.contains(char::is_alphanumeric);
        let pieces = self.quoted.iter().map(|given| given.trim()).filter(telling);
        let mut found: Vec<_> = pieces.flat_map(|piece| text.match_indices(piece)).collect();
        found.retain(|&(start, piece)| {
            !in_word(text[..start].chars().next_back())
                && !in_word(text[start + piece.len()..].chars().next())
        });
        found.sort_by_key(|&(start, piece)| (start, std::cmp::Reverse(piece.len())));
        found
    }
}

fn shorten(text: &str) -> String {
    if text.len() > MAX_TEXT_BYTES {
        digest(text)
    } else {
        text.into()
    }
}

fn digest(text: &str) -> String {
    let head: String = marks::without_numbers(text)
        .chars()
        .take(HEAD_CHARS)
        .collect();
    format!("{head}…«{}»", digest_mark(text))
}

/// The numbers of ids are left out of the hash, since a new id before them would shift them.
fn digest_mark(text: &str) -> String {
    let text = marks::without_numbers(text);
    format!("{} bytes, hash {:08x}", text.len(), marks::hash(&text))
}

/// The mark under which `text` is worth keeping whole, if it is stored in short.
pub(super) fn kept_under(text: &str) -> Option<String> {
    let is_kept = text.len() > MAX_TEXT_BYTES && text.len() <= MAX_KEPT_BYTES;
    is_kept.then(|| digest_mark(text))
}
