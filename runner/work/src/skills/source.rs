//! This module opens a folder or a git repository that offers skills.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::file_tree::FileTree;
use ringwall_base::git::Commit;
use tempfile::TempDir;

use super::address::{SourceAddress, without_login};
use super::fetch::fetch;
use super::{MAX_TOTAL_BYTES, Provenance, Skill, SkillFolder};

/// Listing a source reads each of its skills. The largest collections have a fifth of this number.
const MAX_OFFERED: usize = 10_000;

pub struct SkillSource {
    /// The label is shown to people and written to a committed file, so it has no login and no path
    /// of this machine.
    pub label: String,
    pub commit: Option<Commit>,
    pub folders: Vec<SkillFolder>,
    _fetched: Option<TempDir>,
}

impl SkillSource {
    /// Opens the folder or URL `location`. `reference` is a branch, a tag or a commit. A fetch
    /// stops as soon as `may_continue` returns an error.
    pub fn open(
        location: &str,
        reference: Option<&str>,
        may_continue: impl Fn() -> Result<()>,
    ) -> Result<SkillSource> {
        let local = local_folder(location)?;
        let (mut address, label) = match &local {
            Some(folder) => {
                let name = folder.file_name().unwrap_or_default().to_string_lossy();
                (
                    SourceAddress {
                        url: folder.to_string_lossy().into(),
                        ..SourceAddress::default()
                    },
                    name.into(),
                )
            }
            None => {
                let address = SourceAddress::parse(location)?;
                let label = without_login(&address.url);
                (address, label)
            }
        };
        address.reference = reference.map(str::to_owned).or(address.reference);
        let is_repository = |folder: &PathBuf| {
            folder.join(".git").exists()
                || ["HEAD", "objects"].iter().all(|name| folder.join(name).exists())
        };
        let (tree, fetched) =
            match local.filter(|folder| reference.is_none() && !is_repository(folder)) {
                Some(folder) => (FileTree::Folder(folder), None),
                None => {
                    let scratch = TempDir::with_prefix("ringwall-skills-")?;
                    let tree = fetch(&address, scratch.path(), may_continue);
                    (tree.with_context(|| format!("cannot fetch {label}"))?, Some(scratch))
                }
            };
        let folders = SkillFolder::all(&tree, &tree.list(&address.under)?);
        let commit = if let FileTree::Commit(_, commit) = tree { Some(commit) } else { None };
        if !(1..=MAX_OFFERED).contains(&folders.len()) {
            let at =
                commit.as_ref().map(|commit| format!(" at {}", commit.short())).unwrap_or_default();
            let count = if folders.is_empty() { "no skill" } else { "too many skills" };
            bail!(
                Failure::usage(format!("{label}{at} has {count}"))
                    .hint("a skill is a folder with a SKILL.md")
            );
        }
        Ok(SkillSource { label, commit, folders, _fetched: fetched })
    }

    /// Loads the skills that `names` select by name or by path, or every skill if `names` is empty.
    pub fn choose(&self, names: &[String]) -> Result<Vec<(Skill, Provenance)>> {
        let mut chosen: Vec<(Skill, Provenance)> = Vec::new();
        let mut missing = Vec::from_iter(names);
        let mut bytes = 0;
        for folder in &self.folders {
            let own = folder.manifest().map_or(folder.name().to_owned(), |manifest| manifest.name);
            let answers = |name: &String| {
                [&own, &folder.path].iter().any(|own_name| *own_name == name.trim_end_matches('/'))
            };
            if !names.is_empty() && !names.iter().any(answers) {
                continue;
            }
            missing.retain(|name| !answers(name));
            bytes += folder.bytes();
            if bytes > MAX_TOTAL_BYTES {
                bail!(Failure::usage(format!("those skills pass {} MiB", MAX_TOTAL_BYTES >> 20)));
            }
            let skill = folder.load()?;
            let source = self.label.clone();
            let path = folder.path.clone();
            let provenance =
                Provenance { source, path, commit: self.commit.clone(), digest: skill.digest() };
            // Many repositories have one copy of a skill for each harness.
            match chosen.iter().find(|(other, _)| other.manifest.name == own) {
                None => chosen.push((skill, provenance)),
                Some((_, other)) if other.digest == provenance.digest => {}
                Some((_, other)) => bail!(
                    Failure::usage(format!("{own} could be {} or {}", other.path, provenance.path))
                        .hint("give one of those paths in place of the name")
                ),
            }
        }
        if let Some(name) = missing.first() {
            let message = format!("{} has no skill {name:?}", self.label);
            bail!(Failure::usage(message).hint("`ringwall skills list SOURCE` shows what it has"));
        }
        Ok(chosen)
    }
}

