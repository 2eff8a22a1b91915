//! `[role.NAME]` and `[harness.NAME]`.

use std::collections::BTreeMap;

use super::reader::{Table, Value, nearest};
use super::secret::{read_command, variable_name};
use crate::{
    Entry, Error, GATES_ROLE, Harness, HarnessKind, HostName, Index, Role, SPECIFIER_ROLE, STEPS,
    Settings,
};

pub(super) const KEYS: &[&str] = &[
    "harness",
    "model",
    "tools",
    "deny_tools",
    "prompt",
    "skill",
    "writes",
    "presets",
    "allow",
    "deny",
    "secrets",
    "services",
    "time",
    "silence",
    "cost",
];

pub(super) const HARNESS_KEYS: &[&str] = &["command", "base", "url", "key"];

/// A name becomes part of file names, variables and container labels.
const MOST_NAME_BYTES: usize = 64;

pub(super) fn read(root: &Table, settings: &Settings) -> Result<BTreeMap<String, Role>, Error> {
    let read_named = |value: Value| {
        let name = plain_name(value, value.key)?;
        if let Some((_, role)) = STEPS.iter().find(|(step, role)| *step == name && *role != name) {
            return Err(value.error(format!("`{name}` is a step"), format!("write [role.{role}]")));
        }
        if matches!(name.as_str(), "baseline" | "land") {
            return Err(value
                .error(format!("`{name}` is a step of the runner's own"), "choose another name"));
        }
        let table = value.table("role.NAME")?;
        check_authority(&name, &table)?;
        Ok((name, read_role(&table, settings)?))
    };
    root.read("role", Value::pairs)?.into_iter().flatten().map(read_named).collect()
}

pub(super) fn read_harnesses(root: &Table) -> Result<BTreeMap<String, Harness>, Error> {
    let read_named = |value: Value| {
        let name = plain_name(value, value.key)?;
        let harness = read_harness(&value.table("harness.NAME")?, HarnessKind::named(&name))?;
        Ok((name, harness))
    };
    root.read("harness", Value::pairs)?.into_iter().flatten().map(read_named).collect()
}

pub(super) fn plain_name(at: Value, name: &str) -> Result<String, Error> {
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.len() <= MOST_NAME_BYTES
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'));
    if !is_plain {
        return Err(at.error(
            format!("{name:?} is not a name"),
            "use up to 64 lower-case letters, digits and hyphens, as in security-reviewer",
        ));
    }
    Ok(name.to_owned())
}

/// Text that becomes one argument of a harness, where a leading dash would make it a flag.
pub(super) fn argument(value: Value) -> Result<String, Error> {
    match value.word()? {
        word if word.starts_with('-') => Err(value.expected("a name, not a flag", "\"name\"")),
        word => Ok(word),
    }
}

/// The name of a built-in harness or of one that this file defines.
pub(super) fn harness_name(value: Value, settings: &Settings) -> Result<String, Error> {
    let name = value.word()?.to_lowercase();
    let own = settings.work.harnesses.keys().map(String::as_str);
    let known = HarnessKind::ALL.iter().map(|&(name, _)| name).chain(own);
    if known.clone().any(|known| known == name) {
        return Ok(name);
    }
    let fix = match nearest(&name, known) {
        Some(near) => format!("write {near:?}"),
        None => format!("use claude, codex, opencode or gemini, or add [harness.{name}]"),
    };
    Err(value.error(format!("there is no harness {name:?}"), fix))
}

pub(super) fn service_name(value: Value, settings: &Settings) -> Result<HostName, Error> {
    let name = value.word()?.parse::<HostName>().ok();
    name.filter(|name| settings.services.iter().any(|service| service.name == *name)).ok_or_else(
        || value.error("no [[service]] has this name", "use the `name` of one, or remove it"),
    )
}

pub(super) fn dollars(value: Value) -> Result<f64, Error> {
    let amount = value.plain().and_then(|plain| match plain {
        toml_edit::Value::Integer(amount) => Some(*amount.value() as f64),
        toml_edit::Value::String(text) => text.value().trim().trim_start_matches('$').parse().ok(),
        other => other.as_float(),
    });
    amount
        .filter(|amount| amount.is_finite() && *amount > 0.0)
        .ok_or_else(|| value.expected("an amount of US dollars above 0", "2.50"))
}

