//! This module holds the types that a table's definition expands to.

use std::sync::LazyLock;

use serde_json::{Map, Value as Json, json};

use super::declared::Declared;
use super::json::{merged, one_line, without_nulls};
use super::shapes::open_to_keywords;
use crate::error::Error;
use crate::reader::{File, Listing, Table, Value, parse_toml};

/// A type with this trait stands for one table of a file, and has a method for each of its keys.
pub(crate) trait Keys<'a>: Sized {
    /// The path is the table's header, with `NAME` for a part that the user chooses.
    const PATH: &'static str;
    const NAMES: &'static [&'static str];
    const LISTING: Listing = (Self::PATH, Self::NAMES);
    /// A table that can be written many times has a description of its own in the schema.
    const ABOUT: Option<&'static str> = None;

    /// Takes a table whose keys have been checked already.
    fn new(table: Table<'a>, declared: &'a Declared) -> Self;

    fn properties() -> Vec<Property>;

    /// Takes `value` as this table, and refuses a key that the table does not have.
    fn open(value: Value<'a>, declared: &'a Declared) -> Result<Self, Error> {
        Ok(Self::new(value.table(Self::PATH, Self::NAMES)?, declared))
    }

    /// Returns the table's JSON Schema.
    fn shape() -> Json {
        let properties = Self::properties();
        let required = properties.iter().filter(|property| property.is_required);
        let required: Vec<_> = required.map(|property| property.name).collect();
        let properties = properties.into_iter().map(Property::into_schema);
        without_nulls(json!({
            "description": Self::ABOUT,
            "type": "object",
            "additionalProperties": false,
            "required": (!required.is_empty()).then_some(required),
            "properties": Map::from_iter(properties),
        }))
    }
}

/// A property is what the schema says of one key. An absent default or list of examples is null.
pub(crate) struct Property {
    pub(crate) name: &'static str,
    pub(crate) about: &'static str,
    pub(crate) shape: Json,
    pub(crate) is_required: bool,
    pub(crate) default: Json,
    pub(crate) examples: Json,
}

impl Property {
    fn into_schema(self) -> (String, Json) {
        let schema = merged([
            json!({ "description": self.about }),
            open_to_keywords(self.shape),
            json!({ "default": self.default, "examples": self.examples }),
        ]);
        (self.name.to_owned(), without_nulls(schema))
    }
}

/// This is one key of one table in a file, where it may or may not be written.
pub(crate) struct Key<'a, T> {
    pub(crate) table: Table<'a>,
    pub(crate) declared: &'a Declared,
    pub(crate) name: &'static str,
    pub(crate) read_value: fn(Value, &Declared) -> Result<T, Error>,
    /// This function gives `None` for a required key.
    pub(crate) if_absent: fn() -> Option<T>,
    pub(crate) first_example: fn() -> Json,
}

impl<'a, T> Key<'a, T> {
    /// Reads the key's value, or gives its default.
    pub(crate) fn read(&self) -> Result<T, Error> {
        match self.written() {
            Some(value) => (self.read_value)(value, self.declared),
            None => (self.if_absent)().ok_or_else(|| self.missing()),
        }
    }

    /// Returns the value as it is written, so that an error can point at it.
    pub(crate) fn written(&self) -> Option<Value<'a>> {
        self.table.get(self.name)
    }

    /// Returns the value as it is written, and refuses a table that lacks it.
    pub(crate) fn require(&self) -> Result<Value<'a>, Error> {
        self.written().ok_or_else(|| self.missing())
    }

    /// Returns the members of a list as they are written. A key that is not written has none.
    pub(crate) fn members(&self) -> Result<Vec<Value<'a>>, Error> {
        self.written().map_or(Ok(Vec::new()), Value::list)
    }

    fn missing(&self) -> Error {
        let example = one_line(&(self.first_example)());
        let name = self.name;
        self.table.error(format!("`{name}` is missing"), format!("add {name} = {example}"))
    }
}

/// Reads a key's default as if a file had written it, so the schema shows the value that is used.
pub(crate) fn read_default<T>(default: &Json, read: fn(Value, &Declared) -> Result<T, Error>) -> T {
    // Text, numbers, booleans and lists of those are written alike in JSON and TOML.
    let text = format!("default = {default}");
    read_own_text(&text, |root, declared| read(root.pairs()?[0], declared))
}

/// Reads a table with nothing in it, which gives every key its default.
pub(crate) fn read_empty_table<T>(read: fn(Value, &Declared) -> Result<T, Error>) -> T {
    read_own_text("", read)
}

fn read_own_text<T>(text: &str, read: impl Fn(Value, &Declared) -> Result<T, Error>) -> T {
    static NOTHING: LazyLock<Declared> = LazyLock::new(Declared::default);
    let file = parse_toml(text).map(|document| File::new(document, &[]));
    file.and_then(|file| read(file.root(), &NOTHING)).expect("every default is valid")
}
