//! Opens an HTTP connection to an origin, and sends requests on it.

mod client_side;
mod http1;
mod http2;
mod unsent;

use std::io;
use std::sync::Arc;

use hyper::{Request, Response, Version};
use ringwall_policy::{Protocol, Route, Target};
use tokio::time::timeout;

pub(super) use self::client_side::ClientSide;
use self::http1::Http1;
use self::http2::Http2;
use super::interims::Interims;
use super::unanswered::SendError;
use crate::admission::{Admitted, Dialled, Flow, Recorded, Stopped};
use crate::dial::{CONNECT_TIME, Dialler, Link, Metered};
use crate::policy::PolicyInForce;
use crate::quota::Slot;
use crate::socket;
use crate::tls::Connector;
use crate::wire::response::AnyBody;

pub(super) struct Origin {
    pub(super) target: Target,
    pub(super) route: Route,
    pub(super) dialled: Option<Dialled>,
    sender: Sender,
}

enum Sender {
    Http1(Http1),
    /// The pool has one clone of this, and each request in flight has one.
    Http2(Arc<Http2>),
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
        client: ClientSide,
    ) -> Result<Origin, Stopped> {
        let (link, flow) = self.dialler.dial(admitted).await?;
        let target = flow.permit().target().clone();
        let route = flow.permit().route().clone();
        let dialled = flow.dialled;
        let shaken = timeout(CONNECT_TIME, self.handshake(link, flow, slot, client)).await;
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
        client: ClientSide,
    ) -> io::Result<Sender> {
        let stream = match link {
            Link::Tunnel(stream) => {
                return Http1::start(Metered::new(stream, flow), slot, client)
                    .await
                    .map(Sender::Http1);
            }
            Link::Tcp(stream) => stream,
        };
        socket::keep_alive(&stream)?;
        if flow.permit().target().protocol != Protocol::Tls {
            return Http1::start(Metered::new(stream, flow), slot, client).await.map(Sender::Http1);
        }
        let loaded = self.policy.get();
        let connector = match flow.permit().route() {
            Route::Canary => self.canary_connector,
            Route::Named | Route::Service(_) => &loaded.connector,
        };
        let host = flow.permit().target().host.clone();
        let connecting = connector.handshake(&host, client.version, Metered::new(stream, flow))?;
        let stream = connecting.into_fallible().await.map_err(|(error, mut stream)| {
            stream.flow.fail(&error);
            error
        })?;
        Ok(match stream.get_ref().1.alpn_protocol() {
            Some(b"h2") => Sender::Http2(Http2::start(stream, slot, client).await?.into()),
            _ => Sender::Http1(Http1::start(stream, slot, client).await?),
        })
    }
}

impl Origin {
    pub(super) fn version(&self) -> Version {
        match self.sender {
            Sender::Http1(_) => Version::HTTP_11,
            Sender::Http2(_) => Version::HTTP_2,
        }
    }

    /// Sends a request, for which the caller must show a record.
    pub(super) async fn send(
        &mut self,
        request: Request<AnyBody>,
        interims: &Interims,
        slot: Option<Arc<Slot>>,
        _: Recorded,
    ) -> Result<Response<AnyBody>, SendError> {
        match &mut self.sender {
            Sender::Http1(sender) => sender.send(request, interims).await,
            Sender::Http2(sender) => sender.send(request, interims, slot).await,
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

    /// Returns the number of streams that an HTTP/2 origin allows at once.
    pub(super) fn max_streams(&self) -> Option<usize> {
        let Sender::Http2(sender) = &self.sender else { return None };
        Some(sender.max_streams())
    }

    /// Says whether the pool's connection could start a request without waiting for another.
    pub(super) fn has_room(&self) -> bool {
        match &self.sender {
            Sender::Http1(sender) => !sender.is_sending(),
            Sender::Http2(sender) => Arc::strong_count(sender) <= sender.max_streams(),
        }
    }

    /// Says whether this connection takes no more requests.
    pub(super) fn is_closed(&self) -> bool {
        match &self.sender {
            Sender::Http1(sender) => sender.is_closed(),
            Sender::Http2(sender) => sender.is_closed(),
        }
    }
}
