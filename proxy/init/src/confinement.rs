//! Before anything else, init takes on every restriction that the agent will have.

use std::collections::BTreeSet;
use std::env;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use ringwall_confine::{
    Files, Landlock, Profile, drop_capabilities, filter_syscalls, held_capabilities,
};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};

pub(crate) const WORKSPACE: &str = "/workspace";
const DEFAULT_HOME: &str = "/home/agent";

/// The agent may write to these paths, and to [`own_folders`].
const WRITABLE: [&str; 13] = [
    "/tmp",
    "/var/tmp",
    "/dev/shm",
    "/dev/mqueue",
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/urandom",
    "/dev/tty",
    "/dev/console",
    "/dev/ptmx",
    "/dev/pts",
    // Programs name their threads through /proc, and debuggers work through it. File modes guard
    // the rest of it.
    "/proc",
];

/// Every container has this file and anyone may write to it, so only Landlock can refuse that.
pub(crate) const LANDLOCK_PROBE: &str = "/dev/random";

/// Shows that this process is confined, and keeps what was true just before.
pub(crate) struct Confinement {
    /// The container was given these capabilities.
    pub(crate) given: BTreeSet<String>,
    pub(crate) landlock: Landlock,
    /// This tells whether [`LANDLOCK_PROBE`] could be opened for writing before Landlock was
    /// applied.
    pub(crate) probe_before: io::Result<()>,
}

impl Confinement {
    /// Confines this process. It must be called before any thread starts.
    pub(crate) fn apply() -> anyhow::Result<Self> {
        let given = held_capabilities()?;
        let probe_before = open_for_writing(LANDLOCK_PROBE);
        drop_capabilities()?;
        // The agent has init's uid. This keeps it from tracing init or reading its memory.
        set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
        let write = WRITABLE.map(PathBuf::from).into_iter().chain(own_folders()).collect();
        let landlock = Files { read: vec!["/".into()], write }.enforce()?;
        filter_syscalls(Profile::Agent)?;
        Ok(Self { given, landlock, probe_before })
    }
}

/// Gives the folders that hold the project's and the agent's files.
pub(crate) fn own_folders() -> Vec<PathBuf> {
    let granted = env::var_os("RINGWALL_WRITABLE").unwrap_or_default();
    let granted = env::split_paths(&granted).filter(|folder| folder.is_absolute());
    granted.chain([WORKSPACE.into(), DEFAULT_HOME.into(), home()]).collect()
}

/// Gives the agent's home. A `HOME` of `/` is ignored, because the engine sets that for a uid that
/// has no passwd entry.
pub(crate) fn home() -> PathBuf {
    let given = env::var_os("HOME").map(PathBuf::from);
    given.filter(|home| home.parent().is_some()).unwrap_or_else(|| DEFAULT_HOME.into())
}

/// Opens a file that exists, and writes nothing.
pub(crate) fn open_for_writing(path: impl AsRef<Path>) -> io::Result<()> {
    File::options().write(true).open(path).map(drop)
}
