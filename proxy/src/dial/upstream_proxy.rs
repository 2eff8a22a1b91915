//! Reaches an origin through the policy's upstream proxy, with a CONNECT request.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::tcp::{FirstSpeaker, race};
use crate::admission::{ConnectTo, Dialled, UpstreamHop};
use crate::wire::head::{MAX_HEAD_BYTES, MAX_HEADERS};

pub(super) async fn connect(hop: &UpstreamHop) -> io::Result<(TcpStream, Dialled)> {
    match &hop.connect_to {
        ConnectTo::Name(target) => {
            let stream = ask_for(hop, &format!("{}:{}", target.host, target.port)).await?;
            let address = stream.peer_addr()?;
            Ok((stream, Dialled::Trusted(address)))
        }
        ConnectTo::Addresses(addresses) => {
            let mut last_error = io::ErrorKind::AddrNotAvailable.into();
            for &address in addresses {
                match ask_for(hop, &address.get().to_string()).await {
                    Ok(stream) => return Ok((stream, Dialled::Vetted(address))),
                    Err(error) if error.kind() == io::ErrorKind::HostUnreachable => {
                        last_error = error;
                    }
                    Err(error) => return Err(error),
                }
            }
            Err(last_error)
        }
    }
}

/// Asks the upstream proxy for a connection to `authority`. An error of the kind `HostUnreachable`
/// means that another address of the same host is worth trying.
async fn ask_for(hop: &UpstreamHop, authority: &str) -> io::Result<TcpStream> {
    let connected = race(&hop.addresses, |address| address, FirstSpeaker::Proxy).await;
    let (mut stream, _) = connected.map_err(|error| {
        io::Error::other(format!("the upstream proxy does not answer: {error}"))
    })?;
    let request = format!("CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n{}\r\n", hop.login);
    stream.write_all(request.as_bytes()).await?;
    let (kind, advice) = match read_status(&mut stream).await? {
        200..300 => return Ok(stream),
        407 => (io::ErrorKind::PermissionDenied, "407; check `upstream_login`".to_owned()),
        status @ 500.. => (io::ErrorKind::HostUnreachable, status.to_string()),
        status => (
            io::ErrorKind::PermissionDenied,
            format!("{status}; if it takes only names, set upstream_resolves = true"),
        ),
    };
    Err(io::Error::new(kind, format!("the upstream proxy answered {advice}")))
}

/// Reads the answer's head and not a byte more, since the origin's greeting may follow it.
async fn read_status(stream: &mut TcpStream) -> io::Result<u16> {
    let not_http = || io::Error::other("the upstream proxy did not answer in HTTP");
    let mut head = Vec::new();
    let mut chunk = vec![0; 1024];
    while head.len() < MAX_HEAD_BYTES {
        let taken = head.len();
        let seen @ 1.. = stream.peek(&mut chunk).await? else { break };
        head.extend_from_slice(&chunk[..seen]);
        let mut headers = vec![httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut response = httparse::Response::new(&mut headers);
        match response.parse(&head).map_err(|_| not_http())? {
            httparse::Status::Partial => stream.read_exact(&mut chunk[..seen]).await?,
            httparse::Status::Complete(length) => {
                stream.read_exact(&mut chunk[..length - taken]).await?;
                return response.code.ok_or_else(not_http);
            }
        };
    }
    Err(not_http())
}
