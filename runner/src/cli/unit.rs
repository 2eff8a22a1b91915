//! This module implements `ringwall unit`.

use anyhow::{Result, bail};
use jiff::Timestamp;
use ringwall_base::error::{Exit, Failure};
use ringwall_base::git::{Branch, Repository};
use ringwall_base::project::Project;
use ringwall_base::text::Table;
use ringwall_base::ui;
use ringwall_policy::SPECIFIER_ROLE;
use ringwall_sandbox::Options;
use ringwall_sandbox::accept::{self, Consent};
use ringwall_work::pipeline::{self, ProjectContext};
use ringwall_work::unit::{
    self, ListedUnit, LogAuthor, NewUnit, Unit, UnitKind, UnitLocation, UnitStatus,
};
use ringwall_work::workspace::Workspace;
use serde::Serialize;

use crate::{engine, terminal};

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
    Approve(ReviewedChange),
    /// Give a unit up. Its branch stays
    #[command(after_help = EXAMPLES)]
    Cancel(ReviewedChange),
    /// Mark a unit as implemented
    #[command(after_help = EXAMPLES)]
    Complete(ReviewedChange),
}

#[derive(clap::Args)]
pub(super) struct ReviewedChange {
    /// Its number, name, folder or branch
    unit: String,
    /// Words for the record's log
    #[arg(long, short = 'm', visible_alias = "message", value_name = "TEXT")]
    reason: Option<String>,
}

#[derive(Serialize)]
struct Row<'a> {
    number: u32,
    name: String,
    path: String,
    kind: Option<UnitKind>,
    status: Option<UnitStatus>,
    title: Option<&'a str>,
    branch: Option<&'a Branch>,
    error: Option<String>,
}

impl Command {
    pub(super) async fn run(self) -> Result<Exit> {
        let project = Project::current()?;
        let repository = Repository::around(project.root())?;
        match self {
            Command::New { title, kind, supersedes, draft, json, consent, options } => {
                let old = supersedes.map(|words| unit::find(&repository, &words)).transpose()?;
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
        return terminal::print_json(&Row::of(&ListedUnit { id: unit.id.clone(), unit: Ok(unit) }));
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

fn list(repository: &Repository, wanted: &[UnitStatus], json: bool) -> Result<()> {
    let found = unit::list(repository)?;
    for pair in found.windows(2).filter(|pair| pair[0].id.number() == pair[1].id.number()) {
        ui::warn(format_args!("{} and {} have the same number", pair[0].id, pair[1].id));
    }
    let mut rows: Vec<_> = found.iter().map(Row::of).collect();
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

impl Row<'_> {
    fn of(found: &ListedUnit) -> Row<'_> {
        let unit = found.unit.as_ref().ok();
        Row {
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

impl ReviewedChange {
    fn apply(self, project: &Project, repository: &Repository, to: UnitStatus) -> Result<()> {
        let mut unit = unit::find(repository, &self.unit)?;
        let (id, from) = (unit.id.clone(), unit.record.status());
        if from == to || (from, to) == (UnitStatus::InProgress, UnitStatus::Approved) {
            ui::note(format_args!("{id} is already {from}."));
            return if to == UnitStatus::Approved { unit.vouch(repository) } else { Ok(()) };
        }
        check(repository, &unit, to)?;
        // The workspace is locked, because a commit on the branch would keep a running sandbox's
        // commits from landing.
        let _idle = match &unit.place {
            UnitLocation::Branch(branch, _) => Some(Workspace::of_branch(project, branch)?),
            UnitLocation::Checkout => None,
        };
        let (verb, done) = match to {
            UnitStatus::Cancelled => ("Cancel", "Cancelled."),
            UnitStatus::Implemented => ("Complete", "Completed."),
            _ => ("Approve", "Approved."),
        };
        unit.record.set_status(to)?;
        let entry = format!("{done} {}", self.reason.unwrap_or_default());
        unit.record.append(Timestamp::now(), LogAuthor::Human, &entry);
        unit.save(repository, &format!("{verb} {id}"))?;
        if to == UnitStatus::Approved {
            unit.vouch(repository)?;
        }
        ui::note(match &unit.place {
            UnitLocation::Checkout => format!("{id} is {to}. Commit {}.", id.path()),
            UnitLocation::Branch(branch, _) => format!("{id} is {to}, by a commit on {branch}."),
        });
        Ok(())
    }
}

/// Returns whether the spec has only headings and comments, like the template that `unit new`
/// writes.
fn says_nothing(spec: &str) -> bool {
    let is_comment = |line: &str| line.starts_with("<!--") && line.ends_with("-->");
    spec.lines()
        .map(str::trim)
        .all(|line| line.is_empty() || line.starts_with('#') || is_comment(line))
}

fn check(repository: &Repository, unit: &Unit, to: UnitStatus) -> Result<()> {
    let (id, from) = (&unit.id, unit.record.status());
    if from.is_frozen() {
        let hint = format!("go on with `ringwall unit new TITLE --supersedes {id}`");
        bail!(Failure::no(format!("{id} is {from}, which is final")).hint(hint));
    }
    if (from, to) == (UnitStatus::Draft, UnitStatus::Implemented) {
        let hint = format!("run `ringwall unit approve {id}` first");
        bail!(Failure::no(format!("{id} was never approved")).hint(hint));
    }
    if to == UnitStatus::Approved {
        let spec = unit.read(repository, unit::SPEC)?;
        if spec.is_none() && unit.record.kind() != UnitKind::Task {
            bail!(Failure::no(format!("there is no {} to approve", id.file(unit::SPEC))));
        }
        if spec.as_deref().is_some_and(says_nothing) {
            let file = id.file(unit::SPEC);
            ui::warn(format_args!("{file} has only headings, so agents will go by its title"));
        }
        if unit.place != UnitLocation::Checkout
            && unit.uncommitted(repository)?.contains(&id.file(unit::SPEC))
            && UnitLocation::Checkout.read(repository, &id.file(unit::SPEC))? != spec
        {
            let message =
                format!("{} here differs from the one on its branch", id.file(unit::SPEC));
            let hint = format!("commit the one you mean on {}, and remove this copy", unit.branch);
            bail!(Failure::decide(message).hint(hint));
        }
    }
    if to == UnitStatus::Implemented {
        let plan = unit.read(repository, unit::PLAN)?.unwrap_or_default();
        let open = plan.lines().filter(|line| line.trim_start().get(1..5) == Some(" [ ]")).count();
        if open > 0 {
            ui::warn(format_args!("{} still has open boxes: {open}", id.file(unit::PLAN)));
        }
    }
    Ok(())
}
