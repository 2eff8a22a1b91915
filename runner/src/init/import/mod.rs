//! This module imports a project's AgentRite settings for `ringwall init`.

mod compose;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use ringwall_base::error::Failure;
use ringwall_base::state::read_if_present;
use ringwall_policy::Policy;
use serde_json::Value as Json;
use toml_edit::{Array, ArrayOfTables, DocumentMut, InlineTable, Item, Table, Value, value};

const SETTINGS_FILE: &str = "agentrite.json";
const COMPOSE_FILE: &str = "sandbox/compose.project.yml";

const HARNESSES: [&str; 4] = ["claude", "codex", "opencode", "gemini"];

/// An AgentRite project's harness settings expect the machine's model server at this name and port.
const MODEL_SERVER: (&str, i64) = ("host.docker.internal", 11434);

/// These are the settings that were found. Each value has passed the policy's own checks.
#[derive(Debug, Default)]
pub struct Imported {
    /// These files were read. Their paths start at the project's top folder.
    pub files: Vec<&'static str>,
    pub allow: Vec<String>,
    /// Each harness maps to its pinned version, if it has one.
    pub harnesses: BTreeMap<String, Option<String>>,
    /// These keys and values go under `[sandbox]`.
    sandbox: Vec<(&'static str, Value)>,
    /// Each pair is the name and the prompt file of a role that the project wrote itself.
    roles: Vec<(String, String)>,
    model_server: bool,
    /// Each line names a setting that was not carried over, and says what to do about it.
    pub left_behind: Vec<String>,
}

/// Reads the AgentRite settings of the project at `root`, if it has any.
pub fn agentrite(root: &Path) -> Result<Option<Imported>> {
    type ReadSettings = fn(&mut Imported, &str) -> Result<()>;
    let readers: [(_, ReadSettings); 2] =
        [(SETTINGS_FILE, read_settings), (COMPOSE_FILE, compose::read)];
    let mut imported = Imported::default();
    for (file, read) in readers {
        let unusable =
            || Failure::usage(format!("cannot import {file}")).hint("mend it, or move it");
        if let Some(text) = read_if_present(&root.join(file)).with_context(unusable)? {
            read(&mut imported, text.trim_start_matches('\u{feff}')).with_context(unusable)?;
            imported.files.push(file);
        }
    }
    if imported.files.is_empty() {
        return Ok(None);
    }
    // AgentRite lets every sandbox reach Claude Code's hosts, so a project need not name it.
    if imported.harnesses.is_empty() {
        imported.harnesses.insert("claude".to_owned(), None);
    }
    imported
        .leave("the hosts that AgentRite itself allows", "`ringwall learn` finds those you use");
    Ok(Some(imported))
}

fn read_settings(imported: &mut Imported, text: &str) -> Result<()> {
    let settings: serde_json::Map<String, Json> = serde_json::from_str(text)?;
    for (key, setting) in &settings {
        match (key.as_str(), setting) {
            ("$schema", _) | ("sandbox", Json::Bool(true)) | (_, Json::Null) => {}
            ("modelServer", Json::Bool(wanted)) => imported.model_server = *wanted,
            ("defaultBranch", Json::String(name)) if matches!(&**name, "main" | "master") => {}
            ("defaultBranch", Json::String(name)) => imported.leave(
                format!("the default branch {name:?}"),
                "name it with `git config ringwall.defaultBranch NAME`",
            ),
            ("harnesses", Json::Array(names)) => {
                names.iter().for_each(|name| imported.harness(name))
            }
            ("roles", Json::Object(roles)) => roles.iter().for_each(|role| imported.role(role)),
            _ => imported
                .leave(format!("`{key}` in {SETTINGS_FILE}"), "Ringwall has no such setting"),
        }
    }
    Ok(())
}

impl Imported {
    /// Adds the settings to a policy, and keeps what the policy already has.
    pub fn apply(&self, policy: &mut DocumentMut) {
        let network = table(policy.as_table_mut(), "network");
        extend(&mut network["presets"], self.harnesses.keys());
        extend(&mut network["allow"], &self.allow);
        for (key, setting) in &self.sandbox {
            table(policy.as_table_mut(), "sandbox")[key] = value(setting);
        }
        if self.harnesses.values().any(Option::is_some) {
            let pins = self
                .harnesses
                .iter()
                .map(|(name, version)| (name, version.as_deref().unwrap_or("host")));
            table(policy.as_table_mut(), "sandbox")["harnesses"] =
                value(InlineTable::from_iter(pins));
        }
        if self.model_server {
            let (name, port) = MODEL_SERVER;
            let mut service = Table::new();
            service["name"] = value(name);
            service["port"] = value(port);
            service["to"] = value(format!("host:{port}"));
            let services = policy["service"].or_insert(ArrayOfTables::new().into());
            services.as_array_of_tables_mut().into_iter().for_each(|all| all.push(service.clone()));
        }
        for (name, path) in &self.roles {
            let roles = table(policy.as_table_mut(), "role");
            roles.as_table_mut().into_iter().for_each(|roles| roles.set_implicit(true));
            roles[name].or_insert(toml_edit::table())["prompt"] = value(path);
        }
    }

