//! This module gives a sandbox's home copies of the files that the user lists under `[home]`.
//!
//! The list is in the user's own settings. Credentials stay outside, and nothing is copied back.

mod briefing;
mod keys;
mod offer;
mod places;
mod select;
mod settings;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Once;

use anyhow::{Context, Result};
use ringwall_base::error::{Failure, hints};
use ringwall_base::excerpt::listed;
use ringwall_base::file_tree::open_below;
use ringwall_base::state::{cache_home, config_home, state_home};
use ringwall_base::{small_file, ui};
use ringwall_policy::{Policy, Source};
use ringwall_sandbox::secrets::locate;
use ringwall_sandbox::{Launcher, Plan};
use serde_json::json;

pub use self::briefing::{Workplace, write as brief};
use self::keys::KeyRemover;
pub use self::offer::offer;
pub use self::places::is_store_name;
use self::places::{Classifier, Kind};
use self::select::{Selected, Selection, Selector};
use crate::harness::{user_defaults, user_defaults_path};
use crate::mirror::Mirror;

/// A warning names this many files, which is enough to see what kind they are.
const NAMED_FILES: usize = 8;

/// A larger file is a program or data, and is not searched for keys.
const MAX_SEARCHED_BYTES: usize = 256 << 10;

/// These are the user's files that a project's sandboxes get.
pub struct HomeFiles {
    home: PathBuf,
    root: PathBuf,
    selection: Selection,
}

/// This is what the user should know of one copying.
#[derive(Default)]
struct Findings {
    left_out: Vec<String>,
    may_hold_keys: Vec<String>,
    /// Each secret that would replace a key maps to the file that has the key, and its server's host.
    wanted: BTreeMap<String, (String, Option<String>)>,
}

impl HomeFiles {
    /// Finds the files, and fails if the user has listed one that is refused.
    pub fn of_user(root: &Path, policy: &Policy) -> Result<HomeFiles> {
        let entries = user_defaults()?.home.files.unwrap_or_default();
        if entries.is_empty() {
            return Ok(HomeFiles {
                home: PathBuf::new(),
                root: root.into(),
                selection: Selection::default(),
            });
        }
        let setups = policy.setup.iter().flat_map(|setup| setup.secrets.values());
        let mut stores = vec![state_home()?, config_home()?, cache_home()?];
        for secret in policy.secrets.values().chain(setups) {
            if let Source::File(file) = &secret.source {
                stores.extend(locate(root, file));
            }
        }
        let home = std::env::home_dir().context("cannot find your home folder")?;
        let settings = user_defaults_path()?;
        Self::find(&home, root, &entries, &stores).map_err(|error| {
            let failure =
                Failure::usage(format!("cannot copy the [home] files of {}", settings.display()));
            let failure = hints(&error).iter().fold(failure, Failure::hint);
            error.context(failure)
        })
    }

    fn find(home: &Path, root: &Path, entries: &[String], stores: &[PathBuf]) -> Result<HomeFiles> {
        let listed =
            entries.iter().map(|entry| select::in_home(entry, home)).collect::<Result<_>>()?;
        let real = &home.canonicalize()?;
        let classifier = &Classifier::new(real, stores);
        let selection = Selector { home: real, classifier, listed }.select()?;
        Ok(HomeFiles { home: home.into(), root: root.into(), selection })
    }

    /// Readies the home of a sandbox that a person works in, and gives it their time zone and locale.
    pub async fn furnish(
        &self,
        launcher: &Launcher,
        plan: &mut Plan,
        is_in_place: bool,
    ) -> Result<()> {
        launcher.add_region(plan).await?;
        let policy = plan.accepted.policy();
        // Sandboxes in place have one home, and may start side by side.
        let _alone = launcher.project().state().lock("home")?;
        let mut mirror = Mirror::lasting(launcher.project().state(), &plan.home)?;
        self.copy(&mut mirror, policy, &[]).warn(&self.selection);
        let place = if is_in_place { Workplace::Checkout } else { Workplace::Clone };
        brief(&mirror.finish()?, policy, place)
    }

