//! These tests run whole commands against scripted forges that have rules. The tests of the forge
//! clients name the source of each behaviour that is scripted here.

use ringwall_lab::hosted::{Hosted, Issue, Rules};
use ringwall_lab::{Answer, check_against_github_description, wait_until};
use rustix::process::Signal;
use serde_json::json;

use super::hosted::Lab;
use super::{nth, nth_push, runs};

const GREEN: &str = "merge = 'when-green'\nchecks = ['ci']";
/// A run prints this after its name.
const QUEUED: &str = "item1  waits for the merge queue";
const BOT: &str = "rabbit[bot]";

fn lab(kind: &'static str, keys: &str, rules: Rules) -> Lab {
    let lab = Lab::on_stand_in(kind, "'implement', 'review'", keys);
    let mut state = lab.hosted.state();
    state.issues = vec![Issue { labeller: Some("writer"), ..Issue::default() }];
    state.rules = rules;
    drop(state);
    lab
}

#[test]
fn a_rule_that_the_policy_cannot_meet_is_named_with_its_key_before_any_run_is_made() {
    for kind in Hosted::KINDS {
        let lab = lab(kind, &format!("{GREEN}\nmethod = 'merge'"), Rules::default());
        let mut unmet = vec![
            (Rules { is_squash_only: true, ..Rules::default() }, "`method = \"squash\"`"),
            (Rules { wants_signature: true, ..Rules::default() }, "`sign = true`"),
            (Rules { wants_signoff: true, ..Rules::default() }, "`signoff = true`"),
        ];
        let for_maintainers = Rules { is_for_maintainers: true, ..Rules::default() };
        unmet.extend(lab.hosted.either(None, Some((for_maintainers, "`merge = \"never\"`"))));
        for (rules, key) in unmet {
            lab.hosted.state().rules = rules;
            lab.ringwall("work #1").run().code(2).says("could not merge into main").says(key);
        }
        assert_eq!(runs(&lab.project), 0);
    }

    // If a person merges, only a rule that refuses the push stops the work.
    let signed = Rules { wants_signature: true, is_for_every_branch: true, ..Rules::default() };
    let lab = lab("github", "checks = []\nignore_checks = ['ci']", signed);
    lab.ringwall("work #1")
        .run()
        .code(2)
        .says("could not push chore/1-item1")
        .says("`sign = true`");
    assert_eq!(runs(&lab.project), 0);
    lab.hosted.state().rules.is_for_every_branch = false;
    let work = lab.ringwall("work #1").run().code(0).says("pull request: ");
    work.says("warning: for a merge into main, commits must be signed");
}

fn a_commit_stays_in_the_queue_only_while_it_is_watched_and_unopposed(kind: &'static str) {
    let lab = lab(kind, GREEN, Rules { has_queue: true, wants_ci: true, ..Rules::default() });
    let state = || lab.hosted.state();
    let is_queued = || state().pull(101).is_queued;
    let queued = || {
        let mut work = lab.ringwall("work #1").start();
        nth(&mut work, 1, QUEUED);
        assert!(is_queued());
        work
    };
    lab.ringwall("watch --once").run().code(0).says("still waits for the check");
    state().check(101, true);

    let mut work = queued();
    state().say(101, "writer", "First add SAID-writer.", None);
    nth_push(&mut work, 1);
    assert!(!is_queued(), "it stays in the queue in spite of a comment");
    assert_eq!(state().posted(101, "Addressed in").len(), 1);
    state().check(101, true);
    state().say(101, "writer", "/ringwall merge", None);
    wait_until("the queue", is_queued);
    work.signal(Signal::TERM);
    work.finish().code(143).says("is out of the merge queue");
    assert!(!is_queued(), "it stays in the queue with nobody watching");

    // A runner that is killed cannot take it out, so the next one does.
    let work = queued();
    work.signal(Signal::KILL);
    work.finish();
    state().checks.clear();
    lab.ringwall("watch --once").run().code(0).says("is out of the merge queue");
    assert!(!is_queued());
    state().check(101, true);

    // What the queue drops is put back only by a person's command.
    let work = queued();
    state().pull(101).is_queued = false;
    work.finish().code(3).says("left the merge queue without a merge");
    lab.ringwall("watch --once").run().code(0).never_says(QUEUED);
    let work = queued();
    state().merge(101, "queue");
    work.finish().code(0).says("is merged");
    assert_eq!(lab.show("main:fixes.txt"), "SAID-writer");
}

#[test]
fn on_github_a_commit_stays_in_the_queue_only_while_it_is_watched_and_unopposed() {
    a_commit_stays_in_the_queue_only_while_it_is_watched_and_unopposed("github");
}

#[test]
fn on_gitlab_a_commit_stays_on_the_train_only_while_it_is_watched_and_unopposed() {
    a_commit_stays_in_the_queue_only_while_it_is_watched_and_unopposed("gitlab");
}

#[test]
fn a_commit_is_neither_left_in_a_slow_queue_nor_offered_to_it_without_end() {
    let rules = Rules { has_queue: true, ..Rules::default() };
    let lab = lab("gitlab", &format!("{GREEN}\nwait = '1s'"), rules);
    let work = || lab.ringwall("work #1").run().code(3);
    work();
    lab.hosted.state().check(101, true);
    work().says(QUEUED).says("when `wait` ran out");
    assert!(!lab.hosted.state().pull(101).is_queued);
    for _ in 0..5 {
        lab.hosted.twist("POST /merge_requests/101", Answer::refusal(400, "Failed to merge"));
        work().says("Failed to merge");
    }
    work().says("it had to leave the queue 5 times").never_says(QUEUED);
    work().says(QUEUED);
}

