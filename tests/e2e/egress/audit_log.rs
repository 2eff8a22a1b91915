//! These tests check the audit log under a flood, a full disk and a crash.

use std::fs;
use std::net::UdpSocket;
use std::path::PathBuf;

use ringwall_lab::{Cell, Program, Ran, binary, wait_until};
use ringwall_protocol::audit::{FILE, Kind, Record, Verdict};

use super::wire::{echo, echoes, hello_passes, look_up_all};
use super::{count, is_denied, is_event, is_refusal};

#[test]
fn a_flood_of_refusals_is_folded_into_counts_that_lose_nothing() {
    const EACH: u64 = 2000;
    let mut cell = Cell::new();
    let origin = echo(cell.hosts.origin(&["a.test"]).port(443));
    cell.start("network.allow = ['a.test']");

    let pair = |number| ["same.test.".to_owned(), format!("name-{number}.test.")];
    for names in (0..EACH).flat_map(pair).collect::<Vec<_>>().chunks(50) {
        look_up_all(&cell, names);
    }
    assert!(hello_passes(&cell, &origin, "a.test"));

    let log = cell.audit();
    assert_eq!(count(&log, is_denied), 2 * EACH);
    for host in ["same.test", "*"] {
        let is_folded = |record: &Record| record.decision().unwrap().count > Some(1);
        assert!(log.iter().any(|r| is_refusal(r, Kind::Dns, host) && is_folded(r)), "{host}");
    }
    assert_eq!(allowed(&cell), 1);
    verify(&cell).code(0);
}

#[test]
fn while_the_log_cannot_be_written_new_connections_are_refused_and_then_service_returns() {
    let mut cell = Cell::new();
    let _disk = SmallDisk::mount(cell.path("state"));
    let origin = echo(cell.hosts.origin(&["a.test"]).port(7));
    cell.start("network.allow = ['tcp://a.test:7']");
    let address = (cell.resolve("a.test").unwrap(), 7).into();
    let live = cell.connect_to(address);
    assert!(echoes(&live));

    fs::write(cell.path("state/filler"), vec![0; 2 << 20]).unwrap_err();
    // The log's last page still has room for a few records.
    assert!((0..100).any(|_| !echoes(&cell.connect_to(address))));
    assert!((0..10).all(|_| !echoes(&cell.connect_to(address))));
    assert!(!cell.is_healthy() && echoes(&live));
    assert!(origin.connections().len() <= allowed(&cell), "a connection left with no record");

    fs::remove_file(cell.path("state/filler")).unwrap();
    wait_until("health to return", || cell.is_healthy());
    assert!(echoes(&cell.connect_to(address)));
    cell.record(|record| is_event(record, Kind::Log, "resumed"));
    verify(&cell).code(0);
}

#[test]
fn packets_that_the_wall_rejects_are_counted() {
    let mut cell = Cell::new();
    let origin = cell.hosts.https(&["a.test"]);
    cell.start("network.allow = ['a.test']");
    let packets = || count(&cell.audit(), |record| record.kind() == Kind::Packets);
    cell.curl("https://a.test/").ok();
    assert_eq!(packets(), 0);

    let socket = cell.inside.enter(|| UdpSocket::bind("0.0.0.0:0")).unwrap();
    for _ in 0..7 {
        let _ = socket.send_to(b"QUIC", origin.address());
    }

    wait_until("the count", || packets() >= 7);
    assert_eq!(packets(), 7);
}

#[test]
fn a_line_torn_by_a_crash_is_reported_as_such_and_the_chain_goes_on() {
    let mut cell = Cell::new();
    cell.hosts.https(&["a.test"]);
    cell.start("network.allow = ['a.test']");
    cell.curl("https://a.test/").ok();
    cell.record(|record| record.kind() == Kind::Close);
    cell.proxy = None;
    let path = cell.path("state").join(FILE);
    let whole = fs::read(&path).unwrap();
    fs::write(&path, &whole[..whole.len() - 40]).unwrap();
    verify(&cell).says("torn");

    cell.start_proxy();
    cell.curl("https://a.test/").ok();

    cell.record(|record| is_event(record, Kind::Log, "torn"));
    assert_eq!(allowed(&cell), 2);
    verify(&cell).code(0);
}

/// Counts the connections that the log says were allowed.
fn allowed(cell: &Cell) -> usize {
    let log = cell.audit();
    let decisions = log
        .iter()
        .filter(|record| record.kind() != Kind::Dns)
        .filter_map(|record| record.decision());
    decisions.filter(|decision| decision.verdict == Verdict::Allow).count()
}

fn verify(cell: &Cell) -> Ran {
    let ringwall = Program::new(binary("ringwall")).env("HOME", cell.path("work"));
    ringwall.args(["audit", "verify"]).arg(cell.path("state").join(FILE)).run()
}

struct SmallDisk(PathBuf);

impl SmallDisk {
    fn mount(folder: PathBuf) -> Self {
        Program::new("mount")
            .args(["-t", "tmpfs", "-o", "size=1m,mode=755", "lab"])
            .arg(&folder)
            .ok();
        Self(folder)
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        Program::new("umount").arg("--lazy").arg(&self.0).run();
    }
}
