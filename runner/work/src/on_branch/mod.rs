//! This module plans a sandbox on a branch: the workspace is a clone, whose commits come back at
//! the end.

mod choose;
mod home;
mod lander;
mod target;

use std::path::PathBuf;

use anyhow::Result;
use ringwall_base::git::{Branch, Commit, Repository};
use ringwall_base::ui;
use ringwall_policy::{Decision, Policy, Question};
use ringwall_sandbox::accept::Snapshot;
use ringwall_sandbox::engine::{Access, Share};
use ringwall_sandbox::{Launcher, Live, Plan};
use url::Url;

pub use self::choose::{choose, choose_clone};
use self::home::BranchHome;
pub use self::home::{HOMES, TRANSCRIPTS};
pub use self::lander::{Lander, guarded_paths};
pub use self::target::BranchTarget;
use crate::setup::SetupClone;
use crate::unit::UnitId;
use crate::workspace::{self, REVIEWS_MOUNT, Workspace};

/// The containers of a sandbox that works on a branch have this label. Its value is the branch's
/// name.
pub const BRANCH_LABEL: &str = "ringwall.branch";

/// This is a branch that this process has taken, with its clone ready.
pub struct OnBranch {
    workspace: Workspace,
    lander: Lander,
    transcripts: PathBuf,
    /// This is true if no sandbox has had the clone.
    is_new: bool,
    is_new_home: bool,
    /// This plan has the image, and nothing of the branch.
    template: Plan,
    /// This is the default branch, with its last commit, if there is a setup that needs them.
    default: Option<(Branch, Commit)>,
}

impl OnBranch {
    /// Plans a sandbox on the branch's clone, which is made, or resumed if one was kept.
    pub async fn plan(
        launcher: &Launcher,
        repository: Repository,
        target: &BranchTarget,
        accepted: Snapshot,
    ) -> Result<(OnBranch, Plan)> {
        let project = launcher.project();
        let engine = launcher.engine();
        let workspace = Workspace::of_branch(project, &target.branch)?;
        workspace.vacate(engine).await?;
        let home = BranchHome::of(project, workspace.folder().key())?;
        let mut plan = launcher.plan("run", accepted, home.path.clone()).await?;
        let lander = Lander::new(launcher, repository, &plan.image, plan.accepted.policy());

        let template = plan.clone();
        let is_new = ready_clone(&workspace, &lander, target).await?;
        let waiting = workspace::parked(&lander.repository)?;
        waiting.iter().filter(|parked| parked.branch == target.branch).for_each(ui::warn);
        let is_new_home = home.make(launcher.user())?;

        plan.shares.extend([workspace.folder().share(Access::Write), home.logs_mount()]);
        plan.shares.extend(target.unit().and_then(|id| reviews(&lander.repository, &id)));
        let (variable, database) = home::OPENCODE_DATABASE;
        plan.env.insert(variable.to_owned(), database.to_owned());
        plan.labels.extend(workspace.folder().labels());
        plan.labels.insert(BRANCH_LABEL.to_owned(), target.branch.to_string());
        let transcripts = home.transcripts;
        let setup = plan.accepted.policy().setup.as_ref();
        let default = setup.and_then(|_| lander.repository.default_branch().ok());
        let tip = default.as_ref().map(|branch| lander.repository.tip(branch)).transpose()?;
        let default = default.zip(tip.flatten());
        let branch =
            OnBranch { workspace, lander, transcripts, is_new, is_new_home, template, default };
        Ok((branch, plan))
    }

    pub fn for_setup(&self) -> SetupClone<'_> {
        SetupClone {
            workspace: &self.workspace,
            repository: &self.lander.repository,
            readers: &self.lander.readers,
            default: self.default.as_ref().map(|(branch, tip)| (branch, tip)),
            template: &self.template,
            owner: self.workspace.folder().key(),
            is_new: self.is_new,
            is_new_home: self.is_new_home,
            is_for_work: true,
        }
    }

    /// Gives the clone the remote at `url`, if `policy` lets git fetch from there.
    pub async fn offer_remote(&self, policy: &Policy, name: &str, url: &Url) -> Result<()> {
        let port = url.port_or_known_default().unwrap_or_default();
        let target = format!("{}://{}:{port}", url.scheme(), url.host_str().unwrap_or_default());
        let path = &format!("{}/info/refs?service=git-upload-pack", url.path());
        let may_fetch = target.parse().is_ok_and(|target| {
            let question = Question::Request { target: &target, method: "GET", path };
            matches!(policy.decide(question), Decision::Allow(_))
        });
        if !may_fetch {
            return Ok(());
        }
        let Lander { readers, repository, .. } = &self.lander;
        self.workspace.add_remote(readers, repository, name, url.as_str()).await
    }

    /// Lands the commits, and deletes the clone if that loses nothing. Call it once the sandbox has
    /// stopped.
    pub async fn finish(self) -> Result<()> {
        self.lander.follow_checkout().settle(&self.workspace).await?;
        ui::note(format_args!("Transcripts are in {}", self.transcripts.display()));
        Ok(())
    }
}

/// Resumes the kept clone or makes a new one, and says whether the clone is new.
async fn ready_clone(
    workspace: &Workspace,
    lander: &Lander,
    target: &BranchTarget,
) -> Result<bool> {
    let repository = &lander.repository;
    let branch = &target.branch;
    lander.recover(workspace, branch)?;
    if let Some(record) = workspace.folder().clone_record()? {
        record.cut_branch_if_set_aside(repository)?;
        // If the branch is not where the clone left it, a new clone is better, unless that loses work.
        if repository.tip(branch)?.as_ref() != Some(record.last_given())
            && let Err(error) = lander.settle(workspace).await
        {
            ui::warn(format_args!("{error:#}"));
        }
    }
    if workspace.folder().has_clone() {
        ui::note(format_args!("Resuming the kept clone of {branch}."));
        workspace.resume(&lander.readers, repository).await?;
        return Ok(false);
    }
    let tip = target.cut(repository)?;
    workspace.make(repository, branch, &tip)?;
    Ok(true)
}

/// Shares the unit's reviews read-only. Their folder is made if it is missing, so that a review
/// that is written later is seen.
fn reviews(repository: &Repository, id: &UnitId) -> Option<Share> {
    let all = repository.top().join(workspace::REVIEWS);
    let own = all.join(id.to_string());
    // A landed commit can turn either folder into a link to any folder of the user's.
    if all.is_symlink() || own.is_symlink() {
        ui::warn(format_args!("{} is behind a link, so it is left out", own.display()));
        return None;
    }
    let made = repository.make_folder(&own).inspect_err(|error| ui::warn(error));
    let share = Share::new(own, format!("{REVIEWS_MOUNT}/{id}"), Access::Read);
    made.ok().map(|()| Share { may_be_copied: true, ..share })
}

/// Returns the names by which people refer to a running sandbox: its branch, if it has one, and its
/// id.
pub fn names(live: &Live) -> Vec<String> {
    live.labels
        .get(BRANCH_LABEL)
        .cloned()
        .into_iter()
        .chain([live.folder.id().to_owned()])
        .collect()
}
