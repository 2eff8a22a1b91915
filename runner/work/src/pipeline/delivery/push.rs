//! Keeping a run's branch and the forge's copy of it in step. Nobody's commit is ever lost.

use std::path::Path;

use anyhow::{Result, bail};
use ringwall_base::git::{Branch, Commit};

use super::{Case, ci};
use crate::on_branch::guarded_paths;
use crate::pipeline::job::is_merged;
use crate::pipeline::run::Halt;
use crate::pipeline::{Run, history};
use crate::store::{Delivery, Move, Phase, QuestionTopic, StepVerdict, Stop};
use crate::unit::{self, RECORD, SPEC, Unit};
use crate::workspace::{self, BASE_SETTING, Landing};

impl Run {
    /// Says whether the forge has the work. If not, the pipeline must first ask about CI files.
    pub(super) async fn push(&self) -> Result<bool> {
        let (tips, progress) = (self.tips()?, self.progress());
        if progress.pushed() == Some(&tips.head) {
            return Ok(true);
        }
        let unapproved = self.ask(|case| case.unapproved_ci()).await?;
        if !unapproved.is_empty() {
            // It landed when it was not meant for the forge, so nobody was asked.
            if self.protected_change(&progress)?.is_some() {
                return self.moved(tips, Move::Rebase).map(|()| false);
            }
            bail!(parked(format!(
                "it is not pushed, since nobody approved its change to {}; read that, and push it yourself",
                unapproved.join(", ")
            )));
        }
        self.ask(|case| {
            let (head, known) = (&case.tips()?.head, case.progress.pushed());
            // A person has rebased what the forge had.
            let keeps = |old: &&Commit| case.crew.repository.contains(head, old).unwrap_or(true);
            case.forge.push(&case.job.subject.branch, head, known.filter(|old| !keeps(old)))
        })
        .await?;
        self.note(Delivery::Pushed { commit: tips.head }).map(|()| true)
    }

    /// Brings what others pushed onto the branch here, from where the pipeline takes it.
    pub(super) async fn take_in(&self) -> Result<()> {
        let theirs = self.ask(|case| case.take_in()).await?;
        theirs.map_or(Ok(()), |commit| self.note(Delivery::Pushed { commit }))
    }

    /// Someone pushed while the run waited. Unless that was a clean rebase, the review has lapsed.
    pub(super) async fn after_foreign_push(&self) -> Result<Option<Stop>> {
        self.take_in().await?;
        self.follow_branch()?;
        let progress = self.progress();
        let has_lapsed = |stage: &crate::store::Stage| {
            stage.phase == Phase::Review && !progress.has_passed(&stage.name)
        };
        let reason = format!(
            "{} was pushed after the review, so nothing is merged; `ringwall work {}` reviews it",
            self.tips()?.head.short(),
            progress.id
        );
        Ok(progress.stages.iter().any(has_lapsed).then_some(Stop::Parked { reason }))
    }
}

