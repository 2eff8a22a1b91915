//! An author's step writes. Its commits are taken only if all of them are within its scope.

use anyhow::{Context, Result};
use ringwall_base::excerpt::listed;
use ringwall_base::git::Commit;
use ringwall_sandbox::engine::Access;
use tokio::sync::Mutex;

use super::briefing::unit_file;
use super::sandboxes::StepSetup;
use super::{Attempts, Briefing, Finished, RunningStep, StepFailed, StepSandboxes, findings};
use crate::pipeline::run::StageClone;
use crate::pipeline::stages::{IMPLEMENT, PLAN, TEST};
use crate::pipeline::{ProjectContext, RunBranch, Scope, commits};
use crate::setup::Readied;
use crate::store::{Cause, Claim, Outcome, Phase, QuestionTopic, StepReport, StepVerdict, scrub};
use crate::unit;
use crate::workspace::{self, Leftover, Received, Unsound};

/// This many refused paths are enough to show what kind of mistake was made.
const MAX_NAMED_PATHS: usize = 10;

/// This is far more than a step needs. Each commit is a use of the user's key, and takes its time.
const MAX_SIGNED_COMMITS: usize = 500;

/// A step whose agent commits.
pub(super) struct Author<'a> {
    pub(super) context: &'a ProjectContext,
    pub(super) step: &'a RunningStep<'a>,
    pub(super) clone: &'a StageClone<'a>,
    pub(super) sandboxes: StepSandboxes<'a>,
    pub(super) briefing: Briefing<'a>,
    pub(super) branch: RunBranch<'a>,
}

