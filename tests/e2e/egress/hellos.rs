//! These tests send the live proxy the TLS hellos of real clients, and bytes that are not a hello.

use std::io::Write;
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use ringwall_lab::{Cell, Origin, Program};
use ringwall_protocol::audit::{Fields, Kind};

use super::wire::{RECORD_HEADER, drain, echo, hello, hello_passes, is_access_denied, record};
use super::{count, is_denied, is_refusal};

const CHROMIUM: &[u8] = include_bytes!("../../../proxy/src/wire/hello/recorded/chromium.bin");
const RECORDED: [&[u8]; 5] = [
    include_bytes!("../../../proxy/src/wire/hello/recorded/openssl.bin"),
    include_bytes!("../../../proxy/src/wire/hello/recorded/rustls-pq.bin"),
    include_bytes!("../../../proxy/src/wire/hello/recorded/node.bin"),
    include_bytes!("../../../proxy/src/wire/hello/recorded/java.bin"),
    CHROMIUM,
];

#[test]
fn real_hellos_are_judged_the_same_however_split_and_every_byte_is_replayed() {
    let mut cell = Cell::new();
    let origin = echo(cell.hosts.origin(&["allowed.test"]).port(443));
    cell.start("network.allow = ['other.test']");

    let mut sent = 0;
    for hello in RECORDED {
        for (_, reply) in send_side_by_side(&cell, &origin, splits(hello)) {
            assert!(is_access_denied(&reply), "{reply:?}");
            sent += 1;
        }
    }
    assert!(origin.connections().is_empty());
    assert_eq!(count(&cell.audit(), |record| is_refusal(record, Kind::Tls, "allowed.test")), sent);

    cell.set_policy("network.allow = ['allowed.test']");
    for hello in RECORDED {
        for (pieces, reply) in send_side_by_side(&cell, &origin, splits(hello)) {
            let sizes: Vec<_> = pieces.iter().map(Vec::len).collect();
            assert!(reply == pieces.concat(), "in pieces of {sizes:?}: {reply:?}");
        }
    }
}

#[test]
fn a_dummy_ech_extension_is_allowed_and_recorded_unless_the_policy_refuses_it() {
    let mut cell = Cell::new();
    let origin = echo(cell.hosts.origin(&["allowed.test"]).port(443));
    let reply =
        |cell: &Cell| send_side_by_side(cell, &origin, vec![vec![CHROMIUM.into()]]).remove(0).1;
    cell.start("network.allow = ['allowed.test']");

    assert_eq!(reply(&cell), CHROMIUM);
    let hello = cell.record(|record| record.kind() == Kind::Tls);
    assert!(matches!(&hello.fields, Fields::Tls(tls) if tls.ech), "{hello:?}");

    cell.set_policy("[network]\nallow = ['allowed.test']\nech = 'refuse'");
    assert!(is_access_denied(&reply(&cell)));
    assert!(hello_passes(&cell, &origin, "allowed.test"));
}

#[test]
fn what_is_not_one_hello_with_one_name_is_refused_at_once_and_recorded() {
    let mut cell = Cell::new();
    let origin = echo(cell.hosts.origin(&["allowed.test"]).port(443));
    cell.start("network.allow = ['allowed.test']");
    let good = hello(&[b"allowed.test"]);

    for (what, bytes) in [
        ("no name", hello(&[])),
        ("an empty name", hello(&[b""])),
        ("an address", hello(&[origin.ip().to_string().as_bytes()])),
        ("two names", hello(&[b"allowed.test", b"other.test"])),
        ("the same name twice", hello(&[b"allowed.test", b"allowed.test"])),
        ("rubbish after the hello", record(&[&good[RECORD_HEADER..], b"rubbish"].concat())),
        ("a server's hello", record(&[&[2], &good[RECORD_HEADER + 1..]].concat())),
        ("an empty record", [record(&[]), good.clone()].concat()),
        ("a hello that claims 16 MiB", record(&[1, 255, 255, 255, 3, 3])),
        ("a record that is too long", vec![22, 3, 1, 255, 255, 1]),
        ("SSH", b"SSH-2.0-OpenSSH_9.2\r\n".to_vec()),
        ("zeros", vec![0; 4096]),
    ] {
        let before = count(&cell.audit(), is_denied);
        let mut socket = cell.connect_to(origin.address());
        socket.write_all(&bytes).unwrap();
        // The client does not stop writing, so the proxy must refuse the bytes themselves and not
        // their end.
        let _ = socket.peek(&mut [0]);
        drain(socket);

        let log = cell.audit();
        assert_eq!(count(&log, is_denied), before + 1, "{what}");
        assert!(!log.iter().any(|record| super::reason(record).contains("time")), "{what}");
        assert!(origin.connections().is_empty(), "{what}");
    }
    assert!(hello_passes(&cell, &origin, "allowed.test"));
}

