//! Makes the sandbox's roots trusted beside the image's own.
//!
//! The image is read-only, so the joined lists go to /tmp and variables point each client there.
//! The agent can change these files, which fools only the agent: the proxy checks upstream
//! certificates against roots of its own.

mod files;
mod java;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::path::Path;

use crate::environment::Environment;

/// Debian, Fedora, SUSE and Alpine keep their roots in these files.
const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// The file that one of these variables names replaces its client's roots.
const REPLACING: [&str; 10] = [
    // The first is read by OpenSSL (and so by Python and Ruby), Go, uv, Codex and other users of
    // rustls-native-certs.
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
    "HTTPLIB2_CA_CERTS",
    "AWS_CA_BUNDLE",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "NIX_SSL_CERT_FILE",
];

/// The file that one of these variables names adds to its client's roots. The first serves Node,
/// Bun and the harnesses that run on them.
const ADDING: [&str; 3] = ["NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE", "DENO_CERT"];

/// Writes the joined lists, and points `environment` at them. With no roots to add, it changes
/// nothing.
pub(crate) fn add_roots(roots: &[String], environment: &mut Environment) -> io::Result<()> {
    if roots.is_empty() {
        return Ok(());
    }
    let system = SYSTEM_BUNDLES.into_iter().map(Path::new).find(|path| path.is_file());
    let all = join(system, &REPLACING, roots, environment);
    let extra = join(None, &ADDING, roots, environment);
    java::add_roots(&all, environment)?;
    files::write("chromium.json", chromium_policy(roots).as_bytes())?;
    for (name, pem, variables) in
        [("roots.pem", all, &REPLACING[..]), ("extra.pem", extra, &ADDING)]
    {
        let path = files::write(name, &pem)?;
        environment.extend(variables.iter().map(|variable| (variable.into(), path.clone().into())));
    }
    Ok(())
}

/// Returns a managed policy that makes Chromium trust `roots`. No variable can point Chromium at it,
/// so Ringwall's images have a link to it in each folder where Chromium looks.
fn chromium_policy(roots: &[String]) -> String {
    let base64 =
        |pem: &String| pem.lines().filter(|line| !line.starts_with('-')).collect::<String>();
    serde_json::json!({ "CACertificates": Vec::from_iter(roots.iter().map(base64)) }).to_string()
}

/// Joins the PEM of `system`, of the files that `variables` already name, and of `roots`.
fn join(
    system: Option<&Path>,
    variables: &[&str],
    roots: &[String],
    environment: &Environment,
) -> Vec<u8> {
    let named = variables.iter().filter_map(|variable| environment.get(OsStr::new(variable)));
    let paths = BTreeSet::from_iter(named.map(Path::new).chain(system));
    let mut parts: Vec<_> = paths.into_iter().filter_map(files::read).collect();
    parts.extend(roots.iter().map(|root| root.clone().into_bytes()));
    parts.join(&b'\n')
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_images_roots_are_kept_once_and_each_starts_a_line() {
        let folder = tempfile::tempdir().unwrap();
        let [system, company] = ["system", "company"].map(|name| {
            let path = folder.path().join(name);
            fs::write(&path, name).unwrap();
            path
        });
        let environment = Environment::from([
            ("PIP_CERT".into(), company.into()),
            ("SSL_CERT_FILE".into(), system.clone().into()),
            ("CURL_CA_BUNDLE".into(), folder.path().join("missing").into()),
        ]);
        let joined = join(Some(&system), &REPLACING, &["sandbox".into()], &environment);
        assert_eq!(joined, b"company\nsystem\nsandbox");
    }
}
