//! This module implements `--mount PATH[:ro]`, which gives the agent one more folder of the
//! machine, under /mnt.

use std::convert::Infallible;
use std::path::{self, Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::git::Repository;
use ringwall_base::project::Project;
use ringwall_base::state::{cache_home, config_home, state_home};
use ringwall_base::ui;
use ringwall_base::user::User;
use ringwall_sandbox::engine::{Access, Share, utf8};

use super::keys::first_key;

#[derive(Clone, Debug)]
pub struct ExtraMount {
    path: PathBuf,
    access: Access,
}

impl FromStr for ExtraMount {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        let (path, access) = match text.strip_suffix(":ro") {
            Some(path) => (path, Access::Read),
            None => (text.strip_suffix(":rw").unwrap_or(text), Access::Write),
        };
        // A shell leaves the tilde of `--mount=~/data` alone.
        let in_home =
            path.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        Ok(ExtraMount { path: in_home.unwrap_or(path.into()), access })
    }
}

/// Checks each folder of `wanted`, makes those that are missing, and prints where the agent will
/// find them.
pub fn mounts(project: &Project, wanted: &[ExtraMount]) -> Result<Vec<Share>> {
    let mut mounts: Vec<Share> = Vec::new();
    for extra in wanted {
        let source = resolved(&extra.path)?;
        extra.refuse_link_in(project)?;
        extra.refuse_overlap(project, &source)?;
        let name = source.file_name().unwrap_or_default();
        // Init reads the writable folders from a list with colons between.
        let target = format!("/mnt/{}", utf8(name.as_ref())?.replace(':', "-"));
        if mounts.iter().any(|other| other.target == target) {
            bail!(Failure::usage(format!("two mounts would both be at {target}")));
        }
        if let Some(key) = first_key(&source) {
            let source = source.display();
            let key = key.display();
            ui::warn(format_args!("{source} may hold keys ({key}), which the agent can read"));
            if ui::confirm("Mount it all the same?")? == Some(false) {
                bail!(Failure::no(format!("{source} was not mounted")));
            }
        }
        make_missing(&source)?;
        ui::note(format_args!("{} is at {target}.", source.display()));
        mounts.push(Share::new(source, target, extra.access));
    }
    Ok(mounts)
}

impl ExtraMount {
    /// Refuses a path that goes through a link in the project. An agent may have left or landed
    /// such a link, and it could lead to any folder of the user's.
    fn refuse_link_in(&self, project: &Project) -> Result<()> {
        let is_in_project = |link: &Path| {
            let folder = link.parent().and_then(|folder| folder.canonicalize().ok());
            folder.is_some_and(|folder| folder.starts_with(project.root()))
        };
        // Collecting the parts drops a final slash, with which a link would pass for a folder.
        let path: PathBuf = path::absolute(&self.path)?.components().collect();
        if let Some(link) =
            path.ancestors().find(|above| above.is_symlink() && is_in_project(above))
        {
            let message = format!("{} is a link, which an agent may have made", link.display());
            bail!(Failure::usage(message).hint("name the folder that it leads to"));
        }
        Ok(())
    }

    fn refuse_overlap(&self, project: &Project, source: &Path) -> Result<()> {
        let overlaps = |other: &Path| other.starts_with(source) || source.starts_with(other);
        let shown = source.display();
        for own in [state_home()?, config_home()?, cache_home()?] {
            if overlaps(&resolved(&own)?) {
                let message = format!("{shown} would give the agent Ringwall's {}", own.display());
                bail!(Failure::usage(message).hint("mount a narrower folder"));
            }
        }
        let in_git = Repository::around(project.root())
            .is_ok_and(|repository| overlaps(repository.common_folder()));
        if self.access == Access::Write && (in_git || project.root().starts_with(source)) {
            let message = format!("{shown} would let the agent write your repository unguarded");
            bail!(Failure::usage(message).hint("add :ro, or mount a narrower folder"));
        }
        Ok(())
    }
}

/// Returns `path` with every link resolved. Its last parts need not exist.
fn resolved(path: &Path) -> Result<PathBuf> {
    let unusable = || Failure::usage(format!("cannot mount {:?}", path.display().to_string()));
    let path = path::absolute(path).with_context(unusable)?;
    let there = path.ancestors().find(|above| above.symlink_metadata().is_ok()).unwrap_or(&path);
    let missing = path.strip_prefix(there)?;
    if missing.iter().any(|part| part == ".." || part.as_encoded_bytes().contains(&b':')) {
        bail!(unusable().hint("write PATH or PATH:ro; the agent has it at /mnt/NAME"));
    }
    Ok(there
        .canonicalize()
        .with_context(unusable)?
        .components()
        .chain(missing.components())
        .collect())
}

/// Makes the folder as the user if it is missing, because the engine would make it as root.
fn make_missing(source: &Path) -> Result<()> {
    let missing: Vec<_> = source.ancestors().take_while(|path| !path.exists()).collect();
    missing.into_iter().rev().try_for_each(|folder| User::current().make_folder(folder))
}
