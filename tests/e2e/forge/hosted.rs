//! These tests run whole commands against the scripted GitHub and GitLab.

use ringwall_lab::hosted::{Hosted, Issue};
use ringwall_lab::{
    Answer, Program, Project, Ran, Running, SmallDisk, check_against_github_description, wait_until,
};
use serde_json::json;

use super::{nth, nth_push, ringwall, runs, set_policy, text};

const BEFORE: &str = "2026-01-01T00:00:00Z";
const AFTER: &str = "2026-01-02T00:00:01Z";

pub(super) struct Lab {
    pub(super) project: Project,
    pub(super) hosted: Hosted,
}

impl Lab {
    /// Makes a project on a forge of this `kind`. `rest` is added to the policy's `[forge]` table.
    pub(super) fn new(kind: &'static str, steps: &str, rest: &str) -> Lab {
        Lab::of(Project::new(), kind, steps, rest)
    }

    /// Does the same with [`Project::on_stand_in`].
    pub(super) fn on_stand_in(kind: &'static str, steps: &str, rest: &str) -> Lab {
        Lab::of(Project::on_stand_in(), kind, steps, rest)
    }

    fn of(project: Project, kind: &'static str, steps: &str, rest: &str) -> Lab {
        let hosted = Hosted::start(kind, None);
        project.write("notes.txt", "one\n");
        set_policy(&project, steps, &format!("{}{rest}", hosted.table()));
        let publish = "git init -q --bare ../origin.git; git remote add origin ../origin.git
            git push -q origin main; git clone -q ../origin.git ../theirs";
        project.sh(publish).ok();
        hosted.state().bare = Some(project.scratch("origin.git"));
        Lab { project, hosted }
    }

    pub(super) fn ringwall(&self, line: &str) -> Program {
        ringwall(&self.project, line).env(self.hosted.variable, Hosted::TOKEN)
    }

    /// Commits what `script` does on top of the forge's `from`, and pushes it as `to`.
    pub(super) fn push(&self, from: &str, to: &str, script: &str) {
        let start = format!("git fetch -q; git checkout -q origin/{from}; {script}; git add .");
        let push =
            format!("{start}; git commit -qm Change; git push -qf origin HEAD:refs/heads/{to}");
        self.project.sh(&push).dir(self.project.scratch("theirs")).ok();
    }

    pub(super) fn show(&self, file: &str) -> String {
        self.project.git(["-C", "../origin.git", "show", file])
    }

    /// Takes the first issue to a merge, through a failed CI check and a thread. The forge's first
    /// reply to each kind of write is lost.
    fn deliver(&self, line: &str, then: impl FnOnce(&mut Running)) -> Ran {
        let Lab { hosted, .. } = self;
        hosted.state().issues = vec![Issue::default(); 2];
        let github = ["POST /pulls", "POST /reviews", "POST /replies", "PUT /merge"];
        let gitlab = ["POST /merge_requests", "POST /discussions", "POST /notes", "PUT /merge"];
        hosted.either(github, gitlab).iter().for_each(|write| hosted.twist(write, Answer::Lost));
        let mut work = self.ringwall(line).start();
        nth(&mut work, 1, "waits for the check ci");
        hosted.state().check(101, false);
        nth(&mut work, 2, "waits for the check ci");
        hosted.state().say(101, "writer", "SAID-writer", Some(("item1.txt", 1)));
        nth_push(&mut work, 3);
        then(&mut work);
        hosted.state().check(101, true);
        nth(&mut work, 1, "waits for a person to resolve");
        let mut state = hosted.state();
        state
            .pull(101)
            .notes
            .iter_mut()
            .for_each(|note| note.is_resolved = note.author == "writer");
        drop(state);
        nth(&mut work, 1, "waits for writer to approve or comment `/ringwall merge`");
        hosted.approve(101, "writer", "Thanks.");
        let ran = work.finish().says("is merged").never_says(Hosted::TOKEN);

        assert_eq!(self.show("main:fixes.txt"), "SAID-log\nSAID-writer");
        assert!(!hosted.has_twists());
        let mut state = hosted.state();
        assert_eq!((state.pulls.len(), &*state.pulls[0].title), (1, "chore: item1"));
        assert_eq!(state.posted(101, "Addressed in").len(), 1);
        let own = state.pulls[0].notes.iter().filter(|note| note.author == "bot");
        let inline = own.filter(|note| note.thread.is_some() && note.body.contains("advice"));
        assert_eq!(inline.count(), 1);
        // On GitLab, a line that starts with a slash is a command.
        let texts = [state.posted(101, ""), vec![state.pulls[0].body.clone()]].concat();
        assert!(texts.iter().flat_map(|text| text.lines()).all(|line| !line.starts_with('/')));
        assert!(hosted.elsewhere.calls().iter().all(|call| call.authorization.is_none()));
        check_against_github_description(&hosted.api);
        ran
    }
}

