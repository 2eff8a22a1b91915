//! What the runs of one command share.

use std::fs::{File, TryLockError};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::{Context, Result};
use ringwall_base::error::Exit;
use ringwall_base::interrupts::Interrupts;
use ringwall_base::state;
use ringwall_policy::{Destination, GATES_ROLE, Service};
use ringwall_sandbox::engine::Access;
use ringwall_sandbox::{Launcher, Plan};
use tokio::sync::watch;
use tokio::time::Instant;

use super::board::Board;
use super::{Crew, Job};
use crate::skills::SandboxSkills;
use crate::store::Store;
use crate::workspace::{Readers, Workspace};

pub struct Bench {
    pub crew: Crew,
    pub store: Store,
    pub launcher: Launcher,
    /// Why the batch must stop, once `validate` has failed.
    pub broken: OnceLock<String>,
    /// Held from a merge until it is validated.
    pub(super) merging: tokio::sync::Mutex<()>,
    /// Stop after each step.
    pub(super) stepwise: bool,
    pub(super) board: Board,
    pub(super) deadline: Option<Instant>,
    /// Has the image, and nothing of any one step.
    plan: Plan,
    skills: Option<SandboxSkills>,
    pub(super) among_commands: File,
    spent: Mutex<f64>,
    signal: watch::Receiver<Option<Exit>>,
}

impl Bench {
    /// Readies the engine and the image for `jobs`. From here on, a signal stops runs in order.
    pub async fn new(
        crew: Crew,
        launcher: Launcher,
        jobs: &[Job],
        stepwise: bool,
    ) -> Result<Arc<Bench>> {
        let mut stages: Vec<_> = jobs.iter().flat_map(|job| job.stages.clone()).collect();
        stages.sort_by(|a, b| a.role.cmp(&b.role));
        stages.dedup();
        tokio::task::block_in_place(|| crew.check_forge(jobs))?;
        crew.check(&stages)?;
        let (store, skills) = (Store::open()?, crew.skills()?);
        launcher.prepare().await?;
        let mut plan = launcher.plan("work", crew.for_image(&stages)?, PathBuf::new()).await?;
        plan.accepted = crew.accepted.clone();
        let mut interrupts = Interrupts::catch()?;
        let (signalled, signal) = watch::channel(None);
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    interrupt = interrupts.next() => signalled.send_replace(Some(interrupt.exit)),
                    () = signalled.closed() => break,
                };
            }
        });
        let deadline = crew.pipeline().batch_time.and_then(|time| Instant::now().checked_add(time));
        let (board, spent) = (Board::default(), Mutex::default());
        Ok(Arc::new(Bench {
            crew,
            among_commands: store.lock_for_command()?,
            store,
            launcher,
            broken: OnceLock::new(),
            merging: Default::default(),
            stepwise,
            board,
            deadline,
            plan,
            skills,
            spent,
            signal,
        }))
    }

    /// The exit code of the signal that was caught, if one was.
    pub fn signal(&self) -> Option<Exit> {
        *self.signal.borrow()
    }

    /// A sandbox with this role's share of the policy, this workspace and this home, and no more.
    pub fn plan(&self, role: &str, workspace: &Workspace, access: Access, home: PathBuf) -> Plan {
        let mut plan = Plan { home, adjust: Crew::narrowing(role), ..self.plan.clone() };
        plan.purpose = role.to_owned();
        plan.shares.push(workspace.share(access));
        plan.labels.extend(workspace.labels());
        plan.env.insert("RINGWALL_ROLE".to_owned(), role.to_owned());
        self.skills.iter().filter(|_| role != GATES_ROLE).for_each(|it| it.add_to(&mut plan));
        plan
    }

    /// What reads a step's clone.
    pub(super) fn readers(&self) -> Readers {
        Readers { launcher: self.launcher.clone(), image: self.plan.image.clone() }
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
            Destination::Compose(_) => format!("{}-{}", self.crew.project.key(), service.name),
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
