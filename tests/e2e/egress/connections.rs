//! These tests check where an allowed connection goes, and how it lives and ends.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, Ipv6Addr};
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use ringwall_lab::{Cell, Namespace, exchange, reply, tls_client, wait_until};
use ringwall_protocol::audit::{Fields, Kind};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::wire::{drain, echo, echoes, hello, hello_passes, read_until};
use super::{detail, is_refusal, reason};

const REQUEST: &str = "GET / HTTP/1.1\r\nHost: a.test\r\nConnection: close\r\n\r\n";

/// This is longer than the proxy's only time limit on a connection, which is the one for its hello.
const SILENCE: Duration = Duration::from_secs(12);

#[test]
fn an_allowed_name_sent_to_an_address_of_the_clients_choice_goes_to_its_own() {
    let mut cell = Cell::new();
    let chosen = cell.hosts.https(&["a.test"]);
    let own = cell.hosts.https(&["a.test"]);
    cell.start("network.allow = ['a.test']");

    let tls = tls_client(cell.connect_to(chosen.address()), "a.test", &cell.roots());

    assert!(exchange(tls, REQUEST).ends_with("hello from a.test\n"));
    assert!(own.saw("a.test") && chosen.connections().is_empty());
    cell.record(|record| {
        record.decision().is_some_and(|decision| decision.address == Some(own.address()))
    });
}

#[test]
fn a_denied_name_at_the_address_of_an_allowed_one_is_refused() {
    let mut cell = Cell::new();
    let origin = cell.hosts.https(&["a.test", "b.test"]);
    cell.start("network.allow = ['a.test']");
    assert_eq!(cell.curl("https://a.test/").ok(), "hello from a.test\n");

    for address in [origin.ip(), cell.resolve("a.test").unwrap()] {
        let curl = cell.curl("https://b.test/").arg("--resolve");
        curl.arg(format!("b.test:443:{address}")).run().fails().says("access denied");
    }
    assert!(origin.connections().len() == 1 && !cell.hosts.dns.saw("b.test"));
}

#[test]
fn when_a_record_changes_new_connections_follow_and_a_download_goes_on() {
    let mut cell = Cell::new();
    let (pieces, download) = reply::stream();
    let download = Mutex::new(Some(download));
    cell.hosts.origin(&["a.test"]).serve(move |_| {
        std::future::ready(
            download.lock().unwrap().take().unwrap_or_else(|| reply::text(200, "old")),
        )
    });
    cell.start("network.allow = ['a.test']");
    let mut live = cell.tls("a.test");
    live.write_all(REQUEST.as_bytes()).unwrap();
    pieces.blocking_send("first half".into()).unwrap();
    read_until(&mut live, "first half");

    cell.hosts.https(&["a.test"]);
    wait_until("the new address", || cell.curl("https://a.test/").ok() == "hello from a.test\n");

    pieces.blocking_send("second half".into()).unwrap();
    read_until(&mut live, "second half");
}

#[test]
fn one_name_that_gives_servfail_is_named_and_the_others_work() {
    let mut cell = Cell::new();
    cell.hosts.https(&["a.test"]);
    cell.hosts.dns.fail("broken.test");
    cell.start("network.allow = ['a.test', 'broken.test', 'http://broken.test']");

    cell.curl("https://broken.test/").run().fails();
    cell.curl("http://broken.test/").run().fails().says("502").says("broken.test");
    assert_eq!(cell.curl("https://a.test/").ok(), "hello from a.test\n");

    let failure = cell.record(|record| match &record.fields {
        Fields::Close(close) => close.error.is_some(),
        _ => record.decision().is_some_and(|decision| decision.error.is_some()),
    });
    assert!(serde_json::to_string(&failure).unwrap().contains("broken.test"), "{failure:?}");
}

#[test]
fn a_name_with_a_private_address_is_refused_until_private_ranges_has_it() {
    let mut cell = Cell::new();
    let origin = echo(cell.hosts.origin(&["a.test"]).port(443));
    cell.start("[network]\nallow = ['a.test']\nprivate_ranges = []");

    assert!(!hello_passes(&cell, &origin, "a.test") && origin.connections().is_empty());
    let refusal = cell.record(|record| is_refusal(record, Kind::Tls, "a.test"));
    assert_eq!(reason(&refusal), "private-address");
    assert!(detail(&refusal).contains("private_ranges"));
    cell.curl("http://ringwall.internal/").run().says("private_ranges");

    cell.set_policy("network.allow = ['a.test']");
    assert!(hello_passes(&cell, &origin, "a.test"));
}

