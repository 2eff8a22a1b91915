//! Checks what this process may do. Each check tries the forbidden thing.

use std::{fs, io};

use anyhow::{Context, bail, ensure};
use ringwall_confine::Landlock;
use rustix::io::Errno;
use rustix::process::{Uid, getegid, geteuid, getgid, getgroups, getuid};
use rustix::thread::{no_new_privs, set_thread_res_uid};

use super::checks::{CheckResult, Observation};
use crate::confinement::{Confinement, LANDLOCK_PROBE, open_for_writing};
use crate::sys;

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

pub(super) fn landlock(confinement: &Confinement, optional: bool) -> CheckResult {
    let Landlock::Enforced { abi } = confinement.landlock else {
        ensure!(
            optional,
            "Landlock is not available. It needs Linux 5.13 and an engine whose seccomp profile \
             allows it. To go without, set `landlock = \"optional\"` under [sandbox]"
        );
        return Ok(Observation::Warn(
            "not available, so only mounts and file modes limit writes".into(),
        ));
    };
    if let Err(error) = &confinement.probe_before {
        bail!("cannot be tried, since {LANDLOCK_PROBE} was not writable before it: {error}");
    }
    ensure!(
        open_for_writing(LANDLOCK_PROBE)
            .is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied),
        "{LANDLOCK_PROBE} is still writable: check RINGWALL_WRITABLE and HOME"
    );
    let detail = format!("a write outside the writable folders is refused (ABI {abi})");
    Ok(match abi {
        1 => {
            Observation::Warn(format!("{detail}; before Linux 5.19, so is a rename across folders"))
        }
        _ => Observation::Pass(detail),
    })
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
