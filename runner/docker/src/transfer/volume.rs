//! One volume that holds copies, and the ferry that fills it.
//!
//! The ferry is a container with no network, confined by init, that has this volume alone. It ends with
//! its input, so it does not outlive a runner that is killed.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ringwall_base::sha256;
use ringwall_base::state::{make_private_folder, random_id};
use ringwall_base::user::User;
use ringwall_ferry::{Ferry, NearFolder};
use ringwall_sandbox::engine::{Access, Fault, Labels, Limits, Stdio, utf8};
use ringwall_sandbox::paths::{INIT, PROXY};
use rustix::process::geteuid;
use tokio::sync::{Mutex, OnceCell};
use tokio_util::io::SyncIoBridge;

use crate::client::{Client, Container, ContainerId, Mount, Network, cut, fault_of, strings};
use crate::image::Builder;
use crate::labels;

/// A new volume gets the mode of the image's folder at its place, and anyone may write this one.
const PLACE: &str = "/var/tmp";

/// A volume has a random name in this label, by which one that was made anew is told from the last.
const BIRTH: &str = "ringwall.birth";

/// A crossing is tried this often in all, if the connection is cut each time.
const TRIES: u32 = 3;

/// The ferry holds a list of a folder's paths, at about 300 bytes each.
const LIMITS: Limits = Limits { memory: 2 << 30, cpus: 1.0, pids: 64 };

#[derive(Debug)]
pub(super) struct FarVolume {
    client: Client,
    name: String,
    labels: Labels,
    /// This folder has the runner's ledgers, in a folder for each birth.
    ledgers: PathBuf,
    found: OnceCell<FoundVolume>,
    container: Container,
    ferry: Mutex<Option<Running>>,
}

#[derive(Debug)]
pub(super) struct FoundVolume {
    /// The volume's files are here on the engine's machine.
    path: PathBuf,
    ledgers: PathBuf,
}

struct Running {
    id: ContainerId,
    ferry: Ferry,
}

