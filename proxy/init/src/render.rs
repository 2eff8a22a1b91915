//! Prints init's reports and notes for people.

use std::env;
use std::io::{self, IsTerminal, Write};

use clap::builder::styling::{AnsiColor, Style};
use ringwall_protocol::page::{Check, Report, Status};
use ringwall_protocol::text::escape;

/// Prints every check, and then the verdict.
pub(crate) fn table(mut out: impl Write + IsTerminal, report: &Report) -> io::Result<()> {
    let mut text = rows(&report.checks.iter().collect::<Vec<_>>(), wants_colour(&out));
    text += if report.ok { "The sandbox is proven.\n" } else { "The sandbox is NOT proven.\n" };
    out.write_all(text.as_bytes())
}

/// Prints only the warnings and the failures.
pub(crate) fn problems(mut out: impl Write + IsTerminal, report: &Report) -> io::Result<()> {
    let is_problem = |check: &&Check| matches!(check.status, Status::Warn | Status::Fail);
    let checks: Vec<_> = report.checks.iter().filter(is_problem).collect();
    out.write_all(rows(&checks, wants_colour(&out)).as_bytes())
}

pub(crate) fn note(text: &str) {
    // With stderr closed there is nobody to tell.
    let _ = io::stderr().write_all(as_note(text).as_bytes());
}

/// Gives the line that [`note`] shows.
pub(crate) fn as_note(text: &str) -> String {
    format!("ringwall: {}\n", escape(text))
}

fn wants_colour(out: &impl IsTerminal) -> bool {
    out.is_terminal()
        && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && env::var_os("TERM").is_none_or(|value| value != "dumb")
}

fn rows(checks: &[&Check], colour: bool) -> String {
    let width = checks.iter().map(|check| check.id.len()).max().unwrap_or_default();
    let row = |check: &&Check| {
        let (word, style) = match check.status {
            Status::Pass => ("pass", AnsiColor::Green.on_default()),
            Status::Warn => ("warn", AnsiColor::Yellow.on_default().bold()),
            Status::Skip => ("skip", Style::new().dimmed()),
            Status::Fail => ("FAIL", AnsiColor::Red.on_default().bold()),
        };
        let style = if colour { style } else { Style::new() };
        let id = escape(&check.id);
        let detail = escape(&check.detail);
        format!("  {style}{word}{style:#}  {id:width$}  {detail}\n")
    };
    checks.iter().map(row).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_are_aligned_and_a_detail_stays_on_its_line() {
        let check =
            |id: &str, status, detail: &str| Check { id: id.into(), status, detail: detail.into() };
        let root = check("root", Status::Pass, "the café's \"own\"");
        let mounts = check("mounts", Status::Fail, "a\n\x1b[2K\u{202e}b");
        assert_eq!(
            rows(&[&root, &mounts], false),
            "  pass  root    the café's \"own\"\n  FAIL  mounts  a\\n\\u{1b}[2K\\u{202e}b\n"
        );
        assert!(rows(&[&root], true).starts_with("  \x1b[32mpass\x1b[0m"));
    }
}
