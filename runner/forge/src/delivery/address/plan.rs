//! The planner reads a pull request's threads, and says what to do about each. That is a run of its
//! own, on a read-only clone, so the plan that the user was shown is the one that is carried out.

use std::sync::Arc;

use anyhow::Result;
use ringwall_work::pipeline::{Batch, Job, Progress, ProjectContext, Run, SCRATCH, Tips};
use ringwall_work::store::{Finding, Phase, RunFilter, Stage, Stop, Store, Subject};

use super::RequestedChanges;

const COMMAND: &str = "plan-threads";

impl RequestedChanges {
    /// Fills in the plan, if one has been made for these very threads and this commit. Otherwise it
    /// returns the job that makes one.
    pub fn recall(&mut self, context: &ProjectContext, store: &Store) -> Result<Option<Job>> {
        let threads = self
            .plan
            .iter()
            .map(|request| format!("\n\n# {}\n\n{}", request.heading(), request.whole_text()));
        let Tips { base, head } = self.tips(context)?;
        let subject = Subject {
            command: COMMAND.into(),
            unit: None,
            variant: None,
            title: self.pull.title.clone(),
            branch: format!("{SCRATCH}plan-{}", self.pull.number).parse()?,
            task: Some(format!(
                "The pull request's change is `git diff {base} {head}`. Its open threads:{}",
                threads.collect::<String>()
            )),
        };
        let mut run = None;
        for earlier in
            store.runs(&RunFilter::on_branch(context.project.key(), subject.branch.as_str()))?
        {
            let progress = Progress::load(store, earlier.id)?;
            if progress.subject.task != subject.task {
                continue;
            }
            if progress.has_passed(COMMAND) {
                self.fill_in(&progress.findings);
                return Ok(None);
            }
            run = run.or(Some(earlier.id));
        }
        let stages = vec![Stage {
            name: COMMAND.into(),
            role: "planner".into(),
            phase: Phase::PlanReview,
            terms: Vec::new(),
        }];
        Ok(Some(Job { subject, stages, after: Vec::new(), run }))
    }

    /// Runs the job from [`RequestedChanges::recall`]. Unless that ends as done, there is no plan.
    pub async fn make_plan(&mut self, batch: &Arc<Batch>, job: Job) -> Result<Stop> {
        let run = Run::queue(batch, job)?;
        let stop = run.drive_at(self.tips(&batch.context)?).await?;
        self.fill_in(&run.log.progress().findings);
        Ok(stop)
    }

    fn fill_in(&mut self, steps: &[Finding]) {
        for request in &mut self.plan {
            request.step = steps.iter().find(|step| step.id == request.id).map(|step| {
                format!("{}. {}", if step.blocking { "Fix" } else { "Decline" }, step.summary)
            });
        }
    }

    fn tips(&self, context: &ProjectContext) -> Result<Tips> {
        Ok(Tips { base: context.upstream.base_of(&self.theirs)?, head: self.theirs.clone() })
    }
}

/// Returns more text for the planner's prompt, if this job makes a plan.
pub(in crate::delivery) fn planning_prompt(job: &Job) -> Option<&'static str> {
    (job.subject.command == COMMAND).then_some(include_str!("plan.md"))
}
