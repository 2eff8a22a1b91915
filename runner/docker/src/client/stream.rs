//! This module carries a process's input and output. It attaches to a container, and runs more
//! processes in one.
//!
//! bollard guesses from each chunk's first byte whether a stream is framed, so a terminal that
//! prints a NUL loses output. The two requests that turn into streams are therefore made here.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bollard::{models as api, query_parameters as query};
use http_body_util::{BodyExt, Full};
use hyper::upgrade::Upgraded;
use hyper::{Request, StatusCode, header};
use hyper_util::rt::TokioIo;
use ringwall_base::error::{Cause, Failure};
use ringwall_base::user::User;
use ringwall_sandbox::engine::{Stdio, Streams};

use super::container::assignments;
use super::output;
use super::{Client, Container, ContainerId, cut};

/// An exec is polled, because the engine has no call that waits for one. The engine notes the exit
/// code just after the output ends.
const EXEC_POLL: Duration = Duration::from_millis(20);

/// This describes one more process to start in a running container.
#[derive(Clone, Debug, Default)]
pub(crate) struct Exec {
    pub command: Vec<String>,
    /// The process runs as this user. `None` means the container's user.
    pub user: Option<User>,
    pub env: BTreeMap<String, String>,
    pub stdio: Stdio,
}

#[derive(Clone, Debug)]
pub(crate) struct ExecId(String);

impl Client {
    /// Creates and starts a container, and gives its streams. After a failure, nothing of it is left.
    pub(crate) async fn start_attached(
        &self,
        name: &str,
        container: &Container,
    ) -> Result<(ContainerId, Streams)> {
        let started = async {
            let id = self.create(name, container).await?;
            let streams = self.attach(&id, container.stdio).await?;
            self.start(&id).await.map(|()| (id, streams))
        };
        let started = started.await;
        if started.is_err() {
            // It goes by its name, since it may exist although the answer with its id was lost.
            self.remove(&ContainerId::named(name)?).await?;
        }
        started
    }

    /// Attaches to a container. Do so before it starts, or its first output is lost.
    pub(crate) async fn attach(&self, id: &ContainerId, stdio: Stdio) -> Result<Streams> {
        let path = format!("/containers/{id}/attach?stream=1&stdin=1&stdout=1&stderr=1");
        let stream = self.upgrade(&path, String::new()).await;
        let (reader, input) = tokio::io::split(stream.context("cannot attach to a container")?);
        let (client, id) = (self.clone(), id.clone());
        let still_runs = move || {
            let (client, id) = (client.clone(), id.clone());
            async move { client.is_running(&id).await }
        };
        Ok(Streams { input: Box::new(input), output: output::read(reader, stdio, still_runs) })
    }

    pub(crate) async fn exec(&self, id: &ContainerId, exec: &Exec) -> Result<(ExecId, Streams)> {
        let terminal = exec.stdio == Stdio::Terminal;
        let user = match exec.user {
            Some(user) => Some(self.platform().await?.user_text(user)),
            None => None,
        };
        let config = api::ExecConfig {
            cmd: Some(exec.command.clone()),
            user,
            env: Some(assignments(&exec.env)),
            tty: Some(terminal),
            attach_stdin: Some(exec.stdio != Stdio::Logged),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            ..Default::default()
        };
        let failed = "cannot start a process in a container";
        let created = self.docker.create_exec(&id.0, config).await.context(failed)?;
        let body = serde_json::json!({ "Tty": terminal }).to_string();
        let path = format!("/exec/{}/start", created.id);
        let (reader, input) = tokio::io::split(self.upgrade(&path, body).await.context(failed)?);
        let docker = self.docker.clone();
        let id = created.id.clone();
        let still_runs = move || {
            let docker = docker.clone();
            let id = id.clone();
            async move { docker.inspect_exec(&id).await.is_ok_and(|exec| exec.running == Some(true)) }
        };
        let output = output::read(reader, exec.stdio, still_runs);
        Ok((ExecId(created.id), Streams { input: Box::new(input), output }))
    }

    /// Waits for the exit code of a process whose output has ended.
    pub(crate) async fn wait_exec(&self, id: &ExecId) -> Result<u8> {
        loop {
            if let Some(code) = self.exec_code(id).await? {
                return Ok(code);
            }
            tokio::time::sleep(EXEC_POLL).await;
        }
    }

    /// Returns the exit code of a process, if it has ended.
    pub(crate) async fn exec_code(&self, id: &ExecId) -> Result<Option<u8>> {
        let exec = self.repeating(|| self.docker.inspect_exec(&id.0)).await?;
        let code = exec.exit_code.filter(|_| exec.running == Some(false));
        code.map(u8::try_from).transpose().context("the engine cannot say how a process ended")
    }

    pub(crate) async fn resize(&self, id: &ContainerId, (columns, rows): (u16, u16)) -> Result<()> {
        let size = query::ResizeContainerTTYOptions { w: columns.into(), h: rows.into() };
        Ok(self.docker.resize_container_tty(&id.0, size).await?)
    }

    pub(crate) async fn resize_exec(&self, id: &ExecId, (columns, rows): (u16, u16)) -> Result<()> {
        let size = query::ResizeExecOptions { w: columns.into(), h: rows.into() };
        Ok(self.docker.resize_exec(&id.0, size).await?)
    }

    async fn upgrade(&self, path: &str, body: String) -> Result<TokioIo<Upgraded>> {
        let request = Request::post(path)
            .header(header::CONTENT_TYPE, "application/json")
            .header(header::CONNECTION, "Upgrade")
            .header(header::UPGRADE, "tcp")
            .body(Full::from(body))?;
        let upgraded = async {
            let response = self.send(request).await?;
            if response.status() != StatusCode::SWITCHING_PROTOCOLS {
                let status = response.status();
                let body = response.collect().await?.to_bytes();
                bail!("the engine answered {status}: {}", String::from_utf8_lossy(&body).trim());
            }
            hyper::upgrade::on(response).await.map_err(cut)
        };
        let refused = || Failure::system("the engine opened no stream").because(Cause::Engine);
        Ok(TokioIo::new(upgraded.await.with_context(refused)?))
    }
}
