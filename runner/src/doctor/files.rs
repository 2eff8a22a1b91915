//! This module checks the user's and the project's files: the state folder, the user settings, the
//! policy and its credentials.

use std::path::Path;

use anyhow::Result;
use ringwall_base::project::Project;
use ringwall_base::{error, policy_file, state};
use ringwall_protocol::page::Status;
use ringwall_sandbox::accept::Snapshot;
use ringwall_sandbox::baseline;
use ringwall_sandbox::secrets::MissingCredentials;
use ringwall_work::{harness, in_place};
use rustix::fs::Access;

use super::DoctorCheck;

/// Checks the files, and also returns the checkout's policy if it can be used.
pub(super) async fn examine(
    project: Result<&Project, &anyhow::Error>,
) -> (Vec<DoctorCheck>, Option<Snapshot>) {
    let state = match project {
        Ok(project) => state(project),
        Err(error) => DoctorCheck::of_error("state", error, "run it in a folder that exists"),
    };
    let baseline = baseline();
    let has_baseline_fault = baseline.status == Status::Fail;
    let mut checks = vec![state, settings(), baseline];
    let Ok(project) = project else {
        let skipped = ["folder", "policy", "secrets", "logins"];
        checks.extend(skipped.map(|id| DoctorCheck::skip(id, "the state folder")));
        return (checks, None);
    };
    let (check, policy) = policy(project, has_baseline_fault);
    checks.extend([folder(project), check]);
    checks.extend(match &policy {
        Some(policy) => credentials(project, policy).await,
        None => ["secrets", "logins"].map(|id| DoctorCheck::skip(id, "a valid policy")),
    });
    (checks, policy)
}

/// Checks that the state folder can be written. A command under sudo with the user's HOME may have
/// made any of its folders as root.
fn state(project: &Project) -> DoctorCheck {
    let home = match state::state_home() {
        Ok(home) => home,
        Err(error) => return DoctorCheck::of_error("state", &error, "set HOME"),
    };
    let folders = [project.state().path(), &home.join("runs"), &home.join("images")];
    let mut nearest =
        folders.iter().filter_map(|folder| folder.ancestors().find(|path| path.exists()));
    match nearest.find(|path| !can_write_in(path)) {
        None => DoctorCheck::pass("state", home.display()),
        Some(closed) => DoctorCheck::fail(
            "state",
            format_args!("cannot write in {}", closed.display()),
            format_args!(
                "make {} your own, or set XDG_STATE_HOME to a folder that is",
                home.display()
            ),
        ),
    }
}

fn can_write_in(path: &Path) -> bool {
    path.is_dir() && rustix::fs::access(path, Access::WRITE_OK | Access::EXEC_OK).is_ok()
}

fn settings() -> DoctorCheck {
    match harness::user_defaults() {
        Ok(_) => DoctorCheck::pass("settings", "your config.toml is valid, or you have none"),
        Err(error) => DoctorCheck::of_error("settings", &error, "mend that file, or delete it"),
    }
}

fn baseline() -> DoctorCheck {
    match baseline::installed() {
        Ok(Some(_)) => DoctorCheck::pass("baseline", baseline::INSTALLED),
        Ok(None) => DoctorCheck::pass("baseline", "none is installed"),
        Err(error) => {
            let fix = format!("ask whoever keeps {} to mend it", baseline::INSTALLED);
            DoctorCheck::of_error("baseline", &error, fix)
        }
    }
}

/// Checks that the folder is narrow enough for a project. A fault is only a warning, since people
/// try `doctor` in their home folder.
fn folder(project: &Project) -> DoctorCheck {
    match in_place::refuse_too_wide(project) {
        Ok(()) => DoctorCheck::pass("folder", project.root().display()),
        Err(error) => DoctorCheck::warn("folder", error, "run Ringwall in a project's own folder"),
    }
}

fn policy(project: &Project, has_baseline_fault: bool) -> (DoctorCheck, Option<Snapshot>) {
    let read = || -> Result<_> {
        let file = policy_file::read_if_present(&project.policy_path())?;
        let snapshot = Snapshot::of(project, file.as_deref())?;
        Ok((file.is_some(), if has_baseline_fault { snapshot } else { snapshot.bound()? }))
    };
    match read() {
        Ok((true, policy)) => (DoctorCheck::pass("policy", "ringwall.toml is valid"), Some(policy)),
        Ok((false, policy)) => {
            let detail = "there is no ringwall.toml, so no host is allowed";
            (DoctorCheck::warn("policy", detail, "run `ringwall init`"), Some(policy))
        }
        Err(error) => (DoctorCheck::of_error("policy", &error, "mend ringwall.toml"), None),
    }
}

async fn credentials(project: &Project, policy: &Snapshot) -> [DoctorCheck; 2] {
    let MissingCredentials { secrets, presets } =
        match MissingCredentials::find(project.root(), policy).await {
            Ok(lacking) => lacking,
            Err(error) => {
                let failed = DoctorCheck::of_error(
                    "logins",
                    &error,
                    "run `ringwall login HARNESS` for that harness",
                );
                return [DoctorCheck::skip("secrets", "usable logins"), failed];
            }
        };
    let of_secrets = if secrets.is_empty() {
        DoctorCheck::pass("secrets", "no variable or file is missing")
    } else {
        let details: Vec<_> = secrets.iter().map(|error| format!("{error:#}")).collect();
        let fixes: Vec<_> = secrets.iter().flat_map(error::hints).cloned().collect();
        DoctorCheck::fail("secrets", details.join("\n"), fixes.join("; "))
    };
    let of_presets = if presets.is_empty() {
        DoctorCheck::pass("logins", "no preset lacks a key or a login")
    } else {
        let fix = |(preset, key): &_| format!("run `ringwall login {preset}`, or export {key}");
        let (names, fixes): (Vec<_>, Vec<_>) =
            presets.iter().map(|preset| (preset.0, fix(preset))).unzip();
        let detail = format!("you have no key or login for {}", names.join(", "));
        DoctorCheck::warn("logins", detail, fixes.join("; "))
    };
    [of_secrets, of_presets]
}
