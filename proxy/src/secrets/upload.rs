//! Lets a resumable upload to a model's provider go on only if it began in this sandbox.
//!
//! Google takes the ID of an upload session in place of a key, so a stranger's session would put
//! the agent's data in the stranger's account.

use std::borrow::Cow;

use hyper::http::{request, response};
use ringwall_policy::{HostName, presets};

use super::fields::parameters;
use super::host::HostSecrets;
use super::tokens::IssuedTokens;
use crate::wire::error::WireError;

/// Each of Google's two protocols gives the URL of a new session in one of these headers.
const SESSION_HEADERS: [&str; 2] = ["x-goog-upload-url", "location"];

fn is_provider(host: &HostName) -> bool {
    presets::account_hosts().contains_key(host)
}

fn session_ids(query: &str) -> impl Iterator<Item = Cow<'_, str>> {
    parameters(query).filter(|(name, _)| name.replace('_', "") == "uploadid").map(|(_, id)| id)
}

pub(super) fn may_begin(host: &HostName, head: &request::Parts) -> bool {
    head.uri.path().contains("/upload/") && is_provider(host)
}

/// Refuses a query that names a session which the host has not issued to this sandbox.
pub(super) fn check(host: &HostSecrets, query: &str) -> Result<(), WireError> {
    let is_ours = |id: &str| host.tokens.find(id).is_some_and(|(by, _)| by == host.host.as_str());
    if !is_provider(host.host) || session_ids(query).all(|id| is_ours(&id)) {
        return Ok(());
    }
    Err(WireError::ForeignCredential {
        place: "its query's upload_id parameter".to_owned(),
        remedy: "Begin the upload again, in this sandbox".to_owned(),
    })
}

/// Learns the session that a response issues. It is kept under the host's name, which no secret can
/// have, so it opens nothing else.
pub(super) fn learn(tokens: &IssuedTokens, host: &HostName, head: &response::Parts) {
    let urls = SESSION_HEADERS.iter().filter_map(|name| head.headers.get(*name)?.to_str().ok());
    for (_, query) in
        urls.filter(|_| head.status.is_success()).filter_map(|url| url.split_once('?'))
    {
        // The URL repeats the request's query, so a second ID could be the agent's own words.
        if let [id] = &session_ids(query).collect::<Vec<_>>()[..] {
            tokens.learn(host.as_str(), id, id);
        }
    }
}
