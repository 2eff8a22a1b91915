//! This module drives several runs at once, each after those that it builds on.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use ringwall_base::version::Damaged;
use tokio::time::timeout;

use crate::pipeline::own_thread::on_own_thread;
use crate::pipeline::run::CHECK_INTERVAL;
use crate::pipeline::{Batch, Job, Progress, Run};
use crate::store::{Phase, Standing, Stop};

/// Takes each job as far as it goes, `parallel` at a time. `jobs` are in dependency order, and so
/// is the result. A run that stops holds up only those that build on it.
pub async fn work(batch: &Arc<Batch>, jobs: Vec<Job>, parallel: usize) -> Result<Vec<Progress>> {
    let mut queued = BTreeMap::new();
    let mut ended = BTreeMap::new();
    for (at, job) in jobs.iter().enumerate() {
        match (Run::queue(batch, job.clone()), job.run) {
            // A damaged run's facts end at the damage, with a failure that says so.
            (Err(error), Some(run)) if error.is::<Damaged>() && jobs.len() > 1 => {
                ended.insert(at, Progress::load(&batch.store, run)?);
            }
            (run, _) => drop(queued.insert(at, run?)),
        }
    }
    let mut running = FuturesUnordered::new();
    loop {
        let is_ready = |at: &usize| {
            (0..*at).all(|other| ended.contains_key(&other) || !jobs[*at].waits_for(&jobs[other]))
        };
        let ready: Vec<_> =
            queued.keys().copied().filter(is_ready).take(parallel - running.len()).collect();
        for (at, run) in queued.extract_if(.., |at, _| ready.contains(at)) {
            running.push(on_own_thread(async move || {
                run.drive().await.map(|_| (at, run.log.progress()))
            }));
        }
        let Ok(one) = timeout(CHECK_INTERVAL, running.next()).await else {
            end_cancelled(&mut queued, &mut ended).await?;
            continue;
        };
        let Some(one) = one else { return Ok(ended.into_values().collect()) };
        let (at, progress) = one?;
        ended.insert(at, progress);
    }
}

/// A run that is cancelled takes no step, so it need not wait for its turn to stop.
async fn end_cancelled(
    queued: &mut BTreeMap<usize, Arc<Run>>,
    ended: &mut BTreeMap<usize, Progress>,
) -> Result<()> {
    // A log that cannot be read is left for `Run::drive` to report.
    let is_cancelled = |run: &Run| run.log.is_cancel_requested().unwrap_or(false);
    let cancelled: Vec<_> = queued.extract_if(.., |_, run| is_cancelled(run)).collect();
    for (at, run) in cancelled {
        run.drive().await?;
        ended.insert(at, run.log.progress());
    }
    Ok(())
}

/// Sorts attempts at one unit, the best first. Those that are done come first. Ties go to more
/// gates passed, then to fewer blocking findings, fewer rounds, fewer findings and a lower cost.
pub fn rank(attempts: &mut [Progress]) {
    attempts.sort_by_cached_key(|attempt| {
        let gates = attempt.steps.iter().rfind(|step| step.start.stage.phase == Phase::Gates);
        let gates = gates
            .and_then(|step| step.report.as_ref())
            .into_iter()
            .flat_map(|report| &report.gates);
        let counted =
            attempt.findings.iter().filter(|finding| finding.standing != Standing::Dropped);
        (
            attempt.stop != Some(Stop::Done),
            std::cmp::Reverse(gates.filter(|gate| gate.passed()).count()),
            counted.clone().filter(|finding| finding.blocks()).count(),
            attempt.round,
            counted.count(),
            attempt.usage().cost.map(|dollars| (dollars * 100.0) as u64),
        )
    });
}
