//! This module runs the project's `setup` command.
//!
//! The command runs in a sandbox of its own, proven like any other, on the workspace and the home
//! that the agent gets next. That sandbox is removed before the agent starts, so the agent meets
//! none of setup's processes, hosts or secrets.

mod cache;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use ringwall_base::error::{Cause, Failure};
use ringwall_base::git::{Commit, Repository};
use ringwall_sandbox::engine::{Chunk, Command};
use ringwall_sandbox::{Launcher, Plan, Sandbox, WORKSPACE};

pub use self::cache::FOLDER as CACHE_FOLDER;

/// Setup's sandbox is started with this purpose.
pub const PURPOSE: &str = "setup";

/// The deadline is longer than a cold build of a large project's dependencies.
const DEADLINE: Duration = Duration::from_secs(60 * 60);

/// This says whether an agent has had the workspace or the home that setup is about to run on.
#[derive(Clone, Copy)]
pub enum StartingState<'a> {
    /// The workspace is a clone of this commit, and no agent has had it or the home. The home gets
    /// a copy of the project's download cache.
    Untouched(&'a Repository, &'a Commit),
    /// An agent may have written to the workspace or the home.
    Used,
}

/// Runs setup for `plan`, if the policy has one, and returns its exit code. `started` gets the
/// sandbox's id before anything runs there, and `show` gets the output. If this is cancelled,
/// [`ringwall_sandbox::remove_abandoned`] ends the sandbox.
pub async fn run(
    launcher: &Launcher,
    plan: &Plan,
    starting_state: StartingState<'_>,
    started: impl FnOnce(&str) -> Result<()>,
    show: impl FnMut(&[u8]),
) -> Result<u8> {
    let Some(setup) = &plan.accepted.policy().setup else { return Ok(0) };
    if let StartingState::Untouched(..) = starting_state {
        cache::restore(launcher, &plan.home).await?;
    }

    let adjust = plan.adjust.clone();
    let own = Plan {
        purpose: PURPOSE.to_owned(),
        working_dir: WORKSPACE.to_owned(),
        adjust: Arc::new(move |accepted| {
            adjust(accepted)?.edit(|policy| policy["snapshot"]["setup"] = toml_edit::value(true))
        }),
        ..plan.clone()
    };
    let (sandbox, _) = launcher.hold(own).await?;
    let work = async {
        started(sandbox.folder().id())?;
        let code = execute(&sandbox, &setup.command, show).await;
        if !matches!(code, Ok(0)) {
            sandbox.check_machine().await?;
        }
        code
    };
    let ran = within(DEADLINE, work).await;
    sandbox.stop().await?;
    let code = ran?;

    if let (0, StartingState::Untouched(repository, commit)) = (code, starting_state) {
        cache::save(launcher, &plan.home, repository, commit).await?;
    }
    Ok(code)
}

async fn within(deadline: Duration, work: impl Future<Output = Result<u8>>) -> Result<u8> {
    let late = || {
        Failure::no(format!("setup took more than {} minutes", deadline.as_secs() / 60))
            .because(Cause::SetupTime)
            .hint("`setup` must end by itself, so start no server in it")
    };
    tokio::time::timeout(deadline, work).await.ok().with_context(late)?
}

async fn execute(sandbox: &Sandbox, command: &[String], mut show: impl FnMut(&[u8])) -> Result<u8> {
    let mut process = sandbox.run(Command::new(command)).await?;
    while let Some(Chunk::Stdout(bytes) | Chunk::Stderr(bytes)) = process.output().await? {
        show(&bytes);
    }
    process.exit_code().await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_setup_that_never_ends_has_a_cause_of_its_own() {
        let late = within(Duration::ZERO, std::future::pending()).await.unwrap_err();
        assert_eq!(ringwall_base::error::cause_of(&late), Cause::SetupTime);
        assert_eq!(within(DEADLINE, async { Ok(7) }).await.unwrap(), 7);
    }
}
