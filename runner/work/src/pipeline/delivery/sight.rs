//! What follows from one look at a pull request. No I/O.

use std::time::Duration;

use ringwall_base::git::Commit;

use super::trouble::Trouble;
use crate::forge::{CheckState, CiCheck, Hold, MERGE_COMMAND, Pull, PullState};
use crate::store::RunId;

/// Checks report one by one, within seconds of a push. Unless the policy names them all, green
/// must last this long.
const SETTLING: Duration = Duration::from_secs(15);

/// How long a run that will not merge waits for the first word from CI.
const FIRST_REPORT: Duration = Duration::from_secs(120);

/// What lifts a request for changes.
const OBJECTION: &str = "to approve, or the request for changes to be dismissed";

pub(super) struct Sight {
    pub(super) pull: Pull,
    /// The policy lets this run merge.
    pub(super) merges: bool,
    /// The commit that passed every stage.
    pub(super) head: Commit,
    /// The forge's branch is at another commit.
    pub(super) is_moved: bool,
    /// It is stacked on a branch that has been merged.
    pub(super) is_stale_stack: bool,
    /// Why it cannot go into the reference branch, whatever its checks say.
    pub(super) barred: Option<String>,
    pub(super) trouble: Option<Trouble>,
    /// The implementer has been told of this very trouble.
    pub(super) is_old_trouble: bool,
    pub(super) checks: Vec<CiCheck>,
    /// Checks that must pass. With none, `expects_checks` says whether any must.
    pub(super) required: Vec<String>,
    pub(super) expects_checks: bool,
    pub(super) names_all_checks: bool,
    pub(super) unresolved: usize,
    /// Those whose request for changes stands.
    pub(super) objectors: Vec<String>,
    pub(super) holds: Vec<Hold>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Next {
    /// It is merged or closed.
    Ended,
    Moved,
    Retarget,
    Fix(Trouble),
    Wait(String),
    /// Only a person can help.
    Hold(String),
    Merge,
    /// The rest is a person's.
    Leave,
}

impl Sight {
    /// `waited` is how long the run has been watching this commit.
    pub(super) fn next(&self, waited: Duration) -> Next {
        let mut awaited = self.awaited_people();
        match self.next_but_for_people(waited) {
            Next::Wait(reason) => awaited.insert(0, reason),
            Next::Merge if !awaited.is_empty() => {}
            next => return next,
        }
        Next::Wait(awaited.join(", and for "))
    }

    /// Each person who holds the merge, with what lifts their hold.
    fn awaited_people(&self) -> Vec<String> {
        let objectors = self.objectors.iter().filter(|_| self.merges);
        let objections = objectors.map(|login| format!("{login} {OBJECTION}"));
        let others = self.holds.iter().filter(|hold| !self.objectors.contains(&hold.login));
        objections.chain(others.map(Hold::to_string)).collect()
    }

    /// The reason that a run parks with, when it has waited long enough.
    pub(super) fn parked_for(&self, awaited: &str, run: RunId) -> String {
        let url = &self.pull.url;
        format!("{url} still waits for {awaited}; `ringwall work {run}` goes on from there")
    }

