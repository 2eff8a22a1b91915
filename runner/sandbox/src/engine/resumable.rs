//! A command whose output and exit code outlast a cut connection to the engine.
//!
//! No engine can attach to an exec a second time. Once Docker has failed to pass some output on, it
//! also reports the exit code 126, although the process still runs. So init keeps both until the
//! runner has confirmed them, as [`ringwall_protocol::resumable`] describes.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use bytes::{Buf, Bytes, BytesMut};
use ring::rand::{SystemRandom, generate};
use ringwall_base::error::{Cause, Failure};
use ringwall_base::state::random_id;
use ringwall_protocol::resumable::{Frame, NotAFrame, Request, WINDOW_BYTES};
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, sleep, timeout};

use super::journal::{Journal, KeeperKeys, OpenJournal};
use super::{Chunk, Command, Process, Streams};

/// This gives the engine time to note an exit code, and init time to notice a cut.
const PAUSE: Duration = Duration::from_millis(250);

/// After this many connections in a row that each ended within [`SOON`], the command is given up.
const MAX_SHORT_CONNECTIONS: u32 = 40;
const SOON: Duration = Duration::from_secs(2);

/// The engine reports this code for an exec that it could not start, or has lost touch with.
const GIVEN_UP: u8 = 126;

/// This ends the output if init was killed before the command had ended.
const CUT_SHORT: &str = "\n[ringwall: the command's output ends early, because init was ended]\n";

/// An engine's way to start init in one running container.
#[async_trait]
pub trait Execs: Send + Sync {
    /// Starts init with these arguments and further variables, on pipes.
    async fn start_init(
        &self,
        arguments: Vec<String>,
        env: BTreeMap<String, String>,
    ) -> Result<(Box<dyn Exec>, Streams)>;

    /// Whether `error` was a cut connection, and the engine answers again.
    async fn outlasts(&self, error: &anyhow::Error) -> bool;
}

/// A process that [`Execs`] has started.
#[async_trait]
pub trait Exec: Send + Sync {
    /// Its exit code, if the engine knows that it has ended.
    async fn code(&self) -> Option<u8>;

    /// Waits for that code.
    async fn wait(&self) -> Result<u8>;
}

pub struct Resumable {
    execs: Box<dyn Execs>,
    /// This is init's action, which is `enter` or `confine`.
    action: &'static str,
    arguments: Vec<String>,
    env: BTreeMap<String, String>,
    input: Vec<u8>,
    keeper: Option<Keeper>,
    connection: Option<Connection>,
    short_connections: u32,
    /// The frames that have been read have this many bytes, of which `confirmed` are confirmed.
    offset: u64,
    confirmed: u64,
    code: Option<u8>,
    journal: Option<OpenJournal>,
    /// An earlier runner has read these frames.
    replay: BytesMut,
    is_replaying: bool,
}

/// The init that runs the command.
struct Keeper {
    keys: KeeperKeys,
    /// There is none if an earlier runner started this init.
    exec: Option<Box<dyn Exec>>,
    /// The engine has said why it could not start init.
    was_refused: bool,
    /// Init has said something of its own, such as why the command cannot start.
    has_complained: bool,
}

struct Connection {
    streams: Streams,
    opened: Instant,
    is_resumed: bool,
    /// These bytes are not yet a whole frame.
    unread: BytesMut,
}

impl Resumable {
    /// Nothing happens before the first read, so the caller's limits on waiting cover the start too.
    pub fn new(
        execs: impl Execs + 'static,
        action: &'static str,
        Command { arguments, env, input }: Command,
    ) -> Resumable {
        Resumable {
            execs: Box::new(execs),
            action,
            arguments,
            env,
            input,
            keeper: None,
            connection: None,
            short_connections: 0,
            offset: 0,
            confirmed: 0,
            code: None,
            journal: None,
            replay: BytesMut::new(),
            is_replaying: false,
        }
    }

    /// Has each frame written to `journal` before it is confirmed. If an earlier runner has started the
    /// command, its output so far comes from there, and the command is not started again.
    pub fn journaled(mut self, journal: Journal) -> Result<Resumable> {
        let (open, earlier) = journal.open()?;
        if let Some((keys, frames)) = earlier {
            (self.keeper, self.replay) = (Some(Keeper::new(keys, None)), frames);
        }
        Ok(Resumable { journal: Some(open), ..self })
    }

