//! This module implements `ringwall connect`.

use anyhow::Result;
use ringwall_base::error::Exit;
use ringwall_base::interrupts::Interrupts;
use ringwall_base::project::Project;
use ringwall_sandbox::Live;
use ringwall_sandbox::engine::Command;
use ringwall_work::on_branch::{choose, names};
use ringwall_work::setup;

use crate::{engine, terminal};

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
        let live = choose_running(&Project::current()?, self.target.as_deref()).await?;
        let stdio = terminal::stdio();
        let mut interrupts = Interrupts::catch()?;
        let command = Command { env: terminal::terminal_env(stdio), ..Command::new(&self.command) };
        let (process, streams) = live.instance.enter(command, stdio).await?;
        tokio::select! {
            relayed = terminal::relay(streams, stdio, |size| process.resize(size)) => relayed?,
            interrupt = interrupts.next() => return Ok(interrupt.exit),
        }
        process.wait().await.map(Exit)
    }
}

/// Finds the running sandbox that `target` names, which a person may enter.
pub(super) async fn choose_running(project: &Project, target: Option<&str>) -> Result<Live> {
    let mut running = ringwall_sandbox::running(&*engine::chosen(), project).await?;
    let purpose = ringwall_sandbox::labels::PURPOSE;
    running.retain(|live| live.labels.get(purpose).is_none_or(|own| own != setup::PURPOSE));
    choose(running, target, "running sandbox", names)
}
