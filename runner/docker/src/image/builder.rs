//! This module builds those images of a stack of recipes that the engine lacks.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Mutex, OnceLock, PoisonError};

use anyhow::{Context, Result};
use ringwall_base::error::Failure;
use ringwall_sandbox::build_context::digest;
use ringwall_sandbox::dockerfile::{AGENT_ARGUMENT, ProjectRecipe};

use super::progress::BuildProgress;
use super::recipe::{DOCKERFILE, Recipe, tagged};
use super::sources::{self, PackageSources};
use super::{base, lock, prune};
use crate::client::{Build, Client};

const NETWORK_VARIABLE: &str = "RINGWALL_BUILD_NETWORK";

/// This is the image at the bottom of a stack of recipes.
pub(super) enum ParentImage {
    /// The stack starts from Ringwall's base, which is fetched only if something must be built on
    /// it.
    Base,
    /// The stack starts from the image with this id.
    Image(String),
}

impl ParentImage {
    /// Returns this image's name, and then that of the image that each of `recipes` adds to it.
    fn names(&self, recipes: &[Recipe]) -> Vec<String> {
        let mut names = vec![match self {
            ParentImage::Base => base::wanted(),
            ParentImage::Image(id) => id.clone(),
        }];
        for recipe in recipes {
            names.push(recipe.image_name(&names[names.len() - 1]));
        }
        names
    }
}

pub struct Builder<'a> {
    pub(super) client: &'a Client,
    sources: OnceLock<PackageSources>,
    /// A refreshing builder notes here the images that it has made anew.
    refreshed: Option<Mutex<BTreeSet<String>>>,
    /// These images have gone into the one that is being looked for.
    used: Mutex<Vec<String>>,
}

impl<'a> Builder<'a> {
    /// Returns a builder that makes only what is missing.
    pub(crate) fn new(client: &'a Client) -> Self {
        Builder { client, sources: OnceLock::new(), refreshed: None, used: Mutex::default() }
    }

    /// Returns a builder that makes each image anew, once, with the latest packages.
    pub(crate) fn refreshing(client: &'a Client) -> Self {
        Builder { refreshed: Some(Mutex::default()), ..Self::new(client) }
    }

    /// Builds what is missing, and returns the name of the image at the top of `recipes`. If the
    /// engine has that image, this takes one request.
    pub(super) async fn stack(&self, bottom: &ParentImage, recipes: &[Recipe]) -> Result<String> {
        let mut names = bottom.names(recipes);
        self.mark_used(&names[1..]);
        let mut present = recipes.len();
        while present > 0 && !self.is_current(&names[present]).await? {
            present -= 1;
        }
        if present == 0 && matches!(bottom, ParentImage::Base) {
            names[0] = self.base().await?;
        }
        for (index, recipe) in recipes.iter().enumerate().skip(present) {
            self.build_recipe(recipe, &names[index], &names[index + 1]).await?;
        }
        Ok(names.swap_remove(recipes.len()))
    }

    /// Returns the name that [`Builder::stack`] would, if nothing needs to be built for it.
    pub(super) async fn existing(
        &self,
        bottom: &ParentImage,
        recipes: &[Recipe],
    ) -> Result<Option<String>> {
        let mut names = bottom.names(recipes);
        self.mark_used(&names[1..]);
        let name = names.swap_remove(recipes.len());
        Ok(self.is_current(&name).await?.then_some(name))
    }

    async fn build_recipe(&self, recipe: &Recipe, parent: &str, name: &str) -> Result<()> {
        self.build_once(name, &recipe.title(), async || {
            let mut files = recipe.files()?;
            let mut build = self.blank_build(name);
            if recipe.downloads() {
                files.add("build/roots.pem", sources::roots());
                build.arguments = self.sources().arguments()?;
                if build.network.is_none() && self.sources().need_host_network() {
                    build.network = Some("host".into());
                }
            }
            if let Recipe::Compiled { rust } = recipe {
                build.arguments.insert("RUST".into(), self.compiler(rust).await?);
            }
            // The parent is named by its id, so that a name that has just been removed is not
            // looked for in a registry.
            build.arguments.insert("BASE".into(), self.id(parent).await?);
            Ok(Build { context: files.to_tar()?, ..build })
        })
        .await
    }

