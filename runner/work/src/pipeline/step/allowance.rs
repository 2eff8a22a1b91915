//! How much time and money a step has left.

use std::time::Duration;

use anyhow::{Result, bail};
use ringwall_policy::Work;

use super::{RunningStep, StepFailed};
use crate::pipeline::batch::BatchSpending;
use crate::store::Cause;

/// Sets the policy's limits against what one step, its run and its batch have used.
#[derive(Clone, Copy)]
pub(super) struct StepAllowance<'a> {
    pub(super) work: &'a Work,
    pub(super) spending: &'a BatchSpending,
    pub(super) step: &'a RunningStep<'a>,
}

/// How long one command may run, and how long it may be silent.
pub(super) struct TimeLimits {
    pub(super) time: Duration,
    /// The name of the limit that set `time`.
    pub(super) name: &'static str,
    pub(super) silence: Option<Duration>,
}

/// The dollars that are left under the tightest limit on cost, and the name of that limit.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    pub(super) dollars: f64,
    pub(super) name: &'static str,
}

impl StepAllowance<'_> {
    /// Returns the limits for the step's next command, or fails if no time is left. `own` is a
    /// gate's own limit, which replaces the step's.
    pub(super) fn time(self, own: Option<Duration>) -> Result<TimeLimits> {
        let pipeline = &self.work.pipeline;
        let role = self.work.roles.get(&self.step.start.stage.role);
        let steps = self.step.log.progress().steps;
        let left = |limit: Duration, used: f64| limit.saturating_sub(Duration::from_secs_f64(used));
        let gates = steps.iter().flat_map(|step| &step.report).flat_map(|report| &report.gates);
        let used = steps.iter().map(|step| step.seconds).chain(gates.map(|gate| gate.seconds));
        let step_time = own.or(role.and_then(|role| role.time)).unwrap_or(pipeline.step_time);
        let (time, name) = (left(step_time, self.step.logged()?.seconds), "the step's time limit")
            .min((left(pipeline.run_time, used.sum::<f64>().abs()), "`run_time`"));
        if time.is_zero() {
            bail!(StepFailed(Cause::Time, format!("it reached {name}")));
        }
        let silence = role.and_then(|role| role.silence).unwrap_or(pipeline.step_silence);
        Ok(TimeLimits { time, name, silence: Some(silence) })
    }

    /// Returns what the step may still spend, if any limit on cost is set.
    pub(super) fn budget(self) -> Result<Option<Budget>> {
        let pipeline = &self.work.pipeline;
        let role = self.work.roles.get(&self.step.start.stage.role);
        let step_cost = role.and_then(|role| role.cost).or(pipeline.step_cost);
        let limits = [
            (step_cost, self.step.logged()?.usage.cost, "the step's cost limit"),
            (pipeline.run_cost, self.step.log.progress().usage().cost, "`run_cost`"),
            (pipeline.batch_cost, Some(self.spending.total()), "`batch_cost`"),
        ];
        let left = limits.into_iter().filter_map(|(limit, spent, name)| {
            Some(Budget { dollars: limit? - spent.unwrap_or(0.0), name })
        });
        Ok(left.min_by(|one, other| one.dollars.total_cmp(&other.dollars)))
    }
}
