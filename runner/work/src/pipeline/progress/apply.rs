//! This module says what each event does to a run's progress.

use super::{Progress, Step, Tips};
use crate::pipeline::stages::IMPLEMENT;
use crate::store::{
    Answer, Cause, EgressSummary, Event, Finding, LoggedEvent, Move, Phase, QuestionTopic, Stage,
    Standing, StepReport, StepVerdict, Stop,
};

impl Progress {
    pub(in crate::pipeline) fn apply(&mut self, LoggedEvent { seq, time, event, .. }: LoggedEvent) {
        self.seq = seq;
        let at = event.step().and_then(|number| (number as usize).checked_sub(1));
        match (event, at.and_then(|at| self.steps.get_mut(at))) {
            (Event::TakenUp { stages }, _) => self.take_up(stages),
            (Event::Moved { head, base, why }, _) => self.moved(Tips { head, base }, why),
            (Event::Followed { tip }, _) => (self.followed, self.handed_over) = (Some(tip), None),
            (Event::HandedOver { tip }, _) => self.handed_over = Some(tip),
            (Event::StepStarted(start), _) => {
                self.handed_over = None;
                let base = self.tips.as_ref().map(|tips| tips.base.clone());
                self.steps.push(Step::new(start, base, time));
            }
            (Event::SandboxStarted { sandbox, setup, .. }, Some(step)) => {
                step.sandboxes.push(EgressSummary { sandbox, setup, ..EgressSummary::default() });
            }
            (Event::SetupReused { sandbox, .. }, Some(step)) => {
                step.reused_setups.insert(sandbox);
            }
            (Event::SandboxEnded { egress, unpaid, .. }, Some(step)) => {
                step.usage = step.usage + unpaid;
                step.sandboxes.retain(|started| started.sandbox != egress.sandbox);
                step.sandboxes.push(egress);
            }
            (Event::Paid { usage, seconds, session, outcome, .. }, Some(step)) => {
                step.usage = step.usage + usage;
                step.seconds += seconds;
                step.launches += 1;
                step.priced += u32::from(usage.cost.is_some());
                step.session = session.or(step.session.take());
                step.outcome = outcome;
            }
            (Event::Refused { reason, .. }, Some(step)) => {
                step.outcome = None;
                step.refusals.push(reason);
            }
            (Event::StepEnded { report, .. }, Some(step)) => {
                (step.ended, step.report) = (Some(time), Some(report.clone()));
                let stage = step.start.stage.clone();
                self.end_step(&stage, report);
            }
            (Event::Answered { answer, .. }, Some(step)) if step.answer.is_none() => {
                (step.answered, step.answer) = (Some(time), Some(answer.clone()));
                if let Some(&StepVerdict::Asked { about, .. }) = step.verdict() {
                    let stage = step.start.stage.clone();
                    self.answered(&stage, about, &answer);
                }
            }
            (Event::SentBack { findings }, _) => {
                let owners: Vec<_> = findings.iter().map(|finding| finding.owner.clone()).collect();
                self.merge(findings);
                self.fresh_rounds();
                self.send_back(&owners);
            }
            (Event::Warned { text }, _) => self.warnings.push(text),
            (Event::Delivery { fact }, _) => self.delivery.push(fact),
            (Event::ChoicesRead, _) => {
                self.read = self.steps.iter().take_while(|step| step.is_over()).count();
            }
            (Event::CancelRequested, _) => self.cancel_requested = true,
            (Event::Stopped { stop }, _) => {
                let is_full = matches!(stop, Stop::Failed { cause: Cause::Disk, .. });
                self.full_disks += u32::from(is_full);
                (self.stop, self.cancel_requested) = (Some(stop), false)
            }
            _ => {}
        }
    }

    fn take_up(&mut self, stages: Vec<Stage>) {
        // Only a failure that was reported can have been seen, and then tried again on purpose.
        if matches!(self.stop.take(), Some(Stop::Failed { .. } | Stop::Parked { .. })) {
            self.halt = None;
            self.fresh_rounds();
        }
        for changed in self.stages.iter().filter(|old| !stages.contains(old)) {
            self.passed.remove(&changed.name);
        }
        self.stages = stages;
    }