/// Both gateways are hosts of the lab: one at the first address, and one that a route names.
#[test]
fn the_proxys_gateway_is_refused_though_private_ranges_has_it() {
    let mut cell = Cell::new();
    let address = Ipv4Addr::from(cell.hosts.new_address().to_bits() & !0xff | 1);
    cell.hosts.namespace.ip(&format!("address add {address}/24 dev eth0"));
    let first = echo(cell.hosts.origin(&["first.test"]).at(address).port(443));
    let [router, other] =
        ["router.test", "other.test"].map(|name| echo(cell.hosts.origin(&[name]).port(443)));
    cell.outside.ip(&format!("route add default via {}", router.ip()));
    cell.write_policy("network.allow = ['first.test', 'router.test', 'other.test']");
    cell.start_wall();
    cell.proxy = Some(cell.serve().args(["--never", "gateway"]).start());
    wait_until("the proxy", || cell.is_healthy());

    for (name, gateway) in [("first.test", first), ("router.test", router)] {
        assert!(!hello_passes(&cell, &gateway, name) && gateway.connections().is_empty(), "{name}");
        let refusal = cell.record(|record| is_refusal(record, Kind::Tls, name));
        assert_eq!(reason(&refusal), "forbidden-address");
    }
    assert!(hello_passes(&cell, &other, "other.test"));
}

#[test]
fn a_host_is_reached_by_whichever_of_its_ipv4_and_ipv6_addresses_answers() {
    let mut cell = Cell::new();
    cell.outside.ip("address add fd77::2/64 dev eth0 nodad");
    cell.hosts
        .namespace
        .ip("address add fd77::a/64 dev eth0 nodad\naddress add fd77::b/64 dev eth0 nodad");
    let [live, dead] = [0xa, 0xb].map(|host| Ipv6Addr::new(0xfd77, 0, 0, 0, 0, 0, 0, host));
    let by_v6 = cell.hosts.origin(&["six.test"]).at(live).start();
    let by_v4 = cell.hosts.https(&["four.test"]);
    cell.hosts.dns.set("six.test", [cell.hosts.new_address().into(), by_v6.ip()]);
    cell.hosts.dns.set("four.test", [dead.into(), by_v4.ip()]);
    cell.start(&format!(
        "[network]\nallow = ['six.test', 'four.test']\nprivate_ranges = ['fd77::/64', '{}']",
        cell.hosts.range()
    ));

    assert_eq!(cell.curl("https://six.test/").ok(), "hello from six.test\n");
    assert_eq!(cell.curl("https://four.test/").ok(), "hello from four.test\n");
}

#[test]
fn a_silent_stream_has_keepalives_and_is_not_cut() {
    let mut cell = Cell::new();
    let origin = echo(cell.hosts.origin(&["a.test"]).port(443));
    cell.start("network.allow = ['a.test']");
    let (mut socket, mut hello) = (cell.connect("a.test", 443), hello(&[b"a.test"]));
    socket.write_all(&hello).unwrap();
    socket.read_exact(&mut hello).unwrap();

    thread::sleep(SILENCE);

    let upstream = established(&cell.outside);
    assert!(upstream.contains(&origin.address().to_string()), "{upstream}");
    assert!(upstream.contains("keepalive"), "{upstream}");
    assert!(echoes(&socket));
}

#[test]
fn a_client_that_shuts_down_writing_gets_the_whole_reply_and_the_slot_is_freed() {
    const REPLY: usize = 8 << 20;
    let mut cell = Cell::new();
    let origin = cell.hosts.origin(&["a.test"]).plain().port(443).raw(|mut stream| async move {
        stream.read_to_end(&mut Vec::new()).await?;
        stream.write_all(&vec![7; REPLY]).await
    });
    cell.start("network.allow = ['a.test']");
    let (mut socket, hello) = (cell.connect("a.test", 443), hello(&[b"a.test"]));

    socket.write_all(&hello).unwrap();
    assert!(drain(socket) == vec![7; REPLY]);

    let close = cell.record(|record| record.kind() == Kind::Close);
    let Fields::Close(close) = close.fields else { panic!("{close:?}") };
    assert_eq!((close.bytes_sent, close.bytes_received), origin.totals());
    assert_eq!(origin.totals(), (hello.len() as u64, REPLY as u64));
    wait_until("the proxy to let go of both sockets", || {
        [&cell.inside, &cell.outside].into_iter().all(|namespace| {
            namespace.program("ss").args(["-Htn", "state", "close-wait"]).ok().is_empty()
                && established(namespace).is_empty()
        })
    });
}

#[test]
fn raw_tcp_goes_by_the_name_behind_the_address_even_when_the_server_speaks_first() {
    let mut cell = Cell::new();
    let greet = |name: &'static str| {
        let origin = cell.hosts.origin(&[name]).plain().port(22);
        origin.raw(move |mut stream| async move { stream.write_all(name.as_bytes()).await })
    };
    let (one, _) = (greet("one.test"), greet("two.test"));
    cell.start("network.allow = ['tcp://one.test:22', 'tcp://two.test:22']");
    let addresses = ["one.test", "two.test"].map(|name| cell.resolve(name).unwrap());

    // A client may keep an address for longer than the proxy lives.
    cell.start_proxy();

    let banners = addresses.map(|ip| exchange(cell.connect_to((ip, 22).into()), ""));
    assert_eq!(banners, ["one.test", "two.test"]);
    assert_eq!(drain(cell.connect_to(one.address())), b"", "a bare address has no name to judge");
    assert_eq!(one.connections().len(), 1);
}

fn established(namespace: &Namespace) -> String {
    namespace.program("ss").args(["-Htno", "state", "established"]).ok()
}
