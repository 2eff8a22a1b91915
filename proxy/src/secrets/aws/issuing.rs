//! Refuses the AWS calls whose answer is a new credential, which the agent could take elsewhere.
//!
//! An AWS service may answer in more protocols than its SDK uses. So a call is looked for in each
//! place where any protocol names one, and in any case.

use std::sync::LazyLock;

use hyper::header;
use hyper::http::request::Parts;

use super::super::fields::{decode_text, parameters};
use crate::wire::error::WireError;

/// STS is made for issuing credentials and keeps gaining ways to, so it may be asked only this.
const STS_CALL: &str = "getcalleridentity";

/// A body that is searched for a call's name may have this many bytes. SageMaker's have the most, 6 MB.
pub(super) const MAX_BODY_BYTES: usize = 8 << 20;

/// A request names one call, in two or three words.
const MAX_WORDS: usize = 64;

struct Call {
    service: &'static str,
    name: &'static str,
    /// A call of a REST API has a method and a path.
    route: Option<(&'static str, &'static str)>,
}

static CALLS: LazyLock<Vec<Call>> = LazyLock::new(|| {
    let lines = include_str!("issuing-calls.txt").lines().filter(|line| !line.starts_with('#'));
    let read = |line: &'static str| {
        let mut words = line.split(' ');
        Some(Call {
            service: words.next()?,
            name: words.next()?,
            route: words.next().zip(words.next()),
        })
    };
    lines.filter_map(read).collect()
});

fn calls_of(service: &str) -> impl Iterator<Item = &'static Call> {
    CALLS.iter().filter(move |call| call.service.eq_ignore_ascii_case(service))
}

/// Says whether [`check`] needs the body of a request to `service`. A REST API names no call there.
pub(super) fn reads_body(service: &str) -> bool {
    calls_of(service).any(|call| call.route.is_none())
}

pub(super) fn check(service: &str, head: &Parts, body: &[u8]) -> Result<(), WireError> {
    let refuse = |call: &str| Err(WireError::NotSigned(format!("{call} issues credentials")));
    if reads_body(service) && head.headers.contains_key(header::CONTENT_ENCODING) {
        return refuse("an encoded body could hide a call that");
    }
    if calls_of(service).next().is_none() {
        return Ok(());
    }
    let path = decode_text(&decode_text(head.uri.path())).to_lowercase();
    let segments: Vec<_> = path.split(['/', '\\', ';']).filter(|part| !part.is_empty()).collect();
    let named = named_calls(head, &segments, if reads_body(service) { body } else { &[] });
    if named.len() > MAX_WORDS {
        return refuse("so many names could hide a call that");
    }
    if service.eq_ignore_ascii_case("sts")
        && (named.is_empty() || named.iter().any(|name| name != STS_CALL))
    {
        return refuse("any call to STS but GetCallerIdentity");
    }
    let mut calls = calls_of(service);
    match calls
        .find(|call| named.contains(&call.name.to_lowercase()) || call.has_route(head, &segments))
    {
        Some(call) => refuse(call.name),
        None => Ok(()),
    }
}

/// Returns the calls that a request names, in lower case: in `X-Amz-Target`, in an `Action` of its
/// query or its body, or in the path of Smithy's RPC.
fn named_calls(head: &Parts, segments: &[&str], body: &[u8]) -> Vec<String> {
    let body = String::from_utf8_lossy(body);
    let in_body =
        body.split(['&', ';']).filter(|field| field.len() > "action=".len()).flat_map(parameters);
    let fields = parameters(head.uri.query().unwrap_or_default()).chain(in_body);
    let actions = fields.filter(|(name, _)| name == "action" || name == "operation");
    let targets = head.headers.get_all("x-amz-target").iter();
    let targets = targets.map(|target| String::from_utf8_lossy(target.as_bytes()));
    let in_path = segments.windows(2).filter(|two| two[0] == "operation").map(|two| two[1].into());
    let mut names = Vec::new();
    for text in actions.map(|(_, value)| value).chain(targets).chain(in_path) {
        let words = text.split(|letter: char| !letter.is_ascii_alphanumeric());
        names.extend(
            words.filter(|word| !word.is_empty()).take(MAX_WORDS + 1).map(str::to_ascii_lowercase),
        );
        if names.len() > MAX_WORDS {
            break;
        }
    }
    names
}

impl Call {
    /// Says whether the fixed parts of this call's path are in `segments`, in order. That also holds
    /// for each spelling of the path with dots, doubled slashes or escapes.
    fn has_route(&self, head: &Parts, segments: &[&str]) -> bool {
        let Some((method, route)) = self.route else { return false };
        let (path, query) = route.split_once('?').unwrap_or((route, ""));
        let parts = || path.split('/').filter(|part| !part.is_empty());
        let mut rest = segments.iter();
        let has_parameter = |wanted: &str| {
            parameters(head.uri.query().unwrap_or_default()).any(|(name, _)| name == wanted)
        };
        head.method.as_str().eq_ignore_ascii_case(method)
            && segments.len() >= parts().count()
            && parts()
                .filter(|part| *part != "*")
                .all(|part| rest.any(|own| own.eq_ignore_ascii_case(part)))
            && parameters(query).all(|(name, _)| name.is_empty() || has_parameter(&name))
    }
}
