//! This module publishes images, for a cluster to pull.

use anyhow::{Context, Result};
use ringwall_base::error::Failure;
use ringwall_sandbox::services::copies::ImageConfig;

use super::Builder;
use super::progress::BuildProgress;
use super::recipe::tagged;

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

    /// Gets an image, and says how it is run.
    pub async fn config(&self, image: &str) -> Result<ImageConfig> {
        self.pulled(image).await?;
        Ok(self.client.image(image).await?.context("the image has gone")?.config)
    }
}
