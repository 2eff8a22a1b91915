//! This module checks what the engine's machine can do, by doing each thing that a sandbox will do.
//! Each trial has a container of its own, so that one failure hides no other.

use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result, anyhow, ensure};
use ringwall_base::project::Project;
use ringwall_base::state;
use ringwall_base::user::User;
use ringwall_docker::{Platform, probes};
use ringwall_protocol::page::{Check, Report, Status};
use tempfile::TempDir;

use super::DoctorCheck;
use super::advice::{Trial, fix};
use super::engine::FoundEngine;

pub(super) const CHECKS: [&str; 6] =
    ["users", "limits", "mounts", "nftables", "landlock", "seccomp"];

const GO_WITHOUT_LANDLOCK: &str = "do without: `landlock = \"optional\"` under [sandbox]";

/// Runs the trials in the appliance's `image`.
pub(super) async fn examine(
    engine: &FoundEngine,
    image: &str,
    project: Option<&Project>,
    landlock_optional: bool,
) -> [DoctorCheck; 6] {
    let FoundEngine { docker, platform } = engine;
    let (confinement, limits, mounts, wall) = tokio::join!(
        probes::confinement(docker, image),
        probes::limits(docker, image),
        of_mounts(engine, image, project),
        probes::wall(docker, image),
    );
    let judge = |id, trial, found: Result<String>| match found {
        Ok(detail) => DoctorCheck::pass(id, detail),
        Err(error) => DoctorCheck::of_error(id, &error, fix(trial, platform)),
    };
    let wall = judge("nftables", Trial::Wall, wall.map(|()| "a wall set up its cell".into()));
    let confinement = match platform.check_users().and(confinement) {
        Ok(report) => report,
        Err(error) => {
            let [limits, mounts, landlock, seccomp] = ["limits", "mounts", "landlock", "seccomp"]
                .map(|id| DoctorCheck::skip(id, "a container that runs as you"));
            return [
                judge("users", Trial::Users, Err(error)),
                limits,
                mounts,
                wall,
                landlock,
                seccomp,
            ];
        }
    };
    let as_user = format!("sandboxes run as uid {}, with no capability", User::current().uid());
    let limits = limits.and_then(|report| passed(&report, "limits"));
    [
        judge("users", Trial::Users, passed(&confinement, "process").map(|_| as_user)),
        judge(
            "limits",
            Trial::Limits,
            limits.map(|_| "memory, CPU and process limits work".into()),
        ),
        mounts,
        wall,
        of_landlock(&confinement, landlock_optional),
        match passed(&confinement, "seccomp") {
            Ok(detail) => DoctorCheck::pass("seccomp", detail),
            Err(error) => DoctorCheck::fail("seccomp", error, fix(Trial::Proof, platform)),
        },
    ]
}

/// Checks that a sandbox can use the state folder, if that is mounted, and the checkout.
async fn of_mounts(engine: &FoundEngine, image: &str, project: Option<&Project>) -> DoctorCheck {
    let FoundEngine { docker, platform } = engine;
    let (Some(project), Ok(fresh)) = (project, fresh_state_folder()) else {
        return DoctorCheck::skip("mounts", "the state folder");
    };
    if !platform.copies_shares
        && let Err(error) = try_state_folder(engine, image, &fresh).await
    {
        return DoctorCheck::fail("mounts", error, fix(Trial::Mounts, platform));
    }
    of_checkout(probes::checkout(docker, image, project.root()).await, platform)
}

/// A new folder shows that the engine has this very machine's files. The project's folder would not,
/// since another machine may have one of that name.
async fn try_state_folder(engine: &FoundEngine, image: &str, fresh: &TempDir) -> Result<()> {
    const NAME: &str = "made";
    let user = User::current();
    user.own(fresh.path())?;
    let folder = fresh.path().display();
    let made = probes::make_file(&engine.docker, image, fresh.path(), NAME).await;
    made.with_context(|| format!("a sandbox cannot write in {folder}"))?;
    let file = fresh.path().join(NAME).metadata();
    let owner = file.with_context(|| format!("the engine has another {folder}"))?.uid();
    ensure!(owner == user.uid(), "what a sandbox writes belongs to uid {owner}, and not to you");
    Ok(())
}

