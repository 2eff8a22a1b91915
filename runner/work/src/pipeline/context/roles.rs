//! Which agent plays each role, with which prompt, and under which share of the policy.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result};
use ringwall_base::error::Failure;
use ringwall_base::project::Project;
use ringwall_policy::edit::Editor;
use ringwall_policy::{GATES_ROLE, HarnessKind, Work};
use ringwall_sandbox::Adjust;
use ringwall_sandbox::accept::Snapshot;
use ringwall_sandbox::secrets::Secrets;

use super::Upstream;
use crate::harness::{Agent, OtherProviders};
use crate::pipeline::stages::{IMPLEMENT, has_agent};
use crate::role::{self, RolePrompt};
use crate::skills::{self, Installed, SandboxSkills, Skill};
use crate::store::{Phase, Stage};
use crate::unit::UnitLocation;

/// The roles of a project, as its policy, its upstream and the user settings define them.
#[derive(Clone, Copy)]
pub struct Roles<'a> {
    pub(super) project: &'a Project,
    pub(super) accepted: &'a Snapshot,
    pub(super) upstream: &'a Upstream,
    pub(in crate::pipeline) user: &'a Arc<Work>,
}

/// A role's prompt, with the harness and the model that play the role.
pub struct RoleAgent {
    pub agent: Agent,
    pub role: RolePrompt,
}

