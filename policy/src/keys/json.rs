//! This module builds JSON objects, and lays JSON out for people to read.

use serde_json::Value as Json;

/// An object that fits in this many columns is written on one line.
const LINE_WIDTH: usize = 100;

/// Returns one object with the members of all of `objects`, in their order.
pub(crate) fn merged(objects: impl IntoIterator<Item = Json>) -> Json {
    let members = objects.into_iter().filter_map(|object| match object {
        Json::Object(members) => Some(members),
        _ => None,
    });
    Json::Object(members.flatten().collect())
}

pub(crate) fn without_nulls(mut object: Json) -> Json {
    if let Some(members) = object.as_object_mut() {
        members.retain(|_, member| !member.is_null());
    }
    object
}

pub(crate) fn one_line(json: &Json) -> String {
    match json {
        Json::Array(members) => {
            format!("[{}]", members.iter().map(one_line).collect::<Vec<_>>().join(", "))
        }
        Json::Object(members) => {
            let members = members.iter().map(|(name, member)| label(name) + &one_line(member));
            format!("{{{}}}", members.collect::<Vec<_>>().join(", "))
        }
        plain => plain.to_string(),
    }
}

/// Writes each member of a long object on a line of its own. A list always takes one line.
pub(crate) fn indented(json: &Json) -> String {
    indented_member("", "", json)
}

fn indented_member(indent: &str, label_text: &str, json: &Json) -> String {
    let line = format!("{indent}{label_text}{}", one_line(json));
    let Some(members) = json.as_object().filter(|_| line.len() > LINE_WIDTH) else { return line };
    let deeper = format!("{indent}  ");
    let lines = members.iter().map(|(name, member)| indented_member(&deeper, &label(name), member));
    format!("{indent}{label_text}{{\n{}\n{indent}}}", lines.collect::<Vec<_>>().join(",\n"))
}

fn label(name: &str) -> String {
    format!("{}: ", Json::from(name))
}
