//! Reads the values of secrets from the bytes of their files.
//!
//! No type here has `Debug` or `Display`, so that none can be printed by mistake.

use std::collections::BTreeMap;

use ringwall_policy::{HostName, Pattern, Policy, Secret};
use ringwall_protocol::aws::AwsKeys;
use ringwall_protocol::page;

/// A secret's file may have this many bytes. The largest tokens are JWTs of a few kilobytes.
pub(crate) const MAX_SECRET_BYTES: usize = 16 << 10;

#[derive(Default)]
pub(crate) struct SecretValues(Vec<SecretValue>);

pub(crate) struct SecretValue {
    pub(crate) name: String,
    pub(crate) placeholder: String,
    pub(crate) settings: Secret,
    pub(super) value: Value,
    /// This is no secret of the policy's. It only makes an account host refuse strangers' credentials.
    pub(super) is_guard: bool,
    /// The secret had this value before its last change. That may still be valid, so it is masked.
    former: Value,
}

#[derive(Clone, PartialEq)]
pub(super) enum Value {
    /// A secret that is withheld from this sandbox has no value. It still makes the proxy refuse
    /// other credentials for its hosts.
    None,
    Text(String),
    Aws(AwsKeys),
}

impl SecretValues {
    /// Finds a value for each secret of `policy`. `files` holds the secrets folder's files by name.
    pub(crate) fn new(policy: &Policy, files: &BTreeMap<String, Vec<u8>>) -> Result<Self, String> {
        let given = policy.secrets.iter().map(|(name, settings)| {
            let secret = SecretValue::with(name, settings, Value::None);
            let value = secret.read(files.get(name).map_or(&[], Vec::as_slice));
            let value = value.map_err(|fault| format!("the secret {name} {fault}"))?;
            Ok(SecretValue { value, ..secret })
        });
        let withheld =
            policy.withheld.iter().map(|secret| SecretValue::with("", secret, Value::None));
        let has_secret = |host| {
            policy
                .secrets
                .values()
                .chain(&policy.withheld)
                .any(|secret: &Secret| secret.hosts.iter().any(|pattern| pattern.matches(host)))
        };
        let guarded = policy.guarded_hosts().filter(|host| !has_secret(host));
        let hosts = guarded.cloned().map(Pattern::Exact).collect();
        let guard = SecretValue::with("", &Secret { hosts, ..Secret::default() }, Value::None);
        let guard = SecretValue { is_guard: true, ..guard };
        given.chain(withheld.chain([guard]).map(Ok)).collect::<Result<_, String>>().map(Self)
    }

    /// Notes the values that these replace.
    pub(crate) fn after(mut self, earlier: &Self) -> Self {
        let earlier: BTreeMap<_, _> = earlier.0.iter().map(|old| (&old.name, old)).collect();
        for secret in &mut self.0 {
            if let Some(old) = earlier.get(&secret.name) {
                secret.former =
                    if old.value == secret.value { &old.former } else { &old.value }.clone();
            }
        }
        self
    }

    /// Returns the secrets of `host`, withheld ones included.
    pub(crate) fn for_host(&self, host: &HostName) -> Vec<&SecretValue> {
        self.0.iter().filter(|secret| secret.serves(host)).collect()
    }

    pub(crate) fn value(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|secret| secret.name == name)?.text()
    }
}

impl SecretValue {
    pub(crate) fn new(name: &str, value: &str) -> Self {
        Self::with(name, &Secret::default(), Value::Text(value.to_owned()))
    }

    fn with(name: &str, settings: &Secret, value: Value) -> Self {
        Self {
            name: name.to_owned(),
            placeholder: page::placeholder(name, settings.placeholder.as_deref()),
            settings: settings.clone(),
            value,
            is_guard: false,
            former: Value::None,
        }
    }

    /// Returns the value, if it is one that can be sent.
    pub(crate) fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Text(text) => Some(text),
            Value::None | Value::Aws(_) => None,
        }
    }

    pub(super) fn serves(&self, host: &HostName) -> bool {
        self.settings.hosts.iter().any(|pattern| pattern.matches(host))
    }

    /// Returns each text that the agent must not see.
    pub(super) fn hidden(&self) -> impl Iterator<Item = &str> {
        [&self.value, &self.former].into_iter().flat_map(|value| match value {
            Value::None => Vec::new(),
            Value::Text(text) => vec![text.as_str()],
            Value::Aws(keys) => keys.parts().collect(),
        })
    }

    fn read(&self, bytes: &[u8]) -> Result<Value, &'static str> {
        let text = read_text(bytes)?;
        if self.settings.is_aws() {
            AwsKeys::read(text).map(Value::Aws)
        } else if text.contains(char::is_control) {
            Err("has more than one line, and a header has room for only one")
        } else if self.settings.placeholder.as_ref().is_some_and(|shown| shown.contains(text)) {
            Err("has its real value in its `placeholder`, which the agent can read")
        } else {
            Ok(Value::Text(text.to_owned()))
        }
    }
}

/// Returns the text in a file, without the line end and the byte-order mark that editors add.
fn read_text(bytes: &[u8]) -> Result<&str, &'static str> {
    let text = str::from_utf8(bytes).map_err(|_| "is not UTF-8 text")?;
    match text.trim_start_matches('\u{feff}').trim() {
        _ if bytes.len() > MAX_SECRET_BYTES => Err("is longer than 16 KiB"),
        "" => Err("has no value: put it in a file of that name in the --secrets folder"),
        text => Ok(text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_the_same_however_its_file_was_saved() {
        let secret = SecretValue::new("KEY", "");
        for saved in ["key-1", "key-1\n", "\u{feff}key-1\r\n", " key-1 \n\n"] {
            assert!(secret.read(saved.as_bytes()) == Ok(Value::Text("key-1".into())));
        }
        for saved in
            [&b""[..], b"\n", b"key\r\nHost: other", b"\xff\xfek\0", &[b'k'; MAX_SECRET_BYTES + 1]]
        {
            assert!(secret.read(saved).is_err());
        }
    }

    #[test]
    fn a_placeholder_that_is_the_real_value_is_refused() {
        let mut secret = SecretValue::new("KEY", "");
        secret.settings.placeholder = Some("sk-00001111".into());
        assert!(secret.read(b"sk-00001111\n").is_err() && secret.read(b"sk-22223333").is_ok());
    }
}
