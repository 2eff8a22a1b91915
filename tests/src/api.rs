//! Serves a scripted JSON API on loopback, in place of a service that cannot run in the lab.

use std::io;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;

use crate::Ca;

/// Runs a server that records each call and answers it from a script.
pub struct Api {
    /// The URL has no slash at its end.
    pub url: String,
    calls: Arc<Mutex<Vec<Call>>>,
    _runtime: Runtime,
}

/// Holds one request that an [`Api`] received.
#[derive(Clone, Debug)]
pub struct Call {
    pub method: String,
    pub path: String,
    pub query: String,
    pub authorization: Option<String>,
    pub if_none_match: Option<String>,
    pub body: Value,
    /// This is the status and the body of the reply, once there is one. A lost reply has neither.
    pub reply: Option<(u16, String)>,
}

/// Says how the script answers a call.
pub enum Answer {
    /// The reply has this status, these headers and this body.
    Reply(u16, Vec<(&'static str, String)>, String),
    /// The connection is closed with no reply.
    Lost,
}

impl Api {
    /// Starts the server, which speaks TLS if `ca` is given.
    pub fn start(ca: Option<&Ca>, script: impl FnMut(&Call) -> Answer + Send + 'static) -> Api {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let tls = ca.map(|ca| TlsAcceptor::from(ca.server(&["127.0.0.1".into()], &[])));
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let calls = Arc::new(Mutex::new(Vec::new()));
        let script = Arc::new(Mutex::new(script));
        let log = calls.clone();
        let service = service_fn(move |request: hyper::Request<Incoming>| {
            let log = log.clone();
            let script = script.clone();
            async move {
                let call = Call::read(request).await?;
                let index = {
                    let mut log = log.lock().unwrap();
                    log.push(call.clone());
                    log.len() - 1
                };
                let Answer::Reply(status, headers, body) = script.lock().unwrap()(&call) else {
                    return Err(io::Error::other("the reply is lost"));
                };
                log.lock().unwrap()[index].reply = Some((status, body.clone()));
                let reply = hyper::Response::builder().status(status);
                let reply =
                    headers.iter().fold(reply, |reply, (name, value)| reply.header(*name, value));
                Ok(reply.body(Full::new(Bytes::from(body))).unwrap())
            }
        });
        runtime.spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let tls = tls.clone();
                let service = service.clone();
                tokio::spawn(async move {
                    let stream = match tls {
                        Some(tls) => Either::Right(tls.accept(socket).await.ok()?),
                        None => Either::Left(socket),
                    };
                    http1::Builder::new().serve_connection(TokioIo::new(stream), service).await.ok()
                });
            }
        });
        Api { url, calls, _runtime: runtime }
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().unwrap().clone()
    }
}

impl Call {
    pub fn parameter(&self, name: &str) -> Option<String> {
        let value =
            self.query.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))?;
        Some(value.replace("%2F", "/").replace("%3A", ":"))
    }

    async fn read(request: hyper::Request<Incoming>) -> io::Result<Call> {
        let (head, body) = request.into_parts();
        let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
        let header = |name| head.headers.get(name).map(|value| value.to_str().unwrap().into());
        Ok(Call {
            method: head.method.to_string(),
            path: head.uri.path().to_owned(),
            query: head.uri.query().unwrap_or_default().to_owned(),
            authorization: header("authorization"),
            if_none_match: header("if-none-match"),
            body: serde_json::from_slice(&body).unwrap_or_default(),
            reply: None,
        })
    }
}

impl Answer {
    pub fn json(status: u16, body: Value) -> Answer {
        Answer::Reply(status, Vec::new(), body.to_string())
    }

    pub fn refusal(status: u16, message: &str) -> Answer {
        Answer::json(status, serde_json::json!({ "message": message }))
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Answer {
        if let Answer::Reply(_, headers, _) = &mut self {
            headers.push((name, value.to_string()));
        }
        self
    }
}
