//! This module writes the accepted form of a policy file, which the proxy follows.

use ring::digest::{SHA256, digest};
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, value};

use crate::error::Error;
use crate::policy::Policy;
use crate::reader::{VERSION, parse_toml};

/// Adds a `[snapshot]` table to a project's file, or to an empty policy if it has none.
///
/// The table holds the file's digest and the hosts of its presets as they are today, so that a
/// later Ringwall with other presets allows nothing that the user did not accept.
pub fn snapshot(file: Option<&str>) -> Result<String, Error> {
    let empty = format!("version = {VERSION}\n");
    let text = file.unwrap_or(&empty);
    let policy = Policy::parse(text)?;
    let mut document: DocumentMut = parse_toml(text)?.into_mut();

    let mut hosts = Array::new();
    for rule in &policy.network.allow {
        let Some(preset) = &rule.preset else { continue };
        let mut host = InlineTable::new();
        host.insert("preset", preset.into());
        host.insert("host", rule.entry.to_string().into());
        host.insert("optional", rule.optional.into());
        hosts.push_formatted(toml_edit::Value::from(host).decorated("\n  ", ""));
    }
    let mut table = Table::new();
    table["source"] = value(hex::encode(digest(&SHA256, file.unwrap_or_default().as_bytes())));
    table["preset_hosts"] = value(hosts);
    table["own_accounts"] = value(true);
    document["snapshot"] = Item::Table(table);
    Ok(document.to_string())
}
