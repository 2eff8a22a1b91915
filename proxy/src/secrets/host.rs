//! Says what a placeholder stands for at one host, and keeps count of what one request was given.

use std::collections::BTreeMap;

use hyper::header::HeaderName;
use ringwall_policy::{HostName, presets};
use ringwall_protocol::page::PLACEHOLDER_PREFIX;

use super::headers;
use super::mask::Masks;
use super::tokens::IssuedTokens;
use super::values::{SecretValue, Value};
use crate::wire::error::WireError;

/// A value in a URL or a form is taken for a credential from this length. No API's key is shorter,
/// and `?key=colour` is no key.
const CREDENTIAL_BYTES: usize = 16;

/// One request has this many placeholders replaced, so that it cannot grow without end.
const MAX_SWAPS: usize = 16;

/// These are the secrets of the host that a request goes to.
pub(crate) struct HostSecrets<'a> {
    pub(crate) host: &'a HostName,
    /// Withheld secrets are among these.
    pub(crate) secrets: Vec<&'a SecretValue>,
    pub(crate) tokens: &'a IssuedTokens,
    /// The request will go over verified TLS. No secret is put into any other.
    pub(crate) is_tls: bool,
    /// These are the variables of `[sandbox.env]`. Where there is no secret, one may hold the key.
    pub(crate) readable: &'a BTreeMap<String, String>,
    /// This is the policy's `hide_tokens`.
    pub(crate) hides_tokens: bool,
}

/// A placeholder stands for this. It is the secret's own value, or a token that the secret bought.
pub(super) struct Real<'a> {
    pub(super) secret: &'a SecretValue,
    pub(super) value: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    Basic,
    Form,
    Other,
}

/// This lists what has been put into one request.
#[derive(Default)]
pub(super) struct Swaps<'a> {
    pub(super) made: Vec<(&'a SecretValue, Place)>,
    pub(super) masks: Masks,
}

impl<'a> HostSecrets<'a> {
    /// Returns the secrets that this request may be given.
    pub(super) fn given(&self) -> impl Iterator<Item = &'a SecretValue> {
        self.secrets.iter().copied().filter(|secret| self.is_tls && secret.value != Value::None)
    }

    /// Returns what `text` stands for, if it is the placeholder of a secret or of an issued token.
    pub(super) fn real(&self, text: &str) -> Option<Real<'a>> {
        let own = self.given().find(|secret| secret.placeholder == text);
        let own = own.and_then(|secret| Some(Real { secret, value: secret.text()?.to_owned() }));
        own.or_else(|| self.issued(text))
    }

    /// Returns the token that `text` stands for, if a secret of this host bought it.
    pub(super) fn issued(&self, text: &str) -> Option<Real<'a>> {
        let (buyer, value) = self.tokens.find(text)?;
        Some(Real { secret: self.given().find(|secret| secret.name == buyer)?, value })
    }

    /// Says whether a header of this name can carry a credential at this host.
    pub(crate) fn has_key_in(&self, name: &HeaderName) -> bool {
        headers::is_key_header(name.as_str())
            || self.secrets.iter().any(|secret| headers::carries(name, secret))
    }

    /// Says whether `text` opens no stranger's account: it is empty, a placeholder, or the policy's
    /// own text for a host that has no secret.
    pub(super) fn is_harmless(&self, text: &str) -> bool {
        text.is_empty()
            || text
                .strip_prefix(PLACEHOLDER_PREFIX)
                .is_some_and(|name| name.bytes().all(is_in_name))
            || self.secrets.iter().any(|secret| secret.placeholder == text)
            || self.secrets.iter().all(|secret| secret.is_guard)
                && self.readable.values().any(|value| value == text)
    }

    /// Says whether a value in a URL or a form could be somebody else's credential.
    pub(super) fn may_be_credential(&self, text: &str) -> bool {
        text.len() >= CREDENTIAL_BYTES && !self.is_harmless(text)
    }

    /// Returns the refusal of a credential in `place`. `keys` says which setting would mend it.
    pub(super) fn foreign(&self, place: String, keys: &str) -> WireError {
        let remedy = match self.given().next() {
            Some(SecretValue { name, .. }) => {
                format!("Send the placeholder in ${name}. Or, in [secret.{name}], {keys}")
            }
            None if presets::account_hosts().contains_key(self.host) => {
                "This sandbox was given no credential for it. Outside the sandbox, export the key, \
                 run `ringwall login`, or write a [secret.NAME]"
                    .to_owned()
            }
            None => {
                "A credential of your own needs a [secret.NAME] that this sandbox has".to_owned()
            }
        };
        WireError::ForeignCredential { place, remedy }
    }
}

impl<'a> Swaps<'a> {
    /// Returns the secret, of those that were put in, whose hosts all the others have too. A token that
    /// they buy together may be an echo of any of them, so it can go only there.
    pub(super) fn narrowest(&self) -> Option<&'a SecretValue> {
        let secrets = || self.made.iter().map(|&(secret, _)| secret);
        let is_within = |narrow: &SecretValue, wide: &SecretValue| {
            let mut hosts = narrow.settings.hosts.iter();
            hosts.all(|host| wide.settings.hosts.iter().any(|own| own.covers(host)))
        };
        secrets().find(|narrow| secrets().all(|wide| is_within(narrow, wide)))
    }

    /// Notes that `real` goes where the agent wrote `sent`, and returns the value to put there.
    pub(super) fn put(&mut self, real: Real<'a>, sent: &str, place: Place) -> String {
        if self.made.len() >= MAX_SWAPS {
            return sent.to_owned();
        }
        self.made.push((real.secret, place));
        self.masks.hide(&real.value, sent);
        real.value
    }
}

pub(super) fn is_in_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}
