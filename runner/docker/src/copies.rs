//! This module starts fresh copies of Compose services in the cell. Each is confined by init as the
//! agent is: it is never root, has no capability, and has no way out but the same proxy.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::future::join_all;
use ringwall_base::checkout::real_path;
use ringwall_base::error::{Cause, Failure, caused_by};
use ringwall_base::ui;
use ringwall_base::user::User;
use ringwall_policy::Destination;
use ringwall_protocol::tunnel;
use ringwall_sandbox::compose_files::ServiceCopy;
use ringwall_sandbox::engine::{Access, Description};
use ringwall_sandbox::paths::{INIT, WORKSPACE};
use tokio::time::{sleep, timeout};

use crate::client::{Client, Container, ContainerId, ImageInfo, Mount, cut};
use crate::containers::Containers;
use crate::instance::bridge;
use crate::{Docker, labels};

/// The deadline allows for a database's first start, with its seed scripts, on a busy machine.
const READY_WITHIN: Duration = Duration::from_secs(180);
const READY_POLL: Duration = Duration::from_millis(100);

/// A copy may write these folders, since servers write all over their own image. That layer is the
/// copy's alone, and is thrown away.
const WRITABLE: [&str; 9] =
    ["/app", "/data", "/etc", "/home", "/opt", "/run", "/srv", "/usr", "/var"];

/// Starts the policy's copies, and returns when each listens on its ports.
pub(crate) async fn start(
    docker: &Docker,
    sandbox: &Description,
    containers: &Containers,
    wall: &ContainerId,
) -> Result<()> {
    let client = docker.client().await?;
    let policy = sandbox.policy.policy();
    let starts =
        policy.snapshot.copies.iter().enumerate().map(|(index, (name, copy))| async move {
            let services = policy.services.iter();
            let services =
                services.filter(|service| service.to == Destination::Compose(name.clone()));
            let ports: Vec<_> = services.map(|service| service.port).collect();
            // A role's policy may have left this service out.
            if ports.is_empty() {
                return Ok(());
            }
            let copy = serde_json::from_str(copy)?;
            let container = describe(docker, sandbox, &containers.agent, &copy).await?;
            let id = containers.create(client, &format!("copy{index}"), &container).await?;
            client.start(&id).await?;
            let fault = tokio::select! {
                ready = timeout(READY_WITHIN, listening(client, wall, &ports)) => match ready {
                    Ok(listening) => return listening,
                    Err(_) => format!("did not listen on {ports:?} within {READY_WITHIN:?}"),
                },
                code = client.wait(&id) => format!("ended with code {}", code?),
            };
            bail!(failure(client, &id, &format!("the copy of `{name}` {fault}")).await?)
        });
    join_all(starts).await.into_iter().collect()
}

/// Waits until something listens on each of the cell's `ports`.
async fn listening(client: &Client, wall: &ContainerId, ports: &[u16]) -> Result<()> {
    let tunnel = tunnel::Client::new(bridge(client, wall).await?).await.map_err(cut)?;
    for &port in ports {
        while let Err(error) = tunnel.open(port).await {
            if tunnel.is_closed() {
                return Err(cut(error));
            }
            sleep(READY_POLL).await;
        }
    }
    Ok(())
}

async fn failure(client: &Client, copy: &ContainerId, fault: &str) -> Result<Failure> {
    let failure = Failure::no(format!("{fault}:\n{}", client.log_tail(copy).await?));
    Ok(if client.ran_out_of_memory(copy).await? {
        failure.because(Cause::Memory).hint("it ran out of memory; raise `memory` under [sandbox]")
    } else {
        let hint = "a copy is never root, and its volumes start empty; see docs/services.md";
        failure.because(Cause::Service).hint(hint)
    })
}

async fn describe(
    docker: &Docker,
    sandbox: &Description,
    agent: &Container,
    copy: &ServiceCopy,
) -> Result<Container> {
    docker.builder(false).await?.pulled(&copy.image).await.map_err(caused_by(Cause::Image))?;
    let image = docker.client().await?.image(&copy.image).await?.context("the image has gone")?;
    let support_files = docker.support_files(&sandbox.project, sandbox.user, &copy.image).await?;
    let accounts = std::fs::read_to_string(&support_files.passwd)?;
    let user = choose_user(copy.user.as_deref().unwrap_or(&image.user), &accounts, sandbox.user);

    let mut mounts = support_files.mounts();
    let mut scratch: Vec<_> = copy.scratch.iter().chain(&image.volumes).cloned().collect();
    for (target, source) in &copy.files {
        // A database's data folder in the checkout is state, and a copy starts with none.
        if !scratch.contains(target) {
            let shown = as_the_agent_sees(agent, Path::new(source), target);
            if shown.is_empty() {
                ui::warn(format_args!("{source} is not in the workspace: {target} is empty"));
                scratch.push(target.clone());
            }
            mounts.extend(shown);
        }
    }
    for names in crate::cell_names::mounts(agent) {
        if mounts.iter().all(|mount| mount.target() != names.target()) {
            mounts.push(names.clone());
        }
    }
    scratch.push("/tmp".to_owned());
    for target in scratch.iter().map(|target| target.trim_end_matches('/')) {
        if mounts.iter().all(|mount| mount.target() != target) {
            let options = "exec,mode=1777".to_owned();
            mounts.push(Mount::Tmpfs { target: target.to_owned(), options, is_owned: true });
        }
    }

    let mut env = copy.env.clone();
    let writable =
        WRITABLE.into_iter().chain(scratch.iter().chain(&copy.working_dir).map(|folder| &**folder));
    env.insert("RINGWALL_WRITABLE".to_owned(), writable.collect::<Vec<_>>().join(":"));
    Ok(Container {
        image: copy.image.clone(),
        entrypoint: Some([INIT, "confine", "--"].map(str::to_owned).into()),
        command: command(copy, &image),
        user: Some(format!("{}:{}", user.0, user.1)),
        working_dir: copy.working_dir.clone(),
        writable_root: true,
        network: agent.network.clone(),
        limits: agent.limits,
        shared_memory: agent.shared_memory,
        env,
        labels: labels::of_part(&agent.labels, "copy"),
        mounts,
        ..Container::default()
    })
}

