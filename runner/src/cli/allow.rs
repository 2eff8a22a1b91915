//! This module implements `ringwall allow`.

use std::time::Duration;

use anyhow::{Result, bail};
use ringwall_base::error::{Exit, Failure};
use ringwall_base::policy_file;
use ringwall_base::project::Project;
use ringwall_base::ui::note;
use ringwall_policy::Entry;
use ringwall_protocol::control::Request;
use ringwall_sandbox::accept::Consent;
use ringwall_sandbox::baseline;

use crate::apply;
use crate::engine;

const EXAMPLES: &str = "Examples:
  ringwall allow docs.example.com          # in ringwall.toml, and in running sandboxes
  ringwall allow '*.cdn.example.com' --for 1h
  ringwall allow tcp://git.example.com:22";

/// Allow a host, in ringwall.toml or for a time
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// What to allow, written as in ringwall.toml
    #[arg(required = true, value_name = "HOST")]
    entries: Vec<Entry>,
    /// Allow it only in running sandboxes, for this long, such as 30m or 1h
    #[arg(long = "for", value_name = "TIME", value_parser = humantime::parse_duration)]
    time: Option<Duration>,
    /// With --for: only in this sandbox
    #[arg(long, value_name = "ID", requires = "time")]
    sandbox: Option<String>,
    #[command(flatten)]
    consent: Consent,
}

impl Args {
    pub(super) async fn run(self) -> Result<Exit> {
        let project = Project::current()?;
        match self.time {
            Some(time) => self.grant(&project, time).await?,
            None => apply::allow(&project, &self.entries, self.consent).await?,
        }
        Ok(Exit::SUCCESS)
    }

    async fn grant(&self, project: &Project, time: Duration) -> Result<()> {
        if time.as_secs() == 0 {
            bail!(Failure::usage("--for needs a second or more"));
        }
        let engine = engine::chosen();
        for live in ringwall_sandbox::chosen(&*engine, project, self.sandbox.as_deref()).await? {
            let policy = policy_file::read(&live.folder.policy_path())?;
            for entry in &self.entries {
                baseline::permit(&policy, entry)?;
                let seconds = Some(time.as_secs());
                live.order(&Request::Grant { entry: entry.to_string(), seconds }).await?;
                let id = live.folder.id();
                let time = humantime::format_duration(time);
                note(format_args!("Sandbox {id} may reach {entry} for {time}."));
            }
        }
        self.entries.iter().for_each(apply::warn_of_receiver);
        Ok(())
    }
}
