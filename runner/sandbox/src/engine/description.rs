//! What a sandbox must have. How it gets each thing is the engine's choice.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ringwall_base::error::Failure;
use ringwall_base::project::Project;
use ringwall_base::state::SandboxFolder;
use ringwall_base::user::User;

use super::Stdio;
use crate::accept::Snapshot;
use crate::options::Options;

/// Names and values that an engine stores with a sandbox, and gives back when it finds it again.
pub type Labels = BTreeMap<String, String>;

/// One sandbox.
#[derive(Clone, Debug)]
pub struct Description {
    pub project: Project,
    /// The runner's own folder for this sandbox. It gives the id, and receives the audit log.
    pub folder: SandboxFolder,
    /// The policy that the proxy starts with. It also has the agent's limits and the copies.
    pub policy: Snapshot,
    /// The agent and the proxy run as this user.
    pub user: User,
    pub options: Options,
    pub labels: Labels,
    /// The agent's image. Nothing that it declares may decide what runs first, or as whom.
    pub image: String,
    pub init_arguments: Vec<String>,
    pub stdio: Stdio,
    pub env: BTreeMap<String, String>,
    pub working_dir: String,
    /// The home, the workspace, and any further files.
    pub shares: Vec<Share>,
    /// These files of the shares are written on both sides while the sandbox runs. No copy of them may
    /// stay in the engine once it has ended.
    pub live_files: Vec<PathBuf>,
}

/// A place for [`Offline`](super::Offline) commands.
#[derive(Clone)]
pub struct OfflineDescription {
    pub project: Project,
    pub user: User,
    pub labels: Labels,
    pub image: String,
    pub limits: Limits,
    pub shares: Vec<Share>,
}

/// A file or folder of this machine that a sandbox has at `target`. It must exist.
///
/// An engine may copy it in at the start and, if it is writable, back at the end, so nobody may count
/// on seeing a change sooner. An engine that offers [`Feature::InPlace`](super::Feature::InPlace)
/// gives the sandbox the very same files of any share that is outside the state folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Share {
    pub source: PathBuf,
    pub target: String,
    pub access: Access,
    /// A copy from the start will do, although this is outside the state folder.
    pub may_be_copied: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    /// This is in bytes, and includes swap.
    pub memory: u64,
    pub cpus: f64,
    pub pids: u64,
}

impl Share {
    pub fn new(source: impl Into<PathBuf>, target: impl Into<String>, access: Access) -> Share {
        Share { source: source.into(), target: target.into(), access, may_be_copied: false }
    }
}

/// A path as text, which is how engines take it.
pub fn utf8(path: &Path) -> Result<&str> {
    path.to_str().with_context(|| {
        Failure::usage(format!("the engine cannot mount {}: its name is not UTF-8", path.display()))
    })
}
