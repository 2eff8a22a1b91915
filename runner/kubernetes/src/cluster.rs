//! Reaches one namespace of one cluster, and outlasts an API server that is away for a while.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use k8s_openapi::NamespaceResourceScope;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config, Resource};
use ringwall_base::error::{Cause, Failure};
use ringwall_sandbox::engine::Fault;
use ringwall_sandbox::waiting::Wait;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

/// A call that has had no answer for this long is taken to be cut.
const ANSWER_TIME: Duration = Duration::from_secs(45);

/// An API server that has just started may refuse everyone for this long, until it has read the Roles.
const STARTING_TIME: Duration = Duration::from_secs(10);

/// A call that was cut is made again after this pause.
pub(crate) const PAUSE: Duration = Duration::from_secs(1);

/// Says where a pod is, so that any later runner looks for it in the same place.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Place {
    /// There is none for a runner that is in the cluster itself.
    pub(crate) context: Option<String>,
    pub(crate) server: String,
    pub(crate) namespace: String,
}

#[derive(Clone)]
pub(crate) struct Cluster {
    pub(crate) client: Client,
    pub(crate) place: Place,
    /// An API server that has answered before is waited for so long. One that never has is more likely
    /// the wrong one.
    patience: Duration,
    has_answered: Arc<AtomicBool>,
    /// A call was last cut at this time.
    last_cut: Arc<Mutex<Option<Instant>>>,
    /// This is told when a connection has died in silence, as the others then may have too.
    pub(crate) silence: Arc<Notify>,
}

#[derive(Debug, thiserror::Error)]
#[error("the connection to the cluster was cut")]
pub(crate) struct Cut;

impl Cluster {
    /// Reads the kubeconfig. Without one, a runner in a pod uses its service account.
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, and builds with no cmake")]
    pub(crate) async fn open(
        context: Option<&str>,
        namespace: &str,
        patience: Duration,
    ) -> Result<Cluster> {
        // The library has no way to be given a provider. This fails only if there is one already.
        let _ = rustls::crypto::ring::default_provider().install_default();
        let unusable = || {
            let hint = "make `kubectl version` work, and check `context` under [kubernetes]";
            Failure::system("cannot use the kubeconfig").because(Cause::Engine).hint(hint)
        };
        let (mut config, context) = match (Kubeconfig::read(), Config::incluster()) {
            (Err(_), Ok(config)) if context.is_none() => (config, None),
            (file, _) => {
                let file = file.with_context(unusable)?;
                let context = context.map(str::to_owned).or(file.current_context.clone());
                let options = KubeConfigOptions { context: context.clone(), ..Default::default() };
                let config = Config::from_custom_kubeconfig(file, &options).await;
                (config.with_context(unusable)?, context)
            }
        };
        // A command may be silent for hours, and calls are repeated here, where a wait can be shown.
        (config.read_timeout, config.default_retry) = (None, false);
        let server = config.cluster_url.to_string();
        Ok(Cluster {
            client: Client::try_from(config).with_context(unusable)?,
            place: Place { context, server, namespace: namespace.to_owned() },
            patience,
            has_answered: Arc::default(),
            last_cut: Arc::default(),
            silence: Arc::default(),
        })
    }

    pub(crate) fn api<K>(&self) -> Api<K>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
    {
        Api::namespaced(self.client.clone(), &self.place.namespace)
    }

    /// Makes a call once.
    pub(crate) async fn call<T>(&self, call: impl Future<Output = kube::Result<T>>) -> Result<T> {
        let answer = timeout(ANSWER_TIME, call).await.map_err(|_| Cut)?;
        let mut last_cut = self.last_cut.lock().unwrap_or_else(PoisonError::into_inner);
        let is_starting = last_cut.is_some_and(|cut| cut.elapsed() < STARTING_TIME);
        match &answer {
            Err(error) if is_cut(error) => *last_cut = Some(Instant::now()),
            Err(kube::Error::Api(status)) if status.is_forbidden() && is_starting => bail!(Cut),
            _ => self.has_answered.store(true, Ordering::Relaxed),
        }
        Ok(answer?)
    }

    /// Makes a call, and makes it again whenever it is cut. It must do no harm the second time.
    pub(crate) async fn repeating<T, Call: Future<Output = kube::Result<T>>>(
        &self,
        call: impl Fn() -> Call,
    ) -> Result<T> {
        let (began, mut wait) = (Instant::now(), Wait::default());
        loop {
            match self.call(call()).await {
                Err(error) if fault_of(&error) == Some(Fault::Cut) => {
                    self.bear(error, began)?;
                    wait.tell("the cluster's API server to answer")?;
                    sleep(PAUSE).await;
                }
                answer => return answer,
            }
        }
    }

    /// Gives `error` back, unless a cluster that has been silent since `began` is still worth waiting for.
    pub(crate) fn bear(&self, error: anyhow::Error, began: Instant) -> Result<()> {
        if self.has_answered.load(Ordering::Relaxed) && began.elapsed() < self.patience {
            return Ok(());
        }
        let message = format!("the cluster at {} does not answer", self.place.server);
        Err(error.context(Failure::system(message).because(Cause::Engine)))
    }
}

pub(crate) fn fault_of(error: &anyhow::Error) -> Option<Fault> {
    if error.chain().any(|cause| cause.is::<Cut>()) {
        return Some(Fault::Cut);
    }
    let error = error.chain().find_map(|cause| cause.downcast_ref::<kube::Error>())?;
    Some(if is_cut(error) { Fault::Cut } else { Fault::Refused })
}

/// Gives the status code and the message with which the API server refused a call.
pub(crate) fn refusal(error: &anyhow::Error) -> Option<(u16, &str)> {
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) => Some((status.code, &status.message)),
        _ => None,
    }
}

fn is_cut(error: &kube::Error) -> bool {
    match error {
        kube::Error::Api(status) => status.code == 429 || status.code >= 500,
        kube::Error::HyperError(_)
        | kube::Error::Service(_)
        | kube::Error::ReadEvents(_)
        | kube::Error::UpgradeConnection(_) => true,
        _ => false,
    }
}
