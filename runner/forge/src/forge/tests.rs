//! These tests make each call to GitHub and GitLab over HTTP, against the lab's scripted servers.

mod checks;
mod forks;
mod holds;
mod reviews;
mod rules;

use std::thread;

use ringwall_base::error::{Exit, exit_of, render};
use ringwall_base::git::Commit;
use ringwall_base::git::sample::Sample;
use ringwall_lab::hosted::Hosted;
use ringwall_lab::{Answer, Call, Gitea, check_against_github_description};
use ringwall_policy::{ForgeKind, MergeMethod};
use serde_json::json;

use super::locate::HostTrust;
use super::*;

pub(crate) const PULL: u64 = 101;

pub(crate) struct Lab {
    pub(crate) hosted: Hosted,
    pub(crate) forge: Forge,
    _sample: Sample,
}

impl Lab {
    /// Connects by the repository's old name. The pull request [`PULL`] is on the third page, and
    /// has a thread.
    fn new(kind: &'static str) -> Lab {
        let lab = Lab::empty(kind);
        let mut state = lab.hosted.state();
        for branch in ["work", "second", "third"] {
            state.open("writer", branch);
        }
        state.issues.push(Default::default());
        state.say(PULL, "writer", "First", None);
        state.say(PULL, "writer", "Why?", Some(("a.rs", 3)));
        drop(state);
        lab
    }

    pub(crate) fn empty(kind: &'static str) -> Lab {
        let hosted = Hosted::start(kind, None);
        let sample = Sample::new();
        sample.git("remote add origin .");
        let site = Site {
            kind: hosted.either(ForgeKind::GitHub, ForgeKind::GitLab),
            url: hosted.api.url.parse().unwrap(),
            repository: "acme/old".into(),
            remote: "origin".into(),
            trust: HostTrust::Named,
        };
        let token = Token::new(Hosted::TOKEN.into(), hosted.variable.into(), || None);
        let forge = Forge::with(token, site, &sample.repository, &Settings::default()).unwrap();
        Lab { hosted, forge, _sample: sample }
    }

    fn pull(&self) -> Pull {
        self.forge.require_pull(PULL).unwrap()
    }

    fn review(&self, lines: &[&str]) -> Result<()> {
        let inline =
            |body: &&str| InlineComment { path: "a.rs".into(), line: 1, body: body.to_string() };
        let inline = lines.iter().map(inline).collect();
        let new_review =
            NewReview { commit: head(), requests_changes: true, body: "Short".into(), inline };
        self.forge.review(&self.pull(), "key", &new_review, "Whole")
    }

    /// On GitHub, holds all requests and replies so far to its published description.
    fn check_exchanges(&self) {
        if self.hosted.kind == "github" {
            check_against_github_description(&self.hosted.api);
        }
    }

    fn count(&self, text: &str) -> usize {
        self.hosted.state().posted(PULL, text).len()
    }
}

fn head() -> Commit {
    Hosted::HEAD.parse().unwrap()
}

fn proposal(branch: &str) -> Proposal {
    Proposal {
        branch: branch.into(),
        base: "next".into(),
        title: "New".into(),
        body: "Text".into(),
        is_draft: false,
    }
}

fn is_refused_with(result: MergeResult, start: &str) -> bool {
    matches!(result, MergeResult::Refused(reason) if reason.starts_with(start))
}

/// Starts a real Gitea, whose `main` is the sample's head.
fn start_gitea(sample: &Sample) -> Gitea {
    let gitea = Gitea::start(|remote| sample.git(&format!("push {remote} HEAD:refs/heads/main")));
    sample.git(&format!("remote add origin {}", gitea.remote("bot")));
    gitea
}

fn connect_to_gitea(gitea: &Gitea, sample: &Sample, secret: String) -> Forge {
    let site = Site {
        kind: ForgeKind::Gitea,
        url: gitea.url.parse().unwrap(),
        repository: "bot/app".into(),
        remote: "origin".into(),
        trust: HostTrust::Named,
    };
    let token = Token::new(secret, String::new(), || None);
    Forge::with(token, site, &sample.repository, &Settings::default()).unwrap()
}

