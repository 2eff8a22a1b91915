//! Java reads no PEM, so it gets a trust store in the JKS format, which every version reads.
//! `keytool` would take a second, and would run the image's code.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY};
use ringwall_protocol::trust::{
    JAVA_OPTIONS, JAVA_PASSWORD, JAVA_STORE, JAVA_STORE_OPTION, java_options,
};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::files;
use crate::environment::{Environment, find_program};

/// Each pair holds the bytes that come before a certificate in a store, and the number of length
/// bytes between those and the certificate.
const MARKERS: [(&[u8], usize); 2] = [
    (JKS_CERTIFICATE, 4),
    // This is the OID x509Certificate. It marks a certificate in a PKCS #12 store with no password,
    // which the JDK ships since version 18.
    (b"\x06\x0a\x2a\x86\x48\x86\xf7\x0d\x01\x09\x16\x01", 8),
];
const JKS_CERTIFICATE: &[u8] = b"\x00\x05X.509";

/// Points Java at a store with the roots in `pem` and those of the image's own Java.
pub(super) fn add_roots(pem: &[u8], environment: &mut Environment) -> io::Result<()> {
    let stores: Vec<_> = stores(environment).iter().filter_map(|path| files::read(path)).collect();
    let given: Vec<_> = CertificateDer::pem_slice_iter(pem).flatten().collect();
    let kept = stores.iter().flat_map(|store| certificates_in(store));
    let roots = kept.chain(given.iter().map(AsRef::as_ref)).collect();
    files::write(JAVA_STORE, &encode(&roots))?;
    environment.entry(JAVA_OPTIONS.into()).or_default().push(java_options());
    Ok(())
}

fn stores(environment: &Environment) -> BTreeSet<PathBuf> {
    let variable = |name| environment.get(OsStr::new(name));
    let options = variable(JAVA_OPTIONS).and_then(|options| options.to_str()).unwrap_or_default();
    let chosen =
        options.split_whitespace().filter_map(|option| option.strip_prefix(JAVA_STORE_OPTION));
    let on_path = find_program("java", environment)
        .and_then(|java| Some(java.canonicalize().ok()?.parent()?.parent()?.to_owned()));
    let homes = variable("JAVA_HOME").map(PathBuf::from).into_iter().chain(on_path);
    homes
        .flat_map(|home| ["lib", "jre/lib"].map(|lib| home.join(lib).join("security/cacerts")))
        .chain(chosen.map(|path| Path::new(path).into()))
        .filter_map(|path| path.canonicalize().ok())
        .collect()
}

fn certificates_in(store: &[u8]) -> Vec<&[u8]> {
    let mut found = Vec::new();
    let mut rest = store;
    while let Some((_, after_one)) = rest.split_first() {
        rest = match MARKERS
            .iter()
            .find_map(|&(marker, gap)| split_certificate(rest.strip_prefix(marker)?.get(gap..)?))
        {
            Some((certificate, after)) => {
                found.push(certificate);
                after
            }
            None => after_one,
        };
    }
    found
}

/// Splits a certificate off the start of `bytes`. A certificate is a DER sequence with a length of
/// two bytes.
fn split_certificate(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let &[0x30, 0x82, high, low] = bytes.first_chunk()? else { return None };
    bytes.split_at_checked(4 + usize::from(u16::from_be_bytes([high, low])))
}

/// Encodes a JKS store. OpenJDK's `sun.security.provider.JavaKeyStore` describes the layout.
fn encode(roots: &BTreeSet<&[u8]>) -> Vec<u8> {
    const MAGIC: u32 = 0xFEED_FEED;
    const VERSION: u32 = 2;
    const TRUSTED_CERTIFICATE: u32 = 2;
    const NO_DATE: u64 = 0;
    let mut store = [MAGIC, VERSION, roots.len() as u32].map(u32::to_be_bytes).concat();
    for (number, root) in roots.iter().enumerate() {
        let alias = format!("root-{number}");
        store.extend(TRUSTED_CERTIFICATE.to_be_bytes());
        store.extend((alias.len() as u16).to_be_bytes());
        store.extend(alias.as_bytes());
        store.extend(NO_DATE.to_be_bytes());
        store.extend(JKS_CERTIFICATE);
        store.extend((root.len() as u32).to_be_bytes());
        store.extend(*root);
    }
    let mut digest = Context::new(&SHA1_FOR_LEGACY_USE_ONLY);
    JAVA_PASSWORD.encode_utf16().for_each(|unit| digest.update(&unit.to_be_bytes()));
    digest.update(b"Mighty Aphrodite");
    digest.update(&store);
    store.extend(digest.finish().as_ref());
    store
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_store_cut_short_anywhere_gives_only_whole_certificates() {
        let roots: [&[u8]; 2] = [b"\x30\x82\x00\x03one", b"\x30\x82\x00\x03two"];
        let store = encode(&roots.into());
        assert_eq!(certificates_in(&store), roots);
        for length in 0..store.len() {
            assert!(roots.starts_with(&certificates_in(&store[..length])));
        }
    }
}
