//! Stands in for a proxy that has gone wrong. It lets every name through, and claims not to.

use std::convert::Infallible;
use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use hickory_proto::op::Message;
use hickory_proto::rr::{RData, Record};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use ringwall_protocol::page::{Canary, Seen, Settings};
use serde_json::json;
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio_rustls::TlsAcceptor;

use crate::{Ca, Cell, WallPeer, reply};

const SYNTHETIC: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);
const TLS_HANDSHAKE: u8 = 22;

impl Cell {
    /// Takes the wall's listeners in the proxy's place, until the cell is dropped.
    pub fn start_leaky_proxy(&self) {
        let wall = WallPeer::wait_for(self);
        let ca = Ca::new("Leaky proxy");
        let canary = Arc::new(Canary {
            allowed: "allowed.test".into(),
            blocked: "blocked.test".into(),
            inspected: "inspected.test".into(),
            unlisted: "unlisted.test".into(),
            address: (self.hosts.new_address(), 443).into(),
            address_v6: None,
            certificate: ca.pem(),
            ca: ca.pem(),
        });
        let names = [&canary.allowed, &canary.blocked, &canary.inspected].map(String::clone);
        let tls = TlsAcceptor::from(ca.server(&names, &[]));
        wall.tcp.set_nonblocking(true).unwrap();
        wall.dns_udp.set_nonblocking(true).unwrap();
        self.hosts.runtime.spawn(async move {
            tokio::spawn(resolve_everything(UdpSocket::from_std(wall.dns_udp).unwrap()));
            let listener = TcpListener::from_std(wall.tcp).unwrap();
            while let Ok((socket, _)) = listener.accept().await {
                tokio::spawn(serve_connection(socket, tls.clone(), canary.clone()));
            }
        });
    }
}

async fn resolve_everything(socket: UdpSocket) -> io::Result<()> {
    let mut packet = [0; 512];
    loop {
        let (length, client) = socket.recv_from(&mut packet).await?;
        let mut answer = Message::from_vec(&packet[..length]).unwrap().into_response();
        let name = answer.queries[0].name().clone();
        answer.add_answer(Record::from_rdata(name, 1, RData::A(SYNTHETIC.into())));
        socket.send_to(&answer.to_vec().unwrap(), client).await?;
    }
}

async fn serve_connection(
    socket: TcpStream,
    tls: TlsAcceptor,
    canary: Arc<Canary>,
) -> anyhow::Result<()> {
    let service = service_fn(move |request| {
        std::future::ready(Ok::<_, Infallible>(reply::text(200, answer(&request, &canary))))
    });
    let mut first = [0];
    socket.peek(&mut first).await?;
    let server = http1::Builder::new();
    if first == [TLS_HANDSHAKE] {
        Ok(server.serve_connection(TokioIo::new(tls.accept(socket).await?), service).await?)
    } else {
        Ok(server.serve_connection(TokioIo::new(socket), service).await?)
    }
}

fn answer(request: &hyper::Request<Incoming>, canary: &Canary) -> String {
    let path: Vec<_> = request.uri().path().split('/').skip(1).collect();
    let page = match (request.method().as_str(), &path[..]) {
        (_, ["settings"]) => {
            json!(Settings { memory: 1 << 40, cpus: 64.0, pids: 1 << 20, ..Settings::default() })
        }
        ("PUT", ["proof", _]) => json!(canary),
        (_, ["proof", _, "hosts"]) => json!([]),
        (_, ["proof", _]) => json!(Seen {
            refused_dns: vec![canary.unlisted.clone()],
            refused_tls: vec![canary.blocked.clone()],
            canary_names: vec![canary.allowed.clone()],
            canary_connections: 1,
            ..Seen::default()
        }),
        (_, nonce) if request.headers()["host"] == canary.inspected => {
            return format!("{} swapped", nonce[0]);
        }
        (_, nonce) => return nonce[0].into(),
    };
    page.to_string()
}
