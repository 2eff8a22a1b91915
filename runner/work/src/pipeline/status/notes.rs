//! These are the files that a run leaves. Only the runner writes them, and it reads no verdict from
//! them.
//!
//! ```text
//! STATE/runs/r12/receipt.json
//! STATE/runs/r12/03-implement/   prompt-N.md and reply-N.md of each attempt, and the step's home
//! CHECKOUT/.reviews/UNIT/        progress.md, and a file for each review
//! ```

use std::path::{Path, PathBuf};

use anyhow::Result;
use ringwall_base::project::Project;
use ringwall_base::state::{make_private_folder, read_stored, write_whole};
use ringwall_base::text::escape;
use ringwall_base::ui;

use super::describe;
use crate::pipeline::{Progress, ProjectContext, Receipt, Step};
use crate::store::{RunId, StepReport, StepStart, Store};
use crate::workspace;

pub fn run_folder(project: &Project, run: RunId) -> PathBuf {
    project.state().path().join("runs").join(run.to_string())
}

pub fn step_folder(project: &Project, run: RunId, start: &StepStart) -> PathBuf {
    run_folder(project, run).join(format!("{:02}-{}", start.step, start.stage.name))
}

pub(in crate::pipeline) fn reply_path(step_folder: &Path, launch: u32) -> PathBuf {
    step_folder.join(format!("reply-{launch}.md"))
}

impl Step {
    /// Reads the last reply of the step's agent.
    pub fn reply(&self, project: &Project, run: RunId) -> Result<Option<String>> {
        read_stored(&reply_path(&step_folder(project, run, &self.start), self.launches))
    }
}

pub(in crate::pipeline) fn write_receipt(
    project: &Project,
    store: &Store,
    progress: &Progress,
) -> Result<()> {
    let folder = run_folder(project, progress.id);
    make_private_folder(&folder)?;
    let receipt = Receipt::of(store, progress)?;
    write_whole(&folder.join("receipt.json"), serde_json::to_vec_pretty(&receipt)?)
}

/// Lists each step that has ended, with its result.
pub(in crate::pipeline) fn story(progress: &Progress) -> String {
    let told = progress.steps.iter().filter_map(|step| {
        let StepStart { stage, round, commit, .. } = &step.start;
        let verdict = describe::verdict(step.report.as_ref()?).trim().replace('\n', "\n  ");
        Some(format!("- Round {round}, {} at {}: {verdict}\n", stage.name, commit.short()))
    });
    told.collect()
}

/// Writes what a fresh agent, or a person, needs in order to go on.
pub(in crate::pipeline) fn write_progress(
    context: &ProjectContext,
    progress: &Progress,
) -> Result<()> {
    let Some(tips) = &progress.tips else { return Ok(()) };
    let due = progress.stages.iter().filter(|stage| !progress.has_passed(&stage.name));
    let due: Vec<_> = due.map(|stage| stage.name.as_str()).collect();
    let mut text = format!(
        "# Progress of {}\n\nThe work is at {}, which is `ringwall/runs/{}`. Left to do: {}.\n\n## Steps\n\n{}",
        progress.label(),
        tips.head,
        progress.id,
        if due.is_empty() { "nothing".to_owned() } else { due.join(", ") },
        story(progress),
    );
    let gates = progress
        .steps
        .iter()
        .flat_map(|step| &step.report)
        .rfind(|report| !report.gates.is_empty());
    for gate in gates.iter().flat_map(|report| &report.gates).filter(|gate| !gate.passed()) {
        let output = describe::gate_failure(gate).replace('\n', "\n    ");
        text.push_str(&format!("\n## The gate {} fails\n\n    {output}\n", gate.name));
    }
    let variant =
        progress.subject.variant.as_ref().map(|name| format!("--{name}")).unwrap_or_default();
    write_beside_unit(context, progress, &format!("progress{variant}.md"), &text)
}

pub(in crate::pipeline) fn write_review(
    context: &ProjectContext,
    progress: &Progress,
    step: &Step,
    report: &StepReport,
) -> Result<()> {
    let StepStart { stage, round, commit, step: number, .. } = &step.start;
    let text = format!(
        "# The {}'s review of {commit}, in round {round}\n\n{}\n\n## Its own words\n\n{}\n",
        stage.role,
        describe::verdict(report).replace('\n', "\n- "),
        step.reply(&context.project, progress.id)?.unwrap_or_default().trim(),
    );
    write_beside_unit(
        context,
        progress,
        &format!("{}-{number:02}-{}.md", progress.id, stage.name),
        &text,
    )
}

fn write_beside_unit(
    context: &ProjectContext,
    progress: &Progress,
    name: &str,
    text: &str,
) -> Result<()> {
    let (repository, Some(id)) = (&context.repository, &progress.subject.unit) else {
        return Ok(());
    };
    let all = repository.top().join(workspace::REVIEWS);
    let own = all.join(id.to_string());
    // A commit can make either a link to any folder of the user's.
    if all.is_symlink() || own.is_symlink() {
        ui::warn(format_args!("{} is behind a link, so {name} is not written", own.display()));
        return Ok(());
    }
    repository.make_folder(&own)?;
    // People read these files with `cat`, so an agent's control characters are escaped.
    let text: String = text.replace('\t', "    ").lines().map(|line| escape(line) + "\n").collect();
    for (path, text) in [(own.join(".gitignore"), "*\n"), (own.join(name), &text)] {
        write_whole(&path, text)?;
        repository.give_to_owner(&path)?;
    }
    Ok(())
}
