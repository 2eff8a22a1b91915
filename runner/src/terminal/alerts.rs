//! This module tells the user of held connections and refusals as they happen, since the command only
//! seems to hang or to be broken.

use std::collections::HashSet;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use anyhow::Result;
use ringwall_protocol::audit::{ApprovalEvent, ApprovalFields, Fields};
use ringwall_sandbox::Sandbox;
use ringwall_sandbox::audit::{AuditReader, Refusals};
use tokio::time::sleep;

use super::notices::alert;

/// The audit log is polled often enough for a person who wonders why a command hangs.
const POLL: Duration = Duration::from_millis(250);

/// Refusals that come closer together than this are one notice, so that an agent cannot flood the user.
const PAUSE: Duration = Duration::from_secs(3);

/// After this many notices of refusals, the rest are left to the summary at the end.
const MAX_NOTICES: usize = 100;

/// A pipe's reader may be a program, so `with_refusals` is for a terminal only.
pub(super) async fn follow(sandbox: &Sandbox, with_refusals: bool) -> Result<Infallible> {
    let mut log = AuditReader::open(&sandbox.folder().audit_path());
    let mut refusals = Refusals::default();
    let mut told = HashSet::new();
    let mut notices = 0;
    let mut due = Instant::now();
    loop {
        while let Some(record) = log.next_record()? {
            refusals.add(&record);
            if let Fields::Approval(ApprovalFields { event: ApprovalEvent::Held, target, .. }) =
                record.fields
            {
                alert(format!(
                    "ringwall: a connection to {target} waits for your answer: run `ringwall inbox`"
                ));
            }
        }
        if with_refusals && notices < MAX_NOTICES && Instant::now() >= due && !refusals.is_empty() {
            let mut new = std::mem::take(&mut refusals).list(sandbox.policy().policy());
            new.retain(|refused| told.insert(refused.host.clone()));
            if let [first, others @ ..] = &new[..] {
                let more = if others.is_empty() {
                    String::new()
                } else {
                    format!(" ({} more: `ringwall audit --denied`)", others.len())
                };
                let remedy = match first.allow {
                    Some(_) => format!("to open it, run `{}`", first.remedy),
                    None => first.remedy.clone(),
                };
                alert(format!("ringwall: refused {}; {remedy}{more}", first.target));
                (notices, due) = (notices + 1, Instant::now() + PAUSE);
            }
        }
        sleep(POLL).await;
    }
}
