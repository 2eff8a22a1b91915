//! This module joins the runner's terminal or pipes to a process in a container.

use std::convert::Infallible;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use ringwall_sandbox::engine::{Chunk, Input, Output, Stdio, Streams};
use rustix::io::retry_on_intr;
use tokio::io::AsyncWriteExt;
use tokio::time::interval;

use super::notices::{Announcer, Diverted};
use super::raw::follow_size;
use super::{RawMode, input_comes_soon, stdout_error};

/// Chooses between a terminal and pipes. A terminal merges and rewrites what passes through it, so
/// any redirection means pipes.
pub fn stdio() -> Stdio {
    let all = io::stdin().is_terminal() && io::stdout().is_terminal() && io::stderr().is_terminal();
    if all { Stdio::Terminal } else { Stdio::Pipes }
}

/// A notice stays in the window's title for this long.
const TITLE_TIME: Duration = Duration::from_secs(60);

/// Copies both ways, byte for byte, until the process's output ends. A terminal is in raw mode
/// meanwhile, and `resize` is told its size.
pub async fn relay<F: Future<Output = Result<()>>>(
    Streams { input, output }: Streams,
    stdio: Stdio,
    resize: impl Fn((u16, u16)) -> F,
) -> Result<()> {
    let raw = (stdio == Stdio::Terminal).then(RawMode::enter).transpose()?;
    let shown = async { if raw.is_some() { draw(output).await } else { show(output).await } };
    tokio::select! {
        never = send(input) => match never {},
        shown = shown => shown,
        Err(error) = follow_size(resize), if raw.is_some() => Err(error),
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

/// However the relay ends, dropping this leaves the terminal fit for the user's shell.
struct Drawing(Announcer);

impl Drop for Drawing {
    fn drop(&mut self) {
        // If the terminal is gone, there is nothing to mend.
        let mut stdout = io::stdout();
        let _ = stdout.write_all(self.0.finish().as_bytes()).and_then(|()| stdout.flush());
    }
}

async fn draw(mut output: Output) -> Result<()> {
    let mut notices = Diverted::start();
    let Drawing(announcer) = &mut Drawing(Announcer::default());
    let mut stdout = tokio::io::stdout();
    let mut title_ends = interval(TITLE_TIME);
    loop {
        let bytes = tokio::select! {
            chunk = output.next() => match chunk.context("the engine hung up")? {
                Some(Chunk::Stdout(bytes) | Chunk::Stderr(bytes)) => {
                    [&bytes, announcer.after(&bytes).as_bytes()].concat()
                }
                None => return Ok(()),
            },
            notice = notices.next() => {
                title_ends.reset();
                announcer.announce(notice).into_bytes()
            }
            _ = title_ends.tick() => announcer.give_title_back().into(),
        };
        stdout.write_all(&bytes).await.map_err(stdout_error)?;
        stdout.flush().await.map_err(stdout_error)?;
    }
}
