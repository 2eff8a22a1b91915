//! This module changes a unit's status, for `ringwall unit approve`, `cancel` and `complete`.

use anyhow::{Result, bail};
use jiff::Timestamp;
use ringwall_base::error::Failure;
use ringwall_base::git::Repository;
use ringwall_base::project::Project;
use ringwall_base::ui;
use ringwall_work::unit::{self, LogAuthor, Unit, UnitKind, UnitLocation, UnitStatus};
use ringwall_work::workspace::Workspace;

use crate::cli::opening::signing_repository;

#[derive(clap::Args)]
pub(in crate::cli) struct StatusChange {
    /// Its number, name, folder or branch
    unit: String,
    /// Words for the record's log
    #[arg(long, short = 'm', visible_alias = "message", value_name = "TEXT")]
    reason: Option<String>,
}

impl StatusChange {
    pub(super) fn apply(
        self,
        project: &Project,
        repository: &Repository,
        to: UnitStatus,
    ) -> Result<()> {
        let mut unit = unit::find(repository, &self.unit)?;
        let id = unit.id.clone();
        let from = unit.record.status();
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
        let subject = format!("{verb} {id}");
        match unit.place {
            UnitLocation::Branch(..) => unit.save(&signing_repository(project)?, &subject)?,
            UnitLocation::Checkout => unit.save(repository, &subject)?,
        }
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
    let id = &unit.id;
    let from = unit.record.status();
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
