//! Accepts an origin's connections and requests, and logs them.

use std::convert::Infallible;
use std::io;
use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use hyper::body::Incoming;
use hyper::header::HOST;
use hyper::http::request::Parts;
use hyper::service::service_fn;
use hyper::{HeaderMap, Version};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use rustls::ServerConfig;
use rustls::server::Acceptor;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::LazyConfigAcceptor;
use tokio_util::either::Either;

use crate::meter::{Connection, Metered};
use crate::reply::Reply;

/// This is an origin's end of a connection, inside TLS if the origin speaks it.
pub type Stream = Either<Metered, Box<tokio_rustls::server::TlsStream<Metered>>>;

/// Holds the head of a request, as the origin read it.
#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// This is the value of `Host` or of `:authority`.
    pub host: String,
    /// The path includes the query.
    pub path: String,
    pub version: Version,
    pub headers: HeaderMap,
}

#[derive(Default)]
pub(crate) struct Log {
    pub(crate) connections: Mutex<Vec<Arc<Mutex<Connection>>>>,
    pub(crate) requests: Mutex<Vec<Request>>,
}

pub(crate) type ConnectionHandler =
    Arc<dyn Fn(Stream) -> BoxFuture<'static, io::Result<()>> + Send + Sync>;

pub(crate) async fn accept(
    listener: TcpListener,
    tls: Option<Arc<ServerConfig>>,
    handle: ConnectionHandler,
    log: Arc<Log>,
) {
    let mut connections = JoinSet::new();
    loop {
        let (socket, _) = listener.accept().await.unwrap();
        let _ = socket.set_nodelay(true);
        let entry = Arc::default();
        log.connections.lock().unwrap().push(Arc::clone(&entry));
        connections.spawn(serve_connection(Metered { socket, entry }, tls.clone(), handle.clone()));
        while connections.try_join_next().is_some() {}
    }
}

async fn serve_connection(
    socket: Metered,
    tls: Option<Arc<ServerConfig>>,
    handle: ConnectionHandler,
) -> io::Result<()> {
    let Some(config) = tls else { return handle(Either::Left(socket)).await };
    let entry = socket.entry.clone();
    let start = LazyConfigAcceptor::new(Acceptor::default(), socket).await?;
    entry.lock().unwrap().name = start.client_hello().server_name().map(str::to_owned);
    handle(Either::Right(Box::new(start.into_stream(config).await?))).await
}

pub(crate) async fn http<F: Future<Output = Reply> + Send + 'static>(
    stream: Stream,
    handler: Arc<impl Fn(hyper::Request<Incoming>) -> F>,
    log: Arc<Log>,
) -> io::Result<()> {
    let service = service_fn(move |request: hyper::Request<Incoming>| {
        let (head, body) = request.into_parts();
        log.requests.lock().unwrap().push(Request {
            method: head.method.to_string(),
            host: host(&head),
            path: head.uri.path_and_query().map(ToString::to_string).unwrap_or_default(),
            version: head.version,
            headers: head.headers.clone(),
        });
        let reply = handler(hyper::Request::from_parts(head, body));
        async move { Ok::<_, Infallible>(reply.await) }
    });
    let mut server = auto::Builder::new(TokioExecutor::new());
    server.http1().half_close(true);
    server
        .serve_connection_with_upgrades(TokioIo::new(stream), service)
        .await
        .map_err(io::Error::other)
}

pub(crate) fn host(head: &Parts) -> String {
    match head.headers.get(HOST) {
        Some(host) => String::from_utf8_lossy(host.as_bytes()).into_owned(),
        None => head.uri.authority().map(ToString::to_string).unwrap_or_default(),
    }
}
