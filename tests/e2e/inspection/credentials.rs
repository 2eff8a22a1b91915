//! These tests check where a secret's value goes, and where it never does.

use base64::prelude::{BASE64_STANDARD, Engine};
use http_body_util::BodyExt;
use hyper::Version;
use ringwall_lab::{Ca, Cell, reply};
use ringwall_protocol::audit::{Fields, Kind};

use super::{PLACEHOLDER, POLICY, VALUE, VERSIONS, assert_in_no_log, start};

fn bearer(token: &str) -> [String; 2] {
    ["--header".into(), format!("Authorization: Bearer {token}")]
}

#[test]
fn a_placeholder_is_swapped_in_each_credential_header_over_both_versions_of_http() {
    let mut cell = Cell::new();
    let origin = cell.hosts.https(&["api.test"]);
    start(&mut cell);
    let basic = |secret| format!("Basic {}", BASE64_STANDARD.encode(format!("user:{secret}")));
    for (flag, version) in VERSIONS.into_iter().zip([Version::HTTP_11, Version::HTTP_2]) {
        for (name, sent, arrived) in [
            ("authorization", format!("Bearer {PLACEHOLDER}"), format!("Bearer {VALUE}")),
            ("authorization", format!("token {PLACEHOLDER}"), format!("token {VALUE}")),
            ("authorization", basic(PLACEHOLDER), basic(VALUE)),
            ("x-api-key", PLACEHOLDER.into(), VALUE.into()),
            ("x-goog-api-key", PLACEHOLDER.into(), VALUE.into()),
        ] {
            let curl =
                cell.curl("https://api.test/v1?private").args([flag, "-w", "%{http_version}"]);
            let printed = curl.args(["--header", &format!("{name}: {sent}")]).ok();
            assert!(printed.ends_with(if version == Version::HTTP_2 { "\n2" } else { "\n1.1" }));
            assert_eq!(origin.requests().last().unwrap().headers[name], arrived);
        }
    }

    let request = cell.record(|record| record.kind() == Kind::Http);
    let Fields::Http(http) = request.fields else { panic!("{request:?}") };
    let details = (http.method, http.path, http.secret);
    assert_eq!(details, (Some("GET".into()), Some("/v1".into()), Some("KEY".into())));
    cell.record(|record| {
        matches!(&record.fields, Fields::Response(response)
            if response.of == request.seq && response.status == Some(200))
    });
    assert_in_no_log(&cell, VALUE);
    assert_in_no_log(&cell, "?private");
}

#[test]
fn a_placeholder_arrives_unchanged_at_other_hosts_and_outside_credential_headers() {
    let mut cell = Cell::new();
    let origin =
        cell.hosts.origin(&["api.test", "seen.test", "plain.test"]).serve(|request| async {
            let body = request.into_body().collect().await.unwrap().to_bytes();
            reply::text(200, hex::encode(body))
        });
    start(&mut cell);
    for host in ["seen.test", "plain.test"] {
        cell.curl(&format!("https://{host}/")).args(bearer(PLACEHOLDER)).ok();
        let arrived = origin.requests().pop().unwrap();
        assert_eq!(arrived.headers["authorization"], format!("Bearer {PLACEHOLDER}"));
    }

    let path = format!("/{PLACEHOLDER}?note={PLACEHOLDER}");
    let curl = cell.curl(&format!("https://api.test{path}")).args(bearer(PLACEHOLDER));
    let body = curl.args(["--data", PLACEHOLDER, "--user-agent", PLACEHOLDER]).ok();
    let arrived = origin.requests().pop().unwrap();
    assert_eq!((body, arrived.path), (hex::encode(PLACEHOLDER), path));
    assert_eq!(arrived.headers["user-agent"], PLACEHOLDER);
}

