//! This module implements `ringwall watch`.

use std::fs::File;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use ringwall_base::error::{Exit, Failure};
use ringwall_base::interrupts::Interrupts;
use ringwall_base::policy_file;
use ringwall_base::project::{POLICY_FILE, Project};
use ringwall_base::ui;
use ringwall_forge::api::blocking;
use ringwall_forge::delivery::{ForgeAccess, ForgeDelivery, PendingReview, WatchQueue};
use ringwall_sandbox::Options;
use ringwall_sandbox::accept::{self, Snapshot};
use ringwall_work::pipeline::{self, Batch, ProjectContext};
use ringwall_work::store::Store;

use crate::engine;

const EXAMPLES: &str = "Examples:
  ringwall watch
  ringwall watch --once          # one round, for cron or CI
  ringwall watch --interval 5m --parallel 2

It works on approved units and on issues with the label `ringwall`, answers and merges its own pull
requests, and reviews new pushes and `/ringwall review` comments. Only people with write access can
start anything. It never accepts a changed policy, and it stops if `validate` fails.";

/// Work the queue of units, issues and pull requests, unattended
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// Do what is due now, and end
    #[arg(long)]
    once: bool,
    /// The pause between rounds
    #[arg(long, value_name = "TIME", default_value = "1m", value_parser = read_interval)]
    interval: Duration,
    /// Work on this many units at once
    #[arg(long, short = 'j', value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    parallel: u16,
    #[command(flatten)]
    options: Options,
}

impl Args {
    pub(super) async fn run(self) -> Result<Exit> {
        let project = Project::current()?;
        let lock = File::create(project.state().folder("locks")?.join("watch"))?;
        lock.try_lock().context(Failure::no("another `ringwall watch` has this project"))?;
        let mut queue = WatchQueue::default();
        let mut interrupts = Interrupts::catch()?;
        let mut is_first = true;
        loop {
            let project = project.clone();
            let poll = blocking(move || {
                let due = open(project, &mut queue).and_then(|access| {
                    let (jobs, reviews) = queue.due(&access, &Store::open()?)?;
                    Ok((access, jobs, reviews))
                });
                Ok((queue, due))
            });
            let due;
            (queue, due) = tokio::select! {
                biased;
                interrupt = interrupts.next() => return Ok(interrupt.exit),
                polled = poll => polled?,
            };
            // An error in the first poll ends the command, so that a wrong token or policy shows at
            // once. Later errors may be outages, and are waited out.
            let due = if std::mem::take(&mut is_first) {
                Some(due?)
            } else {
                queue.notices.unless_failed(due)
            };
            let mut exit = Exit::SUCCESS;
            if let Some((access, jobs, reviews)) = due {
                match self.work_on_due(access, jobs, reviews, &mut queue).await {
                    Ok(PollResult::Ended(ended)) => exit = ended,
                    Ok(PollResult::Broken(reason)) => bail!(Failure::no(reason)),
                    Err(error) => drop(queue.notices.unless_failed::<()>(Err(error))),
                }
            }
            tokio::select! {
                biased;
                interrupt = interrupts.next() => return Ok(interrupt.exit),
                () = async {}, if self.once => return Ok(queue.notices.exit.unwrap_or(exit)),
                () = tokio::time::sleep(self.interval) => {}
            }
        }
    }

    async fn work_on_due(
        &self,
        access: ForgeAccess,
        jobs: Vec<pipeline::Job>,
        reviews: Vec<PendingReview>,
        queue: &mut WatchQueue,
    ) -> Result<PollResult> {
        let all: Vec<_> =
            reviews.iter().flat_map(|review| review.jobs()).chain(jobs.iter().cloned()).collect();
        // A later poll comes back to whatever is slow.
        let delivery = ForgeDelivery::without_waiting(&access);
        let launcher = engine::launcher(&access.context.project, self.options.clone());
        let batch = match all.is_empty() {
            true => None,
            false => {
                Some(Batch::new(access.context.clone(), delivery, launcher, &all, false).await?)
            }
        };
        let mut exit = Exit::SUCCESS;
        // Reviews go first, because they are short and someone is waiting for them.
        for mut reviewing in reviews {
            let stopped = match &batch {
                Some(batch) if batch.halts.signal().is_some() => {
                    return Ok(PollResult::Ended(exit));
                }
                Some(batch) => match queue.notices.unless_failed(reviewing.run(batch).await) {
                    Some(stopped) => stopped,
                    None => continue,
                },
                None => None,
            };
            if let Some(stop) = stopped {
                exit = stop.exit();
                continue;
            }
            let reviewed = reviewing.finish();
            let access = access.clone();
            let posted = blocking(move || {
                Ok(reviewed.save(&access.context).and(reviewed.post(&access))?.map(str::to_owned))
            });
            if let Some(url) = queue.notices.unless_failed(posted.await).flatten() {
                ui::note(format_args!("The review is posted on {url}"));
            }
        }
        let Some(batch) = batch else { return Ok(PollResult::Ended(exit)) };
        let ended = pipeline::work(&batch, jobs, self.parallel.into()).await?;
        if let Some(reason) = batch.halts.blocked() {
            return Ok(PollResult::Broken(reason.clone()));
        }
        let mut exits = ended.iter().flat_map(|run| &run.stop).map(|stop| stop.exit());
        Ok(PollResult::Ended(
            exits.find(|exit| ![Exit::SUCCESS, Exit::DECIDE].contains(exit)).unwrap_or(exit),
        ))
    }
}

enum PollResult {
    Ended(Exit),
    /// The `validate` command failed, for this reason.
    Broken(String),
}

/// Opens the project under the accepted policy, even if the checkout's file has changed since.
fn open(project: Project, queue: &mut WatchQueue) -> Result<ForgeAccess> {
    let accepted = accept::accepted(&project)?.with_context(|| {
        Failure::decide("no policy has been accepted, and `watch` accepts none")
            .hint("run `ringwall policy apply`")
    })?;
    let file = policy_file::read_if_present(&project.policy_path());
    let proposed = file.and_then(|file| Snapshot::of(&project, file.as_deref()));
    if !proposed.is_ok_and(|proposed| proposed.text() == accepted.text()) {
        queue.notices.say(format!(
            "warning: {POLICY_FILE} has changed, and counts only after `ringwall policy apply`"
        ));
    }
    Ok(ForgeAccess::new(ProjectContext::new(project, accepted)?.into()))
}

fn read_interval(text: &str) -> Result<Duration> {
    let interval = humantime::parse_duration(text)?;
    anyhow::ensure!(interval >= Duration::from_secs(1), "it must be a second or more");
    Ok(interval)
}
