//! Remembers the tokens that hosts have issued for secrets, and where registries issue theirs.
//!
//! All of it is in memory only. A client whose token has been forgotten gets the origin's 401, and
//! asks for a new one as it would after an expiry.

use std::collections::{HashMap, VecDeque};
use std::sync::Mutex;

use ring::digest::{SHA256, digest};
use ring::hmac;
use ringwall_protocol::page;

use crate::lock::lock;

/// This many tokens are remembered, and then the oldest are forgotten. One batch of Git LFS can
/// bring two hundred.
const MAX_TOKENS: usize = 4096;

/// This many token endpoints of registries are remembered.
const MAX_REALMS: usize = 256;

pub(crate) struct IssuedTokens {
    /// A token's placeholder is made with this key, so that it is the same each time that the token
    /// is issued, and says nothing about it.
    key: hmac::Key,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// This maps the digest of what the agent holds to the buyer's name and the token.
    tokens: HashMap<Box<[u8]>, (String, String)>,
    oldest_first: VecDeque<Box<[u8]>>,
    realms: VecDeque<Realm>,
}

/// A registry that has the secret of this name sends its clients to this host and path for a token.
#[derive(PartialEq)]
pub(super) struct Realm {
    pub(super) secret: String,
    pub(super) host: String,
    pub(super) path: String,
}

impl IssuedTokens {
    pub(crate) fn new() -> anyhow::Result<Self> {
        let key = hmac::Key::new(hmac::HMAC_SHA256, &crate::crypto::random::<32>()?);
        Ok(Self { key, known: Mutex::default() })
    }

    /// Returns the text that stands for a token which the secret `buyer` bought. A JWT keeps its
    /// claims, since clients read its expiry there, and loses only its signature.
    pub(super) fn placeholder(&self, buyer: &str, token: &str) -> String {
        let tag = hmac::sign(&self.key, token.as_bytes());
        let name = format!("{buyer}_{}", hex::encode(&tag.as_ref()[..8]));
        let claims = last_part(token).and_then(|signature| token.strip_suffix(signature));
        format!("{}{}", claims.unwrap_or_default(), page::placeholder(&name, None))
    }

    /// Makes `held` stand for `token` at the hosts of the secret `buyer`.
    pub(super) fn learn(&self, buyer: &str, held: &str, token: &str) {
        let mut known = lock(&self.known);
        if known.tokens.insert(key_of(held), (buyer.into(), token.to_owned())).is_none() {
            known.oldest_first.push_back(key_of(held));
        }
        if known.tokens.len() > MAX_TOKENS
            && let Some(oldest) = known.oldest_first.pop_front()
        {
            known.tokens.remove(&oldest);
        }
    }

    /// Returns the buyer's name and the token that `held` stands for.
    pub(super) fn find(&self, held: &str) -> Option<(String, String)> {
        let known = lock(&self.known);
        known.tokens.get(&key_of(held)).cloned()
    }

    pub(super) fn learn_realm(&self, realm: Realm) {
        let realms = &mut lock(&self.known).realms;
        if !realms.contains(&realm) {
            realms.truncate(MAX_REALMS - 1);
            realms.push_front(realm);
        }
    }

    pub(super) fn is_realm(&self, secret: &str, host: &str, path: &str) -> bool {
        let is_it =
            |realm: &Realm| (&*realm.secret, &*realm.host, &*realm.path) == (secret, host, path);
        lock(&self.known).realms.iter().any(is_it)
    }
}

/// Returns the signature of a text that has the shape of a signed JWT.
pub(super) fn last_part(token: &str) -> Option<&str> {
    match token.split('.').collect::<Vec<_>>()[..] {
        [header, _, signature] if header.starts_with("eyJ") && !signature.is_empty() => {
            Some(signature)
        }
        _ => None,
    }
}

fn key_of(held: &str) -> Box<[u8]> {
    digest(&SHA256, held.as_bytes()).as_ref().into()
}
