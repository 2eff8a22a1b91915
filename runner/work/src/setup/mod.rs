//! This module readies a workspace and a home with the project's `setup`, and runs that no more
//! often than `setup_inputs` demands.
//!
//! A new clone gets a copy of a stored result, which is first made if there is none. Anywhere else
//! setup runs on the spot, unless a stamp says that it has done so for the same inputs.
//!
//! ```text
//! setups/            `forget` deletes all of it, and nothing here is needed to resume work
//!   epoch            a random text that is part of every key
//!   in-place         the stamp of the checkout. A clone has its own beside it
//!   results/KEY-ID/  what the sandbox ID made: see `results`
//!   preflights/      what the gates did before any work
//! ```

mod cache;
mod command;
mod key;
mod making;
mod overlay;
mod results;
mod stamp;
mod tree;
mod turn;

use std::path::PathBuf;

use anyhow::Result;
use ringwall_base::git::{Branch, Commit, Repository};
use ringwall_base::project::Project;
use ringwall_base::ui;
use ringwall_policy::Setup;
use ringwall_sandbox::{Launcher, Plan};

pub use self::cache::forget as forget_downloads;
pub use self::command::PURPOSE;
use self::key::Keys;
use self::making::Making;
pub use self::results::{MAX_AGE, forget_own};
use self::stamp::Stamp;
pub use self::turn::take_turn;
use crate::workspace::{CloneReaders, Workspace, discard_folder};

/// This folder is in the project's state.
pub const FOLDER: &str = "setups";

/// This is what a caller is told while a place is readied.
pub enum Notice<'a> {
    /// Another step or command is running setup for the same inputs.
    Waiting,
    Starting,
    /// Setup's sandbox has this id, and nothing has run there yet.
    Started(&'a str),
    Output(&'a [u8]),
    /// The place has what setup made earlier, in the sandbox with this id.
    Reused(&'a str),
}

type Tell<'a> = &'a mut dyn FnMut(Notice) -> Result<()>;

/// This is a clone that is to be readied.
#[derive(Clone, Copy)]
pub struct SetupClone<'a> {
    pub workspace: &'a Workspace,
    pub repository: &'a Repository,
    pub readers: &'a CloneReaders,
    /// No agent can write this branch, which is at this commit.
    pub default: Option<(&'a Branch, &'a Commit)>,
    /// This plan has the image, and no workspace, role or files of one step.
    pub template: &'a Plan,
    /// A result that is made from an agent's commit serves only clones with this same owner.
    pub owner: &'a str,
    /// This is true if no sandbox has had the clone.
    pub is_new: bool,
    pub is_new_home: bool,
    /// This is true if an agent will commit here, so that setup's files must be told from its work.
    pub is_for_work: bool,
}

/// This is what came of readying a place.
#[derive(Clone, Default)]
pub struct Readied {
    /// This is setup's exit code.
    pub code: u8,
    /// Git now ignores these files and folders, which setup added to a clone for work.
    pub added: Vec<String>,
}

/// Readies the workspace and the home of `plan`, if its policy has a setup. The workspace is
/// `clone`, or else the checkout. If this is cancelled, [`crate::workspace::sweep`] removes what it
/// leaves.
pub async fn ready(
    launcher: &Launcher,
    plan: &Plan,
    clone: Option<SetupClone<'_>>,
    mut tell: impl FnMut(Notice) -> Result<()>,
) -> Result<Readied> {
    let Some(setup) = &plan.accepted.policy().setup else { return Ok(Readied::default()) };
    let keys = Keys::of(launcher, plan, setup).await?;
    Readying { launcher, plan, setup, clone, keys }.run(&mut tell).await
}

/// Deletes every stored result, and makes every stamp void, so that setup runs anew everywhere.
pub fn forget(project: &Project) -> Result<()> {
    discard_folder(project, &project.state().path().join(FOLDER))
}

struct Readying<'a> {
    launcher: &'a Launcher,
    plan: &'a Plan,
    setup: &'a Setup,
    clone: Option<SetupClone<'a>>,
    /// There are no keys if the policy lists no inputs.
    keys: Option<Keys<'a>>,
}

