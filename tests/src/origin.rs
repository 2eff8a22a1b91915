//! Starts servers in the lab, and tells what they saw.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::sync::Arc;

use hyper::body::Incoming;
use tokio::net::TcpSocket;
use tokio::task::JoinHandle;

use crate::reply::{self, Reply};
use crate::serve::{self, ConnectionHandler, Log};
use crate::{Ca, Connection, Hosts, Request, Stream, wait_until};

/// This backlog has room for a test that opens thousands of connections at once.
const BACKLOG: u32 = 4096;

/// Describes an origin that has not started. By default it speaks TLS on port 443 of an address of
/// its own, offers HTTP/2 and HTTP/1.1, and has its names in the lab's DNS.
#[must_use]
pub struct NewOrigin<'a> {
    hosts: &'a Hosts,
    names: Vec<String>,
    address: Option<IpAddr>,
    port: Option<u16>,
    ca: Option<&'a Ca>,
    protocols: &'static [&'static str],
    log: Arc<Log>,
}

impl<'a> NewOrigin<'a> {
    pub(crate) fn new(hosts: &'a Hosts, names: &[&str]) -> Self {
        Self {
            hosts,
            names: names.iter().map(|&name| name.to_owned()).collect(),
            address: None,
            port: None,
            ca: Some(&hosts.ca),
            protocols: &["h2", "http/1.1"],
            log: Arc::default(),
        }
    }

    /// Turns TLS off. The port is then 80 unless another is given.
    pub fn plain(self) -> Self {
        Self { ca: None, ..self }
    }

    pub fn port(self, port: u16) -> Self {
        Self { port: Some(port), ..self }
    }

    /// Listens at an address that the hosts already have, such as another origin's.
    pub fn at(self, address: impl Into<IpAddr>) -> Self {
        Self { address: Some(address.into()), ..self }
    }

    /// Takes the certificate from another CA than the lab's.
    pub fn signed_by(self, ca: &'a Ca) -> Self {
        Self { ca: Some(ca), ..self }
    }

    /// Offers only HTTP/1.1.
    pub fn http1(self) -> Self {
        Self { protocols: &["http/1.1"], ..self }
    }

    /// Answers with [`reply::hello`].
    pub fn start(self) -> Origin {
        self.serve(reply::hello)
    }

    /// Answers with [`reply::file`].
    pub fn files(self, root: impl AsRef<Path>) -> Origin {
        let root = root.as_ref().to_owned();
        self.serve(move |request| std::future::ready(reply::file(&root, request.uri().path())))
    }

    /// Answers each request with `handler`, which may upgrade the connection.
    pub fn serve<F: Future<Output = Reply> + Send + 'static>(
        self,
        handler: impl Fn(hyper::Request<Incoming>) -> F + Send + Sync + 'static,
    ) -> Origin {
        let handler = Arc::new(handler);
        let log = self.log.clone();
        self.raw(move |stream| serve::http(stream, handler.clone(), log.clone()))
    }

    /// Gives each connection to `handle`.
    pub fn raw<F: Future<Output = io::Result<()>> + Send + 'static>(
        self,
        handle: impl Fn(Stream) -> F + Send + Sync + 'static,
    ) -> Origin {
        let Self { hosts, names, address, port, ca, protocols, log } = self;
        let address = SocketAddr::new(
            address.unwrap_or_else(|| hosts.new_address().into()),
            port.unwrap_or(if ca.is_some() { 443 } else { 80 }),
        );
        let listener = hosts.namespace.enter(|| {
            let _runtime = hosts.runtime.enter();
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            socket.listen(BACKLOG)
        });
        for name in &names {
            hosts.dns.set(name, [address.ip()]);
        }
        let tls = ca.map(|ca| ca.server(&names, protocols));
        let handle: ConnectionHandler = Arc::new(move |stream| Box::pin(handle(stream)));
        let task = hosts.runtime.spawn(serve::accept(listener.unwrap(), tls, handle, log.clone()));
        Origin { address, log, task }
    }
}

/// Refers to a running server, which lives as long as its [`Hosts`], or until [`Origin::stop`].
pub struct Origin {
    address: SocketAddr,
    log: Arc<Log>,
    task: JoinHandle<()>,
}

impl Origin {
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn ip(&self) -> IpAddr {
        self.address.ip()
    }

    pub fn connections(&self) -> Vec<Connection> {
        let entries = self.log.connections.lock().unwrap();
        entries.iter().map(|entry| entry.lock().unwrap().clone()).collect()
    }

    pub fn requests(&self) -> Vec<Request> {
        self.log.requests.lock().unwrap().clone()
    }

    /// Tells whether the name in any hello, or the host of any request, contains `part`.
    pub fn saw(&self, part: &str) -> bool {
        let names = self.connections().into_iter().filter_map(|connection| connection.name);
        let hosts = self.requests().into_iter().map(|request| request.host);
        names.chain(hosts).any(|name| name.to_ascii_lowercase().contains(part))
    }

    /// Waits until no connection is open, then gives all bytes received and all bytes sent.
    #[track_caller]
    pub fn totals(&self) -> (u64, u64) {
        wait_until("the origin's connections to close", || {
            self.connections().iter().all(|connection| connection.closed)
        });
        let add = |(received, sent), connection: &Connection| {
            (received + connection.received, sent + connection.sent)
        };
        self.connections().iter().fold((0, 0), add)
    }

    /// Closes the port and every connection.
    pub fn stop(&self) {
        self.task.abort();
        wait_until("the origin to stop", || self.task.is_finished());
    }
}
