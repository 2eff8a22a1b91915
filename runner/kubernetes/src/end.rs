//! Ends a pod, whichever runner made it: its code first, then its files come back, and last its Job goes.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod as ApiPod;
use kube::api::{DeleteParams, ListParams};
use ringwall_base::error::{Cause, Failure, cause_of};
use ringwall_base::text::escape;
use ringwall_base::ui;
use ringwall_protocol::pod::{self, order};
use ringwall_sandbox::waiting::Wait;
use tokio::time::{sleep, timeout};

use crate::Kubernetes;
use crate::cluster::{Cluster, PAUSE};
use crate::job::{AGENT, JOB_LABEL, KEEPER, LOAD, WALL};
use crate::pod::Pod;
use crate::record::Record;
use crate::status::PodStatus;

/// The keeper is asked to leave only to spare its node the grace period.
const LEAVE_TIME: Duration = Duration::from_secs(2);

/// A container usually ends within this time, so nothing is said of a shorter wait.
const USUAL_END: Duration = Duration::from_secs(15);

impl Kubernetes {
    /// After success, the Job is gone and each writable share holds what its pod wrote, or else the
    /// sandbox's folder says that this is lost. A pod with no such folder fails in that case.
    pub(crate) async fn finish(&self, record: &Record) -> Result<()> {
        let Ok(folder) = File::open(record.folder()?) else { return Ok(()) };
        // Another runner may be doing the same, and the shares may be in new use once it has done so.
        let _alone = tokio::task::spawn_blocking(move || folder.lock().map(|()| folder)).await??;
        let Some(mut record) = Record::of_job(&record.job)? else { return Ok(()) };
        let cluster = self.cluster_at(&record).await?;
        let mut lost = None;
        if !record.is_collected
            && let Some(pod) = self.pod_of(&record).await?
        {
            match (collect(&pod).await, record.sandbox()?) {
                (Ok(()), _) => {
                    record.is_collected = true;
                    record.write()?;
                    let _ = timeout(LEAVE_TIME, pod.order(order::LEAVE, "")).await;
                }
                (Err(error), _) if cause_of(&error) != Cause::Killed => return Err(error),
                (Err(error), Some(sandbox)) => sandbox.note_loss(&reason_of(&pod, &error))?,
                (Err(error), None) => lost = Some(error),
            }
            pod.hang_up();
        }
        delete(&cluster, &record).await?;
        lost.map_or(Ok(()), Err)
    }
}

fn reason_of(pod: &Pod, error: &anyhow::Error) -> String {
    pod.status().borrow().loss_of(KEEPER).unwrap_or_else(|| error.to_string())
}

async fn collect(pod: &Arc<Pod>) -> Result<()> {
    let sandbox = pod.record.sandbox()?;
    if sandbox.is_none() && pod.record.writable.is_empty() {
        return Ok(());
    }
    // A runner that was killed at the end of the loading has left nothing to fetch.
    if pod.current_status().await?.running.contains(LOAD) {
        return Ok(());
    }
    pod.hold_lease();
    pod.order(order::END, "").await?;
    pod.while_there(KEEPER, await_cell(pod)).await?;
    for source in &pod.record.writable {
        fetch(pod, source, Path::new("")).await?;
    }
    let Some(sandbox) = sandbox else { return Ok(()) };
    while !pod.fetch_report().await?.is_over && pod.status().borrow().loss_of(WALL).is_none() {
        sleep(pod::POLL).await;
    }
    pod.fetch_log(&sandbox).await
}

/// Waits until the node says that no untrusted code runs. A container that starts later finds the order.
async fn await_cell(pod: &Pod) -> Result<()> {
    let has_ended = |status: &PodStatus| {
        let is_own = |name: &String| [WALL, KEEPER].contains(&name.as_str());
        let is_known = status.ended.contains_key(AGENT) || status.fault.is_some();
        (is_known && status.running.iter().all(is_own)).then_some(())
    };
    let (mut wait, mut patience) = (Wait::default(), USUAL_END);
    while timeout(patience, pod.until(has_ended)).await.is_err() {
        wait.tell("its pod to end")?;
        patience = PAUSE;
    }
    Ok(())
}

/// Fetches what the pod has changed at `only`, below its copy of `source`.
pub(crate) async fn fetch(pod: &Pod, source: &Path, only: &Path) -> Result<()> {
    // Nobody wants what belongs in a folder that has been deleted since.
    if !source.is_dir() {
        return Ok(());
    }
    let (near, part, shown) = (pod.record.near(source)?, only.to_owned(), source.display());
    let left = match pod.cross_with_files(move |ferry| ferry.fetch(&near, &part)).await {
        Err(error) if error.is::<std::io::Error>() => Err(error).with_context(|| {
            let way_out = format!("to give that up, run `kubectl delete job {}`", pod.record.job);
            Failure::system(format!("cannot fetch {shown} from its pod, which still has it"))
                .hint(way_out)
        }),
        fetched => fetched,
    }?;
    if left.count > 0 {
        let named =
            left.first.iter().map(|(path, why)| format!("\n  {}: {}", escape(path), escape(why)));
        let (count, named) = (left.count, named.collect::<String>());
        ui::warn(format_args!(
            "{count} of the sandbox's files cannot be copied to {shown}:{named}"
        ));
    }
    Ok(())
}

/// Deletes a Job, its pod and its record. The pod goes at once, or one on a dead node would stay for ever.
/// That is safe: it can write nothing of this machine's, and its lease ends it on a node that is cut off.
pub(crate) async fn delete(cluster: &Cluster, record: &Record) -> Result<()> {
    let (jobs, pods) = (cluster.api::<Job>(), cluster.api::<ApiPod>());
    let (with_pod, at_once) = (DeleteParams::background(), DeleteParams::default().grace_period(0));
    cluster.repeating(|| jobs.delete_opt(&record.job, &with_pod)).await?;
    let names = match &record.pod {
        Some(name) => vec![name.clone()],
        None => {
            let own = ListParams::default().labels(&format!("{JOB_LABEL}={}", record.job));
            let listed = cluster.repeating(|| pods.list(&own)).await?;
            listed.into_iter().filter_map(|pod| pod.metadata.name).collect()
        }
    };
    for name in names {
        cluster.repeating(|| pods.delete_opt(&name, &at_once)).await?;
    }
    record.forget()
}
