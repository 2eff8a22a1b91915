//! This module implements `ringwall connect`.

use anyhow::Result;
use ringwall_base::error::Exit;
use ringwall_base::interrupts::Interrupts;
use ringwall_base::project::Project;
use ringwall_sandbox::engine::{Command, Stdio};
use ringwall_work::on_branch::{choose, names};
use ringwall_work::setup;

use crate::engine;
use crate::terminal::{self, RawMode};

/// Open another shell, or run another command, in a running sandbox
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ringwall connect
  ringwall connect 7 -- git log --oneline")]
pub(super) struct Args {
    /// A unit, a branch or a sandbox's id. Not needed when only one sandbox runs
    target: Option<String>,
    /// The command. The default is a shell
    #[arg(last = true)]
    command: Vec<String>,
}

impl Args {
    pub(super) async fn run(self) -> Result<Exit> {
        Ok(self.enter().await.unwrap_or_else(|error| terminal::report_own(&error)))
    }

    async fn enter(self) -> Result<Exit> {
        let project = Project::current()?;
        let engine = engine::chosen();
        let mut running = ringwall_sandbox::running(&*engine, &project).await?;
        let purpose = ringwall_sandbox::labels::PURPOSE;
        running.retain(|live| live.labels.get(purpose).is_none_or(|own| own != setup::PURPOSE));
        let live = choose(running, self.target.as_deref(), "running sandbox", names)?;

        let stdio = terminal::stdio();
        let mut interrupts = Interrupts::catch()?;
        let command = Command { env: terminal::terminal_env(stdio), ..Command::new(&self.command) };
        let (process, streams) = live.instance.enter(command, stdio).await?;
        let raw = (stdio == Stdio::Terminal).then(RawMode::enter).transpose()?;
        let sizes = terminal::follow_size(|size| process.resize(size));
        tokio::select! {
            relayed = terminal::relay(streams) => relayed?,
            interrupt = interrupts.next() => return Ok(interrupt.exit),
            Err(error) = sizes, if raw.is_some() => return Err(error),
        }
        process.wait().await.map(Exit)
    }
}
