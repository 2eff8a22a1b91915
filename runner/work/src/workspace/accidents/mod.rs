//! This is a property test of landing, with real git and the real reader's script. An agent and a
//! user work at random while commits land, and some landings are cut short. Afterwards:
//!
//! - every version of a file that either left behind is reachable, or was named to the user;
//! - nothing that the user removed is back;
//! - the command that is printed for waiting commits takes them.
//!
//! Set `PROPTEST_CASES=2000` for a long run, and `PROPTEST_RNG_SEED` for other sequences.

mod machine;
mod scripts;

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use self::machine::{Machine, Side};
use super::{Landing, Leftover, parked};

#[derive(Clone, Debug)]
enum Action {
    /// The agent runs a script (the first field) on a file (the second).
    Agent(&'static str, &'static str),
    User(&'static str, &'static str),
    /// The user runs the command that `status` prints.
    Take,
    /// The user runs `ringwall land` while the sandbox runs.
    Land(Cut),
    /// The sandbox ends, and another starts on the same branch.
    End(Cut),
}

/// This is the point of a landing at which the runner is killed.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Cut {
    Nowhere,
    /// The runner is killed after this many answers of the reader.
    Reading(u32),
    BeforeRecording,
    BeforeDeleting,
}

fn actions() -> impl Strategy<Value = Vec<Action>> {
    use proptest::sample::select;
    let cut = || {
        prop_oneof![
            6 => Just(Cut::Nowhere),
            1 => (0..2u32).prop_map(Cut::Reading),
            2 => Just(Cut::BeforeRecording),
            1 => Just(Cut::BeforeDeleting),
        ]
    };
    let file = || select(scripts::FILES);
    let action = prop_oneof![
        5 => file().prop_map(|file| Action::Agent(scripts::COMMIT, file)),
        4 => (select(scripts::AGENT), file()).prop_map(|(script, file)| Action::Agent(script, file)),
        5 => (select(scripts::USER), file()).prop_map(|(script, file)| Action::User(script, file)),
        2 => Just(Action::Take),
        2 => cut().prop_map(Action::Land),
        2 => cut().prop_map(Action::End),
    ];
    proptest::collection::vec(action, 2..14)
}

/// This is what the test has seen in the user's repository, by looking and not by asking Ringwall.
#[derive(Default)]
struct Memory {
    /// These are all the versions that were ever reachable from a ref of the user's.
    had_versions: BTreeSet<String>,
    /// This set holds every commit that was ever on the branch, and the next every commit that ever
    /// waited for it.
    on_branch: BTreeSet<String>,
    waited: BTreeSet<String>,
}

impl Memory {
    fn note(&mut self, side: &Side) {
        self.had_versions.extend(side.committed.iter().cloned());
        self.on_branch.extend(side.on_branch.iter().cloned());
        self.waited.extend(side.waiting.iter().cloned());
    }

    /// Returns the commits that the user has taken off the branch, or thrown away while they
    /// waited.
    fn removed(&self, side: &Side) -> BTreeSet<String> {
        let thrown_away = &self.waited - &side.waiting;
        &(&self.on_branch | &thrown_away) - &side.on_branch
    }
}

async fn play(actions: Vec<Action>) {
    let (mut machine, mut memory) = (Machine::new(), Memory::default());
    machine.start().await;
    for action in actions.into_iter().chain([Action::End(Cut::Nowhere), Action::Take]) {
        match action {
            Action::Agent(script, file) => machine.as_agent(script, file),
            Action::User(script, file) => {
                memory.note(&machine.users_side());
                machine.as_user(script, file);
            }
            Action::Take => take(&mut machine, &mut memory),
            Action::Land(cut) => land(&machine, &mut memory, cut, false).await,
            Action::End(cut) => {
                land(&machine, &mut memory, cut, true).await;
                machine.start().await;
            }
        }
    }
}

async fn land(machine: &Machine, memory: &mut Memory, cut: Cut, is_end: bool) {
    let (before, agents) = (machine.users_side(), machine.agents_side());
    memory.note(&before);
    let answers = if let Cut::Reading(answers) = cut { answers } else { u32::MAX };
    let readers = machine.readers(answers);
    let delivered = if cut == Cut::BeforeRecording {
        let offered = machine.workspace.offer(&readers, &machine.repository, &[]).await;
        offered.map(|(landing, leftovers, ..)| (landing, leftovers))
    } else {
        machine.workspace.deliver(&readers, &machine.repository, &[]).await
    };
    let after = machine.users_side();

    assert_user_loses_nothing(&before, &after);
    let back = &memory.removed(&before) & &after.on_branch;
    assert!(back.is_empty(), "removed commits are back: {back:?}");
    assert_eq!(machine.agents_side(), agents, "reading changed the clone");
    memory.note(&after);
    let (landing, leftovers) = match delivered {
        Err(_) if matches!(cut, Cut::Reading(_)) => return,
        delivered => delivered.unwrap(),
    };
    if let Landing::Parked(waiting) = &landing {
        let listed = parked(&machine.repository).unwrap();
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
            is_ignored || memory.had_versions.contains(version) || is_named(path),
            "{path:?} at {version} is neither reachable nor among {leftovers:?}"
        );
    }
    // If every clone were kept, the checks above would pass and show nothing.
    assert!(leftovers.is_empty() || !agents.is_plain, "a plain clone is kept for {leftovers:?}");

    if is_end && !matches!(cut, Cut::BeforeRecording | Cut::BeforeDeleting) && leftovers.is_empty()
    {
        machine.workspace.empty().unwrap();
    }
}

fn assert_user_loses_nothing(before: &Side, after: &Side) {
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

fn take(machine: &mut Machine, memory: &mut Memory) {
    if parked(&machine.repository).unwrap().is_empty() {
        return;
    }
    memory.note(&machine.users_side());
    machine.as_user(scripts::TIDY, "");
    let Some(waiting) = parked(&machine.repository).unwrap().into_iter().next() else { return };
    let before = machine.users_side();
    memory.note(&before);
    let said = machine.run_as_user(&format!("{} 2>&1 && echo taken", waiting.command));
    if !said.ends_with("taken\n") {
        assert!(said.contains("CONFLICT"), "`{}` failed: {said}", waiting.command);
        return machine.as_user(scripts::TIDY, "");
    }
    let still = parked(&machine.repository).unwrap();
    assert!(still.iter().all(|entry| entry.waiting_on != waiting.waiting_on), "{still:?}");
    // Two kinds of commit may come back, since the user asks for them: the waiting commits, and all
    // those of a branch that is gone.
    let back = &(&memory.removed(&before) & &machine.users_side().on_branch) - &machine.own_commits;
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

fn play_out(actions: Vec<Action>) {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(play(actions));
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
    let commit = Action::Agent(scripts::COMMIT, "a");
    for script in scripts::AGENT {
        play_out(vec![commit.clone(), Action::Agent(script, "a")]);
    }
    for script in scripts::USER {
        play_out(vec![commit.clone(), Action::User(script, "a")]);
    }
}

#[test]
fn a_landing_that_left_no_trace_of_its_end_is_not_made_again() {
    let commit = Action::Agent(scripts::COMMIT, "a");
    let purge = Action::User("git reset --hard HEAD~; git reflog expire --expire=now --all", "");
    play_out(vec![commit, Action::Land(Cut::BeforeRecording), purge, Action::Land(Cut::Nowhere)]);
}
