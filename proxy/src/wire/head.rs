//! Reads what a request's head says, and rewrites the head for the origin.

use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::http::uri::{Authority, PathAndQuery, Scheme};
use hyper::{Method, Uri, Version};
use ringwall_policy::{HostName, Protocol, Target};

use super::destination::OriginalDestination;
use super::error::WireError;

/// The head of a request or a response may have this many bytes. Servers stop at 8 to 32 KiB.
pub(crate) const MAX_HEAD_BYTES: usize = 64 << 10;
pub(crate) const MAX_HEADERS: usize = 100;

/// These headers describe one hop, so they are not passed on (RFC 9110, section 7.6.1).
const HOP_HEADERS: [&str; 8] = [
    "connection",
    "keep-alive",
    "proxy-connection",
    "proxy-authorization",
    "proxy-authenticate",
    "te",
    "transfer-encoding",
    "upgrade",
];

/// Frameworks take these headers in place of the request's own method or path.
const OVERRIDES: [&str; 5] = [
    "x-http-method-override",
    "x-http-method",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
];

/// A connection's scope says where the requests on it may go.
pub(crate) enum RequestScope {
    /// Each request goes to the host that it names, at the port that the client connected to.
    Plain(OriginalDestination),
    /// The client has a proxy setting, so each request goes to the host and port that it names.
    Proxy,
    /// Each request goes to this service, whatever host it names.
    Service(Target),
    /// Each request goes to the host in the TLS hello, and must name that host too.
    Inspected(Target),
}

/// Returns the one host that a request names, in its URL or in its Host header.
pub(crate) fn authority(scope: &RequestScope, head: &Parts) -> Result<Authority, WireError> {
    let mut values = head.headers.get_all(header::HOST).iter();
    let named = match (values.next(), values.next()) {
        (Some(only), None) => Some(
            Authority::try_from(only.as_bytes())
                .map_err(|_| WireError::Malformed("its Host is not a host"))?,
        ),
        (None, _) => None,
        _ => return Err(WireError::Malformed("it has two Host headers")),
    };
    let authority = match (head.uri.authority(), named) {
        (Some(one), Some(other)) if !one.host().eq_ignore_ascii_case(other.host()) => {
            return Err(WireError::OtherHost);
        }
        (Some(one), _) => one.clone(),
        (None, named) => named
            .or_else(|| implied(scope, head))
            .ok_or(WireError::Malformed("it has no Host header"))?,
    };
    // The parser accepts a login, and a port that is not a number. A server might read either of
    // them as the host.
    match authority.as_str().strip_prefix(authority.host()) {
        Some("") => Ok(authority),
        Some(port)
            if port.starts_with(':') && !port.contains('@') && authority.port().is_some() =>
        {
            Ok(authority)
        }
        _ => Err(WireError::Malformed("its Host is not a host")),
    }
}

/// Returns the host of an HTTP/1.0 request that names none, if its connection leads to only one.
fn implied(scope: &RequestScope, head: &Parts) -> Option<Authority> {
    let (RequestScope::Service(target) | RequestScope::Inspected(target)) = scope else {
        return None;
    };
    target.host.as_str().parse().ok().filter(|_| head.version == Version::HTTP_10)
}

/// Returns the path with its query.
pub(crate) fn whole_path(uri: &Uri) -> &str {
    uri.path_and_query().map_or("/", PathAndQuery::as_str)
}

/// Returns the body's type in lower case and without parameters, if the head gives exactly one.
pub(crate) fn media_type(headers: &HeaderMap) -> Option<String> {
    let mut values = headers.get_all(header::CONTENT_TYPE).iter();
    let only = values.next().filter(|_| values.next().is_none())?.to_str().ok()?;
    Some(only.split(';').next()?.trim().to_ascii_lowercase())
}

pub(crate) fn is_json(headers: &HeaderMap) -> bool {
    media_type(headers).is_some_and(|name| name.contains("json"))
}

