//! A step that reads. It starts fresh, on a read-only checkout, and nothing but its words comes back.

use anyhow::Result;
use ringwall_sandbox::engine::Access;

use super::author::verdict_of;
use super::diff::Touched;
use super::findings::Review;
use super::launch::{Retries, make_home};
use super::notes;
use super::stages::{IMPLEMENT, PLAN, SECURITY, TEST};
use super::step::{Failed, Turn};
use crate::store::{
    Claim, Finding, Outcome, Phase, QuestionTopic, Standing, StepReport, StepVerdict,
};

impl Turn<'_> {
    pub(super) async fn review(&self) -> Result<StepReport> {
        let (context, head) = (&self.run.batch.context, &self.start.commit);
        let role_agent = context.roles().load(&self.start.stage.role)?;
        let plan = self.plan(Access::Read, self.folder.join("home"));
        // Setup is not run here: it is the author's code, and could write the reviewer's home.
        if self.step()?.outcome.is_none() {
            self.clone_at(&context.upstream.for_reading(head)?).await?;
            make_home(
                &plan.home,
                &role_agent.agent.unattended(None),
                self.run.batch.launcher.user(),
            )?;
        }
        let mut brief = self.brief(&role_agent, None)?;
        brief.role.extend(
            self.run
                .batch
                .deliverer
                .planning_prompt(&self.run.job)
                .map(|more| format!("\n\n{more}")),
        );
        let outcome = self.outcome(&role_agent, &plan, brief, &mut Retries(0)).await?;
        let report = self.judge(outcome)?;
        notes::write_review(context, &self.run.log.progress(), &self.step()?, &report)?;
        Ok(report)
    }

    fn judge(&self, mut outcome: Outcome) -> Result<StepReport> {
        // Some reviewers call a review that found faults a failed one.
        if outcome.outcome == Claim::Failed && outcome.findings.iter().any(|it| it.blocking) {
            outcome.outcome = Claim::Done;
        }
        outcome.send_back = None;
        let (verdict, findings) = match verdict_of(&outcome) {
            StepVerdict::Failed { cause, reason } => return Err(Failed(cause, reason).into()),
            StepVerdict::Passed
                if self.run.batch.deliverer.planning_prompt(&self.run.job).is_some() =>
            {
                let own = |step: &Finding| Finding {
                    source: self.start.stage.name.clone(),
                    ..step.clone()
                };
                (StepVerdict::Passed, outcome.findings.iter().map(own).collect())
            }
            StepVerdict::Passed => {
                let findings = self.count(&outcome.findings)?;
                (verdict_on(&findings), findings)
            }
            asked => (asked, Vec::new()),
        };
        let Outcome { summary, decisions: choices, afterwards, .. } = outcome;
        Ok(StepReport { verdict, summary, findings, choices, afterwards, ..StepReport::default() })
    }

    fn count(&self, raised: &[Finding]) -> Result<Vec<Finding>> {
        let (context, progress, stage) =
            (&self.run.batch.context, self.run.log.progress(), &self.start.stage);
        let paths = raised.iter().flat_map(|finding| &finding.path);
        let touched = Touched::read(&context.repository, &self.run.log.tips()?, paths)?;
        let tests = progress.tests();
        let owner = |finding: &Finding| match stage.phase {
            Phase::SpecReview => None,
            Phase::PlanReview => Some(PLAN.to_owned()),
            _ if finding.path.as_ref().is_some_and(|path| tests.contains(path)) => {
                Some(TEST.to_owned())
            }
            _ => Some(IMPLEMENT.to_owned()),
        };
        let review = Review {
            source: &stage.name,
            earlier: &progress.findings,
            touched: Some(&touched).filter(|_| stage.phase == Phase::Review),
            threshold: (stage.name == SECURITY).then_some(context.pipeline().security_threshold),
            owner: &owner,
        };
        Ok(review.judge(raised))
    }
}

fn verdict_on(findings: &[Finding]) -> StepVerdict {
    let blocking: Vec<_> = findings.iter().filter(|finding| finding.blocks()).collect();
    let disputed = blocking.iter().filter(|finding| finding.standing == Standing::Disputed);
    let disputed: Vec<_> = disputed.map(ToString::to_string).collect();
    if !disputed.is_empty() {
        let question = format!("May the work go on in spite of this?\n{}", disputed.join("\n"));
        return StepVerdict::Asked { about: QuestionTopic::Dispute, question };
    }
    if blocking.is_empty() {
        return StepVerdict::Passed;
    }
    let mut to: Vec<_> = blocking.iter().map(|finding| finding.owner.clone()).collect();
    to.sort();
    to.dedup();
    let ids: Vec<_> = blocking.iter().map(|finding| finding.id.as_str()).collect();
    StepVerdict::SentBack { to, reason: format!("blocking findings: {}", ids.join(", ")) }
}
