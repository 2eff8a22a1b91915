//! Fixing what a pull request's reviewers asked for.

use std::sync::Arc;

use anyhow::{Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::git::{Branch, Commit};

use super::threads::{self, Request};
use crate::forge::{Pull, PullState, TokenUse};
use crate::pipeline::stages::{IMPLEMENT, whole_pipeline};
use crate::pipeline::{Bench, Crew, Job, Progress, Run, Tips};
use crate::store::{Delivery, Move, Phase, RunFilter, Stop, Store, Subject};

pub(super) const COMMAND: &str = "address";

pub struct Address {
    pub pull: Pull,
    /// The threads that nobody has worked on yet.
    pub plan: Vec<Request>,
    pub job: Job,
    /// An earlier try was cut short, and has work or answers left.
    pub is_unfinished: bool,
    /// The forge's tip. What is there already is not this run's work, and is not reviewed.
    pub(super) theirs: Commit,
}

impl Address {
    pub fn of(crew: &Crew, store: &Store, number: u64) -> Result<Address> {
        let forge = crew.follow_forge()?;
        let pull = forge.require_pull(number)?;
        if pull.state != PullState::Open {
            bail!(Failure::no(format!("{} is not open", pull.url)));
        }
        forge.require(TokenUse::Push)?;
        let branch: Branch = pull.branch.parse()?;
        let is_trunk = [&crew.trunk, &forge.base].contains(&&branch)
            || pull.branch == forge.about.default_branch;
        let theirs = if pull.is_fork || is_trunk { None } else { forge.fetch(&branch)? };
        let Some(theirs) = theirs else {
            bail!(
                Failure::usage(format!("Ringwall cannot push to the branch of {}", pull.url)).hint(
                    "it pushes to no fork and to no default branch; `ringwall review` still works"
                )
            );
        };
        let earlier = run_of(crew, store, &pull)?;
        let is_unfinished = earlier.as_ref().is_some_and(|it| it.stop != Some(Stop::Done));
        let earlier = earlier.filter(|it| is_unfinished || it.subject.is_whole_pipeline());
        let mut plan = threads::unanswered(forge, number)?;
        plan.retain(|request| {
            earlier.iter().flat_map(|it| &it.findings).all(|it| it.id != request.id)
        });
        let job = match &earlier {
            Some(progress) => Job::of_run(crew, progress)?,
            None => new_job(crew, &pull, branch),
        };
        if !job.stages.iter().any(|stage| stage.name == IMPLEMENT) {
            bail!(Failure::usage(
                "`steps` under [pipeline] has no \"implement\", so nobody can fix anything"
            ));
        }
        Ok(Address { pull, plan, job, is_unfinished, theirs })
    }

    /// Gives the plan to the implementer. From there it is the pipeline as ever, up to the push.
    pub async fn run(self, bench: &Arc<Bench>) -> Result<Progress> {
        let (repository, branch) = (&bench.crew.repository, self.job.subject.branch.clone());
        let run = Run::queue(bench, self.job)?;
        if run.progress().tips.is_none() {
            if repository.tip(&branch)?.is_none() {
                repository.create_branch(&branch, &self.theirs)?;
            }
            run.note(Delivery::Opened { number: self.pull.number, url: self.pull.url })?;
            run.moved(Tips { base: self.theirs.clone(), head: self.theirs }, Move::Commits)?;
        }
        if !self.plan.is_empty() {
            run.send_back(threads::SOURCE, self.plan.into_iter().map(Request::finding).collect())?;
        }
        run.drive().await.map(|_| run.progress())
    }
}

/// The latest run that has this pull request.
pub(super) fn run_of(crew: &Crew, store: &Store, pull: &Pull) -> Result<Option<Progress>> {
    let (project, branch) = (Some(crew.project.key()), Some(pull.branch.as_str()));
    for run in store.runs(&RunFilter { project, branch, ..RunFilter::default() })? {
        let progress = Progress::load(store, run.id)?;
        if progress.pull().is_some_and(|(number, _)| number == pull.number) {
            return Ok(Some(progress));
        }
    }
    Ok(None)
}

fn new_job(crew: &Crew, pull: &Pull, branch: Branch) -> Job {
    let mut stages = whole_pipeline(crew.policy());
    stages.retain(|it| {
        it.name == IMPLEMENT || it.phase == Phase::Preflight || it.phase >= Phase::Gates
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