    /// Gives the next output that an earlier runner has read.
    fn replay(&mut self) -> Result<Option<Chunk>> {
        while let Ok(Some((_, size))) = Frame::read(&self.replay) {
            let bytes = self.replay.split_to(size);
            let Ok(Some((frame, _))) = Frame::read(&bytes) else { break };
            let chunk = self.take(frame)?;
            self.offset += size as u64;
            if chunk.is_some() {
                return Ok(chunk);
            }
        }
        Ok(None)
    }

    /// Whether init has said that it is ready. Until then, the command cannot have started.
    fn has_started(&self) -> bool {
        self.offset > 0
    }

    /// Joins the init that runs the command, or starts one if the command has yet to start.
    async fn connect(&mut self) -> Result<Connection> {
        if let Some(Keeper { keys, .. }) = self.keeper.as_ref().filter(|_| self.has_started()) {
            let arguments = vec!["resume".to_owned(), keys.name.clone()];
            let streams = self.execs.start_init(arguments, BTreeMap::new()).await?.1;
            let mut connection = Connection { is_resumed: true, ..Connection::new(streams) };
            connection.send(&[&keys.key[..], &self.offset.to_be_bytes()].concat()).await;
            self.confirmed = self.offset;
            return Ok(connection);
        }
        let keys = KeeperKeys { name: random_id()?, token: random()?, key: random()? };
        let first = [self.action, "--keep-output", &keys.name, "--"].map(str::to_owned);
        let arguments = [&first[..], &self.arguments].concat();
        let (exec, streams) = self.execs.start_init(arguments, self.env.clone()).await?;
        let request = Request { token: keys.token, key: keys.key, input: self.input.clone() };
        self.journal.iter_mut().try_for_each(|journal| journal.begin(&keys))?;
        self.keeper = Some(Keeper::new(keys, Some(exec)));
        let mut connection = Connection::new(streams);
        connection.send(&request.to_bytes()).await;
        Ok(connection)
    }

    /// Reads `connection` up to the next output. It gives none if the connection or the command has
    /// ended.
    async fn read(&mut self, connection: &mut Connection) -> Result<Option<Chunk>> {
        while self.code.is_none() {
            let (chunk, size) = match Frame::read(&connection.unread) {
                Ok(Some((frame, size))) => (self.take(frame)?, size),
                // The engine says on this stream why it could not start a process.
                Err(NotAFrame) if self.has_started() => return Ok(None),
                Err(NotAFrame) => {
                    self.keeper.iter_mut().for_each(|keeper| keeper.was_refused = true);
                    return Ok(Some(Chunk::Stderr(connection.unread.split().freeze())));
                }
                Ok(None) => {
                    match connection.streams.output.next().await {
                        Ok(Some(Chunk::Stdout(bytes))) => {
                            connection.unread.extend_from_slice(&bytes)
                        }
                        Ok(Some(_)) if connection.is_resumed => {}
                        Ok(Some(complaint)) => {
                            self.keeper.iter_mut().for_each(|keeper| keeper.has_complained = true);
                            return Ok(Some(complaint));
                        }
                        Ok(None) | Err(_) => return Ok(None),
                    }
                    continue;
                }
            };
            let frame = &connection.unread[..size];
            self.journal.iter_mut().try_for_each(|journal| journal.append(frame))?;
            connection.unread.advance(size);
            self.offset += size as u64;
            // The frames with no output are the first and the last, and init waits for each.
            if chunk.is_none() || self.offset - self.confirmed >= WINDOW_BYTES as u64 / 4 {
                self.confirmed = self.offset;
                connection.send(&self.offset.to_be_bytes()).await;
            }
            if chunk.is_some() {
                return Ok(chunk);
            }
        }
        Ok(None)
    }

