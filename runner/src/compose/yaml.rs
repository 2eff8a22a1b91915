//! This module writes YAML in which every string is read back as the same string.
//!
//! Compose 1 reads YAML 1.1, where a bare `65532:20` is a number, and later ones read 1.2. Both
//! expand `$`. So every string is quoted, with its dollars doubled, unless it is [`interpolated`].

use std::fmt::Write;

use serde_json::Value;

pub(super) fn render(document: &Value) -> String {
    let mut text = String::new();
    block(document, 0, &mut text);
    text
}

/// Marks `text` for Compose to expand. No data of a user's has this form, since none has a null.
pub(super) fn interpolated(text: &str) -> Value {
    Value::Array(vec![Value::Null, text.into()])
}

fn block(value: &Value, indent: usize, text: &mut String) {
    match value {
        Value::Object(map) => map.iter().for_each(|(name, value)| {
            let plain = name.len() > 3
                && name.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_')
                && !["true", "false", "null"].contains(&&*name.to_lowercase());
            let name = if plain { name.clone() } else { quoted(name) };
            item(&format!("{name}:"), value, indent, text);
        }),
        Value::Array(list) => list.iter().for_each(|value| item("-", value, indent, text)),
        _ => {}
    }
}

fn item(lead: &str, value: &Value, indent: usize, text: &mut String) {
    let is_block = match value {
        Value::Object(map) => lead != "-" && !map.is_empty(),
        Value::Array(list) => list.iter().any(Value::is_object),
        _ => false,
    };
    let rest = if is_block { String::new() } else { format!(" {}", flow(value)) };
    let _ = writeln!(text, "{:indent$}{lead}{rest}", "");
    if is_block {
        block(value, indent + 2, text);
    }
}

fn flow(value: &Value) -> String {
    match value {
        Value::String(text) => quoted(&text.replace('$', "$$")),
        Value::Array(list) if let [Value::Null, Value::String(text)] = &list[..] => quoted(text),
        Value::Array(list) => format!("[{}]", list.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Value::Object(map) => {
            let pairs =
                map.iter().map(|(name, value)| format!("{}: {}", quoted(name), flow(value)));
            format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
        }
        scalar => scalar.to_string(),
    }
}

fn quoted(text: &str) -> String {
    let escape = |character: char| match character {
        '"' | '\\' => format!("\\{character}"),
        ' '..='~' => character.to_string(),
        _ => format!("\\U{:08x}", u32::from(character)),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn any_text_reads_back_as_itself_with_its_dollars_doubled() {
        for odd in ["65532:20", "no", "a\"\n  privileged: true", "${HOME} #é\u{85}\u{2028}\\", ""]
        {
            let text = render(&json!({ "services": { "on": [{ "source": odd }], "user": odd } }));
            let read = ringwall_base::yaml::load(&text).unwrap();
            let text = ringwall_base::yaml::Yaml::Text(odd.replace('$', "$$").into());
            assert_eq!(read.get("services").get("user"), &text);
            assert_eq!(read.get("services").get("on").list().unwrap()[0].get("source"), &text);
        }
    }
}
