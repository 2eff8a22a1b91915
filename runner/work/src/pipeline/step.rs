//! One step: its clone, its sandboxes, and its place in the log.

use std::fs::File;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result};
use ringwall_base::error::cause_of;
use ringwall_base::excerpt::Tail;
use ringwall_base::git::Commit;
use ringwall_policy::Detail;
use ringwall_sandbox::engine::Access;
use ringwall_sandbox::{Plan, Sandbox};
use tokio::time::sleep;

use super::egress::EgressTally;
use super::run::{CHECK_INTERVAL, check_disks, land};
use super::stages::writes;
use super::{Run, Step, notes};
use crate::on_branch::BRANCH_LABEL;
use crate::setup::{self, StartingState};
use crate::store::{Cause, Event, Phase, RunId, Stage, StepReport, StepStart, StepVerdict};
use crate::workspace::{Received, Workspace, discard_folder};

/// A failure's cause is nearly always at the end, and the rest would only fill a prompt.
pub const MAX_OUTPUT_BYTES: usize = 16_000;

/// Enough for an accident. An agent's code may be able to end its own sandbox, so it is few.
const MAX_RERUNS: u32 = 2;

/// Ends a step as failed. Taking the run up again starts a new one.
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
pub(super) struct Failed(pub(super) Cause, pub(super) String);

/// A step that is under way.
pub(super) struct Turn<'a> {
    pub(super) run: &'a Run,
    pub(super) start: &'a StepStart,
    /// Named after the stage, so that a step that failed leaves its work to the next attempt.
    pub(super) workspace: Workspace,
    pub(super) folder: PathBuf,
    /// How often a sandbox of it was ended from outside.
    kills: AtomicU32,
}

/// A sandbox, with the shared services that it has to itself.
pub(super) struct Occupied {
    pub(super) sandbox: Sandbox,
    _services: Vec<File>,
}

pub(super) fn workspace_name(run: RunId, stage: &Stage) -> String {
    format!("{run} {}", stage.name)
}

impl Run {
    /// Sees to the clones that a crash left just after their step had ended.
    pub(super) async fn discard_clones(&self) -> Result<()> {
        for stage in &self.job.stages {
            self.empty_workspace(stage, &self.workspace(stage)?, None).await?;
        }
        Ok(())
    }

    /// Empties a stage's workspace. What gates and reviewers leave is no work.
    async fn empty_workspace(
        &self,
        stage: &Stage,
        workspace: &Workspace,
        read: Option<Received>,
    ) -> Result<()> {
        if writes(stage) {
            self.release(workspace, read).await
        } else {
            workspace.discard(self.batch.launcher.engine()).await
        }
    }

    fn workspace(&self, stage: &Stage) -> Result<Workspace> {
        Workspace::named(
            &self.batch.context.project,
            &workspace_name(self.log.progress().id, stage),
        )
    }

    pub(super) async fn take(&self, start: &StepStart) -> Result<()> {
        check_disks(&self.batch.context.project)?;
        let (project, progress) = (&self.batch.context.project, self.log.progress());
        let folder = project.state().folder(notes::step_folder(project, progress.id, start))?;
        let workspace = self.workspace(&start.stage)?;
        let turn = Turn { run: self, start, workspace, folder, kills: AtomicU32::new(0) };
        let engine = self.batch.launcher.engine();
        turn.workspace.vacate(engine).await?;
        turn.close_logs()?;
        let mut last_read = None;
        let report = loop {
            let report = match start.stage.phase {
                Phase::Preflight | Phase::Gates => turn.gates().await,
                Phase::Specify | Phase::Plan | Phase::Build | Phase::Extend => {
                    turn.author(&mut last_read).await
                }
                Phase::SpecReview | Phase::PlanReview | Phase::Review => turn.review().await,
                Phase::Land => land(self.branch(), self.protected_paths()),
            };
            if !turn.runs_again(&report)? {
                break report;
            }
        };
        let report = report.or_else(|error| {
            let Failed(cause, reason) = error.downcast()?;
            anyhow::Ok(StepReport {
                verdict: StepVerdict::Failed { cause, reason },
                ..StepReport::default()
            })
        })?;
        let keeps_clone =
            matches!(report.verdict, StepVerdict::Failed { .. }) && writes(&start.stage);
        self.log.record(Event::StepEnded { step: start.step, report })?;
        if self.batch.context.history.detail < Detail::Standard {
            discard_folder(project, &turn.folder.join("home"))?;
        }
        if keeps_clone {
            Ok(())
        } else {
            self.empty_workspace(&start.stage, &turn.workspace, last_read).await
        }
    }
}

