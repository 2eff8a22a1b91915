//! Who plays each role, and under which policy. Nothing here needs the engine.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result};
use ringwall_base::error::Failure;
use ringwall_base::file_tree::FileTree;
use ringwall_base::git::{Branch, Commit, Repository};
use ringwall_base::project::Project;
use ringwall_policy::{Defaults, History, Pipeline, Policy, Work};
use ringwall_sandbox::Adjust;
use ringwall_sandbox::accept::Snapshot;
use ringwall_sandbox::secrets::Secrets;

use super::Tips;
use super::stages::{IMPLEMENT, has_agent};
use crate::forge::Forge;
use crate::harness::{self, Agent};
use crate::role::{self, RolePrompt};
use crate::skills::{self, Installed, SandboxSkills, Skill};
use crate::store::{Phase, Stage};
use crate::unit::UnitLocation;

#[derive(Clone)]
pub struct Crew {
    pub project: Project,
    pub repository: Repository,
    pub accepted: Snapshot,
    /// The default branch.
    pub trunk: Branch,
    /// How long a run waits for the forge's checks and people.
    pub forge_wait: Duration,
    pub history: History,
    pub(super) user: Work,
    pub(super) forge: OnceLock<Forge>,
    /// The forge's reference branch, once work is known to go there. It stands in for `trunk`.
    pub(super) reference: OnceLock<String>,
}

pub struct Player {
    pub agent: Agent,
    pub role: RolePrompt,
}

impl Crew {
    pub fn new(project: Project, accepted: Snapshot) -> Result<Crew> {
        let repository = Repository::around(project.root())?;
        let trunk = repository.default_branch()?;
        let Defaults { work: user, history } = harness::user_defaults()?;
        let forge_wait = accepted.policy().forge.wait;
        let (forge, reference) = Default::default();
        Ok(Crew {
            project,
            repository,
            accepted,
            trunk,
            forge_wait,
            history,
            user,
            forge,
            reference,
        })
    }

    pub fn policy(&self) -> &Policy {
        self.accepted.policy()
    }

    pub fn pipeline(&self) -> &Pipeline {
        &self.policy().work.pipeline
    }

    pub fn trunk_tip(&self) -> Result<Commit> {
        let reference = self.reference.get().cloned().unwrap_or_else(|| self.trunk.reference());
        self.repository.resolve(&reference)?.with_context(|| {
            Failure::usage(format!("{} has no commit yet", self.trunk)).hint("make a first commit")
        })
    }

    /// Narrows a policy to a role.
    pub fn narrowing(role: &str) -> Adjust {
        let role = role.to_owned();
        Arc::new(move |accepted| {
            accepted.edit(|policy| policy["snapshot"]["role"] = toml_edit::value(&role))
        })
    }

    pub fn share(&self, role: &str) -> Result<Snapshot> {
        Self::narrowing(role)(self.accepted.clone())
    }

    /// `share` with the keys that its presets would get from this user. No declared secret is read.
    pub async fn with_preset_keys(&self, share: Snapshot) -> Result<Snapshot> {
        let presets = toml_edit::Array::from_iter(&share.policy().network.presets);
        let presets_alone = format!("version = 1\nnetwork.presets = {presets}\n");
        let presets_alone = Snapshot::of(&self.project, Some(&presets_alone))?;
        Secrets::gather(self.project.root(), &presets_alone).await?.additions().apply(share)
    }

    /// A role's text comes from the default branch, which no agent can write.
    pub fn player(&self, role: &str) -> Result<Player> {
        let text = match self.skill_of(role)? {
            Some(skill) => skill.into(),
            None => RolePrompt::load(role, &self.policy().work, |path| self.on_trunk(path))?,
        };
        let agent = Agent::for_role(role, self.share(role)?.policy(), &self.user)?;
        Ok(Player { agent, role: text })
    }

