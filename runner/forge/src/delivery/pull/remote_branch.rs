//! This module keeps a run's branch and the forge's copy of it in step. It loses nobody's commit.

use std::path::Path;

use anyhow::{Result, bail};
use ringwall_base::git::{Branch, Commit};
use ringwall_work::on_branch::guarded_paths;
use ringwall_work::pipeline::{Job, ProjectContext, commits};
use ringwall_work::unit::{RECORD, SPEC};
use ringwall_work::workspace::{self, BASE_SETTING, Landing};

use super::push::parked;
use crate::forge::Forge;

/// The forge's copy of one job's branch. Its methods block.
#[derive(Clone, Copy)]
pub(super) struct RemoteBranch<'a> {
    pub(super) context: &'a ProjectContext,
    pub(super) forge: &'a Forge,
    pub(super) job: &'a Job,
}

impl RemoteBranch<'_> {
    /// Fetches the reference branch. A unit that has nothing but its record and its spec yet is
    /// moved to the tip of that, and is signed if it was made before the policy asked for that.
    pub(super) fn refresh_start(self, has_started: bool) -> Result<()> {
        let repository = &self.context.repository;
        let branch = &self.job.subject.branch;
        let base = self.forge.fetch_base()?;
        let tracking = self.forge.tracking(&self.forge.base);
        let _one_at_a_time = repository.lock()?;
        repository.git(["config", &format!("branch.{branch}.{BASE_SETTING}"), &tracking]).run()?;
        let (false, Some(id), Some(tip)) =
            (has_started, &self.job.subject.unit, repository.tip(branch)?)
        else {
            return Ok(());
        };
        let files = [id.file(RECORD), id.file(SPEC)];
        let fork = self.context.upstream.fork(&tip, &base)?;
        let is_bare = repository.count(&fork, &tip)? == 1
            && commits::changed(repository, &fork, &tip)? == files;
        let is_new = repository.read(&base, &files[0])?.is_none()
            && repository.resolve(&self.forge.tracking(branch))?.is_none();
        let subject = format!("Add {id}");
        if !is_bare || !is_new || fork == base && !repository.lacks_signing(&tip, &subject)? {
            return Ok(());
        }
        let read = |path: &'_ String| {
            Ok((Path::new(path).to_owned(), repository.read(&tip, path)?.unwrap_or_default()))
        };
        let files = files.iter().map(read).collect::<Result<Vec<_>>>()?;
        self.rewrite(&repository.commit_files(&base, &files, &subject)?).map(drop)
    }

    /// Pushes `head`. `known` is the last commit that the forge is known to have.
    pub(super) fn push(self, head: &Commit, known: Option<&Commit>) -> Result<()> {
        // If `head` lacks that commit, a person has rebased the work, and the push replaces it.
        let keeps = |old: &&Commit| self.context.repository.contains(head, old).unwrap_or(true);
        self.forge.push(&self.job.subject.branch, head, known.filter(|old| !keeps(old)))
    }

    /// Brings the forge's commits onto the local branch, and returns the forge's tip if it has the
    /// branch. `known` is the last commit that the forge is known to have.
    pub(super) fn take_in(self, known: Option<&Commit>) -> Result<Option<Commit>> {
        let repository = &self.context.repository;
        let branch = &self.job.subject.branch;
        let Some(theirs) = self.forge.fetch(branch)? else { return Ok(None) };
        let ours = self.job.cut(self.context)?;
        let is_rewritten =
            known.map(|known| repository.contains(&theirs, known)).transpose()? == Some(false);
        if known == Some(&theirs)
            || ours == theirs
            || !is_rewritten && repository.contains(&ours, &theirs)?
        {
            return Ok(Some(theirs));
        }
        let name = self.forge.tracking(branch);
        let has_unit = self.holds_unit(&theirs)?;
        let stuck = |why: &str| parked(format!("{name} {why}; bring it and {branch} into line"));
        if !has_unit {
            bail!(stuck("holds other work"));
        }
        if is_rewritten {
            let is_rewound = repository.contains(&ours, &theirs)?;
            if known != Some(&ours) || is_rewound || !self.rewrite(&theirs)? {
                bail!(stuck("was rewritten"));
            }
            return Ok(Some(theirs));
        }
        let merged = commits::merge(
            repository,
            &ours,
            &theirs,
            &format!("Merge what was pushed to {branch}"),
        )?;
        let Some(merged) = merged else { bail!(stuck("has commits that conflict with the work")) };
        let guarded = guarded_paths(&self.context.project, self.context.policy());
        match workspace::land(repository, branch, &merged, &guarded)? {
            waiting @ Landing::Parked(_) => bail!(parked(waiting.to_string())),
            _ => Ok(Some(theirs)),
        }
    }

    /// Says whether `commit` has this job's unit. A branch of the same name on the forge may be
    /// someone else's.
    fn holds_unit(self, commit: &Commit) -> Result<bool> {
        let Some(id) = &self.job.subject.unit else { return Ok(true) };
        Ok(self.context.repository.read(commit, &id.file(RECORD))?.is_some())
    }

    /// Moves the local branch to any commit, and says whether git did so. Git refuses to move a
    /// branch that is checked out.
    fn rewrite(self, to: &Commit) -> Result<bool> {
        let branch: &Branch = &self.job.subject.branch;
        let moved =
            self.context.repository.git(["branch", "--force", branch.as_str(), to.as_str()]);
        Ok(moved.attempt()?.code == Some(0))
    }
}
