//! Tells a command's own failure from the machine's. The evidence is the kernel's and the engine's,
//! and never the command's exit code or output, which an agent chooses.

use std::time::Duration;

use anyhow::{Result, bail};
use ringwall_base::error::{Cause, Exit, Failure};
use tokio::time::timeout;

use super::describe::words;
use super::{Sandbox, check_room, labels};
use crate::engine::{ContainerId, Stdio};

const COUNTS_SCRIPT: &str = include_str!("limit_counts.sh");

/// The script prints a dozen short lines.
const MAX_COUNTS_BYTES: usize = 64 << 10;

/// Longer than init waits for a proxy that is being started again.
const COUNTS_DEADLINE: Duration = Duration::from_secs(60);

/// How long a busy engine may take to notice that a container has ended.
const NOTICE_DEADLINE: Duration = Duration::from_secs(15);

/// The engine and init need a few threads to start one more command.
const THREADS_TO_ENTER: u64 = 12;

/// The limits that the kernel has had to enforce.
#[derive(Debug, Default, PartialEq)]
struct LimitsMet {
    memory: bool,
    processes: bool,
}

impl Sandbox {
    /// To be called after a command has failed. If the machine is to blame, this fails with the
    /// cause. The sandbox may be of no more use afterwards.
    pub async fn check_machine(&self) -> Result<()> {
        check_room(self.folder.path())?;
        let counted = timeout(COUNTS_DEADLINE, self.count_limits()).await;
        let met = match counted {
            Ok(Ok(met)) => Ok(met),
            _ => self.ask_engine().await,
        };
        // The supervisor kills the agent when another part ends, so its word comes first.
        self.check_supervisor()?;
        let met = met?;
        if let Some(code) = self.proxy_exit() {
            bail!(killed("the sandbox's proxy", code));
        }
        self.check_copies().await?;
        if met.memory {
            bail!(self.out_of_memory("the sandbox"));
        }
        if met.processes {
            let limit = self.policy().policy().sandbox.pids;
            let message = format!("the sandbox reached its limit of {limit} processes and threads");
            bail!(
                Failure::no(message).because(Cause::Processes).hint("raise `pids` under [sandbox]")
            );
        }
        Ok(())
    }

    /// Why the agent's container ended with `code`, which nobody here asked it to.
    pub(super) async fn early_end(&self, code: u8) -> Result<Failure> {
        self.end_of(&self.agent, "the sandbox", code).await
    }

    fn out_of_memory(&self, what: &str) -> Failure {
        let limit = self.policy().policy().sandbox.memory >> 20;
        Failure::no(format!("{what} ran out of memory, of which it may use {limit} MiB"))
            .because(Cause::Memory)
            .hint("raise `memory` under [sandbox]")
    }

    /// An answer also shows that the sandbox lives, and that its proxy is up.
    async fn count_limits(&self) -> Result<LimitsMet> {
        let command = words(&["/bin/sh", "-c", COUNTS_SCRIPT]);
        let (process, streams) = self.enter(&command, Default::default(), Stdio::Logged).await?;
        let (counts, _) = streams.output.collect(MAX_COUNTS_BYTES).await?;
        match self.engine.wait_exec(&process).await? {
            0 => Ok(LimitsMet::read(&String::from_utf8_lossy(&counts))),
            code => bail!("the script exited with {code}"),
        }
    }

    /// For a sandbox that runs no further command: it has ended, or it is at one of its limits.
    async fn ask_engine(&self) -> Result<LimitsMet> {
        let (engine, agent) = (&self.engine, &self.agent);
        let limit = self.policy().policy().sandbox.pids;
        if engine.process_count(agent).await? + THREADS_TO_ENTER > limit {
            return Ok(LimitsMet { processes: true, ..LimitsMet::default() });
        }
        if let Ok(code) = timeout(NOTICE_DEADLINE, engine.wait(agent)).await {
            bail!(self.early_end(code?).await?);
        }
        // Older engines tell of a lack of memory only once the container has ended.
        engine.signal(agent, "SIGKILL").await?;
        engine.wait(agent).await?;
        Ok(LimitsMet { memory: engine.ran_out_of_memory(agent).await?, ..LimitsMet::default() })
    }

    /// A copy that ends by itself may have been ended by the work, so only a kill counts.
    async fn check_copies(&self) -> Result<()> {
        let copies = [(labels::SANDBOX, self.folder.id()), (labels::PART, "copy")];
        for copy in self.engine.containers(&copies).await?.iter().filter(|copy| !copy.running) {
            let code = self.engine.wait(&copy.id).await?;
            if Exit(code) == Exit::KILLED {
                bail!(self.end_of(&copy.id, "a copy of a service", code).await?);
            }
        }
        Ok(())
    }

    async fn end_of(&self, container: &ContainerId, what: &str, code: u8) -> Result<Failure> {
        let lacked_memory = self.engine.ran_out_of_memory(container).await?;
        Ok(if lacked_memory { self.out_of_memory(what) } else { killed(what, code) })
    }
}

pub(super) fn killed(what: &str, code: u8) -> Failure {
    Failure::system(format!("{what} was ended from outside, with code {code}"))
        .because(Cause::Killed)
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
