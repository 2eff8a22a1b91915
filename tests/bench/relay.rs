//! Measures relayed TLS: new connections, bulk transfers, round trips and the memory of idle
//! connections.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::Instant;

use ringwall_lab::load::{CHUNK, LoadOrigin, NAME, Order, Usage, Way, echoes, swallow};
use ringwall_lab::{Cell, Running};

use crate::Size;
use crate::peer::Peer;
use crate::table::Better::{self, Less, LessAtHalfOf, More};
use crate::table::{compare, quantile};

const CLIENTS: usize = 16;
const GIB: f64 = (1u64 << 30) as f64;
const MESSAGE: [u8; 64] = [7; 64];

/// A peer that hardly downloads leaves the cores free for its round trips, and so is no rival.
pub(crate) const BESIDE_A_DOWNLOAD: [(&str, Better); 3] = [
    ("One exchange beside a download, median, µs", LessAtHalfOf(2)),
    ("One exchange beside a download, p99, µs", LessAtHalfOf(2)),
    ("That download, MiB/s", More),
];

/// Holds a proxy's process, and the route through it. A direct connection has no process.
struct Subject {
    process: Option<u32>,
    way: Way,
    _running: Option<Running>,
}

/// Holds Ringwall, its peers and a direct connection, all in front of one origin.
struct Comparison {
    subjects: Vec<(&'static str, Subject)>,
    origin: LoadOrigin,
    _cell: Cell,
}

pub(crate) fn connect(size: Size) {
    let columns = [("New connections a second", More), ("Proxy CPU for a connection, µs", Less)];
    Comparison::new().compare(size.finer(), columns, |subject| {
        let count = size.of(1000);
        let (seconds, cpu) = subject.time(count, CLIENTS, |way| {
            let stream = way.open(Order::Send(100)).unwrap();
            assert!(matches!(swallow(&stream, &mut [0; 128]), (100, Ok(()))));
        });
        [count as f64 / seconds, cpu * 1e6 / count as f64]
    });
}

pub(crate) fn bulk(size: Size) {
    let mut comparison = Comparison::new();
    let bytes = size.of(64 << 20) as u64;
    for (speed, cost, transfer) in [
        ("Download, MiB/s", "Proxy CPU for a GiB down, s", download as fn(&Way, u64)),
        ("Upload, MiB/s", "Proxy CPU for a GiB up, s", upload),
    ] {
        comparison.compare(size.finer(), [(speed, More), (cost, Less)], |subject| {
            let (seconds, cpu) = subject.time(1, 1, |way| transfer(way, bytes));
            [bytes as f64 / GIB * 1024.0 / seconds, cpu * GIB / bytes as f64]
        });
    }
}

pub(crate) fn trip(size: Size) {
    let mut comparison = Comparison::new();
    let columns =
        [("Round trip of 64 bytes, median, µs", Less), ("Round trip of 64 bytes, p99, µs", Less)];
    comparison.compare(size.finer(), columns, |subject| round_trips(&subject.way, size.of(1000)));

    comparison.compare(size.finer(), BESIDE_A_DOWNLOAD, |Subject { way, .. }| {
        let endless = way.namespace.enter(|| way.open(Order::Send(1 << 40))).unwrap();
        let stream = way.namespace.enter(|| way.open(Order::Echo)).unwrap();
        beside_a_download(size, &endless, || assert!(echoes(&stream, &MESSAGE)))
    });
}

/// Reads `endless` while `exchange` is repeated, and gives the figures of [`BESIDE_A_DOWNLOAD`].
pub(crate) fn beside_a_download(
    size: Size,
    mut endless: impl Read + Send,
    mut exchange: impl FnMut(),
) -> [f64; 3] {
    let (bytes, has_ended) = (AtomicUsize::new(0), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut chunk = vec![0; CHUNK];
            while !has_ended.load(Relaxed) {
                let count = endless.read(&mut chunk).unwrap();
                assert!(count > 0, "the download has ended");
                bytes.fetch_add(count, Relaxed);
            }
        });
        exchange();
        let (started, before) = (Instant::now(), bytes.load(Relaxed));
        let [median, p99] = time_each(size.of(300), exchange);
        let mebibytes = (bytes.load(Relaxed) - before) as f64 / GIB * 1024.0;
        has_ended.store(true, Relaxed);
        [median, p99, mebibytes / started.elapsed().as_secs_f64()]
    })
}

