//! This module installs skills in a project's or a user's folder, and notes where each came from.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::file_tree::FileTree;
use ringwall_base::git::Commit;
use ringwall_base::project::Project;
use ringwall_base::removal::remove_all;
use ringwall_base::state::write_whole;
use ringwall_base::{checkout, version};
use serde::{Deserialize, Serialize};

use super::{FOLDERS, Owner, Skill, SkillFolder, is_name, user_folder};

const PINS_FILE: &str = "sources.json";
const PINS_VERSION: u32 = 1;

/// This limit leaves room for a few thousand skills.
const MAX_PINS_BYTES: u64 = 1 << 20;

/// A provenance says where a skill came from. The installed copy is what counts, so nothing is ever
/// fetched from here again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    pub source: String,
    /// This is the skill's folder within the source.
    pub path: String,
    /// The commit is absent if the source is not a repository.
    pub commit: Option<Commit>,
    pub digest: String,
}

#[derive(Serialize, Deserialize)]
struct Pins {
    version: u32,
    skills: BTreeMap<String, Provenance>,
}

/// This is the folder in which one owner's skills are installed.
pub struct InstallFolder {
    top: PathBuf,
    under: &'static str,
}

impl InstallFolder {
    pub fn of(owner: Owner, project: &Project) -> Result<InstallFolder> {
        Ok(match owner {
            Owner::Project => InstallFolder { top: project.root().to_owned(), under: FOLDERS[0] },
            Owner::User => InstallFolder { top: user_folder()?, under: "" },
        })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.top.join(self.under).join(name)
    }

    pub fn pins(&self) -> Result<BTreeMap<String, Provenance>> {
        let (tree, path) = (FileTree::Folder(self.top.clone()), self.inside(PINS_FILE));
        let Some(item) = tree.list(&path)?.pop() else { return Ok(BTreeMap::new()) };
        let text = tree.text(&item, MAX_PINS_BYTES)?;
        match version::read_json(&path, text.trim_start_matches('\u{feff}'), PINS_VERSION) {
            Ok(Pins { skills, .. }) => Ok(skills),
            Err(newer) if newer.is::<Failure>() => Err(newer),
            Err(error) => {
                let path = self.path(PINS_FILE).to_string_lossy().into_owned();
                let hint = format!("mend it, or run `rm {}`", shlex::try_quote(&path)?);
                bail!(Failure::usage(format!("{error:#}")).hint(hint))
            }
        }
    }

    /// Returns whether something other than this exact skill is installed under its name.
    pub fn has_another(&self, skill: &Skill) -> Result<bool> {
        let (tree, name) = (FileTree::Folder(self.top.clone()), &skill.manifest.name);
        let there = SkillFolder::all(&tree, &tree.list(&self.inside(name))?).pop();
        let is_same =
            there.is_some_and(|it| it.load().is_ok_and(|it| it.digest() == skill.digest()));
        Ok(!is_same && self.path(name).symlink_metadata().is_ok())
    }

    /// Installs a skill completely or not at all, and replaces any skill of the same name.
    pub fn put(&self, skill: &Skill, pin: Provenance) -> Result<()> {
        let name = &skill.manifest.name;
        self.change(name, Some(pin), |scratch| {
            skill.write(&scratch.join("new"))?;
            if self.path(name).symlink_metadata().is_ok() {
                fs::rename(self.path(name), scratch.join("old"))?;
            }
            Ok(fs::rename(scratch.join("new"), self.path(name))?)
        })
    }

    pub fn remove(&self, name: &str) -> Result<()> {
        if !is_name(name) || self.path(name).symlink_metadata().is_err() {
            let message = format!("there is no skill {name:?} in {}", self.path("").display());
            bail!(
                Failure::usage(message)
                    .hint("`ringwall skills list` says where each is; --user takes your own")
            );
        }
        self.change(name, None, |scratch| Ok(fs::rename(self.path(name), scratch.join("old"))?))
    }

    fn change(
        &self,
        name: &str,
        pin: Option<Provenance>,
        act: impl FnOnce(&std::path::Path) -> Result<()>,
    ) -> Result<()> {
        let folder = checkout::make_folder_below(&self.top, self.under)?;
        let alone = fs::File::open(&folder)?;
        alone.lock()?;
        let mut pins = self.pins()?;
        let scratch = tempfile::tempdir_in(&folder)?.keep();
        // The scratch folder may end up with the old skill, which an agent that worked in place can
        // have made hard to delete.
        let (acted, removed) = (act(&scratch), remove_all(&scratch));
        if let Err(error) = removed {
            ringwall_base::ui::warn(format_args!(
                "cannot delete all of {}: {error}",
                scratch.display()
            ));
        }
        acted.with_context(|| format!("cannot write {}", self.path(name).display()))?;
        pins.remove(name);
        pins.extend(pin.map(|pin| (name.to_owned(), pin)));
        let pins = Pins { version: PINS_VERSION, skills: pins };
        write_whole(&self.path(PINS_FILE), serde_json::to_string_pretty(&pins)? + "\n")?;
        checkout::give_to_owner(&self.top, &folder)
    }

    fn inside(&self, name: &str) -> String {
        format!("{}/{name}", self.under).trim_start_matches('/').to_owned()
    }
}
