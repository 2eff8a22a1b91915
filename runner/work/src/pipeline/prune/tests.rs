use ringwall_base::git::Commit;
use ringwall_base::git::sample::Sample;
use tempfile::TempDir;

use super::*;
use crate::harness::Activity;
use crate::pipeline::run::pin_name;
use crate::store::{Cause, Delivery, Event, Move, Stop, Subject};

const RECORD: &str = "changes/0001-a/record.md";

struct Lab {
    sample: Sample,
    store: Store,
    project: Project,
    state: TempDir,
}

impl Lab {
    fn new() -> Lab {
        let (sample, state) = (Sample::new(), tempfile::tempdir().unwrap());
        let project = Project::at(sample.repository.top()).unwrap().kept_in(state.path());
        Lab { store: Store::at(state.path()).unwrap(), sample, project, state }
    }

    fn set_status(&self, status: &str) {
        self.sample.commit(&[(RECORD, &format!("---\nkind: task\nstatus: {status}\n---\n"))]);
    }

    /// Makes a run with some activity, a home of 100 kB and a ref, which then has `events`.
    fn run(&self, command: &str, branch: &str, events: &[Event]) -> RunLock {
        let unit = (command == "work").then(|| "0001-a".parse().unwrap());
        let (command, branch, title) = (command.into(), branch.parse().unwrap(), String::new());
        let subject = Subject { command, unit, variant: None, title, branch, task: None };
        let hold = self.store.create(&self.project, &subject).unwrap();
        let activity = Activity::Text { text: "a private remark".into() };
        for event in [&[Event::Activity { step: 1, activity }], events].concat() {
            self.store.append(hold.run(), event).unwrap();
        }
        fs::create_dir_all(self.home(hold.run())).unwrap();
        fs::write(self.home(hold.run()).join("cache"), noise()).unwrap();
        self.sample.git(&format!("update-ref {} main", pin_name(hold.run())));
        hold
    }

    fn home(&self, run: RunId) -> PathBuf {
        run_folder(&self.project, run).join("01-implement/home")
    }

    /// Prunes as if `days` had passed, and lists the runs that were deleted, thinned and spared.
    fn prune(&self, history: History, days: i64) -> [String; 3] {
        let (project_at, now) = (|_: &Path| Ok(self.project.clone()), Timestamp::now());
        let now = now + jiff::SignedDuration::from_hours(24 * days);
        let done = Pruner::new(&self.store, &project_at).unwrap().prune(&history, now).unwrap();
        let named = |runs: BTreeSet<RunId>| Vec::from_iter(runs.iter().map(RunId::to_string));
        [done.deleted, done.thinned, done.spared.into_keys().collect()]
            .map(|runs| named(runs).join(" "))
    }

    fn prune_all(&self) -> [String; 3] {
        self.prune(History::default(), 999)
    }
}

/// Returns bytes that take their full room even on a disk that compresses.
fn noise() -> Vec<u8> {
    let block = |n: u32| ring::digest::digest(&ring::digest::SHA256, &n.to_be_bytes());
    (0..3125).flat_map(|n| block(n).as_ref().to_vec()).collect()
}

fn stopped(stop: Stop) -> Event {
    Event::Stopped { stop }
}

fn failed() -> Event {
    stopped(Stop::Failed { cause: Cause::Rounds, reason: String::new() })
}

fn committed(head: Commit) -> Event {
    Event::Moved { base: head.clone(), head, why: Move::Record }
}

#[test]
fn an_old_run_goes_with_its_folder_its_ref_its_lock_and_its_words() {
    let lab = Lab::new();
    let run = lab.run("agent", "main", &[stopped(Stop::Done)]).run();
    let traces = || {
        let in_file = |name| fs::read(lab.state.path().join(name)).unwrap_or_default();
        let log = [in_file("events.db"), in_file("events.db-wal")].concat();
        [
            lab.store.run(run).unwrap().is_some(),
            run_folder(&lab.project, run).exists(),
            lab.sample.repository.resolve(&pin_name(run)).unwrap().is_some(),
            lab.state.path().join("r1.lock").exists(),
            String::from_utf8_lossy(&log).contains("a private remark"),
        ]
    };
    assert_eq!(lab.prune(History::default(), 179), ["", "", ""]);
    assert_eq!(traces(), [true; 5]);
    assert_eq!(lab.prune(History::default(), 181), ["r1", "", ""]);
    assert_eq!(traces(), [false; 5]);
    assert_eq!(lab.run("agent", "main", &[]).run().to_string(), "r2");
}

