//! `ringwall review` reviews any branch or pull request. Each reviewer has a run of its own, so
//! that one reviewer's blocking finding does not stop the next. The runs are the saved review, and
//! posting only reads them.

mod page;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use ringwall_base::error::{Exit, Failure};
use ringwall_base::excerpt::clip;
use ringwall_base::git::{Branch, Commit};
use ringwall_base::state;
use ringwall_work::pipeline::stages::{stage_of_role, whole_pipeline};
use ringwall_work::pipeline::{
    Batch, Job, Progress, ProjectContext, Run, SCRATCH, Tips, commits, run_folder,
};
use ringwall_work::store::{
    Delivery, Finding, Move, Phase, RunFilter, Stage, StepVerdict, Stop, Store, Subject,
};
use ringwall_work::unit;

use self::page::ReviewPage;
pub(super) use self::page::post_own_review;
use super::ForgeAccess;
use crate::forge::Pull;
use crate::tracker::visible;

const COMMAND: &str = "review";

/// A description longer than this is a pasted log.
const MAX_DESCRIPTION_BYTES: usize = 32_000;

/// A review that some reviewers may have yet to make.
pub struct PendingReview {
    pub pull: Option<Pull>,
    /// The id of the comment that asked for the review.
    request: Option<u64>,
    subject: Subject,
    tips: Tips,
    /// Each reviewer, with its latest run on this branch.
    stages: Vec<(Stage, Option<Progress>)>,
    /// Reviews that exist already are not used.
    is_fresh: bool,
}

/// A review in which every reviewer came to a verdict.
pub struct FinishedReview {
    pub runs: Vec<Progress>,
    pub tips: Tips,
    pull: Option<Pull>,
    key: String,
}

impl PendingReview {
    pub fn of_pull(
        access: &ForgeAccess,
        store: &Store,
        pull: Pull,
        request: Option<u64>,
    ) -> Result<PendingReview> {
        let context = &access.context;
        let forge = access.follow_forge()?;
        let head = forge.fetch_pull(&pull)?;
        let base = forge.fetch_target(&pull)?.map_or_else(|| context.upstream.tip(), Ok)?;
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
        let tips = Tips { base: context.upstream.fork(&head, &base)?, head };
        Ok(PendingReview {
            pull: Some(pull),
            request,
            ..PendingReview::new(context, store, subject, tips)?
        })
    }

