//! The page in the cell. Its routes are listed in [`ringwall_protocol::page`].

use std::fmt::Write;

use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{Request, Response, StatusCode};
use ringwall_policy::{Decision, HostName, Mode, reserved};
use ringwall_protocol::page::{self, Blocked, Settings};
use serde::Serialize;

use crate::authority;
use crate::http::{Body, text};
use crate::proof::{self, Nonce};
use crate::proxy::Proxy;

/// A report has a line for each check and for each host that did not answer.
const MAX_REPORT_BYTES: usize = 256 << 10;

/// Whether `name` is the page's, or the one in [`page::PROXY_URL`].
pub(crate) fn is_named(name: &HostName) -> bool {
    matches!(name.as_str().strip_suffix(reserved::ZONE), Some("" | "proxy."))
}

pub(crate) async fn answer(proxy: &'static Proxy, request: Request<Incoming>) -> Response<Body> {
    let (head, body) = request.into_parts();
    let segments: Vec<_> = head.uri.path().split('/').skip(1).collect();
    let nonce = segments.get(1).and_then(|segment| Nonce::new(segment));
    let outcome = match (head.method.as_str(), &segments[..], nonce) {
        ("GET" | "HEAD", [""], _) => Ok(text(StatusCode::OK, overview(proxy).trim_end())),
        ("GET", ["settings"], _) => json(settings(proxy)),
        ("GET", ["ca.pem"], _) => Ok(text(StatusCode::OK, proxy.authority.certificate.trim_end())),
        ("PUT", ["proof", _], Some(nonce)) => proof::begin(proxy, nonce).and_then(json),
        ("GET", ["proof", _], Some(nonce)) => proxy.proofs.seen(&nonce).and_then(json),
        ("GET", ["proof", _, "hosts"], Some(nonce)) => {
            proof::try_hosts(proxy, &nonce).await.and_then(json)
        }
        ("POST", ["proof", _], Some(nonce)) => end_proof(proxy, &nonce, body).await,
        ("GET" | "HEAD", ..) => Ok(text(StatusCode::NOT_FOUND, "There is no such page.")),
        _ => Ok(text(
            StatusCode::METHOD_NOT_ALLOWED,
            "This page is read-only. Only a person can change the policy, outside the sandbox.",
        )),
    };
    outcome.unwrap_or_else(|error| text(StatusCode::CONFLICT, &format!("{error:#}")))
}

async fn end_proof(proxy: &Proxy, nonce: &Nonce, body: Incoming) -> anyhow::Result<Response<Body>> {
    proxy.proofs.seen(nonce)?;
    let bytes = Limited::new(body, MAX_REPORT_BYTES)
        .collect()
        .await
        .map_err(anyhow::Error::from_boxed)?
        .to_bytes();
    proof::end(proxy, nonce, serde_json::from_slice(&bytes)?)?;
    let mut response = Response::default();
    *response.status_mut() = StatusCode::NO_CONTENT;
    Ok(response)
}

fn json(value: impl Serialize) -> anyhow::Result<Response<Body>> {
    let mut response = text(StatusCode::OK, &serde_json::to_string(&value)?);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    Ok(response)
}

fn settings(proxy: &Proxy) -> Settings {
    let loaded = proxy.loaded();
    let policy = &loaded.policy;
    let own_root = authority::inspected(policy).next().map(|_| proxy.authority.certificate.clone());
    let blocked = policy.proof.blocked.iter().map(|host| Blocked {
        host: host.to_string(),
        allowed_by: match policy.decide_lookup(host) {
            Decision::Deny(_) => None,
            Decision::Allow(permit) => {
                Some(permit.rule().map_or_else(|| permit.code().to_owned(), ToString::to_string))
            }
            Decision::Ask => Some("mode = \"ask\"".to_owned()),
        },
    });
    let mut warnings: Vec<_> = policy.snapshot.warnings.clone().into_iter().collect();
    if policy.network.upstream.as_ref().is_some_and(|upstream| upstream.resolves) {
        warnings.push((
            "hosts".to_owned(),
            "upstream_resolves = true: the upstream proxy looks names up, so no address is vetted"
                .to_owned(),
        ));
    }
    if policy.snapshot.learn {
        warnings.push((
            "hosts".to_owned(),
            "learning: every public host that is not denied is open".to_owned(),
        ));
    }
    Settings {
        policy_digest: loaded.digest.clone(),
        source_digest: policy.snapshot.source.clone(),
        landlock_optional: policy.sandbox.landlock_optional,
        memory: policy.sandbox.memory,
        cpus: policy.sandbox.cpus,
        pids: policy.sandbox.pids,
        env: policy.sandbox.env.clone(),
        secrets: policy
            .secrets
            .iter()
            .filter(|(_, secret)| !secret.hosts.is_empty())
            .map(|(name, _)| name.clone())
            .collect(),
        roots: own_root
            .into_iter()
            .chain(loaded.extra_roots.iter().map(|root| page::pem(root)))
            .collect(),
        blocked: blocked.collect(),
        warnings,
    }
}

/// What an agent reads to learn why something did not work.
fn overview(proxy: &Proxy) -> String {
    let loaded = proxy.loaded();
    let network = &loaded.policy.network;
    let allowed = network.allow.iter().map(|rule| match &rule.requests {
        Some(requests) => format!(
            "{}, only: {}",
            rule.entry,
            requests.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
        ),
        None => rule.entry.to_string(),
    });
    let services =
        loaded.policy.services.iter().map(|service| format!("{}:{}", service.name, service.port));
    let mut page = include_str!("page.txt").replace("{proxy}", page::PROXY_URL);
    if network.mode == Mode::Ask {
        page.push_str("A connection to a host that is not listed waits for a person's answer.\n");
    }
    for (title, lines) in [
        ("Latest refusals", proxy.recent.list()),
        ("Allowed", allowed.chain(services).collect()),
        ("Denied", network.deny.iter().map(ToString::to_string).collect()),
    ] {
        let lines = if lines.is_empty() { "nothing".to_owned() } else { lines.join("\n  ") };
        let _ = write!(page, "\n{title}:\n  {lines}\n");
    }
    page
}
