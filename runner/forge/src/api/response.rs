//! This module works out whether a response means a redirect, a next page, a rate limit or an
//! error. It does no I/O.

use std::time::Duration;

use jiff::Timestamp;
use ringwall_base::excerpt::clip;
use serde_json::Value;
use ureq::http::{HeaderMap, Method};
use url::Url;

/// If a response names no time to wait, GitHub asks for a minute, doubled at each further limit.
const UNSTATED_WAIT: Duration = Duration::from_secs(60);

/// This much of a server's error message is enough to show the cause.
const MESSAGE_BYTES: usize = 500;

/// Each rate limit has a header for what remains and a header for the time of its reset. The number
/// says how many units of that time make a second.
const ALLOWANCES: [(&str, &str, i64); 5] = [
    ("x-ratelimit-remaining", "x-ratelimit-reset", 1),
    ("ratelimit-remaining", "ratelimit-reset", 1),
    ("x-ratelimit-requests-remaining", "x-ratelimit-requests-reset", 1000),
    ("x-ratelimit-endpoint-requests-remaining", "x-ratelimit-endpoint-requests-reset", 1000),
    ("x-ratelimit-complexity-remaining", "x-ratelimit-complexity-reset", 1000),
];

#[derive(Clone)]
pub(super) struct Response {
    pub(super) method: Method,
    pub(super) url: Url,
    pub(super) status: u16,
    pub(super) headers: HeaderMap,
    pub(super) body: Vec<u8>,
}

/// This error says why a request failed.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct RequestError {
    /// The status is `None` if no response came. Nobody then knows whether the request took effect.
    pub(super) status: Option<u16>,
    pub(super) message: String,
}

impl RequestError {
    /// Returns whether `error` is a failure after which the same request may work later.
    pub fn is_temporary(error: &anyhow::Error) -> bool {
        let error = error.downcast_ref::<RequestError>();
        error.is_some_and(|error| matches!(error.status, None | Some(408 | 500 | 502..=504)))
    }
}

/// Returns the HTTP status with which a request was refused, if `error` is such a refusal.
pub fn status_of(error: &anyhow::Error) -> Option<u16> {
    error.downcast_ref::<RequestError>()?.status
}

/// Returns whether the server's own message in `error` has this text.
pub fn says(error: &anyhow::Error, text: &str) -> bool {
    error.root_cause().to_string().contains(text)
}

impl Response {
    pub(super) fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok().map(str::trim)
    }

    pub(super) fn location(&self) -> Option<Url> {
        let moved = matches!(self.status, 301..=303 | 307 | 308);
        self.url.join(self.header("location").filter(|_| moved)?).ok()
    }

    /// Returns the next page from the `Link` headers of RFC 8288. A link's target may contain
    /// commas, but no angle brackets.
    pub(super) fn next_page(&self) -> Option<Url> {
        let values = self.headers.get_all("link").iter().flat_map(|value| value.to_str());
        let mut links =
            values.flat_map(|value| value.split('<')).filter_map(|link| link.split_once('>'));
        let is_next = |parameters: &str| {
            let pairs = parameters.split([';', ',']).filter_map(|pair| pair.split_once('='));
            let relations = pairs.filter(|(name, _)| name.trim() == "rel").map(|(_, value)| value);
            relations.flat_map(|value| value.split(['"', ' '])).any(|relation| relation == "next")
        };
        self.url.join(links.find(|(_, parameters)| is_next(parameters))?.0).ok()
    }

    /// Returns how long to wait, if this response is a rate limit. `before` counts the limits that
    /// the request has already met.
    pub(super) fn rate_limit(&self, before: u32) -> Option<Duration> {
        let stated = self.stated_wait();
        let is_limit = match self.status {
            429 => true,
            // Jira asks for a wait with a 503. For a write, a 503 does not prove that nothing
            // happened, so only a read is repeated.
            503 => stated.is_some() && self.method == Method::GET,
            403 if stated.is_some() || self.message().to_lowercase().contains("rate limit") => true,
            _ => self.graphql_codes().iter().any(|code| code.starts_with("RATE")),
        };
        is_limit.then(|| stated.unwrap_or(UNSTATED_WAIT * (1 << before)))
    }

    fn stated_wait(&self) -> Option<Duration> {
        let date = |text: &str| {
            jiff::fmt::rfc2822::parse(text).ok().map(|time| time.timestamp().as_second())
        };
        // The times are by the server's clock, and this machine's clock may differ.
        let now = self.header("date").and_then(date).unwrap_or(Timestamp::now().as_second());
        let after = self.header("retry-after");
        let after = after.and_then(|text| text.parse().ok().or_else(|| Some(date(text)? - now)));
        let spent = ALLOWANCES.iter().filter(|(left, ..)| self.header(left) == Some("0"));
        let resets = spent.filter_map(|(_, reset, scale)| {
            let reset = self.header(reset)?;
            // Jira gives the time of the reset in ISO 8601.
            let iso = || reset.parse().ok().map(Timestamp::as_second);
            let second = reset.parse().ok().map(|count: i64| count / scale).or_else(iso)?;
            Some(second.saturating_sub(now - 1))
        });
        after.or(resets.max()).map(|seconds| Duration::from_secs(seconds.max(1).unsigned_abs()))
    }

    /// Returns the error that this response reports, if any. If the server repeats `token` in its
    /// message, the token is removed.
    pub(super) fn error(&self, token: &str) -> Option<RequestError> {
        let codes = self.graphql_codes();
        let has = |wanted: &[&str]| codes.iter().any(|code| wanted.contains(&code.as_str()));
        let status = match self.status {
            200..300 if codes.is_empty() => return None,
            _ if has(&["AUTHENTICATION_ERROR"]) => 401,
            _ if has(&["FORBIDDEN", "INSUFFICIENT_SCOPES"]) => 403,
            _ if has(&["INTERNAL_ERROR", "LOCK_TIMEOUT"]) => 500,
            // Linear has no error code for something that does not exist.
            _ if has(&["NOT_FOUND"]) || self.message().starts_with("Entity not found") => 404,
            200..300 => 422,
            status => status,
        };
        let said = clip(&self.message().replace(token, "[token]"), MESSAGE_BYTES);
        Some(RequestError {
            status: Some(status),
            message: format!("{status} {said}").trim().to_owned(),
        })
    }

    /// Returns the error codes in the body. A GraphQL server reports errors there, often with the
    /// status 200.
    fn graphql_codes(&self) -> Vec<String> {
        if !self.url.path().ends_with("/graphql") {
            return Vec::new();
        }
        let body: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        // GitHub puts the code beside the message. Linear's own client uses the `type` extension,
        // which is written with spaces.
        let codes = |error: &Value| {
            let more = &error["extensions"];
            [&error["type"], &more["type"], &more["code"]]
                .map(|code| code.as_str().unwrap_or("").to_uppercase().replace(' ', "_"))
        };
        body["errors"].as_array().into_iter().flatten().flat_map(codes).collect()
    }

    fn message(&self) -> String {
        let body: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let keys = ["message", "error", "error_description", "errorMessages", "errors"];
        keys.iter().flat_map(|key| sentences(&body[key])).collect::<Vec<_>>().join("; ")
    }
}

