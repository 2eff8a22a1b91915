//! This module opens a folder or a git repository that offers skills.
//!
//! A repository is fetched into an empty one and never checked out, so none of its hooks, filters,
//! attributes or submodules takes effect.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use ringwall_base::error::Failure;
use ringwall_base::file_tree::FileTree;
use ringwall_base::git::{Commit, Git, Repository};
use tempfile::TempDir;

use super::{MAX_TOTAL_BYTES, Provenance, Skill, SkillFolder};

/// This limit fits one commit of a large repository that has a few skills beside its code.
const MAX_FETCHED_BYTES: u64 = 512 << 20;
const FETCH_DEADLINE: Duration = Duration::from_mins(10);

/// Listing a source reads each of its skills. The largest collections have a fifth of this number.
const MAX_OFFERED: usize = 10_000;

/// Git may fetch by these protocols only. `ext`, and any other helper that a URL can name, would
/// run a program.
const PROTOCOLS: &str = "https:http:ssh:git:file";

pub struct SkillSource {
    /// The label is shown to people and written to a committed file, so it has no login and no path
    /// of this machine.
    pub label: String,
    pub commit: Option<Commit>,
    pub folders: Vec<SkillFolder>,
    _fetched: Option<TempDir>,
}

#[derive(Debug, Default, PartialEq)]
struct Address {
    url: String,
    reference: Option<String>,
    under: String,
}

