//! These tests run against a real Gitea.

mod merging;
mod teams;

use ringwall_lab::{Gitea, Program, Project};
use serde_json::{Value, json};

use super::{nth, nth_push, ringwall, runs, set_policy, text};

struct Lab {
    project: Project,
    gitea: Gitea,
    token: String,
}

impl Lab {
    /// The forge is found from the remote alone.
    fn new(steps: &str, policy: &str) -> Lab {
        Lab::of(Project::new(), steps, policy)
    }

    fn of(project: Project, steps: &str, policy: &str) -> Lab {
        project.write("notes.txt", "one\n");
        set_policy(&project, steps, policy);
        let gitea = Gitea::start(|remote| project.git(["push", remote, "main"]));
        project.git(["remote", "add", "origin", &format!("{}/bot/app.git", gitea.url)]);
        let token = gitea.token(&["write:repository", "write:issue", "read:user"]);
        Lab { project, gitea, token }
    }

    fn ringwall(&self, line: &str) -> Program {
        ringwall(&self.project, line).env("GITEA_TOKEN", &self.token)
    }

    fn label(&self, name: &str) -> Value {
        self.gitea.call("bot", "POST labels", json!({ "name": name, "color": "#000000" }))["id"]
            .take()
    }

    /// Pushes a commit of `writer`'s on top of the forge's branch `from`.
    fn push(&self, from: &str, to: &str, script: &str) -> String {
        let remote = self.gitea.remote("writer");
        let folder = self.project.scratch(to.replace('/', "-"));
        self.project.git(["clone", "--quiet", "--branch", from, &remote, folder.to_str().unwrap()]);
        let push = format!(
            "{script}; git add .; git commit -qm Change; git push -q origin HEAD:refs/heads/{to}"
        );
        self.project.sh(&format!("{push}; git rev-parse HEAD")).dir(folder).ok().trim().to_owned()
    }

    fn check(&self, commit: &str, state: &str) {
        let status = json!({ "context": "ci", "state": state, "description": "SAID-ci" });
        self.gitea.call("writer", &format!("POST statuses/{commit}"), status);
    }

    fn pull(&self, number: u32) -> Value {
        self.gitea.get(&format!("pulls/{number}"))
    }

    fn head(&self, number: u32) -> String {
        text(&self.pull(number)["head"]["sha"]).to_owned()
    }

    fn line_comments(&self, pull: u32) -> Vec<Value> {
        let reviews = self.gitea.list(&format!("pulls/{pull}/reviews"));
        let of = |review: &Value| {
            self.gitea.get(&format!("pulls/{pull}/reviews/{}/comments", review["id"]))
        };
        reviews.iter().flat_map(|review| of(review).as_array().unwrap().clone()).collect()
    }
}

