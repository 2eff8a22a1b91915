//! Opens an HTTP connection to an origin, and sends requests on it.

use std::io;

use hyper::body::Incoming;
use hyper::client::conn::{TrySendError, http1, http2};
use hyper::{Request, Response, Version};
use hyper_util::rt::{TokioExecutor, TokioIo};
use ringwall_policy::{Protocol, Route, Target};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;

use super::body::Upload;
use super::limits::{MAX_STREAMS, ORIGIN_WINDOW, SEND_BUFFER};
use crate::admission::{Admitted, Dialled, Flow, Recorded, Stopped};
use crate::dial::{CONNECT_TIME, Dialler, Link, Metered};
use crate::policy::PolicyInForce;
use crate::quota::Slot;
use crate::socket;
use crate::tls::Connector;
use crate::wire::head::MAX_HEAD_BYTES;

pub(super) struct Origin {
    pub(super) target: Target,
    pub(super) route: Route,
    pub(super) dialled: Option<Dialled>,
    sender: Sender,
}

enum Sender {
    Http1(http1::SendRequest<Upload>),
    Http2(http2::SendRequest<Upload>),
}

/// The opener turns an admitted connection into one that can carry requests.
pub(crate) struct OriginOpener {
    dialler: &'static Dialler,
    policy: &'static PolicyInForce,
    /// This connector trusts the canary's certificate, and no other.
    canary_connector: &'static Connector,
}

impl OriginOpener {
    pub(crate) fn new(
        dialler: &'static Dialler,
        policy: &'static PolicyInForce,
        canary_connector: &'static Connector,
    ) -> Self {
        Self { dialler, policy, canary_connector }
    }

    /// Dials, and then makes the handshakes. The connection holds `slot` until it closes.
    pub(super) async fn open(
        &self,
        admitted: Admitted,
        slot: Slot,
        client_version: Version,
    ) -> Result<Origin, Stopped> {
        let (link, flow) = self.dialler.dial(admitted).await?;
        let target = flow.permit().target().clone();
        let route = flow.permit().route().clone();
        let dialled = flow.dialled;
        let shaken = timeout(CONNECT_TIME, self.handshake(link, flow, slot, client_version)).await;
        let sender = shaken.unwrap_or_else(|late| Err(late.into())).map_err(|error| {
            Stopped::Failed(format!("the handshake with {} failed: {error}", target.host))
        })?;
        Ok(Origin { target, route, dialled, sender })
    }

    async fn handshake(
        &self,
        link: Link,
        flow: Flow,
        slot: Slot,
        client_version: Version,
    ) -> io::Result<Sender> {
        let stream = match link {
            Link::Tunnel(stream) => return start_http1(Metered::new(stream, flow), slot).await,
            Link::Tcp(stream) => stream,
        };
        socket::keep_alive(&stream)?;
        if flow.permit().target().protocol != Protocol::Tls {
            return start_http1(Metered::new(stream, flow), slot).await;
        }
        let loaded = self.policy.get();
        let connector = match flow.permit().route() {
            Route::Canary => self.canary_connector,
            Route::Named | Route::Service(_) => &loaded.connector,
        };
        let host = flow.permit().target().host.clone();
        let connecting = connector.handshake(&host, client_version, Metered::new(stream, flow))?;
        let stream = connecting.into_fallible().await.map_err(|(error, mut stream)| {
            stream.flow.fail(&error);
            error
        })?;
        match stream.get_ref().1.alpn_protocol() {
            Some(b"h2") => start_http2(stream, slot).await,
            _ => start_http1(stream, slot).await,
        }
    }
}

async fn start_http1(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    slot: Slot,
) -> io::Result<Sender> {
    let (sender, connection) = http1::Builder::new()
        .max_buf_size(MAX_HEAD_BYTES)
        .handshake(TokioIo::new(stream))
        .await
        .map_err(io::Error::other)?;
    tokio::spawn(async move {
        let _slot = slot;
        connection.with_upgrades().await
    });
    Ok(Sender::Http1(sender))
}

async fn start_http2(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    slot: Slot,
) -> io::Result<Sender> {
    let (sender, connection) = http2::Builder::new(TokioExecutor::new())
        .max_send_buf_size(SEND_BUFFER)
        .initial_stream_window_size(ORIGIN_WINDOW)
        .initial_connection_window_size(ORIGIN_WINDOW * MAX_STREAMS)
        .max_header_list_size(MAX_HEAD_BYTES as u32)
        .handshake(TokioIo::new(stream))
        .await
        .map_err(io::Error::other)?;
    tokio::spawn(async move {
        let _slot = slot;
        connection.await
    });
    Ok(Sender::Http2(sender))
}

impl Origin {
    pub(super) fn version(&self) -> Version {
        match self.sender {
            Sender::Http1(_) => Version::HTTP_11,
            Sender::Http2(_) => Version::HTTP_2,
        }
    }

    /// Sends a request, for which the caller must show a record. A request that was never sent
    /// comes back in the error.
    pub(super) async fn send(
        &mut self,
        request: Request<Upload>,
        _: Recorded,
    ) -> Result<Response<Incoming>, TrySendError<Request<Upload>>> {
        match &mut self.sender {
            Sender::Http1(sender) => {
                // If the connection has closed, the send below reports it.
                let _ = sender.ready().await;
                sender.try_send_request(request).await
            }
            Sender::Http2(sender) => sender.try_send_request(request).await,
        }
    }

    /// Returns another handle on this connection, if it can carry many requests at once.
    pub(super) fn share(&self) -> Option<Self> {
        let Sender::Http2(sender) = &self.sender else { return None };
        Some(Self {
            target: self.target.clone(),
            route: self.route.clone(),
            dialled: self.dialled,
            sender: Sender::Http2(sender.clone()),
        })
    }

    pub(super) fn is_closed(&self) -> bool {
        match &self.sender {
            Sender::Http1(sender) => sender.is_closed(),
            Sender::Http2(sender) => sender.is_closed(),
        }
    }
}
