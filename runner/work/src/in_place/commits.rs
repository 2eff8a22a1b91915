//! This module makes git in the sandbox commit what it would have committed outside, whatever the
//! mounts show.
//!
//! Each repository gets settings that hold for it alone and outrank its own. A cover is ignored, so
//! that git does not add it, and has a filter, so that git keeps what its index has.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ringwall_base::git::{ConfigText, GitSettings, SettingSource};
use ringwall_base::ui;
use ringwall_base::{checkout, sha256};
use ringwall_sandbox::engine::utf8;
use ringwall_sandbox::{CHECKOUT_CONFIG, Launcher, Plan, WORKSPACE, define_filter};

use super::covers::{self, Cover, FILTERS};
use super::mounts::Mounts;
use super::repositories::{CheckoutRepository, SandboxView, normalize, owner};
use super::{flat_name, hooks, warnings};

/// With any of these on, git would ask for a key that stays outside.
const SIGNING: [&str; 3] = ["commit.gpgSign", "tag.gpgSign", "tag.forceSignAnnotated"];

const IGNORE: &str = "core.excludesFile";
const ATTRIBUTES: &str = "core.attributesFile";

pub(super) struct GitConfigurer<'a> {
    pub(super) launcher: &'a Launcher,
    pub(super) view: &'a SandboxView,
    /// Every sandbox of the project has these settings.
    pub(super) shared: &'a GitSettings,
    /// These are the workspace's mounts, and those of a repository that lies outside the checkout.
    pub(super) mounts: &'a mut [Mounts],
    pub(super) plan: &'a mut Plan,
}

