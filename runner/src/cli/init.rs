//! This module implements `ringwall init`.

use anyhow::{Result, bail};
use clap::builder::PossibleValuesParser;
use ringwall_base::error::{Exit, Failure};
use ringwall_base::project::{POLICY_FILE, Project};
use ringwall_base::ui::note;
use ringwall_policy::presets;
use ringwall_sandbox::Options;
use ringwall_sandbox::accept::{self, Consent, Snapshot};
use ringwall_sandbox::compose_files::place::{self, SHARED_SECCOMP};
use ringwall_work::in_place;
use ringwall_work::role;

use super::image::registry_prefix;
use crate::compose::{self, StartInstructions};
use crate::{apply, init};

/// Write ringwall.toml, and a Compose file that starts its sandbox
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  ringwall init\n  ringwall init --preset claude --preset github\n  ringwall init --shared registry.example.com/team"
)]
pub(super) struct Args {
    /// Allow the hosts of a harness or a forge
    #[arg(long = "preset", value_name = "NAME", value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(presets::names()))]
    presets: Vec<String>,
    /// Write no Compose file, and build no image yet
    #[arg(long)]
    no_compose: bool,
    /// Push the images there, and write a Compose file to commit, which needs only Docker
    #[arg(long, value_name = "REGISTRY/PREFIX", conflicts_with = "no_compose")]
    shared: Option<String>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    options: Options,
}

impl Args {
    pub(super) async fn run(self) -> Result<Exit> {
        let registry = self
            .shared
            .as_deref()
            .map(|prefix| registry_prefix(Some(prefix), "init --shared"))
            .transpose()?;
        let project = Project::current()?;
        in_place::refuse_too_wide(&project)?;
        let accepted = self.policy(&project)?;
        if let Some(count) =
            Some(role::write_wrappers(project.root(), accepted.policy())?.len()).filter(|&n| n > 0)
        {
            note(format_args!(
                "Wrote {count} files through which a harness knows the roles: see .ringwall/process.md."
            ));
        }
        let mut next = "Start a sandbox with:\n  ringwall run".to_owned();
        if let Some(StartInstructions { command, agent, .. }) =
            self.compose_file(&project, &accepted, registry).await?
        {
            next += &format!("\n  {command} up\n  {command} run --rm {agent}");
        }
        apply::reload_running(&project, &accepted).await?;
        note(next);
        Ok(Exit::SUCCESS)
    }

    async fn compose_file(
        &self,
        project: &Project,
        accepted: &Snapshot,
        registry: Option<&str>,
    ) -> Result<Option<StartInstructions>> {
        let options = self.options.clone();
        if let Some(registry) = registry {
            let written = compose::shared::write(project, accepted, options, registry).await?;
            let file = written.file;
            note(format_args!(
                "Wrote {file} and {SHARED_SECCOMP}. Commit them with {POLICY_FILE}."
            ));
            return Ok(Some(written));
        }
        if self.no_compose {
            return Ok(None);
        }
        if let Some((file, _)) = place::shared(project.root())
            && !place::is_written(project.root())
        {
            note(format_args!("{file} is your team's, so it stays as it is."));
            return compose::refresh(project, accepted).await.map(|()| None);
        }
        let written = compose::write(project, accepted, options).await?;
        note(format_args!("Wrote {}, for you and this checkout only.", written.file));
        Ok(Some(written))
    }

    fn policy(&self, project: &Project) -> Result<Snapshot> {
        if project.policy_path().symlink_metadata().is_err() {
            let text = init::draft(project.root(), &self.presets, self.consent)?;
            let accepted = apply::write(project, &text)?;
            note(format_args!("Wrote and accepted {POLICY_FILE}. Commit it."));
            return Ok(accepted);
        }
        if !self.presets.is_empty() {
            let message = format!("{POLICY_FILE} is already there, and `init` leaves it as it is");
            bail!(Failure::usage(message).hint("add the preset to `presets` under [network]"));
        }
        accept::load(project, self.consent)
    }
}
