//! These tests change the policy under a running proxy.

use std::fs;

use ringwall_lab::{Cell, wait_until};
use ringwall_protocol::audit::{Fields, Kind};
use ringwall_protocol::control::{Request, Response};

use super::is_event;
use super::wire::{echo, echoes, hello_passes};

#[test]
fn a_new_file_is_noticed_and_closes_only_what_it_no_longer_allows() {
    let mut cell = Cell::new();
    echo(cell.hosts.origin(&["kept.test", "dropped.test", "added.test"]).port(7));
    let secure = cell.hosts.https(&["dropped.test"]);
    echo(cell.hosts.origin(&[]).at(secure.ip()).port(7));
    cell.start("network.allow = ['tcp://kept.test:7', 'tcp://dropped.test:7', 'dropped.test']");
    let [kept, dropped] = ["kept.test", "dropped.test"].map(|name| cell.connect(name, 7));
    let mut tls = cell.tls("dropped.test");
    tls.conn.complete_io(&mut tls.sock).unwrap();
    assert!(echoes(&kept) && echoes(&dropped) && cell.resolve("added.test").is_none());

    cell.write_policy("network.allow = ['tcp://kept.test:7', 'tcp://added.test:7']");

    wait_until("the new rule", || cell.resolve("added.test").is_some());
    wait_until("the raw connection to be closed", || !echoes(&dropped));
    wait_until("the TLS connection to be closed", || secure.connections()[0].closed);
    assert!(echoes(&kept) && echoes(&cell.connect("added.test", 7)));
    assert_eq!(cell.resolve("dropped.test"), None);
    let applied = cell.record(|record| is_event(record, Kind::Policy, "applied"));
    let Fields::Policy(applied) = applied.fields else { panic!("{applied:?}") };
    assert_eq!(applied.digest, Some(cell.status().policy_digest));
}

#[test]
fn a_bad_or_missing_file_leaves_the_last_good_policy_in_force_and_says_so() {
    let mut cell = Cell::new();
    let origin = echo(cell.hosts.origin(&["a.test", "b.test"]).port(443));
    cell.start("network.allow = ['a.test']");
    let good = cell.status().policy_digest;
    let is_unchanged = || {
        cell.status().policy_digest == good
            && hello_passes(&cell, &origin, "a.test")
            && !hello_passes(&cell, &origin, "b.test")
    };

    cell.write_policy("network.allow = ['b.test', 'not a name']");
    cell.record(|record| is_event(record, Kind::Policy, "refused"));
    assert!(cell.status().policy_error.unwrap().contains("not a name"));
    assert!(is_unchanged());

    fs::remove_file(cell.path("policy/ringwall.toml")).unwrap();
    assert!(matches!(cell.control(&Request::Reload), Response::Error { .. }));
    assert!(is_unchanged());

    cell.set_policy("network.allow = ['b.test']");
    assert!(hello_passes(&cell, &origin, "b.test") && cell.status().policy_error.is_none());
}

#[test]
fn a_reload_that_needs_a_name_outside_the_sandboxs_ca_is_refused_whole() {
    let mut cell = Cell::new();
    cell.hosts.https(&["a.test", "b.test", "c.test"]);
    cell.start("network.allow = ['a.test']");

    cell.write_policy(
        "[network]\nallow = ['c.test']\nrule = [{ host = 'b.test', inspect = true }]",
    );

    let Response::Error { message } = cell.control(&Request::Reload) else {
        panic!("it was applied")
    };
    assert!(message.contains("restart required"), "{message}");
    assert!(cell.resolve("b.test").is_none() && cell.resolve("c.test").is_none());
    cell.curl("https://a.test/").ok();
}

#[test]
fn a_grant_outlives_a_restart_ends_on_time_and_never_beats_a_deny() {
    let mut cell = Cell::new();
    echo(cell.hosts.origin(&["lasting.test", "brief.test", "denied.test"]).port(7));
    cell.start("network.deny = ['denied.test']");
    let grant = |name: &str, seconds| {
        cell.control(&Request::Grant { entry: format!("tcp://{name}:7"), seconds })
    };

    grant("denied.test", None);
    grant("lasting.test", None);
    grant("brief.test", Some(5));
    let [lasting, brief] = ["lasting.test", "brief.test"].map(|name| cell.connect(name, 7));
    assert!(echoes(&brief) && cell.resolve("denied.test").is_none());

    wait_until("the grant to end", || !echoes(&brief));
    assert!(echoes(&lasting) && cell.resolve("brief.test").is_none());
    cell.start_proxy();
    assert!(echoes(&cell.connect("lasting.test", 7)) && cell.resolve("brief.test").is_none());
}