fn sentences(value: &Value) -> Vec<String> {
    match value {
        Value::String(text) if !text.is_empty() => vec![text.clone()],
        Value::Array(values) => values.iter().flat_map(sentences).collect(),
        Value::Object(fields) if fields.contains_key("message") => sentences(&value["message"]),
        // GitHub names a wrong field in this form.
        Value::Object(fields) if fields.contains_key("code") && fields.contains_key("field") => {
            vec![[&value["field"], &value["code"]].map(sentences).concat().join(": ")]
        }
        Value::Object(fields) => (fields.iter())
            .flat_map(|(key, value)| {
                sentences(value).into_iter().map(move |sentence| format!("{key}: {sentence}"))
            })
            .collect(),
        _ => Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn response(status: u16, headers: &[(&'static str, &str)], body: &str) -> Response {
        let date = [("date", "Sun, 09 Sep 2001 01:46:40 GMT")];
        let headers = headers.iter().chain(&date);
        Response {
            method: Method::POST,
            url: "https://a.test/graphql".parse().unwrap(),
            status,
            headers: headers.map(|&(k, v)| (k.parse().unwrap(), v.parse().unwrap())).collect(),
            body: body.into(),
        }
    }

    #[test]
    fn each_service_is_waited_for_as_long_as_it_asks() {
        let wait = |status, headers: &[_], body| {
            response(status, headers, body).rate_limit(1).map(|wait| wait.as_secs())
        };
        let github = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1000000030")];
        let linear = [
            ("x-ratelimit-requests-remaining", "0"),
            ("x-ratelimit-requests-reset", "1000000040000"),
        ];
        assert_eq!(wait(429, &[("retry-after", "7")], ""), Some(7));
        assert_eq!(wait(429, &[("retry-after", "Sun, 09 Sep 2001 01:47:00 GMT")], ""), Some(20));
        assert_eq!(wait(403, &github, ""), Some(31));
        assert_eq!(wait(200, &github, r#"{"errors":[{"type":"RATE_LIMITED"}]}"#), Some(31));
        assert_eq!(
            wait(400, &linear, r#"{"errors":[{"extensions":{"code":"RATELIMITED"}}]}"#),
            Some(41)
        );
        assert_eq!(
            wait(403, &[], r#"{"message":"You have exceeded a secondary rate limit"}"#),
            Some(120)
        );
        let jira = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "2001-09-09T01:47Z")];
        assert_eq!(wait(429, &jira, ""), Some(21));
        let busy = || response(503, &[("retry-after", "7")], "");
        assert_eq!(Response { method: Method::GET, ..busy() }.rate_limit(0).unwrap().as_secs(), 7);
        assert_eq!(busy().rate_limit(0), None);
        assert_eq!(wait(200, &github, "{}"), None);
        assert_eq!(wait(403, &[], r#"{"message":"Resource not accessible"}"#), None);
    }

    #[test]
    fn the_next_page_is_found_among_other_links() {
        let next = |link| response(200, &[("link", link)], "").next_page().map(String::from);
        let both = r#"<https://a.test/?p=1>; rel="prev", <https://a.test/?l=a,b&p=3>; rel="next""#;
        assert_eq!(next(both).unwrap(), "https://a.test/?l=a,b&p=3");
        assert_eq!(next(r#"<https://a.test/?next=1>; rel="last""#), None);
    }

    #[test]
    fn a_complaint_is_shown_without_the_token() {
        let body = r#"{"message":"Bad s3cret","errors":[{"message":"Line is outside the diff"}]}"#;
        let error = response(422, &[], body).error("s3cret").unwrap();
        assert_eq!(error.message, "422 Bad [token]; Line is outside the diff");
    }
}
