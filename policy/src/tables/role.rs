//! This module defines `[role.NAME]`.

use std::time::Duration;

use ringwall_rules::{Entry, HostName, Pattern};

use super::harness::HARNESS_NAME;
use crate::error::Error;
use crate::keys::forms::{ARGUMENT, DOLLARS, DURATION, HOSTS, PATHS, SERVICE_NAME, plain_name};
use crate::keys::shapes::{defined, text};
use crate::keys::{Declared, Keys, List, Plain, Referring, table};
use crate::paths::PathPattern;
use crate::presets;
use crate::reader::Value;
use crate::steps::{GATES_ROLE, SPECIFIER_ROLE, STEPS};

table! {
    /// These are the settings of one role. They can only narrow the project's policy.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Role;
    RoleKeys for "role.NAME", about: "One role.";

    check check_authority;
    /// The role reaches nothing outside these entries, which come from `allow` and `presets`.
    field allow: Option<Vec<Entry>> = read_allow;
    check check_one_text;
    key harness: Option<String> {
        about: "claude, codex, opencode, gemini, or a [harness.NAME].",
        form: HARNESS_NAME,
        examples: ["codex"],
    }
    key model: Option<String> {
        about: "The model, by the harness's name for it.",
        form: ARGUMENT,
        examples: ["gpt-5.5"],
    }
    key tools: Option<Vec<String>> {
        about: "The only tools that the harness offers.",
        form: List(ARGUMENT),
        examples: [["Read", "Bash"]],
    }
    key deny_tools: Vec<String> {
        about: "Tools that the harness does not offer.",
        form: List(ARGUMENT),
        examples: [["WebSearch"]],
    }
    key prompt: Option<String> {
        about: "The role's Markdown file, in place of .ringwall/roles/NAME.md.",
        form: Plain(text, read_prompt),
        examples: ["prompts/docs.md"],
    }
    key skill: Option<String> {
        about: "The installed skill whose text is the role's, in place of a file.",
        form: Plain(text, |value| plain_name(value, &value.line()?)),
        examples: ["code-review"],
    }
    key writes: Option<Vec<PathPattern>> {
        about: "The only paths that its commits may change.",
        form: List(PATHS),
        examples: [["docs/**"]],
    }
    part presets: Option<Vec<Vec<Entry>>> {
        about: "The project's presets that it keeps.",
        form: List(Referring(|| defined("preset"), read_preset)),
        examples: [["claude"]],
    }
    part allow: Option<Vec<Entry>> {
        about: "The project's hosts that it keeps.",
        form: List(Referring(|| defined("entry"), read_entry)),
        examples: [["docs.example.com"]],
    }
    key deny: Vec<Pattern> {
        about: "Hosts that it may not reach.",
        form: List(HOSTS),
        examples: [["docs.example.com"]],
    }
    key secrets: Option<Vec<String>> {
        about: "The project's secrets that it keeps.",
        form: List(Referring(|| defined("variable"), read_secret)),
        examples: [["API_KEY"]],
    }
    key services: Option<Vec<HostName>> {
        about: "The project's services that it keeps.",
        form: List(SERVICE_NAME),
        examples: [["models"]],
    }
    key time: Option<Duration> {
        about: "The time limit of each of its steps.",
        form: DURATION,
        examples: ["30m"],
    }
    key silence: Option<Duration> {
        about: "How long its harness may print nothing.",
        form: DURATION,
        examples: ["10m"],
    }
    key cost: Option<f64> {
        about: "The cost limit of each of its steps, in US dollars.",
        form: DOLLARS,
        examples: [2.5],
    }
}

pub(super) const NAMED_ROLE: Referring<(String, Role)> = Referring(RoleKeys::shape, read_named);

fn read_named(value: Value, declared: &Declared) -> Result<(String, Role), Error> {
    let name = plain_name(value, value.key)?;
    if let Some((_, role)) = STEPS.iter().find(|(step, role)| *step == name && *role != name) {
        return Err(value.error(format!("`{name}` is a step"), format!("write [role.{role}]")));
    }
    if matches!(name.as_str(), "baseline" | "land") {
        return Err(
            value.error(format!("`{name}` is a step of the runner's own"), "choose another name")
        );
    }
    Ok((name, Role::read(value, declared)?))
}

/// Refuses keys that would give a built-in role what the pipeline relies on it not having.
fn check_authority(keys: RoleKeys) -> Result<(), Error> {
    let name = keys.table.key();
    if let (GATES_ROLE, Some(secrets)) = (name, keys.secrets().written()) {
        return Err(secrets.error("gates run with no secrets", "remove `secrets`"));
    }
    let is_built_in = name == SPECIFIER_ROLE || STEPS.iter().any(|&(_, role)| role == name);
    match keys.writes().written() {
        Some(writes) if is_built_in && name != "implementer" => Err(writes.error(
            format!("what `{name}` may write is fixed"),
            "remove `writes`; the tester's paths are `tests` under [pipeline]",
        )),
        _ => Ok(()),
    }
}

fn check_one_text(keys: RoleKeys) -> Result<(), Error> {
    match (keys.prompt().written(), keys.skill().written()) {
        (Some(_), Some(skill)) => {
            Err(skill.error("a role has one text", "keep `prompt` or `skill`"))
        }
        _ => Ok(()),
    }
}

fn read_prompt(value: Value) -> Result<String, Error> {
    Ok(value.line()?.trim_start_matches("./").to_owned())
}

fn read_allow(keys: RoleKeys) -> Result<Option<Vec<Entry>>, Error> {
    let mut allow = keys.allow().read()?;
    if let Some(presets) = keys.presets().read()? {
        allow.get_or_insert_default().extend(presets.into_iter().flatten());
    }
    Ok(allow)
}

fn read_entry(value: Value, declared: &Declared) -> Result<Entry, Error> {
    let entry: Entry = value.parse()?;
    let covering = declared.index.covering(&entry.pattern);
    // Release 0.1.0 had the login hosts in its presets, so a role may still name one.
    let mut login_hosts = declared.presets.iter().flat_map(|name| presets::login_hosts(name));
    if covering.allowance(entry.port, entry.protocol).is_some()
        || login_hosts.any(|host| *host == entry)
    {
        return Ok(entry);
    }
    Err(beyond_project(value, &format!("\"{entry}\""), "add it to `allow` under [network] too"))
}

/// Reads a preset's name, and returns the entries that the project has from it.
fn read_preset(value: Value, declared: &Declared) -> Result<Vec<Entry>, Error> {
    let name = value.line()?.to_lowercase();
    if !declared.presets.contains(&name) {
        let what = format!("the preset {name:?}");
        return Err(beyond_project(value, &what, "add it to `presets` under [network] too"));
    }
    let rules =
        declared.index.rules().allow.iter().filter(|rule| rule.preset.as_ref() == Some(&name));
    Ok(rules.map(|rule| rule.entry.clone()).collect())
}

fn read_secret(value: Value, declared: &Declared) -> Result<String, Error> {
    match value.line()? {
        name if declared.secrets.contains(&name) => Ok(name),
        _ => Err(beyond_project(value, "this secret", "add a [secret.NAME] table for it")),
    }
}

fn beyond_project(value: Value, what: &str, fix: &str) -> Error {
    value.error(format!("a role can only narrow, and the project does not have {what}"), fix)
}
