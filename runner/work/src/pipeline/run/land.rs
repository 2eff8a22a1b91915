//! The last stage asks about protected paths, writes the unit's record, and moves the branch.

use anyhow::{Context, Result};
use jiff::Timestamp;

use super::{ProtectedPaths, RunBranch};
use crate::pipeline::stages::{IMPLEMENT, has_agent};
use crate::pipeline::status::describe;
use crate::pipeline::{Progress, Step, Tips};
use crate::store::{Move, Phase, QuestionTopic, StepReport, StepVerdict};
use crate::unit::{LogAuthor, RECORD, UnitId, UnitLocation, UnitRecord, UnitStatus};
use crate::workspace::Landing;

pub(in crate::pipeline) fn land(
    branch: RunBranch,
    protected: ProtectedPaths,
) -> Result<StepReport> {
    let progress = branch.log.progress();
    if let Some(question) = protected.question(&progress)? {
        let verdict = StepVerdict::Asked { about: QuestionTopic::Protected, question };
        return Ok(StepReport { verdict, ..StepReport::default() });
    }
    if let Some(id) = &progress.subject.unit {
        write_record(branch, &progress, id)?;
    }
    let landing = branch.offer()?;
    Ok(match landing {
        Landing::Parked(_) => StepReport {
            verdict: StepVerdict::Held { reason: landing.to_string() },
            ..StepReport::default()
        },
        _ => StepReport { summary: landing.to_string(), ..StepReport::default() },
    })
}

/// Commits the unit's record, with its new status and the steps that it does not tell of yet.
fn write_record(branch: RunBranch, progress: &Progress, id: &UnitId) -> Result<()> {
    let repository = &branch.context.repository;
    let Tips { base, head } = branch.log.tips()?;
    let path = id.file(RECORD);
    let text = UnitLocation::Branch(progress.subject.branch.clone(), head.clone())
        .read(repository, &path)?;
    let text = text.with_context(|| format!("{path} is not on {}", progress.subject.branch))?;
    let mut record = UnitRecord::parse(&text)?;
    for step in &progress.steps[progress.recorded..] {
        append_step(&mut record, step);
    }
    let is_complete = progress.subject.is_whole_pipeline() && progress.has_stage(IMPLEMENT);
    match record.status() {
        UnitStatus::Approved | UnitStatus::InProgress if is_complete => {
            record.set_status(UnitStatus::Implemented)?;
            let cost = describe::cost(progress.usage().cost, progress.unpriced());
            let told = format!(
                "Implemented at {}, in round {}. Cost: {cost}.",
                head.short(),
                progress.round
            );
            record.append(
                Timestamp::now(),
                LogAuthor::Runner,
                &[&[told][..], &progress.warnings].concat().join("\n"),
            );
        }
        UnitStatus::Approved => record.set_status(UnitStatus::InProgress)?,
        _ => {}
    }
    if record.text() == text {
        return Ok(());
    }
    let head = repository.commit_files(
        &head,
        &[(path, record.text())],
        &format!("Record the work on {id}"),
    )?;
    branch.move_to(Tips { base, head }, Move::Record)
}

fn append_step(record: &mut UnitRecord, step: &Step) {
    let start = &step.start;
    let Some((report, time)) = step.report.as_ref().zip(step.ended) else { return };
    // The record is pushed, and anyone may read it, so it quotes no security finding.
    let told = match step.touches_security() {
        true => format!("{}.", <&str>::from(&report.verdict).replace('_', " ")),
        false => describe::verdict(report),
    };
    match &start.harness {
        Some(harness) if has_agent(&start.stage) && step.launches > 0 => {
            let model = start.model.as_deref().unwrap_or("default model");
            let author = LogAuthor::Agent { harness, model, role: &start.stage.role };
            record.append(time, author, &format!("at {}: {told}", start.commit.short()));
        }
        _ if start.stage.phase == Phase::Land && step.answer.is_none() => {}
        _ => record.append(
            time,
            LogAuthor::Runner,
            &format!("{} at {}: {told}", start.stage.name, start.commit.short()),
        ),
    }
    if let Some((answer, time)) = step.answer.as_ref().zip(step.answered) {
        let word = if answer.yes { "yes" } else { "no" };
        record.append(time, LogAuthor::Human, &format!("Answered {word}. {}", answer.text));
    }
}
