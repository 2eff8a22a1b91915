//! This module reads a clone in a confined place with no network. All that comes back is as
//! untrusted as the clone.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use ringwall_sandbox::engine::{
    Access, Command, Finished, Limits, Offline, OfflineDescription, Share, TooMuchOutput, utf8,
};
use ringwall_sandbox::{Launcher, WORKSPACE};

use super::{Unsound, WorkspaceFolder};

const SCRIPT: &str = include_str!("reader.sh");

/// A reader has the user's git settings here, as its `XDG_CONFIG_HOME`.
const SETTINGS_FOLDER: &str = "/run/settings";

/// Packing some gigabytes on a busy laptop takes minutes. Without a deadline, a pipe in `.git`
/// would block the reader for ever.
const DEADLINE: Duration = Duration::from_secs(10 * 60);

/// A reader needs this much memory because git maps whole packs, and holds one large file at a
/// time.
const LIMITS: Limits = Limits { memory: 4 << 30, cpus: 1.0, pids: 256 };

/// This starts the readers of clones. Each runs in `image`, which is the sandbox's and has git.
#[derive(Clone)]
pub struct CloneReaders {
    pub launcher: Launcher,
    pub image: String,
}

/// A reader runs [`SCRIPT`] on one clone.
pub(super) struct CloneReader(Box<dyn Offline>);

impl CloneReaders {
    /// Starts a reader, which follows the git settings in the folder `settings`.
    pub(super) async fn start(
        &self,
        folder: &WorkspaceFolder,
        access: Access,
        settings: &Path,
    ) -> Result<CloneReader> {
        let settings = Share::new(settings, SETTINGS_FOLDER, Access::Read);
        let description = OfflineDescription {
            project: folder.project.clone(),
            user: self.launcher.user(),
            labels: folder.labels(),
            image: self.image.clone(),
            limits: LIMITS,
            shares: vec![folder.share(access), settings],
        };
        self.launcher.engine().start_offline(description).await.map(CloneReader)
    }
}

impl CloneReader {
    /// Returns what the script prints for the repository at `path`, in a file with no name. The
    /// clone is [`Unsound`] if the script fails on what it finds, or prints more than `limit`
    /// bytes.
    pub(super) async fn ask(
        &self,
        path: &Path,
        arguments: Vec<String>,
        input: &str,
        limit: u64,
    ) -> Result<File> {
        let folder = Path::new(WORKSPACE).join(path);
        let script = ["sh", "-c", SCRIPT, "reader.sh", utf8(&folder)?].map(str::to_owned);
        let command = Command {
            arguments: script.into_iter().chain(arguments).collect(),
            env: [("XDG_CONFIG_HOME".to_owned(), SETTINGS_FOLDER.to_owned())].into(),
            input: input.into(),
        };
        let finished = tokio::time::timeout(DEADLINE, self.0.run(command, limit)).await;
        let minutes = DEADLINE.as_secs() / 60;
        match finished
            .ok()
            .with_context(|| Unsound(format!("it was not read in {minutes} minutes")))?
        {
            Err(error) if error.is::<TooMuchOutput>() => {
                bail!(Unsound(format!("it is larger than {} MiB", limit >> 20)))
            }
            finished => judge(finished?),
        }
    }

    pub(super) async fn stop(self) -> Result<()> {
        self.0.stop().await
    }
}

/// Returns the script's output. If the script failed, the error says whether the clone is at fault.
fn judge(Finished { code, stdout, stderr }: Finished) -> Result<File> {
    let message = format!("{stderr} (exit {code})");
    match code {
        0 => Ok(stdout),
        // These codes are not the clone's fault: init failed, the image lacks a program, or a
        // signal came.
        125..=127 | 129.. => bail!(message),
        _ => bail!(Unsound(message)),
    }
}
