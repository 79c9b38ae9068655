//! JSON values that are borrowed from their line, and whose type is only looked at on use.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// Any value, still as JSON.
#[derive(Default, Clone, Copy, Deserialize)]
#[serde(transparent)]
pub(super) struct Raw<'a>(#[serde(borrow)] Option<&'a RawValue>);

impl<'a> Raw<'a> {
    pub(super) fn json(self) -> &'a str {
        self.0.map_or("null", RawValue::get)
    }

    pub(super) fn string(self) -> Option<Cow<'a, str>> {
        Some(unescape(self.json().strip_prefix('"')?.strip_suffix('"')?))
    }

    /// The string, or `""` for any other value.
    pub(super) fn text(self) -> Cow<'a, str> {
        self.string().unwrap_or_default()
    }

    /// `text` is a word that needs no escape.
    #[inline]
    pub(super) fn is(self, text: &str) -> bool {
        // Only a longer spelling can have escapes in it.
        match self.json().as_bytes() {
            [b'"', inside @ .., b'"'] if inside.len() <= text.len() => inside == text.as_bytes(),
            [b'"', ..] => self.text() == text,
            _ => false,
        }
    }

    pub(super) fn is_null(self) -> bool {
        self.0.is_none()
    }

    pub(super) fn is_true(self) -> bool {
        self.json() == "true"
    }

    pub(super) fn is_false(self) -> bool {
        self.json() == "false"
    }

    /// As `text` would show, but a long string is seldom decoded for it.
    pub(super) fn is_blank(self) -> bool {
        let in_no_escape = |c: char| !c.is_ascii_hexdigit() && !r#"\"nrtu"#.contains(c);
        let shows = |c: char| !c.is_whitespace() && in_no_escape(c);
        let json = self.json();
        !(json.starts_with('"') && json.contains(shows)) && self.text().trim().is_empty()
    }

    /// Also one in quotes, as a log that was exported may have it.
    pub(super) fn number(self) -> Option<f64> {
        let number = self.json().trim_matches('"').parse();
        number.ok().filter(|n: &f64| n.is_finite())
    }
}

/// Decodes the inside of a string that serde_json has checked. serde_json would do it through a
/// second buffer as long as the string, and would refuse a lone surrogate, which is U+FFFD here.
fn unescape(mut rest: &str) -> Cow<'_, str> {
    if !rest.as_bytes().contains(&b'\\') {
        return Cow::Borrowed(rest);
    }
    let mut text = String::with_capacity(rest.len());
    while let Some(at) = memchr::memchr(b'\\', rest.as_bytes()) {
        text.push_str(&rest[..at]);
        rest = &rest[at..];
        let plain = match rest.as_bytes()[1] {
            b'u' => {
                let units = std::iter::from_fn(|| {
                    let (digits, after) = rest.strip_prefix(r"\u")?.split_at(4);
                    rest = after;
                    u16::from_str_radix(digits, 16).ok()
                });
                text.extend(
                    char::decode_utf16(units).map(|c| c.unwrap_or(char::REPLACEMENT_CHARACTER)),
                );
                continue;
            }
            b'b' => '\u{8}',
            b'f' => '\u{c}',
            b'n' => '\n',
            b'r' => '\r',
            b't' => '\t',
            itself => char::from(itself),
        };
        text.push(plain);
        rest = &rest[2..];
    }
    text.push_str(rest);
    Cow::Owned(text)
}

/// An object read as `T`, a list of such objects, a string, or anything else.
#[derive(Default)]
pub(super) enum AnyShape<'a, T> {
    One(T),
    Many(Vec<T>),
    Text(Cow<'a, str>),
    #[default]
    Other,
}

impl<T> AnyShape<'_, T> {
    pub(super) fn get(&self) -> Option<&T> {
        match self {
            Self::One(one) => Some(one),
            _ => None,
        }
    }

    pub(super) fn iter(&self) -> std::slice::Iter<'_, T> {
        match self {
            Self::Many(many) => many.iter(),
            _ => [].iter(),
        }
    }

    pub(super) fn string(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }
}

impl<'de: 'a, 'a, T: Deserialize<'de>> Deserialize<'de> for AnyShape<'a, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Any(PhantomData))
    }
}

struct Any<'a, T>(PhantomData<AnyShape<'a, T>>);

/// A longer list is refused, so that a line of `{},{},…` cannot take many times its size.
const MAX_LIST_ITEMS: usize = 100_000;

/// Visits a value that is of no use.
macro_rules! other {
    ($($visit:ident($($value:ty)?)),*) => {$(
        fn $visit<E>(self $(, _: $value)?) -> Result<Self::Value, E> {
            Ok(AnyShape::Other)
        }
    )*};
}

impl<'de: 'a, 'a, T: Deserialize<'de>> Visitor<'de> for Any<'a, T> {
    type Value = AnyShape<'a, T>;

    other!(
        visit_unit(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64)
    );

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_borrowed_str<E>(self, text: &'de str) -> Result<Self::Value, E> {
        Ok(AnyShape::Text(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(AnyShape::Text(text.to_owned().into()))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        T::deserialize(MapAccessDeserializer::new(map)).map(AnyShape::One)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Self::Value, A::Error> {
        let mut many = Vec::new();
        while let Some(item) = items.next_element::<AnyShape<T>>()? {
            if let AnyShape::One(one) = item {
                if many.len() == MAX_LIST_ITEMS {
                    return Err(serde::de::Error::custom("a list is too long"));
                }
                many.push(one);
            }
        }
        Ok(AnyShape::Many(many))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rstest::rstest;

    #[rstest]
    fn strings_read_as_in_a_full_parse(
        #[values(
            r#""結論""#,
            r#""\u7d50論""#,
            r#""a\"\\\/\b\f\n\r\tz""#,
            r#""\u0041\u7d50\ud83c\udf89!""#,
            r#""\ud83d""#,
            r#""\ud83d\ud83c\udf89\udf89\n""#,
            r#""\\u0041""#,
            r#"" \n\f\u3000\u00A0""#,
            r#""\ta""#
        )]
        json: &str,
    ) {
        let expected: String = ompkit_protocol::json::parse(json.as_bytes()).unwrap();
        let raw: Raw = serde_json::from_str(json).unwrap();
        assert_eq!(raw.text(), expected);
        assert_eq!(raw.is("結論"), expected == "結論");
        assert_eq!(raw.is_blank(), expected.trim().is_empty());
    }
}
