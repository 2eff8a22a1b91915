//! A review of any branch or pull request. Each reviewer has a run of its own, so that one's
//! blocking finding does not stop the next. The runs are the saved review: posting only reads them.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use ringwall_base::error::{Exit, Failure};
use ringwall_base::excerpt::clip;
use ringwall_base::git::Branch;
use ringwall_base::state;

use super::merge::SCRATCH;
use super::review_page::ReviewPage;
use crate::forge::Pull;
use crate::pipeline::stages::{stage_of_role, whole_pipeline};
use crate::pipeline::{Bench, Crew, Job, Progress, Run, Tips, history, run_folder};
use crate::store::{
    Delivery, Finding, Move, Phase, RunFilter, Stage, StepVerdict, Stop, Store, Subject,
};
use crate::tracker::visible;
use crate::unit;

const COMMAND: &str = "review";

/// A description longer than this is a pasted log.
const MAX_DESCRIPTION_BYTES: usize = 32_000;

pub struct Reviewing {
    pub pull: Option<Pull>,
    /// The comment that asked for it.
    request: Option<u64>,
    subject: Subject,
    tips: Tips,
    /// Each reviewer, with its latest run on this branch.
    stages: Vec<(Stage, Option<Progress>)>,
    /// Reviews that exist already are not used.
    is_fresh: bool,
}

/// A review in which every reviewer came to a verdict.
pub struct Reviewed {
    pub runs: Vec<Progress>,
    pub tips: Tips,
    pull: Option<Pull>,
    key: String,
}

impl Reviewing {
    pub fn of_pull(
        crew: &Crew,
        store: &Store,
        pull: Pull,
        request: Option<u64>,
    ) -> Result<Reviewing> {
        let forge = crew.follow_forge()?;
        let head = forge.fetch_pull(&pull)?;
        let base = forge.fetch(&pull.base.parse()?)?.map_or_else(|| crew.trunk_tip(), Ok)?;
        let description = clip(&visible(&pull.body), MAX_DESCRIPTION_BYTES);
        let subject = Subject {
            command: COMMAND.into(),
            unit: None,
            variant: None,
            title: pull.title.clone(),
            branch: format!("{SCRATCH}pull-{}", pull.number).parse()?,
            task: Some(format!(
                "Review this pull request. Its author describes it:\n\n{}\n\n{description}",
                pull.title
            )),
        };
        let tips = Tips { base: crew.fork(&head, &base)?, head };
        Ok(Reviewing { pull: Some(pull), request, ..Reviewing::new(crew, store, subject, tips)? })
    }

    /// `base` is a revision, and by default the default branch.
    pub fn of_branch(
        crew: &Crew,
        store: &Store,
        branch: Branch,
        base: Option<&str>,
    ) -> Result<Reviewing> {
        let repository = &crew.repository;
        let unknown = |name: &str| Failure::usage(format!("there is no branch {name} here"));
        let base = base.map_or_else(
            || crew.trunk_tip(),
            |it| repository.resolve(it)?.with_context(|| unknown(it)),
        )?;
        let (head, branch) = match repository.tip(&branch)? {
            Some(tip) => (tip, branch),
            None => {
                let remote = repository.resolve(&format!("refs/remotes/{branch}"))?;
                (
                    remote.with_context(|| unknown(branch.as_str()))?,
                    format!("{SCRATCH}remote/{branch}").parse()?,
                )
            }
        };
        let unit =
            unit::find(repository, branch.as_str()).ok().filter(|unit| unit.branch == branch);
        let title =
            unit.as_ref().and_then(|it| it.record.title()).unwrap_or(branch.as_str()).to_owned();
        let task = unit
            .is_none()
            .then(|| "Review this branch. Its commits say what it is for.".to_owned());
        let subject = Subject {
            command: COMMAND.into(),
            unit: unit.map(|it| it.id),
            variant: None,
            title,
            branch,
            task,
        };
        Reviewing::new(crew, store, subject, Tips { base: crew.fork(&head, &base)?, head })
    }

