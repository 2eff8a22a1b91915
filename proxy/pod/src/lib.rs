//! The first processes of Ringwall's own three containers in a Kubernetes pod.
//!
//! A pod's containers all share one network namespace. [`wall`] takes the link out of it, and so makes
//! it the cell: whatever starts there later, be it an exec or a debug container, has no link either.
//! [`ringwall_protocol::pod`] has the orders that they all follow.

mod guard;
mod link;
mod proxy;

use std::fs::{self, File};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::{env, thread};

use anyhow::{Context, Result, anyhow, ensure};
use ringwall_confine::become_user;
use ringwall_confine::netlink::Netlink;
use ringwall_protocol::pod::{self, Orders, Standing, order};
use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space};
use signal_hook::consts::SIGTERM;

use self::guard::Surroundings;
use self::link::LinkSettings;

/// Only the wall's container has this folder.
const WALL_SOCKET: &str = "/run/wall/wall.sock";

/// Puts init where the agent will mount it, and waits while the runner sends the rest.
pub fn load() -> Result<()> {
    signal_hook::flag::register_conditional_shutdown(SIGTERM, 1, Arc::new(AtomicBool::new(true)))?;
    fs::copy(env::current_exe()?.with_file_name("ringwall-init"), in_top(pod::INIT))?;
    let mut orders = Orders::at(in_top(pod::ORDERS));
    while !orders.has(order::LOADED) {
        ensure!(orders.standing() != Standing::Over, "no runner came to send the files");
        thread::sleep(pod::POLL);
    }
    Ok(())
}

/// Keeps a container open in which the runner reaches the files and the proxy. It takes no notice of
/// `SIGTERM`, so that an evicted pod's work can still be fetched during its grace period.
pub fn keep() {
    let mut orders = Orders::at(in_top(pod::ORDERS));
    while orders.standing() != Standing::Over {
        thread::sleep(pod::POLL);
    }
}

/// Moves the pod's link to a new namespace, starts the wall in the old one, gives up all privilege,
/// and looks after the proxy. Gives the container's exit code. No other thread may be running.
pub fn wall() -> Result<u8> {
    let found = Surroundings::find()?;
    let link = found.link_to_take().context("this pod's link was left alone")?;
    let (cell, in_cell) = (File::open("/proc/self/ns/net")?, Netlink::route()?);
    let settings = LinkSettings::read(&in_cell, link)?;
    leave_namespace().context("cannot make a network namespace (the wall needs SYS_ADMIN)")?;
    settings.bring_here(&in_cell).context("cannot take the pod's link")?;
    drop(in_cell);
    let wall = start_wall(cell)?;
    become_user(pod::USER, pod::USER)?;
    proxy::look_after(wall, &found.node_addresses)
}

#[expect(unsafe_code, reason = "rustix has no safe form of this call")]
fn leave_namespace() -> rustix::io::Result<()> {
    // SAFETY: this flag leaves the table of descriptors shared.
    unsafe { rustix::thread::unshare_unsafe(UnshareFlags::NEWNET) }
}

/// A namespace is joined by one thread, so this process itself stays outside.
fn start_wall(cell: File) -> Result<Child> {
    let started = thread::spawn(move || {
        move_into_link_name_space(cell.as_fd(), Some(LinkNameSpaceType::Network))?;
        Command::new(env::current_exe()?).args(["wall", "--socket", WALL_SOCKET]).spawn()
    });
    started
        .join()
        .map_err(|_| anyhow!("the wall's start panicked"))?
        .context("cannot start the wall")
}

fn in_top(name: &str) -> PathBuf {
    Path::new(pod::TOP).join(name)
}
