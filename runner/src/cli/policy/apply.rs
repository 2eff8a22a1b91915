//! This module implements `ringwall policy apply`.

use anyhow::Result;
use ringwall_base::error::Exit;
use ringwall_base::project::Project;
use ringwall_base::ui;
use ringwall_sandbox::accept::{self, Consent};

use crate::apply;

/// Accept ringwall.toml, and put it in force in this project's running sandboxes
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ringwall policy apply\n  ringwall policy apply --yes")]
pub(in crate::cli) struct Args {
    #[command(flatten)]
    consent: Consent,
}

impl Args {
    pub(super) async fn run(self) -> Result<Exit> {
        let project = Project::current()?;
        let accepted = accept::load(&project, self.consent)?;
        ui::note("The policy is accepted.");
        apply::put_in_force(&project, &accepted).await?;
        Ok(Exit::SUCCESS)
    }
}
