//! Makes untrusted text safe for a sandbox's own programs to print.

/// Escapes control characters, so that a file's name or an upstream error cannot steer the terminal
/// or forge a line.
pub fn escape(text: &str) -> String {
    let escape = |character: char| match character {
        '"' | '\'' | '\\' => character.to_string(),
        _ => character.escape_debug().to_string(),
    };
    text.chars().map(escape).collect()
}