    fn moved(&mut self, tips: Tips, why: Move) {
        self.tips = Some(tips);
        match why {
            Move::Record => {
                self.has_unlanded = true;
                self.recorded = self.steps.iter().take_while(|step| step.is_over()).count();
                return;
            }
            Move::Rebase => self.lapse(|phase| matches!(phase, Phase::Gates | Phase::Land)),
            Move::Spec => self.lapse(|phase| phase > Phase::Preflight),
            Move::Commits => self.lapse(|phase| phase >= Phase::Gates),
        }
        for step in &mut self.steps {
            step.lapsed |= match step.verdict() {
                Some(StepVerdict::Asked { about: QuestionTopic::Question, .. }) => {
                    why == Move::Spec
                }
                Some(StepVerdict::Asked { .. }) => why != Move::Rebase,
                verdict => verdict.is_none(),
            };
        }
    }

    fn end_step(&mut self, stage: &Stage, report: StepReport) {
        self.full_disks = 0;
        self.merge(report.findings);
        if let (Some(tips), Some(head)) = (&mut self.tips, report.head)
            && tips.head != head
        {
            (tips.head, self.has_unlanded) = (head, true);
            self.lapse(|phase| phase > stage.phase);
        }
        match report.verdict {
            StepVerdict::Passed => {
                self.passed.insert(stage.name.clone());
                if stage.phase == Phase::Land {
                    self.has_unlanded = false;
                    self.followed = self.tips.as_ref().map(|tips| tips.head.clone());
                }
            }
            StepVerdict::SentBack { to, reason } if !to.iter().any(|name| self.has_stage(name)) => {
                self.halt = Some(Stop::Failed { cause: Cause::Rounds, reason });
            }
            StepVerdict::SentBack { to, .. } if stage.phase == Phase::PlanReview => {
                self.plan_returns += 1;
                self.passed.retain(|name| !to.contains(name));
            }
            StepVerdict::SentBack { to, .. } => {
                self.returns += 1;
                self.send_back(&to);
            }
            StepVerdict::Asked { .. } => {}
            StepVerdict::Held { reason } => {
                self.handed_over = self.followed.clone();
                self.halt = Some(Stop::Parked { reason });
            }
            StepVerdict::Failed { cause, reason } => {
                self.halt.get_or_insert(Stop::Failed { cause, reason });
            }
        }
    }

    fn answered(&mut self, stage: &Stage, about: QuestionTopic, answer: &Answer) {
        self.fresh_rounds();
        match about {
            QuestionTopic::Protected if !answer.yes => self.send_back(&[IMPLEMENT.to_owned()]),
            QuestionTopic::Question | QuestionTopic::Protected => {}
            QuestionTopic::Dispute => {
                let mut owners = Vec::new();
                for finding in
                    self.findings.iter_mut().filter(|finding| finding.source == stage.name)
                {
                    if finding.standing == Standing::Disputed {
                        let (standing, did) = if answer.yes {
                            (Standing::Waived, "waived")
                        } else {
                            (Standing::Open, "upheld")
                        };
                        finding.standing = standing;
                        finding.reason =
                            Some(format!("a person {did} it. {}", answer.text).trim().into());
                    }
                    owners.extend(finding.blocks().then(|| finding.owner.clone()));
                }
                if owners.is_empty() {
                    self.passed.insert(stage.name.clone());
                } else {
                    self.send_back(&owners);
                }
            }
        }
    }

    fn send_back(&mut self, stages: &[String]) {
        self.round += 1;
        self.passed.retain(|name| !stages.contains(name));
    }

    fn fresh_rounds(&mut self) {
        (self.returns, self.plan_returns) = (0, 0);
    }

    fn lapse(&mut self, which: impl Fn(Phase) -> bool) {
        for stage in self.stages.iter().filter(|stage| which(stage.phase)) {
            self.passed.remove(&stage.name);
        }
    }

    fn merge(&mut self, findings: Vec<Finding>) {
        for finding in findings {
            match self.findings.iter_mut().find(|old| old.id == finding.id) {
                Some(old) => *old = finding,
                None => self.findings.push(finding),
            }
        }
    }
}
