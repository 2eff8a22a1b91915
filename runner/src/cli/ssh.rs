//! This module implements `ringwall ssh-config`, and the command that its entry runs.

use anyhow::Result;
use ringwall_base::error::Exit;
use ringwall_base::project::Project;
use ringwall_base::ui;

use super::connect::choose_running;
use crate::{ssh, terminal};

/// Print an entry for ~/.ssh/config, through which ssh, scp and editors enter a running sandbox
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ringwall ssh-config >> ~/.ssh/config
  ringwall ssh-config fix-login >> ~/.ssh/config")]
pub(super) struct ConfigArgs {
    /// A unit or a branch. Without one, the entry leads to the project's only running sandbox
    target: Option<String>,
}

/// Be the ssh server of a running sandbox, on standard input and output
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ringwall ssh-serve fix-login")]
pub(super) struct ServeArgs {
    /// A unit, a branch or a sandbox's id
    target: Option<String>,
}

impl ConfigArgs {
    pub(super) fn run(self) -> Result<Exit> {
        let project = Project::current()?;
        let (host, entry) =
            ssh::entry(&std::env::current_exe()?, project.root(), self.target.as_deref())?;
        // The file to which this is added may not end with a line end.
        terminal::print(format_args!("\n{entry}"))?;
        ui::note(format_args!(
            "With this in ~/.ssh/config, `ssh {host}` enters the sandbox while it runs. The project is \
             at /workspace."
        ));
        Ok(Exit::SUCCESS)
    }
}

impl ServeArgs {
    pub(super) async fn run(self) -> Result<Exit> {
        let live = choose_running(&Project::current()?, self.target.as_deref()).await?;
        ssh::serve(live.instance).await.map(|()| Exit::SUCCESS)
    }
}