/// Measures the memory of idle connections. Each proxy is started anew, since one that has been
/// busy has memory to spare.
pub(crate) fn idle(size: Size) {
    let (mut cell, origin) = lab();
    let peers = Peer::relays().map(|peer| (peer.name, Some(peer)));
    let mut subjects: Vec<_> = [("Ringwall", None)].into_iter().chain(peers).collect();
    let size = Size { rounds: size.rounds.min(3), ..size };
    let rivals = subjects.len() - 1;
    let columns = [("Proxy memory for an idle connection, at 5,000, KiB", Less)];
    compare(size, &mut subjects, rivals, columns, |peer| {
        let subject = match peer {
            Some(peer) => Subject::peer(peer, &cell, &origin),
            None => {
                cell.start_proxy();
                Subject::ringwall(&cell)
            }
        };
        let (_first, before) = subject.hold(1);
        let (streams, after) = subject.hold(size.of(5000));
        [(after - before) / 1024.0 / streams.len() as f64]
    });
}

fn lab() -> (Cell, LoadOrigin) {
    let mut cell = Cell::new();
    let origin = LoadOrigin::start(&cell);
    cell.start(&format!("network.allow = ['{NAME}']"));
    (cell, origin)
}

fn download(way: &Way, bytes: u64) {
    assert_eq!(swallow(&way.open(Order::Send(bytes)).unwrap(), &mut vec![0; CHUNK]).0, bytes);
}

fn upload(way: &Way, bytes: u64) {
    let mut stream = way.open(Order::Take(bytes)).unwrap();
    let chunk = vec![0; CHUNK];
    for start in (0..bytes as usize).step_by(CHUNK) {
        stream.write_all(&chunk[..CHUNK.min(bytes as usize - start)]).unwrap();
    }
    assert!(matches!(swallow(&stream, &mut [0]), (0, Ok(()))));
}

/// Gives the median and the 99th percentile of `count` round trips, in microseconds.
fn round_trips(way: &Way, count: usize) -> [f64; 2] {
    let stream = way.namespace.enter(|| way.open(Order::Echo)).unwrap();
    time_each(count, || assert!(echoes(&stream, &MESSAGE)))
}

fn time_each(count: usize, mut exchange: impl FnMut()) -> [f64; 2] {
    let trip = |_| {
        let started = Instant::now();
        exchange();
        started.elapsed().as_secs_f64() * 1e6
    };
    let mut trips: Vec<_> = (0..=count).map(trip).skip(1).collect();
    [0.5, 0.99].map(|share| quantile(&mut trips, share))
}

impl Comparison {
    fn new() -> Self {
        let (cell, origin) = lab();
        let mut subjects = vec![("Ringwall", Subject::ringwall(&cell))];
        subjects
            .extend(Peer::relays().map(|peer| (peer.name, Subject::peer(peer, &cell, &origin))));
        let direct = Way { namespace: cell.outside.clone(), address: origin.address, mark: 0 };
        subjects.push(("direct", Subject { process: None, way: direct, _running: None }));
        Self { subjects, origin, _cell: cell }
    }

    fn compare<const N: usize>(
        &mut self,
        size: Size,
        columns: [(&str, Better); N],
        measure: impl FnMut(&mut Subject) -> [f64; N],
    ) {
        let rivals = self.subjects.len() - 2;
        compare(size, &mut self.subjects, rivals, columns, measure);
        assert_eq!(self.origin.strays(), 0);
    }
}

impl Subject {
    fn ringwall(cell: &Cell) -> Self {
        Self {
            process: cell.proxy.as_ref().map(Running::id),
            way: Way::through(cell),
            _running: None,
        }
    }

    fn peer(peer: &Peer, cell: &Cell, origin: &LoadOrigin) -> Self {
        let (running, way) = peer.start(cell, NAME, origin.address);
        Self { process: Some(running.id()), way, _running: Some(running) }
    }

    fn usage(&self) -> Usage {
        self.process.map(Usage::of).unwrap_or_default()
    }

    /// Runs `work` `count` times, and gives the seconds that passed and the seconds of the proxy's
    /// CPU.
    fn time(&self, count: usize, threads: usize, work: impl Fn(&Way) + Sync) -> (f64, f64) {
        let before = self.usage().cpu;
        let started = Instant::now();
        self.way.each(count, threads, |_| work(&self.way));
        (started.elapsed().as_secs_f64(), self.usage().cpu.saturating_sub(before).as_secs_f64())
    }

    /// Opens connections that each carry one message, and gives them with the proxy's memory while
    /// they are open.
    fn hold(&self, count: usize) -> (Vec<TcpStream>, f64) {
        let streams = self.way.each(count, CLIENTS, |_| self.way.open(Order::Echo).unwrap());
        // All are sent before any is read, since sniproxy can hold one back for 40 ms.
        streams.iter().for_each(|mut stream| stream.write_all(&MESSAGE).unwrap());
        streams.iter().for_each(|mut stream| stream.read_exact(&mut MESSAGE.clone()).unwrap());
        (streams, self.usage().memory as f64)
    }
}
