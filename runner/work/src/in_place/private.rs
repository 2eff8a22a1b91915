//! This module gives a sandbox in place its own copies of git's settings and hooks, which it may write.
//!
//! The copies last from one sandbox to the next, and take in what the user changes. Git on this
//! machine never obeys them.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ringwall_base::file_tree::FileTree;
use ringwall_base::git::Git;
use ringwall_base::state::{IN_PLACE, write_whole};
use ringwall_base::{checkout, small_file, ui};
use ringwall_sandbox::engine::utf8;
use ringwall_sandbox::{Launcher, Plan};

use super::flat_name;
use super::mounts::Mounts;
use super::repositories::{CheckoutRepository, SandboxView};
use crate::mirror::Mirror;

/// The copies are in this folder of [`IN_PLACE`].
const FOLDER: &str = "git";

/// This is far above the size of any real file of settings.
const MAX_SETTINGS_BYTES: u64 = 1 << 20;

/// Larger hooks than these in all are programs for the user's own platform. They stay read-only.
const MAX_HOOKS_BYTES: u64 = 16 << 20;

/// `wrapper.sh` has git load the library from here.
const SHIM: &str = "/ringwall/git/settings.so";

/// The image's own compiler builds the library, so that it fits the image's C library.
const COMPILE: &str = r#"command -v git > /dev/null && cd "$(mktemp -d)" &&
    printf %s "$1" | cc -shared -fPIC -O -x c -o shim - && cat shim"#;

pub(super) struct PrivateCopies<'a> {
    pub(super) launcher: &'a Launcher,
    pub(super) view: &'a SandboxView,
    pub(super) mounts: &'a mut [Mounts],
}

impl PrivateCopies<'_> {
    pub(super) async fn add(
        mut self,
        repositories: &[CheckoutRepository],
        plan: &mut Plan,
    ) -> Result<()> {
        if repositories.is_empty() {
            return Ok(());
        }
        let source = include_str!("settings_shim.c");
        // An image may have no shell to ask. Without the library, the settings stay read-only.
        let shim =
            self.launcher.ask_image(&plan.image, COMPILE, &[source]).await.unwrap_or_default();
        let _alone = self.launcher.project().state().lock(FOLDER)?;
        let mut settings = String::new();
        for repository in repositories {
            for folder in hook_folders(repository)? {
                self.replace(&folder, copy_hooks)?;
            }
            for file in
                [repository.common.join("config"), repository.folder.join("config.worktree")]
            {
                if !shim.is_empty()
                    && self.replace(&file, copy_settings)?
                    && let Some(inside) = self.view.inside(&file)
                {
                    settings += &format!(":{}:", utf8(&inside)?);
                }
            }
        }
        if !settings.is_empty() {
            plan.env.insert("RINGWALL_GIT_SETTINGS".to_owned(), settings);
            self.launcher.add_file(plan, SHIM, &shim)?;
            self.launcher.wrap(plan, &["git"])?;
        }
        Ok(())
    }

    /// Shows a copy in place of the read-only cover at `path`, if there is one and `fill` can make it.
    fn replace(
        &mut self,
        path: &Path,
        fill: fn(&Launcher, &Path, &Path) -> Result<()>,
    ) -> Result<bool> {
        let Some(inside) = self.view.inside(path) else { return Ok(false) };
        let folder = self.launcher.project().state().folder(Path::new(IN_PLACE).join(FOLDER))?;
        let copy = folder.join(flat_name(&inside));
        let Some(cover) = self.mounts.iter_mut().find_map(|mounts| mounts.read_only_cover(path))
        else {
            return Ok(false);
        };
        let filled = fill(self.launcher, cover.shown(), &copy);
        match &filled {
            Ok(()) => cover.show_writable(copy),
            Err(error) => ui::warn(format_args!("{} is read-only: {error:#}", inside.display())),
        }
        Ok(filled.is_ok())
    }
}

/// Lists the folders of hooks in which git tracks nothing. Tools such as Husky write theirs anew.
fn hook_folders(repository: &CheckoutRepository) -> Result<Vec<PathBuf>> {
    let mut folders = vec![repository.common.join("hooks")];
    let named = checkout::git(&repository.top, &["config", "--type=path", "core.hooksPath"]);
    let named = named.map(|path| repository.top.join(path));
    if let Some(folder) = named.as_ref().filter(|folder| !folders.contains(folder))
        && let Some(below) = folder.strip_prefix(&repository.top).ok()
        && let Some(below) = checkout::real_path(&repository.top, below)
        && below.file_name().is_some()
        && repository.list("--cached", &repository.path.join(&below))?.is_empty()
    {
        folders.push(repository.top.join(below));
    }
    folders.retain(|folder| folder.is_dir());
    Ok(folders)
}

fn copy_hooks(launcher: &Launcher, source: &Path, copy: &Path) -> Result<()> {
    let tree = FileTree::Folder(source.to_owned());
    let mut listed = tree.list("")?;
    listed.retain(|file| !file.path.ends_with(".sample"));
    small_file::check_size(listed.iter().map(|file| file.size).sum(), MAX_HOOKS_BYTES)?;
    let (files, others): (Vec<_>, Vec<_>) = listed.into_iter().partition(|file| file.is_file);
    let mut mirror = Mirror::lasting(launcher.project().state(), copy)?;
    for (file, contents) in files.iter().zip(tree.read(&files)?) {
        mirror.file(&file.path, &contents, file.is_program)?;
    }
    for link in others {
        mirror.link(&link.path, utf8(&source.join(&link.path).read_link()?)?)?;
    }
    mirror.finish().map(drop)
}

/// Brings the copy up to date. Beside it are the user's settings as they were when it last was.
fn copy_settings(launcher: &Launcher, source: &Path, copy: &Path) -> Result<()> {
    let users = small_file::read(source, MAX_SETTINGS_BYTES)?;
    let base = copy.with_extension("base");
    // An engine that copies files back could have brought a link.
    if copy.is_symlink() {
        fs::remove_file(copy)?;
    }
    let _ = fs::set_permissions(copy, Permissions::from_mode(0o644));
    let [own, earlier] = [copy, &base].map(|file| small_file::read(file, MAX_SETTINGS_BYTES).ok());
    if own.is_some() && earlier.as_ref() == Some(&users) {
        return Ok(());
    }
    let merged = own.zip(earlier).and_then(|(own, earlier)| merge([&own, &earlier, &users]).ok());
    // The file is written in place, since other sandboxes may have it mounted.
    fs::write(copy, merged.as_ref().unwrap_or(&users))?;
    launcher.user().own(copy)?;
    write_whole(&base, users)
}

/// Merges the sandbox's version, the earlier one and the user's. Where both have changed a place, the
/// user's lines come last, and so win.
fn merge(versions: [&[u8]; 3]) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir()?;
    let names = ["own", "earlier", "users"];
    for (name, text) in names.into_iter().zip(versions) {
        fs::write(folder.path().join(name), text)?;
    }
    Git::new(folder.path(), ["merge-file", "--stdout", "--union"]).args(names).bytes()
}
