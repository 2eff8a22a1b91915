//! A run pushes its work, and takes in what others have pushed.

use anyhow::{Result, bail};
use ringwall_work::pipeline::{Halt, ProtectedPaths, RunBranch, commits};
use ringwall_work::store::{Delivery, Move, Phase, QuestionTopic, Stage, StepVerdict, Stop};

use super::rounds::Round;
use super::{ForgeCalls, RunView, ci};

/// Pushes the work, and says whether the forge has it. If it does not, the pipeline must first
/// ask a person about CI files.
pub(super) async fn push(
    calls: ForgeCalls<'_>,
    branch: RunBranch<'_>,
    protected: ProtectedPaths<'_>,
) -> Result<bool> {
    let tips = calls.log.tips()?;
    let progress = calls.log.progress();
    if progress.pushed() == Some(&tips.head) {
        return Ok(true);
    }
    let unapproved = calls.make(unapproved_ci).await?;
    if !unapproved.is_empty() {
        // The work landed when it was not meant for the forge, so nobody was asked.
        if protected.question(&progress)?.is_some() {
            return branch.move_to(tips, Move::Rebase).map(|()| false);
        }
        bail!(parked(format!(
            "it is not pushed, since nobody approved its change to {}; read that, and push it yourself",
            unapproved.join(", ")
        )));
    }
    calls
        .make(|run| {
            run.remote_branch().push(&run.progress.require_tips()?.head, run.progress.pushed())
        })
        .await?;
    calls.log.record_delivery(Delivery::Pushed { commit: tips.head }).map(|()| true)
}

/// Brings what others pushed onto the local branch, from where the pipeline takes it. That counts
/// as a round, since a program may answer each of the run's pushes with one of its own.
pub(super) async fn take_in(calls: ForgeCalls<'_>) -> Result<()> {
    let known = calls.log.progress().pushed().cloned();
    let theirs = calls.make(|run| run.remote_branch().take_in(run.progress.pushed())).await?;
    let Some(commit) = theirs else { return Ok(()) };
    let is_new = known.is_some_and(|known| known != commit);
    calls.log.record_delivery(Delivery::Pushed { commit })?;
    if is_new && let Some(stop) = Round::Update.take(calls, "others keep pushing to its branch")? {
        bail!(Halt(stop));
    }
    Ok(())
}

/// Takes in a push that came while the run waited. Unless that was a clean rebase, the review
/// has lapsed, and the run parks.
pub(super) async fn after_foreign_push(
    calls: ForgeCalls<'_>,
    branch: RunBranch<'_>,
) -> Result<Option<Stop>> {
    take_in(calls).await?;
    branch.follow()?;
    let progress = calls.log.progress();
    let has_lapsed =
        |stage: &Stage| stage.phase == Phase::Review && !progress.has_passed(&stage.name);
    let reason = format!(
        "{} was pushed after the review, so nothing is merged; `ringwall work {}` reviews it",
        calls.log.tips()?.head.short(),
        progress.id
    );
    Ok(progress.stages.iter().any(has_lapsed).then_some(Stop::Parked { reason }))
}

/// Returns the CI files that the push would change without a person's yes. They are judged
/// against what the forge has, and not by what the run believes that it changed.
fn unapproved_ci(run: RunView) -> Result<Vec<String>> {
    let RunView { context, forge, progress, .. } = run;
    let head = &progress.require_tips()?.head;
    let mut trusted = Vec::from_iter(progress.pushed().cloned());
    for blocker in run.stack().unmerged_blockers()? {
        let Some(tip) = forge.fetch(&blocker.branch)? else {
            bail!(parked(format!("it builds on {}, which the forge does not have", blocker.id)));
        };
        trusted.push(context.upstream.fork(head, &tip)?);
    }
    let base = context.upstream.base_of(head)?;
    let own = forge.about.ci_file.as_deref();
    let mut paths = ci::unapproved(&context.repository, head, (&base, &trusted), own)?;
    for step in progress.steps.iter().filter(|step| step.has_yes()) {
        if let Some(StepVerdict::Asked { about: QuestionTopic::Protected, question }) =
            step.verdict()
        {
            let since = commits::changed(&context.repository, &step.start.commit, head)?;
            paths.retain(|path| since.contains(path) || !names(question, path));
        }
    }
    Ok(paths)
}

pub(super) fn parked(reason: String) -> Halt {
    Halt(Stop::Parked { reason })
}

/// Says whether `question` lists `path`. A yes covers only the paths that its question listed.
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
