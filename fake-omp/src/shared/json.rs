//! JSON as JavaScript holds it: an object keeps its keys in the order given, and leaves out those
//! that are `undefined`.
//!
//! serde_json does the first only with its `preserve_order` feature, which would change the order
//! of keys in every program that depends on this crate.

mod read;

use std::fmt;
use std::ops::Index;

use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};
use serde_json::Number;
use serde_json::value::RawValue;

/// Any JSON value.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Json {
    /// What a missing key holds. An object never has such a field.
    #[default]
    Undefined,
    /// `null`.
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// A number.
    Number(Number),
    /// A string.
    String(String),
    /// An array.
    Array(Vec<Json>),
    /// An object.
    Object(Object),
    /// A value that is only passed on.
    Written(Written),
}

/// JSON text.
#[derive(Debug, Clone, Serialize)]
#[serde(transparent)]
pub struct Written(pub(crate) Box<RawValue>);

impl PartialEq for Written {
    fn eq(&self, other: &Self) -> bool {
        self.0.get() == other.0.get()
    }
}

/// A JSON object.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Object(Vec<(String, Json)>);

/// Builds an [`Object`]. A field whose value is `None` is left out.
macro_rules! object {
    ($($key:literal: $value:expr),* $(,)?) => {
        <$crate::shared::json::Object as FromIterator<(&str, $crate::shared::json::Json)>>::from_iter(
            [$(($key, $crate::shared::json::Json::from($value))),*]
        )
    };
}
pub(crate) use object;

/// The text of a value of ours.
pub(crate) fn to_string(value: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string(value).expect("every key is a string")
}

/// Reads one value as another type. The error has no line and column, which would be of our own text.
pub(crate) fn read_as<T: DeserializeOwned>(value: &impl Serialize) -> Result<T, String> {
    serde_json::from_str(&to_string(value)).map_err(|error| {
        let said = error.to_string();
        said.rsplit_once(" at line ")
            .map_or(said.clone(), |(cause, _)| cause.into())
    })
}

/// Writes a number as JavaScript does: a whole one has no `.0`.
pub(crate) fn number<S: Serializer>(value: &f64, to: S) -> Result<S::Ok, S::Error> {
    Json::from(*value).serialize(to)
}

impl Json {
    /// A typed value as JSON, with its fields in their order.
    pub(crate) fn of(value: &(impl Serialize + ?Sized)) -> Self {
        serde_json::from_str(&to_string(value)).unwrap_or_default()
    }

    pub(crate) fn is_undefined(&self) -> bool {
        matches!(self, Self::Undefined)
    }

    pub(crate) fn is_true(&self) -> bool {
        matches!(self, Self::Bool(true))
    }

    pub(crate) fn as_str(&self) -> Option<&str> {
        match self {
            Self::String(text) => Some(text),
            _ => None,
        }
    }

    /// The string, unless it is empty.
    pub(crate) fn as_text(&self) -> Option<&str> {
        self.as_str().filter(|text| !text.is_empty())
    }

    pub(crate) fn as_u64(&self) -> Option<u64> {
        match self {
            Self::Number(number) => number.as_u64(),
            _ => None,
        }
    }

    pub(crate) fn as_f64(&self) -> Option<f64> {
        match self {
            Self::Number(number) => number.as_f64(),
            _ => None,
        }
    }

    /// The fields of an object. Any other value has none.
    pub(crate) fn fields(&self) -> impl Iterator<Item = (&str, &Self)> {
        let object = if let Self::Object(object) = self {
            Some(object)
        } else {
            None
        };
        object.into_iter().flat_map(Object::iter)
    }

    /// The items of an array. Any other value has none.
    pub(crate) fn items(&self) -> &[Self] {
        match self {
            Self::Array(items) => items,
            _ => &[],
        }
    }

    /// A field of an object, to be changed.
    pub(crate) fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        match self {
            Self::Object(object) => object.get_mut(key),
            _ => None,
        }
    }
}

