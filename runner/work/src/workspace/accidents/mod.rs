//! This is a property test of landing, with real git and the real reader's script. An agent and a
//! user work at random while commits land, and some landings are cut short. Afterwards:
//!
//! - every version of a file that either left behind is reachable, or was named to the user;
//! - nothing that the user removed is back;
//! - the command that is printed for waiting commits takes them.
//!
//! Set `PROPTEST_CASES=2000` for a long run, and `PROPTEST_RNG_SEED` for other sequences.

mod scenario;
mod scripts;

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use self::scenario::{GitState, Scenario};
use super::{Landing, Leftover, parked};

#[derive(Clone, Debug)]
enum ScriptedAction {
    /// The agent runs a script (the first field) on a file (the second).
    Agent(&'static str, &'static str),
    User(&'static str, &'static str),
    /// The user runs the command that `status` prints.
    Take,
    /// The user runs `ringwall land` while the sandbox runs.
    Land(KillPoint),
    /// The sandbox ends, and another starts on the same branch.
    End(KillPoint),
}

/// This is the point of a landing at which the runner is killed.
#[derive(Clone, Copy, Debug, PartialEq)]
enum KillPoint {
    Nowhere,
    /// The runner is killed after this many answers of the reader.
    Reading(u32),
    BeforeRecording,
    BeforeDeleting,
}

fn actions() -> impl Strategy<Value = Vec<ScriptedAction>> {
    use proptest::sample::select;
    let cut = || {
        prop_oneof![
            6 => Just(KillPoint::Nowhere),
            1 => (0..2u32).prop_map(KillPoint::Reading),
            2 => Just(KillPoint::BeforeRecording),
            1 => Just(KillPoint::BeforeDeleting),
        ]
    };
    let file = || select(scripts::FILES);
    let action = prop_oneof![
        5 => file().prop_map(|file| ScriptedAction::Agent(scripts::COMMIT, file)),
        4 => (select(scripts::AGENT), file()).prop_map(|(script, file)| ScriptedAction::Agent(script, file)),
        5 => (select(scripts::USER), file()).prop_map(|(script, file)| ScriptedAction::User(script, file)),
        2 => Just(ScriptedAction::Take),
        2 => cut().prop_map(ScriptedAction::Land),
        2 => cut().prop_map(ScriptedAction::End),
    ];
    proptest::collection::vec(action, 2..14)
}

/// This is what the test has seen in the user's repository, by looking and not by asking Ringwall.
#[derive(Default)]
struct SeenHistory {
    /// These are all the versions that were ever reachable from a ref of the user's.
    had_versions: BTreeSet<String>,
    /// This set holds every commit that was ever on the branch, and the next every commit that ever
    /// waited for it.
    on_branch: BTreeSet<String>,
    waited: BTreeSet<String>,
}

impl SeenHistory {
    fn note(&mut self, state: &GitState) {
        self.had_versions.extend(state.committed.iter().cloned());
        self.on_branch.extend(state.on_branch.iter().cloned());
        self.waited.extend(state.waiting.iter().cloned());
    }

    /// Returns the commits that the user has taken off the branch, or thrown away while they
    /// waited.
    fn removed(&self, state: &GitState) -> BTreeSet<String> {
        let thrown_away = &self.waited - &state.waiting;
        &(&self.on_branch | &thrown_away) - &state.on_branch
    }
}

async fn play(actions: Vec<ScriptedAction>) {
    let mut scenario = Scenario::new();
    let mut seen = SeenHistory::default();
    scenario.start().await;
    for action in
        actions.into_iter().chain([ScriptedAction::End(KillPoint::Nowhere), ScriptedAction::Take])
    {
        match action {
            ScriptedAction::Agent(script, file) => scenario.as_agent(script, file),
            ScriptedAction::User(script, file) => {
                seen.note(&scenario.users_state());
                scenario.as_user(script, file);
            }
            ScriptedAction::Take => take(&mut scenario, &mut seen),
            ScriptedAction::Land(cut) => land(&scenario, &mut seen, cut, false).await,
            ScriptedAction::End(cut) => {
                land(&scenario, &mut seen, cut, true).await;
                scenario.start().await;
            }
        }
    }
}

