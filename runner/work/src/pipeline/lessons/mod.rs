//! Lessons are what recent runs teach. They are drawn from the event log each time, and written
//! nowhere.
//!
//! What an author or its code said goes only to roles that write, so that no run can prime the
//! reviewer of a later one.

mod alike;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use jiff::Timestamp;
use ringwall_base::excerpt::listed;
use ringwall_base::file_tree::FileTree;
use ringwall_base::git::Repository;
use ringwall_base::project::Project;
use ringwall_base::state::{read_stored, write_whole};
use ringwall_policy::Work;

use self::alike::Gist;
use super::stages::{IMPLEMENT, SECURITY, writes};
use super::{Progress, ProjectContext, Step, commits};
use crate::knowledge::{Knowledge, KnowledgeEntry, KnowledgeKind, RECENT, role_named};
use crate::role::Brief;
use crate::store::{
    Cause, FAILED_CHECKS, Finding, Phase, RunFilter, RunId, Stage, Standing, StepVerdict, Stop,
    Store,
};

/// This is a busy week's runs. All of them are read for each prompt.
const MAX_RUNS: usize = 50;

/// This many runs are listed to find those, since reviews of pull requests do not count.
const MAX_LISTED: u32 = 1000;

/// This many findings of one run are used, since each is compared with all the others.
const MAX_FINDINGS: usize = 40;

/// This many runs that landed in their first round are given as examples, each with this many
/// files.
const MAX_EXAMPLES: usize = 3;
const MAX_EXAMPLE_FILES: usize = 12;

/// This file in the project's state lists the sightings that a person has dismissed. Only the
/// latest are kept.
const FORGOTTEN_FILE: &str = "forgotten";
const MAX_FORGOTTEN: usize = 10_000;

const IMPLEMENTER: &str = "implementer";

pub struct Lessons {
    /// The recent runs, the oldest first.
    runs: Vec<Progress>,
    forgotten: BTreeSet<String>,
}

/// The times that one thing was seen.
#[derive(Default)]
struct Seen<'a> {
    texts: Vec<(RunId, &'a str)>,
    sightings: Vec<String>,
}

/// Adds what a stage should know to its brief, and returns warnings for the user. `own` is the
/// run that asks, which does not teach itself.
pub(super) fn teach(
    context: &ProjectContext,
    store: &Store,
    stage: &Stage,
    own: Option<&Progress>,
    brief: &mut Brief,
) -> Result<Vec<String>> {
    let budget = context.pipeline().knowledge as usize;
    if budget == 0 {
        return Ok(Vec::new());
    }
    let mut known = Knowledge::default();
    known.read_rules(&context.upstream.files()?)?;
    known.read_notes(&FileTree::Folder(context.project.root().to_owned()))?;
    let mut lessons = Lessons::of(store, &context.project)?;
    lessons.runs.retain(|run| own.is_none_or(|own| own.id != run.id && !are_rivals(own, run)));
    known.entries.extend(lessons.entries(&context.policy().work, &context.repository));
    let share = known.select(&stage.role, writes(stage), budget);
    share.add_to(brief);
    let unfit = share.left_out.iter().any(|entry| entry.kind == KnowledgeKind::Rule).then(|| {
        format!("some rules for the {} do not fit `knowledge` under [pipeline]", stage.role)
    });
    Ok([known.faults.clone(), unfit.into_iter().collect()].concat())
}

/// Says whether two runs are variants of one unit. Those are meant to be independent.
fn are_rivals(one: &Progress, other: &Progress) -> bool {
    one.subject.unit == other.subject.unit && one.subject.variant != other.subject.variant
}

impl Lessons {
    pub fn of(store: &Store, project: &Project) -> Result<Lessons> {
        let filter = RunFilter {
            project: Some(project.key()),
            limit: Some(MAX_LISTED),
            ..RunFilter::default()
        };
        let since = Timestamp::now() - RECENT;
        // Anyone can open a pull request, and so choose what its review is about.
        let recent = store
            .runs(&filter)?
            .into_iter()
            .filter(|run| run.updated > since && run.command != "review");
        // Another command may prune a run between its listing and here.
        let mut runs: Vec<_> =
            recent.take(MAX_RUNS).flat_map(|run| Progress::load(store, run.id)).collect();
        runs.reverse();
        Ok(Lessons { runs, forgotten: forgotten(project)?.into_iter().collect() })
    }

    /// Dismisses an entry. It comes back only if it recurs in later runs.
    pub fn forget(project: &Project, entry: &KnowledgeEntry) -> Result<()> {
        let _alone = project.state().lock(FORGOTTEN_FILE)?;
        let all = [forgotten(project)?, entry.sightings.clone()].concat();
        let kept = &all[all.len().saturating_sub(MAX_FORGOTTEN)..];
        write_whole(&project.state().path().join(FORGOTTEN_FILE), kept.join("\n"))
    }

