//! This module lands the commits of a branch's clone, and tells the user what became of them.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ringwall_base::error::{self, Failure};
use ringwall_base::git::{Branch, Repository};
use ringwall_base::project::Project;
use ringwall_base::ui;
use ringwall_policy::Policy;
use ringwall_sandbox::Launcher;

use crate::workspace::{CloneReaders, Landing, Leftover, Workspace, WorkspaceFolder};

/// This holds all that is needed to bring a clone's commits back and land them.
pub struct Lander {
    pub(super) readers: CloneReaders,
    pub(super) repository: Repository,
    /// These sensitive files are relative to the top of the checkout, so the list stays right if
    /// the checkout moves.
    guarded: Vec<PathBuf>,
    /// These are the device and the inode of the checkout's folder.
    folder: Option<(u64, u64)>,
}

/// Returns the files that `policy` names, and Compose's files. They count as sensitive files, since
/// a change to one changes Ringwall's settings.
pub fn guarded_paths(project: &Project, policy: &Policy) -> Vec<PathBuf> {
    let prompts = policy.work.roles.values().filter_map(|role| role.prompt.as_ref());
    let named = policy.network.extra_roots.iter().chain(&policy.sandbox.dockerfile).chain(prompts);
    let named = named.chain(&policy.sandbox.compose_files);
    // Compose merges its files into the one that `ringwall init` wrote, and `.env` can name more.
    let named =
        named.map(String::as_str).chain(ringwall_sandbox::compose_files::FILES).chain([".env"]);
    named.map(|path| project.root().join(Path::new(path))).collect()
}

impl Lander {
    /// Prepares to read clones in `image`, which is the sandbox's.
    pub fn new(
        launcher: &Launcher,
        repository: Repository,
        image: &str,
        policy: &Policy,
    ) -> Lander {
        let relative = |path: &PathBuf| path.strip_prefix(repository.top()).unwrap_or(path).into();
        Lander {
            readers: CloneReaders { launcher: launcher.clone(), image: image.to_owned() },
            guarded: guarded_paths(launcher.project(), policy).iter().map(relative).collect(),
            folder: identity(repository.top()),
            repository,
        }
    }

    /// Points this at the checkout's new place, if its folder was renamed. The current folder is in
    /// the checkout, and so has moved with it.
    pub(super) fn follow_checkout(self) -> Lander {
        let current = std::env::current_dir().unwrap_or_default();
        let top =
            current.ancestors().find(|top| self.folder.is_some() && identity(top) == self.folder);
        let moved = top.filter(|top| *top != self.repository.top());
        let Some(Ok(repository)) = moved.map(Repository::around) else { return self };
        ui::note(format_args!(
            "The checkout has moved to {}. There, `{}` brings its runs, logs and kept clones along.",
            repository.top().display(),
            ringwall_base::git::claim_command(self.repository.top())
        ));
        Lander { repository, ..self }
    }

    /// Rebuilds the record of the clone of `branch`, if it is damaged.
    pub fn recover(&self, workspace: &Workspace, branch: &Branch) -> Result<()> {
        let tip = self.repository.tip(branch)?;
        let base = tip.map_or_else(|| self.repository.resolve("HEAD"), |tip| Ok(Some(tip)))?;
        base.map_or(Ok(()), |base| workspace.recover(&self.repository, branch, &base))
    }

    /// Lands the commits of a clone whose sandbox goes on running.
    pub async fn deliver(&self, folder: &WorkspaceFolder) -> Result<Landing> {
        Ok(self.land(folder).await?.0)
    }

    /// Lands the commits of a clone that no run is using, and deletes it unless it holds more.
    pub async fn settle(&self, workspace: &Workspace) -> Result<Landing> {
        let engine = self.readers.launcher.engine();
        workspace.vacate(engine).await?;
        let noted = workspace.after_setup(&self.readers, &self.repository).await;
        noted.map_err(|error| not_brought_back(workspace.folder(), error))?;
        let (landing, leftovers) = self.land(workspace.folder()).await?;
        if leftovers.is_empty() {
            workspace.discard(engine).await?;
        }
        workspace.folder().kept()?.iter().for_each(ui::note);
        Ok(landing)
    }

    async fn land(&self, folder: &WorkspaceFolder) -> Result<(Landing, Vec<Leftover>)> {
        let delivered = folder.deliver(&self.readers, &self.repository, &self.guarded).await;
        let (landing, leftovers) = delivered.map_err(|error| not_brought_back(folder, error))?;
        ui::note(&landing);
        Ok((landing, leftovers))
    }
}

fn not_brought_back(folder: &WorkspaceFolder, error: anyhow::Error) -> anyhow::Error {
    let Ok(Some(kept)) = folder.kept() else { return error };
    let failure = Failure::system(format!("cannot bring back the commits of {}", kept.branch))
        .hint(format!("the clone is kept, at {}; run no git in it here", kept.path.display()));
    // The cause's own hints come before the general advice, since they may say what to do first.
    let failure = error::hints(&error).iter().fold(failure, Failure::hint);
    error.context(failure.hint(kept.advice()))
}

fn identity(folder: &Path) -> Option<(u64, u64)> {
    fs::metadata(folder).ok().map(|metadata| (metadata.dev(), metadata.ino()))
}
