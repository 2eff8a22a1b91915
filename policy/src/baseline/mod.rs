//! An organisation's baseline: the widest policy that a project may have.
//!
//! It is written as a policy, so what a project may not do is what [`Diff`] says it widens. A key
//! that is added to the policy is therefore bound from its first day.

mod file;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fmt;

use toml_edit::{Array, DocumentMut, Item};

pub use self::file::KEYS;
use crate::diff::Diff;
use crate::edit::{Editor, find};
use crate::{Entry, Error, Pattern, Policy};

/// Keys that lead nowhere beyond the allowed hosts. Each is a project's own choice unless the
/// baseline writes or locks it.
const PROJECTS_OWN: &[&str] = &[
    "network.mode",
    "network.rule.optional",
    "service.compose",
    "secret",
    "secret.hosts",
    "secret.header",
    "sandbox.image",
    "sandbox.browser",
    "sandbox.harnesses",
    "sandbox.memory",
    "sandbox.cpus",
    "sandbox.pids",
    "sandbox.env",
    "sandbox.publish",
    "sandbox.setup",
    "proof.hosts",
];

/// The same holds for every key of these tables, but for those of [`ON_THE_HOST`].
const WORK_TABLES: &[&str] = &["role", "harness", "gate", "pipeline", "forge"];

/// A command that runs on the host, and the address that gets the user's token.
const ON_THE_HOST: &[&str] = &["pipeline.notify", "forge.url"];

/// Presets and setup count by their hosts, one more gate relaxes nothing, and denials and proofs
/// are checked in words of their own.
const CHECKED_APART: &[&str] =
    &["network.presets", "sandbox.setup_allow", "gate.name", "network.deny", "proof.blocked"];

/// Settings that a project which does not write them takes from an installed baseline.
const INHERITED: &[&str] = &[
    "network.ech",
    "network.upload_limit",
    "network.resolvers",
    "network.upstream_proxy",
    "sandbox.memory",
    "sandbox.cpus",
    "sandbox.pids",
];

#[derive(Clone, Debug)]
pub struct Baseline {
    name: Option<String>,
    widest: Policy,
    written: DocumentMut,
    locked: Vec<String>,
    free: Vec<String>,
    may_learn: bool,
}

/// One way in which a policy goes beyond a baseline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub key: &'static str,
    /// What the policy does, compared with the baseline.
    pub text: String,
}

/// A snapshot under an installed baseline.
#[derive(Clone, Debug)]
pub enum Binding {
    /// The text that the proxy must follow.
    Bound(String),
    Refused(Vec<Violation>),
}

impl Baseline {
    pub fn parse(text: &str) -> Result<Self, Error> {
        file::read(text)
    }

    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    /// How `policy` goes beyond this baseline, on a machine where the baseline is not installed.
    pub fn violations(&self, policy: &Policy) -> Vec<Violation> {
        let policy = &policy.with_setup_hosts();
        let diff = Diff::between(&self.widest, policy);
        let widenings = diff.widenings().filter(|change| self.binds(change.key));
        let mut found: Vec<_> =
            widenings.map(|change| Violation::new(change.key, &change.text)).collect();

        found.extend(self.forbidden(undenied_entries(policy)));
        let listed: BTreeSet<_> =
            policy.network.allow.iter().map(|rule| &rule.entry.pattern).collect();
        for pattern in &self.widest.network.deny {
            if policy.index().covering(pattern).may_be_reached() && !listed.contains(pattern) {
                let text = format!("could reach {pattern}, which must be in `deny`");
                found.push(Violation::new("network.deny", text));
            }
        }
        let proved = BTreeSet::from_iter(&policy.proof.blocked);
        for host in self.widest.proof.blocked.iter().filter(|host| !proved.contains(host)) {
            let text = format!("does not prove that {host} is blocked");
            found.push(Violation::new("proof.blocked", text));
        }
        if policy.snapshot.learn && !self.may_learn {
            found.push(Violation::new("baseline.learn", "opens the network to learn"));
        }
        found
    }

    /// Adds this baseline's ceiling, denials and proofs to a snapshot, so that they also hold for
    /// whatever is granted, asked about or learned while it runs.
    pub fn bind(&self, snapshot: &str) -> Result<Binding, Error> {
        let mut editor = Editor::open(Some(snapshot))?;
        let policy = editor.policy().with_setup_hosts();
        let denials = self.widest.network.deny.iter();
        editor.append("network.deny", denials.filter(|pattern| !denies(&policy, pattern)))?;
        let proved = BTreeSet::from_iter(&policy.proof.blocked);
        let blocked = self.widest.proof.blocked.iter();
        editor.append("proof.blocked", blocked.filter(|host| !proved.contains(host)))?;
        if self.binds("network.allow") {
            let entries = self.widest.network.allow.iter().map(|rule| rule.entry.to_string());
            editor.set("snapshot.ceiling", Array::from_iter(entries))?;
        }
        for Violation { key, .. } in self.violations(editor.policy()) {
            let value = find(self.written.as_item(), key).and_then(Item::as_value);
            if let Some(value) = value.filter(|_| INHERITED.contains(&key) && !editor.has(key)) {
                editor.set(key, value.clone())?;
            }
        }
        let bound = editor.finish()?;

        // The added denials would silence these entries, and their owner should know why.
        let mut found = self.forbidden(undenied_entries(&policy));
        found.extend(self.violations(&Policy::parse_snapshot(&bound)?));
        Ok(if found.is_empty() { Binding::Bound(bound) } else { Binding::Refused(found) })
    }

    /// What would be wrong with granting `entry` to a running sandbox whose policy is bound.
    pub fn violations_of_grant(&self, bound: &Policy, entry: &Entry) -> Vec<Violation> {
        let mut found = self.forbidden([entry]);
        found.extend(self.violations(&bound.with_grants([entry.clone()])));
        found
    }

    fn forbidden<'a>(&self, entries: impl IntoIterator<Item = &'a Entry>) -> Vec<Violation> {
        let judge = |entry: &Entry| {
            let denial = self.widest.index().covering(&entry.pattern).denial()?;
            let text = format!("allows {entry}, which the baseline denies as \"{denial}\"");
            Some(Violation::new("network.deny", text))
        };
        entries.into_iter().filter_map(judge).collect()
    }

    fn binds(&self, key: &str) -> bool {
        let writes = |key: &str| find(self.written.as_item(), key).is_some();
        let table = key.split('.').next().unwrap_or(key);
        // The most specific of `locked` and `free` decides.
        let closest = |keys: &[String]| {
            let is_above = |own: &&String| {
                key.strip_prefix(*own).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            };
            keys.iter().filter(is_above).map(String::len).max()
        };
        match (key, closest(&self.locked), closest(&self.free)) {
            // The runner writes `[snapshot]`, from keys that are checked as the project wrote them.
            _ if table == "snapshot" || CHECKED_APART.contains(&key) => false,
            (_, None, Some(_)) => false,
            (_, locked @ Some(_), free) => locked >= free,
            ("network.allow", ..) => writes("network.allow") || writes("network.presets"),
            _ if ON_THE_HOST.contains(&key) => true,
            _ if !PROJECTS_OWN.contains(&key) && !WORK_TABLES.contains(&table) => true,
            // These tables have members of the user's naming, so a key has no one place.
            _ if ["secret", "service", "role", "harness", "gate"].contains(&table) => writes(table),
            _ => writes(key),
        }
    }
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
