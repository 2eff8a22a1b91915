//! This module checks that each file which Ringwall has stored is whole, and mends those that it
//! can.
//!
//! A repair deletes nothing. The damaged file stays, under another name.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ringwall_base::project::Project;
use ringwall_base::state::{self, SandboxFolder};
use ringwall_base::ui;
use ringwall_base::version::Damaged;
use ringwall_sandbox::accept;
use ringwall_work::skills::{InstallFolder, Owner};
use ringwall_work::workspace::WorkspaceFolder;

use super::damage::{self, Damage, Remedy};
use super::{DoctorCheck, history};
use crate::compose;

/// The proxy keeps these files as JSON, and makes each anew if it is missing.
const PROXY_FILES: [&str; 2] = ["ca-key.json", "grants.json"];

pub(super) fn examine(project: &Project) -> DoctorCheck {
    damage::check(
        "stored",
        stored(project),
        DoctorCheck::fail,
        "each file that Ringwall keeps is whole",
    )
}

/// Mends all the damage that needs no person.
pub fn repair() -> Result<()> {
    if state::state_home().is_err_and(|error| error.is::<Damaged>()) {
        set_aside(&state::version_path()?)?;
    }
    for damage in stored(&Project::current()?)? {
        match damage.remedy {
            Remedy::SetAside(path) => set_aside(&path)?,
            Remedy::RewriteRecord(folder) => {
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

fn stored(project: &Project) -> Result<Vec<Damage>> {
    let own = project.state();
    let home = state::state_home()?;
    let mut found = Vec::new();
    found.extend(Damage::of(accept::accepted(project), Remedy::SetAside(own.accepted_path())));
    for folder in own.sandboxes()? {
        found.extend(Damage::of(folder.stored_record(), Remedy::RewriteRecord(folder)));
    }
    // Only Compose starts a second proxy on the same files.
    let reused = own.sandboxes()?.into_iter().filter(SandboxFolder::is_compose);
    let of_proxy =
        reused.flat_map(|folder| PROXY_FILES.map(|name| folder.proxy_folder().join(name)));
    let of_images = entries(&home.join("images")).flat_map(|image| entries(&image));
    let of_images = of_images.filter(|path| !is_empty_answer(path));
    for path in of_proxy.filter(|path| path.exists()).chain(of_images) {
        found.extend(Damage::of(check_content(&path), Remedy::SetAside(path)));
    }
    found.extend(Damage::of(
        compose::check_settings(project),
        Remedy::ByHand(compose::REWRITE.into()),
    ));
    for folder in WorkspaceFolder::all(project)? {
        let fix = Remedy::ByHand("`ringwall status` says what can be done with that clone".into());
        found.extend(Damage::of(folder.clone_record(), fix));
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

/// Tells whether a fact about an image is that it lacks a file of /etc, or that a script printed
/// nothing there.
fn is_empty_answer(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    ["etc-", "answer-"].iter().any(|start| name.starts_with(start))
        && path.metadata().is_ok_and(|file| file.len() == 0)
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