/// Only work in place needs the checkout, so a fault is a warning.
fn of_checkout(tried: Result<Report>, platform: &Platform) -> DoctorCheck {
    let report = match tried {
        Ok(report) => report,
        Err(error) => {
            let error = error.context("the engine cannot mount the project, so only clones work");
            return DoctorCheck::warn("mounts", error, fix(Trial::Mounts, platform));
        }
    };
    let saying = |id, text| find(&report, id).ok().filter(|check| check.detail.contains(text));
    if let Some(Check { detail, .. }) = saying("landlock", "not usable on") {
        return DoctorCheck::warn(
            "mounts",
            detail,
            format!("work on clones, or {GO_WITHOUT_LANDLOCK}"),
        );
    }
    match saying("mounts", "not writable") {
        Some(Check { detail, .. }) => DoctorCheck::warn(
            "mounts",
            detail,
            "work on clones, or run Ringwall as the checkout's owner",
        ),
        None => {
            DoctorCheck::pass("mounts", "a sandbox can use the project and Ringwall's own files")
        }
    }
}

pub(super) fn fresh_state_folder() -> Result<TempDir> {
    let home = state::state_home()?;
    state::make_private_folder(&home)?;
    Ok(TempDir::with_prefix_in("doctor-", home)?)
}

fn of_landlock(report: &Report, is_optional: bool) -> DoctorCheck {
    let fix = format!(
        "boot Linux 5.19 or later with landlock in its lsm= list, or {GO_WITHOUT_LANDLOCK}"
    );
    match find(report, "landlock") {
        Ok(Check { status: Status::Pass, detail, .. }) => DoctorCheck::pass("landlock", detail),
        Ok(Check { status, detail, .. }) if is_optional || *status == Status::Warn => {
            DoctorCheck::warn("landlock", detail, fix)
        }
        Ok(Check { detail, .. }) => DoctorCheck::fail("landlock", detail, fix),
        Err(error) => DoctorCheck::fail("landlock", error, fix),
    }
}

/// Gives the detail of one of init's checks, as an error if that check failed.
fn passed(report: &Report, id: &str) -> Result<String> {
    let Check { status, detail, .. } = find(report, id)?;
    if *status == Status::Fail { Err(anyhow!("{detail}")) } else { Ok(detail.clone()) }
}

fn find<'a>(report: &'a Report, id: &str) -> Result<&'a Check> {
    report
        .checks
        .iter()
        .find(|check| check.id == id)
        .with_context(|| format!("init did not check {id}"))
}

#[cfg(test)]
mod tests {
    use ringwall_protocol::page::Status::{Fail, Pass, Warn};

    use super::*;

    fn report(status: Status, detail: &str) -> Report {
        Report {
            ok: true,
            checks: vec![Check { id: "landlock".into(), status, detail: detail.into() }],
        }
    }

    #[test]
    fn a_lack_of_landlock_fails_unless_the_policy_does_without() {
        let judged = |status, optional| of_landlock(&report(status, ""), optional).status;
        assert_eq!([judged(Pass, false), judged(Warn, false)], [Pass, Warn]);
        assert_eq!([judged(Fail, true), judged(Fail, false)], [Warn, Fail]);
    }

    #[test]
    fn a_checkout_is_not_blamed_for_a_kernel_without_landlock() {
        let judged = |detail| of_checkout(Ok(report(Fail, detail)), &Platform::default()).status;
        assert_eq!(judged("Landlock is not usable on /workspace"), Warn);
        assert_eq!(judged("Landlock is not available"), Pass);
    }
}
