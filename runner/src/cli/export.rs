//! This module implements `ringwall export`.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::ValueEnum;
use ringwall_base::error::{Exit, Failure};
use ringwall_base::project::Project;
use ringwall_base::state;
use ringwall_work::store::Store;

use super::span::SpanFlags;
use crate::export::ExportFormat;
use crate::terminal;

/// Write runs, with their titles, states and costs, as CSV, JSON or XLSX
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ringwall export --format csv > runs.csv
  ringwall export --all-projects --since 30d -o runs.xlsx")]
pub(super) struct Args {
    /// The form to write [default: by the output's extension, else csv]
    #[arg(long, ignore_case = true)]
    format: Option<ExportFormat>,
    /// The same as --format json
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Write to this file
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    span_flags: SpanFlags,
}

impl Args {
    pub(super) fn run(self) -> Result<Exit> {
        let by_name =
            || ExportFormat::from_str(self.output.as_ref()?.extension()?.to_str()?, true).ok();
        let format = self.format.or(self.json.then_some(ExportFormat::Json)).or_else(by_name);
        if format == Some(ExportFormat::Xlsx) && self.output.is_none() && io::stdout().is_terminal()
        {
            bail!(Failure::usage("a workbook is not for a terminal").hint("add `-o runs.xlsx`"));
        }
        let runs = Store::open()?.totals(self.span_flags.span(&Project::current()?))?;
        let bytes = format.unwrap_or(ExportFormat::Csv).write(&runs)?;
        match &self.output {
            Some(path) => state::write_output(path, bytes)?,
            None => {
                let mut stdout = io::stdout().lock();
                stdout
                    .write_all(&bytes)
                    .and_then(|()| stdout.flush())
                    .map_err(terminal::stdout_error)?;
            }
        }
        Ok(Exit::SUCCESS)
    }
}
