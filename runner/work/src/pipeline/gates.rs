//! The project's own commands, on a clean checkout, with no secrets. Only exit codes count.

use std::time::Instant;

use anyhow::{Result, bail};
use ringwall_base::error::{self, Failure};
use ringwall_base::excerpt::Tail;
use ringwall_policy::Gate;
use ringwall_sandbox::engine::{Access, Chunk};
use ringwall_sandbox::{Plan, Sandbox};

use super::stages::IMPLEMENT;
use super::step::{Failed, MAX_OUTPUT_BYTES, Turn};
use super::watch::Limits;
use crate::harness::{Decoder, Launch};
use crate::setup::StartingState;
use crate::store::{Cause, GateResult, Phase, StepReport, StepVerdict};

/// Of what a gate printed, enough to show what it was doing when the machine failed it.
const LAST_WORDS_BYTES: usize = 1000;

enum Tried {
    Ran(GateResult),
    SetupFailed(GateResult),
}

impl Turn<'_> {
    pub(super) async fn gates(&self) -> Result<StepReport> {
        let is_baseline = self.start.stage.phase == Phase::Preflight;
        let results = self.run_all().await?;
        let red: Vec<_> =
            results.iter().filter(|gate| !gate.passed()).map(|gate| gate.name.as_str()).collect();
        let summary = format!("{} of {} gates passed.", results.len() - red.len(), results.len());
        let verdict = if red.is_empty() {
            StepVerdict::Passed
        } else if is_baseline {
            self.run
                .log
                .warn(format!("already red before any work: the gate {}", red.join(", ")))?;
            StepVerdict::Passed
        } else {
            let mut to: Vec<_> = red.iter().map(|name| self.owner_of(name)).collect();
            to.sort();
            to.dedup();
            StepVerdict::SentBack { to, reason: format!("the gate {} failed", red.join(", ")) }
        };
        Ok(StepReport { verdict, summary, gates: results, ..StepReport::default() })
    }

    /// The stage that a gate's failure goes back to.
    pub(super) fn owner_of(&self, gate: &str) -> String {
        let gates = &self.run.batch.context.policy().work.gates;
        let role = gates.iter().find(|own| own.name == gate).and_then(|gate| gate.owner.as_ref());
        let stage = self.run.job.stages.iter().find(|stage| Some(&stage.role) == role);
        stage.map_or(IMPLEMENT, |stage| &stage.name).to_owned()
    }

    /// Each gate has its own clone and sandbox, or the agent's code in one could rewrite the next.
    async fn run_all(&self) -> Result<Vec<GateResult>> {
        let own = || self.run.batch.context.policy().work.gates.clone();
        let mut gates = self.run.batch.deliverer.own_gates(&self.run.job).unwrap_or_else(own);
        gates.retain(|_| self.run.job.stages.iter().any(|stage| stage.phase == Phase::Gates));
        let plan = self.plan(Access::Write, self.workspace.folder().beside("home"));
        if gates.is_empty() {
            return Ok(Vec::from_iter(self.ready(&plan).await?));
        }
        let mut results = Vec::new();
        for gate in &gates {
            // Only this gate runs again, so no fault gives a red one before it another chance.
            let tried = loop {
                let tried = self.try_gate(&plan, gate).await;
                if !self.runs_again(&tried)? {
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
        let occupied = self.occupy(plan).await?;
        let ran = self.run_one(&occupied.sandbox, gate).await;
        self.leave(occupied).await.and(ran).map(Tried::Ran)
    }

    /// Makes a clean checkout and sets it up. Once work was done, a setup that fails is a red gate.
    async fn ready(&self, plan: &Plan) -> Result<Option<GateResult>> {
        let commit = &self.start.commit;
        self.discard().await?;
        self.clone_at(commit).await?;
        let starting_state = StartingState::Untouched(&self.run.batch.context.repository, commit);
        let Some((code, output)) = self.set_up(plan, starting_state).await? else {
            return Ok(None);
        };
        if self.start.stage.phase == Phase::Preflight {
            let reason = format!("setup exited with {code} before any work was done:\n{output}");
            bail!(Failed(Cause::Setup, reason));
        }
        let (name, run) = ("setup".to_owned(), String::new());
        Ok(Some(GateResult { name, run, exit: Some(code), seconds: 0.0, output }))
    }

    async fn run_one(&self, sandbox: &Sandbox, gate: &Gate) -> Result<GateResult> {
        // Without -e, only the last line of a script of several would count.
        let command = ["sh", "-ec", &gate.run].map(String::from).into();
        let launch =
            Launch { command, env: [("CI".into(), "true".into())].into(), ..Launch::default() };
        let limits = Limits { silence: None, ..self.limits(gate.time)? };
        let (mut output, mut shown, started) =
            (Tail::new(MAX_OUTPUT_BYTES), Decoder::new(None), Instant::now());
        let read = |chunk| {
            let (Chunk::Stdout(bytes) | Chunk::Stderr(bytes)) = chunk;
            output.push(&bytes);
            Ok(shown.stdout(&bytes))
        };
        let exit = self.watch(sandbox, &launch, "", &limits, read).await;
        let seconds = started.elapsed().as_secs_f64();
        self.record_rest(&mut shown)?;
        if !matches!(exit, Ok(0))
            && let Err(fault) = self.check_machine(sandbox).await
        {
            self.judge_fault(fault, gate, &mut output)?;
        }
        let exit = match exit {
            Ok(code) => Some(code),
            Err(error) => {
                let Failed(_, reason) = error.downcast()?;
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

    /// A gate that the machine failed has no result, and `fault` ends the step. Only before any work
    /// is one that met a limit merely red, since the work may be meant to mend that.
    fn judge_fault(&self, fault: anyhow::Error, gate: &Gate, output: &mut Tail) -> Result<()> {
        let cause = error::cause_of(&fault);
        if !matches!(cause, Cause::Memory | Cause::Processes) {
            return Err(fault);
        }
        let said = format!("in the gate {}, {fault}", gate.name);
        let hints = error::hints(&fault);
        if self.start.stage.phase == Phase::Preflight {
            output.push(format!("\n[ringwall: {fault}]").as_bytes());
            return self.run.log.warn(format!("{said}; {}", hints.join("; ")));
        }
        let mut last_words = Tail::new(LAST_WORDS_BYTES);
        last_words.push(output.text().as_bytes());
        let failure = Failure::no(format!("{said}\n{}", last_words.text()).trim_end());
        bail!(hints.iter().fold(failure.because(cause), Failure::hint))
    }
}
