//! Review threads: which ask for work, which hold a merge, and the answer to each.

use std::collections::BTreeMap;

use anyhow::Result;
use ringwall_base::excerpt::clip;

use super::Case;
use crate::forge::markdown::inert;
use crate::forge::{Comment, Forge, MERGE_COMMAND, ReviewVerdict, Thread, without_mark};
use crate::store::{Finding, Standing};
use crate::tracker::visible;

/// The source of the findings that come from threads.
pub(in crate::pipeline) const SOURCE: &str = "threads";

const REPLY_KEY: &str = "reply-";

/// A long discussion. The end of a longer one is left out of the prompt.
const MAX_THREAD_BYTES: usize = 16_000;

/// What a thread asks for. Its id changes with each new comment.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Request {
    pub id: String,
    pub path: Option<String>,
    pub line: Option<u32>,
    /// Each comment, after its author's name.
    pub text: String,
    /// Someone without write access wrote in it.
    pub has_strangers: bool,
    /// What the planner would do about it.
    pub step: Option<String>,
}

/// The threads that are not resolved. A standing request for changes counts as one.
pub(super) fn open(forge: &Forge, pull: u64) -> Result<Vec<Thread>> {
    let mut threads = forge.threads(pull)?;
    threads.retain(|thread| !thread.is_resolved);
    let reviews =
        forge.reviews(pull)?.into_iter().filter(|it| it.verdict != ReviewVerdict::Comment);
    let latest: BTreeMap<_, _> = reviews.map(|it| (it.comment.author.login.clone(), it)).collect();
    let objections =
        latest.into_values().filter(|it| it.verdict == ReviewVerdict::ChangesRequested);
    threads.extend(objections.map(|review| Thread {
        id: None,
        path: None,
        line: None,
        is_resolved: false,
        comments: vec![review.comment],
    }));
    Ok(threads)
}

/// Ringwall's own advice holds nothing up, until a person joins in. Only a person resolves.
pub(super) fn holds_merge(forge: &Forge, thread: &Thread) -> bool {
    thread.id.is_some() && thread.comments.iter().any(|comment| forge.key_of(comment).is_none())
}

/// Whose request for changes this is, if it is one.
pub(super) fn objector(thread: &Thread) -> Option<String> {
    thread.id.is_none().then(|| thread.comments[0].author.login.clone())
}

/// What may be acted on with nobody asked: the words of people with write access, and no others.
pub(super) fn from_writers(forge: &Forge, threads: &[Thread]) -> Result<Vec<Request>> {
    let mut requests = Vec::new();
    for thread in threads {
        let mut trusted = Vec::new();
        for comment in &thread.comments {
            if is_trusted(forge, comment)? {
                trusted.push(comment.clone());
            }
        }
        if trusted.last().is_some_and(|last| forge.key_of(last).is_none()) {
            requests.extend(Request::of(&Thread { comments: trusted, ..thread.clone() }));
        }
    }
    Ok(requests)
}

/// Every open thread that Ringwall has not answered since it was last added to.
pub(super) fn unanswered(forge: &Forge, pull: u64) -> Result<Vec<Request>> {
    let (threads, posted) = (open(forge, pull)?, forge.posted(pull)?);
    let is_reply =
        |comment: &Comment| forge.key_of(comment).is_some_and(|key| key.starts_with(REPLY_KEY));
    let mut requests = Vec::new();
    for thread in threads.iter().filter(|thread| !thread.comments.last().is_some_and(is_reply)) {
        let is_new = |it: &Request| !posted.contains(&format!("{REPLY_KEY}{}", it.id));
        let Some(mut request) = Request::of(thread).filter(is_new) else { continue };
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

impl Request {
    fn of(thread: &Thread) -> Option<Request> {
        let words = |comment: &Comment| visible(without_mark(&comment.body)).trim().to_owned();
        let asks = |last: &&Comment| !words(last).is_empty() && !last.is_command(MERGE_COMMAND);
        let last = thread.comments.last().filter(asks)?;
        let told: Vec<_> = thread
            .comments
            .iter()
            .map(|it| format!("{}: {}", it.author.login, words(it)))
            .collect();
        let text = clip(&told.join("\n\n"), MAX_THREAD_BYTES);
        Some(Request {
            id: id_of(thread, last),
            path: thread.path.clone(),
            line: thread.line,
            text,
            has_strangers: false,
            step: None,
        })
    }

    /// Its id, and its file and line if it has them.
    pub fn heading(&self) -> String {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        let place = self.path.as_ref().map(|path| format!(", at {path}{line}"));
        format!("{}{}", self.id, place.unwrap_or_default())
    }

    pub(super) fn finding(self) -> Finding {
        let Request { id, path, line, text, step, .. } = self;
        let step = step.map(|step| format!("\n\nThe plan that the user accepted: {step}"));
        let summary = text + &step.unwrap_or_default();
        Finding { id, path, line, summary, blocking: true, ..Finding::default() }
    }
}

impl Case<'_> {
    /// Says in each thread that was sent back what became of it. The work must be pushed by now.
    pub(super) fn answer_threads(&self, pull: u64) -> Result<()> {
        if self.progress.findings.iter().all(|finding| finding.source != SOURCE) {
            return Ok(());
        }
        for thread in open(self.forge, pull)? {
            for id in thread.comments.iter().map(|comment| id_of(&thread, comment)) {
                let key = format!("{REPLY_KEY}{id}");
                let is_answered =
                    thread.comments.iter().any(|it| self.forge.key_of(it) == Some(&key));
                if let Some(answer) = self.answer(&id).filter(|_| !is_answered) {
                    self.forge.reply(pull, &thread, &key, &answer)?;
                }
            }
        }
        Ok(())
    }

    /// Whether anything changed is the runner's word, and not the implementer's.
    fn answer(&self, id: &str) -> Option<String> {
        self.progress.steps.iter().rev().find_map(|step| {
            let report = step.report.as_ref()?;
            let finding = report.findings.iter().find(|it| it.id == id && it.source == SOURCE)?;
            let quote = |words| if self.may_quote(step) { inert(words) } else { String::new() };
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
}

fn id_of(thread: &Thread, comment: &Comment) -> String {
    format!("{}-{}", if thread.id.is_some() { "comment" } else { "review" }, comment.id)
}
