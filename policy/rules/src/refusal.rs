//! This module lists the reasons for which the rules refuse something.

use crate::entry::{Entry, Pattern};
use crate::request::Ambiguity;

/// A refusal says why a look-up, a connection or a request is not allowed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("no rule allows it")]
    NotListed,
    #[error("the name is allowed as \"{0}\", but not on this port and protocol")]
    OtherPort(Entry),
    #[error("the deny rule \"{0}\" matches it")]
    Denied(Pattern),
    #[error("it is outside what the organisation's baseline allows")]
    AboveCeiling,
    #[error("\"{0}\" is inspected, and raw TCP would go around that")]
    Inspected(Pattern),
    #[error("none of the `requests` of \"{0}\" matches this request")]
    Request(Pattern),
    #[error("the `requests` of \"{0}\" do not cover each way in which servers read this path: {1}")]
    AmbiguousPath(Pattern, Ambiguity),
}

impl Refusal {
    /// Returns a stable code for the audit log.
    pub fn code(&self) -> &'static str {
        match self {
            Self::NotListed | Self::OtherPort(_) => "not-listed",
            Self::Denied(_) => "denied",
            Self::AboveCeiling => "baseline",
            Self::Inspected(_) => "inspection-required",
            Self::Request(_) => "request-not-listed",
            Self::AmbiguousPath(..) => "ambiguous-path",
        }
    }

    /// Returns the pattern of the rule that refuses, if one rule does.
    pub fn rule(&self) -> Option<&Pattern> {
        match self {
            Self::NotListed | Self::OtherPort(_) | Self::AboveCeiling => None,
            Self::Denied(rule)
            | Self::Inspected(rule)
            | Self::Request(rule)
            | Self::AmbiguousPath(rule, _) => Some(rule),
        }
    }
}
