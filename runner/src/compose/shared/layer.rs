//! This module moves all that the runner would mount from this machine. What a container writes goes to a
//! volume, and what it only reads goes into its image.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ringwall_base::project::Project;
use ringwall_base::user::User;
use ringwall_docker::containers::Volume;
use ringwall_docker::image::Builder;
use ringwall_docker::{Container, Mount, labels};
use ringwall_protocol::compose::{COPY, STEPS};
use ringwall_sandbox::engine::Access;
use ringwall_sandbox::paths::HOME;
use ringwall_sandbox::{Plan, WORKSPACE};

use super::archive::Archive;
use super::clone::{self, GIVEN, OUTBOX, volume_name};
use crate::compose::sandboxes::{Described, Sandboxes};
use crate::compose::service::{Service, volume};

pub(super) struct Relocation {
    layers: BTreeMap<LayerKey, Layer>,
}

/// Services with the same key have the same image. Two copies of one image may have different files, so a
/// copy's key has its name too.
type LayerKey = (String, Option<String>);

fn key_of(service: &Service) -> LayerKey {
    (service.container.image.clone(), service.name.contains(COPY).then(|| service.name.clone()))
}

#[derive(Default)]
struct Layer {
    /// The image gets these files of this machine, by their paths in it.
    files: BTreeMap<String, PathBuf>,
    /// Each of these paths leads into the workspace.
    links: BTreeMap<String, PathBuf>,
    /// A new home starts as a copy of this folder. Only the agent's image has one.
    home: Option<PathBuf>,
}

impl Relocation {
    /// Takes every bind mount out of the services, or says why one cannot be done without.
    pub(super) fn new(
        all: &mut Sandboxes,
        agent: &Described,
        setup: Option<&Described>,
        plan: &Plan,
        below_top: &Path,
    ) -> Result<Relocation, String> {
        let root = agent.description.project.root();
        let mut volumes = BTreeMap::from([(plan.home.clone(), volume_name("home"))]);
        let mut renamed = BTreeMap::new();
        for (one, prefix) in [(agent, "")].into_iter().chain(setup.zip(Some("setup-"))) {
            let (folder, name) =
                (&one.description.folder, |part| volume_name(&format!("{prefix}{part}")));
            volumes.extend([
                (folder.policy_folder(), name("policy")),
                (folder.proxy_folder(), name("log")),
            ]);
            renamed.extend(
                ["socket", "steps", "publish"]
                    .map(|part| (one.containers.name_of(part), name(part))),
            );
        }
        all.steps = renamed[&all.steps].clone();
        for volume in &mut all.volumes {
            volume.name = renamed[&volume.name].clone();
            volume.labels.retain(|name, _| name == labels::PART);
        }
        let added = volumes.values().cloned().chain(clone::VOLUMES.map(volume_name));
        let plain = |name| Volume { name, labels: BTreeMap::new(), options: BTreeMap::new() };
        all.volumes.extend(added.map(plain));

        let mut layers = BTreeMap::<LayerKey, Layer>::new();
        layers.entry(key_of(&all.agent.command)).or_default().home = Some(plan.home.clone());
        for copy in &mut all.copies {
            let layer = layers.entry(key_of(copy)).or_default();
            layer
                .link_into_workspace(&mut copy.container, root, below_top)
                .map_err(|fault| format!("in {}, {fault}", copy.name))?;
        }
        for service in all.services() {
            let key = key_of(service);
            service.container.mounts.retain_mut(|mount| {
                match mount {
                    Mount::Volume { name, .. } => *name = renamed.get(name).unwrap_or(name).clone(),
                    Mount::Bind { source, target, access } if source == root => {
                        *mount = volume(&volume_name("workspace"), target, *access);
                    }
                    Mount::Bind { source, target, access } => match volumes.get(source) {
                        Some(name) => *mount = volume(name, target, *access),
                        None => {
                            let files = &mut layers.entry(key.clone()).or_default().files;
                            files.insert(target.clone(), source.clone());
                            return false;
                        }
                    },
                    Mount::Tmpfs { .. } => {}
                }
                true
            });
        }
        Ok(Relocation { layers })
    }

    /// Builds and pushes each service's image, and names it by its digest.
    pub(super) async fn publish(
        self,
        all: &mut Sandboxes,
        builder: &Builder<'_>,
        project: &Project,
        registry: &str,
    ) -> Result<()> {
        let mut pushed = BTreeMap::<LayerKey, String>::new();
        for service in all.services() {
            let key = key_of(service);
            if !pushed.contains_key(&key) {
                let mut image = service.container.image.clone();
                if let Some(layer) = self.layers.get(&key) {
                    image = builder.with_files(&image, layer.archive()?, project.key()).await?;
                }
                pushed.insert(key.clone(), builder.push(&image, registry).await?);
            }
            service.container.image = pushed[&key].clone();
        }
        Ok(())
    }
}

impl Layer {
    /// A part of a volume that is not there could not be mounted, and Compose would stop. So a copy has the
    /// whole workspace, read-only, and links in place of its parts.
    fn link_into_workspace(
        &mut self,
        copy: &mut Container,
        root: &Path,
        below_top: &Path,
    ) -> Result<(), String> {
        for mount in &copy.mounts {
            if let Mount::Bind { source, target, .. } = mount
                && let Ok(path) = source.strip_prefix(root)
            {
                let hides = |other: &&Mount| {
                    matches!(other, Mount::Tmpfs { .. })
                        && Path::new(target).starts_with(other.target())
                };
                if let Some(empty) = copy.mounts.iter().find(hides) {
                    return Err(format!(
                        "{target} is in {}, which starts empty; mount it elsewhere",
                        empty.target()
                    ));
                }
                if path.file_name().is_some() && super::is_ignored(root, path) {
                    return Err(format!(
                        "{target} comes from {}, which git ignores",
                        path.display()
                    ));
                }
                let path = Path::new(WORKSPACE).join(below_top).join(path);
                self.links.insert(target.trim_end_matches('/').to_owned(), path);
            }
        }
        if !self.links.is_empty() {
            let is_linked = |mount: &Mount| {
                self.links.keys().any(|link| Path::new(mount.target()).starts_with(link))
            };
            copy.mounts.retain(|mount| !is_linked(mount));
            copy.mounts.push(volume(&volume_name("workspace"), WORKSPACE, Access::Read));
            self.links.remove(WORKSPACE);
        }
        Ok(())
    }

    fn archive(&self) -> io::Result<Vec<u8>> {
        let mut archive = Archive::new();
        for (target, source) in &self.files {
            archive.add_tree(target, source, 0)?;
        }
        for (path, target) in &self.links {
            archive.add_link(path.as_ref(), target, 0)?;
        }
        if let Some(home) = &self.home {
            let agent = User::FIXED.uid();
            archive.add_tree(HOME, home, agent)?;
            // A new volume takes its owner and mode from the folder that it is mounted on.
            for (folder, owner, mode) in [
                (WORKSPACE, agent, 0o755),
                (OUTBOX, agent, 0o755),
                (GIVEN, 0, 0o777),
                (STEPS, 0, 0o777),
            ] {
                archive.add_folder(folder.as_ref(), owner, mode)?;
            }
        }
        archive.finish()
    }
}
