//! These tests check inspected hosts: secrets, request rules and the sandbox's CA.

mod credentials;
mod lifetimes;
mod requests;
mod streams;
mod trust;

use ringwall_lab::Cell;

const VALUE: &str = "real-value-7f3a91c2";
const PLACEHOLDER: &str = "ringwall-placeholder-KEY";

/// `api.test` has the secret `KEY`. `seen.test` is inspected without one, and `plain.test` is not.
const POLICY: &str = "
    network.allow = ['api.test', 'plain.test']
    network.rule = [{ host = 'seen.test', inspect = true }]
    secret.KEY.hosts = ['api.test']
";

fn start(cell: &mut Cell) {
    cell.write_secret("KEY", VALUE);
    cell.start(POLICY);
}

/// These flags make curl use each of the two versions of HTTP.
const VERSIONS: [&str; 2] = ["--http1.1", "--http2"];
