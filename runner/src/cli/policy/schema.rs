//! This module runs `ringwall policy schema`.

use anyhow::Result;
use ringwall_base::error::Exit;

use crate::terminal;

/// Print the JSON Schema of ringwall.toml, for editors
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ringwall policy schema > ringwall.schema.json

Then start ringwall.toml with the line `#:schema ./ringwall.schema.json`.")]
pub(in crate::cli) struct Args {}

impl Args {
    pub(super) fn run(self) -> Result<Exit> {
        terminal::print(ringwall_policy::schema()).map(|()| Exit::SUCCESS)
    }
}