/// The unit tests and the fuzzer hold the reader to rustls in the same way.
#[test]
fn in_any_damaged_hello_that_gets_through_openssl_reads_the_allowed_name() {
    let mut cell = Cell::new();
    let origin = echo(cell.hosts.origin(&["allowed.test"]).port(443));
    cell.start("network.allow = ['allowed.test']");
    let (mut passed, mut refused) = (String::new(), 0);
    for hello in RECORDED {
        let name = hello.windows(12).position(|bytes| bytes == b"allowed.test").unwrap();
        let places = (0..140).chain(name - 12..name + 16);
        for (at, bit) in places.flat_map(|at| [(at, 1), (at, 0x20)]) {
            let mut damaged = hello.to_vec();
            damaged[at] ^= bit;
            let mut socket = cell.connect_to(origin.address());
            socket.write_all(&damaged).unwrap();
            if drain(socket) == damaged {
                passed
                    .extend(damaged.iter().map(|byte| format!("{byte:02x}")).chain(["\n".into()]));
            } else {
                refused += 1;
            }
        }
    }

    let openssl = Program::new("python3").args(["-c", include_str!("read_names.py")]);
    let names = openssl.input(passed).ok().to_lowercase();
    assert!(names.lines().all(|name| name == "allowed.test"), "{names}");
    assert!(names.lines().count() > 500 && refused > 100, "{refused} refused:\n{names}");
}

/// The unit tests of the reader split a hello at every place. This splits it in the headers,
/// at the end, and at even steps between.
fn splits(hello: &[u8]) -> Vec<Vec<Vec<u8>>> {
    let places = |length: usize| (1..10).chain((10..length).step_by(61)).chain([length - 1]);
    let payload = &hello[RECORD_HEADER..];
    let in_two_writes = places(hello.len()).map(|at| vec![hello[..at].into(), hello[at..].into()]);
    let in_two_records =
        places(payload.len()).map(|at| vec![record(&payload[..at]), record(&payload[at..])]);
    let others = [
        vec![hello.into()],
        hello.chunks(1).map(Vec::from).collect(),
        payload.chunks(100).map(record).collect(),
        vec![payload.chunks(1).flat_map(record).collect()],
    ];
    in_two_writes.chain(in_two_records).chain(others).collect()
}

/// Sends each list of pieces on a connection of its own, and gives it back with the reply.
fn send_side_by_side(
    cell: &Cell,
    origin: &Origin,
    ways: Vec<Vec<Vec<u8>>>,
) -> Vec<(Vec<Vec<u8>>, Vec<u8>)> {
    let sockets: Vec<TcpStream> = ways.iter().map(|_| cell.connect_to(origin.address())).collect();
    for turn in 0..ways.iter().map(Vec::len).max().unwrap() {
        for (mut socket, pieces) in sockets.iter().zip(&ways) {
            if let Some(piece) = pieces.get(turn) {
                socket.write_all(piece).unwrap();
            }
        }
        // Without a pause the kernel would join the pieces before the proxy read any.
        thread::sleep(Duration::from_micros(if turn == 0 { 100_000 } else { 50 }));
    }
    ways.into_iter().zip(sockets.into_iter().map(drain)).collect()
}
