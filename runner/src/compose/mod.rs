//! This module writes the Compose file that starts a project's sandbox without the runner.

mod document;
mod mount_points;
mod secret;
mod settings;
mod yaml;

use std::sync::Arc;

use anyhow::{Context, Result};
use ringwall_base::checkout;
use ringwall_base::error::Failure;
use ringwall_base::project::Project;
use ringwall_base::state::{COMPOSE, write_whole};
use ringwall_base::ui;
use ringwall_base::version::Damaged;
use ringwall_docker::Docker;
use ringwall_policy::{Destination, Policy, Source};
use ringwall_sandbox::accept::Snapshot;
use ringwall_sandbox::compose_files::{has_service, place};
use ringwall_sandbox::engine::Stdio;
use ringwall_sandbox::secrets::{Secrets, without_runner};
use ringwall_sandbox::{Launcher, Options};
use ringwall_work::home::HomeFiles;
use ringwall_work::in_place::InPlace;

use self::document::ComposeLayout;
pub use self::settings::{REWRITE, check_settings};

/// This is what the user needs to know to start the Compose file.
pub struct StartInstructions {
    pub file: &'static str,
    /// The command is `docker compose` or `podman compose`, with the flags that make it load the file.
    pub command: String,
    /// This is the name of the agent's Compose service.
    pub agent: String,
}

/// Writes the project's Compose file, and all that its containers mount.
pub async fn write(
    project: &Project,
    accepted: &Snapshot,
    options: Options,
) -> Result<StartInstructions> {
    let root = project.root();
    settings::prepare_to_write(project)?;
    let place = place::choose(root)?;
    // A Compose file lists Docker's containers, whichever engine runs the other sandboxes.
    let docker = Arc::new(Docker::default());
    let launcher = Launcher::new(docker.clone(), project, options);
    launcher.prepare().await?;
    let (_, mut plan, refusal) =
        InPlace::plan_or_refuse(&launcher, COMPOSE, accepted.clone()).await?;
    HomeFiles::of_user(root, accepted.policy())?.furnish(&launcher, &mut plan, true).await?;
    let folder = project.state().compose_sandbox(launcher.user())?;
    let policy = without_runner(accepted)?;
    policy.policy().snapshot.warnings.get("login").into_iter().for_each(ui::warn);
    let description = launcher.describe(&plan, &policy, &folder, &["wait"], Stdio::Logged)?;
    let mut containers = docker.containers(&description).await?;
    mount_points::protect_new_file(&mut containers.agent, root, place.file);
    let platform = docker.platform().await?;
    if !platform.copies_shares {
        mount_points::require_mount_points(&mut containers, root, folder.path())?;
    }

    let layout = ComposeLayout {
        // An override must leave the project's name alone, or its volumes would be orphaned.
        project: (place.own.is_empty() && settings::name_is_shared(project)?)
            .then(|| project.key()),
        prefix: if has_service(root, &["wall", "proxy", "agent"]) { "ringwall-" } else { "" },
        network: launcher.options().network.as_deref(),
        platform,
        seccomp_file: &folder.path().join("seccomp.json"),
    };
    if layout.project.is_some() {
        ui::note(
            "Another project has this folder name, so the Compose file names its own. That needs \
             Compose 2 or later.",
        );
    }
    Secrets::default().prepare_home(&plan.home, launcher.user(), policy.policy())?;
    containers.place_for_later().await?;
    let reason = refusal.map(|refusal| format!("{refusal}; use `ringwall run --branch NAME`"));
    let reason = reason.or_else(|| needs_runner(policy.policy()));
    let files = reason.map_or_else(|| secret::files(root, policy.policy()), Err);
    let document = match files {
        Err(reason) => {
            ui::warn(format_args!("Compose cannot start this policy: {reason}"));
            layout.refusal(&containers, &reason)
        }
        Ok(files) => {
            secret::remove_volume(&mut containers);
            let mut document = layout.sandbox(&containers)?;
            secret::add(&mut document, &layout.service("proxy"), &files);
            document
        }
    };
    checkout::exclude(root, place.file)?;
    checkout::write(root, place.file, &format!("{}\n{}", place::HEADER, yaml::render(&document)))?;

    settings::write(project, launcher.options().clone())?;
    Ok(StartInstructions {
        file: place.file,
        command: place.command(&layout.platform.compose_command()),
        agent: layout.service("agent"),
    })
}

/// Brings the Compose file up to date with `accepted`, if the project has one.
pub async fn refresh(project: &Project, accepted: &Snapshot) -> Result<()> {
    let last = match settings::read(project.state().path()) {
        Ok(None) => return Ok(()),
        Ok(Some(last)) => Ok(last),
        Err(error) if error.is::<Damaged>() => Err(error),
        Err(error) => return Err(error),
    };
    // The policy is written first, so that a running sandbox gets a narrower policy even if an
    // image fails to build.
    if let Some(folder) = project.state().existing_sandbox(COMPOSE) {
        folder.record()?;
        write_whole(&folder.policy_path(), without_runner(accepted)?.text())?;
    }
    if place::is_written(project.root()) {
        let failed = "cannot update the Compose file";
        let last = last.context(Failure::system(failed).hint(REWRITE))?;
        write(project, accepted, last.options).await.context(failed)?;
    }
    Ok(())
}

/// Returns why Compose cannot start the policy, if it asks for something that only the runner can
/// give.
fn needs_runner(policy: &Policy) -> Option<String> {
    let services = policy.services.iter().filter_map(|service| match service.to {
        Destination::Host(_) => Some(format!("the service `{}` on the host", service.name)),
        Destination::Compose(_) => Some(format!("the copy of `{}` in the cell", service.name)),
        Destination::Sibling(..) => None,
    });
    let commands =
        policy.secrets.iter().filter(|(_, secret)| matches!(secret.source, Source::Command(_)));
    let commands = commands.map(|(name, _)| format!("the `command` of the secret {name}"));
    let publish = (!policy.sandbox.publish.is_empty()).then(|| "`publish`".to_owned());
    let first = services.chain(commands).chain(publish).next()?;
    Some(format!("{first} needs the runner; use `ringwall run`"))
}
