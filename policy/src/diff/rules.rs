//! This module puts the changes to network rules into words. `ringwall_rules` says which widen.

use std::collections::HashSet;

use ringwall_rules::{
    Destination, Pattern, Protocol, RequestRule, Requests, RequestsOf, Rule, RuleChange, Service,
    UploadLimitChange,
};

use super::changes::{Changes, Size, list};
use crate::{receivers, wording};

const ALLOW: &str = "network.allow";
const BLOCKED: &str = "proof.blocked";
const CEILING: &str = "snapshot.ceiling";
const DENY: &str = "network.deny";
const INSPECT: &str = "network.rule.inspect";
const LEARN: &str = "snapshot.learn";
const MODE: &str = "network.mode";
const OPTIONAL: &str = "network.rule.optional";
const PRIVATE_RANGES: &str = "network.private_ranges";
const REQUESTS: &str = "network.rule.requests";
const SERVICE_NAME: &str = "service.name";
const SETUP_ALLOW: &str = "sandbox.setup_allow";
const SRV: &str = "network.rule.srv";
const UPLOAD_LIMIT: &str = "network.rule.upload_limit";

impl Changes {
    pub(super) fn rules(&mut self, changes: &[RuleChange]) {
        // One right to a repository is many request rules, and gets one line.
        let mut said = HashSet::new();
        for change in changes {
            let (key, text) = describe(change);
            if said.insert(text.clone()) {
                self.note(change.effect(), key, text);
            }
        }
    }
}

/// Returns the key that a change is about, and what the new policy does.
fn describe(change: &RuleChange) -> (&'static str, String) {
    use RuleChange::*;
    match change {
        Allowed { rule, requests, upload_limit } => {
            (ALLOW, format!("allows {}", describe_rule(rule, *requests, *upload_limit)))
        }
        Disallowed(entry) => (ALLOW, format!("no longer allows {entry}")),
        ListedButDenied { entry, denial } => {
            (ALLOW, format!("lists {entry}, which \"{denial}\" denies"))
        }
        ListedWithin { entry, wider } => {
            (ALLOW, format!("lists {entry}, which \"{wider}\" allowed"))
        }
        DroppedWithin { entry, wider } => {
            (ALLOW, format!("drops {entry}, which \"{wider}\" allows"))
        }
        MadeOptional(entry) => (OPTIONAL, format!("starts even when {entry} does not answer")),
        MadeNeeded(entry) => (OPTIONAL, format!("starts only when {entry} answers")),
        Denied(pattern) => (DENY, format!("denies {pattern}")),
        NoLongerDenied(pattern) => (DENY, format!("no longer denies {pattern}")),
        StillDenied { pattern, denial } => {
            (DENY, format!("still denies {pattern}, by \"{denial}\""))
        }
        Inspected(pattern) => (INSPECT, format!("inspects what is sent to {pattern}")),
        NoLongerInspected(pattern) => {
            (INSPECT, format!("stops inspecting what is sent to {pattern}"))
        }
        RecordsOpened(pattern) => (SRV, format!("lets SRV and TXT look-ups of {pattern} out")),
        RecordsClosed(pattern) => (SRV, format!("keeps SRV and TXT look-ups of {pattern} in")),
        RequestsImposed { pattern, requests } => {
            (REQUESTS, format!("limits {pattern} ({})", in_words(requests)))
        }
        RequestsLifted { pattern, lifted } => (
            REQUESTS,
            format!("allows any request to {pattern}, lifting the `requests` of \"{lifted}\""),
        ),
        RequestsReplaced { old, new } => {
            (REQUESTS, format!("replaces the `requests` of \"{old}\" with those of \"{new}\""))
        }
        RequestsTightened { pattern, requests, wider } => (
            REQUESTS,
            format!(
                "limits {pattern} ({}), within the `requests` of \"{wider}\"",
                in_words(requests)
            ),
        ),
        RequestAllowed { rule, of } => describe_request(true, rule, *of),
        RequestDisallowed { rule, of } => describe_request(false, rule, *of),
        UploadsRaised(limits) => (UPLOAD_LIMIT, format!("raises {}", describe_uploads(limits))),
        UploadsLowered(limits) => (UPLOAD_LIMIT, format!("lowers {}", describe_uploads(limits))),
        ServiceOpened(service) => describe_new_service(service),
        ServiceClosed(service) => {
            (SERVICE_NAME, format!("closes the service {}", service.target()))
        }
        ServiceReplacedByHost(service) => (
            SERVICE_NAME,
            format!("sends {} to the host of that name, not to a service", address(service)),
        ),
        AnyCredentialAllowed(host) => {
            ("secret.hosts", format!("lets the agent send any credential to {host}"))
        }
        CeilingImposed => (CEILING, "is held to a baseline's hosts".into()),
        CeilingRemoved => (CEILING, "is no longer held to a baseline's hosts".into()),
        CeilingRaised(entry) => (CEILING, format!("has a baseline that permits {entry}")),
        CeilingLowered(entry) => {
            (CEILING, format!("no longer has a baseline that permits {entry}"))
        }
        Blocked(host) => (BLOCKED, format!("proves that {host} is blocked")),
        Unblocked(host) => (BLOCKED, format!("no longer proves that {host} is blocked")),
        AskingStarted => {
            (MODE, "asks about hosts that no rule lists, where it refused them".into())
        }
        AskingStopped => (MODE, "refuses hosts that no rule lists, where it asked".into()),
        LearningStarted => (LEARN, "allows every public host, to learn which are needed".into()),
        LearningStopped => (LEARN, "stops learning".into()),
        RangeOpened(range) => {
            (PRIVATE_RANGES, format!("lets allowed names lead to the private range {range}"))
        }
        RangeClosed(range) => {
            (PRIVATE_RANGES, format!("no longer opens all of the private range {range}"))
        }
        SetupAllowed(entry) => (SETUP_ALLOW, format!("allows {entry} during setup")),
        SetupDisallowed(entry) => (SETUP_ALLOW, format!("no longer allows {entry} during setup")),
    }
}

