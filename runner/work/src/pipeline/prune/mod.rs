//! Pruning keeps the history of all of a user's projects within its limits on age and size.

mod need;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use ringwall_base::project::Project;
use ringwall_base::ui;
use ringwall_policy::{Detail, History};

use self::need::{LiveProject, Need, Series};
use super::{Progress, run_folder};
use crate::store::{RunFilter, RunId, RunLock, RunSummary, Store};
use crate::workspace::discard_folder;

/// Limits are in days and gigabytes, so looking more often would only slow commands down.
const PAUSE: Duration = Duration::from_hours(1);

/// This file in a run's folder holds the folder's size, and the run's last update when that was
/// measured.
const SIZE_FILE: &str = "size";

/// What one pruning did.
#[derive(Debug, Default, PartialEq)]
pub struct Pruned {
    pub deleted: BTreeSet<RunId>,
    /// These runs lost their activity and their steps' folders.
    pub thinned: BTreeSet<RunId>,
    /// These runs are past a limit, and stay whole for the reason given.
    pub spared: BTreeMap<RunId, &'static str>,
}

struct Pruner<'a> {
    store: &'a Store,
    project_at: &'a dyn Fn(&Path) -> Result<Project>,
    live_projects: BTreeMap<PathBuf, LiveProject>,
    series: BTreeMap<Series, BTreeSet<RunId>>,
    done: Pruned,
}

/// Prunes at once, however lately that was done.
pub fn prune(store: &Store, history: &History) -> Result<Pruned> {
    let _alone = store.lock_for_pruning(Duration::ZERO)?;
    Pruner::new(store, &Project::recorded)?.prune(history, Timestamp::now())
}

/// Deletes the homes, and so the transcripts, of the steps of a project's runs that are over.
pub fn discard_homes(store: &Store, project: &Project) -> Result<()> {
    let mut pruner = Pruner::new(store, &Project::recorded)?;
    for run in store.runs(&RunFilter { project: Some(project.key()), ..RunFilter::default() })? {
        let folder = run_folder(project, run.id);
        let mut homes: Vec<_> = steps_in(&folder).map(|step| step.join("home")).collect();
        homes.retain(|home| home.exists());
        if homes.is_empty() {
            continue;
        }
        let taken = pruner.take(&run).unwrap_or_else(|error| {
            ui::warn(format_args!("the homes of {} stay: {error:#}", run.id));
            None
        });
        if taken.is_some() {
            homes.push(folder.join(SIZE_FILE));
            homes.iter().try_for_each(|home| discard_folder(project, home))?;
        }
    }
    Ok(())
}

/// Prunes, unless that was done lately. With the history off, it is always due.
pub(super) fn prune_if_due(store: &Store, history: &History) -> Result<()> {
    let pause = if history.detail == Detail::Off { Duration::ZERO } else { PAUSE };
    let Some(_alone) = store.lock_for_pruning(pause)? else { return Ok(()) };
    Pruner::new(store, &Project::recorded)?.prune(history, Timestamp::now()).map(drop)
}

impl<'a> Pruner<'a> {
    fn new(store: &'a Store, project_at: &'a dyn Fn(&Path) -> Result<Project>) -> Result<Self> {
        let mut series: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for run in store.runs(&RunFilter::default())? {
            series.entry(Series::of(&run)).or_default().insert(run.id);
        }
        Ok(Pruner {
            store,
            project_at,
            live_projects: BTreeMap::new(),
            series,
            done: Pruned::default(),
        })
    }

    fn prune(mut self, history: &History, now: Timestamp) -> Result<Pruned> {
        let mut runs = self.store.runs(&RunFilter::default())?;
        runs.retain(|run| !self.store.is_locked(run.id));
        runs.reverse();
        let is_old = |run: &&RunSummary| {
            let age = Duration::try_from(now.duration_since(run.updated)).unwrap_or_default();
            history.detail == Detail::Off || age > history.max_age
        };
        runs.iter().filter(is_old).for_each(|run| self.cut(run, true));

        let sizes = runs.iter().map(|run| self.folder_bytes(run));
        let mut sizes = sizes.collect::<Result<Vec<_>>>()?;
        let mut files: u64 = sizes.iter().sum();
        // Homes and activity go first, since they are nearly all of the size and are needed least.
        for may_delete in [false, true] {
            for (run, size) in runs.iter().zip(&mut sizes) {
                if files + self.store.bytes()? <= history.max_size {
                    break;
                }
                if self.done.spared.contains_key(&run.id) {
                    continue;
                }
                self.cut(run, may_delete);
                let left = self.folder_bytes(run)?;
                (files, *size) = (files + left - *size, left);
            }
            // Spared runs stop counting, or one large home that must stay would cost every other
            // run its place.
            let counted = runs.iter().zip(&sizes);
            let counted = counted.filter(|(run, _)| !self.done.spared.contains_key(&run.id));
            files = counted.map(|(_, size)| size).sum();
        }
        if !(self.done.deleted.is_empty() && self.done.thinned.is_empty()) {
            self.store.shrink()?;
        }
        Ok(self.done)
    }

