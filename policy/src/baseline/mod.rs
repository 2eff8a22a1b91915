//! This module holds projects to an organisation's baseline, which is the widest policy that they
//! may have.
//!
//! A baseline is written as a policy, so a project goes beyond it where [`Diff`] says that the
//! project widens it. A key that is added to the policy is therefore bound from its first day.

mod bound_keys;
mod file;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fmt;

use ringwall_rules::{Entry, Pattern};
use toml_edit::{Array, InlineTable};

use self::bound_keys::binds;
use self::file::BaselineFile;
pub use self::file::KEYS;
use crate::diff::Diff;
use crate::edit::{Editor, find};
use crate::error::Error;
use crate::policy::Policy;

/// A project that does not write one of these keys takes it from an installed baseline.
const INHERITED: &[&str] = &[
    "network.ech",
    "network.hide_tokens",
    "network.upload_limit",
    "network.resolvers",
    "network.upstream_proxy",
    "models.web",
    "models.allow",
    "models.budget",
    "models.tokens",
    "models.hosts",
    "sandbox.memory",
    "sandbox.cpus",
    "sandbox.pids",
];

#[derive(Clone, Debug)]
pub struct Baseline {
    file: BaselineFile,
}

/// A violation is one way in which a policy goes beyond a baseline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub key: &'static str,
    /// The text says what the policy does, compared with the baseline.
    pub text: String,
}

/// A binding is the result of putting a snapshot under an installed baseline.
#[derive(Clone, Debug)]
pub enum Binding {
    /// The proxy must follow this text.
    Bound(String),
    Refused(Vec<Violation>),
}

impl Baseline {
    pub fn parse(text: &str) -> Result<Self, Error> {
        file::read(text).map(|file| Self { file })
    }

    pub fn name(&self) -> Option<&str> {
        self.file.name.as_deref()
    }

    /// Returns the ways in which `policy` goes beyond this baseline on a machine where the baseline
    /// is not installed.
    pub fn violations(&self, policy: &Policy) -> Vec<Violation> {
        if let Some(baseline) = self.for_login(policy) {
            return baseline.violations(policy);
        }
        let policy = &without_logins(policy.with_setup_hosts());
        let diff = Diff::between(&self.file.widest, policy);
        let widenings = diff.widenings().filter(|change| binds(&self.file, change.key));
        let mut found: Vec<_> =
            widenings.map(|change| Violation::new(change.key, &change.text)).collect();

        found.extend(self.denied_by_baseline(undenied_entries(policy)));
        let listed: BTreeSet<_> =
            policy.network.allow.iter().map(|rule| &rule.entry.pattern).collect();
        for pattern in &self.file.widest.network.deny {
            if policy.index().covering(pattern).may_be_reached() && !listed.contains(pattern) {
                let text = format!("could reach {pattern}, which must be in `deny`");
                found.push(Violation::new("network.deny", text));
            }
        }
        let proved = BTreeSet::from_iter(&policy.proof.blocked);
        for host in self.file.widest.proof.blocked.iter().filter(|host| !proved.contains(host)) {
            let text = format!("does not prove that {host} is blocked");
            found.push(Violation::new("proof.blocked", text));
        }
        if policy.snapshot.learn && !self.file.may_learn {
            found.push(Violation::new("baseline.learn", "opens the network to learn"));
        }
        found
    }

    /// Adds this baseline's ceiling, denials and proofs to a snapshot, so that they also hold for
    /// whatever is granted, asked about or learned while it runs.
    pub fn bind(&self, snapshot: &str) -> Result<Binding, Error> {
        let mut editor = Editor::open(Some(snapshot))?;
        if let Some(baseline) = self.for_login(editor.policy()) {
            return baseline.bind(snapshot);
        }
        let policy = editor.policy().with_setup_hosts();
        let denials = self.file.widest.network.deny.iter();
        editor.append("network.deny", denials.filter(|pattern| !denies(&policy, pattern)))?;
        let proved = BTreeSet::from_iter(&policy.proof.blocked);
        let blocked = self.file.widest.proof.blocked.iter();
        editor.append("proof.blocked", blocked.filter(|host| !proved.contains(host)))?;
        if binds(&self.file, "network.allow") {
            let entries = self.file.widest.network.allow.iter().map(|rule| rule.entry.to_string());
            editor.set("snapshot.ceiling", Array::from_iter(entries))?;
        }
        if self.file.widest.models.is_some() && binds(&self.file, "models") && !editor.has("models")
        {
            // The table comes first, since its keys are compared only where both files have it.
            editor.set("models", InlineTable::new())?;
            editor = Editor::open(Some(&editor.finish()?))?;
        }
        for Violation { key, .. } in self.violations(editor.policy()) {
            let value = find(self.file.written.as_item(), key).cloned();
            let value = value.and_then(|item| item.into_value().ok());
            if let Some(value) = value.filter(|_| INHERITED.contains(&key) && !editor.has(key)) {
                editor.set(key, value)?;
            }
        }
        let bound = editor.finish()?;

        // The added denials would silence these entries, and their owner should know why.
        let mut found = self.denied_by_baseline(undenied_entries(&policy));
        found.extend(self.violations(&Policy::parse_snapshot(&bound)?));
        Ok(if found.is_empty() { Binding::Bound(bound) } else { Binding::Refused(found) })
    }

    /// Returns what would be wrong with granting `entry` to a running sandbox whose policy is
    /// bound.
    pub fn violations_of_grant(&self, bound: &Policy, entry: &Entry) -> Vec<Violation> {
        let mut found = self.denied_by_baseline([entry]);
        found.extend(self.violations(&bound.with_grants([entry.clone()])));
        found
    }

    /// Returns the baseline that binds `policy` in place of this one, if that is a login's. No agent
    /// runs in such a sandbox, and a baseline that has a preset lets people log in for it.
    fn for_login(&self, policy: &Policy) -> Option<Self> {
        (policy.snapshot.login && !self.file.widest.snapshot.login).then(|| {
            let mut settings = (*self.file.widest).clone();
            settings.open_for_login();
            settings.snapshot.login = true;
            Self { file: BaselineFile { widest: Policy::new(settings), ..self.file.clone() } }
        })
    }

    fn denied_by_baseline<'a>(
        &self,
        entries: impl IntoIterator<Item = &'a Entry>,
    ) -> Vec<Violation> {
        let judge = |entry: &Entry| {
            let denial = self.file.widest.index().covering(&entry.pattern).denial()?;
            let text = format!("allows {entry}, which the baseline denies as \"{denial}\"");
            Some(Violation::new("network.deny", text))
        };
        entries.into_iter().filter_map(judge).collect()
    }
}

/// Leaves out the secrets that stand for a login. A baseline that has a preset permits its login.
fn without_logins(policy: Policy) -> Policy {
    let mut settings = policy.settings;
    settings.secrets.retain(|name, _| !settings.snapshot.login_secrets.contains(name));
    Policy::new(settings)
}

fn denies(policy: &Policy, pattern: &Pattern) -> bool {
    policy.index().covering(pattern).denial().is_some()
}

/// Returns the allow entries that no deny entry of the same policy covers.
fn undenied_entries(policy: &Policy) -> impl Iterator<Item = &Entry> {
    let entries = policy.network.allow.iter().map(|rule| &rule.entry);
    entries.filter(|entry| !denies(policy, &entry.pattern))
}

impl Violation {
    fn new(key: &'static str, text: impl Into<String>) -> Self {
        Self { key, text: text.into() }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} [{}]", self.text, self.key)
    }
}
