//! Plans the fresh copies of Compose services that an engine starts in the cell.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use ringwall_base::checkout::real_path;
use ringwall_base::error::{Cause, Failure};
use ringwall_base::ui;
use ringwall_policy::{Destination, Policy};
use ringwall_protocol::tunnel;
use serde::{Deserialize, Serialize};

use crate::compose_files::ServiceCopy;
use crate::engine::{Access, Pipe, Share};
use crate::paths::WORKSPACE;

/// The deadline allows for a database's first start, with its seed scripts, on a busy machine.
pub const READY_WITHIN: Duration = Duration::from_secs(180);
const READY_POLL: Duration = Duration::from_millis(100);

/// A copy may write these folders, since servers write all over their own image. That layer is the
/// copy's alone, and is thrown away.
const WRITABLE: [&str; 9] =
    ["/app", "/data", "/etc", "/home", "/opt", "/run", "/srv", "/usr", "/var"];

/// A copy that a policy asks for, with the ports that it must listen on.
pub struct WantedCopy {
    pub name: String,
    pub service: ServiceCopy,
    pub ports: Vec<u16>,
}

/// What an image says of how it is run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ImageConfig {
    pub user: String,
    pub entrypoint: Vec<String>,
    pub command: Vec<String>,
    pub volumes: Vec<String>,
}

/// How one copy is run, under init.
pub struct CopyPlan {
    pub command: Vec<String>,
    /// This is a uid and a gid, neither of which is 0.
    pub user: (u32, u32),
    pub env: BTreeMap<String, String>,
    /// Each of these is a part of one of the agent's shares.
    pub shares: Vec<Share>,
    /// These folders start empty, unless something else is mounted there.
    pub scratch: Vec<String>,
}

impl WantedCopy {
    pub fn all(policy: &Policy) -> Result<Vec<WantedCopy>> {
        let mut all = Vec::new();
        for (name, service) in &policy.snapshot.copies {
            let to = Destination::Compose(name.clone());
            let own = policy.services.iter().filter(|service| service.to == to);
            let ports: Vec<_> = own.map(|service| service.port).collect();
            // A role's policy may have left this service out.
            if !ports.is_empty() {
                all.push(WantedCopy {
                    name: name.clone(),
                    service: serde_json::from_str(service)?,
                    ports,
                });
            }
        }
        Ok(all)
    }
}

impl CopyPlan {
    /// `accounts` is the image's `/etc/passwd`. `user` and `of_agent` are the agent's.
    pub fn of(
        copy: &ServiceCopy,
        image: &ImageConfig,
        accounts: &str,
        user: (u32, u32),
        of_agent: &[Share],
    ) -> CopyPlan {
        let mut shares = Vec::new();
        let mut scratch: Vec<_> = copy.scratch.iter().chain(&image.volumes).cloned().collect();
        for (target, source) in &copy.files {
            // A database's data folder in the checkout is state, and a copy starts with none.
            if !scratch.contains(target) {
                let shown = as_the_agent_sees(of_agent, Path::new(source), target);
                if shown.is_empty() {
                    ui::warn(format_args!("{source} is not in the workspace: {target} is empty"));
                    scratch.push(target.clone());
                }
                shares.extend(shown);
            }
        }
        scratch.push("/tmp".to_owned());
        let mut env = copy.env.clone();
        let writable = scratch.iter().chain(&copy.working_dir).map(|folder| &**folder);
        let writable: Vec<_> = WRITABLE.into_iter().chain(writable).collect();
        env.insert("RINGWALL_WRITABLE".to_owned(), writable.join(":"));
        CopyPlan {
            command: command(copy, image),
            user: choose_user(copy.user.as_deref().unwrap_or(&image.user), accounts, user),
            env,
            shares,
            scratch: scratch.iter().map(|target| target.trim_end_matches('/').to_owned()).collect(),
        }
    }
}

/// Waits until something listens on each of `ports`, at the far end of a tunnel into the cell.
pub async fn await_listeners(pipe: Box<dyn Pipe>, ports: &[u16]) -> io::Result<()> {
    let tunnel = tunnel::Client::new(pipe).await.map_err(io::Error::other)?;
    for &port in ports {
        while let Err(error) = tunnel.open(port).await {
            if tunnel.is_closed() {
                return Err(io::Error::other(error));
            }
            tokio::time::sleep(READY_POLL).await;
        }
    }
    Ok(())
}

