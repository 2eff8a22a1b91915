//! Live progress on stderr: a line for each fact, and at a terminal, what each step is doing now.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use ringwall_base::terminal;

use super::{Progress, describe};
use crate::store::{Event, RunId};

const TICK: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(super) struct Board {
    all: MultiProgress,
    steps: Mutex<BTreeMap<(RunId, u32), ProgressBar>>,
}

impl Board {
    pub(super) fn show(&self, progress: &Progress, event: &Event) {
        let label = progress.label();
        let mut steps = self.steps.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (progress.id, event.step().unwrap_or(0));
        let text = describe(progress, event);
        match event {
            Event::SandboxStarted { .. } => {
                let bar =
                    steps.entry(key).or_insert_with(|| self.all.add(ProgressBar::new_spinner()));
                let style = ProgressStyle::with_template("{spinner} {prefix} {elapsed} {wide_msg}");
                bar.set_style(style.expect("a valid template"));
                let stage = progress.step(key.1).map_or("", |step| &step.start.stage.name);
                bar.set_prefix(terminal::escape(&format!("{label} {stage}")));
                bar.enable_steady_tick(TICK);
            }
            Event::Activity { .. } => {
                let line = text.as_deref().and_then(|text| text.lines().next());
                steps
                    .get(&key)
                    .zip(line)
                    .inspect(|(bar, line)| bar.set_message(terminal::escape(line)));
            }
            Event::SandboxEnded { .. } => {
                steps.remove(&key).iter().for_each(ProgressBar::finish_and_clear);
            }
            _ => {}
        }
        if let Some(text) = text.filter(|_| !matches!(event, Event::Activity { .. })) {
            self.all.suspend(|| terminal::note(format_args!("{label}  {text}")));
        }
    }
}
