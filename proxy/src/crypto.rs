//! Gives the proxy its TLS algorithms and its random bytes.

use std::sync::Arc;

use anyhow::Context;
use ring::rand::{SecureRandom, SystemRandom};
use rustls::crypto::CryptoProvider;
use rustls::crypto::aws_lc_rs::{self, kx_group};

/// Returns AWS-LC's algorithms. It has the post-quantum key exchange that browsers, Go and OpenSSL
/// use, which ring lacks, and it too builds with nothing but a C compiler.
pub(crate) fn provider() -> Arc<CryptoProvider> {
    // A hello with a share for the first group has one for the second too, so an older origin needs
    // no second hello.
    let kx_groups =
        vec![kx_group::X25519MLKEM768, kx_group::X25519, kx_group::SECP256R1, kx_group::SECP384R1];
    Arc::new(CryptoProvider { kx_groups, ..aws_lc_rs::default_provider() })
}

/// Has AWS-LC seed its generator. That takes tens of milliseconds in a build without this project's
/// `.cargo/config.toml`, so it is done while the agent's container is still starting.
pub(crate) fn warm_up() -> anyhow::Result<()> {
    provider().secure_random.fill(&mut [0]).ok().context("AWS-LC gave no random bytes")
}

pub(crate) fn random<const N: usize>() -> anyhow::Result<[u8; N]> {
    let mut bytes = [0; N];
    SystemRandom::new().fill(&mut bytes).ok().context("the kernel gave no random bytes")?;
    Ok(bytes)
}
