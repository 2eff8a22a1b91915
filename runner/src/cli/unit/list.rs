//! This module implements `ringwall unit list`.

use anyhow::Result;
use ringwall_base::git::{Branch, Repository};
use ringwall_base::text::Table;
use ringwall_base::ui;
use ringwall_work::unit::{self, ListedUnit, UnitKind, UnitStatus};
use serde::Serialize;

use crate::terminal;

#[derive(Serialize)]
pub(super) struct UnitRow<'a> {
    number: u32,
    name: String,
    path: String,
    kind: Option<UnitKind>,
    status: Option<UnitStatus>,
    title: Option<&'a str>,
    branch: Option<&'a Branch>,
    error: Option<String>,
}

pub(super) fn list(repository: &Repository, wanted: &[UnitStatus], json: bool) -> Result<()> {
    let found = unit::list(repository)?;
    for pair in found.windows(2).filter(|pair| pair[0].id.number() == pair[1].id.number()) {
        ui::warn(format_args!("{} and {} have the same number", pair[0].id, pair[1].id));
    }
    let mut rows: Vec<_> = found.iter().map(UnitRow::of).collect();
    rows.iter().filter_map(|row| row.error.as_ref()).for_each(ui::warn);
    rows.retain(|row| wanted.is_empty() || row.status.is_some_and(|own| wanted.contains(&own)));
    if json {
        return terminal::print_json(&rows);
    }
    if found.is_empty() {
        ui::note("There are no units yet. Make one with `ringwall unit new \"Title\"`.");
        return Ok(());
    }
    let mut table = Table::new(["UNIT", "KIND", "STATUS", "TITLE"]);
    for row in &rows {
        let kind = row.kind.map_or("?".to_owned(), |kind| kind.to_string());
        let status = row.status.map_or("unreadable".to_owned(), |status| status.to_string());
        table.row([&row.name, &kind, &status, &row.title.unwrap_or_default()]);
    }
    terminal::print(table)
}

impl UnitRow<'_> {
    pub(super) fn of(found: &ListedUnit) -> UnitRow<'_> {
        let unit = found.unit.as_ref().ok();
        UnitRow {
            number: found.id.number(),
            name: found.id.to_string(),
            path: found.id.path(),
            kind: unit.map(|unit| unit.record.kind()),
            status: unit.map(|unit| unit.record.status()),
            title: unit.and_then(|unit| unit.record.title()),
            branch: unit.map(|unit| &unit.branch),
            error: found.unit.as_ref().err().map(|error| format!("{error:#}")),
        }
    }
}