    /// Gives the output in `frame`, or notes the exit code in it.
    fn take(&mut self, frame: Frame) -> Result<Option<Chunk>> {
        let own_token = self.keeper.as_ref().map(|keeper| keeper.keys.token);
        match frame {
            Frame::Stdout(bytes) => return Ok(Some(Chunk::Stdout(Bytes::copy_from_slice(bytes)))),
            Frame::Stderr(bytes) => return Ok(Some(Chunk::Stderr(Bytes::copy_from_slice(bytes)))),
            Frame::Ready if !self.has_started() => {}
            Frame::Succeeded(token) if Some(*token) == own_token => self.code = Some(0),
            Frame::Failed(code) => self.code = Some(code.get()),
            Frame::Ready | Frame::Succeeded(_) => {
                let message = "a program in the sandbox answered in init's place";
                bail!(Failure::no(message).because(Cause::Output))
            }
        }
        Ok(None)
    }

    /// Gives init's own exit code, after a connection has ended early, if init has ended too.
    async fn code_of_init(&mut self) -> Result<Option<u8>> {
        let Some(keeper @ Keeper { exec: Some(exec), .. }) = &self.keeper else { return Ok(None) };
        let code = if keeper.was_refused {
            Some(GIVEN_UP)
        } else if self.has_started() {
            // An engine that has forgotten the exec says nothing about init.
            exec.code().await.filter(|&code| code != GIVEN_UP)
        } else if keeper.has_complained {
            // If init runs on, its complaint was only a warning, and the connection was cut.
            let code = timeout(SOON, exec.wait()).await.ok().transpose()?;
            code.filter(|&code| code != GIVEN_UP)
        } else {
            None
        };
        if code == Some(0) {
            bail!(lost("the end of a command's output was lost"));
        }
        Ok(code)
    }
}

#[async_trait]
impl Process for Resumable {
    async fn output(&mut self) -> Result<Option<Chunk>> {
        let replayed = self.replay()?;
        self.is_replaying = replayed.is_some();
        if self.is_replaying {
            return Ok(replayed);
        }
        while self.code.is_none() {
            let mut connection = match self.connection.take() {
                Some(connection) => connection,
                None => match self.connect().await {
                    Ok(connection) => connection,
                    Err(error) if self.execs.outlasts(&error).await => {
                        Connection::new(Streams::empty())
                    }
                    // The container may just have ended, and init with it.
                    Err(error) => {
                        self.code = Some(self.code_of_init().await?.ok_or(error)?);
                        break;
                    }
                },
            };
            let chunk = self.read(&mut connection).await?;
            if chunk.is_some() || self.code.is_some() {
                // The connection stays open, so that init gets the last confirmation.
                self.connection = Some(connection);
                return Ok(chunk);
            }
            let was_short = connection.opened.elapsed() < SOON;
            drop(connection);
            self.short_connections = if was_short { self.short_connections + 1 } else { 0 };
            if self.short_connections > MAX_SHORT_CONNECTIONS {
                bail!(lost("the engine keeps cutting off a command's output"));
            }
            sleep(PAUSE).await;
            self.code = self.code_of_init().await?;
            if self.code.is_some() && self.has_started() {
                return Ok(Some(Chunk::Stderr(CUT_SHORT.into())));
            }
        }
        Ok(None)
    }

    async fn exit_code(&mut self) -> Result<u8> {
        while self.output().await?.is_some() {}
        self.code.with_context(|| lost("the command has no exit code"))
    }

    fn is_replaying(&self) -> bool {
        self.is_replaying
    }
}

impl Keeper {
    fn new(keys: KeeperKeys, exec: Option<Box<dyn Exec>>) -> Keeper {
        Keeper { keys, exec, was_refused: false, has_complained: false }
    }
}

impl Connection {
    fn new(streams: Streams) -> Connection {
        Connection { streams, opened: Instant::now(), is_resumed: false, unread: BytesMut::new() }
    }

    /// If this fails, the connection has ended, and the next read says so.
    async fn send(&mut self, bytes: &[u8]) {
        if self.streams.input.write_all(bytes).await.is_ok() {
            let _ = self.streams.input.flush().await;
        }
    }
}

fn random() -> Result<[u8; 16]> {
    Ok(generate(&SystemRandom::new()).ok().context("no random numbers")?.expose())
}

fn lost(message: &str) -> Failure {
    Failure::system(message).because(Cause::Engine)
}
