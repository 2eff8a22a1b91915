//! A reviewer's step only reads. It starts fresh, on a read-only clone, and nothing but its reply
//! comes back.

use anyhow::Result;
use ringwall_sandbox::engine::Access;

use super::author::verdict_of;
use super::findings::ReviewScope;
use super::{Attempts, Briefing, RunningStep, StepFailed, StepSandboxes};
use crate::pipeline::ProjectContext;
use crate::pipeline::change::Touched;
use crate::pipeline::run::StageClone;
use crate::pipeline::stages::{IMPLEMENT, PLAN, SECURITY, TEST};
use crate::pipeline::status::notes;
use crate::store::{
    Claim, Finding, Outcome, Phase, QuestionTopic, Standing, StepReport, StepVerdict,
};

/// A step whose agent only reads.
pub(super) struct Reviewer<'a> {
    pub(super) context: &'a ProjectContext,
    pub(super) step: &'a RunningStep<'a>,
    pub(super) clone: &'a StageClone<'a>,
    pub(super) sandboxes: StepSandboxes<'a>,
    pub(super) briefing: Briefing<'a>,
    /// This is set if the agent is asked for a plan, and not for a review.
    pub(super) planning_prompt: Option<&'static str>,
}

impl Reviewer<'_> {
    pub(super) async fn run(&self, mut attempts: Attempts<'_>) -> Result<StepReport> {
        let context = self.context;
        let head = &self.step.start.commit;
        let role_agent = context.roles().load(&self.step.start.stage.role)?;
        let plan = self.sandboxes.plan(Access::Read, self.step.home());
        // Setup is not run here: it is the author's code, and could write the reviewer's home.
        if self.step.awaits_agent()? {
            self.clone.make_at(&context.upstream.for_reading(head)?).await?;
            self.sandboxes.make_home(&plan, &role_agent.agent)?;
        }
        let mut brief = self.briefing.write(&role_agent, None)?;
        brief.role.extend(self.planning_prompt.map(|more| format!("\n\n{more}")));
        let outcome = attempts.outcome(&role_agent.agent, &plan, brief).await?;
        let report = self.judge(outcome)?;
        notes::write_review(context, &self.step.log.progress(), &self.step.logged()?, &report)?;
        Ok(report)
    }

    fn judge(&self, mut outcome: Outcome) -> Result<StepReport> {
        // Some reviewers call a review that found faults a failed one.
        if outcome.outcome == Claim::Failed
            && outcome.findings.iter().any(|finding| finding.blocking)
        {
            outcome.outcome = Claim::Done;
        }
        outcome.send_back = None;
        let (verdict, findings) = match verdict_of(&outcome) {
            StepVerdict::Failed { cause, reason } => return Err(StepFailed(cause, reason).into()),
            StepVerdict::Passed if self.planning_prompt.is_some() => {
                let own = |step: &Finding| Finding {
                    source: self.step.start.stage.name.clone(),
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

    /// Judges the findings that the reviewer raised, and gives each to the stage that must mend it.
    fn count(&self, raised: &[Finding]) -> Result<Vec<Finding>> {
        let context = self.context;
        let progress = self.step.log.progress();
        let stage = &self.step.start.stage;
        let paths = raised.iter().flat_map(|finding| &finding.path);
        let touched = Touched::read(&context.repository, &self.step.log.tips()?, paths)?;
        let tests = progress.tests();
        let owner = |finding: &Finding| match stage.phase {
            Phase::SpecReview => None,
            Phase::PlanReview => Some(PLAN.to_owned()),
            _ if finding.path.as_ref().is_some_and(|path| tests.contains(path)) => {
                Some(TEST.to_owned())
            }
            _ => Some(IMPLEMENT.to_owned()),
        };
        let review = ReviewScope {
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
