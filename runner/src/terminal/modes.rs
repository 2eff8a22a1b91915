//! This module follows what a program's output does to a terminal, apart from what it draws.
//!
//! The sequences are those of xterm's "Control Sequences" and of kitty's keyboard protocol.

use std::collections::BTreeSet;

use vte::{Params, Parser, Perform};

const CURSOR_KEYS: u16 = 1;
const CURSOR: u16 = 25;
const BRACKETED_PASTE: u16 = 2004;
const SECOND_SCREENS: [u16; 3] = [47, 1047, 1049];

/// With these on, the terminal reports the mouse, its focus or its colours as if they were typed.
const REPORTS: [u16; 8] = [1000, 1002, 1003, 1004, 1005, 1006, 1015, 2031];

/// Terminals keep about this many levels of keyboard flags.
const MAX_KEYBOARD_LEVELS: usize = 16;

/// Only a string, such as a title or a picture, is longer than this, and its start is enough to open it.
const MAX_UNFINISHED: usize = 256;

#[derive(Default)]
pub struct Modes {
    parser: Parser,
    state: State,
}

/// This is what some output has asked of the terminal.
#[derive(Default)]
pub struct Requests {
    pub bell: bool,
    pub title: bool,
    pub cursor_position: bool,
    pub attributes: bool,
}

#[derive(Default)]
struct State {
    on: BTreeSet<u16>,
    hides_cursor: bool,
    /// The first screen and the second each have their own levels.
    keyboard_flags: [Vec<u16>; 2],
    other_keys: u16,
    /// Only the rows from the first of these to the second scroll.
    margins: Option<(u16, u16)>,
    is_mid_line: bool,
    /// These bytes are the start of a character or a sequence.
    unfinished: Vec<u8>,
    requests: Requests,
}

impl Modes {
    pub fn follow(&mut self, output: &[u8]) -> Requests {
        // The parser says when a byte completes something, and not when one does not.
        for byte in output {
            self.state.unfinished.truncate(MAX_UNFINISHED);
            self.state.unfinished.push(*byte);
            self.parser.advance(&mut self.state, &[*byte]);
        }
        std::mem::take(&mut self.state.requests)
    }

    /// Says whether the output stops inside a character or a sequence, which nothing may interrupt.
    pub fn is_mid_sequence(&self) -> bool {
        !self.unfinished().is_empty()
    }

    pub fn unfinished(&self) -> &[u8] {
        &self.state.unfinished
    }

    /// A terminal drops its margins when its size changes.
    pub fn forget_margins(&mut self) {
        self.state.margins = None;
    }

    /// Says whether a further line would disturb nothing. A program that redraws has changed a mode.
    pub fn takes_a_line(&self) -> bool {
        let State { on, hides_cursor, keyboard_flags, is_mid_line, .. } = &self.state;
        on.is_empty() && keyboard_flags[0].is_empty() && !hides_cursor && !is_mid_line
    }

    /// Says whether the terminal is as a program leaves it when it asks for input. Shells and harnesses
    /// turn bracketed paste on, and a plain question does not end its line.
    pub fn looks_like_a_prompt(&self) -> bool {
        self.state.on.contains(&BRACKETED_PASTE) || self.state.is_mid_line
    }

    /// Adds to the drawings of the first and the second screen what puts another terminal in these modes.
    /// That may move the cursor.
    pub fn around(&self, first: &str, second: &str) -> String {
        let State { on, hides_cursor, keyboard_flags, other_keys, margins, .. } = &self.state;
        let flags =
            |screen: usize| keyboard_flags[screen].iter().map(|flags| format!("\x1b[>{flags}u"));
        let mut output = first.to_owned();
        output.extend(flags(0));
        output.extend(on.iter().map(|mode| format!("\x1b[?{mode}h")));
        output += second;
        output.extend(flags(1));
        output.extend((*other_keys > 0).then(|| format!("\x1b[>4;{other_keys}m")));
        output.extend(margins.map(|(top, bottom)| format!("\x1b[{top};{bottom}r")));
        output.extend(hides_cursor.then_some("\x1b[?25l"));
        output
    }

