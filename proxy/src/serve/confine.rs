//! Sheds the proxy's privileges before it reads any byte from the cell.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, bail};
use ringwall_confine::{Files, Landlock, Profile};
use ringwall_policy::Policy;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tracing::warn;

use super::options::Options;
use crate::policy::Sources;

/// Drops all capabilities, and applies Landlock and seccomp. Call it before any thread starts.
///
/// Landlock is given folders and not files, so that a file can be replaced.
pub(super) fn confine(options: &Options, sources: &Sources, policy: &Policy) -> anyhow::Result<()> {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit })?;

    let write = vec![
        options.state.clone(),
        folder_of(&options.control_socket())?,
        folder_of(&options.socket)?,
    ];
    for folder in &write {
        fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    }
    let owner = fs::metadata(&options.state)?;
    match (rustix::process::geteuid().is_root(), owner.uid()) {
        (true, uid @ 1..) => ringwall_confine::become_user(uid, owner.gid())?,
        _ => ringwall_confine::drop_capabilities()?,
    }

    let mut read = sources.folders(policy);
    // The resolver's settings are in /etc. The routes and the boot's id are in /proc.
    read.extend(["/etc".into(), "/proc".into()]);
    // In a static program, the resolver reads random numbers from these and not by a system call.
    read.extend(["/dev/random".into(), "/dev/urandom".into()]);
    // The file resolv.conf is often a link that leads out of /etc.
    read.extend(fs::canonicalize("/etc/resolv.conf").ok().and_then(|file| folder_of(&file).ok()));
    check_landlock(Files { read, write }.enforce()?, policy)?;
    Ok(ringwall_confine::filter_syscalls(Profile::Proxy)?)
}

fn check_landlock(status: Landlock, policy: &Policy) -> anyhow::Result<()> {
    match status {
        Landlock::Enforced { .. } => {}
        Landlock::Unavailable if policy.sandbox.landlock_optional => {
            warn!("this kernel has no Landlock")
        }
        Landlock::Unavailable => bail!(
            "this kernel has no Landlock; to go on without it, write landlock = \"optional\" under [sandbox]"
        ),
    }
    Ok(())
}

fn folder_of(file: &Path) -> anyhow::Result<PathBuf> {
    let file = path::absolute(file)?;
    Ok(file
        .parent()
        .with_context(|| format!("{} is not a file's path", file.display()))?
        .to_owned())
}