    pub fn entries(&self, work: &Work, repository: &Repository) -> Vec<KnowledgeEntry> {
        [self.gates(work), self.checks(), self.slips(), self.findings(), self.examples(repository)]
            .concat()
    }

    /// Finds the gates that keep failing. The preflight does not count, since a gate that was red
    /// before any work is not the work's failure.
    fn gates(&self, work: &Work) -> Vec<KnowledgeEntry> {
        let mut entries = Vec::new();
        for gate in &work.gates {
            let name = &gate.name;
            let role = gate.owner.as_deref().unwrap_or(IMPLEMENTER);
            let mut failures = Seen::default();
            let mut cure = Seen::default();
            for run in &self.runs {
                let mut is_red = false;
                let mut last = None;
                for (step, report) in
                    run.steps.iter().filter_map(|step| Some((step, step.report.as_ref()?)))
                {
                    let Stage { phase, role: own, .. } = &step.start.stage;
                    last = if own == role { Some(&report.summary) } else { last };
                    let result = report.gates.iter().find(|result| result.name == *name);
                    let Some(result) = result.filter(|_| *phase == Phase::Gates) else { continue };
                    if !result.passed() {
                        self.note(&mut failures, run, &format!("gate {name}"), &result.output);
                    } else if let Some(summary) =
                        last.filter(|_| is_red && !has_security_findings(run))
                    {
                        self.note(&mut cure, run, &format!("cure {name}"), summary);
                    }
                    is_red = !result.passed();
                }
            }
            let Some(failure) = failures.failure(role, &format!("The gate {name} failed")) else {
                continue;
            };
            entries.push(failure);
            entries.extend(cure.texts.last().map(|&(run, said)| {
                let title = format!("What the {role} last did to make the gate {name} pass");
                KnowledgeEntry {
                    runs: vec![run],
                    ..cure.entry(KnowledgeKind::Pattern, role, &title, said)
                }
            }));
        }
        entries
    }

    fn checks(&self) -> Vec<KnowledgeEntry> {
        let mut all: BTreeMap<_, Seen> = BTreeMap::new();
        for run in &self.runs {
            let failed = run.findings.iter().filter(|finding| finding.source == FAILED_CHECKS);
            for (what, log) in failed.filter_map(|finding| finding.summary.split_once(":\n")) {
                self.note(all.entry(what).or_default(), run, what, log);
            }
        }
        all.iter().filter_map(|(what, seen)| seen.failure(IMPLEMENTER, what)).collect()
    }

    /// Finds the kinds of attempt that the runner keeps refusing or stopping for what the agent
    /// itself did.
    fn slips(&self) -> Vec<KnowledgeEntry> {
        let mut all: BTreeMap<_, Seen> = BTreeMap::new();
        for (run, step) in
            self.runs.iter().flat_map(|run| run.steps.iter().map(move |step| (run, step)))
        {
            let stage = &step.start.stage;
            for reason in slips_of(step) {
                // What follows the colon may quote the agent.
                let (what, more) = reason.split_once([':', ';']).unwrap_or((reason, ""));
                let what = what.split(", and ").next().unwrap_or(what);
                let seen = all.entry((&stage.role, what)).or_default();
                let more = if writes(stage) { more.trim() } else { "" };
                self.note(seen, run, &format!("{} {what}", stage.role), more);
            }
        }
        let recurring = all.iter().filter(|(_, seen)| seen.recurs());
        let entries = recurring.map(|((role, what), seen)| {
            let title = format!("An attempt of the {role} did not count: {what}");
            seen.entry(
                KnowledgeKind::Failure,
                role,
                &title,
                seen.texts.last().map_or("", |&(_, text)| text),
            )
        });
        entries.collect()
    }

    fn findings(&self) -> Vec<KnowledgeEntry> {
        let mut groups: Vec<((String, bool), Gist, Seen)> = Vec::new();
        for run in &self.runs {
            for finding in
                run.findings.iter().filter(|finding| is_upheld(finding, run)).take(MAX_FINDINGS)
            {
                let key = (role_named(&finding.owner), finding.source == SECURITY);
                let gist = Gist::of(&finding.summary);
                let at =
                    groups.iter().position(|(own, like, _)| *own == key && like.is_like(&gist));
                let at = at.unwrap_or_else(|| {
                    groups.push((key, gist, Seen::default()));
                    groups.len() - 1
                });
                self.note(
                    &mut groups[at].2,
                    run,
                    &format!("finding {:?}", finding.id),
                    &finding.summary,
                );
            }
        }
        let recurring = groups.iter().filter(|(_, _, seen)| seen.recurs());
        let entries = recurring.map(|&((ref role, security), _, ref seen)| {
            let text = seen.texts[0].1.trim();
            let first =
                text.lines().next().and_then(|line| line.split(". ").next()).unwrap_or(text);
            let mut entry =
                seen.entry(KnowledgeKind::Finding, role, &format!("Reviews found: {first}"), text);
            if security {
                // An author's summary goes into the record and the pull request.
                let why = "it is a security finding, which an agent could repeat in public";
                entry.withheld.get_or_insert(why.into());
            }
            KnowledgeEntry { security, ..entry }
        });
        entries.collect()
    }

