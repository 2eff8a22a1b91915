//! This module writes runs as a table, for spreadsheets and scripts. Titles and reasons are
//! untrusted, so they are never allowed to become formulas.

use anyhow::Result;
use jiff::Timestamp;
use ringwall_base::text::{escape, escape_json};
use ringwall_work::store::RunTotals;
use rust_xlsxwriter::{ExcelDateTime, Workbook};
use serde::Serialize;
use serde_json::{Map, Value, json};

/// This is the most that a spreadsheet's cell holds, in UTF-16 units, less room for the marks that
/// are added.
const MAX_CELL_UNITS: usize = 32_000;

/// A spreadsheet takes text that starts with one of these for a formula.
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum ExportFormat {
    Csv,
    Json,
    Xlsx,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Cell {
    Text(String),
    Count(i64),
    Amount(f64),
    Time(Timestamp),
    /// The value is unknown, or the run has none.
    Empty,
}

/// A column has a name, a width in a workbook, and a function that gives its cell for a run.
type ExportColumn = (&'static str, u8, fn(&RunTotals) -> Cell);

/// These columns are a public format, so add new ones at the end.
const COLUMNS: [ExportColumn; 20] = [
    ("run", 8, |totals| Cell::Text(totals.run.id.to_string())),
    ("title", 44, |totals| Cell::Text(totals.run.title.clone())),
    ("project", 28, |totals| Cell::Text(totals.run.root.to_string_lossy().into())),
    ("command", 12, |totals| Cell::Text(totals.run.command.clone())),
    ("unit", 24, |totals| text(&totals.run.unit)),
    ("variant", 10, |totals| text(&totals.run.variant)),
    ("branch", 30, |totals| Cell::Text(totals.run.branch.clone())),
    ("state", 12, |totals| Cell::Text(totals.run.state.name().into())),
    ("cause", 12, |totals| text(&totals.run.cause)),
    ("reason", 44, |totals| text(&totals.run.reason)),
    ("stage", 12, |totals| text(&totals.run.stage)),
    ("rounds", 10, |totals| Cell::Count(totals.run.round.into())),
    ("started", 20, |totals| Cell::Time(totals.run.started)),
    ("updated", 20, |totals| Cell::Time(totals.run.updated)),
    ("agents", 30, |totals| text(&Some(totals.agents.join(" ")).filter(|all| !all.is_empty()))),
    ("agent_seconds", 17, |totals| Cell::Count(totals.agent_seconds.round() as i64)),
    ("cost_usd", 12, |totals| {
        totals.run.cost.map_or(Cell::Empty, |cost| Cell::Amount((cost * 1e6).round() / 1e6))
    }),
    ("unpriced_steps", 17, |totals| Cell::Count(totals.unpriced_steps.into())),
    ("input_tokens", 16, |totals| totals.input_tokens.map_or(Cell::Empty, Cell::Count)),
    ("output_tokens", 16, |totals| totals.output_tokens.map_or(Cell::Empty, Cell::Count)),
];

fn text(text: &Option<String>) -> Cell {
    text.clone().map_or(Cell::Empty, Cell::Text)
}

impl ExportFormat {
    pub fn write(self, runs: &[RunTotals]) -> Result<Vec<u8>> {
        match self {
            ExportFormat::Csv => csv(runs),
            ExportFormat::Json => json(runs),
            ExportFormat::Xlsx => xlsx(runs),
        }
    }
}

fn json(runs: &[RunTotals]) -> Result<Vec<u8>> {
    let object =
        |run| COLUMNS.iter().map(move |(name, _, cell)| ((*name).into(), json!(cell(run))));
    let objects: Vec<Map<String, Value>> = runs.iter().map(|run| object(run).collect()).collect();
    Ok((escape_json(&serde_json::to_string_pretty(&objects)?) + "\n").into())
}

fn csv(runs: &[RunTotals]) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(COLUMNS.map(|(name, ..)| name))?;
    for run in runs {
        writer.write_record(COLUMNS.map(|(_, _, cell)| match cell(run) {
            Cell::Text(text) => without_formulas(&shown(&text)),
            Cell::Count(count) => count.to_string(),
            Cell::Amount(amount) => amount.to_string(),
            Cell::Time(time) => format!("{time:.0}"),
            Cell::Empty => String::new(),
        }))?;
    }
    Ok(writer.into_inner()?)
}

fn xlsx(runs: &[RunTotals]) -> Result<Vec<u8>> {
    let plain = rust_xlsxwriter::Format::new;
    // The quote prefix makes a cell stay text when someone edits it.
    let heading = plain().set_bold();
    let quoted = plain().set_quote_prefix();
    let dollars = plain().set_num_format("0.00");
    let date = plain().set_num_format("yyyy-mm-dd hh:mm:ss");
    let mut workbook = Workbook::new();
    let sheet = workbook.add_worksheet().set_name("Runs")?.set_freeze_panes(1, 1)?;
    sheet.autofilter(0, 0, runs.len().try_into()?, COLUMNS.len() as u16 - 1)?;
    for ((name, width, cell), column) in COLUMNS.into_iter().zip(0..) {
        sheet
            .set_column_width(column, width)?
            .write_string_with_format(0, column, name, &heading)?;
        for (run, row) in runs.iter().zip(1..) {
            match cell(run) {
                Cell::Text(text) => {
                    sheet.write_string_with_format(row, column, shown(&text), &quoted)?
                }
                Cell::Count(count) => sheet.write_number(row, column, count as f64)?,
                Cell::Amount(amount) => {
                    sheet.write_number_with_format(row, column, amount, &dollars)?
                }
                Cell::Time(time) => {
                    let time = ExcelDateTime::from_timestamp(time.as_second())?;
                    sheet.write_datetime_with_format(row, column, time, &date)?
                }
                Cell::Empty => continue,
            };
        }
    }
    Ok(workbook.save_to_buffer()?)
}

/// Returns `text` as one line that has no control character and fits a cell.
fn shown(text: &str) -> String {
    let mut text = escape(text);
    let mut units = 0;
    let too_far = text.find(|character: char| {
        units += character.len_utf16();
        units > MAX_CELL_UNITS
    });
    if let Some(end) = too_far {
        text.replace_range(end.., "…");
    }
    text
}

/// Puts an apostrophe wherever a cell could start with a formula. Where the comma is the decimal
/// sign, a spreadsheet starts a new cell at each semicolon, whatever the quotes say.
fn without_formulas(text: &str) -> String {
    let pieces = text.split(';').map(|piece| {
        let start = piece
            .trim_start_matches(|character: char| character.is_whitespace() || character == '"');
        format!("{}{piece}", if start.starts_with(FORMULA_STARTS) { "'" } else { "" })
    });
    pieces.collect::<Vec<_>>().join(";")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_can_start_with_a_formula_and_other_text_is_kept() {
        for (given, written) in [
            ("=1+1", "'=1+1"),
            (" \u{a0}@SUM(A1)", "' \u{a0}@SUM(A1)"),
            ("＝1", "'＝1"),
            ("\t=1", r"\t=1"),
            ("a\r\n-1", r"a\r\n-1"),
            ("a;+1;\"=2", "a;'+1;'\"=2"),
            ("Let a = b; and c-d, e", "Let a = b; and c-d, e"),
        ] {
            assert_eq!(without_formulas(&shown(given)), written);
        }
    }

    #[test]
    fn a_long_text_is_cut_to_fit_a_cell() {
        assert_eq!(shown(&"😀".repeat(20_000)).encode_utf16().count(), MAX_CELL_UNITS + 1);
        assert_eq!(shown(&"é".repeat(MAX_CELL_UNITS)), "é".repeat(MAX_CELL_UNITS));
    }
}
