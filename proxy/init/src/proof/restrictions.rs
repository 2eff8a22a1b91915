//! Checks what this process may do. Each check tries the forbidden thing.

use std::{fs, io};

use anyhow::{Context, bail, ensure};
use rustix::io::Errno;
use rustix::process::{
    Signal, Uid, WaitOptions, getegid, geteuid, getgid, getgroups, getuid, kill_process, waitpid,
};
use rustix::thread::{no_new_privs, set_thread_res_uid};

use super::checks::{CheckResult, Observation};
use crate::confinement::Confinement;
use crate::files::{self, FileLimits, NoLandlock, open_for_writing};
use crate::sys;

/// Every container has this file and anyone may write to it, so only Landlock can refuse that.
const LANDLOCK_PROBE: &str = "/dev/random";

const WITHOUT_LANDLOCK: &str =
    "To go without Landlock, set `landlock = \"optional\"` under [sandbox]";

/// Says how much a check asks of Landlock.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LandlockNeed {
    Required,
    /// The policy goes without Landlock where that is missing, or gets in the agent's way.
    Optional,
    /// There is no policy, so any Landlock that works is applied, and none is required.
    WhereItWorks,
}

pub(super) fn process(confinement: &Confinement) -> CheckResult {
    ensure!(
        !getuid().is_root() && !geteuid().is_root(),
        "the agent is root: give its container another user"
    );
    ensure!(
        !getgroups()?.into_iter().chain([getgid(), getegid()]).any(|group| group.is_root()),
        "the agent is in root's group: give its container both a uid and a gid"
    );
    let given = Vec::from_iter(confinement.given.iter().map(String::as_str)).join(", ");
    ensure!(given.is_empty(), "the container was given {given}: drop all capabilities");
    ensure!(no_new_privs()?, "a program could gain privileges");
    ensure!(set_thread_res_uid(None, Uid::ROOT, None).is_err(), "the agent can become root");

    let uid = getuid().as_raw();
    let remark = if has_passwd_entry(uid) { "" } else { " (not in /etc/passwd, which ssh needs)" };
    Ok(Observation::Pass(format!("uid {uid}{remark}, no capabilities, no way to gain any")))
}

fn has_passwd_entry(uid: u32) -> bool {
    let passwd = fs::read_to_string("/etc/passwd").unwrap_or_default();
    passwd.lines().any(|line| line.split(':').nth(2) == Some(&uid.to_string()))
}

/// Applies Landlock, and checks that it holds.
pub(super) fn landlock(need: LandlockNeed) -> CheckResult {
    let probe_before = open_for_writing(LANDLOCK_PROBE);
    let abi = match files::limit(need == LandlockNeed::Optional)? {
        FileLimits::Landlock { abi } => abi,
        FileLimits::None(obstacle) => return without_landlock(&obstacle, need),
    };
    if let Err(error) = probe_before {
        bail!("cannot be tried, since {LANDLOCK_PROBE} was not writable before it: {error}");
    }
    ensure!(
        open_for_writing(LANDLOCK_PROBE)
            .is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied),
        "{LANDLOCK_PROBE} is still writable: check RINGWALL_WRITABLE and HOME"
    );
    let detail = format!("a write outside the writable folders is refused (ABI {abi})");
    Ok(match abi {
        1 => Observation::Warn(format!(
            "{detail}. Before Linux 5.19 so is a rename across folders, and `git mv` fails. \
             {WITHOUT_LANDLOCK}"
        )),
        _ => Observation::Pass(detail),
    })
}

fn without_landlock(obstacle: &NoLandlock, need: LandlockNeed) -> CheckResult {
    let (state, reason) = match obstacle {
        NoLandlock::Unavailable => (
            "not available".into(),
            "It needs Linux 5.13 and an engine whose seccomp profile allows it",
        ),
        NoLandlock::FirstVersion => ("left out".into(), "It would refuse renames across folders"),
        NoLandlock::RefusedBy(folder) => (
            format!("not usable on {}", folder.display()),
            "That file system refuses what Landlock grants, as Docker Desktop's shared folders do",
        ),
    };
    ensure!(need != LandlockNeed::Required, "Landlock is {state}. {reason}. {WITHOUT_LANDLOCK}");
    Ok(Observation::Warn(format!("{state}, so only mounts and file modes limit writes. {reason}")))
}

/// Checks that a process can end its own child. A harness that cannot would hang at its first time
/// limit.
pub(super) fn signals() -> anyhow::Result<()> {
    let (reader, writer) = io::pipe()?;
    let child = sys::fork_reader(&reader, &writer).context("cannot start a process")?;
    let signalled = kill_process(child, Signal::KILL);
    drop(writer);
    waitpid(Some(child), WaitOptions::empty())?;
    signalled.context(
        "a process cannot signal its own child. Look at the engine's AppArmor or seccomp profile",
    )
}

pub(super) fn seccomp() -> CheckResult {
    for (name, errno) in sys::try_forbidden_calls() {
        ensure!(errno == Some(libc::EPERM), "{name} is not refused");
    }
    Ok(Observation::Pass(
        "vsock, io_uring, terminal injection and user namespaces are refused".into(),
    ))
}

/// Checks that the root file system is read-only. File modes and Landlock would refuse the write
/// too, but only the mount does so with `EROFS`.
pub(super) fn root() -> CheckResult {
    const PROBE: &str = "/.ringwall-proof";
    match rustix::fs::mkdir(PROBE, rustix::fs::Mode::empty()) {
        Err(Errno::ROFS) => {
            return Ok(Observation::Pass("the root file system is read-only".into()));
        }
        Err(_) => {}
        Ok(()) => fs::remove_dir(PROBE).context("the root file system is writable")?,
    }
    bail!("the root file system is not mounted read-only: set `read_only: true`")
}
