//! Masks text for a message or a report. The home path stays: a path is there to be followed.

use std::ops::Range;
use std::sync::Arc;

use super::words::whole_characters;
use super::{KnownValues, Scope, Scrubber, scrub_words};

/// This many bytes on either side of a part are searched with it, for a secret's name or a key's markers.
const CONTEXT_BYTES: usize = 16 << 10;

/// Masks the secrets of this process's environment, and all that the rules find.
pub struct Masker(Arc<KnownValues>);

impl Default for Masker {
    fn default() -> Self {
        Self::of_command(&[])
    }
}

impl Masker {
    /// One that also knows the values of a command's secret flags.
    pub fn of_command(words: &[String]) -> Self {
        let known = KnownValues::without_home();
        known.learn_flags(words);
        Self(Arc::new(known))
    }

    /// Any text: lines, frames, or both.
    pub fn text(&self, text: &str) -> String {
        self.within(Scope::Suspects, text)
    }

    /// A whole stream, which may not be UTF-8.
    pub fn bytes(&self, stream: &[u8]) -> Vec<u8> {
        Scrubber::new(Arc::clone(&self.0), true, Scope::Suspects).whole(stream)
    }

    /// A part of a text that may be too long to search whole.
    pub fn part(&self, text: &str, part: Range<usize>) -> String {
        let earliest = text.floor_char_boundary(part.start.saturating_sub(CONTEXT_BYTES));
        let end = text.floor_char_boundary(part.end.saturating_add(CONTEXT_BYTES));
        let masked = self.text(&text[earliest..end]);
        masked[part.start - earliest..part.end - earliest].into()
    }

    /// The first characters of a text, and whether any are left out.
    pub fn start(&self, text: &str, characters: usize) -> (String, bool) {
        let cut = text.char_indices().nth(characters).map(|(at, _)| at);
        (self.part(text, 0..cut.unwrap_or(text.len())), cut.is_some())
    }

    /// A command line to paste. A random string stays, for it is most often a folder's name.
    pub fn command_line(&self, line: &str) -> String {
        self.within(Scope::Rules, line)
    }

    /// The words of one. A secret's name may stand in the word before it.
    pub fn command_words(&self, words: &[String]) -> Vec<String> {
        self.words_within(Scope::Rules, words)
    }

    /// The arguments of a call of omp, among which may be its prompts.
    pub fn words(&self, words: &[String]) -> Vec<String> {
        self.words_within(Scope::Suspects, words)
    }

    fn words_within(&self, scope: Scope, words: &[String]) -> Vec<String> {
        let mut masked = words.to_vec();
        scrub_words(&mut masked, &self.0, scope);
        masked
    }

    fn within(&self, scope: Scope, text: &str) -> String {
        whole_characters(&Scrubber::new(Arc::clone(&self.0), true, scope).whole(text.as_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shared::mask::secrets::examples::spell_out;
    use rstest::rstest;

    #[rstest]
    #[case::named("結論 DB_PASSWORD=«hunter2» 結論")]
    #[case::random("try «%S» now")]
    #[case::key("-----BEGIN PRIVATE KEY-----\n«%K»\n-----END PRIVATE KEY-----")]
    fn every_part_is_masked_as_the_whole_is(#[case] marked: &str) {
        let (text, expected) = spell_out(marked);
        for (at, _) in text.char_indices() {
            let masker = Masker::default();
            let parts = [0..at, at..text.len()].map(|part| masker.part(&text, part));
            assert_eq!(parts.concat(), expected);
        }
    }

    #[test]
    fn a_command_line_keeps_its_folders() {
        let (line, expected) = spell_out("/store/%S/driver --token «hunter2hunter2»");
        assert_eq!(Masker::default().command_line(&line), expected);
    }
}
