//! The forge can send work back to the implementer, for a conflict, a failed CI check or a review
//! thread.

use std::fmt;

use anyhow::Result;
use ringwall_base::excerpt::Tail;
use ringwall_base::git::Commit;
use ringwall_work::pipeline::{MAX_OUTPUT_BYTES, REVIEW_THREADS, RunBranch, Tips};
use ringwall_work::store::{Delivery, FAILED_CHECKS, Finding, Move, Stop};

use super::ForgeCalls;
use super::request::ThreadRequest;
use super::rounds::Round;
use crate::forge::{CiCheck, Forge};

/// Something that the implementer must mend. Each part has the id of its finding, which names the
/// commit or the comment that it was seen on.
#[derive(Clone, Debug, PartialEq)]
pub(in crate::delivery) enum Rework {
    Conflict { id: String, base: Commit },
    Checks(Vec<(String, CiCheck)>),
    Threads(Vec<ThreadRequest>),
}

impl Rework {
    /// Sends the work back to the implementer, or returns a stop if no round is left.
    pub(super) async fn send_back(
        self,
        calls: ForgeCalls<'_>,
        branch: RunBranch<'_>,
    ) -> Result<Option<Stop>> {
        if let Some(stop) = self.round().take(calls, &self)? {
            return Ok(Some(stop));
        }
        match &self {
            Rework::Checks(failed) => {
                for (_, check) in failed {
                    calls
                        .log
                        .record_delivery(Delivery::CheckFailed { name: check.name.clone() })?;
                }
            }
            // What the implementer merges in is not its own change, so it needs no review or yes.
            Rework::Conflict { base, .. } => {
                let tips = Tips { base: base.clone(), head: calls.log.tips()?.head };
                branch.move_to(tips, Move::Rebase)?;
            }
            Rework::Threads(_) => {}
        }
        let source = self.source();
        let findings = calls.make(move |run| Ok(self.findings(run.forge))).await?;
        calls.log.send_back(source, findings).map(|()| None)
    }

    pub(super) fn round(&self) -> Round {
        match self {
            Rework::Threads(requests) if requests.iter().any(|request| !request.is_from_bot) => {
                Round::Asked
            }
            _ => Round::Unasked,
        }
    }

    fn source(&self) -> &'static str {
        match self {
            Rework::Conflict { .. } => "conflict",
            Rework::Checks(_) => FAILED_CHECKS,
            Rework::Threads(_) => REVIEW_THREADS,
        }
    }

    pub(super) fn ids(&self) -> Vec<String> {
        match self {
            Rework::Conflict { id, .. } => vec![id.clone()],
            Rework::Checks(failed) => failed.iter().map(|(id, _)| id.clone()).collect(),
            Rework::Threads(requests) => {
                requests.iter().map(|request| request.id.clone()).collect()
            }
        }
    }

    fn findings(self, forge: &Forge) -> Vec<Finding> {
        let finding = |id, summary| Finding { id, summary, blocking: true, ..Finding::default() };
        match self {
            Rework::Conflict { id, base } => {
                let onto = &forge.base;
                let what = format!(
                    "The work conflicts with {onto}. Run `git merge {base}`, resolve each conflict so that both sides keep their purpose, and commit."
                );
                vec![finding(id, what)]
            }
            Rework::Checks(failed) => {
                let told = |(id, check): (String, CiCheck)| {
                    let log = forge
                        .log(&check)
                        .unwrap_or_else(|error| Some(format!("(no log: {error})")));
                    let mut output = Tail::new(MAX_OUTPUT_BYTES);
                    output
                        .push(format!("{}\n{}", check.detail, log.unwrap_or_default()).as_bytes());
                    finding(
                        id,
                        format!(
                            "The forge's check {:?} failed:\n{}",
                            check.name,
                            output.text().trim()
                        ),
                    )
                };
                failed.into_iter().map(told).collect()
            }
            Rework::Threads(requests) => requests.into_iter().map(ThreadRequest::finding).collect(),
        }
    }
}

impl fmt::Display for Rework {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Rework::Conflict { .. } => f.write_str("it conflicts with its base"),
            Rework::Checks(failed) => {
                let names: Vec<_> = failed.iter().map(|(_, check)| check.name.as_str()).collect();
                write!(f, "the check {} fails", names.join(", "))
            }
            Rework::Threads(_) => f.write_str("it has review threads"),
        }
    }
}
