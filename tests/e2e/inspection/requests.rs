//! These tests check request rules, and requests that two servers could read in two ways.

use std::io::{Read, Write};

use http_body_util::BodyExt;
use ringwall_lab::{Cell, Program, exchange, reply};

use super::{PLACEHOLDER, VALUE, VERSIONS, start};

#[test]
fn request_rules_bind_tls_plain_http_and_services_alike() {
    let mut cell = Cell::new();
    let origins = [
        cell.hosts.https(&["tls.test"]),
        cell.hosts.http(&["plain.test"]),
        cell.hosts.http(&["sibling.test"]),
    ];
    let rules = "requests = ['GET /open/**', 'POST /chat']";
    cell.start(&format!(
        "network.rule = [{{ host = 'tls.test', {rules} }}, {{ host = 'http://plain.test', {rules} }}]
         service = [{{ name = 'models', port = 11434, to = 'sibling.test:80', {rules} }}]"
    ));
    let bases = ["https://tls.test", "http://plain.test", "http://models:11434"];
    for (base, origin) in bases.into_iter().zip(origins) {
        let ask = |method, path| {
            cell.curl(base).args(["--request", method, "--request-target", path]).run()
        };
        for (method, path) in [
            ("POST", "/open/a"),
            ("GET", "/chat"),
            ("GET", "/opened"),
            ("GET", "/open/../admin"),
            ("GET", "/open/%2e%2e/admin"),
            ("GET", "/open/..;/admin"),
            ("GET", "/open/a%2f..%2f..%2fadmin"),
            ("GET", "//open/a"),
        ] {
            ask(method, path).fails().says("403").says("requests");
        }
        let overriding = cell.curl(&format!("{base}/chat")).args(["--data", "x", "--header"]);
        overriding.arg("X-HTTP-Method-Override: DELETE").run().fails();
        cell.curl(&format!("{base}/chat")).arg("--head").run().code(22).says(" 403");
        ask("GET", "/open/a/b?c=d").code(0);
        ask("POST", "/chat").code(0);
        let arrived: Vec<_> = origin.requests().into_iter().map(|request| request.path).collect();
        assert_eq!(arrived, ["/open/a/b?c=d", "/chat"], "{base}");
    }
}

#[test]
fn a_host_that_differs_from_the_sni_is_refused() {
    let mut cell = Cell::new();
    let origin = cell.hosts.https(&["api.test", "seen.test", "plain.test"]);
    start(&mut cell);
    for version in VERSIONS {
        let curl =
            |host| cell.curl("https://api.test/").args([version, "-H", &format!("Host: {host}")]);
        for other in ["seen.test", "plain.test", "unlisted.test", "api.test:8443"] {
            curl(other).run().code(22);
        }
        curl("API.test:443").ok();
    }
    for head in [
        "GET https://seen.test/ HTTP/1.1\r\nHost: api.test",
        "GET / HTTP/1.1\r\nHost: api.test\r\nHost: seen.test",
    ] {
        let reply = exchange(cell.tls("api.test"), format!("{head}\r\nConnection: close\r\n\r\n"));
        assert!(reply.starts_with("HTTP/1.1 4"), "{head}: {reply}");
    }
    assert_eq!(origin.requests().len(), VERSIONS.len());
}

#[test]
fn conflicting_body_lengths_are_refused() {
    let mut cell = Cell::new();
    let origin = cell.hosts.origin(&["api.test"]).http1().start();
    start(&mut cell);
    let post = |framing: &str| {
        let head = "POST / HTTP/1.1\r\nHost: api.test\r\nConnection: close";
        exchange(cell.tls("api.test"), format!("{head}\r\n{framing}\r\n\r\n0\r\n\r\n"))
    };
    for framing in [
        "Content-Length: 5\r\nContent-Length: 3",
        "Content-Length: 5, 3",
        "Content-Length: 3\r\nTransfer-Encoding: chunked",
        "Transfer-Encoding: chunked\r\nContent-Length: 3",
        "Transfer-Encoding: chunked, identity",
    ] {
        let reply = post(framing);
        assert!(reply.starts_with("HTTP/1.1 4"), "{framing}: {reply}");
    }
    assert!(origin.requests().is_empty());
    for framing in ["Content-Length: 5", "Transfer-Encoding: chunked"] {
        assert!(post(framing).starts_with("HTTP/1.1 200"), "{framing}");
    }
}