/// Returns the local folder that `location` names, if any. The path of a `SKILL.md` stands for its
/// folder.
fn local_folder(location: &str) -> Result<Option<PathBuf>> {
    let Ok(mut path) = Path::new(location).canonicalize() else { return Ok(None) };
    if path.is_file() && !(path.ends_with(super::skill::MANIFEST) && path.pop()) {
        bail!(
            Failure::usage(format!("{location} is no folder"))
                .hint("unpack it, and name its folder")
        );
    }
    Ok(Some(path))
}

#[cfg(test)]
mod tests {
    use ringwall_base::git::sample::Sample;

    use super::*;

    const SKILL: &str = "---\nname: a\ndescription: b\n---\n";

    fn open(sample: &Sample, reference: Option<&str>) -> Result<SkillSource> {
        SkillSource::open(sample.repository.top().to_str().unwrap(), reference, || Ok(()))
    }

    #[test]
    fn two_skills_of_one_name_are_one_only_if_they_are_the_same() {
        let sample = Sample::new();
        let same = sample.commit(&[("x/a/SKILL.md", SKILL), ("y/a/SKILL.md", SKILL)]);
        sample.commit(&[("y/a/inner/SKILL.md", "part of y/a")]);
        assert_eq!(open(&sample, Some(same.as_str())).unwrap().choose(&[]).unwrap().len(), 1);
        let source = open(&sample, None).unwrap();
        assert_eq!(source.choose(&["a".into()]).unwrap_err().to_string(), "a could be x/a or y/a");
        assert_eq!(source.choose(&["y/a/".into()]).unwrap()[0].1.path, "y/a");
    }

    #[test]
    fn a_commit_made_by_hand_cannot_name_a_file_outside_the_skill() {
        let sample = Sample::new();
        let git =
            |args: &[&str], input: String| sample.repository.git(args).input(input).text().unwrap();
        let blob = git(&["hash-object", "-w", "--stdin"], SKILL.into());
        let inner = git(&["mktree"], format!("100644 blob {blob}\tHEAD\n"));
        let bare =
            git(&["mktree"], format!("100644 blob {blob}\tHEAD\n100644 blob {blob}\tconfig\n"));
        for (entry, is_taken) in [
            (format!("040000 tree {inner}\t.."), false),
            (format!("040000 tree {inner}\t.GIT"), false),
            (format!("040000 tree {bare}\tbare"), false),
            (format!("100644 blob {blob}\tskill.md"), false),
            (format!("040000 tree {inner}\tplain"), true),
        ] {
            let entries = format!("100644 blob {blob}\tSKILL.md\n{entry}\n");
            let commit = git(&["commit-tree", &git(&["mktree"], entries)], "Made".into());
            sample.git(&format!("branch --force made {commit}"));
            let chosen = open(&sample, Some("made")).and_then(|source| source.choose(&[]));
            assert_eq!(chosen.is_ok(), is_taken, "{entry}");
        }
    }

    #[test]
    fn a_fetch_ends_when_it_is_told_to() {
        let sample = Sample::new();
        sample.commit(&[("SKILL.md", SKILL)]);
        let top = sample.repository.top().to_str().unwrap();
        let error = SkillSource::open(top, None, || bail!("too large")).err().unwrap();
        assert!(format!("{error:#}").contains("too large") && open(&sample, None).is_ok());
    }
}
