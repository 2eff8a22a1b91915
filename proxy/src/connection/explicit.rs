//! Serves a client that has a proxy setting.
//!
//! A CONNECT request only says where the client is going. What the client sends next is judged as
//! on any other connection.

use hyper::http::uri::Authority;
use ringwall_policy::{Decision, HostName, Protocol, Question, Target, reserved};
use tokio::io::AsyncWriteExt;

use crate::admission::{Cause, DecisionKind, DecisionLog, Refused, Subject};
use crate::client::Client;
use crate::policy::PolicyInForce;
use crate::socket::HANDSHAKE_TIME;
use crate::wire::connect;
use crate::wire::destination::OriginalDestination;

/// This is the port in [`ringwall_protocol::page::PROXY_URL`].
const PORT: u16 = 3128;

/// A client that has a proxy setting begins with one of these.
pub(super) enum ProxyRequest {
    /// The client's CONNECT has been answered, and the client goes on to this destination.
    Connect(Client, OriginalDestination),
    /// The client sent another request, which has been left unread.
    Other(Client),
}

pub(super) fn is_proxy(destination: &OriginalDestination) -> bool {
    destination.port == PORT && destination.name.as_ref().is_some_and(reserved::contains)
}

/// Answers the client's first request if it is a CONNECT. Returns `None` if the client has gone or
/// was refused.
pub(super) async fn open(
    mut client: Client,
    proxy: &OriginalDestination,
    policy: &PolicyInForce,
    decisions: &DecisionLog,
) -> Option<ProxyRequest> {
    client.read_opening(HANDSHAKE_TIME).await?;
    if !client.unread.starts_with(connect::PREFIX) {
        return Some(ProxyRequest::Other(client));
    }
    let asked = match read_connect(&mut client).await {
        Ok(authority) => check_destination(&authority, policy, decisions),
        Err(cause) => Err(decisions.refuse(Subject::unnamed(DecisionKind::Http, proxy), cause)),
    };
    match asked {
        Ok((host, port)) => {
            client.stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.ok()?;
            let destination = OriginalDestination { name: Some(host), ip: proxy.ip, port };
            Some(ProxyRequest::Connect(client, destination))
        }
        Err(Refused { explanation, .. }) => {
            let head = format!(
                "HTTP/1.1 403 Forbidden\r\ncontent-type: text/plain\r\ncontent-length: {}",
                explanation.len() + 1
            );
            client.close_with(format!("{head}\r\n\r\n{explanation}\n").as_bytes()).await;
            None
        }
    }
}

async fn read_connect(client: &mut Client) -> Result<Authority, Cause> {
    loop {
        if let Some(authority) = connect::take_head(&mut client.unread)? {
            return Ok(authority);
        }
        client.read_more(HANDSHAKE_TIME).await?;
    }
}

/// Returns the host and port that a CONNECT asks for. If the policy allows them in no protocol,
/// they are refused at once, since only the answer to the CONNECT can tell the client why.
fn check_destination(
    authority: &Authority,
    policy: &PolicyInForce,
    decisions: &DecisionLog,
) -> Result<(HostName, u16), Refused> {
    let port = authority.port_u16().unwrap_or(443);
    let sent = authority.host().as_bytes();
    let host = HostName::from_wire(sent).map_err(|error| {
        decisions.refuse(Subject::as_sent(DecisionKind::Tls, sent, port), error)
    })?;
    let loaded = policy.get();
    let targets = [Protocol::Tls, Protocol::Http, Protocol::Tcp].map(|protocol| Target {
        host: host.clone(),
        port,
        protocol,
    });
    match targets.each_ref().map(|target| loaded.policy.decide(Question::Connection(target))) {
        [Decision::Deny(refusal), Decision::Deny(_), Decision::Deny(_)] => {
            Err(decisions.refuse(Subject::of(&targets[0]), refusal))
        }
        _ => Ok((host, port)),
    }
}
