//! These tests cover what forges do with reviews, threads and updates, beyond storing them.

use ringwall_base::error::{Exit, exit_of};
use ringwall_base::git::sample::Sample;

use super::{Lab, PULL, connect_to_gitea, on_both, proposal, start_gitea};
use crate::forge::{FileVersion, NewReview, Proposal, ReviewVerdict};

/// Source: GitHub's "About pull request reviews": a request for changes stands until its author
/// approves or it is dismissed, by `pulls/dismiss-review` in the REST description.
#[test]
fn on_github_a_later_review_dismisses_ringwalls_own_request_for_changes_and_nobody_elses() {
    let lab = Lab::new("github");
    for author in ["writer", "bot"] {
        lab.hosted.state().say(PULL, author, "By hand", None).review = Some("CHANGES_REQUESTED");
    }
    lab.review(&[]).unwrap();
    let standing = || {
        let reviews = lab.forge.reviews(PULL).unwrap();
        reviews.iter().filter(|review| review.verdict == ReviewVerdict::ChangesRequested).count()
    };
    lab.forge.lift_own_objections(&lab.pull(), "key").unwrap();
    assert_eq!(standing(), 3);
    lab.forge.lift_own_objections(&lab.pull(), "later").unwrap();
    assert_eq!(standing(), 2);
    assert_eq!(lab.hosted.state().pull(PULL).notes.last().unwrap().review, Some("DISMISSED"));
    lab.check_exchanges();
}

#[test]
fn on_gitea_ringwall_lifts_its_request_for_changes_and_leaves_its_owners_draft_review_alone() {
    let sample = Sample::new();
    let gitea = start_gitea(&sample);
    let commit = sample.commit(&[("a", "one\ntwo\n")]);
    sample.git("push origin HEAD:refs/heads/work");
    ringwall_lab::wait_until("the branch", || gitea.list("branches").len() == 2);
    gitea.call(
        "writer",
        "POST pulls",
        serde_json::json!({ "head": "work", "base": "main", "title": "A" }),
    );
    let forge = connect_to_gitea(&gitea, &sample, gitea.token(&["all"]));
    let pull = forge.require_pull(1).unwrap();
    let review = |key, requests_changes| {
        let body = "Short".into();
        let review =
            NewReview { commit: commit.clone(), requests_changes, body, inline: Vec::new() };
        forge.review(&pull, key, &review, "Whole").unwrap();
    };
    let first_verdict = || forge.reviews(1).unwrap()[0].verdict;
    review("first", true);
    review("second", false);
    assert_eq!(first_verdict(), ReviewVerdict::ChangesRequested);
    forge.lift_own_objections(&pull, "second").unwrap();
    assert_eq!(first_verdict(), ReviewVerdict::Satisfied);

    let comments =
        serde_json::json!([{ "path": "a", "new_position": 2, "body": "Half a thought" }]);
    gitea.call(
        "bot",
        "POST pulls/1/reviews",
        serde_json::json!({ "body": "x", "comments": comments }),
    );
    review("third", false);
    assert!(forge.comments(1).unwrap().last().unwrap().body.starts_with("Whole"));
    assert_eq!(gitea.list("pulls/1/reviews").last().unwrap()["state"], "PENDING");
}

/// Source: GitHub's own 422, "User can only have one pending review per pull request", which it also
/// gives for a reply. Its docs do not have this; reports of it do.
#[test]
fn on_github_a_review_and_a_reply_become_comments_while_the_owner_has_a_review_pending() {
    let lab = Lab::new("github");
    lab.hosted.state().say(PULL, "bot", "Half a thought", None).review = Some("PENDING");
    let thread = &lab.forge.threads(PULL).unwrap()[0];
    for _ in 0..2 {
        lab.review(&["One"]).unwrap();
        lab.forge.reply(PULL, thread, "reply", ("writer: Why?", "Because")).unwrap();
    }
    assert_eq!(["Whole", "> writer: Why?\n\nBecause", ""].map(|text| lab.count(text)), [1, 1, 3]);
    lab.check_exchanges();
}

/// Sources: `start_line`, `side` and `diff_hunk` in GitHub's `pull-request-review-comment`, and
/// `line_range` and `old_line` in GitLab's `doc/api/discussions.md`.
#[test]
fn a_thread_has_all_of_its_lines_and_their_side() {
    on_both(|lab| {
        lab.hosted.state().say(PULL, "writer", "Keep", Some(("a.rs", 9))).removed_from = Some(4);
        let place = lab.forge.threads(PULL).unwrap().remove(1).place;
        assert_eq!(
            (place.start_line, place.line, place.version),
            (Some(4), Some(9), FileVersion::BeforeChange)
        );
        assert_eq!(place.hunk.is_some(), lab.hosted.either(true, false));
        lab.check_exchanges();
    });
}

/// Source: GitHub's own 422, "Cannot change the base branch because the pull request is part of a
/// stack", which it gives even if the base is the same. Its docs do not have this; reports of it do.
#[test]
fn on_github_a_stacked_pull_request_is_updated_without_its_base() {
    let lab = Lab::new("github");
    let pull = lab.forge.open(&proposal("new")).unwrap();
    lab.hosted.state().pull(pull.number).is_stacked = true;
    lab.forge.update(&pull, &Proposal { body: "Later".into(), ..proposal("new") }).unwrap();
    assert!(lab.hosted.state().pull(pull.number).body.starts_with("Later"));
    let moved = lab.forge.update(&pull, &Proposal { base: "main".into(), ..proposal("new") });
    assert_eq!(exit_of(&moved.unwrap_err()), Exit::DECIDE);
}

/// Sources: `draft` in GitHub's `pulls/create`, and the title's prefix in GitLab's "Draft merge
/// requests".
#[test]
fn a_pull_request_opens_as_a_draft_only_if_it_is_asked_to() {
    on_both(|lab| {
        for (branch, is_draft) in [("ready", false), ("draft", true)] {
            let pull = lab.forge.open(&Proposal { is_draft, ..proposal(branch) }).unwrap();
            assert_eq!(pull.is_draft, is_draft);
        }
    });
}
