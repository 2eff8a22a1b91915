//! This module builds, pulls, pushes and imports images.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use bollard::auth::DockerCredentials;
use bollard::errors::Error;
use bollard::{Docker, body_full, query_parameters as query};
use docker_credential::{DockerCredential, get_credential, get_podman_credential};
use futures_util::StreamExt;

use super::{Client, path_safe};

/// The deadline is long because the engine answers only once it has read a whole context or
/// archive, however slow its disk.
const UPLOAD_DEADLINE: Duration = Duration::from_secs(30 * 60);

/// This describes one build.
pub(crate) struct Build {
    pub name: String,
    /// The build context is a tar file.
    pub context: Vec<u8>,
    /// This is the Dockerfile's path in the context.
    pub dockerfile: String,
    pub arguments: BTreeMap<String, String>,
    /// The build's commands use this network. `None` means the engine's default.
    pub network: Option<String>,
    pub use_cache: bool,
    /// BuildKit is used if the engine has it. Otherwise the classic builder is, which every engine has.
    pub wants_buildkit: bool,
}

impl Client {
    /// Builds an image, and hands what the builder prints to `output`.
    pub(crate) async fn build_image(
        &self,
        build: Build,
        mut output: impl FnMut(&str),
    ) -> Result<()> {
        // BuildKit can join no network of the engine's by its name.
        let suits_buildkit = matches!(build.network.as_deref(), None | Some("host" | "none"));
        if build.wants_buildkit && suits_buildkit && self.has_buildkit().await? {
            return self.build_with_buildkit(build, output).await;
        }
        let options = query::BuildImageOptions {
            t: Some(build.name),
            dockerfile: build.dockerfile,
            buildargs: Some(build.arguments.into_iter().collect()),
            networkmode: build.network,
            nocache: !build.use_cache,
            rm: true,
            // The container of a failed build step would keep the arguments, which may hold logins.
            forcerm: true,
            ..Default::default()
        };
        let docker = self.for_uploads();
        let mut events = docker.build_image(options, None, Some(body_full(build.context.into())));
        while let Some(event) = events.next().await {
            let event = event.map_err(engine_error)?;
            event.stream.iter().chain(&event.status).for_each(|text| output(text));
        }
        Ok(())
    }

    /// Pulls an image from a registry that needs no login.
    pub(crate) async fn pull_image(&self, name: &str, mut output: impl FnMut(&str)) -> Result<()> {
        // With no tag, the engine would pull every tag of the image.
        let has_tag = name.rsplit('/').next().is_some_and(|last| last.contains(':'));
        let options = query::CreateImageOptions {
            from_image: Some(path_safe(name)?.to_owned()),
            tag: (!has_tag).then(|| "latest".to_owned()),
            ..Default::default()
        };
        let mut events = self.docker.create_image(Some(options), None, None);
        while let Some(event) = events.next().await {
            event.map_err(engine_error)?.status.iter().for_each(|text| output(text));
        }
        Ok(())
    }

    /// Pushes the image with this `id` as `name`, with the user's login, and gives its digest there.
    pub(crate) async fn push_image(
        &self,
        id: &str,
        name: &str,
        mut output: impl FnMut(&str),
    ) -> Result<String> {
        let (repository, tag) = path_safe(name)?.rsplit_once(':').context("the name has no tag")?;
        let (repo, tag) = (Some(repository.to_owned()), Some(tag.to_owned()));
        self.docker.tag_image(id, Some(query::TagImageOptions { repo, tag: tag.clone() })).await?;
        let options = query::PushImageOptions { tag, ..Default::default() };
        let mut events =
            self.docker.push_image(repository, Some(options), Some(login_at(repository)));
        let mut digest = Err(anyhow!("the engine did not name the image's digest"));
        while let Some(event) = events.next().await {
            match event.map(|event| event.status.unwrap_or_default()) {
                Ok(status) => {
                    output(&status);
                    if let Some(found) = status.split(' ').find(|word| word.starts_with("sha256:"))
                    {
                        digest = Ok(found.to_owned());
                    }
                }
                Err(error) => {
                    digest = Err(engine_error(error));
                    break;
                }
            }
        }
        // This second name would keep a superseded image from being removed.
        self.remove_image(name).await.and(digest)
    }

    /// Makes an image from a tar file of its root folder.
    pub(crate) async fn import_image(&self, name: &str, root: Vec<u8>) -> Result<()> {
        let options = query::CreateImageOptions {
            from_src: Some("-".to_owned()),
            repo: Some(name.to_owned()),
            ..Default::default()
        };
        let docker = self.for_uploads();
        let mut events = docker.create_image(Some(options), Some(body_full(root.into())), None);
        while let Some(event) = events.next().await {
            event.map_err(engine_error)?;
        }
        Ok(())
    }

    fn for_uploads(&self) -> Docker {
        self.docker.clone().with_timeout(UPLOAD_DEADLINE)
    }
}

/// Gives the login that `docker login` or `podman login` has stored for a repository's registry. With
/// none, the registry is tried without.
fn login_at(repository: &str) -> DockerCredentials {
    let host = repository.split('/').next().unwrap_or_default();
    let stored = get_credential(host).or_else(|_| get_podman_credential(host));
    let nobody = DockerCredentials { serveraddress: Some(host.to_owned()), ..Default::default() };
    match stored {
        Ok(DockerCredential::UsernamePassword(user, password)) => {
            DockerCredentials { username: Some(user), password: Some(password), ..nobody }
        }
        Ok(DockerCredential::IdentityToken(token)) => {
            DockerCredentials { identitytoken: Some(token), ..nobody }
        }
        Err(_) => nobody,
    }
}

/// Returns the engine's own message, without bollard's wrapping.
fn engine_error(error: Error) -> anyhow::Error {
    match error {
        Error::DockerStreamError { error: message }
        | Error::DockerResponseServerError { message, .. } => anyhow!(message),
        other => other.into(),
    }
}
