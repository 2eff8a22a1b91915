//! Serves `/metrics` and `/healthz` in the proxy's own namespace, which the cell cannot reach.

use std::convert::Infallible;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use anyhow::Context;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::time::timeout;
use tracing::warn;

use super::health::Health;
use crate::admission::HeldConnections;
use crate::metrics::Metrics;
use crate::quota::SlotPool;
use crate::socket::{self, HANDSHAKE_TIME};
use crate::wire::response::{AnyBody, text};

/// Prometheus's OpenTelemetry exporter uses this port, so scrapers know it.
const DEFAULT_ADDRESS: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 9464);

pub(super) struct Monitor {
    pub(super) metrics: &'static Metrics,
    pub(super) connection_slots: &'static SlotPool,
    pub(super) held: &'static HeldConnections,
    pub(super) health: &'static Health,
}

/// Listens at the address that was `asked` for. If none was and the default address is taken, the
/// proxy goes on without metrics.
pub(super) fn listen(asked: Option<SocketAddr>) -> anyhow::Result<Option<std::net::TcpListener>> {
    let listener = match (std::net::TcpListener::bind(asked.unwrap_or(DEFAULT_ADDRESS)), asked) {
        (Ok(listener), _) => listener,
        (Err(error), Some(address)) => {
            return Err(error).context(format!("cannot serve metrics at {address}"));
        }
        (Err(error), None) => {
            warn!(
                "no metrics at {DEFAULT_ADDRESS}: {error}; choose another address with --metrics"
            );
            return Ok(None);
        }
    };
    listener.set_nonblocking(true)?;
    Ok(Some(listener))
}

impl Monitor {
    pub(super) async fn serve(&'static self, listener: TcpListener) {
        loop {
            let stream = TokioIo::new(socket::accept(&listener).await);
            let service = service_fn(move |request: Request<Incoming>| async move {
                Ok::<_, Infallible>(self.answer(request.uri().path()))
            });
            let served = http1::Builder::new().keep_alive(false).serve_connection(stream, service);
            tokio::spawn(timeout(HANDSHAKE_TIME, served));
        }
    }

    fn answer(&self, path: &str) -> Response<AnyBody> {
        match path {
            "/healthz" if self.health.is_healthy() => text(StatusCode::OK, "ok"),
            "/healthz" => text(
                StatusCode::SERVICE_UNAVAILABLE,
                "the wall is missing, or the audit log cannot be written",
            ),
            "/metrics" => {
                let Metrics { open, held, healthy, .. } = self.metrics;
                open.set(self.connection_slots.in_use() as i64);
                held.set(self.held.list().iter().map(|held| held.connections as i64).sum());
                healthy.set(self.health.is_healthy().into());
                match self.metrics.encode() {
                    Ok(metrics) => text(StatusCode::OK, metrics.trim_end()),
                    Err(error) => text(StatusCode::INTERNAL_SERVER_ERROR, &error.to_string()),
                }
            }
            _ => text(StatusCode::NOT_FOUND, "see /metrics and /healthz"),
        }
    }
}
