//! A sandbox that this process started, and looks after until it stops it.

use std::convert::Infallible;
use std::fs::File;
use std::ops::Deref;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use ringwall_base::error::{Cause, Exit, Failure};
use ringwall_base::project::Project;
use ringwall_base::state::SandboxFolder;
use ringwall_base::ui;
use ringwall_protocol::page::Report;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::faults::killed;
use super::find::{self, Live};
use super::follow::Follower;
use super::services;
use crate::accept::Snapshot;
use crate::audit::Reader;
use crate::secrets::Logins;

/// The proof's record is waited for on every start, so it is looked for often.
const PROOF_POLL: Duration = Duration::from_millis(10);

/// Keeps a proxy that fails at once from being started in a tight loop.
const RESTART_PAUSE: Duration = Duration::from_secs(1);

pub struct Sandbox {
    live: Live,
    project: Project,
    policy: watch::Receiver<Snapshot>,
    /// Why the runner ended the sandbox, if it did.
    fault: watch::Receiver<Option<Failure>>,
    /// The code with which the proxy last ended, if it has had to be started again.
    proxy_exit: watch::Receiver<Option<u8>>,
    tasks: JoinSet<()>,
    /// Tells other runners that this one lives.
    _lock: File,
}

impl Deref for Sandbox {
    type Target = Live;

    fn deref(&self) -> &Live {
        &self.live
    }
}

impl Sandbox {
    pub(super) fn supervise(
        project: &Project,
        live: Live,
        lock: File,
        follower: Follower,
        logins: Logins,
    ) -> Sandbox {
        let policy = follower.policy();
        let (report_fault, fault) = watch::channel(None);
        let (report_proxy_exit, proxy_exit) = watch::channel(None);
        let mut tasks = JoinSet::new();
        tasks.spawn(logins.keep_in_step());
        let (watched, root, current) = (live.clone(), project.root().to_owned(), policy.clone());
        tasks.spawn(async move {
            let Err(error) = tokio::select! {
                ended = follower.follow() => ended,
                ended = services::offer_host_ports(&watched, current.clone()) => ended,
                ended = services::follow_siblings(&watched, &root, current) => ended,
                ended = watch_wall(&watched) => ended,
                ended = keep_proxy_running(&watched, report_proxy_exit) => ended,
            };
            // A sandbox that nobody looks after would miss a narrower policy, so it ends.
            report_fault.send_replace(Some(Failure::of(&error)));
            let _ = watched.engine.signal(&watched.agent, "SIGKILL").await;
        });
        Sandbox { live, project: project.clone(), policy, fault, proxy_exit, tasks, _lock: lock }
    }

    /// The sandbox's own policy, as it is now.
    pub fn policy(&self) -> Snapshot {
        self.policy.borrow().clone()
    }

    /// Waits for the agent's first process to end, and gives its exit code.
    pub async fn wait(&self) -> Result<u8> {
        let code = self.engine.wait(&self.agent).await;
        self.check_supervisor().and(code)
    }

    /// Fails with the reason, if the runner has ended the sandbox.
    pub(super) fn check_supervisor(&self) -> Result<()> {
        self.fault.borrow().clone().map_or(Ok(()), |fault| Err(fault.into()))
    }

    pub(super) fn proxy_exit(&self) -> Option<u8> {
        *self.proxy_exit.borrow()
    }

    /// What init reported of its proof, as the proxy recorded it, if it got that far.
    pub fn proof(&self) -> Result<Option<Report>> {
        next_proof(&mut Reader::open(&self.folder.audit_path()))
    }

    /// Waits for the agent's own proof to pass, which follows `earlier` ones.
    pub(super) async fn proven(&self, mut earlier: usize) -> Result<Report> {
        let passed = async {
            let mut log = Reader::open(&self.folder.audit_path());
            loop {
                match next_proof(&mut log)? {
                    Some(_) if earlier > 0 => earlier -= 1,
                    Some(report) if report.ok => return Ok(report),
                    Some(_) => return std::future::pending().await,
                    None => sleep(PROOF_POLL).await,
                }
            }
        };
        tokio::select! {
            passed = passed => passed,
            ended = self.wait() => {
                let code = ended?;
                if is_from_outside(code) {
                    bail!(self.early_end(code).await?);
                }
                if let Some(code) = self.proxy_exit().filter(|&code| is_from_outside(code)) {
                    bail!(killed("the sandbox's proxy", code));
                }
                self.explain_failed_start().await?;
                bail!(failed_proof(&self.engine.log_tail(&self.agent).await?))
            }
        }
    }

    /// When init never reached the proxy, only the proxy's own words can say why.
    pub async fn explain_failed_start(&self) -> Result<()> {
        if self.proof()?.is_none() {
            let said = self.engine.log_tail(&self.proxy).await?;
            ui::note(format_args!("The proxy's last words:\n{said}"));
        }
        Ok(())
    }

    /// Ends every process, and removes the containers. The folder with the log stays.
    pub async fn stop(mut self) -> Result<SandboxFolder> {
        self.tasks.shutdown().await;
        find::remove(&self.engine, &self.project, &self.folder).await?;
        Ok(self.live.folder)
    }
}

pub(super) fn failed_proof(said: &str) -> Failure {
    Failure::no(format!("the sandbox did not pass its proof:\n{said}")).because(Cause::Proof)
}

/// Whether a signal ended one of Ringwall's own programs. Each exits 0 when it is asked to stop,
/// and has codes up to 125 for its own failures.
fn is_from_outside(code: u8) -> bool {
    code == 0 || code > Exit::by_signal(0).0
}

fn next_proof(log: &mut Reader) -> Result<Option<Report>> {
    while let Some(record) = log.next_record()? {
        if record.details.reported.is_some() {
            return Ok(record.details.reported);
        }
    }
    Ok(None)
}

/// The wall is never restarted: its end is the sandbox's end.
async fn watch_wall(live: &Live) -> Result<Infallible> {
    let code = live.engine.wait(&live.wall).await?;
    let said = live.engine.log_tail(&live.wall).await.unwrap_or_default();
    let cause = if is_from_outside(code) { Cause::Killed } else { Cause::System };
    let message = format!("the sandbox's wall ended with code {code}\n{said}");
    bail!(Failure::system(message.trim_end()).because(cause))
}

/// The engine restarts a proxy that crashes, but not one that was stopped or killed through it.
async fn keep_proxy_running(live: &Live, exit: watch::Sender<Option<u8>>) -> Result<Infallible> {
    loop {
        let code = live.engine.wait(&live.proxy).await?;
        exit.send_replace(Some(code));
        sleep(RESTART_PAUSE).await;
        live.engine
            .start(&live.proxy)
            .await
            .with_context(|| killed("the sandbox's proxy", code))?;
    }
}
