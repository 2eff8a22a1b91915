//! This module implements `ringwall land`.

use anyhow::Result;
use ringwall_base::error::Exit;
use ringwall_base::git::Repository;
use ringwall_base::project::Project;
use ringwall_sandbox::Options;
use ringwall_sandbox::accept::{self, Snapshot};
use ringwall_sandbox::engine::Feature;
use ringwall_work::on_branch::{Lander, choose_clone};
use ringwall_work::workspace::{KeptClone, Landing};

use crate::engine;
use crate::moved;

/// Bring a sandbox's commits back now, whether it still runs or not
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ringwall land
  ringwall land 7

Exits 3 if the commits wait under sandbox/BRANCH for you to merge them.")]
pub(super) struct Args {
    /// A unit or a branch. Not needed when there is only one clone
    target: Option<String>,
    #[command(flatten)]
    options: Options,
}

impl Args {
    pub(super) async fn run(self) -> Result<Exit> {
        let project = Project::current()?;
        let repository = Repository::around(project.root())?;
        moved::warn_of_unclaimed(&project);
        let mut clones = KeptClone::all(&project)?;
        // The commits of a pipeline's step may land only after its gates and reviews, so its clone
        // is left out.
        clones.retain(|kept| kept.own_branch().is_some());
        let kept = choose_clone(clones, self.target.as_deref())?;

        let launcher = engine::prepared_launcher(&project, self.options).await?;
        let accepted = accept::accepted(&project)?;
        let accepted = accepted.map_or_else(|| Snapshot::of(&project, None), Ok)?;
        let policy = accepted.policy();
        let image = launcher.engine().agent_image(project.root(), policy).await?;
        let lander = Lander::new(&launcher, repository, &image, policy);
        let landing = match kept.folder.take()? {
            Some(workspace) => {
                lander.recover(&workspace, &kept.branch.parse()?)?;
                lander.settle(&workspace).await?
            }
            None => {
                launcher.require(Feature::LiveShares)?;
                lander.deliver(&kept.folder).await?
            }
        };
        Ok(if matches!(landing, Landing::Parked(_)) { Exit::DECIDE } else { Exit::SUCCESS })
    }
}