    fn new(crew: &Crew, store: &Store, subject: Subject, tips: Tips) -> Result<Reviewing> {
        if tips.base == tips.head {
            bail!(
                Failure::usage(format!("{} has no commit that its base lacks", subject.title))
                    .hint("commit the work on a branch, or name another base with --base")
            );
        }
        let mut stages = whole_pipeline(crew.policy());
        stages.retain(|stage| stage.phase == Phase::Review);
        if stages.is_empty() {
            stages.push(stage_of_role("reviewer", &crew.policy().work));
        }
        let (project, branch) = (Some(crew.project.key()), Some(subject.branch.as_str()));
        let runs = store.runs(&RunFilter { project, branch, ..RunFilter::default() })?;
        let latest = |stage: Stage| {
            let own = runs
                .iter()
                .find(|run| run.command == COMMAND && run.stage.as_ref() == Some(&stage.name));
            Ok((stage, own.map(|run| Progress::load(store, run.id)).transpose()?))
        };
        let stages = stages.into_iter().map(latest).collect::<Result<_>>()?;
        Ok(Reviewing { pull: None, request: None, subject, tips, stages, is_fresh: false })
    }

    pub(super) fn head(&self) -> &ringwall_base::git::Commit {
        &self.tips.head
    }

    pub fn afresh(self, is_fresh: bool) -> Reviewing {
        Reviewing { is_fresh, ..self }
    }

    /// One for each reviewer that has no verdict on this commit yet.
    pub fn jobs(&self) -> Vec<Job> {
        let due =
            self.stages.iter().filter(|(_, last)| !self.current(last).is_some_and(has_verdict));
        let job = |(stage, last): &(Stage, Option<Progress>)| Job {
            subject: Subject { task: self.task(last.as_ref()), ..self.subject.clone() },
            stages: vec![stage.clone()],
            after: Vec::new(),
            run: self.current(last).map(|progress| progress.id),
        };
        due.map(job).collect()
    }

    /// A reviewer failed on this very commit, and nobody has asked again since.
    pub(super) fn has_failed(&self) -> bool {
        let current = self.stages.iter().filter_map(|(_, last)| self.current(last));
        let mut stops = current.filter(|it| !has_verdict(it)).flat_map(|it| &it.stop);
        stops.any(|stop| !matches!(stop, Stop::Interrupted) && stop.exit() != Exit::SYSTEM)
    }

    /// This very commit has been reviewed at someone's request.
    pub(super) fn was_requested(&self) -> bool {
        let current = self.stages.iter().filter_map(|(_, last)| self.current(last));
        current.flat_map(|it| &it.delivery).any(|fact| matches!(fact, Delivery::Requested { .. }))
    }

