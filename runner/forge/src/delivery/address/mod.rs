//! `ringwall address` fixes what a pull request's reviewers asked for.

mod plan;

use std::sync::Arc;

use anyhow::{Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::git::{Branch, Commit};
use ringwall_work::pipeline::stages::{IMPLEMENT, whole_pipeline};
use ringwall_work::pipeline::{Batch, Job, Progress, ProjectContext, REVIEW_THREADS, Run, Tips};
use ringwall_work::store::{Delivery, Move, Phase, RunFilter, Stop, Store, Subject};

pub(super) use self::plan::planning_prompt;
use super::ForgeAccess;
use super::pull::request::ThreadRequest;
use super::pull::threads::Conversation;
use crate::forge::{Pull, PullState, TokenUse};

pub(super) const COMMAND: &str = "address";

/// The changes that a pull request's reviewers ask for, and the job that makes them.
pub struct RequestedChanges {
    pub pull: Pull,
    /// The threads that nobody has worked on yet.
    pub plan: Vec<ThreadRequest>,
    pub job: Job,
    /// An earlier try was cut short, and has work or answers left.
    pub is_unfinished: bool,
    /// The branch's tip on the forge. What is there already is not this run's work, and is not
    /// reviewed.
    theirs: Commit,
}

impl RequestedChanges {
    pub fn of(access: &ForgeAccess, store: &Store, number: u64) -> Result<RequestedChanges> {
        let context = &access.context;
        let forge = access.follow_forge()?;
        let pull = forge.require_pull(number)?;
        if pull.state != PullState::Open {
            bail!(Failure::no(format!("{} is not open", pull.url)));
        }
        forge.require(TokenUse::Push)?;
        let branch: Branch = pull.branch.parse()?;
        let is_default = [&context.upstream.default_branch, &forge.base].contains(&&branch)
            || pull.branch == forge.about.default_branch;
        let theirs =
            if !forge.has_branch_of(&pull) || is_default { None } else { forge.fetch(&branch)? };
        let Some(theirs) = theirs else {
            bail!(
                Failure::usage(format!("Ringwall cannot push to the branch of {}", pull.url)).hint(
                    "it pushes to no fork but your own, and to no default branch; `ringwall review` still works"
                )
            );
        };
        let earlier = run_of(context, store, &pull)?;
        let is_unfinished = earlier.as_ref().is_some_and(|run| run.stop != Some(Stop::Done));
        let earlier = earlier.filter(|run| is_unfinished || run.subject.is_whole_pipeline());
        let mut plan = Conversation::read(forge, &context.policy().forge, &pull)?.unanswered()?;
        plan.retain(|request| {
            earlier.iter().flat_map(|run| &run.findings).all(|finding| finding.id != request.id)
        });
        let job = match &earlier {
            Some(progress) => Job::of_run(context, progress)?,
            None => new_job(context, &pull, branch),
        };
        if !job.stages.iter().any(|stage| stage.name == IMPLEMENT) {
            bail!(Failure::usage(
                "`steps` under [pipeline] has no \"implement\", so nobody can fix anything"
            ));
        }
        Ok(RequestedChanges { pull, plan, job, is_unfinished, theirs })
    }

    /// Gives the plan to the implementer. The pipeline then runs as usual, up to the push.
    pub async fn run(self, batch: &Arc<Batch>) -> Result<Progress> {
        let repository = &batch.context.repository;
        let branch = self.job.subject.branch.clone();
        let run = Run::queue(batch, self.job)?;
        if run.log.progress().tips.is_none() {
            if repository.tip(&branch)?.is_none() {
                repository.create_branch(&branch, &self.theirs)?;
            }
            run.log.record_delivery(Delivery::Opened {
                number: self.pull.number,
                url: self.pull.url,
            })?;
            run.branch()
                .move_to(Tips { base: self.theirs.clone(), head: self.theirs }, Move::Commits)?;
        }
        if !self.plan.is_empty() {
            run.log.send_back(
                REVIEW_THREADS,
                self.plan.into_iter().map(ThreadRequest::finding).collect(),
            )?;
        }
        run.drive().await.map(|_| run.log.progress())
    }
}

/// Finds the latest run that has this pull request.
pub(super) fn run_of(
    context: &ProjectContext,
    store: &Store,
    pull: &Pull,
) -> Result<Option<Progress>> {
    for run in store.runs(&RunFilter::on_branch(context.project.key(), pull.branch.as_str()))? {
        let progress = Progress::load(store, run.id)?;
        if progress.pull().is_some_and(|(number, _)| number == pull.number) {
            return Ok(Some(progress));
        }
    }
    Ok(None)
}

fn new_job(context: &ProjectContext, pull: &Pull, branch: Branch) -> Job {
    let mut stages = whole_pipeline(context.policy());
    stages.retain(|stage| {
        stage.name == IMPLEMENT || stage.phase == Phase::Preflight || stage.phase >= Phase::Gates
    });
    let task = format!(
        "Reviewers of the pull request {:?} asked for changes, which the implementer gets as findings. The work is to make those changes, and no others.",
        pull.title
    );
    let subject = Subject {
        command: COMMAND.into(),
        unit: None,
        variant: None,
        title: pull.title.clone(),
        branch,
        task: Some(task),
    };
    Job { subject, stages, after: Vec::new(), run: None }
}