/// Opens the pull request of the branch `work`, which has just been pushed.
fn open_on_gitea(gitea: &Gitea, forge: &Forge) -> Pull {
    ringwall_lab::wait_until("the branch", || gitea.list("branches").len() == 2);
    forge.open(&Proposal { base: "main".into(), ..proposal("work") }).unwrap()
}

fn on_both(test: impl Fn(Lab) + Sync) {
    thread::scope(|scope| Hosted::KINDS.map(|kind| scope.spawn(|| test(Lab::new(kind)))).len());
}

/// A write is given as its request on GitHub and on GitLab, the call that makes it, and a function
/// that counts how often it took effect.
type Write = ([&'static str; 2], fn(&Lab) -> Result<()>, fn(&Lab) -> usize);

const WRITES: [Write; 7] = [
    (
        ["POST /1/comments", "POST /1/notes"],
        |lab| lab.forge.comment_on_issue(1, "key", "Hello"),
        |lab| lab.hosted.state().issues[0].comments.len(),
    ),
    (
        ["POST /pulls", "POST /merge_requests"],
        |lab| lab.forge.open(&proposal("feat/new")).map(|pull| assert_eq!(pull.number, 104)),
        |lab| lab.hosted.state().pulls.len() - 3,
    ),
    (
        ["PATCH /101", "PUT /101"],
        |lab| lab.forge.update(&lab.pull(), &proposal("work")),
        |lab| usize::from(lab.pull().base == "next"),
    ),
    (
        ["POST /comments", "POST /notes"],
        |lab| lab.forge.comment(PULL, "key", "Hello"),
        |lab| lab.count("Hello"),
    ),
    (["POST /reviews", "POST /notes"], |lab| lab.review(&[]), |lab| lab.count("")),
    (
        ["POST /2/replies", "POST /2/notes"],
        |lab| lab.forge.reply(PULL, &lab.forge.threads(PULL)?[0], "key", ("Why?", "Because")),
        |lab| lab.forge.threads(PULL).unwrap()[0].comments.len() - 1,
    ),
    (
        ["PUT /merge", "PUT /merge"],
        |lab| match lab.forge.merge(PULL, &head(), MergeMethod::Squash, || Ok(true))? {
            MergeResult::Done => Ok(()),
            other => Err(Failure::system(format!("{other:?}")).into()),
        },
        |lab| usize::from(lab.hosted.state().pull(PULL).merged.as_deref() == Some("squash")),
    ),
];

/// Runs `test` for each write on both forges. The tests mostly sleep, so they all run at once.
fn on_each_write(test: impl Fn(Lab, &str, Write) + Sync) {
    let one = |write: Write| {
        on_both(|lab| {
            let request = lab.hosted.either(write.0[0], write.0[1]);
            test(lab, request, write);
        })
    };
    thread::scope(|scope| WRITES.map(|write| scope.spawn(move || one(write))).len());
}

#[test]
fn each_write_is_sent_again_after_a_rate_limit_and_never_after_it_took_place() {
    on_each_write(|lab, request, (_, write, times)| {
        lab.hosted.twist(request, Answer::refusal(429, "Slow down").with("retry-after", 1));
        lab.hosted.twist(request, Answer::refusal(502, "Bad Gateway"));
        lab.hosted.twist(request, Answer::Lost);
        write(&lab).unwrap();
        let calls = lab.hosted.api.calls().len();
        write(&lab).unwrap();
        assert_eq!((times(&lab), lab.hosted.has_twists()), (1, false), "{request}");
        let is_read = |call: &Call| call.method == "GET" || call.path.ends_with("graphql");
        assert!(lab.hosted.api.calls()[calls..].iter().all(is_read), "{request}");
        assert!(lab.hosted.elsewhere.calls().is_empty());
        lab.check_exchanges();
    });
}

#[test]
fn each_refusal_of_each_write_is_reported_with_its_cause_and_without_the_token() {
    on_each_write(|lab, request, (_, write, times)| {
        for status in [401, 403, 404, 422] {
            lab.hosted.twist(request, Answer::refusal(status, "No, s3cret"));
            let error = write(&lab).unwrap_err();
            let said = render(&error);
            assert!(said.contains(&format!("{status} No, [token]")), "{request}: {said}");
            let names_token = said.contains(lab.hosted.variable);
            assert_eq!(names_token, status < 404 && request != "PUT /merge", "{request}: {said}");
            // A person can change a base that the forge will not let Ringwall change.
            let is_for_person = status == 422 && request.ends_with("/101");
            let exit = if is_for_person { Exit::DECIDE } else { Exit::SYSTEM };
            assert_eq!((exit_of(&error), times(&lab)), (exit, 0), "{request}");
        }
        write(&lab).unwrap();
        assert_eq!(times(&lab), 1, "{request}");
    });
}

#[test]
fn a_review_that_is_refused_on_its_lines_is_posted_whole() {
    on_both(|lab| {
        let (request, status) =
            lab.hosted.either(("POST /reviews", 422), ("POST /discussions", 400));
        lab.hosted.twist(request, Answer::refusal(status, "Line could not be resolved"));
        lab.review(&["One"]).unwrap();
        assert_eq!([lab.count(""), lab.count("Whole")], [1, 1]);
    });
}

#[test]
fn on_gitlab_no_finding_is_lost_to_a_half_posted_review_or_to_a_copied_mark() {
    let lab = Lab::new("gitlab");
    let line = Some(("a.rs", 1));
    // An earlier try posted `Zero` first, so the remaining findings have new numbers.
    lab.hosted.state().say(PULL, "bot", &mark::sealed("Zero", "key.1", PULL), line);
    lab.hosted.state().say(PULL, "stranger", &mark::sealed("Two", "key.2", PULL), line);
    lab.hosted.state().say(PULL, "stranger", &mark::sealed("Short", "key", PULL), None);
    lab.hosted.twist("POST /discussions", Answer::Lost);
    lab.review(&["One", "Two"]).unwrap();
    assert_eq!(["One", "Two", "Short"].map(|text| lab.count(text)), [1, 1, 1]);
}

#[test]
fn on_gitlab_a_review_waits_for_the_diff_of_a_new_merge_request() {
    let lab = Lab::new("gitlab");
    let pull = lab.pull();
    let inline = InlineComment { path: "a.rs".into(), line: 1, body: "One".into() };
    lab.hosted.twist("GET /101", Answer::json(200, json!({ "diff_refs": null })));
    let new_review = NewReview {
        commit: head(),
        requests_changes: false,
        body: "Short".into(),
        inline: vec![inline],
    };
    lab.forge.review(&pull, "key", &new_review, "Whole").unwrap();
    assert_eq!(["One", "Short", "Whole"].map(|text| lab.count(text)), [1, 1, 0]);
}

#[test]
fn on_gitlab_an_internal_thread_is_open_and_has_no_words() {
    let lab = Lab::new("gitlab");
    lab.hosted.state().say(PULL, "writer", "Secret", Some(("a.rs", 9))).is_internal = true;
    let threads = lab.forge.threads(PULL).unwrap();
    let read: Vec<_> =
        threads.iter().map(|thread| (&*thread.comments[0].body, thread.is_resolved)).collect();
    assert_eq!(read, [("Why?", false), ("", false)]);
}

#[test]
fn every_page_of_pull_requests_threads_and_checks_is_read() {
    on_both(|lab| {
        let Lab { hosted, forge, .. } = &lab;
        hosted.state().say(PULL, "stranger", "Done", Some(("b.rs", 7))).is_resolved = true;
        hosted.state().say(PULL, "writer", "No", None).review = Some("CHANGES_REQUESTED");
        hosted.state().check(PULL, false);
        hosted.twist("GET ", Answer::Lost);
        let numbers: Vec<_> = forge.open_pulls().unwrap().iter().map(|pull| pull.number).collect();
        assert_eq!(numbers, [103, 102, 101]);

        let threads = forge.threads(PULL).unwrap();
        let read: Vec<_> =
            threads.iter().map(|thread| (thread.place.line, thread.is_resolved)).collect();
        assert_eq!(read, [(Some(3), false), (Some(7), true)]);
        let writes =
            threads.iter().map(|thread| forge.is_writer(&thread.comments[0].author).unwrap());
        assert_eq!(writes.collect::<Vec<_>>(), [true, false]);
        assert_eq!(forge.reviews(PULL).unwrap()[0].verdict, ReviewVerdict::ChangesRequested);

        for is_fine_grained in [false, true] {
            hosted.state().is_fine_grained = is_fine_grained;
            let checks = forge.checks(&lab.pull()).unwrap();
            assert_eq!(
                [checks[0].state, checks[1].state],
                [CheckState::Skipped, CheckState::Failed]
            );
            assert_eq!(forge.log(&checks[1]).unwrap().unwrap(), "SAID-log");
        }
        assert!(hosted.elsewhere.calls().iter().all(|call| call.authorization.is_none()));
        lab.check_exchanges();
    });
}

#[test]
fn an_item_that_starts_a_new_page_is_read_although_the_page_before_is_unchanged() {
    on_both(|lab| {
        let Lab { hosted, forge, .. } = &lab;
        hosted.state().has_full_pages = true;
        hosted.state().pull(PULL).notes.clear();
        let mut written = 0;
        for count in [99, 100, 101, 200, 201] {
            for _ in written..count {
                hosted.state().say(PULL, "writer", "More", None);
            }
            written = count;
            assert_eq!(forge.comments(PULL).unwrap().len(), count, "a comment was missed");
        }
        // Pages that cannot hide a new item are still asked for by ETag, which costs nothing of the
        // rate limit.
        let before = hosted.api.calls().len();
        assert_eq!(forge.comments(PULL).unwrap().len(), written);
        assert!(hosted.api.calls()[before..].iter().all(|call| call.if_none_match.is_some()));
    });
}

#[test]
fn a_merge_that_was_held_up_is_sent_again_only_if_it_is_still_wanted() {
    on_both(|lab| {
        let limit = Answer::refusal(429, "Slow down").with("retry-after", 1);
        for delay in [limit, Answer::refusal(502, "Bad Gateway")] {
            lab.hosted.twist("PUT /merge", delay);
            let is_wanted = || Ok(lab.hosted.has_twists());
            lab.forge.merge(PULL, &head(), MergeMethod::Merge, is_wanted).unwrap();
            assert_eq!((lab.pull().state, lab.hosted.has_twists()), (PullState::Open, false));
        }

        // What `is_wanted` read before it had to wait is out of date.
        let looks = std::cell::Cell::new(0);
        let is_wanted = || {
            looks.set(looks.get() + 1);
            if looks.get() == 1 {
                lab.hosted.twist("GET ", Answer::refusal(429, "").with("retry-after", 1));
            }
            lab.forge.comments(PULL).map(|_| looks.get() == 1)
        };
        lab.forge.merge(PULL, &head(), MergeMethod::Merge, is_wanted).unwrap();
        assert_eq!(lab.pull().state, PullState::Open);

        lab.forge.merge(PULL, &head(), MergeMethod::Merge, || Ok(true)).unwrap();
        assert_eq!(lab.pull().state, PullState::Merged);
    });
}

#[test]
fn a_strangers_pull_request_from_the_branch_is_not_taken_over() {
    on_both(|lab| {
        assert_eq!(lab.forge.open(&proposal("work")).unwrap().number, PULL);
        lab.hosted.state().pull(PULL).author = "stranger";
        assert_eq!(exit_of(&lab.forge.open(&proposal("work")).unwrap_err()), Exit::DECIDE);
    });
}

#[test]
fn only_the_given_commit_is_merged_and_only_a_passing_refusal_is_waited_out() {
    on_both(|lab| {
        let merge =
            |commit| lab.forge.merge(PULL, &commit, MergeMethod::Rebase, || Ok(true)).unwrap();
        assert!(is_refused_with(merge("b".repeat(40).parse().unwrap()), "409"));
        lab.hosted.twist("PUT /merge", Answer::refusal(405, "Needs an approval"));
        assert!(is_refused_with(merge(head()), "405 Needs an approval"));
        lab.hosted.twist("PUT /merge", Answer::refusal(405, "Try again"));
        let is_wanted = || Ok(lab.hosted.has_twists());
        let result = lab.forge.merge(PULL, &head(), MergeMethod::Rebase, is_wanted);
        assert_eq!(result.unwrap(), MergeResult::Withheld);
        assert_eq!(lab.pull().state, PullState::Open);

        lab.hosted
            .twist("PUT /merge", Answer::refusal(405, "Base was modified. Try the merge again"));
        lab.hosted.twist("PUT /merge", Answer::json(200, json!({})));
        assert_eq!(merge(head()), MergeResult::Done);
        let method = lab.hosted.state().pull(PULL).merged.clone();
        assert_eq!(method.unwrap(), lab.hosted.either("rebase", "merge"));
    });
}

#[test]
fn a_real_gitea_gives_the_latest_push_and_merges_only_the_given_commit() {
    let sample = Sample::new();
    let gitea = start_gitea(&sample);
    let push = |text| {
        let commit = sample.commit(&[("a", text)]);
        sample.git("push origin HEAD:refs/heads/work");
        commit
    };
    let reviewed = push("one");
    let forge = connect_to_gitea(&gitea, &sample, gitea.token(&["all"]));
    let outdated = open_on_gitea(&gitea, &forge);
    let pull = outdated.number;
    let late = push("two");
    let fetch = || forge.fetch_pull(&forge.require_pull(pull).unwrap()).unwrap();
    assert_eq!(fetch(), late);
    assert_eq!(forge.fetch_pull(&outdated).unwrap(), late);
    ringwall_lab::wait_until("Gitea's check", || !forge.require_pull(pull).unwrap().is_checking);
    let merge = |commit| forge.merge(pull, commit, MergeMethod::Merge, || Ok(true)).unwrap();
    assert!(is_refused_with(merge(&reviewed), "409"));
    assert_eq!(merge(&late), MergeResult::Done);
    push("after the merge");
    assert_eq!(fetch(), late);
}

#[test]
fn git_gets_a_new_token_when_a_real_gitea_refuses_the_old_one() {
    let sample = Sample::new();
    let gitea = start_gitea(&sample);
    sample.git(&format!("remote set-url origin {}/bot/app.git", gitea.url));
    let forge = connect_to_gitea(&gitea, &sample, gitea.token(&["all"]));
    let push_with = |newer: Option<String>| {
        let token = Token::new("0".repeat(40), String::new(), move || newer.clone());
        let remote = GitRemote::new(&sample.repository, "origin", &forge.site, &token);
        remote.try_push(&sample.repository.head().unwrap())
    };
    assert!(render(&push_with(None).unwrap_err()).contains("Authentication failed"));
    push_with(Some(gitea.token(&["write:repository"]))).unwrap();
}

#[test]
fn a_token_is_tried_without_making_anything() {
    on_both(|lab| {
        let Lab { hosted, forge, .. } = &lab;
        hosted.state().is_read_only = true;
        let said = render(&forge.require(TokenUse::Post).unwrap_err());
        assert!(said.contains("bot may not write") && said.contains("` scope"), "{said}");

        hosted.state().is_read_only = false;
        hosted.state().is_fine_grained = true;
        forge.require(TokenUse::Push).unwrap();
        assert_eq!(forge.require(TokenUse::Merge).is_ok(), hosted.either(false, true));
        hosted.state().is_fine_grained = false;
        forge.require(TokenUse::Merge).unwrap();
        assert_eq!(hosted.state().pulls.len(), 3);
        assert_eq!(lab.count(""), 0);
        assert_eq!(forge.remote.repository.branches().unwrap().len(), 1);
    });
}
