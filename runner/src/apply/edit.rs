//! This module makes the changes to the checkout's policy that the user asks for by a command. The
//! user asked for each, so the result is accepted too.

use anyhow::{Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::project::{POLICY_FILE, Project};
use ringwall_base::ui;
use ringwall_base::{checkout, policy_file};
use ringwall_policy::{Decision, Entry, Question, Target, receivers};
use ringwall_sandbox::accept::{Consent, Snapshot, refuse_newer, review, store};

use super::put_in_force;

/// Writes `text` as the policy of a checkout that has none, and accepts it.
pub fn write(project: &Project, text: &str) -> Result<Snapshot> {
    write_and_accept(project, text, Snapshot::of(project, Some(text))?)
}

fn write_and_accept(project: &Project, text: &str, snapshot: Snapshot) -> Result<Snapshot> {
    snapshot.bound()?;
    refuse_newer(project)?;
    checkout::write(project.root(), POLICY_FILE, text)?;
    store(project, &snapshot)?;
    Ok(snapshot)
}

/// Adds `entries` to the checkout's policy, and puts the result in force.
pub async fn allow(project: &Project, entries: &[Entry], consent: Consent) -> Result<()> {
    let _one_edit_at_a_time = project.state().lock("policy")?;
    let old = policy_file::read_if_present(&project.policy_path())?;
    // The user agreed to these entries only. Any other change to the file needs its own review.
    let reviewed = Snapshot::of(project, old.as_deref())?;
    review(project, &reviewed, consent)?;
    let new = ringwall_policy::edit::allow(old.as_deref(), entries)
        .map_err(|error| policy_file::fault(POLICY_FILE, &error))?;

    let widened = reviewed.with_file(&new)?;
    let result = widened.bound()?;
    for target in entries.iter().filter_map(Entry::target) {
        check_takes_effect(&result, &target)?;
    }
    let accepted = write_and_accept(project, &new, widened)?;
    for entry in entries {
        ui::note(format_args!("{POLICY_FILE} allows {entry}."));
        warn_of_receiver(entry);
    }
    put_in_force(project, &accepted).await
}

/// Says so if anyone can receive data at `entry`, and offers the narrow rule.
pub fn warn_of_receiver(entry: &Entry) {
    if let Some(advice) = receivers::advice(entry) {
        ui::warn(format_args!("{entry}: {advice}"));
    }
}

fn check_takes_effect(snapshot: &Snapshot, target: &Target) -> Result<()> {
    if let Decision::Deny(refusal) = snapshot.policy().decide(Question::Connection(target)) {
        bail!(Failure::no(format!("{target} would still be refused: {refusal}")));
    }
    Ok(())
}