    /// Builds a project's Dockerfile. The build gets none of this machine's package logins.
    pub(super) async fn project_image(
        &self,
        recipe: &ProjectRecipe,
        agent_image: Option<&str>,
    ) -> Result<String> {
        let parts = [&recipe.digest(), &recipe.dockerfile, agent_image.unwrap_or_default()];
        let name = tagged("ringwall-project", &digest(parts));
        self.mark_used(std::slice::from_ref(&name));
        let describe = async || {
            let mut arguments = sources::proxy_arguments();
            arguments.extend(agent_image.map(|image| (AGENT_ARGUMENT.into(), image.into())));
            let context = recipe.files.to_tar()?;
            let dockerfile = recipe.dockerfile.clone();
            Ok(Build {
                context,
                dockerfile,
                arguments,
                wants_buildkit: true,
                ..self.blank_build(&name)
            })
        };
        self.build_once(&name, "the project's image", describe).await?;
        Ok(name)
    }

    async fn build_once(
        &self,
        name: &str,
        title: &str,
        describe: impl AsyncFnOnce() -> Result<Build>,
    ) -> Result<()> {
        let _lock = lock::hold(name).await;
        if self.is_current(name).await? {
            return Ok(());
        }
        let build = describe().await?;
        let replaced = self.client.image(name).await?;
        let mut progress = BuildProgress::start(&format!("Building {title}"));
        let result = self.client.build_image(build, |text| progress.output(text)).await;
        progress.finish(result).with_context(|| {
            Failure::system(format!("cannot build {title}")).hint(format!(
                "if only the host reaches your package sources, set {NETWORK_VARIABLE}=host"
            ))
        })?;
        self.mark_current(name);
        replaced.map_or(Ok(()), |old| prune::note_refreshed(&old.id))
    }

    /// Gets an image, and notes that the project with the key `user` needs it and all that it is built
    /// on.
    pub(super) async fn noting_use(
        &self,
        user: &str,
        get: impl Future<Output = Result<String>>,
    ) -> Result<String> {
        let name = get.await?;
        let used = std::mem::take(&mut *self.used.lock().unwrap_or_else(PoisonError::into_inner));
        prune::note_use(user, &used).map(|()| name)
    }

    pub(super) fn mark_used(&self, names: &[String]) {
        self.used.lock().unwrap_or_else(PoisonError::into_inner).extend_from_slice(names);
    }

    fn blank_build(&self, name: &str) -> Build {
        Build {
            name: name.into(),
            context: Vec::new(),
            dockerfile: DOCKERFILE.into(),
            arguments: BTreeMap::new(),
            network: std::env::var(NETWORK_VARIABLE).ok().filter(|name| !name.is_empty()),
            use_cache: !self.is_refreshing(),
            // BuildKit keeps a build's arguments in its history, and Ringwall's own recipes get logins so.
            wants_buildkit: false,
        }
    }

    /// Pulls the image called `name` unless the engine has it.
    pub(crate) async fn pulled(&self, name: &str) -> Result<()> {
        let image = self.client.image(name).await?;
        // A name that was only ever local must not be looked for in a registry.
        if image.is_some() && !(self.is_refreshing() && name == base::PUBLIC) {
            return Ok(());
        }
        let mut progress = BuildProgress::start(&format!("Pulling {name}"));
        let result = self.client.pull_image(name, |text| progress.output(text)).await;
        progress.finish(result).with_context(|| {
            Failure::system(format!("cannot pull {name}"))
                .hint(format!("if its registry needs a login, run `docker pull {name}` first"))
        })
    }

    pub(super) async fn id(&self, name: &str) -> Result<String> {
        let image = self.client.image(name).await?;
        Ok(image.with_context(|| format!("the image {name} has just been removed"))?.id)
    }

    pub(super) fn sources(&self) -> &PackageSources {
        self.sources.get_or_init(PackageSources::of_machine)
    }

    pub(super) fn is_refreshing(&self) -> bool {
        self.refreshed.is_some()
    }

    pub(super) async fn is_current(&self, name: &str) -> Result<bool> {
        match &self.refreshed {
            Some(names) => Ok(names.lock().unwrap_or_else(PoisonError::into_inner).contains(name)),
            None => Ok(self.client.image(name).await?.is_some()),
        }
    }

    pub(super) fn mark_current(&self, name: &str) {
        if let Some(names) = &self.refreshed {
            names.lock().unwrap_or_else(PoisonError::into_inner).insert(name.into());
        }
    }
}
