//! This module reads the audit logs that proxies write. The agent may have chosen any text in a
//! record.

mod reader;
mod refusals;
mod spent;
mod verify;

use std::path::Path;

use anyhow::Result;
use ringwall_base::project::Project;
use ringwall_base::state::{COMPOSE, COMPOSE_SETUP, SandboxFolder};
use ringwall_protocol::audit::{Head, Record, Verdict, split_line};

pub use self::reader::{AuditReader, files};
pub use self::refusals::{Refusals, RefusedTarget};
pub use self::spent::Spent;
pub use self::verify::{Integrity, IntegrityState, kept_head, verify};

/// Returns the project's sandboxes that have an audit log or once had one, the latest first.
pub fn sandboxes(project: &Project) -> Result<Vec<SandboxFolder>> {
    let mut folders = project.state().sandboxes()?;
    folders.retain(|folder| {
        folder.audit_path().exists() || folder.record().is_ok_and(|record| record.head.is_some())
    });
    // Under Compose, setup's idle proxy may write last, although its sandbox came first.
    let place = |id| folders.iter().position(|folder| folder.id() == id);
    if let (Some(setup), Some(agent)) = (place(COMPOSE_SETUP), place(COMPOSE))
        && setup < agent
    {
        folders.swap(setup, agent);
    }
    Ok(folders)
}

/// Returns the log head of the last whole record at `path`, if there is one. The chain is not
/// checked.
pub fn head(path: &Path) -> Result<Option<Head>> {
    let mut reader = AuditReader::open(path);
    let mut last = Vec::new();
    while let Some(line) = reader.next_line()? {
        line.clone_into(&mut last);
    }
    let record = serde_json::from_slice::<Record>(&last).ok();
    let hash = split_line(last.trim_ascii_end()).map(|(_, hash)| hash);
    Ok(record.zip(hash).map(|(record, hash)| Head { seq: record.seq, hash }))
}

pub fn is_refusal(record: &Record) -> bool {
    record.decision().is_some_and(|decision| decision.verdict == Verdict::Deny)
}

/// Returns how many decisions `record` stands for, which is more than one if it was folded.
pub fn count(record: &Record) -> u64 {
    record.decision().and_then(|decision| decision.count).unwrap_or(1)
}
