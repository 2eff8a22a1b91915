//! This module builds each harness's command line, variables and settings.
//!
//! Every harness runs with its permission prompts and its own sandbox turned off, since the wall is
//! what confines it.

use std::collections::BTreeMap;

use ringwall_policy::HarnessKind;
use serde_json::{Map, Value, json};

use super::Agent;

const GEMINI_SETTINGS: &str = ".gemini/settings.json";
const GEMINI_POLICY: &str = ".gemini/policies/ringwall.toml";

/// This is sent to a provider that wants no key, since the harnesses insist on having one. A model's
/// host takes a placeholder for no stranger's key.
const NO_KEY: &str = "ringwall-placeholder-NONE";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Launch {
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// These files are written into the harness's home. Each is given by its path there and its
    /// text.
    pub home_files: Vec<(&'static str, String)>,
}

impl Agent {
    /// Returns the launch of a harness that takes its prompt on stdin and ends by itself. `budget`
    /// is in US dollars.
    pub fn unattended(&self, budget: Option<f64>) -> Launch {
        let mut launch = self.program();
        match self.kind() {
            Some(HarnessKind::Claude) => {
                launch.args(["-p", "--output-format", "stream-json", "--verbose"]);
                launch.option("--max-budget-usd", budget.map(|dollars| format!("{dollars:.4}")));
            }
            Some(HarnessKind::Codex) => launch.args(["exec", "--json", "--skip-git-repo-check"]),
            // Without a title, OpenCode pays a model to make one up.
            Some(HarnessKind::OpenCode) => {
                launch.args(["run", "--format", "json", "--auto", "--title", "ringwall"]);
            }
            Some(HarnessKind::Gemini) => launch.args(["-o", "stream-json"]),
            None => {}
        }
        self.configure(&mut launch);
        if self.kind() == Some(HarnessKind::Codex) {
            launch.args(["-"]);
        }
        launch
    }

    /// Returns the launch of a conversation at a terminal that starts with `prompt`, or `None` if
    /// the harness is a plain command.
    pub fn conversation(&self, prompt: &str) -> Option<Launch> {
        let mut launch = self.program();
        self.configure(&mut launch);
        launch.args(match self.kind()? {
            HarnessKind::Claude | HarnessKind::Codex => ["--", prompt],
            HarnessKind::OpenCode => ["--prompt", prompt],
            HarnessKind::Gemini => ["--prompt-interactive", prompt],
        });
        Some(launch)
    }

    /// Returns the launch that resumes an earlier conversation at a terminal, or `None` if the
    /// harness is a plain command.
    pub fn reopening(&self, session: &str) -> Option<Launch> {
        let mut launch = self.program();
        launch.args(match self.kind()? {
            HarnessKind::Claude | HarnessKind::Gemini => ["--resume", session],
            HarnessKind::Codex => ["resume", session],
            HarnessKind::OpenCode => ["--session", session],
        });
        self.configure(&mut launch);
        Some(launch)
    }

    fn program(&self) -> Launch {
        let mut launch = Launch { command: self.harness.command.clone(), ..Launch::default() };
        launch.args(self.installs().map(HarnessKind::name));
        launch
    }

    fn configure(&self, launch: &mut Launch) {
        match self.kind() {
            Some(HarnessKind::Claude) => self.claude(launch),
            Some(HarnessKind::Codex) => self.codex(launch),
            Some(HarnessKind::OpenCode) => self.opencode(launch),
            Some(HarnessKind::Gemini) => self.gemini(launch),
            None => {
                launch.set("RINGWALL_MODEL", self.model.clone());
                launch.set("RINGWALL_TOOLS", self.tools.as_ref().map(|tools| tools.join(",")));
                launch.set("RINGWALL_DENY_TOOLS", self.denied());
            }
        }
    }

    fn claude(&self, launch: &mut Launch) {
        launch.option("--tools", self.tools.as_ref().map(|tools| tools.join(",")));
        launch.option("--disallowedTools", self.denied());
        launch.option("--model", self.model.clone());
        launch.args(["--dangerously-skip-permissions"]);
        launch.switch_on(&[
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
            "DISABLE_TELEMETRY",
            "DISABLE_ERROR_REPORTING",
            "DISABLE_AUTOUPDATER",
        ]);
        launch.set("ANTHROPIC_BASE_URL", self.harness.url.clone());
        launch.set("ANTHROPIC_AUTH_TOKEN", self.provider_key("ANTHROPIC_API_KEY"));
    }

    fn codex(&self, launch: &mut Launch) {
        launch.args(["--dangerously-bypass-approvals-and-sandbox"]);
        launch.option("--model", self.model.clone());
        let mut settings = vec![
            ("check_for_update_on_startup", json!(false)),
            ("analytics.enabled", json!(false)),
            ("feedback.enabled", json!(false)),
            ("features.plugins", json!(false)),
        ];
        // Codex's built-in provider does not read OPENAI_API_KEY, and first tries a WebSocket.
        let own_key = self.has("OPENAI_API_KEY").then_some("OPENAI_API_KEY");
        let url = self.harness.url.as_deref().or(own_key.and(Some("https://api.openai.com/v1")));
        if let Some(url) = url {
            settings.extend([
                ("model_provider", json!("ringwall")),
                ("model_providers.ringwall.name", json!(self.name)),
                ("model_providers.ringwall.base_url", json!(url)),
                ("model_providers.ringwall.wire_api", json!("responses")),
            ]);
            let key = self.harness.key.as_deref().or(own_key);
            settings.extend(key.map(|key| ("model_providers.ringwall.env_key", json!(key))));
        }
        for tool in &self.deny_tools {
            match tool.as_str() {
                "web_search" => settings.push(("web_search", json!("disabled"))),
                feature => launch.args(["--disable", feature]),
            }
        }
        // Codex reads these values as TOML, in which they are written as in JSON.
        for (key, value) in settings {
            launch.option("-c", Some(format!("{key}={value}")));
        }
    }

    fn opencode(&self, launch: &mut Launch) {
        let mut config = json!({ "autoupdate": false, "share": "disabled" });
        let mut model = self.model.clone().unwrap_or_default();
        if let Some(url) = &self.harness.url {
            let key = self.provider_key("").unwrap_or_default();
            config["enabled_providers"] = json!(["ringwall"]);
            config["provider"] = json!({ "ringwall": {
                "npm": "@ai-sdk/openai-compatible",
                "options": { "baseURL": url, "apiKey": key },
                "models": { &model: {} },
            }});
            model.insert_str(0, "ringwall/");
        }
        // OpenCode follows the last rule that matches.
        let rest = self.tools.iter().map(|_| ("*", "deny"));
        let allowed = self.tools.iter().flatten().map(|tool| (tool.as_str(), "allow"));
        let denied = self.deny_tools.iter().map(|tool| (tool.as_str(), "deny"));
        let rules =
            rest.chain(allowed).chain(denied).map(|(tool, rule)| (tool.into(), json!(rule)));
        config["permission"] = Value::Object(rules.collect::<Map<_, _>>());
        launch.option("--model", Some(model));
        launch.set("OPENCODE_CONFIG_CONTENT", Some(config.to_string()));
        launch.switch_on(&["OPENCODE_DISABLE_AUTOUPDATE", "OPENCODE_DISABLE_LSP_DOWNLOAD"]);
    }

    fn gemini(&self, launch: &mut Launch) {
        launch.args(["--approval-mode", "yolo", "--skip-trust"]);
        launch.option("--model", self.model.clone());
        launch.set("GOOGLE_GEMINI_BASE_URL", self.harness.url.clone());
        launch.set("GEMINI_API_KEY", self.provider_key("GEMINI_API_KEY"));
        let has_key = self.has("GEMINI_API_KEY") || self.harness.url.is_some();
        let login = if has_key { "gemini-api-key" } else { "oauth-personal" };
        let mut settings = json!({
            "security": { "auth": { "selectedType": login } },
            "context": { "fileName": ["AGENTS.md", "GEMINI.md"] },
            "general": { "enableAutoUpdate": false, "enableAutoUpdateNotification": false },
            "privacy": { "usageStatisticsEnabled": false },
            "telemetry": { "enabled": false },
        });
        if let Some(tools) = &self.tools {
            settings["tools"] = json!({ "core": tools });
        }
        launch.home_files.push((GEMINI_SETTINGS, settings.to_string()));
        if !self.deny_tools.is_empty() {
            let rules = self.deny_tools.iter().map(|tool| {
                format!(
                    "[[rule]]\ntoolName = {}\ndecision = \"deny\"\npriority = 500\n",
                    json!(tool)
                )
            });
            launch.home_files.push((GEMINI_POLICY, rules.collect()));
            launch.option("--policy", Some(format!("/home/agent/{GEMINI_POLICY}")));
        }
    }

    /// Returns the key for a provider that the policy names by its URL. Returns `None` if there is
    /// no such provider, or if the harness finds the key in its `usual` variable.
    fn provider_key(&self, usual: &str) -> Option<String> {
        self.harness.url.as_ref()?;
        match &self.harness.key {
            Some(key) => self.variables.get(key).cloned(),
            None => (!self.has(usual)).then(|| NO_KEY.to_owned()),
        }
    }

    fn has(&self, variable: &str) -> bool {
        self.variables.contains_key(variable)
    }

    fn denied(&self) -> Option<String> {
        Some(self.deny_tools.join(",")).filter(|tools| !tools.is_empty())
    }
}

impl Launch {
    fn args<'a>(&mut self, args: impl IntoIterator<Item = &'a str>) {
        self.command.extend(args.into_iter().map(str::to_owned));
    }

    fn option(&mut self, flag: &str, value: Option<String>) {
        self.command.extend(value.into_iter().flat_map(|value| [flag.to_owned(), value]));
    }

    fn set(&mut self, variable: &str, value: Option<String>) {
        self.env.extend(value.map(|value| (variable.to_owned(), value)));
    }

    fn switch_on(&mut self, variables: &[&str]) {
        self.env.extend(variables.iter().map(|&variable| (variable.into(), "1".into())));
    }
}

#[cfg(test)]
mod tests;
