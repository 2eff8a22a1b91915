//! This module builds with BuildKit, by way of the `docker` command.
//!
//! Docker's API offers BuildKit only to a client that serves it a gRPC session. The command does that,
//! and brings the user's logins to registries too. Podman needs none of this, since its one builder
//! knows the same syntax.

use std::io::{Seek, Write};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use super::{Build, Client};
use crate::Product;

impl Client {
    pub(super) async fn has_buildkit(&self) -> Result<bool> {
        let is_docker = self.platform().await?.product == Product::Docker;
        Ok(is_docker
            && self.buildx().arg("version").output().await.is_ok_and(|ran| ran.status.success()))
    }

    pub(super) async fn build_with_buildkit(
        &self,
        build: Build,
        mut output: impl FnMut(&str),
    ) -> Result<()> {
        let mut context = tempfile::tempfile()?;
        context.write_all(&build.context)?;
        context.rewind()?;
        let mut command = self.buildx();
        // The builder `default` is the engine's own, which alone has the engine's images.
        command.args([
            "build",
            "--builder=default",
            "--load",
            "--progress=plain",
            "--provenance=false",
        ]);
        command.args([format!("--tag={}", build.name), format!("--file={}", build.dockerfile)]);
        command.args(build.network.map(|network| format!("--network={network}")));
        command.args((!build.use_cache).then_some("--no-cache"));
        // A value may hold a proxy's password, which a command line would show to every user.
        command
            .args(build.arguments.keys().map(|name| format!("--build-arg={name}")))
            .envs(&build.arguments);
        let command = command.arg("-").stdin(context).stdout(Stdio::null()).stderr(Stdio::piped());
        let mut child = command.spawn().context("cannot run `docker buildx`")?;
        let mut lines =
            BufReader::new(child.stderr.take().context("no pipe from `docker buildx`")?)
                .split(b'\n');
        let mut complaint = "`docker buildx build` failed".to_owned();
        while let Some(line) = lines.next_segment().await? {
            let line = String::from_utf8_lossy(&line);
            line.strip_prefix("ERROR: ").inspect(|error| complaint = (*error).to_owned());
            output(&line);
        }
        ensure!(child.wait().await?.success(), complaint);
        Ok(())
    }

    fn buildx(&self) -> Command {
        let mut command = Command::new("docker");
        command.env("DOCKER_HOST", self.endpoint.to_string()).env_remove("DOCKER_CONTEXT");
        // The project's folder is left, since an agent may have written anything there.
        command.arg("buildx").current_dir("/").stdin(Stdio::null()).kill_on_drop(true);
        command
    }
}
