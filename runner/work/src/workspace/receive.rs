//! This module brings a clone's branch into the user's repository, and finds what else the clone
//! holds.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ringwall_base::git::{Commit, FileMode, Repository, TreeEntry};
use ringwall_base::ui;
use ringwall_sandbox::engine::Access;

use super::ancestry::{existing, within};
use super::bundle::{self, BUNDLE_BYTES};
use super::reader::CloneReaders;
use super::reading::CloneReading;
use super::{
    CloneRecord, Landing, Leftover, PriorCommits, Unsound, WorkspaceFolder, land_after, lfs,
};

/// This limit leaves room for a few models or films, and bounds what an agent can write to the
/// user's disk.
const LARGE_FILES_BYTES: u64 = 16 << 30;

/// This is what came back from a clone. No branch has moved yet.
#[derive(Clone, Debug)]
pub struct Received {
    /// This is the tip of the clone's branch. It has been checked, and is in the user's repository.
    pub tip: Commit,
    /// These would be lost if the clone were deleted.
    pub leftovers: Vec<Leftover>,
}

impl WorkspaceFolder {
    /// Brings the clone's branch, its LFS objects and its submodules' commits into the repository.
    /// The sandbox may still be running. The error is [`Unsound`] if the clone is at fault.
    pub async fn receive(
        &self,
        readers: &CloneReaders,
        repository: &Repository,
    ) -> Result<Received> {
        Ok(self.read(readers, repository).await?.0)
    }

    /// Does what [`WorkspaceFolder::receive`] does, and then lands the commits. The paths in `guarded`
    /// count as sensitive files too, so a change to one waits for a person.
    pub async fn deliver(
        &self,
        readers: &CloneReaders,
        repository: &Repository,
        guarded: &[PathBuf],
    ) -> Result<(Landing, Vec<Leftover>)> {
        let (landing, leftovers, record, _lock) = self.offer(readers, repository, guarded).await?;
        self.write_record(&record)?;
        Ok((landing, leftovers))
    }

    /// Does all of `deliver` but the last step, which is to write the record that this returns.
    pub(super) async fn offer(
        &self,
        readers: &CloneReaders,
        repository: &Repository,
        guarded: &[PathBuf],
    ) -> Result<(Landing, Vec<Leftover>, CloneRecord, File)> {
        let (Received { tip, leftovers }, mut record, lock) =
            self.read(readers, repository).await?;
        record.cut_branch_if_set_aside(repository)?;
        if !within(repository, &record.in_doubt, repository.tip(&record.branch)?.as_slice())?
            .is_empty()
        {
            record.in_doubt = None;
        }
        let in_doubt = record.in_doubt.clone();
        self.write_record(&CloneRecord {
            in_doubt: in_doubt.clone().or(Some(tip.clone())),
            ..record.clone()
        })?;

        let prior = PriorCommits {
            base: Some(record.base.clone()),
            delivered: record.delivered.clone(),
            in_doubt,
        };
        let landing = land_after(repository, &record.branch, &prior, &tip, guarded)?;
        // If the agent went back, or rewrote commits that the user has had, the record must still
        // remember those commits.
        let builds_on_last =
            !within(repository, [record.last_given()], std::slice::from_ref(&tip))?.is_empty();
        if builds_on_last || matches!(landing, Landing::Landed { .. }) {
            record.delivered = Some(tip);
        }
        Ok((landing, leftovers, record, lock))
    }

    async fn read(
        &self,
        readers: &CloneReaders,
        repository: &Repository,
    ) -> Result<(Received, CloneRecord, File)> {
        let reading = self.start_reading(readers, repository, Access::Read).await?;
        let received = receive(&reading, repository).await;
        let (mut record, lock) = reading.end().await?;
        let received = received?;
        record.holds = Leftover::named(&received.leftovers);
        self.write_record(&record)?;
        Ok((received, record, lock))
    }
}