async fn land(scenario: &Scenario, seen: &mut SeenHistory, cut: KillPoint, is_end: bool) {
    let before = scenario.users_state();
    let agents = scenario.agents_state();
    seen.note(&before);
    let answers = if let KillPoint::Reading(answers) = cut { answers } else { u32::MAX };
    let readers = scenario.readers(answers);
    let delivered = if cut == KillPoint::BeforeRecording {
        let offered = scenario.workspace.folder().offer(&readers, &scenario.repository, &[]).await;
        offered.map(|(landing, leftovers, ..)| (landing, leftovers))
    } else {
        scenario.workspace.folder().deliver(&readers, &scenario.repository, &[]).await
    };
    let after = scenario.users_state();

    assert_user_loses_nothing(&before, &after);
    let back = &seen.removed(&before) & &after.on_branch;
    assert!(back.is_empty(), "removed commits are back: {back:?}");
    assert_eq!(scenario.agents_state(), agents, "reading changed the clone");
    seen.note(&after);
    let (landing, leftovers) = match delivered {
        Err(_) if matches!(cut, KillPoint::Reading(_)) => return,
        delivered => delivered.unwrap(),
    };
    if let Landing::Parked(waiting) = &landing {
        let listed = parked(&scenario.repository).unwrap();
        let is_listed = listed.iter().any(|entry| entry.waiting_on == waiting.waiting_on);
        assert!(is_listed || waiting.commits == 0, "{waiting:?} is not listed");
    }

    let is_named = |path: Option<&String>| {
        leftovers.iter().any(|leftover| match (leftover, path) {
            (Leftover::Uncommitted(named), Some(path)) => {
                std::path::Path::new(path).starts_with(named)
            }
            // Any other kind of leftover may be a commit that has this version of the file.
            (other, _) => !matches!(other, Leftover::Uncommitted(_)),
        })
    };
    let files = agents.files.iter().chain(&agents.staged).map(|(path, id)| (Some(path), id));
    for (path, version) in files.chain(agents.committed.iter().map(|id| (None, id))) {
        let is_ignored = path.is_some_and(|path| path.ends_with(".log"));
        assert!(
            is_ignored || seen.had_versions.contains(version) || is_named(path),
            "{path:?} at {version} is neither reachable nor among {leftovers:?}"
        );
    }
    // If every clone were kept, the checks above would pass and show nothing.
    assert!(leftovers.is_empty() || !agents.is_plain, "a plain clone is kept for {leftovers:?}");

    if is_end
        && !matches!(cut, KillPoint::BeforeRecording | KillPoint::BeforeDeleting)
        && leftovers.is_empty()
    {
        scenario.workspace.empty().unwrap();
    }
}

fn assert_user_loses_nothing(before: &GitState, after: &GitState) {
    assert!(after.committed.is_superset(&before.committed), "a committed version is lost");
    for (now, earlier) in [(&after.files, &before.files), (&after.staged, &before.staged)] {
        for (path, version) in earlier {
            let is_safe = now.get(path) == Some(version) || before.committed.contains(version);
            assert!(is_safe, "the user's {path} is lost");
        }
    }
    let deleted = before.staged.keys().filter(|path| !before.files.contains_key(*path));
    for path in deleted {
        assert!(!after.files.contains_key(path), "the deleted {path} is back");
    }
    assert_eq!(after.other_refs, before.other_refs);
    assert_eq!(after.on_branch.is_empty(), before.on_branch.is_empty());
    assert!(after.on_branch.is_superset(&before.on_branch), "the branch lost a commit");
    if before.is_busy {
        assert_eq!((&after.on_branch, &after.files), (&before.on_branch, &before.files));
    }
    // A branch that moved behind a worktree's back shows as staged changes that undo the work.
    assert_eq!(after.staged_changes, before.staged_changes);
}

fn take(scenario: &mut Scenario, seen: &mut SeenHistory) {
    if parked(&scenario.repository).unwrap().is_empty() {
        return;
    }
    seen.note(&scenario.users_state());
    scenario.as_user(scripts::TIDY, "");
    let Some(waiting) = parked(&scenario.repository).unwrap().into_iter().next() else { return };
    let before = scenario.users_state();
    seen.note(&before);
    let said = scenario.run_as_user(&format!("{} 2>&1 && echo taken", waiting.command));
    if !said.ends_with("taken\n") {
        assert!(said.contains("CONFLICT"), "`{}` failed: {said}", waiting.command);
        return scenario.as_user(scripts::TIDY, "");
    }
    let still = parked(&scenario.repository).unwrap();
    assert!(still.iter().all(|entry| entry.waiting_on != waiting.waiting_on), "{still:?}");
    // Two kinds of commit may come back, since the user asks for them: the waiting commits, and all
    // those of a branch that is gone.
    let back =
        &(&seen.removed(&before) & &scenario.users_state().on_branch) - &scenario.own_commits;
    assert!(
        back.is_empty() || before.on_branch.is_empty(),
        "`{}` brought back {back:?}",
        waiting.command
    );
}