fn describe_rule(rule: &Rule, requests: Option<&Requests>, upload_limit: Option<u64>) -> String {
    let entry = &rule.entry;
    let mut notes = Vec::new();
    if let Pattern::Below(name) = &entry.pattern {
        notes.push(format!("every name below {name}"));
    }
    match entry.protocol {
        Protocol::Tls => {}
        Protocol::Http => notes.push("unencrypted".to_owned()),
        Protocol::Tcp => notes.push("raw TCP, any protocol".to_owned()),
    }
    // A preset's own list of requests is long, and nothing that the user wrote.
    notes.extend(requests.map(|requests| match &rule.requests {
        Some(own) if rule.preset.is_some() && own == requests.rules() => {
            "only what its harness asks".to_owned()
        }
        _ => in_words(requests),
    }));
    let may_write = requests.is_none_or(|all| all.rules().iter().any(RequestRule::writes_anywhere));
    if may_write && receivers::is_known(&entry.pattern) {
        notes.push(receivers::WARNING.to_owned());
    }
    notes.extend(upload_limit.map(|limit| format!("up to {} sent", Size::Bytes(limit))));
    notes.extend(rule.preset.as_ref().map(|preset| format!("from the preset {preset}")));
    if notes.is_empty() { entry.to_string() } else { format!("{entry} ({})", notes.join("; ")) }
}

fn describe_request(is_gained: bool, rule: &RequestRule, of: RequestsOf) -> (&'static str, String) {
    let (key, place) = match of {
        RequestsOf::Hosts(pattern) => (REQUESTS, pattern.to_string()),
        RequestsOf::Service(service) => ("service.requests", address(service)),
    };
    let text = match (rule.right(), is_gained) {
        (Some(right), true) if rule.only_reads() => format!("may {right} at {place}"),
        (Some(right), true) => format!("may {right} at {place}; {}", wording::DIRECT_PUSH),
        (Some(right), false) => format!("drops the right to {right} at {place}"),
        (None, true) => format!("allows \"{rule}\" at {place}"),
        (None, false) => format!("no longer allows all of \"{rule}\" at {place}"),
    };
    (key, text)
}

fn describe_uploads(
    UploadLimitChange { pattern, counted, old, new }: &UploadLimitChange,
) -> String {
    let counting = match counted.is_empty() {
        true => String::new(),
        false => format!(", counting the limit of {},", list(counted)),
    };
    format!("uploads to {pattern}{counting} from {} to {}", Size::from(*old), Size::from(*new))
}

fn describe_new_service(service: &Service) -> (&'static str, String) {
    let (key, destination) = match &service.to {
        Destination::Host(port) => ("service.to", format!("port {port} of this machine")),
        Destination::Sibling(name, port) => {
            ("service.to", format!("port {port} of the container {name}"))
        }
        Destination::Compose(name) => {
            ("service.compose", format!("a copy of the Compose service {name:?}"))
        }
    };
    (key, format!("opens {destination}, as {}", address(service)))
}

fn address(service: &Service) -> String {
    format!("{}:{}", service.name, service.port)
}

fn in_words(requests: &Requests) -> String {
    let mut phrases = wording::requests(requests.rules());
    phrases
        .extend(wording::pushes(requests.rules()).next().map(|_| wording::DIRECT_PUSH.to_owned()));
    phrases.join("; ")
}
