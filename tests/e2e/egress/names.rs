//! These tests check names and rules through the live proxy.

use std::collections::BTreeSet;
use std::fs;
use std::io::{Read, Write};

use hickory_proto::op::{Message, Query, ResponseCode};
use hickory_proto::rr::rdata::{SRV, TXT};
use hickory_proto::rr::{Name, RData, RecordType};
use ringwall_lab::{Cell, Program, ask_dns, binary};
use ringwall_protocol::audit::Kind;

use super::wire::{drain, echo, echoes, get, hello, hello_passes, is_access_denied};
use super::{count, is_denied, is_refusal, reason};

#[test]
fn with_an_empty_list_nothing_leaves() {
    let mut cell = Cell::new();
    let secure = echo(cell.hosts.origin(&["a.test"]).port(443));
    let plain = cell.hosts.origin(&["a.test"]).plain().at(secure.ip()).start();
    cell.start("network.allow = []");

    assert_eq!(cell.resolve("a.test"), None);
    assert!(!hello_passes(&cell, &secure, "a.test"));
    assert!(get(&cell, &plain, "a.test").starts_with("HTTP/1.1 403"));
    assert!(secure.connections().is_empty() && plain.connections().is_empty());
    assert!(cell.hosts.dns.queries().is_empty());

    cell.set_policy("network.allow = ['a.test', 'http://a.test']");
    assert!(hello_passes(&cell, &secure, "a.test"));
    assert!(get(&cell, &plain, "a.test").starts_with("HTTP/1.1 200"));
}

#[test]
fn a_wildcard_covers_whole_labels_below_its_name_and_nothing_else() {
    let mut cell = Cell::new();
    let outside = ["nota.test", "a.test", "a.test.b.test"];
    let origin = echo(cell.hosts.origin(&[&outside[..], &["x.y.a.test"]].concat()).port(443));
    cell.start("network.allow = ['*.a.test']");

    for name in outside {
        assert!(cell.resolve(name).is_none() && !hello_passes(&cell, &origin, name), "{name}");
    }
    assert!(origin.connections().is_empty() && cell.hosts.dns.queries().is_empty());
    assert!(cell.resolve("x.y.a.test").is_some() && hello_passes(&cell, &origin, "x.y.a.test"));
}

#[test]
fn a_denied_name_is_refused_in_any_spelling_in_dns_sni_and_host_alike() {
    let mut cell = Cell::new();
    let secure = echo(cell.hosts.origin(&["x.a.test", "y.a.test"]).port(443));
    let plain = cell.hosts.origin(&[]).plain().at(secure.ip()).start();
    cell.start("[network]\nallow = ['*.a.test', 'http://*.a.test']\ndeny = ['x.a.test']");

    for name in ["x.a.test", "x.a.test.", "X.a.test", "X.A.TEST."] {
        assert_eq!(cell.resolve(name), None, "{name}");
        assert!(!hello_passes(&cell, &secure, name), "{name}");
        assert!(get(&cell, &plain, name).starts_with("HTTP/1.1 403"), "{name}");
    }
    assert!(secure.connections().is_empty() && plain.connections().is_empty());
    let log = cell.audit();
    for kind in [Kind::Dns, Kind::Tls, Kind::Http] {
        let by_the_rule = |r: &_| is_refusal(r, kind, "x.a.test") && reason(r) == "denied";
        assert_eq!(count(&log, by_the_rule), 4, "{kind:?}");
    }

    for name in ["y.a.test", "y.a.test.", "Y.A.TEST"] {
        assert!(cell.resolve(name).is_some() && hello_passes(&cell, &secure, name), "{name}");
        assert!(get(&cell, &plain, name).starts_with("HTTP/1.1 200"), "{name}");
    }
}

#[test]
fn a_name_with_control_characters_is_refused_before_matching_and_stays_text() {
    let mut cell = Cell::new();
    let secure = echo(cell.hosts.origin(&["x.a.test"]).port(443));
    let plain = cell.hosts.origin(&[]).plain().at(secure.ip()).start();
    cell.start("network.allow = ['*.a.test', 'http://*.a.test']");
    let look_up = |labels: &[&str]| {
        let name = Name::from_labels(labels.iter().map(|label| label.as_bytes())).unwrap();
        cell.inside.enter(|| ask_dns(cell.hosts.dns.address(), name, RecordType::A)).answers
    };

    for label in ["x\0y", "x\ry", "x\ny", "x%00y", "\x1b[2J"] {
        let name = format!("{label}.a.test");
        assert!(look_up(&[label, "a", "test"]).is_empty(), "{name:?}");
        assert!(!hello_passes(&cell, &secure, &name), "{name:?}");
        assert!(get(&cell, &plain, &name).starts_with("HTTP/1.1 4"), "{name:?}");
    }
    assert!(look_up(&["x.a", "test"]).is_empty() && look_up(&["x.y", "a", "test"]).is_empty());
    assert!(secure.connections().is_empty() && plain.connections().is_empty());
    assert!(cell.hosts.dns.queries().is_empty());
    assert!(!look_up(&["x", "a", "test"]).is_empty() && hello_passes(&cell, &secure, "x.a.test"));

    let log = cell.audit();
    assert_eq!(count(&log, |record| record.kind() == Kind::Dns && is_denied(record)), 7);
    assert_eq!(count(&log, |record| record.kind() == Kind::Tls && is_denied(record)), 5);
    for decision in log.iter().filter_map(|record| record.decision()) {
        assert!(!decision.host.contains(char::is_control), "{decision:?}");
    }
    let page = cell.curl("http://ringwall.internal/").ok();
    for shown in [page, cell.proxy.as_ref().unwrap().stderr()] {
        assert!(!shown.contains(['\0', '\r', '\x1b']) && !shown.contains("\ny.a.test"), "{shown}");
    }
}

