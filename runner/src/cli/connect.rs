//! `ringwall connect`.

use anyhow::Result;
use ringwall_base::error::{self, Exit};
use ringwall_base::project::Project;
use ringwall_base::terminal::{self, Interrupts, RawMode};
use ringwall_sandbox::engine::{Engine, Stdio};
use ringwall_sandbox::sandbox;
use ringwall_work::on_branch::{choose, names};
use ringwall_work::setup;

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
        Ok(self.enter().await.unwrap_or_else(|error| error::report_own(&error)))
    }

    async fn enter(self) -> Result<Exit> {
        let (project, engine) = (Project::current()?, Engine::connect().await?);
        let mut running = sandbox::running(&engine, &project).await?;
        let purpose = sandbox::labels::PURPOSE;
        running.retain(|live| live.labels.get(purpose).is_none_or(|own| own != setup::PURPOSE));
        let live = choose(running, self.target.as_deref(), "running sandbox", names)?;

        let (stdio, mut interrupts) = (sandbox::stdio(), Interrupts::catch()?);
        let (process, streams) =
            live.enter(&self.command, sandbox::terminal_env(stdio), stdio).await?;
        let raw = (stdio == Stdio::Terminal).then(RawMode::enter).transpose()?;
        let sizes = terminal::follow_size(|size| engine.resize_exec(&process, size));
        tokio::select! {
            relayed = sandbox::relay(streams) => relayed?,
            interrupt = interrupts.next() => return Ok(interrupt.exit),
            Err(error) = sizes, if raw.is_some() => return Err(error),
        }
        engine.wait_exec(&process).await.map(Exit)
    }
}