impl GitConfigurer<'_> {
    pub(super) fn configure(
        mut self,
        repositories: &[CheckoutRepository],
        covers: &[Cover],
    ) -> Result<()> {
        let covers_of = |path: Option<&PathBuf>| {
            let owner = |cover: &Cover| owner(repositories, &cover.path).map(|owner| &owner.path);
            covers.iter().filter(|cover| owner(cover) == path).collect::<Vec<_>>()
        };
        let mut configs = Vec::new();
        for repository in repositories {
            self.mend_paths(repository)?;
            let config = self.config_for(repository, &covers_of(Some(&repository.path)))?;
            configs.push((self.inside(&repository.folder)?, config));
        }
        let loose = covers_of(None);
        if !loose.is_empty() {
            configs.push((Path::new(WORKSPACE).join(".git"), self.config_for_new(&loose)?));
        }

        let mut includes = ConfigText::default();
        for (folder, config) in configs.iter().filter(|(_, config)| !config.as_str().is_empty()) {
            let target = format!("{CHECKOUT_CONFIG}-{}", flat_name(folder));
            let condition = format!("includeIf.gitdir:{}.path", covers::literal(utf8(folder)?));
            includes.set(&condition, &target);
            self.launcher.add_file(self.plan, &target, config.as_str().as_bytes())?;
        }
        if !includes.as_str().is_empty() {
            self.launcher.add_file(self.plan, CHECKOUT_CONFIG, includes.as_str().as_bytes())?;
            // This variable is how git passes on `git -c`. GIT_CONFIG_COUNT would not do: harnesses
            // drop variables with KEY in their names, and git then fails for want of
            // GIT_CONFIG_KEY_0.
            let parameters = format!("'include.path={CHECKOUT_CONFIG}'");
            self.plan.env.insert("GIT_CONFIG_PARAMETERS".to_owned(), parameters);
        }
        Ok(())
    }

    fn config_for(
        &mut self,
        repository: &CheckoutRepository,
        covers: &[&Cover],
    ) -> Result<ConfigText> {
        let settings = GitSettings::of(&repository.top)?;
        let mut config = differences(&settings, self.shared);
        hooks::redirect(self.view, repository, &mut config)?;

        let ignore = covers::ignore_file(settings.ignore(), covers, &repository.path)?;
        for (key, own, shared) in [
            (IGNORE, &ignore[..], self.shared.ignore()),
            (ATTRIBUTES, settings.attributes(), self.shared.attributes()),
        ] {
            if own != shared
                || settings.source(key).is_some_and(|from| from != SettingSource::Global)
            {
                self.add_patterns(&mut config, key, own)?;
            }
        }
        let attributes = covers::attributes(covers, &repository.path)?;
        if !attributes.is_empty() {
            define_filters(&mut config);
            self.add_attributes(repository, &attributes)?;
            warnings::of_unignored(repository, covers, &self.launcher.stand_in(&ignore, 0o644)?)?;
        }
        warnings::of_unreachable_files(self.view, repository)?;
        warnings::of_decomposed_names(repository, &settings)?;
        Ok(config)
    }

    /// Returns the settings for a repository that the agent makes in a project that has none.
    fn config_for_new(&mut self, covers: &[&Cover]) -> Result<ConfigText> {
        let mut config = ConfigText::default();
        let top = Path::new("");
        let ignore = covers::ignore_file(self.shared.ignore(), covers, top)?;
        self.add_patterns(&mut config, IGNORE, &ignore)?;
        let attributes = covers::attributes(covers, top)?;
        let attributes = [self.shared.attributes(), attributes.as_bytes()].concat();
        self.add_patterns(&mut config, ATTRIBUTES, &attributes)?;
        define_filters(&mut config);
        Ok(config)
    }

    fn add_patterns(&mut self, config: &mut ConfigText, key: &str, patterns: &[u8]) -> Result<()> {
        let target = format!("/ringwall/git/patterns-{}", sha256::short(patterns, 32));
        config.set(key, &target);
        self.plan.shares.retain(|mount| mount.target != target);
        self.launcher.add_file(self.plan, &target, patterns)
    }

    /// Shows `info/attributes` with `lines` added. Only that file outranks the checkout's own
    /// `.gitattributes`.
    fn add_attributes(&mut self, repository: &CheckoutRepository, lines: &str) -> Result<()> {
        // A nested worktree shares that file with another worktree. Its index is read-only in any
        // case.
        if repository.folder != repository.common && repository.top != self.view.root {
            return Ok(());
        }
        let file = repository.common.join("info/attributes");
        if file.symlink_metadata().is_err() {
            // A failure, as in a checkout that the user cannot write, leads to the warning below.
            let _ = checkout::make_folder_below(&repository.common, "info")
                .and_then(|info| checkout::write(&info, "attributes", ""));
        }
        let Some(own) = self.view.read(&file)?.filter(|_| self.view.is_plain(&file)) else {
            ui::warn(format_args!(
                "git in the sandbox may commit a hidden .env file as it is shown there, because {} \
                 cannot be covered. Make that a plain file",
                file.display()
            ));
            return Ok(());
        };
        self.show(&file, &format!("{own}{lines}"))
    }

    /// Corrects the paths that can differ in the sandbox:
    ///
    /// - where a `.git` file says that its repository is;
    /// - where a linked worktree's own folder says that the `.git` file is;
    /// - where a submodule's settings say that its files are.
    fn mend_paths(&mut self, repository: &CheckoutRepository) -> Result<()> {
        let top = self.inside(&repository.top)?;
        let folder = self.inside(&repository.folder)?;
        if self
            .view
            .pointer(&repository.top)
            .is_some_and(|path| normalize(&top.join(path)) != folder)
        {
            self.show(&repository.top.join(".git"), &format!("gitdir: {}\n", utf8(&folder)?))?;
        }
        // Git prunes a worktree that it does not find, and so would delete the user's HEAD and index.
        let (back, dot_git) = (repository.folder.join("gitdir"), top.join(".git"));
        let written = self.view.read(&back)?;
        if written.is_some_and(|path| normalize(&folder.join(path.trim_end())) != dot_git) {
            self.show(&back, &format!("{}\n", utf8(&dot_git)?))?;
        }
        for file in ["config", "config.worktree"].map(|name| repository.folder.join(name)) {
            let Some(own) = self.view.read(&file)? else { continue };
            let asked = repository.git(["config", "--file"]).arg(&file).arg("core.worktree");
            if asked.answer()?.is_some_and(|path| normalize(&folder.join(path)) != top) {
                let mut worktree = ConfigText::default();
                worktree.set("core.worktree", utf8(&top)?);
                self.show(&file, &format!("{own}\n{}", worktree.as_str()))?;
            }
        }
        Ok(())
    }

    fn inside(&self, outside: &Path) -> Result<PathBuf> {
        self.view.inside(outside).with_context(|| format!("{} is not mounted", outside.display()))
    }

    /// Shows the sandbox `text` in place of a file.
    fn show(&mut self, outside: &Path, text: &str) -> Result<()> {
        let stand_in = self.launcher.stand_in(text.as_bytes(), 0o644)?;
        for mounts in self.mounts.iter_mut() {
            if let Ok(path) = outside.strip_prefix(mounts.source()) {
                mounts.hide(path, &stand_in);
            }
        }
        Ok(())
    }
}

/// Returns the settings of this repository that git in the sandbox would not find by itself.
fn differences(settings: &GitSettings, shared: &GitSettings) -> ConfigText {
    let mut config = ConfigText::default();
    let everywhere = shared.pairs();
    for (key, value) in settings.pairs().into_iter().chain(settings.file_system_pairs()) {
        let is_seen = match settings.source(key) {
            Some(SettingSource::Repository) => true,
            Some(SettingSource::Global) => everywhere.contains(&(key, value)),
            Some(SettingSource::Elsewhere) | None => false,
        };
        if !is_seen {
            config.set(key, value);
        }
    }
    SIGNING.iter().filter(|key| settings.is_on(key)).for_each(|key| config.set(key, "false"));
    config
}

fn define_filters(config: &mut ConfigText) {
    FILTERS.iter().for_each(|kind| define_filter(config, &format!("ringwall-{kind}"), kind));
}
