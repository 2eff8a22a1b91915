//! Turns what the checks found into the rows of a report.

use ringwall_protocol::page::{Check, Report, Status};

/// Holds what a check found, if it did not fail.
pub(super) enum Observation {
    Pass(String),
    Warn(String),
    Skip(String),
}

/// An error of any kind fails the check.
pub(super) type CheckResult = anyhow::Result<Observation>;

pub(super) fn check(id: &str, outcome: CheckResult) -> Check {
    let (status, detail) = match outcome {
        Ok(Observation::Pass(detail)) => (Status::Pass, detail),
        Ok(Observation::Warn(detail)) => (Status::Warn, detail),
        Ok(Observation::Skip(detail)) => (Status::Skip, detail),
        Err(error) => (Status::Fail, format!("{error:#}")),
    };
    Check { id: id.into(), status, detail }
}

pub(super) fn add_warning(checks: &mut Vec<Check>, id: &str, text: &str) {
    match checks.iter_mut().find(|check| check.id == id) {
        None => checks.push(check(id, Ok(Observation::Warn(text.into())))),
        Some(found) => {
            found.detail = format!("{}; {text}", found.detail);
            if found.status != Status::Fail {
                found.status = Status::Warn;
            }
        }
    }
}

pub(super) fn report(checks: Vec<Check>) -> Report {
    Report { ok: checks.iter().all(|check| check.status != Status::Fail), checks }
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    #[test]
    fn a_warning_never_hides_a_failure() {
        let mut checks = vec![
            check("a", Ok(Observation::Pass("fine".into()))),
            check("b", Err(anyhow!("broken"))),
        ];
        for id in ["a", "b", "c"] {
            add_warning(&mut checks, id, "mind");
        }
        let found: Vec<_> = checks.iter().map(|check| (check.status, &*check.detail)).collect();
        assert_eq!(
            found,
            [(Status::Warn, "fine; mind"), (Status::Fail, "broken; mind"), (Status::Warn, "mind")]
        );
        assert!(!report(checks).ok);
    }
}
