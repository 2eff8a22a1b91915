//! The container in which a clone is read. All that it says is as untrusted as the clone.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use ringwall_base::state::random_id;
use ringwall_sandbox::engine::{
    Access, Chunk, Container, ContainerId, Engine, Exec, Limits, Mount,
};
use ringwall_sandbox::engine::{Network, Stdio, Streams, utf8};
use ringwall_sandbox::sandbox::{INIT, Launcher, WORKSPACE};
use tokio::io::AsyncWriteExt;

use super::{Checkout, Unsound};

pub(super) const SCRIPT: &str = include_str!("reader.sh");

/// Where a reader has the user's git settings, as its `XDG_CONFIG_HOME`.
const SETTINGS_MOUNT: &str = "/run/settings";

/// Packing some gigabytes on a busy laptop takes minutes. A pipe in `.git` would take for ever.
const DEADLINE: Duration = Duration::from_secs(10 * 60);

/// Git maps whole packs, and holds one large file at a time.
const LIMITS: Limits = Limits { memory: 4 << 30, cpus: 1.0, pids: 256 };

/// Enough of git's complaints to see the cause.
const MESSAGE_BYTES: usize = 4096;

/// Starts readers. Only the property test has another kind than [`Containers`].
pub trait Readers: Sync {
    type Reader: Reader;

    /// `settings` is the folder of the git settings that the reader goes by.
    fn start(
        &self,
        checkout: &Checkout,
        access: Access,
        settings: &Path,
    ) -> impl Future<Output = Result<Self::Reader>> + Send;
}

/// Runs [`SCRIPT`] on one clone.
pub trait Reader: Send + Sync {
    /// What the script prints for the repository at `path`, in a file with no name. It is
    /// [`Unsound`] if the script fails on what it finds, or prints more than `limit` bytes.
    fn ask(
        &self,
        path: &Path,
        arguments: Vec<String>,
        input: &str,
        limit: u64,
    ) -> impl Future<Output = Result<File>> + Send;

    fn stop(self) -> impl Future<Output = Result<()>> + Send;
}

/// Starts each reader in a container of `image`, which is the sandbox's and has git.
#[derive(Clone)]
pub struct Containers {
    pub launcher: Launcher,
    pub image: String,
}

pub struct Contained {
    engine: Engine,
    id: ContainerId,
    /// The container ends with this, so it does not outlive a runner that is killed.
    /// The mutex is never locked: it only lets a reader be shared between threads.
    _stdin: std::sync::Mutex<Streams>,
}

impl Readers for Containers {
    type Reader = Contained;

    async fn start(
        &self,
        checkout: &Checkout,
        access: Access,
        settings: &Path,
    ) -> Result<Contained> {
        let engine = self.launcher.engine();
        let init = Mount::bind(self.launcher.init_program().await?, INIT, Access::Read);
        let tmp = Mount::Tmpfs { target: "/tmp".to_owned(), options: "mode=1777".to_owned() };
        let settings = Mount::bind(settings, SETTINGS_MOUNT, Access::Read);
        let env = [("HOME", "/tmp"), ("TMPDIR", "/tmp"), ("XDG_CONFIG_HOME", SETTINGS_MOUNT)];
        let container = Container {
            image: self.image.clone(),
            entrypoint: Some(confined(&["cat"])),
            user: Some(self.launcher.user().to_string()),
            env: env.map(|(name, value)| (name.into(), value.into())).into(),
            working_dir: Some("/".to_owned()),
            labels: checkout.labels(),
            mounts: vec![checkout.mount(access), init, tmp, settings],
            network: Network::None,
            limits: Some(LIMITS),
            stdio: Stdio::Pipes,
            ..Container::default()
        };
        let name = format!("ringwall-{}-read-{}", checkout.project.key(), random_id()?);
        let id = engine.create(&name, &container).await?;
        let started = async {
            let stdin = engine.attach(&id, Stdio::Pipes).await?;
            engine.start(&id).await.map(|()| stdin)
        };
        match started.await {
            Ok(stdin) => Ok(Contained { engine: engine.clone(), id, _stdin: stdin.into() }),
            Err(error) => engine.remove(&id).await.and(Err(error)),
        }
    }
}

impl Reader for Contained {
    async fn ask(
        &self,
        path: &Path,
        arguments: Vec<String>,
        input: &str,
        limit: u64,
    ) -> Result<File> {
        let folder = Path::new(WORKSPACE).join(path);
        let command = [confined(&["sh", "-c", SCRIPT, "reader.sh", utf8(&folder)?]), arguments];
        let exec = Exec { command: command.concat(), stdio: Stdio::Pipes, ..Exec::default() };
        let asked = tokio::time::timeout(DEADLINE, self.download(&exec, input, limit)).await;
        let minutes = DEADLINE.as_secs() / 60;
        asked.ok().with_context(|| Unsound(format!("it was not read in {minutes} minutes")))?
    }

    async fn stop(self) -> Result<()> {
        self.engine.remove(&self.id).await
    }
}

impl Contained {
    async fn download(&self, exec: &Exec, input: &str, limit: u64) -> Result<File> {
        let (process, Streams { input: mut stdin, mut output }) =
            self.engine.exec(&self.id, exec).await?;
        let write = async {
            // A script that ends without reading says why by its exit code.
            let _ = stdin.write_all(input.as_bytes()).await;
            let _ = stdin.shutdown().await;
            anyhow::Ok(())
        };
        let (mut file, mut size, mut message) = (tempfile::tempfile()?, 0, Vec::new());
        let read = async {
            while let Some(chunk) = output.next().await? {
                match chunk {
                    Chunk::Stdout(bytes) => {
                        size += bytes.len() as u64;
                        if size > limit {
                            bail!(Unsound(format!("it is larger than {} MiB", limit >> 20)));
                        }
                        file.write_all(&bytes)?;
                    }
                    Chunk::Stderr(bytes) if message.len() < MESSAGE_BYTES => message.extend(bytes),
                    Chunk::Stderr(_) => {}
                }
            }
            Ok(())
        };
        tokio::try_join!(write, read)?;
        judge_exit(self.engine.wait_exec(&process).await?, &message)?;
        Ok(file.rewind().map(|()| file)?)
    }
}

/// Says whose fault it is if the script failed.
pub(super) fn judge_exit(code: u8, message: &[u8]) -> Result<()> {
    let message = format!("{} (exit {code})", String::from_utf8_lossy(message).trim());
    match code {
        0 => Ok(()),
        // These are init's own failure, a program that the image lacks, and signals.
        125..=127 | 129.. => bail!(message),
        _ => bail!(Unsound(message)),
    }
}

/// Having no network does not stop a vsock. Init's filter does.
fn confined(command: &[&str]) -> Vec<String> {
    [INIT, "confine", "--"].iter().chain(command).map(ToString::to_string).collect()
}
