//! Chooses the name by which a Job asks for each image, and learns from a pod what an image holds.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use ringwall_base::error::{Cause, Failure};
use ringwall_base::sha256;
use ringwall_base::state::{make_private_folder, read_if_present, write_whole};
use ringwall_policy::Policy;
use ringwall_sandbox::compose_files::ServiceCopy;
use ringwall_sandbox::engine::{Labels, Limits, Stdio};
use ringwall_sandbox::paths::INIT;
use ringwall_sandbox::services::copies::{ImageConfig, WantedCopy};
use ringwall_sandbox::{SYSTEM_CONFIG, etc, facts_folder};
use serde::{Deserialize, Serialize};

use crate::job::AGENT;
use crate::pod::Pod;
use crate::record::Record;
use crate::{Kubernetes, Pushed};

/// Each look at an image costs a pod, so the first reads all that any sandbox needs.
const PATHS: [&str; 3] = [etc::PASSWD, etc::GROUP, SYSTEM_CONFIG];

const FACTS_FILE: &str = "shown.json";

/// Init shows at most a megabyte of each.
const MAX_SHOWN_BYTES: usize = 8 << 20;

/// Only init runs in such a pod.
pub(crate) const PROBE_LIMITS: Limits = Limits { memory: 256 << 20, cpus: 1.0, pids: 64 };

/// Builds and inspects images on this machine, for a cluster whose nodes are given them by hand.
#[async_trait]
pub trait LocalImages: Debug + Send + Sync {
    async fn appliance(&self) -> Result<String>;

    async fn agent(&self, root: &Path, policy: &Policy) -> Result<String>;

    async fn config(&self, image: &str) -> Result<ImageConfig>;
}

/// Holds what a pod has shown of an image.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Facts {
    /// This is the runtime's id, which ends with a digest.
    id: String,
    /// These are in Base64.
    files: BTreeMap<String, Option<String>>,
}

impl Kubernetes {
    /// Gives the name by which Jobs ask for the image of the wall and the proxy.
    pub async fn appliance(&self) -> Result<String> {
        if let Some(ready) = &self.settings()?.appliance {
            return Ok(ready.clone());
        }
        match self.pushed()? {
            Some(pushed) => {
                pushed.appliance().with_context(|| not_pushed("this release's appliance"))
            }
            None => match &mut *self.built_appliance.lock().await {
                Some(built) => Ok(built.clone()),
                none => Ok(none.insert(self.local.appliance().await.context(no_local())?).clone()),
            },
        }
    }

    /// Also fails if the image of a copy is missing, so that nothing starts in vain.
    pub(crate) async fn image_of_agent(&self, root: &Path, policy: &Policy) -> Result<String> {
        for copy in WantedCopy::all(policy)? {
            self.image_of_copy(&copy.service).await?;
        }
        let pushed = self.pushed()?;
        if let Some(name) = pushed.as_ref().and_then(|pushed| pushed.agent(policy)) {
            return Ok(name);
        }
        let needs_no_build = !policy.sandbox.browser && policy.image_harnesses().is_empty();
        match (policy.sandbox.image.as_ref().filter(|_| needs_no_build), pushed) {
            (Some(ready), _) => Ok(ready.clone()),
            (None, Some(_)) => bail!(not_pushed("this policy's image")),
            (None, None) => self.local.agent(root, policy).await.context(no_local()),
        }
    }

    /// A cluster does not say how an image is run, and init must start it.
    pub(crate) async fn image_of_copy(&self, copy: &ServiceCopy) -> Result<(String, ImageConfig)> {
        let image = copy.image.clone();
        let found = match self.pushed()? {
            Some(pushed) => {
                pushed.copy(&image).with_context(|| not_pushed(&format!("the image {image}")))
            }
            None => self
                .local
                .config(&image)
                .await
                .map(|config| (image.clone(), config))
                .context(no_local()),
        };
        found.or_else(|error| match copy.entrypoint {
            Some(_) => Ok((image, ImageConfig::default())),
            None => Err(error),
        })
    }

