//! Explains a placeholder that is where its secret does not go.
//!
//! Such a request would get a bare 401 from the origin. The refusal names the key that mends it.

use hyper::header;
use hyper::http::request::Parts;
use ringwall_policy::MARK;

use super::fields::{Field, decode_text, pairs};
use super::host::{HostSecrets, is_in_name};
use super::values::SecretValue;
use crate::wire::error::WireError;

/// A refusal repeats this many characters of a name or a path that the agent chose.
const MAX_SHOWN: usize = 200;

/// Refuses a request that has a placeholder. Call this only if no secret was put into it.
pub(super) fn check(host: &HostSecrets, head: &Parts, form: &[Field]) -> Result<(), WireError> {
    for secret in host.given() {
        let Some((place, setting)) = find(secret, head, form) else { continue };
        let name = &secret.name;
        let remedy = match secret.settings.is_aws() {
            true => {
                "AWS keys go only into a SigV4 signature, in the Authorization header".to_owned()
            }
            false => {
                format!("If the API takes its key there, add this to [secret.{name}]: {setting}")
            }
        };
        return Err(WireError::Misplaced { secret: name.clone(), place: place.to_owned(), remedy });
    }
    Ok(())
}

/// Returns the part of the request that has the placeholder, and the setting for that place.
fn find(secret: &SecretValue, head: &Parts, form: &[Field]) -> Option<(&'static str, String)> {
    let placeholder = secret.placeholder.as_str();
    // One placeholder can be the start of another's name.
    let is_in = |text: &str| {
        let mut rests =
            text.match_indices(placeholder).map(|(at, _)| &text[at + placeholder.len()..]);
        rests.any(|rest| !rest.bytes().next().is_some_and(is_in_name))
    };
    let request = |path: &str| quoted(&format!("{} {path}", head.method));
    let path = decode_text(head.uri.path());
    if is_in(&path) {
        return Some((
            "its path",
            format!("path = [{}]", request(&path.replace(placeholder, MARK))),
        ));
    }
    let field =
        |key, name: &str| format!("{key}.{} = [{}]", quoted(name), request(head.uri.path()));
    let mut query = pairs(head.uri.query().unwrap_or_default());
    if let Some((name, _)) = query.find(|(_, value)| is_in(&decode_text(value))) {
        return Some(("its query", field("query", &decode_text(name))));
    }
    // Some clients label any body as a form, so only a field's whole value counts.
    if let Some(Field { name, .. }) =
        form.iter().find(|field| field.value == placeholder.as_bytes())
    {
        return Some(("its form", field("form", &String::from_utf8_lossy(name))));
    }
    // A browser repeats the URL of its page in Referer.
    let mut headers = head.headers.iter().filter(|(name, _)| *name != header::REFERER);
    let (name, value) = headers.find(|(_, value)| value.to_str().is_ok_and(is_in))?;
    let template = if value == placeholder { "" } else { ", and its text as `template`" };
    Some(("a header", format!("header = {}{template}", quoted(name.as_str()))))
}

fn quoted(text: &str) -> String {
    let shown: String = text.chars().take(MAX_SHOWN).flat_map(char::escape_default).collect();
    format!("\"{shown}\"")
}
