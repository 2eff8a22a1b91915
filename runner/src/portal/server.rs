//! This module is the portal's HTTP server. Every request passes the guard, and then reads the page
//! or performs one action.

use std::convert::Infallible;
use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use ringwall_base::error::{self, Exit, Failure};
use ringwall_sandbox::Options;
use ringwall_sandbox::portal_port;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};

use super::actions::Actions;
use super::guard::{Guard, OwnRequest, Rejection};
use super::scan::BackgroundScanner;
use super::{Page, Portal, SCRIPT};

/// Each open page uses one or two connections. Connections past this limit wait.
const MAX_CONNECTIONS: usize = 128;

/// The limit is generous, because a browser adds the cookies of every other server on this machine.
const MAX_HEAD_BYTES: usize = 64 << 10;

/// The limit has room for a percent-encoded answer of several pages, in any writing system.
const MAX_BODY_BYTES: usize = 256 << 10;

/// This deadline applies to a request's head, and again to its body.
const READ_DEADLINE: Duration = Duration::from_secs(10);

/// A pause after a failed `accept` lets descriptors free up when the machine has run out of them.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

const HTML: &str = "text/html; charset=utf-8";
const TEXT: &str = "text/plain; charset=utf-8";

pub struct PortalServer {
    listener: TcpListener,
    _port: File,
    handler: Arc<RequestHandler>,
}

struct RequestHandler {
    guard: Guard,
    portal: Portal,
    background: BackgroundScanner,
    actions: Actions,
}

/// A reply has a status, a media type and a body.
type ResponseParts = (StatusCode, &'static str, String);

impl PortalServer {
    /// Listens on loopback. The runs that the page resumes get `options`.
    pub async fn bind(port: u16, options: Options) -> Result<PortalServer> {
        let portal = Portal::new(Some(SCRIPT))?;
        let (listener, lock) = portal_port::listen(port)?;
        let guard = Guard::new(listener.local_addr()?.port())?;
        let background = BackgroundScanner::start().await;
        let actions = Actions::new(portal.store.clone(), background.clone(), options);
        Ok(PortalServer {
            listener,
            _port: lock,
            handler: Arc::new(RequestHandler { guard, portal, background, actions }),
        })
    }

    /// Returns the page's address, with its token.
    pub fn link(&self) -> String {
        self.handler.guard.link()
    }

    pub async fn serve(&self) -> Result<Infallible> {
        let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        loop {
            let place = places.clone().acquire_owned().await?;
            let Ok((stream, _)) = self.listener.accept().await else {
                sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let handler = self.handler.clone();
            let connection = http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(READ_DEADLINE)
                .max_buf_size(MAX_HEAD_BYTES)
                .keep_alive(false)
                .serve_connection(
                    TokioIo::new(stream),
                    service_fn(move |request| handler.clone().respond(request)),
                );
            // A connection's failure concerns only its client, so it is ignored.
            tokio::spawn(async move { (connection.await.ok(), place) });
        }
    }
}

impl RequestHandler {
    async fn respond(
        self: Arc<Self>,
        request: Request<Incoming>,
    ) -> Result<hyper::Response<Full<Bytes>>> {
        let (head, body) = request.into_parts();
        let (status, media, text) = match self.guard.admit(head) {
            Ok(admitted) => self.clone().route(admitted, body).await?,
            Err(Rejection::Foreign) => {
                (StatusCode::FORBIDDEN, TEXT, "This is not the portal's own page.".into())
            }
            // The locked page holds no data. Its script has the token if this tab has opened the
            // link before.
            Err(Rejection::NoToken) => {
                let page = self.portal.render(&Page { locked: true, ..Page::default() })?;
                (StatusCode::UNAUTHORIZED, HTML, page)
            }
        };
        let policy = format!("{}; frame-ancestors 'none'", self.portal.templates.policy());
        let response = hyper::Response::builder()
            .status(status)
            .header("content-type", media)
            .header("content-security-policy", policy)
            .header("cache-control", "no-store")
            .header("cross-origin-opener-policy", "same-origin")
            .header("cross-origin-resource-policy", "same-origin")
            // Under `no-referrer`, some browsers call the page's own origin `null`.
            .header("referrer-policy", "same-origin")
            .header("www-authenticate", "Bearer")
            .header("x-content-type-options", "nosniff");
        Ok(response.body(text.into())?)
    }

    async fn route(self: Arc<Self>, admitted: OwnRequest, body: Incoming) -> Result<ResponseParts> {
        let method = &admitted.request().method;
        let uri = admitted.request().uri.clone();
        if method == Method::GET && uri.path() == "/" {
            return spawn_blocking(move || self.page(uri.query().unwrap_or(""))).await?;
        }
        if method != Method::POST {
            return Ok((StatusCode::NOT_FOUND, TEXT, "The portal has one page.".into()));
        }
        let form = timeout(READ_DEADLINE, Limited::new(body, MAX_BODY_BYTES).collect()).await;
        let Ok(Ok(form)) = form else {
            let text =
                format!("A form must arrive at once, and within {} KiB.", MAX_BODY_BYTES >> 10);
            return Ok((StatusCode::PAYLOAD_TOO_LARGE, TEXT, text));
        };
        // The action runs in a task of its own, so that closing the page does not leave it half
        // done.
        let action = async move { self.actions.perform(uri.path(), &form.to_bytes()).await };
        Ok(match tokio::spawn(action).await? {
            Ok(message) => (StatusCode::OK, TEXT, message),
            Err(error) => (status_of(&error), TEXT, error_text(&error)),
        })
    }

    fn page(&self, query: &str) -> Result<ResponseParts> {
        let view =
            serde_urlencoded::from_str(query).context(Failure::usage("there is no such view"));
        Ok(match view.and_then(|view| self.portal.show(&view, &self.background.latest())) {
            Ok(page) => (StatusCode::OK, HTML, page),
            Err(error) => {
                let page = Page { problem: Some(error_text(&error)), ..Page::default() };
                (status_of(&error), HTML, self.portal.render(&page)?)
            }
        })
    }
}

fn status_of(error: &anyhow::Error) -> StatusCode {
    match error::exit_of(error) {
        Exit::USAGE => StatusCode::BAD_REQUEST,
        Exit::NO | Exit::DECIDE => StatusCode::CONFLICT,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

fn error_text(error: &anyhow::Error) -> String {
    let text = error::render(error);
    let lines = text.trim_start_matches("error: ").lines().map(ringwall_base::text::escape);
    lines.collect::<Vec<_>>().join("\n")
}