#[test]
fn an_allowed_name_is_refused_on_another_port() {
    let mut cell = Cell::new();
    let listed = echo(cell.hosts.origin(&["a.test"]).port(443));
    let other = echo(cell.hosts.origin(&[]).at(listed.ip()).port(9999));
    cell.start("network.allow = ['a.test']");

    let mut socket = cell.connect("a.test", 9999);
    socket.write_all(&hello(&[b"a.test"])).unwrap();
    assert!(is_access_denied(&drain(socket)));
    assert!(!hello_passes(&cell, &other, "a.test") && !echoes(&cell.connect("a.test", 9999)));

    assert!(other.connections().is_empty() && hello_passes(&cell, &listed, "a.test"));
    let refusal = cell.record(|record| is_refusal(record, Kind::Tls, "a.test"));
    assert_eq!(refusal.decision().unwrap().port, 9999);
}

#[test]
fn no_look_up_leaves_the_cell_by_udp_or_tcp_at_any_server_address() {
    let mut cell = Cell::new();
    cell.hosts.https(&["a.test", "unlisted.test"]);
    cell.start("network.allow = ['a.test']");
    let spare = (cell.hosts.new_address(), 53).into();

    for server in [cell.hosts.dns.address(), spare, ([127, 0, 0, 11], 53).into()] {
        let by_udp = |name, kind| cell.inside.enter(|| ask_dns(server, name, kind));
        let by_tcp = |name, kind| {
            let question = Message::query().add_query(Query::query(name, kind)).to_vec().unwrap();
            let mut socket = cell.connect_to(server);
            socket.write_all(&[&[0, question.len() as u8], &question[..]].concat()).unwrap();
            socket.read_exact(&mut [0; 2]).unwrap();
            Message::from_vec(&drain(socket)).unwrap()
        };
        for ask in [&by_udp as &dyn Fn(Name, RecordType) -> Message, &by_tcp] {
            let ask = |name: &str, kind| ask(name.parse().unwrap(), kind);
            for kind in [RecordType::A, RecordType::AAAA, RecordType::TXT] {
                let code = ask("unlisted.test.", kind).metadata.response_code;
                assert_eq!(code, ResponseCode::NXDomain, "{server} {kind}");
                let listed = ask("a.test.", kind);
                assert_eq!(listed.metadata.response_code, ResponseCode::NoError);
                assert_eq!(listed.answers.len(), usize::from(kind == RecordType::A));
            }
        }
    }
    assert_eq!(cell.hosts.dns.queries(), [""; 0]);

    cell.curl("https://a.test/").ok();
    assert!(cell.hosts.dns.saw("a.test") && !cell.hosts.dns.saw("unlisted"));
}

#[test]
fn policy_check_and_the_live_proxy_agree() {
    let mut cell = Cell::new();
    let names = ["a.test", "x.a.test", "no.a.test", "x.no.a.test", "b.test", "c.test"];
    let address = cell.hosts.new_address();
    let [on_443, on_8443, _] =
        [443, 8443, 22].map(|port| echo(cell.hosts.origin(&names).at(address).port(port)));
    let on_80 = cell.hosts.origin(&names).at(address).plain().start();
    cell.start(
        "[network]
        allow = ['a.test', '*.a.test:8443', 'http://*.a.test', 'tcp://b.test:22', 'http://b.test']
        deny = ['no.a.test']",
    );

    let mut allowed = 0;
    for name in names {
        let raw = cell.resolve(name).is_some_and(|ip| echoes(&cell.connect_to((ip, 22).into())));
        for (target, passes) in [
            (name.to_owned(), hello_passes(&cell, &on_443, name)),
            (format!("{name}:8443"), hello_passes(&cell, &on_8443, name)),
            (format!("http://{name}"), get(&cell, &on_80, name).starts_with("HTTP/1.1 200")),
            (format!("tcp://{name}:22"), raw),
        ] {
            check(&cell).arg(target).run().code(i32::from(!passes));
            allowed += usize::from(passes);
        }
    }
    assert_eq!(allowed, 7);
}

