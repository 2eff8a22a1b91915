//! Defines the requests to a running proxy. They travel over a Unix socket that only the proxy's
//! container has.
//!
//! `ringwall-proxy control --socket PATH REQUEST` sends one [`Request`] as a line of JSON and
//! prints one [`Response`] the same way.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::audit::Head;

/// Asks something of a running proxy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Request {
    /// Writes out folded refusals, then answers with [`Response::Status`].
    Status,
    /// Reads the policy file at once rather than at the next poll. The response is a status, or the
    /// reason why the file was refused.
    Reload,
    /// Allows one entry, for a time or until the sandbox ends. Deny rules and the baseline still win.
    Grant { entry: String, seconds: Option<u64> },
    /// Answers the connections that are held for one [`Held::target`].
    Answer { target: String, allow: bool },
    /// Turns this connection into the tunnel for `host:` services. There is no response.
    Tunnel,
}

/// Answers a [`Request`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "result", rename_all = "snake_case")]
pub enum Response {
    Done,
    Status(Status),
    Error { message: String },
}

/// Describes the state of a running proxy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    /// The proxy has the cell's listeners and can write its log.
    pub healthy: bool,
    /// This is the SHA-256 of the policy file in force.
    pub policy_digest: String,
    /// If the file on disk is not the one in force, this says why.
    pub policy_error: Option<String>,
    /// This identifies the last record of the audit log.
    pub head: Head,
    pub held: Vec<Held>,
}

/// Describes the connections to one target that wait for a person's answer, in `ask` mode.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Held {
    /// The target is one name, port and protocol, written as an allow entry.
    pub target: String,
    pub connections: usize,
    pub since: Timestamp,
}
