//! Runs the lab's DNS server.

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};

use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::{RData, Record};
use tokio::net::UdpSocket;
use tokio::runtime::Handle;

use crate::Namespace;

/// This is the shortest lifetime that resolvers honour, so a changed record is soon seen.
const TTL_SECONDS: u32 = 1;

/// Answers over UDP from its own table alone, and logs every question.
pub struct Dns {
    address: SocketAddr,
    zone: Arc<Mutex<Zone>>,
}

#[derive(Default)]
struct Zone {
    names: HashMap<String, Result<Vec<RData>, ResponseCode>>,
    asked: Vec<String>,
}

impl Dns {
    pub(crate) fn start(namespace: &Namespace, runtime: &Handle, address: SocketAddr) -> Self {
        let socket = namespace.enter(|| runtime.block_on(UdpSocket::bind(address))).unwrap();
        let zone = Arc::default();
        runtime.spawn(serve(socket, Arc::clone(&zone)));
        Self { address, zone }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Replaces the records of `name`. Give only addresses of the lab.
    pub fn set<A: Into<IpAddr>>(&self, name: &str, addresses: impl IntoIterator<Item = A>) {
        self.set_records(
            name,
            addresses.into_iter().map(|address| address.into().into()).collect(),
        );
    }

    /// Replaces the records of `name` with some of any type.
    pub fn set_records(&self, name: &str, records: Vec<RData>) {
        self.zone.lock().unwrap().names.insert(name.to_owned(), Ok(records));
    }

    /// Answers SERVFAIL for `name`.
    pub fn fail(&self, name: &str) {
        self.zone.lock().unwrap().names.insert(name.to_owned(), Err(ResponseCode::ServFail));
    }

    /// Gives each name that was asked for so far, in lower case and with no final dot.
    pub fn queries(&self) -> Vec<String> {
        self.zone.lock().unwrap().asked.clone()
    }

    /// Tells whether any name that was asked for contains `part`.
    pub fn saw(&self, part: &str) -> bool {
        self.queries().iter().any(|name| name.contains(part))
    }
}

async fn serve(socket: UdpSocket, zone: Arc<Mutex<Zone>>) {
    let mut packet = [0; 4096];
    while let Ok((length, peer)) = socket.recv_from(&mut packet).await {
        let Ok(question) = Message::from_vec(&packet[..length]) else { continue };
        let answer = zone.lock().unwrap().answer(question);
        let _ = socket.send_to(&answer.to_vec().unwrap(), peer).await;
    }
}

impl Zone {
    fn answer(&mut self, question: Message) -> Message {
        let mut answer = Message::response(question.metadata.id, question.metadata.op_code);
        answer.metadata.recursion_desired = question.metadata.recursion_desired;
        answer.metadata.recursion_available = true;
        for query in question.queries {
            let name = query.name().to_ascii().trim_end_matches('.').to_ascii_lowercase();
            match self.names.get(&name).unwrap_or(&Err(ResponseCode::NXDomain)) {
                Ok(records) => answer.answers.extend(
                    records.iter().filter(|data| data.record_type() == query.query_type()).map(
                        |data| Record::from_rdata(query.name().clone(), TTL_SECONDS, data.clone()),
                    ),
                ),
                Err(code) => answer.metadata.response_code = *code,
            }
            self.asked.push(name);
            answer.add_query(query);
        }
        answer
    }
}
