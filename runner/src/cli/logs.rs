//! This module implements `ringwall logs`.

use std::time::Duration;

use anyhow::Result;
use ringwall_base::error::Exit;
use ringwall_base::project::Project;
use ringwall_base::text::escape;
use ringwall_work::pipeline::{self, Progress};
use ringwall_work::store::{LoggedEvent, Store};

use crate::terminal;

/// The event log is polled often enough to feel live.
const POLL: Duration = Duration::from_millis(200);

/// Events are read this many at a time, so that a long log needs no more memory.
const PAGE: u32 = 1000;

/// Show what a run did, or is doing
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ringwall logs                  # the latest run
  ringwall logs 7 --follow       # the latest run of a unit, until it stops
  ringwall logs r12 --step review --json")]
pub(super) struct Args {
    /// A run such as r12, a unit or a branch; the latest run by default
    run: Option<String>,
    /// Keep showing new events until the run stops
    #[arg(long, short)]
    follow: bool,
    /// Only the steps with this number or name
    #[arg(long)]
    step: Option<String>,
    /// One event a line
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) async fn run(self) -> Result<Exit> {
        let store = Store::open()?;
        let run = pipeline::find_run(&store, &Project::current()?, self.run.as_deref())?.id;
        let mut seq = 0;
        loop {
            // The lock is checked before the events are read, so that a runner's last events are
            // not missed when it ends in between.
            let is_live = self.follow && store.is_locked(run);
            let entries = store.events(run, seq, PAGE)?;
            let Some(last) = entries.last() else {
                if !is_live {
                    return Ok(Exit::SUCCESS);
                }
                tokio::time::sleep(POLL).await;
                continue;
            };
            seq = last.seq;
            let progress = Progress::load(&store, run)?;
            entries.iter().try_for_each(|entry| self.show(&progress, entry))?;
        }
    }

    fn show(&self, progress: &Progress, entry: &LoggedEvent) -> Result<()> {
        let step = entry.event.step().and_then(|number| progress.step(number));
        if self
            .step
            .as_ref()
            .is_some_and(|wanted| !step.is_some_and(|step| step.answers_to(wanted)))
        {
            return Ok(());
        }
        if self.json {
            return terminal::print(serde_json::to_string(entry)?);
        }
        let Some(text) = pipeline::describe(progress, &entry.event) else { return Ok(()) };
        let lines: Vec<_> = text.lines().map(escape).collect();
        terminal::print(format_args!("{:.0} {}", entry.time, lines.join("\n")))
    }
}
