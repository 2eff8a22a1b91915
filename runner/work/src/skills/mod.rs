//! A skill is a folder of instructions that a harness loads when it needs them.
//!
//! Skills are only files. No part of a policy is made from one, so a skill cannot grant a host, a
//! secret or a scope.

mod address;
mod fetch;
mod install;
mod manifest;
mod skill;
mod source;
mod supply;

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use ringwall_base::file_tree::FileTree;
use ringwall_base::project::Project;
use ringwall_base::state;
use ringwall_base::ui;
use serde::Serialize;

pub use self::install::{InstallFolder, Provenance};
pub use self::manifest::{SkillManifest, is_name};
pub use self::skill::{Skill, SkillFolder};
pub use self::source::SkillSource;
pub use self::supply::{MOUNT, SandboxSkills, supply_for_later};
use crate::role::RolePrompt;

/// A project keeps its skills in these folders. Ringwall writes to the first, and also reads
/// Reygent's.
pub const FOLDERS: [&str; 2] = [".ringwall/skills", ".reygent/skills"];

/// The user's own skills are in this subfolder of the user settings.
const USER_FOLDER: &str = "skills";

/// All skills are read each time that a command starts, so their total size is limited.
const MAX_TOTAL_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Owner {
    Project,
    User,
}

/// These are the skills of a project and of its user.
#[derive(Default)]
pub struct Installed {
    /// If two skills have the same name, the first counts.
    pub all: Vec<(Owner, SkillFolder)>,
    /// These messages describe what was found among the skills and cannot be used.
    pub faults: Vec<String>,
}

impl Installed {
    /// Finds the project's skills and the user's. `project` is the version of the project's files
    /// that the caller trusts.
    pub fn find(project: &FileTree) -> Result<Installed> {
        let mut found = Installed::of_project(project)?;
        found.add(Owner::User, &FileTree::Folder(user_folder()?), "")?;
        Ok(found)
    }

    /// Finds the project's skills alone.
    pub fn of_project(project: &FileTree) -> Result<Installed> {
        let mut found = Installed::default();
        for under in FOLDERS {
            found.add(Owner::Project, project, under)?;
        }
        Ok(found)
    }

    /// Finds the skills as the checkout has them, committed or not.
    pub fn in_checkout(project: &Project) -> Result<Installed> {
        Installed::find(&FileTree::Folder(project.root().to_owned()))
    }

    pub fn named(&self, name: &str) -> Option<&SkillFolder> {
        self.all.iter().map(|(_, folder)| folder).find(|folder| folder.name() == name)
    }

    /// Prepares the skills for a sandbox.
    pub fn supply(self, project: &Project) -> Result<Option<SandboxSkills>> {
        SandboxSkills::of(project, &self.usable())
    }

    /// Loads the skills. A fault in one causes a warning, and stops no sandbox.
    pub fn usable(mut self) -> Vec<Skill> {
        let skills = self.load();
        self.faults.iter().for_each(ui::warn);
        skills
    }

    /// Loads the first skill of each name. One that cannot be used is added to `faults`, and still
    /// hides a user's skill of the same name.
    fn load(&mut self) -> Vec<Skill> {
        let mut names = BTreeSet::new();
        let mut bytes = 0;
        let mut skills = Vec::new();
        for (_, folder) in self.all.iter().filter(|(_, folder)| names.insert(folder.name())) {
            let mut load_if_room = || {
                ensure!(
                    bytes + folder.bytes() <= MAX_TOTAL_BYTES,
                    "all skills together pass 256 MiB"
                );
                load(folder).inspect(|_| bytes += folder.bytes())
            };
            match load_if_room() {
                Ok(skill) => skills.push(skill),
                Err(error) => {
                    self.faults.push(format!("the skill {} is left out: {error:#}", folder.name()));
                }
            }
        }
        skills
    }

    fn add(&mut self, owner: Owner, tree: &FileTree, under: &str) -> Result<()> {
        let mut items = tree.list(under)?;
        let inside = |path: &str| path[under.len()..].trim_start_matches('/').to_owned();
        items.retain(|item| !inside(&item.path).starts_with('.'));
        let (loose, items): (Vec<_>, Vec<_>) =
            items.into_iter().partition(|item| !inside(&item.path).contains('/'));
        for link in loose.iter().filter(|item| !item.is_file) {
            self.faults.push(format!("{} is a link, and is not followed", link.path));
        }
        let mut folders = SkillFolder::all(tree, &items);
        folders.retain(|folder| !inside(&folder.path).contains('/'));
        let tops =
            items.iter().filter_map(|item| Some(inside(&item.path).split_once('/')?.0.to_owned()));
        for top in tops.collect::<BTreeSet<_>>() {
            if folders.iter().all(|folder| folder.name() != top) {
                self.faults.push(format!("the {owner}'s skill {top} has no {}", skill::MANIFEST));
            }
        }
        self.all.extend(folders.into_iter().map(|folder| (owner, folder)));
        Ok(())
    }
}

/// Reads an installed skill. Its `name` must be its folder's, because harnesses differ on which of
/// the two they use.
pub fn load(folder: &SkillFolder) -> Result<Skill> {
    let skill = folder.load()?;
    let name = &skill.manifest.name;
    ensure!(name == folder.name(), "its `name` is {name}, and must be its folder's");
    Ok(skill)
}

impl From<Skill> for RolePrompt {
    fn from(Skill { manifest, .. }: Skill) -> RolePrompt {
        let SkillManifest { name, description, body, .. } = manifest;
        RolePrompt {
            description,
            body: format!("{body}\n\nThis skill's files are in {MOUNT}/{name}."),
        }
    }
}

fn user_folder() -> Result<PathBuf> {
    Ok(state::config_home()?.join(USER_FOLDER))
}
