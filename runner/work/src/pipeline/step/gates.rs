//! The gates are the project's own commands. They run on a clean clone, with no secrets, and only
//! their exit codes count.

use std::time::Instant;

use anyhow::{Result, bail};
use ringwall_base::error::{self, Failure};
use ringwall_base::excerpt::Tail;
use ringwall_policy::Gate;
use ringwall_sandbox::engine::{Access, Chunk};
use ringwall_sandbox::{Plan, Sandbox};

use super::allowance::{StepAllowance, TimeLimits};
use super::sandboxes::FailedSetup;
use super::{MAX_OUTPUT_BYTES, RunningStep, StepFailed, StepSandboxes, command};
use crate::harness::{Decoder, Launch};
use crate::pipeline::ProjectContext;
use crate::pipeline::run::StageClone;
use crate::pipeline::stages::IMPLEMENT;
use crate::setup::StartingState;
use crate::store::{Cause, GateResult, Phase, Stage, StepReport, StepVerdict};

/// This much of a gate's output is enough to show what it was doing when the machine failed it.
const LAST_OUTPUT_BYTES: usize = 1000;

enum Tried {
    Ran(GateResult),
    SetupFailed(GateResult),
}

/// A step that runs the gates, as the preflight or on the work.
pub(super) struct Gates<'a> {
    pub(super) context: &'a ProjectContext,
    pub(super) step: &'a RunningStep<'a>,
    pub(super) clone: &'a StageClone<'a>,
    pub(super) sandboxes: StepSandboxes<'a>,
    pub(super) allowance: StepAllowance<'a>,
}

impl Gates<'_> {
    /// Runs the job's `own` gates if it has any, and otherwise those that the policy lists.
    pub(super) async fn run(&self, own: Option<Vec<Gate>>) -> Result<StepReport> {
        let listed = &self.context.policy().work.gates;
        let is_preflight = self.step.start.stage.phase == Phase::Preflight;
        let results = self.run_all(own.unwrap_or_else(|| listed.clone())).await?;
        let red: Vec<_> =
            results.iter().filter(|gate| !gate.passed()).map(|gate| gate.name.as_str()).collect();
        let summary = format!("{} of {} gates passed.", results.len() - red.len(), results.len());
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

    /// Runs each gate in its own clone and sandbox, since the agent's code in one could otherwise
    /// rewrite the next.
    async fn run_all(&self, mut gates: Vec<Gate>) -> Result<Vec<GateResult>> {
        gates.retain(|_| self.step.job.stages.iter().any(|stage| stage.phase == Phase::Gates));
        let plan = self.sandboxes.plan(Access::Write, self.clone.workspace.folder().beside("home"));
        if gates.is_empty() {
            return Ok(Vec::from_iter(self.ready(&plan).await?));
        }
        let mut results = Vec::new();
        for gate in &gates {
            // Only this gate runs again, so no fault gives a red one before it another chance.
            let tried = loop {
                let tried = self.try_gate(&plan, gate).await;
                if !self.step.runs_again(&tried)? {
                    break tried?;
                }
            };
            match tried {
                Tried::Ran(result) => results.push(result),
                Tried::SetupFailed(result) => return Ok([results, vec![result]].concat()),
            }
        }
        Ok(results)
    }

    async fn try_gate(&self, plan: &Plan, gate: &Gate) -> Result<Tried> {
        if let Some(broken) = self.ready(plan).await? {
            return Ok(Tried::SetupFailed(broken));
        }
        let running = self.sandboxes.start(plan).await?;
        let ran = self.run_one(&running.sandbox, gate).await;
        self.sandboxes.stop(running).await.and(ran).map(Tried::Ran)
    }

    /// Makes a clean clone and sets it up. In the preflight, a setup that fails ends the step.
    /// After that it counts as a failed gate, which is returned.
    async fn ready(&self, plan: &Plan) -> Result<Option<GateResult>> {
        let commit = &self.step.start.commit;
        self.clone.discard().await?;
        self.clone.make_at(commit).await?;
        let starting_state = StartingState::Untouched(&self.context.repository, commit);
        let Some(FailedSetup { code, output }) =
            self.sandboxes.set_up(plan, starting_state).await?
        else {
            return Ok(None);
        };
        if self.step.start.stage.phase == Phase::Preflight {
            let reason = format!("setup exited with {code} before any work was done:\n{output}");
            bail!(StepFailed(Cause::Setup, reason));
        }
        let name = "setup".to_owned();
        let run = String::new();
        Ok(Some(GateResult { name, run, exit: Some(code), seconds: 0.0, output }))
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
        let started = Instant::now();
        let read = |chunk| {
            let (Chunk::Stdout(bytes) | Chunk::Stderr(bytes)) = chunk;
            output.push(&bytes);
            Ok(shown.stdout(&bytes))
        };
        let exit =
            command::run(self.step, self.sandboxes.halts, sandbox, &launch, "", &limits, read)
                .await;
        let seconds = started.elapsed().as_secs_f64();
        command::record_rest(self.step, &mut shown)?;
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
        Ok(GateResult {
            name: gate.name.clone(),
            run: gate.run.clone(),
            exit,
            seconds,
            output: if exit == Some(0) { String::new() } else { output.text() },
        })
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
        let mut last_output = Tail::new(LAST_OUTPUT_BYTES);
        last_output.push(output.text().as_bytes());
        let failure = Failure::no(format!("{said}\n{}", last_output.text()).trim_end());
        bail!(hints.iter().fold(failure.because(cause), Failure::hint))
    }
}

/// Returns the stage that a gate's failure goes back to.
pub(super) fn owner_of(gates: &[Gate], stages: &[Stage], gate: &str) -> String {
    let role = gates.iter().find(|own| own.name == gate).and_then(|gate| gate.owner.as_ref());
    let stage = stages.iter().find(|stage| Some(&stage.role) == role);
    stage.map_or(IMPLEMENT, |stage| &stage.name).to_owned()
}
