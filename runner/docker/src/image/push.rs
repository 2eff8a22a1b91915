//! This module publishes images, for a cluster or a colleague to pull.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use ringwall_base::error::Failure;
use ringwall_sandbox::services::copies::ImageConfig;

use super::Builder;
use super::builder::ParentImage;
use super::progress::BuildProgress;
use super::recipe::{Recipe, tagged};

impl Builder<'_> {
    /// Pushes `image` below `prefix`, and gives its name there, with its digest.
    pub async fn push(&self, image: &str, prefix: &str) -> Result<String> {
        let last =
            image.split('@').next().and_then(|name| name.rsplit('/').next()?.split(':').next());
        let repository = format!("{}/{}", prefix.trim_end_matches('/'), last.unwrap_or(image));
        // A tag of the image's own id moves none that the registry has.
        let id = self.id(image).await?;
        let name = tagged(&repository, id.trim_start_matches("sha256:"));
        let mut progress = BuildProgress::start(&format!("Pushing {repository}"));
        let pushed = self.client.push_image(&id, &name, |text| progress.output(text)).await;
        let digest = progress.finish(pushed).with_context(|| {
            Failure::system(format!("cannot push {name}"))
                .hint("if it needs a login, run `docker login`")
        })?;
        Ok(format!("{repository}@{digest}"))
    }

    /// Gets `image` with the files of the tar `archive` added, for the project with the key `user`.
    pub async fn with_files(&self, image: &str, archive: Vec<u8>, user: &str) -> Result<String> {
        let parent = ParentImage::Image(self.id(image).await?);
        self.noting_use(user, self.stack(&parent, &[Recipe::Shared(archive)])).await
    }

    /// Gives the variables that an image sets.
    pub async fn variables(&self, image: &str) -> Result<BTreeMap<String, String>> {
        let all = self.client.image(image).await?.context("the image has gone")?.variables;
        let pairs = all.iter().filter_map(|variable| variable.split_once('='));
        Ok(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
    }

    /// Gets an image, and says how it is run.
    pub async fn config(&self, image: &str) -> Result<ImageConfig> {
        self.pulled(image).await?;
        Ok(self.client.image(image).await?.context("the image has gone")?.config)
    }
}
