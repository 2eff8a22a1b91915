//! Says what a record refused, in the form in which refusals are counted together.

use super::{DecisionFields, Fields, Kind, Record, Verdict};

/// The proxy counts a flood of different names under this host.
pub const FOLDED: &str = "*";

/// The agent tried this, and was refused.
pub struct Refused<'a> {
    pub decision: &'a DecisionFields,
    /// The target is written as an allow entry, if its name is valid.
    pub target: String,
    /// This holds the method and path, if the request was refused and not its host.
    pub request: Option<String>,
}

impl<'a> Refused<'a> {
    /// Returns `None` unless `record` is a refusal, and for those that the proof asked for.
    pub fn of(record: &'a Record) -> Option<Self> {
        let decision = record.decision()?;
        if decision.verdict != Verdict::Deny || decision.proof {
            return None;
        }
        let target = decision.target.clone().unwrap_or_else(|| match record.kind() {
            kind if kind == Kind::Dns || decision.host == FOLDED => decision.host.clone(),
            _ => format!("{}:{}", decision.host, decision.port),
        });
        let is_about_request =
            ["request-not-listed", "ambiguous-path", "not-inference"].contains(&&*decision.reason);
        let request = match &record.fields {
            Fields::Http(http) if is_about_request => http.method.as_ref().zip(http.path.as_ref()),
            _ => None,
        };
        let request = request.map(|(method, path)| format!("{method} {path}"));
        Some(Refused { decision, target, request })
    }
}