#[test]
fn on_github_a_red_check_a_thread_and_a_conflict_are_fixed_and_no_write_is_repeated() {
    let lab = Lab::on_stand_in(
        "github",
        "'implement', 'review'",
        "merge = 'when-green'\nchecks = ['ci']",
    );
    let conflict = |work: &mut _| {
        lab.push("main", "main", "echo rival > item1.txt; echo rival > rival.txt");
        nth_push(work, 4);
    };
    lab.deliver("work #1", conflict).code(0);
    assert_eq!([lab.show("main:item1.txt"), lab.show("main:rival.txt")], ["item1", "rival"]);
    assert_eq!(lab.hosted.state().posted(101, "Ringwall's review of").len(), 4);
}

#[test]
fn on_gitlab_the_work_is_merged_once_and_a_failed_validation_stops_the_batch() {
    let forge = "merge = 'when-green'\nchecks = ['ci']\nvalidate = 'test ! -f item1.txt'";
    let gate = "[[gate]]\nname = 'unit'\nrun = 'true'";
    let lab =
        Lab::on_stand_in("gitlab", "'implement', 'gates', 'review'", &format!("{forge}\n{gate}"));
    let runs = lab.deliver("work #1 #2 --json", |_| {}).code(1).json();
    assert_eq!([text(&runs[0]["cause"]), text(&runs[1]["state"])], ["validate", "blocked"]);
    assert_eq!(runs[1]["steps"], json!([]));
    assert!(lab.hosted.state().pulls[0].body.contains("- unit passed: `true`"));
    assert_eq!(lab.hosted.state().posted(101, "Ringwall's review of").len(), 3);
}

#[test]
fn a_comment_while_a_merge_is_held_up_stops_it_and_one_that_comes_too_late_is_reported() {
    let lab = Lab::on_stand_in(
        "github",
        "'implement', 'review'",
        "merge = 'when-green'\nchecks = ['ci']",
    );
    let (state, watch) = (|| lab.hosted.state(), || lab.ringwall("watch --once").run().code(0));
    let is_held = || lab.ringwall("status").ok().contains("for writer to approve or comment");
    state().issues = vec![Issue { labeller: Some("writer"), ..Issue::default() }];
    watch().says("still waits for the check ci");

    // `status` follows the holds, although nothing can be merged yet.
    state().say(101, "writer", "Wait for me.", None);
    watch();
    assert!(is_held(), "status names no holder");
    lab.hosted.approve(101, "writer", "");
    watch();
    assert!(!is_held());

    state().check(101, true);
    state().late_comment = Some("Stop!");
    lab.hosted.twist("PUT /merge", Answer::refusal(429, "Slow down").with("retry-after", 1));
    watch().never_says("is merged");
    assert!(is_held() && !lab.hosted.has_twists());

    state().say(101, "writer", "/ringwall merge", None);
    state().late_comment = Some("Stop!");
    watch().says("is merged").says("writer commented just as it was merged");
}

