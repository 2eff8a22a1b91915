//! This module imports a project's AgentRite settings.

mod compose;

use std::path::Path;

use anyhow::{Context, Result};
use ringwall_base::error::Failure;
use ringwall_base::state::read_if_present;
use serde_json::Value as Json;
use toml_edit::Value;

use super::Imported;

const SETTINGS_FILE: &str = "agentrite.json";
const COMPOSE_FILE: &str = "sandbox/compose.project.yml";

const HARNESSES: [&str; 4] = ["claude", "codex", "opencode", "gemini"];

/// An AgentRite project's harness settings expect the machine's model server at this name and port.
const MODEL_SERVER: (&str, u16) = ("host.docker.internal", 11434);

/// Reads the AgentRite settings of the project at `root`, if it has any.
pub fn read(root: &Path) -> Result<Option<Imported>> {
    type ReadSettings = fn(&mut Imported, &str) -> Result<()>;
    let readers: [(_, ReadSettings); 2] =
        [(SETTINGS_FILE, read_settings), (COMPOSE_FILE, compose::read)];
    let mut imported = Imported::default();
    for (file, read) in readers {
        let unusable =
            || Failure::usage(format!("cannot import {file}")).hint("mend it, or move it");
        if let Some(text) = read_if_present(&root.join(file)).with_context(unusable)? {
            read(&mut imported, text.trim_start_matches('\u{feff}')).with_context(unusable)?;
            imported.files.push(file.to_owned());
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
            ("modelServer", Json::Bool(false)) => {}
            ("modelServer", Json::Bool(true)) => {
                let (name, port) = MODEL_SERVER;
                imported.add_service(name, port, ("to", &format!("host:{port}")));
            }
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
}

#[cfg(test)]
mod tests {
    use ringwall_policy::Policy;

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
        assert!(read(root.path())?.is_none());
        std::fs::create_dir(root.path().join("sandbox"))?;
        std::fs::write(root.path().join(SETTINGS_FILE), save(SETTINGS))?;
        std::fs::write(root.path().join(COMPOSE_FILE), save(COMPOSE))?;
        let imported = read(root.path())?.unwrap();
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
