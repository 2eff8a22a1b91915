//! Serves the page in the cell. [`ringwall_protocol::page`] lists its routes.
//!
//! The agent can use every route, so the page is given nothing that could change the policy.

mod overview;
mod settings;

use futures_util::FutureExt;
use http_body_util::{BodyExt, Limited};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Request, Response, StatusCode};
use ringwall_policy::{HostName, reserved};
use serde::Serialize;

use self::overview::overview;
use self::settings::{git_login, settings};
use crate::admission::{DecisionLog, Nonce};
use crate::policy::PolicyInForce;
use crate::proof::Prover;
use crate::wire::response::{AnyBody, text};

/// Init's report may have this many bytes. It has a line for each check, and for each host that did
/// not answer.
const MAX_REPORT_BYTES: usize = 256 << 10;

/// Says whether `name` is the page's, or the one in [`ringwall_protocol::page::PROXY_URL`].
pub(crate) fn is_named(name: &HostName) -> bool {
    matches!(name.as_str().strip_suffix(reserved::ZONE), Some("" | "proxy."))
}

pub(crate) struct Page {
    prover: Prover,
    policy: &'static PolicyInForce,
    decisions: &'static DecisionLog,
    /// This is the certificate of the sandbox's CA, as PEM.
    ca_certificate: &'static str,
}

impl Page {
    pub(crate) fn new(
        prover: Prover,
        policy: &'static PolicyInForce,
        decisions: &'static DecisionLog,
        ca_certificate: &'static str,
    ) -> Self {
        Self { prover, policy, decisions, ca_certificate }
    }

    pub(crate) async fn answer(&self, request: Request<AnyBody>) -> Response<AnyBody> {
        let (head, body) = request.into_parts();
        let segments: Vec<_> = head.uri.path().split('/').skip(1).collect();
        let nonce = segments.get(1).and_then(|segment| Nonce::new(segment));
        let outcome = match (head.method.as_str(), &segments[..], nonce) {
            ("GET" | "HEAD", [""], _) => {
                let overview =
                    overview(&self.policy.get().policy, self.decisions.recent_refusals());
                Ok(text(StatusCode::OK, overview.trim_end()))
            }
            ("GET", ["settings"], _) => json(settings(&self.policy.get(), self.ca_certificate)),
            ("GET", ["ca.pem"], _) => Ok(text(StatusCode::OK, self.ca_certificate.trim_end())),
            ("GET", ["git-login", host], _) => {
                Ok(text(StatusCode::OK, &git_login(&self.policy.get(), host)))
            }
            ("PUT", ["proof", _], Some(nonce)) => {
                self.prover.begin(nonce, self.ca_certificate).and_then(json)
            }
            ("GET", ["proof", _], Some(nonce)) => self.prover.seen(&nonce).and_then(json),
            ("GET", ["proof", _, "hosts"], Some(nonce)) => {
                self.prover.try_hosts(&nonce).await.and_then(json)
            }
            ("POST", ["proof", _], Some(nonce)) => self.end_proof(&nonce, body).await,
            ("GET" | "HEAD", ..) => Ok(text(StatusCode::NOT_FOUND, "There is no such page.")),
            _ => Ok(text(
                StatusCode::METHOD_NOT_ALLOWED,
                "This page is read-only. Only a person can change the policy, outside the sandbox.",
            )),
        };
        outcome.unwrap_or_else(|error| text(StatusCode::CONFLICT, &format!("{error:#}")))
    }

    async fn end_proof(&self, nonce: &Nonce, body: AnyBody) -> anyhow::Result<Response<AnyBody>> {
        // The report is read only if its proof is running.
        self.prover.seen(nonce)?;
        let report = Limited::new(body, MAX_REPORT_BYTES).collect().boxed().await;
        let report = report.map_err(anyhow::Error::from_boxed)?.to_bytes();
        self.prover.end(nonce, serde_json::from_slice(&report)?)?;
        let mut response = Response::default();
        *response.status_mut() = StatusCode::NO_CONTENT;
        Ok(response)
    }
}

fn json(value: impl Serialize) -> anyhow::Result<Response<AnyBody>> {
    let mut response = text(StatusCode::OK, &serde_json::to_string(&value)?);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    Ok(response)
}
