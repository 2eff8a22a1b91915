//! This module reads from the audit log of `ringwall learn` which targets the command used.

use std::collections::{BTreeMap, BTreeSet};

use ringwall_policy::{Entry, Target};
use ringwall_protocol::audit::{Kind, Record, Verdict};
use ringwall_sandbox::audit;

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
        let details = &record.details;
        let target = match record.kind {
            // A look-up alone shows no need: programs look up names that they never connect to.
            Kind::Tls | Kind::Http | Kind::Tcp if is_learned(record) => {
                details.target.as_deref().and_then(|target| target.parse().ok())
            }
            Kind::Close | Kind::Response => details.of.and_then(|seq| self.open.remove(&seq)),
            _ => None,
        };
        let Some(target) = target else { return };
        match (&details.error, details.address, details.of) {
            (Some(error), None, _) => drop(self.failed.insert(target, error.clone())),
            (_, _, None) => drop(self.open.insert(record.seq, target)),
            (_, _, Some(_)) => drop(self.reached.insert(target)),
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

fn is_learned(record: &Record) -> bool {
    let decision = record.decision.as_ref().filter(|_| !audit::is_proofs(record));
    decision
        .is_some_and(|decision| decision.verdict == Verdict::Allow && decision.reason == LEARNING)
}
