//! A command whose output outlasts a cut connection to the engine.
//!
//! The engine cannot attach to an exec a second time, and throws its output away once nobody reads.
//! So init keeps that output until the runner has confirmed it, as [`ringwall_protocol::resumable`]
//! describes. The exit code always comes from the engine, and never from that stream.

use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
use bytes::{Buf, BytesMut};
use ringwall_base::error::{Cause, Failure};
use ringwall_base::state::random_id;
use ringwall_protocol::resumable::{self, HEADER_BYTES, Kind, WINDOW_BYTES};
use ringwall_sandbox::engine::{Chunk, Command, Fault, Process, Stdio, Streams};
use ringwall_sandbox::paths::INIT;
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, timeout};

use crate::client::{self, Client, ContainerId, Exec, ExecId, strings};

/// The engine notes an exit code just after the output ends. If it takes longer than this, the
/// stream is taken to have been cut.
const EXIT_DELAY: Duration = Duration::from_secs(1);

/// After this many connections in a row that ended at once, the output is given up.
const MAX_FAILED_CONNECTIONS: u32 = 30;

pub(crate) struct Resumable {
    client: Client,
    container: ContainerId,
    /// Init keeps the output under this name.
    name: String,
    input: Vec<u8>,
    exec: ExecId,
    connection: Connection,
    failed_connections: u32,
    /// Whole frames of this many bytes have been read, and `confirmed` of them confirmed.
    offset: u64,
    confirmed: u64,
    has_last_frame: bool,
    code: Option<u8>,
}

struct Connection {
    streams: Streams,
    opened: Instant,
    /// This is the command's own exec, whose complaints are the command's.
    is_first: bool,
    /// These bytes are not yet a whole frame.
    unread: BytesMut,
}

impl Resumable {
    /// Runs `command` through the `action` of init, which is `enter` or `confine`.
    pub(crate) async fn start(
        client: &Client,
        container: &ContainerId,
        action: &str,
        command: Command,
    ) -> Result<Resumable> {
        let mut tries = 1;
        let (name, (exec, streams)) = loop {
            let name = random_id()?;
            let init = strings(&[INIT, action, "--keep-output", &name, "--"]);
            let exec = Exec {
                command: [init, command.arguments.clone()].concat(),
                env: command.env.clone(),
                stdio: Stdio::Pipes,
                user: None,
            };
            match client.exec(container, &exec).await {
                // Init starts no command before it is greeted, so none can run twice.
                Err(error) if is_cut(&error) && tries < MAX_FAILED_CONNECTIONS => {
                    tries += 1;
                    if !client.reconnect().await {
                        return Err(error);
                    }
                }
                started => break (name, started?),
            }
        };
        let mut resumable = Resumable {
            client: client.clone(),
            container: container.clone(),
            name,
            input: command.input,
            exec,
            connection: Connection::new(streams, true),
            failed_connections: 0,
            offset: 0,
            confirmed: 0,
            has_last_frame: false,
            code: None,
        };
        resumable.greet().await;
        Ok(resumable)
    }

    async fn greet(&mut self) {
        self.confirmed = self.offset;
        self.connection.send(&resumable::greeting(self.offset, &self.input)).await;
    }

    /// Takes the next output from what has arrived, if a whole frame of it has.
    async fn next_frame(&mut self) -> Option<Chunk> {
        let unread = &mut self.connection.unread;
        let Some((kind, length)) = resumable::read_header(unread.first_chunk()?) else {
            // The engine says on this stream why it could not start a process.
            let text = unread.split().freeze();
            return self.connection.is_first.then_some(Chunk::Stderr(text));
        };
        if unread.len() < HEADER_BYTES + length {
            return None;
        }
        unread.advance(HEADER_BYTES);
        let bytes = unread.split_to(length).freeze();
        self.offset += (HEADER_BYTES + length) as u64;
        self.has_last_frame = kind == Kind::End;
        if self.has_last_frame || self.offset - self.confirmed >= WINDOW_BYTES as u64 / 4 {
            self.confirmed = self.offset;
            self.connection.send(&resumable::confirmation(self.offset)).await;
        }
        match kind {
            Kind::Stdout => Some(Chunk::Stdout(bytes)),
            Kind::Stderr => Some(Chunk::Stderr(bytes)),
            Kind::End => None,
        }
    }

    /// After a connection has ended: notes the exit code if the command has ended too, and otherwise
    /// connects again.
    async fn finish_or_resume(&mut self) -> Result<()> {
        let ended_at_once = self.connection.opened.elapsed() < 2 * EXIT_DELAY;
        self.failed_connections = if ended_at_once { self.failed_connections + 1 } else { 0 };
        // A wait that is cut short here has its answer, or its error, in the next line.
        let _ = timeout(EXIT_DELAY, self.client.wait_exec(&self.exec)).await;
        self.code = self.client.exec_code(&self.exec).await?;
        if self.code.is_some() {
            return Ok(());
        }
        if self.failed_connections > MAX_FAILED_CONNECTIONS {
            bail!(lost("the engine keeps cutting off a command's output"));
        }
        let command = strings(&[INIT, "resume", &self.name]);
        let exec = Exec { command, stdio: Stdio::Pipes, ..Exec::default() };
        // If this fails, the container may just have ended, which the next turn finds out.
        let resumed = self.client.exec(&self.container, &exec).await;
        let streams = resumed.map_or_else(|_| Streams::empty(), |(_, streams)| streams);
        self.connection = Connection::new(streams, false);
        self.greet().await;
        Ok(())
    }
}

#[async_trait]
impl Process for Resumable {
    async fn output(&mut self) -> Result<Option<Chunk>> {
        while self.code.is_none() {
            if let Some(chunk) = self.next_frame().await {
                return Ok(Some(chunk));
            }
            match self.connection.streams.output.next().await {
                Ok(Some(Chunk::Stdout(bytes))) => self.connection.unread.extend_from_slice(&bytes),
                // This is init's own complaint, such as a proof that failed on entry.
                Ok(Some(complaint)) if self.connection.is_first => return Ok(Some(complaint)),
                Ok(Some(_)) => {}
                Ok(None) | Err(_) => self.finish_or_resume().await?,
            }
        }
        Ok(None)
    }

    async fn exit_code(&mut self) -> Result<u8> {
        while self.output().await?.is_some() {}
        match self.code {
            Some(code) if code != 0 || self.has_last_frame => Ok(code),
            _ => bail!(lost("the end of a command's output was lost")),
        }
    }
}

impl Connection {
    fn new(streams: Streams, is_first: bool) -> Connection {
        Connection { streams, opened: Instant::now(), is_first, unread: BytesMut::new() }
    }

    /// If this fails, the connection has ended, and the next read says so.
    async fn send(&mut self, bytes: &[u8]) {
        if self.streams.input.write_all(bytes).await.is_ok() {
            let _ = self.streams.input.flush().await;
        }
    }
}

fn is_cut(error: &anyhow::Error) -> bool {
    client::fault_of(error) == Some(Fault::Cut)
}

fn lost(message: &str) -> Failure {
    Failure::system(message).because(Cause::Engine)
}
