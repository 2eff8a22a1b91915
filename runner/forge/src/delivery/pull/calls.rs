//! How a run calls the forge. The calls block, so they are made on another thread, and the run
//! can still be halted while the forge is slow.

use anyhow::Result;
use ringwall_work::pipeline::{Halts, Job, Progress, ProjectContext, Run, RunLog};

use super::remote_branch::RemoteBranch;
use super::stack::Stack;
use crate::api;
use crate::delivery::ForgeAccess;
use crate::forge::Forge;

/// Calls the forge on behalf of one run.
#[derive(Clone, Copy)]
pub(in crate::delivery) struct ForgeCalls<'a> {
    pub access: &'a ForgeAccess,
    pub log: &'a RunLog,
    pub(super) halts: Halts<'a>,
    job: &'a Job,
}

/// A run as it was when a call began, with its forge. Nothing can be recorded through it.
#[derive(Clone, Copy)]
pub(in crate::delivery) struct RunView<'a> {
    pub context: &'a ProjectContext,
    pub forge: &'a Forge,
    pub job: &'a Job,
    pub progress: &'a Progress,
}

impl<'a> ForgeCalls<'a> {
    pub(in crate::delivery) fn new(access: &'a ForgeAccess, run: &'a Run) -> ForgeCalls<'a> {
        ForgeCalls { access, log: &run.log, halts: run.halts(), job: &run.job }
    }

    /// Makes the calls, and stops waiting for them if the run is halted.
    pub(super) async fn make<T: Send + 'static>(
        self,
        calls: impl FnOnce(RunView) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.halts.unless_halted(self.make_even_if_halted(calls)).await
    }

    /// Makes the calls, and waits for them whatever signal or cancel comes.
    pub(in crate::delivery) async fn make_even_if_halted<T: Send + 'static>(
        self,
        calls: impl FnOnce(RunView) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let access = self.access.clone();
        let job = self.job.clone();
        let progress = self.log.progress();
        api::blocking(move || {
            let forge = access.forge()?;
            calls(RunView { context: &access.context, forge, job: &job, progress: &progress })
        })
        .await
    }
}

impl<'a> RunView<'a> {
    pub(super) fn stack(self) -> Stack<'a> {
        Stack { context: self.context, forge: self.forge, after: &self.job.after }
    }

    pub(super) fn remote_branch(self) -> RemoteBranch<'a> {
        RemoteBranch { context: self.context, forge: self.forge, job: self.job }
    }
}
