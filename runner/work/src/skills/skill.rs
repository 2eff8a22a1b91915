//! This module reads one skill, which is a folder with a `SKILL.md` and the files that it refers
//! to.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use ring::digest::{self, SHA256};
use ringwall_base::error::Failure;
use ringwall_base::file_tree::{FileTree, ListedFile};

use super::SkillManifest;

pub(super) const MANIFEST: &str = "SKILL.md";

/// This limit is far more than a model can be given at once.
const MAX_MANIFEST_BYTES: u64 = 1 << 20;

/// The largest public skills, which carry fonts or schemas, reach a third of this size and of
/// [`MAX_FILES`].
const MAX_BYTES: u64 = 32 << 20;
const MAX_FILES: usize = 2000;

/// This is a skill's folder whose files have been listed but not read.
#[derive(Clone, Debug)]
pub struct SkillFolder {
    tree: FileTree,
    /// The path is relative to the top of the tree. It is empty if the whole tree is the skill.
    pub path: String,
    pub items: Vec<ListedFile>,
}

#[derive(Clone, Debug)]
pub struct Skill {
    pub manifest: SkillManifest,
    /// The paths of these files are relative to the skill's folder.
    files: Vec<(ListedFile, Vec<u8>)>,
}

impl SkillFolder {
    /// Finds the skills among `items`. A skill inside another counts as part of the outer one.
    pub(super) fn all(tree: &FileTree, items: &[ListedFile]) -> Vec<SkillFolder> {
        let tops = items.iter().filter_map(|item| item.path.strip_suffix(MANIFEST));
        let mut tops: Vec<_> = tops.filter(|top| top.is_empty() || top.ends_with('/')).collect();
        tops.sort_unstable();
        tops.dedup_by(|inner, outer| inner.starts_with(*outer));
        let folder = |top: &str| {
            let from = &items[items.partition_point(|item| item.path.as_str() < top)..];
            let items = from.iter().take_while(|item| item.path.starts_with(top));
            let items = items.filter(|item| !holds_keys(&item.path)).cloned().collect();
            SkillFolder { tree: tree.clone(), path: top.trim_end_matches('/').to_owned(), items }
        };
        tops.into_iter().map(folder).collect()
    }

    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    pub fn bytes(&self) -> u64 {
        self.items.iter().map(|item| item.size).sum()
    }

    pub fn manifest(&self) -> Result<SkillManifest> {
        let item = self.items.iter().find(|item| self.inside(item) == MANIFEST);
        let item = item.context("it has no SKILL.md")?;
        SkillManifest::parse(&self.tree.text(item, MAX_MANIFEST_BYTES)?)
            .with_context(|| Failure::usage(format!("cannot use {}", item.path)))
    }

    pub fn load(&self) -> Result<Skill> {
        let manifest = self.manifest()?;
        if self.items.len() > MAX_FILES || self.bytes() > MAX_BYTES {
            let name = &manifest.name;
            let most = MAX_BYTES >> 20;
            bail!(Failure::usage(format!("{name} has more than {MAX_FILES} files or {most} MiB")));
        }
        if let Some(refused) = self.first_unsafe_path() {
            bail!(Failure::usage(format!("{refused:?} cannot be a file of a skill")));
        }
        let named = self.items.iter().map(|item| {
            let mut named = item.clone();
            named.path = self.inside(item).to_owned();
            named
        });
        Ok(Skill { manifest, files: named.zip(self.tree.read(&self.items)?).collect() })
    }

    /// Returns the first path that is not safe to write to disk. A commit can be made by hand, with
    /// names that git would never check out, or with the same name twice. The files could also form
    /// a repository, whose configuration git would obey.
    fn first_unsafe_path(&self) -> Option<&str> {
        let folded = |item: &ListedFile| item.path.to_uppercase().to_lowercase();
        let all = BTreeSet::from_iter(self.items.iter().map(folded));
        let mut seen = BTreeSet::new();
        let refused = self.items.iter().find(|item| {
            let path = folded(item);
            let is_repository = path.strip_suffix("head").is_some_and(|top| {
                ["config", "commondir"].iter().any(|name| all.contains(&format!("{top}{name}")))
            });
            path.split('/').any(|part| matches!(part, "" | "." | ".." | ".git"))
                || path.contains(char::is_control)
                || is_repository
                || !seen.insert(path)
        });
        refused.map(|item| item.path.as_str())
    }

    fn inside<'a>(&self, item: &'a ListedFile) -> &'a str {
        &item.path[self.path.len() + usize::from(!self.path.is_empty())..]
    }
}

/// Returns whether `path` is a `.env` file, in which people keep a skill's API keys out of git.
fn holds_keys(path: &str) -> bool {
    let is_example = [".example", ".sample", ".template"].iter().any(|end| path.ends_with(end));
    path.split('/').any(|name| name == ".env" || name.starts_with(".env.")) && !is_example
}

impl Skill {
    /// Returns a digest of the paths, modes and contents of all the skill's files.
    pub fn digest(&self) -> String {
        let mut all = digest::Context::new(&SHA256);
        for (item, content) in &self.files {
            all.update(format!("{}\0{}\0{}\0", item.path, item.is_program, item.size).as_bytes());
            all.update(content);
        }
        hex::encode(all.finish())
    }

    /// Writes the skill to `folder`, so that anyone can read it.
    pub(super) fn write(&self, folder: &Path) -> Result<()> {
        for (item, content) in &self.files {
            let path = folder.join(&item.path);
            fs::create_dir_all(path.parent().unwrap_or(folder))?;
            fs::write(&path, content)?;
            for (at, made) in
                path.ancestors().take_while(|parent| parent.starts_with(folder)).enumerate()
            {
                let mode = if at > 0 || item.is_program { 0o755 } else { 0o644 };
                fs::set_permissions(made, Permissions::from_mode(mode))?;
            }
        }
        Ok(())
    }
}