impl Roles<'_> {
    /// Returns a function that narrows a policy to a role's share of it. `user` has the user's
    /// defaults, which may choose the role's harness.
    pub fn narrowing(role: &str, user: Arc<Work>) -> Adjust {
        let role = role.to_owned();
        Arc::new(move |accepted| {
            let share =
                accepted.edit(|policy| policy["snapshot"]["role"] = toml_edit::value(&role))?;
            without_other_providers(share, &role, &user)
        })
    }

    /// Returns a role's share of the accepted policy.
    pub fn share(self, role: &str) -> Result<Snapshot> {
        Self::narrowing(role, self.user.clone())(self.accepted.clone())
    }

    /// Adds to `share` the keys that its presets would get from this user. It reads no secret that
    /// the policy declares.
    pub async fn with_preset_keys(self, share: Snapshot) -> Result<Snapshot> {
        let presets = toml_edit::Array::from_iter(&share.policy().network.presets);
        let presets_alone = format!("version = 1\nnetwork.presets = {presets}\n");
        let presets_alone = Snapshot::of(self.project, Some(&presets_alone))?;
        Secrets::gather(self.project.root(), &presets_alone).await?.additions().apply(share)
    }

    /// Loads a role. Its prompt comes from the upstream, which no agent can write.
    pub fn load(self, role: &str) -> Result<RoleAgent> {
        let prompt = match self.skill_of(role)? {
            Some(skill) => skill.into(),
            None => RolePrompt::load(role, self.work(), |path| self.upstream.read(path))?,
        };
        let agent = Agent::for_role(role, self.share(role)?.policy(), self.user)?;
        Ok(RoleAgent { agent, role: prompt })
    }

    /// Returns the warnings that the user should see before these stages run. It fails if one of
    /// the stages could not run.
    pub fn check(self, stages: &[Stage]) -> Result<Vec<String>> {
        let work = self.work();
        let mut agents = Vec::new();
        for stage in stages.iter().filter(|stage| has_agent(stage)) {
            agents.push((stage, self.load(&stage.role)?.agent));
        }
        let mut warnings = Vec::new();
        let implementer = agents.iter().find(|(stage, _)| stage.name == IMPLEMENT);
        if implementer.is_some() && stages.iter().all(|stage| stage.phase != Phase::Gates) {
            warnings.push(if work.gates.is_empty() {
                "this project has no gates, so nothing shows that its tests pass; add a [[gate]]"
            } else {
                "the project's gates are not among these steps, so nothing shows that its tests pass"
            }.to_owned());
        }
        for (Stage { role, phase, .. }, agent) in &agents {
            if let Some(family) = agent.family().filter(|_| *phase == Phase::Review)
                && implementer.is_some_and(|(_, author)| author.family() == Some(family))
            {
                warnings.push(format!(
                    "the {role} and the implementer are of the same model family ({family}), and may share blind spots"
                ));
            }
            let is_measured = self.accepted.has_models();
            if !agent.reports_cost() && !is_measured && self.has_cost_limit(role) {
                let name = &agent.name;
                warnings.push(format!("{name} reports no cost, so only time limits the {role}; with [models], the proxy measures it"));
            }
            let path = role::path(role, work);
            if self.differs_in_checkout(&path)? {
                warnings.push(self.not_committed(&path));
            }
        }
        Ok(warnings)
    }

    /// Returns the policy from which the image is built. If the image is Ringwall's own, the policy
    /// names each harness that these stages use.
    pub(in crate::pipeline) fn for_image(self, stages: &[Stage]) -> Result<Snapshot> {
        let policy = self.accepted.policy();
        let sandbox = &policy.sandbox;
        if sandbox.image.is_some() || sandbox.dockerfile.is_some() || sandbox.harnesses.is_some() {
            return Ok(self.accepted.clone());
        }
        let presets = policy.network.presets.iter().filter_map(|name| HarnessKind::named(name));
        let mut names: BTreeSet<_> = presets.map(|kind| kind.name()).collect();
        for stage in stages.iter().filter(|stage| has_agent(stage)) {
            names.extend(self.load(&stage.role)?.agent.installs().map(|kind| kind.name()));
        }
        let names = toml_edit::value(toml_edit::Array::from_iter(names));
        self.accepted.edit(|policy| policy["sandbox"]["harnesses"] = names)
    }

    /// Readies the upstream's skills and the user's, so that a sandbox can be given them.
    pub(in crate::pipeline) fn skills(self) -> Result<Option<SandboxSkills>> {
        let mut installed = Installed::find(&self.upstream.files()?)?;
        for (owner, folder) in Installed::in_checkout(self.project)?.all {
            let mut known = installed.all.iter();
            if !known.any(|(own, known)| (*own, &known.path) == (owner, &folder.path)) {
                installed.faults.push(self.not_committed(&folder.path));
            }
        }
        installed.supply(self.project)
    }

    /// Finds the skill that the policy gives a role. A role that nothing else defines gets the
    /// skill of its own name.
    fn skill_of(self, role: &str) -> Result<Option<Skill>> {
        let work = self.work();
        let named = work.roles.get(role).and_then(|role| role.skill.as_deref());
        let is_known = work.roles.contains_key(role) || role::is_built_in(role);
        if named.is_none() && (is_known || self.upstream.read(&role::path(role, work))?.is_some()) {
            return Ok(None);
        }
        let installed = Installed::find(&self.upstream.files()?)?;
        let name = named.unwrap_or(role);
        let unusable = || {
            Failure::usage(format!("the role {role} needs the skill {name}")).hint(format!(
                "`ringwall skills add SOURCE` installs it; commit it on {}",
                self.upstream.default_branch
            ))
        };
        match installed.named(name) {
            None if named.is_some() => Err(unusable().into()),
            found => found.map(skills::load).transpose().with_context(unusable),
        }
    }

    fn has_cost_limit(self, role: &str) -> bool {
        let Work { roles, pipeline, .. } = self.work();
        let own = roles.get(role).and_then(|role| role.cost);
        [own, pipeline.step_cost, pipeline.run_cost, pipeline.batch_cost]
            .iter()
            .any(Option::is_some)
    }

    /// Says whether the checkout has a version of a file that the upstream does not have. Line
    /// endings do not count.
    fn differs_in_checkout(self, path: &str) -> Result<bool> {
        let Ok(Some(here)) = UnitLocation::Checkout.read(&self.upstream.repository, path) else {
            return Ok(false);
        };
        Ok(self.upstream.read(path)?.is_none_or(|committed| here.lines().ne(committed.lines())))
    }

    fn not_committed(self, path: &str) -> String {
        format!("{path} counts only once it is committed on {}", self.upstream.default_branch)
    }

    fn work(&self) -> &Work {
        &self.accepted.policy().work
    }
}

/// With `[models]`, closes the hosts that only other harnesses than the role's need. A role that
/// lists its own hosts has said what it needs.
fn without_other_providers(share: Snapshot, role: &str, user: &Work) -> Result<Snapshot> {
    let policy = share.policy();
    let own = policy.work.roles.get(role);
    if role == GATES_ROLE || own.is_some_and(|own| own.allow.is_some()) || !share.has_models() {
        return Ok(share);
    }
    // A role with no harness cannot run, and is refused with the reason before any step starts.
    let Ok(agent) = Agent::for_role(role, policy, user) else { return Ok(share) };
    let OtherProviders { of_presets, gateways } = agent.other_providers(policy, user, own);
    let mut editor = Editor::open(Some(share.text()))?;
    editor.append("snapshot.closed", of_presets)?;
    editor.append("snapshot.role_deny", gateways)?;
    Ok(Snapshot::parse(editor.finish()?)?)
}
