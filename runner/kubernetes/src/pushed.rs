//! Keeps the names that `ringwall image push` has given the images, by registry.
//!
//! The file is beside the user's settings, so that it can be copied to a runner that has no Docker.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use ringwall_base::state::{config_home, make_private_folder, read_record, write_whole};
use ringwall_policy::Policy;
use ringwall_sandbox::services::copies::ImageConfig;
use serde::{Deserialize, Serialize};

pub(crate) const FILE: &str = "images.json";
const VERSION: u32 = 1;

/// The appliance must be of the runner's own release, since the two speak to each other.
pub(crate) const RELEASE: &str = env!("CARGO_PKG_VERSION");

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    version: u32,
    registries: BTreeMap<String, Pushed>,
}

/// Lists what one registry has. Each name ends with a digest.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Pushed {
    /// These two are by release.
    appliances: BTreeMap<String, String>,
    runners: BTreeMap<String, String>,
    /// The latest is last.
    agents: Vec<(AgentRecipe, String)>,
    /// These are by the name in the Compose file.
    copies: BTreeMap<String, (String, ImageConfig)>,
}

/// Holds all of a policy that decides its agent's image.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct AgentRecipe {
    image: Option<String>,
    dockerfile_digest: Option<String>,
    browser: bool,
    harnesses: BTreeMap<String, Option<String>>,
}

impl Pushed {
    pub fn read(registry: &str) -> Result<Pushed> {
        Ok(Stored::read()?.registries.remove(key(registry)).unwrap_or_default())
    }

    pub fn write(self, registry: &str) -> Result<()> {
        let mut stored = Stored { version: VERSION, ..Stored::read()? };
        stored.registries.insert(key(registry).to_owned(), self);
        make_private_folder(&config_home()?)?;
        write_whole(&path()?, serde_json::to_vec_pretty(&stored)?)
    }

    pub fn set_appliance(&mut self, name: &str) {
        self.appliances.insert(RELEASE.to_owned(), name.to_owned());
    }

    pub fn set_runner(&mut self, name: &str) {
        self.runners.insert(RELEASE.to_owned(), name.to_owned());
    }

    pub fn set_agent(&mut self, policy: &Policy, name: &str) {
        let recipe = AgentRecipe::of(policy);
        self.agents.retain(|(known, _)| *known != recipe);
        self.agents.push((recipe, name.to_owned()));
    }

    pub fn set_copy(&mut self, image: &str, name: &str, config: ImageConfig) {
        self.copies.insert(image.to_owned(), (name.to_owned(), config));
    }

    pub(crate) fn appliance(&self) -> Option<String> {
        self.appliances.get(RELEASE).cloned()
    }

    pub(crate) fn runner(&self) -> Option<String> {
        self.runners.get(RELEASE).cloned()
    }

    /// An image with further harnesses will do, since a command asks only for those that it uses.
    pub(crate) fn agent(&self, policy: &Policy) -> Option<String> {
        let wanted = AgentRecipe::of(policy);
        let fits = |known: &AgentRecipe| {
            wanted.harnesses.iter().all(|(name, pin)| known.harnesses.get(name) == Some(pin))
                && AgentRecipe { harnesses: wanted.harnesses.clone(), ..known.clone() } == wanted
        };
        self.agents.iter().rfind(|(known, _)| fits(known)).map(|(_, name)| name.clone())
    }

    pub(crate) fn copy(&self, image: &str) -> Option<(String, ImageConfig)> {
        self.copies.get(image).cloned()
    }
}

impl AgentRecipe {
    fn of(policy: &Policy) -> AgentRecipe {
        AgentRecipe {
            image: policy.sandbox.image.clone(),
            dockerfile_digest: policy.snapshot.dockerfile_digest.clone(),
            browser: policy.sandbox.browser,
            harnesses: policy.image_harnesses(),
        }
    }
}

impl Stored {
    fn read() -> Result<Stored> {
        Ok(read_record(&path()?, VERSION)?.unwrap_or_default())
    }
}

fn key(registry: &str) -> &str {
    registry.trim_end_matches('/')
}

pub(crate) fn path() -> Result<PathBuf> {
    Ok(config_home()?.join(FILE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pushed_agent_serves_a_policy_that_asks_for_no_more() {
        let policy =
            |sandbox| Policy::parse(&format!("version = 1\n[sandbox]\n{sandbox}")).unwrap();
        let mut pushed = Pushed::default();
        pushed.set_agent(&policy("harnesses = ['claude', 'codex']"), "both");
        let found = |sandbox| pushed.agent(&policy(sandbox));
        assert_eq!(found("harnesses = ['codex']").as_deref(), Some("both"));
        let others = [
            "harnesses = ['gemini']",
            "harnesses.codex = '1.2.3'",
            "browser = true",
            "image = 'a'",
        ];
        assert_eq!(others.map(found), [None, None, None, None]);
    }
}
