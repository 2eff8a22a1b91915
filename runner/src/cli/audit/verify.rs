//! This module implements `ringwall audit verify`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use ringwall_base::error::{Exit, Failure};
use ringwall_base::project::Project;
use ringwall_base::text::escape;
use ringwall_protocol::audit::Head;
use ringwall_sandbox::audit::{self, Integrity, IntegrityState};

use crate::report::pack::{self, Pack};
use crate::{report, terminal};

/// Check that a log is as its proxy wrote it, and exit 1 if it is not
///
/// The chain shows an edited, removed or moved record. A cut tail, or a log that was written again
/// whole, shows only against a head. For your own sandboxes the head that the runner kept is used.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ringwall audit verify                     # the project's latest log
  ringwall audit verify state/audit.jsonl   # with the rotated files beside it
  ringwall audit verify audit.jsonl --head SEQ:HASH")]
pub(super) struct Args {
    /// A log, its folder, or a pack from `ringwall report --pack`
    file: Option<PathBuf>,
    /// Check the log of every sandbox of this run, or of the latest run of this unit or branch
    #[arg(long, value_name = "RUN", conflicts_with_all = ["file", "head"])]
    run: Option<String>,
    /// A record that the log must reach
    #[arg(long, value_name = "SEQ:HASH")]
    head: Option<Head>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self) -> Result<Exit> {
        let integrity = self.verify()?;
        if self.json {
            terminal::print_json(&integrity)?;
        } else {
            let state = match integrity.state {
                IntegrityState::Intact => "intact",
                IntegrityState::Torn => "torn",
                IntegrityState::Altered => "ALTERED",
            };
            let details: Vec<_> = integrity.details.iter().map(|detail| escape(detail)).collect();
            terminal::print(format_args!("{state}: {}", details.join("\n  ")))?;
            integrity.head.map_or(Ok(()), |head| terminal::print(format_args!("head: {head}")))?;
        }
        Ok(if integrity.ok { Exit::SUCCESS } else { Exit::NO })
    }

    fn verify(&self) -> Result<Integrity> {
        if let Some(name) = &self.run {
            let (_, logs) = report::logs_of_run(&Project::current()?, name)?;
            let each =
                logs.into_iter().map(|log| Ok((log.id, audit::verify(&log.path, log.head)?)));
            return Ok(Integrity::of_all(each.collect::<Result<Vec<_>>>()?.into_iter()));
        }
        let log = match &self.file {
            Some(path) => super::existing_log(path)?,
            None => super::project_logs(&Project::current()?)?.into_iter().next().with_context(
                || {
                    Failure::usage("no sandbox of this project has a log yet")
                        .hint("name a log's file")
                },
            )?,
        };
        match self.head {
            head if pack::is_pack(&log) => Pack::open(&log)?.verify(head),
            Some(head) => audit::verify(&log, Some(head)),
            None => audit::verify(&log, audit::kept_head(&log)?),
        }
    }
}
