//! What is known of a project before any run starts. Nothing here needs the engine.

mod instructions;
mod roles;
mod upstream;

use std::sync::Arc;

use anyhow::Result;
use ringwall_base::git::Repository;
use ringwall_base::project::Project;
use ringwall_policy::{Defaults, History, Pipeline, Policy, Work};
use ringwall_sandbox::accept::Snapshot;

pub(super) use self::instructions::is_for_agents;
pub use self::roles::{RoleAgent, Roles};
pub use self::upstream::Upstream;
pub(super) use self::upstream::is_implemented_at;
use crate::harness;

/// A project, with the policy and the user settings that its runs follow.
pub struct ProjectContext {
    pub project: Project,
    /// The commits that are made through this are signed and signed off as the policy says.
    pub repository: Repository,
    pub accepted: Snapshot,
    pub upstream: Upstream,
    /// The user's limits on what the event log keeps.
    pub history: History,
    /// The user's defaults for roles and for the pipeline.
    user: Arc<Work>,
}

impl ProjectContext {
    pub fn new(project: Project, accepted: Snapshot) -> Result<ProjectContext> {
        let repository = Repository::around(project.root())?.with_signing(&accepted.policy().forge);
        let upstream = Upstream::of(&repository)?;
        let Defaults { work: user, history, .. } = harness::user_defaults()?;
        Ok(ProjectContext {
            project,
            repository,
            accepted,
            upstream,
            history,
            user: Arc::new(user),
        })
    }

    pub fn policy(&self) -> &Policy {
        self.accepted.policy()
    }

    pub fn pipeline(&self) -> &Pipeline {
        &self.policy().work.pipeline
    }

    pub fn roles(&self) -> Roles<'_> {
        let ProjectContext { project, accepted, upstream, user, .. } = self;
        Roles { project, accepted, upstream, user }
    }

    /// Returns the `notify` command of the policy, or else that of the user settings.
    pub(super) fn notify_hook(&self) -> Option<&[String]> {
        self.pipeline().notify.as_deref().or(self.user.pipeline.notify.as_deref())
    }
}
