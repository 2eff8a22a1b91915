//! This module compares commits, and makes commits without a checkout. It works only in the user's
//! own repository.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use ringwall_base::git::{Commit, Repository};

use super::progress::Tips;
use crate::store::Move;
use crate::unit::{RECORD, SPEC, UnitId};

/// Lists the paths that differ between two commits or trees.
pub fn changed(repository: &Repository, from: &Commit, to: &Commit) -> Result<Vec<String>> {
    let changes = repository.changes(from, to)?;
    Ok(changes.iter().map(|entry| entry.path.to_string_lossy().into_owned()).collect())
}

/// Lists every path that an agent changed on its way from `start` to `tip`, even if it changed it
/// back. What it merged from `upstream` does not count.
pub(super) fn written(
    repository: &Repository,
    start: &Commit,
    tip: &Commit,
    upstream: &Commit,
) -> Result<BTreeSet<String>> {
    let commits =
        repository.git(["rev-list", tip.as_str(), "--not", start.as_str(), upstream.as_str()]);
    let each =
        ["diff-tree", "--stdin", "-r", "-c", "--root", "-z", "--name-only", "--no-commit-id"];
    let each = repository.git(each).args(["--no-renames", "--ignore-submodules=none"]);
    let listed = each.input(commits.bytes()?).text()?;
    let mut paths: BTreeSet<_> = listed.split_terminator('\0').map(str::to_owned).collect();
    // A merge can take any parent's version of a file, and then lists nothing above.
    let expected = match repository.merge_base(tip, upstream)? {
        Some(merged) if !repository.contains(start, &merged)? => {
            merged_tree(repository, start, &merged)?.0
        }
        _ => start.clone(),
    };
    paths.extend(changed(repository, &expected, tip)?);
    Ok(paths)
}

/// Returns a commit that has both commits, or `None` if they conflict.
pub fn merge(
    repository: &Repository,
    ours: &Commit,
    theirs: &Commit,
    message: &str,
) -> Result<Option<Commit>> {
    for (tip, other) in [(ours, theirs), (theirs, ours)] {
        if repository.contains(tip, other)? {
            return Ok(Some(tip.clone()));
        }
    }
    let (tree, is_clean) = merged_tree(repository, ours, theirs)?;
    is_clean.then(|| repository.commit_tree(tree.as_str(), &[ours, theirs], message)).transpose()
}

/// Returns the id of the merged tree, and whether the merge is clean. Git takes such an id wherever
/// it compares commits.
pub fn merged_tree(
    repository: &Repository,
    ours: &Commit,
    theirs: &Commit,
) -> Result<(Commit, bool)> {
    let ran =
        repository.git(["merge-tree", "--write-tree", ours.as_str(), theirs.as_str()]).attempt()?;
    let tree = String::from_utf8_lossy(&ran.stdout).lines().next().and_then(|id| id.parse().ok());
    match (tree, ran.code) {
        (Some(tree), Some(code @ (0 | 1))) => Ok((tree, code == 0)),
        _ => bail!("cannot merge, which needs git 2.38 or later: {}", ran.message),
    }
}

/// Joins two lines of work from `start`. Where both changed a file, `winner`'s version is kept.
pub(super) fn join(
    repository: &Repository,
    start: &Commit,
    other: &Commit,
    winner: &Commit,
) -> Result<Commit> {
    if other == start || winner == start {
        return Ok(if other == start { winner } else { other }.clone());
    }
    let paths = repository.changes(start, winner)?.into_iter().map(|entry| entry.path).collect();
    let tree = overlay(repository, other, winner, &paths, &BTreeSet::new())?;
    repository.commit_tree(&tree, &[other, winner], "Join the tests and the implementation")
}

/// Says how `new` differs from the work at `old`. That decides which stages must run again.
pub fn classify(
    repository: &Repository,
    old: &Tips,
    new: &Tips,
    unit: Option<&UnitId>,
) -> Result<Move> {
    let is = |name, path: &String| unit.is_some_and(|unit| unit.file(name) == *path);
    let paths = changed(repository, &old.head, &new.head)?;
    if paths.iter().any(|path| is(SPEC, path)) {
        return Ok(Move::Spec);
    }
    // On another base, an unchanged tree undoes all that the base has gained.
    if old.base == new.base {
        return Ok(if paths.iter().all(|path| is(RECORD, path)) {
            Move::Rebase
        } else {
            Move::Commits
        });
    }
    let (expected, is_clean) = merged_tree(repository, &old.head, &new.base)?;
    let is_same = changed(repository, &expected, &new.head)?.iter().all(|path| is(RECORD, path));
    Ok(if is_clean && is_same { Move::Rebase } else { Move::Commits })
}

