//! Runs one process in a pod's container, through the API server.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use bytes::Bytes;
use futures_util::{SinkExt, StreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::api::{AttachParams, AttachedProcess, TerminalSize};
use ringwall_sandbox::engine::{Attached, Chunk, Exec, Output, Stdio, Streams};
use ringwall_sandbox::paths::INIT;
use tokio::io::{AsyncRead, AsyncWriteExt, DuplexStream};
use tokio::sync::{mpsc, watch};
use tokio_util::io::ReaderStream;
use tokio_util::sync::CancellationToken;

use crate::cluster::{Cluster, Cut};

const BUFFER_BYTES: usize = 64 << 10;

/// Once nobody reads a process, its last input has this long to arrive.
const LINGER: Duration = Duration::from_secs(2);

/// A process that the runtime kills when its connection ends.
pub(crate) struct Remote {
    /// The sender goes when the connection ends. It has sent a code only if the runtime gave one.
    code: watch::Receiver<Option<u8>>,
    size: watch::Sender<Option<(u16, u16)>>,
}

/// Gives the command that runs init with `arguments` and further variables, under the pod's orders.
pub(crate) fn attended(arguments: Vec<String>, env: &BTreeMap<String, String>) -> Vec<String> {
    let env = env.iter().map(|(name, value)| format!("--env={name}={value}"));
    let first = [INIT, "pod", "attend"].map(str::to_owned);
    first.into_iter().chain(env).chain(["--".to_owned()]).chain(arguments).collect()
}

/// Starts `command`. Its connection ends when `cut` is cancelled.
pub(crate) async fn start(
    cluster: &Cluster,
    (pod, container): (&str, &str),
    command: Vec<String>,
    stdio: Stdio,
    cut: CancellationToken,
) -> Result<(Remote, Streams)> {
    let tty = stdio == Stdio::Terminal;
    let parameters = AttachParams {
        container: Some(container.to_owned()),
        stdin: stdio != Stdio::Logged,
        stdout: true,
        stderr: !tty,
        tty,
        max_stdin_buf_size: Some(BUFFER_BYTES),
        max_stdout_buf_size: Some(BUFFER_BYTES),
        max_stderr_buf_size: Some(BUFFER_BYTES),
    };
    let process = cluster.call(cluster.api::<Pod>().exec(pod, command, &parameters)).await?;
    // The library's own pipe would block a writer for ever once the connection has ended.
    let (input, far_input) = tokio::io::duplex(BUFFER_BYTES);
    let (chunks, mut output) = mpsc::channel(1);
    let ((report, code), (size, sizes)) = (watch::channel(None), watch::channel(None));
    tokio::spawn(async move {
        let unread = async {
            chunks.closed().await;
            tokio::time::sleep(LINGER).await;
        };
        tokio::select! {
            code = carry(process, far_input, &chunks, sizes) => drop(report.send_replace(code)),
            () = unread => {}
            () = cut.cancelled() => {}
        }
    });
    let output = Output::new(stream::poll_fn(move |task| output.poll_recv(task)).map(Ok));
    Ok((Remote { code, size }, Streams { input: Box::new(input), output }))
}

/// Carries the streams until the output ends, and gives the exit code if there is one.
async fn carry(
    mut process: AttachedProcess,
    mut input: DuplexStream,
    chunks: &mpsc::Sender<Chunk>,
    mut sizes: watch::Receiver<Option<(u16, u16)>>,
) -> Option<u8> {
    let (stdin, terminal, status) =
        (process.stdin(), process.terminal_size(), process.take_status()?);
    let (stdout, stderr) = (process.stdout(), process.stderr());
    let feed = async {
        let mut stdin = stdin?;
        tokio::io::copy(&mut input, &mut stdin).await.ok()?;
        stdin.shutdown().await.ok()
    };
    let resize = async {
        let mut terminal = terminal?;
        while sizes.changed().await.is_ok() {
            let (width, height) = (*sizes.borrow_and_update())?;
            terminal.send(TerminalSize { width, height }).await.ok()?;
        }
        Some(())
    };
    let inward = async {
        tokio::join!(feed, resize);
        std::future::pending().await
    };
    let outward = async {
        tokio::join!(
            pass_on(stdout, Chunk::Stdout, chunks),
            pass_on(stderr, Chunk::Stderr, chunks)
        );
        exit_code(&status.await?)
    };
    tokio::select! {
        code = outward => code,
        never = inward => never,
    }
}

async fn pass_on(
    pipe: Option<impl AsyncRead + Unpin>,
    wrap: fn(Bytes) -> Chunk,
    chunks: &mpsc::Sender<Chunk>,
) {
    let Some(pipe) = pipe else { return };
    let mut pipe = ReaderStream::with_capacity(pipe, BUFFER_BYTES);
    while let Some(Ok(bytes)) = pipe.next().await {
        // Output that nobody wants is still read, so that the last input can cross.
        let _ = chunks.send(wrap(bytes)).await;
    }
}

/// A status that is neither a success nor a failure's code says nothing of the process.
fn exit_code(status: &Status) -> Option<u8> {
    if status.status.as_deref() == Some("Success") {
        return Some(0);
    }
    let mut causes = status.details.iter().flat_map(|details| &details.causes).flatten();
    let cause = causes.find(|cause| cause.reason.as_deref() == Some("ExitCode"))?;
    cause.message.as_ref()?.parse().ok().filter(|&code| code != 0)
}

#[async_trait]
impl Exec for Remote {
    async fn code(&self) -> Option<u8> {
        *self.code.borrow()
    }

    async fn wait(&self) -> Result<u8> {
        let code = self.code.clone().wait_for(Option::is_some).await.ok().and_then(|code| *code);
        code.ok_or(Cut).context("a command in the sandbox has no exit code")
    }
}

#[async_trait]
impl Attached for Remote {
    async fn wait(&self) -> Result<u8> {
        Exec::wait(self).await
    }

    async fn resize(&self, size: (u16, u16)) -> Result<()> {
        self.size.send_replace(Some(size));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_exec_has_an_exit_code_only_if_the_runtime_gave_one() {
        let code = |status| exit_code(&serde_json::from_value(status).unwrap());
        let failed = |code| json!({ "status": "Failure", "details": { "causes": [{ "reason": "ExitCode", "message": code }] } });
        assert_eq!([code(json!({ "status": "Success" })), code(failed("7"))], [Some(0), Some(7)]);
        let cut = json!({ "status": "Failure", "message": "error dialing backend" });
        assert_eq!([cut, json!({}), failed("0"), failed("256")].map(code), [None; 4]);
    }
}
