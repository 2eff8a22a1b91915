//! Reads a DNS question and writes its answer.

use std::net::Ipv4Addr;

use hickory_proto::op::{Message, MessageType, Metadata, OpCode, Query, ResponseCode};
use hickory_proto::rr::{DNSClass, Name, RData, Record, RecordType};

/// An answer is short-lived. A name's address never changes, but the policy may stop allowing it.
const TTL_SECONDS: u32 = 30;

const HEADER_BYTES: usize = 12;

/// A reply over UDP may have this many bytes (RFC 1035). A client asks for a longer one over TCP.
pub(crate) const MAX_DATAGRAM_BYTES: usize = 512;

/// These bytes came to the cell's DNS, and may or may not be one question.
pub(crate) struct Asked {
    /// Bytes that are too short, or that are a response, have no id and get no reply. Answering a
    /// response could start a loop.
    id: Option<u16>,
    message: Option<Message>,
}

impl Asked {
    pub(crate) fn read(bytes: &[u8]) -> Self {
        let id = match bytes.first_chunk::<HEADER_BYTES>() {
            Some(&[high, low, 0..0x80, ..]) => Some(u16::from_be_bytes([high, low])),
            _ => None,
        };
        Self { id, message: Message::from_vec(bytes).ok() }
    }

    /// Returns the name in the question, if the bytes are exactly one question.
    pub(crate) fn name(&self) -> Option<&Name> {
        self.query().map(|query| &query.name)
    }

    /// Returns the type of record that is asked for, if it is one that `srv` lets through.
    pub(crate) fn record_type(&self) -> Option<RecordType> {
        let query = self.query().filter(|query| query.query_class == DNSClass::IN)?;
        Some(query.query_type).filter(|asked| [RecordType::SRV, RecordType::TXT].contains(asked))
    }

    /// Returns the reply for a name with this address. A question of any other type gets no record.
    pub(crate) fn reply_with_address(
        &self,
        found: Result<Ipv4Addr, ResponseCode>,
    ) -> Option<Vec<u8>> {
        self.reply(found.map(|address| vec![RData::A(address.into())]), MAX_DATAGRAM_BYTES)
    }

    /// Returns the reply with those of the records that were asked for. If it would be longer than
    /// `max_bytes`, it only says so.
    pub(crate) fn reply(
        &self,
        found: Result<Vec<RData>, ResponseCode>,
        max_bytes: usize,
    ) -> Option<Vec<u8>> {
        let mut response = Message::response(self.id?, OpCode::Query);
        if let Some(request) = &self.message {
            response.metadata = Metadata::response_from_request(&request.metadata);
        }
        // Without these two flags, glibc and Go take an empty answer for a referral, and try the
        // next server.
        response.metadata.authoritative = true;
        response.metadata.recursion_available = true;
        response.metadata.response_code = *found.as_ref().err().unwrap_or(&ResponseCode::NoError);
        if let Some(query) = self.query() {
            response.add_query(query.clone());
            let is_asked = |data: &RData| {
                (data.record_type(), DNSClass::IN) == (query.query_type, query.query_class)
            };
            let records = found.into_iter().flatten().filter(is_asked);
            response.add_answers(
                records.map(|data| Record::from_rdata(query.name.clone(), TTL_SECONDS, data)),
            );
        }
        response.to_vec().ok().filter(|whole| whole.len() <= max_bytes).or_else(|| {
            response.answers.clear();
            response.metadata.truncation = true;
            response.to_vec().ok()
        })
    }

    fn query(&self) -> Option<&Query> {
        let message = self.message.as_ref()?;
        let kind = (message.metadata.message_type, message.metadata.op_code);
        match &message.queries[..] {
            [only] if kind == (MessageType::Query, OpCode::Query) => Some(only),
            _ => None,
        }
    }
}