/// Returns the tree of `onto`, with `paths` as they are in `source`, and without `removed`.
pub(super) fn overlay(
    repository: &Repository,
    onto: &Commit,
    source: &Commit,
    paths: &BTreeSet<PathBuf>,
    removed: &BTreeSet<PathBuf>,
) -> Result<String> {
    let scratch = repository.scratch()?;
    let index = OsString::from(scratch.path().join("index"));
    let git = |args: &[&str]| repository.git(args).env("GIT_INDEX_FILE", &index);
    let mut entries = Vec::new();
    let none = "0".repeat(onto.as_str().len());
    for path in paths.union(removed) {
        entries
            .extend([b"0 ", none.as_bytes(), b"\t", path.as_os_str().as_bytes(), b"\0"].concat());
    }
    for line in git(&["ls-tree", "-r", "-z", source.as_str()]).bytes()?.split(|&byte| byte == 0) {
        let path = line.splitn(2, |&byte| byte == b'\t').nth(1).unwrap_or_default();
        if paths.contains(Path::new(std::ffi::OsStr::from_bytes(path))) {
            entries.extend([line, b"\0"].concat());
        }
    }
    git(&["read-tree", onto.as_str()]).run()?;
    git(&["update-index", "--replace", "-z", "--index-info"]).input(entries).run()?;
    git(&["write-tree"]).text()
}

#[cfg(test)]
mod tests {
    use ringwall_base::git::sample::Sample;

    use super::*;

    #[test]
    fn a_change_counts_even_if_it_is_undone_or_hidden_in_a_merge() {
        let sample = Sample::new();
        let main = sample.commit(&[("spec", "old")]);
        sample.git("switch -c work");
        let start = sample.commit(&[("spec", "approved")]);
        let written = |tip: &Commit, upstream: &Commit| {
            Vec::from_iter(written(&sample.repository, &start, tip, upstream).unwrap())
        };
        sample.commit(&[("spec", "forged"), ("code", "x")]);
        assert_eq!(written(&sample.commit(&[("spec", "approved")]), &main), ["code", "spec"]);
        let hidden = sample.git(&format!("commit-tree -m m -p {start} -p {main} {main}^{{tree}}"));
        assert_eq!(written(&hidden.parse().unwrap(), &main), ["spec"]);

        sample.git("switch main");
        let upstream = sample.commit(&[("policy", "new")]);
        sample.git(&format!("switch --detach {start}"));
        sample.git("merge main");
        assert_eq!(written(&sample.commit(&[("code", "x")]), &upstream), ["code"]);
    }

    #[test]
    fn joined_work_keeps_both_sides_and_the_winners_version() {
        let sample = Sample::new();
        let start = sample.commit(&[]);
        let code = sample.commit(&[("code", "x"), ("test", "weak")]);
        sample.git(&format!("switch --detach {start}"));
        let tests = sample.commit(&[("test", "strong")]);
        let joined = join(&sample.repository, &start, &code, &tests).unwrap();
        assert_eq!(
            ["code", "test"].map(|path| sample.repository.read(&joined, path).unwrap().unwrap()),
            ["x", "strong"].map(str::as_bytes)
        );
    }

    #[test]
    fn a_merge_that_throws_the_base_away_is_no_rebase() {
        let sample = Sample::new();
        let base = sample.commit(&[]);
        sample.git("switch -c work");
        let old = Tips { base, head: sample.commit(&[("code", "x")]) };
        sample.git("switch main");
        let base = sample.commit(&[("other", "y")]);
        sample.git("switch work");
        sample.git("merge -s ours main");
        let new = Tips { base, head: sample.repository.head().unwrap() };
        assert_eq!(classify(&sample.repository, &old, &new, None).unwrap(), Move::Commits);
    }

    #[test]
    fn a_clean_rebase_is_told_from_one_with_an_edit() {
        let sample = Sample::new();
        let base = sample.commit(&[]);
        sample.git("switch -c work");
        let old = Tips { base, head: sample.commit(&[("code", "x")]) };
        sample.git("switch main");
        let base = sample.commit(&[("other", "y")]);
        sample.git("rebase main work");
        let unit = "0007-x".parse().unwrap();
        let after = |files: &[(&str, &str)]| {
            let new = Tips { base: base.clone(), head: sample.commit(files) };
            classify(&sample.repository, &old, &new, Some(&unit)).unwrap()
        };
        assert_eq!(after(&[("changes/0007-x/record.md", "log")]), Move::Rebase);
        assert_eq!(after(&[("code", "x ")]), Move::Commits);
        assert_eq!(after(&[("changes/0007-x/spec.md", "more")]), Move::Spec);
    }
}