async fn receive(reading: &CloneReading, top: &Repository) -> Result<Received> {
    let record = &reading.record;
    let mut tip = record.last_given().clone();
    let mut leftovers = Vec::new();
    // The record lists a submodule after the repository that names its commits, so one pass is
    // enough.
    let mut named: BTreeMap<PathBuf, BTreeSet<Commit>> = BTreeMap::new();
    let mut counterparts = BTreeMap::from([(PathBuf::new(), top.clone())]);
    let mut present = BTreeSet::from([PathBuf::new()]);

    for cloned in &record.repositories {
        let is_top = cloned.path.as_os_str().is_empty();
        if !present.remove(&cloned.path) {
            continue;
        }
        let Some(repository) = counterpart(&mut counterparts, &cloned.path)? else {
            leftovers.push(Leftover::Repository(cloned.path.clone()));
            continue;
        };
        let mut survey = reading.survey(&cloned.path, false).await?;
        survey.changed.retain(|path, mark| !record.setup.is_as_left(path, mark));
        if let Some(remote) = record.remote.as_ref().filter(|_| is_top) {
            let fetched = format!("refs/remotes/{remote}/");
            survey.references.retain(|name, _| !name.starts_with(&fetched));
        }
        present.extend(survey.nested.drain(..));
        let mut known = cloned.commits.clone();
        let wanted: Vec<_> = if is_top {
            known.extend(record.delivered.clone());
            tip = survey.references.get(&record.inner_branch().reference()).cloned().unwrap_or(tip);
            vec![tip.clone()]
        } else {
            named.remove(&cloned.path).into_iter().flatten().collect()
        };
        known = existing(&repository, &known)?;

        let mut entries = fetch(reading, &repository, &cloned.path, &wanted, &known).await?;
        // At an earlier landing the user may have lacked a submodule, so its commits are asked for
        // again.
        if let (true, [base, tip]) = (is_top, &existing(top, [&record.base, &tip])?[..]) {
            entries.extend(
                top.changes(base, tip)?
                    .into_iter()
                    .filter(|entry| entry.mode == FileMode::Submodule),
            );
        }
        for entry in entries {
            named.entry(cloned.path.join(entry.path)).or_default().insert(entry.object.parse()?);
        }
        let arrived = existing(&repository, &wanted)?;
        if !is_top {
            hold(&repository, &cloned.path, &arrived, &known)?;
            known.extend(held(&repository)?);
        }
        known.extend(arrived);
        leftovers.extend(survey.leftovers(&repository, cloned, &known)?);
    }
    leftovers.extend(present.into_iter().map(Leftover::Repository));
    let lacking = || Unsound("the clone's branch is not at a commit that it holds".to_owned());
    top.resolve(tip.as_str())?.with_context(lacking)?;
    Ok(Received { tip, leftovers })
}

/// Finds the user's own repository that corresponds to the one at `path` in the clone.
fn counterpart(
    found: &mut BTreeMap<PathBuf, Repository>,
    path: &Path,
) -> Result<Option<Repository>> {
    let nearest = path.ancestors().find_map(|above| found.get_key_value(above));
    let Some((above, parent)) = nearest else { return Ok(None) };
    if above == path {
        return Ok(Some(parent.clone()));
    }
    let own = parent.submodule(path.strip_prefix(above)?)?;
    found.extend(own.clone().map(|own| (path.to_owned(), own)));
    Ok(own)
}

/// Fetches `wanted` with their LFS objects, and returns the submodule commits that they name.
async fn fetch(
    reading: &CloneReading,
    repository: &Repository,
    path: &Path,
    wanted: &[Commit],
    known: &[Commit],
) -> Result<BTreeSet<TreeEntry>> {
    if wanted.iter().all(|commit| known.contains(commit)) {
        return Ok(BTreeSet::new());
    }
    let mut arguments = vec!["bundle".to_owned()];
    arguments.extend(wanted.iter().map(Commit::to_string));
    arguments.extend(known.iter().map(|commit| format!("^{commit}")));
    let bundle = reading.ask(path, arguments, "", BUNDLE_BYTES).await.context("no bundle came")?;
    if bundle.metadata()?.len() == 0 {
        return Ok(BTreeSet::new());
    }
    let checked = bundle::check(repository, bundle, wanted, known);
    let checked = checked.context("the bundle was refused")?;
    if !checked.large_files.is_empty() {
        let asked: String = checked.large_files.iter().map(|file| file.path() + "\n").collect();
        let arguments = vec!["lfs".to_owned(), LARGE_FILES_BYTES.to_string()];
        let sent = reading.ask(path, arguments, &asked, LARGE_FILES_BYTES).await;
        lfs::keep(repository, &checked.large_files, sent.context("no LFS objects came")?)?;
    }
    checked.admit()?;
    Ok(checked.submodules)
}

const HELD: &str = "refs/ringwall/received";

/// Gives a submodule's new commits refs, so that git does not prune them. An agent may move none of
/// the submodule's branches.
fn hold(submodule: &Repository, path: &Path, commits: &[Commit], old: &[Commit]) -> Result<()> {
    let known = within(submodule, commits, old)?;
    for commit in commits.iter().filter(|commit| !known.contains(commit)) {
        let name = format!("{HELD}/{commit}");
        if submodule.resolve(&name)?.is_none() {
            submodule.git(["update-ref", &name, commit.as_str()]).run()?;
            ui::note(format_args!(
                "The submodule {} has the new commit {}. Push it with the branch.",
                path.display(),
                commit.short()
            ));
        }
    }
    Ok(())
}

fn held(submodule: &Repository) -> Result<Vec<Commit>> {
    let listed = submodule.git(["for-each-ref", "--format=%(objectname)", HELD]).text()?;
    Ok(listed.lines().flat_map(str::parse).collect())
}
