//! This module decides which requests to the portal are the user's own.
//!
//! The token is never a cookie, which a browser would also send to every other port of this
//! machine, and so to a dev server that an agent publishes.

use anyhow::{Context, Result};
use hyper::Method;
use hyper::header::{AUTHORIZATION, HOST, ORIGIN};
use hyper::http::request::Parts;
use ring::rand::{SystemRandom, generate};
use subtle::ConstantTimeEq;

pub(super) struct Guard {
    port: u16,
    /// The token is made at each start, and is stored nowhere else.
    token: String,
}

/// This is a request that has passed the guard. Only [`Guard::admit`] makes one.
pub(super) struct OwnRequest(Parts);

#[derive(Debug, PartialEq)]
pub(super) enum Rejection {
    /// The request names another host, or comes from another site's page.
    Foreign,
    NoToken,
}

impl Guard {
    pub(super) fn new(port: u16) -> Result<Guard> {
        let random = generate::<[u8; 32]>(&SystemRandom::new()).ok();
        let token = hex::encode(random.context("the system gave no random bytes")?.expose());
        Ok(Guard { port, token })
    }

    pub(super) fn link(&self) -> String {
        format!("http://127.0.0.1:{}/?token={}", self.port, self.token)
    }

    pub(super) fn admit(&self, request: Parts) -> Result<OwnRequest, Rejection> {
        let all = |name| {
            request.headers.get_all(name).into_iter().map(|value| value.to_str().unwrap_or(""))
        };
        // Another site's name can be made to resolve to 127.0.0.1, but the Host header still shows
        // that name.
        let ours = ["127.0.0.1", "localhost"].map(|name| format!("{name}:{}", self.port));
        let [host] = all(HOST).collect::<Vec<_>>()[..] else { return Err(Rejection::Foreign) };
        let is_foreign = !ours.iter().any(|our| our == host)
            || request.uri.authority().is_some()
            || all(ORIGIN).any(|origin| origin.strip_prefix("http://") != Some(host));
        if is_foreign {
            return Err(Rejection::Foreign);
        }
        // A token in a link can only show the page. A request that changes something needs the
        // token in its header.
        let query = request.uri.query().filter(|_| request.method == Method::GET);
        let in_link =
            query.and_then(|query| query.split('&').find_map(|pair| pair.strip_prefix("token=")));
        let given = all(AUTHORIZATION).find_map(|value| value.strip_prefix("Bearer ")).or(in_link);
        match given.unwrap_or("").as_bytes().ct_eq(self.token.as_bytes()).into() {
            true => Ok(OwnRequest(request)),
            false => Err(Rejection::NoToken),
        }
    }
}

impl OwnRequest {
    pub(super) fn request(&self) -> &Parts {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::Rejection::*;
    use super::*;

    #[test]
    fn only_this_host_this_origin_and_the_whole_token_are_admitted() {
        let guard = Guard { port: 7000, token: "right".into() };
        let host = "host: 127.0.0.1:7000";
        let token = "authorization: Bearer right";
        for (line, headers, refusal) in [
            ("GET /?token=right", &[host][..], None),
            ("GET /?run=r1", &["host: localhost:7000", token], None),
            ("POST /cancel", &[host, token, "origin: http://127.0.0.1:7000"], None),
            ("GET /", &[host], Some(NoToken)),
            ("GET /?token=", &[host], Some(NoToken)),
            ("GET /?token=righ", &[host], Some(NoToken)),
            ("GET /?token=rightx", &[host], Some(NoToken)),
            ("GET /", &[host, "cookie: token=right"], Some(NoToken)),
            ("POST /cancel?token=right", &[host], Some(NoToken)),
            ("GET /", &[token], Some(Foreign)),
            ("GET /", &[token, "host: rebound.test:7000"], Some(Foreign)),
            ("GET /", &[token, "host: 127.0.0.1:7001"], Some(Foreign)),
            ("GET /", &[token, host, "host: rebound.test:7000"], Some(Foreign)),
            ("GET http://rebound.test/", &[token, host], Some(Foreign)),
            ("POST /cancel", &[host, token, "origin: null"], Some(Foreign)),
            ("POST /cancel", &[host, token, "origin: http://127.0.0.1:3000"], Some(Foreign)),
            ("GET /", &[host, token, "origin: http://127.0.0.1:7000.a.test"], Some(Foreign)),
        ] {
            let (method, uri) = line.split_once(' ').unwrap();
            let request = headers.iter().map(|header| header.split_once(": ").unwrap()).fold(
                hyper::Request::builder().method(method).uri(uri),
                |request, (name, value)| request.header(name, value),
            );
            let parts = request.body(()).unwrap().into_parts().0;
            assert_eq!(guard.admit(parts).err(), refusal, "{line} {headers:?}");
        }
    }
}
