//! This module implements the hidden `ringwall sweep`, which other commands start as they end.

use std::path::PathBuf;

use anyhow::Result;
use ringwall_base::error::Exit;
use ringwall_base::project::Project;
use ringwall_work::workspace;

use crate::engine;

/// Remove a project's ended sandboxes and deleted clones, and superseded images
///
/// Other commands start this as they end, so there is no need to run it.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  ringwall sweep /home/me/project")]
pub(super) struct Args {
    /// The project's top folder, which may be gone
    root: PathBuf,
}

impl Args {
    pub(super) async fn run(self) -> Result<Exit> {
        let engine = engine::chosen();
        workspace::sweep(&*engine, &Project::recorded(&self.root)?).await?;
        engine.prune_images().await.map(|_| Exit::SUCCESS)
    }
}
