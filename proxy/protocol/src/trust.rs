//! Names the files in which init leaves a sandbox's roots, and the variables that point clients there.

/// The image is read-only, so the files are in this folder.
pub const FOLDER: &str = "/tmp/.ringwall";

/// This file has the image's roots and the sandbox's.
pub const ALL_ROOTS: &str = "roots.pem";
/// This file has the roots that a client's own list lacks.
pub const EXTRA_ROOTS: &str = "extra.pem";
pub const JAVA_STORE: &str = "roots.jks";

/// The file that one of these variables names replaces its client's roots.
pub const REPLACING: [&str; 10] = [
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
pub const ADDING: [&str; 3] = ["NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE", "DENO_CERT"];

pub const JAVA_OPTIONS: &str = "JAVA_TOOL_OPTIONS";
pub const JAVA_STORE_OPTION: &str = "-Djavax.net.ssl.trustStore=";

/// This is the password of every JDK's own store. It guards only against damage.
pub const JAVA_PASSWORD: &str = "changeit";

/// Gives each variable that names a list of roots, with the path of its list.
pub fn variables() -> impl Iterator<Item = (&'static str, String)> {
    let replacing = REPLACING.into_iter().map(|name| (name, ALL_ROOTS));
    let adding = ADDING.into_iter().map(|name| (name, EXTRA_ROOTS));
    replacing.chain(adding).map(|(name, file)| (name, format!("{FOLDER}/{file}")))
}

/// Gives the text to add to [`JAVA_OPTIONS`], in which the last of a repeated option wins.
pub fn java_options() -> String {
    format!(
        " {JAVA_STORE_OPTION}{FOLDER}/{JAVA_STORE} -Djavax.net.ssl.trustStorePassword={JAVA_PASSWORD}"
    )
}
