//! Tells a command's own failure from the machine's. The evidence is the kernel's and the engine's,
//! and never the command's exit code or output, which an agent chooses.

use std::time::Duration;

use anyhow::{Result, bail};
use ringwall_base::error::{Cause, Exit, Failure};
use tokio::time::timeout;

use crate::engine::{Command, Instance, Kill};

pub(crate) const COUNTS_SCRIPT: &str = include_str!("limit_counts.sh");

/// The script prints a dozen short lines.
const MAX_COUNTS_BYTES: u64 = 64 << 10;

/// This is longer than init waits for a proxy that is being started again.
const COUNTS_DEADLINE: Duration = Duration::from_secs(60);

/// How long a busy engine may take to notice that a container has ended.
const NOTICE_DEADLINE: Duration = Duration::from_secs(15);

/// The engine and init need threads to start one more command, and more of them on a busy machine. This
/// is no more than the least `pids`, so that a sandbox that has ended never counts as full.
const THREADS_TO_ENTER: u64 = 16;

/// The limits that the kernel has had to enforce.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct LimitsMet {
    memory: bool,
    processes: bool,
}

/// Looks for a fault of the machine in one sandbox, which has these limits.
pub(crate) struct Examination<'a> {
    pub(crate) instance: &'a dyn Instance,
    pub(crate) memory: u64,
    pub(crate) pids: u64,
}

impl Examination<'_> {
    /// Asks the sandbox's kernel counters, or else the engine. It fails if the sandbox has ended.
    pub(crate) async fn limits_met(&self) -> Result<LimitsMet> {
        let mut has_no_figure = false;
        // The count and the engine's figure are of different moments, so both are asked for twice.
        for _ in 0..2 {
            let counted = timeout(COUNTS_DEADLINE, self.count_limits()).await;
            if let Ok(Ok(met)) = counted {
                return Ok(met);
            }
            let processes = self.instance.process_count().await?;
            if processes + THREADS_TO_ENTER > self.pids {
                return Ok(LimitsMet { processes: true, ..LimitsMet::default() });
            }
            if counted.is_err() {
                return self.ask_engine().await;
            }
            has_no_figure = processes == 0;
        }
        // On some kernels the engine counts no process in any container. A sandbox that lives, has
        // memory and still starts no command is then taken to be full.
        let met = self.ask_engine().await?;
        Ok(LimitsMet { processes: has_no_figure && !met.memory, ..met })
    }

    /// Fails if a part of the sandbox was killed, or if it has `met` a limit.
    pub(crate) async fn judge(&self, met: LimitsMet) -> Result<()> {
        if let Some(code) = self.instance.proxy_exit() {
            bail!(killed("the sandbox's proxy", code));
        }
        // A copy that ends by itself may have been ended by the work, so only a kill counts.
        match self.instance.killed_copy().await? {
            Some(Kill::OutOfMemory) => bail!(self.out_of_memory("a copy of a service")),
            Some(Kill::FromOutside) => bail!(killed("a copy of a service", Exit::KILLED.0)),
            None => {}
        }
        if met.memory {
            bail!(self.out_of_memory("the sandbox"));
        }
        if met.processes {
            let limit = self.pids;
            let message = format!("the sandbox reached its limit of {limit} processes and threads");
            bail!(
                Failure::no(message).because(Cause::Processes).hint("raise `pids` under [sandbox]")
            );
        }
        Ok(())
    }

    /// Says why the agent's init ended with `code`, which nobody here asked it to.
    pub(crate) async fn early_end(&self, code: u8) -> Result<Failure> {
        Ok(match self.instance.ran_out_of_memory().await? {
            true => self.out_of_memory("the sandbox"),
            false => killed("the sandbox", code),
        })
    }

    fn out_of_memory(&self, what: &str) -> Failure {
        let limit = self.memory >> 20;
        Failure::no(format!("{what} ran out of memory, of which it may use {limit} MiB"))
            .because(Cause::Memory)
            .hint("raise `memory` under [sandbox]")
    }

    /// An answer also shows that the sandbox lives, and that its proxy is up.
    async fn count_limits(&self) -> Result<LimitsMet> {
        let mut script = self.instance.run(Command::new(["/bin/sh", "-c", COUNTS_SCRIPT])).await?;
        Ok(LimitsMet::read(&script.finish(MAX_COUNTS_BYTES).await?.text()?))
    }

    /// This is for a sandbox that runs no further command: it has ended, or it lacks memory.
    async fn ask_engine(&self) -> Result<LimitsMet> {
        if let Ok(code) = timeout(NOTICE_DEADLINE, self.instance.init().wait()).await {
            bail!(self.early_end(code?).await?);
        }
        // Older engines tell of a lack of memory only once the container has ended.
        self.instance.signal("SIGKILL").await?;
        self.instance.init().wait().await?;
        Ok(LimitsMet { memory: self.instance.ran_out_of_memory().await?, ..LimitsMet::default() })
    }
}

pub fn killed(what: &str, code: u8) -> Failure {
    Failure::system(format!("{what} was ended from outside, with code {code}"))
        .because(Cause::Killed)
}

pub fn failed_proof(said: &str) -> Failure {
    Failure::no(format!("the sandbox did not pass its proof:\n{said}")).because(Cause::Proof)
}

/// Whether a signal ended one of Ringwall's own programs. Each exits 0 when it is asked to stop,
/// and has codes up to 125 for its own failures.
pub fn is_from_outside(code: u8) -> bool {
    code == 0 || code > Exit::by_signal(0).0
}

impl LimitsMet {
    fn read(counts: &str) -> LimitsMet {
        let is_counted = |name: &str| {
            counts.lines().filter_map(|line| line.strip_prefix(name)).any(|count| count != "0")
        };
        LimitsMet { memory: is_counted("memory oom_kill "), processes: is_counted("pids max ") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_kill_for_memory_or_a_refused_process_counts() {
        let reclaimed =
            "memory max 812\nmemory oom_kill_disable 1\nmemory oom_kill 0\npids max 0\n";
        assert_eq!(LimitsMet::read(reclaimed), LimitsMet::default());
        let met = LimitsMet::read("memory oom_kill 10\npids max 3\n");
        assert_eq!(met, LimitsMet { memory: true, processes: true });
    }
}
