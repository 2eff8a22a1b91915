//! Starting a sandbox. What does not depend on something else happens side by side.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use futures_util::future::try_join_all;
use ringwall_base::error::{Cause, caused_by};
use ringwall_base::state::{SandboxFolder, write_whole};
use ringwall_base::ui;
use ringwall_policy::Policy;
use ringwall_protocol::page::Report;

use super::describe::{INIT, Inputs, words};
use super::find::{self, Live};
use super::follow::Follower;
use super::running::failed_proof;
use super::services::{self, has_copies};
use super::{Description, Launcher, Plan, Sandbox, labels};
use crate::accept::Snapshot;
use crate::engine::{ContainerId, Stdio, Streams};
use crate::secrets::{Home, Secrets};

impl Launcher {
    /// Gives a sandbox that has passed its proof and waits for [`Live::enter`].
    pub async fn hold(&self, plan: Plan) -> Result<(Sandbox, Report)> {
        let (sandbox, _) = self.start(plan, &["wait"], Stdio::Logged).await?;
        let earlier_proofs = has_copies(sandbox.policy().policy()).into();
        match sandbox.proven(earlier_proofs).await {
            Ok(report) => Ok((sandbox, report)),
            Err(error) => {
                sandbox.stop().await?;
                Err(error)
            }
        }
    }

    /// Starts a sandbox whose init has the arguments `init`. Call [`Sandbox::stop`] on it whatever
    /// happens; one that is only dropped runs on until the project's next start removes it.
    pub async fn start(
        &self,
        mut plan: Plan,
        init: &[&str],
        stdio: Stdio,
    ) -> Result<(Sandbox, Streams)> {
        let (secrets, policy) = self.gather_secrets(&mut plan).await?;
        let logins = secrets.furnish(&plan.home, self.user, policy.policy())?;
        let folder = self.project.state().new_sandbox(&plan.purpose, self.user)?;
        let lock = folder.claim()?.context("another runner has the new sandbox")?;
        let description = self.describe(&plan, &policy, &folder, init, stdio).await?;
        let follower = Follower::new(&self.project, &folder, &plan, policy.clone())?;
        match self.start_containers(&description, &folder, policy.policy(), &secrets).await {
            Ok((live, streams)) => {
                Ok((Sandbox::supervise(&self.project, live, lock, follower, logins), streams))
            }
            Err(error) => {
                // The first failure says more, and the next start clears up what this cannot.
                let _ = find::remove(&self.engine, &self.project, &folder).await;
                Err(error)
            }
        }
    }

    /// Reads the plan's secrets, and has its policy take in those that presets bring. Gives that
    /// policy too.
    async fn gather_secrets(&self, plan: &mut Plan) -> Result<(Secrets, Snapshot)> {
        // Bound first, so that no command runs that the baseline forbids.
        let policy = (plan.adjust)(plan.accepted.clone())?.bound()?;
        let secrets = Secrets::gather(self.project.root(), &policy).await;
        let secrets = secrets.map_err(caused_by(Cause::Secret))?;
        secrets.check_hidden_from(&plan.mounts).map_err(caused_by(Cause::Secret))?;
        let (adjust, additions) = (plan.adjust.clone(), secrets.additions());
        if additions.is_empty() {
            return Ok((secrets, policy));
        }
        plan.adjust = Arc::new(move |accepted| additions.apply(adjust(accepted)?));
        Ok((secrets, (plan.adjust)(plan.accepted.clone())?.bound()?))
    }

    /// Describes a sandbox, and puts on disk all that its containers mount.
    pub async fn describe(
        &self,
        plan: &Plan,
        policy: &Snapshot,
        folder: &SandboxFolder,
        init: &[&str],
        stdio: Stdio,
    ) -> Result<Description> {
        write_whole(&folder.policy_path(), policy.text())?;
        self.user.make_folder(&plan.home)?;
        for (link, target) in &plan.home_links {
            let home = Home::open(&plan.home, self.user);
            if let Err(error) = home.and_then(|home| home.link(link, target)) {
                ui::warn(format_args!("the sandbox will not find ~/{link}: {error:#}"));
            }
        }
        let supplies = &self.supplies(&plan.image).await?;
        let inputs = Inputs { launcher: self, plan, policy: policy.policy(), folder, supplies };
        Ok(inputs.describe(init, stdio))
    }

