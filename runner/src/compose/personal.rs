//! This module writes the Compose file of one user and one checkout. Its agent works in place.

use std::sync::Arc;

use anyhow::{Context, Result};
use ringwall_base::error::Failure;
use ringwall_base::project::Project;
use ringwall_base::state::{COMPOSE, COMPOSE_SETUP, write_whole};
use ringwall_base::ui;
use ringwall_base::version::Damaged;
use ringwall_docker::{Docker, Mount, Product, seccomp_profile};
use ringwall_sandbox::accept::Snapshot;
use ringwall_sandbox::compose_files::place;
use ringwall_sandbox::engine::{Access, utf8};
use ringwall_sandbox::secrets::{PresetKeys, Secrets, without_runner};
use ringwall_sandbox::{Launcher, Options, Plan};
use ringwall_work::home::HomeFiles;
use ringwall_work::in_place::InPlace;
use ringwall_work::skills::{self, Installed};

use super::document::{ComposeLayout, Machine};
use super::sandboxes::{self, Described, Sandboxes};
use super::service::ServiceNames;
use super::{
    REWRITE, StartInstructions, explain_ports, mount_points, needs_runner, plain_exec, secret,
    settings, shared, yaml,
};

/// The proxy has the folder of each preset's stored key below this one.
const LOGINS: &str = "/logins";

/// Writes the project's Compose file, and all that its containers mount.
pub async fn write(
    project: &Project,
    accepted: &Snapshot,
    options: Options,
) -> Result<StartInstructions> {
    let root = project.root();
    settings::prepare_to_write(project)?;
    let place = place::choose(root, place::HEADER)?;
    // A Compose file lists Docker's containers, whichever engine runs the other sandboxes.
    let docker = Arc::new(Docker::default());
    let launcher = Launcher::new(docker.clone(), project, options);
    launcher.prepare().await?;
    let (_, mut plan, refusal) =
        InPlace::plan_or_refuse(&launcher, COMPOSE, accepted.clone()).await?;
    mount_points::protect_new_file(&mut plan, root, place.file, &place.replaced);
    let names = ServiceNames::new(root);
    let (mut all, agent, lack) = describe(&docker, &launcher, plan, &names).await?;

    let platform = docker.platform().await?;
    let command = place.command(&platform.compose_command());
    all.set_command(&command);
    let seccomp = agent.description.folder.path().join("seccomp.json");
    write_whole(&seccomp, seccomp_profile(platform.is_rootless()))?;
    let layout = ComposeLayout {
        // An override must leave the project's name alone, or its volumes would be orphaned.
        project: (place.own.is_empty() && settings::name_is_shared(project)?)
            .then(|| project.key()),
        network: launcher.options().network.as_deref(),
        platform,
        user: launcher.user(),
        machine: Machine::This { checkout: root },
        // Compose sends a profile's text where Podman expects its path.
        seccomp_file: (platform.product == Product::Docker).then_some(utf8(&seccomp)?),
    };
    if layout.project.is_some() {
        ui::note(
            "Another project has this folder name, so the Compose file names its own. That needs \
             Compose 2 or later.",
        );
    }
    let refusal = refusal.map(|refusal| format!("{refusal}; use `ringwall run --branch NAME`"));
    let document = match refusal.or_else(|| needs_runner(accepted.policy())).or(lack) {
        Some(reason) => {
            ui::warn(format_args!("Compose cannot start this policy: {reason}"));
            layout.refusal(&all.agent, &reason)
        }
        None => {
            explain_ports(accepted.policy(), &command, &names);
            layout.document(&mut all)?
        }
    };
    place.write(root, &format!("{}\n{}", place::HEADER, yaml::render(&document)))?;
    settings::write(project, launcher.options().clone())?;
    Ok(StartInstructions { file: place.file, command, agent: all.agent.command.name })
}

/// Gives the services, the agent's sandbox, and the reason why a secret cannot be supplied, if there is
/// one.
async fn describe(
    docker: &Docker,
    launcher: &Launcher,
    mut plan: Plan,
    names: &ServiceNames<'_>,
) -> Result<(Sandboxes, Described, Option<String>)> {
    let (project, user) = (launcher.project(), launcher.user());
    let folder = project.state().compose_sandbox(COMPOSE, user)?;
    HomeFiles::of_user(project.root(), plan.accepted.policy())?
        .furnish(launcher, &mut plan, true)
        .await?;
    let skills = Installed::in_checkout(project)?.usable();
    skills::supply_for_later(&skills, &folder.path().join("skills"), &mut plan)?;
    let policy = without_runner(&plan.accepted)?;
    policy.policy().snapshot.warnings.get("login").into_iter().for_each(ui::warn);
    let keys = PresetKeys::of(&policy)?;
    let expected = keys.with_users(&policy, &plan.home, user)?;
    Secrets::default().prepare_home(&plan.home, user, expected.policy())?;

    let described = async |description| {
        anyhow::Ok(Described { containers: docker.containers(&description).await?, description })
    };
    let agent = described(sandboxes::of_agent(launcher, &plan, &policy, &folder)?).await?;
    let mut setup = None;
    if let Some(wanted) = &plan.accepted.policy().setup {
        let folder = project.state().compose_sandbox(COMPOSE_SETUP, user)?;
        setup = Some(described(sandboxes::of_setup(launcher, &plan, wanted, &folder)?).await?);
    }
    let first = [names.of("prepare")];
    let mut all = Sandboxes::new(docker, names, &agent, setup.as_ref(), &first).await?;
    mount_points::add_step(&mut all, names.of("prepare"), project.root())?;
    let of_image = docker.builder(false).await?.variables(&plan.image).await?;
    plain_exec::add(&mut all.agent.command, expected.policy(), of_image, &[]);
    agent.containers.place_for_later(all.services().map(|service| &mut service.container)).await?;

    // Credentials come last, so that none is copied to the engine's disk.
    let proxy = &mut all.agent.proxy;
    secret::offer(proxy, &keys);
    proxy.add_arguments((!keys.0.is_empty()).then(|| format!("--logins={LOGINS}")));
    for (preset, store) in keys.stores()? {
        proxy.container.mounts.push(Mount::bind(store, format!("{LOGINS}/{preset}"), Access::Read));
    }
    let lack = secret::add_all(&mut all, &agent, setup.as_ref(), Some(project.root())).err();
    Ok((all, agent, lack))
}

/// Brings the user's own Compose file up to date with `accepted`, if the project has one. A committed
/// file is only checked.
pub async fn refresh(project: &Project, accepted: &Snapshot) -> Result<()> {
    // An agent may have written the file that is checked, so no fault there may hold a policy up.
    let stale = shared::staleness(project, || Ok(accepted.clone()));
    stale.unwrap_or_else(|error| Some(format!("{error:#}"))).into_iter().for_each(ui::warn);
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
