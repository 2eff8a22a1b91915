//! This module gives a new clone a copy of setup's result, and makes that result if there is none.
//!
//! A result is always made in a clone and a home of its own, which no agent has had. Setup runs
//! install scripts, so only a result from the default branch's code serves more than its owner.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use ringwall_base::git::{Branch, Commit, FileMode, TreeEntry};
use ringwall_base::ui;
use ringwall_policy::{GATES_ROLE, Setup};
use ringwall_sandbox::engine::Access;
use ringwall_sandbox::{Launcher, Plan};

use super::key::{Key, Keys};
use super::overlay::{Before, is_behind_folders};
use super::results::{self, HOME, PARTS, Record, StoredResult};
use super::tree::{self, Listing};
use super::{Notice, Readied, SetupClone, Tell, run_on, stamp};
use crate::on_branch::BRANCH_LABEL;
use crate::workspace::Workspace;

/// This is how often a step looks whether another has ended the setup that both need.
const LOCK_POLL: Duration = Duration::from_millis(50);

pub(super) struct Making<'a> {
    pub(super) launcher: &'a Launcher,
    pub(super) plan: &'a Plan,
    pub(super) setup: &'a Setup,
    pub(super) clone: SetupClone<'a>,
    pub(super) keys: &'a Keys<'a>,
    /// This is the key of the clone's files.
    pub(super) key: &'a Key,
}

/// This is what came of a clone's setup, with the id of the sandbox that ran it.
type Filled = (Readied, String);

enum Made {
    Stored(Box<StoredResult>),
    Failed(Filled),
    /// Setup went well, and its result could not be kept.
    Lost,
}

