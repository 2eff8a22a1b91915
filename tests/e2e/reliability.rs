//! Whatever the agent or the network does, nothing forbidden arrives, memory stays bounded, and
//! service returns by itself.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpStream, UdpSocket};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use hickory_proto::op::{Message, Query};
use hickory_proto::rr::{Name, RecordType};
use ringwall_lab::load::{HELLO, LoadOrigin, NAME, Order, Usage, Way, echoes, soak, swallow};
use ringwall_lab::{Cell, Program, binary, wait_until};
use ringwall_protocol::audit::Record;
use rustix::process::{Pid, Resource, Rlimit, prlimit};
use socket2::SockRef;

/// This is an eighth of what the proxy's container is given.
const MOST_MEMORY: u64 = 128 << 20;

const POLICY: &str = "network.allow = ['allowed.test']";

struct Lab {
    cell: Cell,
    origin: LoadOrigin,
    way: Way,
}

impl Lab {
    fn new() -> Self {
        let mut cell = Cell::new();
        let origin = LoadOrigin::start(&cell);
        cell.hosts.dns.set("refused.test", [origin.address.ip()]);
        cell.start(POLICY);
        Self { way: Way::through(&cell), cell, origin }
    }

    fn usage(&self) -> Usage {
        Usage::of(self.cell.proxy.as_ref().unwrap().id())
    }

    fn open(&self, count: usize, order: Order) -> Vec<TcpStream> {
        self.way.each(count, 8, |_| self.way.open(order).unwrap())
    }

    fn serves(&self) -> bool {
        self.way
            .namespace
            .enter(|| self.way.open(Order::Echo).is_ok_and(|stream| echoes(&stream, b"still here")))
    }

    fn assert_sound(&self) {
        assert!(self.serves());
        assert!(self.usage().peak < MOST_MEMORY, "{:?}", self.usage());
        assert!(self.origin.strays() == 0 && !self.cell.hosts.dns.saw("refused"));
        Program::new(binary("ringwall"))
            .args(["audit", "verify"])
            .arg(self.cell.path("state/audit.jsonl"))
            .ok();
    }

    fn wait_for_reason(&self, reason: &str) {
        self.cell.record(|record: &Record| {
            record.decision().is_some_and(|decision| decision.reason == reason)
        });
    }
}

/// Runs `work` while one client keeps connecting to the allowed name and one to a refused name at
/// the same address. Gives how many of the first's connections worked, and how many did not.
fn under_load(way: &Way, work: impl FnOnce()) -> (usize, usize) {
    let name = HELLO.windows(NAME.len()).position(|bytes| bytes == NAME.as_bytes()).unwrap();
    let refused = [&HELLO[..name], b"refused.test", &HELLO[name + NAME.len()..]].concat();
    let is_done = AtomicBool::new(false);
    let tries = || {
        (0..20_000)
            .take_while(|_| !is_done.load(Ordering::Relaxed))
            .inspect(|_| thread::sleep(std::time::Duration::from_millis(2)))
    };
    thread::scope(|scope| {
        scope.spawn(|| {
            way.namespace.enter(|| {
                for _ in tries() {
                    let mut stream = way.connect().unwrap();
                    let _ = stream.write_all(&refused);
                    assert!(swallow(&stream, &mut [0; 64]).0 <= 7, "more than an alert came back");
                }
            });
        });
        let allowed = scope.spawn(|| {
            let works =
                |_: &i32| way.open(Order::Echo).is_ok_and(|stream| echoes(&stream, b"payload"));
            let (worked, failed): (Vec<_>, Vec<_>) =
                way.namespace.enter(|| tries().partition(works));
            (worked.len(), failed.len())
        });
        work();
        is_done.store(true, Ordering::Relaxed);
        allowed.join().unwrap()
    })
}

/// `tests/benchmark soak` runs ten times this load.
#[test]
fn connections_are_held_while_others_come_and_go_and_descriptors_and_memory_return() {
    let [before, during, after] = soak(2000, 6000).memory;
    assert!(during > before + (3 << 20), "the load is too small to show anything");
    assert!(after < before + (1 << 20), "{before} bytes became {after}");
}

#[test]
fn slow_hellos_are_cut_off_and_hold_nobody_up() {
    let lab = Lab::new();
    let large = [&[22, 3, 1, 0x40, 0, 1, 0, 0xf0, 0][..], &[0; 16_000]].concat();
    let slow = lab.way.each(2000, 8, |number| {
        let mut stream = lab.way.connect().unwrap();
        let _ =
            stream.write_all(if number % 2 == 0 { &HELLO[..number % HELLO.len()] } else { &large });
        stream
    });
    assert!(lab.serves());
    for stream in slow {
        let (count, end) = swallow(&stream, &mut [0; 64]);
        assert!(count <= 7 && !end.is_err_and(|error| error.kind() == ErrorKind::WouldBlock));
    }
    lab.wait_for_reason("handshake-timeout");
    lab.assert_sound();
}

