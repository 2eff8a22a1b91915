//! A sandbox that this process started, and looks after until it stops it.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use ringwall_base::error::{Cause, Failure};
use ringwall_base::project::Project;
use ringwall_base::state::{HeldLock, SandboxFolder};
use ringwall_base::ui;
use ringwall_protocol::audit::Fields;
use ringwall_protocol::page::Report;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::accept::Snapshot;
use crate::audit::AuditReader;
use crate::engine::{Command, Engine, Instance, Journal, Part, Process};
use crate::faults::{Examination, failed_proof, is_from_outside, killed};
use crate::follow::Follower;
use crate::secrets::{HostLogins, Logins, renew_regularly};
use crate::{Launcher, Live, find, services};

/// The proof's record is waited for on every start, so it is looked for often.
const PROOF_POLL: Duration = Duration::from_millis(10);

pub struct Sandbox {
    live: Live,
    engine: Arc<dyn Engine>,
    project: Project,
    policy: watch::Receiver<Snapshot>,
    /// Why the runner ended the sandbox, if it did.
    fault: watch::Receiver<Option<Failure>>,
    tasks: JoinSet<()>,
    /// These are taken out of the home only after the end, which may bring back their last refresh.
    logins: Arc<Logins>,
    /// This lock tells other runners that this one lives.
    _lock: HeldLock,
}

/// These credentials change while a sandbox lives.
pub(crate) struct Credentials {
    pub(crate) logins: Logins,
    pub(crate) host_logins: HostLogins,
    /// The secrets' first values were read at this time.
    pub(crate) read_at: SystemTime,
}

impl Sandbox {
    pub(crate) fn supervise(
        launcher: &Launcher,
        live: Live,
        lock: HeldLock,
        follower: Follower,
        Credentials { logins, host_logins, read_at }: Credentials,
    ) -> Sandbox {
        let policy = follower.policy();
        let (report_fault, fault) = watch::channel(None);
        let mut tasks = JoinSet::new();
        let logins = Arc::new(logins);
        tasks.spawn(logins.clone().keep_in_step());
        let instance = live.instance.clone();
        let folder = live.folder.clone();
        tasks.spawn(async move {
            let policy = follower.policy();
            let Err(error) = tokio::select! {
                ended = follower.follow(&*instance) => ended,
                ended = services::offer_host_ports(&*instance, policy.clone()) => ended,
                ended = renew_regularly(&*instance, policy.clone(), read_at) => ended,
                ended = host_logins.keep_fresh(&*instance, &folder) => ended,
                ended = instance.supervise(policy) => ended,
            };
            // A sandbox that nobody looks after would miss a narrower policy, so it ends.
            report_fault.send_replace(Some(Failure::of(&error)));
            let _ = instance.signal("SIGKILL").await;
        });
        let engine = launcher.shared_engine();
        let project = launcher.project().clone();
        Sandbox { live, engine, project, policy, fault, tasks, logins, _lock: lock }
    }

    /// The runner's folder for this sandbox, which has its id and its audit log.
    pub fn folder(&self) -> &SandboxFolder {
        &self.live.folder
    }

    pub fn instance(&self) -> &dyn Instance {
        &*self.live.instance
    }

    /// The sandbox's own policy, as it is now.
    pub fn policy(&self) -> Snapshot {
        self.policy.borrow().clone()
    }

    /// Starts a command, confined as the agent is.
    pub async fn run(&self, command: Command) -> Result<Box<dyn Process>> {
        self.instance().run(command).await
    }

    /// Starts a command that a later runner can take over with [`Launcher::adopt`], where the engine
    /// allows that. If this sandbox was adopted, and has the command with this `number`, it goes on.
    pub async fn run_adoptably(&self, command: Command, number: u32) -> Result<Box<dyn Process>> {
        self.instance().run_journaled(command, Journal::of(self.folder(), number)).await
    }

    /// Waits for the agent's first process to end, and gives its exit code.
    pub async fn wait(&self) -> Result<u8> {
        let code = self.instance().init().wait().await;
        self.check_supervisor().and(code)
    }

    /// Call this after a command has failed. If the machine is to blame, this fails with the cause.
    /// The sandbox may be of no more use afterwards.
    pub async fn check_machine(&self) -> Result<()> {
        crate::check_room(self.folder().path())?;
        let examination = self.examination();
        let met = examination.limits_met().await;
        // The supervisor kills the agent when another part ends, so its reason comes first.
        self.check_supervisor()?;
        examination.judge(met?).await
    }

    /// What init reported of its proof, as the proxy recorded it, if it got that far.
    pub fn proof(&self) -> Result<Option<Report>> {
        next_proof(&mut AuditReader::open(&self.folder().audit_path()))
    }

    /// Gives the agent's own proof, once it has passed. Copies of services have one before it.
    pub fn passed_proof(&self) -> Result<Option<Report>> {
        let mut log = AuditReader::open(&self.folder().audit_path());
        if services::has_copies(self.policy().policy()) {
            next_proof(&mut log)?;
        }
        Ok(next_proof(&mut log)?.filter(|report| report.ok))
    }

    /// Waits for that proof to pass. If it fails, this waits for ever.
    pub async fn await_proof(&self) -> Result<Report> {
        loop {
            match self.passed_proof()? {
                Some(report) => return Ok(report),
                None => sleep(PROOF_POLL).await,
            }
        }
    }

    /// Does the same, and fails with the cause if the sandbox ends first.
    pub(crate) async fn proven(&self) -> Result<Report> {
        tokio::select! {
            passed = self.await_proof() => passed,
            ended = self.wait() => {
                let code = ended?;
                if is_from_outside(code) {
                    bail!(self.examination().early_end(code).await?);
                }
                let proxy_exit = self.instance().proxy_exit();
                if let Some(code) = proxy_exit.filter(|&code| is_from_outside(code)) {
                    bail!(killed("the sandbox's proxy", code));
                }
                self.explain_failed_start().await?;
                bail!(failed_proof(&self.instance().last_lines(Part::Agent).await?))
            }
        }
    }

    /// Shows the proxy's last lines if init never reached it, since only those can say why.
    pub async fn explain_failed_start(&self) -> Result<()> {
        if self.proof()?.is_none() {
            let said = self.instance().last_lines(Part::Proxy).await?;
            ui::note(format_args!("The proxy's last words:\n{said}"));
        }
        Ok(())
    }

    /// Ends every process, and has the engine remove the sandbox. The folder with the log stays.
    /// It fails if the engine has lost some of what the sandbox wrote.
    pub async fn stop(mut self) -> Result<SandboxFolder> {
        self.tasks.shutdown().await;
        find::end(&*self.engine, &self.project, &self.live.folder).await?;
        drop(self.logins);
        if let Some(reason) = self.live.folder.loss()? {
            bail!(
                Failure::system(format!("the sandbox was lost: {reason}")).because(Cause::Killed)
            );
        }
        Ok(self.live.folder)
    }

    /// Fails with the reason, if the runner has ended the sandbox.
    fn check_supervisor(&self) -> Result<()> {
        self.fault.borrow().clone().map_or(Ok(()), |fault| Err(fault.into()))
    }

    fn examination(&self) -> Examination<'_> {
        let policy = self.policy();
        let limits = &policy.policy().sandbox;
        Examination { instance: self.instance(), memory: limits.memory, pids: limits.pids }
    }
}

fn next_proof(log: &mut AuditReader) -> Result<Option<Report>> {
    while let Some(record) = log.next_record()? {
        if let Fields::Proof(proof) = record.fields {
            return Ok(Some(proof.reported));
        }
    }
    Ok(None)
}
