//! Makes a Job, waits for its pod, and loads that with its files. No untrusted code runs before an order.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Event;
use kube::api::{ListParams, PostParams};
use ringwall_base::error::{Cause, Failure};
use ringwall_base::text::escape;
use ringwall_ferry::NewFile;
use ringwall_protocol::pod::{self, order};
use ringwall_sandbox::waiting::Wait;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use crate::cluster::{Cluster, PAUSE, refusal};
use crate::job::{self, AGENT, CellContainer, KEEPER, LOAD, WALL};
use crate::pod::{Lane, Pod, lost, readable};
use crate::record::Record;
use crate::status::{self, PodStatus};
use crate::{Kubernetes, end};

/// A pod usually starts within this time, so nothing is said of a shorter wait.
const USUAL_START: Duration = Duration::from_secs(15);

/// A wait's reason is looked up this often.
const EVENT_POLL: Duration = Duration::from_secs(5);

/// A pod whose node keeps failing to make it is given up after this time.
const SANDBOX_PATIENCE: Duration = Duration::from_secs(120);

/// A refusal with one of these in it passes by itself.
const QUOTA: &str = "exceeded quota";
const PASSING: [&str; 3] =
    ["status unknown for quota", "error looking up service account", "being terminated"];

/// All that a pod is made of.
pub(crate) struct Launch {
    pub(crate) record: Record,
    pub(crate) cell: Vec<CellContainer>,
    /// These files and folders of this machine are copied.
    pub(crate) sources: BTreeSet<PathBuf>,
    /// Each of these entries of the pod's top folder gets these files.
    pub(crate) files: Vec<(String, Vec<NewFile>)>,
}

/// Jobs ask for their pods one at a time. So under a full quota they are served in turn, and only the
/// first makes calls.
#[derive(Debug, Default)]
pub(crate) struct Line {
    turn: tokio::sync::Mutex<()>,
    /// This is what the first waits for.
    reason: watch::Sender<Option<String>>,
}

impl Kubernetes {
    /// Gives a pod whose containers have started. After an error, nothing of it is left if the cluster
    /// answers.
    pub(crate) async fn launch(&self, launch: Launch) -> Result<Arc<Pod>> {
        let job = launch.record.job.clone();
        let launched = self.try_launch(launch).await;
        if launched.is_err()
            && let Some(record) = Record::of_job(&job)?
        {
            // The first failure says more, and the next start clears up what this cannot.
            let _ = end::delete(&self.cluster_at(&record).await?, &record).await;
        }
        launched
    }

    async fn try_launch(
        &self,
        Launch { mut record, cell, sources, files }: Launch,
    ) -> Result<Arc<Pod>> {
        let cluster = self.cluster().await?;
        let described = job::describe(&record, self.settings()?, &self.appliance().await?, &cell);
        let lock = record.create()?;
        let (name, status) =
            self.line.admit(&cluster, &record.job, serde_json::from_value(described)?).await?;
        record.pod = Some(name.clone());
        let pod = Arc::new(Pod::new(cluster, record, name, Some((status, lock))));
        await_start(&pod, &[LOAD]).await?;

        let lane = Lane::new(LOAD);
        let put = async |folder: String, files: Vec<NewFile>| {
            pod.cross(&lane, move |ferry| ferry.put(&folder, &files)).await
        };
        put(pod::ORDERS.to_owned(), vec![pod.renewal()?]).await?;
        for source in sources {
            let near = pod.record.near(&source)?;
            let sent = pod.cross(&lane, move |ferry| ferry.send(&near, "".as_ref())).await;
            sent.with_context(|| format!("cannot copy {} to the pod", source.display()))?;
        }
        for (folder, files) in files {
            put(folder, files).await?;
        }
        pod.record.write()?;
        // The container ends on this order, perhaps before its ferry has answered.
        let last =
            put(pod::ORDERS.to_owned(), vec![pod.renewal()?, readable(order::LOADED, "")]).await;
        if pod.status().borrow().ended.get(LOAD).is_none_or(|ended| ended.code != 0) {
            last?;
        }
        await_start(&pod, &[WALL, KEEPER, AGENT]).await?;
        pod.hold_lease();
        Ok(pod)
    }
}

impl Line {
    /// Creates the Job, and gives its pod's name once the cluster has admitted that.
    async fn admit(
        &self,
        cluster: &Cluster,
        name: &str,
        job: Job,
    ) -> Result<(String, watch::Receiver<PodStatus>)> {
        let mut wait = Wait::default();
        let mut queued = std::pin::pin!(self.turn.lock());
        let _turn = loop {
            if let Ok(turn) = timeout(PAUSE, &mut queued).await {
                break turn;
            }
            let reason = self.reason.borrow().clone();
            reason.iter().try_for_each(|reason| wait.tell(reason))?;
        };
        self.reason.send_replace(None);
        let mut status = status::follow(cluster.clone(), name, None);
        let mut is_created = false;
        let mut looked: Option<Instant> = None;
        loop {
            if looked.is_none_or(|looked| looked.elapsed() > EVENT_POLL) {
                let said = if is_created {
                    looked = Some(Instant::now());
                    last_warning(cluster, name).await?.map(|(_, said)| said)
                } else {
                    let said = create(cluster, &job).await?;
                    (is_created, looked) = (said.is_none(), said.as_ref().map(|_| Instant::now()));
                    said
                };
                if let Some(said) = said {
                    self.reason.send_replace(Some(reason_to_wait(&said)?));
                }
            }
            let named = timeout(PAUSE, status.wait_for(|status| status.name.is_some())).await;
            if let Some(name) = named.ok().and_then(|status| status.ok()?.name.clone()) {
                return Ok((name, status));
            }
            let reason = self.reason.borrow().clone();
            wait.tell(reason.as_deref().unwrap_or("the cluster to make its pod"))?;
        }
    }
}

