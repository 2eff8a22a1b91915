//! Serves the cell's DNS. The proxy makes every address itself, and only `records` sends a
//! question on.

mod names;
mod records;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::Name;
use ringwall_policy::{Decision, Destination, HostName, LookupPermit, Route};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::task::JoinSet;
use tokio::time::timeout;

pub(crate) use self::names::SyntheticAddresses;
use self::records::RecordFetcher;
use crate::admission::{Cause, DecisionLog, Subject};
use crate::lock::lock;
use crate::policy::PolicyInForce;
use crate::quota::{Rate, SlotPool};
use crate::wire::dns::{Asked, MAX_DATAGRAM_BYTES};
use crate::wire::error::WireError;
use crate::{page, socket};

/// A question may have this many bytes. One with the longest name and the usual options takes a few
/// hundred.
const MAX_QUESTION_BYTES: usize = 4096;

/// Look-ups of listed names may come at this rate. It is high because most programs keep no cache,
/// and ask twice for each connection.
const LISTED_BURST: u32 = 20_000;
const LISTED_PER_SECOND: u32 = 5000;

/// Names that no rule lists have a rate of their own, so that a flood of them starves nothing.
const UNLISTED_BURST: u32 = 5000;
const UNLISTED_PER_SECOND: u32 = 500;

/// A TCP connection waits this long for its next question (RFC 7766, section 6.2.3).
const IDLE_TIME: Duration = Duration::from_secs(10);

pub(crate) struct DnsServer {
    addresses: &'static Mutex<SyntheticAddresses>,
    policy: &'static PolicyInForce,
    decisions: &'static DecisionLog,
    connection_slots: &'static SlotPool,
    listed_rate: Mutex<Rate>,
    unlisted_rate: Mutex<Rate>,
    records: RecordFetcher,
}

impl DnsServer {
    pub(crate) fn new(
        addresses: &'static Mutex<SyntheticAddresses>,
        policy: &'static PolicyInForce,
        decisions: &'static DecisionLog,
        connection_slots: &'static SlotPool,
    ) -> Self {
        Self {
            addresses,
            policy,
            decisions,
            connection_slots,
            listed_rate: Mutex::new(Rate::new(LISTED_BURST, LISTED_PER_SECOND)),
            unlisted_rate: Mutex::new(Rate::new(UNLISTED_BURST, UNLISTED_PER_SECOND)),
            records: RecordFetcher::new(policy, decisions),
        }
    }

    pub(crate) async fn serve_udp(&'static self, socket: UdpSocket) {
        let socket = Arc::new(socket);
        // These end with this task, so that none keeps the socket of a cell that has gone.
        let mut fetches = JoinSet::new();
        let mut buffer = vec![0; MAX_QUESTION_BYTES];
        loop {
            let Ok((length, client)) = socket.recv_from(&mut buffer).await else { continue };
            let asked = Asked::read(&buffer[..length]);
            let Some(question) = self.records.permit(&asked) else {
                send_reply(&socket, self.reply(&asked), client).await;
                continue;
            };
            let socket = socket.clone();
            while fetches.try_join_next().is_some() {}
            fetches.spawn(async move {
                let found = self.records.fetch(question).await;
                send_reply(&socket, asked.reply(found, MAX_DATAGRAM_BYTES), client).await;
            });
        }
    }

    pub(crate) async fn serve_tcp(&'static self, listener: TcpListener) {
        loop {
            let mut stream = socket::accept(&listener).await;
            match self.connection_slots.take() {
                Ok(slot) => drop(tokio::spawn(async move {
                    while let Ok(Ok(())) = timeout(IDLE_TIME, self.answer_one(&mut stream)).await {}
                    drop(slot);
                })),
                Err(no_slot) => drop(self.decisions.refuse(Subject::of_lookup(b""), no_slot)),
            }
        }
    }

