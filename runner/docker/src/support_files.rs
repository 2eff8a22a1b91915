//! This module provides the files that make any image fit to be an agent's: init, and an account
//! for the user.
//!
//! They are read out of the images once, and kept in the state folder under each image's id.

use std::path::PathBuf;

use anyhow::{Context, Result};
use ringwall_base::project::Project;
use ringwall_base::state::{random_id, write_once};
use ringwall_base::user::User;
use ringwall_sandbox::engine::Access;
use ringwall_sandbox::paths::INIT;
use ringwall_sandbox::{etc, image_folder};

use crate::client::{Client, Container, Mount, strings};
use crate::{Docker, labels};

pub(crate) struct SupportFiles {
    init: PathBuf,
    pub(crate) passwd: PathBuf,
    group: PathBuf,
}

impl SupportFiles {
    pub(crate) fn mounts(&self) -> Vec<Mount> {
        vec![
            Mount::bind(&self.init, INIT, Access::Read),
            Mount::bind(&self.passwd, etc::PASSWD, Access::Read),
            Mount::bind(&self.group, etc::GROUP, Access::Read),
        ]
    }
}

impl Docker {
    pub(crate) async fn support_files(
        &self,
        project: &Project,
        user: User,
        image: &str,
    ) -> Result<SupportFiles> {
        let (init, (passwd, group)) =
            tokio::try_join!(self.init_program(project), self.accounts(project, user, image))?;
        Ok(SupportFiles { init, passwd, group })
    }

    /// Returns the path of init on this machine, to be mounted at [`INIT`].
    pub(crate) async fn init_program(&self, project: &Project) -> Result<PathBuf> {
        let appliance = self.appliance().await?.image;
        let path = image_folder(self, &appliance).await?.join("ringwall-init");
        if !path.is_file() {
            let [program] = read_files(self.client().await?, project, &appliance, [INIT]).await?;
            write_once(&path, program.context("the appliance image has no init")?, 0o755)?;
        }
        Ok(path)
    }

    /// Returns the image's account files with the agent added.
    async fn accounts(
        &self,
        project: &Project,
        user: User,
        image: &str,
    ) -> Result<(PathBuf, PathBuf)> {
        let uid = user.uid();
        let gid = user.gid();
        let folder = image_folder(self, image).await?;
        let passwd = folder.join(format!("passwd-{uid}-{gid}"));
        let group = folder.join(format!("group-{gid}"));
        if !(passwd.is_file() && group.is_file()) {
            let paths = [etc::PASSWD, etc::GROUP];
            let [users, groups] = read_files(self.client().await?, project, image, paths).await?;
            write_once(&passwd, etc::passwd(users, (uid, gid)), 0o644)?;
            write_once(&group, etc::group(groups, gid), 0o644)?;
        }
        Ok((passwd, group))
    }
}

/// Reads files of an image, through a container that is never started.
pub(crate) async fn read_files<const N: usize>(
    client: &Client,
    project: &Project,
    image: &str,
    paths: [&str; N],
) -> Result<[Option<Vec<u8>>; N]> {
    let container = Container {
        image: image.to_owned(),
        entrypoint: Some(strings(&["never-started"])),
        labels: labels::of_project(project),
        ..Container::default()
    };
    let id = client.create(&format!("ringwall-read-{}", random_id()?), &container).await?;
    let reads = paths.map(|path| client.read_file(&id, path));
    let files = futures_util::future::try_join_all(reads).await;
    client.remove(&id).await?;
    let mut files = files.with_context(|| format!("cannot read the image {image}"))?;
    Ok(std::array::from_fn(|index| files[index].take()))
}
