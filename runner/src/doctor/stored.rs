//! This module checks that each file which Ringwall has stored is whole, and mends those that it
//! can.
//!
//! A repair deletes nothing. The damaged file stays, under another name.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ringwall_base::error;
use ringwall_base::git::Repository;
use ringwall_base::project::Project;
use ringwall_base::state::{self, COMPOSE, SandboxFolder};
use ringwall_base::ui;
use ringwall_base::version::{Damaged, REPAIR};
use ringwall_sandbox::{accept, audit};
use ringwall_work::skills::{InstallFolder, Owner};
use ringwall_work::unit;
use ringwall_work::workspace::Checkout;

use super::{Finding, history};
use crate::compose;

/// The proxy keeps these files as JSON, and makes each anew if it is missing.
const PROXY_FILES: [&str; 2] = ["ca-key.json", "grants.json"];

/// This is one stored file that cannot be used.
struct Damage {
    error: anyhow::Error,
    remedy: Remedy,
}

enum Remedy {
    /// `--repair` sets this file aside, since Ringwall can do without it.
    SetAside(PathBuf),
    /// `--repair` writes what is still known of this sandbox.
    Record(SandboxFolder),
    /// Only a person can mend the file, and the text says how.
    ByHand(String),
}

impl Damage {
    /// Returns the damage that `read` shows, if it failed. The error's own hints replace `remedy`,
    /// unless the file is damaged and `--repair` can mend it.
    fn of<T>(read: Result<T>, remedy: Remedy) -> Option<Damage> {
        let error = read.err()?;
        let remedy = match (error::hints(&error), remedy) {
            (_, remedy @ (Remedy::SetAside(_) | Remedy::Record(_))) if error.is::<Damaged>() => {
                remedy
            }
            ([], remedy @ Remedy::ByHand(_)) => remedy,
            ([], _) => Remedy::ByHand("give yourself the right to read that file".into()),
            (hints, _) => Remedy::ByHand(hints.join("; ")),
        };
        Some(Damage { error, remedy })
    }

    fn fix(&self) -> String {
        match (&self.remedy, error::hints(&self.error)) {
            (Remedy::ByHand(fix), _) => fix.clone(),
            (_, []) => REPAIR.to_owned(),
            (_, hints) => hints.join("; "),
        }
    }
}

pub(super) fn examine(project: Option<&Project>) -> [Finding; 4] {
    let Some(project) = project else {
        return ["history", "stored", "units", "logs"]
            .map(|id| Finding::skip(id, "the state folder"));
    };
    [
        history::examine(),
        finding("stored", stored(project), Finding::fail, "each file that Ringwall keeps is whole"),
        finding("units", units(project), Finding::warn, "each unit's files can be read"),
        finding("logs", logs(project), Finding::warn, "each audit log is as its proxy wrote it"),
    ]
}

/// Mends all the damage that needs no person.
pub fn repair() -> Result<()> {
    if state::state_home().is_err_and(|error| error.is::<Damaged>()) {
        set_aside(&state::version_path()?)?;
    }
    for damage in stored(&Project::current()?)? {
        match damage.remedy {
            Remedy::SetAside(path) => set_aside(&path)?,
            Remedy::Record(folder) => {
                folder.mend()?;
                ui::note(format_args!("Sandbox {} has a new record, with no head.", folder.id()));
            }
            Remedy::ByHand(_) => {}
        }
    }
    history::repair()
}

fn set_aside(path: &Path) -> Result<()> {
    let aside = state::set_aside(path)?;
    ui::note(format_args!("Set {} aside, as {}.", path.display(), aside.display()));
    Ok(())
}

