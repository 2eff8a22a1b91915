//! Gives the proxy its TLS algorithms and its random bytes.

use std::sync::Arc;

use anyhow::Context;
use ring::rand::{SecureRandom, SystemRandom};
use rustls::crypto::CryptoProvider;
use rustls::crypto::ring::kx_group;

/// Returns ring's algorithms. Ring builds with nothing but a C compiler, and starts at once. It has
/// no post-quantum key exchange. Only inspected hosts lose by that, since all other TLS passes
/// through untouched.
#[expect(deprecated)]
pub(crate) fn provider() -> Arc<CryptoProvider> {
    // Every client sends an X25519 share. With that group first, no handshake needs a second hello.
    let kx_groups = vec![kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    Arc::new(CryptoProvider { kx_groups, ..rustls::crypto::ring::default_provider() })
}

pub(crate) fn random<const N: usize>() -> anyhow::Result<[u8; N]> {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).ok().context("the kernel gave no random bytes")?;
    Ok(bytes)
}