    fn next_but_for_people(&self, waited: Duration) -> Next {
        let pending = self.checks.iter().filter(|check| check.state == CheckState::Pending);
        let mut awaited: Vec<_> = pending.map(|check| check.name.as_str()).collect();
        let may_report = self.merges || waited < FIRST_REPORT;
        let has_passed = |name: &String| {
            self.checks.iter().any(|it| it.name == *name && it.state == CheckState::Passed)
        };
        let silent = self.required.iter().filter(|name| !has_passed(name));
        awaited.extend(silent.filter(|_| may_report).map(String::as_str));
        awaited.sort_unstable();
        awaited.dedup();
        match (&self.trouble, &self.barred) {
            _ if self.pull.state != PullState::Open => Next::Ended,
            _ if self.is_moved => Next::Moved,
            _ if self.pull.head != self.head => Next::Wait("the forge to show the push".into()),
            _ if self.is_stale_stack => Next::Retarget,
            (Some(trouble), _) if self.is_old_trouble => Next::Hold(format!(
                "{trouble}, and the implementer changed nothing: {}",
                self.pull.url
            )),
            (Some(trouble), _) => Next::Fix(trouble.clone()),
            _ if !awaited.is_empty() => Next::Wait(format!("the check {}", awaited.join(", "))),
            _ if self.expects_checks && may_report => Next::Wait("a check to pass".into()),
            _ if !self.merges => Next::Leave,
            (_, Some(barred)) => Next::Hold(format!("{} is not merged: {barred}", self.pull.url)),
            _ if self.pull.is_draft => Next::Wait("a person to mark it as ready".into()),
            _ if self.unresolved > 0 => Next::Wait("a person to resolve its review threads".into()),
            _ => Next::Merge,
        }
    }

    pub(super) fn settling(&self) -> Duration {
        if self.names_all_checks { Duration::ZERO } else { SETTLING }
    }
}

/// Whether the reason that a run parked with is out of date about who holds the merge.
pub(super) fn names_other_people(parked_for: &str, awaited: &str) -> bool {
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

    fn next(waited: u64, change: impl FnOnce(&mut Sight)) -> String {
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
            head: head.clone(),
            base: "main".into(),
            updated: Default::default(),
        };
        let mut sight = Sight {
            pull,
            merges: true,
            head,
            is_moved: false,
            is_stale_stack: false,
            barred: None,
            trouble: None,
            is_old_trouble: false,
            checks: vec![check("ci", CheckState::Passed)],
            required: vec!["ci".into()],
            expects_checks: false,
            names_all_checks: true,
            unresolved: 0,
            objectors: Vec::new(),
            holds: Vec::new(),
        };
        change(&mut sight);
        let next = format!("{:?}", sight.next(Duration::from_secs(waited)));
        next.split('(').next().unwrap().to_owned()
    }

    #[test]
    fn each_doubt_alone_stops_a_merge_however_long_it_lasts() {
        assert_eq!(next(0, |_| {}), "Merge");
        type Doubt = fn(&mut Sight);
        let doubts: [(Doubt, &str); 13] = [
            (|it| it.checks = vec![check("ci", CheckState::Skipped)], "Wait"),
            (|it| it.merges = false, "Leave"),
            (|it| it.pull.state = PullState::Closed, "Ended"),
            (|it| it.is_moved = true, "Moved"),
            (|it| it.pull.head = "b".repeat(40).parse().unwrap(), "Wait"),
            (|it| it.checks.push(check("slow", CheckState::Pending)), "Wait"),
            (|it| it.required.push("silent".into()), "Wait"),
            (|it| it.expects_checks = true, "Wait"),
            (|it| it.barred = Some(String::new()), "Hold"),
            (|it| it.pull.is_draft = true, "Wait"),
            (|it| it.unresolved = 1, "Wait"),
            (|it| it.objectors.push("writer".into()), "Wait"),
            (|it| it.holds.push(Hold::default()), "Wait"),
        ];
        for (at, (doubt, expected)) in doubts.into_iter().enumerate() {
            assert_eq!(next(99_999, doubt), expected, "doubt {at}");
        }
    }

    #[test]
    fn trouble_goes_to_the_implementer_once_and_then_to_a_person() {
        let red = |it: &mut Sight| it.trouble = Some(Trouble::Checks(Vec::new()));
        assert_eq!(next(0, red), "Fix");
        assert_eq!(next(0, |it| (red(it), it.is_old_trouble = true).1), "Hold");
    }

    #[test]
    fn a_run_that_will_not_merge_gives_up_on_a_silent_ci() {
        let silent =
            |it: &mut Sight| (it.merges, it.checks, it.expects_checks) = (false, Vec::new(), true);
        assert_eq!([next(0, silent), next(999, silent)], ["Wait", "Leave"]);
    }
}
