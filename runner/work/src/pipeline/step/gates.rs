//! The gates are the project's own commands. They run on a clean clone, with no secrets, and only
//! their exit codes count.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use anyhow::{Result, bail};
use ringwall_base::error::{self, Failure};
use ringwall_base::excerpt::Tail;
use ringwall_base::git::Commit;
use ringwall_base::sweeper;
use ringwall_policy::Gate;
use ringwall_sandbox::engine::{Access, Chunk};
use ringwall_sandbox::{Sandbox, blame_full_disk, waiting};

use super::allowance::{StepAllowance, TimeLimits};
use super::preflight::Preflight;
use super::sandboxes::StepSetup;
use super::{MAX_OUTPUT_BYTES, RunningStep, StepFailed, StepSandboxes, command};
use crate::harness::{Activity, Decoder, Launch};
use crate::pipeline::ProjectContext;
use crate::pipeline::stages::IMPLEMENT;
use crate::store::{Cause, GateResult, Phase, Stage, StepReport, StepVerdict};
use crate::workspace::Workspace;

/// This much of a gate's output is enough to show what it was doing when the machine failed it.
const LAST_OUTPUT_BYTES: usize = 1000;

/// This much of the output of a gate that passed holds a test runner's summary.
const PASSED_OUTPUT_BYTES: usize = 4000;

enum Tried {
    Ran(Option<GateResult>),
    SetupFailed(GateResult),
}

/// A step that runs the gates, as the preflight or on the work.
pub(super) struct Gates<'a> {
    pub(super) context: &'a ProjectContext,
    pub(super) step: &'a RunningStep<'a>,
    pub(super) sandboxes: StepSandboxes<'a>,
    pub(super) allowance: StepAllowance<'a>,
}