#[test]
fn a_stacked_unit_does_not_bring_back_what_was_taken_out_of_its_blocker() {
    let forge = "merge = 'when-green'\nchecks = ['ci']\nwait = '1s'";
    let lab = Lab::on_stand_in("gitlab", "'implement', 'review'", forge);
    lab.hosted.state().issues =
        vec![Issue::default(), Issue { blockers: vec![1], ..Issue::default() }];
    lab.ringwall("work #1 #2").run().code(3);
    lab.hosted.state().check(102, true);
    let head = lab.hosted.state().head(102);
    let squash =
        |path| lab.push("main", "main", &format!("git checkout origin/chore/1-item1 {path}"));
    squash("changes");
    lab.ringwall("work #2").run().code(3).says("commits that were not merged with its blocker");

    // Now only the forge objects, and a push would not help.
    squash("item1.txt");
    lab.hosted.twist("PUT /merge", Answer::refusal(405, "It needs an approval"));
    lab.ringwall("work #2").run().code(3).says("It needs an approval");
    assert_eq!(lab.hosted.state().head(102), head);
}

#[test]
fn a_token_that_cannot_write_is_refused_before_any_run_is_made() {
    for kind in Hosted::KINDS {
        let lab = Lab::new(kind, "'implement', 'review'", "");
        lab.push("main", "notes", "echo two >> notes.txt");
        let mut state = lab.hosted.state();
        state.issues = vec![Issue { labeller: Some("writer"), ..Issue::default() }];
        state.open("writer", "notes");
        state.say(101, "writer", "Why?", Some(("notes.txt", 2)));
        state.is_read_only = true;
        drop(state);
        for line in ["work #1", "review 101", "address 101 --yes", "watch --once"] {
            lab.ringwall(line).run().code(4).says("bot may not write to").says("` scope");
        }
        lab.hosted.state().is_read_only = false;
        lab.project.git(["remote", "set-url", "--push", "origin", "../none.git"]);
        lab.ringwall("work #1").run().code(4).says("bot may not push to");
        assert_eq!(runs(&lab.project), 0);
        assert_eq!(lab.project.git(["branch", "--format=%(refname:short)"]), "main");
    }
}

#[test]
fn watch_takes_an_issue_only_on_a_writers_label_of_its_present_text() {
    for kind in Hosted::KINDS {
        let lab = Lab::new(kind, "'implement'", "checks = []");
        let labelled = Issue { labeller: Some("writer"), ..Issue::default() };
        lab.hosted.state().is_public = true;
        lab.hosted.state().issues = vec![
            Issue { labeller: Some("stranger"), ..Issue::default() },
            Issue { edit: Some(("stranger", AFTER)), ..labelled.clone() },
            Issue { blockers: vec![4], ..labelled.clone() },
            Issue { blockers: vec![3], ..labelled.clone() },
            Issue { children: vec![6, 7], edit: Some(("writer", AFTER)), ..labelled.clone() },
            Issue::default(),
            Issue { edit: Some(("stranger", BEFORE)), ..labelled.clone() },
            Issue { blockers: vec![6], ..labelled.clone() },
            Issue {
                is_confidential: true,
                labeller: lab.hosted.either(None, Some("writer")),
                ..labelled
            },
        ];
        let watch = lab.ringwall("watch --once").run().code(2).says("in a cycle: #3 -> #4");
        let watch = watch.says("#1 is left alone: it was labelled by someone without");
        let watch = watch.says("#2 is left alone: someone without").says("child #6 is left alone");
        check_against_github_description(&lab.hosted.api);
        let branches = lab.project.git(["branch", "--format=%(refname:short)"]);
        assert_eq!(branches, "chore/7-item7\nmain");
        assert_eq!(lab.hosted.state().pulls[0].branch, "chore/7-item7");
        if kind == "gitlab" {
            watch.says("#9 is left alone: it is confidential");
            lab.ringwall("work #9").run().code(3).says("a push would publish it");
        }
    }
}

#[test]
fn watch_starts_a_unit_from_someone_elses_branch_only_once_it_is_approved_here() {
    let project = Project::on_stand_in();
    set_policy(&project, "'implement'", "");
    project.git(["switch", "--create", "theirs"]);
    project.write("changes/0099-x/record.md", "---\nkind: task\nstatus: approved\n---\n\n# X\n");
    project.commit("Add a unit");
    ringwall(&project, "watch --once").run().code(0).says("0099-x is left alone");
    assert_eq!(runs(&project), 0);
    ringwall(&project, "unit approve 99").ok();
    ringwall(&project, "watch --once").run().code(0).says("implement: started");
}

