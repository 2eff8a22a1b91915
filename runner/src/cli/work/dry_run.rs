//! This module implements `ringwall work --dry-run`, which needs no engine, makes no branch and
//! accepts no policy.

use std::collections::BTreeSet;

use anyhow::Result;
use ringwall_base::error::Exit;
use ringwall_base::policy_file;
use ringwall_base::project::Project;
use ringwall_base::text::escape;
use ringwall_base::ui;
use ringwall_policy::Policy;
use ringwall_sandbox::accept::Snapshot;
use ringwall_work::pipeline::{Job, Progress, ProjectContext, Scope, has_agent};
use ringwall_work::store::{Phase, RunId, Stage, Store, Subject};
use serde::Serialize;

use crate::terminal;

#[derive(Serialize)]
struct PlannedRun<'a> {
    #[serde(flatten)]
    subject: &'a Subject,
    resumes: Option<RunId>,
    after: Vec<String>,
    steps: Vec<PlannedStage>,
}

#[derive(Serialize)]
struct PlannedStage {
    name: String,
    role: String,
    harness: Option<String>,
    model: Option<String>,
    /// These are the gates' commands, if the stage has no agent.
    runs: Vec<String>,
    writes: String,
    hosts: BTreeSet<String>,
    secrets: Vec<String>,
    /// The stage has passed already, and would not run.
    passed: bool,
}

/// Returns the checkout's policy without accepting it. A real run would first ask about anything
/// that it widens.
pub(super) fn proposed(project: &Project) -> Result<Snapshot> {
    Snapshot::of(project, policy_file::read_if_present(&project.policy_path())?.as_deref())
}

pub(super) async fn show(
    context: &ProjectContext,
    store: &Store,
    jobs: &[Job],
    json: bool,
) -> Result<Exit> {
    let mut all = Vec::new();
    let mut warnings = BTreeSet::new();
    for job in jobs {
        warnings.extend(context.roles().check(&job.stages)?);
        let progress = job.run.map(|run| Progress::load(store, run)).transpose()?;
        let mut steps = Vec::new();
        for stage in job.stages.iter().filter(|stage| stage.phase != Phase::Land) {
            let share = Snapshot::parse(ringwall_sandbox::baseline::bind(
                context.roles().share(&stage.role)?.text(),
            )?)?;
            let share =
                context.roles().with_preset_keys(share.clone()).await.unwrap_or_else(|error| {
                    warnings.insert(format!("{error:#}"));
                    share
                });
            warnings.extend(share.policy().snapshot.warnings.get("secrets").cloned());
            steps.push(step(context, job, stage, share.policy(), progress.as_ref())?);
        }
        all.push(PlannedRun {
            subject: &job.subject,
            resumes: job.run,
            after: job.after.iter().map(ToString::to_string).collect(),
            steps,
        });
    }
    warnings.iter().for_each(ui::warn);
    if json { terminal::print_json(&all) } else { all.iter().try_for_each(PlannedRun::print) }?;
    Ok(Exit::SUCCESS)
}

fn step(
    context: &ProjectContext,
    job: &Job,
    stage: &Stage,
    share: &Policy,
    progress: Option<&Progress>,
) -> Result<PlannedStage> {
    let agent = has_agent(stage)
        .then(|| context.roles().load(&stage.role))
        .transpose()?
        .map(|role| role.agent);
    let scope = Scope::of(stage, job.subject.unit.as_ref(), context.policy(), &[]);
    let gates = context.policy().work.gates.iter().filter(|_| agent.is_none());
    Ok(PlannedStage {
        name: stage.name.clone(),
        role: stage.role.clone(),
        runs: gates.map(|gate| gate.run.clone()).collect(),
        model: agent.as_ref().and_then(|agent| agent.model.clone()),
        harness: agent.map(|agent| agent.name),
        writes: scope.map_or("nothing".to_owned(), |scope| scope.describe()),
        hosts: hosts(share),
        secrets: share.secrets.keys().cloned().collect(),
        passed: progress.is_some_and(|progress| progress.has_passed(&stage.name)),
    })
}

fn hosts(policy: &Policy) -> BTreeSet<String> {
    let services = policy.services.iter().map(|service| service.target().to_string());
    policy.allowed_entries().iter().map(ToString::to_string).chain(services).collect()
}

impl PlannedRun<'_> {
    fn print(&self) -> Result<()> {
        let resumes = self.resumes.map(|run| format!(", going on with {run}")).unwrap_or_default();
        let after: String = self.after.iter().map(|id| format!(", after {id}")).collect();
        terminal::print(escape(&format!(
            "{}: {}{after}{resumes}",
            self.subject.branch, self.subject.title
        )))?;
        for step in &self.steps {
            let agent: Vec<_> = step.harness.iter().chain(&step.model).cloned().collect();
            let or_none =
                |all: Vec<String>| if all.is_empty() { "none".to_owned() } else { all.join(", ") };
            terminal::print(format_args!(
                "\n  {}{}",
                step.name,
                if step.passed { " (passed)" } else { "" }
            ))?;
            for (what, text) in [
                if agent.is_empty() {
                    ("runs", or_none(step.runs.clone()))
                } else {
                    ("harness", agent.join(", "))
                },
                ("writes", step.writes.clone()),
                ("hosts", or_none(step.hosts.iter().cloned().collect())),
                ("secrets", or_none(step.secrets.clone())),
            ] {
                terminal::print(format_args!("    {what:8} {}", escape(&text)))?;
            }
        }
        terminal::print("")
    }
}