/// Creates a Job. If that is refused for now, this gives the cluster's words.
async fn create(cluster: &Cluster, job: &Job) -> Result<Option<String>> {
    let (jobs, parameters) = (cluster.api::<Job>(), PostParams::default());
    let Err(error) = cluster.repeating(|| jobs.create(&parameters, job)).await else {
        return Ok(None);
    };
    match refusal(&error) {
        // The answer to an earlier try was lost.
        Some((409, said)) if said.contains("already exists") => Ok(None),
        Some((code, said)) if code == 409 || is_passing(said) => Ok(Some(escape(said))),
        Some((_, said)) => bail!(refused(&escape(said))),
        None => Err(error),
    }
}

/// Waits until each of `containers` has started, and says why if that is slow.
async fn await_start(pod: &Pod, containers: &[&str]) -> Result<()> {
    let (mut wait, mut began, mut looked) = (Wait::default(), Instant::now(), Instant::now());
    let mut reason = "its pod to start".to_owned();
    let mut changes = pod.status();
    loop {
        let status = changes.borrow_and_update().clone();
        if let Some(fault) = status.fault {
            bail!(fault);
        }
        // A wall that has refused its pod says why in its log.
        for name in [LOAD, WALL, KEEPER] {
            if let Some(ended) =
                status.ended.get(name).filter(|ended| (1..=128).contains(&ended.code))
            {
                let said = pod.last_lines(name).await.unwrap_or_default();
                let message = format!("the pod's container {name} failed: {}{said}", ended.message);
                bail!(Failure::system(message).because(Cause::Engine));
            }
        }
        if containers
            .iter()
            .all(|&name| status.running.contains(name) || status.ended.contains_key(name))
        {
            return Ok(());
        }
        if let Some(reason) = status.loss_of(KEEPER) {
            bail!(lost(&reason));
        }
        if let Some(said) = status.unschedulable {
            began = Instant::now();
            wait.tell(&format!("a node: {said}"))?;
        } else if began.elapsed() > USUAL_START {
            if looked.elapsed() > EVENT_POLL {
                looked = Instant::now();
                let name = status.name.unwrap_or_default();
                if let Some((kind, said)) = last_warning(&pod.cluster, &name).await? {
                    if kind == "FailedCreatePodSandBox" && began.elapsed() > SANDBOX_PATIENCE {
                        let failure =
                            Failure::system(format!("the node cannot make the pod: {said}"));
                        bail!(
                            failure
                                .because(Cause::Engine)
                                .hint("its runtime needs user namespaces")
                        );
                    }
                    reason = format!("its pod to start: {said}");
                }
            }
            wait.tell(&reason)?;
        }
        let _ = timeout(PAUSE, changes.changed()).await;
    }
}

/// Gives the reason and the message of the latest warning about the object called `name`. A pod that
/// admission refuses shows nowhere else.
async fn last_warning(cluster: &Cluster, name: &str) -> Result<Option<(String, String)>> {
    let events = cluster.api::<Event>();
    let about = ListParams::default().fields(&format!("involvedObject.name={name},type=Warning"));
    let mut all = cluster.repeating(|| events.list(&about)).await?.items;
    all.retain(|event| event.reason.as_deref() != Some("FailedScheduling"));
    let last = all.into_iter().max_by_key(|event| event.last_timestamp.clone());
    Ok(last.map(|event| {
        (event.reason.unwrap_or_default(), escape(&event.message.unwrap_or_default()))
    }))
}

fn is_passing(said: &str) -> bool {
    said.contains(QUOTA) || PASSING.iter().any(|passing| said.contains(passing))
}

/// Turns what the cluster said of a Job or its pod into a reason to wait, or fails if it will stand.
fn reason_to_wait(said: &str) -> Result<String> {
    if let Some((_, quota)) = said.split_once(QUOTA) {
        return Ok(format!("room in the quota{quota}"));
    }
    if !is_passing(said)
        && ["forbidden", "is invalid", "denied"].iter().any(|word| said.contains(word))
    {
        bail!(refused(said));
    }
    Ok("the cluster to make its pod".to_owned())
}

fn refused(said: &str) -> Failure {
    let failure = Failure::system(format!("the cluster refuses Ringwall's pod: {said}"));
    failure
        .because(Cause::Engine)
        .hint("`ringwall doctor --engine kubernetes` names what is missing")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_quota_is_a_wait_and_any_other_refusal_a_failure() {
        let said =
            |rest| reason_to_wait(&format!("Error creating: pods \"a\" is forbidden: {rest}")).ok();
        let full = said("exceeded quota: team, requested: pods=1");
        assert_eq!(full.as_deref(), Some("room in the quota: team, requested: pods=1"));
        assert!(said("status unknown for quota: team").is_some());
        assert_eq!(
            [said("violates PodSecurity"), said("failed quota: must specify")],
            [None, None]
        );
    }
}
