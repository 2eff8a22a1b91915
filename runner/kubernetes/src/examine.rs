//! Checks what Ringwall needs of a cluster, with no more rights than the shipped Role gives.

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::authorization::v1::SelfSubjectAccessReview;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::ResourceQuota;
use kube::Api;
use kube::api::{ListParams, PostParams};
use ringwall_base::error::{Cause, Failure};
use ringwall_sandbox::engine::{Labels, Stdio};
use ringwall_sandbox::paths::PROXY;
use serde_json::{Value, json};

use crate::Kubernetes;
use crate::cluster::refusal;
use crate::images::PROBE_LIMITS;
use crate::job::{self, WALL};

/// From this version on, a pod can have a user namespace without a feature gate.
const OLDEST_MINOR: u32 = 33;

const APPLY: &str = "have an administrator apply what `ringwall kubernetes manifests` prints";

/// The Role has exactly these rights. Each is a group, a resource, and its verbs.
pub(crate) const RIGHTS: [(&str, &str, &[&str]); 6] = [
    ("batch", "jobs", &["create", "delete"]),
    ("", "pods", &["get", "list", "watch", "delete"]),
    ("", "pods/exec", &["get", "create"]),
    ("", "pods/log", &["get"]),
    ("", "events", &["list"]),
    ("", "resourcequotas", &["list"]),
];

/// The outcome of one check.
pub struct Finding {
    pub id: &'static str,
    /// There is none if the check needs what an earlier one found missing.
    pub outcome: Option<Result<String>>,
    /// Sandboxes run even if this fails.
    pub is_advice: bool,
}

impl Kubernetes {
    /// Also gives the appliance's image, if a sandbox can be tried with it.
    pub async fn examine(&self) -> (Vec<Finding>, Option<String>) {
        let mut findings = Vec::new();
        let mut note = |id, outcome: Option<Result<String>>| {
            let passed = outcome.as_ref().and_then(|outcome| outcome.as_ref().ok()).cloned();
            findings.push(Finding { id, outcome, is_advice: id == "quota" });
            passed
        };
        let answers = note("cluster", Some(self.check_version().await)).is_some();
        let appliance = note("images", Some(self.appliance().await));
        let may = note("rights", when(answers, self.check_rights()).await).is_some();
        note("quota", when(may, self.check_quota()).await);
        let is_admitted =
            note("admission", when(may && appliance.is_some(), self.check_admission()).await);
        let has_run = note("pod", when(is_admitted.is_some(), self.check_pod()).await);
        (findings, has_run.and(appliance))
    }

    pub(crate) async fn check_version(&self) -> Result<String> {
        let cluster = self.cluster().await?;
        let version = cluster.repeating(|| cluster.client.apiserver_version()).await?;
        let minor: u32 =
            version.minor.trim_end_matches('+').parse().context("the cluster has no version")?;
        if minor < OLDEST_MINOR {
            let failure =
                Failure::system(format!("the cluster has Kubernetes {}", version.git_version));
            bail!(
                failure
                    .because(Cause::Engine)
                    .hint(format!("Ringwall needs 1.{OLDEST_MINOR} or later"))
            );
        }
        let place = &cluster.place;
        Ok(format!(
            "Kubernetes {} at {}, namespace {}",
            version.git_version, place.server, place.namespace
        ))
    }

    async fn check_rights(&self) -> Result<String> {
        let cluster = self.cluster().await?;
        let namespace = &cluster.place.namespace;
        let reviews = Api::<SelfSubjectAccessReview>::all(cluster.client.clone());
        let mut missing = Vec::new();
        for (group, name, verbs) in RIGHTS {
            let (resource, subresource) = name.split_once('/').unwrap_or((name, ""));
            for verb in verbs {
                let asked = serde_json::from_value(json!({ "spec": { "resourceAttributes": {
                    "namespace": namespace, "group": group, "resource": resource,
                    "subresource": subresource, "verb": verb,
                } } }))?;
                let answer = cluster.call(reviews.create(&PostParams::default(), &asked)).await?;
                missing.extend(
                    (!answer.status.is_some_and(|status| status.allowed))
                        .then(|| format!("{verb} {name}")),
                );
            }
        }
        let lacking = format!("in the namespace {namespace}, you may not: {}", missing.join(", "));
        ensure!(
            missing.is_empty(),
            Failure::no(lacking).hint(format!("{APPLY}, with `--user` or `--group` for you"))
        );
        Ok("you have the rights of Ringwall's Role".to_owned())
    }

    async fn check_quota(&self) -> Result<String> {
        let cluster = self.cluster().await?;
        let quotas =
            cluster.call(cluster.api::<ResourceQuota>().list(&ListParams::default())).await?;
        let limits = quotas.into_iter().filter_map(|quota| quota.spec?.hard).flatten();
        let limits: Vec<_> = limits.map(|(name, amount)| format!("{name} {}", amount.0)).collect();
        ensure!(!limits.is_empty(), Failure::no("no quota limits the namespace").hint(APPLY));
        Ok(limits.join(", "))
    }

    /// Offers Ringwall's Job and a wider one, and has the API server store neither.
    async fn check_admission(&self) -> Result<String> {
        let (cluster, appliance) = (self.cluster().await?, self.appliance().await?);
        let launch = self.describe_offline(Labels::new(), &appliance, PROBE_LIMITS, &[]).await?;
        let own = job::describe(&launch.record, self.settings()?, &appliance, &launch.cell);
        let offer = async |job: Value| {
            let only_tried = PostParams { dry_run: true, ..PostParams::default() };
            let job: Job = serde_json::from_value(job)?;
            match cluster.call(cluster.api::<Job>().create(&only_tried, &job)).await {
                Ok(_) => Ok(None),
                Err(error) => refusal(&error).map(|(_, said)| Some(said.to_owned())).ok_or(error),
            }
        };
        if let Some(said) =
            offer(own.clone()).await?.filter(|said| !said.contains("exceeded quota"))
        {
            bail!(Failure::no(format!("Ringwall's Job is refused: {said}")).hint(APPLY));
        }
        let mut wider = own;
        wider["spec"]["template"]["spec"]["hostUsers"] = json!(true);
        let is_refused = offer(wider).await?.is_some_and(|said| !said.contains("exceeded quota"));
        ensure!(
            is_refused,
            Failure::no("no admission policy refuses a Job that is wider than Ringwall's")
                .hint(APPLY)
        );
        Ok("Ringwall's Job is admitted, and a wider one is refused".to_owned())
    }

    /// Starts a pod, and tries to run a command with its wall's capabilities.
    async fn check_pod(&self) -> Result<String> {
        let launch = self
            .describe_offline(Labels::new(), &self.appliance().await?, PROBE_LIMITS, &[])
            .await?;
        let pod = self.launch_offline(launch).await?.pod;
        let entered =
            pod.exec(WALL, vec![PROXY.to_owned(), "--version".to_owned()], Stdio::Logged).await;
        self.finish(&pod.record).await?;
        match entered {
            Ok(_) => {
                bail!(Failure::no("no admission policy refuses an exec into the wall").hint(APPLY))
            }
            Err(error) if refusal(&error).is_some_and(|(code, _)| code < 500) => {
                Ok("a pod started, and an exec into its wall is refused".to_owned())
            }
            Err(error) => Err(error),
        }
    }
}

async fn when<T>(is_possible: bool, check: impl Future<Output = T>) -> Option<T> {
    if is_possible { Some(check.await) } else { None }
}
