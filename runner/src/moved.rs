//! This module handles projects whose folder was moved. Ringwall keeps a project's state by its
//! path, so the runs and clones stay behind until a person claims them in the new place.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::git::{Repository, claim_command};
use ringwall_base::project::{POLICY_FILE, Project};
use ringwall_base::state::ProjectState;
use ringwall_base::ui;
use ringwall_sandbox::engine::Engine;
use ringwall_work::on_branch;
use ringwall_work::pipeline::Progress;
use ringwall_work::store::{RunFilter, RunState, RunSummary, Store};
use ringwall_work::workspace::WorkspaceFolder;

/// The entries in these folders of a project's state are independent, so they can be moved one by
/// one.
const FOLDERS: [&str; 5] =
    ["accepted", "runs", "sandboxes", on_branch::HOMES, on_branch::TRANSCRIPTS];

/// Warns about each moved project whose unfinished work starts at a commit that `project` has, and
/// says how to claim that work.
pub fn warn_of_unclaimed(project: &Project) {
    // This is only advice, so no fault in another project's state may stop the command.
    for old in gone().unwrap_or_default() {
        if shares_commits(&old, project).is_ok_and(|shares| shares == Some(true)) {
            ui::warn(format_args!(
                "there is work from {}, which is gone. If this checkout was there, `{}` brings it here",
                old.root().display(),
                claim_command(old.root())
            ));
        }
    }
}

/// Finds the state that `project` had when its checkout, or its own folder, was at `place`.
pub fn find(project: &Project, place: &Path) -> Result<Project> {
    let place = std::path::absolute(place)?;
    if is_checkout(&place) {
        bail!(Failure::usage(format!(
            "{} is still a checkout, with work of its own",
            place.display()
        )));
    }
    let place = match place.parent().map(Path::canonicalize).zip(place.file_name()) {
        Some((Ok(parent), name)) => parent.join(name),
        _ => place,
    };
    let is_wanted = |old: &Project| {
        old.root().strip_prefix(&place).is_ok_and(|inner| project.root().ends_with(inner))
    };
    let old = gone()?.into_iter().find(is_wanted).with_context(|| {
        Failure::usage(format!("Ringwall knows of no project that was at {}", place.display()))
            .hint("`ringwall status` names each place from which there is work to claim")
    })?;
    if shares_commits(&old, project)? == Some(false) {
        let place = old.root().display();
        bail!(Failure::usage(format!(
            "the work from {place} is on commits that this checkout lacks"
        )));
    }
    Ok(old)
}

/// Moves the clones, runs, logs and accepted policy of `old` to `project`. Nothing that `project`
/// has is replaced, and a claim that is cut short can be made again.
pub async fn claim(engine: &dyn Engine, old: &Project, project: &Project) -> Result<()> {
    let in_use = || {
        Failure::no(format!("a Ringwall that was started in {} still runs", old.root().display()))
            .hint("wait for it to end, or press Ctrl-C in its terminal")
    };
    let store = Store::open()?;
    let repository = Repository::around(project.root())?;
    let holds =
        runs(&store, old)?.into_iter().map(|run| store.lock_run(run.id)?.with_context(in_use));
    let _holds = holds.collect::<Result<Vec<_>>>()?;
    let workspaces =
        WorkspaceFolder::all(old)?.into_iter().map(|found| found.take()?.with_context(in_use));
    let workspaces = workspaces.collect::<Result<Vec<_>>>()?;
    ringwall_base::sweeper::wait(old)?;
    ringwall_sandbox::remove_abandoned(engine, old).await?;
    ringwall_sandbox::remove_orphans(engine, old, |_| true).await?;
    if !ringwall_sandbox::running(engine, old).await?.is_empty() {
        bail!(in_use());
    }

    for workspace in workspaces.iter().filter(|workspace| workspace.folder().has_clone()) {
        workspace.vacate(engine).await?;
        if WorkspaceFolder::keyed(project, workspace.folder().key().to_owned()).exists() {
            ui::note(workspace.set_aside(project, &repository, "moved", None)?);
        } else {
            workspace.move_to(project)?;
        }
    }
    for name in FOLDERS {
        for entry in fs::read_dir(old.state().folder(name)?)? {
            let from = entry?.path();
            let to = project.state().folder(name)?.join(from.file_name().unwrap_or_default());
            if to.symlink_metadata().is_err() {
                fs::rename(&from, to).with_context(|| format!("cannot move {}", from.display()))?;
            }
        }
    }
    project.state().note_root(project.root())?;
    store.move_runs(old, project)
}

/// Returns every project whose checkout is no longer in its place.
fn gone() -> Result<Vec<Project>> {
    let roots = ProjectState::all()?.into_iter().filter_map(|state| state.root());
    roots.filter(|root| !is_checkout(root)).map(|root| Project::recorded(&root)).collect()
}

fn is_checkout(folder: &Path) -> bool {
    let is_in_git = || folder.ancestors().any(|above| above.join(".git").exists());
    folder.join(POLICY_FILE).exists() || folder.exists() && is_in_git()
}

/// Returns whether the unfinished work of `old` starts at a commit that `project` has, or `None` if
/// `old` has no such work.
fn shares_commits(old: &Project, project: &Project) -> Result<Option<bool>> {
    let origins =
        WorkspaceFolder::all(old)?.into_iter().filter_map(|found| found.clone_record().ok()?);
    let mut bases: Vec<_> = origins.map(|origin| origin.base).collect();
    let store = Store::open()?;
    let is_over = |run: &RunSummary| matches!(run.state, RunState::Done | RunState::Cancelled);
    if let Some(latest) = runs(&store, old)?.iter().find(|run| !is_over(run)) {
        bases.extend(Progress::load(&store, latest.id)?.tips.map(|tips| tips.base));
    }
    if bases.is_empty() {
        return Ok(None);
    }
    let repository = Repository::around(project.root())?;
    Ok(Some(bases.iter().any(|base| matches!(repository.resolve(base.as_str()), Ok(Some(_))))))
}

fn runs(store: &Store, project: &Project) -> Result<Vec<RunSummary>> {
    store.runs(&RunFilter { project: Some(project.key()), ..RunFilter::default() })
}
