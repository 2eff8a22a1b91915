//! This module implements `ringwall audit`.

mod filter;
mod line;
mod verify;

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use ringwall_base::error::{Exit, Failure};
use ringwall_base::project::Project;
use ringwall_base::state::SandboxFolder;
use ringwall_base::text::escape_json;
use ringwall_base::ui;
use ringwall_policy::Policy;
use ringwall_protocol::audit::Fields;
use ringwall_sandbox::audit::{AuditReader, Refusals};

use self::filter::Filter;
use crate::{engine, report, terminal};

/// The log is polled often enough to feel live, and seldom enough to cost almost nothing.
const FOLLOW_INTERVAL: Duration = Duration::from_millis(200);

/// Where the log of Compose's sandbox must be fetched, each look at it starts a container.
const FETCH_INTERVAL: Duration = Duration::from_secs(3);

/// Show what a sandbox's proxy allowed and refused
///
/// It reads the log of the project's latest sandbox, running or not.
#[derive(clap::Args)]
#[command(
    args_conflicts_with_subcommands = true,
    after_help = "Examples:
  ringwall audit --denied                 # what was refused, and how to allow it
  ringwall audit --follow
  ringwall audit --run r12                # every sandbox of a run
  ringwall audit --all --host '*.example.com' --since 2h
  ringwall audit --json | jq 'select(.bytes_sent > 1000000)'
  ringwall audit verify"
)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Read the log of the sandbox whose id starts like this
    #[arg(long, value_name = "ID", group = "source")]
    sandbox: Option<String>,
    /// Read the logs of every sandbox of this run, or of the latest run of this unit or branch
    #[arg(long, value_name = "RUN", group = "source")]
    run: Option<String>,
    /// Read the logs of all the project's sandboxes
    #[arg(long, group = "source")]
    all: bool,
    /// Read this log
    #[arg(long, value_name = "FILE", group = "source")]
    file: Option<PathBuf>,
    #[command(flatten)]
    filter: Filter,
    /// Keep showing records as they are written, of sandboxes that start later too
    #[arg(long, short)]
    follow: bool,
    /// Print the records as they are in the log, one JSON object a line
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    Verify(verify::Args),
}

impl Args {
    pub(super) async fn run(mut self) -> Result<Exit> {
        engine::fetch_unattended_log().await;
        if let Some(Command::Verify(args)) = self.command.take() {
            return args.run();
        }
        let project = Project::current()?;
        let logs = self.logs(&project)?;
        if self.follow {
            self.follow(&project, logs).await?;
        } else if logs.is_empty() {
            ui::note("no sandbox of this project has a log yet");
        } else if self.filter.denied && !self.json {
            self.summarise(&project, &logs)?;
        } else {
            read_each(&logs, |reader| self.show(reader, &mut HashSet::new()))?;
        }
        Ok(Exit::SUCCESS)
    }

    /// Returns the logs that the flags choose, with the oldest first.
    fn logs(&self, project: &Project) -> Result<Vec<PathBuf>> {
        if let Some(file) = &self.file {
            return Ok(vec![existing_log(file)?]);
        }
        if let Some(name) = &self.run {
            let (_, logs) = report::logs_of_run(project, name)?;
            return Ok(logs.into_iter().map(|log| log.path).collect());
        }
        if let Some(id) = &self.sandbox {
            return Ok(vec![project.state().sandbox(id)?.audit_path()]);
        }
        Ok(project_logs(project)?
            .into_iter()
            .take(if self.all { usize::MAX } else { 1 })
            .rev()
            .collect())
    }

    fn show(&self, reader: &mut AuditReader, shown: &mut HashSet<u64>) -> Result<()> {
        while let Some(record) = reader.next_record()? {
            if !self.filter.passes(&record, shown) {
                continue;
            }
            terminal::print(match self.json {
                true => escape_json(String::from_utf8_lossy(reader.line()).trim_end()),
                false => line::render(&record),
            })?;
        }
        Ok(())
    }

    async fn follow(&self, project: &Project, logs: Vec<PathBuf>) -> Result<()> {
        let earlier = if self.run.is_some() { logs.clone() } else { project_logs(project)? };
        let mut known: HashSet<_> = earlier.into_iter().collect();
        let mut readers: Vec<_> =
            logs.iter().map(|log| (AuditReader::open(log), HashSet::new())).collect();
        let mut fetched = Instant::now();
        loop {
            for (reader, shown) in &mut readers {
                self.show(reader, shown)?;
            }
            tokio::time::sleep(FOLLOW_INTERVAL).await;
            if fetched.elapsed() > FETCH_INTERVAL {
                engine::fetch_unattended_log().await;
                fetched = Instant::now();
            }
            if self.file.is_none() && self.sandbox.is_none() {
                let all =
                    if self.run.is_some() { self.logs(project)? } else { project_logs(project)? };
                let new = all.into_iter().filter(|log| known.insert(log.clone()));
                readers.extend(new.map(|log| (AuditReader::open(&log), HashSet::new())));
            }
        }
    }

    fn summarise(&self, project: &Project, logs: &[PathBuf]) -> Result<()> {
        let mut refusals = Refusals::default();
        let mut followed = None;
        let read = read_each(logs, |reader| {
            while let Some(record) = reader.next_record()? {
                if let Fields::Policy(change) = &record.fields {
                    followed = change.policy.clone().or(followed.take());
                }
                if self.filter.passes(&record, &mut HashSet::new()) {
                    refusals.add(&record);
                }
            }
            Ok(())
        });
        if refusals.is_empty() {
            return read.map(|()| ui::note("nothing was refused"));
        }
        // The suggested rules are for the next sandbox, which will follow the policy that is
        // accepted now.
        let accepted = if self.file.is_none() {
            ringwall_sandbox::accept::accepted_unless_damaged(project)?
        } else {
            None
        };
        let text = accepted
            .and_then(|snapshot| ringwall_sandbox::baseline::bind(snapshot.text()).ok())
            .or(followed);
        let policy = text.and_then(|text| Policy::parse_snapshot(&text).ok()).unwrap_or_default();
        terminal::print(refusals.table(&policy)).and(read)
    }
}

/// Reads every log, so that a damaged one hides no other, and then gives the first error.
fn read_each(logs: &[PathBuf], mut read: impl FnMut(&mut AuditReader) -> Result<()>) -> Result<()> {
    let mut outcome = Ok(());
    for log in logs {
        outcome = outcome.and(read(&mut AuditReader::open(log)));
    }
    outcome
}

/// Returns the project's audit logs, with the latest first.
fn project_logs(project: &Project) -> Result<Vec<PathBuf>> {
    let logs = ringwall_sandbox::audit::sandboxes(project)?;
    Ok(logs.iter().map(SandboxFolder::audit_path).collect())
}

/// Returns the log at `path`, or fails if there is none. A folder stands for the current log in it.
fn existing_log(path: &std::path::Path) -> Result<PathBuf> {
    let log =
        if path.is_dir() { path.join(ringwall_protocol::audit::FILE) } else { path.to_owned() };
    if ringwall_sandbox::audit::files(&log)?.is_empty() {
        bail!(Failure::usage(format!("there is no log at {}", path.display())));
    }
    Ok(log)
}
