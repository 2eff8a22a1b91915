//! Records each Job on this machine before it is made, so that any runner can finish what a killed one
//! left. Ringwall touches no Job of which it has no record, so a team can share a namespace.
//!
//! ```text
//! pods/JOB/record.json   in the state folder, until the Job is deleted
//! pods/JOB/              also has the ferry's ledgers, and the locks
//! ```

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ringwall_base::removal::remove_all;
use ringwall_base::sha256;
use ringwall_base::state::{
    ProjectState, SandboxFolder, lock_if_free, make_private_folder, read_record, state_home,
    write_whole,
};
use ringwall_base::user::User;
use ringwall_ferry::NearFolder;
use ringwall_protocol::pod::Lease;
use ringwall_sandbox::engine::{Access, Labels, Share};
use ringwall_sandbox::labels;
use rustix::process::geteuid;
use serde::{Deserialize, Serialize};

use crate::cluster::Place;

const FILE: &str = "record.json";
const VERSION: u32 = 1;

/// A sandbox's own folder has a file of this name if the sandbox was a pod.
const MARK: &str = "pod";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Record {
    version: u32,
    pub(crate) job: String,
    pub(crate) place: Place,
    pub(crate) labels: Labels,
    pub(crate) lease: Lease,
    /// What the pod changes in these folders comes back.
    pub(crate) writable: Vec<PathBuf>,
    /// The commits in this one come back as they are made.
    pub(crate) workspace: Option<PathBuf>,
    /// The pod is named here before anything in it can change a file.
    pub(crate) pod: Option<String>,
    /// All that the pod wrote is here, so only its deletion is left.
    pub(crate) is_collected: bool,
    /// This is the agent's.
    pub(crate) image: String,
}

impl Record {
    pub(crate) fn new(
        job: String,
        place: Place,
        labels: Labels,
        lease: Lease,
        image: &str,
        shares: &[Share],
    ) -> Record {
        let writable = shares.iter().filter(|share| share.access == Access::Write);
        let workspace = writable.clone().find(|share| share.target == ringwall_sandbox::WORKSPACE);
        // An evicted pod has only a short while, so the work comes back before the home.
        let mut first_things_first: Vec<_> = writable.collect();
        first_things_first.sort_by_key(|&share| Some(share) != workspace);
        Record {
            version: VERSION,
            job,
            place,
            labels,
            lease,
            workspace: workspace.map(|share| share.source.clone()),
            writable: first_things_first.iter().map(|share| share.source.clone()).collect(),
            pod: None,
            is_collected: false,
            image: image.to_owned(),
        }
    }

    /// Lists the records that have each of `wanted` as a label.
    pub(crate) fn labelled(wanted: &[(&str, &str)]) -> Result<Vec<Record>> {
        let mut all = Vec::new();
        for entry in fs::read_dir(top()?).into_iter().flatten() {
            all.extend(read(&entry?.path())?);
        }
        all.retain(|record| wanted.iter().all(|(name, value)| record.label(name) == Some(value)));
        Ok(all)
    }

    /// Reads the record of one Job, unless that has been deleted.
    pub(crate) fn of_job(job: &str) -> Result<Option<Record>> {
        read(&top()?.join(job))
    }

    pub(crate) fn label(&self, name: &str) -> Option<&str> {
        self.labels.get(name).map(String::as_str)
    }

    /// Finds the sandbox's own folder. A place for offline commands has none.
    pub(crate) fn sandbox(&self) -> Result<Option<SandboxFolder>> {
        let Some((project, id)) = self.label(labels::PROJECT).zip(self.label(labels::SANDBOX))
        else {
            return Ok(None);
        };
        Ok(ProjectState::of(project)?.existing_sandbox(id))
    }

    pub(crate) fn folder(&self) -> Result<PathBuf> {
        Ok(top()?.join(&self.job))
    }

    /// Takes the lock that the runner which made the Job holds, unless that runner lives.
    pub(crate) fn claim(&self) -> Result<Option<File>> {
        Ok(lock_if_free(File::create(self.folder()?.join("runner.lock"))?)?)
    }

    /// Stores a new record, and gives its lock.
    pub(crate) fn create(&self) -> Result<File> {
        make_private_folder(&self.folder()?)?;
        let lock = self.claim()?.context("another runner has the new Job")?;
        self.write().map(|()| lock)
    }

    pub(crate) fn write(&self) -> Result<()> {
        write_whole(&self.folder()?.join(FILE), serde_json::to_vec(self)?)
    }

    pub(crate) fn forget(&self) -> Result<()> {
        fs::remove_file(self.folder()?.join(FILE))?;
        // Another runner may be looking at the rest.
        let _ = remove_all(&self.folder()?);
        Ok(())
    }

    /// Gives this side of the pod's copy of `source`.
    pub(crate) fn near(&self, source: &Path) -> Result<NearFolder> {
        let user = User::current();
        Ok(NearFolder {
            path: source.to_owned(),
            ledger: self.folder()?.join(name_of_copy(source)),
            name: name_of_copy(source),
            owner: geteuid().is_root().then(|| (user.uid(), user.gid())),
        })
    }
}

/// Gives the name that the copy of a file or folder has in a pod.
pub(crate) fn name_of_copy(source: &Path) -> String {
    sha256::short(source.as_os_str().as_encoded_bytes(), 32)
}

pub(crate) fn mark_as_pod(sandbox: &SandboxFolder) -> Result<()> {
    write_whole(&sandbox.path().join(MARK), "")
}

/// Tells whether a sandbox is, or was, a pod.
pub fn was_pod(sandbox: &SandboxFolder) -> bool {
    sandbox.path().join(MARK).exists()
}

fn read(folder: &Path) -> Result<Option<Record>> {
    if folder.is_dir() { read_record(&folder.join(FILE), VERSION) } else { Ok(None) }
}

fn top() -> Result<PathBuf> {
    Ok(state_home()?.join("pods"))
}
