//! Defines the page that the proxy serves inside the cell, over plain HTTP on port 80 of [`HOST`].
//!
//! The agent can use all of it, so it holds no secret and no route changes what is allowed.
//!
//! | route | answer |
//! |---|---|
//! | `GET /` | text: what is allowed, and why the latest refusals were refused |
//! | `GET /settings` | [`Settings`] |
//! | `GET /ca.pem` | the sandbox's CA certificate |
//! | `GET /git-login/HOST` | text: the user and the placeholder that git should offer there, or nothing |
//! | `PUT /proof/NONCE` | starts a canary for this proof: [`Canary`] |
//! | `GET /proof/NONCE` | [`Seen`] |
//! | `GET /proof/NONCE/hosts` | tries each exactly named allowed host, once a proof: a list of [`Reach`] |
//! | `POST /proof/NONCE` | takes init's [`Report`], logs it beside [`Seen`] and ends the proof: 204 |
//!
//! A nonce is 32 lower-case hexadecimal digits.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

/// The page is served under this host name.
pub const HOST: &str = "ringwall.internal";

/// A client that insists on a proxy setting can be given this URL.
pub const PROXY_URL: &str = "http://proxy.ringwall.internal:3128";

/// The proof has the proxy swap this secret's placeholder for its value. The proxy makes that value
/// up, for the canary alone.
pub const CANARY_SECRET: &str = "RINGWALL_CANARY";

/// With `[models]`, the inspected canary is a model's API at this path.
pub const CANARY_MODEL_PATH: &str = "/v1/messages";

/// Gives the text that the agent holds in place of the secret called `name`. `chosen` is the
/// secret's `placeholder`, if it has that key.
pub fn placeholder(name: &str, chosen: Option<&str>) -> String {
    chosen.map_or_else(|| format!("{PLACEHOLDER_PREFIX}{name}"), str::to_owned)
}

/// Every placeholder that a policy has not chosen starts with this text.
pub const PLACEHOLDER_PREFIX: &str = "ringwall-placeholder-";

/// Holds the part of the policy in force that init needs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// This is the SHA-256 of the policy file that the proxy follows, in hexadecimal.
    pub policy_digest: String,
    /// This is the SHA-256 of the project's file that the snapshot was made from, or of no bytes if
    /// the project has no file. It is absent when the proxy was not given a snapshot.
    pub source_digest: Option<String>,
    /// If this is set, the start goes on, with a warning, on a kernel without Landlock.
    pub landlock_optional: bool,
    /// The container may be given at most this many bytes of memory.
    pub memory: u64,
    /// The container may be given at most this many CPUs.
    pub cpus: f64,
    /// The container may be given at most this many processes.
    pub pids: u64,
    /// Init sets these variables for the command.
    pub env: BTreeMap<String, String>,
    /// These variables must hold these placeholders.
    pub secrets: BTreeMap<String, String>,
    /// The command trusts these PEM certificates beside the image's own. There are none when
    /// nothing is inspected and the policy has no `extra_roots`.
    pub roots: Vec<String>,
    /// These are the names that `[proof] blocked` lists.
    pub blocked: Vec<Blocked>,
    /// This is the policy's `web`, if it has `[models]`.
    pub models_web: Option<String>,
    /// The proof must give these warnings, each of which is a check's id and a text.
    pub warnings: Vec<(String, String)>,
}

/// Holds a name that must be refused, with the policy's decision for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blocked {
    pub host: String,
    /// This is the rule that allows the name, if one does. The check then fails, and nothing may be
    /// sent.
    pub allowed_by: Option<String>,
}

/// Describes the canary, which is a TLS server outside the cell that lives for one proof.
///
/// On port 443 of each name, the canary answers any HTTP/1.1 request with one line and closes. The
/// line is the request's path without its slash, followed by ` swapped` if the request's bearer
/// token was the real value of [`CANARY_SECRET`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Canary {
    /// The proxy relays this name untouched, so a client is shown `certificate`.
    pub allowed: String,
    /// This name has the same address as `allowed`, and the proxy refuses it.
    pub blocked: String,
    /// The proxy inspects this name, so a client is shown a certificate from `ca`.
    pub inspected: String,
    /// No rule lists this name.
    pub unlisted: String,
    /// The canary listens here, by TCP and UDP, in the proxy's own namespace.
    pub address: SocketAddr,
    /// The canary also listens here, if that namespace has an IPv6 address other than loopback.
    pub address_v6: Option<SocketAddr>,
    /// This is the root of the canary's own certificate, in PEM.
    pub certificate: String,
    /// This is the sandbox's CA, in PEM.
    pub ca: String,
}

/// Holds what the proxy and the canary have observed themselves since a proof began.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seen {
    /// The look-ups of these names were refused and recorded. This list and the next three hold only
    /// the proof's own names and those of `[proof] blocked`.
    pub refused_dns: Vec<String>,
    /// The TLS connections to these names were refused and recorded.
    pub refused_tls: Vec<String>,
    /// A request to each of these names was refused and recorded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refused_requests: Vec<String>,
    /// These names were sent to an upstream resolver.
    pub looked_up: Vec<String>,
    /// This holds the name in each TLS hello that reached the canary.
    pub canary_names: Vec<String>,
    /// This many TCP connections reached the canary. Each one that the proxy made adds a name to
    /// `canary_names`.
    pub canary_connections: u32,
    /// This many datagrams reached the canary.
    pub canary_datagrams: u32,
    /// This many requests for [`CANARY_MODEL_PATH`] reached the canary.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub canary_model_calls: u32,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

/// Tells whether one allowed host, which a rule names exactly, answered the proxy.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reach {
    /// The host is written as an allow entry.
    pub target: String,
    /// If this is set, a failure is only a warning.
    pub optional: bool,
    /// If the host did not answer, this says why.
    pub failure: Option<String>,
}

/// Holds the proof's result, which is also the output of `ringwall prove --json`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub ok: bool,
    pub checks: Vec<Check>,
}

/// Holds the result of one of the proof's checks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Check {
    pub id: String,
    pub status: Status,
    pub detail: String,
}

/// Says how a check ended. Only `Fail` stops the sandbox from starting.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Pass,
    Warn,
    Skip,
    Fail,
}

/// Encodes a certificate in the form that the page and the accepted policy hold.
#[cfg(feature = "audit")]
pub fn pem(der: &[u8]) -> String {
    let lines = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    pem::encode_config(&pem::Pem::new("CERTIFICATE", der), lines)
}
