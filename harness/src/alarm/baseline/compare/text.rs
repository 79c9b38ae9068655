//! Weighs a change to a string, and shows it.

use std::collections::HashMap;
use std::ops::Range;

use fake_omp::shared::mask::Masker;
use similar::{Algorithm, DiffOp, capture_diff_slices, group_diff_ops};

use super::Wording;
use crate::alarm::observation::{Texts, marks};
use crate::alarm::report::Severity;

/// Fields that hold omp's own prose, even where that is one word.
const PROSE: [&str; 4] = ["description", "hint", "label", "note"];

/// How many words of one of omp's messages the fake must have.
const OPENING_WORDS: usize = 2;

/// How much of a changed string is shown, and how much of that comes before the change.
const SHOWN_CHARS: usize = 60;
const LEAD_CHARS: usize = 20;

/// How much of a long text's changed passages is shown, and how many words stand around each.
const CHANGED_CHARS: usize = 200;
const CONTEXT_WORDS: usize = 2;

/// Which id of one side is which id of the other. Their numbers may differ, but not their links.
#[derive(Default)]
pub(super) struct Links {
    forward: HashMap<String, String>,
    backward: HashMap<String, String>,
}

impl Links {
    /// Whether the ids in two strings, which are otherwise equal, are linked as they were.
    pub(super) fn hold(&mut self, stream: &str, old: &str, new: &str) -> bool {
        // Only a session's id is unique across runs: a model may number each run from 1.
        let scoped =
            |id: &str| format!("{} {id}", if id.starts_with("uuid") { "" } else { stream });
        marks::ids(old).zip(marks::ids(new)).all(|(old, new)| {
            let (old, new) = (&scoped(old), &scoped(new));
            let (to, from) = (self.forward.get(old), self.backward.get(new));
            if to.is_some() || from.is_some() {
                return to.is_some_and(|to| to == new);
            }
            self.forward.insert(old.into(), new.into());
            self.backward.insert(new.into(), old.into());
            true
        })
    }
}

/// A string without what the normaliser added to it for the comparison.
pub(super) fn plain(text: &str) -> String {
    if text.contains(['«', marks::GIVEN_OPEN]) {
        marks::without_numbers(&marks::without_given_marks(text))
    } else {
        text.into()
    }
}

/// Whether two strings stand for one text. After the hash of a long one stand the given texts in it,
/// which depend on all else that its check was given.
pub(super) fn are_equal(old: &str, new: &str) -> bool {
    plain(old) == plain(new) || hashed_form(old).is_some_and(|old| Some(old) == hashed_form(new))
}

/// The beginning and the hash, if `text` is a long text in short.
fn hashed_form(text: &str) -> Option<&str> {
    let (head, pieces) = text.split_once(marks::GIVEN_OPEN).unwrap_or((text, ""));
    let is_whole = pieces.is_empty() || pieces.ends_with(marks::GIVEN_CLOSE);
    (is_whole && marks::digests(head).next().is_some()).then(|| head.trim_end())
}

/// The weight of a change from `old` to `new` in a field of this name, if it counts.
pub(super) fn weigh(field: &str, old: &str, new: &str, wording: Wording) -> Option<Severity> {
    let (before, after) = (plain(old), plain(new));
    let is_prose = marks::has_words(&before) || PROSE.contains(&field);
    let lost = |piece: &str| !after.contains(&plain(piece));
    let emptied = after.trim().is_empty();
    if !is_prose || emptied || marks::is_all_given(old) || marks::given_pieces(old).any(lost) {
        return Some(Severity::Breaking);
    }
    let opening = |text: &str| {
        let words = text.split(|c: char| !c.is_alphanumeric());
        words
            .filter(|word| !word.is_empty())
            .take(OPENING_WORDS)
            .collect::<String>()
    };
    let close_enough = wording == Wording::Opening && opening(&before) == opening(&after);
    (!close_enough).then_some(Severity::Wording)
}

