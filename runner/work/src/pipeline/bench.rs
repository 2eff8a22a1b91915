//! What the runs of one command share.

use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use ringwall_base::state;
use ringwall_policy::{Destination, GATES_ROLE, Service};
use ringwall_sandbox::engine::Access;
use ringwall_sandbox::{Launcher, Plan};

use super::batch::{BatchHalts, ProgressDisplay};
use super::{Deliverer, Job, ProjectContext, Roles};
use crate::skills::SandboxSkills;
use crate::store::Store;
use crate::workspace::{CloneReaders, Workspace};

pub struct Batch {
    pub context: Arc<ProjectContext>,
    pub store: Store,
    pub launcher: Launcher,
    pub halts: BatchHalts,
    /// A second connection to the event log, which only reads. A write may wait for another
    /// process while it holds `store`, and that must not hold up the reads of other steps.
    pub(super) reader: Store,
    pub(super) deliverer: Box<dyn Deliverer>,
    /// Stop after each step.
    pub(super) stepwise: bool,
    pub(super) display: Arc<ProgressDisplay>,
    /// Has the image, and nothing of any one step.
    plan: Plan,
    skills: Option<SandboxSkills>,
    pub(super) among_commands: File,
    spent: Mutex<f64>,
}

impl Batch {
    /// Readies the engine and the image for `jobs`. From here on, a signal stops runs in order.
    pub async fn new(
        context: Arc<ProjectContext>,
        deliverer: impl Deliverer + 'static,
        launcher: Launcher,
        jobs: &[Job],
        stepwise: bool,
    ) -> Result<Arc<Batch>> {
        let mut stages: Vec<_> = jobs.iter().flat_map(|job| job.stages.clone()).collect();
        stages.sort_by(|a, b| a.role.cmp(&b.role));
        stages.dedup();
        tokio::task::block_in_place(|| deliverer.check(jobs))?;
        context.roles().check(&stages)?;
        let (store, skills) = (Store::open()?, context.roles().skills()?);
        launcher.prepare().await?;
        let mut plan =
            launcher.plan("work", context.roles().for_image(&stages)?, PathBuf::new()).await?;
        plan.accepted = context.accepted.clone();
        let halts = BatchHalts::start(context.pipeline().batch_time)?;
        Ok(Arc::new(Batch {
            context,
            among_commands: store.lock_for_command()?,
            store,
            launcher,
            halts,
            reader: Store::open()?,
            deliverer: Box::new(deliverer),
            stepwise,
            display: Arc::default(),
            plan,
            skills,
            spent: Mutex::default(),
        }))
    }

    /// A sandbox with this role's share of the policy, this workspace and this home, and no more.
    pub fn plan(&self, role: &str, workspace: &Workspace, access: Access, home: PathBuf) -> Plan {
        let mut plan = Plan { home, adjust: Roles::narrowing(role), ..self.plan.clone() };
        plan.purpose = role.to_owned();
        plan.shares.push(workspace.folder().share(access));
        plan.labels.extend(workspace.folder().labels());
        plan.env.insert("RINGWALL_ROLE".to_owned(), role.to_owned());
        self.skills.iter().filter(|_| role != GATES_ROLE).for_each(|it| it.add_to(&mut plan));
        plan
    }

    /// What reads a step's clone.
    pub(super) fn readers(&self) -> CloneReaders {
        CloneReaders { launcher: self.launcher.clone(), image: self.plan.image.clone() }
    }

    /// Adds to what the batch has cost, and gives the sum.
    pub(super) fn spend(&self, dollars: f64) -> f64 {
        let mut spent = self.spent.lock().unwrap_or_else(PoisonError::into_inner);
        *spent += dollars;
        *spent
    }

    /// Takes a service for one step, unless another has it. Projects share a port of this machine.
    pub(super) fn try_take(&self, service: &Service) -> Result<Option<File>> {
        let name = match &service.to {
            Destination::Host(port) => format!("host-{port}"),
            Destination::Sibling(name, port) => format!("{name}-{port}"),
            Destination::Compose(_) => format!("{}-{}", self.context.project.key(), service.name),
        };
        let folder = state::state_home()?.join("services");
        state::make_private_folder(&folder)?;
        let lock = File::create(folder.join(name))?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(lock)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).context("cannot lock a service"),
        }
    }
}