impl Object {
    /// Its fields, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Json)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = (&str, &mut Json)> {
        self.0.iter_mut().map(|(key, value)| (key.as_str(), value))
    }

    /// Whether it has this field.
    pub fn contains_key(&self, key: &str) -> bool {
        !self[key].is_undefined()
    }

    pub(crate) fn get_mut(&mut self, key: &str) -> Option<&mut Json> {
        let field = self.0.iter_mut().rfind(|(name, _)| name == key);
        field.map(|(_, value)| value)
    }

    /// Changes a field where it stands, or adds it at the end.
    pub(crate) fn set(&mut self, key: &str, value: impl Into<Json>) {
        match (value.into(), self.get_mut(key)) {
            (Json::Undefined, _) => drop(self.remove(key)),
            (value, Some(field)) => *field = value,
            (value, None) => self.0.push((key.into(), value)),
        }
    }

    /// Keeps only the fields for which `keep` holds.
    pub fn retain(&mut self, mut keep: impl FnMut(&str, &Json) -> bool) {
        self.0.retain(|(key, value)| keep(key, value));
    }

    pub(crate) fn remove(&mut self, key: &str) -> Json {
        let removed = self.0.extract_if(.., |(name, _)| name == key).last();
        removed.map_or(Json::Undefined, |(_, value)| value)
    }

    /// JavaScript's `{...self, ...other}`.
    pub(crate) fn and(mut self, other: Self) -> Self {
        for (key, value) in other.0 {
            self.set(&key, value);
        }
        self
    }
}

impl Index<&str> for Object {
    type Output = Json;

    fn index(&self, key: &str) -> &Json {
        let field = self.0.iter().rfind(|(name, _)| name == key);
        field.map_or(&Json::Undefined, |(_, value)| value)
    }
}

impl Index<&str> for Json {
    type Output = Self;

    fn index(&self, key: &str) -> &Self {
        match self {
            Self::Object(object) => &object[key],
            _ => &Self::Undefined,
        }
    }
}

impl PartialEq<str> for Json {
    fn eq(&self, text: &str) -> bool {
        self.as_str() == Some(text)
    }
}

impl PartialEq<&str> for Json {
    fn eq(&self, text: &&str) -> bool {
        self == *text
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.iter())
    }
}

/// Its JSON text, which `{:#}` indents. `Undefined` shows as it does in omp's messages.
impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Undefined => f.write_str("undefined"),
            _ if f.alternate() => {
                f.write_str(&serde_json::to_string_pretty(self).map_err(|_| fmt::Error)?)
            }
            _ => f.write_str(&to_string(self)),
        }
    }
}

impl<K: Into<String>> FromIterator<(K, Json)> for Object {
    fn from_iter<I: IntoIterator<Item = (K, Json)>>(fields: I) -> Self {
        let defined = fields
            .into_iter()
            .filter(|(_, value)| !value.is_undefined());
        let mut fields: Vec<_> = defined.map(|(key, value)| (key.into(), value)).collect();
        fields.shrink_to_fit();
        Self(fields)
    }
}

impl<T: Into<Json>> FromIterator<T> for Json {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::Array(items.into_iter().map(Into::into).collect())
    }
}

macro_rules! conversions {
    ($($type:ty => |$value:ident| $json:expr;)*) => {$(
        impl From<$type> for Json {
            fn from($value: $type) -> Self {
                $json
            }
        }
    )*};
}

conversions! {
    bool => |value| Json::Bool(value);
    u8 => |value| Json::Number(value.into());
    u32 => |value| Json::Number(value.into());
    i32 => |value| Json::Number(value.into());
    u64 => |value| Json::Number(value.into());
    i64 => |value| Json::Number(value.into());
    usize => |value| Json::Number(value.into());
    f64 => |value| match value as i64 {
        whole if whole as f64 == value => whole.into(),
        _ => Number::from_f64(value).map_or(Json::Null, Json::Number),
    };
    &str => |value| Json::String(value.into());
    &String => |value| Json::String(value.clone());
    String => |value| Json::String(value);
    &std::path::Path => |value| Json::String(value.to_string_lossy().into());
    &Json => |value| value.clone();
    Object => |value| Json::Object(value);
}

impl<T: Into<Json>> From<Option<T>> for Json {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Undefined, Into::into)
    }
}

impl<T: Into<Json>> From<Vec<T>> for Json {
    fn from(items: Vec<T>) -> Self {
        items.into_iter().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_keep_their_order_and_undefined_is_left_out() {
        let first = object! {"z": 1.0, "gone": None::<u8>, "a": Json::Null};
        let both = first.and(object! {"m": 0.5, "z": 2});
        assert_eq!(to_string(&both), r#"{"z":2,"a":null,"m":0.5}"#);
    }
}
