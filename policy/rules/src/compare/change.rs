//! This module lists the kinds of change to rules, and says which of them widen.

use std::fmt;

use ipnet::IpNet;

use crate::entry::{Entry, Pattern};
use crate::name::HostName;
use crate::request::RequestRule;
use crate::requests::Requests;
use crate::rules::{Rule, Service};

/// An effect says what a change does to the things that a sandbox may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Widens,
    Narrows,
    Neutral,
}

/// This is one difference between old rules and new ones.
#[derive(Debug)]
pub enum RuleChange<'a> {
    /// An entry is newly allowed. The other fields give the restrictions that bind it.
    Allowed {
        rule: &'a Rule,
        requests: Option<&'a Requests>,
        upload_limit: Option<u64>,
    },
    Disallowed(&'a Entry),
    ListedButDenied {
        entry: &'a Entry,
        denial: &'a Pattern,
    },
    /// An entry is added, but a wider one allowed it already.
    ListedWithin {
        entry: &'a Entry,
        wider: &'a Entry,
    },
    /// An entry is removed, but a wider one still allows it.
    DroppedWithin {
        entry: &'a Entry,
        wider: &'a Entry,
    },
    MadeOptional(&'a Entry),
    MadeNeeded(&'a Entry),
    Denied(&'a Pattern),
    NoLongerDenied(&'a Pattern),
    /// A deny entry is added or removed, but its names are denied both before and after.
    StillDenied {
        pattern: &'a Pattern,
        denial: &'a Pattern,
    },
    Inspected(&'a Pattern),
    NoLongerInspected(&'a Pattern),
    RecordsOpened(&'a Pattern),
    RecordsClosed(&'a Pattern),
    RequestsImposed {
        pattern: &'a Pattern,
        requests: &'a Requests,
    },
    /// The `requests` that were written for `lifted` no longer bind `pattern`, and no others do.
    RequestsLifted {
        pattern: &'a Pattern,
        lifted: &'a Pattern,
    },
    /// Names fall from the `requests` of one pattern to those of a wider pattern.
    RequestsReplaced {
        old: &'a Pattern,
        new: &'a Pattern,
    },
    /// A pattern gets `requests` of its own, which stay within those of a wider pattern.
    RequestsTightened {
        pattern: &'a Pattern,
        requests: &'a Requests,
        wider: &'a Pattern,
    },
    RequestAllowed {
        rule: RequestRule,
        of: RequestsOf<'a>,
    },
    RequestDisallowed {
        rule: RequestRule,
        of: RequestsOf<'a>,
    },
    UploadsRaised(UploadLimitChange<'a>),
    UploadsLowered(UploadLimitChange<'a>),
    /// A service is new, or leads somewhere else.
    ServiceOpened(&'a Service),
    ServiceClosed(&'a Service),
    /// A service is gone, and its name and port lead to the real host of that name.
    ServiceReplacedByHost(&'a Service),
    /// A host has lost its last secret, so it no longer refuses other people's credentials.
    AnyCredentialAllowed(&'a Pattern),
    CeilingImposed,
    CeilingRemoved,
    CeilingRaised(&'a Entry),
    CeilingLowered(&'a Entry),
    Blocked(&'a HostName),
    Unblocked(&'a HostName),
    AskingStarted,
    AskingStopped,
    LearningStarted,
    LearningStopped,
    RangeOpened(IpNet),
    RangeClosed(IpNet),
    SetupAllowed(&'a Entry),
    SetupDisallowed(&'a Entry),
}

/// This says whose `requests` have changed.
#[derive(Clone, Copy, Debug)]
pub enum RequestsOf<'a> {
    Hosts(&'a Pattern),
    Service(&'a Service),
}

/// These are the old and new limits on what may be sent to a pattern's names. `None` is no limit.
#[derive(Debug)]
pub struct UploadLimitChange<'a> {
    pub pattern: &'a Pattern,
    /// The new figure includes the limits of these patterns, which bind some of the same names.
    pub counted: Vec<&'a Pattern>,
    pub old: Option<u64>,
    pub new: Option<u64>,
}

impl<'a> RuleChange<'a> {
    pub fn effect(&self) -> Effect {
        match self {
            Self::Allowed { .. }
            | Self::MadeOptional(_)
            | Self::NoLongerDenied(_)
            | Self::NoLongerInspected(_)
            | Self::RecordsOpened(_)
            | Self::RequestsLifted { .. }
            | Self::RequestsReplaced { .. }
            | Self::RequestAllowed { .. }
            | Self::UploadsRaised(_)
            | Self::ServiceOpened(_)
            | Self::ServiceReplacedByHost(_)
            | Self::AnyCredentialAllowed(_)
            | Self::CeilingRemoved
            | Self::CeilingRaised(_)
            | Self::Unblocked(_)
            | Self::AskingStarted
            | Self::LearningStarted
            | Self::RangeOpened(_)
            | Self::SetupAllowed(_) => Effect::Widens,
            Self::Disallowed(_)
            | Self::MadeNeeded(_)
            | Self::Denied(_)
            | Self::Inspected(_)
            | Self::RecordsClosed(_)
            | Self::RequestsImposed { .. }
            | Self::RequestsTightened { .. }
            | Self::RequestDisallowed { .. }
            | Self::UploadsLowered(_)
            | Self::ServiceClosed(_)
            | Self::CeilingImposed
            | Self::CeilingLowered(_)
            | Self::Blocked(_)
            | Self::AskingStopped
            | Self::LearningStopped
            | Self::RangeClosed(_)
            | Self::SetupDisallowed(_) => Effect::Narrows,
            Self::ListedButDenied { .. }
            | Self::ListedWithin { .. }
            | Self::DroppedWithin { .. }
            | Self::StillDenied { .. } => Effect::Neutral,
        }
    }

    /// Returns a change for each rule of `new` that may go beyond `old`.
    pub(super) fn gained_requests(of: RequestsOf<'a>, old: &Requests, new: &Requests) -> Vec<Self> {
        new.beyond(old).map(|rule| Self::RequestAllowed { rule: rule.clone(), of }).collect()
    }

    /// Returns a change for each rule of `old` that `new` may not allow in full.
    pub(super) fn lost_requests(of: RequestsOf<'a>, old: &Requests, new: &Requests) -> Vec<Self> {
        old.beyond(new).map(|rule| Self::RequestDisallowed { rule: rule.clone(), of }).collect()
    }
}

impl fmt::Display for Effect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Widens => "widens",
            Self::Narrows => "narrows",
            Self::Neutral => "neutral",
        })
    }
}
