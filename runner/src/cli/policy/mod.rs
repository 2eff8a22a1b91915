//! This module implements `ringwall policy`.

mod apply;
mod check;
mod diff;
mod schema;
mod sides;

use anyhow::Result;
use ringwall_base::error::Exit;

/// Check, review and accept the policy
#[derive(clap::Subcommand)]
#[command(after_help = "Examples:
  ringwall policy check docs.example.com   # is it allowed, and by which rule?
  ringwall policy diff                     # what does my edit widen?
  ringwall policy apply                    # accept it")]
pub(super) enum Command {
    Check(check::Args),
    Diff(diff::Args),
    Apply(apply::Args),
    Schema(schema::Args),
}

impl Command {
    pub(super) async fn run(self) -> Result<Exit> {
        match self {
            Command::Check(args) => args.run(),
            Command::Diff(args) => args.run(),
            Command::Schema(args) => args.run(),
            Command::Apply(args) => args.run().await,
        }
    }
}
