//! A [`SmallDisk`] holds the state of a user's projects, so that a test can fill it.

use std::path::PathBuf;

use crate::{Program, Project};

/// The engine must see this mount, so it cannot be in a namespace that ends with the test.
pub struct SmallDisk(PathBuf);

impl SmallDisk {
    /// Mounts a disk of `size`, such as `32m`. It hides the accepted policy, so set that again.
    pub fn mount(project: &Project, size: &str) -> Self {
        let disk = Self(project.home.join(".local/state/ringwall/projects"));
        disk.set(&format!("size={size},mode=700,uid={}", Project::USER));
        disk
    }

    pub fn resize(&self, size: &str) {
        self.set(&format!("remount,size={size}"));
    }

    fn set(&self, options: &str) {
        Program::new("mount").args(["-t", "tmpfs", "-o", options, "small"]).arg(&self.0).ok();
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        Program::new("umount").arg("--lazy").arg(&self.0).run();
    }
}
