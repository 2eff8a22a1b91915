//! A sandbox whose pod runs.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use async_trait::async_trait;
use ringwall_base::error::{Cause, Exit, Failure, cause_of};
use ringwall_base::state::{SandboxFolder, random_id, write_whole};
use ringwall_protocol::control::{Request, Response};
use ringwall_protocol::pod::{self, order};
use ringwall_sandbox::accept::Snapshot;
use ringwall_sandbox::engine::{
    Attached, Chunk, Command, Exec, Execs, Fault, Instance, Journal, Kill, Part, Pipe, Process,
    Resumable, Stdio, Streams, Tunnel,
};
use ringwall_sandbox::is_from_outside;
use ringwall_sandbox::paths::{INIT, PROXY};
use ringwall_sandbox::secrets::Secrets;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::cluster::{PAUSE, fault_of};
use crate::end::fetch;
use crate::exec::{Remote, attended};
use crate::job::{AGENT, KEEPER, WALL};
use crate::pod::{Pod, lost};
use crate::start::{policy_file, secret_files};

/// The log is fetched soon after it has grown, and ever more seldom down to this while it does not.
const SLOWEST_LOG_POLL: Duration = Duration::from_secs(1);

/// A new commit is on this machine within about this time.
const COMMIT_POLL: Duration = Duration::from_secs(5);

/// A node tells of a container's end within this time.
const NOTICE_TIME: Duration = Duration::from_secs(3);

/// This is far more than the status of a proxy that holds as many connections as it may.
const MAX_RESPONSE_BYTES: usize = 4 << 20;

/// These are Linux's numbers, whatever this machine's are.
const SIGNALS: [(&str, u8); 3] = [("SIGHUP", 1), ("SIGINT", 2), ("SIGTERM", 15)];

pub(crate) struct PodInstance {
    records: Records,
    /// Init is this exec, if a person or a pipe is at its other end.
    session: Option<Remote>,
}

/// Brings what the proxy has recorded to this machine.
#[derive(Clone)]
struct Records {
    pod: Arc<Pod>,
    folder: SandboxFolder,
    proxy_exit: Arc<Mutex<Option<u8>>>,
}

/// A command whose records are in this machine's log by the time that its exit code is known.
struct Logged(Resumable, Records);

/// Starts init in the agent's container.
pub(crate) struct InAgent(pub(crate) Arc<Pod>);

impl PodInstance {
    pub(crate) fn new(
        pod: Arc<Pod>,
        folder: &SandboxFolder,
        session: Option<Remote>,
    ) -> PodInstance {
        PodInstance {
            records: Records { pod, folder: folder.clone(), proxy_exit: Arc::default() },
            session,
        }
    }

    fn pod(&self) -> &Arc<Pod> {
        &self.records.pod
    }

    fn resumable(&self, command: Command) -> Resumable {
        Resumable::new(InAgent(self.pod().clone()), "enter", command)
    }

    async fn follow_log(&self) -> Result<Infallible> {
        let Records { pod, folder, .. } = &self.records;
        let mut pause = pod::POLL;
        loop {
            let before = folder.last_logged();
            pod.fetch_log(folder).await?;
            pause = if folder.last_logged() == before { pause * 3 / 2 } else { pod::POLL };
            pause = pause.min(SLOWEST_LOG_POLL);
            sleep(pause).await;
        }
    }

    /// Fetches the workspace whenever its HEAD has moved, so that a lost pod loses no commit but
    /// its very last.
    async fn follow_commits(&self) -> Result<Infallible> {
        let pod = self.pod();
        let Some(clone) = &pod.record.workspace else { return std::future::pending().await };
        let ledger = pod.record.near(clone)?.ledger;
        let last_change = || ledger.metadata().and_then(|found| found.modified()).ok();
        loop {
            sleep(COMMIT_POLL).await;
            let collected = async {
                let before = last_change();
                fetch(pod, clone, Path::new(".git/logs/HEAD")).await?;
                if last_change() != before {
                    fetch(pod, clone, Path::new("")).await?;
                }
                anyhow::Ok(())
            };
            // The agent can make this fail at will, and all is fetched again at the end.
            let _ = collected.await;
        }
    }

