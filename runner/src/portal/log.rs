//! This module turns a run's events into the lines of its log.

use jiff::Timestamp;
use ringwall_work::harness::Activity;
use ringwall_work::pipeline::{self, Progress};
use ringwall_work::store::{Event, LoggedEvent, StepVerdict, Stop};
use serde::Serialize;

#[derive(Serialize)]
pub(super) struct LogLine {
    seq: i64,
    time: Timestamp,
    stage: String,
    /// The runner's own lines have a tone here. An agent's lines have `said` or `tool`, so they
    /// never look like the runner's.
    voice: &'static str,
    text: String,
}

/// Returns a line for each event that has one. `progress` must have been loaded after the events,
/// so that it knows their steps.
pub(super) fn lines(progress: &Progress, entries: &[LoggedEvent]) -> Vec<LogLine> {
    let line = |LoggedEvent { seq, time, event, .. }: &LoggedEvent| {
        let step = event.step().and_then(|number| progress.step(number));
        let stage = step.map(|step| step.start.stage.name.clone()).unwrap_or_default();
        let description = pipeline::describe(progress, event)?;
        let text = description
            .strip_prefix(&format!("{stage}: "))
            .unwrap_or(&description)
            .replace("\n    ", "\n");
        (!text.is_empty()).then(|| LogLine {
            seq: *seq,
            time: *time,
            stage,
            voice: voice(event),
            text,
        })
    };
    entries.iter().filter_map(line).collect()
}

fn voice(event: &Event) -> &'static str {
    match event {
        Event::Activity { activity: Activity::Text { .. }, .. } => "said",
        Event::Activity { .. } => "tool",
        Event::StepEnded { report, .. } => match report.verdict {
            StepVerdict::Passed => "good",
            StepVerdict::Failed { .. } => "bad",
            _ => "warn",
        },
        Event::Stopped { stop: Stop::Done } => "good",
        Event::Stopped { stop: Stop::Failed { .. } } => "bad",
        Event::Stopped { .. } | Event::Refused { .. } | Event::Warned { .. } => "warn",
        Event::SandboxEnded { .. } | Event::SentBack { .. } => "warn",
        _ => "info",
    }
}
