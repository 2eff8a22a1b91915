//! This module adds the mounts that protect a sandbox which Compose starts later, when the checkout
//! may have changed.

use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Context, Result};
use ringwall_base::state::make_private_folder;
use ringwall_docker::containers::Containers;
use ringwall_docker::{Container, Mount};
use ringwall_sandbox::WORKSPACE;
use ringwall_sandbox::engine::Access;
use ringwall_work::in_place::flat_name;

/// Makes a file that is about to be written at the top of the checkout read-only to the agent.
pub fn protect_new_file(agent: &mut Container, root: &Path, name: &str) {
    let mount = Mount::bind(root.join(name), format!("{WORKSPACE}/{name}"), Access::Read);
    agent.mounts.retain(|other| *other != mount);
    agent.mounts.push(mount);
}

/// Makes a later start fail if something in the checkout that is mounted over has gone.
///
/// The engine would make the missing path again, as root. It cannot make the target of a dangling
/// link. So `folder` gets a link to each such path, and the links are mounted in the wall, which
/// starts first and reads none of them.
pub fn require_mount_points(containers: &mut Containers, root: &Path, folder: &Path) -> Result<()> {
    // The engine's error shows this folder's name, so the name says what to do.
    let links = folder.join("if-missing-run-ringwall-policy-apply");
    make_private_folder(&links)?;
    for mount in &containers.agent.mounts {
        let inside = Path::new(mount.target()).strip_prefix(WORKSPACE).ok();
        let Some(path) = inside.filter(|path| path.file_name().is_some()) else { continue };
        let name = flat_name(path);
        let point = root.join(path);
        let link = links.join(&name);
        if !link.is_symlink() {
            symlink(point, &link).with_context(|| format!("cannot make {}", link.display()))?;
        }
        containers.wall.mounts.push(Mount::bind(link, format!("/required/{name}"), Access::Read));
    }
    Ok(())
}
