//! With `tell_issue`, an issue gets a comment when its work starts, waits or fails. More people may
//! read the issue than the run, so a comment quotes nothing from the run but its pull request.

use anyhow::Result;
use ringwall_work::pipeline::Progress;
use ringwall_work::store::Stop;
use ringwall_work::unit::{self, SOURCE};

use super::pull::{ForgeCalls, RunView};
use crate::tracker::{IssueKey, comment_once};

/// Tells the run's issue of `stop`, or without one, of the start. A failure to do so is only a
/// warning.
pub(super) async fn tell(calls: ForgeCalls<'_>, stop: Option<&Stop>) -> Result<()> {
    if !calls.access.context.policy().forge.tell_issue {
        return Ok(());
    }
    let Some((event, text)) = notice(&calls.log.progress(), stop) else { return Ok(()) };
    match calls.make_even_if_halted(move |run| post(run, &event, &text)).await {
        Err(error) => calls.log.warn(format!("the issue was not told: {error:#}")),
        told => told,
    }
}

/// Returns a name for what has happened, which is told only once, and the text that tells it.
fn notice(progress: &Progress, stop: Option<&Stop>) -> Option<(String, String)> {
    let run = progress.id;
    let status = format!("On the machine that runs it, `ringwall status {run}` says more.");
    let is_asking = progress.questions().next().is_some();
    Some(match (stop, progress.pull()) {
        (None, _) if progress.steps.is_empty() => {
            ("started".into(), format!("Ringwall has started work on this, as run {run}."))
        }
        (Some(Stop::Failed { cause, .. }), _) => {
            (format!("failed-{cause:?}"), format!("Ringwall's work on this has failed. {status}"))
        }
        (Some(Stop::Parked { .. } | Stop::Done), Some((number, url)))
            if !is_asking && !progress.is_pull_over() =>
        {
            (format!("pull-{number}"), format!("Ringwall's work on this waits in {url}"))
        }
        (Some(Stop::Parked { .. }), _) => (
            format!("waits-{}", progress.steps.len()),
            format!("Ringwall's work on this waits for a person. {status}"),
        ),
        _ => return None,
    })
}

fn post(run: RunView, event: &str, text: &str) -> Result<()> {
    let subject = &run.job.subject;
    let Some(id) = subject.unit.as_ref().filter(|_| subject.is_whole_pipeline()) else {
        return Ok(());
    };
    let unit = unit::find(&run.context.repository, &id.to_string())?;
    let mark = format!("{}-{}-{event}", id.number(), run.progress.id);
    match unit.record.field(SOURCE).and_then(|source| IssueKey::of_source(run.forge, source)) {
        Some(IssueKey::Own(number)) => run.forge.comment_on_issue(number, &mark, text),
        Some(key @ (IssueKey::Jira(_) | IssueKey::Linear(_))) => comment_once(&key, &mark, text),
        _ => Ok(()),
    }
}
