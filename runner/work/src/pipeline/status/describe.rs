//! This module describes events to a person. Much of the text is an agent's, so whoever shows it
//! must escape it.

use crate::harness::{Activity, Usage};
use crate::pipeline::Progress;
use crate::store::{
    Delivery, Event, GateResult, Move, Phase, QueuePlace, StepReport, StepVerdict, Stop,
};

/// Describes an event, if a person would want to know of it. Later lines are indented, so that an
/// agent's text cannot pass for the runner's.
pub fn describe(progress: &Progress, event: &Event) -> Option<String> {
    let step = event.step().and_then(|number| progress.step(number));
    let text = match event {
        Event::Moved { head, why: Move::Commits | Move::Rebase | Move::Spec, .. } => {
            format!("works from {} of {}", head.short(), progress.subject.branch)
        }
        Event::StepStarted(start) if start.stage.phase == Phase::Land => return None,
        Event::StepStarted(start) => {
            let agent: Vec<_> =
                start.harness.iter().chain(&start.model).map(|name| format!(", {name}")).collect();
            format!("started (round {}{})", start.round, agent.concat())
        }
        Event::Activity { activity, .. } => match activity {
            Activity::Session { .. } => return None,
            Activity::Text { text } | Activity::Stderr { text } => text.clone(),
            Activity::Tool { name, input } => format!("{name}: {input}"),
            Activity::ToolResult { ok, output } => {
                format!("{}: {output}", if *ok { "ok" } else { "failed" })
            }
            Activity::Retry { message, .. } => format!("tries again: {message}"),
        },
        Event::SetupReused { sandbox, .. } => format!("reuses the setup of sandbox {sandbox}"),
        Event::Refused { reason, .. } => format!("attempt refused: {reason}"),
        Event::SandboxEnded { egress, .. } if !egress.refused.is_empty() => {
            format!("was refused {}", egress.refused.keys().cloned().collect::<Vec<_>>().join(", "))
        }
        Event::StepEnded { report, .. } => verdict(report),
        Event::Waiting { reason, until: None } => format!("waits for {reason}"),
        Event::Waiting { reason, until: Some(until) } => {
            format!("waits for {reason}, until {until:.0}")
        }
        Event::Warned { text } => format!("warning: {text}"),
        Event::Answered { answer, .. } => {
            format!("a person answered {}. {}", if answer.yes { "yes" } else { "no" }, answer.text)
        }
        Event::SentBack { findings } => lines("sent back:".to_owned(), findings),
        Event::Delivery { fact } => delivered(fact)?,
        Event::Stopped { stop } => stopped(progress, stop),
        _ => return None,
    };
    let stage = step.map(|step| format!("{}: ", step.start.stage.name)).unwrap_or_default();
    Some(format!(
        "{stage}{}",
        text.trim().replace('\t', "    ").lines().collect::<Vec<_>>().join("\n    ")
    ))
}

pub(in crate::pipeline) fn verdict(report: &StepReport) -> String {
    let first = match &report.verdict {
        StepVerdict::Passed => format!("passed. {}", report.summary),
        StepVerdict::SentBack { to, reason } => {
            format!("sent back to {}: {reason}", to.join(" and "))
        }
        StepVerdict::Asked { question, .. } => format!("needs a person: {question}"),
        StepVerdict::Held { reason } => format!("held: {reason}"),
        StepVerdict::Failed { reason, .. } => format!("failed: {reason}"),
    };
    let choices = report.choices.iter().map(|choice| {
        format!("chose{}: {}", if choice.flagged { " (flagged)" } else { "" }, choice.summary)
    });
    let afterwards = report.afterwards.iter().map(|task| format!("afterwards: {task}"));
    let left = report.uncommitted.then_some("it left uncommitted changes, which were not taken");
    lines(lines(lines(first, &report.findings), choices.chain(afterwards)), left)
}

fn delivered(fact: &Delivery) -> Option<String> {
    Some(match fact {
        Delivery::Pushed { commit } => format!("the forge has {}", commit.short()),
        Delivery::Opened { url, .. } => format!("pull request: {url}"),
        Delivery::Merged => "the pull request is merged".to_owned(),
        Delivery::Queue { place: QueuePlace::Entered, .. } | Delivery::Rounds { .. } => {
            return None;
        }
        Delivery::Queue { commit, .. } => format!("{} is out of the merge queue", commit.short()),
        Delivery::CheckFailed { .. } | Delivery::Requested { .. } => return None,
        Delivery::Closed | Delivery::Unknown => return None,
    })
}

fn stopped(progress: &Progress, stop: &Stop) -> String {
    let again = progress.id.how_to_go_on(&progress.subject.command);
    match stop {
        Stop::Done => {
            format!("done. Cost: {}", cost(progress.usage().cost, progress.unpriced()))
        }
        Stop::Parked { .. } if progress.questions().next().is_some() => {
            "parked: a person must decide. `ringwall inbox` shows what, and takes the answer"
                .to_owned()
        }
        Stop::Parked { reason } => format!("parked: {reason}"),
        Stop::Blocked { reason } => format!("blocked: {reason}"),
        Stop::Failed { reason, .. } => {
            format!("failed: {reason}\n`ringwall status {}` says more; {again}", progress.id)
        }
        Stop::Paused => format!("paused; {again}"),
        Stop::Interrupted => format!("interrupted; {again}"),
        Stop::Cancelled => format!("cancelled; {again}"),
    }
}

/// Writes a sum in dollars, and says so if `unpriced` steps reported no cost.
pub fn cost(dollars: Option<f64>, unpriced: u32) -> String {
    match (dollars, unpriced) {
        (None, 0) => "none reported".to_owned(),
        (None, _) => "unknown".to_owned(),
        (Some(dollars), 0) => format!("${dollars:.2}"),
        (Some(dollars), _) => format!("${dollars:.2} + unknown"),
    }
}

pub(in crate::pipeline) fn tokens(usage: Usage) -> String {
    let counted = usage.tokens.map(|used| (used.input.saturating_add(used.cached), used.output));
    counted.map(|(input, output)| format!("{input} in, {output} out")).unwrap_or_default()
}

fn lines(first: String, rest: impl IntoIterator<Item: std::fmt::Display>) -> String {
    rest.into_iter().fold(first, |text, line| format!("{text}\n{line}"))
}

impl Progress {
    /// Returns the run's name for people, such as `r12 0007-search`.
    pub fn label(&self) -> String {
        let subject = &self.subject;
        let name = subject.unit.as_ref().map_or(subject.branch.to_string(), ToString::to_string);
        let variant = subject.variant.as_ref().map(|name| format!("--{name}")).unwrap_or_default();
        format!("{} {name}{variant}", self.id)
    }

    /// Counts the steps whose harness reported no cost.
    pub fn unpriced(&self) -> u32 {
        self.steps.iter().filter(|step| step.unpriced() > 0).count() as u32
    }
}

/// Shows a failed gate as its command, its output and how it ended.
pub(in crate::pipeline) fn gate_failure(gate: &GateResult) -> String {
    let end = gate.exit.map_or("it was stopped".to_owned(), |code| format!("exit code {code}"));
    format!("$ {}\n{}\n({end})", gate.run, gate.output.trim_end())
}
