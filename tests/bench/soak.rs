//! Measures the soak at full size, and at a tenth of it.

use ringwall_lab::load::{Soak, soak};

use crate::Size;
use crate::table::Better::Less;
use crate::table::compare;

pub(crate) fn run(size: Size) {
    let columns = [
        ("Soak: proxy CPU, s", Less),
        ("Soak: memory gained with all connections held, KiB", Less),
        ("Soak: memory kept once all have closed, KiB", Less),
    ];
    let mut subjects = [("5,000+100,000", (5000, 100_000)), ("500+10,000", (500, 10_000))];
    compare(Size { rounds: 1, ..size }, &mut subjects, 1, columns, |&mut (held, passing)| {
        let Soak { cpu, memory: [before, during, after] } = soak(size.of(held), size.of(passing));
        [
            cpu.as_secs_f64(),
            (during as f64 - before as f64) / 1024.0,
            (after as f64 - before as f64) / 1024.0,
        ]
    });
}
