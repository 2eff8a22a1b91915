//! This module decides what happens to a pull request next. It does no I/O.

use std::time::Duration;

use ringwall_base::git::Commit;
use ringwall_work::store::RunId;

use super::queue::Queue;
use super::rework::Rework;
use crate::forge::{CheckState, CiCheck, Hold, MERGE_COMMAND, Pull, PullState, covers};

/// CI checks report one by one, within seconds of a push. Unless the policy names them all, they
/// must stay green for this long.
const SETTLING: Duration = Duration::from_secs(15);

/// A run that will not merge waits this long for the first report from CI.
const FIRST_REPORT: Duration = Duration::from_secs(120);

/// This text says what lifts a request for changes.
const OBJECTION: &str = "to approve, or the request for changes to be dismissed";

pub(in crate::delivery) struct PullStatus {
    pub(in crate::delivery) pull: Pull,
    /// The policy lets this run merge.
    pub(super) merges: bool,
    /// The commit that passed every stage.
    pub(super) head: Commit,
    /// The forge's branch is at another commit.
    pub(super) is_moved: bool,
    /// The pull request is stacked on a branch that has been merged.
    pub(super) is_stale_stack: bool,
    /// Why the pull request cannot go into the reference branch, whatever its CI checks say.
    pub(super) barred: Option<String>,
    pub(super) rework: Option<Rework>,
    /// The implementer has been told of this very rework before.
    pub(super) is_old_rework: bool,
    pub(super) checks: Vec<CiCheck>,
    /// The names of the CI checks that must pass. If there are none, `expects_checks` says whether
    /// any must.
    pub(super) required: Vec<String>,
    pub(super) expects_checks: bool,
    pub(super) names_all_checks: bool,
    /// The repository's rules want a CI check for each of these patterns. One that was skipped
    /// will do, as it does for the forge.
    pub(super) demanded: Vec<String>,
    pub(super) lacks_approval: bool,
    pub(super) unresolved: usize,
    /// These bots opened some of those threads, and the policy does not list them.
    pub(super) unlisted_bots: Vec<String>,
    pub(super) queue: Queue,
    /// The people whose request for changes stands.
    pub(super) objectors: Vec<String>,
    pub(super) holds: Vec<Hold>,
}

#[derive(Clone, Debug, PartialEq)]
pub(in crate::delivery) enum Action {
    /// The pull request is merged or closed.
    Ended,
    /// Someone else has pushed to the branch.
    Moved,
    /// The pull request must be aimed at another branch.
    Retarget,
    Fix(Rework),
    /// The run waits for what the text names.
    Wait(String),
    /// Only a person can help.
    Park(String),
    Merge,
    /// The run's commit is in the merge queue, and may stay there.
    Stay,
    /// The run's commit must come out of the merge queue.
    Withdraw,
    /// The run's commit has left the merge queue without a merge.
    Dropped,
    /// The run is done, and leaves the merge to a person.
    Leave,
}

impl PullStatus {
    /// Decides what to do. `waited` is how long the run has been watching this commit.
    pub(in crate::delivery) fn next(&self, waited: Duration) -> Action {
        match (self.queue, self.next_but_for_queue(waited)) {
            (_, Action::Ended) => Action::Ended,
            (Queue::Own, Action::Merge) => Action::Stay,
            (Queue::Own, _) => Action::Withdraw,
            (Queue::Dropped, _) => Action::Dropped,
            (Queue::Others, _) => Action::Wait("the merge queue".into()),
            (Queue::Outside, next) => next,
        }
    }

    /// Says whether nothing stands in the way of a merge, wherever the pull request is in a queue.
    pub(super) fn may_merge(&self) -> bool {
        self.next_but_for_queue(Duration::ZERO) == Action::Merge
    }

    fn next_but_for_queue(&self, waited: Duration) -> Action {
        let mut awaited = self.awaited_people();
        match self.next_but_for_people(waited) {
            Action::Wait(reason) => awaited.insert(0, reason),
            Action::Merge if !awaited.is_empty() => {}
            next => return next,
        }
        Action::Wait(awaited.join(", and for "))
    }

    /// Lists each person who holds the merge, with what lifts their hold.
    fn awaited_people(&self) -> Vec<String> {
        let objectors = self.objectors.iter().filter(|_| self.merges);
        let objections = objectors.map(|login| format!("{login} {OBJECTION}"));
        let others = self.holds.iter().filter(|hold| !self.objectors.contains(&hold.login));
        objections.chain(others.map(Hold::to_string)).collect()
    }

    /// Returns the reason that a run parks with, when it has waited long enough.
    pub(super) fn parked_for(&self, awaited: &str, run: RunId) -> String {
        let url = &self.pull.url;
        format!("{url} still waits for {awaited}; `ringwall work {run}` goes on from there")
    }

