//! Kubernetes as an [`Engine`]: a sandbox is a Job with one pod, and a share is a copy in that pod.
//!
//! The runner needs nothing of the cluster but its API server. `docs/kubernetes.md` describes the pod.

mod cluster;
mod end;
mod examine;
mod exec;
mod images;
mod instance;
mod job;
mod launch;
mod manifests;
mod offline;
mod pod;
mod pushed;
mod record;
mod start;
mod status;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use futures_util::future::try_join_all;
use k8s_openapi::api::core::v1::Pod as ApiPod;
use kube::api::ListParams;
use ringwall_base::error::{Cause, Failure, cause_of};
use ringwall_base::project::Project;
use ringwall_policy::Policy;
use ringwall_protocol::pod::Lease;
use ringwall_sandbox::engine::{
    Description, Engine, Fault, Feature, Found, Instance, Offline, OfflineDescription, Streams,
};
use ringwall_sandbox::labels;
use ringwall_sandbox::secrets::Secrets;
use tokio::sync::OnceCell;

use self::cluster::{Cluster, Place};
pub use self::examine::Finding;
use self::images::Facts;
pub use self::images::LocalImages;
use self::instance::PodInstance;
use self::launch::Line;
pub use self::manifests::{Installation, Watcher};
use self::pod::Pod;
pub use self::pushed::Pushed;
use self::record::Record;
pub use self::record::was_pod;
use self::status::PodStatus;

/// The user's cluster. It is first contacted when it is first needed, and never for a project that has no
/// pod and starts none.
#[derive(Clone)]
pub struct Kubernetes(Arc<Shared>);

/// All handles of one engine have this in common.
pub struct Shared {
    /// A pod that exists can be ended even if the settings cannot be read.
    settings: Result<ringwall_policy::Kubernetes, Failure>,
    local: Box<dyn LocalImages>,
    cluster: OnceCell<Cluster>,
    /// Earlier runners have left pods in these.
    others: tokio::sync::Mutex<BTreeMap<Place, Cluster>>,
    /// These two are forgotten by [`Engine::prepare`], since an image may have been built anew.
    built_appliance: tokio::sync::Mutex<Option<String>>,
    facts: tokio::sync::Mutex<BTreeMap<String, Arc<Facts>>>,
    line: Line,
    /// This runner has connections to these, by their Jobs' names.
    pods: Mutex<BTreeMap<String, Weak<Pod>>>,
}

impl Kubernetes {
    pub fn new(settings: Result<ringwall_policy::Kubernetes>, local: Box<dyn LocalImages>) -> Self {
        Kubernetes(Arc::new(Shared {
            settings: settings.map_err(|error| Failure::of(&error)),
            local,
            cluster: OnceCell::new(),
            others: Default::default(),
            built_appliance: Default::default(),
            facts: Default::default(),
            line: Line::default(),
            pods: Mutex::default(),
        }))
    }

    pub fn settings(&self) -> Result<&ringwall_policy::Kubernetes> {
        Ok(self.settings.as_ref().map_err(Clone::clone)?)
    }

    fn lease(&self) -> Result<Lease> {
        let settings = self.settings()?;
        let (network, life) = (settings.offline_after, settings.end_after);
        Ok(Lease { network_seconds: network.as_secs(), life_seconds: life.as_secs() })
    }

    /// Gives the cluster that the settings name.
    async fn cluster(&self) -> Result<Cluster> {
        let settings = self.settings()?;
        let open =
            || Cluster::open(settings.context.as_deref(), &settings.namespace, settings.end_after);
        self.cluster.get_or_try_init(open).await.cloned()
    }

    /// Gives the cluster that has this pod, whatever the settings and the current context are by now.
    async fn cluster_at(&self, record: &Record) -> Result<Cluster> {
        let place = &record.place;
        if let Some(own) = self.cluster.get().filter(|own| own.place == *place) {
            return Ok(own.clone());
        }
        let mut others = self.others.lock().await;
        if let Some(known) = others.get(place) {
            return Ok(known.clone());
        }
        let patience = Duration::from_secs(record.lease.life_seconds);
        let found = Cluster::open(place.context.as_deref(), &place.namespace, patience).await;
        // In another cluster the pod would only seem to be gone.
        let Some(found) = found.ok().filter(|found| found.place == *place) else {
            let message = format!("a sandbox is still in the cluster at {}", place.server);
            let give_up = format!("to give it up, delete {}", record.folder()?.display());
            let failure = Failure::system(message).because(Cause::Engine);
            bail!(failure.hint("use the kubeconfig that it was started with").hint(give_up));
        };
        Ok(others.entry(place.clone()).or_insert(found).clone())
    }

    fn keep(&self, pod: &Arc<Pod>) {
        let mut pods = self.pods.lock().unwrap_or_else(PoisonError::into_inner);
        pods.retain(|_, pod| pod.strong_count() > 0);
        pods.insert(pod.record.job.clone(), Arc::downgrade(pod));
    }