#[test]
fn an_entry_that_is_no_name_is_an_error_that_names_it_in_the_check_and_the_proxy_alike() {
    let cell = Cell::new();
    for (entry, right_form) in [
        ("", "example.com"),
        ("10.77.0.10", "name"),
        ("10.77.0.0/24", "private_ranges"),
        ("https://a.test/docs", "\"a.test\""),
    ] {
        cell.write_policy(&format!("network.allow = [\"{entry}\"]"));
        for program in [check(&cell), cell.serve()] {
            program.run().code(2).says(&format!("\"{entry}\"")).says(right_form);
        }
    }
    cell.write_policy("network.allow = ['https://a.test/']");
    check(&cell).arg("a.test").ok();
}

#[test]
fn a_policy_as_windows_saves_it_and_people_type_it_allows_the_same() {
    let mut cell = Cell::new();
    cell.hosts.https(&["a.test", "b.test"]);
    let typed = "network.allow = [' HTTPS://A.Test/']\nsandbox.memory = '8g'";
    let saved = format!("\u{feff}{}", cell.hosts.policy(typed)).replace('\n', "\r\n");
    fs::write(cell.path("policy/ringwall.toml"), saved).unwrap();
    cell.start_wall();
    cell.start_proxy();

    assert_eq!(cell.curl("https://a.test/").ok(), "hello from a.test\n");
    cell.curl("https://b.test/").run().fails();
    let settings = cell.curl("http://ringwall.internal/settings").run().json();
    assert_eq!(settings["memory"], 8_u64 << 30);
}

fn check(cell: &Cell) -> Program {
    let ringwall = Program::new(binary("ringwall")).dir(cell.path("work"));
    let check = ringwall.env("HOME", cell.path("work")).args(["policy", "check", "--policy"]);
    check.arg(cell.path("policy/ringwall.toml"))
}

#[test]
fn srv_and_txt_questions_leave_only_under_a_rule_with_srv_and_each_is_recorded() {
    let mut cell = Cell::new();
    let shard = |number| {
        Name::from_ascii(format!("shard-{number}.of-a-rather-long-name.db.test.")).unwrap()
    };
    let servers =
        |count| (0..count).map(|number| RData::SRV(SRV::new(0, 0, 27017, shard(number)))).collect();
    cell.hosts.dns.set_records("_mongodb._tcp.shop.db.test", servers(12));
    cell.hosts.dns.set_records(
        "shop.db.test",
        vec![RData::TXT(TXT::try_new([&b"authSource=admin"[..]].into_iter()).unwrap())],
    );
    cell.hosts.dns.set_records("_mongodb._tcp.other.test", servers(1));
    cell.start(
        "network.rule = [{ host = 'https://*.db.test:27017', srv = true }]
         network.allow = ['other.test', '*.other.test']\nnetwork.mode = 'ask'",
    );
    let script = "const dns = require('dns').promises;
        const show = (asked) => asked.then((found) => JSON.stringify(found), (error) => error.code);
        (async () => console.log(
            (await dns.resolveSrv('_mongodb._tcp.shop.db.test')).filter((one) => one.port == 27017).length,
            await show(dns.resolveTxt('shop.db.test')),
            await show(dns.resolveMx('mail.db.test')),
            await show(dns.resolveSrv('_mongodb._tcp.other.test')),
            await show(dns.resolveTxt('data.unlisted.test'))))()";
    let printed = cell.program("node").args(["-e", script]).ok();
    let asked = cell.hosts.dns.queries();
    assert!(asked.iter().all(|name| name.ends_with("shop.db.test")), "it left the cell: {asked:?}");
    assert_eq!(printed, "12 [[\"authSource=admin\"]] ENODATA ENODATA ENODATA\n");

    let server = cell.hosts.dns.address();
    let flood = (0..400).map(|number| Name::from_ascii(format!("n{number}.db.test")).unwrap());
    let codes = cell.inside.enter(|| {
        Vec::from_iter(
            flood.map(|name| ask_dns(server, name, RecordType::TXT).metadata.response_code),
        )
    });
    assert!(codes.contains(&ResponseCode::NXDomain) && codes.contains(&ResponseCode::Refused));
    let audit = cell.audit();
    let recorded = audit
        .iter()
        .filter_map(|record| record.decision())
        .filter(|decision| decision.reason == "srv");
    let recorded: BTreeSet<_> = recorded.map(|decision| decision.host.clone()).collect();
    assert_eq!(recorded, BTreeSet::from_iter(cell.hosts.dns.queries()));
}
