//! This module finds which units build on which, and orders jobs by that.

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;

use crate::pipeline::{Job, ProjectContext};
use crate::unit::{self, Unit, UnitId};

/// Returns the units that this one lists as blockers, in front matter or under a heading.
pub fn blockers(context: &ProjectContext, unit: &Unit) -> Result<Vec<UnitId>> {
    // An issue's text lists other issues. Their units are in the record already.
    let is_issue = unit.record.field(unit::SOURCE).is_some_and(|source| source.contains("://"));
    let spec =
        unit.read(&context.repository, unit::SPEC)?.filter(|_| !is_issue).unwrap_or_default();
    let mut ids = Vec::new();
    for name in
        unit::blocker_names(&spec).into_iter().chain(unit::blocker_names(unit.record.text()))
    {
        let found = unit::find(&context.repository, &name);
        ids.push(found.with_context(|| format!("{} depends on {name}", unit.id))?.id);
    }
    ids.sort();
    ids.dedup();
    Ok(ids)
}

/// Puts each job after those that it builds on, and otherwise keeps their order.
pub fn in_order(mut jobs: Vec<Job>) -> Result<Vec<Job>> {
    let mut ordered = Vec::new();
    while !jobs.is_empty() {
        let Some(at) = jobs.iter().position(|job| !jobs.iter().any(|other| job.waits_for(other)))
        else {
            let names: Vec<_> =
                jobs.iter().flat_map(|job| &job.subject.unit).map(ToString::to_string).collect();
            bail!(Failure::usage(format!("the dependencies of {} form a cycle", names.join(", "))));
        };
        ordered.push(jobs.remove(at));
    }
    Ok(ordered)
}

impl Job {
    pub(in crate::pipeline) fn waits_for(&self, other: &Job) -> bool {
        other.subject.unit.as_ref().is_some_and(|id| self.after.contains(id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_follow_what_they_build_on_and_a_cycle_is_an_error() {
        let job = |number: u32, after: &[u32]| {
            let id = |number| format!("{number:04}-x");
            let subject = serde_json::json!({"command": "work", "title": "", "branch": "b", "unit": id(number)});
            let after = after.iter().map(|&number| id(number).parse().unwrap()).collect();
            Job {
                subject: serde_json::from_value(subject).unwrap(),
                stages: Vec::new(),
                after,
                run: None,
            }
        };
        let jobs = in_order(vec![job(1, &[3]), job(2, &[9]), job(3, &[])]).unwrap();
        let numbers: Vec<_> =
            jobs.iter().flat_map(|job| &job.subject.unit).map(UnitId::number).collect();
        assert_eq!(numbers, [2, 3, 1]);
        assert!(
            in_order(vec![job(1, &[2]), job(2, &[1])]).unwrap_err().to_string().contains("cycle")
        );
    }
}