#[test]
fn a_dns_flood_reaches_no_resolver_and_starves_no_allowed_name() {
    let lab = Lab::new();
    lab.way.each(20_000, 2, |number| {
        let mut question = Message::query();
        question.add_query(Query::query(
            Name::from_ascii(format!("n{number}.refused.test")).unwrap(),
            RecordType::A,
        ));
        let bytes = question.to_vec().unwrap();
        let sent = if number % 4 == 0 { &bytes[..number % bytes.len()] } else { &bytes };
        UdpSocket::bind("0.0.0.0:0").unwrap().send_to(sent, lab.cell.hosts.dns.address()).unwrap();
    });
    wait_until("the proxy to catch up", || {
        lab.cell.program("getent").args(["hosts", NAME]).run().code == 0
    });
    lab.wait_for_reason("not-listed");
    lab.assert_sound();
}

#[test]
fn readers_that_stall_cost_little_and_lose_nothing() {
    const SIZE: u64 = 8 << 20;
    let lab = Lab::new();
    // There are more of these readers than the proxy has pipes.
    let stalled = lab.open(64, Order::Send(SIZE));
    stalled.iter().for_each(|stream| assert_eq!(stream.peek(&mut [0]).unwrap(), 1));
    assert!(lab.serves());
    let mut buffer = vec![0; 1 << 20];
    assert!(stalled.iter().all(|stream| matches!(swallow(stream, &mut buffer), (SIZE, Ok(())))));
    lab.assert_sound();
}

#[test]
fn a_reset_from_either_side_is_passed_on_and_frees_the_connection() {
    let lab = Lab::new();
    assert!(lab.serves());
    let before = lab.usage().descriptors;
    for mut stream in lab.open(100, Order::SendAndReset(50_000)) {
        stream.read_exact(&mut vec![0; 50_000]).unwrap();
        stream.write_all(b"now").unwrap();
        assert_eq!(swallow(&stream, &mut [0]).1.unwrap_err().kind(), ErrorKind::ConnectionReset);
    }
    for stream in
        [lab.open(100, Order::Echo), lab.open(20, Order::Send(1 << 40))].into_iter().flatten()
    {
        SockRef::from(&stream).set_linger(Some(std::time::Duration::ZERO)).unwrap();
    }
    // Two idle pipes may have been added.
    wait_until("the descriptors to be closed", || lab.usage().descriptors <= before + 4);
    lab.assert_sound();
}

#[test]
fn with_its_descriptors_used_up_the_proxy_waits_and_then_serves_again() {
    let lab = Lab::new();
    let held = lab.open(20, Order::Echo);
    let proxy = Pid::from_raw(lab.cell.proxy.as_ref().unwrap().id() as i32);
    let few = Some(lab.usage().descriptors as u64 + 10);
    prlimit(proxy, Resource::Nofile, Rlimit { current: few, maximum: few }).unwrap();
    let silent = lab.way.each(200, 1, |_| lab.way.connect().unwrap());
    wait_until("the descriptors to run out", || Some(lab.usage().descriptors as u64) >= few);

    assert!(held.iter().all(|stream| echoes(stream, b"untouched")));
    drop((held, silent));
    wait_until("service to return", || lab.serves());
    lab.assert_sound();
}

#[test]
fn a_dead_resolver_fails_new_connections_and_service_returns_with_it() {
    let lab = Lab::new();
    let held = lab.open(1, Order::Echo);
    let nft =
        |rules: &str| lab.cell.hosts.namespace.program("nft").args(["-f", "-"]).input(rules).ok();
    nft(
        "table ip dead {\n chain input {\n type filter hook input priority 0\n th dport 53 drop\n }\n}",
    );
    wait_until("the last answer to expire", || !lab.serves());
    lab.cell.record(|record| {
        record
            .decision()
            .and_then(|decision| decision.error.as_ref())
            .is_some_and(|error| error.contains("cannot look up allowed.test"))
    });
    assert!(echoes(&held[0], b"untouched"));
    nft("delete table ip dead");
    wait_until("service to return", || lab.serves());
    lab.assert_sound();
}

#[test]
fn reloads_under_load_break_no_connection_that_stays_allowed() {
    let lab = Lab::new();
    let held = lab.open(100, Order::Echo);
    let (worked, failed) = under_load(&lab.way, || {
        (0..50).for_each(|number| {
            lab.cell.set_policy(&format!("network.allow = ['{NAME}', 'other{number}.test']"))
        });
    });
    assert!(worked > 0 && failed == 0, "{worked} worked, {failed} failed");
    assert!(held.iter().all(|stream| echoes(stream, b"untouched")));
    lab.assert_sound();
}

#[test]
fn a_proxy_that_is_killed_a_hundred_times_lets_nothing_through_and_keeps_its_chain() {
    let mut lab = Lab::new();
    let way = lab.way.clone();
    let (worked, _) = under_load(&way, || (0..100).for_each(|_| lab.cell.start_proxy()));
    assert!(worked > 0);
    lab.assert_sound();
}
