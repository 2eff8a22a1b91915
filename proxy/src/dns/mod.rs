//! The cell's DNS. Every answer is made here: no question from the cell is ever sent on.

pub(crate) mod message;
mod names;

use std::io;
use std::net::Ipv4Addr;
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::Name;
use ringwall_policy::{Decision, Destination, HostName, Route, reserved};
use ringwall_protocol::audit::{Kind, Verdict};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::time::timeout;

pub(crate) use self::names::Names;
use crate::proxy::{Proxy, lock};
use crate::rate::Rate;
use crate::refusal::{Cause, Subject};
use crate::{accept, page};

/// A question with the longest name and the usual options takes a few hundred bytes.
const MAX_QUESTION_BYTES: usize = 4096;

/// Look-ups in a burst, and then each second. Most programs keep no cache and ask twice for each
/// connection. Names that no rule lists have a rate of their own, so a flood of them starves nothing.
const LISTED_RATE: (u32, u32) = (20_000, 5000);
const UNLISTED_RATE: (u32, u32) = (5000, 500);
static RATES: LazyLock<[(Mutex<Rate>, u32); 2]> = LazyLock::new(|| {
    [UNLISTED_RATE, LISTED_RATE]
        .map(|(burst, per_second)| (Mutex::new(Rate::new(burst, per_second)), per_second))
});

/// For the next question on a TCP connection (RFC 7766, section 6.2.3).
const IDLE_TIME: Duration = Duration::from_secs(10);

pub(crate) async fn serve_udp(proxy: &'static Proxy, socket: UdpSocket) {
    let mut buffer = vec![0; MAX_QUESTION_BYTES];
    loop {
        let Ok((length, client)) = socket.recv_from(&mut buffer).await else { continue };
        if let Some(reply) = reply(proxy, &buffer[..length]) {
            // A lost answer is asked for again.
            let _ = socket.send_to(&reply, client).await;
        }
    }
}

pub(crate) async fn serve_tcp(proxy: &'static Proxy, listener: TcpListener) {
    loop {
        let mut stream = accept::next(&listener).await;
        match proxy.slots.connection() {
            Ok(slot) => drop(tokio::spawn(async move {
                while let Ok(Ok(())) = timeout(IDLE_TIME, exchange(proxy, &mut stream)).await {}
                drop(slot);
            })),
            Err(cause) => drop(proxy.refuse(&Subject::sent(Kind::Dns, b"", 53), cause)),
        }
    }
}

async fn exchange(proxy: &Proxy, stream: &mut TcpStream) -> io::Result<()> {
    let length = usize::from(stream.read_u16().await?);
    let mut question = vec![0; if length > MAX_QUESTION_BYTES { 0 } else { length }];
    stream.read_exact(&mut question).await?;
    let reply = reply(proxy, &question).ok_or(io::ErrorKind::InvalidData)?;
    stream.write_all(&[&(reply.len() as u16).to_be_bytes()[..], &reply].concat()).await
}

fn reply(proxy: &Proxy, bytes: &[u8]) -> Option<Vec<u8>> {
    message::reply(bytes, |name| match name {
        Some(name) => look_up(proxy, name),
        None => {
            let cause = Cause::Malformed("it is not one DNS question");
            proxy.refuse(&Subject::sent(Kind::Dns, b"", 53), cause);
            Err(ResponseCode::FormErr)
        }
    })
}

fn look_up(proxy: &Proxy, asked: &Name) -> Result<Ipv4Addr, ResponseCode> {
    let name = HostName::from_labels(asked.iter());
    let subject = match &name {
        Ok(name) if name.as_str() == "localhost" => return Ok(Ipv4Addr::LOCALHOST),
        Ok(name) if page::is_named(name) => return Ok(lock(&proxy.names).reserved()),
        Ok(name) => Subject::sent(Kind::Dns, name.as_str().as_bytes(), 53),
        Err(_) => Subject::sent(Kind::Dns, &asked.iter().collect::<Vec<_>>().join(&b'.'), 53),
    };
    let refuse = |cause: Cause, code| {
        proxy.refuse(&subject, cause);
        code
    };
    let decided = name.map_err(Cause::from).and_then(|name| {
        match proxy.current.borrow().policy.decide_lookup(&name) {
            Decision::Allow(permit) => Ok((name, Some(permit))),
            Decision::Ask => Ok((name, None)),
            Decision::Deny(refusal) => Err(refusal.into()),
        }
    });
    let is_listed = matches!(&decided, Ok((_, Some(permit))) if permit.rule().is_some());
    let (rate, per_second) = &RATES[usize::from(is_listed)];
    if !lock(rate).admits(Instant::now()) {
        return Err(refuse(Cause::TooManyLookups(*per_second), ResponseCode::Refused));
    }
    let (name, permit) = decided.map_err(|cause| refuse(cause, ResponseCode::NXDomain))?;

    let address = match permit.as_ref().map(|permit| permit.route()) {
        Some(Route::Service(service)) if matches!(service.to, Destination::Compose(_)) => {
            Ipv4Addr::LOCALHOST
        }
        _ => {
            let is_exact = permit.as_ref().and_then(|permit| permit.rule()?.target()).is_some();
            let address = lock(&proxy.names).address_of(&name, is_exact);
            address.map_err(|_| refuse(Cause::Log, ResponseCode::ServFail))?
        }
    };
    let mut subject = subject;
    subject.details.proof = reserved::contains(&name).then_some(true);
    proxy.log.fold(match permit {
        Some(permit) => {
            let rule = permit.rule().map(ToString::to_string);
            subject.decided(proxy, Verdict::Allow, permit.code(), rule)
        }
        None => subject.decided(proxy, Verdict::Allow, "asking", None),
    });
    Ok(address)
}
