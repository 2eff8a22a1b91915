//! Which units build on which.

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;

use super::{Crew, Job};
use crate::unit::{self, Unit, UnitId};

const HEADINGS: [&str; 3] = ["blocked by", "blocked-by", "depends on"];
const KEYS: [&str; 2] = ["depends_on", "blocked_by"];

/// The units that this one lists in its record's front matter, or under a heading.
pub(super) fn blockers(crew: &Crew, unit: &Unit) -> Result<Vec<UnitId>> {
    // An issue's text lists issues, and those are in the record as units.
    let is_issue = unit.record.field(unit::SOURCE).is_some_and(|source| source.contains("://"));
    let spec = unit.read(&crew.repository, unit::SPEC)?.filter(|_| !is_issue).unwrap_or_default();
    let mut ids = Vec::new();
    for name in named(&spec).into_iter().chain(named(unit.record.text())) {
        let found = unit::find(&crew.repository, name);
        ids.push(found.with_context(|| format!("{} depends on {name}", unit.id))?.id);
    }
    ids.sort();
    ids.dedup();
    Ok(ids)
}

/// A mention in prose is no dependency, and `#12` is an issue, not a unit.
fn named(text: &str) -> Vec<&str> {
    let is_unit = |word: &&str| word.bytes().take_while(u8::is_ascii_digit).count() >= 4;
    let (mut names, mut under_heading, mut under_key, mut rules) = (Vec::new(), false, false, 0);
    for line in text.lines() {
        rules += usize::from(line.trim_start_matches('\u{feff}').trim() == "---");
        let in_front =
            rules == 1 && text.trim_start_matches('\u{feff}').trim_start().starts_with("---");
        let words =
            |text| str::split(text, |c: char| c.is_whitespace() || ",[]()`'\"*/:".contains(c));
        if in_front {
            let (key, value) = line.split_once(':').unwrap_or(("", line));
            under_key = if key.is_empty() {
                under_key
            } else {
                KEYS.contains(&key.trim().replace('-', "_").as_str())
            };
            names.extend(
                words(value).filter(|word| under_key && word.starts_with(char::is_numeric)),
            );
        } else if let Some(heading) = line.strip_prefix("## ") {
            under_heading =
                HEADINGS.contains(&heading.trim().trim_end_matches(':').to_lowercase().as_str());
        } else if under_heading {
            let lead = |word: &&str| matches!(*word, "" | "-" | "+" | "x" | "changes" | "and");
            names.extend(words(line).filter(|word| !lead(word)).take_while(is_unit));
        }
    }
    names.into_iter().map(|name| name.trim_end_matches('.')).collect()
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
    pub(super) fn waits_for(&self, other: &Job) -> bool {
        other.subject.unit.as_ref().is_some_and(|id| self.after.contains(id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dependencies_are_listed_and_never_only_mentioned() {
        for (text, names) in [
            (
                "---\nkind: task\ndepends_on: [3, \"0004-x\"]\ntimestamp: 2026-01-01\n---\n",
                &["3", "0004-x"][..],
            ),
            ("---\r\nblocked-by:\r\n  - 0003\r\nsupersedes: 0009\r\n---\r\n- 0008\r\n", &["0003"]),
            (
                "## Blocked by\n- [0003-a](../0003-a)\n* `changes/0004-b`: see 0009\n## Log\n0008",
                &["0003-a", "0004-b"],
            ),
            (
                "## depends on:\n0003, 0004 and 0005.\nThe 2026 budget, and #12.",
                &["0003", "0004", "0005"],
            ),
            ("This depends on 0003.\n---\ndepends_on: 4", &[]),
        ] {
            assert_eq!(named(text), names, "{text}");
        }
    }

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