    /// Gives a record's pod, unless that never got its files.
    async fn pod_of(&self, record: &Record) -> Result<Option<Arc<Pod>>> {
        let Some(name) = record.pod.clone() else { return Ok(None) };
        let held =
            self.pods.lock().unwrap_or_else(PoisonError::into_inner).get(&record.job).cloned();
        if let Some(pod) = held.and_then(|pod| pod.upgrade()) {
            return Ok(Some(pod));
        }
        let pod = Arc::new(Pod::new(self.cluster_at(record).await?, record.clone(), name, None));
        self.keep(&pod);
        Ok(Some(pod))
    }

    /// Ends pods that nobody waits for. What a reader of theirs has lost is of no use to anyone.
    async fn finish_all(&self, records: &[Record]) -> Result<()> {
        let ends = records.iter().map(async |record| match self.finish(record).await {
            Err(error) if cause_of(&error) == Cause::Killed => Ok(()),
            finished => finished,
        });
        try_join_all(ends).await.map(drop)
    }

    /// Removes the pods for offline commands whose runner was killed.
    pub async fn remove_stray_readers(&self) -> Result<()> {
        let mut readers = Record::labelled(&[])?;
        readers.retain(|record| {
            record.label(labels::SANDBOX).is_none()
                && record.claim().is_ok_and(|lock| lock.is_some())
        });
        self.finish_all(&readers).await
    }
}

#[async_trait]
impl Engine for Kubernetes {
    fn offers(&self, _: Feature) -> bool {
        false
    }

    fn fault_of(&self, error: &anyhow::Error) -> Option<Fault> {
        cluster::fault_of(error)
    }

    async fn prepare(&self) -> Result<()> {
        self.check_version().await?;
        self.built_appliance.lock().await.take();
        self.facts.lock().await.clear();
        self.appliance().await?;
        self.remove_stray_readers().await
    }

    async fn agent_image(&self, root: &Path, policy: &Policy) -> Result<String> {
        self.image_of_agent(root, policy).await
    }

    async fn image_id(&self, image: &str) -> Result<String> {
        self.id_of(image).await
    }

    async fn read_image_file(
        &self,
        _: &Project,
        image: &str,
        path: &str,
    ) -> Result<Option<Vec<u8>>> {
        self.file_of(image, path).await
    }

    async fn start(
        &self,
        description: &Description,
        secrets: &Secrets,
    ) -> Result<(Arc<dyn Instance>, Streams)> {
        let (instance, streams) = self.start_sandbox(description, secrets).await?;
        Ok((Arc::new(instance), streams))
    }

    async fn start_offline(&self, description: OfflineDescription) -> Result<Box<dyn Offline>> {
        let OfflineDescription { mut labels, image, limits, shares, project, .. } = description;
        labels.extend(labels::of_project(&project));
        let launch = self.describe_offline(labels, &image, limits, &shares).await?;
        Ok(Box::new(self.launch_offline(launch).await?))
    }

    async fn running(&self, project: &Project) -> Result<Vec<Found>> {
        let selector = format!("{}={}", labels::PROJECT, job::project_label(project.key()));
        let of_project = ListParams::default().labels(&selector);
        let mut listed = BTreeMap::new();
        let mut found = Vec::new();
        for record in Record::labelled(&[(labels::PROJECT, project.key())])? {
            let (Some(folder), Some(pod)) = (record.sandbox()?, self.pod_of(&record).await?) else {
                continue;
            };
            if !listed.contains_key(&record.place) {
                let pods = pod.cluster.api::<ApiPod>();
                listed
                    .insert(record.place.clone(), pod.cluster.call(pods.list(&of_project)).await?);
            }
            let own = listed[&record.place].iter().find(|own| own.metadata.name == record.pod);
            let status = own.map(PodStatus::of).unwrap_or_default();
            if status.running.contains(job::AGENT) && status.deleted.is_none() {
                let instance = Arc::new(PodInstance::new(pod, &folder, None));
                found.push(Found { id: folder.id().to_owned(), labels: record.labels, instance });
            }
        }
        Ok(found)
    }

    async fn remains(&self, project: &Project) -> Result<BTreeSet<String>> {
        let records = Record::labelled(&[(labels::PROJECT, project.key())])?.into_iter();
        Ok(records.filter_map(|mut record| record.labels.remove(labels::SANDBOX)).collect())
    }

    async fn busy_projects(&self) -> Result<BTreeSet<String>> {
        let records = Record::labelled(&[])?.into_iter();
        Ok(records.filter_map(|mut record| record.labels.remove(labels::PROJECT)).collect())
    }

    async fn remove(&self, _: &Project, sandbox: &str) -> Result<()> {
        self.finish_all(Record::of_job(&job_of(sandbox))?.as_slice()).await
    }

    async fn remove_labelled(&self, label: &str, value: &str) -> Result<()> {
        self.finish_all(&Record::labelled(&[(label, value)])?).await
    }

    async fn clean_up(&self, _: &Project) -> Result<()> {
        self.remove_stray_readers().await
    }
}

impl Deref for Kubernetes {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl std::fmt::Debug for Kubernetes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Kubernetes")
    }
}

fn job_of(id: &str) -> String {
    format!("ringwall-{id}")
}
