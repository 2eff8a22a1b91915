//! A sandbox whose containers exist. Everything reaches it by the engine's execs.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use async_trait::async_trait;
use ringwall_base::error::{Cause, Exit, Failure};
use ringwall_base::project::Project;
use ringwall_base::state::{SandboxFolder, write_whole};
use ringwall_base::user::User;
use ringwall_protocol::control::{Request, Response};
use ringwall_sandbox::accept::Snapshot;
use ringwall_sandbox::engine::{
    Attached, Chunk, Command, Fault, Instance, Kill, Part, Pipe, Process, Resumable, Stdio,
    Streams, Tunnel,
};
use ringwall_sandbox::paths::{INIT, PROXY};
use ringwall_sandbox::secrets::Secrets;
use ringwall_sandbox::{is_from_outside, killed};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::client::{Client, ContainerId, Exec, ExecId, fault_of, strings};
use crate::containers::CONTROL_SOCKET;
use crate::execs::resumable;
use crate::transfer::Transfers;
use crate::{labels, secrets, siblings};

/// This keeps a proxy that fails at once from being started in a tight loop.
const RESTART_PAUSE: Duration = Duration::from_secs(1);

/// A copied log is this far behind at most, and so is the news of a passed proof.
const LOG_POLL: Duration = Duration::from_millis(50);

/// A login is refreshed every few hours, and the runner itself looks at it once a second.
const LIVE_FILES_POLL: Duration = Duration::from_secs(2);

/// This is far more than the status of a proxy that holds as many connections as it may.
const MAX_RESPONSE_BYTES: usize = 4 << 20;

#[derive(Debug)]
pub(crate) struct ContainerIds {
    pub(crate) wall: ContainerId,
    pub(crate) proxy: ContainerId,
    pub(crate) agent: ContainerId,
}

#[derive(Debug)]
pub(crate) struct DockerInstance {
    client: Client,
    /// The project's folder, by which its Compose services are known.
    root: PathBuf,
    folder: SandboxFolder,
    parts: ContainerIds,
    /// This says how this process is joined to the agent's init.
    stdio: Stdio,
    proxy_exit: Mutex<Option<u8>>,
    transfers: Option<Arc<Transfers>>,
}

/// A command whose records are in this machine's log by the time that its exit code is known.
struct Logged {
    process: Resumable,
    transfers: Option<Arc<Transfers>>,
}

/// A process that a person has started in a running sandbox.
struct Entered {
    client: Client,
    exec: ExecId,
}

impl DockerInstance {
    pub(crate) fn new(
        client: &Client,
        project: &Project,
        folder: &SandboxFolder,
        parts: ContainerIds,
        stdio: Stdio,
        transfers: Option<Arc<Transfers>>,
    ) -> DockerInstance {
        DockerInstance {
            client: client.clone(),
            root: project.root().to_owned(),
            folder: folder.clone(),
            parts,
            stdio,
            proxy_exit: Mutex::default(),
            transfers,
        }
    }

    /// Hands the proxy the policy that is in the sandbox's folder, unless it has that folder mounted.
    async fn send_policy(&self) -> Result<()> {
        match &self.transfers {
            Some(transfers) => transfers.send(&self.folder.policy_folder()).await,
            None => Ok(()),
        }
    }

    /// Fetches the log as it grows, and exchanges the live files.
    async fn follow_copies(&self) -> Result<Infallible> {
        let Some(transfers) = &self.transfers else { return std::future::pending().await };
        let mut exchanged = Instant::now();
        loop {
            sleep(LOG_POLL).await;
            if let Err(error) = transfers.fetch_log().await
                && !(fault_of(&error) == Some(Fault::Cut) && self.client.reconnect().await)
            {
                return Err(error);
            }
            if exchanged.elapsed() > LIVE_FILES_POLL {
                transfers.exchange_live_files().await;
                exchanged = Instant::now();
            }
        }
    }

    async fn open_control(&self, request: &Request, stdio: Stdio) -> Result<Streams> {
        let request = serde_json::to_string(request)?;
        let command = strings(&[PROXY, "control", "--socket", CONTROL_SOCKET, &request]);
        let exec = Exec { command, stdio, ..Exec::default() };
        Ok(self.client.exec(&self.parts.proxy, &exec).await?.1)
    }

    /// The wall is never restarted: its end is the sandbox's end.
    async fn watch_wall(&self) -> Result<Infallible> {
        let code = match self.stdio {
            Stdio::Logged => self.client.wait(&self.parts.wall).await?,
            // A cut looks like the end of init's output, and nothing joins that again. So it must
            // end the sandbox, or the command would run on unseen.
            Stdio::Pipes | Stdio::Terminal => self.client.wait_unless_cut(&self.parts.wall).await?,
        };
        let said = self.client.log_tail(&self.parts.wall).await.unwrap_or_default();
        let cause = if is_from_outside(code) { Cause::Killed } else { Cause::System };
        let message = format!("the sandbox's wall ended with code {code}\n{said}");
        bail!(Failure::system(message.trim_end()).because(cause))
    }

    /// The engine restarts a proxy that crashes, but not one that was stopped or killed through it.
    async fn keep_proxy_running(&self) -> Result<Infallible> {
        loop {
            let code = self.client.wait(&self.parts.proxy).await?;
            *self.proxy_exit.lock().unwrap_or_else(PoisonError::into_inner) = Some(code);
            sleep(RESTART_PAUSE).await;
            let started = self.client.start(&self.parts.proxy).await;
            started.with_context(|| killed("the sandbox's proxy", code))?;
        }
    }
}