    /// The wall is never restarted, since the link ends with it.
    async fn watch_pod(&self) -> Result<Infallible> {
        let pod = self.pod();
        let status = pod.until(|status| {
            let is_lost = [WALL, KEEPER].iter().any(|name| status.loss_of(name).is_some());
            (is_lost || status.deleted.is_some()).then(|| status.clone())
        });
        let status = status.await;
        if let Some(ended) = status.ended.get(WALL).filter(|ended| !is_from_outside(ended.code)) {
            let said = pod.last_lines(WALL).await.unwrap_or_default();
            let message = format!("the sandbox's wall ended with code {}\n{said}", ended.code);
            bail!(Failure::system(message.trim_end()).because(Cause::System));
        }
        let deleted = status.deleted.clone().map(|(_, reason)| reason);
        bail!(lost(
            &deleted.or(status.loss_of(WALL)).or(status.loss_of(KEEPER)).unwrap_or_default()
        ))
    }
}

impl Records {
    async fn fetch(&self) -> Result<()> {
        self.pod.fetch_log(&self.folder).await?;
        let exit = self.pod.fetch_report().await?.exit;
        *self.proxy_exit.lock().unwrap_or_else(PoisonError::into_inner) = exit;
        Ok(())
    }
}

#[async_trait]
impl Instance for PodInstance {
    fn init(&self) -> &dyn Attached {
        self
    }

    async fn signal(&self, signal: &str) -> Result<()> {
        let sent = match SIGNALS.iter().find(|(name, _)| *name == signal) {
            Some((_, number)) => {
                self.pod().order(order::SIGNAL, &format!("{number} {}", random_id()?)).await
            }
            None => self.pod().order(order::END, "").await,
        };
        match sent {
            Err(error) if cause_of(&error) == Cause::Killed => {
                // A command's connection to a dead node would otherwise stay open.
                self.pod().hang_up();
                Ok(())
            }
            sent => sent,
        }
    }

    async fn run(&self, command: Command) -> Result<Box<dyn Process>> {
        Ok(Box::new(Logged(self.resumable(command), self.records.clone())))
    }

    async fn run_journaled(&self, command: Command, journal: Journal) -> Result<Box<dyn Process>> {
        Ok(Box::new(Logged(self.resumable(command).journaled(journal)?, self.records.clone())))
    }

    async fn enter(&self, command: Command, stdio: Stdio) -> Result<(Box<dyn Attached>, Streams)> {
        let arguments = ["enter", "--"].map(str::to_owned).into_iter().chain(command.arguments);
        let (process, streams) =
            self.pod().exec(AGENT, attended(arguments.collect(), &command.env), stdio).await?;
        Ok((Box::new(process), streams))
    }

    async fn take_policy(&self, text: &str) -> Result<()> {
        write_whole(&self.records.folder.policy_path(), text)?;
        self.pod().put(pod::PRIVATE, vec![policy_file(text)]).await
    }

    async fn take_secrets(&self, secrets: &Secrets) -> Result<()> {
        self.pod().put(pod::PRIVATE, secret_files(secrets)).await
    }

    async fn control(&self, request: &Request) -> Result<Response> {
        let socket = format!("{}/{}/{}", pod::TOP, pod::PRIVATE, pod::CONTROL_SOCKET);
        let command = [PROXY, "control", "--socket", &socket, &serde_json::to_string(request)?];
        let (_, streams) =
            self.pod().exec(KEEPER, command.map(str::to_owned).into(), Stdio::Logged).await?;
        let (stdout, stderr) = streams.output.collect(MAX_RESPONSE_BYTES).await?;
        let response = serde_json::from_slice(&stdout);
        let response =
            response.map_err(|_| anyhow!("{}", String::from_utf8_lossy(&stderr).trim()))?;
        // A status names the log's last record, which its reader will look for.
        if *request == Request::Status {
            self.pod().fetch_log(&self.records.folder).await?;
        }
        Ok(response)
    }

    async fn tunnel(&self, tunnel: Tunnel) -> Result<Box<dyn Pipe>> {
        match tunnel {
            Tunnel::Cell => bridge(self.pod()).await,
            Tunnel::HostPorts | Tunnel::Proxy => {
                bail!(Failure::usage("no runner can reach the proxy's own network in a pod").hint(
                    "for metrics, start with `--metrics 0.0.0.0:9464`, and scrape the pod's address"
                ))
            }
        }
    }

