//! Gives Ringwall's own files to an engine that lacks them, such as one in a virtual machine.
//!
//! Each file or folder of the state folder that a container mounts is copied to a volume, and mounted
//! from there. What a sandbox changed comes back when it ends, and its audit log as it is written. The
//! user's own folders are never copied.
//!
//! A sandbox's volume is new, and goes with it, so no step finds what another wrote. Only what is meant
//! to outlast a sandbox is in the project's kept volume: the home and the build folders of work in
//! place, and all of the sandbox that Compose starts.

mod leftover;
mod manifest;
mod volume;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use ringwall_base::error::Failure;
use ringwall_base::project::Project;
use ringwall_base::state::{BUILT, IN_PLACE, ProjectState, state_home};
use ringwall_base::text::escape;
use ringwall_base::ui;
use ringwall_sandbox::engine::{Access, Labels};
use tokio::sync::Mutex;

pub(crate) use self::leftover::{finish, finish_labelled, remove_offline_copies};
pub(crate) use self::manifest::Manifest;
use self::manifest::{Back, Sent};
use self::volume::FarVolume;
use crate::client::{Client, Container, Mount};
use crate::labels;

#[derive(Debug)]
pub(crate) struct Transfers {
    state: ProjectState,
    /// These are copied too, although they are outside the state folder.
    further_sources: Vec<PathBuf>,
    manifest: Mutex<Manifest>,
    own: FarVolume,
    kept: FarVolume,
}

/// Gives the name of a sandbox's own volume.
pub(crate) fn volume_name(project: &Project, sandbox: &str) -> String {
    format!("ringwall-{}-{sandbox}-files", project.key())
}

impl Transfers {
    /// Finds the transfers of a sandbox again, unless it had none or they are over.
    pub(crate) fn of(
        client: &Client,
        project: &Project,
        sandbox: &str,
    ) -> Result<Option<Arc<Transfers>>> {
        let manifest = Manifest::read(&volume_name(project, sandbox))?;
        manifest.map(|manifest| Self::new(client, manifest, Vec::new())).transpose()
    }

    pub(crate) fn new(
        client: &Client,
        manifest: Manifest,
        further_sources: Vec<PathBuf>,
    ) -> Result<Arc<Transfers>> {
        let Manifest { image, labels: all, volume, .. } = &manifest;
        let project = all.get(labels::PROJECT).context("the transfers belong to no project")?;
        let state = ProjectState::of(project)?;
        let far = |name, labels, ledgers| FarVolume::new(client, name, labels, ledgers, image, all);
        let of_project = Labels::from([(labels::PROJECT.to_owned(), project.clone())]);
        let own = far(volume.clone(), labels::of_part(all, "files"), manifest::folder(volume)?);
        let kept = far(
            format!("ringwall-{project}-kept"),
            labels::of_part(&of_project, "kept"),
            state.path().join("ledgers"),
        );
        Ok(Arc::new(Transfers {
            state,
            further_sources,
            manifest: Mutex::new(manifest),
            own,
            kept,
        }))
    }

    /// Sends what `container` mounts of Ringwall's own, and gives a container that mounts the copies. The
    /// proxy keeps its log in `proxy_folder`.
    pub(crate) async fn place(
        &self,
        container: &Container,
        proxy_folder: Option<&Path>,
    ) -> Result<Container> {
        let home = state_home()?;
        let mut container = container.clone();
        let mut manifest = self.manifest.lock().await;
        for mount in &mut container.mounts {
            let Mount::Bind { source, target, access } = mount else { continue };
            if !source.starts_with(&home) && !self.further_sources.contains(source) {
                continue;
            }
            let holder =
                manifest.sent.iter().find(|sent| source.starts_with(&sent.source)).cloned();
            let sent = match holder {
                Some(sent) => sent,
                None => {
                    let sent =
                        self.classify(source, *access, proxy_folder, manifest.is_of_compose());
                    self.send_one(&sent, Path::new("")).await?;
                    manifest.sent.push(sent.clone());
                    sent
                }
            };
            let below = source.strip_prefix(&sent.source)?;
            *mount = self.volume_of(&sent).mount(&sent.source, below, target, *access).await?;
        }
        // No container can write a copy before this is stored.
        manifest.write().map(|()| container)
    }

    fn classify(
        &self,
        source: &Path,
        access: Access,
        proxy_folder: Option<&Path>,
        is_compose: bool,
    ) -> Sent {
        let in_place = self.state.path().join(IN_PLACE);
        let back = match access {
            _ if Some(source) == proxy_folder => Back::Log,
            // Build folders are large, and of no use on this machine.
            Access::Write if !source.starts_with(in_place.join(BUILT)) => Back::Changes,
            _ => Back::Nothing,
        };
        Sent {
            source: source.to_owned(),
            is_kept: is_compose || source.starts_with(in_place),
            back,
        }
    }

