//! This module implements `ringwall doctor`.

use anyhow::Result;
use ringwall_base::error::Exit;
use ringwall_base::text::escape;
use ringwall_protocol::page::Status;

use crate::terminal;

/// Check what Ringwall needs of this machine, and say how to mend what is missing
///
/// It builds the appliance image if that is missing, since the kernel is tried from a container.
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
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    pub(super) async fn run(self) -> Result<Exit> {
        if self.repair {
            crate::doctor::repair()?;
        }
        let checks = crate::doctor::examine(self.network.as_deref()).await;
        let ok = checks.iter().all(|check| check.status != Status::Fail);
        if self.json {
            terminal::print_json(&serde_json::json!({ "ok": ok, "checks": checks }))?;
        } else {
            for check in &checks {
                let status = format!("{:?}", check.status).to_lowercase();
                let fix = check.fix.iter().map(|fix| format!("fix: {}", escape(fix)));
                let lines: Vec<_> = check.detail.lines().map(escape).chain(fix).collect();
                let text = lines.join(&format!("\n{:16}", ""));
                terminal::print(format_args!("{status}  {:10}{text}", check.id))?;
            }
        }
        Ok(if ok { Exit::SUCCESS } else { Exit::NO })
    }
}
