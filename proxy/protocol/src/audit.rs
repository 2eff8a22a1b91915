//! Defines the format of the audit log, which has one JSON object on each line.
//!
//! [`Record`] says what a line holds, [`Head`] ties each line to the one before it, and [`chain`]
//! checks those ties.
//!
//! The live file is [`FILE`]. A full file is renamed to `audit.000001.jsonl` and so on. The next
//! file starts with a [`Kind::Log`] record, whose `previous` is the head that it continues from.

pub mod chain;
mod content;
mod head;
pub mod lines;
mod record;
mod refused;

pub use self::content::{Content, PushedRef, Spend};
pub use self::head::{BadHead, Head, split_line};
pub use self::record::{
    ApprovalEvent, ApprovalFields, CloseFields, DecisionFields, Fields, HttpFields, Kind, LogEvent,
    LogFields, PacketsFields, PolicyEvent, PolicyFields, ProofFields, Record, ResponseFields,
    TlsFields, Verdict,
};
pub use self::refused::{FOLDED, Refused};

/// A call to a model is refused for this reason once a limit on spending is reached.
pub const BUDGET_REASON: &str = "budget";

/// The live log has this name in the proxy's state folder.
pub const FILE: &str = "audit.jsonl";

/// The proxy writes this version in the first record of each file and of each start. A file has one
/// version, so a later version must start a new file. It must also keep the rule of the hash chain.
pub const FORMAT: u32 = 1;

/// Returns the version that a file's first line states, even if the rest of it cannot be read.
pub fn format_of(line: &[u8]) -> Option<u64> {
    serde_json::from_slice::<serde_json::Value>(line).ok()?["format"].as_u64()
}

/// Returns the name of the `number`th full file.
pub fn rotated_file(number: u32) -> String {
    format!("audit.{number:06}.jsonl")
}

/// Returns the number in the name of a full file.
pub fn rotated_number(file_name: &str) -> Option<u32> {
    file_name.strip_prefix("audit.")?.strip_suffix(".jsonl")?.parse().ok()
}
