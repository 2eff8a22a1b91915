//! Notices when the state folder serves a new sandbox, and forgets what belonged to the last one.

use std::fs;
use std::os::fd::AsFd;
use std::sync::Mutex;

use crate::admission::HeldConnections;
use crate::lock::lock;
use crate::policy::Follower;
use crate::quota::{Spending, Uploads};
use crate::state::StateFolder;

/// This file in the state folder identifies the sandbox that was served last.
const FILE: &str = "sandbox";

/// Grants, upload counts, spending and a person's refusals last as long as one sandbox.
pub(super) struct SandboxState {
    pub(super) state: &'static StateFolder,
    pub(super) uploads: &'static Uploads,
    pub(super) spending: &'static Spending,
    pub(super) held: &'static HeldConnections,
    pub(super) follower: &'static Mutex<Follower>,
}

impl SandboxState {
    /// Starts afresh unless `listener` belongs to the sandbox that was served last. A sandbox is
    /// known by its listener, which the wall keeps open from start to end.
    pub(super) fn reset_if_new(&self, listener: &impl AsFd) -> anyhow::Result<()> {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
        let sandbox = format!("{} {}\n", boot.trim(), rustix::fs::fstat(listener)?.st_ino);
        let last = self.state.read(FILE)?;
        if last.as_ref() == Some(&sandbox) {
            return Ok(());
        }
        if last.is_some() {
            self.uploads.clear()?;
            self.spending.clear()?;
            self.held.forget_declined();
            lock(self.follower).end_all_grants()?;
        }
        Ok(self.state.write(FILE, sandbox.as_bytes(), 0o600)?)
    }
}