#[test]
fn watch_waits_out_a_full_disk_but_leaves_a_run_whose_gate_keeps_filling_it() {
    let project = Project::new();
    set_policy(&project, "'implement'", "");
    let disk = SmallDisk::mount(&project, "32m");
    let gate = "gate = [{ name = 'g', run = 'echo gate ran; head -c 48M /dev/zero > large' }]";
    set_policy(&project, "'implement', 'gates'", gate);
    project.write("changes/0001-x/record.md", "---\nkind: task\nstatus: approved\n---\n\n# X\n");
    project.commit("Add a unit");
    let gate_runs_after_watch = || {
        ringwall(&project, "watch --once").run();
        project.wait_for_sweepers();
        ringwall(&project, "logs r1").ok().matches(": gate ran").count()
    };
    assert_eq!(gate_runs_after_watch(), 1);

    let filler = project.state().join("filler");
    project.sh(&format!("head -c 29M /dev/zero > {}", filler.display())).ok();
    assert_eq!([(); 2].map(|()| gate_runs_after_watch()), [1, 1]);
    std::fs::remove_file(filler).unwrap();
    assert_eq!([(); 2].map(|()| gate_runs_after_watch()), [2, 2]);

    disk.resize("128m");
    ringwall(&project, "work r1").run().says("gates: passed");
}

/// Each forge has a test of its own, so that they can run side by side.
fn watch_reviews_and_address_answers(kind: &'static str) {
    let lab = Lab::on_stand_in(kind, "'implement', 'review'", "wait = '1s'");
    let (state, watch) = (|| lab.hosted.state(), || lab.ringwall("watch --once").run().code(0));
    let reviews = || state().posted(101, "Ringwall's review of").len();
    for (author, branch) in [("writer", "notes"), ("stranger", "theirs")] {
        lab.push("main", branch, "echo two >> notes.txt");
        state().open(author, branch);
    }
    state().say(102, "stranger", "/ringwall review", None);

    // A review that cannot be posted is posted in the next round, and is not paid for again.
    lab.hosted.twist(lab.hosted.either("POST /reviews", "POST /notes"), Answer::refusal(403, ""));
    lab.ringwall("watch --once").run().code(4).says("the review is saved");
    watch().says("The review is posted").never_says("started");
    assert_eq!((runs(&lab.project), reviews()), (1, 1));
    assert_eq!(
        state().posted(101, "BLOCKER-inline").iter().filter(|body| body.starts_with("**")).count(),
        1
    );
    assert_eq!(state().posted(101, "`other.txt:9` **Outside the change, low:** far-away").len(), 1);

    // A clean rebase is not reviewed again, and a new commit is.
    lab.push("main", "main", "echo more > more.txt");
    lab.push("main", "notes", "echo two >> notes.txt");
    watch().never_says("started");
    lab.push("notes", "notes", "echo three >> notes.txt");
    watch().says("The review is posted");
    watch().never_says("The review is posted");
    assert_eq!((runs(&lab.project), reviews(), state().posted(102, "").len()), (2, 2, 0));

    state().pull(101).notes.clear();
    for (author, body) in
        [("writer", "SAID-writer"), ("writer", "WRONG"), ("stranger", "SAID-stranger")]
    {
        state().say(101, author, body, Some(("notes.txt", 2)));
    }
    // The pull request's author is `writer`, whose ordinary comments ask for nothing.
    state().say(101, "writer", "SAID-author", None);
    state().say(101, "bot", "SAID-owner", None);
    let listed = lab.ringwall("address 101 --dry-run --json").run().code(0).json();
    assert_eq!([&listed[1]["has_strangers"], &listed[2]["has_strangers"]], [false, true]);
    let address = lab.ringwall("address 101 --yes").run().code(0).says("still waits for the check");
    address.says("is left out").says("plan: Fix. SAID-plan").says("plan: Decline. It is right");
    assert_eq!(lab.show("notes:fixes.txt"), "SAID-owner\nSAID-plan\nSAID-writer");
    assert_eq!(
        ["Addressed in ", "Declined. It is so", ""].map(|text| state().posted(101, text).len()),
        [2, 1, 5]
    );
    watch().never_says("started");

    state().pull(102).is_fork = true;
    lab.ringwall("address 102").run().code(2).says("it pushes to no fork");
}

