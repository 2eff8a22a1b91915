//! This module is the terminal of a session's command. It keeps what the command has drawn, and guesses
//! whether the command waits for input.

use std::time::{Duration, Instant};

use avt::{Row, ScreenKind, Terminal};

use super::drawing;
use crate::terminal::Modes;

/// This many lines that have scrolled off the screen are kept.
const HISTORY: usize = 2000;

/// No real terminal has more columns or rows than this.
const MAX_SIDE: u16 = 1000;

/// A harness that works changes its screen several times a second.
const QUIET: Duration = Duration::from_secs(3);

pub(super) struct Screen {
    terminal: Terminal,
    modes: Modes,
    /// These bytes are the start of a character.
    unfinished: Vec<u8>,
    /// The bell has rung since the last key.
    has_rung: bool,
    /// The screen has shown this text since this time.
    seen: (Vec<String>, Instant),
}

impl Screen {
    pub(super) fn new(size: (u16, u16)) -> Screen {
        let terminal = Terminal::with_scrollback(1, 1, Some(HISTORY)).expect("a size above zero");
        let mut screen = Screen {
            terminal,
            modes: Modes::default(),
            unfinished: Vec::new(),
            has_rung: false,
            seen: (Vec::new(), Instant::now()),
        };
        screen.resize(size);
        screen
    }

    pub(super) fn resize(&mut self, (columns, rows): (u16, u16)) {
        let size = (columns.min(MAX_SIDE).into(), rows.min(MAX_SIDE).into());
        if size != self.terminal.size() {
            self.terminal.resize(size.0, size.1);
            self.modes.forget_margins();
        }
    }

    /// Draws `output`, and gives a terminal's answers to the questions in it. Some programs will not
    /// start without those.
    pub(super) fn draw(&mut self, output: &[u8]) -> String {
        let bytes = [&self.unfinished, output].concat();
        let last = bytes.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let (whole, unfinished) = bytes.split_at(bytes.len() - last);
        self.terminal.feed(&*String::from_utf8_lossy(whole));
        self.unfinished = unfinished.to_vec();
        let requests = self.modes.follow(output);
        self.has_rung |= requests.bell;
        let cursor = self.terminal.cursor();
        let position = requests
            .cursor_position
            .then(|| format!("\x1b[{};{}R", cursor.row + 1, cursor.col + 1));
        position.into_iter().chain(requests.attributes.then(|| "\x1b[?62;22c".to_owned())).collect()
    }

    pub(super) fn note_keys(&mut self) {
        self.has_rung = false;
        self.seen.1 = Instant::now();
    }

    /// Says whether the screen has stood still for a while, at what looks like a prompt. Call it
    /// regularly.
    pub(super) fn seems_to_wait(&mut self) -> bool {
        let text: Vec<_> = self.terminal.screen().visible_rows().map(Row::text).collect();
        if text != self.seen.0 {
            self.seen = (text, Instant::now());
        }
        self.seen.1.elapsed() >= QUIET && (self.has_rung || self.modes.looks_like_a_prompt())
    }

    /// Gives the output that makes a terminal of this size show the screen, with its history above it.
    pub(super) fn redraw(&self) -> Vec<u8> {
        let (_, rows) = self.terminal.size();
        let first = self.terminal.primary_screen();
        let history = first.all_rows().take(first.all_rows().count() - rows);
        // What the terminal shows now scrolls into its own history, and the command's follows.
        let mut shown = format!("\x18\x1b[m\x1b[r\x1b[{rows}H\r\n");
        shown += &(drawing::in_sequence(history) + &"\n".repeat(rows - 1));
        shown += &drawing::in_place(first.visible_rows());
        let mut second = String::new();
        if self.terminal.active_screen_kind() == ScreenKind::Alternate {
            // The terminal comes back to this place when the command leaves its second screen.
            let filled =
                first.visible_rows().enumerate().filter(|(_, row)| !drawing::used(row).is_empty());
            shown += &drawing::move_to(filled.last().map_or(0, |(row, _)| row + 1), 0);
            second =
                "\x1b[2J".to_owned() + &drawing::in_place(self.terminal.screen().visible_rows());
        }
        let cursor = self.terminal.cursor();
        let output = self.modes.around(&shown, &second) + &drawing::move_to(cursor.row, cursor.col);
        [output.as_bytes(), self.modes.unfinished()].concat()
    }

    /// Gives the history and the screen as plain text.
    pub(super) fn text(&self) -> String {
        let mut lines = self.terminal.primary_screen().text();
        if self.terminal.active_screen_kind() == ScreenKind::Alternate {
            lines.extend(self.terminal.screen().text());
        }
        lines
            .iter()
            .map(|line| line.trim_end())
            .collect::<Vec<_>>()
            .join("\n")
            .trim_end()
            .to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redraw_at_another_size_has_the_history_the_last_lines_and_the_input_modes() {
        let mut screen = Screen::new((80, 24));
        let lines: String = (1..=60).map(|number| format!("line {number} gr\u{fc}n\r\n")).collect();
        for byte in format!("{lines}\x1b[?1004h\x1b[>1u> ").bytes() {
            assert_eq!(screen.draw(&[byte]), "");
        }
        screen.resize((40, 10));
        let mut shown = Screen::new((40, 10));
        shown.draw(&screen.redraw());
        assert_eq!(shown.text().trim_start(), format!("{}>", lines.replace('\r', "")));
        assert_eq!(shown.modes.around("", ""), "\x1b[>1u\x1b[?1004h");
        assert_eq!(shown.draw(b"\x1b[6n"), "\x1b[10;3R");
    }

    #[test]
    fn a_redraw_after_any_byte_lets_the_rest_of_the_output_follow() {
        let output =
            "a\x1b[31m\u{754c}\x1b[m\x1b]0;title\x1b\\b\x1b[?1049h\x1b[2;3r\x1b[3Hc\r\nd\r\ne";
        for cut in 0..output.len() {
            let (before, after) = output.as_bytes().split_at(cut);
            let (mut screen, mut shown) = (Screen::new((8, 4)), Screen::new((8, 4)));
            screen.draw(before);
            shown.draw(&screen.redraw());
            shown.draw(after);
            assert_eq!(shown.text().trim_start(), "a\u{754c}b\n\n\n\n\nd\ne", "after byte {cut}");
        }
    }

    #[test]
    fn only_a_still_screen_at_a_prompt_seems_to_wait() {
        for (output, waits) in [
            ("Continue? ", true),
            ("\x1b[?2004h> \r\n", true),
            ("Done.\x07\r\n", true),
            ("\x1b[?2004h$ make\r\n\x1b[?2004l\r", false),
        ] {
            let mut screen = Screen::new((80, 24));
            screen.draw(output.as_bytes());
            assert!(!screen.seems_to_wait());
            screen.seen.1 -= QUIET;
            assert_eq!(screen.seems_to_wait(), waits, "{output:?}");
        }
    }
}
