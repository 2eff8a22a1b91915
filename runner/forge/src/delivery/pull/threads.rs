//! This module tells which of the things that were said on a pull request ask for work, and which
//! stand in the way of a merge.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use ringwall_policy::Forge as Settings;

use super::answers::{FIXED, REPLY_KEY};
use super::request::{ThreadRequest, asks};
use crate::forge::{Comment, Forge, Hold, Pull, ReviewVerdict, Thread, ThreadKind, without_mark};

/// This is all that is still open on a pull request. A request for changes, a review's summary and
/// an ordinary comment each count as a thread.
pub(in crate::delivery) struct Conversation<'a> {
    forge: &'a Forge,
    review_bots: &'a [String],
    pull: &'a Pull,
    pub(super) threads: Vec<Thread>,
}

impl<'a> Conversation<'a> {
    pub(super) fn empty(forge: &'a Forge, settings: &'a Settings, pull: &'a Pull) -> Self {
        Conversation { forge, review_bots: &settings.review_bots, pull, threads: Vec::new() }
    }

    pub(in crate::delivery) fn read(
        forge: &'a Forge,
        settings: &'a Settings,
        pull: &'a Pull,
    ) -> Result<Self> {
        let mut threads = forge.threads(pull.number)?;
        let mut comments = forge.comments(pull.number)?;
        // GitLab lists a thread that is on no line among the comments too.
        let unplaced = threads.iter().filter(|thread| thread.place.path.is_none());
        let in_threads: BTreeSet<_> =
            unplaced.flat_map(|thread| &thread.comments).map(|comment| comment.id).collect();
        comments.retain(|comment| !in_threads.contains(&comment.id));
        threads.retain(|thread| !thread.is_resolved);

        let reviews = forge.reviews(pull.number)?;
        let verdicts = reviews.iter().filter(|review| review.verdict != ReviewVerdict::Comment);
        let latest: BTreeMap<_, _> =
            verdicts.map(|review| (&review.comment.author.login, review.comment.id)).collect();
        for review in &reviews {
            let is_latest = latest.get(&review.comment.author.login) == Some(&review.comment.id);
            let kind = match review.verdict {
                ReviewVerdict::Satisfied => continue,
                ReviewVerdict::ChangesRequested if is_latest => ThreadKind::Objection,
                _ => ThreadKind::Summary,
            };
            threads.push(Thread::single(kind, review.comment.clone()));
        }
        threads.extend(comments.into_iter().map(|one| Thread::single(ThreadKind::Comment, one)));
        Ok(Conversation { threads, ..Conversation::empty(forge, settings, pull) })
    }

    /// Returns the threads that a person must resolve before a merge.
    pub(super) fn unresolved(&self) -> impl Iterator<Item = &Thread> {
        self.threads.iter().filter(|thread| thread.id().is_some() && !self.is_settled(thread))
    }

    /// Returns the threads that are open although nothing is left to do in them.
    pub(super) fn settled(&self) -> impl Iterator<Item = &Thread> {
        self.threads.iter().filter(|thread| thread.id().is_some() && self.is_settled(thread))
    }

