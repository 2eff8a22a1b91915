//! This module implements `ringwall unit`.

mod list;
mod status;

use anyhow::Result;
use ringwall_base::error::Exit;
use ringwall_base::git::Repository;
use ringwall_base::project::Project;
use ringwall_base::ui;
use ringwall_policy::SPECIFIER_ROLE;
use ringwall_sandbox::Options;
use ringwall_sandbox::accept::{self, Consent};
use ringwall_work::pipeline::{self, ProjectContext};
use ringwall_work::unit::{self, ListedUnit, NewUnit, Unit, UnitKind, UnitStatus};

use self::list::{UnitRow, list};
use self::status::StatusChange;
use crate::engine;
use crate::terminal;

const EXAMPLES: &str = "Examples:
  ringwall unit new 'Faster search'
  ringwall unit new --draft 'Search should answer as I type'
  ringwall unit list --status approved --json
  ringwall unit approve 7
  ringwall unit cancel 7 -m 'Unit 9 covers it'
  ringwall unit complete 7";

/// Make, list and settle units of work
#[derive(clap::Subcommand)]
#[command(after_help = EXAMPLES)]
pub(super) enum Command {
    /// Write a new unit under changes/, and print its folder
    #[command(after_help = EXAMPLES)]
    New {
        /// What the unit is about. Its folder and branch are named after this
        #[arg(required = true)]
        title: Vec<String>,
        /// What sort of change it is
        #[arg(long, value_enum, default_value = "feature")]
        kind: UnitKind,
        /// The unit that this one replaces
        #[arg(long, value_name = "UNIT")]
        supersedes: Option<String>,
        /// Write the spec together with an agent, which starts from the title as the idea
        #[arg(long)]
        draft: bool,
        /// Print JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        consent: Consent,
        #[command(flatten)]
        options: Options,
    },
    /// List the units of the checkout and of their branches
    #[command(after_help = EXAMPLES)]
    List {
        /// Only units with this status
        #[arg(long, value_enum)]
        status: Vec<UnitStatus>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Agree to a draft, so that work on it can start
    #[command(after_help = EXAMPLES)]
    Approve(StatusChange),
    /// Give a unit up. Its branch stays
    #[command(after_help = EXAMPLES)]
    Cancel(StatusChange),
    /// Mark a unit as implemented
    #[command(after_help = EXAMPLES)]
    Complete(StatusChange),
}

impl Command {
    pub(super) async fn run(self) -> Result<Exit> {
        let project = Project::current()?;
        let repository = Repository::around(project.root())?;
        match self {
            Command::New { title, kind, supersedes, draft, json, consent, options } => {
                let old = supersedes.map(|name| unit::find(&repository, &name)).transpose()?;
                let supersedes = old.as_ref().map(|old| &old.id);
                let title = &title.join(" ");
                let context = draft.then(|| {
                    ProjectContext::new(project.clone(), accept::load(&project, consent)?)
                });
                let context = context.transpose()?;
                // The specifier is checked first, so that no unit is made if it cannot start.
                context.as_ref().map(|context| context.roles().load(SPECIFIER_ROLE)).transpose()?;
                let unit = unit::create(&repository, &NewUnit { title, kind, supersedes })?;
                show_new(unit.clone(), json)?;
                let Some(context) = context else { return Ok(Exit::SUCCESS) };
                let launcher = engine::launcher(&context.project, options);
                return pipeline::draft(
                    context.into(),
                    launcher,
                    &unit,
                    title,
                    terminal::attend_quietly,
                )
                .await;
            }
            Command::List { status, json } => list(&repository, &status, json),
            Command::Approve(change) => change.apply(&project, &repository, UnitStatus::Approved),
            Command::Cancel(change) => change.apply(&project, &repository, UnitStatus::Cancelled),
            Command::Complete(change) => {
                change.apply(&project, &repository, UnitStatus::Implemented)
            }
        }?;
        Ok(Exit::SUCCESS)
    }
}

fn show_new(unit: Unit, json: bool) -> Result<()> {
    if json {
        return terminal::print_json(&UnitRow::of(&ListedUnit {
            id: unit.id.clone(),
            unit: Ok(unit),
        }));
    }
    terminal::print(unit.id.path())?;
    let file = if unit.record.kind() == UnitKind::Task { unit::RECORD } else { unit::SPEC };
    ui::note(format_args!(
        "Say what you want in {}, then run `ringwall unit approve {}`.",
        unit.id.file(file),
        unit.id.number()
    ));
    Ok(())
}