#[test]
fn a_foreign_credential_is_refused_and_not_logged() {
    let mut cell = Cell::new();
    let origin = cell.hosts.https(&["api.test"]);
    start(&mut cell);
    let ours = format!("Authorization: Bearer {PLACEHOLDER}");
    for version in VERSIONS {
        for flags in [
            &["-H", "Authorization: Bearer foreign-key"][..],
            &["-H", "X-Api-Key: foreign-key"],
            &["--user", "user:foreign-key"],
            &["-H", &ours, "-H", "X-Api-Key: foreign-key"],
            &["-H", &ours, "-H", "Authorization: Bearer foreign-key"],
            &["-H", &format!("{ours} foreign-key")],
        ] {
            let ran = cell.curl("https://api.test/").arg(version).args(flags).run();
            ran.fails().says("403").says("credential").never_says(VALUE);
        }
    }
    assert!(origin.requests().is_empty());
    assert!(!format!("{:?}", cell.audit()).contains("foreign-key"));
    cell.curl("https://api.test/").args(["-H", &ours]).ok();
}

#[test]
fn an_origin_that_echoes_the_credential_does_not_reveal_it() {
    let mut cell = Cell::new();
    cell.hosts.origin(&["api.test"]).serve(|request| async move {
        let echo = request.headers()["authorization"].to_str().unwrap().to_owned();
        let (sender, reply) = reply::stream();
        let pieces = format!("you sent {echo}.").into_bytes();
        tokio::spawn(async move {
            for byte in pieces {
                sender.send(vec![byte].into()).await.unwrap();
            }
        });
        reply::with(reply, "x-echo", &echo)
    });
    start(&mut cell);
    let encoded = BASE64_STANDARD.encode(format!("user:{VALUE}"));
    for version in VERSIONS {
        let curl = || cell.curl("https://api.test/").args([version, "--include"]);
        let ran = curl().args(bearer(PLACEHOLDER)).run().code(0);
        ran.says("x-echo: Bearer ").says("you sent Bearer ").never_says(VALUE);
        let ran = curl().args(["--user", &format!("user:{PLACEHOLDER}")]).run().code(0);
        ran.says("you sent Basic ").never_says(&encoded);
    }
}

#[test]
fn an_upstream_with_a_bad_certificate_is_sent_nothing() {
    let mut cell = Cell::new();
    let stranger = Ca::new("Stranger");
    let unknown_ca = cell.hosts.origin(&["api.test"]).signed_by(&stranger).start();
    let other_name = cell.hosts.https(&["other.test"]);
    cell.hosts.dns.set("seen.test", [other_name.ip()]);
    start(&mut cell);
    for (host, origin) in [("api.test", unknown_ca), ("seen.test", other_name)] {
        // Not even a client that checks nothing can switch the proxy's check off.
        let curl = cell.curl(&format!("https://{host}/")).arg("--insecure");
        curl.args(bearer(PLACEHOLDER)).run().fails().says("certificate");
        assert!(origin.saw(host) && origin.requests().is_empty());
    }
}

#[test]
fn a_secret_is_never_put_into_plain_http() {
    let mut cell = Cell::new();
    let secure = cell.hosts.https(&["api.test"]);
    let plain = cell.hosts.origin(&[]).plain().at(secure.ip()).start();
    cell.write_secret("KEY", VALUE);
    cell.start("network.allow = ['api.test', 'http://api.test']\nsecret.KEY.hosts = ['api.test']");

    for (scheme, origin, arrived) in [("https", secure, VALUE), ("http", plain, PLACEHOLDER)] {
        cell.curl(&format!("{scheme}://api.test/")).args(bearer(PLACEHOLDER)).ok();
        assert_eq!(origin.requests()[0].headers["authorization"], format!("Bearer {arrived}"));
    }
}

#[test]
fn a_secret_with_no_value_stops_the_start_by_name() {
    let mut cell = Cell::new();
    cell.write_policy(POLICY);
    cell.start_wall();
    cell.serve().run().fails().says("KEY");
}
