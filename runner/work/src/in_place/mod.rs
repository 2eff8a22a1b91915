//! This module plans a sandbox in place: the workspace is the user's own checkout, protected as far
//! as it can be.
//!
//! Landlock cannot subtract a path from a writable folder, so each protection is a mount. An
//! earlier agent may have written anything here, so no link is followed and no pointer believed.

mod case;
mod commits;
mod covers;
mod git;
mod hooks;
mod mounts;
mod private;
mod repositories;
pub(crate) mod scan;
mod script;
mod stand_ins;
mod survey;
mod warnings;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use ringwall_base::error::Failure;
use ringwall_base::project::{POLICY_FILE, Project};
use ringwall_base::sha256;
use ringwall_base::state::{BUILT, IN_PLACE, config_home, state_home};
use ringwall_base::ui;
use ringwall_base::user::User;
use ringwall_sandbox::accept::Snapshot;
use ringwall_sandbox::compose_files;
use ringwall_sandbox::engine::{Access, Feature, utf8};
use ringwall_sandbox::{Launcher, Plan, WORKSPACE};

use self::case::WeakCovers;
use self::commits::GitConfigurer;
use self::covers::{Cover, CoverContent};
use self::mounts::Mounts;
use self::private::PrivateCopies;
use self::survey::CheckoutSurvey;
use crate::{knowledge, skills};

const WARNING: &str = "the agent writes straight into your checkout. Git's hooks and settings are \
    its own copies and .env files are hidden, but a build, an editor or a script on this machine may \
    later run what it wrote. Unattended work belongs in a clone: `ringwall run --branch NAME`";

/// This records a checkout as it was when a sandbox was planned on it.
pub struct InPlace {
    root: PathBuf,
    user: User,
    /// These files would have been protected had they been there.
    absent: Vec<PathBuf>,
    /// This lists each `.git` below the top.
    repositories: Vec<PathBuf>,
    /// Git tracks files in these build folders.
    tracked: Vec<PathBuf>,
    weak_covers: WeakCovers,
}

impl InPlace {
    /// Plans a sandbox on the project's checkout.
    pub async fn plan(
        launcher: &Launcher,
        purpose: &str,
        accepted: Snapshot,
    ) -> Result<(InPlace, Plan)> {
        let (checkout, plan, refusal) = Self::plan_or_refuse(launcher, purpose, accepted).await?;
        refusal.map_or(Ok((checkout, plan)), |refusal| Err(refusal.into()))
    }

    /// Does what [`InPlace::plan`] does, but returns the plan even if no agent may start in it. The
    /// returned failure then says why.
    pub async fn plan_or_refuse(
        launcher: &Launcher,
        purpose: &str,
        accepted: Snapshot,
    ) -> Result<(InPlace, Plan, Option<Failure>)> {
        let project = launcher.project();
        let user = launcher.user();
        launcher.require(Feature::InPlace)?;
        refuse_too_wide(project)?;
        let kept = project.state().folder(IN_PLACE)?;
        let dockerfile = accepted.policy().sandbox.dockerfile.clone();
        let roots = accepted.policy().network.extra_roots.clone();
        let of_copies = accepted.policy().sandbox.compose_files.clone();
        let (mut plan, git) = launcher.plan_quietly(purpose, accepted, kept.join("home")).await?;

        let root = project.root();
        let mut mounts = Mounts::new(root, WORKSPACE);
        let named = [POLICY_FILE, compose_files::place::SHARED_SECCOMP]
            .into_iter()
            .chain(compose_files::FILES);
        let named = named.chain(skills::FOLDERS).chain(knowledge::FOLDERS).map(str::to_owned);
        for path in named.chain(roots).chain(dockerfile).chain(of_copies) {
            mounts.read_only(Path::new(&path));
        }
        let found = CheckoutSurvey::of(root)?;
        let outside = git::protect(root, &found.nested, &mut mounts)?;
        found.warn();
        git.warn_of_signatures();
        git.warn(true);
        let mut covers = found.unusable_repositories();
        for secret in &found.env_files {
            let Some(stand_in) = stand_ins::choose(&found.repositories, secret)? else { continue };
            mounts.hide(secret, &launcher.stand_in(&stand_in.contents, stand_in.mode)?);
            covers.push(Cover { path: secret.clone(), shows: stand_in.shows });
        }
        let mut own_programs = Vec::new();
        for path in &found.built {
            if make_mount_point(&root.join(path), user)? {
                // These folders lie side by side, since one inside another could be a link that an
                // agent left there.
                let own = kept.join(BUILT).join(flat_name(path));
                user.make_folder(&own)?;
                own_programs.extend([own.join(".bin"), own.join("bin")]);
                mounts.replace(path, own, Access::Write);
                covers.push(Cover { path: path.clone(), shows: CoverContent::Folder });
            }
        }
        // Compose reads `.env`, which can name more files to load.
        mounts.expect_none(Path::new(".env"));

        if let Some(top) = found.repositories.iter().find(|repository| repository.top == root) {
            warnings::of_other_branches(top, mounts.fixed())?;
        }

        let mut mounts: Vec<_> = [mounts].into_iter().chain(outside).collect();
        let CheckoutSurvey { view, repositories, .. } = &found;
        GitConfigurer {
            launcher,
            view,
            shared: &git.settings,
            mounts: &mut mounts,
            plan: &mut plan,
        }
        .configure(repositories, &covers)?;
        hooks::warn_of_failing(launcher, &plan.image, &found, &git.settings, &own_programs).await;

        let mut weak_covers = WeakCovers::default();
        let mut weakness = case::weakness(mounts.iter().flat_map(Mounts::covered));
        if let Some(weakness) = weakness.take_if(|_| plan.accepted.policy().sandbox.covers_optional)
        {
            ui::warn(weakness);
            let fixed = mounts
                .iter()
                .flat_map(|mounts| mounts.fixed().map(|path| mounts.source().join(path)));
            weak_covers = WeakCovers::note(fixed.collect());
        }
        PrivateCopies { launcher, view, mounts: &mut mounts }.add(repositories, &mut plan).await?;
        let mut absent = Vec::new();
        for mounts in mounts {
            absent.extend(mounts.absent().iter().cloned());
            plan.shares.extend(mounts.finish()?);
        }
        let CheckoutSurvey { nested: repositories, tracked, .. } = found;
        let checkout =
            InPlace { root: root.to_owned(), user, absent, repositories, tracked, weak_covers };
        Ok((checkout, plan, weakness.map(case::refusal)))
    }

