//! What runs want of a person, and what a person can tell a run.

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use ringwall_base::error::Failure;
use ringwall_base::project::Project;
use serde::Serialize;

use super::Progress;
use crate::store::{Answer, Event, QuestionTopic, RunFilter, RunId, RunState, RunSummary, Store};

/// One thing that waits. Its texts are an agent's.
#[derive(Clone, Debug, Serialize)]
pub struct Decision {
    pub run: RunId,
    /// The project's top folder.
    pub root: std::path::PathBuf,
    pub branch: String,
    pub step: u32,
    pub stage: String,
    /// Absent for a flagged choice, which holds nothing up.
    pub about: Option<QuestionTopic>,
    pub text: String,
    pub since: Timestamp,
}

/// The open questions and unread choices of one project, or of all.
pub fn decisions(store: &Store, project: Option<&Project>) -> Result<Vec<Decision>> {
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
            let flagged = step.report.iter().flat_map(|it| &it.choices).filter(|it| it.flagged);
            flagged.map(move |choice| (step, None, choice.summary.as_str()))
        });
        all.extend(questions.chain(choices).map(|(step, about, text)| Decision {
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

/// A run that `work --restart` left behind must not land on the new run's branch.
pub(super) fn refuse_if_replaced(store: &Store, progress: &Progress) -> Result<()> {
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
        // It may have finished while its runner still had it.
        Some(_hold) if store.run(run)?.is_some_and(|it| it.state == RunState::Done) => {
            return Ok(());
        }
        Some(_hold) => {
            return store
                .append(run, Event::Stopped { stop: crate::store::Stop::Cancelled })
                .map(drop);
        }
        None => Event::CancelRequested,
    };
    store.append(run, event).map(drop)
}

/// The run that `words` names: by its id, or the latest of a unit or a branch; else the latest.
pub fn find_run(store: &Store, project: &Project, words: Option<&str>) -> Result<RunSummary> {
    let missing = || {
        let what = words.map_or("yet".to_owned(), |words| format!("for {words:?}"));
        Failure::usage(format!("this project has no run {what}"))
            .hint("`ringwall status` lists the runs")
    };
    if let Some(Ok(id)) = words.map(str::parse::<RunId>) {
        let run = store.run(id)?.with_context(missing)?;
        if run.root != project.root() {
            let root = run.root.to_string_lossy();
            let root = shlex::try_quote(&root)?;
            bail!(missing().hint(format!("{id} is another project's; add `-C {root}`")));
        }
        return Ok(run);
    }
    let latest = RunFilter { project: Some(project.key()), limit: Some(1), ..RunFilter::default() };
    let found = match words {
        Some(words) => store.latest_named(project.key(), words)?,
        None => store.runs(&latest)?.pop(),
    };
    found.with_context(missing)
}