/// Refuses keys that would give a built-in role what the pipeline relies on it not having.
fn check_authority(name: &str, table: &Table) -> Result<(), Error> {
    if let (GATES_ROLE, Some(secrets)) = (name, table.get("secrets")) {
        return Err(secrets.error("gates run with no secrets", "remove `secrets`"));
    }
    let is_built_in = name == SPECIFIER_ROLE || STEPS.iter().any(|&(_, role)| role == name);
    match table.get("writes") {
        Some(writes) if is_built_in && name != "implementer" => Err(writes.error(
            format!("what `{name}` may write is fixed"),
            "remove `writes`; the tester's paths are `tests` under [pipeline]",
        )),
        _ => Ok(()),
    }
}

fn read_role(table: &Table, settings: &Settings) -> Result<Role, Error> {
    let mut allow = table.read("allow", |_| {
        let allowed = Index::new(settings.rules());
        table.each("allow", |value| read_entry(value, &allowed))
    })?;
    if table.get("presets").is_some() {
        let hosts = table.each("presets", |value| read_preset(value, settings))?;
        allow.get_or_insert_default().extend(hosts.into_iter().flatten());
    }
    let read_secret = |value: Value| match value.word()? {
        name if settings.secrets.contains_key(&name) => Ok(name),
        _ => Err(wider(value, "this secret", "add a [secret.NAME] table for it")),
    };
    if let (Some(_), Some(skill)) = (table.get("prompt"), table.get("skill")) {
        return Err(skill.error("a role has one text", "keep `prompt` or `skill`"));
    }
    Ok(Role {
        harness: table.read("harness", |value| harness_name(value, settings))?,
        model: table.read("model", argument)?,
        tools: table.read("tools", |_| table.each("tools", argument))?,
        deny_tools: table.each("deny_tools", argument)?,
        prompt: table.read("prompt", Value::word)?.map(|path| path.trim_start_matches("./").into()),
        skill: table.read("skill", |value| plain_name(value, &value.word()?))?,
        writes: table.read("writes", |_| table.each("writes", Value::parse))?,
        allow,
        deny: table.each("deny", Value::parse)?,
        secrets: table.read("secrets", |_| table.each("secrets", read_secret))?,
        services: table
            .read("services", |_| table.each("services", |value| service_name(value, settings)))?,
        time: table.read("time", Value::duration)?,
        silence: table.read("silence", Value::duration)?,
        cost: table.read("cost", dollars)?,
    })
}

fn read_entry(value: Value, allowed: &Index) -> Result<Entry, Error> {
    let entry: Entry = value.parse()?;
    if allowed.covering(&entry.pattern).allowance(entry.port, entry.protocol).is_some() {
        return Ok(entry);
    }
    Err(wider(value, &format!("\"{entry}\""), "add it to `allow` under [network] too"))
}

fn read_preset(value: Value, settings: &Settings) -> Result<Vec<Entry>, Error> {
    let name = value.word()?.to_lowercase();
    if !settings.network.presets.contains(&name) {
        let what = format!("the preset {name:?}");
        return Err(wider(value, &what, "add it to `presets` under [network] too"));
    }
    let rules = settings.network.allow.iter().filter(|rule| rule.preset.as_ref() == Some(&name));
    Ok(rules.map(|rule| rule.entry.clone()).collect())
}

fn wider(value: Value, what: &str, fix: &str) -> Error {
    value.error(format!("a role can only narrow, and the project does not have {what}"), fix)
}

fn read_harness(table: &Table, named: Option<HarnessKind>) -> Result<Harness, Error> {
    let harness = Harness {
        base: table.read("base", |value| value.choice(&HarnessKind::ALL))?.or(named),
        command: table.read("command", read_command)?.unwrap_or_default(),
        url: table.read("url", read_url)?,
        key: table.read("key", |value| variable_name(value, value.text()?))?,
    };
    let stray = table.get("url").or(table.get("key"));
    match (harness.base, stray) {
        (None, Some(stray)) => Err(stray.error(
            format!("`{}` needs a harness that knows how to use it", stray.key),
            "add base = \"opencode\", or set the command's variables in `env` under [sandbox]",
        )),
        (None, None) => table.require("command", "[\"my-agent\", \"--yes\"]").map(|_| harness),
        (Some(_), Some(key)) if harness.url.is_none() => {
            Err(key.error("`key` has no provider to go to", "add url = \"https://example.com/v1\""))
        }
        (Some(_), _) => Ok(harness),
    }
}

fn read_url(value: Value) -> Result<String, Error> {
    let url = value.word()?;
    let rest = url.strip_prefix("https://").or(url.strip_prefix("http://"));
    if rest.is_none_or(|rest| rest.is_empty() || rest.contains(['@', ' ', '"', '\\', '{'])) {
        return Err(value.expected("a URL with no login", "\"https://openrouter.ai/api/v1\""));
    }
    Ok(url.trim_end_matches('/').to_owned())
}