#[test]
fn three_issues_end_merged_in_order_and_only_as_reviewed_green_and_resolved() {
    let forge = "[forge]\nmerge = 'when-green'\nchecks = ['ci']\nvalidate = 'test -f base.txt'";
    let lab = Lab::of(Project::on_stand_in(), "'implement', 'review'", forge);
    let (gitea, waits) = (&lab.gitea, "waits for the check ci");
    for issue in [
        json!({ "title": "Greet", "body": "Unlike #3.<!-- HIDDEN -->\n\n## Blocked by\n\n- #2" }),
        json!({ "title": "Base", "body": "{{ 7*7 }} $(id)", "labels": [lab.label("Kind/Bug")] }),
        json!({ "title": "--Count {{", "body": "" }),
    ] {
        gitea.call("writer", "POST issues", issue);
    }
    gitea.call(
        "writer",
        "POST issues/3/dependencies",
        json!({ "owner": "bot", "repo": "app", "index": 1 }),
    );
    let mut work = lab.ringwall("work #1..3").start();

    // Pull request 4 is the blocker's. Its failed CI check goes back to the implementer.
    nth(&mut work, 1, waits);
    let (pull, red) = (lab.pull(4), lab.head(4));
    assert_eq!([text(&pull["title"]), text(&pull["head"]["ref"])], ["fix: base", "fix/2-base"]);
    let body = text(&pull["body"]);
    assert!(
        body.starts_with("Closes #2\n") && body.contains("| 1 implement | passed | nothing |"),
        "{body}"
    );
    assert!(
        !body.contains("@writer") && !body.contains("#99") && !body.contains("\n/merge"),
        "{body}"
    );
    gitea.call("writer", "PATCH issues/1", json!({ "body": "LATER\n\n## Blocked by\n\n- #2" }));
    lab.check(&red, "failure");
    nth(&mut work, 2, waits);
    assert!(lab.head(4) != red && lab.pull(4)["merged"] == false);

    // A writer's comment is addressed and a stranger's is not. The merge waits until it is
    // resolved, and the writer approves.
    for (user, body) in [("stranger", "SAID-stranger"), ("writer", "SAID-writer")] {
        let comments = json!([{ "path": "fixes.txt", "new_position": 1, "body": body }]);
        gitea.call(
            user,
            "POST pulls/4/reviews",
            json!({ "event": "COMMENT", "comments": comments }),
        );
    }
    nth_push(&mut work, 3);
    let comments = lab.line_comments(4);
    let answers =
        comments.iter().filter(|comment| text(&comment["body"]).starts_with("Addressed in "));
    assert_eq!(answers.map(|answer| text(&answer["path"])).collect::<Vec<_>>(), ["fixes.txt"]);
    let reviewed = lab.head(4);
    lab.check(&reviewed, "success");
    nth(&mut work, 1, "waits for a person to resolve");
    assert_eq!(lab.pull(4)["merged"], false);
    for body in ["SAID-stranger", "SAID-writer"] {
        assert_eq!(lab.pull(4)["merged"], false);
        gitea.resolve(&comments.iter().find(|comment| comment["body"] == body).unwrap()["id"]);
    }
    nth(&mut work, 1, "waits for writer to approve");
    gitea.call("writer", "POST pulls/4/reviews", json!({ "event": "APPROVED" }));

    // Pull request 5 gets a commit after its review, so it is not merged, and 6 is stacked on it.
    nth_push(&mut work, 4);
    assert_eq!((lab.pull(4)["merged"].clone(), lab.head(4)), (json!(true), reviewed));
    let late = lab.push("feat/1-greet", "feat/1-greet", "echo late > late.txt");
    lab.check(&late, "success");
    nth(&mut work, 1, "/pulls/6");
    lab.check(&lab.head(6), "success");
    work.finish()
        .code(3)
        .says("was pushed after the review")
        .says("which is not merged")
        .never_says(&lab.token);
    assert_eq!(lab.pull(5)["merged"], false);
    assert_eq!(lab.pull(6)["base"]["ref"], "feat/1-greet");

    let mut work = lab.ringwall("work #1..3").start();
    nth(&mut work, 1, waits);
    lab.check(&lab.head(5), "success");
    let again =
        work.finish().code(0).says("no longer reads as the spec").never_says("implement: started");
    assert_eq!(again.stderr.matches("review: started").count(), 1, "{again}");
    assert_eq!(again.stderr.matches("validate: passed").count(), 2, "{again}");

    let git = |line: &str| lab.project.git(line.split(' '));
    let merges = git("log --first-parent --merges --reverse --format=%s origin/main");
    let numbers: Vec<_> =
        merges.lines().map(|merge| &merge.split_once("(#").unwrap().1[..1]).collect();
    assert_eq!(numbers, ["4", "5", "6"]);
    assert_eq!(git("show origin/main:fixes.txt"), "SAID-ci\nSAID-writer");
    assert_eq!(
        git("show origin/main:changes/0002-greet/spec.md"),
        "# Greet\n\nUnlike #3.\n\n## Blocked by\n\n- #2"
    );
    assert_eq!(git("show origin/main:count.txt origin/main:late.txt"), "count\nlate");
    assert_eq!(git("ls-remote --tags origin"), "");
    assert_eq!(gitea.list("pulls?state=all").len(), 3);
    ringwall_lab::wait_until("the issues to close", || gitea.list("issues?state=open").is_empty());
}

