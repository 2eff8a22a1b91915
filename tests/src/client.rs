//! These blocking clients serve tests that choose each byte.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::sync::Arc;

use hickory_proto::op::{Message, Query};
use hickory_proto::rr::{Name, RecordType};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::PATIENCE;
use crate::ca::provider;

pub type TlsStream = StreamOwned<ClientConnection, TcpStream>;

/// Wraps `socket` in TLS to `name`, trusting only the PEM `roots`. The handshake happens at the
/// first use.
pub fn tls_client(socket: TcpStream, name: &str, roots: &str) -> TlsStream {
    let mut store = RootCertStore::empty();
    store.add_parsable_certificates(CertificateDer::pem_slice_iter(roots.as_bytes()).flatten());
    let config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(store)
        .with_no_client_auth();
    let name = name.to_owned().try_into().unwrap();
    StreamOwned::new(ClientConnection::new(Arc::new(config), name).unwrap(), socket)
}

/// Sends `request` and gives all that comes back until the connection ends, cleanly or not.
#[track_caller]
pub fn exchange(mut stream: impl Read + Write, request: impl AsRef<[u8]>) -> String {
    let mut reply = Vec::new();
    let sent = stream.write_all(request.as_ref());
    let received = stream.read_to_end(&mut reply).map(drop);
    for error in [sent, received].into_iter().filter_map(Result::err) {
        assert_ne!(error.kind(), std::io::ErrorKind::WouldBlock, "the connection was left to hang");
    }
    String::from_utf8_lossy(&reply).into_owned()
}

/// Asks `server` over UDP, from the calling thread's namespace.
pub fn ask_dns(server: SocketAddr, name: Name, kind: RecordType) -> Message {
    let mut question = Message::query();
    question.add_query(Query::query(name, kind));
    let socket = UdpSocket::bind("0.0.0.0:0").unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket.connect(server).unwrap();
    socket.send(&question.to_vec().unwrap()).unwrap();
    let mut packet = [0; 4096];
    let length = socket.recv(&mut packet).unwrap();
    Message::from_vec(&packet[..length]).unwrap()
}
