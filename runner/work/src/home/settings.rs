//! This module carries a harness's settings over. The harness writes the same file in the sandbox, so
//! the user's settings are merged into it.

use std::path::Path;

use anyhow::{Context, Result};
use ringwall_sandbox::WORKSPACE;
use ringwall_sandbox::paths::HOME;
use ringwall_sandbox::secrets::{AgentHome, initial_settings};
use serde_json::{Map, Value, json};

use super::places::SettingsFile;

/// Claude Code's state file is the largest. It grows with each project, to some megabytes.
pub(super) const MAX_BYTES: u64 = 64 << 20;

/// The sandbox's copy knows only one project.
const MAX_COPY_BYTES: u64 = 4 << 20;

/// These variables describe the user's machine or network. The sandbox has its own, from the policy.
const OF_THE_MACHINE: [&str; 12] = [
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "NODE_EXTRA_CA_CERTS",
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "ANTHROPIC_BASE_URL",
    "PATH",
    "HOME",
    "SHELL",
    "TMPDIR",
];

/// Reads TOML, or JSON with or without comments. The error has none of the text, which may be a key.
pub(super) fn parse(path: &str, bytes: &[u8]) -> Result<Value> {
    let text =
        str::from_utf8(bytes).context("it is not UTF-8 text")?.trim_start_matches('\u{feff}');
    let parsed: Option<Map<_, _>> = match path.ends_with(".toml") {
        _ if text.trim().is_empty() => Some(Map::new()),
        true => toml_edit::de::from_str(text).ok(),
        false => jsonc_parser::parse_to_serde_value(text, &Default::default()).ok(),
    };
    parsed.map(Value::Object).context("it does not parse")
}

/// Gives the part of `settings` that a sandbox of the project at `root` is to have.
pub(super) fn for_sandbox(
    mut settings: Value,
    file: &SettingsFile,
    home: &Path,
    root: &Path,
) -> Value {
    if !file.only.is_empty() {
        let own = settings.get("projects").and_then(|projects| projects.get(root.to_str()?));
        let own = own.map(|own| only(own, &file.only)).filter(|own| *own != json!({}));
        settings = only(&settings, &file.only);
        own.into_iter().for_each(|own| settings["projects"] = json!({ WORKSPACE: own }));
    }
    for (table, name) in file.except.iter().filter_map(|pointer| pointer.rsplit_once('/')) {
        settings
            .pointer_mut(table)
            .and_then(Value::as_object_mut)
            .map(|table| table.shift_remove(name));
    }
    drop_machines_variables(&mut settings);
    for (outside, inside) in [(root, WORKSPACE), (home, HOME)] {
        move_paths(&mut settings, &outside.to_string_lossy(), inside);
    }
    settings
}

fn only(settings: &Value, pointers: &[String]) -> Value {
    let kept =
        |pointer: &String| Some((pointer[1..].to_owned(), settings.pointer(pointer)?.clone()));
    Value::Object(pointers.iter().filter_map(kept).collect())
}

fn drop_machines_variables(value: &mut Value) {
    for (name, field) in value.as_object_mut().into_iter().flatten() {
        if let Some(variables) = field.as_object_mut().filter(|_| name == "env") {
            variables.retain(|name, _| !OF_THE_MACHINE.contains(&name.to_uppercase().as_str()));
        }
        drop_machines_variables(field);
    }
}

fn move_paths(value: &mut Value, outside: &str, inside: &str) {
    match value {
        Value::String(text) if text == outside => *text = inside.to_owned(),
        Value::String(text) => *text = text.replace(&format!("{outside}/"), &format!("{inside}/")),
        Value::Array(items) => items.iter_mut().for_each(|item| move_paths(item, outside, inside)),
        Value::Object(fields) => {
            fields.values_mut().for_each(|field| move_paths(field, outside, inside))
        }
        _ => {}
    }
}

/// Merges the user's `settings` into the sandbox's file, which was last given `earlier`.
pub(super) fn install(
    home: &AgentHome,
    path: &str,
    earlier: &Value,
    settings: &Value,
) -> Result<()> {
    let read = || {
        let bytes =
            home.contents(path, MAX_COPY_BYTES).context("it is too large, or no plain file")?;
        parse(path, &bytes)
    };
    let found = home.has(path).then(read).transpose().context("the sandbox's own is left alone")?;
    let initial = || parse(path, initial_settings(path)?.as_bytes()).ok();
    let mut merged = found.clone().or_else(initial).unwrap_or(json!({}));
    merge(&mut merged, earlier, settings);
    // With a layout, what an agent has nested deeply would grow a thousandfold.
    let text = match path.ends_with(".toml") {
        _ if found.as_ref() == Some(&merged) => return Ok(()),
        true => toml_edit::ser::to_string(&merged)?,
        false => serde_json::to_string(&merged)?,
    };
    home.write(path, text.as_bytes())
}

fn merge(own: &mut Value, earlier: &Value, users: &Value) {
    let (Value::Object(fields), Value::Object(users)) = (&mut *own, users) else {
        return *own = users.clone();
    };
    fields.retain(|name, _| users.contains_key(name) || earlier.get(name).is_none());
    for (name, value) in users {
        merge(fields.entry(name).or_insert(Value::Null), &earlier[name], value);
    }
}
