//! This module reads a project's own Dockerfile. Its commands run outside the wall, so it and every
//! file that it can copy count as policy, and are built only as they were accepted.

use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path};

use anyhow::{Context, Result, ensure};
use ringwall_base::error::Failure;

use crate::build_context::BuildContext;

/// The context is read and hashed at every start. It is for scripts and settings, not for sources.
const MAX_BYTES: u64 = 16 << 20;
const MAX_FILES: usize = 1000;

/// This build argument names Ringwall's agent image, for a Dockerfile that adds to it.
pub const AGENT_ARGUMENT: &str = "RINGWALL_AGENT_IMAGE";

/// This is a Dockerfile with its build context, which is its folder. A Dockerfile in the project's
/// root gets no other file, since every commit would change that context.
pub struct ProjectRecipe {
    pub dockerfile: String,
    pub files: BuildContext,
}

impl ProjectRecipe {
    /// Reads the Dockerfile at `path` in the project at `root`.
    pub fn read(root: &Path, path: &Path) -> Result<ProjectRecipe> {
        Self::read_context(root, path).with_context(|| {
            Failure::usage(format!("cannot use the Dockerfile {}", path.display()))
        })
    }

    fn read_context(root: &Path, path: &Path) -> Result<ProjectRecipe> {
        let root = root.canonicalize()?;
        let parts = path.components().filter(|part| *part != Component::CurDir);
        let file = parts.fold(root.clone(), |file, part| file.join(part));
        ensure!(
            file.canonicalize()? == file && file.starts_with(&root) && file.is_file(),
            "it must be a file inside the project, reached through no link"
        );
        let folder = file.parent().unwrap_or(&root);
        let relative = |path: &Path| -> Result<String> {
            Ok(path.strip_prefix(folder)?.to_str().context("a file's name is not UTF-8")?.into())
        };

        let mut files = BuildContext::default();
        let mut bytes = 0;
        let walk = walkdir::WalkDir::new(if folder == root { &file } else { folder });
        for (count, entry) in walk.into_iter().enumerate() {
            let entry = entry?;
            let name = relative(entry.path())?;
            let metadata = entry.metadata()?;
            bytes += metadata.len();
            ensure!(
                count < MAX_FILES && bytes <= MAX_BYTES,
                "its folder has more than {MAX_FILES} files or {} MiB; give it a folder of its own",
                MAX_BYTES >> 20
            );
            if metadata.is_dir() {
                continue;
            }
            ensure!(metadata.is_file(), "{name:?} beside it is a link or a special file");
            let content = std::fs::read(entry.path())?;
            match metadata.permissions().mode() & 0o100 {
                0 => files.add(&name, content),
                _ => files.add_program(&name, content),
            }
        }
        Ok(ProjectRecipe { dockerfile: relative(&file)?, files })
    }

    /// Returns a digest that changes with the Dockerfile and with every file of its context.
    pub fn digest(&self) -> String {
        self.files.digest()
    }

    pub fn builds_on_agent_image(&self) -> bool {
        let text = self.files.get(&self.dockerfile).unwrap_or_default();
        String::from_utf8_lossy(text).contains(AGENT_ARGUMENT)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn project() -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join("image")).unwrap();
        for file in ["Dockerfile", "main.py", "image/Dockerfile", "image/setup.sh"] {
            fs::write(root.path().join(file), file).unwrap();
        }
        root
    }

    #[test]
    fn the_digest_covers_all_that_a_build_can_copy_and_no_more() {
        let root = project();
        let digests = || {
            ["./Dockerfile", "image/Dockerfile"]
                .map(|path| ProjectRecipe::read(root.path(), path.as_ref()).unwrap().digest())
        };
        let before = digests();
        fs::write(root.path().join("main.py"), "edited").unwrap();
        assert_eq!(digests(), before);
        fs::write(root.path().join("image/setup.sh"), "edited").unwrap();
        assert_eq!(digests()[0], before[0]);
        assert_ne!(digests()[1], before[1]);
    }

    #[test]
    fn nothing_outside_the_project_enters_the_context() {
        let root = project();
        let other = project();
        std::os::unix::fs::symlink(other.path(), root.path().join("image/link")).unwrap();
        let outside = other.path().join("Dockerfile");
        for path in ["image/Dockerfile".as_ref(), "image/link/Dockerfile".as_ref(), &*outside] {
            assert!(ProjectRecipe::read(root.path(), path).is_err(), "{path:?}");
        }
    }
}
