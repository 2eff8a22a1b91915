//! This module implements `ringwall skills`.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail};
use ringwall_base::error::{Exit, Failure};
use ringwall_base::excerpt::clip;
use ringwall_base::git::Commit;
use ringwall_base::interrupts::Interrupts;
use ringwall_base::project::Project;
use ringwall_base::text::{Table, escape};
use ringwall_base::ui;
use ringwall_work::skills::{
    self, FOLDERS, InstallFolder, Installed, Owner, Provenance, SkillFolder, SkillManifest,
    SkillSource,
};
use serde::Serialize;

use crate::terminal;

/// A table shows this much of a description.
const SHOWN_BYTES: usize = 70;

const EXAMPLES: &str = "Examples:
  ringwall skills list
  ringwall skills list https://git.example.com/team/skills      # what a repository offers
  ringwall skills show pdf --from https://git.example.com/team/skills
  ringwall skills add https://git.example.com/team/skills pdf --ref v2
  ringwall skills add ~/my-skills --all --user
  ringwall skills remove pdf

A source is a folder or a git repository. Skills grant no host, secret or scope.";

/// Browse, install and remove skills
#[derive(clap::Subcommand)]
#[command(after_help = EXAMPLES)]
pub(super) enum Command {
    /// List the installed skills, or those that a source offers
    #[command(after_help = EXAMPLES)]
    List {
        /// A folder or a git repository
        source: Option<String>,
        /// A branch, a tag, or a commit's whole id
        #[arg(long = "ref", value_name = "REF", requires = "source")]
        reference: Option<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a skill's SKILL.md, and name its other files
    #[command(after_help = EXAMPLES)]
    Show {
        /// The skill's name
        name: String,
        /// Read it from this folder or git repository, and install nothing
        #[arg(long, value_name = "SOURCE")]
        from: Option<String>,
        /// A branch, a tag, or a commit's whole id
        #[arg(long = "ref", value_name = "REF", requires = "from")]
        reference: Option<String>,
    },
    /// Copy skills into the project, as they are at one commit
    #[command(after_help = EXAMPLES)]
    Add {
        /// A folder or a git repository
        source: String,
        /// Their names, or their paths in the source. A source with one skill needs none
        names: Vec<String>,
        /// Every skill of the source
        #[arg(long, conflicts_with = "names")]
        all: bool,
        /// A branch, a tag, or a commit's whole id
        #[arg(long = "ref", value_name = "REF")]
        reference: Option<String>,
        /// For all of your projects
        #[arg(long, visible_alias = "global")]
        user: bool,
        /// Replace another version, with any edits to it
        #[arg(long)]
        force: bool,
    },
    /// Delete skills from the project
    #[command(after_help = EXAMPLES)]
    Remove {
        /// Their names
        #[arg(required = true)]
        names: Vec<String>,
        /// From your own, not from the project's
        #[arg(long, visible_alias = "global")]
        user: bool,
    },
}

#[derive(Serialize)]
struct Row {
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

impl Command {
    pub(super) async fn run(self) -> Result<Exit> {
        let project = Project::current()?;
        let shelf =
            |user| InstallFolder::of(if user { Owner::User } else { Owner::Project }, &project);
        match self {
            Command::List { source: None, json, .. } => list_installed(&project, json),
            Command::List { source: Some(words), reference, json } => {
                list_offered(&open(words, reference).await?, json)
            }
            Command::Show { name, from: None, .. } => {
                let installed = Installed::in_checkout(&project)?;
                let missing = || Failure::usage(format!("no skill {name:?} is installed"));
                show(installed.named(&name).with_context(missing)?)
            }
            Command::Show { name, from: Some(words), reference } => {
                let source = open(words, reference).await?;
                let chosen = source.choose(&[name])?;
                let is_chosen =
                    |it: &&SkillFolder| chosen.iter().any(|(_, pin)| pin.path == it.path);
                source.folders.iter().filter(is_chosen).try_for_each(show)
            }
            Command::Add { source, names, all, reference, user, force } => {
                let source = open(source, reference).await?;
                if names.is_empty() && !all && source.folders.len() > 1 {
                    list_offered(&source, false)?;
                    bail!(Failure::usage("name the skills to add, or give --all"));
                }
                add(&shelf(user)?, &source, &names, force).map(|()| remind(user))
            }
            Command::Remove { names, user } => {
                names.iter().try_for_each(|name| shelf(user)?.remove(name))?;
                ui::note(format_args!("Removed {}.", names.join(", ")));
                remind(user);
                Ok(())
            }
        }?;
        Ok(Exit::SUCCESS)
    }
}

/// Opens a source of skills, and stops at an interrupt. Git runs in a process group of its own, so
/// Ctrl-C does not reach it unless it is passed on.
async fn open(words: String, reference: Option<String>) -> Result<SkillSource> {
    let (mut interrupts, caught) = (Interrupts::catch()?, Arc::new(OnceLock::new()));
    let seen = caught.clone();
    let mut opening = tokio::task::spawn_blocking(move || {
        let go_on = || seen.get().map_or(Ok(()), |it| Err(Failure::interrupted(*it).into()));
        SkillSource::open(&words, reference.as_deref(), go_on)
    });
    tokio::select! {
        opened = &mut opening => opened?,
        interrupt = interrupts.next() => {
            caught.get_or_init(|| interrupt);
            opening.await?.and(Err(Failure::interrupted(interrupt).into()))
        }
    }
}

fn add(shelf: &InstallFolder, source: &SkillSource, names: &[String], force: bool) -> Result<()> {
    let chosen = source.choose(names)?;
    for (skill, _) in &chosen {
        if !force && shelf.has_another(skill)? {
            let path = shelf.path(&skill.manifest.name);
            let message = format!("{} is another version, so nothing was added", path.display());
            bail!(Failure::decide(message).hint("--force replaces it, with any edits"));
        }
    }
    for (skill, pin) in chosen {
        let (name, from) = (&skill.manifest.name, origin(Some(&pin.source), pin.commit.as_ref()));
        shelf.put(&skill, pin)?;
        ui::note(format_args!("Added {name} from {from}, in {}", shelf.path(name).display()));
    }
    Ok(())
}

fn remind(user: bool) {
    if !user {
        let folder = FOLDERS[0];
        ui::note(format_args!(
            "Commit {folder} on the default branch, where the pipeline reads it."
        ));
    }
}

fn show(folder: &SkillFolder) -> Result<()> {
    for line in folder.manifest()?.text.lines() {
        terminal::print(escape(&line.replace('\t', "    ")))?;
    }
    let files: Vec<_> = folder.items.iter().map(|item| escape(&item.path)).collect();
    ui::note(format_args!("Its files: {}", files.join(", ")));
    Ok(())
}

fn list_offered(source: &SkillSource, json: bool) -> Result<()> {
    let row = |folder| Row {
        source: Some(source.label.clone()),
        commit: source.commit.clone(),
        ..Row::of(folder, SkillFolder::manifest(folder))
    };
    let rows: Vec<_> = source.folders.iter().map(row).collect();
    if json {
        return terminal::print_json(&rows);
    }
    ui::note(format_args!("In {}:", origin(Some(&source.label), source.commit.as_ref())));
    let mut table = Table::new(["SKILL", "PATH", "FILES", "DESCRIPTION"]);
    rows.iter().for_each(|row| table.row([&row.name, &row.path, &row.files, &row.about()]));
    terminal::print(table)
}

fn list_installed(project: &Project, json: bool) -> Result<()> {
    let (installed, mut rows) = (Installed::in_checkout(project)?, Vec::<Row>::new());
    installed.faults.iter().for_each(ui::warn);
    for own in [Owner::Project, Owner::User] {
        let pins = InstallFolder::of(own, project)?.sources().inspect_err(|error| ui::warn(error));
        let mut pins = pins.unwrap_or_default();
        for (_, folder) in installed.all.iter().filter(|(owner, _)| *owner == own) {
            let (skill, pin) = (skills::load(folder), pins.remove(folder.name()));
            let differs =
                |pin: &Provenance| skill.as_ref().is_ok_and(|it| it.digest() != pin.digest);
            rows.push(Row {
                owner: Some(own),
                edited: pin.as_ref().is_some_and(differs),
                hidden: rows.iter().any(|row| row.name == folder.name()),
                commit: pin.as_ref().and_then(|pin| pin.commit.clone()),
                source: pin.map(|pin| pin.source),
                ..Row::of(folder, skill.map(|skill| skill.manifest))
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
            row.owner.map(|it| format!("{it}{}", if row.hidden { " (hidden)" } else { "" }));
        let from = origin(row.source.as_deref(), row.commit.as_ref())
            + if row.edited { " (edited)" } else { "" };
        table.row([&row.name, &owner.unwrap_or_default(), &from, &row.about()]);
    }
    terminal::print(table)
}

fn origin(source: Option<&str>, commit: Option<&Commit>) -> String {
    let at = commit.map(|commit| format!(" at {}", commit.short()));
    format!("{}{}", source.unwrap_or("-"), at.unwrap_or_default())
}

impl Row {
    fn of(folder: &SkillFolder, manifest: Result<SkillManifest>) -> Row {
        let (error, manifest) =
            (manifest.as_ref().err().map(|it| format!("{it:#}")), manifest.ok());
        Row {
            name: manifest.as_ref().map_or(folder.name(), |it| &it.name).to_owned(),
            description: manifest.as_ref().map(|it| it.description.clone()),
            license: manifest.as_ref().and_then(|it| it.license.clone()),
            allowed_tools: manifest.map(|it| it.allowed_tools).unwrap_or_default(),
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
