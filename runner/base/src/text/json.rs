//! This module makes JSON safe to show on a terminal.

use super::is_invisible;

/// Returns JSON with the same value, in which the characters that JSON permits but a terminal acts
/// on are written as escapes.
pub fn escape_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if character > '~' && (character.is_control() || is_invisible(character)) {
            let mut units = [0; 2];
            escaped.extend(
                character.encode_utf16(&mut units).iter().map(|unit| format!("\\u{unit:04x}")),
            );
        } else if character != '\r' {
            escaped.push(character);
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    #[test]
    fn escaped_json_has_the_same_value() {
        let value = serde_json::json!(["é\u{1b}\u{9b}\u{202e}\u{e0041}"]);
        let escaped = super::escape_json(&value.to_string());
        assert_eq!(escaped, r#"["é\u001b\u009b\u202e\udb40\udc41"]"#);
        assert_eq!(serde_json::from_str::<serde_json::Value>(&escaped).unwrap(), value);
    }
}
