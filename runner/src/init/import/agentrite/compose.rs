//! This module imports AgentRite's `compose.project.yml`.

use anyhow::{Result, ensure};
use ringwall_base::yaml::{self, Yaml};
use ringwall_policy::Entry;
use toml_edit::Value;

use super::HARNESSES;
use crate::init::import::Imported;
use crate::init::import::compose_values::{scalar, variables, with_default};

pub(super) fn read(imported: &mut Imported, text: &str) -> Result<()> {
    let document = yaml::load(text)?;
    ensure!(matches!(document.get("services"), Yaml::Mapping(_)), "it has no `services`");
    for (name, service) in document.get("services").entries() {
        if &**name != "sandbox" {
            imported.leave(format!("the service {name:?}"), "add a [[service]] for it");
            continue;
        }
        for (key, setting) in service.entries() {
            read_key(imported, key, setting);
        }
    }
    Ok(())
}

fn read_key(imported: &mut Imported, key: &str, setting: &Yaml) {
    match key {
        // This is only the name that AgentRite gave to the image that it built.
        "image" => {}
        "mem_limit" => read_limit(imported, "memory", setting),
        "cpus" => read_limit(imported, "cpus", setting),
        "pids_limit" => read_limit(imported, "pids", setting),
        "environment" => {
            for (name, text) in variables(setting) {
                match name.as_str() {
                    "ALLOWLIST" => read_hosts(imported, &text),
                    _ => imported.leave(
                        format!("the variable {name}"),
                        "put it in `env` under [sandbox], or make it a [secret.NAME]",
                    ),
                }
            }
        }
        "build" => {
            if *setting.get("dockerfile") != Yaml::Null {
                imported.leave("the Dockerfile", "name one with `dockerfile` under [sandbox]");
            }
            for (name, version) in variables(setting.get("args")) {
                read_argument(imported, &name, with_default(&version));
            }
        }
        "volumes" => imported.leave("`volumes`", "add folders with `ringwall run --mount PATH`"),
        "ports" => imported.leave("`ports`", "list them in `publish` under [sandbox]"),
        _ => imported.leave(format!("`{key}` of the sandbox"), "Ringwall has no such setting"),
    }
}

fn read_hosts(imported: &mut Imported, list: &str) {
    let lines = list.lines().map(|line| line.split('#').next().unwrap_or_default());
    for host in lines.flat_map(|line| line.split([' ', '\t', ','])).filter(|host| !host.is_empty())
    {
        match host.parse::<Entry>() {
            Ok(entry) => imported.allow.push(entry.to_string()),
            Err(invalid) => imported.leave(format!("the host {host}"), invalid.cause),
        }
    }
}

fn read_limit(imported: &mut Imported, key: &'static str, setting: &Yaml) {
    let text = scalar(setting).unwrap_or_default();
    let limit = with_default(&text);
    // Compose reads `8gb` as it reads `8g`, in binary units.
    let limit = limit.parse().unwrap_or_else(|_| Value::from(limit.trim_end_matches(['b', 'B'])));
    imported.set(format!("the limit {text}"), key, limit);
}

fn read_argument(imported: &mut Imported, name: &str, version: &str) {
    let lower = name.to_lowercase();
    let what = format!("the build argument {name}");
    let is_version_of = |tool: &&str| lower.starts_with(tool) && lower.ends_with("version");
    if let Some(harness) = HARNESSES.into_iter().find(is_version_of) {
        let line = format!("sandbox.harnesses.{harness} = {}", Value::from(version));
        let pin = imported.accepts(what, &line).then(|| version.to_owned());
        imported.harnesses.insert(harness.to_owned(), pin);
    } else if is_version_of(&"playwright") {
        imported.sandbox.push(("browser", true.into()));
        imported.leave(what, "`browser = true` gives Debian's Chromium, not Playwright's build");
    } else {
        imported.leave(what, "Ringwall's image has no such argument");
    }
}
