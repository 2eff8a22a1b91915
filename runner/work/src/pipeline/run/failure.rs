//! How an error becomes a run's stop, and a stop the command's exit code.

use ringwall_base::error::{self, Exit, Failure};
use ringwall_base::project::Project;
use ringwall_sandbox::{blame_full_disk, check_room};

use super::Halt;
use crate::pipeline::Batch;
use crate::store::{Cause, Stop};

/// Fails if the disk of the clones, or that of the checkout, is full.
pub fn check_disks(project: &Project) -> Result<(), Failure> {
    check_room(project.state().path()).and(check_room(project.root()))
}

/// Says how a run stops that met `error`.
pub(super) fn stop_for(error: anyhow::Error, batch: &Batch) -> Stop {
    let error = match error.downcast() {
        Ok(Halt(stop)) => return stop,
        Err(error) => error,
    };
    let project = &batch.context.project;
    let error = match batch.deliverer.is_forge_error(&error) {
        true => error,
        false => [project.state().path(), project.root()].into_iter().fold(error, blame_full_disk),
    };
    let reason = error::render(&error).trim_start_matches("error: ").to_owned();
    match error::exit_of(&error) {
        Exit::DECIDE => Stop::Parked { reason },
        _ => Stop::Failed { cause: cause_of(&error, batch), reason },
    }
}

/// The clients of the engine and of forges each have a type of error, which tells the cause.
fn cause_of(error: &anyhow::Error, batch: &Batch) -> Cause {
    match error::cause_of(error) {
        Cause::System if batch.sandboxes.launcher.engine().fault_of(error).is_some() => {
            Cause::Engine
        }
        Cause::System if batch.deliverer.is_forge_error(error) => Cause::Forge,
        cause => cause,
    }
}

impl Stop {
    /// Returns the exit code for this stop.
    ///
    /// `ringwall watch` takes up again whatever exits with [`Exit::SYSTEM`]. So that code is given
    /// to no cause that an agent's code could bring about on each try. A full disk may have it,
    /// since `watch` waits for room, and leaves a run that fills the disk again.
    pub fn exit(&self) -> Exit {
        match self {
            Stop::Done => Exit::SUCCESS,
            Stop::Parked { .. } | Stop::Blocked { .. } | Stop::Paused => Exit::DECIDE,
            Stop::Failed {
                cause: Cause::System | Cause::Engine | Cause::Image | Cause::Forge | Cause::Disk,
                ..
            } => Exit::SYSTEM,
            Stop::Failed { .. } | Stop::Interrupted | Stop::Cancelled => Exit::NO,
        }
    }
}
