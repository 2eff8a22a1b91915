//! This module makes untrusted text safe to show on a terminal.

mod json;
mod table;

pub use self::json::escape_json;
pub use self::table::Table;

/// Turns untrusted text into one line that cannot move the cursor, or hide or reorder what is
/// shown.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() || is_invisible(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Returns whether this is a zero-width character, a direction override, a line separator or a tag
/// character.
fn is_invisible(character: char) -> bool {
    matches!(character, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
        | '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaping_disarms_controls_and_keeps_words() {
        assert_eq!(escape("a\x1b[2J\r\n\u{9b}\u{202e}é 日"), r"a\u{1b}[2J\r\n\u{9b}\u{202e}é 日");
    }
}