    fn next_but_for_people(&self, waited: Duration) -> Action {
        let pending = self.checks.iter().filter(|check| check.state == CheckState::Pending);
        let mut awaited: Vec<_> = pending.map(|check| check.name.as_str()).collect();
        let may_report = self.merges || waited < FIRST_REPORT;
        let has_passed = |name: &String| {
            self.checks.iter().any(|check| check.name == *name && check.state == CheckState::Passed)
        };
        let silent = self.required.iter().filter(|name| !has_passed(name));
        let has_reported =
            |pattern: &String| self.checks.iter().any(|check| covers(pattern, &check.name));
        let silent = silent.chain(self.demanded.iter().filter(|pattern| !has_reported(pattern)));
        awaited.extend(silent.filter(|_| may_report).map(String::as_str));
        awaited.sort_unstable();
        awaited.dedup();
        match (&self.rework, &self.barred) {
            _ if self.pull.state != PullState::Open => Action::Ended,
            _ if self.is_moved => Action::Moved,
            _ if self.pull.head != self.head => Action::Wait("the forge to show the push".into()),
            _ if self.is_stale_stack => Action::Retarget,
            (Some(rework), _) if self.is_old_rework => Action::Park(format!(
                "{rework}, and the implementer changed nothing: {}",
                self.pull.url
            )),
            (Some(rework), _) => Action::Fix(rework.clone()),
            _ if !awaited.is_empty() => Action::Wait(format!("the check {}", awaited.join(", "))),
            _ if self.expects_checks && may_report => Action::Wait("a check to pass".into()),
            _ if !self.merges => Action::Leave,
            (_, Some(barred)) => Action::Park(format!("{} is not merged: {barred}", self.pull.url)),
            _ if self.pull.is_draft => Action::Wait("a person to mark it as ready".into()),
            _ if self.unresolved > 0 => {
                let bots =
                    self.unlisted_bots.iter().map(|bot| format!(" (`review_bots` lacks {bot})"));
                Action::Wait(format!(
                    "a person to resolve its review threads{}",
                    String::from_iter(bots)
                ))
            }
            _ if self.lacks_approval => Action::Wait("the approvals that its rules require".into()),
            _ => Action::Merge,
        }
    }

    pub(super) fn settling(&self) -> Duration {
        if self.names_all_checks { Duration::ZERO } else { SETTLING }
    }
}

/// Says whether the reason that a run parked with is out of date about who holds the merge.
pub(in crate::delivery) fn names_other_people(parked_for: &str, awaited: &str) -> bool {
    let names_people = |text: &str| text.contains(MERGE_COMMAND) || text.contains(OBJECTION);
    !parked_for.contains(&format!("waits for {awaited};"))
        && (names_people(parked_for) || names_people(awaited))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(name: &str, state: CheckState) -> CiCheck {
        CiCheck { name: name.into(), state, detail: String::new(), log: None }
    }

    fn next(waited: u64, change: impl FnOnce(&mut PullStatus)) -> String {
        let head: Commit = "a".repeat(40).parse().unwrap();
        let pull = Pull {
            number: 1,
            url: String::new(),
            title: String::new(),
            body: String::new(),
            state: PullState::Open,
            is_draft: false,
            is_checking: false,
            author: Default::default(),
            branch: "work".into(),
            is_fork: false,
            source: None,
            head: head.clone(),
            base: "main".into(),
            updated: Default::default(),
        };
        let mut status = PullStatus {
            pull,
            merges: true,
            head,
            is_moved: false,
            is_stale_stack: false,
            barred: None,
            rework: None,
            is_old_rework: false,
            checks: vec![check("ci", CheckState::Passed)],
            required: vec!["ci".into()],
            expects_checks: false,
            names_all_checks: true,
            demanded: vec!["c*".into()],
            lacks_approval: false,
            unresolved: 0,
            unlisted_bots: Vec::new(),
            queue: Queue::Outside,
            objectors: Vec::new(),
            holds: Vec::new(),
        };
        change(&mut status);
        let next = format!("{:?}", status.next(Duration::from_secs(waited)));
        next.split('(').next().unwrap().to_owned()
    }

    #[test]
    fn each_doubt_alone_stops_a_merge_however_long_it_lasts() {
        assert_eq!(next(0, |_| {}), "Merge");
        assert_eq!(next(0, |status| status.queue = Queue::Own), "Stay");
        type Doubt = fn(&mut PullStatus);
        let doubts: [(Doubt, &str); 15] = [
            (|status| status.demanded.push("silent".into()), "Wait"),
            (|status| status.lacks_approval = true, "Wait"),
            (|status| status.checks = vec![check("ci", CheckState::Skipped)], "Wait"),
            (|status| status.merges = false, "Leave"),
            (|status| status.pull.state = PullState::Closed, "Ended"),
            (|status| status.is_moved = true, "Moved"),
            (|status| status.pull.head = "b".repeat(40).parse().unwrap(), "Wait"),
            (|status| status.checks.push(check("slow", CheckState::Pending)), "Wait"),
            (|status| status.required.push("silent".into()), "Wait"),
            (|status| status.expects_checks = true, "Wait"),
            (|status| status.barred = Some(String::new()), "Park"),
            (|status| status.pull.is_draft = true, "Wait"),
            (|status| status.unresolved = 1, "Wait"),
            (|status| status.objectors.push("writer".into()), "Wait"),
            (|status| status.holds.push(Hold::default()), "Wait"),
        ];
        for (at, (doubt, expected)) in doubts.into_iter().enumerate() {
            assert_eq!(next(99_999, doubt), expected, "doubt {at}");
            let queued = next(99_999, |status| (doubt(status), status.queue = Queue::Own).1);
            assert_eq!(
                queued,
                if expected == "Ended" { expected } else { "Withdraw" },
                "doubt {at}"
            );
        }
    }

    #[test]
    fn rework_goes_to_the_implementer_once_and_then_to_a_person() {
        let red = |status: &mut PullStatus| status.rework = Some(Rework::Checks(Vec::new()));
        assert_eq!(next(0, red), "Fix");
        assert_eq!(next(0, |status| (red(status), status.is_old_rework = true).1), "Park");
    }

    #[test]
    fn a_run_that_will_not_merge_gives_up_on_a_silent_ci() {
        let silent = |status: &mut PullStatus| {
            (status.merges, status.checks, status.expects_checks) = (false, Vec::new(), true)
        };
        assert_eq!([next(0, silent), next(999, silent)], ["Wait", "Leave"]);
    }
}