impl Making<'_> {
    /// Readies the clone and its home. If this returns `None`, both are as they were, and setup must
    /// run on them.
    pub(super) async fn fill(&self, tell: Tell<'_>) -> Result<Option<Filled>> {
        let filled = self.reuse_or_make(tell).await?;
        results::prune(self.launcher.project())?;
        Ok(filled)
    }

    async fn reuse_or_make(&self, tell: Tell<'_>) -> Result<Option<Filled>> {
        let (branch, commit) = self.clone.origin()?;
        if let Some(filled) = self.reuse(&commit, tell).await? {
            return Ok(Some(filled));
        }
        let making = self.lock(tell).await?;
        if self.usable(&commit).next().is_some() {
            drop(making);
            return self.reuse(&commit, tell).await;
        }
        self.key.warn_of_idle_patterns();
        let mut made = None;
        if let Some((default, fork)) = self.shared_source(&commit)? {
            // What the branch has changed may be just what mends setup, or what is in its way.
            let is_same_code = self.clone.default_commit_with_same_code()?.is_some();
            made = Some(self.make(default, &fork, None, tell).await?).filter(|made| match made {
                Made::Stored(result) => self.fits(result),
                Made::Failed(_) => is_same_code,
                Made::Lost => true,
            });
        }
        let made = match made {
            Some(made) => made,
            None => self.make(&branch, &commit, Some(self.clone.owner), tell).await?,
        };
        drop(making);
        match made {
            Made::Stored(result) if self.fits(&result) => self.copy(&result, &commit).await,
            Made::Failed(failed) => Ok(Some(failed)),
            Made::Stored(_) | Made::Lost => Ok(None),
        }
    }

    /// Takes the right to make a result for this key. Keys share a few hundred locks, so that the
    /// locks' files need no pruning.
    async fn lock(&self, tell: Tell<'_>) -> Result<File> {
        let name = format!("setup-{}", &self.key.digest[..2]);
        let mut is_told = false;
        loop {
            if let Some(lock) = self.launcher.project().state().try_lock(&name)? {
                return Ok(lock);
            }
            if !std::mem::replace(&mut is_told, true) {
                tell(Notice::Waiting)?;
            }
            tokio::time::sleep(LOCK_POLL).await;
        }
    }

    async fn reuse(&self, commit: &Commit, tell: Tell<'_>) -> Result<Option<Filled>> {
        for result in self.usable(commit) {
            if let Some(filled) = self.copy(&result, commit).await? {
                return tell(Notice::Reused(&result.record.sandbox)).map(|()| Some(filled));
            }
        }
        Ok(None)
    }

    /// Lists the stored results that may serve this clone. One that came from an agent's commit
    /// serves only later commits, so work that was refused or undone leaves nothing behind.
    fn usable(&self, commit: &Commit) -> impl Iterator<Item = StoredResult> {
        let SetupClone { repository, owner, .. } = self.clone;
        let stored = results::find(self.launcher.project(), &self.key.digest);
        stored.into_iter().filter(move |result| {
            let made_from = &result.record.commit;
            let is_allowed = match &result.record.owner {
                Some(own) => {
                    own == owner && repository.contains(commit, made_from).unwrap_or(false)
                }
                None => matches!(repository.resolve(made_from.as_str()), Ok(Some(_))),
            };
            is_allowed && self.fits(result)
        })
    }

    fn fits(&self, result: &StoredResult) -> bool {
        result.record.overlay.fits(&self.clone.workspace.folder().path())
    }

    /// Returns the commit at which this one left the default branch, if a result from there should
    /// serve this clone.
    fn shared_source(&self, commit: &Commit) -> Result<Option<(&Branch, Commit)>> {
        let SetupClone { repository, default: Some((default, tip)), .. } = self.clone else {
            return Ok(None);
        };
        let Some(fork) = repository.merge_base(commit, tip)? else { return Ok(None) };
        let mut shared = results::find(self.launcher.project(), &self.key.digest);
        shared.retain(|result| result.record.owner.is_none());
        let matters = |TreeEntry { path, mode, .. }: &TreeEntry| {
            *mode == FileMode::Submodule
                || self.keys.inputs.iter().any(|input| input.covers(&path.to_string_lossy()))
                || shared.iter().any(|result| result.record.overlay.overlaps(path))
        };
        Ok((!repository.changes(&fork, commit)?.iter().any(matters)).then_some((default, fork)))
    }

    /// Runs setup on a new clone of `commit` and an empty home, and stores the result.
    async fn make(
        &self,
        branch: &Branch,
        commit: &Commit,
        owner: Option<&str>,
        tell: Tell<'_>,
    ) -> Result<Made> {
        let launcher = self.launcher;
        let scratch = Workspace::scratch(launcher.project())?;
        let folder = scratch.folder();
        scratch.make(self.clone.repository, branch, commit)?;
        let key = self.keys.of_files(&folder.path())?;
        let before = Before::of(&folder.path())?;

        // The result goes to the gates too, so it is made with no more than their share.
        let mut plan = Plan { home: folder.beside(HOME), ..self.clone.template.clone() };
        plan.edit_policy(|policy| policy["snapshot"]["role"] = toml_edit::value(GATES_ROLE));
        plan.shares.push(folder.share(Access::Write));
        plan.labels.extend(folder.labels());
        plan.labels.extend(self.plan.labels.clone().remove_entry(BRANCH_LABEL));
        launcher.user().make_folder(&plan.home)?;
        let clone =
            SetupClone { workspace: &scratch, is_new_home: true, is_for_work: true, ..self.clone };

        let ran = run_on(launcher, &plan, self.setup, Some(clone), tell).await;
        let made = ran.map(|(Readied { code, added }, sandbox)| {
            if code != 0 {
                return Made::Failed((Readied { code, added: Vec::new() }, sandbox));
            }
            let store = || {
                let staged = folder.beside("result");
                let files = results::files_of(&staged);
                fs::create_dir_all(files.join(PARTS))?;
                let overlay = before.take_changes(&folder.path(), &files.join(PARTS))?;
                tree::replace(&plan.home, &files.join(HOME))?;
                let size = Listing::of(&files, |_, _| true)?.size();
                let changed = scratch.changed_by_setup()?;
                let owner = owner.map(str::to_owned);
                let commit = commit.clone();
                let record = Record { sandbox, commit, owner, overlay, added, changed, size };
                results::store(launcher.project(), &key.digest, &staged, record)
            };
            store().map(Box::new).map_or_else(
                |error| {
                    ui::warn(format_args!("setup's result cannot be kept: {error:#}"));
                    Made::Lost
                },
                Made::Stored,
            )
        });
        let discarded = scratch.discard(launcher.engine()).await;
        made.and_then(|made| discarded.map(|()| made))
    }

    /// Gives the clone and its home a copy of a result that fits. A result that cannot be copied is
    /// deleted, and this returns `None` with the clone and the home as they were.
    async fn copy(&self, result: &StoredResult, commit: &Commit) -> Result<Option<Filled>> {
        let SetupClone { workspace, readers, repository, .. } = self.clone;
        let Record { sandbox, overlay, added, changed, .. } = &result.record;
        let project = self.launcher.project();
        let copy = tempfile::tempdir_in(workspace.folder().beside(""))?;
        if let Err(error) = result.copy(copy.path(), self.launcher.user()) {
            ui::warn(format_args!("setup's result cannot be reused: {error:#}"));
            return result.discard(project).map(|()| None);
        }
        let top = workspace.folder().path();
        for change in repository.changes(&result.record.commit, commit)? {
            touch(&top, &change.path)?;
        }
        // If the runner is killed from here on, whoever resumes the clone takes these for setup's.
        workspace.before_setup(readers, repository, true).await?;
        overlay.apply(&copy.path().join(PARTS), &top)?;
        workspace.after_copied_setup(changed.clone()).await?;
        if !stamp::is_on_home(&self.plan.home, sandbox) {
            self.launcher.user().make_folder(&self.plan.home)?;
            tree::merge(&copy.path().join(HOME), &self.plan.home)?;
        }
        Ok(Some((Readied { code: 0, added: added.clone() }, sandbox.clone())))
    }
}

/// Makes a file newer than the result. Make and Cargo would otherwise take what setup built from
/// another version of that file to be up to date.
fn touch(top: &Path, path: &Path) -> Result<()> {
    let file = top.join(path);
    if is_behind_folders(top, path) && file.symlink_metadata().is_ok_and(|found| found.is_file()) {
        File::open(file)?.set_modified(SystemTime::now())?;
    }
    Ok(())
}
