//! Makes the responses that the proxy writes itself.

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Response, StatusCode};

pub(crate) type BodyError = Box<dyn std::error::Error + Send + Sync>;

/// Every message has this type of body, whoever made it and whichever version of HTTP carries it.
pub(crate) type AnyBody = UnsyncBoxBody<Bytes, BodyError>;

pub(crate) fn whole(bytes: Bytes) -> AnyBody {
    Full::new(bytes).map_err(|never| match never {}).boxed_unsync()
}

/// Makes a response of one or more lines. It is plain text, because git shows that to its user.
pub(crate) fn text(status: StatusCode, lines: &str) -> Response<AnyBody> {
    typed(status, "text/plain; charset=utf-8", format!("{lines}\n").into())
}

pub(crate) fn typed(
    status: StatusCode,
    media_type: &'static str,
    body: Bytes,
) -> Response<AnyBody> {
    let mut response = Response::new(whole(body));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}
