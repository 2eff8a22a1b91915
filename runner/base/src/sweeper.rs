//! This module leaves slow removals to another process, so that nobody waits for them.
//!
//! Only what is harmless is ever left: containers that have ended, and files in the trash. If the
//! sweeper is killed, a later one does its work.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;

use crate::project::Project;
use crate::{own_program, ui};

/// Each sweeper shares this lock of its project, from before it starts until it ends.
const LOCK: &str = "sweep";

/// These projects have something to be removed. There is no list unless [`enable`] was called.
static DUE: Mutex<Option<BTreeMap<String, Project>>> = Mutex::new(None);

/// Says that this program has the command `sweep ROOT`, and will call [`start`] before it exits.
pub fn enable() {
    DUE.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert_default();
}

/// Notes that `project` has something to be removed. If this returns false, there is no sweeper, and
/// the caller must remove it.
pub fn leave(project: &Project) -> bool {
    let mut due = DUE.lock().unwrap_or_else(PoisonError::into_inner);
    due.as_mut().map(|due| due.insert(project.key().to_owned(), project.clone())).is_some()
}

/// Starts a sweeper for each project that needs one, and does not wait for it.
pub fn start() {
    let due = DUE.lock().unwrap_or_else(PoisonError::into_inner).as_mut().map(std::mem::take);
    for project in due.iter().flat_map(BTreeMap::values) {
        if let Err(error) = start_for(project) {
            ui::warn(format_args!("ended sandboxes stay until `ringwall clean`: {error:#}"));
        }
    }
}

/// Waits until no sweeper of `project` is at work.
pub fn wait(project: &Project) -> Result<()> {
    project.state().lock(LOCK).map(drop)
}

/// Has all that is due removed now, and waits for the sweepers of `project`.
pub fn finish(project: &Project) -> Result<()> {
    start();
    wait(project)
}

fn start_for(project: &Project) -> Result<()> {
    // The state is gone if the project has just been claimed at another place.
    if !project.state().path().exists() {
        return Ok(());
    }
    let lock = File::create(project.state().folder("locks")?.join(LOCK))?;
    lock.lock_shared()?;
    let mut command = own_program::command()?;
    // It holds none of the caller's pipes open, and the terminal's signals do not reach it.
    command.arg("sweep").arg(project.root()).stdin(lock).process_group(0);
    let mut sweeper = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    std::thread::Builder::new().spawn(move || sweeper.wait())?;
    Ok(())
}
