//! This module numbers runs. A number is never used twice, since refs, folders and clones are named
//! after it. The database can be lost, so the highest number is also kept outside it.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use ringwall_base::git::Repository;
use ringwall_base::project::Project;
use ringwall_base::state::ProjectState;
use rusqlite::Transaction;

use super::{RunId, Store};
use crate::workspace::WorkspaceFolder;

/// A run's commits are kept in its project's repository, at the ref with this prefix and the run's
/// name.
pub const PINS: &str = "refs/ringwall/runs/";

/// This file holds the last number that was given out.
const LAST_FILE: &str = "last-run";

/// Higher numbers are ignored, and no real log comes near this one. An agent that works in place
/// can name a ref after any number, and must not be able to use the numbers up.
const HIGHEST_BELIEVED: i64 = 1_000_000_000;

impl Store {
    /// Takes the number for a new run of `project`.
    pub(super) fn next_number(
        &self,
        transaction: &Transaction,
        project: &Project,
    ) -> Result<RunId> {
        let path = self.database.folder.join(LAST_FILE);
        let noted = fs::read_to_string(&path).ok().and_then(|text| number_of(&text));
        let sql = "SELECT (SELECT seq FROM sqlite_sequence WHERE name = 'runs'),
            EXISTS (SELECT 1 FROM runs WHERE project = ?1)";
        let (counted, knows_project): (Option<i64>, bool) =
            transaction.query_row(sql, [project.key()], |row| Ok((row.get(0)?, row.get(1)?)))?;
        // A project that is new to this log may have runs from an earlier log that was lost.
        let traced = if noted.is_some() && knows_project { None } else { self.traced(project)? };
        let run = RunId(noted.max(counted).max(traced).unwrap_or(0) + 1);
        fs::write(&path, run.to_string())
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(run)
    }

    /// Returns the highest number that a lock, a folder, a clone or a ref is named after, in any
    /// project.
    fn traced(&self, project: &Project) -> Result<Option<i64>> {
        let locks = names_in(&self.database.folder);
        let mut names: Vec<_> =
            locks.filter_map(|name| Some(name.strip_suffix(".lock")?.to_owned())).collect();
        names.extend(pinned(project.root())?);
        for state in
            ProjectState::all_in(self.database.folder.parent().unwrap_or(&self.database.folder))?
        {
            names.extend(names_in(&state.path().join("runs")));
            let workspaces = names_in(&state.path().join("workspaces"));
            names.extend(workspaces.filter_map(|key| run_of_workspace(project, &key)));
            // Another project's broken repository must not stop this project's runs.
            names.extend(state.root().into_iter().flat_map(|root| pinned(&root)).flatten());
        }
        Ok(names.iter().filter_map(|name| number_of(name)).max())
    }
}

fn number_of(name: &str) -> Option<i64> {
    name.parse().ok().map(|RunId(number)| number).filter(|&number| number <= HIGHEST_BELIEVED)
}

fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

/// Lists the runs that have a ref in the repository at `root`, if there is a repository.
fn pinned(root: &Path) -> Result<Vec<String>> {
    let Ok(repository) = Repository::around(root) else { return Ok(Vec::new()) };
    let list = ["for-each-ref", "--format=%(refname:lstrip=3)", PINS];
    Ok(repository.git(list).text()?.lines().map(str::to_owned).collect())
}

/// Returns the run that a clone's key belongs to. A step's clone is called `RUN STAGE`, and only
/// the hash in its key tells it from the clone of a branch such as `r2-fix`.
fn run_of_workspace(project: &Project, key: &str) -> Option<String> {
    let (run, stage) = key.rsplit_once('-')?.0.split_once('-')?;
    (WorkspaceFolder::named(project, &format!("{run} {stage}")).key() == key)
        .then(|| run.to_owned())
}

#[cfg(test)]
mod tests {
    use ringwall_base::git::sample::Sample;

    use super::*;
    use crate::store::tests::subject;

    #[test]
    fn a_new_log_goes_on_from_each_trace_of_an_earlier_run_in_any_project() {
        let home = tempfile::tempdir().unwrap();
        let own = Sample::new();
        let other = Sample::new();
        let log = home.path().join("runs");
        let state = home.path().join("projects/other");
        let project = Project::at(own.repository.top()).unwrap();
        let next = || Store::at(&log).unwrap().create(&project, &subject()).unwrap().run().0;
        let after_losing_all = || fs::remove_dir_all(&log).map(|()| next()).unwrap();
        let make = |path: &str| fs::create_dir_all(state.join(path)).unwrap();
        let clone =
            |name| make(&format!("workspaces/{}", WorkspaceFolder::named(&project, name).key()));
        assert_eq!([next(), next()], [1, 2]);

        for name in ["events.db", "r1.lock", "r2.lock"] {
            fs::remove_file(log.join(name)).unwrap();
        }
        assert_eq!(next(), 3);
        for name in ["events.db", LAST_FILE] {
            fs::remove_file(log.join(name)).unwrap();
        }
        assert_eq!(next(), 4);
        own.git("update-ref refs/ringwall/runs/r10 HEAD");
        own.git("update-ref refs/ringwall/runs/r4294967295 HEAD");
        assert_eq!(after_losing_all(), 11);
        make("runs/r20");
        assert_eq!(after_losing_all(), 21);
        clone("r30 spec-review");
        clone("r2027-plans");
        assert_eq!(after_losing_all(), 31);
        ProjectState::at(&state).note_root(other.repository.top()).unwrap();
        other.git("update-ref refs/ringwall/runs/r40 HEAD");
        assert_eq!(after_losing_all(), 41);
    }
}
