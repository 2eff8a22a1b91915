//! Runs a command for the runner, and keeps its output until the runner has confirmed it.
//!
//! [`ringwall_protocol::resumable`] has the format. The first connection is init's own standard input
//! and output. If that is cut, init listens on a socket, to which `ringwall-init resume` joins a new
//! one. The keeper is as confined as the command. The agent can reach that socket, but could only
//! spoil its own output there: the runner takes the exit code from the engine.

mod connection;
mod job;

use std::io::{self, ErrorKind, Read};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, thread};

use anyhow::Context;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use self::connection::{Connection, Kept};
use self::job::Job;
use crate::command;

/// A container has this folder to itself, and tools that tidy /tmp leave it alone.
const SOCKET_FOLDER: &str = "/dev/shm";

/// Runs `command` to its end, and gives its exit code once the runner has all of its output.
pub(crate) fn run(name: &str, mut command: Command) -> anyhow::Result<u8> {
    let mut runner = Runner::Connected(Connection::new(io::stdin(), io::stdout())?);
    let mut kept = Kept::default();
    let input = loop {
        runner.wait(&kept, Vec::new(), None)?;
        if let Some(input) = runner.exchange(name, &mut kept)? {
            break input;
        }
    };
    let mut job = match Job::start(&mut command, input) {
        Ok(job) => job,
        Err(error) => return Ok(command::not_started(&command, &error)),
    };
    loop {
        let code = job.advance(&mut kept)?;
        runner.exchange(name, &mut kept)?;
        match code {
            Some(code) if kept.is_empty() => return Ok(code),
            _ => runner.wait(&kept, job.awaited(&kept), job.patience())?,
        }
    }
}

/// Joins standard input and output to the keeper called `name`, until either side ends.
pub(crate) fn resume(name: &str) -> anyhow::Result<u8> {
    let keeper =
        UnixStream::connect(socket_path(name)).context("no output waits under that name")?;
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

/// Says whether the keeper has a connection to the runner, or waits for a new one.
enum Runner {
    Connected(Connection),
    /// The socket exists only in this state, so the proof's check of sockets never meets it otherwise.
    Awaited(UnixListener),
}

impl Runner {
    /// Does all that is possible without waiting. Gives the command's input if a greeting has come.
    fn exchange(&mut self, name: &str, kept: &mut Kept) -> anyhow::Result<Option<Vec<u8>>> {
        match self {
            Runner::Connected(connection) => match connection.exchange(kept) {
                Ok(input) => return Ok(input),
                Err(_) => {
                    let listener = UnixListener::bind(socket_path(name))?;
                    listener.set_nonblocking(true)?;
                    *self = Runner::Awaited(listener);
                }
            },
            Runner::Awaited(listener) => match listener.accept() {
                Ok((stream, _)) => {
                    fs::remove_file(socket_path(name))?;
                    *self = Runner::Connected(Connection::new(&stream, &stream)?);
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return Err(error.into()),
            },
        }
        Ok(None)
    }

    /// Sleeps until the runner or one of `others` is ready, or `patience` has passed.
    fn wait<'a>(
        &'a self,
        kept: &Kept,
        mut others: Vec<PollFd<'a>>,
        patience: Option<Timespec>,
    ) -> io::Result<()> {
        match self {
            Runner::Connected(connection) => others.extend(connection.awaited(kept)),
            Runner::Awaited(listener) => others.push(PollFd::new(listener, PollFlags::IN)),
        }
        rustix::io::retry_on_intr(|| poll(&mut others, patience.as_ref()))?;
        Ok(())
    }
}

fn socket_path(name: &str) -> PathBuf {
    Path::new(SOCKET_FOLDER).join(format!(".ringwall-output-{name}"))
}
