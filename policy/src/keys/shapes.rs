//! This module holds the pieces of JSON Schema that many keys share.

use serde_json::{Value as Json, json};

use crate::presets;

/// Returns the schema's `definitions`, to which [`defined`] refers.
pub(crate) fn definitions() -> Json {
    json!({
        "entry": {
            "description": "NAME, *.NAME or NAME:PORT for TLS; http://NAME for plain HTTP; tcp://NAME:PORT for raw TCP.",
            "type": "string",
            "pattern": r"^\s*([A-Za-z]+://)?(\*\.)?[^\s/:@*]+(:[0-9]+)?/?\s*$",
        },
        "hosts": {
            "description": "NAME or *.NAME, on every port.",
            "type": "string",
            "pattern": r"^\s*([A-Za-z]+://)?(\*\.)?[^\s/:@*]+/?\s*$",
        },
        "request": {
            "description": "A method or *, and a path in which * is one segment and a last ** is all below.",
            "type": "string",
            "pattern": r"^\s*(\*|[A-Za-z]+)\s+/\S*\s*$",
        },
        "preset": one_of(presets::names()),
        "port": { "type": "integer", "minimum": 1, "maximum": 65535 },
        "size": {
            "description": "Bytes, or a size with its unit, such as \"10 MiB\".",
            "type": ["string", "integer"],
            "minimum": 0,
        },
        "time": {
            "description": "A time with its unit, such as \"90s\" or \"2h\".",
            "type": "string",
        },
        "dollars": { "type": ["number", "string"], "exclusiveMinimum": 0 },
        "command": {
            "description": "A shell command, or a program and its arguments.",
            "type": ["string", "array"],
            "items": { "type": "string" },
            "minItems": 1,
        },
        "variable": { "type": "string", "pattern": "^[A-Za-z_][A-Za-z0-9_]*$" },
        "name": { "type": "string", "pattern": "^[a-z0-9][a-z0-9_-]{0,63}$" },
    })
}

/// Refers to one of the [`definitions`].
pub(crate) fn defined(name: &str) -> Json {
    json!({ "$ref": format!("#/definitions/{name}") })
}

pub(crate) fn text() -> Json {
    json!({ "type": "string" })
}

pub(crate) fn one_of<'a>(words: impl IntoIterator<Item = &'a str>) -> Json {
    json!({ "enum": Vec::from_iter(words) })
}

pub(crate) fn list_of(member: Json) -> Json {
    json!({ "type": "array", "items": member })
}

/// Describes a table whose keys the user chooses.
pub(crate) fn table_of(name: Json, member: Json) -> Json {
    json!({ "type": "object", "propertyNames": name, "additionalProperties": member })
}

/// Draft 7 ignores every keyword beside a `$ref`, so a reference is wrapped before any is added.
pub(crate) fn open_to_keywords(shape: Json) -> Json {
    if shape.get("$ref").is_some() { json!({ "allOf": [shape] }) } else { shape }
}