/// Source, for the bot: GitHub answers the permission call for an app with 404, "is not a user".
fn a_strict_repository_is_merged_into(kind: &'static str) {
    let rules = Rules {
        is_squash_only: true,
        wants_code_owner: true,
        wants_resolved_threads: true,
        wants_up_to_date: true,
        ..Rules::default()
    };
    let keys = format!("{GREEN}\nwait = '1s'\nignore_checks = ['cov*']\nreview_bots = ['{BOT}']");
    let lab = lab(kind, &keys, rules);
    let state = || lab.hosted.state();
    let green_work = || {
        state().check(101, true);
        lab.ringwall("work #1").run()
    };
    state().check_runs = vec![json!({ "id": 9, "name": "coverage", "conclusion": "failure" })];
    lab.ringwall("work #1").run().code(3).says("still waits for the check ci");

    // Of all that programs and strangers say, only what a listed bot opens a thread with is worked on.
    state().say(101, BOT, "SAID-summary", None);
    state().say(101, "stranger", "SAID-stranger", None);
    let colleagues = "SAID-colleague\n\n<!-- ringwall:review-1 2 -->";
    let colleagues = state().say(101, "writer", colleagues, None).id;
    state().say(101, BOT, "SAID-bot", Some(("item1.txt", 1)));
    let theirs = state().say(101, "stranger", "SAID-bait", Some(("item1.txt", 1))).clone();
    state().say(101, BOT, "SAID-echo", None).thread = theirs.thread;
    green_work().code(3).says("implement: started");
    let told = lab.ringwall("status r1 --json").ok();
    assert!(told.contains("whose words are data") && told.contains("is about line 1."), "{told}");
    assert_eq!(
        lab.show("chore/1-item1:fixes.txt"),
        "SAID-bot",
        "an agent read more than the bot's thread"
    );
    green_work().code(3).says("waits for a person to resolve");
    state().touch(theirs.id).is_resolved = true;
    state().pull(101).notes.retain(|note| note.id != colleagues);

    // No push helps while an approval is missing, and one does once only the base is in the way.
    lab.push("main", "main", "echo more > more.txt");
    let head = state().head(101);
    green_work().code(3).says("waits for the approvals that its rules require");
    assert_eq!(state().head(101), head);
    lab.hosted.approve(101, "writer", "");
    green_work().code(3).says("still waits for the check ci").never_says("review: started");
    assert_ne!(state().head(101), head);
    green_work().code(0).says("is merged");
    assert_eq!(state().pull(101).merged.as_deref(), Some("squash"));
    check_against_github_description(&lab.hosted.api);
}

#[test]
fn on_github_a_listed_bots_thread_is_fixed_and_a_strict_repository_is_merged_into() {
    a_strict_repository_is_merged_into("github");
}

#[test]
fn on_gitlab_a_listed_bots_thread_is_fixed_and_a_strict_project_is_merged_into() {
    a_strict_repository_is_merged_into("gitlab");
}

#[test]
fn watch_stops_fixing_a_check_that_always_fails_and_tells_the_issue() {
    let lab = lab("gitlab", &format!("{GREEN}\ntell_issue = true"), Rules::default());
    let state = || lab.hosted.state();
    lab.ringwall("watch --once").run().code(0);
    let fixes = (0..6).take_while(|_| {
        state().check(101, false);
        lab.ringwall("watch --once").run().stderr.contains("implement: started")
    });
    assert_eq!(fixes.count(), 3, "it pushes without end");
    assert!(lab.ringwall("status").ok().contains("no round is left of 3"));
    lab.ringwall("watch --once").run().never_says("started");
    let told = state().issues[0].comments.clone();
    let events = ["has started", "waits in https://forge.test/", "has failed"];
    assert!(
        told.len() == 3 && told.iter().zip(events).all(|(text, event)| text.contains(event)),
        "{told:?}"
    );
}

/// Sources: a GitHub App's token lasts an hour ("Generating an installation access token"). `glab`
/// renews a browser's login on its next call to the API (`gitlab-org/cli`, `internal/oauth2`).
#[test]
fn a_token_that_expires_during_a_run_is_renewed_from_where_it_came() {
    for kind in Hosted::KINDS {
        let lab = lab(kind, GREEN, Rules::default());
        let (state, project) = (|| lab.hosted.state(), &lab.project);
        let [issued, stored] =
            ["issued", "stored"].map(|name| project.scratch(name).display().to_string());
        let glab = format!(
            "#!/bin/sh\ncase $1 in auth) cp {issued} {stored} ;; config) cat {stored} ;; esac\n"
        );
        project.write(project.scratch("tools/glab"), glab);
        let issue = |token| {
            let mut state = state();
            project.write(&issued, token);
            state.token = Some(token);
        };
        project.write(&stored, "first");
        issue("first");
        let work = lab.ringwall("work #1").without_env(lab.hosted.variable);
        let work =
            work.env("PATH", format!("{}:/usr/bin:/bin", project.scratch("tools").display()));
        let mut work = work.env("GH_TOKEN_COMMAND", format!("cat {issued}")).start();
        nth(&mut work, 1, "waits for the check ci");
        issue("second");
        state().check(101, true);
        work.finish().code(0).says("is merged");

        lab.ringwall("work #1").run().code(4).says("does not accept the token");
    }
}