/// Explains a copy that did not come up. `said` is the end of what it printed.
pub fn failure(fault: &str, said: &str, lacked_memory: bool) -> Failure {
    let failure = Failure::no(format!("{fault}:\n{said}"));
    if lacked_memory {
        failure.because(Cause::Memory).hint("it ran out of memory; raise `memory` under [sandbox]")
    } else {
        let hint = "a copy is never root, and its volumes start empty; see docs/services.md";
        failure.because(Cause::Service).hint(hint)
    }
}

/// Returns the copy's whole command. As in Compose, an entrypoint of the service's own drops the
/// image's command too.
fn command(copy: &ServiceCopy, image: &ImageConfig) -> Vec<String> {
    let fallback = if copy.entrypoint.is_some() { &Vec::new() } else { &image.command };
    let entrypoint = copy.entrypoint.as_ref().unwrap_or(&image.entrypoint);
    entrypoint.iter().chain(copy.command.as_ref().unwrap_or(fallback)).cloned().collect()
}

/// Returns the uid and gid that the service or its image asks for, with the sandbox's in place of
/// root's.
fn choose_user(asked: &str, accounts: &str, (own_uid, own_gid): (u32, u32)) -> (u32, u32) {
    let name = asked.split(':').next().unwrap_or_default();
    let mut accounts = accounts.lines().map(|line| line.split(':').collect::<Vec<_>>());
    let account =
        accounts.find(|fields| fields.len() > 3 && [fields[0], fields[2]].contains(&name));
    let (uid, gid) = account.map_or((name, ""), |fields| (fields[2], fields[3]));
    let id = |text: &str| text.parse().ok().filter(|&id| id != 0);
    (id(uid).unwrap_or(own_uid), id(gid).unwrap_or(own_gid))
}

/// Returns read-only shares at `target` of what the agent has at `path` in its workspace. What is
/// hidden from the agent is hidden from the copy, which would otherwise read it out on request.
fn as_the_agent_sees(of_agent: &[Share], path: &Path, target: &str) -> Vec<Share> {
    let path = Path::new(WORKSPACE).join(path);
    let binds = of_agent.iter().map(|share| (&share.source, Path::new(&share.target)));
    let above =
        binds.clone().filter_map(|(source, at)| Some((source, path.strip_prefix(at).ok()?)));
    let nearest = above.min_by_key(|(_, rest)| rest.components().count());
    let top = nearest.and_then(|(source, rest)| Some(source.join(real_path(source, rest)?)));
    let Some(top) = top else { return Vec::new() };
    let below = binds.filter_map(|(source, at)| {
        let rest = at.strip_prefix(&path).ok().filter(|rest| rest.file_name().is_some())?;
        Some(Share::new(source, Path::new(target).join(rest).to_str()?, Access::Read))
    });
    let top = Share::new(top.components().collect::<PathBuf>(), target, Access::Read);
    [top].into_iter().chain(below).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_runs_as_its_own_user_unless_that_is_root() {
        let user = |asked| choose_user(asked, "root:x:0:0:::\npostgres:x:70:71:::", (8, 9));
        assert_eq!([user("postgres"), user("70:0")], [(70, 71); 2]);
        assert_eq!(user("1001"), (1001, 9));
        assert_eq!(["", "root", "0:0"].map(user), [(8, 9); 3]);
    }

    #[test]
    fn a_copy_sees_no_more_of_the_workspace_than_the_agent() {
        let root = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink("/", root.path().join("link")).unwrap();
        let agent = [
            Share::new(root.path(), WORKSPACE, Access::Write),
            Share::new("/empty", "/workspace/.env", Access::Read),
        ];
        let sees = |path| as_the_agent_sees(&agent, Path::new(path), "/app");
        let hidden = Share::new("/empty", "/app/.env", Access::Read);
        assert_eq!(sees("."), [Share::new(root.path(), "/app", Access::Read), hidden]);
        assert_eq!(sees("./.env"), [Share::new("/empty", "/app", Access::Read)]);
        assert_eq!([sees("./link"), sees("./link/etc"), sees("./missing")], [[], [], []]);
    }
}