    /// Readies the review of a branch. `base` is a revision, and by default it is the upstream's
    /// tip.
    pub fn of_branch(
        context: &ProjectContext,
        store: &Store,
        branch: Branch,
        base: Option<&str>,
    ) -> Result<PendingReview> {
        let repository = &context.repository;
        let unknown = |name: &str| Failure::usage(format!("there is no branch {name} here"));
        let base = base.map_or_else(
            || context.upstream.tip(),
            |name| repository.resolve(name)?.with_context(|| unknown(name)),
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
        let title = unit
            .as_ref()
            .and_then(|unit| unit.record.title())
            .unwrap_or(branch.as_str())
            .to_owned();
        let task = unit
            .is_none()
            .then(|| "Review this branch. Its commits say what it is for.".to_owned());
        let subject = Subject {
            command: COMMAND.into(),
            unit: unit.map(|unit| unit.id),
            variant: None,
            title,
            branch,
            task,
        };
        PendingReview::new(
            context,
            store,
            subject,
            Tips { base: context.upstream.fork(&head, &base)?, head },
        )
    }

    fn new(
        context: &ProjectContext,
        store: &Store,
        subject: Subject,
        tips: Tips,
    ) -> Result<PendingReview> {
        if tips.base == tips.head {
            bail!(
                Failure::usage(format!("{} has no commit that its base lacks", subject.title))
                    .hint("commit the work on a branch, or name another base with --base")
            );
        }
        let mut stages = whole_pipeline(context.policy());
        stages.retain(|stage| stage.phase == Phase::Review);
        if stages.is_empty() {
            stages.push(stage_of_role("reviewer", &context.policy().work));
        }
        let runs =
            store.runs(&RunFilter::on_branch(context.project.key(), subject.branch.as_str()))?;
        let latest = |stage: Stage| {
            let own = runs
                .iter()
                .find(|run| run.command == COMMAND && run.stage.as_ref() == Some(&stage.name));
            Ok((stage, own.map(|run| Progress::load(store, run.id)).transpose()?))
        };
        let stages = stages.into_iter().map(latest).collect::<Result<_>>()?;
        Ok(PendingReview { pull: None, request: None, subject, tips, stages, is_fresh: false })
    }

    pub(super) fn head(&self) -> &Commit {
        &self.tips.head
    }

    pub fn afresh(self, is_fresh: bool) -> PendingReview {
        PendingReview { is_fresh, ..self }
    }

    /// Returns a job for each reviewer that has no verdict on this commit yet.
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

    /// Says whether a reviewer failed on this very commit, and nobody has asked again since.
    pub(super) fn has_failed(&self) -> bool {
        let current = self.stages.iter().filter_map(|(_, last)| self.current(last));
        let mut stops = current.filter(|run| !has_verdict(run)).flat_map(|run| &run.stop);
        stops.any(|stop| !matches!(stop, Stop::Interrupted) && stop.exit() != Exit::SYSTEM)
    }

    /// Says whether this very commit has been reviewed at someone's request.
    pub(super) fn was_requested(&self) -> bool {
        let current = self.stages.iter().filter_map(|(_, last)| self.current(last));
        current.flat_map(|run| &run.delivery).any(|fact| matches!(fact, Delivery::Requested { .. }))
    }

    /// Says whether every reviewer has seen this change at another commit, and it was only rebased
    /// since.
    pub(super) fn is_only_rebased(&self, context: &ProjectContext) -> Result<bool> {
        for (_, last) in &self.stages {
            let old =
                last.as_ref().filter(|run| has_verdict(run)).and_then(|run| run.tips.as_ref());
            let Some(old) = old.filter(|old| old.head != self.tips.head) else { return Ok(false) };
            if commits::classify(&context.repository, old, &self.tips, None)? != Move::Rebase {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Runs [`PendingReview::jobs`]. If one comes to no verdict, it returns the stop of that one.
    pub async fn run(&mut self, batch: &Arc<Batch>) -> Result<Option<Stop>> {
        for job in self.jobs() {
            let run = Run::queue(batch, job)?;
            self.request.iter().try_for_each(|&comment| {
                run.log.record_delivery(Delivery::Requested { comment })
            })?;
            let stop = run.drive_at(self.tips.clone()).await?;
            let progress = run.log.progress();
            if !has_verdict(&progress) {
                return Ok(Some(stop));
            }
            let own = self.stages.iter_mut().filter(|(stage, _)| progress.has_stage(&stage.name));
            own.for_each(|(_, last)| *last = Some(progress.clone()));
        }
        Ok(None)
    }

    /// Gathers the review. Call it once no job is left.
    pub fn finish(self) -> FinishedReview {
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
        FinishedReview { runs, tips: self.tips, pull: self.pull, key }
    }

    /// Returns a reviewer's last run, if that run counts for this review.
    fn current<'a>(&self, last: &'a Option<Progress>) -> Option<&'a Progress> {
        let answers = |run: &Progress| {
            self.request
                .is_none_or(|comment| run.delivery.contains(&Delivery::Requested { comment }))
        };
        last.as_ref()
            .filter(|run| !self.is_fresh && run.tips.as_ref() == Some(&self.tips) && answers(run))
    }

    /// Returns the reviewer's task. A later review is told what the last one said, so that it does
    /// not start all over.
    fn task(&self, last: Option<&Progress>) -> Option<String> {
        let last = last.filter(|run| !self.is_fresh && has_verdict(run));
        let Some((last, tips)) = last.and_then(|run| Some((run, run.tips.as_ref()?))) else {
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

impl FinishedReview {
    pub fn findings(&self) -> Vec<Finding> {
        self.page().findings().cloned().collect()
    }

    pub fn exit(&self) -> Exit {
        if self.page().findings().any(Finding::blocks) { Exit::NO } else { Exit::SUCCESS }
    }

    /// Writes the whole review, security findings too, into the state folder.
    pub fn save(&self, context: &ProjectContext) -> Result<PathBuf> {
        let folder = run_folder(&context.project, self.runs.last().context("no reviewer ran")?.id);
        state::make_private_folder(&folder)?;
        let page = self.page();
        let path = folder.join("review.md");
        state::write_whole(
            &path,
            page.body(&page.findings().collect::<Vec<_>>(), 0, false)? + "\n",
        )?;
        Ok(path)
    }

    /// Posts the review unless it has been posted, and returns the pull request's URL. It blocks.
    pub fn post(&self, access: &ForgeAccess) -> Result<Option<&str>> {
        let Some(pull) = &self.pull else { return Ok(None) };
        self.page().post(access.forge()?, &access.context.repository, pull, &self.key).context(
            "the review is saved, and not posted; the same command posts it, and pays no model",
        )?;
        Ok(Some(&pull.url))
    }

    fn page(&self) -> ReviewPage<'_> {
        ReviewPage { runs: &self.runs, tips: &self.tips }
    }
}

pub(super) fn head_key(head: &Commit) -> String {
    format!("review-{head}")
}

pub(super) fn request_key(comment: u64) -> String {
    format!("request-{comment}")
}

fn has_verdict(progress: &Progress) -> bool {
    let last = progress.steps.last().and_then(|step| step.verdict());
    matches!(last, Some(StepVerdict::Passed | StepVerdict::SentBack { .. }))
}
