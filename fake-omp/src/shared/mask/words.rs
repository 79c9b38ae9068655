//! Masks a command, whose words are read as the lines of one text.

use super::held::{Held, Removal};
use super::scope::Scope;
use super::secrets::KnownValues;
use super::strings::Unescaped;
use super::text::TextMasker;

/// Masks the secrets in a command's words, and gives what was masked.
pub fn scrub_words(words: &mut [String], known: &KnownValues, scope: Scope) -> Vec<Removal> {
    let (mut held, mut text) = (Held::default(), TextMasker::new(scope != Scope::Rules));
    for word in words.iter() {
        let part = Unescaped::plain(word.as_bytes(), held.end());
        held.push(word.as_bytes());
        let masks = [text.push(part, known), text.end_line(known)];
        masks.into_iter().flatten().for_each(|mask| held.mask(mask));
    }
    for word in words {
        *word = whole_characters(&held.release(held.start() + word.len()));
    }
    held.removals
}

/// Where a mask has split a character, the rest of that character is masked too.
pub(super) fn whole_characters(masked: &[u8]) -> String {
    let mut text = String::with_capacity(masked.len());
    for chunk in masked.utf8_chunks() {
        text += chunk.valid();
        text.extend(chunk.invalid().iter().map(|_| '*'));
    }
    text
}
