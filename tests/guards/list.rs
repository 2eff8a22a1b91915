//! Reads the breaks in `rounds/`. docs/testing.md describes their format.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use toml_edit::{DocumentMut, Item, Table};

/// Describes one fault that is put into the product on purpose.
pub(crate) struct Break {
    /// A round is named after its file. The breaks of one round are built together.
    pub(crate) round: String,
    pub(crate) what: String,
    /// This maps each test that must fail to the text that its failure must show.
    pub(crate) fails: BTreeMap<String, String>,
    pub(crate) edits: Vec<Edit>,
}

pub(crate) struct Edit {
    pub(crate) file: String,
    old: String,
    new: String,
}

pub(crate) fn read(repository: &Path) -> Result<Vec<Break>> {
    let mut breaks = Vec::new();
    for entry in fs::read_dir(repository.join("tests/guards/rounds"))? {
        let path = entry?.path();
        breaks.extend(read_round(&path).with_context(|| path.display().to_string())?);
    }
    breaks.sort_by(|left, right| left.round.cmp(&right.round));
    Ok(breaks)
}

fn read_round(path: &Path) -> Result<Vec<Break>> {
    let round = path.file_stem().unwrap_or_default().to_string_lossy();
    let document: DocumentMut = fs::read_to_string(path)?.parse()?;
    let read_edit = |table: &Table| {
        Ok(Edit { file: text(table, "file")?, old: text(table, "old")?, new: text(table, "new")? })
    };
    let read_break = |table: &Table| {
        let fails = table.get("fails").and_then(Item::as_table).context("a break lacks `fails`")?;
        let shows = |(test, _): (&str, _)| Ok((test.to_owned(), text(fails, test)?));
        Ok(Break {
            round: round.to_string(),
            what: text(table, "what")?,
            fails: fails.iter().map(shows).collect::<Result<_>>()?,
            edits: tables(table, "edit")?.map(read_edit).collect::<Result<_>>()?,
        })
    };
    tables(&document, "break")?.map(read_break).collect()
}

fn text(table: &Table, key: &str) -> Result<String> {
    Ok(table.get(key).and_then(Item::as_str).with_context(|| format!("`{key}` is no text"))?.into())
}

fn tables<'a>(table: &'a Table, key: &str) -> Result<impl Iterator<Item = &'a Table> + use<'a>> {
    let tables = table.get(key).and_then(Item::as_array_of_tables);
    Ok(tables.with_context(|| format!("there is no [[{key}]]"))?.iter())
}

impl Break {
    /// Makes `edit` in `source`, which is the text of its file.
    pub(crate) fn apply(&self, edit: &Edit, source: &str) -> Result<String> {
        let Break { round, what, .. } = self;
        let Edit { file, old, new } = edit;
        let count = source.matches(old).count();
        ensure!(count == 1, "{round}.toml, {what:?}: {file} has `{old}` {count} times, not once");
        Ok(source.replace(old, new))
    }
}
