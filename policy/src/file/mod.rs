//! Reads `ringwall.toml`. Every key is known and every value is checked, or the file is refused.

mod defaults;
mod forge;
mod network;
mod pipeline;
mod reader;
mod role;
mod sandbox;
mod secret;
mod service;
mod setup;
mod snapshot;

use toml_edit::Document;

pub(crate) use self::defaults::read as read_defaults;
use self::reader::{Value, line_at};
use crate::{Error, Invalid, Policy, Settings};

/// The version of the file's format.
pub const VERSION: i64 = 1;

/// Room for some hundred thousand rules.
pub const MAX_FILE_BYTES: usize = 8 << 20;

/// Every table, by its path, with its keys.
pub const KEYS: &[(&str, &[&str])] = &[
    (
        "",
        &[
            "version", "network", "service", "secret", "sandbox", "proof", "role", "harness",
            "gate", "pipeline", "forge", "snapshot",
        ],
    ),
    ("network", network::KEYS),
    ("network.rule", network::RULE_KEYS),
    ("service", service::KEYS),
    ("secret.NAME", secret::KEYS),
    ("sandbox", sandbox::KEYS),
    ("proof", sandbox::PROOF_KEYS),
    ("role.NAME", role::KEYS),
    ("harness.NAME", role::HARNESS_KEYS),
    ("gate", pipeline::GATE_KEYS),
    ("pipeline", pipeline::KEYS),
    ("forge", forge::KEYS),
    ("snapshot", snapshot::KEYS),
    ("snapshot.preset_hosts", snapshot::HOST_KEYS),
];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Author {
    Project,
    Runner,
}

impl Policy {
    /// Reads a project's file.
    pub fn parse(text: &str) -> Result<Self, Error> {
        read(text, Author::Project)
    }

    /// Reads a project's file or an accepted snapshot, which may also have a `[snapshot]` table.
    pub fn parse_snapshot(text: &str) -> Result<Self, Error> {
        read(text, Author::Runner)
    }
}

fn read(text: &str, author: Author) -> Result<Policy, Error> {
    let document = document(text)?;
    // A newer file is told by its version, not by the first key that this one does not know.
    check_version(&document)?;
    let root = Value::root(&document);
    if let Some(value) = root.pairs()?.into_iter().find(|value| value.key == defaults::HISTORY) {
        return Err(value.error(
            "[history] is a user's setting, since one log serves all of their projects",
            "move it to ~/.config/ringwall/config.toml",
        ));
    }
    let root = root.table("")?;

    let mut settings = Settings::default();
    let accepted = match root.get("snapshot") {
        Some(value) if author == Author::Project => {
            return Err(value.error(
                "[snapshot] is written by Ringwall when a policy is accepted",
                "remove it",
            ));
        }
        Some(value) => snapshot::read(&value.table("snapshot")?, &mut settings.snapshot)?,
        None => None,
    };
    let network = root.table("network", "network")?;
    if let Some(table) = &network {
        settings.network = network::read(table, accepted)?;
    }
    settings.services = service::read(&root)?;
    settings.secrets = secret::read(&root, &settings.network)?;
    if let Some(table) = root.table("sandbox", "sandbox")? {
        settings.sandbox = sandbox::read(&table, &settings.secrets)?;
        setup::read(&table, &mut settings)?;
    }
    if let Some(table) = root.table("proof", "proof")? {
        settings.proof = sandbox::read_proof(&table)?;
    }
    pipeline::read(&root, &mut settings)?;
    if let Some(table) = root.table("forge", "forge")? {
        settings.forge = forge::read(&table)?;
    }

    let policy = Policy::new(settings);
    if let Some(table) = &network {
        network::check_raw_rules(table, &policy)?;
    }
    if policy.snapshot.setup {
        return Ok(policy.for_setup());
    }
    let Some(role) = policy.snapshot.role.clone() else { return Ok(policy) };
    Ok(policy.for_role(&role))
}

pub(crate) fn document(text: &str) -> Result<Document<&str>, Error> {
    if text.len() > MAX_FILE_BYTES {
        let cause = format!("the file is larger than {} MiB", MAX_FILE_BYTES >> 20);
        return Err(Error {
            line: 1,
            invalid: Invalid::new(cause, "use wildcards in place of long lists"),
        });
    }
    Document::parse(text).map_err(|error| {
        let line = line_at(text, error.span().map_or(0, |span| span.start));
        let written = text.lines().nth(line - 1).unwrap_or_default();
        let fix = if written.contains(['“', '”', '‘', '’']) {
            "use straight quotes (\"), not curly ones"
        } else if written.trim_end().contains('\r') {
            "save the file with LF or CRLF line ends"
        } else if written.trim_start().starts_with("```") {
            "remove the ``` lines that came with the copied text"
        } else if written.contains('\u{a0}') {
            "use plain spaces, not no-break spaces"
        } else if written.contains('\\') {
            "put a path with backslashes in 'single quotes'"
        } else {
            "write key = \"text\" or key = [\"one\", \"two\"], each key once"
        };
        Error {
            line,
            invalid: Invalid::new(format!("this is not TOML: {}", error.message().trim()), fix),
        }
    })
}

pub(crate) fn check_version(document: &Document<&str>) -> Result<(), Error> {
    let fix = format!("start the file with version = {VERSION}");
    let Some(item) = document.get("version") else {
        return Err(Error { line: 1, invalid: Invalid::new("`version` is missing", fix) });
    };
    let invalid = match item.as_integer() {
        Some(VERSION) => return Ok(()),
        Some(newer) if newer > VERSION => Invalid::new(
            format!("version {newer} is newer than this Ringwall reads"),
            format!("upgrade Ringwall, or write version = {VERSION}"),
        ),
        _ => Invalid::new(format!("`version` is not the number {VERSION}"), fix),
    };
    Err(Error { line: line_at(document.raw(), item.span().map_or(0, |span| span.start)), invalid })
}
