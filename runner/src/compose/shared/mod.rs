//! This module writes the Compose file that a team commits. It says nothing of its author's machine.
//!
//! Its agent works on a clone in a volume. No container that an agent's code runs in has the checkout,
//! so no file that Compose reads there needs a cover, whether it exists or not.

mod archive;
mod clone;
mod layer;
mod stamp;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use ringwall_base::checkout;
use ringwall_base::error::Failure;
use ringwall_base::git::Repository;
use ringwall_base::project::{POLICY_FILE, Project};
use ringwall_base::state::{COMPOSE, COMPOSE_SETUP, SandboxFolder};
use ringwall_base::ui;
use ringwall_docker::{Docker, Platform, labels, seccomp_profile};
use ringwall_sandbox::accept::Snapshot;
use ringwall_sandbox::baseline::{self, CheckedPolicy};
use ringwall_sandbox::compose_files::place::{self, SHARED_SECCOMP};
use ringwall_sandbox::engine::{Access, Description, Share, utf8};
use ringwall_sandbox::secrets::{AgentHome, PresetKeys, Secrets};
use ringwall_sandbox::{Launcher, Options, Plan, WORKSPACE};
use ringwall_work::home::{self, Workplace};
use ringwall_work::skills;

use self::clone::CloneServices;
use self::layer::Relocation;
pub use self::stamp::staleness;
use super::document::{ComposeLayout, Machine};
use super::sandboxes::{self, Described, Sandboxes};
use super::service::ServiceNames;
use super::{StartInstructions, explain_ports, needs_runner, plain_exec, secret, yaml};

/// Pushes the images below `registry`, and writes the file.
pub async fn write(
    project: &Project,
    accepted: &Snapshot,
    options: Options,
    registry: &str,
) -> Result<StartInstructions> {
    let root = project.root();
    let below_top = path_in_repository(root)?;
    check_policy(accepted)?;
    let place = place::choose(root, place::SHARED_HEADER)?;
    let own = place
        .own
        .iter()
        .copied()
        .chain(accepted.policy().sandbox.compose_files.iter().map(String::as_str));
    if let Some(file) = own.into_iter().find(|file| is_ignored(root, file)) {
        let reason = format!("git ignores {file}, whose settings would go into it");
        bail!(cannot_share(reason).hint("move that file away for this command"));
    }
    let docker = Arc::new(Docker::default());
    let launcher = Launcher::new(docker.clone(), project, options).for_anyone();
    launcher.prepare().await?;
    let scratch = tempfile::tempdir()?;
    let keys = PresetKeys::of(accepted)?;
    let plan = plan(&launcher, accepted, &keys, scratch.path()).await?;

    let described = async |mut description: Description| {
        // The engine would make a working folder as root, if the clone is not there yet.
        if below_top.file_name().is_some() {
            description.init_arguments.insert(1, format!("--folder={}", utf8(&below_top)?));
        }
        let containers = docker.containers_for_anyone(&description).await?;
        anyhow::Ok(Described { containers, description })
    };
    let folder = |id| SandboxFolder::imagined(id, scratch.path());
    let agent =
        described(sandboxes::of_agent(&launcher, &plan, accepted, &folder(COMPOSE))?).await?;
    let mut setup = None;
    if let Some(wanted) = &accepted.policy().setup {
        let description = sandboxes::of_setup(&launcher, &plan, wanted, &folder(COMPOSE_SETUP))?;
        setup = Some(described(description).await?);
    }
    let names = ServiceNames::new(root);
    let cloning = CloneServices { names: &names, policy: accepted.policy(), below_top: &below_top };
    let mut all = Sandboxes::new(&docker, &names, &agent, setup.as_ref(), &cloning.steps()).await?;
    secret::add_all(&mut all, &agent, setup.as_ref(), None).map_err(cannot_share)?;
    secret::offer(&mut all.agent.proxy, &keys);
    let builder = docker.builder(false).await?;
    let exported: Vec<_> = keys.0.iter().map(|key| key.name.as_str()).collect();
    let of_image = builder.variables(&plan.image).await?;
    plain_exec::add(&mut all.agent.command, accepted.policy(), of_image, &exported);

    let relocation = Relocation::new(&mut all, &agent, setup.as_ref(), &plan, &below_top)
        .map_err(cannot_share)?;
    let command = place.command("docker compose");
    cloning.add_to(&mut all, &command);
    relocation.publish(&mut all, &builder, project, registry).await?;
    all.services()
        .for_each(|service| service.container.labels.retain(|name, _| name == labels::PART));
    all.set_command(&command);
    let layout = ComposeLayout {
        project: None,
        network: launcher.options().network.as_deref(),
        platform: &Platform::of_anyone(),
        user: launcher.user(),
        machine: Machine::Any,
        seccomp_file: Some(SHARED_SECCOMP),
    };
    let body = yaml::render(&layout.document(&mut all)?);

    let (folder, name) = SHARED_SECCOMP.split_once('/').context("the profile has a folder")?;
    checkout::write(&checkout::make_folder_below(root, folder)?, name, &seccomp_profile(false))?;
    place.write(root, &stamp::stamped(project, accepted, registry, &body)?)?;
    for file in [place.file, SHARED_SECCOMP].into_iter().filter(|file| is_ignored(root, file)) {
        ui::warn(format_args!("git ignores {file}, so add it with `git add --force {file}`"));
    }
    explain_ports(accepted.policy(), &command, &names);
    Ok(StartInstructions { file: place.file, command, agent: all.agent.command.name })
}