impl Gates<'_> {
    /// Runs the job's `own` gates if it has any, and otherwise those that the policy lists.
    pub(super) async fn run(&self, own: Option<Vec<Gate>>) -> Result<StepReport> {
        let listed = &self.context.policy().work.gates;
        let is_preflight = self.step.start.stage.phase == Phase::Preflight;
        let mut gates = own.unwrap_or_else(|| listed.clone());
        gates.retain(|_| self.step.job.stages.iter().any(|stage| stage.phase == Phase::Gates));
        let (results, source) = match is_preflight {
            true => self.run_preflight(&gates).await?,
            false => (self.run_all(&gates, &self.step.start.commit)?, String::new()),
        };
        let red: Vec<_> =
            results.iter().filter(|gate| !gate.passed()).map(|gate| gate.name.as_str()).collect();
        let summary =
            format!("{} of {} gates passed{source}.", results.len() - red.len(), results.len());
        let verdict = if red.is_empty() {
            StepVerdict::Passed
        } else if is_preflight {
            self.step
                .log
                .warn(format!("already red before any work: the gate {}", red.join(", ")))?;
            StepVerdict::Passed
        } else {
            let mut to: Vec<_> =
                red.iter().map(|name| owner_of(listed, &self.step.job.stages, name)).collect();
            to.sort();
            to.dedup();
            StepVerdict::SentBack { to, reason: format!("the gate {} failed", red.join(", ")) }
        };
        Ok(StepReport { verdict, summary, gates: results, ..StepReport::default() })
    }

    /// Runs the gates before any work, unless another run has done so on the same code. The text says
    /// which run that was.
    async fn run_preflight(&self, gates: &[Gate]) -> Result<(Vec<GateResult>, String)> {
        let preflight = Preflight::take(self.sandboxes, gates).await?;
        let commit = preflight.commit.clone();
        if let Some((results, run)) = preflight.earlier() {
            drop(preflight);
            // A setup that has broken since is still found before an agent is paid.
            self.run_all(&[], &commit)?;
            return Ok((results, format!(" when {run} ran them on the same code")));
        }
        let results = self.run_all(gates, &commit)?;
        preflight.keep(self.step.log.id(), &results).map(|()| (results, String::new()))
    }

    /// Runs the gates on `commit`, and returns their results in the order of the list. With no gates,
    /// setup alone runs.
    fn run_all(&self, gates: &[Gate], commit: &Commit) -> Result<Vec<GateResult>> {
        if gates.is_empty() && self.context.policy().setup.is_none() {
            return Ok(Vec::new());
        }
        let alone = gates.is_empty().then_some(None);
        let waiting = Mutex::new(gates.iter().map(Some).chain(alone).enumerate());
        let ended = Mutex::new(BTreeMap::new());
        let next = || {
            let ended = ended.lock().unwrap_or_else(PoisonError::into_inner);
            let may_go_on = ended.values().all(|tried| matches!(tried, Ok(Tried::Ran(_))));
            waiting.lock().unwrap_or_else(PoisonError::into_inner).next().filter(|_| may_go_on)
        };
        let lanes = if self.context.pipeline().parallel_gates { gates.len() } else { 1 };
        self.sandboxes.batch.lanes.run(lanes, async || {
            while let Some((number, gate)) = next() {
                let tried = Box::pin(self.try_until_whole(gate, commit));
                let tried = waiting::watched(self.step.onlooker.clone(), tried).await;
                ended.lock().unwrap_or_else(PoisonError::into_inner).insert(number, tried);
            }
        })?;
        let ended = ended.into_inner().unwrap_or_else(PoisonError::into_inner).into_values();
        let mut results = Vec::new();
        let mut failed_setup = None;
        for tried in ended {
            match tried? {
                Tried::Ran(result) => results.extend(result),
                Tried::SetupFailed(result) => failed_setup = failed_setup.or(Some(result)),
            }
        }
        Ok(results.into_iter().chain(failed_setup).collect())
    }

    /// Only this gate runs again, so no fault gives a red one beside it another chance.
    async fn try_until_whole(&self, gate: Option<&Gate>, commit: &Commit) -> Result<Tried> {
        let mut kills = 0;
        loop {
            // Each try has its own clone, since the agent's code in one gate could otherwise rewrite
            // the next.
            let workspace = &Workspace::scratch(&self.context.project)?;
            let sandboxes = StepSandboxes { workspace, ..self.sandboxes };
            let tried = self.try_gate(sandboxes, gate, commit).await;
            let tried =
                tried.map_err(|error| blame_full_disk(error, self.context.project.state().path()));
            let discarded = workspace.discard(sandboxes.batch.launcher.engine()).await;
            sweeper::start();
            if !self.step.runs_again(&tried, &mut kills)? {
                return tried.and_then(|tried| discarded.map(|()| tried));
            }
        }
    }

    /// Makes a clean clone, sets it up and runs the gate there. In the preflight, a setup that fails
    /// ends the step. After that it counts as a failed gate.
    async fn try_gate(
        &self,
        sandboxes: StepSandboxes<'_>,
        gate: Option<&Gate>,
        commit: &Commit,
    ) -> Result<Tried> {
        let workspace = sandboxes.workspace;
        workspace.make(&self.context.repository, &self.step.job.subject.branch, commit)?;
        let plan = sandboxes.plan(Access::Write, workspace.folder().beside("home"));
        let StepSetup { readied, output } = sandboxes.set_up(&plan, true, true).await?;
        match (readied.code, gate) {
            (0, None) => Ok(Tried::Ran(None)),
            (0, Some(gate)) => {
                let running = sandboxes.start(&plan).await?;
                let ran = self.run_one(&running.sandbox, gate).await;
                sandboxes.stop(running).await.and(ran).map(Some).map(Tried::Ran)
            }
            (code, _) if self.step.start.stage.phase == Phase::Preflight => {
                let reason =
                    format!("setup exited with {code} before any work was done:\n{output}");
                bail!(StepFailed(Cause::Setup, reason));
            }
            (code, _) => Ok(Tried::SetupFailed(GateResult {
                name: "setup".to_owned(),
                run: String::new(),
                exit: Some(code),
                seconds: 0.0,
                output,
                passed_output: String::new(),
            })),
        }
    }

    async fn run_one(&self, sandbox: &Sandbox, gate: &Gate) -> Result<GateResult> {
        // Without -e, only the last line of a script of several would count.
        let arguments = ["sh", "-ec", &gate.run].map(String::from).into();
        let launch = Launch {
            command: arguments,
            env: [("CI".into(), "true".into())].into(),
            ..Launch::default()
        };
        let limits = TimeLimits { silence: None, ..self.allowance.time(gate.time)? };
        let mut output = Tail::new(MAX_OUTPUT_BYTES);
        let mut shown = Decoder::new(None);
        // The lines of gates that run side by side are mixed in the step's log.
        let name_gate = |activity| match activity {
            Activity::Text { text } if self.context.pipeline().parallel_gates => {
                Activity::Text { text: format!("{}: {text}", gate.name) }
            }
            activity => activity,
        };
        let started = Instant::now();
        let read = |chunk| {
            let (Chunk::Stdout(bytes) | Chunk::Stderr(bytes)) = chunk;
            output.push(&bytes);
            Ok(shown.stdout(&bytes).into_iter().map(name_gate).collect())
        };
        let process = sandbox.run(command::of(&launch, "")).await?;
        let exit = command::follow(self.step, self.sandboxes.halts, process, &limits, read).await;
        let seconds = started.elapsed().as_secs_f64();
        self.step.record_activities(shown.rest().into_iter().map(name_gate))?;
        if !matches!(exit, Ok(0))
            && let Err(fault) = self.sandboxes.check_machine(sandbox).await
        {
            self.judge_fault(fault, gate, &mut output)?;
        }
        let exit = match exit {
            Ok(code) => Some(code),
            Err(error) => {
                let StepFailed(_, reason) = error.downcast()?;
                output.push(format!("\n[ringwall: {reason}]").as_bytes());
                None
            }
        };
        let (output, passed_output) = match exit {
            Some(0) => (String::new(), end_of(&output, PASSED_OUTPUT_BYTES)),
            _ => (output.text(), String::new()),
        };
        let (name, run) = (gate.name.clone(), gate.run.clone());
        Ok(GateResult { name, run, exit, seconds, output, passed_output })
    }

    /// Judges a gate that the machine failed. Such a gate has no result, and `fault` ends the step.
    /// Only in the preflight is a gate that met a limit merely red, since the work may be meant to
    /// mend that.
    fn judge_fault(&self, fault: anyhow::Error, gate: &Gate, output: &mut Tail) -> Result<()> {
        let cause = error::cause_of(&fault);
        if !matches!(cause, Cause::Memory | Cause::Processes) {
            return Err(fault);
        }
        let said = format!("in the gate {}, {fault}", gate.name);
        let hints = error::hints(&fault);
        if self.step.start.stage.phase == Phase::Preflight {
            output.push(format!("\n[ringwall: {fault}]").as_bytes());
            return self.step.log.warn(format!("{said}; {}", hints.join("; ")));
        }
        let last_output = end_of(output, LAST_OUTPUT_BYTES);
        let failure = Failure::no(format!("{said}\n{last_output}").trim_end());
        bail!(hints.iter().fold(failure.because(cause), Failure::hint))
    }
}

fn end_of(output: &Tail, bytes: usize) -> String {
    let mut end = Tail::new(bytes);
    end.push(output.text().as_bytes());
    end.text()
}

/// Returns the stage that a gate's failure goes back to.
pub(super) fn owner_of(gates: &[Gate], stages: &[Stage], gate: &str) -> String {
    let role = gates.iter().find(|own| own.name == gate).and_then(|gate| gate.owner.as_ref());
    let stage = stages.iter().find(|stage| Some(&stage.role) == role);
    stage.map_or(IMPLEMENT, |stage| &stage.name).to_owned()
}