#[test]
fn a_review_is_saved_and_posted_once_and_only_writers_start_anything() {
    let lab = Lab::new("'implement', 'security', 'review'", "");
    let gitea = &lab.gitea;
    let head = lab.push("main", "notes", "echo two >> notes.txt");
    gitea.call(
        "writer",
        "POST pulls",
        json!({ "head": "notes", "base": "main", "title": "More notes" }),
    );

    // Two drafts push the first pull request onto the second page of the list.
    for branch in ["draft-a", "draft-b"] {
        lab.push("main", branch, "touch draft");
        gitea.call(
            "writer",
            "POST pulls",
            json!({ "head": branch, "base": "main", "title": "WIP: x" }),
        );
    }

    lab.project.with_stand_in(|| lab.ringwall("review 1 --no-post").run().code(1).says("HOLE"));
    for _ in 0..2 {
        lab.ringwall("review 1").run().code(1).says("It is posted").never_says("started");
    }
    let (reviews, comments) = (gitea.list("pulls/1/reviews"), lab.line_comments(1));
    let ([review], [comment]) = (&reviews[..], &comments[..]) else {
        panic!("{reviews:?} {comments:?}")
    };
    assert_eq!([text(&review["state"]), text(&review["commit_id"])], ["REQUEST_CHANGES", &head]);
    assert!(text(&comment["body"]).contains("BLOCKER-inline") && comment["position"] == 2);
    assert!(
        text(&review["body"]).contains("`notes.txt:1` **Advice, low:** beside-the-diff"),
        "{review}"
    );
    assert!(!format!("{review}{comment}").contains("HOLE"));

    // Neither the bot's own words, a quotation, a stranger nor a label that nobody made starts a run.
    let say =
        |user, body: &str| gitea.call(user, "POST issues/1/comments", json!({ "body": body }));
    say("bot", "/ringwall review\n\n<!-- ringwall:reply-review-0 -->");
    say("writer", "> /ringwall review");
    say("stranger", "/ringwall review");
    gitea.call("writer", "POST issues", json!({ "title": "Deploy" }));
    let before = runs(&lab.project);
    lab.ringwall("watch --once").run().code(0);
    assert_eq!(runs(&lab.project), before);

    // A writer's comment and label each start a run, once. The unit changes CI, so it is not
    // pushed.
    say("writer", "/ringwall review");
    gitea.call("writer", "POST issues/4/labels", json!({ "labels": [lab.label("ringwall")] }));
    lab.ringwall("watch --once")
        .run()
        .code(0)
        .says("The review is posted")
        .says(".gitea/workflows/deploy.yml");
    lab.ringwall("watch --once").run().code(0).never_says("started");
    lab.ringwall("review 1").run().code(1).never_says("started");
    assert_eq!((runs(&lab.project), gitea.list("pulls/1/reviews").len()), (before + 3, 2));
    assert_eq!(gitea.list("branches").len(), 4);

    check_address(&lab, &head);
}

/// Has the review's one thread addressed. `head` is the commit that was reviewed.
fn check_address(lab: &Lab, head: &str) {
    let gitea = &lab.gitea;
    lab.ringwall("address 1").run().code(3).says("BLOCKER-inline").says("plan: Fix. SAID-plan");
    assert_eq!(lab.head(1), head);
    lab.ringwall("address 1 --yes").run().code(0).never_says("plan-threads");
    assert_eq!(
        lab.project.git(["show", &format!("{}:fixes.txt", lab.head(1))]),
        "BLOCKER-inline\nSAID-plan"
    );
    let answers = lab
        .line_comments(1)
        .into_iter()
        .filter(|comment| text(&comment["body"]).starts_with("Addressed in"));
    assert_eq!(answers.count(), 1);
    lab.ringwall("address 1 --yes").run().code(0).says("no thread that waits");
    assert_eq!(lab.pull(1)["merged"], false);
    assert!(gitea.list("pulls/1/reviews").iter().all(|review| review["state"] != "APPROVED"));
}
