//! The pull request's title, base and description. Agents' words stay text.

use std::collections::BTreeMap;

use anyhow::Result;
use minijinja::{Environment, Value, context};
use ringwall_base::excerpt::clip;

use super::Case;
use crate::forge::markdown::{code, inert, unlink};
use crate::forge::{Proposal, Pull};
use crate::pipeline::stages::{IMPLEMENT, SECURITY};
use crate::pipeline::{Step, cost};
use crate::store::Phase;
use crate::tracker::IssueKey;
use crate::unit::{self, SOURCE, UnitKind};

/// Forges take 255 characters.
const MAX_TITLE_BYTES: usize = 200;

const TYPES: [&str; 11] =
    ["feat", "fix", "chore", "docs", "refactor", "perf", "test", "build", "ci", "style", "revert"];

impl Case<'_> {
    /// Opens the pull request, or brings it up to date.
    pub(super) fn propose(&self) -> Result<Pull> {
        let subject = &self.job.subject;
        let known = self
            .pull()?
            .map_or_else(|| self.forge.pull_from(subject.branch.as_str()), |it| Ok(Some(it)))?;
        let unit = match (&subject.unit, known.clone()) {
            (Some(id), _) => unit::find(&self.crew.repository, &id.to_string())?,
            (None, known) => {
                return known.ok_or_else(|| anyhow::anyhow!("its pull request is gone"));
            }
        };
        let source = unit.record.field(SOURCE);
        let key = source.and_then(|source| IssueKey::of_source(self.forge, source));
        let base = self.base_for(known.as_ref())?;
        let stacked_on = (base != self.forge.base.as_str()).then(|| code(&base));
        let mut title = title(unit.record.kind(), &subject.title);
        let origin = match (&key, source) {
            (Some(key @ IssueKey::Own(_)), _) => Some(format!("Closes {key}")),
            (Some(key), Some(source)) => {
                title = format!("{title} ({key})");
                url::Url::parse(source).ok().map(|url| format!("Closes [{key}](<{url}>)"))
            }
            (_, source) => source.map(|source| format!("From {}", code(source))),
        };
        let body = render(include_str!("pull.md.jinja"), self.story(origin, stacked_on)?)?;
        let proposal = Proposal { branch: subject.branch.to_string(), base, title, body };
        match known {
            Some(pull) => self.forge.update(&pull, &proposal).map(|()| pull),
            None => self.forge.open(&proposal),
        }
    }

    /// The branch that it is stacked on, or else the reference branch. A person's choice is kept.
    pub(super) fn base_for(&self, pull: Option<&Pull>) -> Result<String> {
        let wanted =
            self.unmerged_blockers()?.pop().map_or(self.forge.base.clone(), |unit| unit.branch);
        let Some(pull) = pull.filter(|pull| pull.base != wanted.as_str()) else {
            return Ok(wanted.to_string());
        };
        let stack = unit::find(&self.crew.repository, &pull.base).ok();
        let was_stacked = stack.is_some_and(|unit| {
            unit.branch.as_str() == pull.base && self.job.after.contains(&unit.id)
        });
        Ok(if was_stacked { wanted.to_string() } else { pull.base.clone() })
    }

    /// In public, nothing is quoted of a step that found or dealt with a security finding.
    pub(super) fn may_quote(&self, step: &Step) -> bool {
        !self.forge.about.is_public || !step.touches_security()
    }

    fn story(&self, origin: Option<String>, stacked_on: Option<String>) -> Result<Value> {
        let progress = self.progress;
        let quoted = || progress.steps.iter().filter(|step| self.may_quote(step));
        let reports = || quoted().flat_map(|step| &step.report);
        let first = quoted().find(|step| {
            step.start.stage.name == IMPLEMENT
                && step.report.as_ref().is_some_and(|it| it.head.is_some())
        });
        let gated = progress.steps.iter().rfind(|step| step.start.stage.phase == Phase::Gates);
        let gates = gated.iter().flat_map(|step| &step.report).flat_map(|report| &report.gates);
        let hosts = |all: &BTreeMap<String, u64>| {
            all.keys().map(|it| code(it).replace('|', "\\|")).collect::<Vec<_>>().join(", ")
        };
        let sandboxes = progress.steps.iter().flat_map(|step| {
            step.sandboxes.iter().map(move |egress| {
                context! {
                    step => format!("{} {}", step.start.step, step.start.stage.name),
                    proven => egress.proof.as_ref().is_some_and(|proof| proof.ok),
                    policy => format!("{:.12}", egress.policy_digest.as_deref().unwrap_or("-")),
                    contacted => hosts(&egress.contacted),
                    refused => hosts(&egress.refused),
                    audit => egress.audit_head.map_or("-".to_owned(), |head| head.to_string()),
                }
            })
        });
        Ok(context! {
            origin,
            stacked_on,
            summary => first.and_then(|step| step.report.as_ref()).map(|it| inert(&it.summary)),
            gated => gated.map(|step| step.start.commit.to_string()),
            gates => gates.map(|it| context! { name => inert(&it.name), run => code(&it.run), passed => it.passed() }).collect::<Vec<_>>(),
            choices => reports().flat_map(|it| &it.choices).filter(|it| it.flagged).map(|it| inert(&it.summary)).collect::<Vec<_>>(),
            afterwards => reports().flat_map(|it| &it.afterwards).map(|it| inert(it)).collect::<Vec<_>>(),
            sandboxes => sandboxes.collect::<Vec<_>>(),
            run => progress.id.to_string(),
            cost => inert(&cost(progress.usage().cost, progress.unpriced())),
        })
    }
}

impl Step {
    /// Its report may tell of a security finding.
    pub(in crate::pipeline) fn touches_security(&self) -> bool {
        let mut findings = self.report.iter().flat_map(|report| &report.findings);
        self.start.stage.name == SECURITY || findings.any(|finding| finding.source == SECURITY)
    }
}

pub(super) fn conventional_type(kind: UnitKind) -> &'static str {
    match kind {
        UnitKind::Feature => "feat",
        UnitKind::Bug => "fix",
        UnitKind::Task => "chore",
    }
}

/// A title as Conventional Commits has it, since a squash makes it the commit's subject.
fn title(kind: UnitKind, words: &str) -> String {
    let words = unlink(&clip(words.trim().trim_end_matches('.'), MAX_TITLE_BYTES));
    let own = words.split_once(": ").and_then(|(head, _)| head.split(['(', '!']).next());
    if own.is_some_and(|own| TYPES.contains(&own)) {
        return words;
    }
    let (first, rest) = words.split_at(words.chars().next().map_or(0, char::len_utf8));
    let is_name = rest.split(' ').next().is_some_and(|word| word.contains(char::is_uppercase));
    format!(
        "{}: {}{rest}",
        conventional_type(kind),
        if is_name { first.to_owned() } else { first.to_lowercase() }
    )
}

pub(super) fn render(template: &str, values: Value) -> Result<String> {
    Ok(Environment::new().render_str(template, values)?.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_is_conventional_once() {
        for (kind, words, expected) in [
            (UnitKind::Feature, "Add search.", "feat: add search"),
            (UnitKind::Bug, "OAuth loops", "fix: OAuth loops"),
            (UnitKind::Bug, "docs(api)!: drop v1", "docs(api)!: drop v1"),
            (UnitKind::Task, "Draft: {{ é }}", "chore: draft: {{ é }}"),
            (UnitKind::Task, "Fixes #3", "chore: fixes #\u{2060}3"),
        ] {
            assert_eq!(title(kind, words), expected);
        }
    }
}
