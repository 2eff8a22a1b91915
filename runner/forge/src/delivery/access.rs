//! The connection to a project's forge, and the choice of which work goes there.

use std::sync::{Arc, OnceLock};

use anyhow::{Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::git::{Branch, Repository};
use ringwall_sandbox::accept;
use ringwall_work::pipeline::{Job, ProjectContext};

use super::{address, rules};
use crate::forge::{Forge, TokenUse};

/// This key of a branch's git settings says whether its work goes to a pull request.
const PULL_SETTING: &str = "ringwallPull";

/// A project, with a connection to its forge that is made when it is first needed. Clones share
/// the connection.
#[derive(Clone)]
pub struct ForgeAccess {
    pub context: Arc<ProjectContext>,
    connection: Arc<OnceLock<Forge>>,
    /// This is set once [`ForgeAccess::require_delivery`] has passed.
    can_deliver: Arc<OnceLock<()>>,
}

impl ForgeAccess {
    pub fn new(context: Arc<ProjectContext>) -> ForgeAccess {
        ForgeAccess { context, connection: Arc::default(), can_deliver: Arc::default() }
    }

    /// Returns the project's forge. The first call connects, and blocks.
    pub fn forge(&self) -> Result<&Forge> {
        if let Some(forge) = self.connected() {
            return Ok(forge);
        }
        // A dry run goes by the checkout's policy, which anyone may have written.
        let settings = &self.context.policy().forge;
        let place =
            |forge: &ringwall_policy::Forge| (forge.url.clone(), forge.kind, forge.remote.clone());
        let accepted = accept::accepted(&self.context.project)?;
        let accepted = accepted.map(|accepted| place(&accepted.policy().forge));
        if accepted.unwrap_or_default() != place(settings) {
            let message = "the token goes only to a forge that the accepted policy names";
            bail!(Failure::decide(message).hint("read [forge], and run `ringwall policy apply`"));
        }
        let forge = Forge::connect(&self.context.repository, settings)?;
        Ok(self.connection.get_or_init(|| forge))
    }

    /// Returns the forge if it is connected already.
    pub(super) fn connected(&self) -> Option<&Forge> {
        self.connection.get()
    }

    /// Uses an earlier connection to the same forge, unless there is a connection already.
    pub(super) fn reuse(&self, forge: Forge) {
        self.connection.get_or_init(|| forge);
    }

    /// Fetches the forge's reference branch, and makes that the project's upstream.
    pub(super) fn follow_forge(&self) -> Result<&Forge> {
        let forge = self.forge()?;
        forge.fetch_base()?;
        self.context.upstream.follow(forge.tracking(&forge.base));
        Ok(forge)
    }

    /// Fails if the token or the repository's rules would not let work go as far as the policy
    /// wants.
    pub(super) fn require_delivery(&self) -> Result<()> {
        if self.can_deliver.get().is_some() {
            return Ok(());
        }
        let settings = &self.context.policy().forge;
        let forge = self.follow_forge()?;
        forge.require(if settings.merge_when_green { TokenUse::Merge } else { TokenUse::Push })?;
        rules::check_merge(forge, settings)?;
        self.can_deliver.get_or_init(|| ());
        Ok(())
    }
}

/// Notes whether a branch's work goes to a pull request. The choice holds for later commands too.
pub fn choose_delivery(repository: &Repository, branch: &Branch, pull: bool) -> Result<()> {
    let _one_at_a_time = repository.lock()?;
    repository.git(["config", &format!("branch.{branch}.{PULL_SETTING}"), &pull.to_string()]).run()
}

/// Says whether a job's work is pushed. Only a unit's own run opens and merges a pull request. A
/// variant's does not, because a person picks one of the variants.
pub(super) fn goes_to_forge(context: &ProjectContext, job: &Job) -> Result<bool> {
    let subject = &job.subject;
    if !subject.is_whole_pipeline() || subject.variant.is_some() {
        return Ok(subject.command == address::COMMAND);
    }
    let chosen =
        context.repository.setting(&format!("branch.{}.{PULL_SETTING}", subject.branch))?;
    Ok(chosen.map_or(context.policy().forge.declared, |chosen| chosen == "true"))
}
