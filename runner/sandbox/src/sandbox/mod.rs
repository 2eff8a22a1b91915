//! Sandboxes: a wall, a proxy and an agent, started and ended together.
//!
//! A [`Launcher`] is made once, and starts any number of [`Sandbox`]es from [`Plan`]s, side by side.

mod describe;
mod disk;
mod faults;
mod find;
mod follow;
mod git;
pub mod labels;
mod network;
mod programs;
mod running;
pub mod services;
mod start;
mod supplies;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::project::Project;
use ringwall_base::user::User;

pub use self::describe::{Description, INIT, PROXY, WORKSPACE};
pub use self::disk::check_room;
pub use self::find::{Live, chosen, remove_abandoned, running, running_if_any};
pub use self::follow::Adjust;
pub use self::git::{CHECKOUT_CONFIG, GitSetup, define_filter};
pub use self::running::Sandbox;
use crate::accept::Snapshot;
use crate::engine::{Engine, Labels, Mount};
use crate::image;

/// The flags of every command that starts sandboxes.
#[derive(Clone, Debug, clap::Args, serde::Serialize, serde::Deserialize)]
#[command(next_help_heading = "Proxy options")]
#[group(id = "proxy")]
pub struct Options {
    /// Put the proxy on this existing engine network, not the project's own
    #[arg(long, env = "RINGWALL_NETWORK", value_name = "NAME")]
    pub network: Option<String>,
    /// Where the proxy serves Prometheus metrics, in its own container
    #[arg(long, env = "RINGWALL_METRICS", value_name = "ADDR", default_value = "127.0.0.1:9464")]
    pub metrics: SocketAddr,
    /// The form of the proxy's own log
    #[arg(long, env = "RINGWALL_LOG_FORMAT", value_name = "FORMAT", default_value = "text")]
    #[arg(value_parser = ["text", "json"])]
    pub log_format: String,
}

impl Options {
    /// The same options, for another `ringwall`.
    pub fn as_arguments(&self) -> Vec<String> {
        let network = self.network.iter().map(|network| format!("--network={network}"));
        let rest =
            [format!("--metrics={}", self.metrics), format!("--log-format={}", self.log_format)];
        network.chain(rest).collect()
    }
}

/// What all of a project's sandboxes share.
#[derive(Clone, Debug)]
pub struct Launcher {
    engine: Engine,
    project: Project,
    user: User,
    options: Options,
    appliance: String,
    /// How many the engine has.
    cpus: f64,
}

/// What a caller chooses about one sandbox. [`Launcher::plan`] gives one to start from.
#[derive(Clone)]
pub struct Plan {
    /// Shown in listings, such as `run` or `prove`.
    pub purpose: String,
    pub accepted: Snapshot,
    /// Makes this sandbox's own policy from the accepted one: at the start, and again whenever
    /// another is accepted while it runs.
    pub adjust: Adjust,
    pub image: String,
    /// The host's folder for [`describe::HOME`]. It is made if it is missing.
    pub home: PathBuf,
    /// Links to make in the home, each with its target. They are not mounts, since the engine would
    /// follow whatever an agent had left on a mount's path.
    pub home_links: Vec<(&'static str, &'static str)>,
    /// [`WORKSPACE`] and any others. The agent may write in those that are writable.
    pub mounts: Vec<Mount>,
    pub working_dir: String,
    pub env: BTreeMap<String, String>,
    /// Put on every container and volume, beside Ringwall's own.
    pub labels: Labels,
}

impl Launcher {
    /// Connects to the engine, builds the appliance image if need be, and removes what killed
    /// runners of this project left.
    pub async fn new(project: &Project, options: Options) -> Result<Launcher> {
        let engine = Engine::connect().await?;
        let (info, ()) = tokio::try_join!(engine.info(), remove_abandoned(&engine, project))?;
        if let Some(mode) =
            info.security.iter().find(|mode| ["rootless", "userns"].contains(&&***mode))
        {
            bail!(
                Failure::system(format!(
                    "the engine maps user ids ({mode}), so the sandbox could not write your files \
                     without being root"
                ))
                .hint("`ringwall doctor` says what to change")
            );
        }
        Ok(Launcher {
            appliance: image::ensure_appliance(&engine).await?,
            project: project.clone(),
            user: User::current(),
            cpus: info.cpus as f64,
            engine,
            options,
        })
    }

    /// A plan with the policy's image, which is built if need be, the user's git settings, and no
    /// workspace yet. This warns of the settings that will not work in a clone.
    pub async fn plan(&self, purpose: &str, accepted: Snapshot, home: PathBuf) -> Result<Plan> {
        let (plan, git) = self.plan_quietly(purpose, accepted, home).await?;
        // A login makes no commit.
        if purpose != "login" {
            git.warn(false);
        }
        Ok(plan)
    }

    /// The same, with the warnings left to the caller.
    pub async fn plan_quietly(
        &self,
        purpose: &str,
        accepted: Snapshot,
        home: PathBuf,
    ) -> Result<(Plan, GitSetup)> {
        let mut plan = Plan {
            purpose: purpose.to_owned(),
            image: image::ensure_agent(&self.engine, self.project.root(), accepted.policy())
                .await?,
            accepted,
            adjust: Arc::new(Ok),
            home,
            home_links: Vec::new(),
            mounts: Vec::new(),
            working_dir: WORKSPACE.to_owned(),
            env: BTreeMap::new(),
            labels: Labels::new(),
        };
        let git = self.add_git(&mut plan).await?;
        Ok((plan, git))
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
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
