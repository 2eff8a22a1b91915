//! This module implements `ringwall clean`.

use std::fs;

use anyhow::Result;
use ringwall_base::error::Exit;
use ringwall_base::project::Project;
use ringwall_base::{sweeper, ui};
use ringwall_sandbox::engine::Engine;
use ringwall_work::on_branch::{HOMES, TRANSCRIPTS, choose_clone};
use ringwall_work::store::Store;
use ringwall_work::workspace::{self, KeptClone, Workspace, WorkspaceFolder, discard_folder};
use ringwall_work::{harness, pipeline, setup};

use crate::engine;
use crate::session::SessionFolder;

/// Remove what Ringwall made for this project and no longer needs
///
/// That is: the sandboxes of runners that were killed, the project's idle network, the homes of
/// branches that have no clone, setup's results and download cache, and superseded images. Runs of
/// any project that are past the limits in [history] are pruned. Running sandboxes, branches and audit logs are never touched.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ringwall clean
  ringwall clean 7 --force      # give up the kept clone of unit 7")]
pub(super) struct Args {
    /// Only the kept clone of this unit or branch
    target: Option<String>,
    /// Delete kept clones too, with their uncommitted and unlanded work
    #[arg(long)]
    force: bool,
    /// Delete harness transcripts too, and the homes of steps, which hold theirs
    #[arg(long)]
    transcripts: bool,
}

impl Args {
    pub(super) async fn run(self) -> Result<Exit> {
        let project = Project::current()?;
        let engine = engine::chosen();
        sweeper::wait(&project)?;
        workspace::sweep(&*engine, &project).await?;
        let folders = match &self.target {
            Some(target) => vec![choose_clone(KeptClone::all(&project)?, Some(target))?.folder],
            None => {
                clean_shared(&*engine, &project).await?;
                all_folders(&project)?
            }
        };
        let mut any_stays = false;
        for folder in folders {
            any_stays |= match folder.take()? {
                Some(workspace) => !self.clean(&*engine, &project, &workspace).await?,
                None => {
                    ui::note(format_args!("{} is in use, and stays.", folder.key()));
                    true
                }
            };
        }
        if self.target.is_none() {
            self.prune(&project)?;
            for image in engine.prune_images().await? {
                ui::note(format_args!("Removed the superseded image {image}."));
            }
        }
        Ok(if any_stays && self.target.is_some() { Exit::NO } else { Exit::SUCCESS })
    }

    fn prune(&self, project: &Project) -> Result<()> {
        let store = Store::open()?;
        if self.transcripts {
            pipeline::discard_homes(&store, project)?;
        }
        let pruned = pipeline::prune(&store, &harness::user_defaults()?.history)?;
        let deleted = pruned.deleted.len();
        let thinned = pruned.thinned.len();
        if deleted + thinned > 0 {
            ui::note(format_args!(
                "Runs deleted: {deleted}. Runs that lost their activity and homes: {thinned}."
            ));
        }
        for (run, why) in pruned.spared {
            ui::note(format_args!("{run} stays: {}.", why.replace("RUN", &run.to_string())));
        }
        Ok(())
    }

    /// Deletes the workspace's clone and home. Returns false if they stay, because the clone may
    /// hold work.
    async fn clean(
        &self,
        engine: &dyn Engine,
        project: &Project,
        workspace: &Workspace,
    ) -> Result<bool> {
        workspace.vacate(engine).await?;
        let kept = workspace.folder().kept()?;
        if let Some(kept) = kept.as_ref().filter(|_| !self.force) {
            ui::note(format_args!(
                "The clone of {} stays, since it may hold work that has not landed: {}.",
                kept.branch,
                kept.advice()
            ));
            return Ok(false);
        }
        workspace.discard(engine).await?;
        for folder in [HOMES].into_iter().chain(self.transcripts.then_some(TRANSCRIPTS)) {
            discard_folder(
                project,
                &project.state().path().join(folder).join(workspace.folder().key()),
            )?;
        }
        if let Some(kept) = kept {
            ui::note(format_args!("Deleted the clone of {}.", kept.branch));
        }
        Ok(true)
    }
}

pub(super) async fn clean_shared(engine: &dyn Engine, project: &Project) -> Result<()> {
    engine.clean_up(project).await?;
    for session in SessionFolder::all(project)?.iter().filter(|session| session.is_over()) {
        session.folder.remove()?;
    }
    setup::forget(project)?;
    setup::forget_downloads(project)
}

/// Returns every workspace that has a clone, a home or transcripts.
fn all_folders(project: &Project) -> Result<Vec<WorkspaceFolder>> {
    let mut all = WorkspaceFolder::all(project)?;
    for folder in [HOMES, TRANSCRIPTS] {
        for entry in fs::read_dir(project.state().folder(folder)?)? {
            let key = entry?.file_name().to_string_lossy().into_owned();
            if !key.starts_with('.') && all.iter().all(|known| known.key() != key) {
                all.push(WorkspaceFolder::keyed(project, key));
            }
        }
    }
    Ok(all)
}
