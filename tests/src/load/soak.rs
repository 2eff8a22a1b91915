//! A soak holds many connections open while many more come and go.

use std::net::Shutdown;
use std::time::Duration;

use ringwall_protocol::audit::{self, Kind, Record, Verdict};

use super::{LoadOrigin, NAME, Order, Usage, Way, echoes, swallow};
use crate::{Cell, wait_for, wait_until};

/// The proxy may keep this much memory, which the allocator's caches and the longest queues pin.
const SLACK: u64 = 512 << 10;

/// Holds the proxy's figures for one soak.
#[derive(Debug)]
pub struct Soak {
    pub cpu: Duration,
    /// These are the proxy's memory before the soak, with all connections held, and once all have
    /// closed.
    pub memory: [u64; 3],
}

/// Runs a soak. It fails unless every payload comes back whole, every connection has its two
/// records, and the proxy ends with the descriptors and the memory that it began with.
pub fn soak(held: usize, passing: usize) -> Soak {
    let mut cell = Cell::new();
    let origin = LoadOrigin::start(&cell);
    cell.start(&format!("network.allow = ['{NAME}']"));
    let way = Way::through(&cell);
    let proxy = cell.proxy.as_ref().unwrap().id();
    let pass = |number| {
        let stream = way.open(Order::Echo).unwrap();
        assert!(echoes(&stream, &payload(number)), "connection {number} got other bytes back");
        stream.shutdown(Shutdown::Write).unwrap();
        assert!(matches!(swallow(&stream, &mut [0; 16]), (0, Ok(()))));
    };
    // A warm-up comes first, so that the resolver, the pipes and the allocator's first pages count
    // as part of the starting state.
    const WARM_UP: usize = 200;
    way.each(WARM_UP, 8, pass);
    let before = Usage::of(proxy);

    let streams = way.each(held, 8, |_| way.open(Order::Echo).unwrap());
    way.each(passing, 8, pass);
    let during = Usage::of(proxy);
    assert!(streams.iter().enumerate().all(|(number, stream)| echoes(stream, &payload(number))));
    drop(streams);
    wait_until("the proxy's descriptors to be closed", || {
        Usage::of(proxy).descriptors <= before.descriptors
    });

    let total = WARM_UP + held + passing;
    wait_until("two records for each connection", || count_records(&cell) == (total, total));
    assert_eq!(origin.strays(), 0);
    let kept = SLACK + during.memory.saturating_sub(before.memory) / 20;
    let after = wait_for("the proxy's memory to be given back", || {
        Some(Usage::of(proxy)).filter(|usage| usage.memory <= before.memory + kept)
    });
    Soak { cpu: after.cpu - before.cpu, memory: [before.memory, during.memory, after.memory] }
}

/// Makes bytes that no other connection sends. One payload in 64 is large enough to be spliced.
fn payload(number: usize) -> Vec<u8> {
    let repeats = if number.is_multiple_of(64) { 8000 } else { 1 + number % 200 };
    number.to_be_bytes().repeat(repeats)
}

/// Counts the allowed connections and the closes, over all of the log's files.
fn count_records(cell: &Cell) -> (usize, usize) {
    let files =
        (1..).map(audit::rotated_file).take_while(|name| cell.path("state").join(name).exists());
    let mut counts = (0, 0);
    for name in files.chain([audit::FILE.to_owned()]) {
        let text = std::fs::read_to_string(cell.path("state").join(name)).unwrap();
        for record in text.lines().flat_map(serde_json::from_str::<Record>) {
            counts.0 += usize::from(
                record.kind() == Kind::Tls
                    && record.decision().is_some_and(|decision| decision.verdict == Verdict::Allow),
            );
            counts.1 += usize::from(record.kind() == Kind::Close);
        }
    }
    counts
}
