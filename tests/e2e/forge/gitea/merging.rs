//! These tests check merges and `watch` when the forge, a person or a crash gets in the way.

use std::time::Instant;

use ringwall_lab::wait_until;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::Lab;
use crate::forge::{nth, runs, text};

#[test]
fn watch_is_killed_twice_and_still_squashes_an_issue_once_into_another_base() {
    let forge = "[forge]\nmerge = 'when-green'\nmethod = 'squash'\nbase = 'release'";
    let lab = Lab::new("'implement', 'review'", forge);
    let (gitea, git) = (&lab.gitea, |line: &str| lab.project.git(line.split(' ')));
    let (main, start) = (git("rev-parse main"), lab.push("main", "release", "touch .drone.yml"));
    let labels = [lab.label("ringwall")];
    for (user, issue) in [
        ("writer", json!({ "title": "Whole", "body": "## Tasks\n- #2\n- #3", "labels": labels })),
        ("writer", json!({ "title": "Part", "labels": labels })),
        ("stranger", json!({ "title": "Theirs", "body": "/ringwall review" })),
    ] {
        gitea.call(user, "POST issues", issue);
    }
    let watch = || lab.ringwall("watch --interval 1s").start();
    let kill_after = |words: &str| {
        let mut watch = watch();
        nth(&mut watch, 1, words);
        watch.signal(Signal::KILL);
        watch.finish()
    };
    let first = kill_after("review: started").says("child #3 is left alone");
    if !first.stderr.contains("pull request: ") {
        kill_after("pull request: ").never_says("implement: started");
    }

    // The repository defines CI, so a commit with no CI check does not count as passed.
    lab.ringwall("watch --once").run().code(0).never_says("started");
    assert_eq!(lab.pull(4)["merged"], false);
    lab.check(&lab.head(4), "success");
    let mut last = watch();
    nth(&mut last, 1, "checks that have yet to report");
    lab.ringwall("watch --once").run().code(1).says("another `ringwall watch`");
    nth(&mut last, 1, "is merged");
    last.signal(Signal::TERM);
    last.finish().code(143).never_says("started");

    assert_eq!(git("log --format=%P -1 origin/release"), start);
    assert_eq!(git("log --format=%s -1 origin/release"), "feat: part (#4)");
    assert_eq!(gitea.get("branches/main")["commit"]["id"], main);
    assert_eq!([gitea.list("pulls?state=all").len(), gitea.list("pulls/4/reviews").len()], [1, 1]);

    // With its branch gone and its issue open again, only the reference branch knows of the unit.
    git("branch -D feat/2-part");
    gitea.call("writer", "PATCH issues/2", json!({ "state": "open" }));
    gitea.call("writer", "PATCH issues/1", json!({ "state": "closed" }));
    lab.ringwall("watch --once").run().code(0).never_says("is now");
    assert_eq!(runs(&lab.project), 1);

    // A stranger's issue gets past a writer's label, as far as its blocker, until it is edited.
    gitea.call("writer", "POST issues", json!({ "title": "Blocker" }));
    gitea.call("stranger", "PATCH issues/3", json!({ "body": "## Blocked by\n#5" }));
    let updated = || gitea.get("issues/3")["updated_at"].take();
    wait_until("a label and its issue to get the same time", || {
        gitea.call("writer", "DELETE issues/3/labels", Value::Null);
        gitea.call("writer", "POST issues/3/labels", json!({ "labels": labels }));
        gitea.list("issues/3/timeline").pop().unwrap()["created_at"] == updated()
    });
    lab.ringwall("watch --once").run().code(0).says("#3 is blocked by #5");
    let labelled = updated();
    wait_until("a later edit", || {
        gitea.call(
            "stranger",
            "PATCH issues/3",
            json!({ "body": format!("{:?}", Instant::now()) }),
        );
        updated() != labelled
    });
    lab.ringwall("watch --once").run().code(0).says("#3 is left alone").never_says("is now");
}

