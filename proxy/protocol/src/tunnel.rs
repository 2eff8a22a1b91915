//! The tunnel carries many TCP streams over one pipe, such as the standard streams of an engine
//! exec.
//!
//! The tunnel speaks HTTP/2, with one CONNECT for each stream. The serving end dials only its own
//! loopback.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::Empty;
use hyper::body::Incoming;
use hyper::client::conn::http2 as client;
use hyper::server::conn::http2 as server;
use hyper::service::service_fn;
use hyper::upgrade::Upgraded;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

/// This limit leaves room for a browser, which opens six connections to a site, and for a test
/// suite, which opens a few hundred.
const MAX_STREAMS: u32 = 512;

/// One stream may have this many bytes in flight.
const STREAM_WINDOW: u32 = 256 << 10;

/// The connection's window has room for every stream's, so that a stalled reader holds up no other.
const CONNECTION_WINDOW: u32 = MAX_STREAMS * STREAM_WINDOW;

/// Carries one TCP stream through a tunnel.
pub type Stream = TokioIo<Upgraded>;

/// Opens streams from one end of a tunnel.
#[derive(Clone)]
pub struct Client(client::SendRequest<Empty<Bytes>>);

impl Client {
    /// Runs the tunnel in a task of its own, until `pipe` closes or every clone is dropped.
    pub async fn new(
        pipe: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    ) -> io::Result<Self> {
        let (sender, connection) = client::Builder::new(TokioExecutor::new())
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .handshake(TokioIo::new(pipe))
            .await
            .map_err(io::Error::other)?;
        tokio::spawn(connection);
        Ok(Self(sender))
    }

    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
    }

    /// Connects to `port` on the other end's loopback.
    pub async fn open(&self, port: u16) -> io::Result<Stream> {
        let request = Request::connect(format!("localhost:{port}"))
            .body(Empty::new())
            .map_err(io::Error::other)?;
        let response = self.0.clone().send_request(request).await.map_err(io::Error::other)?;
        match response.status() {
            StatusCode::OK => {
                hyper::upgrade::on(response).await.map(TokioIo::new).map_err(io::Error::other)
            }
            StatusCode::FORBIDDEN => Err(io::Error::new(
                io::ErrorKind::PermissionDenied,
                format!("port {port} is not offered"),
            )),
            _ => Err(io::Error::new(
                io::ErrorKind::ConnectionRefused,
                format!("nothing listens on port {port}"),
            )),
        }
    }
}

/// Serves a [`Client`] at the other end of `pipe` until it closes, on the ports that `offers` accepts.
pub async fn serve(
    pipe: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    offers: impl Fn(u16) -> bool + Send + Sync + 'static,
) -> io::Result<()> {
    let offers = Arc::new(offers);
    let service = service_fn(move |request: Request<Incoming>| {
        let port = request.uri().port_u16().filter(|&port| offers(port));
        async move {
            let mut response = Response::new(Empty::<Bytes>::new());
            *response.status_mut() = match port {
                Some(port) => connect_to_loopback(request, port)
                    .await
                    .map_or(StatusCode::BAD_GATEWAY, |()| StatusCode::OK),
                None => StatusCode::FORBIDDEN,
            };
            Ok::<_, Infallible>(response)
        }
    });
    server::Builder::new(TokioExecutor::new())
        .max_concurrent_streams(MAX_STREAMS)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .serve_connection(TokioIo::new(pipe), service)
        .await
        .map_err(io::Error::other)
}

async fn connect_to_loopback(request: Request<Incoming>, port: u16) -> io::Result<()> {
    // A server that listens on "localhost" may have either address.
    let loopback = [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()]
        .map(|ip| SocketAddr::new(ip, port));
    let mut local = TcpStream::connect(&loopback[..]).await?;
    local.set_nodelay(true)?;
    tokio::spawn(async move {
        let stream = hyper::upgrade::on(request).await.map_err(io::Error::other)?;
        tokio::io::copy_bidirectional(&mut TokioIo::new(stream), &mut local).await
    });
    Ok(())
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn only_offered_ports_are_reached_and_half_close_passes() {
        let offered = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let other = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = offered.local_addr().unwrap().port();
        let (near, far) = tokio::io::duplex(4096);
        tokio::spawn(serve(far, move |asked| asked == port));
        let client = Client::new(near).await.unwrap();

        let refusal = client.open(other.local_addr().unwrap().port()).await.unwrap_err();
        assert_eq!(refusal.kind(), io::ErrorKind::PermissionDenied);

        let mut stream = client.open(port).await.unwrap();
        stream.write_all(b"question").await.unwrap();
        stream.shutdown().await.unwrap();
        let (mut server, _) = offered.accept().await.unwrap();
        let mut text = String::new();
        server.read_to_string(&mut text).await.unwrap();
        server.write_all(b", answer").await.unwrap();
        drop(server);
        stream.read_to_string(&mut text).await.unwrap();
        assert_eq!(text, "question, answer");
    }
}
