//! This module implements `ringwall doctor`.

use anyhow::Result;
use ringwall_base::error::Exit;
use ringwall_base::text::escape;

use crate::terminal;

/// Check what Ringwall needs of this machine, and say how to mend what is missing
///
/// It builds the appliance image if that is missing, since it tries the engine with containers, and
/// proves a sandbox that allows no host. With `--engine kubernetes` it checks the cluster.
/// It exits 1 if a check fails.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ringwall doctor
  ringwall doctor --repair   # after a crash or a full disk
  ringwall doctor --json | jq '.checks[] | select(.fix)'")]
pub(super) struct Args {
    /// Look for this existing engine network, as a sandbox with the same option would
    #[arg(long, env = "RINGWALL_NETWORK", value_name = "NAME")]
    network: Option<String>,
    /// First mend the stored files that are damaged. Each is kept, under another name
    #[arg(long)]
    repair: bool,
    /// Print JSON, with all that a bug report needs
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) async fn run(self) -> Result<Exit> {
        if self.repair {
            crate::doctor::repair()?;
        }
        let examination = crate::doctor::examine(self.network.as_deref()).await;
        if self.json {
            terminal::print_json(&examination)?;
        } else {
            for check in &examination.checks {
                let status = format!("{:?}", check.status).to_lowercase();
                let fix = check.fix.iter().map(|fix| format!("fix: {}", escape(fix)));
                let lines: Vec<_> = check.detail.lines().map(escape).chain(fix).collect();
                let text = lines.join(&format!("\n{:16}", ""));
                terminal::print(format_args!("{status}  {:10}{text}", check.id))?;
            }
        }
        Ok(if examination.ok { Exit::SUCCESS } else { Exit::NO })
    }
}
