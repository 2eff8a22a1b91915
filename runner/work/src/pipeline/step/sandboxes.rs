//! The sandboxes of one step. The start and the end of each are recorded in the run's log.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::PoisonError;

use anyhow::{Result, bail};
use ringwall_base::error::{Cause, Failure};
use ringwall_base::excerpt::Tail;
use ringwall_base::state::SandboxFolder;
use ringwall_base::ui;
use ringwall_base::user::User;
use ringwall_sandbox::engine::{Access, Journal};
use ringwall_sandbox::{Plan, Sandbox, await_end};

use super::{EgressTally, MAX_OUTPUT_BYTES, RunningStep, services};
use crate::harness::{Agent, Launch, Usage};
use crate::home::HomeFiles;
use crate::on_branch::BRANCH_LABEL;
use crate::pipeline::batch::BatchSpending;
use crate::pipeline::stages::writes;
use crate::pipeline::{BatchSandboxes, Halts, ProjectContext};
use crate::setup::{self, Notice, Readied, SetupClone};
use crate::store::Event;
use crate::workspace::{self, Workspace};

/// Starts and ends the sandboxes that work on one step's clone.
#[derive(Clone, Copy)]
pub(super) struct StepSandboxes<'a> {
    pub(super) context: &'a ProjectContext,
    pub(super) batch: &'a BatchSandboxes,
    pub(super) step: &'a RunningStep<'a>,
    pub(super) halts: Halts<'a>,
    pub(super) spending: &'a BatchSpending,
    pub(super) workspace: &'a Workspace,
}

/// A running sandbox, with the exclusive services that it has to itself.
pub(super) struct StepSandbox {
    pub(super) sandbox: Sandbox,
    _service_locks: Vec<File>,
}

/// What came of the project's setup in one clone.
#[derive(Clone, Default)]
pub(super) struct StepSetup {
    pub(super) readied: Readied,
    /// The end of what the command printed.
    pub(super) output: String,
}

#[derive(Debug, thiserror::Error)]
#[error("setup has failed already")]
struct FailedAlready;