    async fn start_containers(
        &self,
        description: &Description,
        folder: &SandboxFolder,
        policy: &Policy,
        secrets: &Secrets,
    ) -> Result<(Live, Streams)> {
        let engine = &self.engine;
        let volumes = description.volumes.iter().map(|volume| {
            engine.create_volume(&volume.name, volume.labels.clone(), volume.options.clone())
        });
        try_join_all(volumes).await?;

        // Each of these runs to its end, so that nothing is made after a failure was cleared up.
        let cell = async {
            let (wall, agent) = tokio::join!(self.start_wall(description), async {
                let agent =
                    engine.create(&description.name_of("agent"), &description.agent).await?;
                let streams = engine.attach(&agent, description.agent.stdio).await?;
                anyhow::Ok((agent, streams))
            });
            let (wall, (agent, streams)) = (wall?, agent?);
            if !has_copies(policy) {
                self.start_inside(&wall, &agent).await?;
            }
            anyhow::Ok((wall, agent, streams))
        };
        let (cell, proxy) = if secrets.is_empty() {
            tokio::join!(cell, self.start_proxy(description, policy))
        } else {
            // The proxy reads its secrets as it starts, and they go in through the wall.
            let cell = cell.await?;
            secrets.deliver(engine, &cell.0, self.user).await?;
            (Ok(cell), self.start_proxy(description, policy).await)
        };
        let ((wall, agent, streams), proxy) = (cell?, proxy?);
        if has_copies(policy) {
            self.prove_cell(description).await?;
            services::start_copies(self, description, &wall, policy).await?;
            self.start_inside(&wall, &agent).await?;
        }
        let labels = description.agent.labels.clone();
        let live =
            Live { engine: engine.clone(), folder: folder.clone(), labels, wall, proxy, agent };
        Ok((live, streams))
    }

    /// Copies of services start before the agent, and no untrusted code starts before a proof.
    async fn prove_cell(&self, description: &Description) -> Result<()> {
        let mut prover = description.agent.clone();
        (prover.entrypoint, prover.stdio) = (Some(words(&[INIT, "prove"])), Stdio::Logged);
        prover.labels.insert(labels::PART.to_owned(), "prover".to_owned());
        let id = self.engine.create(&description.name_of("prover"), &prover).await?;
        self.engine.start(&id).await?;
        if self.engine.wait(&id).await? != 0 {
            let said = self.engine.log_tail(&id).await?;
            bail!(failed_proof(&said));
        }
        Ok(())
    }

    /// A wall that could not set the cell up is gone by now, and only its own words say why.
    async fn start_inside(&self, wall: &ContainerId, container: &ContainerId) -> Result<()> {
        let Err(error) = self.engine.start(container).await else { return Ok(()) };
        let said = self.engine.log_tail(wall).await.unwrap_or_default();
        Err(error.context(format!("cannot start the agent. The wall's last words:\n{said}")))
    }

    async fn start_wall(&self, description: &Description) -> Result<ContainerId> {
        let wall = self.engine.create(&description.name_of("wall"), &description.wall).await?;
        self.engine.start(&wall).await?;
        Ok(wall)
    }

    async fn start_proxy(&self, description: &Description, policy: &Policy) -> Result<ContainerId> {
        let _network = self.hold_network().await?;
        let proxy = self.engine.create(&description.name_of("proxy"), &description.proxy).await?;
        services::join_siblings(&self.engine, self.project.root(), &proxy, policy).await?;
        self.engine.start(&proxy).await?;
        Ok(proxy)
    }
}
