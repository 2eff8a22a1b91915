//! This module implements `ringwall skills list`.

use anyhow::Result;
use ringwall_base::excerpt::clip;
use ringwall_base::git::Commit;
use ringwall_base::project::Project;
use ringwall_base::text::Table;
use ringwall_base::ui;
use ringwall_work::skills::{
    self, InstallFolder, Installed, Owner, Provenance, SkillFolder, SkillManifest, SkillSource,
};
use serde::Serialize;

use crate::terminal;

/// A table shows this much of a description.
const SHOWN_BYTES: usize = 70;

#[derive(Serialize)]
struct SkillRow {
    name: String,
    description: Option<String>,
    license: Option<String>,
    allowed_tools: Vec<String>,
    path: String,
    files: usize,
    bytes: u64,
    owner: Option<Owner>,
    source: Option<String>,
    commit: Option<Commit>,
    /// The skill's files have changed since it was installed.
    edited: bool,
    /// Another skill with the same name is used instead of this one.
    hidden: bool,
    error: Option<String>,
}

pub(super) fn list_offered(source: &SkillSource, json: bool) -> Result<()> {
    let row = |folder| SkillRow {
        source: Some(source.label.clone()),
        commit: source.commit.clone(),
        ..SkillRow::of(folder, SkillFolder::manifest(folder))
    };
    let rows: Vec<_> = source.folders.iter().map(row).collect();
    if json {
        return terminal::print_json(&rows);
    }
    ui::note(format_args!("In {}:", describe_source(Some(&source.label), source.commit.as_ref())));
    let mut table = Table::new(["SKILL", "PATH", "FILES", "DESCRIPTION"]);
    rows.iter().for_each(|row| table.row([&row.name, &row.path, &row.files, &row.about()]));
    terminal::print(table)
}

pub(super) fn list_installed(project: &Project, json: bool) -> Result<()> {
    let installed = Installed::in_checkout(project)?;
    let mut rows = Vec::<SkillRow>::new();
    installed.faults.iter().for_each(ui::warn);
    for own in [Owner::Project, Owner::User] {
        let pins = InstallFolder::of(own, project)?.sources().inspect_err(|error| ui::warn(error));
        let mut pins = pins.unwrap_or_default();
        for (_, folder) in installed.all.iter().filter(|(owner, _)| *owner == own) {
            let skill = skills::load(folder);
            let pin = pins.remove(folder.name());
            let differs =
                |pin: &Provenance| skill.as_ref().is_ok_and(|skill| skill.digest() != pin.digest);
            rows.push(SkillRow {
                owner: Some(own),
                edited: pin.as_ref().is_some_and(differs),
                hidden: rows.iter().any(|row| row.name == folder.name()),
                commit: pin.as_ref().and_then(|pin| pin.commit.clone()),
                source: pin.map(|pin| pin.source),
                ..SkillRow::of(folder, skill.map(|skill| skill.manifest))
            });
        }
    }
    if json {
        return terminal::print_json(&rows);
    }
    if rows.is_empty() {
        ui::note("No skills are installed. `ringwall skills add SOURCE` adds some.");
        return Ok(());
    }
    let mut table = Table::new(["SKILL", "OWNER", "FROM", "DESCRIPTION"]);
    for row in &rows {
        let owner =
            row.owner.map(|owner| format!("{owner}{}", if row.hidden { " (hidden)" } else { "" }));
        let from = describe_source(row.source.as_deref(), row.commit.as_ref())
            + if row.edited { " (edited)" } else { "" };
        table.row([&row.name, &owner.unwrap_or_default(), &from, &row.about()]);
    }
    terminal::print(table)
}

pub(super) fn describe_source(source: Option<&str>, commit: Option<&Commit>) -> String {
    let at = commit.map(|commit| format!(" at {}", commit.short()));
    format!("{}{}", source.unwrap_or("-"), at.unwrap_or_default())
}

impl SkillRow {
    fn of(folder: &SkillFolder, manifest: Result<SkillManifest>) -> SkillRow {
        let error = manifest.as_ref().err().map(|error| format!("{error:#}"));
        let manifest = manifest.ok();
        SkillRow {
            name: manifest.as_ref().map_or(folder.name(), |manifest| &manifest.name).to_owned(),
            description: manifest.as_ref().map(|manifest| manifest.description.clone()),
            license: manifest.as_ref().and_then(|manifest| manifest.license.clone()),
            allowed_tools: manifest.map(|manifest| manifest.allowed_tools).unwrap_or_default(),
            path: folder.path.clone(),
            files: folder.items.len(),
            bytes: folder.bytes(),
            owner: None,
            source: None,
            commit: None,
            edited: false,
            hidden: false,
            error,
        }
    }

    fn about(&self) -> String {
        let description = || clip(self.description.as_deref().unwrap_or_default(), SHOWN_BYTES);
        self.error.as_ref().map_or_else(description, |error| format!("unusable: {error}"))
    }
}