impl Case<'_> {
    /// Fetches the reference branch. A unit that has nothing but its text yet starts from its tip.
    pub(super) fn refresh_start(&self) -> Result<()> {
        let (repository, branch) = (&self.crew.repository, &self.job.subject.branch);
        let (base, tracking) = (self.forge.fetch_base()?, self.forge.tracking(&self.forge.base));
        let _one_at_a_time = repository.lock()?;
        repository.git(["config", &format!("branch.{branch}.{BASE_SETTING}"), &tracking]).run()?;
        let (None, Some(id), Some(tip)) =
            (&self.progress.tips, &self.job.subject.unit, repository.tip(branch)?)
        else {
            return Ok(());
        };
        let files = [id.file(RECORD), id.file(SPEC)];
        let fork = self.crew.fork(&tip, &base)?;
        let is_bare = repository.count(&fork, &tip)? == 1
            && history::changed(repository, &fork, &tip)? == files;
        let is_new = repository.read(&base, &files[0])?.is_none()
            && repository.resolve(&self.forge.tracking(branch))?.is_none();
        if fork == base || !is_bare || !is_new {
            return Ok(());
        }
        let read = |path: &'_ String| {
            Ok((Path::new(path).to_owned(), repository.read(&tip, path)?.unwrap_or_default()))
        };
        let files = files.iter().map(read).collect::<Result<Vec<_>>>()?;
        self.rewrite(&repository.commit_files(&base, &files, &format!("Add {id}"))?).map(drop)
    }

    /// The units that this one builds on, and that the reference branch does not have yet.
    pub(super) fn unmerged_blockers(&self) -> Result<Vec<Unit>> {
        let mut units = Vec::new();
        for id in &self.job.after {
            if !is_merged(self.crew, id)? {
                units.push(unit::find(&self.crew.repository, &id.to_string())?);
            }
        }
        Ok(units)
    }

    /// Judged against what the forge has, and not by what the run believes that it changed.
    fn unapproved_ci(&self) -> Result<Vec<String>> {
        let (crew, head) = (self.crew, &self.tips()?.head);
        let mut trusted = Vec::from_iter(self.progress.pushed().cloned());
        for blocker in self.unmerged_blockers()? {
            let Some(tip) = self.forge.fetch(&blocker.branch)? else {
                bail!(parked(format!(
                    "it builds on {}, which the forge does not have",
                    blocker.id
                )));
            };
            trusted.push(crew.fork(head, &tip)?);
        }
        let base = crew.fork(head, &crew.trunk_tip()?)?;
        let own = self.forge.about.ci_file.as_deref();
        let mut paths = ci::unapproved(&crew.repository, head, (&base, &trusted), own)?;
        for step in
            self.progress.steps.iter().filter(|it| it.answer.as_ref().is_some_and(|it| it.yes))
        {
            if let Some(StepVerdict::Asked { about: QuestionTopic::Protected, question }) =
                step.verdict()
            {
                let since = history::changed(&crew.repository, &step.start.commit, head)?;
                paths.retain(|path| since.contains(path) || !names(question, path));
            }
        }
        Ok(paths)
    }

    /// Gives the forge's tip, if it has the branch.
    fn take_in(&self) -> Result<Option<Commit>> {
        let (repository, branch) = (&self.crew.repository, &self.job.subject.branch);
        let Some(theirs) = self.forge.fetch(branch)? else { return Ok(None) };
        let (known, ours) = (self.progress.pushed(), self.job.cut(self.crew)?);
        let is_rewritten =
            known.map(|known| repository.contains(&theirs, known)).transpose()? == Some(false);
        if known == Some(&theirs)
            || ours == theirs
            || !is_rewritten && repository.contains(&ours, &theirs)?
        {
            return Ok(Some(theirs));
        }
        let (name, has_unit) = (self.forge.tracking(branch), self.holds_unit(&theirs)?);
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
        let merged = history::merge(
            repository,
            &ours,
            &theirs,
            &format!("Merge what was pushed to {branch}"),
        )?;
        let Some(merged) = merged else { bail!(stuck("has commits that conflict with the work")) };
        let guarded = guarded_paths(&self.crew.project, self.crew.policy());
        match workspace::land(repository, branch, &merged, &guarded)? {
            waiting @ Landing::Parked(_) => bail!(parked(waiting.to_string())),
            _ => Ok(Some(theirs)),
        }
    }

    /// A branch of the same name on the forge may be someone else's.
    fn holds_unit(&self, commit: &Commit) -> Result<bool> {
        let Some(id) = &self.job.subject.unit else { return Ok(true) };
        Ok(self.crew.repository.read(commit, &id.file(RECORD))?.is_some())
    }

    /// Moves the branch anywhere, and says whether git did. It will not if it is checked out.
    fn rewrite(&self, to: &Commit) -> Result<bool> {
        let branch: &Branch = &self.job.subject.branch;
        let moved = self.crew.repository.git(["branch", "--force", branch.as_str(), to.as_str()]);
        Ok(moved.attempt()?.code == Some(0))
    }
}

fn parked(reason: String) -> Halt {
    Halt(Stop::Parked { reason })
}

/// A yes covers only the paths that its question listed.
fn names(question: &str, path: &str) -> bool {
    [", ", ". See ", " and more. "].iter().any(|end| question.contains(&format!(" {path}{end}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_yes_covers_no_path_that_its_question_left_out() {
        let question = "May this change to protected paths land? It changes .github/CODEOWNERS, \
            api/Jenkinsfile. See `git diff a b`.";
        let paths = [".github/CODEOWNERS", "api/Jenkinsfile", ".github", "Jenkinsfile"];
        assert_eq!(paths.map(|path| names(question, path)), [true, true, false, false]);
    }
}
