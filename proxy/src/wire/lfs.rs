//! Reads the messages of Git LFS's batch API.

use hyper::http::request::Parts;
use hyper::{Method, Uri};
use ringwall_policy::{HostName, Pattern};
use serde_json::{Map, Value};

pub(crate) const MEDIA_TYPE: &str = "application/vnd.git-lfs+json";

pub(crate) fn is_batch(head: &Parts) -> bool {
    head.method == Method::POST
        && head.uri.path().ends_with("/info/lfs/objects/batch")
        && head.uri.query().is_none()
}

/// Returns a batch request written anew, if it asks only for downloads. Servers differ on a key that
/// is repeated, and Go's match keys in any case, so the result has the operation exactly once.
pub(crate) fn as_download(body: &[u8]) -> Option<String> {
    let request: Map<String, Value> = serde_json::from_slice(body).ok()?;
    let mut operations = request.iter().filter(|(key, _)| key.to_uppercase() == "OPERATION");
    let is_download =
        operations.next().is_some_and(|(key, value)| key == "operation" && value == "download")
            && operations.next().is_none();
    is_download.then(|| Value::Object(request).to_string())
}

/// Returns the name and the value of each header that a batch's answer tells the client to send to
/// one of `hosts`.
pub(crate) fn action_headers<'a>(
    answer: &'a mut Value,
    hosts: &[Pattern],
) -> impl Iterator<Item = (&'a String, &'a mut String)> {
    let is_for_hosts = |action: &&mut Value| {
        let uri = action["href"].as_str().and_then(|href| href.parse::<Uri>().ok());
        let host = uri.and_then(|uri| uri.host()?.parse::<HostName>().ok());
        host.is_some_and(|host| hosts.iter().any(|pattern| pattern.matches(&host)))
    };
    let objects = answer.get_mut("objects").and_then(Value::as_array_mut).into_iter().flatten();
    let actions = objects.filter_map(|object| object.get_mut("actions")?.as_object_mut());
    let actions = actions.flat_map(Map::values_mut).filter(is_for_hosts);
    let headers = actions.filter_map(|action| action.get_mut("header")?.as_object_mut()).flatten();
    headers.filter_map(|(name, value)| match value {
        Value::String(text) => Some((name, text)),
        _ => None,
    })
}
