//! Parses JSON into a tree that borrows its text, keeps repeated keys, and has a bounded size.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

/// A document may have this many keys and values, which bounds its tree to some 100 MiB. A
/// conversation of a million tokens has a tenth as many.
const MAX_VALUES: usize = 1_000_000;

#[derive(Debug, PartialEq)]
pub(super) enum Json<'a> {
    Null,
    Bool(bool),
    Number(f64),
    /// The text is owned only if it was written with an escape. So is a key.
    Text(Cow<'a, str>),
    List(Vec<Json<'a>>),
    Object(Vec<(Cow<'a, str>, Json<'a>)>),
}

/// This reads one value, and counts it.
#[derive(Clone, Copy)]
struct Reader<'c>(&'c Cell<usize>);

impl<'a> Json<'a> {
    /// Parses one document of UTF-8, which may be nested 127 deep.
    pub(super) fn parse(bytes: &'a [u8]) -> serde_json::Result<Self> {
        let mut source = serde_json::Deserializer::from_slice(bytes);
        let value = Reader(&Cell::new(0)).deserialize(&mut source)?;
        source.end().map(|()| value)
    }

    /// Returns the value of `key`, which is null if there is none.
    pub(super) fn get(&self, key: &str) -> &Self {
        let Self::Object(fields) = self else { return &Self::Null };
        fields.iter().find(|(own, _)| own == key).map_or(&Self::Null, |(_, value)| value)
    }

    pub(super) fn text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub(super) fn members(&self) -> &[Self] {
        if let Self::List(members) = self { members } else { &[] }
    }

    /// Returns a count, which is 0 for anything but a positive number.
    pub(super) fn count(&self) -> u64 {
        if let Self::Number(number) = self { number.ceil() as u64 } else { 0 }
    }
}

impl<'a> DeserializeSeed<'a> for Reader<'_> {
    type Value = Json<'a>;

    fn deserialize<D: Deserializer<'a>>(self, source: D) -> Result<Json<'a>, D::Error> {
        if self.0.replace(self.0.get() + 1) >= MAX_VALUES {
            return Err(D::Error::custom(format!("it has more than {MAX_VALUES} keys and values")));
        }
        source.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for Reader<'_> {
    type Value = Json<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON")
    }

    fn visit_unit<E>(self) -> Result<Json<'a>, E> {
        Ok(Json::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Json<'a>, E> {
        Ok(Json::Bool(value))
    }

    fn visit_i64<E>(self, value: i64) -> Result<Json<'a>, E> {
        Ok(Json::Number(value as f64))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Json<'a>, E> {
        Ok(Json::Number(value as f64))
    }

    fn visit_f64<E>(self, value: f64) -> Result<Json<'a>, E> {
        Ok(Json::Number(value))
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> Result<Json<'a>, E> {
        Ok(Json::Text(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Json<'a>, E> {
        Ok(Json::Text(text.to_owned().into()))
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut list: A) -> Result<Json<'a>, A::Error> {
        let mut members = Vec::new();
        while let Some(member) = list.next_element_seed(self)? {
            members.push(member);
        }
        members.shrink_to_fit();
        Ok(Json::List(members))
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<Json<'a>, A::Error> {
        let mut fields = Vec::new();
        while let Some((key, value)) = object.next_entry_seed(self, self)? {
            let Json::Text(key) = key else { return Err(A::Error::custom("a key is not text")) };
            fields.push((key, value));
        }
        fields.shrink_to_fit();
        Ok(Json::Object(fields))
    }
}
