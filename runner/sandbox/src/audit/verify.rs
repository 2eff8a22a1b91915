//! This module checks that an audit log is as its proxy wrote it.

use std::path::Path;

use anyhow::Result;
use ringwall_protocol::audit::chain::Intact;
use ringwall_protocol::audit::lines::Lines;
use ringwall_protocol::audit::{self, Head};
use serde::Serialize;

use super::reader::{refuse_newer, unreadable};

/// This is the result of verifying a log, and the output of `ringwall audit verify --json`.
#[derive(Clone, Debug, Serialize)]
pub struct Integrity {
    pub ok: bool,
    pub state: IntegrityState,
    /// This is the log head, unless the log was altered.
    pub head: Option<Head>,
    /// The log was checked against this log head.
    pub kept_head: Option<Head>,
    /// These lines give the result, and then say what it does not cover.
    pub details: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum IntegrityState {
    Intact,
    /// The log is intact, except that its last line was never finished.
    Torn,
    Altered,
}

impl Integrity {
    /// Joins the results of several logs, each given with its sandbox's id. The whole has no head.
    pub fn of_all(each: impl Iterator<Item = (String, Integrity)>) -> Integrity {
        let mut state = IntegrityState::Intact;
        let mut details = Vec::new();
        for (sandbox, one) in each {
            state = state.max(one.state);
            details.push(format!("{sandbox}: {}", one.details.join("; ")));
        }
        Integrity {
            ok: state != IntegrityState::Altered,
            state,
            head: None,
            kept_head: None,
            details,
        }
    }
}

pub fn verify(path: &Path, kept_head: Option<Head>) -> Result<Integrity> {
    let (state, head, details) = match walk(path, kept_head)? {
        Ok(intact) => {
            let state = if intact.torn_bytes.is_some() {
                IntegrityState::Torn
            } else {
                IntegrityState::Intact
            };
            (state, Some(intact.head), describe(intact, kept_head))
        }
        Err(fault) => (IntegrityState::Altered, None, vec![fault]),
    };
    Ok(Integrity { ok: state != IntegrityState::Altered, state, head, kept_head, details })
}

/// Returns the log head that the runner kept, if `path` is the live log of one of this user's
/// sandboxes. Anywhere else, a file beside a log is no more to be believed than the log.
pub fn kept_head(path: &Path) -> Result<Option<Head>> {
    let folder_of = |log: &Path| log.with_file_name(".").canonicalize().ok();
    let folder = folder_of(path).filter(|_| path.ends_with(audit::FILE));
    let key = folder.as_ref().and_then(|folder| folder.ancestors().nth(3)?.file_name()?.to_str());
    let Some(Ok(state)) = key.map(ringwall_base::state::ProjectState::of) else { return Ok(None) };
    let own = state.sandboxes()?.into_iter().find(|own| folder_of(&own.audit_path()) == folder);
    Ok(own.map(|own| own.stored_record()).transpose()?.and_then(|record| record.head))
}

fn walk(path: &Path, kept: Option<Head>) -> Result<Result<Intact, String>> {
    let mut newer = None;
    let walked =
        Lines::open(path).verify(kept, |lines| newer = newer.take().or(refuse_newer(lines).err()));
    match (walked.map_err(|error| unreadable(path, error))?, newer) {
        // Every format has this chain, so no altered log is excused by claiming a newer one.
        (Ok(_), Some(newer)) => Err(newer),
        (walked, _) => Ok(walked),
    }
}

fn describe(
    Intact { start, head, torn_bytes, repairs }: Intact,
    kept: Option<Head>,
) -> Vec<String> {
    let mut details = vec![format!("records {} to {} form one chain", start.seq + 1, head.seq)];
    if let Some(bytes) = torn_bytes {
        details.push(format!("the last line is torn after {bytes} bytes, as a crash leaves it"));
    }
    if repairs > 0 {
        details.push(format!("the proxy recorded a torn line at {repairs} of its starts"));
    }
    details.push(match kept {
        None => "no head was kept or given, so a cut tail or a rewritten log would not show".into(),
        Some(kept) if kept == head => "it ends at the kept head".into(),
        Some(kept) => format!(
            "the kept head vouches for it up to record {}, and not for the {} after that",
            kept.seq,
            head.seq - kept.seq
        ),
    });
    details
}