/// Returns the copy's whole command. As in Compose, an entrypoint of the service's own drops the
/// image's command too.
fn command(copy: &ServiceCopy, image: &ImageInfo) -> Vec<String> {
    let fallback = if copy.entrypoint.is_some() { &Vec::new() } else { &image.command };
    let entrypoint = copy.entrypoint.as_ref().unwrap_or(&image.entrypoint);
    entrypoint.iter().chain(copy.command.as_ref().unwrap_or(fallback)).cloned().collect()
}

/// Returns the uid and gid that the service or its image asks for, with the sandbox's in place of
/// root's.
fn choose_user(asked: &str, accounts: &str, sandbox: User) -> (u32, u32) {
    let name = asked.split(':').next().unwrap_or_default();
    let mut accounts = accounts.lines().map(|line| line.split(':').collect::<Vec<_>>());
    let account =
        accounts.find(|fields| fields.len() > 3 && [fields[0], fields[2]].contains(&name));
    let (uid, gid) = account.map_or((name, ""), |fields| (fields[2], fields[3]));
    let id = |text: &str| text.parse().ok().filter(|&id| id != 0);
    (id(uid).unwrap_or(sandbox.uid()), id(gid).unwrap_or(sandbox.gid()))
}

/// Returns read-only mounts at `target` of what the agent has at `path` in its workspace. What is
/// hidden from the agent is hidden from the copy, which would otherwise read it out on request.
fn as_the_agent_sees(agent: &Container, path: &Path, target: &str) -> Vec<Mount> {
    let path = Path::new(WORKSPACE).join(path);
    let binds = agent.mounts.iter().filter_map(|mount| match mount {
        Mount::Bind { source, target, .. } => Some((source, Path::new(target))),
        _ => None,
    });
    let above =
        binds.clone().filter_map(|(source, at)| Some((source, path.strip_prefix(at).ok()?)));
    let nearest = above.min_by_key(|(_, rest)| rest.components().count());
    let top = nearest.and_then(|(source, rest)| Some(source.join(real_path(source, rest)?)));
    let Some(top) = top else { return Vec::new() };
    let below = binds.filter_map(|(source, at)| {
        let rest = at.strip_prefix(&path).ok().filter(|rest| rest.file_name().is_some())?;
        Some(Mount::bind(source, Path::new(target).join(rest).to_str()?, Access::Read))
    });
    let top = Mount::bind(top.components().collect::<std::path::PathBuf>(), target, Access::Read);
    [top].into_iter().chain(below).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_runs_as_its_own_user_unless_that_is_root() {
        let sandbox = User::current();
        let user = |asked| choose_user(asked, "root:x:0:0:::\npostgres:x:70:71:::", sandbox);
        assert_eq!([user("postgres"), user("70:0")], [(70, 71); 2]);
        assert_eq!(user("1001"), (1001, sandbox.gid()));
        assert_eq!(["", "root", "0:0"].map(user), [(sandbox.uid(), sandbox.gid()); 3]);
    }

    #[test]
    fn a_copy_sees_no_more_of_the_workspace_than_the_agent() {
        let root = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink("/", root.path().join("link")).unwrap();
        let mounts = vec![
            Mount::bind(root.path(), WORKSPACE, Access::Write),
            Mount::bind("/empty", "/workspace/.env", Access::Read),
        ];
        let agent = Container { mounts, ..Container::default() };
        let sees = |path| as_the_agent_sees(&agent, Path::new(path), "/app");
        let hidden = Mount::bind("/empty", "/app/.env", Access::Read);
        assert_eq!(sees("."), [Mount::bind(root.path(), "/app", Access::Read), hidden]);
        assert_eq!(sees("./.env"), [Mount::bind("/empty", "/app", Access::Read)]);
        assert_eq!([sees("./link"), sees("./link/etc"), sees("./missing")], [[], [], []]);
    }
}
