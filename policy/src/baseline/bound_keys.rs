//! This module decides which keys a baseline binds, and which it leaves to a project.

use super::file::BaselineFile;
use crate::edit::find;

/// These keys lead nowhere beyond the allowed hosts. Each is a project's own choice unless the
/// baseline writes or locks it.
const PROJECTS_OWN: &[&str] = &[
    "network.mode",
    "network.rule.optional",
    "service.compose",
    "secret",
    "secret.hosts",
    "secret.header",
    "secret.template",
    "secret.user",
    "secret.placeholder",
    "secret.query",
    "secret.form",
    "secret.path",
    "secret.token_requests",
    "secret.aws_services",
    "secret.aws_regions",
    "secret.refresh",
    "sandbox.image",
    "sandbox.browser",
    "sandbox.packages",
    "sandbox.compose_files",
    "sandbox.harnesses",
    "sandbox.memory",
    "sandbox.cpus",
    "sandbox.pids",
    "sandbox.env",
    "sandbox.publish",
    "sandbox.setup",
    "sandbox.setup_inputs",
    "proof.hosts",
];

/// The same holds for every key of these tables, except those of [`ON_THE_HOST`].
const WORK_TABLES: &[&str] = &["role", "harness", "gate", "pipeline", "forge"];

/// These keys hold a command that runs on the host, and the address that gets the user's token.
const ON_THE_HOST: &[&str] = &["pipeline.notify", "forge.url"];

/// A change to one of these keys is no violation by itself. Presets and setup count by their hosts,
/// one more gate relaxes nothing, and deny entries and blocked names have checks of their own.
const CHECKED_APART: &[&str] =
    &["network.presets", "sandbox.setup_allow", "gate.name", "network.deny", "proof.blocked"];

/// Returns whether a project goes beyond `baseline` when it widens `key`.
pub(super) fn binds(baseline: &BaselineFile, key: &str) -> bool {
    let writes = |key: &str| find(baseline.written.as_item(), key).is_some();
    let table = key.split('.').next().unwrap_or(key);
    // The most specific of `locked` and `free` decides.
    let closest = |keys: &[String]| {
        let is_above = |own: &&str| {
            key.strip_prefix(own).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        // A change to `[gates]` is a change to `[[gate]]`.
        let keys = keys.iter().map(|own| if own == "gates" { "gate" } else { own });
        keys.filter(is_above).map(str::len).max()
    };
    match (key, closest(&baseline.locked), closest(&baseline.free)) {
        // The runner writes `[snapshot]`, from keys that are checked as the project wrote them.
        _ if table == "snapshot" || CHECKED_APART.contains(&key) => false,
        // Without the table, none of its keys would hold.
        ("models", ..) if baseline.locked.iter().any(|locked| locked.starts_with("models.")) => {
            true
        }
        (_, None, Some(_)) => false,
        (_, locked @ Some(_), free) => locked >= free,
        ("network.allow", ..) => writes("network.allow") || writes("network.presets"),
        _ if ON_THE_HOST.contains(&key) => true,
        _ if !PROJECTS_OWN.contains(&key) && !WORK_TABLES.contains(&table) => true,
        // These tables have members of the user's naming, so a key has no one place.
        _ if ["secret", "service", "role", "harness"].contains(&table) => writes(table),
        _ if table == "gate" => writes("gate") || writes("gates"),
        _ => writes(key),
    }
}
