//! This module shows progress as it happens. Each fact gets a line, and a terminal also shows what
//! each step is doing.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use ringwall_base::ui::{self, LiveLine};

use crate::pipeline::{Progress, describe};
use crate::store::{Event, RunId};

/// A step is known by its run and its number.
type StepKey = (RunId, u32);

#[derive(Default)]
pub(in crate::pipeline) struct ProgressDisplay {
    steps: Mutex<BTreeMap<StepKey, Box<dyn LiveLine>>>,
}

impl ProgressDisplay {
    pub(in crate::pipeline) fn show(&self, progress: &Progress, event: &Event) {
        let label = progress.label();
        let mut steps = self.steps.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (progress.id, event.step().unwrap_or(0));
        let text = describe(progress, event);
        match event {
            Event::SandboxStarted { .. } if !steps.contains_key(&key) => {
                let stage = progress.step(key.1).map_or("", |step| &step.start.stage.name);
                steps.extend(ui::live_line(&format!("{label} {stage}")).map(|line| (key, line)));
            }
            Event::Activity { .. } => {
                let activity = text.as_deref().and_then(|text| text.lines().next());
                steps.get(&key).zip(activity).inspect(|(line, activity)| line.show(activity));
            }
            Event::SandboxEnded { .. } => drop(steps.remove(&key)),
            _ => {}
        }
        if let Some(text) = text.filter(|_| !matches!(event, Event::Activity { .. })) {
            ui::note(format_args!("{label}  {text}"));
        }
    }
}