/// Plans a sandbox whose files are all in `scratch` or the state folder, but for its workspace.
async fn plan(
    launcher: &Launcher,
    accepted: &Snapshot,
    keys: &PresetKeys,
    scratch: &Path,
) -> Result<Plan> {
    let project = launcher.project();
    let mut plan =
        launcher.plan_without_git(COMPOSE, accepted.clone(), scratch.join("home")).await?;
    let lacking = launcher.lacking_programs(&plan.image, &BTreeSet::from(["git"])).await?;
    ensure!(
        lacking.is_empty(),
        cannot_share("the agent works on a clone, and its image has no git")
    );
    launcher.add_git_for_anyone(&mut plan, clone::IDENTITY).await?;
    launcher.add_file(&mut plan, clone::SCRIPT_PATH, clone::SCRIPT.as_bytes())?;
    skills::supply_for_later(&stamp::skills(project)?, &scratch.join("skills"), &mut plan)?;
    plan.shares.push(Share::new(project.root(), WORKSPACE, Access::Write));
    let expected = keys.with_usual(accepted)?;
    Secrets::default().prepare_home(&plan.home, launcher.user(), expected.policy())?;
    home::brief(
        &AgentHome::open(&plan.home, launcher.user())?,
        accepted.policy(),
        Workplace::Shared,
    )?;
    Ok(plan)
}

/// A colleague's machine applies no baseline, so the policy must meet this one's by itself.
fn check_policy(accepted: &Snapshot) -> Result<()> {
    if let Some(reason) = needs_runner(accepted.policy()) {
        bail!(cannot_share(reason));
    }
    let Some(baseline) = baseline::installed()? else { return Ok(()) };
    let is_met = CheckedPolicy::alone(accepted.policy().clone(), &baseline).violations.is_empty();
    let hint =
        format!("`ringwall policy check --baseline {}` says what to add", baseline::INSTALLED);
    ensure!(
        is_met,
        cannot_share(format!("{POLICY_FILE} does not meet the baseline by itself")).hint(hint)
    );
    Ok(())
}

fn is_ignored(root: &Path, file: impl AsRef<Path>) -> bool {
    let check = |repository: Repository| {
        repository.git(["check-ignore", "--"]).arg(root.join(file)).answer()
    };
    Repository::around(root).and_then(check).is_ok_and(|ignored| ignored.is_some())
}

fn cannot_share(reason: impl std::fmt::Display) -> Failure {
    Failure::usage(format!("cannot write a Compose file to commit: {reason}"))
}

/// Gives the path from the top of the repository to the project's folder.
fn path_in_repository(root: &Path) -> Result<PathBuf> {
    let prefix = checkout::git(root, &["rev-parse", "--show-prefix"]);
    let outside =
        || cannot_share("this folder is in no git repository").hint("run `git init` first");
    Ok(Path::new(&prefix.with_context(outside)?).components().collect())
}
