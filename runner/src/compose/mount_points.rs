//! This module readies a sandbox in place for a later start, when the checkout may have changed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ringwall_docker::containers::POLICY;
use ringwall_docker::{Container, Mount};
use ringwall_protocol::compose::{CHECKOUT, STEPS};
use ringwall_sandbox::engine::{Access, Share, utf8};
use ringwall_sandbox::paths::PROXY;
use ringwall_sandbox::{Plan, WORKSPACE};

use super::sandboxes::Sandboxes;
use super::service::{Service, volume};

/// Makes a file that is about to be written at the top of the checkout read-only to the agent. One of
/// Ringwall's that it replaces needs no cover any more.
pub(super) fn protect_new_file(plan: &mut Plan, root: &Path, name: &str, replaced: &[&str]) {
    let cover =
        |name: &str| Share::new(root.join(name), format!("{WORKSPACE}/{name}"), Access::Read);
    plan.shares.retain(|share| replaced.iter().chain([&name]).all(|name| *share != cover(name)));
    plan.shares.push(cover(name));
}

/// Adds the first step, called `name`. It compares the policy with the accepted one, and makes each mount
/// point that has gone. The engine would make that as root.
pub(super) fn add_step(all: &mut Sandboxes, name: String, root: &Path) -> Result<()> {
    let proxy = all.agent.proxy.container.clone();
    let mut step = Service::like(name.clone(), &proxy, &[PROXY, "compose", "in-place", &name]);
    step.container.mounts.extend(proxy.mounts.into_iter().filter(|mount| mount.target() == POLICY));
    step.container.mounts.push(Mount::bind(root, CHECKOUT, Access::Write));
    step.container.mounts.push(volume(&all.steps, STEPS, Access::Write));
    let mut points = BTreeMap::new();
    for Service { container, .. } in all.services() {
        points.extend(in_checkout(container, root));
    }
    for (path, is_folder) in points.iter().filter(|(path, _)| path.file_name().is_some()) {
        let kind = if *is_folder { "folder" } else { "file" };
        step.add_arguments([format!("--{kind}={}", utf8(path)?)]);
    }
    all.others.push(step);
    Ok(())
}

/// Lists the paths of the checkout that `container` mounts or mounts over, and says which are folders.
fn in_checkout(container: &Container, root: &Path) -> Vec<(PathBuf, bool)> {
    let is_workspace = |mount: &Mount| mount.target() == WORKSPACE;
    let has_workspace = container.mounts.iter().any(is_workspace);
    let mut paths = Vec::new();
    for mount in &container.mounts {
        let Mount::Bind { source, target, .. } = mount else { continue };
        let covered = Path::new(target).strip_prefix(WORKSPACE).ok().filter(|_| has_workspace);
        let both = covered.into_iter().chain(source.strip_prefix(root));
        paths.extend(both.map(|path| (path.to_owned(), source.is_dir())));
    }
    paths
}
