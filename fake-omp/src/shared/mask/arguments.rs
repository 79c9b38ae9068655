//! Masks a call's arguments while they are still the JSON text that the model writes, in pieces of
//! any size. The text stays JSON and keeps the names of the parameters, since drivers parse it.

use super::{prose, strings};

/// How far one text has been read.
#[derive(Default)]
pub(super) struct ArgumentsText {
    place: ArgumentPosition,
    depth: usize,
    /// The next string at depth 1 names a parameter.
    expects_name: bool,
}

#[derive(Default, Clone, Copy, PartialEq, Eq)]
enum ArgumentPosition {
    #[default]
    BetweenStrings,
    Name,
    Value,
    AfterBackslash,
    /// In `\uXXXX`, after `digits` digits that may still spell a control character, or not.
    Unicode {
        digits: u8,
        is_control: bool,
    },
    /// The text is no JSON object, as for a tool that takes a patch.
    FreeText,
}

enum WordTreatment {
    Keep,
    Mask,
    Replace(u8),
}

impl ArgumentsText {
    /// `raw` is the next piece as a frame spells it, so it is escaped twice.
    pub(super) fn mask(&mut self, mut raw: &mut [u8]) {
        while let Some(&first) = raw.first() {
            let is_in_run = matches!(
                self.place,
                ArgumentPosition::Value | ArgumentPosition::FreeText
            );
            let (length, character) = match first {
                b'\\' => strings::escape(raw),
                _ if is_in_run => (memchr::memchr(b'\\', raw).unwrap_or(raw.len()), None),
                ..0x80 => (1, Some(char::from(first))),
                _ => (raw.iter().take_while(|it| !it.is_ascii()).count(), None),
            };
            let (unit, rest) = raw.split_at_mut(length);
            match self.read(character.unwrap_or(char::REPLACEMENT_CHARACTER)) {
                WordTreatment::Keep => {}
                WordTreatment::Replace(digit) if length == 1 => unit[0] = digit,
                WordTreatment::Mask | WordTreatment::Replace(_) => prose::mask_escaped(unit),
            }
            raw = rest;
        }
    }

    fn read(&mut self, character: char) -> WordTreatment {
        let (place, treatment) = match (self.place, character) {
            (ArgumentPosition::BetweenStrings, _) => self.read_between_strings(character),
            (ArgumentPosition::Name | ArgumentPosition::Value, '"') => {
                (ArgumentPosition::BetweenStrings, WordTreatment::Keep)
            }
            (ArgumentPosition::Name | ArgumentPosition::Value, '\\') => {
                (ArgumentPosition::AfterBackslash, WordTreatment::Keep)
            }
            (ArgumentPosition::Name, 'a'..='z' | 'A'..='Z' | '0'..='9' | '_') => {
                (ArgumentPosition::Name, WordTreatment::Keep)
            }
            (ArgumentPosition::Name | ArgumentPosition::Value, _) => {
                (ArgumentPosition::Value, WordTreatment::Mask)
            }
            (ArgumentPosition::AfterBackslash, 'u') => {
                let (digits, is_control) = (0, true);
                (
                    ArgumentPosition::Unicode { digits, is_control },
                    WordTreatment::Keep,
                )
            }
            (ArgumentPosition::AfterBackslash, _) => (ArgumentPosition::Value, WordTreatment::Keep),
            (ArgumentPosition::Unicode { digits, is_control }, _) => {
                let is_control = is_control && character <= ['0', '0', '1', 'f'][digits as usize];
                let treatment = if is_control {
                    WordTreatment::Keep
                } else {
                    WordTreatment::Replace(b"0078"[digits as usize])
                };
                match digits + 1 {
                    4 => (ArgumentPosition::Value, treatment),
                    digits => (ArgumentPosition::Unicode { digits, is_control }, treatment),
                }
            }
            (ArgumentPosition::FreeText, _) => (ArgumentPosition::FreeText, WordTreatment::Mask),
        };
        self.place = place;
        treatment
    }

    fn read_between_strings(&mut self, character: char) -> (ArgumentPosition, WordTreatment) {
        let is_in_literal = character.is_ascii_digit() || "+-.Etruefalsn".contains(character);
        match character {
            _ if character.is_whitespace() => {}
            '{' => (self.depth, self.expects_name) = (self.depth + 1, true),
            _ if self.depth == 0 => return (ArgumentPosition::FreeText, WordTreatment::Mask),
            '[' => self.depth += 1,
            '}' | ']' => self.depth -= 1,
            ',' | ':' => self.expects_name = character == ',',
            '"' if self.depth == 1 && self.expects_name => {
                return (ArgumentPosition::Name, WordTreatment::Keep);
            }
            '"' => return (ArgumentPosition::Value, WordTreatment::Keep),
            _ if is_in_literal => {}
            _ => return (ArgumentPosition::FreeText, WordTreatment::Mask),
        }
        (ArgumentPosition::BetweenStrings, WordTreatment::Keep)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case::values(
        r#"{"path":"a.rs", "n":-1.5,"all":[true,"b",{"c":null}],"i":"結"}"#,
        r#"{"path":"xxxx", "n":-1.5,"all":[true,"x",{"x":null}],"i":"あ"}"#
    )]
    #[case::escapes(
        r#"{"a":"b\"c\\\n\u001b\u7d50\u0041","d":1}"#,
        r#"{"a":"x\"x\\\n\u001b\u0078\u0078","d":1}"#
    )]
    #[case::a_patch("+ let a = {1};", "x xxx x x xxxx")]
    #[case::broken(r#"{"a":hunter2}"#, r#"{"a":xxxxxxxx"#)]
    fn masked_arguments_stay_json_in_pieces_of_any_size(
        #[case] text: &str,
        #[case] expected: &str,
        #[values(1, 3, 100)] size: usize,
    ) {
        let mut arguments = ArgumentsText::default();
        let characters: Vec<char> = text.chars().collect();
        let pieces = characters.chunks(size).map(|piece| {
            let mut quoted = serde_json::to_vec(&piece.iter().collect::<String>()).unwrap();
            let inside = 1..quoted.len() - 1;
            arguments.mask(&mut quoted[inside]);
            serde_json::from_slice::<String>(&quoted).unwrap()
        });
        assert_eq!(pieces.collect::<String>(), expected);
    }
}
