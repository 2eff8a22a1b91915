//! Starts a sandbox: binds its policy, reads its secrets, describes it, and hands it to the engine.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result};
use ringwall_base::error::{Cause, cause_of, caused_by};
use ringwall_base::state::SandboxFolder;
use ringwall_base::ui;
use ringwall_policy::Policy;
use ringwall_protocol::page::Report;

use crate::accept::Snapshot;
use crate::engine::{Access, Description, Fault, Feature, Labels, Share, Stdio, Streams};
use crate::follow::Follower;
use crate::paths::{HOME, WORKSPACE};
use crate::running::Credentials;
use crate::secrets::{self, AgentHome, Secrets};
use crate::{Launcher, Live, Plan, Sandbox, find, labels};

/// A start that the engine's connection cuts short is tried this often in all.
const START_TRIES: u32 = 3;

impl Launcher {
    /// Gives a sandbox that has passed its proof, and waits for commands.
    pub async fn hold(&self, plan: Plan) -> Result<(Sandbox, Report)> {
        let mut tries = 1;
        let (sandbox, _) = loop {
            match self.start(plan.clone(), &["wait"], Stdio::Logged).await {
                // No command has run yet, so a new sandbox is as good as the one that was begun.
                Err(error) if tries < START_TRIES && self.was_cut(&error) => {
                    tries += 1;
                    find::remove_abandoned(self.engine(), self.project()).await?;
                }
                started => break started?,
            }
        };
        match sandbox.proven().await {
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
        let (secrets, policy, credentials) = self.ready_secrets(&mut plan).await?;
        let folder = self.project().state().new_sandbox(&plan.purpose, self.user())?;
        let lock = folder.claim()?.context("another runner has the new sandbox")?;
        let description = self.describe(&plan, &policy, &folder, init, stdio)?;
        let description = Description { live_files: credentials.logins.files(), ..description };
        let follower = Follower::new(self.project(), &folder, &plan, policy)?;
        match self.engine().start(&description, &secrets).await {
            Ok((instance, streams)) => {
                let live = Live { folder, labels: description.labels, instance };
                Ok((Sandbox::supervise(self, live, lock, follower, credentials), streams))
            }
            Err(error) => {
                // The first failure says more, and the next start clears up what this cannot.
                let _ = find::remove(self.engine(), self.project(), &folder).await;
                Err(error)
            }
        }
    }

    /// Takes over a sandbox whose runner has gone, and hands it the plan's present policy and secrets.
    /// Gives none if it has ended.
    pub async fn adopt(&self, mut plan: Plan, folder: &SandboxFolder) -> Result<Option<Sandbox>> {
        let (secrets, policy, credentials) = self.ready_secrets(&mut plan).await?;
        let lock = find::await_claim(folder).await?;
        let running = find::running(self.engine(), self.project()).await?;
        let Some(live) = running.into_iter().find(|live| live.folder.id() == folder.id()) else {
            return Ok(None);
        };
        let handed = async {
            live.instance.take_secrets(&secrets).await?;
            live.instance.take_policy(policy.text()).await
        };
        match handed.await {
            Err(error) if cause_of(&error) == Cause::Killed => return Ok(None),
            handed => handed?,
        }
        let follower = Follower::new(self.project(), folder, &plan, policy)?;
        Ok(Some(Sandbox::supervise(self, live, lock, follower, credentials)))
    }

    /// Describes a sandbox for the engine, and makes its home.
    pub fn describe(
        &self,
        plan: &Plan,
        policy: &Snapshot,
        folder: &SandboxFolder,
        init: &[&str],
        stdio: Stdio,
    ) -> Result<Description> {
        self.user().make_folder(&plan.home)?;
        for (link, target) in &plan.home_links {
            let home = AgentHome::open(&plan.home, self.user());
            if let Err(error) = home.and_then(|home| home.link(link, target)) {
                ui::warn(format_args!("the sandbox will not find ~/{link}: {error:#}"));
            }
        }
        let mut shares = vec![Share::new(&plan.home, HOME, Access::Write)];
        shares.extend(plan.shares.clone());
        for (target, text) in secrets::harness_files(policy.policy()) {
            shares.push(Share::new(self.stand_in(text.as_bytes(), 0o644)?, target, Access::Read));
        }
        Ok(Description {
            project: self.project().clone(),
            folder: folder.clone(),
            policy: policy.clone(),
            user: self.user(),
            options: self.options().clone(),
            labels: self.labels(plan, folder),
            image: plan.image.clone(),
            init_arguments: init.iter().map(ToString::to_string).collect(),
            stdio,
            env: agent_env(plan, policy.policy()),
            working_dir: plan.working_dir.clone(),
            shares,
            live_files: Vec::new(),
        })
    }

    fn was_cut(&self, error: &anyhow::Error) -> bool {
        self.engine().fault_of(error) == Some(Fault::Cut)
    }

    /// Gathers the plan's secrets, and puts in its home what the agent is to hold.
    async fn ready_secrets(&self, plan: &mut Plan) -> Result<(Secrets, Snapshot, Credentials)> {
        let read_at = SystemTime::now();
        let (mut secrets, policy) = self.gather_secrets(plan).await?;
        let host_logins = secrets.take_host_logins().await.map_err(caused_by(Cause::Secret))?;
        let logins = secrets.prepare_home(&plan.home, self.user(), policy.policy())?;
        if !logins.is_empty() {
            self.require(Feature::LiveShares)?;
        }
        Ok((secrets, policy, Credentials { logins, host_logins, read_at }))
    }

    /// Reads the plan's secrets, and has its policy take in those that presets bring. Gives that
    /// policy too.
    async fn gather_secrets(&self, plan: &mut Plan) -> Result<(Secrets, Snapshot)> {
        // The policy is bound first, so that no secret's command runs that the baseline forbids.
        let policy = (plan.adjust)(plan.accepted.clone())?.bound()?;
        let secrets = Secrets::gather(self.project().root(), &policy).await;
        let secrets = secrets.map_err(caused_by(Cause::Secret))?;
        secrets.check_hidden_from(&plan.shares).map_err(caused_by(Cause::Secret))?;
        let additions = secrets.additions();
        let adjust = plan.adjust.clone();
        plan.adjust = Arc::new(move |accepted| additions.apply(adjust(accepted)?));
        Ok((secrets, (plan.adjust)(plan.accepted.clone())?.bound()?))
    }

    fn labels(&self, plan: &Plan, folder: &SandboxFolder) -> Labels {
        let mut all = plan.labels.clone();
        all.extend(labels::of_project(self.project()));
        let own = [
            (labels::SANDBOX, folder.id()),
            (labels::PURPOSE, &plan.purpose),
            (labels::METRICS_PORT, &self.options().metrics.port().to_string()),
        ];
        all.extend(own.map(|(name, value)| (name.to_owned(), value.to_owned())));
        all
    }
}

fn agent_env(plan: &Plan, policy: &Policy) -> BTreeMap<String, String> {
    let writable = plan.shares.iter().filter(|share| {
        share.access == Access::Write && !Path::new(&share.target).starts_with(WORKSPACE)
    });
    let writable = writable.map(|share| share.target.as_str()).collect::<Vec<_>>().join(":");
    let mut env = secrets::harness_environment(policy);
    env.extend(plan.env.clone());
    // Init's own settings are given even when empty, or the image's ENV could choose them.
    let fixed = [
        ("HOME", HOME),
        ("USER", "agent"),
        ("RINGWALL_WRITABLE", &writable),
        ("RINGWALL_POLICY_FILE", ""),
    ];
    env.extend(fixed.map(|(name, value)| (name.to_owned(), value.to_owned())));
    env
}
