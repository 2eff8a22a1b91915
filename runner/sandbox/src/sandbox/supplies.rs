//! The files that make any image fit to be an agent's: init, and an account for the user.
//!
//! They are read out of the images once, and kept in the state folder under each image's id.

use std::path::PathBuf;

use anyhow::{Context, Result};
use ringwall_base::state::{make_private_folder, random_id, state_home, write_with_mode};

use super::describe::{HOME, INIT, words};
use super::{Launcher, labels};
use crate::engine::{Access, Container, Mount};

pub struct Supplies {
    init: PathBuf,
    pub passwd: PathBuf,
    group: PathBuf,
}

impl Supplies {
    pub fn mounts(&self) -> Vec<Mount> {
        vec![
            Mount::bind(&self.init, INIT, Access::Read),
            Mount::bind(&self.passwd, "/etc/passwd", Access::Read),
            Mount::bind(&self.group, "/etc/group", Access::Read),
        ]
    }
}

impl Launcher {
    pub async fn supplies(&self, image: &str) -> Result<Supplies> {
        let (init, (passwd, group)) = tokio::try_join!(self.init_program(), self.accounts(image))?;
        Ok(Supplies { init, passwd, group })
    }

    /// Where the host has init, to be mounted at [`INIT`].
    pub async fn init_program(&self) -> Result<PathBuf> {
        let path = self.folder_for(&self.appliance).await?.join("ringwall-init");
        if !path.is_file() {
            let [program] = self.read_from(&self.appliance, [INIT]).await?;
            write_with_mode(&path, program.context("the appliance image has no init")?, 0o755)?;
        }
        Ok(path)
    }

    /// ssh, among others, will not run for a uid that has no name.
    async fn accounts(&self, image: &str) -> Result<(PathBuf, PathBuf)> {
        let (uid, gid) = (self.user.uid(), self.user.gid());
        let folder = self.folder_for(image).await?;
        let passwd = folder.join(format!("passwd-{uid}-{gid}"));
        let group = folder.join(format!("group-{gid}"));
        if !(passwd.is_file() && group.is_file()) {
            let [users, groups] = self.read_from(image, ["/etc/passwd", "/etc/group"]).await?;
            let account = format!("agent:x:{uid}:{gid}::{HOME}:/bin/sh");
            write_with_mode(&passwd, with_entry(users, &account), 0o644)?;
            write_with_mode(&group, with_entry(groups, &format!("agent:x:{gid}:")), 0o644)?;
        }
        Ok((passwd, group))
    }

    /// What `image` has at `path`. A file that it lacks is empty.
    pub(super) async fn file_of_image(&self, image: &str, path: &str) -> Result<Vec<u8>> {
        let copy =
            self.folder_for(image).await?.join(path.trim_start_matches('/').replace('/', "-"));
        if !copy.is_file() {
            let [file] = self.read_from(image, [path]).await?;
            write_with_mode(&copy, file.unwrap_or_default(), 0o644)?;
        }
        std::fs::read(&copy).with_context(|| format!("cannot read {}", copy.display()))
    }

    pub(super) async fn folder_for(&self, image: &str) -> Result<PathBuf> {
        let info = self.engine.image(image).await?;
        let id = info.with_context(|| format!("the engine has no image {image}"))?.id;
        let folder = state_home()?.join("images").join(id.replace(':', "-"));
        make_private_folder(&folder)?;
        Ok(folder)
    }

    /// Reads files through a container that is never started.
    async fn read_from<const N: usize>(
        &self,
        image: &str,
        paths: [&str; N],
    ) -> Result<[Option<Vec<u8>>; N]> {
        let container = Container {
            image: image.to_owned(),
            entrypoint: Some(words(&["never-started"])),
            labels: labels::of_project(&self.project),
            ..Container::default()
        };
        let id = self.engine.create(&format!("ringwall-read-{}", random_id()?), &container).await?;
        let reads = paths.map(|path| self.engine.read_file(&id, path));
        let files = futures_util::future::try_join_all(reads).await;
        self.engine.remove(&id).await?;
        let mut files = files.with_context(|| format!("cannot read the image {image}"))?;
        Ok(std::array::from_fn(|index| files[index].take()))
    }
}

/// An account file with `entry` in place of any line that has its name or its id.
fn with_entry(file: Option<Vec<u8>>, entry: &str) -> String {
    let file = file.unwrap_or_default();
    let shares = |line: &str, field| line.split(':').nth(field) == entry.split(':').nth(field);
    let text = String::from_utf8_lossy(&file);
    let others = text.lines().filter(|line| !shares(line, 0) && !shares(line, 2));
    others.chain([entry]).map(|line| format!("{line}\n")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_agent_replaces_an_account_with_its_id_or_name() {
        let image = b"root:x:0:\ndialout:x:20:\nagent:x:7:\nstaff:x:50:".to_vec();
        assert_eq!(with_entry(Some(image), "agent:x:20:"), "root:x:0:\nstaff:x:50:\nagent:x:20:\n");
        assert_eq!(with_entry(None, "agent:x:20:"), "agent:x:20:\n");
    }
}