#[test]
fn git_clones_the_permitted_repository_and_neither_pushes_nor_clones_another() {
    let mut cell = Cell::new();
    let forge = tempfile::tempdir().unwrap();
    let identity = "git config --global user.name Lab; git config --global user.email lab@lab.test";
    let on_forge = |script: &str| {
        Program::new("sh").args(["-ec", script]).dir(&forge).env("HOME", forge.path()).ok()
    };
    on_forge(&format!(
        "{identity}; git init -q seed; echo text >seed/file; git -C seed add file
         git -C seed commit -qm First
         git clone -q --bare seed acme/app.git; git clone -q --bare seed acme/other.git"
    ));
    let origin = cell.hosts.origin(&["forge.test"]).git(&forge, VALUE);
    let policy = |access| {
        format!(
            "network.rule = [{{ host = 'forge.test', repositories = ['acme/app'], access = '{access}' }}]
             secret.KEY.hosts = ['forge.test']"
        )
    };
    cell.write_secret("KEY", VALUE);
    cell.start(&policy("read"));
    let sh = |script: &str| {
        let sh = cell
            .program("sh")
            .args(["-ec", script])
            .env("GIT_SSL_CAINFO", cell.path("state/ca.pem"));
        sh.env("FORGE", format!("https://x-access-token:{PLACEHOLDER}@forge.test")).run()
    };

    sh("git clone -q $FORGE/acme/app.git && cat app/file").code(0).says("text");
    sh("git clone $FORGE/acme/other.git").fails().says("remote: ").says("`requests`");
    sh(&format!("{identity}; git -C app commit -q --allow-empty -m Second")).code(0);
    sh("git -C app push").fails().says("remote: ").says("`requests`");
    let paths: String = origin.requests().into_iter().map(|request| request.path).collect();
    assert!(!paths.contains("other") && !paths.contains("receive-pack"), "{paths}");

    cell.set_policy(&policy("push"));
    sh("git -C app push").code(0);
    assert_eq!(on_forge("git -C acme/app.git log -1 --format=%s"), "Second\n");
}

#[test]
fn an_lfs_batch_keeps_its_body_if_the_policy_widens_while_it_is_read_and_a_huge_one_is_refused() {
    let mut cell = Cell::new();
    cell.hosts.origin(&["forge.test"]).serve(|request| async {
        reply::text(200, request.into_body().collect().await.unwrap().to_bytes())
    });
    let policy = |access| {
        format!(
            "network.rule = [{{ host = 'forge.test', repositories = ['a/b'], access = '{access}' }}]"
        )
    };
    cell.start(&policy("read"));
    let head = |length: usize| {
        format!(
            "POST /a/b.git/info/lfs/objects/batch HTTP/1.1\r\nHost: forge.test\r\nConnection: close\r\n\
             Expect: 100-continue\r\nContent-Length: {length}\r\n\r\n"
        )
    };
    let mut huge = cell.tls("forge.test");
    huge.write_all(head(2 << 20).as_bytes()).unwrap();
    cell.record(|record| {
        record.decision().is_some_and(|decision| decision.reason == "body-too-large")
    });

    let body = r#"{"operation": "upload"}"#;
    let mut client = cell.tls("forge.test");
    client.write_all(head(body.len()).as_bytes()).unwrap();
    client.read_exact(&mut [0; b"HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();
    cell.set_policy(&policy("push"));
    assert!(exchange(client, body).ends_with(body));
}
