//! This module chooses the harness for a role, starts it, and decodes what it prints.

mod launch;
mod providers;
mod stream;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::state;
use ringwall_policy::{Defaults, Harness, HarnessKind, Policy, Work};
use ringwall_protocol::page::placeholder;

pub use self::launch::Launch;
pub use self::providers::OtherProviders;
pub use self::stream::{Activity, Decoder, Ending, HarnessFault, Tokens, Usage};

/// The user settings are in this file of the user's configuration folder.
const DEFAULTS_FILE: &str = "config.toml";

/// Each family of models is listed with the words that mark a model's name as belonging to it.
const FAMILIES: [(&str, &[&str]); 8] = [
    ("Claude", &["claude", "opus", "sonnet", "haiku"]),
    ("GPT", &["gpt", "codex"]),
    ("Gemini", &["gemini", "gemma"]),
    ("Llama", &["llama"]),
    ("Qwen", &["qwen"]),
    ("DeepSeek", &["deepseek"]),
    ("Mistral", &["stral"]),
    ("Grok", &["grok"]),
];

/// An agent is the harness, the model and the tools that play a role.
#[derive(Clone, Debug, PartialEq)]
pub struct Agent {
    pub name: String,
    pub model: Option<String>,
    harness: Harness,
    tools: Option<Vec<String>>,
    deny_tools: Vec<String>,
    /// These are the variables that the role's sandbox has.
    variables: BTreeMap<String, String>,
}

/// Reads the user settings, which hold defaults for harnesses, models and history.
pub fn user_defaults() -> Result<Defaults> {
    let path = user_defaults_path()?;
    let Some(text) = state::read_if_present(&path)? else { return Ok(Defaults::default()) };
    Defaults::parse(&text).with_context(|| Failure::usage(format!("{}", path.display())))
}

/// Gives the user settings as they are written, which is nothing if there are none.
pub fn user_defaults_text() -> Result<String> {
    Ok(state::read_if_present(&user_defaults_path()?)?.unwrap_or_default())
}

pub fn user_defaults_path() -> Result<std::path::PathBuf> {
    Ok(state::config_home()?.join(DEFAULTS_FILE))
}

/// Names the built-in harnesses that any role may need under `policy`.
pub fn in_use(policy: &Policy, user: &Work) -> BTreeSet<&'static str> {
    let named = policy.work.roles.keys().chain(user.roles.keys()).map(String::as_str);
    // A role that nothing names has the pipeline's harness.
    let agents = named.chain([""]).flat_map(|role| Agent::for_role(role, policy, user));
    let presets = policy.network.presets.iter().filter_map(|name| HarnessKind::named(name));
    agents.filter_map(|agent| agent.installs()).chain(presets).map(HarnessKind::name).collect()
}

impl Agent {
    /// Chooses the agent for `role`. The project's choice wins over the user's, and a role's over
    /// the pipeline's. `policy` is the role's own share of the policy.
    pub fn for_role(role: &str, policy: &Policy, user: &Work) -> Result<Agent> {
        let layers: Vec<_> = [&policy.work, user]
            .into_iter()
            .flat_map(|work| {
                let own = work.roles.get(role).map(|role| (&role.harness, &role.model));
                own.into_iter().chain([(&work.pipeline.harness, &work.pipeline.model)])
            })
            .collect();
        let harness_from = |layer: usize| {
            let named = layers[layer..].iter().find_map(|(harness, _)| (*harness).clone());
            named.or_else(|| implied_harness(policy))
        };
        let name = harness_from(0).with_context(|| {
            Failure::usage(format!("no harness is chosen for the {role}"))
                .hint("add presets = [\"claude\"] under [network], or harness under [pipeline]")
        })?;
        // A model that was chosen for one harness means nothing to another.
        let model = (layers.iter().enumerate())
            .filter(|&(layer, _)| harness_from(layer).as_ref() == Some(&name))
            .find_map(|(_, (_, model))| (*model).clone());
        let defined = policy.work.harnesses.get(&name).or(user.harnesses.get(&name)).cloned();
        let roles = [&policy.work, user].map(|work| work.roles.get(role));
        let roles = roles.iter().flatten();
        let secrets = policy
            .secrets
            .iter()
            .map(|(name, secret)| (name.clone(), placeholder(name, secret.placeholder.as_deref())));
        let agent = Agent {
            harness: defined
                .unwrap_or(Harness { base: HarnessKind::named(&name), ..Harness::default() }),
            name,
            model,
            tools: roles.clone().find_map(|role| role.tools.clone()),
            deny_tools: roles.flat_map(|role| role.deny_tools.clone()).collect(),
            variables: secrets.chain(policy.sandbox.env.clone()).collect(),
        };
        agent.check(role)?;
        Ok(agent)
    }