    /// Returns the path that the user's current folder has in the sandbox.
    pub fn current_folder(&self) -> Result<String> {
        let current = std::env::current_dir()?;
        let inside = current.strip_prefix(&self.root).unwrap_or(Path::new(""));
        Ok(utf8(&Path::new(WORKSPACE).join(inside))?.trim_end_matches('/').to_owned())
    }

    /// Says what working in place cannot protect.
    pub fn warn_before(&self) {
        if can_write(&self.root, self.user) {
            ui::warn(WARNING);
        }
    }

    /// Names the new files that git, Compose or Ringwall would obey. A mount needs a file to
    /// cover, so these could not be kept from appearing.
    pub fn warn_after(&self) {
        self.weak_covers.warn_of_changes();
        let now = scan::scan(&self.root, &self.tracked).inspect_err(|error| ui::warn(error));
        let nested = now.into_iter().flat_map(|found| found.repositories);
        let nested = nested
            .filter(|dot_git| !self.repositories.contains(dot_git))
            .map(|dot_git| self.root.join(dot_git));
        let named = self.absent.iter().filter(|path| path.symlink_metadata().is_ok()).cloned();
        for path in named.chain(nested).collect::<std::collections::BTreeSet<_>>() {
            ui::warn(format_args!(
                "{} appeared while the sandbox ran; read it before you run git or Compose here",
                path.display()
            ));
        }
    }
}

/// Fails if the project contains the user's home folder or one of Ringwall's own. An agent that
/// could write those could accept its own policy.
pub fn refuse_too_wide(project: &Project) -> Result<()> {
    let folders = [Some(state_home()?), Some(config_home()?), std::env::home_dir()];
    for folder in folders.into_iter().flatten() {
        let real = folder.ancestors().find_map(|path| path.canonicalize().ok());
        if real.is_some_and(|real| real.starts_with(project.root())) {
            let root = project.root().display();
            let folder = folder.display();
            bail!(
                Failure::usage(format!("a sandbox on {root} could write {folder}"))
                    .hint("run Ringwall in a project's own folder")
            );
        }
    }
    Ok(())
}

/// Makes a folder to mount on, so that the engine does not make it as root. It returns false if
/// there can be no folder at `path`.
fn make_mount_point(path: &Path, user: User) -> Result<bool> {
    if let Ok(metadata) = path.symlink_metadata() {
        return Ok(metadata.is_dir());
    }
    if !path.parent().is_some_and(|parent| can_write(parent, user)) {
        return Ok(false);
    }
    user.make_folder(path).map(|()| true)
}

/// Returns one file name that stands for a whole path.
pub fn flat_name(path: &Path) -> String {
    sha256::short(path.as_os_str().as_encoded_bytes(), 32)
}

fn can_write(folder: &Path, user: User) -> bool {
    fs::metadata(folder).is_ok_and(|metadata| {
        let bit = match (metadata.uid() == user.uid(), metadata.gid() == user.gid()) {
            (true, _) => 0o200,
            (_, true) => 0o020,
            _ => 0o002,
        };
        metadata.mode() & bit != 0
    })
}
