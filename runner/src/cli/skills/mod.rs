//! This module implements `ringwall skills`.

mod list;

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail};
use ringwall_base::error::{Exit, Failure};
use ringwall_base::interrupts::Interrupts;
use ringwall_base::project::Project;
use ringwall_base::text::escape;
use ringwall_base::ui;
use ringwall_work::skills::{FOLDERS, InstallFolder, Installed, Owner, SkillFolder, SkillSource};

use self::list::{describe_source, list_installed, list_offered};
use crate::terminal;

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

impl Command {
    pub(super) async fn run(self) -> Result<Exit> {
        let project = Project::current()?;
        let install_folder =
            |user| InstallFolder::of(if user { Owner::User } else { Owner::Project }, &project);
        match self {
            Command::List { source: None, json, .. } => list_installed(&project, json),
            Command::List { source: Some(source), reference, json } => {
                list_offered(&open(source, reference).await?, json)
            }
            Command::Show { name, from: None, .. } => {
                let installed = Installed::in_checkout(&project)?;
                let missing = || Failure::usage(format!("no skill {name:?} is installed"));
                show(installed.named(&name).with_context(missing)?)
            }
            Command::Show { name, from: Some(source), reference } => {
                let source = open(source, reference).await?;
                let chosen = source.choose(&[name])?;
                let is_chosen =
                    |folder: &&SkillFolder| chosen.iter().any(|(_, pin)| pin.path == folder.path);
                source.folders.iter().filter(is_chosen).try_for_each(show)
            }
            Command::Add { source, names, all, reference, user, force } => {
                let source = open(source, reference).await?;
                if names.is_empty() && !all && source.folders.len() > 1 {
                    list_offered(&source, false)?;
                    bail!(Failure::usage("name the skills to add, or give --all"));
                }
                add(&install_folder(user)?, &source, &names, force).map(|()| remind_to_commit(user))
            }
            Command::Remove { names, user } => {
                names.iter().try_for_each(|name| install_folder(user)?.remove(name))?;
                ui::note(format_args!("Removed {}.", names.join(", ")));
                remind_to_commit(user);
                Ok(())
            }
        }?;
        Ok(Exit::SUCCESS)
    }
}

/// Opens a source of skills, and stops at an interrupt. Git runs in a process group of its own, so
/// Ctrl-C does not reach it unless it is passed on.
async fn open(source: String, reference: Option<String>) -> Result<SkillSource> {
    let mut interrupts = Interrupts::catch()?;
    let caught = Arc::new(OnceLock::new());
    let seen = caught.clone();
    let mut opening = tokio::task::spawn_blocking(move || {
        let go_on =
            || seen.get().map_or(Ok(()), |interrupt| Err(Failure::interrupted(*interrupt).into()));
        SkillSource::open(&source, reference.as_deref(), go_on)
    });
    tokio::select! {
        opened = &mut opening => opened?,
        interrupt = interrupts.next() => {
            caught.get_or_init(|| interrupt);
            opening.await?.and(Err(Failure::interrupted(interrupt).into()))
        }
    }
}

fn add(
    install_folder: &InstallFolder,
    source: &SkillSource,
    names: &[String],
    force: bool,
) -> Result<()> {
    let chosen = source.choose(names)?;
    for (skill, _) in &chosen {
        if !force && install_folder.has_another(skill)? {
            let path = install_folder.path(&skill.manifest.name);
            let message = format!("{} is another version, so nothing was added", path.display());
            bail!(Failure::decide(message).hint("--force replaces it, with any edits"));
        }
    }
    for (skill, pin) in chosen {
        let name = &skill.manifest.name;
        let from = describe_source(Some(&pin.source), pin.commit.as_ref());
        install_folder.put(&skill, pin)?;
        ui::note(format_args!(
            "Added {name} from {from}, in {}",
            install_folder.path(name).display()
        ));
    }
    Ok(())
}

fn remind_to_commit(user: bool) {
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