/// Both strings, each cut to the words that have changed. `None` if those are in a part of which one
/// side has only the hash. `texts` are those of each side.
pub(super) fn show(old: &str, new: &str, texts: [&Texts; 2]) -> Option<(String, String)> {
    let (old, new) = match (whole(old, texts[0]), whole(new, texts[1])) {
        (Some(old), Some(new)) => (plain(old), plain(new)),
        _ => {
            let (old, new) = (opening(old), opening(new));
            let (before, after) = (old.trim_end_matches('…'), new.trim_end_matches('…'));
            let agree = before.chars().zip(after.chars()).all(|(a, b)| a == b);
            return (!agree).then(|| from_first_change(&old, &new));
        }
    };
    let is_short = old.chars().count().max(new.chars().count()) <= SHOWN_CHARS;
    let words = (!is_short).then(|| changed_words(&old, &new)).flatten();
    Some(words.unwrap_or_else(|| from_first_change(&old, &new)))
}

fn whole<'a>(text: &'a str, texts: &'a Texts) -> Option<&'a str> {
    let digest = marks::digests(text).next();
    digest.map_or(Some(text), |mark| texts.get(mark).map(String::as_str))
}

/// What a text that may be stored in short has before its hash.
fn opening(text: &str) -> String {
    let end = marks::digests(text)
        .next()
        .and_then(|mark| text.find(&format!("«{mark}")));
    plain(&text[..end.unwrap_or(text.len())])
}

/// Each passage that has changed, with a few words around it. `None` for text that has no words to go by.
fn changed_words(old: &str, new: &str) -> Option<(String, String)> {
    let masker = Masker::default();
    let (old, new) = (masker.text(old), masker.text(new));
    let [old, new] = [&old, &new].map(|text| {
        let words = text.split_inclusive(char::is_whitespace);
        words.collect::<Vec<_>>()
    });
    let changes = capture_diff_slices(Algorithm::Myers, &old, &new);
    let passages = group_diff_ops(changes, CONTEXT_WORDS);
    let side = |words: &[&str], range: fn(&DiffOp) -> Range<usize>| {
        let (mut shown, mut end) = (String::new(), 0);
        for passage in &passages {
            let span = range(passage.first()?).start..range(passage.last()?).end;
            if words[span.clone()]
                .iter()
                .any(|word| word.chars().count() > SHOWN_CHARS)
            {
                return None;
            }
            shown += if span.start > end { "…" } else { "" };
            end = span.end;
            shown.extend(words[span].iter().copied());
        }
        let kept: String = shown.chars().take(CHANGED_CHARS).collect();
        let dots = if kept.len() < shown.len() || end < words.len() {
            "…"
        } else {
            ""
        };
        (!passages.is_empty()).then(|| format!("`{}{dots}`", kept.replace('\n', r"\n")))
    };
    side(&old, DiffOp::old_range).zip(side(&new, DiffOp::new_range))
}

fn from_first_change(old: &str, new: &str) -> (String, String) {
    let shared = old.chars().zip(new.chars()).take_while(|(a, b)| a == b);
    let short = old.chars().count().max(new.chars().count()) <= SHOWN_CHARS;
    let from = if short {
        0
    } else {
        shared.count().saturating_sub(LEAD_CHARS)
    };
    (cut(old, from), cut(new, from))
}

pub(super) fn cut(text: &str, from: usize) -> String {
    // Masked first, since the cut may part a secret from its name or its prefix.
    let (text, _) = Masker::default().start(text, from + SHOWN_CHARS + 1);
    let mut rest = text.chars().skip(from);
    let shown: String = rest.by_ref().take(SHOWN_CHARS).collect();
    let dots = |cut: bool| if cut { "…" } else { "" };
    let shown = shown.replace('\n', r"\n");
    format!("`{}{shown}{}`", dots(from > 0), dots(rest.next().is_some()))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    #[rstest]
    #[case::more_is_given("A…«300 bytes, hash 01» ‹one› ‹two›", true)]
    #[case::nothing_is_given("A…«300 bytes, hash 01»", true)]
    #[case::another_hash("A…«300 bytes, hash 02» ‹one›", false)]
    #[case::quoted_in_a_sentence("See ‹A…«300 bytes, hash 01»›", false)]
    fn a_long_text_is_compared_by_its_hash(#[case] new: &str, #[case] is_equal: bool) {
        let old = "A…«300 bytes, hash 01» ‹one›";
        assert_eq!(super::are_equal(old, new), is_equal);
    }
}
