//! This module readies a clone for an agent. It tells setup's files from work, and clears what a
//! killed git left. No sandbox may have the clone meanwhile.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use ringwall_base::excerpt::listed;
use ringwall_base::git::Repository;
use ringwall_sandbox::engine::Access;
use serde::{Deserialize, Serialize};

use super::reader::CloneReaders;
use super::reading::CloneReading;
use super::survey::{CloneSurvey, UNKNOWN_MARK};
use super::{CloneRecord, Unsound, Workspace};

/// A new folder with more files than this is an installation, and is ignored whole. A smaller one
/// is ignored file by file, since an agent may well put work of its own there.
const INSTALLATION_FILES: usize = 100;

/// A message names this many files, which is enough to see what kind of thing setup made.
const NAMED_FILES: usize = 5;

/// This records what setup did in a clone.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct SetupFiles {
    /// These paths held work when setup began. The set is absent once setup's files have been
    /// noted.
    earlier_work: Option<BTreeSet<String>>,
    /// Setup changed these tracked files. Each has the mark (the mode and content) that setup left.
    changed: BTreeMap<String, String>,
}

impl SetupFiles {
    /// Says whether a changed file is just as setup left it.
    pub(super) fn is_as_left(&self, path: &str, mark: &str) -> bool {
        self.changed.get(path).is_some_and(|left| left == mark)
    }
}

impl Workspace {
    /// Readies a clone that an earlier sandbox had, which may have been killed at any moment.
    pub async fn resume(&self, readers: &CloneReaders, repository: &Repository) -> Result<()> {
        self.after_setup(readers, repository).await?;
        let reading = self.folder.start_reading(readers, repository, Access::Write).await?;
        let unlocked = unlock(&reading).await;
        let (record, _lock) = reading.end().await?;
        unlocked?;
        self.folder.write_record(&CloneRecord { holds: Vec::new(), ..record })
    }

    /// Gives the clone a remote, which it has until it is next resumed.
    pub async fn add_remote(
        &self,
        readers: &CloneReaders,
        repository: &Repository,
        name: &str,
        url: &str,
    ) -> Result<()> {
        let reading = self.folder.start_reading(readers, repository, Access::Write).await?;
        let add = async {
            let record = CloneRecord { remote: Some(name.to_owned()), ..reading.record.clone() };
            self.folder.write_record(&record)?;
            let arguments = ["remote", name, url].map(str::to_owned).into();
            unless_unsound(reading.ask(Path::new(""), arguments, "", 0).await)
        };
        let added = add.await;
        reading.end().await.and(added).map(drop)
    }

    /// Notes the work that the clone holds, so that whatever else appears is known to be setup's. A
    /// clone that `is_new` holds no work.
    pub async fn before_setup(
        &self,
        readers: &CloneReaders,
        repository: &Repository,
        is_new: bool,
    ) -> Result<()> {
        let (work, mut record, _lock) = if is_new {
            let lock = self.folder.lock_reading().await?;
            let Some(record) = self.folder.clone_record()? else { return Ok(()) };
            (Some(BTreeSet::new()), record, lock)
        } else {
            let reading = self.folder.start_reading(readers, repository, Access::Read).await?;
            let work = work_in(&reading).await;
            let (record, lock) = reading.end().await?;
            (work?, record, lock)
        };
        record.setup.earlier_work = work;
        self.folder.write_record(&record)
    }

    /// Makes git ignore what setup added, and returns those files and folders. It does nothing
    /// unless a setup has begun since the last call.
    pub async fn after_setup(
        &self,
        readers: &CloneReaders,
        repository: &Repository,
    ) -> Result<Vec<String>> {
        let Some(earlier_work) =
            self.folder.clone_record()?.and_then(|record| record.setup.earlier_work)
        else {
            return Ok(Vec::new());
        };
        let reading = self.folder.start_reading(readers, repository, Access::Write).await?;
        let noted = note_setup(&reading, &earlier_work).await;
        let (mut record, _lock) = reading.end().await?;
        let (added, changed) = noted?;
        record.setup.earlier_work = None;
        record.setup.changed.extend(changed);
        self.folder.write_record(&record)?;
        Ok(added)
    }

    /// Returns the tracked files that setup has changed here, each with the mark that it left.
    pub(crate) fn changed_by_setup(&self) -> Result<BTreeMap<String, String>> {
        Ok(self.folder.clone_record()?.map(|record| record.setup.changed).unwrap_or_default())
    }

