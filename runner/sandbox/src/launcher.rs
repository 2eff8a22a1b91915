//! What a project's sandboxes have in common, and what a caller chooses about each.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::project::Project;
use ringwall_base::user::User;
use ringwall_policy::Destination;
use toml_edit::DocumentMut;

use crate::accept::Snapshot;
use crate::engine::{Engine, Feature, Labels, Share};
use crate::find::end_abandoned;
use crate::paths::WORKSPACE;
use crate::services::host_ports;
use crate::{Adjust, GitSetup, Options};

/// Starts one project's sandboxes on one engine.
#[derive(Clone, Debug)]
pub struct Launcher {
    engine: Arc<dyn Engine>,
    project: Project,
    user: User,
    options: Options,
}

/// What a caller chooses about one sandbox. [`Launcher::plan`] gives one to start from.
#[derive(Clone)]
pub struct Plan {
    /// Listings show this word, such as `run` or `prove`.
    pub purpose: String,
    pub accepted: Snapshot,
    /// Makes this sandbox's own policy from the accepted one: at the start, and again whenever
    /// another is accepted while it runs.
    pub adjust: Adjust,
    pub image: String,
    /// The folder of this machine that becomes the agent's home. It is made if it is missing.
    pub home: PathBuf,
    /// Links to make in the home, each with its target. They are not shares, since an engine would
    /// follow whatever an agent had left on a share's path.
    pub home_links: Vec<(&'static str, &'static str)>,
    /// The workspace, and any further files that the agent has.
    pub shares: Vec<Share>,
    pub working_dir: String,
    pub env: BTreeMap<String, String>,
    /// The sandbox has these labels beside Ringwall's own.
    pub labels: Labels,
}

impl Plan {
    /// Has `change` made to the sandbox's own policy, after all else that adjusts it.
    pub fn edit_policy(&mut self, change: impl Fn(&mut DocumentMut) + Send + Sync + 'static) {
        let adjust = self.adjust.clone();
        self.adjust = Arc::new(move |accepted| adjust(accepted)?.edit(&change));
    }
}

impl Launcher {
    /// This asks the engine nothing. Call [`Launcher::prepare`] before the first plan.
    pub fn new(engine: Arc<dyn Engine>, project: &Project, options: Options) -> Launcher {
        Launcher { engine, project: project.clone(), user: User::current(), options }
    }

    /// Gives a launcher for descriptions that say nothing of this user.
    pub fn for_anyone(self) -> Launcher {
        Launcher { user: User::FIXED, ..self }
    }

    /// Readies the engine, and removes what killed runners of this project left.
    pub async fn prepare(&self) -> Result<()> {
        // What was abandoned is removed even if the engine can start nothing new.
        let (prepared, removed) =
            tokio::join!(self.engine.prepare(), end_abandoned(self.engine(), &self.project));
        prepared.and(removed).map(drop)
    }

    /// Fails if the engine lacks `feature`.
    pub fn require(&self, feature: Feature) -> Result<()> {
        if !self.engine.offers(feature) {
            let failure = Failure::usage(format!("{feature} is not possible on this engine"));
            bail!(match feature {
                Feature::InPlace => failure.hint("name a unit, or a branch with `--branch`"),
                _ => failure.hint("`--engine docker` runs the sandbox on this machine"),
            });
        }
        Ok(())
    }

    /// Gives a plan with the policy's image, which is built if need be, the user's git settings, and
    /// no workspace yet. This warns of the settings that will not work in a clone.
    pub async fn plan(&self, purpose: &str, accepted: Snapshot, home: PathBuf) -> Result<Plan> {
        let is_signed_later = purpose == "work" && accepted.policy().forge.sign;
        let (plan, git) = self.plan_quietly(purpose, accepted, home).await?;
        // A login makes no commit.
        if purpose != "login" {
            if !is_signed_later {
                git.warn_of_signatures();
            }
            git.warn(false);
        }
        Ok(plan)
    }

    /// The same as [`Launcher::plan`], with the warnings left to the caller.
    pub async fn plan_quietly(
        &self,
        purpose: &str,
        accepted: Snapshot,
        home: PathBuf,
    ) -> Result<(Plan, GitSetup)> {
        let mut plan = self.plan_without_git(purpose, accepted, home).await?;
        let git = self.add_git(&mut plan).await?;
        Ok((plan, git))
    }

    /// Gives a plan that has none of the user's settings.
    pub async fn plan_without_git(
        &self,
        purpose: &str,
        accepted: Snapshot,
        home: PathBuf,
    ) -> Result<Plan> {
        if host_ports(accepted.policy()).next().is_some() {
            self.require(Feature::HostServices)?;
        }
        let is_sibling = |to: &Destination| matches!(to, Destination::Sibling(..));
        let mut services = accepted.policy().services.iter();
        if self.options.network.is_some() || services.any(|service| is_sibling(&service.to)) {
            self.require(Feature::Siblings)?;
        }
        let mut plan = Plan {
            purpose: purpose.to_owned(),
            image: self.engine.agent_image(self.project.root(), accepted.policy()).await?,
            accepted,
            adjust: Arc::new(Ok),
            home,
            home_links: Vec::new(),
            shares: Vec::new(),
            working_dir: WORKSPACE.to_owned(),
            env: BTreeMap::new(),
            labels: Labels::new(),
        };
        self.add_tool_support(&mut plan)?;
        Ok(plan)
    }

    pub fn engine(&self) -> &dyn Engine {
        &*self.engine
    }

    pub(crate) fn shared_engine(&self) -> Arc<dyn Engine> {
        self.engine.clone()
    }

    pub fn project(&self) -> &Project {
        &self.project
    }

    pub fn user(&self) -> User {
        self.user
    }

    pub fn options(&self) -> &Options {
        &self.options
    }
}
