//! This module implements `ringwall policy diff`.

use anyhow::Result;
use ringwall_base::error::Exit;
use ringwall_base::project::Project;
use ringwall_base::text::escape;
use ringwall_base::ui;
use ringwall_policy::diff::Diff;
use ringwall_sandbox::accept;
use serde_json::json;

use super::sides::{DiffSide, sides};
use crate::terminal;

/// Say what a change of the policy widens, and exit 1 if it widens anything
///
/// With no arguments it compares the accepted policy with the checkout's file. With one, it
/// compares that with the checkout's file. Each side is a file or a git revision.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ringwall policy diff
  ringwall policy diff origin/main          # what this checkout changes
  ringwall policy diff origin/main...HEAD   # what this branch changes
  ringwall policy diff old.toml new.toml")]
pub(in crate::cli) struct Args {
    /// A file, a revision, REVISION:PATH, or a range of revisions
    old: Option<String>,
    /// A file, a revision or REVISION:PATH
    new: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) fn run(self) -> Result<Exit> {
        let project = Project::current()?;
        let diff = match &self.old {
            None => accept::pending(&project)?,
            Some(old) => {
                let sides = sides(project.root(), old, self.new.as_deref())?;
                // Only a whole project has the Dockerfile and certificates that its policy names.
                let whole = sides
                    .iter()
                    .all(|side| matches!(side, DiffSide::Revision(_) | DiffSide::Checkout));
                let [old, new] = sides.map(|side| side.policy(project.root(), whole));
                Diff::between(&old?, &new?)
            }
        };
        if self.json {
            let changes = diff.changes().iter().map(|change| {
                json!({ "effect": change.effect.to_string(), "key": change.key, "text": change.text })
            });
            terminal::print_json(
                &json!({ "widens": diff.widens(), "changes": Vec::from_iter(changes) }),
            )?;
        } else {
            for change in diff.changes() {
                terminal::print(escape(&change.to_string()))?;
            }
            if !diff.widens() {
                ui::note(if diff.is_empty() { "nothing changes" } else { "nothing widens" });
            }
        }
        Ok(if diff.widens() { Exit::NO } else { Exit::SUCCESS })
    }
}
