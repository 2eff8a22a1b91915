//! Removes from a request to a model's host the headers that the proxy does not know.
//!
//! Gateways take headers that name another server to call, and Google takes one that hides a reply's
//! usage. Clients add harmless headers all the time, so an unknown one is dropped and not refused.

use hyper::HeaderMap;
use hyper::header::{self, HeaderName, HeaderValue};
use ringwall_policy::Models;

const NAMES: [&str; 22] = [
    "accept",
    "cache-control",
    "chatgpt-account-id",
    "content-length",
    "content-type",
    "conversation_id",
    // A cookie stays, so that it is refused as a stranger's credential.
    "cookie",
    "expect",
    "host",
    "idempotency-key",
    "if-none-match",
    "originator",
    "sec-websocket-key",
    "sec-websocket-version",
    "session-id",
    "session_id",
    "thread-id",
    "user-agent",
    "version",
    "x-app",
    "x-client-request-id",
    "x-goog-api-client",
];

/// The providers, their SDKs and their harnesses keep the names that start so for themselves.
const PREFIXES: [&str; 10] = [
    "anthropic-",
    "openai-",
    "x-amz-",
    "x-claude-",
    "x-codex-",
    "x-oai-",
    "x-openai-",
    "x-opencode-",
    "x-responsesapi-",
    "x-stainless-",
];

/// `is_credential` says which further headers carry a key at this host.
pub(crate) fn keep_known_headers(
    headers: &mut HeaderMap,
    models: &Models,
    is_credential: impl Fn(&HeaderName) -> bool,
) {
    let is_known = |name: &HeaderName| {
        NAMES.contains(&name.as_str())
            || PREFIXES.iter().any(|prefix| name.as_str().starts_with(prefix))
            || models.pass.iter().any(|own| own.eq_ignore_ascii_case(name.as_str()))
            || is_credential(name)
    };
    for name in Vec::from_iter(headers.keys().filter(|name| !is_known(name)).cloned()) {
        headers.remove(name);
    }
    // The usage could not be read in a compressed reply.
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
}
