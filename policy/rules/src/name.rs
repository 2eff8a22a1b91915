//! This module brings host names into the one form in which they are compared.

use std::borrow::Borrow;
use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;

/// These are the limits of RFC 1035, section 2.3.4, less the length bytes at both ends of a name.
const MAX_NAME_BYTES: usize = 253;
const MAX_LABEL_BYTES: usize = 63;

/// A host name is a DNS name in lower-case ASCII, with no final dot. It is never an address.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct HostName(Arc<str>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NameError {
    #[error("it is empty")]
    Empty,
    #[error("it is longer than {MAX_NAME_BYTES} bytes")]
    TooLong,
    #[error("it has an empty label")]
    EmptyLabel,
    #[error("it has a label longer than {MAX_LABEL_BYTES} bytes")]
    LongLabel,
    #[error("it has a character that no host name has")]
    Character,
    #[error("it is an address, not a name")]
    Address,
}

impl HostName {
    /// Reads a name as a client sent it. Only ASCII counts: a server would not map other
    /// characters as IDNA does, and both must read the same name.
    pub fn from_wire(bytes: &[u8]) -> Result<Self, NameError> {
        let bytes = bytes.strip_suffix(b".").unwrap_or(bytes);
        match bytes.len() {
            0 => return Err(NameError::Empty),
            1..=MAX_NAME_BYTES => {}
            _ => return Err(NameError::TooLong),
        }
        let text = str::from_utf8(bytes).map_err(|_| NameError::Character)?.to_ascii_lowercase();
        if is_address(&text) {
            return Err(NameError::Address);
        }
        text.split('.').try_for_each(check_label)?;
        Ok(Self(text.into()))
    }

    /// Reads the labels of a DNS question, in which a dot could hide.
    pub fn from_labels<'a>(labels: impl IntoIterator<Item = &'a [u8]>) -> Result<Self, NameError> {
        let mut joined = Vec::new();
        for label in labels {
            if label.contains(&b'.') {
                return Err(NameError::Character);
            }
            joined.extend_from_slice(label);
            joined.push(b'.');
        }
        Self::from_wire(&joined)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns the names above this one, the nearest first.
    pub fn parents(&self) -> impl Iterator<Item = &str> {
        self.0.match_indices('.').map(|(dot, _)| &self.0[dot + 1..])
    }

    /// Returns whether this name is below `parent`, by whole labels.
    pub fn is_below(&self, parent: &str) -> bool {
        self.0.strip_suffix(parent).is_some_and(|start| start.ends_with('.'))
    }

    /// Returns whether anyone can register a name directly below this one.
    pub fn is_public_suffix(&self) -> bool {
        // Asking about a child also finds the wildcard rules of the public suffix list.
        let child = format!("ringwall-probe.{self}");
        psl::suffix_str(&child).is_some_and(|suffix| suffix.len() >= self.0.len())
    }
}

/// URL parsers read a name that ends in a number as an IPv4 address, `0x7f.1` included.
fn is_address(text: &str) -> bool {
    let last = text.rsplit('.').next().unwrap_or(text);
    let is_number = match last.strip_prefix("0x") {
        Some(digits) => digits.bytes().all(|byte| byte.is_ascii_hexdigit()),
        None => !last.is_empty() && last.bytes().all(|byte| byte.is_ascii_digit()),
    };
    is_number || text.contains(':') && text.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
}

fn check_label(label: &str) -> Result<(), NameError> {
    // Underscores are not in RFC 1123, but real hosts and Compose services have them.
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_';
    match label.len() {
        0 => Err(NameError::EmptyLabel),
        1..=MAX_LABEL_BYTES if label.bytes().all(is_allowed) => Ok(()),
        1..=MAX_LABEL_BYTES => Err(NameError::Character),
        _ => Err(NameError::LongLabel),
    }
}

/// Reads a name as a person typed it, in any script.
impl FromStr for HostName {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        if text.is_ascii() {
            return Self::from_wire(text.as_bytes());
        }
        let ascii = idna::domain_to_ascii(text).map_err(|_| NameError::Character)?;
        Self::from_wire(ascii.as_bytes())
    }
}

impl Borrow<str> for HostName {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for HostName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_a_final_dot_and_script_make_no_difference() {
        for typed in ["xn--bcher-kva.test", "XN--BCHER-KVA.Test.", "bücher.test", "BÜCHER。test."]
        {
            assert_eq!(typed.parse::<HostName>().unwrap().as_str(), "xn--bcher-kva.test");
        }
    }

    #[test]
    fn what_is_not_a_name_is_refused_with_its_cause() {
        let long_label = format!("{}.test", "a".repeat(64));
        let long_name = format!("{}test", "a.".repeat(125));
        for (sent, cause) in [
            ("", NameError::Empty),
            (".", NameError::Empty),
            ("a.test..", NameError::EmptyLabel),
            (".a.test", NameError::EmptyLabel),
            ("a\0.test", NameError::Character),
            ("a\r\n.test", NameError::Character),
            ("a%00.test", NameError::Character),
            ("bücher.test", NameError::Character),
            ("192.0.2.1", NameError::Address),
            ("0x7f.0x1", NameError::Address),
            ("2130706433", NameError::Address),
            ("[::1]", NameError::Address),
            (&long_label, NameError::LongLabel),
            (&long_name, NameError::TooLong),
        ] {
            assert_eq!(HostName::from_wire(sent.as_bytes()), Err(cause), "{sent:?}");
        }
    }

    #[test]
    fn a_dot_inside_one_label_is_refused() {
        assert!(HostName::from_labels([&b"x"[..], b"a", b"test"]).is_ok());
        assert_eq!(HostName::from_labels([&b"x.a"[..], b"test"]), Err(NameError::Character));
    }
}
