//! The `validate` command of `[forge]` judges the reference branch after each merge.

use std::sync::Arc;

use anyhow::Result;
use ringwall_base::git::Branch;
use ringwall_policy::{GATES_ROLE, Gate};
use ringwall_work::pipeline::{Batch, Job, Progress, Run, SCRATCH, Tips};
use ringwall_work::store::{Cause, Delivery, Phase, RunFilter, RunState, Stage, Stop, Subject};

use crate::delivery::ForgeAccess;

/// This is the name of the command's run, of its stage and of its one gate.
const VALIDATE: &str = "validate";

/// Runs the command on the reference branch, unless it has passed on that commit. If it does
/// not pass, the batch starts no further step, and the result says how the calling run stops.
pub(super) async fn run(batch: &Arc<Batch>, access: &ForgeAccess) -> Result<Option<Stop>> {
    let Some(command) = batch.context.policy().forge.validate.clone() else { return Ok(None) };
    let tip = batch.context.upstream.tip()?;
    let stage = Stage {
        name: VALIDATE.into(),
        role: GATES_ROLE.into(),
        phase: Phase::Gates,
        terms: vec![command],
    };
    let passed = last_run(batch)?.filter(|(state, last)| {
        *state == RunState::Done
            && last.tips.as_ref().is_some_and(|tips| tips.head == tip)
            && last.stages == [stage.clone()]
    });
    if passed.is_some() {
        return Ok(None);
    }
    let (branch, base): (Branch, _) =
        (format!("{SCRATCH}{VALIDATE}").parse()?, &access.forge()?.base);
    let title = format!("{base} at {}", tip.short());
    let subject =
        Subject { command: VALIDATE.into(), unit: None, variant: None, title, branch, task: None };
    let run =
        Run::queue(batch, Job { subject, stages: vec![stage], after: Vec::new(), run: None })?;
    let stop = run.drive_at(Tips { base: tip.clone(), head: tip.clone() }).await?;

    let id = run.log.id();
    let Stop::Failed { cause, .. } = stop else {
        return Ok(Some(stop).filter(|stop| *stop != Stop::Done));
    };
    // A fault of the machine stops the batch too, since the merge is still not judged.
    let (cause, outcome) = match cause {
        Cause::Rounds => (Cause::Validate, "fails"),
        other => (other, "could not be run"),
    };
    let reason =
        format!("`validate` {outcome} on {base} at {}; see `ringwall status {id}`", tip.short());
    batch.halts.block(reason.clone());
    Ok(Some(Stop::Failed { cause, reason }))
}

/// Returns the gates of a job that validates. They replace the project's gates.
pub(in crate::delivery) fn gates(job: &Job) -> Option<Vec<Gate>> {
    let gate =
        |run: &String| Gate { name: VALIDATE.into(), run: run.clone(), owner: None, time: None };
    let commands = job.stages.iter().flat_map(|stage| &stage.terms);
    (job.subject.command == VALIDATE).then(|| commands.map(gate).collect())
}

/// Says whether the project has a `validate` command, and an earlier merge for it to judge.
pub(super) fn is_due(batch: &Batch) -> Result<bool> {
    if batch.context.policy().forge.validate.is_none() {
        return Ok(false);
    }
    let store = &batch.store;
    let project = Some(batch.context.project.key());
    for run in store.runs(&RunFilter { project, ..RunFilter::default() })? {
        if run.command == VALIDATE
            || Progress::load(store, run.id)?.delivery.contains(&Delivery::Merged)
        {
            return Ok(true);
        }
    }
    Ok(false)
}

fn last_run(batch: &Batch) -> Result<Option<(RunState, Progress)>> {
    let store = &batch.store;
    let project = Some(batch.context.project.key());
    let branch = format!("{SCRATCH}{VALIDATE}");
    let filter =
        RunFilter { project, branch: Some(&branch), limit: Some(1), ..RunFilter::default() };
    let last = store.runs(&filter)?.pop();
    last.map(|run| Ok((run.state, Progress::load(store, run.id)?))).transpose()
}