    /// Finds work that passed at once. An example has only what a person wrote or a reviewer saw:
    /// the title, and the names of the files.
    fn examples(&self, repository: &Repository) -> Vec<KnowledgeEntry> {
        let is_checked = |stage: &Stage| matches!(stage.phase, Phase::Gates | Phase::Review);
        let clean = self.runs.iter().rev().filter(|run| {
            (run.stop == Some(Stop::Done) && run.round == 1)
                && (run.has_stage(IMPLEMENT) && run.stages.iter().any(is_checked))
        });
        let examples = clean.take(MAX_EXAMPLES).filter_map(|run| {
            let tips = run.tips.as_ref()?;
            let unit = run.subject.unit.as_ref()?;
            let mut files = commits::changed(repository, &tips.base, &tips.head).ok()?;
            files.retain(|path| !std::path::Path::new(path).starts_with(unit.path()));
            let mut seen = Seen::default();
            self.note(&mut seen, run, "example", "");
            let title = format!("Passed in its first round: {}", run.subject.title);
            let text =
                format!("{} changed {}", unit.path(), listed(files, MAX_EXAMPLE_FILES).join(", "));
            (!seen.texts.is_empty())
                .then(|| seen.entry(KnowledgeKind::Pattern, "planner", &title, &text))
        });
        examples.collect()
    }

    fn note<'a>(&self, seen: &mut Seen<'a>, run: &Progress, what: &str, text: &'a str) {
        let sighting = format!("{} {what}", run.id);
        if !self.forgotten.contains(&sighting) {
            seen.texts.push((run.id, text));
            seen.sightings.push(sighting);
        }
    }
}

impl Seen<'_> {
    fn runs(&self) -> Vec<RunId> {
        self.texts.iter().map(|&(run, _)| run).collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn recurs(&self) -> bool {
        self.runs().len() > 1
    }

    fn entry(&self, kind: KnowledgeKind, role: &str, title: &str, text: &str) -> KnowledgeEntry {
        let entry = KnowledgeEntry::new(kind, vec![role.to_owned()], title, text);
        KnowledgeEntry { runs: self.runs(), sightings: self.sightings.clone(), ..entry }
    }

    fn failure(&self, role: &str, title: &str) -> Option<KnowledgeEntry> {
        self.recurs().then(|| {
            let text = match &alike::shared_lines(&self.texts)[..] {
                [] => "Its output differed each time.".to_owned(),
                lines => format!("More than once it printed:\n    {}", lines.join("\n    ")),
            };
            self.entry(KnowledgeKind::Failure, role, title, &text)
        })
    }
}

/// Returns the reasons for which the agent's own attempts did not count. Those start with "it" or
/// "its", whereas a harness that broke is called by its name.
fn slips_of(step: &Step) -> impl Iterator<Item = &str> {
    let last = match step.verdict() {
        Some(StepVerdict::Failed { cause, reason }) if *cause != Cause::GaveUp => Some(reason),
        _ => None,
    };
    let all = step.refusals.iter().chain(last).map(String::as_str);
    all.filter(|reason| reason.starts_with("it ") || reason.starts_with("its "))
}

/// Says whether a reviewer or a person raised the finding, and nobody declined, waived or dropped
/// it.
fn is_upheld(finding: &Finding, run: &Progress) -> bool {
    let is_review = run.has_stage(&finding.source) || finding.source == super::REVIEW_THREADS;
    is_review
        && !finding.owner.is_empty()
        && (finding.standing == Standing::Open
            || finding.standing == Standing::Closed && finding.reason.is_none())
}

fn has_security_findings(run: &Progress) -> bool {
    run.findings.iter().any(|finding| finding.source == SECURITY)
}

fn forgotten(project: &Project) -> Result<Vec<String>> {
    let text = read_stored(&project.state().path().join(FORGOTTEN_FILE))?;
    Ok(text.unwrap_or_default().lines().map(str::to_owned).collect())
}
