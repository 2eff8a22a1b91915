//! These rules say which of a reviewer's findings count. They are what makes the review loop end.

use std::collections::BTreeSet;
use std::fmt;

use ringwall_policy::Severity;

use crate::pipeline::change::Touched;
use crate::store::{Decline, Finding, Standing};

/// This is the source of the findings that come from a pull request's review threads.
pub const REVIEW_THREADS: &str = "threads";

/// What one review is judged against.
pub(super) struct ReviewScope<'a> {
    pub(super) source: &'a str,
    /// All of the run's findings so far.
    pub(super) earlier: &'a [Finding],
    /// The lines of the whole change. A review of a spec or a plan has none.
    pub(super) touched: Option<&'a Touched>,
    /// In a security review, a finding of at least this severity blocks.
    pub(super) threshold: Option<Severity>,
    /// Returns the stage that must deal with a finding. If there is none, a person must.
    pub(super) owner: &'a dyn Fn(&Finding) -> Option<String>,
}

impl ReviewScope<'_> {
    /// Returns the findings that are new, and the earlier ones whose standing changes.
    pub(super) fn judge(&self, raised: &[Finding]) -> Vec<Finding> {
        let own = || self.earlier.iter().filter(|old| old.source == self.source);
        let mut judged: Vec<Finding> = Vec::new();
        for finding in raised {
            let unclaimed = |old: &&Finding| judged.iter().all(|new| new.id != old.id);
            let old = own().filter(unclaimed).find(|old| is_same(old, finding));
            let id = old.map_or_else(|| self.new_id(finding, &judged), |old| old.id.clone());
            judged.push(self.judge_one(Finding { id, ..finding.clone() }, old));
        }
        let live = [Standing::Open, Standing::Declined, Standing::Disputed];
        let closed: Vec<_> = own()
            .filter(|old| live.contains(&old.standing) && judged.iter().all(|new| new.id != old.id))
            .map(|old| Finding { standing: Standing::Closed, ..old.clone() })
            .collect();
        [judged, closed].concat()
    }

    fn judge_one(&self, mut new: Finding, old: Option<&Finding>) -> Finding {
        let is_grave = self.threshold.is_some() && new.severity >= self.threshold;
        let owner = (self.owner)(&new);
        new.blocking |= is_grave;
        new.source = self.source.to_owned();
        let said = old.and_then(|old| old.reason.clone()).unwrap_or_default();
        let before = old.map(|old| (old.standing, old.blocking));
        let (standing, reason) = match (before, new.blocking) {
            (Some((Standing::Waived, _)), _) => (Standing::Waived, Some(said)),
            (Some((Standing::Declined | Standing::Disputed, true)), true) => {
                (Standing::Disputed, Some(format!("raised again after it was declined: {said}")))
            }
            (Some((Standing::Open | Standing::Closed, true)), true) => {
                (Standing::Disputed, Some("it came back after a round of work on it".to_owned()))
            }
            (Some((Standing::Declined, _)), false) => (Standing::Declined, Some(said)),
            // A hole that the change opens may well show on a line that it did not touch.
            _ if !is_grave && self.is_elsewhere(&new) => {
                (Standing::Dropped, Some("the change does not touch that line".to_owned()))
            }
            (_, true) if owner.is_none() => (Standing::Disputed, None),
            _ => (Standing::Open, None),
        };
        Finding { standing, reason, owner: owner.unwrap_or_default(), ..new }
    }

    fn is_elsewhere(&self, finding: &Finding) -> bool {
        let (Some(touched), Some(path), Some(line)) = (self.touched, &finding.path, finding.line)
        else {
            return false;
        };
        !touched.is_near(path, line)
    }

    /// Chooses a new finding's id. That is the reviewer's own if it is free, since the reviewer
    /// will call the finding that again.
    fn new_id(&self, finding: &Finding, judged: &[Finding]) -> String {
        let stem = if finding.id.is_empty() { self.source } else { &finding.id };
        let is_free = |id: &String| self.earlier.iter().chain(judged).all(|other| other.id != *id);
        let numbered = (2..).map(|number| format!("{stem}.{number}"));
        [stem.to_owned()].into_iter().chain(numbered).find(is_free).unwrap_or_default()
    }
}

/// Says whether `new` repeats `old`. A fresh reviewer may number its findings from 1 again, so an
/// id alone does not make a repeat.
fn is_same(old: &Finding, new: &Finding) -> bool {
    let words = |finding: &Finding| -> BTreeSet<String> {
        let words = finding.summary.split(|c: char| !c.is_alphanumeric());
        words.filter(|word| !word.is_empty()).map(str::to_lowercase).collect()
    };
    let (was, now) = (words(old), words(new));
    let is_alike = 3 * was.intersection(&now).count() > 2 * was.len().min(now.len());
    new.repeats.as_ref() == Some(&old.id)
        || old.path == new.path && (was == now || old.id == new.id && is_alike)
}

