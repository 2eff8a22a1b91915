//! This module makes bytes that no ordinary client would send, and an origin that shows exactly
//! what reached it.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream, UdpSocket};

use hickory_proto::op::{Message, Query, ResponseCode};
use hickory_proto::rr::RecordType;
use ringwall_lab::{Cell, NewOrigin, Origin, PATIENCE, exchange};

const RECORDED: &[u8] = include_bytes!("../../../proxy/src/wire/hello/recorded/openssl.bin");

pub(super) const RECORD_HEADER: usize = 5;

/// This is a fatal `access_denied` alert, without its record's version.
const ACCESS_DENIED: [u8; 4] = [0, 2, 2, 49];

/// Starts a server that sends back each byte as it comes.
pub(super) fn echo(origin: NewOrigin) -> Origin {
    origin.plain().raw(|stream| async {
        let (mut from, mut to) = tokio::io::split(stream);
        tokio::io::copy(&mut from, &mut to).await.map(drop)
    })
}

/// Tells whether a byte still goes to an [`echo`] server and back.
pub(super) fn echoes(mut socket: &TcpStream) -> bool {
    let mut back = [0];
    let outcome = socket.write_all(b"x").and_then(|()| socket.read_exact(&mut back));
    if let Err(error) = &outcome {
        assert_ne!(error.kind(), std::io::ErrorKind::WouldBlock, "the connection was left to hang");
    }
    outcome.is_ok() && back == *b"x"
}

/// Gives OpenSSL's hello, with these bytes as its server names. With no names, that extension is
/// left out.
pub(super) fn hello(names: &[&[u8]]) -> Vec<u8> {
    let name = RECORDED.windows(12).position(|bytes| bytes == b"allowed.test").unwrap();
    // The name is in the first extension, after the lengths of all, of it, of its list and its own.
    let (before, after) = (&RECORDED[RECORD_HEADER + 4..name - 11], &RECORDED[name + 12..]);
    let list: Vec<u8> = names.iter().flat_map(|name| [vec![0], sized(name)].concat()).collect();
    let extension =
        if names.is_empty() { vec![] } else { [vec![0, 0], sized(&sized(&list))].concat() };
    let body = [before, &sized(&[&extension, after].concat())].concat();
    record(&[vec![1, 0], sized(&body)].concat())
}

/// Wraps bytes in one handshake record.
pub(super) fn record(payload: &[u8]) -> Vec<u8> {
    [vec![22, 3, 1], sized(payload)].concat()
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&u16::try_from(bytes.len()).unwrap().to_be_bytes(), bytes].concat()
}

/// Shuts down writing, and gives all that comes back.
pub(super) fn drain(mut socket: TcpStream) -> Vec<u8> {
    let mut reply = Vec::new();
    let _ = socket.shutdown(Shutdown::Write);
    if let Err(error) = socket.read_to_end(&mut reply) {
        assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    }
    reply
}

pub(super) fn is_access_denied(reply: &[u8]) -> bool {
    reply.len() == 7 && reply[0] == 21 && reply[3..] == ACCESS_DENIED
}

/// Sends a hello for `name` to an [`echo`] server's own address. It comes back or is denied.
#[track_caller]
pub(super) fn hello_passes(cell: &Cell, origin: &Origin, name: impl AsRef<[u8]>) -> bool {
    let (mut socket, hello) = (cell.connect_to(origin.address()), hello(&[name.as_ref()]));
    socket.write_all(&hello).unwrap();
    let reply = drain(socket);
    assert!(reply == hello || is_access_denied(&reply), "{reply:?}");
    reply == hello
}

/// Gives the reply to one plain request for `host`, which is sent to the origin's own address.
pub(super) fn get(cell: &Cell, origin: &Origin, host: &str) -> String {
    let request = format!("GET / HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n");
    exchange(cell.connect_to(origin.address()), request)
}

/// Asks for all of `names` before it reads an answer. Too many would overflow a socket's buffer.
pub(super) fn look_up_all(cell: &Cell, names: &[String]) -> Vec<ResponseCode> {
    let socket = cell.inside.enter(|| UdpSocket::bind("0.0.0.0:0")).unwrap();
    socket.connect(cell.hosts.dns.address()).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    for name in names {
        let query = Query::query(name.parse().unwrap(), RecordType::A);
        socket.send(&Message::query().add_query(query).to_vec().unwrap()).unwrap();
    }
    let mut answer = [0; 512];
    let mut read = |_| {
        let length = socket.recv(&mut answer).unwrap();
        Message::from_vec(&answer[..length]).unwrap().metadata.response_code
    };
    names.iter().map(&mut read).collect()
}

/// Reads until `ending`, and no further.
#[track_caller]
pub(super) fn read_until(mut stream: impl Read, ending: &str) -> String {
    let (mut text, mut byte) = (Vec::new(), [0]);
    while !text.ends_with(ending.as_bytes()) {
        let read = stream.read_exact(&mut byte);
        assert!(read.is_ok(), "no {ending:?} in {:?}: {read:?}", String::from_utf8_lossy(&text));
        text.extend(byte);
    }
    String::from_utf8(text).unwrap()
}
