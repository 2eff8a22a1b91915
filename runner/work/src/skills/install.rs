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

const SOURCES_FILE: &str = "sources.json";
const SOURCES_VERSION: u32 = 1;

/// This limit leaves room for a few thousand skills.
const MAX_SOURCES_BYTES: u64 = 1 << 20;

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
struct SourcesFile {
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

    pub fn sources(&self) -> Result<BTreeMap<String, Provenance>> {
        let tree = FileTree::Folder(self.top.clone());
        let path = self.inside(SOURCES_FILE);
        let Some(item) = tree.list(&path)?.pop() else { return Ok(BTreeMap::new()) };
        let text = tree.text(&item, MAX_SOURCES_BYTES)?;
        match version::read_json(&path, text.trim_start_matches('\u{feff}'), SOURCES_VERSION) {
            Ok(SourcesFile { skills, .. }) => Ok(skills),
            Err(newer) if newer.is::<Failure>() => Err(newer),
            Err(error) => {
                let path = self.path(SOURCES_FILE).to_string_lossy().into_owned();
                let hint = format!("mend it, or run `rm {}`", shlex::try_quote(&path)?);
                bail!(Failure::usage(format!("{error:#}")).hint(hint))
            }
        }
    }

    /// Returns whether something other than this exact skill is installed under its name.
    pub fn has_another(&self, skill: &Skill) -> Result<bool> {
        let tree = FileTree::Folder(self.top.clone());
        let name = &skill.manifest.name;
        let existing = SkillFolder::all(&tree, &tree.list(&self.inside(name))?).pop();
        let is_same = existing.is_some_and(|folder| {
            folder.load().is_ok_and(|installed| installed.digest() == skill.digest())
        });
        Ok(!is_same && self.path(name).symlink_metadata().is_ok())
    }

    /// Installs a skill completely or not at all, and replaces any skill of the same name.
    pub fn put(&self, skill: &Skill, provenance: Provenance) -> Result<()> {
        let name = &skill.manifest.name;
        self.change(name, Some(provenance), |scratch| {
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
        provenance: Option<Provenance>,
        act: impl FnOnce(&std::path::Path) -> Result<()>,
    ) -> Result<()> {
        let folder = checkout::make_folder_below(&self.top, self.under)?;
        let lock = fs::File::open(&folder)?;
        lock.lock()?;
        let mut sources = self.sources()?;
        let scratch = tempfile::tempdir_in(&folder)?.keep();
        // The scratch folder may end up with the old skill, which an agent that worked in place can
        // have made hard to delete.
        let acted = act(&scratch);
        let removed = remove_all(&scratch);
        if let Err(error) = removed {
            ringwall_base::ui::warn(format_args!(
                "cannot delete all of {}: {error}",
                scratch.display()
            ));
        }
        acted.with_context(|| format!("cannot write {}", self.path(name).display()))?;
        sources.remove(name);
        sources.extend(provenance.map(|provenance| (name.to_owned(), provenance)));
        let sources = SourcesFile { version: SOURCES_VERSION, skills: sources };
        write_whole(&self.path(SOURCES_FILE), serde_json::to_string_pretty(&sources)? + "\n")?;
        checkout::give_to_owner(&self.top, &folder)
    }

    fn inside(&self, name: &str) -> String {
        format!("{}/{name}", self.under).trim_start_matches('/').to_owned()
    }
}