    async fn supervise(&self, _: watch::Receiver<Snapshot>) -> Result<Infallible> {
        self.pod().hold_lease();
        tokio::select! {
            biased;
            ended = self.watch_pod() => ended,
            ended = self.follow_log() => ended,
            ended = self.follow_commits() => ended,
        }
    }

    fn proxy_exit(&self) -> Option<u8> {
        *self.records.proxy_exit.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn last_lines(&self, part: Part) -> Result<String> {
        let container = match part {
            Part::Agent => AGENT,
            Part::Proxy => WALL,
        };
        self.pod().last_lines(container).await
    }

    async fn ran_out_of_memory(&self) -> Result<bool> {
        Ok(self.pod().status().borrow().ended.get(AGENT).is_some_and(|ended| ended.lacked_memory))
    }

    async fn process_count(&self) -> Result<u64> {
        let counted = async {
            let command = [INIT, "pod", "count"].map(str::to_owned).into();
            let (_, streams) = self.pod().exec(AGENT, command, Stdio::Logged).await?;
            let (stdout, _) = streams.output.collect(MAX_RESPONSE_BYTES).await?;
            Ok(String::from_utf8(stdout)?.parse()?)
        };
        // A container that has ended has none.
        Ok(self.pod().while_there(AGENT, counted).await.unwrap_or(0))
    }

    async fn killed_copy(&self) -> Result<Option<Kill>> {
        let status = self.pod().status().borrow().clone();
        let mut copies = status.ended.iter().filter(|(name, _)| name.starts_with("copy-"));
        Ok(copies.find(|(_, ended)| Exit(ended.code) == Exit::KILLED).map(|(_, ended)| {
            if ended.lacked_memory { Kill::OutOfMemory } else { Kill::FromOutside }
        }))
    }
}

#[async_trait]
impl Attached for PodInstance {
    async fn wait(&self) -> Result<u8> {
        let ended = self.pod().until(|status| match status.ended.get(AGENT) {
            Some(ended) => Some(Ok(ended.code)),
            None => status.loss_of(AGENT).map(|reason| Err(lost(&reason))),
        });
        let code = match &self.session {
            Some(session) => match Exec::wait(session).await {
                Err(error) => timeout(NOTICE_TIME, ended).await.ok().ok_or(error)??,
                code => code?,
            },
            None => ended.await?,
        };
        match self.records.fetch().await {
            // The runner that made the pod may have deleted it by now.
            Err(error) if cause_of(&error) == Cause::Killed => Ok(code),
            fetched => fetched.map(|()| code),
        }
    }

    async fn resize(&self, size: (u16, u16)) -> Result<()> {
        self.session.as_ref().context("init has no terminal")?.resize(size).await
    }
}

impl std::fmt::Debug for PodInstance {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.pod().fmt(f)
    }
}

#[async_trait]
impl Process for Logged {
    async fn output(&mut self) -> Result<Option<Chunk>> {
        self.0.output().await
    }

    async fn exit_code(&mut self) -> Result<u8> {
        let code = self.0.exit_code().await?;
        self.1.fetch().await.map(|()| code)
    }

    fn is_replaying(&self) -> bool {
        self.0.is_replaying()
    }
}

#[async_trait]
impl Execs for InAgent {
    async fn start_init(
        &self,
        arguments: Vec<String>,
        env: BTreeMap<String, String>,
    ) -> Result<(Box<dyn Exec>, Streams)> {
        let started = async {
            // An exec that cannot reach its node only seems to end at once.
            self.0.reach().await?;
            self.0.exec(AGENT, attended(arguments, &env), Stdio::Pipes).await
        };
        let (process, streams) = self.0.while_there(AGENT, started).await?;
        Ok((Box::new(process), streams))
    }

    async fn outlasts(&self, error: &anyhow::Error) -> bool {
        sleep(PAUSE / 4).await;
        fault_of(error) == Some(Fault::Cut) && !error.is::<Failure>()
    }
}

/// Opens a tunnel's pipe to the cell's loopback.
pub(crate) async fn bridge(pod: &Pod) -> Result<Box<dyn Pipe>> {
    let command = [PROXY, "bridge"].map(str::to_owned).into();
    Ok(pod.exec(KEEPER, command, Stdio::Pipes).await?.1.into_pipe())
}
