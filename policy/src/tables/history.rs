//! This module defines `[history]`. One log serves all of a user's projects, so only the user's
//! own file has this table.

use std::time::Duration;

use crate::error::Error;
use crate::keys::forms::{read_duration, read_size};
use crate::keys::shapes::defined;
use crate::keys::{Choice, Count, Plain, read_empty_table, table};
use crate::reader::Value;

/// A smaller size is most likely a number whose unit was forgotten.
const MIN_BYTES: u64 = 100_000;

table! {
    /// These settings say what a user keeps of their runs.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct History;
    HistoryKeys for "history";

    key detail: Detail {
        about: "This says how much of each run is kept.",
        form: Choice(&Detail::ALL),
        default: "standard",
    }
    key max_age: Duration {
        about: "A run is kept for this long after its last event.",
        form: Plain(|| defined("time"), read_max_age),
        // This is twice the longest trend that is shown.
        default: "180 days",
    }
    key max_size: u64 {
        about: "The log and the runs' folders may take this many bytes together.",
        form: Plain(|| defined("size"), read_max_size),
        // This holds some thousand runs, or some dozen whose homes have a package cache.
        default: "5 GiB",
    }
    key max_events: u64 {
        about: "At most this many events of one run's activity are kept.",
        form: Count { least: 1, most: u64::from(u32::MAX), example: 20_000 },
        // This holds a dozen long steps.
        default: 20_000,
    }
}

impl Default for History {
    fn default() -> Self {
        read_empty_table(Self::read)
    }
}

/// Each level keeps all that the one before it does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// Only what a run needs in order to be resumed is kept, and only while it can be.
    Off,
    /// Steps, verdicts, findings, hosts and cost are kept.
    Minimal,
    /// What agents say and do is kept, with their prompts and their homes.
    Standard,
    /// The output of the agents' tool calls is kept too.
    Verbose,
}

impl Detail {
    pub const ALL: [(&str, Self); 4] = [
        ("off", Self::Off),
        ("minimal", Self::Minimal),
        ("standard", Self::Standard),
        ("verbose", Self::Verbose),
    ];
}

/// `6m` is six minutes, and would delete what was meant to be kept for six months.
fn read_max_age(value: Value) -> Result<Duration, Error> {
    let before_m = value.text().ok().and_then(|text| text.trim().strip_suffix('m'));
    if before_m.is_some_and(|number| number.trim().parse::<u64>().is_ok()) {
        return Err(value.expected("\"months\" or \"minutes\" in full", "\"6 months\""));
    }
    read_duration(value)
}

fn read_max_size(value: Value) -> Result<u64, Error> {
    match read_size(value)? {
        ..MIN_BYTES => Err(value.expected("a size of 100 kB or more", "\"5 GiB\"")),
        size => Ok(size),
    }
}
