//! This module tells what went wrong in a run, without the rest of its receipt.

use std::collections::BTreeSet;
use std::fmt;

use ringwall_base::text::escape;
use serde::Serialize;

use super::describe::gate_failure;
use crate::pipeline::Progress;
use crate::store::{Cause, Finding, GateResult, RunId, Stop};

/// Only the start and the end of a long entry are shown. The receipt has the rest.
const FIRST_LINES: usize = 2;
const LAST_LINES: usize = 10;

#[derive(Default, PartialEq, Serialize)]
struct Faults {
    cause: Option<Cause>,
    reason: Option<String>,
    advice: Option<String>,
    /// The gates that failed when they last ran.
    gates: Vec<GateResult>,
    /// The findings that block.
    findings: Vec<Finding>,
    /// Why attempts at a step did not count.
    attempts: Vec<String>,
    refused_hosts: BTreeSet<String>,
}

#[derive(Serialize)]
pub struct RunErrors {
    run: RunId,
    #[serde(flatten)]
    faults: Faults,
}

impl RunErrors {
    /// Returns `None` if the run is done, or if nothing has gone wrong.
    pub fn of(progress: &Progress) -> Option<RunErrors> {
        let (cause, reason) = match &progress.stop {
            Some(Stop::Done) => return None,
            Some(Stop::Failed { cause, reason }) => (Some(*cause), Some(reason.clone())),
            _ => (None, None),
        };
        let attempts = progress.steps.iter().flat_map(|step| {
            step.refusals.iter().map(|why| format!("{}: {why}", step.start.stage.name))
        });
        let sandboxes = progress.steps.iter().flat_map(|step| &step.sandboxes);
        let faults = Faults {
            cause,
            reason,
            advice: cause.map(|cause| progress.id.advice(cause)),
            gates: progress.gates().iter().filter(|gate| !gate.passed()).cloned().collect(),
            findings: progress
                .findings
                .iter()
                .filter(|finding| finding.blocks())
                .cloned()
                .collect(),
            attempts: attempts.collect(),
            refused_hosts: sandboxes.flat_map(|egress| egress.refused.keys().cloned()).collect(),
        };
        (faults != Faults::default()).then_some(RunErrors { run: progress.id, faults })
    }
}

/// This form is for a terminal, so every text is escaped.
impl fmt::Display for RunErrors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Faults { reason, advice, gates, findings, attempts, refused_hosts, .. } = &self.faults;
        let hosts = refused_hosts.iter().cloned().collect::<Vec<_>>().join(", ");
        let entries = (reason.iter().map(|reason| format!("failed: {reason}")))
            .chain(gates.iter().map(|gate| format!("gate {}:\n{}", gate.name, gate_failure(gate))))
            .chain(findings.iter().map(|finding| format!("finding {finding}")))
            .chain(attempts.iter().map(|attempt| format!("attempt refused at {attempt}")))
            .chain((!hosts.is_empty()).then(|| format!("refused hosts: {hosts}")))
            .chain(advice.iter().map(|advice| format!("advice: {advice}")));
        writeln!(f, "Errors of {0} (`ringwall status {0}` has its receipt)", self.run)?;
        for entry in entries {
            let mut lines: Vec<_> =
                entry.lines().map(|line| escape(&line.replace('\t', "    "))).collect();
            if lines.len() > FIRST_LINES + LAST_LINES {
                lines.splice(FIRST_LINES..lines.len() - LAST_LINES, ["...".to_owned()]);
            }
            writeln!(f, "  {}", lines.join("\n      "))?;
        }
        Ok(())
    }
}