    /// Returns the built-in harness that this agent uses, or that its command behaves like.
    pub fn kind(&self) -> Option<HarnessKind> {
        self.harness.base
    }

    /// Returns the built-in harness that the image must have for this agent.
    pub fn installs(&self) -> Option<HarnessKind> {
        self.kind().filter(|_| self.harness.command.is_empty())
    }

    pub fn reports_cost(&self) -> bool {
        matches!(self.kind(), Some(HarnessKind::Claude | HarnessKind::OpenCode))
    }

    /// Returns the family of the agent's model. Models of one family share their blind spots, so
    /// they review each other poorly.
    pub fn family(&self) -> Option<&str> {
        let model = self.model.as_deref().or(self.kind().map(HarnessKind::name))?;
        let lower = model.to_lowercase();
        let known = FAMILIES
            .iter()
            .find(|(_, markers)| markers.iter().any(|marker| lower.contains(marker)));
        Some(known.map_or(model, |&(family, _)| family))
    }

    /// Refuses a choice that the harness would ignore or fail on, before any model is paid.
    fn check(&self, role: &str) -> Result<()> {
        let name = &self.name;
        if self.kind() == Some(HarnessKind::OpenCode) && self.model.is_none() {
            bail!(
                Failure::usage(format!("the {role} uses {name}, which needs a model"))
                    .hint(format!("add model = \"PROVIDER/MODEL\" under [role.{role}]"))
            );
        }
        if self.kind() == Some(HarnessKind::Codex) && self.tools.is_some() {
            bail!(
                Failure::usage(format!("the {role} has `tools`, and {name} has no such list"))
                    .hint("use deny_tools with Codex's features, such as \"web_search\"")
            );
        }
        if let Some(key) =
            self.harness.key.as_ref().filter(|key| !self.variables.contains_key(*key))
        {
            bail!(
                Failure::usage(format!("{name} takes its key from {key}, which the {role} lacks"))
                    .hint(format!("add [secret.{key}], and list it if the role has `secrets`"))
            );
        }
        Ok(())
    }
}

/// Returns the first harness that the project has a preset for or installs. If there is none and
/// the project defines exactly one harness, this returns that one.
fn implied_harness(policy: &Policy) -> Option<String> {
    let installed = policy.sandbox.harnesses.iter().flat_map(|harnesses| harnesses.keys());
    let mut named = policy.network.presets.iter().chain(installed);
    let own = &policy.work.harnesses;
    let only = own.keys().next().filter(|_| own.len() == 1);
    named.find(|name| HarnessKind::named(name).is_some()).or(only).cloned()
}

impl fmt::Display for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)?;
        self.model.iter().try_for_each(|model| write!(f, ", {model}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    pub(super) fn agent(project: &str, user: &str) -> Result<Agent> {
        let policy = Policy::parse(&format!("version = 1\n{project}")).unwrap();
        let user = Defaults::parse(&format!("version = 1\n{user}")).unwrap().work;
        Agent::for_role("reviewer", &policy, &user)
    }

    #[test]
    fn the_project_wins_and_a_model_stays_with_its_harness() {
        let user = "role.reviewer = { harness = 'codex', model = 'gpt-5.5' }";
        for (project, chosen) in [
            ("network.presets = ['claude']", "codex, gpt-5.5"),
            ("role.reviewer.harness = 'claude'", "claude"),
            ("role.reviewer.harness = 'codex'", "codex, gpt-5.5"),
            ("role.reviewer.model = 'gpt-6'", "codex, gpt-6"),
            ("pipeline = { harness = 'gemini', model = 'flash' }", "gemini, flash"),
        ] {
            assert_eq!(agent(project, user).unwrap().to_string(), chosen, "{project}");
        }
        assert_eq!(agent("network.presets = ['github', 'claude']", "").unwrap().name, "claude");
        assert_eq!(agent("harness.mine.command = ['x']", "").unwrap().name, "mine");
    }

    #[test]
    fn a_choice_that_cannot_work_is_refused() {
        for (project, says) in [
            ("", "no harness is chosen"),
            ("pipeline.harness = 'opencode'", "needs a model"),
            ("role.reviewer = { harness = 'codex', tools = ['Read'] }", "no such list"),
            ("harness.x = { base = 'codex', url = 'https://a.test', key = 'K' }", "from K"),
        ] {
            assert!(agent(project, "").unwrap_err().to_string().contains(says), "{project}");
        }
    }

    #[test]
    fn a_family_is_told_by_the_model_whatever_the_harness() {
        let family = |line: &str| agent(line, "").unwrap().family().map(str::to_owned);
        let routed = family("pipeline = { harness = 'opencode', model = 'anthropic/Sonnet-5' }");
        assert_eq!(routed, family("pipeline.harness = 'claude'"));
        assert_ne!(routed, family("pipeline.harness = 'codex'"));
        assert_eq!(family("harness.mine.command = ['x']"), None);
    }
}
