//! Runs a command for the runner, and keeps its output until the runner has confirmed it.
//!
//! [`ringwall_protocol::resumable`] has the format. The first connection is init's own standard input
//! and output. If that is cut, init listens on a socket, to which `ringwall-init resume` joins a new
//! one. The keeper is as confined as the command. The agent can take that socket over, and so spoil
//! its own output, but it cannot claim a success without the token that only the keeper has.

mod connection;
mod job;

use std::io::{self, ErrorKind, Read};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, thread};

use anyhow::Context;
use ringwall_protocol::resumable::{Frame, Request, ResumeKey};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use self::connection::{Connection, Kept};
use self::job::KeptCommand;
use crate::{command, render};

/// A container has this folder to itself, and tools that tidy /tmp leave it alone.
const SOCKET_FOLDER: &str = "/dev/shm";

/// Nothing wakes the keeper when a runner knocks, so it looks this often.
const KNOCK_POLL: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

/// Runs `command` to its end, and gives its exit code once the runner has all of its output.
pub(crate) fn run(name: &str, mut command: Command) -> anyhow::Result<u8> {
    let request = Request::read(io::stdin()).context("cannot read the runner's request")?;
    let socket = &Socket { path: socket_path(name), key: request.key };
    let mut runner = Runner::Connected(Connection::first()?);
    let mut kept = Kept::default();
    kept.push(Frame::Ready);
    runner.deliver(socket, &mut kept)?;
    let code = match KeptCommand::start(&mut command, request.input) {
        Ok(job) => attend(job, &mut runner, socket, &mut kept)?,
        Err(error) => {
            let (code, message) = command::why_not_started(&command, &error);
            kept.push(Frame::Stderr(render::as_note(&message).as_bytes()));
            code
        }
    };
    kept.push(code.try_into().map_or(Frame::Succeeded(&request.token), Frame::Failed));
    runner.deliver(socket, &mut kept)?;
    Ok(code)
}

/// Passes the job's output on until there is no more, and gives its exit code.
fn attend(
    mut job: KeptCommand,
    runner: &mut Runner,
    socket: &Socket,
    kept: &mut Kept,
) -> anyhow::Result<u8> {
    loop {
        if let Some(code) = job.advance(kept)? {
            return Ok(code);
        }
        runner.exchange(socket, kept)?;
        runner.wait(kept, job.awaited(kept), job.patience())?;
    }
}

/// Joins standard input and output to the keeper called `name`, until either side ends.
pub(crate) fn resume(name: &str) -> anyhow::Result<u8> {
    let keeper = UnixStream::connect(socket_path(name)).or_else(|error| {
        // The keeper may still believe in a connection that has died in silence.
        fs::File::create_new(knock_path(&socket_path(name))).and(Err(error))
    });
    let keeper = keeper.context("no output waits under that name")?;
    let to_keeper = keeper.try_clone()?;
    thread::spawn(move || {
        // However this ends, the keeper must learn that the connection is over.
        let _ = io::copy(&mut io::stdin(), &mut &to_keeper);
        to_keeper.shutdown(std::net::Shutdown::Both)
    });
    // Rust's own stdout would hold back whatever follows the last line end.
    let mut stdout = fs::File::from(io::stdout().as_fd().try_clone_to_owned()?);
    // Given the socket itself, `copy` would splice, and that locks the pipe while it waits.
    io::copy(&mut &keeper as &mut dyn Read, &mut stdout)?;
    Ok(0)
}

/// After a cut the keeper listens here, for a connection that has the key.
struct Socket {
    path: PathBuf,
    key: ResumeKey,
}

/// Says whether the keeper has a connection to the runner, or waits for a new one.
enum Runner {
    Connected(Connection),
    /// The socket exists only in this state, so the proof's check of sockets never meets it otherwise.
    Awaited(UnixListener),
}

impl Runner {
    /// Returns when the runner has confirmed all that is kept.
    fn deliver(&mut self, socket: &Socket, kept: &mut Kept) -> anyhow::Result<()> {
        while !kept.is_empty() {
            self.wait(kept, Vec::new(), KNOCK_POLL)?;
            self.exchange(socket, kept)?;
        }
        Ok(())
    }

    /// Does all that is possible without waiting.
    fn exchange(&mut self, socket: &Socket, kept: &mut Kept) -> anyhow::Result<()> {
        match self {
            Runner::Connected(connection) => {
                let has_knocked = fs::remove_file(knock_path(&socket.path)).is_ok();
                if has_knocked || connection.exchange(kept).is_err() {
                    // Whatever the agent has left at this path must not end the keeper.
                    let _ = fs::remove_file(&socket.path);
                    let listener = UnixListener::bind(&socket.path)?;
                    listener.set_nonblocking(true)?;
                    *self = Runner::Awaited(listener);
                }
            }
            Runner::Awaited(listener) => match listener.accept() {
                Ok((stream, _)) => {
                    // The agent may have removed it already.
                    let _ = fs::remove_file(&socket.path);
                    let _ = fs::remove_file(knock_path(&socket.path));
                    *self = Runner::Connected(Connection::later(&stream, socket.key)?);
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return Err(error.into()),
            },
        }
        Ok(())
    }

    /// Sleeps until the runner or one of `others` is ready, or `patience` has passed.
    fn wait<'a>(
        &'a self,
        kept: &Kept,
        mut others: Vec<PollFd<'a>>,
        patience: Timespec,
    ) -> io::Result<()> {
        match self {
            Runner::Connected(connection) => others.extend(connection.awaited(kept)),
            Runner::Awaited(listener) => others.push(PollFd::new(listener, PollFlags::IN)),
        }
        rustix::io::retry_on_intr(|| poll(&mut others, Some(&patience)))?;
        Ok(())
    }
}

fn socket_path(name: &str) -> PathBuf {
    Path::new(SOCKET_FOLDER).join(format!(".ringwall-output-{name}"))
}

/// A file at this path asks the keeper to give up its connection, and to listen for another.
fn knock_path(socket: &Path) -> PathBuf {
    socket.with_extension("knock")
}
