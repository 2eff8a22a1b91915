//! This module writes out the rows of a kept screen, in sequences that every terminal has.
//!
//! avt's own dump is meant for another avt. tmux prints its report of the cursor as text, and repeats
//! no character outside ASCII.

use avt::{Cell, Color, Pen, Rgb, Row};

/// Gives `rows` as a program would print them, so that a long line wraps by itself.
pub(super) fn in_sequence<'a>(rows: impl Iterator<Item = &'a Row>) -> String {
    let mut output = String::new();
    let mut rows = rows.peekable();
    while let Some(row) = rows.next() {
        if row.wraps_to_next() && rows.peek().is_some() {
            output += &painted(row.cells());
        } else {
            output += &(painted(used(row)) + "\r\n");
        }
    }
    output
}

/// Puts each of `rows` in its place on an empty screen. Wrapping is off meanwhile, so that a terminal
/// which takes some character for a wider one does not scroll.
pub(super) fn in_place<'a>(rows: impl Iterator<Item = &'a Row>) -> String {
    let rows = rows.map(used).enumerate().filter(|(_, cells)| !cells.is_empty());
    let lines: String = rows.map(|(row, cells)| move_to(row, 0) + &painted(cells)).collect();
    format!("\x1b[?7l{lines}\x1b[?7h")
}

/// Both numbers count from zero.
pub(super) fn move_to(row: usize, column: usize) -> String {
    format!("\x1b[{};{}H", row + 1, column + 1)
}

/// Gives the cells up to the last one that shows anything.
pub(super) fn used(row: &Row) -> &[Cell] {
    let last = row.cells().iter().rposition(|cell| cell.char() != ' ' || !cell.pen().is_default());
    &row.cells()[..last.map_or(0, |last| last + 1)]
}

fn painted(cells: &[Cell]) -> String {
    let mut output = String::new();
    for run in cells.chunk_by(|one, next| one.pen() == next.pen()) {
        // The second half of a wide character has no width of its own.
        let text: String = run.iter().filter(|cell| cell.width() > 0).map(Cell::char).collect();
        match run[0].pen() {
            pen if pen.is_default() => output += &text,
            pen => output += &format!("\x1b[{}m{text}\x1b[m", attributes(pen)),
        }
    }
    output
}

fn attributes(pen: &Pen) -> String {
    let styles = [
        (pen.is_bold(), 1),
        (pen.is_faint(), 2),
        (pen.is_italic(), 3),
        (pen.is_underline(), 4),
        (pen.is_blink(), 5),
        (pen.is_inverse(), 7),
        (pen.is_strikethrough(), 9),
    ];
    let styles = styles.iter().filter(|(is_on, _)| *is_on).map(|(_, code)| code.to_string());
    let colours = [(pen.foreground(), 30), (pen.background(), 40)];
    let colours = colours.into_iter().filter_map(|(colour, first)| {
        Some(match colour? {
            Color::Indexed(index @ ..8) => (first + index).to_string(),
            Color::Indexed(index @ ..16) => (first + 60 + index - 8).to_string(),
            Color::Indexed(index) => format!("{};5;{index}", first + 8),
            Color::RGB(Rgb { r, g, b }) => format!("{};2;{r};{g};{b}", first + 8),
        })
    });
    Vec::from_iter(styles.chain(colours)).join(";")
}
