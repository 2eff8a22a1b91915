//! All output. Data goes to stdout and everything else to stderr.

mod interrupts;
mod json;
mod raw;
mod table;

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use serde::Serialize;

pub use self::interrupts::{Interrupt, Interrupts};
pub use self::json::escape_json;
pub use self::raw::{RawMode, follow_size, input_comes_soon};
pub use self::table::Table;

/// Whoever read stdout has gone, as `head` does. That needs no message.
#[derive(Debug, thiserror::Error)]
#[error("stdout was closed")]
pub struct ReaderLeft(#[source] pub io::Error);

/// Writes data and a line end to stdout, as it is. Pass untrusted parts through [`escape`].
pub fn print(data: impl Display) -> Result<()> {
    writeln!(io::stdout().lock(), "{data}").map_err(stdout_error)
}

/// Writes `value` to stdout as indented JSON.
pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(escape_json(&serde_json::to_string_pretty(value)?))
}

pub fn stdout_error(error: io::Error) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::BrokenPipe => ReaderLeft(error).into(),
        _ => anyhow::Error::new(error).context("cannot write to stdout"),
    }
}

/// Tells the user something, on stderr. Line ends are kept and other controls are escaped.
pub fn note(text: impl Display) {
    // A terminal in raw mode does not return to the margin by itself.
    let end = if RawMode::is_on() { "\r\n" } else { "\n" };
    let lines: String = text.to_string().split('\n').map(|line| escape(line) + end).collect();
    // With stderr gone there is nowhere left to complain.
    let _ = io::stderr().write_all(lines.as_bytes());
}

pub fn warn(text: impl Display) {
    note(format_args!("warning: {text}"));
}

/// Makes untrusted text one line that cannot move the cursor, hide or reorder what is shown.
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

/// Zero-width characters, direction overrides, line separators and tag characters.
fn is_invisible(character: char) -> bool {
    matches!(character, '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
        | '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}

/// Whether there is a person to ask.
pub fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Asks for a yes. `None` means that there is no terminal, so nothing was asked.
pub fn confirm(question: impl Display) -> Result<Option<bool>> {
    if !can_ask() {
        return Ok(None);
    }
    // What was typed earlier, perhaps by a program that was just here, is no answer.
    rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush)?;
    write!(io::stderr(), "{} [y/N] ", escape(&question.to_string()))?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(Some(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaping_disarms_controls_and_keeps_words() {
        assert_eq!(escape("a\x1b[2J\r\n\u{9b}\u{202e}é 日"), r"a\u{1b}[2J\r\n\u{9b}\u{202e}é 日");
    }
}