impl SkillSource {
    /// Opens the folder or URL `location`. `reference` is a branch, a tag or a commit. A fetch
    /// stops as soon as `may_continue` returns an error.
    pub fn open(
        words: &str,
        reference: Option<&str>,
        go_on: impl Fn() -> Result<()>,
    ) -> Result<SkillSource> {
        let local = local_folder(words)?;
        let (mut address, label) = match &local {
            Some(folder) => {
                let name = folder.file_name().unwrap_or_default().to_string_lossy();
                (
                    Address { url: folder.to_string_lossy().into(), ..Address::default() },
                    name.into(),
                )
            }
            None => {
                Address::parse(words).map(|it| (without_login(&it.url), it)).map(|(a, b)| (b, a))?
            }
        };
        address.reference = reference.map(str::to_owned).or(address.reference);
        let is_repository = |folder: &PathBuf| {
            folder.join(".git").exists()
                || ["HEAD", "objects"].iter().all(|it| folder.join(it).exists())
        };
        let (tree, fetched) = match local.filter(|it| reference.is_none() && !is_repository(it)) {
            Some(folder) => (FileTree::Folder(folder), None),
            None => {
                let scratch = TempDir::with_prefix("ringwall-skills-")?;
                let tree = fetch(&address, scratch.path(), go_on);
                (tree.with_context(|| format!("cannot fetch {label}"))?, Some(scratch))
            }
        };
        let folders = SkillFolder::all(&tree, &tree.list(&address.under)?);
        let commit = if let FileTree::Commit(_, commit) = tree { Some(commit) } else { None };
        if !(1..=MAX_OFFERED).contains(&folders.len()) {
            let at = commit.as_ref().map(|it| format!(" at {}", it.short())).unwrap_or_default();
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
        let (mut missing, mut bytes) = (Vec::from_iter(names), 0);
        for folder in &self.folders {
            let own = folder.manifest().map_or(folder.name().to_owned(), |it| it.name);
            let answers = |name: &String| {
                [&own, &folder.path].iter().any(|it| *it == name.trim_end_matches('/'))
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
            let (source, path) = (self.label.clone(), folder.path.clone());
            let pin =
                Provenance { source, path, commit: self.commit.clone(), digest: skill.digest() };
            // Many repositories have one copy of a skill for each harness.
            match chosen.iter().find(|(other, _)| other.manifest.name == own) {
                None => chosen.push((skill, pin)),
                Some((_, other)) if other.digest == pin.digest => {}
                Some((_, other)) => bail!(
                    Failure::usage(format!("{own} could be {} or {}", other.path, pin.path))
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

impl Address {
    /// Parses a git URL, perhaps with `#REF`, or the address of a folder's page on GitHub or
    /// GitLab.
    fn parse(words: &str) -> Result<Address> {
        if !words.contains(':') {
            bail!(
                Failure::usage(format!("there is no folder {words:?}"))
                    .hint("name a folder, or a repository by its whole URL")
            );
        }
        let (url, reference) = words.rsplit_once('#').map_or((words, None), |(a, b)| (a, Some(b)));
        let page = ["/-/tree/", "/tree/"].iter().find_map(|mark| url.split_once(mark));
        Ok(match page.filter(|(top, _)| top.starts_with("http") && top.matches('/').count() > 3) {
            Some((url, rest)) => {
                let rest = rest.split('?').next().unwrap_or(rest);
                let (reference, under) = rest.split_once('/').unwrap_or((rest, ""));
                let under = under.trim_end_matches('/').into();
                Address { url: url.into(), reference: Some(reference.into()), under }
            }
            None => {
                Address { url: url.into(), reference: reference.map(Into::into), under: "".into() }
            }
        })
    }
}

/// Returns the local folder that `location` names, if any. The path of a `SKILL.md` stands for its
/// folder.
fn local_folder(words: &str) -> Result<Option<PathBuf>> {
    let Ok(mut path) = Path::new(words).canonicalize() else { return Ok(None) };
    if path.is_file() && !(path.ends_with(super::skill::MANIFEST) && path.pop()) {
        bail!(
            Failure::usage(format!("{words} is no folder")).hint("unpack it, and name its folder")
        );
    }
    Ok(Some(path))
}

fn without_login(text: &str) -> String {
    let Ok(mut url) = url::Url::parse(text) else { return text.to_owned() };
    if url.scheme() == "file" {
        return url.path().trim_end_matches('/').rsplit('/').next().unwrap_or_default().to_owned();
    }
    url.set_query(None);
    // A token is often given as the user name. Over ssh the user name is needed, and is no secret.
    let _ = url.set_password(None);
    if url.scheme() != "ssh" {
        let _ = url.set_username("");
    }
    url.into()
}

fn fetch(address: &Address, folder: &Path, go_on: impl Fn() -> Result<()>) -> Result<FileTree> {
    let reference = address.reference.as_deref().unwrap_or("HEAD");
    if reference.is_empty()
        || reference.starts_with(['-', '+', '^'])
        || reference.contains([':', '*'])
    {
        bail!(Failure::usage(format!("{reference:?} is not a branch, a tag or a commit")));
    }
    Git::new(folder, ["init", "--quiet", "--template="]).run()?;
    let (repository, started) = (Repository::around(folder)?, Instant::now());
    let fetch = repository
        .git(["fetch", "--quiet", "--depth=1", "--no-tags", "--no-recurse-submodules"])
        .args(["--end-of-options", &address.url, reference])
        .settings(&[("fetch.unpackLimit", "1")])
        .env("GIT_ALLOW_PROTOCOL", PROTOCOLS)
        .without_ssh_prompts();
    let ran = fetch.attempt_while(|| {
        let files =
            walkdir::WalkDir::new(folder).into_iter().flatten().flat_map(|it| it.metadata());
        if files.map(|it| it.len()).sum::<u64>() > MAX_FETCHED_BYTES {
            let message = format!("it is larger than {} MiB", MAX_FETCHED_BYTES >> 20);
            bail!(Failure::usage(message).hint("clone it yourself, and name the skill's folder"));
        }
        ensure!(started.elapsed() < FETCH_DEADLINE, "it took more than ten minutes");
        go_on()
    })?;
    if ran.message.contains("find remote ref") || ran.message.contains("not our ref") {
        bail!(
            Failure::usage(format!("it has no {reference}"))
                .hint("name a branch, a tag, or a commit by its whole id")
        );
    }
    ensure!(ran.code == Some(0), "{}", ran.message);
    let commit =
        repository.resolve("FETCH_HEAD")?.with_context(|| format!("{reference} is no commit"))?;
    Ok(FileTree::Commit(repository, commit))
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
    fn a_pages_address_gives_its_repository_and_a_login_is_not_kept() {
        for (words, url, reference, under) in [
            ("git@a.test:o/r.git#v1", "git@a.test:o/r.git", Some("v1"), ""),
            (
                "https://a.test/o/r/tree/main/skills/x/",
                "https://a.test/o/r",
                Some("main"),
                "skills/x",
            ),
            (
                "https://a.test/o/g/r/-/tree/v2?ref_type=tags",
                "https://a.test/o/g/r",
                Some("v2"),
                "",
            ),
            ("https://a.test/o/tree/", "https://a.test/o/tree/", None, ""),
        ] {
            let wanted = Address {
                url: url.into(),
                reference: reference.map(Into::into),
                under: under.into(),
            };
            assert_eq!(Address::parse(words).unwrap(), wanted);
        }
        assert_eq!(without_login("https://token:x@a.test/r?token=y"), "https://a.test/r");
        assert_eq!(without_login("file:///home/pat/skills/"), "skills");
        assert_eq!(without_login("ssh://git@a.test/r"), "ssh://git@a.test/r");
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
