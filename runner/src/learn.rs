//! This module reads from the audit log of `ringwall learn` which targets the command used.

use std::collections::{BTreeMap, BTreeSet};

use ringwall_policy::{Entry, Target};
use ringwall_protocol::audit::{
    CloseFields, DecisionFields, Fields, Record, ResponseFields, Verdict,
};

/// The proxy records this reason when it allows a target that no rule names.
const LEARNING: &str = "learning";

/// This collects each target that no rule allowed. It never proposes a wildcard, which would always
/// allow more.
#[derive(Default)]
pub struct Learned {
    /// These are the targets whose end is not yet recorded, by the number of the record that
    /// allowed them.
    open: BTreeMap<u64, Target>,
    reached: BTreeSet<Target>,
    failed: BTreeMap<Target, String>,
}

impl Learned {
    pub fn add(&mut self, record: &Record) {
        match &record.fields {
            // A look-up alone shows no need: programs look up names that they never connect to.
            Fields::Dns(_) => {}
            Fields::Close(CloseFields { of, address, error, .. })
            | Fields::Response(ResponseFields { of, address, error, .. }) => {
                let Some(target) = self.open.remove(of) else { return };
                match (error, address) {
                    (Some(error), None) => drop(self.failed.insert(target, error.clone())),
                    _ => drop(self.reached.insert(target)),
                }
            }
            _ => {
                let Some(decision) = record.decision().filter(|decision| is_learned(decision))
                else {
                    return;
                };
                let Some(Ok(target)) = decision.target.as_deref().map(str::parse) else { return };
                match (&decision.error, decision.address) {
                    (Some(error), None) => drop(self.failed.insert(target, error.clone())),
                    _ => drop(self.open.insert(record.seq, target)),
                }
            }
        }
    }

    /// Returns the allow entries that the command needs.
    pub fn entries(&self) -> Vec<Entry> {
        self.used().into_iter().cloned().map(Entry::from).collect()
    }

    /// Returns the targets that the command asked for and never reached, each with its error. The
    /// command did without them, so they need no rule.
    pub fn unreached(&self) -> impl Iterator<Item = (&Target, &String)> {
        let used = self.used();
        self.failed.iter().filter(move |(target, _)| !used.contains(target))
    }

    fn used(&self) -> BTreeSet<&Target> {
        self.reached.iter().chain(self.open.values()).collect()
    }
}

fn is_learned(decision: &DecisionFields) -> bool {
    !decision.proof && decision.verdict == Verdict::Allow && decision.reason == LEARNING
}
