//! JSON as JavaScript writes it, which is looser than what serde_json reads.

use std::borrow::Cow;

use serde::de::DeserializeOwned;

/// Parses one line, reading bad UTF-8 and lone surrogate escapes as U+FFFD.
pub fn parse<T: DeserializeOwned>(line: &[u8]) -> serde_json::Result<T> {
    serde_json::from_str(&mend(line))
}

/// Replaces bad UTF-8 and lone surrogate escapes with U+FFFD. A sound line is not copied.
pub fn mend(line: &[u8]) -> Cow<'_, str> {
    mend_escapes(String::from_utf8_lossy(line))
}

/// As [`mend`], for a line that a user's program or editor wrote.
pub fn mend_without_bom(line: &[u8]) -> Cow<'_, str> {
    mend_escapes(encoding_rs::UTF_8.decode_with_bom_removal(line).0)
}

fn mend_escapes(mut text: Cow<'_, str>) -> Cow<'_, str> {
    let mut at = 0;
    while let Some(found) = text
        .as_bytes()
        .get(at..)
        .and_then(|rest| memchr::memchr(b'\\', rest))
    {
        at += found;
        at += match (code_unit(&text, at), code_unit(&text, at + 6)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => 12,
            (Some(0xd800..=0xdfff), _) => {
                text.to_mut().replace_range(at..at + 6, r"\ufffd");
                6
            }
            // Also steps over the second half of `\\`.
            _ => 2,
        };
    }
    text
}

/// The value of the `\uXXXX` escape at `at`, if there is one.
fn code_unit(text: &str, at: usize) -> Option<u16> {
    u16::from_str_radix(text.get(at..at + 6)?.strip_prefix(r"\u")?, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case::pair(br#""\ud83c\udf89""#, "🎉")]
    #[case::lone_high(br#""a\ud83d c""#, "a\u{fffd} c")]
    #[case::lone_low(br#""\uDF89""#, "\u{fffd}")]
    #[case::high_then_pair(br#""\ud83d\ud83c\udf89""#, "\u{fffd}🎉")]
    #[case::escaped_backslash(br#""\\ud83d""#, r"\ud83d")]
    #[case::bad_utf8(b"\"\xe3\x81 \"", "\u{fffd} ")]
    fn loose_strings_are_read(#[case] line: &[u8], #[case] expected: &str) {
        assert_eq!(parse::<String>(line).unwrap(), expected);
    }

    #[rstest]
    fn a_cut_escape_is_an_error(#[values(r#""\"#, r#""\ud8"#, r#""\あ""#)] line: &str) {
        assert!(parse::<String>(line.as_bytes()).is_err());
    }
}
