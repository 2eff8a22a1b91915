//! Records what has been sent for a sandbox, so that any runner can fetch what a killed one left.
//!
//! ```text
//! transfers/VOLUME/manifest.json   in the state folder, until the changes are back
//! transfers/VOLUME/BIRTH/          the ledgers of that volume
//! ```

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result};
use ringwall_base::removal::remove_all;
use ringwall_base::state::{
    COMPOSE, make_private_folder, read_if_present, state_home, write_whole,
};
use ringwall_sandbox::engine::Labels;
use serde::{Deserialize, Serialize};

use crate::{Appliance, labels};

const FILE: &str = "manifest.json";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    /// This is the name of the sandbox's own volume.
    pub(crate) volume: String,
    pub(crate) endpoint: String,
    /// The ferries run this image, for as long as the engine has it.
    pub(crate) image: String,
    /// These are the sandbox's labels, which name its project.
    pub(crate) labels: Labels,
    /// These files are kept in step while the sandbox runs, and no copy of them outlasts it.
    pub(crate) live_files: Vec<PathBuf>,
    pub(crate) sent: Vec<Sent>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Sent {
    pub(super) source: PathBuf,
    pub(super) is_kept: bool,
    pub(super) back: Back,
}

/// Says what comes back of a folder.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Back {
    Nothing,
    Changes,
    Log,
}

impl Manifest {
    /// Makes the manifest of a sandbox or an offline container for which nothing has been sent yet.
    pub(crate) fn new(appliance: &Appliance, volume: String, labels: Labels) -> Manifest {
        let (endpoint, image) = (appliance.platform.endpoint.clone(), appliance.image.clone());
        Manifest { volume, endpoint, image, labels, live_files: Vec::new(), sent: Vec::new() }
    }

    /// Tells a sandbox's manifest from an offline container's.
    pub(crate) fn is_of_sandbox(&self) -> bool {
        self.labels.contains_key(labels::SANDBOX)
    }

    pub(super) fn is_of_compose(&self) -> bool {
        self.labels.get(labels::SANDBOX).is_some_and(|id| id == COMPOSE)
    }

    /// Reads the manifest of a volume, unless it never had one or its transfers are over.
    pub(crate) fn read(volume: &str) -> Result<Option<Manifest>> {
        let path = folder(volume)?.join(FILE);
        let read = read_if_present(&path)?.map(|text| serde_json::from_str(&text)).transpose();
        read.with_context(|| format!("{} is damaged", path.display()))
    }

    /// Lists the manifests that have all of `wanted` as labels.
    pub(crate) fn labelled(wanted: &[(&str, &str)]) -> Result<Vec<Manifest>> {
        let mut all = Vec::new();
        for entry in fs::read_dir(folder("")?).into_iter().flatten() {
            all.extend(Manifest::read(&entry?.file_name().to_string_lossy())?);
        }
        all.retain(|Manifest { labels, .. }| {
            wanted.iter().all(|(name, value)| labels.get(*name).is_some_and(|found| found == value))
        });
        Ok(all)
    }

    pub(super) fn write(&self) -> Result<()> {
        let folder = folder(&self.volume)?;
        make_private_folder(&folder)?;
        write_whole(&folder.join(FILE), serde_json::to_vec(self)?)
    }

    /// Deletes the manifest of a volume, so that nothing more is fetched from it, and then its ledgers.
    pub(crate) fn forget(volume: &str) -> Result<()> {
        let folder = folder(volume)?;
        if let Err(error) = fs::remove_file(folder.join(FILE))
            && error.kind() != ErrorKind::NotFound
        {
            return Err(error.into());
        }
        // Another runner may be deleting the rest too.
        let _ = remove_all(&folder);
        Ok(())
    }
}

pub(super) fn folder(volume: &str) -> Result<PathBuf> {
    Ok(state_home()?.join("transfers").join(volume))
}
