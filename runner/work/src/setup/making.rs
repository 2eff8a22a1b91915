//! This module gives a new clone a copy of setup's result, and makes that result if there is none.
//!
//! A result is always made in a clone and a home of its own, which no agent has had. Setup runs
//! install scripts, so only a result from the default branch's code serves more than its owner.

use std::fs::{self, File};
use std::path::Path;
use std::time::SystemTime;

use anyhow::Result;
use ringwall_base::git::{Branch, Commit, FileMode, TreeEntry};
use ringwall_base::ui;
use ringwall_policy::{GATES_ROLE, Setup};
use ringwall_sandbox::engine::Access;
use ringwall_sandbox::{Launcher, Plan, blame_full_disk};

use super::key::{Key, Keys};
use super::overlay::{Before, is_behind_folders};
use super::results::{self, HOME, PARTS, Record, StoredResult};
use super::tree::{self, Listing};
use super::{Notice, Readied, SetupClone, Tell, cache, run_on, stamp, take_turn};
use crate::on_branch::BRANCH_LABEL;
use crate::unit::fork_with_same_code;
use crate::workspace::Workspace;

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

/// Unless a copy is whole, the clone and the home are as they were.
enum Copied {
    Whole(Filled),
    /// The home has a file of its own where setup wrote one, and only setup can join the two.
    HomeInTheWay,
    /// The result could not be copied, and is deleted.
    Discarded,
}

impl Making<'_> {
    /// Readies the clone and its home. If this returns `None`, both are as they were, and setup must
    /// run on them.
    pub(super) async fn fill(&self, tell: Tell<'_>) -> Result<Option<Filled>> {
        results::prune(self.launcher.project())?;
        let (branch, commit) = self.clone.origin()?;
        let mut making = None;
        let result = loop {
            match (self.usable(&commit).next(), making.take()) {
                (Some(result), _) => match self.copy(&result, &commit).await? {
                    Copied::Whole(filled) => {
                        return tell(Notice::Reused(&result.record.sandbox)).map(|()| Some(filled));
                    }
                    Copied::HomeInTheWay => return Ok(None),
                    Copied::Discarded => {}
                },
                (None, None) => {
                    let project = self.launcher.project();
                    let turn =
                        take_turn(project, "setup", &self.key.digest, || tell(Notice::Waiting));
                    making = Some(turn.await?);
                }
                (None, Some(making)) => {
                    break self.make_for(&branch, &commit, making, tell).await?;
                }
            }
        };
        Ok(match result {
            Made::Stored(result) if self.fits(&result) => {
                match self.copy(&result, &commit).await? {
                    Copied::Whole(filled) => Some(filled),
                    Copied::HomeInTheWay | Copied::Discarded => None,
                }
            }
            Made::Failed(failed) => Some(failed),
            Made::Stored(_) | Made::Lost => None,
        })
    }

    /// Makes a result for the clone: one for everybody if that serves, and else one of its own.
    async fn make_for(
        &self,
        branch: &Branch,
        commit: &Commit,
        _making: File,
        tell: Tell<'_>,
    ) -> Result<Made> {
        self.key.warn_of_idle_patterns();
        if let Some((default, fork)) = self.shared_source(commit)? {
            // What the branch has changed may be just what mends setup, or what is in its way.
            match self.make(default, &fork, None, tell).await? {
                Made::Stored(result) if !self.fits(&result) => {}
                Made::Failed(_) if self.clone.default_commit_with_same_code()?.is_none() => {}
                made => return Ok(made),
            }
        }
        self.make(branch, commit, Some(self.clone.owner), tell).await
    }

    /// Lists the stored results that may serve this clone.
    fn usable(&self, commit: &Commit) -> impl Iterator<Item = StoredResult> {
        let stored = results::find(self.launcher.project(), &self.key.digest).into_iter();
        stored.filter(|result| {
            self.may_serve(&result.record, commit).unwrap_or(false) && self.fits(result)
        })
    }

    fn may_serve(&self, record: &Record, commit: &Commit) -> Result<bool> {
        let SetupClone { repository, default, owner, is_for_work, .. } = self.clone;
        let made_from = &record.commit;
        match (&record.owner, default) {
            (None, Some((_, tip))) => repository.contains(tip, made_from),
            (Some(own), _) if own == owner && is_for_work => repository.contains(commit, made_from),
            // An install script that a later commit takes back must not decide a gate, since no
            // reviewer would see it.
            (Some(own), _) if own == owner => {
                Ok(fork_with_same_code(repository, commit, made_from)?.as_ref() == Some(made_from))
            }
            _ => Ok(false),
        }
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
        let ran = ran.map_err(|error| blame_full_disk(error, launcher.project().state().path()));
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

    /// Gives the clone and its home a copy of a result that fits.
    async fn copy(&self, result: &StoredResult, commit: &Commit) -> Result<Copied> {
        let SetupClone { workspace, readers, repository, is_for_work, .. } = self.clone;
        let Record { sandbox, overlay, added, changed, .. } = &result.record;
        let project = self.launcher.project();
        let copy = tempfile::tempdir_in(workspace.folder().beside(""))?;
        if let Err(error) = result.copy(copy.path(), self.launcher.user()) {
            ui::warn(format_args!("setup's result cannot be reused: {error:#}"));
            return result.discard(project).map(|()| Copied::Discarded);
        }
        let (home, new_home) = (&self.plan.home, copy.path().join(HOME));
        let lacks_home = !stamp::is_on_home(home, &self.key.digest);
        if lacks_home && tree::would_lose(&new_home, home, cache::holds)? {
            return Ok(Copied::HomeInTheWay);
        }
        let top = workspace.folder().path();
        for change in repository.changes(&result.record.commit, commit)? {
            touch(&top, &change.path)?;
        }
        // If the runner is killed from here on, whoever resumes the clone takes these for setup's.
        workspace.before_setup(readers, repository, true).await?;
        // Git must show a gate what setup has added, as it would if setup had run there.
        let is_wanted = |path: &Path| is_for_work || !path.ends_with(".git/info/exclude");
        overlay.apply(&copy.path().join(PARTS), &top, is_wanted)?;
        workspace.after_copied_setup(changed.clone()).await?;
        if lacks_home {
            self.launcher.user().make_folder(home)?;
            tree::merge(&new_home, home)?;
        }
        Ok(Copied::Whole((Readied { code: 0, added: added.clone() }, sandbox.clone())))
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