    fn harness(&mut self, name: &Json) {
        match HARNESSES.into_iter().find(|known| name == known) {
            Some(known) => drop(self.harnesses.entry(known.to_owned()).or_default()),
            None => self.leave(format!("the harness {name}"), "describe it under [harness.NAME]"),
        }
    }

    fn role(&mut self, (name, path): (&String, &Json)) {
        let what = format!("the role {name:?}");
        let Some(path) = path.as_str().filter(|path| !path.contains("node_modules/")) else {
            return self.leave(what, "its text is AgentRite's, and Ringwall has roles of its own");
        };
        let key = Value::from(name);
        let file = Value::from(path);
        if self.accepts(what, &format!("role.{key}.prompt = {file}")) {
            self.roles.push((name.clone(), path.to_owned()));
        }
    }

    /// Returns whether a policy may have `line`. If not, `what` is listed as left behind, with the
    /// reason that the policy's parser gave.
    fn accepts(&mut self, what: impl Into<String>, line: &str) -> bool {
        let refusal =
            Policy::parse(&format!("version = 1\n{line}")).err().map(|error| error.invalid);
        refusal
            .map(|refusal| self.leave(what, format!("{}; {}", refusal.cause, refusal.fix)))
            .is_none()
    }

    fn leave(&mut self, what: impl Into<String>, why: impl AsRef<str>) {
        self.left_behind.push(format!("{}: {}", what.into(), why.as_ref()));
    }
}

fn table<'a>(policy: &'a mut Table, name: &str) -> &'a mut Item {
    policy.entry(name).or_insert(toml_edit::table())
}

fn extend<'a>(list: &mut Item, members: impl IntoIterator<Item = &'a String>) {
    let Some(list) = list.or_insert(value(Array::new())).as_array_mut() else { return };
    for member in members {
        if !list.iter().any(|old| old.as_str() == Some(member)) {
            list.push(member);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SETTINGS: &str = r#"{ "defaultBranch": "trunk", "harnesses": ["claude", "aider"],
        "modelServer": true, "bell": true,
        "roles": { "planner": "node_modules/kit/planner.md", "auditor": "roles/auditor.md" } }"#;

    const COMPOSE: &str = "name: ${NAME:-shop}\nservices:\n  sandbox:\n    image: shop\n    \
        mem_limit: ${MEMORY:-6g}\n    cpus: \"${CPUS-1.5}\"\n    volumes: [data:/data]\n    \
        build:\n      args:\n        CLAUDE_CODE_VERSION: 2.1.7\n        \
        PLAYWRIGHT_VERSION: 1.50.0\n    environment:\n      TZ: UTC\n      ALLOWLIST: |\n        \
        # Docs\n        Docs.a.test  # why\n\n        10.0.0.0/8\n        b.test\n";

    fn import(save: impl Fn(&str) -> String) -> Result<(Policy, Vec<String>)> {
        let root = tempfile::tempdir()?;
        assert!(agentrite(root.path())?.is_none());
        std::fs::create_dir(root.path().join("sandbox"))?;
        std::fs::write(root.path().join(SETTINGS_FILE), save(SETTINGS))?;
        std::fs::write(root.path().join(COMPOSE_FILE), save(COMPOSE))?;
        let imported = agentrite(root.path())?.unwrap();
        let mut policy = "version = 1\n[network]\nallow = ['b.test']\n".parse()?;
        imported.apply(&mut policy);
        Ok((Policy::parse(&policy.to_string())?, imported.left_behind))
    }

    #[test]
    fn settings_become_a_policy_however_they_were_saved_and_the_rest_is_listed() {
        let savings: [fn(&str) -> String; 2] =
            [str::to_owned, |text| format!("\u{feff}{}", text.replace('\n', "\r\n"))];
        for save in savings {
            let (policy, left_behind) = import(save).unwrap();
            let own = policy.network.allow.iter().filter(|rule| rule.preset.is_none());
            let own: Vec<_> = own.map(|rule| rule.entry.to_string()).collect();
            assert_eq!(own, ["b.test", "docs.a.test"]);
            assert_eq!(policy.network.presets, ["claude"]);
            let sandbox = &policy.sandbox;
            assert_eq!((sandbox.memory, sandbox.cpus, sandbox.browser), (6 << 30, 1.5, true));
            assert_eq!(sandbox.harnesses.as_ref().unwrap()["claude"].as_deref(), Some("2.1.7"));
            assert_eq!(policy.services[0].port, 11434);
            assert_eq!(policy.work.roles["auditor"].prompt.as_deref(), Some("roles/auditor.md"));
            for left in ["trunk", "aider", "bell", "planner", "volumes", "TZ", "10.0.0.0/8"] {
                assert!(left_behind.iter().any(|line| line.contains(left)), "{left}");
            }
        }
    }

    #[test]
    fn a_file_that_does_not_parse_is_named_with_its_line() {
        let error = import(|text| text.replace("[data:/data]", "[data")).unwrap_err();
        let error = format!("{error:#}");
        assert!(error.contains(COMPOSE_FILE) && error.contains("line"), "{error}");
    }
}
