//! This module catches the signals that ask a command to stop.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::exit::Exit;

static ARE_CAUGHT: AtomicBool = AtomicBool::new(false);

/// Once this value is made, SIGHUP, SIGINT and SIGTERM no longer end the process. They wait here to
/// be read.
pub struct Interrupts {
    hangup: Signal,
    interrupt: Signal,
    terminate: Signal,
}

#[derive(Clone, Copy, Debug)]
pub struct Interrupt {
    /// This is the signal's name, such as `SIGINT`.
    pub name: &'static str,
    pub exit: Exit,
}

impl Interrupts {
    pub fn catch() -> Result<Interrupts> {
        ARE_CAUGHT.store(true, Ordering::Relaxed);
        Ok(Interrupts {
            hangup: signal(SignalKind::hangup())?,
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
        })
    }

    /// Hears of the signals from now on, if they no longer end the process by themselves.
    pub fn if_caught() -> Result<Option<Interrupts>> {
        ARE_CAUGHT.load(Ordering::Relaxed).then(Interrupts::catch).transpose()
    }

    pub async fn next(&mut self) -> Interrupt {
        let (name, kind) = tokio::select! {
            _ = self.hangup.recv() => ("SIGHUP", SignalKind::hangup()),
            _ = self.interrupt.recv() => ("SIGINT", SignalKind::interrupt()),
            _ = self.terminate.recv() => ("SIGTERM", SignalKind::terminate()),
        };
        Interrupt { name, exit: Exit::by_signal(kind.as_raw_value() as u8) }
    }
}
