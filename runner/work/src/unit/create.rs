//! This module makes a new unit, with a number that no branch or worktree has used.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use jiff::Timestamp;
use ringwall_base::git::Repository;

use super::{
    FOLDER, LogAuthor, RECORD, SPEC, Unit, UnitId, UnitKind, UnitLocation, UnitRecord, find,
};

pub struct NewUnit<'a> {
    pub title: &'a str,
    pub kind: UnitKind,
    pub supersedes: Option<&'a UnitId>,
}

/// Writes a new unit into the checkout. It gets a record and, unless it is a task, a spec to fill
/// in.
pub fn create(repository: &Repository, draft: &NewUnit) -> Result<Unit> {
    let _one_at_a_time = repository.lock()?;
    let id = UnitId::new(highest_number(repository)? + 1, draft.title)?;
    let now = Timestamp::now();
    let values = minijinja::context! {
        title => draft.title.split_whitespace().collect::<Vec<_>>().join(" "),
        kind => draft.kind.to_string(),
        timestamp => now.strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
        supersedes => draft.supersedes.map(ToString::to_string),
    };
    let render = |template| -> Result<String> {
        Ok(minijinja::Environment::new().render_str(template, values.clone())? + "\n")
    };
    let mut record = UnitRecord::parse(&render(include_str!("templates/record.md"))?)?;
    record.append(now, LogAuthor::Human, "Created.");

    repository.make_folder(&repository.top().join(id.path()))?;
    let write = |name, text: &str| {
        let path = repository.top().join(id.file(name));
        fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
        repository.give_to_owner(&path)
    };
    if draft.kind != UnitKind::Task {
        write(SPEC, &render(include_str!("templates/spec.md"))?)?;
    }
    write(RECORD, record.text())?;
    Ok(Unit { branch: id.branch(draft.kind)?, id, record, place: UnitLocation::Checkout })
}

pub(super) fn highest_number(repository: &Repository) -> Result<u32> {
    let mut ids = find::folders(repository.top())?;
    let worktrees = repository.git(["worktree", "list", "--porcelain"]).text()?;
    for folder in worktrees.lines().filter_map(|line| line.strip_prefix("worktree ")) {
        ids.extend(find::folders(Path::new(folder))?);
    }

    let list = repository.git(["for-each-ref", "--format=%(refname)"]);
    let references = list.args(["refs/heads", "refs/remotes"]).text()?;
    let names = references.lines().filter_map(|name| name.rsplit('/').next());
    ids.extend(names.filter_map(UnitId::of_branch).map(|(id, _)| id));

    // Most branches have the same `changes` tree, so each distinct tree is read only once.
    let asked: String = references.lines().map(|name| format!("{name}:{FOLDER}\n")).collect();
    let check = repository.git(["cat-file", "--batch-check=%(objecttype) %(objectname)"]);
    let trees = check.input(asked).text()?;
    let trees: BTreeSet<_> = trees.lines().filter_map(|line| line.strip_prefix("tree ")).collect();
    for tree in trees {
        let names = repository.git(["ls-tree", "-z", "--name-only", tree]).text()?;
        ids.extend(names.split('\0').flat_map(str::parse));
    }
    Ok(ids.iter().map(UnitId::number).max().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use ringwall_base::git::sample::Sample;

    use super::*;

    fn number(repository: &Repository) -> u32 {
        let draft =
            NewUnit { title: "Same {{ title }}", kind: UnitKind::Feature, supersedes: None };
        let unit = create(repository, &draft).unwrap();
        assert_eq!(unit.record.title(), Some(draft.title));
        unit.id.number()
    }

    #[test]
    fn a_number_is_above_those_on_other_branches_and_in_other_worktrees() {
        let sample = Sample::new();
        sample.git("switch -c elsewhere");
        sample.commit(&[("changes/0004-a/record.md", "")]);
        sample.git("switch main");
        assert_eq!(number(&sample.repository), 5);
        sample.git("update-ref refs/remotes/origin/bugfix-0011-b--second HEAD");
        assert_eq!(number(&sample.repository), 12);
        sample.git("worktree add linked elsewhere");
        assert_eq!(
            number(&Repository::around(&sample.repository.top().join("linked")).unwrap()),
            13
        );
        assert_eq!(number(&sample.repository), 14);
    }

    #[test]
    fn units_made_at_once_get_different_numbers() {
        let sample = Sample::new();
        let numbers: BTreeSet<u32> = std::thread::scope(|scope| {
            let threads: Vec<_> =
                (0..8).map(|_| scope.spawn(|| number(&sample.repository))).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).collect()
        });
        assert_eq!(numbers, (1..=8).collect());
    }
}
