//! Measures Ringwall beside its peers, in the lab. `tests/benchmark` runs this program, and
//! docs/performance.md has the method.

#![expect(clippy::unwrap_used, reason = "a fault ends the benchmark")]

mod cluster;
mod decide;
mod history;
mod inspect;
mod models;
mod peer;
mod read;
mod relay;
mod soak;
mod start;
mod table;
mod threaded_origin;
mod timing;
mod work;

use std::env;

/// Sets how much work each measurement does.
#[derive(Clone, Copy)]
struct Size {
    rounds: usize,
    /// Counts are divided by this.
    divisor: usize,
}

impl Size {
    fn of(self, full: usize) -> usize {
        full.div_ceil(self.divisor)
    }

    /// Gives more rounds, for a measurement so short that they are cheap.
    fn finer(self) -> Self {
        Self { rounds: self.of(61), ..self }
    }
}

type Part = (&'static str, fn(Size));

const PARTS: &[Part] = &[
    ("connect", relay::connect),
    ("bulk", relay::bulk),
    ("trip", relay::trip),
    ("idle", relay::idle),
    ("inspect", inspect::run),
    ("models", models::run),
    ("start", start::run),
    ("setup", work::setup),
    ("unit", work::unit),
    ("clone", work::clone),
    ("decide", decide::run),
    ("read", read::run),
    ("history", history::run),
    ("soak", soak::run),
];

fn main() {
    let (flags, names): (Vec<_>, Vec<_>) =
        env::args().skip(1).partition(|arg| arg.starts_with('-'));
    if flags.iter().any(|flag| flag == "--list") {
        return;
    }
    let size = if flags.iter().any(|flag| flag == "--bench") {
        Size { rounds: 11, divisor: 1 }
    } else {
        println!("Only checking that the benchmark runs: these figures mean nothing.");
        Size { rounds: 1, divisor: 200 }
    };
    for (name, run) in PARTS {
        if names.is_empty() || names.iter().any(|asked| asked == name) {
            run(size);
        }
    }
    // A machine has one cluster at a time, and the tests that run beside a check have it.
    if names.iter().any(|asked| asked == "cluster") {
        cluster::run(size);
    }
}
