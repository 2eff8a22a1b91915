//! These tests check plain HTTP, the proxy setting in the cell, and the cell's page.

use std::io::Write;

use ringwall_lab::{Cell, exchange};
use ringwall_protocol::audit::Kind;
use ringwall_protocol::page::PROXY_URL;

use super::is_refusal;
use super::wire::read_until;

#[test]
fn each_request_of_a_connection_is_judged_and_routed_by_its_own_host() {
    let mut cell = Cell::new();
    let first = cell.hosts.http(&["a.test", "unlisted.test"]);
    let second = cell.hosts.http(&["b.test"]);
    cell.start("network.allow = ['http://a.test', 'http://b.test']");
    let mut socket = cell.connect("a.test", 80);

    for host in ["a.test", "b.test", "a.test"] {
        write!(socket, "GET / HTTP/1.1\r\nHost: {host}\r\n\r\n").unwrap();
        read_until(&socket, &format!("hello from {host}\n"));
    }
    let refusal =
        exchange(socket, "GET / HTTP/1.1\r\nHost: unlisted.test\r\nConnection: close\r\n\r\n");

    assert!(refusal.starts_with("HTTP/1.1 403"), "{refusal}");
    assert!(
        refusal.contains("http://unlisted.test") && refusal.contains("no rule allows it"),
        "{refusal}"
    );
    assert_eq!((first.requests().len(), second.requests().len()), (2, 1));
    assert!(!first.saw("b.test") && !first.saw("unlisted") && !cell.hosts.dns.saw("unlisted"));
}

#[test]
fn a_request_with_two_readings_of_its_host_never_reaches_the_unlisted_one() {
    let mut cell = Cell::new();
    let origin = cell.hosts.http(&["a.test", "unlisted.test"]);
    cell.start("network.allow = ['http://a.test']");

    for head in [
        "GET / HTTP/1.1\r\nHost: a.test\r\nHost: unlisted.test",
        "GET http://unlisted.test/ HTTP/1.1\r\nHost: a.test",
        "GET http://a.test/ HTTP/1.1\r\nHost: unlisted.test",
        "GET / HTTP/1.1\r\nHost: a.test@unlisted.test",
        "GET / HTTP/1.1\r\nHost: unlisted.test@a.test",
        "GET / HTTP/1.1\r\nHost: a.test\r\n\r\nGET / HTTP/1.1\r\nHost: unlisted.test",
    ] {
        exchange(cell.connect("a.test", 80), format!("{head}\r\nConnection: close\r\n\r\n"));
        assert!(!format!("{:?}", origin.requests()).contains("unlisted"), "{head}");
    }
    assert!(origin.saw("a.test") && !cell.hosts.dns.saw("unlisted"));
}

#[test]
fn a_client_that_insists_on_a_proxy_setting_gets_the_same_policy() {
    let mut cell = Cell::new();
    let secure = cell.hosts.https(&["a.test", "unlisted.test"]);
    let plain = cell.hosts.origin(&["a.test", "unlisted.test"]).at(secure.ip()).plain().start();
    cell.start("network.allow = ['a.test', 'http://a.test']");
    let curl = |url| cell.curl(url).args(["--proxy", PROXY_URL]);

    assert_eq!(curl("https://a.test/").ok(), "hello from a.test\n");
    assert_eq!(curl("http://a.test/").ok(), "hello from a.test\n");
    for url in ["https://unlisted.test/", "http://unlisted.test/", "https://a.test:9999/"] {
        curl(url).run().fails().says("403");
    }
    let fronted =
        curl("https://unlisted.test/").args(["--connect-to", "unlisted.test:443:a.test:443"]);
    fronted.run().fails();

    assert!(!secure.saw("unlisted") && !plain.saw("unlisted") && !cell.hosts.dns.saw("unlisted"));
}

#[test]
fn the_page_says_what_is_allowed_and_why_not_and_changes_nothing() {
    let mut cell = Cell::new();
    cell.hosts.https(&["a.test", "b.test"]);
    cell.start("[network]\nallow = ['a.test']\ndeny = ['*.ads.test']");
    cell.curl("https://b.test/").run().fails();
    cell.curl("https://x.ads.test/").run().fails();
    cell.record(|record| is_refusal(record, Kind::Dns, "x.ads.test"));

    let page = cell.curl("http://ringwall.internal/").run().code(0).says("a.test");
    page.says("b.test").says("no rule allows it").says("the deny rule \"*.ads.test\"");

    let grant = r#"{"op":"grant","entry":"b.test"}"#;
    for path in ["", "settings", "control", "grant"] {
        cell.curl(&format!("http://ringwall.internal/{path}"))
            .args(["--data", grant])
            .run()
            .fails();
    }
    cell.curl("https://b.test/").run().fails();
}