pub(crate) fn content_length(headers: &HeaderMap) -> Option<usize> {
    headers.get(header::CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

/// Says whether a head describes a body. Servers parse none that has no type.
pub(crate) fn has_body(headers: &HeaderMap) -> bool {
    headers.contains_key(header::CONTENT_TYPE) && content_length(headers) != Some(0)
}

/// Says whether the sender of an HTTP/1 message will close the connection after it.
pub(crate) fn closes_connection(headers: &HeaderMap) -> bool {
    connection_options(headers).any(|option| option.eq_ignore_ascii_case(b"close"))
}

fn connection_options(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    let values = headers.get_all(header::CONNECTION).iter();
    values.flat_map(|value| value.as_bytes().split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
}

/// Returns the target of a request that names `authority`.
pub(crate) fn target(
    scope: &RequestScope,
    head: &Parts,
    authority: &Authority,
) -> Result<Target, WireError> {
    let host = || HostName::from_wire(authority.host().as_bytes());
    let target = match scope {
        RequestScope::Service(target) => return Ok(target.clone()),
        RequestScope::Inspected(target) if host().as_ref() != Ok(&target.host) => {
            return Err(WireError::OtherHost);
        }
        RequestScope::Inspected(target) => target.clone(),
        RequestScope::Plain(destination) => {
            Target { host: host()?, port: destination.port, protocol: Protocol::Http }
        }
        RequestScope::Proxy if head.uri.scheme() != Some(&Scheme::HTTP) => {
            return Err(WireError::Malformed("a proxy takes CONNECT, or an http:// URL"));
        }
        RequestScope::Proxy => Target {
            host: host()?,
            port: authority.port_u16().unwrap_or(80),
            protocol: Protocol::Http,
        },
    };
    match authority.port_u16() {
        Some(port) if port != target.port => Err(WireError::OtherHost),
        _ => Ok(target),
    }
}

/// Refuses a request whose body or meaning the origin could read in another way.
pub(crate) fn check(head: &Parts) -> Result<(), WireError> {
    let mut codings = head.headers.get_all(header::TRANSFER_ENCODING).iter();
    if head.method == Method::CONNECT {
        Err(WireError::Malformed("CONNECT would open a tunnel that is not judged"))
    } else if codings
        .next()
        .is_some_and(|coding| !coding.as_bytes().eq_ignore_ascii_case(b"chunked"))
        || codings.next().is_some()
    {
        Err(WireError::Malformed("it has a transfer coding other than chunked"))
    } else {
        Ok(())
    }
}

/// Refuses a header that would make the origin act on another method or path than was judged.
pub(crate) fn check_overrides(headers: &HeaderMap) -> Result<(), WireError> {
    let overrides = |name: &str| OVERRIDES.iter().any(|known| is_same_name(known, name));
    match headers.keys().find(|name| overrides(name.as_str())) {
        Some(name) => Err(WireError::Override(format!("the {name} header"))),
        None => Ok(()),
    }
}

/// Says whether a server could take two headers for one. CGI and its heirs read an underscore as a
/// hyphen.
pub(crate) fn is_same_name(one: &str, other: &str) -> bool {
    let read = |byte: u8| if byte == b'_' { b'-' } else { byte.to_ascii_lowercase() };
    one.len() == other.len() && one.bytes().map(read).eq(other.bytes().map(read))
}

/// Says whether a request asks for a WebSocket. No other change of protocol is passed on, because
/// after one to `h2c`, for example, requests would pass unjudged.
pub(crate) fn wants_websocket(head: &Parts) -> bool {
    head.version == Version::HTTP_11 && head.method == Method::GET && is_websocket(&head.headers)
}

pub(crate) fn is_websocket(headers: &HeaderMap) -> bool {
    headers
        .get(header::UPGRADE)
        .is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

pub(crate) fn remove_hop_headers(headers: &mut HeaderMap) {
    let listed = connection_options(headers).filter_map(|name| HeaderName::from_bytes(name).ok());
    let known = headers.keys().filter(|name| HOP_HEADERS.contains(&name.as_str())).cloned();
    let hop_headers: Vec<_> = listed.chain(known).collect();
    // A length that stands beside a coding is not the body's (RFC 9112, section 6.3).
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    // The origin of a gRPC call needs `TE: trailers` to arrive.
    let takes_trailers = headers.get(header::TE).is_some_and(|value| value == "trailers");
    for name in hop_headers {
        headers.remove(name);
    }
    if takes_trailers {
        headers.insert(header::TE, HeaderValue::from_static("trailers"));
    }
}

pub(crate) fn add_websocket_headers(headers: &mut HeaderMap) {
    headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
}

/// Rewrites a head for an origin that speaks `version`, with the host in the one place that this
/// version has for it.
pub(crate) fn rewrite_for_origin(
    head: &mut Parts,
    authority: &Authority,
    version: Version,
) -> Result<(), hyper::http::Error> {
    let path = head.uri.path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/"));
    if version == Version::HTTP_2 {
        head.headers.remove(header::HOST);
        head.uri = Uri::builder()
            .scheme(Scheme::HTTPS)
            .authority(authority.clone())
            .path_and_query(path)
            .build()?;
    } else {
        head.headers.insert(header::HOST, authority.as_str().try_into()?);
        head.uri = path.into();
        // HTTP/2 may split the Cookie header, and HTTP/1.1 may not (RFC 9113, section 8.2.3).
        let cookies: Vec<_> =
            head.headers.get_all(header::COOKIE).iter().map(HeaderValue::as_bytes).collect();
        if cookies.len() > 1 {
            let joined = HeaderValue::from_bytes(&cookies.join(&b"; "[..]))?;
            head.headers.insert(header::COOKIE, joined);
        }
    }
    head.version = version;
    Ok(())
}
