//! This module decides whether a question for SRV or TXT records may be sent to a real DNS server.

use crate::decide::{Decision, Question};
use crate::entry::{Entry, Target};
use crate::index::Index;
use crate::name::HostName;

/// An SRV name starts with a label for the service and one for the protocol (RFC 2782).
const SERVICE_LABELS: usize = 2;

/// This permit lets the SRV and TXT records of one name be looked up. Only [`Index::decide_records`]
/// makes one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordsPermit {
    name: HostName,
    rule: Entry,
}

impl Index {
    /// Permits the look-up only if a rule with `srv` allows a connection to the host in `name`.
    /// Asking and learning play no part, since a question carries data out before anyone can say no.
    pub fn decide_records(&self, name: &HostName) -> Option<RecordsPermit> {
        let labels = name.as_str().split('.').take(SERVICE_LABELS);
        let host: HostName = match labels.take_while(|label| label.starts_with('_')).count() {
            0 => name.clone(),
            count => name.parents().nth(count - 1)?.parse().ok()?,
        };
        let is_allowed = |entry: &&Entry| {
            let target = Target { host: host.clone(), port: entry.port, protocol: entry.protocol };
            matches!(self.decide(Question::Connection(&target)), Decision::Allow(_))
        };
        let rule = self.matching(&host).srv_entries().find(is_allowed)?.clone();
        self.matching(name).denial().is_none().then(|| RecordsPermit { name: name.clone(), rule })
    }
}

impl RecordsPermit {
    pub fn name(&self) -> &HostName {
        &self.name
    }

    pub fn rule(&self) -> &Entry {
        &self.rule
    }
}
