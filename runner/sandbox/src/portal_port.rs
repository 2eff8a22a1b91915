//! This module reserves the portal's port, which no sandbox may reach even if its policy names it.
//!
//! A portal holds a lock on `portals/PORT` from before it listens until it ends, and a runner looks
//! at that lock each time that it is asked for a `host:` service.

use std::fs::File;
use std::io;
use std::net::Ipv4Addr;
use std::path::PathBuf;

use anyhow::{Context, Result};
use ringwall_base::error::Failure;
use ringwall_base::state;
use tokio::net::{TcpListener, TcpSocket};

const BACKLOG: u32 = 128;

/// Listens on loopback at `port`, or at a free port if that is 0. Hold the returned lock for as
/// long as the portal listens.
pub fn listen(port: u16) -> Result<(TcpListener, File)> {
    let taken = || {
        Failure::usage(format!("cannot listen on port {port}"))
            .hint("leave out --port for a free one")
    };
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(port != 0)?;
    socket.bind((Ipv4Addr::LOCALHOST, port).into()).with_context(taken)?;
    state::make_private_folder(&folder()?)?;
    let lock = File::create(folder()?.join(socket.local_addr()?.port().to_string()))?;
    lock.lock().context("cannot reserve the portal's port")?;
    Ok((socket.listen(BACKLOG).with_context(taken)?, lock))
}

/// Says whether a portal of this user's has `port`. If that cannot be found out, the answer is yes.
pub fn listens_on(port: u16) -> bool {
    match folder().map(|folder| File::open(folder.join(port.to_string()))) {
        Ok(Err(error)) => error.kind() != io::ErrorKind::NotFound,
        Ok(Ok(lock)) => lock.try_lock_shared().is_err(),
        Err(_) => true,
    }
}

fn folder() -> Result<PathBuf> {
    Ok(state::state_home()?.join("portals"))
}