#[test]
fn a_run_that_is_live_waits_for_a_person_or_has_the_only_copy_of_commits_is_not_touched() {
    let lab = Lab::new();
    let live = lab.run("agent", "a", &[]);
    let parked = lab.run("agent", "b", &[stopped(Stop::Parked { reason: "?".into() })]).run();
    let alone = lab.sample.git("commit-tree main^{tree} -p main -m Alone");
    let unlanded = lab.run("agent", "c", &[committed(alone.parse().unwrap()), failed()]).run();
    lab.sample.git(&format!("update-ref {} {alone}", pin_name(unlanded)));

    assert_eq!(lab.prune(History { max_size: 1, ..History::default() }, 999), ["", "", "r2 r3"]);
    for run in [live.run(), parked, unlanded] {
        assert!(lab.home(run).exists() && lab.store.activity_count(run).unwrap() == 1);
    }
    drop(live);
    lab.store.append(parked, stopped(Stop::Cancelled)).unwrap();
    lab.sample.git(&format!("branch kept {alone}"));
    assert_eq!(lab.prune_all(), ["r1 r2 r3", "", ""]);
}

#[test]
fn the_run_that_keeps_watch_from_starting_a_unit_again_stays_until_the_unit_is_settled() {
    for settled in ["implemented", "cancelled"] {
        let lab = Lab::new();
        lab.set_status("approved");
        (0..2).for_each(|_| drop(lab.run("work", "task-0001-a", &[failed()])));
        assert_eq!(lab.prune_all(), ["r1", "r2", ""]);
        assert_eq!(lab.store.facts("r2".parse().unwrap(), 0).unwrap().len(), 2);
        lab.set_status(settled);
        assert_eq!(lab.prune_all(), ["r2", "", ""]);
    }
}

#[test]
fn an_open_pull_request_and_the_latest_review_keep_their_facts() {
    let lab = Lab::new();
    lab.sample.git("branch fix");
    let opened = Event::Delivery { fact: Delivery::Opened { number: 1, url: String::new() } };
    let own = lab.run("address", "fix", &[opened, stopped(Stop::Done)]).run();
    (0..2).for_each(|_| drop(lab.run("review", "ringwall.scratch/pull-2", &[failed()])));
    assert_eq!(lab.prune_all(), ["r2", "r1 r3", ""]);
    lab.store.append(own, Event::Delivery { fact: Delivery::Merged }).unwrap();
    assert_eq!(lab.prune_all(), ["r1", "", ""]);
}

#[test]
fn a_later_run_stays_while_an_earlier_one_could_pass_for_the_latest() {
    let lab = Lab::new();
    drop(lab.run("agent", "main", &[stopped(Stop::Parked { reason: "?".into() })]));
    drop(lab.run("agent", "main", &[stopped(Stop::Done)]));
    assert_eq!(lab.prune_all(), ["", "r2", "r1"]);
}

#[test]
fn past_the_size_limit_the_oldest_lose_their_homes_before_any_run_is_deleted() {
    let lab = Lab::new();
    (0..4).for_each(|_| drop(lab.run("agent", "main", &[stopped(Stop::Done)])));
    let within = |max_size| lab.prune(History { max_size, ..History::default() }, 0);
    assert_eq!(within(lab.store.bytes().unwrap() + 999_000), ["", "", ""]);
    assert_eq!(within(lab.store.bytes().unwrap() + 290_000), ["", "r1 r2", ""]);
    drop(lab.run("agent", "other", &[stopped(Stop::Parked { reason: "?".into() })]));
    assert_eq!(within(lab.store.bytes().unwrap() + 90_000), ["", "r3 r4", "r5"]);
    assert_eq!(within(1), ["r1 r2 r3 r4", "", "r5"]);
}
