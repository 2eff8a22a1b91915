//! Makes the responses that the proxy writes itself.

use bytes::Bytes;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Response, StatusCode};

pub(crate) type BodyError = Box<dyn std::error::Error + Send + Sync>;

/// Every response has this type of body, whether the proxy or an origin made it.
pub(crate) type ResponseBody = UnsyncBoxBody<Bytes, BodyError>;

/// Makes a response of one or more lines. It is plain text, because git shows that to its user.
pub(crate) fn text(status: StatusCode, lines: &str) -> Response<ResponseBody> {
    let body = Full::from(format!("{lines}\n")).map_err(|never| match never {});
    let mut response = Response::new(body.boxed_unsync());
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response
}
