//! Makes the response that tells a client why its request did not go through.

use hyper::header::{self, HeaderValue};
use hyper::{Response, StatusCode, Version};
use ringwall_policy::Api;

use crate::admission::{Cause, Refused, Stopped};
use crate::models::error_body;
use crate::wire::error::WireError;
use crate::wire::response::{AnyBody, text, typed};

/// A request to a model's `api` is answered in that API's own form of error, which harnesses show.
pub(super) fn explain(stopped: Stopped, version: Version, api: Option<Api>) -> Response<AnyBody> {
    let (status, code, message) = match &stopped {
        Stopped::Failed(error) => (
            StatusCode::BAD_GATEWAY,
            "unreachable",
            format!("Ringwall allows this request, but {error}"),
        ),
        Stopped::Refused(Refused { cause, explanation }) => {
            let status = match cause {
                Cause::Wire(WireError::Malformed(_)) => StatusCode::BAD_REQUEST,
                _ if api.is_some() => cause.model_status(),
                _ => StatusCode::FORBIDDEN,
            };
            (status, cause.code(), explanation.clone())
        }
    };
    let mut response = match api {
        Some(api) => typed(
            status,
            "application/json",
            error_body(api, status, code, &message).to_string().into(),
        ),
        None => text(status, &message),
    };
    if let Stopped::Refused(Refused { cause, .. }) = stopped {
        let headers = response.headers_mut();
        if api.is_some() {
            headers.insert("x-should-retry", HeaderValue::from_static("false"));
        }
        if matches!(cause, Cause::Wire(WireError::Malformed(_))) && version != Version::HTTP_2 {
            headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
    }
    response
}
