//! Live progress: a line for each fact, and at a terminal, what each step is doing now.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use ringwall_base::ui::{self, LiveLine};

use super::{Progress, describe};
use crate::store::{Event, RunId};

/// A run, and the number of one of its steps.
type StepKey = (RunId, u32);

#[derive(Default)]
pub(super) struct Board {
    steps: Mutex<BTreeMap<StepKey, Box<dyn LiveLine>>>,
}

impl Board {
    pub(super) fn show(&self, progress: &Progress, event: &Event) {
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
