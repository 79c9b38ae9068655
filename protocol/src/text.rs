//! Text from elsewhere: reading it from a saved file, and showing it safely.

use std::borrow::Cow;

/// A saved file as text: UTF-8, or UTF-16 where a byte order mark says so.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// What follows UTF-8's byte order mark, if `bytes` begin with one. It is for a stream, which has
/// no single start to [`decode`] from.
pub fn after_bom(bytes: &[u8]) -> Option<&[u8]> {
    bytes.strip_prefix("\u{feff}".as_bytes())
}

/// Text in an encoding that is not read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("line {line} is not {encoding}; save or convert the text as UTF-8")]
pub struct Undecodable {
    /// Counted from 1.
    pub line: usize,
    pub encoding: &'static str,
}

/// As [`decode`], for text in which no byte may be replaced with U+FFFD.
pub fn decode_exactly(bytes: &[u8]) -> Result<Cow<'_, str>, Undecodable> {
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(bytes);
    if !malformed {
        return Ok(text);
    }
    Err(Undecodable {
        line: text
            .split('\u{fffd}')
            .next()
            .map_or(1, |sound| sound.split('\n').count()),
        encoding: encoding.name(),
    })
}

/// Spells out whatever a terminal would obey rather than show. Line feeds and tabs stay.
pub fn inert(text: &str) -> Cow<'_, str> {
    escape(text, |c| acts(c) && c != '\n' && c != '\t')
}

/// As [`inert`], for text that must also stay on one line.
pub fn inert_line(text: &str) -> Cow<'_, str> {
    escape(text, |c| acts(c) || matches!(c, '\u{2028}' | '\u{2029}'))
}

/// JSON text with the same value, and without the characters that JSON allows raw and a terminal
/// would obey.
pub fn inert_json(json: &str) -> Cow<'_, str> {
    escape_with(
        json,
        |c| c > '~' && acts(c),
        |c| format!("\\u{:04x}", u32::from(c)),
    )
}

/// Control characters, the marks that reorder text, and the two that XML cannot hold.
fn acts(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

fn escape(text: &str, unsafe_char: impl Fn(char) -> bool) -> Cow<'_, str> {
    escape_with(text, unsafe_char, |c| c.escape_default().collect())
}

fn escape_with(
    text: &str,
    unsafe_char: impl Fn(char) -> bool,
    spell: fn(char) -> String,
) -> Cow<'_, str> {
    if !text.contains(&unsafe_char) {
        return Cow::Borrowed(text);
    }
    let mut shown = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if unsafe_char(c) {
            shown += &spell(c);
        } else {
            shown.push(c);
        }
    }
    Cow::Owned(shown)
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    #[case::plain("結論 é\tok\n", "結論 é\tok\n", r"結論 é\tok\n")]
    #[case::escape("\x1b[2J", r"\u{1b}[2J", r"\u{1b}[2J")]
    #[case::c1("\u{9b}m\r", r"\u{9b}m\r", r"\u{9b}m\r")]
    #[case::reordering("a\u{202e}b", r"a\u{202e}b", r"a\u{202e}b")]
    fn controls_are_spelt_out(#[case] text: &str, #[case] block: &str, #[case] line: &str) {
        assert_eq!(inert(text), block);
        assert_eq!(inert_line(text), line);
    }

    #[test]
    fn json_keeps_its_value() {
        let text = "結\x1b\x7f\u{9b}\u{202e}";
        let json = serde_json::to_string(text).unwrap();
        let shown = inert_json(&json);
        assert_eq!(shown, r#""結\u001b\u007f\u009b\u202e""#);
        assert_eq!(serde_json::from_str::<String>(&shown).unwrap(), text);
    }

    #[rstest]
    #[case::utf8("結".as_bytes())]
    #[case::bom(b"\xef\xbb\xbf\xe7\xb5\x90")]
    #[case::powershell(b"\xff\xfe\x50\x7d")]
    fn a_saved_file_reads_like_a_clean_one(#[case] bytes: &[u8]) {
        assert_eq!(decode(bytes), "結");
        assert_eq!(decode_exactly(bytes).unwrap(), "結");
    }

    #[rstest]
    #[case::shift_jis(b"ok\n\x8c\x8b\x98\x5f", "line 2 is not UTF-8")]
    #[case::cut_utf16(b"\xff\xfe\x50", "line 1 is not UTF-16LE")]
    fn another_encoding_is_not_guessed(#[case] bytes: &[u8], #[case] says: &str) {
        let error = decode_exactly(bytes).unwrap_err();
        assert!(error.to_string().starts_with(says), "{error}");
    }
}
