//! This module implements `ringwall work --detach`. Everything that can fail at once is tried
//! before the work goes to the background.

use std::fs::File;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use ringwall_base::error::Exit;
use ringwall_base::{own_program, state, ui};
use ringwall_work::pipeline::{Batch, Job, Run, run_folder};
use serde_json::json;

use crate::terminal;

const POLL: Duration = Duration::from_millis(50);

pub(super) async fn start(
    batch: &Arc<Batch>,
    jobs: Vec<Job>,
    parallel: u16,
    json: bool,
) -> Result<Exit> {
    let queued = jobs.into_iter().map(|job| Run::queue(batch, job)).collect::<Result<Vec<_>>>()?;
    let runs: Vec<_> = queued.into_iter().map(|run| run.log.progress()).collect();
    let ids: Vec<_> = runs.iter().map(|run| run.id.to_string()).collect();
    let folder = run_folder(&batch.context.project, runs[0].id);
    state::make_private_folder(&folder)?;
    let summary = folder.join("summary.txt");
    let log = folder.join("detached.log");

    let mut command = own_program::command()?;
    command.args(["work", "--detached", "--parallel", &parallel.to_string()]).args(&ids);
    command.args(batch.sandboxes.launcher.options().as_arguments());
    command.stdin(Stdio::null()).stdout(File::create(&summary)?).stderr(File::create(&log)?);
    let mut child = command.spawn().context("cannot start the background process")?;
    while batch.store.facts(runs[0].id, runs[0].seq)?.is_empty() {
        if child.try_wait()?.is_some() && batch.store.facts(runs[0].id, runs[0].seq)?.is_empty() {
            bail!(
                "the background process ended at once:\n{}",
                std::fs::read_to_string(&log)?.trim()
            );
        }
        tokio::time::sleep(POLL).await;
    }
    ui::note(format_args!(
        "Working in the background. Follow it with `ringwall logs --follow {0}`, end it with \
         `ringwall stop {0}`.\nThe summary will be in {1}",
        ids[0],
        summary.display()
    ));
    match json {
        true => terminal::print_json(
            &json!({ "runs": ids, "pid": child.id(), "summary": summary, "log": log }),
        ),
        false => terminal::print(ids.join("\n")),
    }?;
    Ok(Exit::SUCCESS)
}
