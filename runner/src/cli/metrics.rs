//! This module implements `ringwall metrics`.

use anyhow::{Result, bail};
use ringwall_base::error::{Exit, Failure};
use ringwall_base::project::Project;

use crate::engine;
use crate::terminal;

/// Print a running sandbox's Prometheus metrics
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ringwall metrics\n  ringwall metrics --sandbox 3fa91c07be")]
pub(super) struct Args {
    /// Which sandbox, if several run
    #[arg(long, value_name = "ID")]
    sandbox: Option<String>,
}

impl Args {
    pub(super) async fn run(self) -> Result<Exit> {
        let engine = engine::chosen();
        let project = Project::current()?;
        let running = ringwall_sandbox::chosen(&*engine, &project, self.sandbox.as_deref()).await?;
        let [live] = &running[..] else {
            let ids: Vec<_> = running.iter().map(|live| live.folder.id()).collect();
            let hint = format!("pass --sandbox with one of {}", ids.join(", "));
            bail!(Failure::usage("several sandboxes run").hint(hint));
        };
        terminal::print(ringwall_sandbox::services::metrics(live).await?.trim_end())?;
        Ok(Exit::SUCCESS)
    }
}