#[test]
fn the_tokens_owner_and_a_writer_each_hold_a_merge_until_they_lift_it_themselves() {
    let forge = "[forge]\nmerge = 'when-green'\nchecks = ['ci']\nwait = '1s'";
    let lab = Lab::new("'implement', 'review'", forge);
    let gitea = &lab.gitea;
    let say = |user, body| gitea.call(user, "POST issues/2/comments", json!({ "body": body }));
    let review = |event, body| {
        gitea.call("writer", "POST pulls/2/reviews", json!({ "event": event, "body": body }))
    };
    gitea.call("writer", "POST issues", json!({ "title": "Greet" }));
    let opened = lab.project.with_stand_in(|| lab.ringwall("work #1").run());
    opened.code(3).says("still waits for the check ci");
    lab.check(&lab.head(2), "success");

    say("bot", "Do not merge this yet.");
    review("COMMENT", "I doubt the approach.");
    say("stranger", "Nor do I like it.");
    lab.project.with_stand_in(|| lab.ringwall("work #1").run().code(3));
    let answers = gitea.get("issues/2/comments").to_string();
    assert_eq!(
        ["> bot: Do not", "> writer: I doubt", "> stranger"].map(|start| answers.contains(start)),
        [true, true, false]
    );
    let status = lab.ringwall("status").ok();
    let holders = "bot to comment `/ringwall merge`, and for writer to approve or comment";
    assert!(status.contains(holders) && status.contains("`ringwall work r1` goes on"), "{status}");

    review("APPROVED", "I see it now.");
    say("writer", "/ringwall merge");
    lab.ringwall("work r1").run().code(3).says("waits for bot to").never_says("for writer");
    assert_eq!(lab.pull(2)["merged"], false);
    say("bot", "/ringwall merge");
    lab.ringwall("work r1").run().code(0).says("is merged").never_says("started");
}

#[test]
fn a_commit_that_is_pushed_after_the_review_is_merged_only_once_it_is_reviewed_too() {
    let lab = Lab::new("'implement', 'review'", "[forge]\nmerge = 'when-green'\nchecks = ['ci']");
    lab.gitea.call("writer", "POST issues", json!({ "title": "Greet" }));
    let mut work = lab.ringwall("work #1").start();
    nth(&mut work, 1, "waits for the check ci");
    let late = lab.push("feat/1-greet", "feat/1-greet", "echo late > late.txt");
    lab.check(&late, "success");
    work.finish().code(3).says("was pushed after the review");
    assert_eq!(lab.pull(2)["merged"], false);

    let mut work = lab.ringwall("work #1").start();
    nth(&mut work, 1, "waits for the check ci");
    lab.check(&lab.head(2), "success");
    work.finish().code(0).says("review: started").says("is merged");
    assert_eq!(lab.project.git(["show", "origin/main:late.txt"]), "late");
}

#[test]
fn a_refused_merge_parks_and_a_rebase_on_the_forge_keeps_the_review() {
    let forge = "[forge]\nmerge = 'when-green'\nmethod = 'rebase'\nchecks = []\nwait = '1s'";
    let lab = Lab::new("'implement', 'review'", forge);
    let (gitea, git) = (&lab.gitea, |line: &str| lab.project.git(line.split(' ')));
    gitea.call("writer", "POST issues", json!({ "title": "Deploy" }));
    let rule = json!({ "rule_name": "main", "enable_push": true, "required_approvals": 1 });
    gitea.call("bot", "POST branch_protections", rule);
    for (scopes, refusal) in [
        (["read:repository", "write:issue", "read:user"], "write:repository]"),
        (["write:repository", "read:issue", "read:user"], "write:issue]"),
    ] {
        let work = lab.ringwall("work #1").env("GITEA_TOKEN", gitea.token(&scopes)).run();
        work.code(4).says("bot may not write to bot/app").says(refusal);
    }
    assert_eq!(runs(&lab.project), 0);

    // The work changes CI, so it is pushed only after a yes.
    lab.ringwall("work #1").run().code(3).says(".gitea/workflows/deploy.yml");
    assert_eq!(gitea.list("branches").len(), 1);
    lab.ringwall("inbox yes r1").run();
    lab.ringwall("work #1").run().code(3).says("waits for the approvals");
    let rule = json!({ "required_approvals": 0, "protected_file_patterns": "deploy.txt" });
    gitea.call("bot", "PATCH branch_protections/main", rule);
    lab.ringwall("work #1").run().code(3).says("the forge will not merge").says("protected files");
    let rule = json!({ "required_approvals": 1, "protected_file_patterns": "" });
    gitea.call("bot", "PATCH branch_protections/main", rule);

    let (reviewed, base) = (lab.head(2), lab.push("main", "main", "echo more > more.txt"));
    gitea.call("writer", "POST pulls/2/update?style=rebase", Value::Null);
    wait_until("the rebase", || lab.head(2) != reviewed);
    gitea.call("writer", "POST pulls/2/reviews", json!({ "event": "APPROVED" }));
    lab.ringwall("work #1").run().code(0).says("is merged").never_says("review: started");
    assert_eq!(git("rev-list --merges origin/main"), "");
    git(&format!("merge-base --is-ancestor {base} origin/main"));
    assert_eq!(git("show origin/main:deploy.txt"), "deploy");
    assert_eq!(text(&lab.pull(2)["state"]), "closed");
}
