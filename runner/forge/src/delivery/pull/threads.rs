//! This module tells which review threads ask for work and which hold a merge, and answers them.

use std::collections::BTreeMap;

use anyhow::Result;
use ringwall_base::excerpt::clip;
use ringwall_work::pipeline::{Progress, REVIEW_THREADS};
use ringwall_work::store::{Finding, Standing};

use super::proposal::may_quote;
use crate::forge::markdown::inert;
use crate::forge::{Comment, Forge, MERGE_COMMAND, ReviewVerdict, Thread, without_mark};
use crate::tracker::visible;

const REPLY_KEY: &str = "reply-";

/// This is enough for a long discussion. The end of a longer one is left out of the prompt.
const MAX_THREAD_BYTES: usize = 16_000;

/// What a review thread asks for. Its id changes with each new comment.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct ThreadRequest {
    pub id: String,
    pub path: Option<String>,
    pub line: Option<u32>,
    /// The text of each comment, after its author's name.
    pub text: String,
    /// Someone without write access wrote in the thread.
    pub has_strangers: bool,
    /// What the planner would do about the request.
    pub step: Option<String>,
}

/// Returns the threads that are not resolved. A standing request for changes counts as one.
pub(super) fn open(forge: &Forge, pull: u64) -> Result<Vec<Thread>> {
    let mut threads = forge.threads(pull)?;
    threads.retain(|thread| !thread.is_resolved);
    let reviews =
        forge.reviews(pull)?.into_iter().filter(|review| review.verdict != ReviewVerdict::Comment);
    let latest: BTreeMap<_, _> =
        reviews.map(|review| (review.comment.author.login.clone(), review)).collect();
    let objections =
        latest.into_values().filter(|review| review.verdict == ReviewVerdict::ChangesRequested);
    threads.extend(objections.map(|review| Thread {
        id: None,
        path: None,
        line: None,
        is_resolved: false,
        comments: vec![review.comment],
    }));
    Ok(threads)
}

/// Says whether an open thread holds the merge. Ringwall's own advice does not, until a person
/// joins in. Only a person resolves a thread.
pub(super) fn holds_merge(forge: &Forge, thread: &Thread) -> bool {
    thread.id.is_some() && thread.comments.iter().any(|comment| forge.key_of(comment).is_none())
}

/// Returns the author of the thread, if the thread is a request for changes.
pub(super) fn objector(thread: &Thread) -> Option<String> {
    thread.id.is_none().then(|| thread.comments[0].author.login.clone())
}

/// Returns the requests that may be acted on without asking anyone. They hold the comments of
/// writers, and of nobody else.
pub(super) fn from_writers(forge: &Forge, threads: &[Thread]) -> Result<Vec<ThreadRequest>> {
    let mut requests = Vec::new();
    for thread in threads {
        let mut trusted = Vec::new();
        for comment in &thread.comments {
            if is_trusted(forge, comment)? {
                trusted.push(comment.clone());
            }
        }
        if trusted.last().is_some_and(|last| forge.key_of(last).is_none()) {
            requests.extend(ThreadRequest::of(&Thread { comments: trusted, ..thread.clone() }));
        }
    }
    Ok(requests)
}

/// Returns a request for each open thread that Ringwall has not answered since its last comment.
pub(in crate::delivery) fn unanswered(forge: &Forge, pull: u64) -> Result<Vec<ThreadRequest>> {
    let threads = open(forge, pull)?;
    let posted = forge.posted(pull)?;
    let is_reply =
        |comment: &Comment| forge.key_of(comment).is_some_and(|key| key.starts_with(REPLY_KEY));
    let mut requests = Vec::new();
    for thread in threads.iter().filter(|thread| !thread.comments.last().is_some_and(is_reply)) {
        let is_new =
            |request: &ThreadRequest| !posted.contains(&format!("{REPLY_KEY}{}", request.id));
        let Some(mut request) = ThreadRequest::of(thread).filter(is_new) else { continue };
        for comment in &thread.comments {
            request.has_strangers |= !is_trusted(forge, comment)?;
        }
        requests.push(request);
    }
    Ok(requests)
}

fn is_trusted(forge: &Forge, comment: &Comment) -> Result<bool> {
    Ok(forge.key_of(comment).is_some() || forge.is_writer(&comment.author)?)
}

impl ThreadRequest {
    fn of(thread: &Thread) -> Option<ThreadRequest> {
        let text_of = |comment: &Comment| visible(without_mark(&comment.body)).trim().to_owned();
        let asks = |last: &&Comment| !text_of(last).is_empty() && !last.is_command(MERGE_COMMAND);
        let last = thread.comments.last().filter(asks)?;
        let told: Vec<_> = thread
            .comments
            .iter()
            .map(|comment| format!("{}: {}", comment.author.login, text_of(comment)))
            .collect();
        let text = clip(&told.join("\n\n"), MAX_THREAD_BYTES);
        Some(ThreadRequest {
            id: id_of(thread, last),
            path: thread.path.clone(),
            line: thread.line,
            text,
            has_strangers: false,
            step: None,
        })
    }

    /// Returns the request's id, with its file and line if it has them.
    pub fn heading(&self) -> String {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        let place = self.path.as_ref().map(|path| format!(", at {path}{line}"));
        format!("{}{}", self.id, place.unwrap_or_default())
    }

    pub(in crate::delivery) fn finding(self) -> Finding {
        let ThreadRequest { id, path, line, text, step, .. } = self;
        let step = step.map(|step| format!("\n\nThe plan that the user accepted: {step}"));
        let summary = text + &step.unwrap_or_default();
        Finding { id, path, line, summary, blocking: true, ..Finding::default() }
    }
}

/// Says in each thread that was sent back what became of it. The work must have been pushed.
pub(super) fn answer_all(forge: &Forge, progress: &Progress, pull: u64) -> Result<()> {
    if progress.findings.iter().all(|finding| finding.source != REVIEW_THREADS) {
        return Ok(());
    }
    for thread in open(forge, pull)? {
        for id in thread.comments.iter().map(|comment| id_of(&thread, comment)) {
            let key = format!("{REPLY_KEY}{id}");
            let is_answered =
                thread.comments.iter().any(|comment| forge.key_of(comment) == Some(&key));
            if let Some(answer) = answer(forge, progress, &id).filter(|_| !is_answered) {
                forge.reply(pull, &thread, &key, &answer)?;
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
            (_, Some(commit)) => format!("Addressed in {commit}. {said}"),
            (_, None) => format!("No change was made. {said}"),
        })
    })
}

fn id_of(thread: &Thread, comment: &Comment) -> String {
    format!("{}-{}", if thread.id.is_some() { "comment" } else { "review" }, comment.id)
}
