//! Looks names up as the image's programs do: over UDP, at the server in resolv.conf.

use std::net::{Ipv4Addr, UdpSocket};
use std::time::Duration;
use std::{fs, io};

use ring::rand::{SecureRandom, SystemRandom};
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Name, Packet, PacketFlag, Question, RCODE, TYPE};

/// A server may send at most this many bytes to a client that does not use EDNS (RFC 1035).
const MAX_ANSWER: usize = 512;

#[derive(Clone, Copy)]
pub(crate) struct Resolver(Ipv4Addr);

impl Resolver {
    pub(crate) fn from_system() -> anyhow::Result<Self> {
        let settings = fs::read("/etc/resolv.conf").unwrap_or_default();
        let server = first_server(&String::from_utf8_lossy(&settings));
        server.map(Self).ok_or_else(|| {
            anyhow::anyhow!(
                "/etc/resolv.conf names no IPv4 server, and the cell has no IPv6: give the wall's \
                 container `dns: 127.0.0.53`"
            )
        })
    }

    /// Gives the name's address, or `None` for NXDOMAIN. Any other answer is an error.
    pub(crate) fn look_up(self, name: &str, timeout: Duration) -> io::Result<Option<Ipv4Addr>> {
        let query = encode_query(name)?;
        let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
        socket.set_read_timeout(Some(timeout))?;
        socket.connect((self.0, 53))?;
        socket.send(&query)?;
        let mut bytes = [0; MAX_ANSWER];
        let length = socket.recv(&mut bytes)?;
        decode_answer(&bytes[..length])
    }
}

/// Encodes a question for the IPv4 address of `name`, with a random id.
fn encode_query(name: &str) -> io::Result<Vec<u8>> {
    let mut id = [0; 2];
    SystemRandom::new().fill(&mut id).map_err(|_| io::Error::other("no random numbers"))?;
    let mut query = Packet::new_query(u16::from_be_bytes(id));
    query.set_flags(PacketFlag::RECURSION_DESIRED);
    let name = Name::new(name).map_err(io::Error::other)?;
    query.questions.push(Question::new(name, TYPE::A.into(), CLASS::IN.into(), false));
    query.build_bytes_vec().map_err(io::Error::other)
}

fn decode_answer(bytes: &[u8]) -> io::Result<Option<Ipv4Addr>> {
    let answer = Packet::parse(bytes).map_err(io::Error::other)?;
    let address = answer.answers.iter().find_map(|record| match &record.rdata {
        RData::A(record) => Some(Ipv4Addr::from(record.address)),
        _ => None,
    });
    let code = match (answer.rcode(), address) {
        (RCODE::NoError, Some(_)) | (RCODE::NameError, None) => return Ok(address),
        (RCODE::NoError, None) => "No Error",
        (RCODE::NameError, Some(_)) => "Non-Existent Domain",
        (RCODE::FormatError, _) => "Form Error",
        (RCODE::ServerFailure, _) => "Server Failure",
        (RCODE::NotImplemented, _) => "Not Implemented",
        (RCODE::Refused, _) => "Query Refused",
        _ => "Unknown response code",
    };
    Err(io::Error::other(format!("the answer has no address ({code})")))
}

/// Gives the first IPv4 server. If the file names no server at all, libc asks the machine itself.
fn first_server(resolv_conf: &str) -> Option<Ipv4Addr> {
    let mut servers = resolv_conf
        .lines()
        .filter_map(|line| line.strip_prefix("nameserver")?.split_whitespace().next())
        .peekable();
    match servers.peek() {
        None => Some(Ipv4Addr::LOCALHOST),
        Some(_) => servers.find_map(|server| server.parse().ok()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// This is the question for `a.test`, of type A and class IN, as RFC 1035 lays it out.
    const QUESTION: &[u8] = b"\x01a\x04test\0\0\x01\0\x01";

    /// This record gives the question's name the address 198.18.0.1.
    const RECORD: &[u8] = b"\xc0\x0c\0\x01\0\x01\0\0\0\x01\0\x04\xc6\x12\0\x01";

    fn answer(code: u8, records: u8) -> Vec<u8> {
        let header = [0, 7, 0x81, 0x80 | code, 0, 1, 0, records, 0, 0, 0, 0];
        [&header, QUESTION, &RECORD.repeat(records.into())].concat()
    }

    #[test]
    fn a_query_asks_recursively_for_one_ipv4_address() {
        let header_after_id = [1, 0, 0, 1, 0, 0, 0, 0, 0, 0];
        assert_eq!(encode_query("a.test").unwrap()[2..], [&header_after_id, QUESTION].concat());
    }

    #[test]
    fn only_an_nxdomain_without_an_address_means_that_there_is_no_such_name() {
        for code in 0..16 {
            for records in [0, 1] {
                let expected = match (code, records) {
                    (0, 1) => Some(Some(Ipv4Addr::new(198, 18, 0, 1))),
                    (3, 0) => Some(None),
                    _ => None,
                };
                assert_eq!(
                    decode_answer(&answer(code, records)).ok(),
                    expected,
                    "{code} {records}"
                );
            }
        }
    }

    #[test]
    fn an_answer_that_is_cut_short_anywhere_is_an_error() {
        for whole in [answer(0, 1), answer(3, 0)] {
            for length in 0..whole.len() {
                decode_answer(&whole[..length]).unwrap_err();
            }
        }
    }

    #[test]
    fn the_first_ipv4_server_is_asked() {
        for (text, server) in [
            ("", Some("127.0.0.1")),
            ("# nameserver 127.0.0.9\nsearch a.test\n", Some("127.0.0.1")),
            ("nameserver ::1\r\nnameserver\t127.0.0.53 # stub\r\n", Some("127.0.0.53")),
            ("nameserver ::1\n", None),
        ] {
            assert_eq!(first_server(text), server.map(|server| server.parse().unwrap()), "{text}");
        }
    }
}