    /// Fills the home of one of the pipeline's authors. Its role has chosen the files in `except`.
    pub(crate) fn give_to_author(&self, plan: &Plan, except: &[&str]) -> Result<()> {
        static WARNED: Once = Once::new();
        let mut mirror = Mirror::once(&plan.home)?;
        let findings = self.copy(&mut mirror, plan.accepted.policy(), except);
        WARNED.call_once(|| findings.warn(&self.selection));
        Ok(())
    }

    fn copy(&self, mirror: &mut Mirror, policy: &Policy, except: &[&str]) -> Findings {
        let mut findings = Findings::default();
        for file in self.selection.files.iter().filter(|file| !except.contains(&file.path.as_str()))
        {
            if let Err(error) = self.copy_one(file, mirror, policy, &mut findings) {
                findings.left_out.push(format!("~/{}: {error:#}", file.path));
            }
        }
        for (path, earlier) in mirror.withdrawn_settings() {
            if let Err(error) = settings::install(mirror.folder(), &path, &earlier, &json!({})) {
                findings.left_out.push(format!("~/{path}: {error:#}"));
            }
        }
        findings
    }

    fn copy_one(
        &self,
        file: &Selected,
        mirror: &mut Mirror,
        policy: &Policy,
        findings: &mut Findings,
    ) -> Result<()> {
        let Selected { path, real, size, kind } = file;
        let source = open_below(&self.home, real)?;
        let is_program = source.metadata()?.permissions().mode() & 0o100 != 0;
        // A harness that runs outside may be writing its settings just now.
        let contents = small_file::read_stream(source, settings::MAX_BYTES.max(*size))?;
        let Kind::Settings(description) = kind else {
            // Plugins are published, and their examples are full of made-up keys.
            let is_searched =
                contents.len() <= MAX_SEARCHED_BYTES && !places::is_published(path.as_ref());
            if is_searched && str::from_utf8(&contents).is_ok_and(keys::seems_to_hold_key) {
                findings.may_hold_keys.push(format!("~/{path}"));
            }
            return mirror.file(path, &contents, is_program);
        };
        let all = settings::parse(path, &contents)?;
        let mut own = settings::for_sandbox(all, description, &self.home, &self.root);
        let mut remover = KeyRemover { policy, wanted: BTreeMap::new() };
        remover.remove(&mut own);
        findings
            .wanted
            .extend(remover.wanted.into_iter().map(|(name, host)| (name, (path.clone(), host))));
        let earlier = mirror.note_settings(path, own.clone());
        settings::install(mirror.folder(), path, &earlier, &own)
    }
}

impl Findings {
    fn warn(self, selection: &Selection) {
        let missing =
            selection.missing.iter().map(|path| format!("~/{}: it is not there", path.display()));
        let left_out = missing.chain(selection.refused.clone()).chain(self.left_out);
        for line in listed(left_out, NAMED_FILES) {
            ui::warn(format_args!("not copied: {line}"));
        }
        if !self.may_hold_keys.is_empty() {
            let files = listed(self.may_hold_keys, NAMED_FILES).join(", ");
            ui::warn(format_args!("the agent can read what seems to be a key in {files}"));
        }
        for (name, (path, host)) in self.wanted {
            ui::warn(format_args!(
                "a key in ~/{path} is left out. To use it, export {name} and add to ringwall.toml:\n  \
                 [secret.{name}]\n  hosts = [\"{}\"]",
                host.as_deref().unwrap_or("THE.HOST.THAT.TAKES.IT")
            ));
        }
    }
}

fn real_home() -> Result<PathBuf> {
    Ok(std::env::home_dir().context("cannot find your home folder")?.canonicalize()?)
}
