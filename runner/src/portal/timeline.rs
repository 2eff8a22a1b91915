//! This module lays a run's steps out as bars in time.

use std::ops::Range;

use jiff::Timestamp;
use ringwall_work::pipeline::{Progress, Step};
use ringwall_work::store::RunSummary;
use serde::Serialize;

/// This is a step with its place in the run's working time, in seconds.
#[derive(Serialize)]
pub(super) struct StepBar {
    #[serde(flatten)]
    pub(super) step: Step,
    offset: f64,
    length: f64,
    is_running: bool,
    unpriced: u32,
}

/// Lays the steps out in time. Time in which no step ran is left out, since a night's wait for an
/// answer would make all the bars tiny.
pub(super) fn timeline(
    progress: &Progress,
    run: &RunSummary,
    mut pauses: Vec<Range<Timestamp>>,
) -> Vec<StepBar> {
    let mut bars = Vec::new();
    let mut idle = 0.0;
    let mut busy_until = 0.0_f64;
    pauses.pop_if(|_| run.state.is_live());
    let since_start = |time: Timestamp| {
        let paused = pauses
            .iter()
            .map(|pause| time.min(pause.end).duration_since(pause.start).as_secs_f64());
        time.duration_since(run.started).as_secs_f64()
            - paused.map(|seconds| seconds.max(0.0)).sum::<f64>()
    };
    for step in &progress.steps {
        let is_running = run.state.is_live() && !step.is_over();
        let unended = if step.is_over() { step.started } else { Timestamp::now() };
        let start = since_start(step.started);
        let end = since_start(step.ended.unwrap_or(unended));
        idle += (start - busy_until).max(0.0);
        busy_until = busy_until.max(end);
        let length = (end - start).max(0.0);
        bars.push(StepBar {
            step: step.clone(),
            offset: start - idle,
            length,
            is_running,
            unpriced: step.unpriced(),
        });
    }
    bars
}
