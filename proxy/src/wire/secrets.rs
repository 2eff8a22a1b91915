//! Reads the values of secrets from the bytes of their files.
//!
//! No type here has `Debug` or `Display`, so that none can be printed by mistake.

use std::collections::BTreeMap;

use hyper::header::HeaderName;
use ringwall_policy::{HostName, Pattern, Policy};
use ringwall_protocol::page;

/// A secret's file may have this many bytes. The largest tokens are JWTs of a few kilobytes.
pub(crate) const MAX_SECRET_BYTES: usize = 16 << 10;

pub(crate) struct SecretValues(Vec<SecretValue>);

pub(crate) struct SecretValue {
    pub(crate) name: String,
    pub(crate) placeholder: String,
    /// The value is empty if the secret is withheld from this sandbox. Such a secret still makes
    /// the proxy refuse other credentials for its hosts.
    pub(crate) value: String,
    /// This header carries the secret, besides the usual ones.
    pub(crate) header: Option<HeaderName>,
    hosts: Vec<Pattern>,
}

impl SecretValues {
    /// Finds a value for each secret of `policy`. `files` holds the secrets folder's files by name.
    pub(crate) fn new(policy: &Policy, files: &BTreeMap<String, Vec<u8>>) -> Result<Self, String> {
        let with = |secret: &ringwall_policy::Secret, name: &str, value: &str| SecretValue {
            header: secret.header.as_ref().and_then(|header| header.parse().ok()),
            hosts: secret.hosts.clone(),
            ..SecretValue::new(name, value)
        };
        let given = policy.secrets.iter().map(|(name, secret)| {
            let value = read_value(files.get(name).map_or(&[], Vec::as_slice));
            Ok(with(secret, name, value.map_err(|fault| format!("the secret {name} {fault}"))?))
        });
        let withheld = policy.withheld.iter().map(|secret| Ok(with(secret, "", "")));
        given.chain(withheld).collect::<Result<_, String>>().map(Self)
    }

    /// Returns the secrets of `host`, withheld ones included.
    pub(crate) fn for_host(&self, host: &HostName) -> Vec<&SecretValue> {
        self.0
            .iter()
            .filter(|secret| secret.hosts.iter().any(|pattern| pattern.matches(host)))
            .collect()
    }

    pub(crate) fn value(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|secret| secret.name == name).map(|secret| secret.value.as_str())
    }
}

impl SecretValue {
    pub(crate) fn new(name: &str, value: &str) -> Self {
        Self {
            name: name.to_owned(),
            placeholder: page::placeholder(name),
            value: value.to_owned(),
            header: None,
            hosts: Vec::new(),
        }
    }
}

/// Returns the value in a file, without the line end and the byte-order mark that editors add.
fn read_value(bytes: &[u8]) -> Result<&str, &'static str> {
    let text = str::from_utf8(bytes).map_err(|_| "is not UTF-8 text")?;
    match text.trim_start_matches('\u{feff}').trim() {
        _ if bytes.len() > MAX_SECRET_BYTES => Err("is longer than 16 KiB"),
        "" => Err("has no value: put it in a file of that name in the --secrets folder"),
        value if value.contains(char::is_control) => {
            Err("has more than one line, and a header has room for only one")
        }
        value => Ok(value),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_the_same_however_its_file_was_saved() {
        for saved in ["key-1", "key-1\n", "\u{feff}key-1\r\n", " key-1 \n\n"] {
            assert_eq!(read_value(saved.as_bytes()), Ok("key-1"));
        }
        for saved in
            [&b""[..], b"\n", b"key\r\nHost: other", b"\xff\xfek\0", &[b'k'; MAX_SECRET_BYTES + 1]]
        {
            assert!(read_value(saved).is_err());
        }
    }
}