#[test]
fn on_github_watch_reviews_each_new_push_once_and_address_answers_each_thread() {
    watch_reviews_and_address_answers("github");
}

#[test]
fn on_gitlab_watch_reviews_each_new_push_once_and_address_answers_each_thread() {
    watch_reviews_and_address_answers("gitlab");
}

#[test]
fn review_takes_a_branch_or_a_fork_and_pays_once_for_a_commit() {
    let lab = Lab::on_stand_in("github", "'implement', 'review'", "");
    lab.ringwall("review").run().code(2).says("has no commit that its base lacks");
    lab.ringwall("review nothing").run().code(2).says("there is no branch nothing");
    lab.project.sh("git switch -qc mine; echo two >> notes.txt; git commit -qam Two").ok();
    let found = lab.ringwall("review --json").run().code(0).json();
    assert_eq!((text(&found["findings"][0]["summary"]), &found["ok"]), ("advice", &json!(true)));
    lab.ringwall("review mine --base main").run().code(0).says("advice").never_says("started");
    assert!(lab.hosted.api.calls().is_empty());

    lab.push("main", "theirs", "echo two >> notes.txt");
    lab.hosted.state().open("stranger", "theirs");
    lab.hosted.state().pull(101).is_fork = true;
    let posted = || lab.hosted.state().posted(101, "Ringwall's review of").len();
    lab.ringwall("review 101 --base main").run().code(2).says("a pull request has its own");
    lab.ringwall("review 7").run().code(2).says("has no pull request 7");
    lab.ringwall("review 101 --no-post").run().code(1).says("BLOCKER-inline");
    assert_eq!(posted(), 0);
    let link = format!("review {}/acme/app/pull/101/files", lab.hosted.api.url);
    lab.ringwall(&link).run().code(1).never_says("started");
    lab.ringwall("review #101 --again").run().code(1).says("started");
    assert_eq!((runs(&lab.project), posted()), (3, 2));
    let verdicts =
        || Vec::from_iter(lab.hosted.state().pulls[0].notes.iter().flat_map(|note| note.review));
    assert_eq!(verdicts(), ["CHANGES_REQUESTED"; 2]);

    // A review with no blocking finding lifts the requests for changes before it.
    lab.hosted.state().pull(101).title = "MENDED".into();
    lab.ringwall("review 101 --again").run().code(0);
    assert_eq!(verdicts(), ["DISMISSED", "DISMISSED", "COMMENTED"]);
}

#[test]
fn a_review_just_after_a_push_never_gives_the_verdict_on_the_commit_before() {
    let lab = Lab::on_stand_in("github", "'implement', 'review'", "");
    let serve = |commit: &str| {
        let update = format!("-C ../origin.git update-ref --no-deref refs/pull/101/head {commit}");
        lab.project.git(update.split(' '))
    };
    lab.push("main", "theirs", "echo two >> notes.txt");
    lab.hosted.state().open("writer", "theirs");
    let old = lab.hosted.state().head(101);
    serve(&old);
    lab.ringwall("review 101 --no-post").run().code(1).says("started");

    // The API has the new commit, and the pull request's reference does not yet.
    lab.push("theirs", "theirs", "echo three >> notes.txt");
    let new = lab.hosted.state().head(101);
    lab.ringwall("review 101").run().code(4).says("does not serve the latest commit");
    assert_eq!((runs(&lab.project), lab.hosted.state().posted(101, "").len()), (1, 0));

    let looks = || lab.hosted.api.calls().iter().filter(|call| call.path.ends_with("/101")).count();
    let before = looks();
    let review = lab.ringwall("review 101").start();
    wait_until("a second look at the pull request", || looks() >= before + 2);
    serve(&new);
    review.finish().code(1).says("started");
    let posted = lab.hosted.state().posted(101, "Ringwall's review of");
    assert!(matches!(&posted[..], [only] if only.contains(&new)), "{posted:?}");
}