impl Author<'_> {
    /// Has the agent work until its commits can be taken. `joining` is the run's lock on joining
    /// commits to the work.
    pub(super) async fn run<'run>(
        &self,
        mut attempts: Attempts<'_>,
        joining: &'run Mutex<()>,
    ) -> Result<Finished<'run>> {
        let context = self.context;
        let stage = &self.step.start.stage;
        let start = &self.step.start.commit;
        let progress = self.step.log.progress();
        let is_first_plan = stage.phase == Phase::Plan && progress.ended(PLAN).next().is_none();
        if is_first_plan && progress.subject.is_whole_pipeline() && self.has_plan(start)? {
            return Ok(StepReport {
                summary: "The unit has a plan already.".into(),
                ..StepReport::default()
            }
            .into());
        }
        let scope =
            Scope::of(stage, progress.subject.unit.as_ref(), context.policy(), &progress.tests());
        let scope = scope.context("this stage writes nothing")?;
        let role_agent = context.roles().load(&stage.role)?;
        let plan = self.sandboxes.plan(Access::Write, self.step.home());
        let readers = self.sandboxes.batch.readers();
        let repository = &context.repository;
        let mut is_set_up = false;
        let mut setup = StepSetup::default();
        loop {
            let is_new = self.clone.make_at(start).await?;
            if !is_new && self.step.awaits_agent()? {
                self.clone.workspace.resume(&readers, repository).await?;
            }
            if is_new && self.step.logged()?.outcome.is_some() {
                self.step.refuse("its clone was deleted before its commits were taken".into())?;
            }
            let is_new_home = self.sandboxes.make_home(&plan, &role_agent.agent)?;
            if self.step.awaits_agent()? && (is_new || !is_set_up) {
                setup = self.sandboxes.set_up(&plan, is_new, is_new_home).await?;
                self.sandboxes.give_home_files(&plan, &role_agent.agent)?;
                is_set_up = true;
            }
            let mut brief = self.briefing.write(&role_agent, Some(&scope))?;
            let Readied { code, added } = &setup.readied;
            if *code != 0 {
                let title = format!("The project's setup failed here, with exit code {code}");
                brief.add(title, scrub(&setup.output));
            }
            brief.add("Setup's files", workspace::describe_setup_files(added).unwrap_or_default());
            if !is_new {
                brief.add(
                    "This step was begun before",
                    "Its commits and uncommitted changes are still here.",
                );
            }
            let outcome = attempts.outcome(&role_agent.agent, &plan, brief).await?;
            let received = match self.clone.workspace.folder().receive(&readers, repository).await {
                Err(error) if error.is::<Unsound>() => {
                    let reason = format!("its commits could not be taken: {}", error.root_cause());
                    attempts.retry(StepFailed(Cause::Unsound, scrub(&reason)))?;
                    continue;
                }
                received => received?,
            };
            if let Some(reason) = self.refusal(&scope, &received.tip)? {
                self.clone.empty(Some(received)).await?;
                workspace::discard_folder(&context.project, &plan.home)?;
                attempts.retry(StepFailed(Cause::Scope, reason))?;
            } else if let Some(failure) = self.shortfall(&outcome, &received)? {
                attempts.retry(failure)?;
            } else {
                let joining = Some(joining.lock().await);
                let report = self.accept(outcome, &received)?;
                return Ok(Finished { report, received: Some(received), joining });
            }
        }
    }

    /// Says why the commits up to `tip` are refused, if they are.
    fn refusal(&self, scope: &Scope, tip: &Commit) -> Result<Option<String>> {
        let context = self.context;
        let start = &self.step.start.commit;
        if !context.repository.contains(tip, start)? {
            return Ok(Some(
                "its commits were refused, since it rewrote the history that it found".into(),
            ));
        }
        if context.repository.to_sign(start, tip)?.len() > MAX_SIGNED_COMMITS {
            return Ok(Some(format!(
                "its commits were refused, since at most {MAX_SIGNED_COMMITS} are signed for one step"
            )));
        }
        let written = commits::written(&context.repository, start, tip, &context.upstream.tip()?)?;
        let refusals =
            listed(written.iter().filter_map(|path| scope.refusal(path)), MAX_NAMED_PATHS);
        let reason = format!(
            "its commits were refused, since they leave its scope: {}",
            refusals.join("; ")
        );
        Ok((!refusals.is_empty()).then_some(reason))
    }

    /// Says why the step is not done, if the agent says that it is and the commits show otherwise.
    fn shortfall(&self, outcome: &Outcome, received: &Received) -> Result<Option<StepFailed>> {
        let stage = &self.step.start.stage;
        if outcome.outcome != Claim::Done || outcome.send_back.is_some() {
            return Ok(None);
        }
        let leftovers = Leftover::named(&received.leftovers);
        if received.tip == self.step.start.commit
            && !leftovers.is_empty()
            && outcome.declines.is_empty()
        {
            let reason =
                format!("it committed nothing to its branch, and {}", leftovers.join("; "));
            return Ok(Some(StepFailed(Cause::Uncommitted, reason)));
        }
        if stage.phase == Phase::Plan && !self.has_plan(&received.tip)? {
            return Ok(Some(StepFailed(
                Cause::NoChange,
                "it committed no plan.md in the unit's folder".into(),
            )));
        }
        let subject = &self.step.job.subject;
        if let (IMPLEMENT, Some(unit), true) =
            (stage.name.as_str(), &subject.unit, subject.is_whole_pipeline())
        {
            let changed = commits::changed(
                &self.context.repository,
                &self.step.log.tips()?.base,
                &received.tip,
            )?;
            if changed.iter().all(|path| std::path::Path::new(path).starts_with(unit.path())) {
                return Ok(Some(StepFailed(
                    Cause::NoChange,
                    "it said that it was done, and committed no change".into(),
                )));
            }
        }
        Ok(None)
    }

    /// Joins the step's commits to the work. The caller holds the run's lock on joining until the
    /// report is in the log, or a step beside this one could join to the same head and lose these.
    fn accept(&self, outcome: Outcome, received: &Received) -> Result<StepReport> {
        let repository = &self.context.repository;
        let progress = self.step.log.progress();
        let name = &self.step.start.stage.name;
        let start = &self.step.start.commit;
        let mut verdict = verdict_of(&outcome);
        if let StepVerdict::Failed { cause, reason } = verdict {
            return Err(StepFailed(cause, reason).into());
        }
        if let (Some(objection), StepVerdict::Passed) = (&outcome.send_back, &verdict) {
            let to = if objection.to.starts_with(TEST) { TEST } else { PLAN };
            let reason = objection.reason.clone();
            verdict = if progress.has_stage(to) && to != name {
                StepVerdict::SentBack { to: vec![to.to_owned()], reason }
            } else {
                StepVerdict::Asked {
                    about: QuestionTopic::Question,
                    question: format!("It objects to the {to}: {reason}"),
                }
            };
        }
        let tip = &repository.sign_new(start, &received.tip)?;
        let so_far = self.step.log.tips()?.head;
        let (other, winner) = if name == TEST { (&so_far, tip) } else { (tip, &so_far) };
        let head = commits::join(repository, start, other, winner)?;
        self.branch.pin(&head)?;
        let has_answered = verdict == StepVerdict::Passed;
        let findings =
            findings::after_work(&progress.findings, name, &outcome.declines, |source| {
                !has_answered || progress.has_stage(source)
            });
        Ok(StepReport {
            verdict,
            summary: outcome.summary,
            head: Some(head),
            unsigned: (*tip != received.tip).then(|| received.tip.clone()),
            tests: if name == TEST {
                commits::changed(repository, start, tip)?
            } else {
                Vec::new()
            },
            gates: Vec::new(),
            findings,
            choices: outcome.decisions,
            afterwards: outcome.afterwards,
            uncommitted: received
                .leftovers
                .iter()
                .any(|leftover| matches!(leftover, Leftover::Uncommitted(_))),
        })
    }

    fn has_plan(&self, commit: &Commit) -> Result<bool> {
        Ok(unit_file(&self.context.repository, &self.step.job.subject, commit, unit::PLAN)?
            .is_some_and(|plan| !plan.trim().is_empty()))
    }
}

/// Returns the verdict that follows from what the agent says, before the runner's checks.
pub(super) fn verdict_of(outcome: &Outcome) -> StepVerdict {
    match outcome.outcome {
        Claim::NeedsHuman => {
            let parts = [&outcome.summary].into_iter().chain(&outcome.questions).cloned();
            StepVerdict::Asked {
                about: QuestionTopic::Question,
                question: parts.collect::<Vec<_>>().join("\n").trim().into(),
            }
        }
        Claim::Failed if outcome.send_back.is_none() => StepVerdict::Failed {
            cause: Cause::GaveUp,
            reason: format!("it gave up: {}", outcome.summary),
        },
        Claim::Done | Claim::Failed => StepVerdict::Passed,
    }
}