#[async_trait]
impl Instance for DockerInstance {
    fn init(&self) -> &dyn Attached {
        self
    }

    async fn signal(&self, signal: &str) -> Result<()> {
        self.client.signal(&self.parts.agent, signal).await
    }

    async fn run(&self, command: Command) -> Result<Box<dyn Process>> {
        let process = resumable(&self.client, &self.parts.agent, "enter", command);
        Ok(Box::new(Logged { process, transfers: self.transfers.clone() }))
    }

    async fn enter(&self, command: Command, stdio: Stdio) -> Result<(Box<dyn Attached>, Streams)> {
        let Command { arguments, env, .. } = command;
        let command = [strings(&[INIT, "enter", "--"]), arguments].concat();
        let exec = Exec { command, env, stdio, user: None };
        let (exec, streams) = self.client.exec(&self.parts.agent, &exec).await?;
        Ok((Box::new(Entered { client: self.client.clone(), exec }), streams))
    }

    async fn take_policy(&self, text: &str) -> Result<()> {
        write_whole(&self.folder.policy_path(), text)?;
        self.send_policy().await
    }

    async fn take_secrets(&self, secrets: &Secrets) -> Result<()> {
        secrets::deliver(&self.client, secrets, &self.parts.wall, User::current()).await
    }

    async fn control(&self, request: &Request) -> Result<Response> {
        // Compose's sandbox has no runner that would have sent its policy.
        if *request == Request::Reload && self.folder.is_compose() {
            self.send_policy().await?;
        }
        let streams = self.open_control(request, Stdio::Logged).await?;
        let (stdout, stderr) = streams.output.collect(MAX_RESPONSE_BYTES).await?;
        serde_json::from_slice(&stdout)
            .map_err(|_| anyhow!("{}", String::from_utf8_lossy(&stderr).trim()))
    }

    async fn tunnel(&self, tunnel: Tunnel) -> Result<Box<dyn Pipe>> {
        match tunnel {
            Tunnel::HostPorts => {
                Ok(self.open_control(&Request::Tunnel, Stdio::Pipes).await?.into_pipe())
            }
            Tunnel::Cell => bridge(&self.client, &self.parts.wall).await,
            Tunnel::Proxy => bridge(&self.client, &self.parts.proxy).await,
        }
    }

    async fn supervise(&self, policy: watch::Receiver<Snapshot>) -> Result<Infallible> {
        tokio::select! {
            never = siblings::follow(&self.client, &self.root, &self.parts.proxy, policy) => Ok(never),
            ended = self.watch_wall() => ended,
            ended = self.follow_copies() => ended,
            ended = self.keep_proxy_running() => ended,
        }
    }

    fn proxy_exit(&self) -> Option<u8> {
        *self.proxy_exit.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn last_lines(&self, part: Part) -> Result<String> {
        let container = match part {
            Part::Agent => &self.parts.agent,
            Part::Proxy => &self.parts.proxy,
        };
        self.client.log_tail(container).await
    }

    async fn ran_out_of_memory(&self) -> Result<bool> {
        self.client.ran_out_of_memory(&self.parts.agent).await
    }

    async fn process_count(&self) -> Result<u64> {
        self.client.process_count(&self.parts.agent).await
    }

    async fn killed_copy(&self) -> Result<Option<Kill>> {
        let copies = [(labels::SANDBOX, self.folder.id()), (labels::PART, "copy")];
        for copy in self.client.containers(&copies).await?.iter().filter(|copy| !copy.running) {
            if Exit(self.client.wait(&copy.id).await?) == Exit::KILLED {
                let lacked_memory = self.client.ran_out_of_memory(&copy.id).await?;
                return Ok(Some(if lacked_memory { Kill::OutOfMemory } else { Kill::FromOutside }));
            }
        }
        Ok(None)
    }
}

#[async_trait]
impl Attached for DockerInstance {
    async fn wait(&self) -> Result<u8> {
        let code = self.client.wait(&self.parts.agent).await?;
        fetch_log(&self.transfers).await.map(|()| code)
    }

    async fn resize(&self, size: (u16, u16)) -> Result<()> {
        self.client.resize(&self.parts.agent, size).await
    }
}

#[async_trait]
impl Process for Logged {
    async fn output(&mut self) -> Result<Option<Chunk>> {
        self.process.output().await
    }

    async fn exit_code(&mut self) -> Result<u8> {
        let code = self.process.exit_code().await?;
        fetch_log(&self.transfers).await.map(|()| code)
    }
}

async fn fetch_log(transfers: &Option<Arc<Transfers>>) -> Result<()> {
    match transfers {
        Some(transfers) => transfers.fetch_log().await,
        None => Ok(()),
    }
}

#[async_trait]
impl Attached for Entered {
    async fn wait(&self) -> Result<u8> {
        self.client.wait_exec(&self.exec).await
    }

    async fn resize(&self, size: (u16, u16)) -> Result<()> {
        self.client.resize_exec(&self.exec, size).await
    }
}

/// Opens a tunnel's pipe to the loopback of the wall's or the proxy's container.
pub(crate) async fn bridge(client: &Client, container: &ContainerId) -> Result<Box<dyn Pipe>> {
    let exec = Exec {
        command: strings(&[PROXY, "bridge"]),
        user: Some(User::current()),
        stdio: Stdio::Pipes,
        ..Exec::default()
    };
    Ok(client.exec(container, &exec).await?.1.into_pipe())
}
