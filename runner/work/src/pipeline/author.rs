//! A step that writes. Its commits are taken only if all of them are within its scope.

use anyhow::{Context, Result};
use ringwall_base::excerpt::listed;
use ringwall_base::git::Commit;
use ringwall_sandbox::engine::Access;

use super::launch::{Retries, make_home};
use super::stages::{IMPLEMENT, PLAN, TEST};
use super::step::{Failed, Turn};
use super::{Scope, commits, findings};
use crate::setup::StartingState;
use crate::store::{Cause, Claim, Outcome, Phase, QuestionTopic, StepReport, StepVerdict, scrub};
use crate::unit;
use crate::workspace::{self, Leftover, Received, Unsound};

/// Enough to see the kind of trouble.
const MAX_NAMED_PATHS: usize = 10;

impl Turn<'_> {
    /// `last_read` gets what the clone holds, if the step's commits are taken.
    pub(super) async fn author(&self, last_read: &mut Option<Received>) -> Result<StepReport> {
        let (run, stage, start) = (self.run, &self.start.stage, &self.start.commit);
        let (context, progress, launcher) =
            (&run.batch.context, run.log.progress(), &run.batch.launcher);
        let is_first_plan = stage.phase == Phase::Plan && progress.ended(PLAN).next().is_none();
        if is_first_plan && progress.subject.is_whole_pipeline() && self.has_plan(start)? {
            return Ok(StepReport {
                summary: "The unit has a plan already.".into(),
                ..StepReport::default()
            });
        }
        let scope =
            Scope::of(stage, progress.subject.unit.as_ref(), context.policy(), &progress.tests());
        let scope = scope.context("this stage writes nothing")?;
        let role_agent = context.roles().load(&stage.role)?;
        let plan = self.plan(Access::Write, self.folder.join("home"));
        let (readers, repository) = (run.batch.readers(), &context.repository);
        let (mut retries, mut broken_setup, mut is_set_up) = (Retries(0), None, false);
        let mut setup_files = None;
        loop {
            let is_new = self.clone_at(start).await?;
            if !is_new && self.step()?.outcome.is_none() {
                self.workspace.resume(&readers, repository).await?;
            }
            if is_new && self.step()?.outcome.is_some() {
                self.refuse("its clone was deleted before its commits were taken".into())?;
            }
            let is_new_home =
                make_home(&plan.home, &role_agent.agent.unattended(None), launcher.user())?;
            let needs_setup = context.policy().setup.is_some() && (is_new || !is_set_up);
            if self.step()?.outcome.is_none() && needs_setup {
                let starting_state = if is_new && is_new_home {
                    StartingState::Untouched(&context.repository, start)
                } else {
                    StartingState::Used
                };
                self.workspace.before_setup(&readers, repository, is_new).await?;
                (broken_setup, is_set_up) = (self.set_up(&plan, starting_state).await?, true);
                let added = self.workspace.after_setup(&readers, repository).await?;
                setup_files = workspace::describe_setup_files(&added);
            }
            let mut brief = self.brief(&role_agent, Some(&scope))?;
            if let Some((code, output)) = &broken_setup {
                let title = format!("The project's setup failed here, with exit code {code}");
                brief.add(title, scrub(output));
            }
            brief.add("Setup's files", setup_files.clone().unwrap_or_default());
            if !is_new {
                brief.add(
                    "This step was begun before",
                    "Its commits and uncommitted changes are still here.",
                );
            }
            let outcome = self.outcome(&role_agent, &plan, brief, &mut retries).await?;
            let received = match self.workspace.folder().receive(&readers, repository).await {
                Err(error) if error.is::<Unsound>() => {
                    let reason = format!("its commits could not be taken: {}", error.root_cause());
                    self.retry(&mut retries, Failed(Cause::Unsound, scrub(&reason)))?;
                    continue;
                }
                received => received?,
            };
            if let Some(reason) = self.trespass(&scope, &received.tip)? {
                run.release(&self.workspace, Some(received)).await?;
                workspace::discard_folder(&context.project, &plan.home)?;
                self.retry(&mut retries, Failed(Cause::Scope, reason))?;
            } else if let Some(failure) = self.shortfall(&outcome, &received)? {
                self.retry(&mut retries, failure)?;
            } else {
                return self.accept(outcome, last_read.insert(received));
            }
        }
    }

    /// Why the commits up to `tip` are refused, if they are.
    fn trespass(&self, scope: &Scope, tip: &Commit) -> Result<Option<String>> {
        let (context, start) = (&self.run.batch.context, &self.start.commit);
        if !context.repository.contains(tip, start)? {
            return Ok(Some(
                "its commits were refused, since it rewrote the history that it found".into(),
            ));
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

    /// Why a step that says that it is done is not.
    fn shortfall(&self, outcome: &Outcome, received: &Received) -> Result<Option<Failed>> {
        let stage = &self.start.stage;
        if outcome.outcome != Claim::Done || outcome.send_back.is_some() {
            return Ok(None);
        }
        let leftovers = Leftover::named(&received.leftovers);
        if received.tip == self.start.commit && !leftovers.is_empty() && outcome.declines.is_empty()
        {
            let reason =
                format!("it committed nothing to its branch, and {}", leftovers.join("; "));
            return Ok(Some(Failed(Cause::Uncommitted, reason)));
        }
        if stage.phase == Phase::Plan && !self.has_plan(&received.tip)? {
            return Ok(Some(Failed(
                Cause::NoChange,
                "it committed no plan.md in the unit's folder".into(),
            )));
        }
        let subject = &self.run.job.subject;
        if let (IMPLEMENT, Some(unit), true) =
            (stage.name.as_str(), &subject.unit, subject.is_whole_pipeline())
        {
            let changed = commits::changed(
                &self.run.batch.context.repository,
                &self.run.log.tips()?.base,
                &received.tip,
            )?;
            if changed.iter().all(|path| std::path::Path::new(path).starts_with(unit.path())) {
                return Ok(Some(Failed(
                    Cause::NoChange,
                    "it said that it was done, and committed no change".into(),
                )));
            }
        }
        Ok(None)
    }

    /// Nothing is awaited from here until the step's end is in the log, so two steps never join at once.
    fn accept(&self, outcome: Outcome, received: &Received) -> Result<StepReport> {
        let (repository, progress) = (&self.run.batch.context.repository, self.run.log.progress());
        let (name, start, tip) = (&self.start.stage.name, &self.start.commit, &received.tip);
        let mut verdict = verdict_of(&outcome);
        if let StepVerdict::Failed { cause, reason } = verdict {
            return Err(Failed(cause, reason).into());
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
        let so_far = self.run.log.tips()?.head;
        let (other, winner) = if name == TEST { (&so_far, tip) } else { (tip, &so_far) };
        let head = commits::join(repository, start, other, winner)?;
        self.run.branch().pin(&head)?;
        let has_answered = verdict == StepVerdict::Passed;
        let findings =
            findings::after_work(&progress.findings, name, &outcome.declines, |source| {
                !has_answered || progress.has_stage(source)
            });
        Ok(StepReport {
            verdict,
            summary: outcome.summary,
            head: Some(head),
            tests: if name == TEST {
                commits::changed(repository, start, tip)?
            } else {
                Vec::new()
            },
            gates: Vec::new(),
            findings,
            choices: outcome.decisions,
            afterwards: outcome.afterwards,
            uncommitted: received.leftovers.iter().any(|it| matches!(it, Leftover::Uncommitted(_))),
        })
    }

    fn has_plan(&self, commit: &Commit) -> Result<bool> {
        Ok(self.unit_file(commit, unit::PLAN)?.is_some_and(|plan| !plan.trim().is_empty()))
    }
}

/// What the agent's own word makes of a step, before the runner's checks.
pub(super) fn verdict_of(outcome: &Outcome) -> StepVerdict {
    match outcome.outcome {
        Claim::NeedsHuman => {
            let words = [&outcome.summary].into_iter().chain(&outcome.questions).cloned();
            StepVerdict::Asked {
                about: QuestionTopic::Question,
                question: words.collect::<Vec<_>>().join("\n").trim().into(),
            }
        }
        Claim::Failed if outcome.send_back.is_none() => StepVerdict::Failed {
            cause: Cause::GaveUp,
            reason: format!("it gave up: {}", outcome.summary),
        },
        Claim::Done | Claim::Failed => StepVerdict::Passed,
    }
}
