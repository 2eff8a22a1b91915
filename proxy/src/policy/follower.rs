//! Changes the policy in force when its file changes, and when a grant begins or ends.

use std::io;
use std::sync::Mutex;
use std::time::Duration;

use jiff::Timestamp;
use ringwall_policy::Entry;
use ringwall_protocol::audit::{ApprovalEvent, ApprovalFields, Fields, PolicyEvent, PolicyFields};
use tracing::{info, warn};

use super::file::{FileChange, PolicyFile};
use super::grants::{Grant, Grants};
use super::in_force::PolicyInForce;
use super::load::{BadPolicy, Inputs};
use crate::lock::lock;
use crate::log::Log;
use crate::metrics::Metrics;
use crate::quota::Uploads;

/// A change to the file applies within two of these intervals. The file is polled because that
/// works on every kind of mount, and inotify does not.
const POLL_INTERVAL: Duration = Duration::from_millis(150);

/// The follower is the only part of the proxy that changes the policy in force.
pub(crate) struct Follower {
    file: PolicyFile,
    grants: Grants,
    in_force: &'static PolicyInForce,
    uploads: &'static Uploads,
    log: &'static Log,
    metrics: &'static Metrics,
}

impl Follower {
    pub(crate) fn new(
        file: PolicyFile,
        grants: Grants,
        in_force: &'static PolicyInForce,
        uploads: &'static Uploads,
        log: &'static Log,
        metrics: &'static Metrics,
    ) -> Self {
        Self { file, grants, in_force, uploads, log, metrics }
    }

    /// Applies changes to the file, and ends the grants whose time is up.
    pub(crate) async fn poll_regularly(follower: &Mutex<Self>) {
        let mut last_read = None;
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            let mut follower = lock(follower);
            let now = Timestamp::now();
            if let Err(error) = follower.end_grants(|grant| grant.has_expired(now)) {
                warn!("cannot save the grants: {error}");
            }
            // Half of a file can be a valid policy that lacks its deny list. So a file is applied
            // only when two reads in a row agree.
            let inputs = follower.file.read();
            if last_read.replace(inputs.clone()).as_ref() == Some(&inputs) {
                follower.apply(inputs);
            }
        }
    }

    /// Returns once the file on disk has been refused.
    pub(crate) async fn await_refusal(follower: &Mutex<Self>) -> BadPolicy {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            if let Some(error) = lock(follower).file.error() {
                return error.clone();
            }
        }
    }

    /// Reads and applies the file at once, without waiting for the next poll.
    pub(crate) fn reload(&mut self) {
        self.apply(self.file.read());
    }

    /// Returns the reason why the file on disk is not the one in force.
    pub(crate) fn error(&self) -> Option<String> {
        self.file.error().map(BadPolicy::to_string)
    }

    /// Allows `entry` until the time given, or else until the sandbox ends. A grant that cannot be
    /// recorded is not made.
    pub(crate) fn grant(&mut self, entry: &Entry, until: Option<Timestamp>) -> io::Result<()> {
        let granted = ApprovalFields::new(ApprovalEvent::Granted, entry);
        self.log.write(Fields::Approval(ApprovalFields { until, ..granted }))?;
        self.grants.insert(entry, until);
        self.publish();
        self.grants.save()
    }

    pub(crate) fn end_all_grants(&mut self) -> io::Result<()> {
        self.end_grants(|_| true)
    }

    fn end_grants(&mut self, has_ended: impl Fn(&Grant) -> bool) -> io::Result<()> {
        let ended = self.grants.remove(has_ended);
        if ended.is_empty() {
            return Ok(());
        }
        for grant in ended {
            let expired = ApprovalFields::new(ApprovalEvent::Expired, &grant.entry);
            self.log.note(Fields::Approval(expired));
        }
        self.publish();
        self.grants.save()
    }

    /// Puts a changed file in force, or records why it is refused.
    fn apply(&mut self, inputs: Result<Inputs, BadPolicy>) {
        if self.file.renew_secrets(&inputs) {
            info!("took new values of secrets");
            self.publish();
        }
        match self.file.update(inputs) {
            FileChange::Unchanged => {}
            FileChange::Accepted => {
                info!("applied the policy {}", self.file.good().digest);
                self.log.note(self.file.good().applied_fields());
                self.publish();
                self.metrics.reloads.with_label_values(&["applied"]).inc();
            }
            FileChange::Refused(error) => {
                warn!("the last good policy stays in force: {error}");
                self.log.note(Fields::Policy(PolicyFields {
                    error: Some(error.to_string()),
                    event: PolicyEvent::Refused,
                    digest: None,
                    policy: None,
                }));
                self.metrics.reloads.with_label_values(&["refused"]).inc();
            }
        }
    }

    fn publish(&self) {
        self.in_force.replace(self.grants.apply_to(self.file.good()));
        self.uploads.policy_changed();
    }
}