impl FarVolume {
    /// `sandbox` has the labels of the sandbox that the ferry works for.
    pub(super) fn new(
        client: &Client,
        name: String,
        labels: Labels,
        ledgers: PathBuf,
        image: &str,
        sandbox: &Labels,
    ) -> FarVolume {
        // With any other label of the sandbox's, a ferry would be taken for something that writes a clone.
        let mut ours = sandbox.clone();
        ours.retain(|label, _| [labels::PROJECT, labels::SANDBOX].contains(&label.as_str()));
        let container = Container {
            image: image.to_owned(),
            entrypoint: Some(strings(&[INIT, "confine", "--", PROXY, "ferry", PLACE])),
            user: Some(User::current().to_string()),
            labels: labels::of_part(&ours, "ferry"),
            mounts: vec![Mount::Volume {
                name: name.clone(),
                part: None,
                target: PLACE.to_owned(),
                access: Access::Write,
            }],
            network: Network::Disabled,
            limits: Some(LIMITS),
            stdio: Stdio::Pipes,
            removes_itself: true,
            ..Container::default()
        };
        let client = client.clone();
        FarVolume {
            client,
            name,
            labels,
            ledgers,
            found: OnceCell::new(),
            container,
            ferry: Mutex::default(),
        }
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    /// Says what to do about a volume whose files can never cross.
    pub(super) fn way_out(&self) -> String {
        format!(
            "if this lasts, remove the engine's volume {}, and lose what only it has",
            self.name
        )
    }

    /// Finds the volume, if the engine has it.
    async fn found(&self) -> Result<Option<&FoundVolume>> {
        if self.found.get().is_none()
            && let Some((path, labels)) = self.client.volume(&self.name).await?
        {
            let birth = labels
                .get(BIRTH)
                .with_context(|| format!("the volume {} is not Ringwall's", self.name))?;
            let ledgers = self.ledgers.join(sha256::short(birth, 16));
            make_private_folder(&ledgers)?;
            // This fails only if another task has just found the same.
            let _ = self.found.set(FoundVolume { path, ledgers });
        }
        Ok(self.found.get())
    }

    /// Gives this side of `source`, if the engine has the volume, and the volume has a copy of it.
    pub(super) async fn crossed(&self, source: &Path) -> Result<Option<NearFolder>> {
        Ok(self.found().await?.map(|found| found.near(source)).filter(NearFolder::has_crossed))
    }

    /// Finds the volume, and first makes it if need be.
    pub(super) async fn made(&self) -> Result<&FoundVolume> {
        if self.found().await?.is_none() {
            let mut labels = self.labels.clone();
            labels.insert(BIRTH.to_owned(), random_id()?);
            self.client.create_volume(&self.name, labels, Labels::new()).await?;
        }
        self.found()
            .await?
            .with_context(|| format!("the volume {} has just been removed", self.name))
    }

    /// Gives the mount of what the copy of `source` has at `below`. An engine that can mount no part of
    /// a volume is given the path that the part has on its machine.
    pub(super) async fn mount(
        &self,
        source: &Path,
        below: &Path,
        target: &str,
        access: Access,
    ) -> Result<Mount> {
        let found = self.made().await?;
        let part: PathBuf = Path::new(&found.near(source).name).iter().chain(below).collect();
        if !self.client.platform().await?.mounts_parts_of_volumes() {
            return Ok(Mount::bind(found.path.join(part), target, access));
        }
        let part = Some(utf8(&part)?.to_owned());
        Ok(Mount::Volume { name: self.name.clone(), part, target: target.to_owned(), access })
    }

    /// Does `work` with the ferry, which is started if need be.
    pub(super) async fn cross<T: Send + 'static>(
        &self,
        work: impl Fn(&mut Ferry) -> io::Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        let mut idle = self.ferry.lock().await;
        let mut tries = 1;
        loop {
            let Running { id, mut ferry } = match idle.take() {
                Some(running) => running,
                None => match self.start().await {
                    Err(error) if tries < TRIES && fault_of(&error) == Some(Fault::Cut) => {
                        tries += 1;
                        continue;
                    }
                    started => started?,
                },
            };
            let work = work.clone();
            let (done, ferry) =
                tokio::task::spawn_blocking(move || (work(&mut ferry), ferry)).await?;
            let error = match done {
                Ok(done) => {
                    *idle = Some(Running { id, ferry });
                    return Ok(done);
                }
                Err(error) => error,
            };
            self.client.remove(&id).await?;
            match error.kind() {
                ErrorKind::ConnectionAborted if tries < TRIES => tries += 1,
                ErrorKind::ConnectionAborted => return Err(cut(error)),
                _ => return Err(error.into()),
            }
        }
    }

    pub(super) async fn close(&self) -> Result<()> {
        match self.ferry.lock().await.take() {
            Some(Running { id, ferry: _ends_it }) => self.client.remove(&id).await,
            None => Ok(()),
        }
    }

    async fn start(&self) -> Result<Running> {
        let name = format!("{}-ferry-{}", self.name, random_id()?);
        let mut container = self.container.clone();
        // The image may have been pruned since a runner was killed.
        if self.client.image(&container.image).await?.is_none() {
            container.image = Builder::new(&self.client).appliance().await?;
        }
        let (id, streams) = self.client.start_attached(&name, &container).await?;
        let (input, output) = tokio::io::split(streams.into_pipe());
        Ok(Running { id, ferry: Ferry::new(SyncIoBridge::new(input), SyncIoBridge::new(output)) })
    }
}

impl FoundVolume {
    pub(super) fn near(&self, source: &Path) -> NearFolder {
        let name = sha256::short(source.as_os_str().as_encoded_bytes(), 32);
        let user = User::current();
        NearFolder {
            path: source.to_owned(),
            ledger: self.ledgers.join(&name),
            name,
            owner: geteuid().is_root().then(|| (user.uid(), user.gid())),
        }
    }
}

impl std::fmt::Debug for Running {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.id.fmt(f)
    }
}
