//! An origin for inspected requests that costs little and keeps no record.
//!
//! Each connection has a thread, so that a download delays no answer here, and the proxy alone is
//! measured.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use ringwall_lab::Cell;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

pub(crate) const KEY: &str = "made-up-key";

const CHUNKED: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";

/// Starts the origin on port 443 of a new address, as `name`. It lasts as long as the process.
pub(crate) fn start(cell: &Cell, name: &str) -> SocketAddr {
    let address = SocketAddr::new(cell.hosts.new_address().into(), 443);
    cell.hosts.dns.set(name, [address.ip()]);
    let listener = cell.hosts.namespace.enter(|| TcpListener::bind(address)).unwrap();
    let config = cell.hosts.ca.server(&[name.to_owned()], &["http/1.1"]);
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let config = config.clone();
            thread::spawn(move || serve(stream, config));
        }
    });
    address
}

/// Answers `/events` with one event, `/endless` with a download, and any other path with a short
/// text. A request without the key gets no answer.
fn serve(stream: TcpStream, config: Arc<ServerConfig>) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let tls = ServerConnection::new(config).map_err(io::Error::other)?;
    let mut stream = BufReader::new(StreamOwned::new(tls, stream));
    let chunk = |text: &str| format!("{:x}\r\n{text}\r\n", text.len());
    let events = format!("{CHUNKED}{}{}", chunk("data: first\n\n"), chunk(""));
    let text = format!("HTTP/1.1 200 OK\r\nContent-Length: 1004\r\n\r\n{}last", "x".repeat(1000));
    let mut head = String::new();
    while stream.read_line(&mut head)? > 0 {
        if !head.ends_with("\r\n\r\n") {
            continue;
        }
        assert!(head.contains(&format!(": {KEY}\r\n")), "{head}");
        let stream = stream.get_mut();
        match head.split(' ').nth(1) {
            Some("/events") => stream.write_all(events.as_bytes())?,
            Some("/endless") => {
                stream.write_all(CHUNKED.as_bytes())?;
                let chunk = chunk(&"x".repeat(256 << 10));
                loop {
                    stream.write_all(chunk.as_bytes())?;
                }
            }
            _ => stream.write_all(text.as_bytes())?,
        }
        head.clear();
    }
    Ok(())
}