fn config() -> Config {
    let is_set = |name| std::env::var_os(name).is_some();
    let usual = Config { failure_persistence: None, max_shrink_iters: 60, ..Config::default() };
    Config {
        cases: if is_set("PROPTEST_CASES") { usual.cases } else { 20 },
        rng_seed: if is_set("PROPTEST_RNG_SEED") { usual.rng_seed } else { RngSeed::Fixed(1) },
        ..usual
    }
}

fn play_out(actions: Vec<ScriptedAction>) {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
        .block_on(play(actions));
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn no_work_is_lost_and_nothing_removed_is_back(actions in actions()) {
        play_out(actions);
    }
}

/// Random sequences reach each script only now and then, so here each is tried beside a commit.
#[test]
fn each_accident_alone_loses_nothing() {
    let commit = ScriptedAction::Agent(scripts::COMMIT, "a");
    for script in scripts::AGENT {
        play_out(vec![commit.clone(), ScriptedAction::Agent(script, "a")]);
    }
    for script in scripts::USER {
        play_out(vec![commit.clone(), ScriptedAction::User(script, "a")]);
    }
}

#[test]
fn a_landing_that_left_no_trace_of_its_end_is_not_made_again() {
    let commit = ScriptedAction::Agent(scripts::COMMIT, "a");
    let purge =
        ScriptedAction::User("git reset --hard HEAD~; git reflog expire --expire=now --all", "");
    play_out(vec![
        commit,
        ScriptedAction::Land(KillPoint::BeforeRecording),
        purge,
        ScriptedAction::Land(KillPoint::Nowhere),
    ]);
}

#[tokio::test]
async fn a_git_that_fails_without_a_word_keeps_the_clone() {
    let mut scenario = Scenario::new();
    scenario.start().await;
    for (verb, is_kept) in
        [("none", false), ("update-index", true), ("diff-files", true), ("ls-tree", true)]
    {
        let readers = scenario.readers_that_fail_at("git", verb);
        let received = scenario.workspace.folder().receive(&readers, &scenario.repository).await;
        let leftovers = received.unwrap().leftovers;
        assert_eq!(
            matches!(leftovers[..], [Leftover::Unread(_)]),
            is_kept,
            "{verb}: {leftovers:?}"
        );
    }
}

#[tokio::test]
async fn a_folder_of_worktrees_that_cannot_be_listed_keeps_the_clone() {
    let mut scenario = Scenario::new();
    scenario.start().await;
    scenario.as_agent("mkdir .git/worktrees", "");
    for (option, is_kept) in [("none", false), ("-A", true)] {
        let readers = scenario.readers_that_fail_at("ls", option);
        let received = scenario.workspace.folder().receive(&readers, &scenario.repository).await;
        assert_eq!(matches!(received.unwrap().leftovers[..], [Leftover::Repository(_)]), is_kept);
    }
}

#[tokio::test]
async fn a_repository_in_a_tracked_folder_whose_name_git_quotes_keeps_the_clone() {
    let mut scenario = Scenario::new();
    scenario.start().await;
    let name = "-a \"b\" \\1 %s\t\u{1}1\\";
    for (script, is_kept) in [
        (r#"mkdir "./$f"; echo one >"./$f/file"; git add .; git commit -m Add"#, false),
        (r#"cd "./$f"; git init; git commit --allow-empty -m Inner"#, true),
    ] {
        scenario.as_agent(script, name);
        assert!(scenario.workspace.folder().path().join(name).join("file").exists());
        let readers = scenario.readers(u32::MAX);
        let received = scenario.workspace.folder().receive(&readers, &scenario.repository).await;
        let leftovers = received.unwrap().leftovers;
        assert_eq!(!leftovers.is_empty(), is_kept, "{leftovers:?}");
    }
}
