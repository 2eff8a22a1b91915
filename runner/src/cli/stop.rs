//! This module implements `ringwall stop`.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::future::try_join_all;
use ringwall_base::error::{Exit, Failure};
use ringwall_base::project::Project;
use ringwall_base::ui;
use ringwall_sandbox::Live;
use ringwall_work::on_branch::{BRANCH_LABEL, choose, names};
use ringwall_work::pipeline;
use ringwall_work::store::{RunFilter, RunId, RunState, RunSummary, Store};
use ringwall_work::workspace::WorkspaceFolder;
use tokio::time::{sleep, timeout};

use crate::engine;

/// A command has this long to end after SIGTERM. A shell ignores that signal, so the time is short.
const GRACE: Duration = Duration::from_secs(3);

/// The sandbox's own runner has this long to remove the sandbox and land its commits.
const RUNNER_DEADLINE: Duration = Duration::from_secs(120);

const POLL: Duration = Duration::from_millis(100);

/// End a running sandbox, whose commits land as on any exit, or cancel a run of the pipeline
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ringwall stop 7
  ringwall stop --all")]
pub(super) struct Args {
    /// A unit, a branch, a run such as r12, or a sandbox's id. Not needed when only one sandbox runs
    target: Option<String>,
    /// Every sandbox of this project, but one that Compose started
    #[arg(long, conflicts_with = "target")]
    all: bool,
}

impl Args {
    pub(super) async fn run(self) -> Result<Exit> {
        let project = Project::current()?;
        let engine = engine::chosen();
        let mut running = ringwall_sandbox::running(&*engine, &project).await?;
        let store = Store::open()?;
        let runs = self.runs(&store, &project, &running)?;
        try_join_all(runs.iter().map(|run| cancel(&store, run))).await?;
        if !runs.is_empty() {
            let is_cancelled = |live: &Live| {
                runs.iter().any(|run| live.labels.get(BRANCH_LABEL) == Some(&run.branch))
            };
            ringwall_sandbox::remove_orphans(&*engine, &project, is_cancelled).await?;
            if !self.all {
                return Ok(Exit::SUCCESS);
            }
            running = ringwall_sandbox::running(&*engine, &project).await?;
        }
        if running.extract_if(.., |live| live.folder.is_compose()).count() > 0 {
            ui::note("The sandbox that Compose started ends with `docker compose down`.");
        }
        if running.is_empty() && self.target.is_none() {
            ui::note("Nothing to stop.");
        } else if !self.all {
            running = vec![choose(running, self.target.as_deref(), "running sandbox", names)?];
        }
        try_join_all(running.iter().map(|live| stop(&project, live))).await?;
        ringwall_sandbox::remove_abandoned(&*engine, &project).await?;
        Ok(Exit::SUCCESS)
    }

    /// Returns the runs that the arguments name. A run must be cancelled, because it would start
    /// another sandbox if only its sandbox were ended.
    fn runs(&self, store: &Store, project: &Project, running: &[Live]) -> Result<Vec<RunSummary>> {
        if self.target.as_ref().is_some_and(|target| target.parse::<RunId>().is_ok()) {
            let run = pipeline::find_run(store, project, self.target.as_deref())?;
            return Ok(Vec::from_iter(Some(run).filter(|run| run.state != RunState::Done)));
        }
        let mut runs =
            store.runs(&RunFilter { project: Some(project.key()), ..RunFilter::default() })?;
        runs.retain(|run| run.state.is_live());
        let is_of =
            |live: &Live, run: &RunSummary| live.labels.get(BRANCH_LABEL) == Some(&run.branch);
        match &self.target {
            Some(target) => runs.retain(|run| {
                run.answers_to(target)
                    || running.iter().any(|live| live.folder.id() == target && is_of(live, run))
            }),
            None if self.all || runs.is_empty() => {}
            None if runs.len() == 1 && running.iter().all(|live| is_of(live, &runs[0])) => {}
            None => {
                bail!(Failure::usage("more than one thing runs").hint("name one, or pass --all"))
            }
        }
        Ok(runs)
    }
}

async fn cancel(store: &Store, run: &RunSummary) -> Result<()> {
    pipeline::cancel(store, run.id)?;
    let over = async {
        while run.state.is_live() && store.is_locked(run.id) {
            sleep(POLL).await;
        }
        anyhow::Ok(())
    };
    let late = || format!("the runner of {} does not answer; is it suspended?", run.id);
    timeout(RUNNER_DEADLINE, over).await.ok().with_context(late)??;
    ui::note(match store.replacement(run.id)?.filter(|_| run.command == "work") {
        Some(later) => format!("Cancelled {}, which {later} has replaced.", run.id),
        None => format!("Cancelled {}; {}.", run.id, run.id.how_to_go_on(&run.command)),
    });
    Ok(())
}

async fn stop(project: &Project, live: &Live) -> Result<()> {
    live.instance.signal("SIGTERM").await?;
    if timeout(GRACE, live.instance.init().wait()).await.is_err() {
        live.instance.signal("SIGKILL").await?;
    }
    let name = names(live).swap_remove(0);
    let folder =
        live.labels.get(BRANCH_LABEL).map(|branch| WorkspaceFolder::named(project, branch));
    let is_over = || {
        let is_landing = folder.as_ref().map_or(Ok(false), WorkspaceFolder::is_taken)?;
        anyhow::Ok(!is_landing && live.folder.claim()?.is_some())
    };
    let over = async {
        while !is_over()? {
            sleep(POLL).await;
        }
        anyhow::Ok(())
    };
    let late = || format!("{name} has ended, but its runner has not finished; is it suspended?");
    timeout(RUNNER_DEADLINE, over).await.ok().with_context(late)??;
    ui::note(format_args!("Stopped {name}."));
    if folder.is_some_and(|folder| folder.has_clone()) {
        ui::note("Its clone is kept. `ringwall status` says why.");
    }
    Ok(())
}
