//! This module says in each thread what became of its request.

use anyhow::Result;
use ringwall_base::excerpt::clip;
use ringwall_work::pipeline::{Progress, REVIEW_THREADS};
use ringwall_work::store::Standing;

use super::RunView;
use super::proposal::may_quote;
use super::request::{ThreadRequest, text_of};
use super::threads::Conversation;
use crate::forge::markdown::inert;
use crate::forge::{Forge, Pull};

pub(super) const REPLY_KEY: &str = "reply-";

/// An answer starts with this if the request led to a commit.
pub(super) const FIXED: &str = "Addressed in ";

/// An answer that is in no thread quotes this much of what it answers.
const MAX_QUOTATION_BYTES: usize = 200;

/// Answers each thread that was sent back. The work must have been pushed.
pub(super) fn answer_all(run: RunView, pull: &Pull) -> Result<()> {
    let RunView { context, forge, progress, .. } = run;
    if progress.findings.iter().all(|finding| finding.source != REVIEW_THREADS) {
        return Ok(());
    }
    let posted = forge.posted(pull.number)?;
    for thread in Conversation::read(forge, &context.policy().forge, pull)?.threads {
        for comment in &thread.comments {
            let id = ThreadRequest::id_of(&thread, comment);
            let key = format!("{REPLY_KEY}{id}");
            let is_answered = posted.contains(&key)
                || thread.comments.iter().any(|comment| forge.key_of(comment) == Some(&key));
            if let Some(answer) = answer(forge, progress, &id).filter(|_| !is_answered) {
                let said = clip(&text_of(comment), MAX_QUOTATION_BYTES);
                let quotation = inert(&format!("{}: {said}", comment.author.login));
                forge.reply(pull.number, &thread, &key, (&quotation, &answer))?;
            }
        }
    }
    Ok(())
}

/// Words the answer to the thread whose finding is `id`. Whether anything changed is taken from
/// the commits, and not from what the implementer says.
fn answer(forge: &Forge, progress: &Progress, id: &str) -> Option<String> {
    progress.steps.iter().rev().find_map(|step| {
        let report = step.report.as_ref()?;
        let finding = report
            .findings
            .iter()
            .find(|finding| finding.id == id && finding.source == REVIEW_THREADS)?;
        let quote = |text| if may_quote(forge, step) { inert(text) } else { String::new() };
        let said = quote(&report.summary);
        let made = report.head.as_ref().filter(|head| **head != step.start.commit);
        Some(match (finding.standing, made) {
            (Standing::Declined, _) => {
                format!("Declined. {}", quote(finding.reason.as_deref().unwrap_or_default()))
            }
            (_, Some(commit)) => format!("{FIXED}{commit}. {said}"),
            (_, None) => format!("No change was made. {said}"),
        })
    })
}