impl Turn<'_> {
    pub(super) fn step(&self) -> Result<Step> {
        self.run.log.progress().step(self.start.step).cloned().context("the step is not in the log")
    }

    /// Whether what ended with `result` is to run again, since its sandbox was ended from outside.
    /// That uses no round and no retry.
    pub(super) fn runs_again<T>(&self, result: &Result<T>) -> Result<bool> {
        let Err(error) = result else { return Ok(false) };
        if cause_of(error) != Cause::Killed {
            return Ok(false);
        }
        let kills = self.kills.fetch_add(1, Ordering::Relaxed) + 1;
        if kills > MAX_RERUNS {
            return Ok(false);
        }
        let StepStart { step, stage, .. } = self.start;
        let again = format!("step {step}, {}, runs again ({kills} of {MAX_RERUNS})", stage.name);
        self.run.log.warn(format!("{again}: {error}")).map(|()| true)
    }

    /// Makes a clone of `commit`, unless there is one, and says whether it is new.
    pub(super) async fn clone_at(&self, commit: &Commit) -> Result<bool> {
        let (repository, branch) =
            (&self.run.batch.context.repository, &self.run.job.subject.branch);
        self.workspace.recover(repository, branch, commit)?;
        if self.workspace.folder().clone_record()?.is_some_and(|record| record.base == *commit) {
            return Ok(false);
        }
        self.run.empty_workspace(&self.start.stage, &self.workspace, None).await?;
        tokio::task::block_in_place(|| self.workspace.make(repository, branch, commit))?;
        Ok(true)
    }

    pub(super) async fn discard(&self) -> Result<()> {
        self.workspace.discard(self.run.batch.launcher.engine()).await
    }

    pub(super) fn plan(&self, access: Access, home: PathBuf) -> Plan {
        let subject = &self.run.job.subject;
        let mut plan = self.run.batch.plan(&self.start.stage.role, &self.workspace, access, home);
        plan.labels.insert(BRANCH_LABEL.to_owned(), subject.branch.to_string());
        plan.env.insert("RINGWALL_ROUND".to_owned(), self.start.round.to_string());
        plan.env.extend(subject.unit.iter().map(|id| ("RINGWALL_UNIT".to_owned(), id.path())));
        plan.env
            .extend(subject.variant.iter().map(|it| ("RINGWALL_VARIANT".to_owned(), it.clone())));
        plan
    }

    /// Runs the project's setup, and gives its exit code with the end of its output if it failed.
    pub(super) async fn set_up(
        &self,
        plan: &Plan,
        starting_state: StartingState<'_>,
    ) -> Result<Option<(u8, String)>> {
        let launcher = &self.run.batch.launcher;
        let mut output = Tail::new(MAX_OUTPUT_BYTES);
        let started = |id: &str| {
            let (step, sandbox) = (self.start.step, id.to_owned());
            self.run.log.record(Event::SandboxStarted { step, sandbox, setup: true })
        };
        let ran = setup::run(launcher, plan, starting_state, started, |bytes| output.push(bytes));
        let code = self.run.halts().unless_halted(ran).await;
        if code.is_err() {
            ringwall_sandbox::remove_abandoned(launcher.engine(), launcher.project()).await?;
        }
        self.close_logs()?;
        Ok(Some((code?, output.text())).filter(|&(code, _)| code != 0))
    }

    /// A proven sandbox. Give it to [`Turn::leave`] whatever happens.
    pub(super) async fn occupy(&self, plan: &Plan) -> Result<Occupied> {
        let services = self.take_services().await?;
        let (sandbox, _) = self.run.batch.launcher.hold(plan.clone()).await?;
        let id = sandbox.folder().id().to_owned();
        if let Err(error) = self.run.log.record(Event::SandboxStarted {
            step: self.start.step,
            sandbox: id,
            setup: false,
        }) {
            return sandbox.stop().await.and(Err(error));
        }
        Ok(Occupied { sandbox, _services: services })
    }

    /// Ends every process of the step, and notes what its proxy saw.
    pub(super) async fn leave(&self, occupied: Occupied) -> Result<()> {
        let folder = occupied.sandbox.stop().await?;
        let egress = EgressTally::of(&folder).read()?;
        self.run.log.record(Event::SandboxEnded { step: self.start.step, egress })
    }

    /// Notes the same for setup's sandbox, and for those whose runner was killed.
    fn close_logs(&self) -> Result<()> {
        let state = self.run.batch.context.project.state();
        for open in self.step()?.sandboxes.iter().filter(|it| it.audit_head.is_none()) {
            if let Some(folder) = state.existing_sandbox(&open.sandbox) {
                self.run.log.record(Event::SandboxEnded {
                    step: self.start.step,
                    egress: EgressTally::of(&folder).read()?,
                })?;
            }
        }
        Ok(())
    }

    /// All or none are taken, so that two steps cannot each wait for the other.
    async fn take_services(&self) -> Result<Vec<File>> {
        let share = self.run.batch.context.roles().share(&self.start.stage.role)?;
        let mut services = share.policy().services.clone();
        services
            .retain(|service| self.run.batch.context.pipeline().exclusive.contains(&service.name));
        let mut places = Vec::new();
        services.retain(|service| {
            !places.contains(&service.to) && {
                places.push(service.to.clone());
                true
            }
        });
        let take =
            || services.iter().map(|it| self.run.batch.try_take(it)).collect::<Result<Option<_>>>();
        if let Some(locks) = take()? {
            return Ok(locks);
        }
        let names: Vec<_> = services.iter().map(|service| service.name.as_str()).collect();
        self.run.log.record(Event::Waiting {
            reason: format!("its turn at {}", names.join(", ")),
            until: None,
        })?;
        let taken = self.run.halts().unless_halted(async {
            loop {
                sleep(CHECK_INTERVAL).await;
                if let Some(locks) = take()? {
                    return Ok(locks);
                }
            }
        });
        let locks = taken.await?;
        self.run.log.record(Event::Working).map(|()| locks)
    }
}