    /// Every reviewer has seen this change at another commit, which was only rebased since.
    pub(super) fn is_only_rebased(&self, crew: &Crew) -> Result<bool> {
        for (_, last) in &self.stages {
            let old = last.as_ref().filter(|it| has_verdict(it)).and_then(|it| it.tips.as_ref());
            let Some(old) = old.filter(|old| old.head != self.tips.head) else { return Ok(false) };
            if history::classify(&crew.repository, old, &self.tips, None)? != Move::Rebase {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Runs [`Reviewing::jobs`], and gives the stop of one that came to no verdict.
    pub async fn run(&mut self, bench: &Arc<Bench>) -> Result<Option<Stop>> {
        for job in self.jobs() {
            let run = Run::queue(bench, job)?;
            self.request
                .iter()
                .try_for_each(|&comment| run.note(Delivery::Requested { comment }))?;
            let stop = run.drive_at(self.tips.clone()).await;
            let (stop, progress) = (stop?, run.progress());
            if !has_verdict(&progress) {
                return Ok(Some(stop));
            }
            let own = self.stages.iter_mut().filter(|(stage, _)| progress.has_stage(&stage.name));
            own.for_each(|(_, last)| *last = Some(progress.clone()));
        }
        Ok(None)
    }

    /// Once no job is left.
    pub fn finish(self) -> Reviewed {
        let runs: Vec<_> = self.stages.into_iter().filter_map(|(_, last)| last).collect();
        // A review that was asked for has one key, whichever command posts it.
        let asked = runs.iter().flat_map(|run| &run.delivery).find_map(|fact| match fact {
            Delivery::Requested { comment } => Some(*comment),
            _ => None,
        });
        let key = match (self.request.or(asked), runs.last().filter(|_| self.is_fresh)) {
            (Some(comment), _) => request_key(comment),
            (None, Some(run)) => format!("{}-{}", head_key(&self.tips.head), run.id),
            (None, None) => head_key(&self.tips.head),
        };
        Reviewed { runs, tips: self.tips, pull: self.pull, key }
    }

    fn current<'a>(&self, last: &'a Option<Progress>) -> Option<&'a Progress> {
        let answers = |it: &Progress| {
            self.request
                .is_none_or(|comment| it.delivery.contains(&Delivery::Requested { comment }))
        };
        last.as_ref()
            .filter(|it| !self.is_fresh && it.tips.as_ref() == Some(&self.tips) && answers(it))
    }

    /// A later review is told what the last one said, so that it does not start all over.
    fn task(&self, last: Option<&Progress>) -> Option<String> {
        let last = last.filter(|it| !self.is_fresh && has_verdict(it));
        let Some((last, tips)) = last.and_then(|it| Some((it, it.tips.as_ref()?))) else {
            return self.subject.task.clone();
        };
        let findings: String = last.findings.iter().map(|finding| format!("{finding}\n")).collect();
        let task = self.subject.task.as_deref().unwrap_or_default();
        Some(format!(
            "{task}\n\nThis was reviewed at {}. Raise again only what blocks and still stands, and look hardest at what has changed since. That review found:\n{findings}",
            tips.head
        ))
    }
}

impl Reviewed {
    pub fn findings(&self) -> Vec<Finding> {
        self.page().findings().cloned().collect()
    }

    pub fn exit(&self) -> Exit {
        if self.page().findings().any(Finding::blocks) { Exit::NO } else { Exit::SUCCESS }
    }

    /// Writes the whole review, security findings too, into the state folder.
    pub fn save(&self, crew: &Crew) -> Result<PathBuf> {
        let folder = run_folder(&crew.project, self.runs.last().context("no reviewer ran")?.id);
        state::make_private_folder(&folder)?;
        let (page, path) = (self.page(), folder.join("review.md"));
        state::write_whole(
            &path,
            page.body(&page.findings().collect::<Vec<_>>(), 0, false)? + "\n",
        )?;
        Ok(path)
    }

    /// Posts it unless it has been, and gives the pull request's address. It blocks.
    pub fn post(&self, crew: &Crew) -> Result<Option<&str>> {
        let Some(pull) = &self.pull else { return Ok(None) };
        self.page().post(crew.forge()?, &crew.repository, pull, &self.key).context(
            "the review is saved, and not posted; the same command posts it, and pays no model",
        )?;
        Ok(Some(&pull.url))
    }

    fn page(&self) -> ReviewPage<'_> {
        ReviewPage { runs: &self.runs, tips: &self.tips }
    }
}

pub(super) fn head_key(head: &ringwall_base::git::Commit) -> String {
    format!("review-{head}")
}

pub(super) fn request_key(comment: u64) -> String {
    format!("request-{comment}")
}

fn has_verdict(progress: &Progress) -> bool {
    let last = progress.steps.last().and_then(|step| step.verdict());
    matches!(last, Some(StepVerdict::Passed | StepVerdict::SentBack { .. }))
}