    /// Takes the place of [`Workspace::after_setup`] in a new clone that got a copy of what setup
    /// did in another. That copy has git's patterns, and `changed` is the other clone's.
    pub(crate) async fn after_copied_setup(&self, changed: BTreeMap<String, String>) -> Result<()> {
        let _reading = self.folder.lock_reading().await?;
        let Some(record) = self.folder.clone_record()? else { return Ok(()) };
        let setup = SetupFiles { earlier_work: None, changed };
        self.folder.write_record(&CloneRecord { setup, ..record })
    }
}

/// Describes what [`Workspace::after_setup`] returned, for a person or an agent, unless that is
/// empty.
pub fn describe_setup_files(added: &[String]) -> Option<String> {
    let named = listed(added.iter().cloned(), NAMED_FILES).join(", ");
    (!added.is_empty()).then(|| {
        format!("Git ignores what setup made in this clone: {named}. `git add --force` takes such a file.")
    })
}

/// Turns an [`Unsound`] error into `None`. A broken repository stays as it is, for an agent or a
/// person to mend.
fn unless_unsound<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is::<Unsound>() => Ok(None),
        result => result.map(Some),
    }
}

async fn unlock(reading: &CloneReading) -> Result<()> {
    for cloned in &reading.record.repositories {
        let remote = reading.record.remote.clone().filter(|_| cloned.path.as_os_str().is_empty());
        let arguments = ["unlock".to_owned()].into_iter().chain(remote).collect();
        unless_unsound(reading.ask(&cloned.path, arguments, "", 0).await)?;
    }
    Ok(())
}

/// Returns the paths that hold work, or `None` if the clone could not be read in full.
async fn work_in(reading: &CloneReading) -> Result<Option<BTreeSet<String>>> {
    let mut work = BTreeSet::new();
    for cloned in &reading.record.repositories {
        let survey = unless_unsound(reading.survey(&cloned.path, false).await)?;
        let Some(mut survey) = survey.filter(|survey| !survey.is_partial()) else {
            return Ok(None);
        };
        survey.changed.retain(|path, mark| !reading.record.setup.is_as_left(path, mark));
        work.extend(survey.changed.into_keys().chain(survey.untracked));
    }
    Ok(Some(work))
}

/// Makes git ignore what setup added. It returns those paths, and the marks of the files that setup
/// changed.
async fn note_setup(
    reading: &CloneReading,
    earlier_work: &BTreeSet<String>,
) -> Result<(Vec<String>, BTreeMap<String, String>)> {
    let mut added = Vec::new();
    let mut changed = BTreeMap::new();
    for cloned in &reading.record.repositories {
        let Some(mut survey) = unless_unsound(reading.survey(&cloned.path, true).await)? else {
            continue;
        };
        survey.untracked.retain(|path| !overlaps(earlier_work, path));
        survey.changed.retain(|path, mark| mark != UNKNOWN_MARK && !overlaps(earlier_work, path));
        let patterns: String = to_ignore(&survey).map(|path| pattern(path, &cloned.path)).collect();
        if !patterns.is_empty() {
            let input = format!("\n# Setup made these.\n{patterns}");
            unless_unsound(reading.ask(&cloned.path, vec!["ignore".to_owned()], &input, 0).await)?;
        }
        added.extend(survey.untracked);
        changed.extend(survey.changed);
    }
    Ok((added, changed))
}

/// Says whether `path` is one of `paths`, or is inside one, or has one inside it.
fn overlaps(paths: &BTreeSet<String>, path: &str) -> bool {
    let mut folders = path.match_indices('/').map(|(slash, _)| &path[..=slash]);
    let next = paths.range(path.to_owned()..).next();
    folders.any(|folder| paths.contains(folder))
        || next.is_some_and(|next| next == path || path.ends_with('/') && next.starts_with(path))
}

/// Returns each untracked folder that is an installation, and each untracked file outside those.
fn to_ignore(survey: &CloneSurvey) -> impl Iterator<Item = &String> {
    let files = BTreeSet::from_iter(&survey.files);
    let paths = survey.untracked.iter().flat_map(move |path| {
        let inside = files.range::<&String, _>(path..).copied();
        let inside = inside.take_while(|file| file.starts_with(path.as_str()));
        let inside: Vec<_> = inside.take(INSTALLATION_FILES + 1).collect();
        if path.ends_with('/') && inside.len() <= INSTALLATION_FILES { inside } else { vec![path] }
    });
    // Git quotes a name that has a control character, and no pattern can hold one.
    paths.filter(|path| !path.contains('"'))
}

/// Returns a line of an ignore file that matches `path` alone, for the repository at `top`.
fn pattern(path: &str, top: &Path) -> String {
    let inner = path[top.as_os_str().len()..].trim_start_matches('/');
    let escaped = inner.chars().flat_map(|character| {
        "*?[ ".contains(character).then_some('\\').into_iter().chain([character])
    });
    format!("/{}\n", escaped.collect::<String>())
}
