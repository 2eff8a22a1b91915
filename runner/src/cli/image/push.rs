//! This module implements `ringwall image push`.

use anyhow::{Context, Result};
use ringwall_base::error::{Exit, Failure};
use ringwall_base::project::Project;
use ringwall_base::ui;
use ringwall_docker::Docker;
use ringwall_kubernetes::Pushed;
use ringwall_sandbox::accept::{self, Consent, Snapshot};
use ringwall_sandbox::services::copies::WantedCopy;
use ringwall_work::harness;

use crate::terminal;

/// Publish the images that this project's sandboxes need on a cluster, and print their names
///
/// It builds what is missing, and uses the login of `docker login`. Jobs then name each image by its
/// digest, and need no Docker.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ringwall image push registry.example.com/team
  ringwall image push --watch")]
pub(in crate::cli) struct Args {
    /// Where to put them [default: `registry` under [kubernetes]]
    #[arg(value_name = "REGISTRY/PREFIX")]
    prefix: Option<String>,
    /// Also publish the runner, for `ringwall kubernetes manifests --watch`
    #[arg(long)]
    watch: bool,
    #[command(flatten)]
    consent: Consent,
}

impl Args {
    pub(super) async fn run(self) -> Result<Exit> {
        let user = harness::user_defaults()?;
        let set = user.kubernetes.registry.as_deref().map(|set| set.trim_end_matches('/'));
        let prefix = registry_prefix(self.prefix.as_deref().or(set), "image push")?;
        let project = Project::current()?;
        let accepted = with_every_harness(accept::load(&project, self.consent)?, &user.work)?;
        let (docker, policy) = (Docker::default(), accepted.policy());
        let builder = docker.builder(false).await?;
        let push = async |image: &str| {
            let name = builder.push(image, prefix).await?;
            terminal::print(&name).map(|()| name)
        };

        let mut pushed = Pushed::read(prefix)?;
        pushed.set_appliance(&push(&builder.appliance().await?).await?);
        pushed.set_agent(policy, &push(&builder.agent(project.root(), policy).await?).await?);
        for WantedCopy { service, .. } in WantedCopy::all(policy)? {
            let config = builder.config(&service.image).await?;
            pushed.set_copy(&service.image, &push(&service.image).await?, config);
        }
        if self.watch {
            pushed.set_runner(&push(&builder.runner().await?).await?);
        }
        pushed.write(prefix)?;
        if set != Some(prefix) {
            ui::note(format_args!(
                "To use them, write registry = \"{prefix}\" under [kubernetes] in ~/.config/ringwall/config.toml."
            ));
        }
        Ok(Exit::SUCCESS)
    }
}

/// Checks the `REGISTRY/PREFIX` that `command` was given.
pub(in crate::cli) fn registry_prefix<'a>(
    given: Option<&'a str>,
    command: &str,
) -> Result<&'a str> {
    let prefix = given.map(|prefix| prefix.trim_end_matches('/'));
    prefix.filter(|prefix| names_registry(prefix)).with_context(|| {
        Failure::usage("the images need a registry, with no scheme and in small letters")
            .hint(format!("as in `ringwall {command} registry.example.com/team`"))
    })
}

/// An engine would take any other first part for an account at its default registry, which is public.
fn names_registry(prefix: &str) -> bool {
    let is_plain =
        |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"._-/:".contains(&byte);
    let host = prefix.split('/').next().unwrap_or_default();
    prefix.bytes().all(is_plain)
        && !prefix.contains("//")
        && (host.contains(['.', ':']) || host == "localhost")
}

/// One image is to serve every command, so it gets the harnesses of all roles, unless the policy chooses.
fn with_every_harness(accepted: Snapshot, user: &ringwall_policy::Work) -> Result<Snapshot> {
    let sandbox = &accepted.policy().sandbox;
    if sandbox.image.is_some() || sandbox.dockerfile.is_some() || sandbox.harnesses.is_some() {
        return Ok(accepted);
    }
    let names = toml_edit::Array::from_iter(harness::in_use(accepted.policy(), user));
    accepted.edit(|policy| policy["sandbox"]["harnesses"] = toml_edit::value(names))
}