impl Readying<'_> {
    async fn run(&self, tell: Tell<'_>) -> Result<Readied> {
        let Some(keys) = &self.keys else { return Ok(self.on_the_spot(tell).await?.0) };
        let top = self.top();
        let key = match keys.of_files(&top) {
            Ok(key) => key,
            Err(error) => {
                ui::warn(format_args!("setup's result is not reused: {error:#}"));
                return Ok(self.on_the_spot(tell).await?.0);
            }
        };
        let stamp = Stamp::at(self.stamp_path(), &top, self.plan)?;
        if let Some(sandbox) = stamp.vouches_for(&key.digest) {
            return tell(Notice::Reused(&sandbox)).map(|()| Readied::default());
        }
        stamp.remove()?;
        let mut copied = None;
        if let Some(clone) = self.clone.filter(|clone| clone.is_new) {
            let Readying { launcher, plan, setup, .. } = *self;
            copied = Making { launcher, plan, setup, clone, keys, key: &key }.fill(tell).await?;
        }
        let (readied, sandbox) = match copied {
            Some(copied) => copied,
            None => {
                key.warn_of_idle_patterns();
                self.on_the_spot(tell).await?
            }
        };
        // Setup may write its own inputs, as when it makes a lockfile, so they are read again.
        if readied.code == 0
            && self.clone.is_none_or(|clone| clone.is_for_work)
            && let Ok(after) = keys.of_files(&top)
        {
            stamp.write(&key.digest, &after.digest, &sandbox, self.launcher.user())?;
        }
        Ok(readied)
    }

    /// Runs setup on the place itself, and also returns the id of its sandbox.
    async fn on_the_spot(&self, tell: Tell<'_>) -> Result<(Readied, String)> {
        let Readying { launcher, plan, setup, clone, .. } = *self;
        run_on(launcher, plan, setup, clone, tell).await
    }

    fn top(&self) -> PathBuf {
        let checkout = || self.launcher.project().root().to_owned();
        self.clone.map_or_else(checkout, |clone| clone.workspace.folder().path())
    }

    fn stamp_path(&self) -> PathBuf {
        let in_place = || self.launcher.project().state().path().join(FOLDER).join("in-place");
        self.clone.map_or_else(in_place, |clone| clone.workspace.folder().beside("setup.json"))
    }
}

/// Runs setup on the workspace and the home of `plan`, and also returns the id of its sandbox.
async fn run_on(
    launcher: &Launcher,
    plan: &Plan,
    setup: &Setup,
    clone: Option<SetupClone<'_>>,
    tell: Tell<'_>,
) -> Result<(Readied, String)> {
    let for_work = clone.filter(|clone| clone.is_for_work);
    if let Some(clone) = for_work {
        clone.workspace.before_setup(clone.readers, clone.repository, clone.is_new).await?;
    }
    let untouched = clone.filter(|clone| clone.is_new && clone.is_new_home);
    if untouched.is_some() {
        cache::restore(launcher, &plan.home)?;
    }
    let ran = command::run(launcher, plan, &setup.command, tell).await?;
    if let Some(clone) = untouched.filter(|_| ran.code == 0)
        && let Some(trusted) = clone.default_commit_with_same_code()?
    {
        cache::save(launcher, &plan.home, &trusted);
    }
    let added = match for_work {
        Some(clone) => clone.workspace.after_setup(clone.readers, clone.repository).await?,
        None => Vec::new(),
    };
    Ok((Readied { code: ran.code, added }, ran.sandbox))
}

impl SetupClone<'_> {
    /// Returns the clone's branch, and the commit that the clone was made at.
    fn origin(&self) -> Result<(Branch, Commit)> {
        let record = self.workspace.folder().clone_record()?;
        let record = record.ok_or_else(|| anyhow::anyhow!("there is no clone to set up"))?;
        Ok((record.branch, record.base))
    }

    fn default_commit_with_same_code(&self) -> Result<Option<Commit>> {
        let Some((_, tip)) = self.default else { return Ok(None) };
        crate::unit::fork_with_same_code(self.repository, &self.origin()?.1, tip)
    }
}
