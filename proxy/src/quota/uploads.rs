//! Counts the bytes that are sent to origins, for `upload_limit`.
//!
//! Each count is a file that is written before the bytes go, so not even a killed proxy forgets
//! any of them. Where there is no limit, nothing is counted.

use std::collections::HashMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use ringwall_policy::{Permit, Policy, Route};

use crate::lock::lock;
use crate::state::StateFolder;

/// The limit on the whole sandbox has this scope. The scope of a rule's limit is its pattern.
const SANDBOX: &str = "the sandbox";

#[derive(Debug)]
pub(crate) enum UploadError {
    UsedUp {
        scope: String,
        limit: u64,
    },
    /// The file that holds a count cannot be opened or written.
    Unwritable,
}

pub(crate) struct Uploads {
    folder: PathBuf,
    counts: Mutex<HashMap<String, Arc<Count>>>,
    /// The generation rises with each change of policy.
    generation: AtomicU64,
}

struct Count {
    scope: String,
    file: File,
    used: Mutex<u64>,
}

/// These limits bind one connection, under one generation of the policy.
pub(crate) struct UploadLimits {
    limits: Box<[(Arc<Count>, u64)]>,
    generation: u64,
}

impl Uploads {
    pub(crate) fn new(state: &StateFolder) -> Self {
        Self {
            folder: state.path().join("uploads"),
            counts: Mutex::default(),
            generation: AtomicU64::new(0),
        }
    }

    /// Finds the limits that bind `permit`. Services and the canary are on this machine, so nothing
    /// that is sent to them counts.
    pub(crate) fn limits(
        &self,
        policy: &Policy,
        permit: &Permit,
    ) -> Result<UploadLimits, UploadError> {
        let sandbox = policy.network.upload_limit.map(|limit| (SANDBOX.to_owned(), limit));
        let rule = permit.upload_limit().map(|(pattern, limit)| (pattern.to_string(), *limit));
        let binding = sandbox.into_iter().chain(rule).filter(|_| *permit.route() == Route::Named);
        let limits = binding
            .map(|(scope, limit)| Ok((self.count(scope)?, limit)))
            .collect::<io::Result<_>>();
        Ok(UploadLimits {
            limits: limits.map_err(|_| UploadError::Unwritable)?,
            generation: self.generation.load(Ordering::Relaxed),
        })
    }

    /// Fails if a limit that binds `permit` is used up.
    pub(crate) fn check(&self, policy: &Policy, permit: &Permit) -> Result<(), UploadError> {
        self.limits(policy, permit)?.charge(0)
    }

    /// Makes live connections look for their limits again.
    pub(crate) fn policy_changed(&self) {
        self.generation.fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) fn clear(&self) -> io::Result<()> {
        lock(&self.counts).clear();
        match fs::remove_dir_all(&self.folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed,
        }
    }

    fn count(&self, scope: String) -> io::Result<Arc<Count>> {
        let mut counts = lock(&self.counts);
        if let Some(count) = counts.get(&scope) {
            return Ok(count.clone());
        }
        fs::create_dir_all(&self.folder)?;
        let mut file = OpenOptions::new()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(self.folder.join(&scope))?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        // A new file holds nothing. A damaged file counts as a limit that is used up.
        let used = if bytes.is_empty() {
            0
        } else {
            bytes.try_into().map_or(u64::MAX, u64::from_be_bytes)
        };
        let count = Arc::new(Count { scope: scope.clone(), file, used: Mutex::new(used) });
        counts.insert(scope, count.clone());
        Ok(count)
    }
}

impl UploadLimits {
    /// Says whether the policy is still the one under which these limits were found.
    pub(crate) fn is_current(&self, uploads: &Uploads) -> bool {
        self.generation == uploads.generation.load(Ordering::Relaxed)
    }

    /// Takes `bytes` from each limit. A write that does not fit uses its limit up, so that what
    /// follows is refused at once and not cut half-way.
    pub(crate) fn charge(&self, bytes: usize) -> Result<(), UploadError> {
        for (count, limit) in &self.limits {
            let mut used = lock(&count.used);
            let wanted = used.saturating_add(bytes as u64);
            let fits = *used < *limit && wanted <= *limit;
            let after = wanted.min(*limit);
            if after > *used {
                count
                    .file
                    .write_all_at(&after.to_be_bytes(), 0)
                    .map_err(|_| UploadError::Unwritable)?;
                *used = after;
            }
            if !fits {
                return Err(UploadError::UsedUp { scope: count.scope.clone(), limit: *limit });
            }
        }
        Ok(())
    }
}
