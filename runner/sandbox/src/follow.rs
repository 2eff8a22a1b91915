//! This module keeps a running sandbox's own policy in step with the project's accepted one.
//!
//! Only the runner that started a sandbox knows how it adjusted the policy, so that runner rewrites
//! it. It leaves a [`Followed`] note, for which whoever accepted the policy waits.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use ringwall_base::project::Project;
use ringwall_base::sha256;
use ringwall_base::state::{SandboxFolder, read_if_present, write_whole};
use ringwall_base::ui;
use ringwall_policy::{Destination, Policy};
use ringwall_protocol::control::Request;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::accept::Snapshot;
use crate::engine::Instance;
use crate::{Live, Plan};

/// The interval is short enough that an accepted policy is in force within a second.
const POLL: Duration = Duration::from_millis(100);

/// A runner has this long to notice a new policy. One that takes longer has been suspended.
const PATIENCE: Duration = Duration::from_secs(15);

const NOTE_FILE: &str = "followed.json";

pub type Adjust = Arc<dyn Fn(Snapshot) -> Result<Snapshot> + Send + Sync>;

/// This note names the last accepted policy that a runner dealt with, and says why if it could not
/// apply it.
#[derive(Serialize, Deserialize)]
struct Followed {
    digest: String,
    error: Option<String>,
}

pub(crate) struct Follower {
    accepted_path: PathBuf,
    seen: String,
    adjust: Adjust,
    folder: SandboxFolder,
    policy: watch::Sender<Snapshot>,
}

impl Follower {
    pub(crate) fn new(
        project: &Project,
        folder: &SandboxFolder,
        plan: &Plan,
        policy: Snapshot,
    ) -> Result<Follower> {
        let follower = Follower {
            accepted_path: project.state().accepted_path(),
            seen: plan.accepted.text().to_owned(),
            adjust: plan.adjust.clone(),
            folder: folder.clone(),
            policy: watch::Sender::new(policy),
        };
        follower.note(None)?;
        Ok(follower)
    }

    /// Returns a receiver of the sandbox's own policy, as it is and after each change.
    pub(crate) fn policy(&self) -> watch::Receiver<Snapshot> {
        self.policy.subscribe()
    }

    pub(crate) async fn follow(mut self, instance: &dyn Instance) -> Result<Infallible> {
        loop {
            sleep(POLL).await;
            let Some(text) = read_if_present(&self.accepted_path)? else { continue };
            if text != self.seen {
                self.seen = text;
                let error = self.rewrite(instance).await.err().map(|error| format!("{error:#}"));
                if let Some(error) = &error {
                    ui::warn(format_args!("the sandbox keeps its last policy: {error}"));
                }
                self.note(error)?;
            }
        }
    }

    async fn rewrite(&self, instance: &dyn Instance) -> Result<()> {
        let policy = (self.adjust)(Snapshot::parse(self.seen.clone())?)?.bound()?;
        if needs_restart(self.policy.borrow().policy(), policy.policy()) {
            ui::warn(
                "changes to [sandbox], extra_roots and Compose copies need a new start, and so does a harness's own setting for `web`",
            );
        }
        instance.take_policy(policy.text()).await?;
        self.policy.send_replace(policy);
        Ok(())
    }

    fn note(&self, error: Option<String>) -> Result<()> {
        let note = Followed { digest: sha256::hex(&self.seen), error };
        write_whole(&self.folder.path().join(NOTE_FILE), serde_json::to_vec(&note)?)
    }
}

impl Live {
    /// Waits until this sandbox's proxy follows the newly `accepted` policy, or says why not.
    pub async fn reload(&self, accepted: &Snapshot) -> Result<()> {
        if !self.folder.is_compose() {
            let noticed = timeout(PATIENCE, self.noticed(accepted)).await;
            noticed.ok().context("its runner does not answer; is it suspended?")??;
        }
        self.order(&Request::Reload).await
    }

    async fn noticed(&self, accepted: &Snapshot) -> Result<()> {
        let wanted = sha256::hex(accepted.text());
        loop {
            let note = read_if_present(&self.folder.path().join(NOTE_FILE))?.unwrap_or_default();
            let Followed { digest, error } = serde_json::from_str(&note)?;
            if digest == wanted {
                return error.map_or(Ok(()), |error| bail!(error));
            }
            sleep(POLL / 4).await;
        }
    }
}

/// Says whether `new` changes something that is fixed when a sandbox's containers are made.
fn needs_restart(old: &Policy, new: &Policy) -> bool {
    let copies = |policy: &Policy| {
        let services = policy.services.iter();
        services
            .filter(|service| matches!(service.to, Destination::Compose(_)))
            .cloned()
            .collect::<Vec<_>>()
    };
    let web = |policy: &Policy| policy.models.as_ref().map(|models| models.web);
    old.sandbox != new.sandbox
        || web(old) != web(new)
        || old.snapshot.roots != new.snapshot.roots
        || old.snapshot.copies != new.snapshot.copies
        || copies(old) != copies(new)
}
