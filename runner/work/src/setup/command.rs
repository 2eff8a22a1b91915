//! This module runs the project's `setup` command.
//!
//! The command runs in a sandbox of its own, proven like any other. That sandbox has ended before
//! the agent starts, so the agent meets none of setup's processes, hosts or secrets.

use std::time::Duration;

use anyhow::{Context, Result};
use ringwall_base::error::{Cause, Failure};
use ringwall_sandbox::engine::{Chunk, Command};
use ringwall_sandbox::{Launcher, Plan, Sandbox, WORKSPACE};

use super::{Notice, Tell};

/// Setup's sandbox is started with this purpose.
pub const PURPOSE: &str = "setup";

/// The deadline is longer than a cold build of a large project's dependencies.
const DEADLINE: Duration = Duration::from_secs(60 * 60);

/// This is one run of the command.
pub(super) struct Ran {
    pub(super) code: u8,
    /// The command ran in the sandbox with this id.
    pub(super) sandbox: String,
}

/// Runs `command` on the workspace and the home of `plan`.
pub(super) async fn run(
    launcher: &Launcher,
    plan: &Plan,
    command: &[String],
    tell: Tell<'_>,
) -> Result<Ran> {
    tell(Notice::Starting)?;
    let mut own =
        Plan { purpose: PURPOSE.to_owned(), working_dir: WORKSPACE.to_owned(), ..plan.clone() };
    own.edit_policy(|policy| policy["snapshot"]["setup"] = toml_edit::value(true));
    let (sandbox, _) = launcher.hold(own).await?;
    let work = async {
        tell(Notice::Started(sandbox.folder().id()))?;
        let code = execute(&sandbox, command, tell).await;
        if !matches!(code, Ok(0)) {
            sandbox.check_machine().await?;
        }
        code
    };
    let code = within(DEADLINE, work).await;
    let sandbox = sandbox.stop().await?.id().to_owned();
    Ok(Ran { code: code?, sandbox })
}

async fn within(deadline: Duration, work: impl Future<Output = Result<u8>>) -> Result<u8> {
    let late = || {
        Failure::no(format!("setup took more than {} minutes", deadline.as_secs() / 60))
            .because(Cause::SetupTime)
            .hint("`setup` must end by itself, so start no server in it")
    };
    tokio::time::timeout(deadline, work).await.ok().with_context(late)?
}

async fn execute(sandbox: &Sandbox, command: &[String], tell: Tell<'_>) -> Result<u8> {
    let mut process = sandbox.run(Command::new(command)).await?;
    while let Some(Chunk::Stdout(bytes) | Chunk::Stderr(bytes)) = process.output().await? {
        tell(Notice::Output(&bytes))?;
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
