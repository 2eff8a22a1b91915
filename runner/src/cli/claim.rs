//! This module implements `ringwall claim`.

use std::path::PathBuf;

use anyhow::Result;
use ringwall_base::error::Exit;
use ringwall_base::project::Project;
use ringwall_base::ui;

use crate::engine;
use crate::moved;

/// Bring a project's runs, logs and kept clones along, after its folder was moved
#[derive(clap::Args)]
#[command(after_help = "Example:
  mv ~/shop ~/store && cd ~/store && ringwall claim ~/shop

The policy that you had accepted comes too, unless you have accepted one here.")]
pub(super) struct Args {
    /// Where this checkout was
    old_folder: PathBuf,
}

impl Args {
    pub(super) async fn run(self) -> Result<Exit> {
        let project = Project::current()?;
        let old = moved::find(&project, &self.old_folder)?;
        let engine = engine::chosen();
        moved::claim(&*engine, &old, &project).await?;
        super::clean::clean_shared(&*engine, &old).await?;
        ui::note("Claimed. `ringwall status` shows what waits, and how to go on.");
        Ok(Exit::SUCCESS)
    }
}
