//! The user's `notify` hook hears of each run that stops for a reason that the user did not cause.

use std::io::{Seek, Write};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use crate::pipeline::{Progress, ProjectContext, run_folder};
use crate::store::{Stop, Store};

/// This is enough to send a message. A hook that hangs must not hold up the next unit.
const DEADLINE: Duration = Duration::from_secs(30);

pub(super) async fn announce(
    context: &ProjectContext,
    store: &Store,
    progress: &Progress,
) -> Result<()> {
    let Some((program, arguments)) = context.notify_hook().and_then(|hook| hook.split_first())
    else {
        return Ok(());
    };
    if matches!(progress.stop, Some(Stop::Paused | Stop::Interrupted | Stop::Cancelled)) {
        return Ok(());
    }
    let summary = store.run(progress.id)?.context("the run is gone")?;
    let mut input = tempfile::tempfile()?;
    writeln!(input, "{}", serde_json::to_string(&summary)?)?;
    input.rewind()?;
    let mut command = Command::new(program);
    // The hook does not run in the checkout, where a relative path could name a script that an
    // agent wrote.
    command.args(arguments).current_dir(run_folder(&context.project, progress.id));
    command
        .env("RINGWALL_RUN", progress.id.to_string())
        .env("RINGWALL_STATE", summary.state.name());
    command
        .env("RINGWALL_BRANCH", &summary.branch)
        .stdin(input)
        .stdout(Stdio::null())
        .kill_on_drop(true);
    let status = tokio::time::timeout(DEADLINE, command.status()).await;
    let status =
        status.context("it took too long")?.with_context(|| format!("cannot run {program}"))?;
    ensure!(status.success(), "{status}");
    Ok(())
}
