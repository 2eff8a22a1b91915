//! Each limit refuses clearly once it is passed, and leaves the rest of the sandbox working.

use std::io::Write;
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use hickory_proto::op::ResponseCode;
use ringwall_lab::{Cell, Program, exchange, wait_until};

use super::wire::{drain, echo, echoes, hello, hello_passes, look_up_all};
use super::{count, detail, reason};

const KIB: usize = 1024;

#[test]
fn a_rules_upload_limit_holds_across_a_killed_proxy_and_binds_no_other_host() {
    let mut cell = Cell::new();
    let limited = cell.hosts.https(&["limited.test"]);
    cell.hosts.https(&["free.test"]);
    cell.start(
        "network.allow = ['free.test']
        network.rule = [{ host = 'limited.test', upload_limit = '256 KiB' }]",
    );

    cell.curl("https://limited.test/bytes/1000000").ok();
    upload(&cell, "https://limited.test/", 150 * KIB).ok();
    cell.start_proxy();
    upload(&cell, "https://limited.test/", 150 * KIB).run().fails();

    assert!(limited.totals().0 <= 256 * KIB as u64, "{:?}", limited.totals());
    cell.curl("https://limited.test/").run().fails().says("access denied");
    let refusal = cell.record(|record| reason(record) == "upload-limit");
    assert!(detail(&refusal).contains("limited.test"));
    upload(&cell, "https://free.test/", 1024 * KIB).ok();
}

#[test]
fn the_sandboxs_upload_limit_counts_every_host_and_protocol_together() {
    const LIMIT: u64 = 4 << 20;
    let mut cell = Cell::new();
    let origins = [
        cell.hosts.https(&["a.test"]),
        cell.hosts.http(&["b.test"]),
        cell.hosts.origin(&["c.test"]).plain().port(9).raw(|mut stream| async move {
            tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.map(drop)
        }),
    ];
    let policy = |limit: &str| {
        format!(
            "[network]\nallow = ['a.test', 'http://b.test', 'tcp://c.test:9']\nupload_limit = '{limit}'"
        )
    };
    cell.start(&policy("4 MiB"));

    upload(&cell, "https://a.test/", 1024 * KIB).ok();
    upload(&cell, "http://b.test/", 1024 * KIB).ok();
    cell.start_proxy();
    let mut raw = cell.connect("c.test", 9);
    let _ = raw.write_all(&vec![0; 3 * 1024 * KIB]);
    drain(raw);

    let arrived: u64 = origins.iter().map(|origin| origin.totals().0).sum();
    assert!(arrived <= LIMIT && origins[2].totals().0 > 0, "{arrived}");
    cell.curl("http://b.test/").run().fails().says("403").says("upload_limit");
    cell.set_policy(&policy("8 MiB"));
    cell.curl("http://b.test/").ok();
}

/// The proxy lowers its limit to fit its descriptors, which spares this test 10,000 connections.
#[test]
fn past_the_limit_on_connections_new_ones_are_refused_and_live_ones_go_on() {
    let mut cell = Cell::new();
    echo(cell.hosts.origin(&["a.test"]).port(7));
    cell.write_policy("network.allow = ['tcp://a.test:7']");
    cell.start_wall();
    let serve = cell.serve().into_command();
    let limited = Program::new("prlimit").arg("--nofile=512").arg(serve.get_program());
    cell.proxy = Some(limited.args(serve.get_args()).start());
    wait_until("the proxy", || cell.is_healthy());

    let address = (cell.resolve("a.test").unwrap(), 7).into();
    let connect = |_| Some(cell.connect_to(address)).filter(echoes);
    let mut live: Vec<TcpStream> = (0..512).map_while(connect).collect();

    assert!((100..256).contains(&live.len()), "{}", live.len());
    let refusal = cell.record(|record| reason(record) == "connection-limit");
    assert!(detail(&refusal).contains(&live.len().to_string()));
    assert!(live.iter().all(echoes) && cell.is_healthy());
    live.pop();
    wait_until("a free slot", || connect(0).is_some());
}

#[test]
fn a_client_that_is_silent_or_trickles_its_hello_or_request_is_cut_off() {
    let mut cell = Cell::new();
    let origin = echo(cell.hosts.origin(&["a.test"]).port(443));
    cell.start("network.allow = ['a.test', 'http://a.test']");
    let [silent, mut slow_hello] = [(); 2].map(|()| cell.connect("a.test", 443));
    let mut slow_request = cell.connect("a.test", 80);
    slow_request.write_all(b"GET / HTTP/1.1\r\nHost: a.te").unwrap();

    // The whole hello would take a minute, so a limit that each byte renewed would let it through.
    let was_cut = hello(&[b"a.test"]).into_iter().any(|byte| {
        thread::sleep(Duration::from_millis(200));
        slow_hello.write_all(&[byte]).is_err()
    });

    assert!(was_cut && origin.connections().is_empty());
    for socket in [silent, slow_request] {
        exchange(socket, "");
    }
    assert!(count(&cell.audit(), |record| reason(record) == "handshake-timeout") >= 2);
    assert!(hello_passes(&cell, &origin, "a.test"));
}

#[test]
fn a_flood_of_look_ups_is_refused_and_starves_no_allowed_name() {
    let mut cell = Cell::new();
    cell.hosts.https(&["a.test"]);
    cell.start("network.allow = ['a.test']");
    let names = vec!["flood.test.".to_owned(); 50];

    let was_refused =
        (0..2000).any(|_| look_up_all(&cell, &names).contains(&ResponseCode::Refused));

    assert!(was_refused);
    assert_eq!(cell.curl("https://a.test/").ok(), "hello from a.test\n");
    cell.record(|record| reason(record) == "dns-rate-limit");
    assert!(!cell.hosts.dns.saw("flood"));
}

#[test]
fn connections_held_for_a_person_are_capped() {
    let mut cell = Cell::new();
    let origin = echo(cell.hosts.origin(&["listed.test"]).port(443));
    cell.start("[network]\nmode = 'ask'\nallow = ['listed.test']");
    let ask = |name: &str| {
        let mut socket = cell.connect_to(origin.address());
        socket.write_all(&hello(&[name.as_bytes()])).unwrap();
        socket
    };
    let refused = || count(&cell.audit(), |record| reason(record) == "held-limit");
    let held = || cell.status().held.iter().map(|held| held.connections as u64).sum::<u64>();

    let _to_many_names: Vec<_> = (0..50).map(|number| ask(&format!("n{number}.test"))).collect();
    wait_until("each to be held or refused", || held() + refused() == 50);
    assert_eq!(held(), 32);

    let target = cell.status().held.remove(0).target;
    let _to_one_name: Vec<_> = (0..250).map(|_| ask(&target)).collect();
    wait_until("each to be held or refused", || held() + refused() == 300);
    assert_eq!(held(), 256);
    assert!(hello_passes(&cell, &origin, "listed.test"));
}

fn upload(cell: &Cell, url: &str, bytes: usize) -> Program {
    cell.curl(url).args(["--data-binary", "@-"]).input(vec![0; bytes])
}
