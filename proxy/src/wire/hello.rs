//! Reads a TLS ClientHello, however it is split into segments and records.
//!
//! The reader is strict wherever a server might otherwise read another name than the proxy did.

use ringwall_policy::{HostName, NameError};
use tls_parser::nom::combinator::all_consuming;
use tls_parser::nom::multi::length_data;
use tls_parser::nom::number::complete::be_u16;
use tls_parser::{
    SNIType, TlsExtension, TlsExtensionType, parse_tls_extension_sni_hostname,
    parse_tls_extension_unknown, parse_tls_handshake_client_hello,
};

/// A hello may take this many bytes on the wire. A post-quantum one takes 2 KiB, or 12 KiB in
/// records of one byte. Session tickets add a few KiB more.
pub(crate) const MAX_BYTES: usize = 64 << 10;

/// RFC 8446 sets these four values, in sections 4 and 5.1.
const MAX_RECORD_BYTES: usize = 1 << 14;
const RECORD_HEADER_BYTES: usize = 5;
pub(crate) const HANDSHAKE_RECORD: u8 = 22;
const CLIENT_HELLO: u8 = 1;

/// These extensions can hide a name: Encrypted Client Hello, and the encrypted SNI before it.
const HIDDEN_NAMES: [u16; 2] = [0xfe0d, 0xffce];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Hello {
    pub(crate) name: HostName,
    /// The hello has an ECH extension, which may be a dummy.
    pub(crate) has_ech: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum HelloError {
    #[error("its TLS hello is malformed: {0}")]
    Malformed(&'static str),
    #[error("its TLS hello is larger than {} KiB", MAX_BYTES >> 10)]
    TooLarge,
    #[error("its TLS hello names no host (no SNI); connect by name, not by address")]
    NoName,
    #[error("its TLS hello names more than one host")]
    SeveralNames,
    #[error("the name in its TLS hello cannot be used: {1}")]
    BadName(Vec<u8>, NameError),
}

impl HelloError {
    /// Returns the stable code that the audit log gives as the reason.
    pub(crate) fn code(&self) -> &'static str {
        match self {
            Self::Malformed(_) | Self::SeveralNames => "malformed",
            Self::TooLarge => "hello-too-large",
            Self::NoName => "no-name",
            Self::BadName(..) => "bad-name",
        }
    }
}

/// A reader joins records into a hello. It looks at each byte once, however slowly the bytes come.
#[derive(Default)]
pub(crate) struct HelloReader {
    /// This many bytes of the wire, record headers included, have gone into `message`.
    taken: usize,
    message: Vec<u8>,
}

impl HelloReader {
    /// Reads on in `wire`, which is all that the client has sent so far. Returns `None` if more
    /// bytes are needed.
    pub(crate) fn read(&mut self, wire: &[u8]) -> Result<Option<Hello>, HelloError> {
        while let Some(payload) = next_record(wire, self.taken)? {
            self.taken += RECORD_HEADER_BYTES + payload.len();
            if self.message.is_empty()
                && let Some(body) = whole_body(payload)?
            {
                return parse(body).map(Some);
            }
            self.message.extend_from_slice(payload);
            if let Some(body) = whole_body(&self.message)? {
                return parse(body).map(Some);
            }
        }
        Ok(None)
    }
}

fn next_record(wire: &[u8], at: usize) -> Result<Option<&[u8]>, HelloError> {
    let Some((&[kind, major, _, high, low], rest)) = wire[at..].split_first_chunk() else {
        return Ok(None);
    };
    let length = usize::from(u16::from_be_bytes([high, low]));
    if (kind, major) != (HANDSHAKE_RECORD, 3) {
        Err(HelloError::Malformed("another kind of record interrupts it"))
    } else if !(1..=MAX_RECORD_BYTES).contains(&length) {
        Err(HelloError::Malformed("a record is empty or too long"))
    } else if at + RECORD_HEADER_BYTES + length > MAX_BYTES {
        Err(HelloError::TooLarge)
    } else {
        Ok(rest.get(..length))
    }
}

fn whole_body(message: &[u8]) -> Result<Option<&[u8]>, HelloError> {
    let Some((&[kind, high, middle, low], body)) = message.split_first_chunk() else {
        return Ok(None);
    };
    let length = u32::from_be_bytes([0, high, middle, low]) as usize;
    if kind != CLIENT_HELLO {
        Err(HelloError::Malformed("it is another kind of handshake message"))
    } else if length > MAX_BYTES {
        Err(HelloError::TooLarge)
    } else if body.len() > length {
        Err(HelloError::Malformed("another message shares its last record"))
    } else {
        Ok((body.len() == length).then_some(body))
    }
}

fn parse(body: &[u8]) -> Result<Hello, HelloError> {
    let (_, hello) = all_consuming(parse_tls_handshake_client_hello)(body)
        .map_err(|_| HelloError::Malformed("its lengths do not add up"))?;
    if hello.ciphers.is_empty() || hello.comp.is_empty() {
        return Err(HelloError::Malformed("it offers no cipher suite or no compression method"));
    }
    let mut rest = hello.ext.unwrap_or_default();
    let mut kinds = Vec::with_capacity(32);
    let mut names = None;
    while !rest.is_empty() {
        let Ok((after, TlsExtension::Unknown(kind, content))) = parse_tls_extension_unknown(rest)
        else {
            return Err(HelloError::Malformed("an extension is cut short"));
        };
        if kind == TlsExtensionType::ServerName && names.replace(content).is_some() {
            return Err(HelloError::SeveralNames);
        }
        kinds.push(kind.0);
        rest = after;
    }
    kinds.sort_unstable();
    if kinds.array_windows().any(|[one, next]| one == next) {
        return Err(HelloError::Malformed("it has an extension twice"));
    }
    Ok(Hello {
        name: only_name(names.ok_or(HelloError::NoName)?)?,
        has_ech: kinds.iter().any(|kind| HIDDEN_NAMES.contains(kind)),
    })
}

fn only_name(extension: &[u8]) -> Result<HostName, HelloError> {
    let malformed = |_| HelloError::Malformed("its list of names does not add up");
    let (_, list) = all_consuming(length_data(be_u16))(extension).map_err(malformed)?;
    match parse_tls_extension_sni_hostname(list).map_err(malformed)? {
        ([], (SNIType::HostName, name)) => {
            HostName::from_wire(name).map_err(|error| HelloError::BadName(name.to_vec(), error))
        }
        ([], _) => Err(HelloError::NoName),
        _ => Err(HelloError::SeveralNames),
    }
}

#[cfg(test)]
mod tests;