    /// What the user should know before these stages run. It fails if one of them could not.
    pub fn check(&self, stages: &[Stage]) -> Result<Vec<String>> {
        let (work, pipeline) = (&self.policy().work, self.pipeline());
        let mut players = Vec::new();
        for stage in stages.iter().filter(|stage| has_agent(stage)) {
            players.push((stage, self.player(&stage.role)?.agent));
        }
        let mut warnings = Vec::new();
        let author = players.iter().find(|(stage, _)| stage.name == IMPLEMENT);
        if author.is_some() && stages.iter().all(|stage| stage.phase != Phase::Gates) {
            warnings.push(if work.gates.is_empty() {
                "this project has no gates, so nothing shows that its tests pass; add a [[gate]]"
            } else {
                "the project's gates are not among these steps, so nothing shows that its tests pass"
            }.to_owned());
        }
        for (Stage { role, phase, .. }, agent) in &players {
            let family = agent.family().filter(|_| *phase == Phase::Review);
            if let Some(family) =
                family.filter(|it| author.is_some_and(|(_, own)| own.family() == Some(it)))
            {
                warnings.push(format!(
                    "the {role} and the implementer are of the same model family ({family}), and may share blind spots"
                ));
            }
            let own_limit = work.roles.get(role).and_then(|role| role.cost);
            let limits = [own_limit, pipeline.step_cost, pipeline.run_cost, pipeline.batch_cost];
            if !agent.reports_cost() && limits.iter().any(Option::is_some) {
                let name = &agent.name;
                warnings.push(format!("{name} reports no cost, so only time limits the {role}"));
            }
            let path = role::path(role, work);
            let here = UnitLocation::Checkout.read(&self.repository, &path).unwrap_or_default();
            let lines = |text: &String| text.lines().map(str::to_owned).collect::<Vec<_>>();
            if here.is_some()
                && here.as_ref().map(lines) != self.on_trunk(&path)?.as_ref().map(lines)
            {
                warnings.push(format!("{path} counts only once it is committed on {}", self.trunk));
            }
        }
        Ok(warnings)
    }

    /// `head`, with the settings and instructions for agents that it had from the default branch.
    pub fn for_reading(&self, head: &Commit) -> Result<Commit> {
        let base = self.fork(head, &self.trunk_tip()?)?;
        super::instructions::for_review(&self.repository, &Tips { base, head: head.clone() })
    }

    /// Where `head` left `upstream`.
    pub(super) fn fork(&self, head: &Commit, upstream: &Commit) -> Result<Commit> {
        let fork = self.repository.merge_base(head, upstream)?;
        fork.with_context(|| format!("the work shares no history with {}", self.trunk))
    }

    /// The policy from which the image is built: Ringwall's own gets each harness that is used.
    pub(super) fn for_image(&self, stages: &[Stage]) -> Result<Snapshot> {
        let (sandbox, network) = (&self.policy().sandbox, &self.policy().network);
        if sandbox.image.is_some() || sandbox.dockerfile.is_some() || sandbox.harnesses.is_some() {
            return Ok(self.accepted.clone());
        }
        let presets =
            network.presets.iter().filter_map(|name| ringwall_policy::HarnessKind::named(name));
        let mut names: BTreeSet<_> = presets.map(|kind| kind.name()).collect();
        for stage in stages.iter().filter(|stage| has_agent(stage)) {
            names.extend(self.player(&stage.role)?.agent.installs().map(|kind| kind.name()));
        }
        let names = toml_edit::value(toml_edit::Array::from_iter(names));
        self.accepted.edit(|policy| policy["sandbox"]["harnesses"] = names)
    }

    /// The default branch's skills and the user's, ready to be mounted.
    pub(super) fn skills(&self) -> Result<Option<SandboxSkills>> {
        let mut installed = Installed::find(&self.trunk_files()?)?;
        let here = Installed::in_checkout(&self.project)?;
        for (owner, folder) in here.all {
            if !installed.all.iter().any(|(own, it)| (*own, &it.path) == (owner, &folder.path)) {
                let (path, trunk) = (folder.path, &self.trunk);
                installed
                    .faults
                    .push(format!("{path} counts only once it is committed on {trunk}"));
            }
        }
        installed.supply(&self.project)
    }

    pub(super) fn trunk_files(&self) -> Result<FileTree> {
        Ok(FileTree::Commit(self.repository.clone(), self.trunk_tip()?))
    }

    /// The skill that the policy gives a role, or the one of its name if nothing else has that name.
    fn skill_of(&self, role: &str) -> Result<Option<Skill>> {
        let work = &self.policy().work;
        let named = work.roles.get(role).and_then(|role| role.skill.as_deref());
        let is_known = work.roles.contains_key(role) || role::is_built_in(role);
        if named.is_none() && (is_known || self.on_trunk(&role::path(role, work))?.is_some()) {
            return Ok(None);
        }
        let (installed, name) = (Installed::find(&self.trunk_files()?)?, named.unwrap_or(role));
        let unusable = || {
            Failure::usage(format!("the role {role} needs the skill {name}")).hint(format!(
                "`ringwall skills add SOURCE` installs it; commit it on {}",
                self.trunk
            ))
        };
        match installed.named(name) {
            None if named.is_some() => Err(unusable().into()),
            found => found.map(skills::load).transpose().with_context(unusable),
        }
    }

    fn on_trunk(&self, path: &str) -> Result<Option<String>> {
        UnitLocation::Branch(self.trunk.clone(), self.trunk_tip()?).read(&self.repository, path)
    }
}
