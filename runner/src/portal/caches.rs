//! This module caches what a run's view reads from git and from audit logs, since an open page
//! asks for it each second.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;
use ringwall_base::git::Commit;
use ringwall_base::project::Project;
use ringwall_work::pipeline::{CommitSummary, EgressTally, Tips};
use ringwall_work::store::{EgressSummary, RunSummary};

/// Each cache is emptied past this size, which is more runs or running sandboxes than open pages
/// show. The limit matters because each tally keeps a file open.
const MAX_KEPT: usize = 32;

#[derive(Default)]
pub(super) struct RunCaches {
    pub(super) tallies: TallyCache,
    pub(super) commits: CommitCache,
}

/// This cache holds the traffic counted so far for each sandbox whose end is not yet in the event
/// log.
#[derive(Default)]
pub(super) struct TallyCache(Mutex<HashMap<String, EgressTally>>);

/// This cache holds the commits of the runs that pages show. A run's base and head determine them,
/// so git is asked only once.
#[derive(Default)]
pub(super) struct CommitCache(Mutex<HashMap<(Commit, Commit), Vec<CommitSummary>>>);

impl CommitCache {
    pub(super) fn read(&self, run: &RunSummary, tips: &Tips) -> Vec<CommitSummary> {
        let kept = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let key = (tips.base.clone(), tips.head.clone());
        if let Some(commits) = kept().get(&key) {
            return commits.clone();
        }
        // A failure is not cached, because the repository may be readable again at the next
        // request.
        let Some(commits) = CommitSummary::between(&run.root, tips) else { return Vec::new() };
        let mut kept = kept();
        if kept.len() > MAX_KEPT {
            kept.clear();
        }
        kept.insert(key, commits.clone());
        commits
    }
}

impl TallyCache {
    /// Returns the sandbox's traffic so far, or `None` if the project or the sandbox's folder is
    /// gone.
    pub(super) fn read(&self, run: &RunSummary, sandbox: &str) -> Result<Option<EgressSummary>> {
        let project = Project::at(&run.root).ok();
        let Some(folder) = project.and_then(|project| project.state().existing_sandbox(sandbox))
        else {
            return Ok(None);
        };
        let mut tallies = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if tallies.len() > MAX_KEPT {
            tallies.clear();
        }
        tallies
            .entry(sandbox.to_owned())
            .or_insert_with(|| EgressTally::of(&folder))
            .read()
            .map(Some)
    }
}
