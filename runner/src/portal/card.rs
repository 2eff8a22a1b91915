//! This module sums up where one run stands: its stages, gates and findings, and what it needs from
//! a person.

use anyhow::Result;
use ringwall_work::pipeline::Progress;
use ringwall_work::store::{
    Cause, Delivery, GateResult, Phase, QuestionTopic, RunState, RunSummary, Standing, StepVerdict,
    Stop, Store,
};
use serde::Serialize;

use super::log::{self, LogLine};

/// Some events have no line, so more are read than a card has room for.
const CARD_EVENTS: u32 = 12;

/// This is one run's line in a list of runs.
#[derive(Serialize)]
pub(super) struct RunRow {
    #[serde(flatten)]
    pub(super) run: RunSummary,
    project: String,
    can_cancel: bool,
    can_resume: bool,
    advice: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Card {
    #[serde(flatten)]
    pub(super) row: RunRow,
    stages: Vec<StageMark>,
    gates: Vec<GateResult>,
    blocking: usize,
    /// This many findings are open and do not block.
    remarks: usize,
    readiness: Option<Readiness>,
    pull_request: Option<String>,
    question: Option<OpenQuestion>,
    /// The run's last step asked a question, which has been answered.
    is_answered: bool,
    choices: Vec<String>,
    cancelling: bool,
    pub(super) lines: Vec<LogLine>,
}

#[derive(Serialize)]
struct StageMark {
    name: String,
    /// The state is `passed`, `running`, `returned`, `asked`, `failed` or `due`.
    state: &'static str,
}

#[derive(Serialize)]
struct Readiness {
    text: String,
    tone: &'static str,
}

#[derive(Serialize)]
struct OpenQuestion {
    step: u32,
    stage: String,
    about: QuestionTopic,
    text: String,
}

pub(super) fn can_cancel(run: &RunSummary) -> bool {
    !matches!(run.state, RunState::Done | RunState::Failed | RunState::Cancelled)
}

pub(super) fn can_resume(run: &RunSummary) -> bool {
    let is_stopped = !run.state.is_live() && run.state != RunState::Done;
    is_stopped && run.is_resumed_by_work()
}

impl From<RunSummary> for RunRow {
    fn from(run: RunSummary) -> RunRow {
        let cause: Option<Cause> = run.cause.as_ref().and_then(|cause| cause.parse().ok());
        RunRow {
            project: run.project().into(),
            can_cancel: can_cancel(&run),
            can_resume: can_resume(&run),
            advice: cause.map(|cause| run.id.advice(cause)),
            run,
        }
    }
}

impl Card {
    /// Loads a run's card. A live run's card has the last lines of its log.
    pub(super) fn load(store: &Store, run: RunSummary) -> Result<Card> {
        let entries =
            store.last_events(run.id, if run.state.is_live() { CARD_EVENTS } else { 0 })?;
        let progress = Progress::load(store, run.id)?;
        Ok(Card { lines: log::lines(&progress, &entries), ..Card::of(run, &progress) })
    }

    pub(super) fn of(run: RunSummary, progress: &Progress) -> Card {
        let open = progress.findings.iter().filter(|finding| finding.standing == Standing::Open);
        let question = progress.questions().next().filter(|_| run.state == RunState::Parked);
        let reports = progress.steps[progress.read..].iter().flat_map(|step| &step.report);
        let choices = reports.flat_map(|report| &report.choices).filter(|choice| choice.flagged);
        Card {
            stages: marks(progress, run.state.is_live()),
            gates: progress.gates().to_vec(),
            blocking: progress.findings.iter().filter(|finding| finding.blocks()).count(),
            remarks: open.filter(|finding| !finding.blocking).count(),
            readiness: (run.command == "work").then(|| readiness(progress)),
            pull_request: progress.pull().map(|(_, address)| address.to_owned()),
            question: question.map(|(step, about, text)| OpenQuestion {
                step: step.start.step,
                stage: step.start.stage.name.clone(),
                about,
                text: text.to_owned(),
            }),
            is_answered: progress.steps.last().is_some_and(|step| step.answer.is_some()),
            choices: choices.map(|choice| choice.summary.clone()).collect(),
            cancelling: progress.cancel_requested && run.state.is_live(),
            lines: Vec::new(),
            row: run.into(),
        }
    }
}

fn marks(progress: &Progress, is_live: bool) -> Vec<StageMark> {
    let mark = |name: &String| {
        let latest = progress.steps.iter().rfind(|step| step.start.stage.name == *name);
        let state = match latest.map(|step| (step, step.verdict())) {
            Some((step, _)) if is_live && !step.is_over() => "running",
            _ if progress.has_passed(name) => "passed",
            Some((_, Some(StepVerdict::SentBack { .. }))) => "returned",
            Some((_, Some(StepVerdict::Failed { .. }))) => "failed",
            Some((step, Some(StepVerdict::Asked { .. } | StepVerdict::Held { .. })))
                if step.answer.is_none() =>
            {
                "asked"
            }
            _ => "due",
        };
        StageMark { name: name.clone(), state }
    };
    progress.stages.iter().map(|stage| mark(&stage.name)).collect()
}

/// Says how near the work is to a merge. Only the event log is read, and the forge is not asked.
fn readiness(progress: &Progress) -> Readiness {
    let due = progress.stages.iter().filter(|stage| stage.phase > Phase::Preflight);
    let due: Vec<_> =
        due.map(|stage| &*stage.name).filter(|name| !progress.has_passed(name)).collect();
    let (text, tone) = match &progress.stop {
        _ if progress.delivery.contains(&Delivery::Merged) => ("Merged".to_owned(), "good"),
        _ if progress.stages.is_empty() => ("Not started".to_owned(), "plain"),
        _ if !due.is_empty() => (format!("Still to pass: {}", due.join(", ")), "plain"),
        Some(Stop::Done) if progress.pull().is_none() => ("Ready to merge".to_owned(), "good"),
        Some(Stop::Done) => ("Passed here; its pull request is open".to_owned(), "good"),
        Some(Stop::Failed { .. } | Stop::Cancelled | Stop::Interrupted) => {
            ("Passed here, then stopped".to_owned(), "warn")
        }
        _ => ("Passed here; waits for the forge".to_owned(), "info"),
    };
    Readiness { text, tone }
}
