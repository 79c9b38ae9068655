//! Reads [`Json`] with its keys in the order written, from JSON or from TOML.
//!
//! The TOML parser sorts a table by key. It also knows where each key stands in the text, which is
//! enough to put them back.

use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{DeserializeSeed, Error, MapAccess, SeqAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use super::{Json, Object};

/// The name by which `toml::Spanned` asks a parser for a place. A JSON parser ignores it.
const SPANNED: &str = "$__serde_spanned_private_Spanned";
const SPANNED_FIELDS: &[&str] = &[
    "$__serde_spanned_private_start",
    "$__serde_spanned_private_end",
    "$__serde_spanned_private_value",
];

/// For a table of a scenario, in either syntax. serde loses the places of keys inside a flattened
/// field or a tagged enum, so it does not work there.
pub(crate) fn in_written_order<'de, D: Deserializer<'de>>(from: D) -> Result<Object, D::Error> {
    as_object(Reader { by_place: true }.deserialize(from)?)
}

pub(crate) fn optional_in_written_order<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<Object>, D::Error> {
    match (Reader { by_place: true }).deserialize(from)? {
        Json::Null => Ok(None),
        value => as_object(value).map(Some),
    }
}

fn as_object<E: Error>(value: Json) -> Result<Object, E> {
    match value {
        Json::Object(object) => Ok(object),
        other => Err(E::invalid_type(
            Unexpected::Other(&other.to_string()),
            &"a table",
        )),
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Reader { by_place: false }.deserialize(from)
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        as_object(Json::deserialize(from)?)
    }
}

#[derive(Clone, Copy)]
struct Reader {
    by_place: bool,
}

impl<'de> DeserializeSeed<'de> for Reader {
    type Value = Json;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Json, D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Reader {
    type Value = Json;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Json, E> {
        Ok(Json::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Json, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Json, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Json, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Json, E> {
        Ok(serde_json::Number::from_f64(value).map_or(Json::Null, Json::Number))
    }

    fn visit_str<E>(self, value: &str) -> Result<Json, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Json, A::Error> {
        let next = || items.next_element_seed(self).transpose();
        std::iter::from_fn(next).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Json, A::Error> {
        let mut fields = Vec::new();
        while let Some((place, key)) = map.next_key_seed(KeyReader(self))? {
            fields.push((place, key, map.next_value_seed(self)?));
        }
        fields.sort_by_key(|&(place, ..)| place);
        let fields = fields.into_iter().map(|(_, key, value)| (key, value));
        Ok(Json::Object(fields.collect()))
    }
}

/// Reads a key with its place, which is 0 where the parser gives keys in their order anyway.
struct KeyReader(Reader);

impl<'de> DeserializeSeed<'de> for KeyReader {
    type Value = (usize, String);

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Self::Value, D::Error> {
        match self.0.by_place {
            true => from.deserialize_struct(SPANNED, SPANNED_FIELDS, self),
            false => from.deserialize_str(self),
        }
    }
}

impl<'de> Visitor<'de> for KeyReader {
    type Value = (usize, String);

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E>(self, key: &str) -> Result<Self::Value, E> {
        Ok((0, key.into()))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
        let key = Spanned::<String>::deserialize(MapAccessDeserializer::new(map))?;
        Ok((key.span().start, key.into_inner()))
    }
}
