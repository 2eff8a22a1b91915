//! This property test plays seeded stories on the scripted forges. The clients, the reading of a
//! pull request, the decision, the count of rounds and the merge are the real ones. The test stands
//! in for the pipeline, and keeps its own account of what people have said.

use std::collections::BTreeSet;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use ringwall_base::git::Commit;
use ringwall_lab::Answer;
use ringwall_lab::hosted::Rules;
use ringwall_policy::{Forge as Settings, MergeMethod};
use ringwall_work::store::{Delivery, Finding, QueuePlace};

use super::read::LocalFacts;
use super::rounds::{MAX_ROUNDS, Round};
use super::status::{Action, PullStatus};
use crate::forge::tests::{Lab, PULL};
use crate::forge::{MERGE_COMMAND, MergeResult};

const UNASKED_ROUNDS: u32 = 3;
const BOT: &str = "rabbit[bot]";

#[derive(Clone, Copy, Debug)]
enum Event {
    /// Someone else pushes a commit.
    Push,
    /// The pipeline reviews what the branch has.
    Review,
    /// CI passes or fails on the branch's commit, or starts again.
    Check(Option<bool>),
    Comment(&'static str),
    Thread(&'static str),
    ResolveThreads,
    RequestChanges,
    Approve,
    GoAhead(&'static str),
    BaseMoves,
    /// The reply to the next request that merges, queues or withdraws is lost.
    LoseReply,
    QueueDrops,
}

/// After each event, the runner may read the pull request. If it then decides to merge, the next
/// event comes before it sends the request.
type Story = Vec<(Event, bool)>;

fn stories() -> impl Strategy<Value = Story> {
    let person = || prop::sample::select(&["writer", "bot", "stranger"][..]);
    let event = prop_oneof![
        1 => Just(Event::Push),
        1 => Just(Event::Review),
        5 => Just(Event::Check(Some(true))),
        2 => prop_oneof![Just(Event::Check(Some(false))), Just(Event::Check(None))],
        2 => person().prop_map(Event::Comment),
        1 => prop::sample::select(&["writer", "stranger", BOT][..]).prop_map(Event::Thread),
        1 => Just(Event::ResolveThreads),
        1 => Just(Event::RequestChanges),
        2 => Just(Event::Approve),
        2 => person().prop_map(Event::GoAhead),
        1 => Just(Event::BaseMoves),
        1 => Just(Event::LoseReply),
        1 => Just(Event::QueueDrops),
    ];
    prop::collection::vec((event, prop::bool::weighted(0.7)), 4..14)
}

struct World {
    lab: Lab,
    settings: Settings,
    /// The run's own state is these three, as in the event log.
    head: Commit,
    delivery: Vec<Delivery>,
    findings: Vec<Finding>,
    has_failed: bool,
    commits: u32,
    pushes: u32,
    /// The test's own account is these four.
    reviewed: BTreeSet<String>,
    holders: BTreeSet<&'static str>,
    has_objection: bool,
    has_open_thread: bool,
}

impl World {
    fn new(kind: &'static str, has_queue: bool) -> World {
        let lab = Lab::empty(kind);
        let mut state = lab.hosted.state();
        state.has_full_pages = true;
        // The forge itself enforces neither CI nor people's words, so only Ringwall can.
        state.rules = Rules { has_queue, wants_up_to_date: !has_queue, ..Rules::default() };
        state.open("bot", "work");
        let head = state.head(PULL);
        drop(state);
        let settings = Settings {
            merge_when_green: true,
            checks: Some(vec!["ci".into()]),
            review_bots: vec![BOT.into()],
            ..Settings::default()
        };
        World {
            lab,
            settings,
            head: head.parse().unwrap(),
            delivery: Vec::new(),
            findings: Vec::new(),
            has_failed: false,
            commits: 0,
            pushes: 0,
            reviewed: [head].into(),
            holders: BTreeSet::new(),
            has_objection: false,
            has_open_thread: false,
        }
    }

    fn is_over(&self) -> bool {
        self.has_failed || self.is_merged()
    }

    fn is_merged(&self) -> bool {
        self.lab.hosted.state().pull(PULL).merged.is_some()
    }

    fn happen(&mut self, event: Event) {
        let hosted = &self.lab.hosted;
        let say = |author, body, line| hosted.state().say(PULL, author, body, line).id;
        match event {
            Event::Push => self.add_commit(),
            Event::Review => self.review(),
            Event::Check(Some(passed)) => hosted.state().check(PULL, passed),
            Event::Check(None) => hosted.state().checks.clear(),
            Event::Comment(author) | Event::Thread(author) => {
                let is_thread = matches!(event, Event::Thread(_));
                say(author, "Change this.", is_thread.then_some(("a.rs", 1)));
                self.has_open_thread |= is_thread;
                self.holders.extend(["writer", "bot"].contains(&author).then_some(author));
            }
            Event::ResolveThreads => {
                hosted.state().pull(PULL).notes.iter_mut().for_each(|note| note.is_resolved = true);
                self.has_open_thread = false;
            }
            Event::RequestChanges => {
                hosted.state().say(PULL, "writer", "No.", None).review = Some("CHANGES_REQUESTED");
                self.holders.insert("writer");
                self.has_objection = true;
            }
            Event::Approve => {
                // GitLab keeps one state for each reviewer, and GitHub keeps every review.
                for note in &mut hosted.state().pull(PULL).notes {
                    note.review = note.review.filter(|_| hosted.kind == "github");
                }
                hosted.approve(PULL, "writer", "");
                self.holders.remove("writer");
                self.has_objection = false;
            }
            Event::GoAhead(author) => {
                say(author, MERGE_COMMAND, None);
                self.holders.remove(author);
            }
            Event::BaseMoves => hosted.state().pull(PULL).is_behind = true,
            Event::LoseReply if hosted.has_twists() => {}
            Event::LoseReply => {
                let github = ["PUT /merge", "POST enqueue", "POST dequeue"];
                let gitlab =
                    ["PUT /merge", "POST /101", "POST /cancel_merge_when_pipeline_succeeds"];
                hosted
                    .either(github, gitlab)
                    .iter()
                    .for_each(|write| hosted.twist(write, Answer::Lost));
            }
            Event::QueueDrops => hosted.state().pull(PULL).is_queued = false,
        }
    }

    /// The queue is left as it is, so that only Ringwall can take the new commit out of it.
    fn add_commit(&mut self) {
        self.commits += 1;
        self.lab.hosted.state().pull(PULL).head = Some(format!("{:040}", self.commits));
    }

    fn review(&mut self) {
        let head = self.lab.hosted.state().head(PULL);
        if !self.lab.hosted.state().pull(PULL).is_queued {
            self.head = head.parse().unwrap();
            self.reviewed.insert(head);
        }
    }

    fn status(&self) -> anyhow::Result<PullStatus> {
        let forge = &self.lab.forge;
        let is_queued = forge.rules()?.has_queue && forge.is_queued(PULL)?;
        let pull = forge.require_pull(PULL)?;
        let local = LocalFacts {
            settings: &self.settings,
            delivery: &self.delivery,
            findings: &self.findings,
            head: self.head.clone(),
            last_change: self.head.to_string(),
            is_own: true,
            conflict: None,
            has_unnamed_ci: false,
            barred: None,
            is_moved: pull.head != self.head,
            is_stale_stack: false,
        };
        local.with_forge(forge, pull, is_queued)
    }

    /// Reads the pull request, and does what that calls for.
    fn poll(&mut self, meanwhile: impl FnOnce(&mut World)) {
        match self.status().unwrap().next(Duration::MAX) {
            Action::Fix(rework) => {
                let finding = |id| Finding { id, ..Finding::default() };
                self.findings.extend(rework.ids().into_iter().map(finding));
                self.push(rework.round());
            }
            Action::Merge => {
                meanwhile(self);
                let is_wanted = || Ok(self.status()?.may_merge());
                match self.lab.forge.merge(PULL, &self.head, MergeMethod::Merge, is_wanted).unwrap()
                {
                    MergeResult::Queued => self.record(QueuePlace::Entered),
                    MergeResult::Behind => self.push(Round::Update),
                    _ => {}
                }
            }
            Action::Withdraw => {
                self.lab.forge.leave_queue(PULL).unwrap();
                self.record(QueuePlace::Withdrawn);
            }
            Action::Dropped => self.record(QueuePlace::Dropped),
            _ => {}
        }
        // Whatever is in the queue after a reading could be merged at once.
        if self.is_merged() || self.lab.hosted.state().pull(PULL).is_queued {
            self.assert_may_merge();
        }
    }

    fn record(&mut self, place: QueuePlace) {
        self.delivery.push(Delivery::Queue { commit: self.head.clone(), place });
    }

    fn push(&mut self, round: Round) {
        let Ok(count) = round.count(&self.delivery, UNASKED_ROUNDS) else {
            self.has_failed = true;
            return;
        };
        self.delivery.push(count);
        self.pushes += 1;
        self.lab.hosted.state().pull(PULL).is_behind = false;
        self.add_commit();
        self.review();
    }

    fn assert_may_merge(&self) {
        let (head, checks) = {
            let state = self.lab.hosted.state();
            (state.head(PULL), state.checks.clone())
        };
        assert!(self.reviewed.contains(&head), "an unreviewed commit is merged");
        assert_eq!(checks.get(&head), Some(&true), "a pending or red check is merged");
        let is_objected = self.has_objection || self.has_open_thread || !self.holders.is_empty();
        assert!(!is_objected, "a standing objection is merged");
    }

    fn play(&mut self, story: Story) {
        let mut story = story.into_iter();
        while let Some((event, is_read)) = story.next().filter(|_| !self.is_over()) {
            self.happen(event);
            if is_read {
                self.poll(|world| {
                    story.next().into_iter().for_each(|(event, _)| world.happen(event))
                });
            }
        }
    }

    /// Takes away everything that stands in the way, and lets the runner and the queue finish.
    fn settle(&mut self) {
        for event in [Event::ResolveThreads, Event::Approve, Event::GoAhead("bot")] {
            self.happen(event);
        }
        for _ in 0..5 {
            if self.is_over() {
                return;
            }
            self.happen(Event::Review);
            self.happen(Event::Check(Some(true)));
            self.poll(|_| {});
            let mut state = self.lab.hosted.state();
            if state.pull(PULL).is_queued {
                state.merge(PULL, "queue");
            }
        }
        assert!(self.is_over(), "nothing stands in the way, and it is not merged");
    }
}

fn check_stories(kind: &'static str, has_queue: bool, seed: u64) {
    let rng_seed = RngSeed::Fixed(seed);
    let config = Config {
        cases: 16,
        rng_seed,
        max_shrink_iters: 20,
        failure_persistence: None,
        ..Config::default()
    };
    let played = TestRunner::new(config).run(&stories(), |story| {
        let mut world = World::new(kind, has_queue);
        world.play(story);
        world.settle();
        Ok(())
    });
    played.unwrap();
}

#[test]
fn no_story_merges_an_unreviewed_commit_a_check_that_has_not_passed_or_an_objection() {
    let all = [("github", false), ("github", true), ("gitlab", false), ("gitlab", true)];
    std::thread::scope(|scope| {
        for ((kind, has_queue), seed) in all.into_iter().zip(1..) {
            scope.spawn(move || check_stories(kind, has_queue, seed));
        }
    });
}

#[test]
fn no_story_pushes_without_end_whatever_follows_each_push() {
    let answers =
        [Event::Check(Some(false)), Event::Thread(BOT), Event::Comment("writer"), Event::BaseMoves];
    let endless = |answers: &[Event]| {
        let mut world = World::new("gitlab", false);
        for answer in answers.iter().cycle().take(2 * MAX_ROUNDS as usize) {
            for event in [Event::ResolveThreads, Event::Check(Some(true)), *answer] {
                world.happen(event);
            }
            world.poll(|_| {});
            if world.is_over() {
                break;
            }
            world.lab.hosted.state().pull(PULL).notes.clear();
            world.holders.clear();
        }
        assert!(world.has_failed, "it pushes without end");
        world.pushes
    };
    let alone = answers.map(|answer| endless(&[answer]));
    assert_eq!(alone, [UNASKED_ROUNDS, UNASKED_ROUNDS, MAX_ROUNDS, MAX_ROUNDS]);
    let config = Config {
        cases: 6,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..Config::default()
    };
    let mixes = prop::collection::vec(prop::sample::select(answers.to_vec()), 2..6);
    let played = TestRunner::new(config).run(&mixes, |mix| {
        prop_assert!(endless(&mix) <= MAX_ROUNDS);
        Ok(())
    });
    played.unwrap();
}