impl StepSandboxes<'_> {
    pub(super) fn plan(self, access: Access, home: PathBuf) -> Plan {
        let RunningStep { job, start, .. } = self.step;
        let subject = &job.subject;
        let mut plan = self.batch.plan(&start.stage.role, self.workspace, access, home);
        plan.labels.insert(BRANCH_LABEL.to_owned(), subject.branch.to_string());
        plan.env.insert("RINGWALL_ROUND".to_owned(), start.round.to_string());
        plan.env.extend(subject.unit.iter().map(|id| ("RINGWALL_UNIT".to_owned(), id.path())));
        plan.env.extend(subject.variant.clone().map(|name| ("RINGWALL_VARIANT".to_owned(), name)));
        plan
    }

    /// Makes the plan's home for `agent` unless it exists, and says whether it is new.
    pub(super) fn make_home(self, plan: &Plan, agent: &Agent) -> Result<bool> {
        make_home(&plan.home, &agent.unattended(None), self.batch.launcher.user())
    }

    /// Copies the user's `[home] files` into an author's home. No reviewer or gate may get them.
    pub(super) fn give_home_files(self, plan: &Plan, agent: &Agent) -> Result<()> {
        let of_role: Vec<_> =
            agent.unattended(None).home_files.iter().map(|(path, _)| *path).collect();
        let files = HomeFiles::of_user(self.context.project.root(), plan.accepted.policy())?;
        files.give_to_author(plan, &of_role)
    }

    /// Readies the clone and the plan's home with the project's setup. `is_new` says that no sandbox
    /// has had the clone.
    pub(super) async fn set_up(
        self,
        plan: &Plan,
        is_new: bool,
        is_new_home: bool,
    ) -> Result<StepSetup> {
        if plan.accepted.policy().setup.is_none() {
            return Ok(StepSetup::default());
        }
        let RunningStep { log, start, failed_setup, .. } = self.step;
        let launcher = &self.batch.launcher;
        let upstream = &self.context.upstream;
        let clone = SetupClone {
            workspace: self.workspace,
            repository: &self.context.repository,
            readers: &self.batch.readers(),
            default: Some((&upstream.default_branch, &upstream.tip()?)),
            template: &self.batch.template,
            owner: &log.id().to_string(),
            is_new,
            is_new_home,
            is_for_work: writes(&start.stage),
        };
        let mut output = Tail::new(MAX_OUTPUT_BYTES);
        let mut own = Vec::new();
        let tell = |notice: Notice| {
            let step = start.step;
            match notice {
                Notice::Waiting => {}
                Notice::Starting if failed_setup.get().is_some() => bail!(FailedAlready),
                Notice::Starting => output = Tail::new(MAX_OUTPUT_BYTES),
                Notice::Started(id) => {
                    own.push(id.to_owned());
                    log.record(Event::SandboxStarted {
                        step,
                        sandbox: id.to_owned(),
                        setup: true,
                    })?;
                }
                Notice::Output(bytes) => output.push(bytes),
                Notice::Reused(id) if self.step.logged()?.reused_setups.contains(id) => {}
                Notice::Reused(id) => {
                    log.record(Event::SetupReused { step, sandbox: id.into() })?
                }
            }
            Ok(())
        };
        let readied =
            self.halts.unless_halted(setup::ready(launcher, plan, Some(clone), tell)).await;
        if readied.is_err() {
            workspace::sweep(launcher.engine(), launcher.project()).await?;
        }
        self.record_ends(&own).await?;
        let setup = match (readied, failed_setup.get()) {
            (Err(error), Some(failed)) if error.is::<FailedAlready>() => failed.clone(),
            (readied, _) => StepSetup { readied: readied?, output: output.text() },
        };
        if setup.readied.code != 0 && !clone.is_for_work {
            failed_setup.get_or_init(|| setup.clone());
        }
        Ok(setup)
    }

    /// Looks for a sandbox in which an earlier runner has left the step's agent at work, and says
    /// whether there is one. The next [`StepSandboxes::start`] then takes it over.
    pub(super) async fn find_orphan(self) -> Result<bool> {
        let (logged, project) = (self.step.logged()?, &self.context.project);
        let last = logged.sandboxes.last().filter(|egress| egress.audit_head.is_none());
        let folder = last.and_then(|egress| project.state().existing_sandbox(&egress.sandbox));
        // A launch that is in the log has been paid for, whatever its sandbox still does.
        let is_unpaid = |folder: &_| Journal::number_in(folder) == Some(logged.launches + 1);
        let Some(folder) = folder.filter(is_unpaid) else { return Ok(false) };
        let running = self.batch.launcher.engine().running(project).await?;
        let is_found = running.iter().any(|found| found.id == folder.id());
        *self.step.orphan.lock().unwrap_or_else(PoisonError::into_inner) =
            is_found.then_some(folder);
        Ok(is_found)
    }

    /// Starts a proven sandbox. Give it to [`StepSandboxes::stop`] whatever happens.
    pub(super) async fn start(self, plan: &Plan) -> Result<StepSandbox> {
        let RunningStep { log, start, .. } = self.step;
        let locks = services::lock_all(self.context, &start.stage.role, log, self.halts).await?;
        if let Some(folder) = self.step.take_orphan() {
            let Some(sandbox) = self.batch.launcher.adopt(plan.clone(), &folder).await? else {
                self.close_logs().await?;
                let message = "the sandbox that an earlier runner left has ended";
                bail!(Failure::system(message).because(Cause::Killed));
            };
            ui::note(format_args!("Adopted the sandbox {}, whose step went on.", folder.id()));
            return Ok(StepSandbox { sandbox, _service_locks: locks });
        }
        let (sandbox, _) = self.batch.launcher.hold(plan.clone()).await?;
        let id = sandbox.folder().id().to_owned();
        let started = Event::SandboxStarted { step: start.step, sandbox: id, setup: false };
        if let Err(error) = log.record(started) {
            return sandbox.stop().await.and(Err(error));
        }
        Ok(StepSandbox { sandbox, _service_locks: locks })
    }

    /// Ends every process in the sandbox, and records what its proxy saw.
    pub(super) async fn stop(self, running: StepSandbox) -> Result<()> {
        let folder = running.sandbox.folder().clone();
        let stopped = running.sandbox.stop().await;
        if stopped.is_ok() || folder.loss()?.is_some() {
            self.record_end(&folder)?;
        }
        stopped.map(drop)
    }

    /// Fails with the cause, if the machine is to blame for a command that has just failed.
    pub(super) async fn check_machine(self, sandbox: &Sandbox) -> Result<()> {
        self.halts.unless_halted(sandbox.check_machine()).await
    }

    /// Records the end of each sandbox whose runner was killed.
    pub(super) async fn close_logs(self) -> Result<()> {
        let mut open = self.step.logged()?.sandboxes;
        open.retain(|egress| egress.audit_head.is_none());
        self.record_ends(&Vec::from_iter(open.into_iter().map(|egress| egress.sandbox))).await
    }

    async fn record_ends(self, sandboxes: &[String]) -> Result<()> {
        let project = &self.context.project;
        for folder in sandboxes.iter().filter_map(|id| project.state().existing_sandbox(id)) {
            await_end(self.batch.launcher.engine(), project, &folder).await?;
            self.record_end(&folder)?;
        }
        Ok(())
    }

    fn record_end(self, folder: &SandboxFolder) -> Result<()> {
        let egress = EgressTally::of(folder).read()?;
        let _in_turn = self.step.ending.lock().unwrap_or_else(PoisonError::into_inner);
        let logged = self.step.logged()?;
        // The clone may lack some of the commits that the agent's answer speaks of.
        if let Some(reason) = folder.loss()?
            && logged.outcome.is_some()
            && writes(&self.step.start.stage)
        {
            self.step.refuse(format!("its sandbox was lost before its work was back: {reason}"))?;
        }
        let others = logged.sandboxes.iter().filter(|other| other.sandbox != egress.sandbox);
        let spent = others.chain([&egress]).flat_map(|egress| &egress.spent);
        let measured =
            spent.fold(Usage::default(), |sum, spent| sum + Usage::default().measured_as(spent));
        let unpaid = measured.beyond(logged.usage);
        self.spending.add(unpaid.cost.unwrap_or(0.0));
        self.step.log.record(Event::SandboxEnded { step: self.step.start.step, egress, unpaid })
    }
}

/// Makes a home with a harness's settings, and says whether it is new. A home that an agent has had
/// may hold links, so nothing is written there.
pub(in crate::pipeline) fn make_home(home: &Path, launch: &Launch, user: User) -> Result<bool> {
    if home.exists() {
        return Ok(false);
    }
    let new = tempfile::tempdir_in(home.parent().unwrap_or(home))?;
    for (path, text) in &launch.home_files {
        let file = new.path().join(path);
        fs::create_dir_all(file.parent().unwrap_or(new.path()))?;
        fs::write(&file, text)?;
        let mut made = file.ancestors().take_while(|path| *path != new.path());
        made.try_for_each(|path| user.own(path))?;
    }
    user.own(new.path())?;
    fs::rename(new.keep(), home)?;
    Ok(true)
}