    /// Sends what has changed here at `path`, which is in something that was sent before.
    pub(crate) async fn send(&self, path: &Path) -> Result<()> {
        for (sent, below) in self.holders(path).await {
            self.send_one(&sent, &below).await?;
        }
        Ok(())
    }

    /// Makes the live files the same on both sides.
    pub(crate) async fn exchange_live_files(&self) {
        for file in self.live_files().await {
            // The agent can make this fail at will, and its whole home is fetched at the end.
            let _ = self.fetch(&file).await.and(self.send(&file).await);
        }
    }

    /// Deletes those copies of the live files that would outlast the sandbox.
    async fn withdraw_live_files(&self) -> Result<()> {
        for file in self.live_files().await {
            for (sent, below) in self.holders(&file).await {
                if sent.is_kept
                    && let Some(near) = self.kept.crossed(&sent.source).await?
                {
                    self.kept.cross(move |ferry| ferry.withdraw(&near, &below)).await?;
                }
            }
        }
        Ok(())
    }

    async fn live_files(&self) -> Vec<PathBuf> {
        self.manifest.lock().await.live_files.clone()
    }

    /// Fetches what a running sandbox has changed at `path`, if it can write there.
    pub(crate) async fn fetch(&self, path: &Path) -> Result<()> {
        for (sent, below) in self.holders(path).await {
            if sent.back == Back::Changes {
                self.fetch_one(&sent, &below).await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn fetch_log(&self) -> Result<()> {
        self.fetch_each(Back::Log).await
    }

    /// Fetches all that comes back. Nothing may write the copies any more.
    pub(crate) async fn fetch_all(&self) -> Result<()> {
        self.fetch_each(Back::Changes).await.and(self.fetch_log().await)
    }

    /// Ends the ferries. Until then, the engine removes no volume that one of them has.
    pub(crate) async fn close(&self) -> Result<()> {
        tokio::try_join!(self.own.close(), self.kept.close()).map(drop)
    }

    pub(crate) fn own_volume(&self) -> &str {
        self.own.name()
    }

    async fn fetch_each(&self, back: Back) -> Result<()> {
        let all = self.manifest.lock().await.sent.clone();
        for sent in all.iter().filter(|sent| sent.back == back) {
            self.fetch_one(sent, Path::new("")).await?;
        }
        Ok(())
    }

    async fn holders(&self, path: &Path) -> Vec<(Sent, PathBuf)> {
        let manifest = self.manifest.lock().await;
        let below =
            |sent: &Sent| Some((sent.clone(), path.strip_prefix(&sent.source).ok()?.to_owned()));
        manifest.sent.iter().filter_map(below).collect()
    }

    async fn send_one(&self, sent: &Sent, only: &Path) -> Result<()> {
        let volume = self.volume_of(sent);
        let near = volume.made().await?.near(&sent.source);
        // From its first crossing on, the far log is the one that is written.
        if sent.back == Back::Log && near.has_crossed() {
            return Ok(());
        }
        let only = only.to_owned();
        let done = volume.cross(move |ferry| ferry.send(&near, &only)).await;
        done.with_context(|| {
            let failure =
                Failure::system(format!("cannot copy {} to the engine", sent.source.display()));
            if sent.is_kept { failure.hint(volume.way_out()) } else { failure }
        })
    }

    async fn fetch_one(&self, sent: &Sent, only: &Path) -> Result<()> {
        let volume = self.volume_of(sent);
        let shown = sent.source.display();
        let Some(near) = volume.crossed(&sent.source).await? else {
            let name = volume.name();
            ui::warn(format_args!(
                "the volume {name} is gone, and with it what was new in {shown}"
            ));
            return Ok(());
        };
        // Nobody wants what belongs in a folder that has been deleted since.
        if !sent.source.is_dir() {
            return Ok(());
        }
        let (back, only) = (sent.back, only.to_owned());
        let left = volume.cross(move |ferry| match back {
            Back::Log => ferry.fetch_log(&near).map(|()| Default::default()),
            _ => ferry.fetch(&near, &only),
        });
        let left = left.await.with_context(|| {
            let message = format!("cannot fetch {shown} from the engine, which still has it");
            Failure::system(message).hint(volume.way_out())
        })?;
        if left.count > 0 {
            let named = left
                .first
                .iter()
                .map(|(path, why)| format!("\n  {}: {}", escape(path), escape(why)));
            let (count, named) = (left.count, named.collect::<String>());
            ui::warn(format_args!(
                "{count} of the sandbox's files cannot be copied to {shown}:{named}"
            ));
        }
        Ok(())
    }

    fn volume_of(&self, sent: &Sent) -> &FarVolume {
        if sent.is_kept { &self.kept } else { &self.own }
    }
}
