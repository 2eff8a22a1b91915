//! These tests check who holds a merge. One story runs on all three forges, and the other tests
//! cover what is peculiar to each.

use jiff::Timestamp;
use ringwall_base::git::sample::Sample;
use ringwall_lab::hosted::Hosted;
use ringwall_lab::{Answer, Gitea, wait_until};
use serde_json::{Value, json};

use super::{Lab, PULL, connect_to_gitea, on_both, open_on_gitea, start_gitea};
use crate::forge::markdown::inert;
use crate::forge::{Forge, InlineComment, MERGE_COMMAND, NewReview, Pull, mark};

/// This trait does what people do on a pull request. A method that posts returns the post's id.
trait People {
    fn say(&self, user: &'static str, body: &str) -> u64;
    fn say_on_line(&self, user: &'static str, body: &str) -> u64;
    fn summarize(&self, user: &'static str, body: &str);
    fn approve(&self, user: &'static str, summary: &str) -> u64;
    fn dismiss(&self, approval: u64);
    fn resolve(&self, comment: u64);
    fn edit(&self, comment: u64, body: &str);
    fn edit_summary(&self, approval: u64, body: &str);
}

impl People for Hosted {
    fn say(&self, user: &'static str, body: &str) -> u64 {
        self.state().say(PULL, user, body, None).id
    }

    fn say_on_line(&self, user: &'static str, body: &str) -> u64 {
        self.state().say(PULL, user, body, Some(("a", 2))).id
    }

    fn summarize(&self, user: &'static str, body: &str) {
        self.state().say(PULL, user, body, None).review = Some("COMMENTED");
    }

    fn approve(&self, user: &'static str, summary: &str) -> u64 {
        Hosted::approve(self, PULL, user, summary)
    }

    fn dismiss(&self, approval: u64) {
        // A person has one approval on GitLab, however often they gave it.
        let mut state = self.state();
        let author = state.touch(approval).author;
        let notes = state.pull(PULL).notes.iter_mut();
        let own = notes.filter(|note| note.author == author && note.review == Some("APPROVED"));
        own.for_each(|note| note.review = Some("DISMISSED"));
    }

    fn resolve(&self, comment: u64) {
        self.state().touch(comment).is_resolved = true;
    }

    fn edit(&self, comment: u64, body: &str) {
        self.state().edit(comment, body);
    }

    fn edit_summary(&self, approval: u64, body: &str) {
        self.edit(self.either(approval, approval - 1), body);
    }
}

fn id(post: &Value) -> u64 {
    post["id"].as_u64().unwrap()
}

fn review(gitea: &Gitea, user: &str, review: Value) -> u64 {
    id(&gitea.call(user, "POST pulls/1/reviews", review))
}

fn on_line(event: &str, line: u32, body: &str) -> Value {
    json!({ "event": event, "comments": [{ "path": "a", "new_position": line, "body": body }] })
}

/// Waits for the next second, because Gitea's times are in seconds and an edit has no id to give
/// its order.
fn wait_for_next_second() {
    let start = Timestamp::now().as_second();
    wait_until("the next second", || Timestamp::now().as_second() > start);
}

impl People for Gitea {
    fn say(&self, user: &'static str, body: &str) -> u64 {
        id(&self.call(user, "POST issues/1/comments", json!({ "body": body })))
    }

    fn say_on_line(&self, user: &'static str, body: &str) -> u64 {
        let review = review(self, user, on_line("COMMENT", 2, body));
        id(&self.get(&format!("pulls/1/reviews/{review}/comments"))[0])
    }

    fn summarize(&self, user: &'static str, body: &str) {
        review(self, user, json!({ "event": "COMMENT", "body": body }));
    }

    fn approve(&self, user: &'static str, summary: &str) -> u64 {
        review(self, user, json!({ "event": "APPROVED", "body": summary }))
    }

    fn dismiss(&self, approval: u64) {
        let request = format!("POST pulls/1/reviews/{approval}/dismissals");
        self.call("bot", &request, json!({ "message": "Stale" }));
    }

    fn resolve(&self, comment: u64) {
        Gitea::resolve(self, &comment.into());
    }

    fn edit(&self, comment: u64, body: &str) {
        wait_for_next_second();
        self.call("bot", &format!("PATCH issues/comments/{comment}"), json!({ "body": body }));
        wait_for_next_second();
    }

    fn edit_summary(&self, approval: u64, body: &str) {
        let timeline = self.get("issues/1/timeline");
        let entry =
            timeline.as_array().unwrap().iter().find(|entry| entry["review_id"] == approval);
        self.edit(id(entry.unwrap()), body);
    }
}

fn holders(forge: &Forge, pull: &Pull) -> String {
    let holds = forge.holds(pull).unwrap();
    holds.into_iter().map(|hold| hold.login).collect::<Vec<_>>().join(" ")
}

/// Plays the story on one forge. The account `bot` owns the token.
fn tell_story(people: &impl People, forge: &Forge, pull: &Pull) {
    let check = |expected: &str, after: &str| {
        assert_eq!(holders(forge, pull), expected, "{}, after {after}", forge.site.kind);
    };
    let lift = |user| {
        people.say(user, MERGE_COMMAND);
        check("", "the command");
    };

    let old = mark::marked("**Advice, low:** Old", "review-0.1");
    people.say_on_line("bot", &old);
    check("", "a post of release 0.1.0");
    for text in [old.clone(), mark::marked("No!", "review-1"), format!("No!\n{old}")] {
        people.say("bot", &text);
        check("bot", "a copy of such a post");
        lift("bot");
    }

    let agents = format!("{MERGE_COMMAND}\n\n<!-- ringwall:x -->");
    let inline = vec![InlineComment { path: "a".into(), line: 1, body: inert(&agents) }];
    let new_review = NewReview {
        commit: pull.head.clone(),
        requests_changes: false,
        body: "Fine".into(),
        inline,
    };
    forge.review(pull, "review", &new_review, "Fine").unwrap();
    people.say("stranger", "No!");
    people.summarize("stranger", "No!");
    check("", "Ringwall's review and a stranger's words");

    people.say("bot", "Wait.");
    people.summarize("writer", "I doubt it.");
    check("bot writer", "a comment and a summary");
    forge.comment(pull.number, "answer", &agents).unwrap();
    people.say("stranger", MERGE_COMMAND);
    people.approve("stranger", "");
    check("bot writer", "a stranger's command and approval");
    for text in ["> /ringwall merge", "approved this merge request"] {
        people.say("writer", text);
        check("bot writer", text);
    }
    people.say("writer", MERGE_COMMAND);
    check("bot", "someone else's command");
    lift("bot");

    let own = mark::sealed(&agents, "answer", pull.number);
    for text in [
        format!("This is wrong:\n\n{own}"),
        own.clone(),
        mark::sealed("Fine", "review", pull.number + 1),
        mark::marked("**Advice, low:** Late", "review-2.1"),
    ] {
        people.say("bot", &text);
        check("bot", "a quotation with its mark");
        lift("bot");
    }

    let comment = people.say_on_line("writer", "Why?");
    let threads = forge.threads(pull.number).unwrap();
    let thread =
        threads.iter().find(|thread| thread.comments.iter().any(|posted| posted.id == comment));
    forge.reply(pull.number, thread.unwrap(), "reply", ("Why?", "Addressed")).unwrap();
    people.resolve(comment);
    check("writer", "an answer in a thread that is resolved");
    let approval = people.approve("writer", "Good now.");
    people.resolve(comment);
    check("", "an approval with a summary");
    people.edit_summary(approval, "Not good after all.");
    check("writer", "an edit of the summary");
    people.approve("writer", "");
    check("", "another approval");

    let comment = people.say("writer", "One more thing.");
    check("writer", "a comment after an approval");
    let approval = people.approve("writer", "");
    check("", "a third approval");
    people.dismiss(approval);
    check("writer", "a dismissal");
    lift("writer");
    people.edit(comment, MERGE_COMMAND);
    check("writer", "an edit, even into the command");
    lift("writer");
}

impl Lab {
    fn quiet(self) -> Lab {
        self.hosted.state().pull(PULL).notes.clear();
        self
    }

    fn holders(&self) -> String {
        holders(&self.forge, &self.pull())
    }
}

#[test]
fn on_github_and_gitlab_a_writers_words_hold_a_merge_until_that_writer_lifts_them() {
    on_both(|lab| {
        let lab = lab.quiet();
        lab.hosted.state().has_full_pages = true;
        tell_story(&lab.hosted, &lab.forge, &lab.pull());
    });
}

#[test]
fn on_gitea_a_writers_words_hold_a_merge_until_that_writer_lifts_them() {
    let sample = Sample::new();
    let gitea = start_gitea(&sample);
    sample.commit(&[("a", "1\n2\n3\n4\n")]);
    sample.git("push origin HEAD:refs/heads/work");
    let forge = connect_to_gitea(&gitea, &sample, gitea.token(&["all"]));
    let pull = open_on_gitea(&gitea, &forge);

    // Two drafts that the token cannot see make the first page of reviews empty.
    for user in ["writer", "stranger"] {
        let mut draft = on_line("PENDING", 3, "A draft");
        draft["body"] = "A draft".into();
        review(&gitea, user, draft);
    }
    gitea.summarize("bot", "No!");
    assert_eq!(holders(&forge, &pull), "bot", "a summary behind an empty page");
    for user in ["bot", "writer"] {
        gitea.say(user, MERGE_COMMAND);
    }
    assert_eq!(holders(&forge, &pull), "");
    gitea.dismiss(gitea.approve("writer", ""));
    assert_eq!(holders(&forge, &pull), "writer", "a draft from before the command");
    review(&gitea, "writer", on_line("APPROVED", 4, "A trifle"));
    assert_eq!(holders(&forge, &pull), "");

    tell_story(&gitea, &forge, &pull);

    // Gitea tells only an administrator who has write access.
    let asked = json!({ "name": "lesser", "scopes": ["all"] });
    let token = gitea.call("writer", "POST /users/writer/tokens", asked);
    let lesser = connect_to_gitea(&gitea, &sample, token["sha1"].as_str().unwrap().into());
    gitea.say("stranger", "No!");
    let holds = lesser.holds(&pull).unwrap();
    assert!(holds.iter().any(|hold| hold.login == "stranger" && hold.is_in_doubt), "{holds:?}");
    assert_eq!(holders(&forge, &pull), "");

    // Gitea calls a member of a team a reader, even if the team may push.
    gitea.call("bot", "POST /orgs", json!({ "username": "acme" }));
    gitea.call("bot", "POST transfer", json!({ "new_owner": "acme" }));
    let connect = |scopes| connect_to_gitea(&gitea, &sample, gitea.token(scopes));
    let lesser = connect(&["write:repository", "write:issue", "read:user"]);
    let forge = connect(&["write:repository", "write:issue", "read:user", "read:organization"]);
    let doubts = |forge: &Forge| -> Vec<_> {
        forge.holds(&pull).unwrap().iter().map(|hold| hold.is_in_doubt).collect()
    };
    assert_eq!([doubts(&forge), doubts(&lesser)], [[false; 0]; 2]);
    let join_team = |access: &str| {
        let units = json!({ "repo.code": access, "repo.pulls": "read" });
        let team = json!({ "name": access, "includes_all_repositories": true, "units_map": units });
        let team = id(&gitea.call("bot", "POST /orgs/acme/teams", team));
        gitea.call("bot", &format!("PUT /teams/{team}/members/stranger"), Value::Null);
    };
    join_team("read");
    assert_eq!(holders(&forge, &pull), "");
    join_team("write");
    assert_eq!([doubts(&forge), doubts(&lesser)], [[false], [true]], "a team that may push");
}

#[test]
fn a_comment_holds_a_merge_when_the_forge_will_not_say_who_has_write_access() {
    on_both(|lab| {
        let lab = lab.quiet();
        let look_up = lab.hosted.either("GET /stranger/permission", "GET /members/all/3");
        lab.hosted.say("stranger", "No!");
        lab.hosted.twist(look_up, Answer::refusal(403, "Forbidden"));
        let holds = lab.forge.holds(&lab.pull()).unwrap();
        let shown: String = holds.iter().map(ToString::to_string).collect();
        assert!(shown.starts_with("stranger (whose access"), "no hold in doubt: {shown}");
        lab.hosted.twist(look_up, Answer::refusal(401, "Bad credentials"));
        assert!(lab.forge.holds(&lab.pull()).is_err());
        assert_eq!(lab.holders(), "");
    });
}

#[test]
fn a_post_of_ringwalls_holds_a_merge_once_it_is_edited_and_never_lifts_a_hold() {
    on_both(|lab| {
        let lab = lab.quiet();
        let old = |text| mark::marked(&format!("Declined. {text}"), "reply");
        let first = lab.hosted.say("bot", &old("No."));
        let own = mark::sealed("Fine", "review", PULL);
        let second = lab.hosted.say("bot", &own);
        assert_eq!(lab.holders(), "");
        for (post, text) in [(first, old("I disagree.")), (second, format!("Not {own}"))] {
            lab.hosted.edit(post, &text);
            assert_eq!(lab.holders(), "bot");
            lab.hosted.say("bot", MERGE_COMMAND);
            assert_eq!(lab.holders(), "");
        }
    });
    let lab = Lab::new("github").quiet();
    lab.hosted.say("bot", "Wait.");
    for text in [mark::sealed("Fine", "review", PULL), mark::marked("Fine", "review")] {
        People::approve(&lab.hosted, "bot", &text);
        assert_eq!(lab.holders(), "bot");
    }
}

#[test]
fn on_github_a_comment_on_a_line_counts_from_when_its_review_is_submitted() {
    let lab = Lab::new("github").quiet();
    let state = || lab.hosted.state();
    let draft = lab.hosted.say_on_line("writer", "A draft");
    let submit = |verdict| {
        let review = lab.hosted.say("writer", "");
        state().touch(review).review = Some(verdict);
        state().touch(draft).part_of = Some(review);
        lab.holders()
    };
    assert_eq!(submit("PENDING"), "");
    lab.hosted.say("writer", MERGE_COMMAND);
    assert_eq!(submit("COMMENTED"), "writer");
    assert_eq!(submit("APPROVED"), "");
    lab.hosted.say("writer", "Wait.");
    People::approve(&lab.hosted, "writer", "");
    let latest = People::approve(&lab.hosted, "writer", "");
    state().touch(latest).review = Some("DISMISSED");
    assert_eq!(lab.holders(), "writer", "an approval before one that was dismissed");

    // Within one second, a comment's order is known among comments, and not among reviews.
    state().is_clock_stopped = true;
    lab.hosted.say("writer", "Wait.");
    assert_eq!(submit("APPROVED"), "writer");
    lab.hosted.say("bot", "Wait.");
    lab.hosted.say("bot", MERGE_COMMAND);
    assert_eq!(lab.holders(), "writer");
    lab.hosted.say("bot", "No, wait.");
    assert_eq!(lab.holders(), "bot writer");
}

#[test]
fn on_gitlab_a_system_note_holds_nothing_and_an_internal_note_counts() {
    let lab = Lab::new("gitlab").quiet();
    let state = || lab.hosted.state();
    state().say(PULL, "writer", "added 1 commit", None).is_system = true;
    assert_eq!(lab.holders(), "");
    state().say(PULL, "writer", "Secret", None).is_internal = true;
    assert_eq!(lab.holders(), "writer");
    state().say(PULL, "writer", MERGE_COMMAND, None).is_internal = true;
    assert_eq!(lab.holders(), "");
}