/// Returns the findings of `owner` whose standing changes now that it has worked on them. Findings
/// from outside the pipeline are closed here, since no later review would close them.
pub(super) fn after_work(
    earlier: &[Finding],
    owner: &str,
    declines: &[Decline],
    is_reviewed: impl Fn(&str) -> bool,
) -> Vec<Finding> {
    let open = earlier
        .iter()
        .filter(|finding| finding.owner == owner && finding.standing == Standing::Open);
    let changed = open.filter_map(|finding| {
        let (standing, reason) = match declines.iter().find(|decline| decline.finding == finding.id)
        {
            Some(decline) => (Standing::Declined, Some(decline.reason.clone())),
            None if is_reviewed(&finding.source) => return None,
            None => (Standing::Closed, None),
        };
        Some(Finding { standing, reason, ..finding.clone() })
    });
    changed.collect()
}

impl Finding {
    /// Says whether the finding keeps the work from landing.
    pub fn blocks(&self) -> bool {
        self.blocking && matches!(self.standing, Standing::Open | Standing::Disputed)
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}", self.id, if self.blocking { "blocking" } else { "advice" })?;
        self.severity.iter().try_for_each(|severity| write!(f, ", {severity}"))?;
        write!(f, ", {})", self.standing)?;
        self.path.iter().try_for_each(|path| write!(f, " {path}"))?;
        self.line.iter().try_for_each(|line| write!(f, ":{line}"))?;
        write!(f, ": {}", self.summary)?;
        self.reason.iter().try_for_each(|reason| write!(f, " [{reason}]"))
    }
}

#[cfg(test)]
mod tests {
    use super::Standing::*;
    use super::*;

    fn finding(id: &str, summary: &str) -> Finding {
        Finding { id: id.into(), summary: summary.into(), blocking: true, ..Finding::default() }
    }

    fn earlier(standing: Standing) -> Finding {
        let source = "review".into();
        let owner = "implement".into();
        Finding { standing, source, owner, ..finding("F1", "an empty list panics") }
    }

    fn judge(earlier: &[Finding], raised: &[Finding]) -> Vec<(String, Standing)> {
        let touched = Touched::of([("a.rs".to_owned(), "@@ -9,0 +10,2 @@\n+x\n+y\n".to_owned())]);
        let review = ReviewScope {
            source: "review",
            earlier,
            touched: Some(&touched),
            threshold: Some(Severity::High),
            owner: &|_| Some("implement".into()),
        };
        review.judge(raised).into_iter().map(|finding| (finding.id, finding.standing)).collect()
    }

    #[test]
    fn a_finding_that_returns_goes_to_a_person_unless_one_has_settled_it() {
        for again in [
            finding("F1", "An empty list still panics."),
            finding("other", "an empty list panics"),
            Finding { repeats: Some("F1".into()), ..finding("x", "not fixed") },
        ] {
            let again = [again];
            for (before, after) in
                [(Open, Disputed), (Declined, Disputed), (Closed, Disputed), (Waived, Waived)]
            {
                assert_eq!(judge(&[earlier(before)], &again), [("F1".into(), after)]);
            }
        }
    }

    #[test]
    fn a_new_finding_under_an_old_id_is_new_and_the_old_one_closes() {
        let judged = judge(&[earlier(Declined)], &[finding("F1", "the docs name the wrong flag")]);
        assert_eq!(judged, [("F1.2".into(), Open), ("F1".into(), Closed)]);
    }

    #[test]
    fn a_finding_on_an_unchanged_line_is_dropped_unless_it_is_grave() {
        let at = |path: &str, line, severity| {
            let place = Finding { path: Some(path.into()), line, severity, ..finding("F", "x") };
            judge(&[], &[place])[0].1
        };
        assert_eq!(at("a.rs", Some(11), None), Open);
        assert_eq!(at("b.rs", None, None), Open);
        assert_eq!(at("a.rs", Some(90), None), Dropped);
        assert_eq!(at("b.rs", Some(11), Some(Severity::Medium)), Dropped);
        assert_eq!(at("b.rs", Some(11), Some(Severity::High)), Open);
    }

    #[test]
    fn a_security_finding_at_the_threshold_blocks_whatever_the_reviewer_says() {
        let threshold = Some(Severity::High);
        let owner = &|_: &Finding| Some("implement".into());
        let review =
            ReviewScope { source: "security", earlier: &[], touched: None, threshold, owner };
        let blocks = Severity::ALL.map(|(_, severity)| {
            let mild = Finding { blocking: false, severity: Some(severity), ..finding("S", "x") };
            review.judge(&[mild])[0].blocks()
        });
        assert_eq!(blocks, [false, false, true, true]);
    }

    #[test]
    fn only_its_owner_can_decline_a_finding() {
        let declines = [Decline { finding: "F1".into(), reason: "it cannot be empty".into() }];
        let by = |owner| after_work(&[earlier(Open)], owner, &declines, |_| true);
        assert_eq!(by("implement")[0].standing, Declined);
        assert!(by("test").is_empty());
    }
}
