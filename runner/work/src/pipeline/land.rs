//! The last step: protected paths, the record, and the branch.

use anyhow::{Context, Result};
use jiff::Timestamp;
use ringwall_base::git::Commit;

use super::stages::{IMPLEMENT, has_agent};
use super::{Progress, Run, Tips, history, words};
use crate::on_branch::guarded_paths;
use crate::store::{Move, Phase, QuestionTopic, StepReport, StepVerdict};
use crate::unit::{LogAuthor, RECORD, UnitId, UnitLocation, UnitRecord, UnitStatus};
use crate::workspace::{self, Given, Landing};

/// Enough to decide on. The question names the command that shows the rest.
const MAX_NAMED_PATHS: usize = 20;

impl Run {
    pub(super) fn land(&self) -> Result<StepReport> {
        let progress = self.progress();
        if let Some(question) = self.protected_change(&progress)? {
            let verdict = StepVerdict::Asked { about: QuestionTopic::Protected, question };
            return Ok(StepReport { verdict, ..StepReport::default() });
        }
        if let Some(id) = &progress.subject.unit {
            self.write_record(&progress, id)?;
        }
        let landing = self.offer()?;
        Ok(match landing {
            Landing::Parked(_) => StepReport {
                verdict: StepVerdict::Held { reason: landing.to_string() },
                ..StepReport::default()
            },
            _ => StepReport { summary: landing.to_string(), ..StepReport::default() },
        })
    }

    /// Lands the work as it is, or parks it.
    pub(super) fn offer(&self) -> Result<Landing> {
        let (crew, progress) = (self.crew(), self.progress());
        let guarded = guarded_paths(&crew.project, crew.policy());
        let given = Given { base: progress.followed, ..Given::default() };
        let (branch, head) = (&progress.subject.branch, self.tips()?.head);
        workspace::land_after(&crew.repository, branch, &given, &head, &guarded)
    }

    /// A yes covers the protected files as they were then, and no later change to them.
    pub(super) fn protected_change(&self, progress: &Progress) -> Result<Option<String>> {
        let (crew, Tips { base, head }) = (self.crew(), self.tips()?);
        let patterns = self.protected()?;
        let protected = |from: &Commit| -> Result<Vec<String>> {
            let mut paths = history::changed(&crew.repository, from, &head)?;
            paths.retain(|path| patterns.iter().any(|it| it.covers_any_case(path)));
            Ok(paths)
        };
        let mut paths = protected(&base)?;
        let approved = progress.steps.iter().rfind(|step| {
            step.start.stage.phase == Phase::Land && step.answer.as_ref().is_some_and(|it| it.yes)
        });
        if let Some(step) = approved {
            let since = protected(&step.start.commit)?;
            paths.retain(|path| since.contains(path));
        }
        let more = if paths.len() > MAX_NAMED_PATHS { " and more" } else { "" };
        paths.truncate(MAX_NAMED_PATHS);
        Ok((!paths.is_empty()).then(|| {
            format!(
                "May this change to protected paths land? It changes {}{more}. See `git diff {} {}`.",
                paths.join(", "),
                base.short(),
                head.short()
            )
        }))
    }

    fn write_record(&self, progress: &Progress, id: &UnitId) -> Result<()> {
        let (repository, Tips { base, head }) = (&self.crew().repository, self.tips()?);
        let path = id.file(RECORD);
        let text = UnitLocation::Branch(progress.subject.branch.clone(), head.clone())
            .read(repository, &path)?;
        let text = text.with_context(|| format!("{path} is not on {}", progress.subject.branch))?;
        let mut record = UnitRecord::parse(&text)?;
        for step in &progress.steps[progress.recorded..] {
            let (start, Some((report, time))) = (&step.start, step.report.as_ref().zip(step.ended))
            else {
                continue;
            };
            // The record is pushed, and may be read by anyone.
            let told = match step.touches_security() {
                true => format!("{}.", <&str>::from(&report.verdict).replace('_', " ")),
                false => words::verdict(report),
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
        let is_complete = progress.subject.is_whole_pipeline() && progress.has_stage(IMPLEMENT);
        match record.status() {
            UnitStatus::Approved | UnitStatus::InProgress if is_complete => {
                record.set_status(UnitStatus::Implemented)?;
                let cost = words::cost(progress.usage().cost, progress.unpriced());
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
        self.moved(Tips { base, head }, Move::Record)
    }
}
