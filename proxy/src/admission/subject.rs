//! Says what a decision is about, in the form that its audit record needs.

use std::net::SocketAddr;

use ringwall_policy::{HostName, Protocol, Target};
use ringwall_protocol::audit::{Content, DecisionFields, Fields, HttpFields, TlsFields, Verdict};

use crate::wire::destination::OriginalDestination;

/// A record keeps this much of a name, method or path that the agent chose.
const MAX_SHOWN_BYTES: usize = 1024;

/// A look-up is recorded with this port.
const DNS_PORT: u16 = 53;

/// These are the four kinds of audit record that hold a decision.
#[derive(Clone, Copy)]
pub(crate) enum DecisionKind {
    Dns,
    Tls,
    Http,
    Tcp,
}

/// A subject is the look-up, connection or request that a decision is about.
pub(crate) struct Subject {
    pub(super) kind: DecisionKind,
    pub(super) host: String,
    port: u16,
    target: Option<String>,
    pub(super) notes: Notes,
}

/// Notes are what a record says of its subject besides the host. No decision depends on them.
#[derive(Clone, Default)]
pub(crate) struct Notes {
    pub(crate) request: Option<RequestLine>,
    /// The proof caused this traffic, and the agent did not.
    pub(crate) is_from_proof: bool,
    /// The origin has this address.
    pub(crate) address: Option<SocketAddr>,
    /// The hello had an ECH extension.
    pub(crate) has_ech: bool,
    /// The proxy terminates the connection's TLS.
    pub(crate) is_inspected: bool,
    /// The secrets with these names were put into the request.
    pub(crate) secrets: Option<String>,
}

/// This holds a request's method and path as printable ASCII, without the query.
#[derive(Clone, Default)]
pub(crate) struct RequestLine {
    pub(crate) method: String,
    pub(crate) path: String,
    pub(crate) content: Content,
}

/// A ruling is the part of a record that says what was decided, and why.
pub(super) struct Ruling {
    pub(super) verdict: Verdict,
    pub(super) reason: &'static str,
    pub(super) rule: Option<String>,
    pub(super) detail: Option<String>,
    pub(super) error: Option<String>,
}

impl DecisionKind {
    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Dns => "dns",
            Self::Tls => "tls",
            Self::Http => "http",
            Self::Tcp => "tcp",
        }
    }
}

impl Notes {
    pub(crate) fn of_request(method: &str, path: &str) -> Self {
        let line = RequestLine {
            method: printable(method.as_bytes()),
            path: printable(path.as_bytes()),
            content: Content::default(),
        };
        Self { request: Some(line), ..Self::default() }
    }
}

impl Subject {
    pub(crate) fn of(target: &Target) -> Self {
        let kind = match target.protocol {
            Protocol::Tls => DecisionKind::Tls,
            Protocol::Http => DecisionKind::Http,
            Protocol::Tcp => DecisionKind::Tcp,
        };
        let subject = Self::new(kind, target.host.as_str().to_owned(), target.port);
        Self { target: Some(target.to_string()), ..subject }
    }

    /// Makes a subject from the bytes that a client sent as a name, which may not be a valid one.
    pub(crate) fn as_sent(kind: DecisionKind, name: &[u8], port: u16) -> Self {
        Self::new(kind, printable(name), port)
    }

    pub(crate) fn of_lookup(name: &[u8]) -> Self {
        Self::as_sent(DecisionKind::Dns, name, DNS_PORT)
    }

    /// Makes a subject for a client that sent no name, from the address that it connected to.
    pub(crate) fn unnamed(kind: DecisionKind, destination: &OriginalDestination) -> Self {
        let OriginalDestination { name, ip, port } = destination;
        Self::new(kind, name.as_ref().map_or_else(|| ip.to_string(), HostName::to_string), *port)
    }

    fn new(kind: DecisionKind, host: String, port: u16) -> Self {
        Self { kind, host, port, target: None, notes: Notes::default() }
    }

    /// Adds `notes`. If they have a request, the subject becomes that request.
    pub(crate) fn with(self, notes: Notes) -> Self {
        let kind = if notes.request.is_some() { DecisionKind::Http } else { self.kind };
        Self { kind, notes, ..self }
    }

    /// Returns the target as an allow entry, or else the name as the client sent it.
    pub(super) fn name(&self) -> &str {
        self.target.as_ref().unwrap_or(&self.host)
    }

    pub(super) fn into_fields(self, ruling: Ruling) -> Fields {
        let Self { kind, host, port, target, notes } = self;
        let decision = DecisionFields {
            host,
            port,
            verdict: ruling.verdict,
            reason: ruling.reason.to_owned(),
            rule: ruling.rule,
            detail: ruling.detail,
            target,
            count: None,
            proof: notes.is_from_proof,
            address: notes.address,
            error: ruling.error,
        };
        let inspected = notes.is_inspected;
        match kind {
            DecisionKind::Dns => Fields::Dns(decision),
            DecisionKind::Tcp => Fields::Tcp(decision),
            DecisionKind::Tls => Fields::Tls(TlsFields { decision, ech: notes.has_ech, inspected }),
            DecisionKind::Http => {
                let (line, content) =
                    notes.request.map(|line| ((line.method, line.path), line.content)).unzip();
                let (method, path) = line.unzip();
                Fields::Http(HttpFields {
                    decision,
                    inspected,
                    method,
                    path,
                    secret: notes.secrets,
                    content: content.unwrap_or_default(),
                })
            }
        }
    }
}

/// Turns bytes from the agent into printable ASCII of a bounded length.
fn printable(bytes: &[u8]) -> String {
    bytes[..bytes.len().min(MAX_SHOWN_BYTES)].escape_ascii().to_string()
}
