//! This module checks the user's and the project's files: the state folder, the user settings, the
//! policy and its credentials.

use std::path::Path;

use anyhow::Result;
use ringwall_base::project::Project;
use ringwall_base::{error, policy_file, state};
use ringwall_protocol::page::Status;
use ringwall_sandbox::accept::Snapshot;
use ringwall_sandbox::baseline;
use ringwall_sandbox::secrets::Lacking;
use ringwall_work::{harness, in_place};
use rustix::fs::Access;

use super::Finding;

/// Checks the files, and also returns the checkout's policy if it can be used.
pub(super) async fn examine(
    project: Result<&Project, &anyhow::Error>,
) -> (Vec<Finding>, Option<Snapshot>) {
    let state = match project {
        Ok(project) => state(project),
        Err(error) => Finding::of_error("state", error, "run it in a folder that exists"),
    };
    let baseline = baseline();
    let has_baseline_fault = baseline.status == Status::Fail;
    let mut findings = vec![state, settings(), baseline];
    let Ok(project) = project else {
        let skipped = ["folder", "policy", "secrets", "logins"];
        findings.extend(skipped.map(|id| Finding::skip(id, "the state folder")));
        return (findings, None);
    };
    let (finding, policy) = policy(project, has_baseline_fault);
    findings.extend([folder(project), finding]);
    findings.extend(match &policy {
        Some(policy) => credentials(project, policy).await,
        None => ["secrets", "logins"].map(|id| Finding::skip(id, "a valid policy")),
    });
    (findings, policy)
}

/// Checks that the state folder can be written. A command under sudo with the user's HOME may have
/// made any of its folders as root.
fn state(project: &Project) -> Finding {
    let home = match state::state_home() {
        Ok(home) => home,
        Err(error) => return Finding::of_error("state", &error, "set HOME"),
    };
    let folders = [project.state().path(), &home.join("runs"), &home.join("images")];
    let mut nearest = folders.iter().filter_map(|it| it.ancestors().find(|path| path.exists()));
    match nearest.find(|path| !can_write_in(path)) {
        None => Finding::pass("state", home.display()),
        Some(closed) => Finding::fail(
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

fn settings() -> Finding {
    match harness::user_defaults() {
        Ok(_) => Finding::pass("settings", "your config.toml is valid, or you have none"),
        Err(error) => Finding::of_error("settings", &error, "mend that file, or delete it"),
    }
}

fn baseline() -> Finding {
    match baseline::installed() {
        Ok(Some(_)) => Finding::pass("baseline", baseline::INSTALLED),
        Ok(None) => Finding::pass("baseline", "none is installed"),
        Err(error) => {
            let fix = format!("ask whoever keeps {} to mend it", baseline::INSTALLED);
            Finding::of_error("baseline", &error, fix)
        }
    }
}

/// Checks that the folder is narrow enough for a project. A fault is only a warning, since people
/// try `doctor` in their home folder.
fn folder(project: &Project) -> Finding {
    match in_place::refuse_too_wide(project) {
        Ok(()) => Finding::pass("folder", project.root().display()),
        Err(error) => Finding::warn("folder", error, "run Ringwall in a project's own folder"),
    }
}

fn policy(project: &Project, has_baseline_fault: bool) -> (Finding, Option<Snapshot>) {
    let read = || -> Result<_> {
        let file = policy_file::read_if_present(&project.policy_path())?;
        let snapshot = Snapshot::of(project, file.as_deref())?;
        Ok((file.is_some(), if has_baseline_fault { snapshot } else { snapshot.bound()? }))
    };
    match read() {
        Ok((true, policy)) => (Finding::pass("policy", "ringwall.toml is valid"), Some(policy)),
        Ok((false, policy)) => {
            let detail = "there is no ringwall.toml, so no host is allowed";
            (Finding::warn("policy", detail, "run `ringwall init`"), Some(policy))
        }
        Err(error) => (Finding::of_error("policy", &error, "mend ringwall.toml"), None),
    }
}

async fn credentials(project: &Project, policy: &Snapshot) -> [Finding; 2] {
    let Lacking { secrets, presets } = match Lacking::find(project.root(), policy).await {
        Ok(lacking) => lacking,
        Err(error) => {
            let failed = Finding::of_error(
                "logins",
                &error,
                "run `ringwall login HARNESS` for that harness",
            );
            return [Finding::skip("secrets", "usable logins"), failed];
        }
    };
    let of_secrets = if secrets.is_empty() {
        Finding::pass("secrets", "no variable or file is missing")
    } else {
        let details: Vec<_> = secrets.iter().map(|error| format!("{error:#}")).collect();
        let fixes: Vec<_> = secrets.iter().flat_map(error::hints).cloned().collect();
        Finding::fail("secrets", details.join("\n"), fixes.join("; "))
    };
    let of_presets = if presets.is_empty() {
        Finding::pass("logins", "no preset lacks a key or a login")
    } else {
        let fix = |(preset, key): &_| format!("run `ringwall login {preset}`, or export {key}");
        let (names, fixes): (Vec<_>, Vec<_>) = presets.iter().map(|it| (it.0, fix(it))).unzip();
        let detail = format!("you have no key or login for {}", names.join(", "));
        Finding::warn("logins", detail, fixes.join("; "))
    };
    [of_secrets, of_presets]
}