    /// Gives the sequences that make the terminal fit for a shell again.
    pub fn undo(&self) -> String {
        let State { on, hides_cursor, keyboard_flags, other_keys, margins, .. } = &self.state;
        let mut undo = String::from(if self.is_mid_sequence() { "\x18" } else { "" });
        undo.extend(keyboard_flags[1].iter().map(|_| "\x1b[<u"));
        undo.extend((*other_keys > 0).then_some("\x1b[>4m"));
        undo.extend(on.iter().map(|mode| format!("\x1b[?{mode}l")));
        undo.extend(keyboard_flags[0].iter().map(|_| "\x1b[<u"));
        undo.extend(margins.map(|_| "\x1b7\x1b[r\x1b8"));
        undo.extend(hides_cursor.then_some("\x1b[?25h"));
        undo
    }
}

impl Perform for State {
    fn print(&mut self, _: char) {
        self.unfinished.clear();
        self.is_mid_line = true;
    }

    fn execute(&mut self, byte: u8) {
        self.unfinished.clear();
        self.is_mid_line &= byte != b'\n';
        self.requests.bell |= byte == b'\x07';
    }

    fn esc_dispatch(&mut self, intermediates: &[u8], _: bool, byte: u8) {
        self.unfinished.clear();
        if intermediates.is_empty() && byte == b'c' {
            *self = State::default();
        }
    }

    fn osc_dispatch(&mut self, parameters: &[&[u8]], ends_with_bell: bool) {
        self.unfinished = if ends_with_bell { Vec::new() } else { b"\x1b".into() };
        self.requests.title |= matches!(parameters.first().copied(), Some(b"0" | b"2"));
    }

    fn csi_dispatch(&mut self, parameters: &Params, intermediates: &[u8], _: bool, action: char) {
        self.unfinished.clear();
        let mut numbers = parameters.iter().flat_map(|parts| parts.first().copied());
        match (intermediates, action) {
            (b"?", 'h' | 'l') => numbers.for_each(|mode| self.set(mode, action == 'h')),
            (b">", 'u') if self.levels().len() < MAX_KEYBOARD_LEVELS => {
                self.levels().extend(numbers.next());
            }
            (b"<", 'u') => {
                let left =
                    self.levels().len().saturating_sub(numbers.next().unwrap_or(1).max(1).into());
                self.levels().truncate(left);
            }
            (b">", 'm') if numbers.next() == Some(4) => {
                self.other_keys = numbers.next().unwrap_or(0)
            }
            (b"", 'r') => self.margins = numbers.next().zip(numbers.next()),
            (b"", 'n') => self.requests.cursor_position |= numbers.next() == Some(6),
            (b"", 'c') => self.requests.attributes = true,
            _ => {}
        }
    }
}

impl State {
    fn levels(&mut self) -> &mut Vec<u16> {
        let is_second = SECOND_SCREENS.iter().any(|mode| self.on.contains(mode));
        &mut self.keyboard_flags[usize::from(is_second)]
    }

    fn set(&mut self, mode: u16, is_on: bool) {
        let is_followed = [&[CURSOR_KEYS, BRACKETED_PASTE], &SECOND_SCREENS[..], &REPORTS].concat();
        match mode {
            CURSOR => self.hides_cursor = !is_on,
            _ if !is_followed.contains(&mode) => {}
            _ if is_on => drop(self.on.insert(mode)),
            _ if SECOND_SCREENS.contains(&mode) => {
                self.on.retain(|on| !SECOND_SCREENS.contains(on));
                self.keyboard_flags[1].clear();
            }
            _ => drop(self.on.remove(&mode)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_screen_gets_its_own_keyboard_flags_and_loses_them_again() {
        let mut modes = Modes::default();
        modes.follow(b"\x1b[>1u\x1b[?1049h\x1b[>7u");
        assert_eq!(modes.around("1", "2"), "1\x1b[>1u\x1b[?1049h2\x1b[>7u");
        assert_eq!(modes.undo(), "\x1b[<u\x1b[?1049l\x1b[<u");
    }
}
