//! This module holds every action that the page can take. None of them accepts a policy.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::own_program;
use ringwall_base::project::Project;
use ringwall_sandbox::{Live, Options, remove_orphans};
use ringwall_work::on_branch::BRANCH_LABEL;
use ringwall_work::pipeline::{self, Progress};
use ringwall_work::store::{Event, RunId, RunSummary, Store};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::process::Command;
use tokio::task::block_in_place;
use tokio::time::{Instant, sleep};

use super::card::{can_cancel, can_resume};
use super::scan::BackgroundScanner;
use crate::engine;

/// The wait for a run's lock is longer than a notify hook may take.
const HOLD_DEADLINE: Duration = Duration::from_secs(40);
const HOLD_POLL: Duration = Duration::from_millis(100);

pub(super) struct Actions {
    store: Store,
    background: BackgroundScanner,
    options: Options,
}

#[derive(Deserialize)]
struct RunForm {
    run: RunId,
}

#[derive(Deserialize)]
struct ChoicesForm {
    run: RunId,
    /// The page showed this many unread choices.
    unread: u32,
}

#[derive(Deserialize)]
struct ConnectionForm {
    id: String,
    yes: bool,
}

#[derive(Deserialize)]
struct QuestionForm {
    run: RunId,
    /// The page showed this step's question.
    step: u32,
    yes: Option<bool>,
    #[serde(default)]
    text: String,
}

impl Actions {
    pub(super) fn new(store: Store, background: BackgroundScanner, options: Options) -> Actions {
        Actions { store, background, options }
    }

    /// Performs the action that `path` names, and returns a message about its result.
    pub(super) async fn perform(&self, path: &str, form: &[u8]) -> Result<String> {
        let run = || self.summary(read::<RunForm>(form)?.run);
        match path {
            "/connection" => self.connection(read(form)?).await,
            "/answer" => self.answer(read(form)?).await,
            "/resume" => self.resume(run()?).await,
            "/cancel" => self.cancel(run()?).await,
            "/dismiss" => self.note(run()?, Event::Dismissed, "is dismissed"),
            "/read" => self.mark_read(read(form)?),
            _ => bail!(Failure::usage("there is no such action")),
        }
    }

    async fn connection(&self, ConnectionForm { id, yes }: ConnectionForm) -> Result<String> {
        let scan = self.background.latest();
        let held = scan.held.iter().find(|held| held.id == id);
        let held = held.context(Failure::no("that connection no longer waits"))?;
        held.item.answer(yes).await?;
        self.background.forget(&id);
        Ok(if yes { "Allowed until that sandbox ends." } else { "Refused." }.to_owned())
    }

    async fn answer(&self, QuestionForm { run, step, yes, text }: QuestionForm) -> Result<String> {
        self.summary(run)?;
        block_in_place(|| {
            pipeline::answer(&self.store, run, step, yes, &text.replace("\r\n", "\n"))
        })?;
        if Progress::load(&self.store, run)?.questions().next().is_some() {
            return Ok(format!("Answered. {run} has another question."));
        }
        let resumed = self.resume(self.summary(run)?).await;
        Ok(format!("Answered. {}", resumed.context("your answer is kept")?))
    }

    /// Resumes a run by starting `ringwall work`. That command has no terminal and no `--yes`, so
    /// it stops if the policy has widened.
    async fn resume(&self, run: RunSummary) -> Result<String> {
        let id = run.id;
        if !can_resume(&run) {
            bail!(Failure::no(format!("{id} is {}, and cannot be resumed", run.state.name())));
        }
        self.wait_until_unlocked(id).await;
        let mut work = Command::from(own_program::command()?);
        work.arg("-C").arg(&run.root).args(["work", "--detach", &id.to_string()]);
        work.args(self.options.as_arguments()).stdin(Stdio::null());
        let ended = work.output().await.context("cannot start `ringwall work`")?;
        if !ended.status.success() {
            let message = String::from_utf8_lossy(&ended.stderr);
            bail!(Failure::no(format!("{id} does not go on:\n{}", message.trim())));
        }
        Ok(format!("{id} goes on."))
    }

    async fn cancel(&self, run: RunSummary) -> Result<String> {
        if !can_cancel(&run) {
            bail!(Failure::no(format!("{} is {} already", run.id, run.state.name())));
        }
        if !run.state.is_live() {
            self.wait_until_unlocked(run.id).await;
        }
        block_in_place(|| pipeline::cancel(&self.store, run.id))?;
        if !run.state.is_live() {
            let is_its = |live: &Live| live.labels.get(BRANCH_LABEL) == Some(&run.branch);
            remove_orphans(&*engine::chosen(), &Project::recorded(run.root.as_ref())?, is_its)
                .await?;
        }
        Ok(format!("Cancelling {}. Its work is kept, and it can be resumed.", run.id))
    }

    fn mark_read(&self, ChoicesForm { run, unread }: ChoicesForm) -> Result<String> {
        let run = self.summary(run)?;
        if run.unread != unread {
            bail!(Failure::no(format!("the choices of {} have changed; look again", run.id)));
        }
        self.note(run, Event::ChoicesRead, "has no unread choice left")
    }

    /// Waits for a runner to release the run's lock. A runner that has just stopped still writes
    /// the receipt and calls the notify hook. If the lock outlasts the deadline, the runner has the
    /// run in its queue.
    async fn wait_until_unlocked(&self, run: RunId) {
        let started = Instant::now();
        while self.store.is_locked(run) && started.elapsed() < HOLD_DEADLINE {
            sleep(HOLD_POLL).await;
        }
    }

    fn note(&self, run: RunSummary, event: Event, result: &str) -> Result<String> {
        block_in_place(|| self.store.append(run.id, event))?;
        Ok(format!("{} {result}.", run.id))
    }

    fn summary(&self, run: RunId) -> Result<RunSummary> {
        self.store.run(run)?.with_context(|| Failure::usage(format!("there is no run {run}")))
    }
}

fn read<T: DeserializeOwned>(form: &[u8]) -> Result<T> {
    serde_urlencoded::from_bytes(form).context(Failure::usage("the form is not the page's"))
}
