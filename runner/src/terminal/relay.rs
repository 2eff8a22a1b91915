//! This module joins the runner's terminal or pipes to a process in a container.

use std::convert::Infallible;
use std::io::{self, IsTerminal};

use anyhow::{Context, Result};
use ringwall_sandbox::engine::{Chunk, Input, Output, Stdio, Streams};
use rustix::io::retry_on_intr;
use tokio::io::AsyncWriteExt;

use crate::terminal::{input_comes_soon, stdout_error};

/// Chooses between a terminal and pipes. A terminal merges and rewrites what passes through it, so
/// any redirection means pipes.
pub fn stdio() -> Stdio {
    let all = io::stdin().is_terminal() && io::stdout().is_terminal() && io::stderr().is_terminal();
    if all { Stdio::Terminal } else { Stdio::Pipes }
}

/// Copies both ways, byte for byte, until the process's output ends.
pub async fn relay(Streams { input, output }: Streams) -> Result<()> {
    tokio::select! {
        never = send(input) => match never {},
        shown = show(output) => shown,
    }
}

async fn send(mut input: Input) -> Infallible {
    // A process is free to end without reading its input.
    let _ = if io::stdin().is_terminal() {
        send_keys(&mut input).await
    } else {
        tokio::io::copy(&mut tokio::io::stdin(), &mut input).await.map(drop)
    };
    let _ = input.shutdown().await;
    std::future::pending().await
}

/// Reads the terminal only when it has something. Tokio's stdin would leave a read waiting after the
/// process has ended, and that would swallow the answer to Ringwall's next question.
async fn send_keys(input: &mut Input) -> io::Result<()> {
    let mut keys = [0; 4096];
    loop {
        if tokio::task::spawn_blocking(input_comes_soon).await?? {
            match retry_on_intr(|| rustix::io::read(io::stdin(), &mut keys))? {
                0 => return Ok(()),
                length => input.write_all(&keys[..length]).await?,
            }
            input.flush().await?;
        }
    }
}

async fn show(mut output: Output) -> Result<()> {
    let mut stdout = tokio::io::stdout();
    let mut stderr = tokio::io::stderr();
    while let Some(chunk) = output.next().await.context("the engine hung up")? {
        match chunk {
            Chunk::Stdout(bytes) => {
                stdout.write_all(&bytes).await.map_err(stdout_error)?;
                stdout.flush().await.map_err(stdout_error)?;
            }
            Chunk::Stderr(bytes) => {
                stderr.write_all(&bytes).await?;
                stderr.flush().await?;
            }
        }
    }
    Ok(())
}