    /// Prunes one run, and only warns if that fails. A run that cannot be read must not keep all
    /// later ones.
    fn cut(&mut self, run: &RunSummary, may_delete: bool) {
        if let Err(error) = self.try_cut(run, may_delete) {
            ui::warn(format_args!("cannot prune {}: {error:#}", run.id));
            self.done.spared.insert(run.id, "it could not be pruned");
        }
    }

    fn try_cut(&mut self, run: &RunSummary, may_delete: bool) -> Result<()> {
        if self.done.deleted.contains(&run.id) || self.done.spared.contains_key(&run.id) {
            return Ok(());
        }
        let Some((hold, need)) = self.take(run)? else { return Ok(()) };
        let store = self.store;
        let live_project = self.live_project(&run.root)?;
        let folder = run_folder(&live_project.project, run.id);
        if may_delete && need == Need::Nothing {
            // The row goes last, so that what a crash leaves is still found.
            discard_folder(&live_project.project, &folder)?;
            live_project.unpin(run.id)?;
            store.delete(hold)?;
            self.series.entry(Series::of(run)).or_default().remove(&run.id);
            self.done.thinned.remove(&run.id);
            self.done.deleted.insert(run.id);
        } else if steps_in(&folder).next().is_some() || store.activity_count(run.id)? > 0 {
            let mut paths = steps_in(&folder).chain([folder.join(SIZE_FILE)]);
            paths.try_for_each(|path| discard_folder(&live_project.project, &path))?;
            store.delete_activity(&hold)?;
            self.done.thinned.insert(run.id);
        }
        Ok(())
    }

    /// Locks a run of which something may be deleted, and says what of it must stay.
    fn take(&mut self, run: &RunSummary) -> Result<Option<(RunLock, Need)>> {
        let store = self.store;
        let runs = self.series.get(&Series::of(run));
        let is_latest = runs.is_none_or(|runs| runs.last() <= Some(&run.id));
        let hides_another = is_latest && runs.is_some_and(|runs| runs.len() > 1);
        let progress = Progress::load(store, run.id)?;
        let run = &store.run(run.id)?.context("the run is gone")?;
        let need = match self.live_project(&run.root)?.need(run, &progress, is_latest)? {
            Need::All(why) => {
                self.done.spared.insert(run.id, why);
                return Ok(None);
            }
            // If this run went, an earlier one would pass for the latest, and be taken up again.
            Need::Nothing if hides_another => Need::Facts,
            need => need,
        };
        // The run is locked this late so that a runner which wants it is not turned away for long.
        let Some(hold) = store.lock_run(run.id)? else { return Ok(None) };
        Ok(store.facts(run.id, progress.seq)?.is_empty().then_some((hold, need)))
    }

    fn live_project(&mut self, root: &Path) -> Result<&LiveProject> {
        if !self.live_projects.contains_key(root) {
            self.live_projects.insert(root.to_owned(), LiveProject::of((self.project_at)(root)?));
        }
        Ok(&self.live_projects[root])
    }

    /// Measures a run's folder. A home can hold a hundred thousand files, so that is done once for
    /// each time the run stops.
    fn folder_bytes(&mut self, run: &RunSummary) -> Result<u64> {
        let folder = run_folder(&self.live_project(&run.root)?.project, run.id);
        let path = folder.join(SIZE_FILE);
        let time = format!(" at {}", run.updated);
        let known = fs::read_to_string(&path).ok();
        if let Some(bytes) = known.and_then(|text| text.strip_suffix(&time)?.parse().ok()) {
            return Ok(bytes);
        }
        let entries = walkdir::WalkDir::new(&folder).into_iter().flatten();
        // Blocks are counted, since an agent can make a file of any length that takes no room.
        let blocks = entries
            .flat_map(|entry| entry.metadata())
            .map(|metadata| std::os::unix::fs::MetadataExt::blocks(&metadata));
        let bytes = blocks.sum::<u64>() * 512;
        // A run that has no folder gets none for this.
        let _ = fs::write(path, format!("{bytes}{time}"));
        Ok(bytes)
    }
}

fn steps_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| path.is_dir())
}
