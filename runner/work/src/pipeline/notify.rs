//! The user's hook, which hears of each run that stops for a reason that they did not cause.

use std::io::{Seek, Write};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use super::{Bench, Progress, run_folder};
use crate::store::Stop;

/// Enough to send a message. A hook that hangs must not hold up the next unit.
const DEADLINE: Duration = Duration::from_secs(30);

pub(super) async fn announce(bench: &Bench, progress: &Progress) -> Result<()> {
    let crew = &bench.crew;
    let hook = crew.pipeline().notify.as_ref().or(crew.user.pipeline.notify.as_ref());
    let Some((program, arguments)) = hook.and_then(|hook| hook.split_first()) else {
        return Ok(());
    };
    if matches!(progress.stop, Some(Stop::Paused | Stop::Interrupted | Stop::Cancelled)) {
        return Ok(());
    }
    let summary = bench.store.run(progress.id)?.context("the run is gone")?;
    let mut input = tempfile::tempfile()?;
    writeln!(input, "{}", serde_json::to_string(&summary)?)?;
    input.rewind()?;
    let mut command = Command::new(program);
    // Not the checkout, where a relative path could name a script that an agent wrote.
    command.args(arguments).current_dir(run_folder(&crew.project, progress.id));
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