    pub(super) fn unlisted_bots(&self) -> Vec<String> {
        let openers = self.unresolved().map(|thread| &thread.comments[0].author);
        let bots = openers.filter(|opener| {
            opener.is_bot() && !self.is_listed(&opener.login) && !self.forge.is_me(opener)
        });
        bots.map(|bot| bot.login.clone()).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Returns the people whose request for changes stands.
    pub(super) fn objectors(&self) -> Vec<String> {
        let objections = self.threads.iter().filter(|thread| thread.kind == ThreadKind::Objection);
        objections.map(|thread| thread.comments[0].author.login.clone()).collect()
    }

    /// Returns the holds. A listed bot places none, since it could never lift it.
    pub(super) fn holds(&self) -> Result<Vec<Hold>> {
        let mut holds = self.forge.holds(self.pull)?;
        holds.retain(|hold| !self.is_listed(&hold.login));
        Ok(holds)
    }

    /// Returns the new requests that may be acted on without asking anyone. They hold the comments
    /// of writers, what a listed bot opened a thread with, and nothing else.
    pub(super) fn requests(&self, is_known: impl Fn(&str) -> bool) -> Result<Vec<ThreadRequest>> {
        let mut requests = Vec::new();
        for thread in self.asking(&is_known)? {
            let mut trusted = Vec::new();
            for comment in &thread.comments {
                if self.is_trusted(thread, comment)? {
                    trusted.push(comment.clone());
                }
            }
            if trusted.last().is_some_and(|last| !self.is_own(last)) {
                let request = self.request(&Thread { comments: trusted, ..thread.clone() });
                requests.extend(request.filter(|request| !is_known(&request.id)));
            }
        }
        Ok(requests)
    }

    /// Returns a request for each thread that Ringwall has not answered since its last comment.
    pub(in crate::delivery) fn unanswered(&self) -> Result<Vec<ThreadRequest>> {
        let posted = self.forge.posted(self.pull.number)?;
        let is_answered = |id: &str| posted.contains(&format!("{REPLY_KEY}{id}"));
        let mut requests = Vec::new();
        for thread in self.asking(&is_answered)? {
            // What the author says on their own pull request is meant for its reviewers.
            let opener = &thread.comments[0].author;
            let is_aside =
                is_plain(thread) && *opener == self.pull.author && !self.forge.is_me(opener);
            let request = self.request(thread).filter(|request| !is_answered(&request.id));
            let Some(mut request) = request else { continue };
            if is_aside || thread.comments.last().is_some_and(|last| self.is_reply(last)) {
                continue;
            }
            for comment in &thread.comments {
                request.has_strangers |= !self.is_trusted(thread, comment)?;
            }
            requests.push(request);
        }
        Ok(requests)
    }

    /// Returns the threads that may ask for something. A summary or an ordinary comment does only
    /// if someone who may be a writer said it, and has not given their go-ahead since.
    fn asking(&self, is_known: &dyn Fn(&str) -> bool) -> Result<Vec<&Thread>> {
        let (mut plain, mut threads): (Vec<_>, Vec<_>) =
            self.threads.iter().partition(|thread| is_plain(thread));
        plain.retain(|thread| {
            let only = &thread.comments[0];
            asks(only)
                && !self.is_by_program(only)
                && !is_known(&ThreadRequest::id_of(thread, only))
        });
        let holds = if plain.is_empty() { Vec::new() } else { self.holds()? };
        plain.retain(|thread| holds.iter().any(|hold| hold.rests_on(thread)));
        threads.append(&mut plain);
        Ok(threads)
    }

    fn request(&self, thread: &Thread) -> Option<ThreadRequest> {
        ThreadRequest::of(thread, |comment| !self.is_own(comment) && self.is_by_program(comment))
    }

    /// Says whether a thread has only Ringwall's own advice, or a listed bot's finding whose fix
    /// has the last word. No thread is settled once a person has written in it.
    fn is_settled(&self, thread: &Thread) -> bool {
        let mut others = thread.comments.iter().filter(|comment| !self.is_own(comment)).peekable();
        let is_fixed = |last: &Comment| self.is_reply(last) && last.body.starts_with(FIXED);
        others.peek().is_none()
            || others.all(|comment| self.is_listed(&comment.author.login))
                && thread.comments.last().is_some_and(is_fixed)
    }

    /// Anyone can make a bot say something by answering it, so only its opening comment counts.
    fn is_trusted(&self, thread: &Thread, comment: &Comment) -> Result<bool> {
        Ok(match self.is_listed(&comment.author.login) {
            _ if self.is_own(comment) => true,
            true => *comment == thread.comments[0],
            false if is_plain(thread) => self.forge.write_access(&comment.author)? == Some(true),
            false => self.forge.is_writer(&comment.author)?,
        })
    }

    fn is_own(&self, comment: &Comment) -> bool {
        self.forge.key_of(comment).is_some()
    }

    fn is_reply(&self, comment: &Comment) -> bool {
        self.forge.key_of(comment).is_some_and(|key| key.starts_with(REPLY_KEY))
    }

    fn is_listed(&self, login: &str) -> bool {
        self.review_bots.iter().any(|bot| bot.trim_start_matches('@').eq_ignore_ascii_case(login))
    }

    /// A colleague's Ringwall posts in their name, so its mark counts whoever has it.
    fn is_by_program(&self, comment: &Comment) -> bool {
        let Comment { author, body, .. } = comment;
        author.is_bot() || self.is_listed(&author.login) || without_mark(body) != body
    }
}

fn is_plain(thread: &Thread) -> bool {
    matches!(thread.kind, ThreadKind::Summary | ThreadKind::Comment)
}
