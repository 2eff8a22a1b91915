//! With `mode = "ask"`, a connection to an unknown host waits for a person.

use ringwall_lab::{Cell, wait_until};
use ringwall_protocol::audit::Kind;
use ringwall_protocol::control::{Request, Response};

use super::{is_event, reason};

#[test]
fn nothing_is_looked_up_or_dialled_before_a_yes_which_covers_one_name_port_and_protocol() {
    let mut cell = Cell::new();
    let origin = cell.hosts.https(&["a.test", "b.test"]);
    let other_port = cell.hosts.origin(&["a.test"]).at(origin.ip()).port(8443).start();
    let plain = cell.hosts.origin(&["a.test"]).at(origin.ip()).plain().start();
    cell.start("network.mode = 'ask'");

    let asked = [(); 2].map(|()| cell.curl("https://a.test/").start());
    let others = [
        ("b.test", "https://b.test/"),
        ("a.test:8443", "https://a.test:8443/"),
        ("http://a.test", "http://a.test/"),
    ];
    let others = others.map(|(target, url)| (target, cell.curl(url).start()));
    wait_until("all five to be held", || held(&cell) == 5);
    assert!(origin.connections().is_empty() && cell.hosts.dns.queries().is_empty());

    answer(&cell, "a.test", true);
    for curl in asked {
        curl.finish().code(0).says("hello from a.test");
    }
    assert_eq!(cell.curl("https://a.test/").ok(), "hello from a.test\n");
    assert_eq!(held(&cell), 3);

    for (target, curl) in others {
        answer(&cell, target, false);
        curl.finish().fails();
    }
    assert!(other_port.connections().is_empty() && plain.connections().is_empty());
    assert!(!origin.saw("b.test") && !cell.hosts.dns.saw("b.test"));
    for event in ["held", "granted", "refused"] {
        cell.record(|record| is_event(record, Kind::Approval, event));
    }
}

#[test]
fn with_no_answer_in_time_it_is_refused_and_a_denied_name_is_never_asked_about() {
    let mut cell = Cell::new();
    let origin = cell.hosts.https(&["a.test", "denied.test", "listed.test"]);
    cell.start(
        "[network]
        mode = 'ask'
        ask_timeout = '1s'
        allow = ['listed.test']
        deny = ['denied.test']",
    );

    assert_eq!(cell.resolve("denied.test"), None);
    cell.curl("https://a.test/").run().fails().says("access denied");

    cell.record(|record| reason(record) == "unanswered");
    cell.record(|record| is_event(record, Kind::Approval, "expired"));
    assert!(held(&cell) == 0 && origin.connections().is_empty());
    cell.curl("https://listed.test/").ok();
}

fn held(cell: &Cell) -> usize {
    cell.status().held.iter().map(|held| held.connections).sum()
}

#[track_caller]
fn answer(cell: &Cell, target: &str, allow: bool) {
    let response = cell.control(&Request::Answer { target: target.into(), allow });
    assert!(!matches!(response, Response::Error { .. }), "{response:?}");
}
