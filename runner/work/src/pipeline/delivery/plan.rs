//! The planner's reading of a pull request's threads. It has a run of its own, on a read-only
//! checkout, so the plan that a user was shown is the one that is carried out.

use std::sync::Arc;

use anyhow::Result;

use super::Address;
use super::merge::SCRATCH;
use crate::pipeline::{Bench, Crew, Job, Progress, Run, Tips};
use crate::store::{Finding, Phase, RunFilter, Stage, Stop, Store, Subject};

const COMMAND: &str = "plan-threads";

impl Address {
    /// Fills in the plan if there is one for these very threads and this commit. Otherwise gives
    /// the job that makes it.
    pub fn recall(&mut self, crew: &Crew, store: &Store) -> Result<Option<Job>> {
        let threads = self.plan.iter().map(|it| format!("\n\n# {}\n\n{}", it.heading(), it.text));
        let Tips { base, head } = self.tips(crew)?;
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
        let (project, branch) = (Some(crew.project.key()), Some(subject.branch.as_str()));
        let mut run = None;
        for earlier in store.runs(&RunFilter { project, branch, ..RunFilter::default() })? {
            let progress = Progress::load(store, earlier.id)?;
            if progress.subject.task != subject.task {
                continue;
            }
            if progress.has_passed(COMMAND) {
                self.take(&progress.findings);
                return Ok(None);
            }
            run = run.or(Some(earlier.id));
        }
        let (name, role) = (COMMAND.into(), "planner".into());
        let stages = vec![Stage { name, role, phase: Phase::PlanReview, terms: Vec::new() }];
        Ok(Some(Job { subject, stages, after: Vec::new(), run }))
    }

    /// Runs the job from [`Address::recall`]. Unless that ends as done, there is no plan.
    pub async fn make_plan(&mut self, bench: &Arc<Bench>, job: Job) -> Result<Stop> {
        let run = Run::queue(bench, job)?;
        let stop = run.drive_at(self.tips(&bench.crew)?).await?;
        self.take(&run.progress().findings);
        Ok(stop)
    }

    fn take(&mut self, steps: &[Finding]) {
        for request in &mut self.plan {
            request.step = steps.iter().find(|step| step.id == request.id).map(|step| {
                format!("{}. {}", if step.blocking { "Fix" } else { "Decline" }, step.summary)
            });
        }
    }

    fn tips(&self, crew: &Crew) -> Result<Tips> {
        Ok(Tips { base: crew.fork(&self.theirs, &crew.trunk_tip()?)?, head: self.theirs.clone() })
    }
}

impl Run {
    /// What the role is told besides, if this run plans. Its findings are then steps, not faults.
    pub(in crate::pipeline) fn planning(&self) -> Option<&'static str> {
        (self.job.subject.command == COMMAND).then_some(include_str!("plan.md"))
    }
}
