//! This module gets the agent's image, as a policy's `[sandbox]` describes it.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, ensure};
use ringwall_base::error::Failure;
use ringwall_base::project::Project;
use ringwall_base::ui;
use ringwall_policy::Policy;
use ringwall_sandbox::dockerfile::ProjectRecipe;

use super::builder::{Builder, ParentImage};
use super::harness::Release;
use super::recipe::Recipe;

impl Builder<'_> {
    /// Gets the agent's image under an accepted `policy`, for the project at `root`.
    pub async fn agent(&self, root: &Path, policy: &Policy) -> Result<String> {
        self.noting_use(Project::recorded(root)?.key(), self.find_agent(root, policy)).await
    }

    async fn find_agent(&self, root: &Path, policy: &Policy) -> Result<String> {
        // Bad names and versions are refused before minutes are spent on the images below the
        // harnesses.
        let harnesses = harnesses(policy)?;
        let packages = &policy.sandbox.packages;
        let additions = [
            policy.sandbox.browser.then_some(Recipe::Browser),
            (!packages.is_empty()).then(|| Recipe::Packages(packages.clone())),
        ];
        let additions: Vec<_> = additions.into_iter().flatten().collect();
        let (bottom, mut recipes) = match self.own_image(root, policy).await? {
            None => (ParentImage::Base, vec![Recipe::Tools]),
            Some(name) if harnesses.is_empty() && additions.is_empty() => return Ok(name),
            Some(name) => (ParentImage::Image(self.id(&name).await?), vec![Recipe::Adopted]),
        };
        recipes.extend(additions);
        for (name, (release, pinned)) in harnesses {
            let of_machine = if pinned { None } else { Release::of_machine(&name, root).await };
            match of_machine.filter(|of_machine| *of_machine != release) {
                Some(of_machine) => {
                    self.add_either(&bottom, &mut recipes, of_machine, release).await?
                }
                None => recipes.push(Recipe::Harness(release)),
            }
        }
        self.stack(&bottom, &recipes).await
    }

    /// Gets the image that the project names or builds, if it has one.
    async fn own_image(&self, root: &Path, policy: &Policy) -> Result<Option<String>> {
        if let Some(name) = &policy.sandbox.image {
            self.pulled(name).await?;
            self.mark_used(std::slice::from_ref(name));
            return Ok(Some(name.clone()));
        }
        let Some(path) = &policy.sandbox.dockerfile else { return Ok(None) };
        let recipe = ProjectRecipe::read(root, path.as_ref())?;
        ensure!(
            policy.snapshot.dockerfile_digest == Some(recipe.digest()),
            Failure::decide(format!("{path} or a file beside it is not as you accepted it"))
                .hint("it runs outside the sandbox: read it, then run `ringwall policy apply`")
        );
        let tools = if recipe.builds_on_agent_image() { Some(self.tools().await?) } else { None };
        self.project_image(&recipe, tools.as_deref()).await.map(Some)
    }

    /// Adds this machine's version of a harness, or Ringwall's pinned version if the package
    /// sources lack that one.
    async fn add_either(
        &self,
        bottom: &ParentImage,
        recipes: &mut Vec<Recipe>,
        of_machine: Release,
        ours: Release,
    ) -> Result<()> {
        if self.is_refreshing() || !of_machine.is_unavailable() {
            self.stack(bottom, recipes).await?;
            recipes.push(Recipe::Harness(of_machine.clone()));
            let built = self.stack(bottom, recipes).await;
            of_machine.set_available(built.is_ok());
            let Err(error) = built else { return Ok(()) };
            recipes.pop();
            ui::warn(format_args!(
                "{error:#}\nUsing {ours} in place of this machine's {of_machine}. \
                 `ringwall image build --refresh` tries again."
            ));
        }
        recipes.push(Recipe::Harness(ours));
        Ok(())
    }
}

/// Returns the harnesses to install, and whether the project pins each.
fn harnesses(policy: &Policy) -> Result<BTreeMap<String, (Release, bool)>> {
    let found = policy.image_harnesses().into_iter().map(|(name, pin)| {
        let release = Release::find(&name, pin.as_deref())?;
        Ok((name, (release, pin.is_some())))
    });
    found.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn installed(sandbox: &str) -> Vec<String> {
        let text =
            format!("version = 1\nnetwork.presets = ['claude', 'github']\n[sandbox]\n{sandbox}");
        harnesses(&Policy::parse(&text).unwrap()).unwrap().into_keys().collect()
    }

    #[test]
    fn presets_choose_the_harnesses_unless_the_project_does() {
        assert_eq!(installed(""), ["claude"]);
        assert_eq!(installed("harnesses = ['codex']"), ["codex"]);
        assert!(installed("harnesses = []").is_empty());
        assert!(installed("image = 'node:22'").is_empty());
        assert_eq!(installed("image = 'node:22'\nharnesses = { codex = '1.2.3' }"), ["codex"]);
    }
}
