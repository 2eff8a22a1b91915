//! An engine for tests of the logic above the boundary. It confines nothing: commands run on this
//! machine, so they must be the test's own.
//!
//! It offers no [`Feature`] that it would have to provide, and it gives a sandbox copies of its shares, which it brings back at the
//! end. So a test on it also shows that the code above does not count on a shared folder.

mod instance;
mod place;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, bail};
use async_trait::async_trait;
use ringwall_base::project::Project;
use ringwall_policy::Policy;

use self::instance::StandInInstance;
use self::place::Place;
use crate::engine::{
    Command, Description, Engine, Fault, Feature, Finished, Found, Instance, Offline,
    OfflineDescription, Streams,
};
use crate::secrets::Secrets;
use crate::{Launcher, Options, labels};

#[derive(Debug, Default)]
pub struct StandIn {
    /// Every command has these variables, and none of this process's but `PATH`.
    env: BTreeMap<String, OsString>,
    /// Each offline place fails after it has run this many commands.
    offline_commands: Option<u32>,
    sandboxes: Mutex<BTreeMap<String, Arc<StandInInstance>>>,
    started: Mutex<Vec<Description>>,
}

struct StandInOffline {
    place: Place,
    commands_left: AtomicU32,
}

impl StandIn {
    /// Gives every command one more variable.
    #[must_use]
    pub fn with_env(mut self, name: &str, value: impl Into<OsString>) -> StandIn {
        self.env.insert(name.to_owned(), value.into());
        self
    }

    /// Makes each offline place fail after `count` commands, as it would if its runner were killed.
    #[must_use]
    pub fn failing_offline_after(mut self, count: u32) -> StandIn {
        self.offline_commands = Some(count);
        self
    }

    pub fn launcher(self: Arc<Self>, project: &Project) -> Launcher {
        let metrics = (Ipv4Addr::LOCALHOST, 0).into();
        Launcher::new(self, project, Options { network: None, metrics, log_format: "text".into() })
    }

    /// The description of each sandbox that was started, in order.
    pub fn started(&self) -> Vec<Description> {
        lock(&self.started).clone()
    }

    fn labelled(&self, label: &str, value: &str) -> Vec<Found> {
        let sandboxes = lock(&self.sandboxes);
        let all = sandboxes.iter().map(|(id, instance)| Found {
            id: id.clone(),
            labels: instance.description.labels.clone(),
            instance: instance.clone(),
        });
        all.filter(|found| found.labels.get(label).is_some_and(|own| own == value)).collect()
    }

    fn end(&self, id: &str) -> Result<()> {
        let instance = lock(&self.sandboxes).remove(id);
        instance.map_or(Ok(()), |instance| instance.end())
    }
}

#[async_trait]
impl Engine for StandIn {
    fn offers(&self, feature: Feature) -> bool {
        feature == Feature::Siblings
    }

    fn fault_of(&self, _: &anyhow::Error) -> Option<Fault> {
        None
    }

    async fn prepare(&self) -> Result<()> {
        Ok(())
    }

    async fn agent_image(&self, _: &Path, _: &Policy) -> Result<String> {
        Ok("stand-in".to_owned())
    }

    async fn image_id(&self, image: &str) -> Result<String> {
        Ok(image.to_owned())
    }

    async fn read_image_file(&self, _: &Project, _: &str, _: &str) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }

    async fn start(
        &self,
        description: &Description,
        _: &Secrets,
    ) -> Result<(Arc<dyn Instance>, Streams)> {
        let (instance, streams) = StandInInstance::start(description, self.env.clone())?;
        let instance = Arc::new(instance);
        lock(&self.sandboxes).insert(description.folder.id().to_owned(), instance.clone());
        lock(&self.started).push(description.clone());
        Ok((instance, streams))
    }

    async fn start_offline(&self, description: OfflineDescription) -> Result<Box<dyn Offline>> {
        let place = Place::sharing(description.shares, self.env.clone())?;
        let commands_left = self.offline_commands.unwrap_or(u32::MAX).into();
        Ok(Box::new(StandInOffline { place, commands_left }))
    }

    async fn running(&self, project: &Project) -> Result<Vec<Found>> {
        Ok(self.labelled(labels::PROJECT, project.key()))
    }

    async fn remains(&self, project: &Project) -> Result<BTreeSet<String>> {
        Ok(self.running(project).await?.into_iter().map(|found| found.id).collect())
    }

    async fn busy_projects(&self) -> Result<BTreeSet<String>> {
        let sandboxes = lock(&self.sandboxes);
        Ok(sandboxes.values().map(|sandbox| sandbox.description.project.key().into()).collect())
    }

    async fn remove(&self, _: &Project, sandbox: &str) -> Result<()> {
        self.end(sandbox)
    }

    async fn remove_labelled(&self, label: &str, value: &str) -> Result<()> {
        self.labelled(label, value).iter().try_for_each(|found| self.end(&found.id))
    }

    async fn clean_up(&self, _: &Project) -> Result<()> {
        Ok(())
    }
}

#[async_trait]
impl Offline for StandInOffline {
    async fn run(&self, command: Command, limit: u64) -> Result<Finished> {
        if self.commands_left.fetch_sub(1, Ordering::Relaxed) == 0 {
            bail!("the runner was killed");
        }
        self.place.run(command, "/")?.finish(limit).await
    }

    async fn stop(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
