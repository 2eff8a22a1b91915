//! Reads a DNS question and writes its answer.

use std::net::Ipv4Addr;

use hickory_proto::op::{Message, MessageType, Metadata, OpCode, ResponseCode};
use hickory_proto::rr::{DNSClass, Name, RData, Record, RecordType};

/// An answer is short-lived. A name's address never changes, but the policy may stop allowing it.
const TTL_SECONDS: u32 = 30;

const HEADER_BYTES: usize = 12;

/// Returns the reply to `bytes`, if they call for one. `look_up` is called once, with the name in
/// the question, or with `None` if `bytes` are not exactly one question.
pub(crate) fn reply(
    bytes: &[u8],
    look_up: impl FnOnce(Option<&Name>) -> Result<Ipv4Addr, ResponseCode>,
) -> Option<Vec<u8>> {
    let request = Message::from_vec(bytes).ok();
    let query = request.as_ref().filter(|request| {
        (request.metadata.message_type, request.metadata.op_code)
            == (MessageType::Query, OpCode::Query)
    });
    let query =
        query.and_then(|request| <&[_; 1]>::try_from(&request.queries[..]).ok()).map(|[only]| only);
    let found = look_up(query.map(|query| &query.name));

    // Answering a response could start a loop.
    let &[high, low, 0..0x80, ..] = bytes.first_chunk::<HEADER_BYTES>()? else { return None };
    let mut response = Message::response(u16::from_be_bytes([high, low]), OpCode::Query);
    if let Some(request) = &request {
        response.metadata = Metadata::response_from_request(&request.metadata);
    }
    // Without these two flags, glibc and Go take an empty answer for a referral, and try the
    // next server.
    response.metadata.authoritative = true;
    response.metadata.recursion_available = true;
    response.metadata.response_code = found.err().unwrap_or(ResponseCode::NoError);
    if let Some(query) = query {
        response.add_query(query.clone());
        if let (Ok(address), RecordType::A, DNSClass::IN) =
            (found, query.query_type, query.query_class)
        {
            response.add_answer(Record::from_rdata(
                query.name.clone(),
                TTL_SECONDS,
                RData::A(address.into()),
            ));
        }
    }
    response.to_vec().ok()
}
