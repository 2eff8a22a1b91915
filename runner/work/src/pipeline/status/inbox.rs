//! This module lists what runs want of a person, and records what a person tells a run.

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use ringwall_base::error::Failure;
use ringwall_base::project::Project;
use serde::Serialize;

use crate::pipeline::Progress;
use crate::store::{
    Answer, Event, QuestionTopic, RunFilter, RunId, RunState, RunSummary, Stop, Store,
};

/// A question or a flagged choice that waits for a person. Its texts are an agent's.
#[derive(Clone, Debug, Serialize)]
pub struct OpenPoint {
    pub run: RunId,
    /// The project's top folder.
    pub root: std::path::PathBuf,
    pub branch: String,
    pub step: u32,
    pub stage: String,
    /// What the question is about. A flagged choice has none, and holds nothing up.
    pub about: Option<QuestionTopic>,
    pub text: String,
    pub since: Timestamp,
}

/// Lists the open questions and unread choices of one project, or of all.
pub fn open_points(store: &Store, project: Option<&Project>) -> Result<Vec<OpenPoint>> {
    let project = project.map(Project::key);
    let mut all = Vec::new();
    for run in store
        .runs(&RunFilter { project, for_a_person: true, ..RunFilter::default() })?
        .into_iter()
        .rev()
    {
        let progress = Progress::load(store, run.id)?;
        let questions = progress.questions().map(|(step, about, text)| (step, Some(about), text));
        let questions = questions.filter(|_| run.state == RunState::Parked);
        let choices = progress.steps[progress.read..].iter().flat_map(|step| {
            let flagged = step
                .report
                .iter()
                .flat_map(|report| &report.choices)
                .filter(|choice| choice.flagged);
            flagged.map(move |choice| (step, None, choice.summary.as_str()))
        });
        all.extend(questions.chain(choices).map(|(step, about, text)| OpenPoint {
            run: run.id,
            root: run.root.clone(),
            branch: run.branch.clone(),
            step: step.start.step,
            stage: step.start.stage.name.clone(),
            about,
            text: text.to_owned(),
            since: step.ended.unwrap_or(step.started),
        }));
    }
    Ok(all)
}

/// Answers the question that `step` asked. Whoever takes the run up next goes on from there.
pub fn answer(store: &Store, run: RunId, step: u32, yes: Option<bool>, text: &str) -> Result<()> {
    let progress = Progress::load(store, run)?;
    refuse_if_replaced(store, &progress)?;
    let open = progress.questions().find(|(asker, ..)| asker.start.step == step);
    let gone = || Failure::no(format!("that question of {run} is no longer open"));
    let (_, about, _) = open.with_context(gone)?;
    let yes = match (yes, about) {
        (Some(yes), _) => yes,
        (None, QuestionTopic::Question) if !text.trim().is_empty() => true,
        (None, QuestionTopic::Question) => bail!(Failure::usage("the answer is empty")),
        (None, _) => bail!(Failure::usage(format!("the question of {run} takes a yes or a no"))),
    };
    let answer = Answer { yes, text: text.trim().to_owned() };
    store.append(run, Event::Answered { step, answer }).map(drop)
}

/// Fails if `work --restart` has left this run behind, since it must not land on the new run's
/// branch.
pub(in crate::pipeline) fn refuse_if_replaced(store: &Store, progress: &Progress) -> Result<()> {
    let id = progress.id;
    match store.replacement(id)?.filter(|_| progress.subject.is_whole_pipeline()) {
        Some(later) => bail!(Failure::no(format!("{later} has replaced {id}")).hint(format!(
            "`ringwall work {later}` goes on with that one, and `ringwall stop {id}` ends this one"
        ))),
        None => Ok(()),
    }
}

/// Stops a run, whether or not a runner has it. A runner that does ends its sandboxes first.
pub fn cancel(store: &Store, run: RunId) -> Result<()> {
    let event = match store.lock_run(run)? {
        // The run may have finished while its runner still had it.
        Some(_hold) if store.run(run)?.is_some_and(|summary| summary.state == RunState::Done) => {
            return Ok(());
        }
        Some(_hold) => {
            return store.append(run, Event::Stopped { stop: Stop::Cancelled }).map(drop);
        }
        None => Event::CancelRequested,
    };
    store.append(run, event).map(drop)
}

/// Finds a run by its id, or the latest run of a unit or a branch. With no name, it finds the
/// project's latest.
pub fn find_run(store: &Store, project: &Project, name: Option<&str>) -> Result<RunSummary> {
    let missing = || {
        let what = name.map_or("yet".to_owned(), |name| format!("for {name:?}"));
        Failure::usage(format!("this project has no run {what}"))
            .hint("`ringwall status` lists the runs")
    };
    if let Some(Ok(id)) = name.map(str::parse::<RunId>) {
        let run = store.run(id)?.with_context(missing)?;
        if run.root != project.root() {
            let root = run.root.to_string_lossy();
            let root = shlex::try_quote(&root)?;
            bail!(missing().hint(format!("{id} is another project's; add `-C {root}`")));
        }
        return Ok(run);
    }
    let latest = RunFilter { project: Some(project.key()), limit: Some(1), ..RunFilter::default() };
    let found = match name {
        Some(name) => store.latest_named(project.key(), name)?,
        None => store.runs(&latest)?.pop(),
    };
    found.with_context(missing)
}
