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

use ringwall_protocol::trust::{ADDING, ALL_ROOTS, EXTRA_ROOTS, REPLACING, variables};

use crate::environment::Environment;

/// Debian, Fedora, SUSE and Alpine keep their roots in these files.
const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// Writes the joined lists, and points `environment` at them.
pub(crate) fn add_roots(roots: &[String], environment: &mut Environment) -> io::Result<()> {
    let system = SYSTEM_BUNDLES.into_iter().map(Path::new).find(|path| path.is_file());
    let all = join(system, &REPLACING, roots, environment);
    // Codex refuses a file with no certificate in it.
    let extra = join(system.filter(|_| roots.is_empty()), &ADDING, roots, environment);
    java::add_roots(&all, environment)?;
    files::write("chromium.json", chromium_policy(roots).as_bytes())?;
    files::write(ALL_ROOTS, &all)?;
    files::write(EXTRA_ROOTS, &extra)?;
    environment.extend(variables().map(|(name, path)| (name.into(), path.into())));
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