    async fn answer_one(&self, stream: &mut TcpStream) -> io::Result<()> {
        let length = usize::from(stream.read_u16().await?);
        // A question that is too long is not read, and is refused like an empty one.
        let mut question = vec![0; if length > MAX_QUESTION_BYTES { 0 } else { length }];
        stream.read_exact(&mut question).await?;
        let asked = Asked::read(&question);
        let reply = match self.records.permit(&asked) {
            Some(question) => asked.reply(self.records.fetch(question).await, u16::MAX.into()),
            None => self.reply(&asked),
        };
        let reply = reply.ok_or(io::ErrorKind::InvalidData)?;
        stream.write_all(&[&(reply.len() as u16).to_be_bytes()[..], &reply].concat()).await
    }

    fn reply(&self, asked: &Asked) -> Option<Vec<u8>> {
        asked.reply_with_address(match asked.name() {
            Some(name) => self.look_up(name),
            None => {
                let error = WireError::Malformed("it is not one DNS question");
                self.decisions.refuse(Subject::of_lookup(b""), error);
                Err(ResponseCode::FormErr)
            }
        })
    }

    /// Decides on a look-up, records it, and returns the name's address in the cell.
    fn look_up(&self, asked: &Name) -> Result<Ipv4Addr, ResponseCode> {
        let name = HostName::from_labels(asked.iter());
        match &name {
            Ok(name) if name.as_str() == "localhost" => return Ok(Ipv4Addr::LOCALHOST),
            Ok(name) if page::is_named(name) => return Ok(lock(self.addresses).reserved()),
            _ => {}
        }
        let refuse = |cause: Cause, code| {
            let subject = match &name {
                Ok(name) => Subject::of_lookup(name.as_str().as_bytes()),
                Err(_) => Subject::of_lookup(&asked.iter().collect::<Vec<_>>().join(&b'.')),
            };
            self.decisions.refuse(subject, cause);
            code
        };
        let decided = name.clone().map_err(Cause::from).and_then(|name| {
            match self.policy.borrow().policy.decide_lookup(&name) {
                Decision::Allow(permit) => Ok((name, Some(permit))),
                // The name gets an address, and a person is asked when a connection comes.
                Decision::Ask => Ok((name, None)),
                Decision::Deny(refusal) => Err(refusal.into()),
            }
        });
        let (rate, per_second) = match &decided {
            Ok((_, Some(permit))) if permit.rule().is_some() => {
                (&self.listed_rate, LISTED_PER_SECOND)
            }
            _ => (&self.unlisted_rate, UNLISTED_PER_SECOND),
        };
        if !lock(rate).try_take(Instant::now()) {
            return Err(refuse(Cause::TooManyLookups(per_second), ResponseCode::Refused));
        }
        let (name, permit) = decided.map_err(|cause| refuse(cause, ResponseCode::NXDomain))?;
        let address = self
            .address_of(&name, permit.as_ref())
            .map_err(|_| refuse(Cause::Unwritable, ResponseCode::ServFail))?;
        self.decisions.allow_lookup(&name, permit.as_ref());
        Ok(address)
    }

    fn address_of(&self, name: &HostName, permit: Option<&LookupPermit>) -> io::Result<Ipv4Addr> {
        match permit.map(LookupPermit::route) {
            // A copy of a Compose service runs in the cell itself.
            Some(Route::Service(service)) if matches!(service.to, Destination::Compose(_)) => {
                Ok(Ipv4Addr::LOCALHOST)
            }
            _ => {
                let is_exact = permit.and_then(|permit| permit.rule()?.target()).is_some();
                lock(self.addresses).address_of(name, is_exact)
            }
        }
    }
}

#[expect(
    clippy::disallowed_methods,
    reason = "the socket was made in the cell, so an answer cannot leave the cell"
)]
async fn send_reply(socket: &UdpSocket, reply: Option<Vec<u8>>, client: SocketAddr) {
    if let Some(reply) = reply {
        // If the answer is lost, the client asks again.
        let _ = socket.send_to(&reply, client).await;
    }
}
