//! This module gives every sandbox the user's git settings.
//!
//! They are the sandbox's system settings, so the agent's `git config --global` and any
//! repository's own settings outrank them.

use std::fs::File;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use ringwall_base::git::{ConfigText, GitSettings, SettingSource};
use ringwall_base::sha256;
use ringwall_base::state::write_with_mode;
use ringwall_base::ui;

use crate::engine::{Access, Share};
use crate::{Launcher, Plan};

/// A sandbox has git's system settings here, which start with the image's own.
pub const SYSTEM_CONFIG: &str = "/etc/gitconfig";
const FILTER_SCRIPT: &str = "/ringwall/git/filter.sh";

/// A sandbox in place has here the settings that hold only for the checkout's own repositories.
pub const CHECKOUT_CONFIG: &str = "/ringwall/git/checkout";

/// Every stand-in (a file that is mounted in place of another) has this modification time, in Unix
/// time. Git's index notes the time, and so can never take the user's file for its stand-in.
/// `git_filter.sh` knows a stand-in by it too.
const STAND_IN_TIME: Duration = Duration::from_secs(946_684_800);

/// These are the user's git settings, together with those of one image.
pub struct GitSetup {
    pub settings: GitSettings,
    /// These are the image's own system settings.
    image_config: Vec<u8>,
}

impl Launcher {
    /// Gives `plan` the settings that are in effect in the project's checkout.
    pub(crate) async fn add_git(&self, plan: &mut Plan) -> Result<GitSetup> {
        let settings = GitSettings::of(self.project().root())?;
        let image_config = self.file_of_image(&plan.image, SYSTEM_CONFIG).await?;

        // These fallback filters come before the image's settings, which may define the real ones.
        let mut first = ConfigText::default();
        for filter in settings.filters().into_keys() {
            if settings.is_on(&format!("filter.{filter}.required")) {
                define_filter(&mut first, filter, "filtered");
            }
        }
        let mut last = ConfigText::default();
        settings.pairs().into_iter().for_each(|(key, value)| last.set(key, value));
        // If the user is root, the checkout's owner is not the sandbox's user, and git would refuse
        // it.
        last.set("safe.directory", "*");
        for (key, target, patterns) in [
            ("core.excludesFile", "/ringwall/git/ignore", settings.ignore()),
            ("core.attributesFile", "/ringwall/git/attributes", settings.attributes()),
        ] {
            if !patterns.is_empty() {
                self.add_file(plan, target, patterns)?;
                last.set(key, target);
            }
        }
        last.set("include.path", CHECKOUT_CONFIG);

        let parts = [first.as_str().as_bytes(), &image_config, b"\n", last.as_str().as_bytes()];
        self.add_file(plan, SYSTEM_CONFIG, &parts.concat())?;
        self.add_file(plan, FILTER_SCRIPT, include_bytes!("git_filter.sh"))?;
        // A git that was built for another prefix would look elsewhere for its system settings.
        plan.env.insert("GIT_CONFIG_SYSTEM".to_owned(), SYSTEM_CONFIG.to_owned());
        Ok(GitSetup { settings, image_config })
    }

    /// Gives `plan` the image's settings, and then those of the file `included`.
    pub async fn add_git_for_anyone(&self, plan: &mut Plan, included: &str) -> Result<()> {
        let image_config = self.file_of_image(&plan.image, SYSTEM_CONFIG).await?;
        let mut last = ConfigText::default();
        last.set("safe.directory", "*");
        last.set("include.path", included);
        plan.env.insert("GIT_CONFIG_SYSTEM".to_owned(), SYSTEM_CONFIG.to_owned());
        self.add_file(
            plan,
            SYSTEM_CONFIG,
            &[&image_config[..], b"\n", last.as_str().as_bytes()].concat(),
        )
    }

    /// Returns a file on this machine with these contents, to be mounted read-only. It never
    /// changes, so sandboxes that start side by side can share it.
    pub fn stand_in(&self, contents: &[u8], mode: u32) -> Result<PathBuf> {
        let name = format!("{}-{mode:o}", sha256::short(contents, 32));
        let path = self.project().state().folder("shown")?.join(name);
        let _alone = self.project().state().lock("shown")?;
        if !std::fs::read(&path).is_ok_and(|old| old == contents) {
            write_with_mode(&path, contents, mode)?;
        }
        let file = File::open(&path)?;
        let time = SystemTime::UNIX_EPOCH + STAND_IN_TIME;
        if file.metadata()?.modified()? != time {
            file.set_modified(time)?;
        }
        Ok(path)
    }

    /// Shows the sandbox a read-only file with these contents at `target`.
    pub fn add_file(&self, plan: &mut Plan, target: &str, contents: &[u8]) -> Result<()> {
        plan.shares.push(Share::new(self.stand_in(contents, 0o644)?, target, Access::Read));
        Ok(())
    }
}

impl GitSetup {
    pub fn warn_of_signatures(&self) {
        if self.settings.is_on("commit.gpgSign") {
            ui::warn(
                "commits made in the sandbox are not signed, because your key stays outside. \
                 `git rebase --force-rebase --gpg-sign BASE` signs those after BASE, and \
                 `sign = true` under [forge] signs those of `ringwall work`",
            );
        }
    }

    /// Says how else commits in the sandbox will differ from the user's. In a sandbox in place, git
    /// reads the repository's own settings too.
    pub fn warn(&self, is_in_place: bool) {
        let settings = &self.settings;
        for file in settings.withheld() {
            ui::warn(format_args!(
                "{} is not given to the sandbox, though git's settings name it as a file of \
                 patterns. If it is one, put `ignore` or `attributes` in its name",
                file.display()
            ));
        }
        let image_config = String::from_utf8_lossy(&self.image_config);
        for (filter, key) in settings.filters() {
            let is_defined = image_config.contains(&format!("[filter \"{filter}\"]"))
                || (is_in_place && settings.source(key) == Some(SettingSource::Repository));
            if is_defined || !settings.uses_filter(filter) {
                continue;
            }
            let outcome = match settings.is_on(&format!("filter.{filter}.required")) {
                true => "changes to its files cannot be committed there",
                false => "its files are committed unfiltered there",
            };
            ui::warn(format_args!(
                "git's filter {filter} does not run in the sandbox, so {outcome}. Install it in \
                 `[sandbox] dockerfile`, and define it there with `git config --system`"
            ));
        }
    }
}

/// Defines a filter that `git_filter.sh` carries out. `kind` is one of the kinds that the script
/// lists.
pub fn define_filter(config: &mut ConfigText, name: &str, kind: &str) {
    config.set(&format!("filter.{name}.clean"), &format!("sh {FILTER_SCRIPT} {kind} %f"));
    config.set(&format!("filter.{name}.smudge"), "cat");
    config.set(&format!("filter.{name}.required"), "true");
}
