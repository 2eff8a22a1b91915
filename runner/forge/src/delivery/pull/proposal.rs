//! This module writes a pull request's title, base and description. Whatever an agent wrote is made
//! inert, so that the forge shows it as plain text.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use minijinja::{Environment, Value, context};
use ringwall_base::excerpt::clip;
use ringwall_base::git::Repository;
use ringwall_work::pipeline::stages::IMPLEMENT;
use ringwall_work::pipeline::{Progress, Step, Tips, cost};
use ringwall_work::store::Phase;
use ringwall_work::unit::{self, SOURCE, UnitId, UnitKind};

use super::{RunView, own_pull, template};
use crate::forge::markdown::{code, inert, unlink};
use crate::forge::{Forge, Proposal, Pull};
use crate::tracker::IssueKey;

/// Forges take titles of up to 255 characters.
const MAX_TITLE_BYTES: usize = 200;

const TYPES: [&str; 11] =
    ["feat", "fix", "chore", "docs", "refactor", "perf", "test", "build", "ci", "style", "revert"];

/// Opens the pull request, or brings it up to date.
pub(super) fn propose(run: RunView) -> Result<Pull> {
    let RunView { forge, progress, .. } = run;
    let subject = &run.job.subject;
    let known = match own_pull(forge, progress)? {
        Some(pull) => Some(pull),
        None => forge.pull_from(subject.branch.as_str())?,
    };
    let Some(id) = &subject.unit else { return known.context("its pull request is gone") };
    let unit = unit::find(&run.context.repository, &id.to_string())?;
    let source = unit.record.field(SOURCE);
    let key = source.and_then(|source| IssueKey::of_source(forge, source));
    let base = run.stack().base_for(known.as_ref())?;
    let below = run.stack().unmerged_blockers()?.pop().map(|blocker| blocker.branch.to_string());
    let stacked_on = (base != forge.base.as_str()).then(|| base.clone()).or(below);
    let stacked_on = stacked_on.as_deref().map(code);
    let mut title = title(unit.record.kind(), &subject.title);
    let origin = match (&key, source) {
        (Some(key @ IssueKey::Own(_)), _) => Some(format!("Closes {key}")),
        (Some(key), Some(source)) => {
            title = format!("{title} ({key})");
            url::Url::parse(source).ok().map(|url| format!("Closes [{key}](<{url}>)"))
        }
        (_, source) => source.map(|source| format!("From {}", code(source))),
    };
    let repository = &run.context.repository;
    let size = size(repository, progress.require_tips()?, id)?;
    let values = context! { origin, stacked_on, size, ..description(forge, progress)? };
    let template = match &known {
        Some(pull) => template::filled_in(pull),
        None => template::of(forge, repository, &run.context.upstream.tip()?)?,
    };
    let body = template::joined(render(include_str!("pull.md.jinja"), values)?, template);
    let is_draft = run.context.policy().forge.draft;
    let proposal = Proposal { branch: subject.branch.to_string(), base, title, body, is_draft };
    match known {
        Some(pull) => forge.update(&pull, &proposal).map(|()| pull),
        None => forge.open(&proposal),
    }
}

/// Says whether a step's report may be quoted. In a public repository, nothing is quoted of a
/// step that found or dealt with a security finding.
pub(super) fn may_quote(forge: &Forge, step: &Step) -> bool {
    !forge.about.is_public || !step.touches_security()
}

/// Counts the files and lines of the change, without the unit's own files.
fn size(repository: &Repository, Tips { base, head }: &Tips, unit: &UnitId) -> Result<Value> {
    let diff =
        repository.git(["diff-tree", "-r", "-M", "--numstat", "--no-ext-diff", "--no-textconv"]);
    let own_files = format!(":(exclude,literal){}", unit.path());
    let listed = diff.args([base.as_str(), head.as_str(), "--", ".", &own_files]).text()?;
    // A binary file has a dash in place of each count.
    let sum = |column: usize| -> u64 {
        listed.lines().filter_map(|line| line.split('\t').nth(column)?.parse::<u64>().ok()).sum()
    };
    Ok(context! { files => listed.lines().count(), added => sum(0), removed => sum(1) })
}

/// Returns what the description says of the run.
fn description(forge: &Forge, progress: &Progress) -> Result<Value> {
    let quoted = || progress.steps.iter().filter(|step| may_quote(forge, step));
    let reports = || quoted().flat_map(|step| &step.report);
    let first = quoted().find(|step| {
        step.start.stage.name == IMPLEMENT
            && step.report.as_ref().is_some_and(|report| report.head.is_some())
    });
    let gated = progress.steps.iter().rfind(|step| step.start.stage.phase == Phase::Gates);
    let gates = gated.iter().flat_map(|step| &step.report).flat_map(|report| &report.gates);
    let hosts = |all: &BTreeMap<String, u64>| {
        all.keys().map(|host| code(host).replace('|', "\\|")).collect::<Vec<_>>().join(", ")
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
        summary => first.and_then(|step| step.report.as_ref()).map(|report| inert(&report.summary)),
        gated => gated.map(|step| step.start.commit.to_string()),
        gates => gates.map(|gate| context! { name => inert(&gate.name), run => code(&gate.run), passed => gate.passed() }).collect::<Vec<_>>(),
        choices => reports().flat_map(|report| &report.choices).filter(|choice| choice.flagged).map(|choice| inert(&choice.summary)).collect::<Vec<_>>(),
        afterwards => reports().flat_map(|report| &report.afterwards).map(|task| inert(task)).collect::<Vec<_>>(),
        sandboxes => sandboxes.collect::<Vec<_>>(),
        run => progress.id.to_string(),
        cost => inert(&cost(progress.usage().cost, progress.unpriced())),
    })
}

pub(in crate::delivery) fn conventional_type(kind: UnitKind) -> &'static str {
    match kind {
        UnitKind::Feature => "feat",
        UnitKind::Bug => "fix",
        UnitKind::Task => "chore",
    }
}

/// Returns a title in the form of Conventional Commits, since a squash makes it the commit's
/// subject.
fn title(kind: UnitKind, text: &str) -> String {
    let text = unlink(&clip(text.trim().trim_end_matches('.'), MAX_TITLE_BYTES));
    let own = text.split_once(": ").and_then(|(head, _)| head.split(['(', '!']).next());
    if own.is_some_and(|own| TYPES.contains(&own)) {
        return text;
    }
    let (first, rest) = text.split_at(text.chars().next().map_or(0, char::len_utf8));
    let is_name = rest.split(' ').next().is_some_and(|word| word.contains(char::is_uppercase));
    format!(
        "{}: {}{rest}",
        conventional_type(kind),
        if is_name { first.to_owned() } else { first.to_lowercase() }
    )
}

pub(in crate::delivery) fn render(template: &str, values: Value) -> Result<String> {
    Ok(Environment::new().render_str(template, values)?.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_is_conventional_once() {
        for (kind, text, expected) in [
            (UnitKind::Feature, "Add search.", "feat: add search"),
            (UnitKind::Bug, "OAuth loops", "fix: OAuth loops"),
            (UnitKind::Bug, "docs(api)!: drop v1", "docs(api)!: drop v1"),
            (UnitKind::Task, "Draft: {{ é }}", "chore: draft: {{ é }}"),
            (UnitKind::Task, "Fixes #3", "chore: fixes #\u{2060}3"),
        ] {
            assert_eq!(title(kind, text), expected);
        }
    }
}
