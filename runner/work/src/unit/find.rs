//! This module finds units in the checkout and on their branches.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::git::{Branch, Commit, Repository};

use super::{FOLDER, RECORD, Unit, UnitId, UnitLocation, UnitRecord};

/// A listed unit holds either the unit or the reason why its record cannot be read, so that one bad
/// record does not hide the others.
pub struct ListedUnit {
    pub id: UnitId,
    pub unit: Result<Unit>,
}

type Tip = (Branch, Commit);

/// Lists every unit, sorted by number.
pub fn list(repository: &Repository) -> Result<Vec<ListedUnit>> {
    matching(repository, |_| true)
}

/// Finds the one unit that `query` names by its number, name, folder or branch.
pub fn find(repository: &Repository, query: &str) -> Result<Unit> {
    let adopted = super::adopt::branches(repository)?;
    let on_branch = adopted.iter().find(|(branch, _)| branch.as_str() == query).map(|(_, id)| id);
    let mut found =
        matching(repository, |id| on_branch.map_or(id.answers_to(query), |own| own == id))?;
    if found.len() > 1 {
        let names: Vec<_> = found.iter().map(|found| found.id.to_string()).collect();
        let message = format!("{query:?} could be {}", names.join(" or "));
        bail!(Failure::usage(message).hint("give the folder's whole name"));
    }
    let missing = || {
        Failure::usage(format!("there is no unit {query:?}"))
            .hint("`ringwall unit list` shows the units")
    };
    found.pop().with_context(missing)?.unit
}

fn matching(repository: &Repository, wanted: impl Fn(&UnitId) -> bool) -> Result<Vec<ListedUnit>> {
    let mut ids: BTreeMap<UnitId, Vec<Tip>> = BTreeMap::new();
    ids.extend(folders(repository.top())?.into_iter().map(|id| (id, Vec::new())));
    let adopted = super::adopt::branches(repository)?;
    for (branch, tip) in repository.branches()? {
        if let Some((_, id)) = adopted.iter().find(|(own, _)| *own == branch) {
            ids.entry(id.clone()).or_default().push((branch, tip));
        } else if let Some((id, kind)) = UnitId::of_branch(branch.as_str())
            && id.branch(kind).is_ok_and(|own| own == branch)
        {
            ids.entry(id).or_default().push((branch, tip));
        }
    }
    let current = repository.current_branch()?;
    let found = ids.into_iter().filter(|(id, _)| wanted(id)).filter_map(|(id, tips)| {
        let unit = read(repository, &id, tips, current.as_ref()).transpose()?;
        Some(ListedUnit { id, unit })
    });
    Ok(found.collect())
}

fn read(
    repository: &Repository,
    id: &UnitId,
    mut tips: Vec<Tip>,
    current: Option<&Branch>,
) -> Result<Option<Unit>> {
    if let [(one, _), (other, _), ..] = &tips[..] {
        bail!(Failure::usage(format!("{id} has two branches, {one} and {other}; keep one")));
    }
    let tip = tips.pop();
    let at = |place: UnitLocation| -> Result<Option<Unit>> {
        let path = id.file(RECORD);
        let Some(text) = place.read(repository, &path)? else { return Ok(None) };
        let record = UnitRecord::parse(&text).map_err(|cause| {
            let failed = match &place {
                UnitLocation::Checkout => format!("cannot read {path}"),
                UnitLocation::Branch(branch, _) => format!("cannot read {path} on {branch}"),
            };
            // The refusal of a newer Ringwall's record has its own exit code and hint.
            match cause.is::<Failure>() {
                true => cause.context(failed),
                false => Failure::usage(format!("{failed}: {cause}")).into(),
            }
        })?;
        let branch = tip.as_ref().map_or(id.branch(record.kind()), |tip| Ok(tip.0.clone()))?;
        Ok(Some(Unit { id: id.clone(), record, branch, place }))
    };
    let here = at(UnitLocation::Checkout);
    let is_over = matches!(&here, Ok(Some(unit)) if unit.record.status().is_frozen());
    match tip.clone().filter(|(branch, _)| Some(branch) != current && !is_over) {
        Some((branch, tip)) => {
            at(UnitLocation::Branch(branch, tip))?.map_or(here, |unit| Ok(Some(unit)))
        }
        None => here,
    }
}

/// Lists the entries in a checkout's `changes` folder that are named like units.
pub(super) fn folders(checkout: &Path) -> Result<Vec<UnitId>> {
    let path = checkout.join(FOLDER);
    let entries = match fs::read_dir(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.with_context(|| format!("cannot list {}", path.display()))?,
    };
    let names = entries.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    Ok(names.flat_map(UnitId::try_from).collect())
}

#[cfg(test)]
mod tests {
    use ringwall_base::git::sample::Sample;

    use super::*;
    use crate::unit::UnitStatus;

    const DRAFT: &str = "---\nkind: task\nstatus: draft\n---\n";

    #[test]
    fn other_folders_and_a_bad_record_hide_no_unit_and_a_number_used_twice_is_not_guessed() {
        let sample = Sample::new();
        sample.commit(&[
            ("changes/0001-a/record.md", DRAFT),
            ("changes/0001-b/record.md", DRAFT),
            ("changes/0002-bad/record.md", "no front matter"),
            ("changes/0003-notes/idea.md", ""),
            ("changes/0004-file.md", ""),
            ("changes/archive/record.md", DRAFT),
        ]);
        let found = list(&sample.repository).unwrap();
        let found: Vec<_> = found.iter().map(|f| format!("{} {}", f.id, f.unit.is_ok())).collect();
        assert_eq!(found, ["0001-a true", "0001-b true", "0002-bad false"]);
        let error = find(&sample.repository, "1").unwrap_err().to_string();
        assert_eq!(error, "\"1\" could be 0001-a or 0001-b");
        assert_eq!(find(&sample.repository, "0001-b").unwrap().branch.as_str(), "task-0001-b");
    }

    #[test]
    fn a_new_branch_gets_the_uncommitted_unit_and_nothing_else_and_then_its_copy_counts() {
        let sample = Sample::new();
        sample.write("changes/0001-a/record.md", DRAFT);
        sample.write("private.txt", "");
        let repository = &sample.repository;
        find(repository, "1").unwrap().cut(repository).unwrap();
        assert_eq!(sample.git("diff --name-only main task-0001-a"), "changes/0001-a/record.md");

        let mut unit = find(repository, "1").unwrap();
        unit.record.set_status(UnitStatus::Approved).unwrap();
        unit.save(repository, "Approve").unwrap();
        assert_eq!(find(repository, "1").unwrap().record.status(), UnitStatus::Approved);
        assert_eq!(sample.read("changes/0001-a/record.md"), DRAFT);
        assert_eq!(sample.git("diff --cached --name-only"), "");
    }
}
