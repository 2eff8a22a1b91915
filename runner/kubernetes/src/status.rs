//! Follows what the cluster says of one Job's pod. A Job's own status lags, so it is never asked.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::Result;
use futures_util::StreamExt;
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use kube::api::{ListParams, WatchEvent, WatchParams};
use ringwall_base::error::{Cause, Failure};
use ringwall_base::text::escape;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use crate::cluster::{Cluster, PAUSE};
use crate::job::{GRACE_SECONDS, JOB_LABEL};

/// A watch can die in silence, so the pod is listed anew this often.
const WATCH_TIME: Duration = Duration::from_secs(120);

/// A container that waits for one of these reasons will not start by waiting longer.
const IMAGE_FAULTS: [&str; 3] = ["ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"];
const OTHER_FAULTS: [&str; 2] = ["CreateContainerConfigError", "CreateContainerError"];

#[derive(Clone, Debug, Default)]
pub(crate) struct PodStatus {
    pub(crate) name: Option<String>,
    /// This is the scheduler's reason, while it finds no node.
    pub(crate) unschedulable: Option<String>,
    /// The pod cannot start.
    pub(crate) fault: Option<Failure>,
    /// The pod has ended or is gone, for this reason.
    over: Option<String>,
    /// The pod is being deleted, since then and for this reason.
    pub(crate) deleted: Option<(Instant, String)>,
    pub(crate) running: BTreeSet<String>,
    pub(crate) ended: BTreeMap<String, Ended>,
    pub(crate) image_ids: BTreeMap<String, String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Ended {
    pub(crate) code: u8,
    pub(crate) lacked_memory: bool,
    /// The runtime says this of a container that it could not start.
    pub(crate) message: String,
}

/// Follows the pod for as long as the receiver is held. `name` is the pod's, if that is known.
pub(crate) fn follow(
    cluster: Cluster,
    job: &str,
    name: Option<String>,
) -> watch::Receiver<PodStatus> {
    let (sender, receiver) = watch::channel(PodStatus { name, ..PodStatus::default() });
    let selector = format!("{JOB_LABEL}={job}");
    tokio::spawn(async move {
        let following = async {
            loop {
                // Whoever needs the pod makes calls of its own, which report a lasting failure.
                tokio::select! {
                    _ = timeout(WATCH_TIME, list_and_watch(&cluster, &selector, &sender)) => {}
                    () = cluster.silence.notified() => {}
                }
                sleep(PAUSE).await;
            }
        };
        tokio::select! {
            () = following => {}
            () = sender.closed() => {}
        }
    });
    receiver
}

async fn list_and_watch(
    cluster: &Cluster,
    selector: &str,
    status: &watch::Sender<PodStatus>,
) -> Result<()> {
    let pods = cluster.api::<Pod>();
    let listed = cluster.call(pods.list(&ListParams::default().labels(selector))).await?;
    status.send_modify(|status| {
        listed.iter().for_each(|pod| status.update(pod));
        if status.name.is_some() && listed.iter().all(|pod| pod.metadata.name != status.name) {
            status.vanish();
        }
    });
    let version = listed.metadata.resource_version.unwrap_or_default();
    let parameters = WatchParams::default().labels(selector);
    let mut events = cluster.call(pods.watch(&parameters, &version)).await?.boxed();
    while let Some(event) = events.next().await {
        match event? {
            WatchEvent::Added(pod) | WatchEvent::Modified(pod) => {
                status.send_modify(|status| status.update(&pod));
            }
            WatchEvent::Deleted(pod) => status.send_modify(|status| {
                status.update(&pod);
                if pod.metadata.name == status.name {
                    status.vanish();
                }
            }),
            WatchEvent::Bookmark(_) => {}
            WatchEvent::Error(_) => break,
        }
    }
    Ok(())
}

impl PodStatus {
    pub(crate) fn of(pod: &Pod) -> PodStatus {
        let mut status = PodStatus::default();
        status.update(pod);
        status
    }

    /// Says why nothing can be run in `container` any more, if that is so.
    pub(crate) fn loss_of(&self, container: &str) -> Option<String> {
        let deleted = self.deleted.as_ref();
        let grace = Duration::from_secs(GRACE_SECONDS);
        let ended = self.ended.get(container).map(|Ended { code, message, .. }| {
            format!("its container {container} ended with code {code} {message}")
                .trim_end()
                .to_owned()
        });
        let is_lost = deleted.is_some_and(|(since, _)| since.elapsed() > grace)
            || self.over.is_some()
            || ended.is_some();
        let reason = deleted.map(|(_, reason)| reason.clone()).or(self.over.clone()).or(ended);
        reason.filter(|_| is_lost)
    }

    fn vanish(&mut self) {
        self.running.clear();
        self.over.get_or_insert_with(|| "its pod is gone".to_owned());
    }

    /// Only the Job's first pod counts, since no other has the files.
    fn update(&mut self, pod: &Pod) {
        if self.name.is_some() && self.name != pod.metadata.name {
            return;
        }
        self.name.clone_from(&pod.metadata.name);
        let status = pod.status.clone().unwrap_or_default();
        let said = |kind: &str, holds: &str| {
            let mut conditions = status.conditions.iter().flatten();
            let found = conditions.find(|found| found.type_ == kind && found.status == holds)?;
            found.message.as_deref().map(escape)
        };
        self.unschedulable = said("PodScheduled", "False");
        if pod.metadata.deletion_timestamp.is_some() && self.deleted.is_none() {
            let why = said("DisruptionTarget", "True").map(|why| format!(" ({why})"));
            let reason = format!("its pod was deleted{}", why.unwrap_or_default());
            self.deleted = Some((Instant::now(), reason));
        }
        if matches!(status.phase.as_deref(), Some("Failed" | "Succeeded")) {
            let why = status.message.as_deref().map(|why| format!(" ({})", escape(why)));
            self.over = Some(format!("its pod has ended{}", why.unwrap_or_default()));
        }
        self.running.clear();
        let all = status.init_container_statuses.iter().chain(&status.container_statuses);
        all.flatten().for_each(|container| self.update_container(container));
    }

    fn update_container(
        &mut self,
        ContainerStatus { name, state, image, image_id, .. }: &ContainerStatus,
    ) {
        let Some(state) = state else { return };
        self.image_ids.insert(name.clone(), image_id.clone());
        if state.running.is_some() {
            self.running.insert(name.clone());
        }
        if let Some(ended) = &state.terminated {
            self.ended.entry(name.clone()).or_insert_with(|| Ended {
                code: ended.exit_code.try_into().unwrap_or(u8::MAX),
                lacked_memory: ended.reason.as_deref() == Some("OOMKilled"),
                // Any other message is whatever the container wrote to its termination log.
                message: match ended.reason.as_deref() {
                    Some("StartError") => escape(ended.message.as_deref().unwrap_or_default()),
                    _ => String::new(),
                },
            });
        }
        let Some(waiting) = &state.waiting else { return };
        let reason = waiting.reason.as_deref().unwrap_or_default();
        let said = escape(waiting.message.as_deref().unwrap_or(reason));
        if IMAGE_FAULTS.contains(&reason) {
            let hint = "with a registry, check `pull_secret` under [kubernetes]. With none, load the \
                        image into the nodes, as `kind load docker-image` does";
            let failure = Failure::system(format!("the node cannot get the image {image}: {said}"));
            self.fault = Some(failure.because(Cause::Image).hint(hint));
        } else if OTHER_FAULTS.contains(&reason) {
            let failure =
                Failure::system(format!("the node cannot make the container {name}: {said}"));
            self.fault = Some(failure.because(Cause::Engine));
        }
    }
}