    /// Gives an id that changes whenever the image's contents do.
    pub(crate) async fn id_of(&self, image: &str) -> Result<String> {
        match digest_of(image) {
            Some(digest) => Ok(digest.to_owned()),
            None => Ok(self.facts(image).await?.id.clone()),
        }
    }

    pub(crate) async fn file_of(&self, image: &str, path: &str) -> Result<Option<Vec<u8>>> {
        let facts = self.facts(image).await?;
        let file = facts.files.get(path).with_context(|| format!("no pod has read {path}"))?;
        Ok(file.as_ref().map(|file| BASE64_STANDARD.decode(file)).transpose()?)
    }

    pub(crate) fn pushed(&self) -> Result<Option<Pushed>> {
        self.settings()?.registry.as_deref().map(Pushed::read).transpose()
    }

    /// A tag can move, so what was stored of one serves only while a pod still has it. Those pods may
    /// fill the quota, and wait to be adopted.
    async fn facts(&self, image: &str) -> Result<Arc<Facts>> {
        let mut known = self.facts.lock().await;
        if let Some(facts) = known.get(image) {
            return Ok(facts.clone());
        }
        let folder =
            facts_folder(&digest_of(image).map_or_else(|| sha256::hex(image), str::to_owned))?;
        let is_in_use = Record::labelled(&[])?.iter().any(|record| record.image == image);
        let stored = read_if_present(&folder.join(FACTS_FILE))?;
        let stored = stored.filter(|_| digest_of(image).is_some() || is_in_use);
        let stored = stored.and_then(|text| serde_json::from_str(&text).ok());
        let facts = match stored {
            Some(facts) => facts,
            None => {
                let launch = self.describe_offline(Labels::new(), image, PROBE_LIMITS, &[]).await?;
                let probe = self.launch_offline(launch).await?;
                let facts = read_facts(&probe.pod).await;
                self.finish(&probe.pod.record).await?;
                let facts = facts.with_context(|| format!("cannot read the image {image}"))?;
                make_private_folder(&folder)?;
                write_whole(&folder.join(FACTS_FILE), serde_json::to_vec(&facts)?)?;
                facts
            }
        };
        Ok(known.entry(image.to_owned()).or_insert(Arc::new(facts)).clone())
    }
}

async fn read_facts(pod: &Pod) -> Result<Facts> {
    let command = [INIT, "pod", "show"].iter().chain(&PATHS).map(|word| (*word).to_owned());
    let (_, streams) = pod.exec(AGENT, command.collect(), Stdio::Logged).await?;
    let (stdout, _) = streams.output.collect(MAX_SHOWN_BYTES).await?;
    let files: Vec<Option<String>> =
        serde_json::from_slice(&stdout).context("init did not answer")?;
    let id = pod.status().borrow().image_ids.get(AGENT).cloned().unwrap_or_default();
    let id = digest_of(&id).context("the node does not say which image it runs")?.to_owned();
    Ok(Facts { id, files: PATHS.map(str::to_owned).into_iter().zip(files).collect() })
}

/// Gives the digest that a name or an id ends with. It becomes a folder's name, so it must be plain.
fn digest_of(name: &str) -> Option<&str> {
    let digest = name.rsplit('@').next()?;
    let digits = digest.strip_prefix("sha256:")?;
    (digits.len() == 64 && digits.bytes().all(|digit| digit.is_ascii_hexdigit())).then_some(digest)
}

pub(crate) fn not_pushed(what: &str) -> Failure {
    let failure =
        Failure::usage(format!("{what} has not been pushed to the registry of [kubernetes]"));
    failure.because(Cause::Image).hint("run `ringwall image push` in the project")
}

fn no_local() -> Failure {
    let failure =
        Failure::system("with no `registry` under [kubernetes], Docker must have the images");
    failure
        .because(Cause::Image)
        .hint("or name ready ones: `appliance` there, and `image` under [sandbox]")
}