fn finding(
    id: &'static str,
    found: Result<Vec<Damage>>,
    trouble: fn(&'static str, String, String) -> Finding,
    otherwise: &str,
) -> Finding {
    let found = match found {
        Ok(found) if found.is_empty() => return Finding::pass(id, otherwise),
        Ok(found) => found,
        Err(error) => return Finding::of_error(id, &error, "give yourself the right to read it"),
    };
    let details: Vec<_> = found.iter().map(|damage| format!("{:#}", damage.error)).collect();
    let mut seen = HashSet::new();
    let fixes: Vec<_> =
        found.iter().map(Damage::fix).filter(|fix| seen.insert(fix.clone())).collect();
    trouble(id, details.join("\n"), fixes.join("; "))
}

fn stored(project: &Project) -> Result<Vec<Damage>> {
    let (own, home) = (project.state(), state::state_home()?);
    let mut found = Vec::new();
    found.extend(Damage::of(accept::accepted(project), Remedy::SetAside(own.accepted_path())));
    for folder in own.sandboxes()? {
        found.extend(Damage::of(folder.stored_record(), Remedy::Record(folder)));
    }
    // Only Compose starts a second proxy on the same files.
    let reused = own.existing_sandbox(COMPOSE).into_iter();
    let of_proxy =
        reused.flat_map(|folder| PROXY_FILES.map(|name| folder.proxy_folder().join(name)));
    let of_images = entries(&home.join("images")).flat_map(|image| entries(&image));
    for path in of_proxy.filter(|path| path.exists()).chain(of_images) {
        found.extend(Damage::of(check_content(&path), Remedy::SetAside(path)));
    }
    found.extend(Damage::of(
        compose::check_record(project),
        Remedy::ByHand(compose::REWRITE.into()),
    ));
    for checkout in Checkout::all(project)? {
        let fix = Remedy::ByHand("`ringwall status` says what can be done with that clone".into());
        found.extend(Damage::of(checkout.origin(), fix));
    }
    for login in entries(&home.join("logins")) {
        let harness = login.file_name().unwrap_or_default().to_string_lossy();
        let fix = || {
            Remedy::ByHand(format!(
                "run `ringwall login {harness}`, or `ringwall login {harness} --forget`"
            ))
        };
        found.extend(entries(&login).filter_map(|path| Damage::of(check_content(&path), fix())));
    }
    for owner in [Owner::Project, Owner::User] {
        let fix = Remedy::ByHand("mend or delete that file".into());
        found.extend(Damage::of(InstallFolder::of(owner, project)?.sources(), fix));
    }
    Ok(found)
}

/// Lists a folder, without half-written files and files that were set aside.
fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let is_in_use = |entry: &fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        !name.starts_with('.') && !name.contains(state::ASIDE)
    };
    entries.filter(is_in_use).map(|entry| entry.path())
}

/// Fails if the file looks as a crash would leave it: empty, full of zeros, or with only the start
/// of its JSON.
fn check_content(path: &Path) -> Result<()> {
    let bytes = fs::read(path)
        .map_err(|error| anyhow::anyhow!("cannot read {}: {error}", path.display()))?;
    let is_cut =
        bytes.starts_with(b"{") && serde_json::from_slice::<serde_json::Value>(&bytes).is_err();
    if is_cut || bytes.iter().all(|byte| *byte == 0 || byte.is_ascii_whitespace()) {
        anyhow::bail!(Damaged(path.display().to_string()));
    }
    Ok(())
}

fn units(project: &Project) -> Result<Vec<Damage>> {
    let Ok(repository) = Repository::around(project.root()) else { return Ok(Vec::new()) };
    let damage = |found: unit::ListedUnit| {
        let read = found.unit.and_then(|unit| {
            [unit::SPEC, unit::PLAN]
                .iter()
                .try_for_each(|name| unit.read(&repository, name).map(drop))
        });
        let earlier = format!("git log --all -p -- :/{}", found.id.path());
        Damage::of(read, Remedy::ByHand(format!("edit it; `{earlier}` shows its earlier versions")))
    };
    Ok(unit::list(&repository)?.into_iter().filter_map(damage).collect())
}

/// Verifies the project's audit logs. A log is evidence, so nothing mends it.
fn logs(project: &Project) -> Result<Vec<Damage>> {
    let damage = |folder: &SandboxFolder| {
        let path = folder.audit_path();
        // A proxy that never started leaves an empty log, and no head.
        let head = folder.stored_record().ok().and_then(|record| record.head);
        let is_unused = head.is_none() && fs::metadata(&path).is_ok_and(|log| log.len() == 0);
        let verified = audit::verify(&path, head).and_then(|integrity| {
            anyhow::ensure!(
                integrity.ok || is_unused,
                "sandbox {}: {}",
                folder.id(),
                integrity.details.join("; ")
            );
            Ok(())
        });
        let path = path.to_string_lossy();
        let path = shlex::try_quote(&path).unwrap_or_default();
        let fix =
            format!("keep it as evidence; `ringwall report {path}` shows what can be read of it");
        Damage::of(verified, Remedy::ByHand(fix))
    };
    Ok(audit::sandboxes(project)?.iter().filter_map(damage).collect())
}
