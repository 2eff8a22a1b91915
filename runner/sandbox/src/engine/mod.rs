//! The engine boundary: all that the runner needs of whatever runs its sandboxes.
//!
//! The unit here is a whole sandbox, not a container. An [`Engine`] starts one from a
//! [`Description`], finds it again, and removes it. An [`Instance`] is one that it has started.

mod description;
mod journal;
mod process;
mod resumable;

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::fmt::Debug;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use ringwall_base::project::Project;
use ringwall_base::state::SandboxFolder;
use ringwall_policy::Policy;
use ringwall_protocol::control::{Request, Response};
use tokio::sync::watch;

pub use self::description::{Access, Description, Labels, Limits, OfflineDescription, Share, utf8};
pub use self::journal::Journal;
pub use self::process::{
    Attached, Chunk, Command, Finished, Input, Output, Pipe, Process, Stdio, Streams, TooMuchOutput,
};
pub use self::resumable::{Exec, Execs, Resumable};
use crate::accept::Snapshot;
use crate::secrets::Secrets;

/// Something that runs sandboxes, such as Docker.
#[async_trait]
pub trait Engine: Debug + Send + Sync {
    /// Whether this engine has `feature`. Nothing that it lacks is ever asked of it.
    fn offers(&self, feature: Feature) -> bool;

    /// Whether `error` came from talking to this engine, and if so, how that failed.
    fn fault_of(&self, error: &anyhow::Error) -> Option<Fault>;

    /// Fails unless sandboxes can run here, and gets the image of the wall and the proxy.
    async fn prepare(&self) -> Result<()>;

    /// Gets the agent's image for the project at `root`, and gives its name.
    async fn agent_image(&self, root: &Path, policy: &Policy) -> Result<String>;

    /// An id that changes whenever the contents of `image` do.
    async fn image_id(&self, image: &str) -> Result<String>;

    /// The regular file at `path` in `image`, if there is one. No code of the image runs.
    async fn read_image_file(
        &self,
        project: &Project,
        image: &str,
        path: &str,
    ) -> Result<Option<Vec<u8>>>;

    /// Starts the wall, the proxy, any copies of services, and last the agent's init. Copies start
    /// only after a proof of their own. `secrets` must reach the proxy alone, and never a disk.
    ///
    /// The streams are init's, and are empty for [`Stdio::Logged`]. After an error, parts of the
    /// sandbox may be left for [`Engine::remove`].
    async fn start(
        &self,
        description: &Description,
        secrets: &Secrets,
    ) -> Result<(Arc<dyn Instance>, Streams)>;

    /// Starts a confined place with no network and no proxy, for Ringwall's own scripts.
    async fn start_offline(&self, description: OfflineDescription) -> Result<Box<dyn Offline>>;

    /// The project's sandboxes whose agent runs, whichever process started them.
    async fn running(&self, project: &Project) -> Result<Vec<Found>>;

    /// The ids of the project's sandboxes of which any part is left, running or not.
    async fn remains(&self, project: &Project) -> Result<BTreeSet<String>>;

    /// The keys of the projects that may have a running sandbox.
    async fn busy_projects(&self) -> Result<BTreeSet<String>>;

    /// Ends a sandbox that has started. After success, no untrusted code of it runs, its audit log on
    /// this machine is complete, and each writable [`Share`] holds what it wrote. What is left of it
    /// waits for [`Engine::remove`].
    ///
    /// If the engine has lost the sandbox's files for good, it notes that in `folder` and succeeds.
    async fn end(&self, project: &Project, folder: &SandboxFolder) -> Result<()> {
        self.remove(project, folder.id()).await
    }

    /// Does all that [`Engine::end`] does, however far the sandbox had got, and removes every part.
    async fn remove(&self, project: &Project, sandbox: &str) -> Result<()>;

    /// Kills all that carries a label with this value. Success means that none of it can still
    /// write a share, and that those hold what it wrote.
    async fn remove_labelled(&self, label: &str, value: &str) -> Result<()>;

    /// Removes what the project's sandboxes have in common, unless one of them is left.
    async fn clean_up(&self, project: &Project) -> Result<()>;

    /// Brings this machine's copy of the log of Compose's sandbox up to date, if it has only a copy. No
    /// runner looks after that sandbox.
    async fn fetch_unattended_log(&self, _: &Project) -> Result<()> {
        Ok(())
    }

    /// Removes the images that it made for this user and that newer ones have replaced, and names them.
    async fn prune_images(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}

/// A sandbox that an engine has started.
///
/// While it runs, the engine keeps the audit log in [`Description::folder`] up to date. A local
/// engine can let the proxy write there, and another copies what is new.
#[async_trait]
pub trait Instance: Debug + Send + Sync {
    /// The agent's first process, which is init.
    fn init(&self) -> &dyn Attached;

    /// Sends init a signal, such as `SIGTERM`. It is no error if init has ended.
    async fn signal(&self, signal: &str) -> Result<()>;

    /// Starts a command that is confined as the agent is. A cut connection to the engine must
    /// neither end it nor lose any of its output.
    async fn run(&self, command: Command) -> Result<Box<dyn Process>>;

    /// Does the same, and writes `journal` if the command can outlive this runner. If that holds the
    /// command already, this takes the running one over.
    async fn run_journaled(&self, command: Command, _: Journal) -> Result<Box<dyn Process>> {
        self.run(command).await
    }

    /// Starts such a command for a person. An empty one is a shell. Its input comes from the streams.
    async fn enter(&self, command: Command, stdio: Stdio) -> Result<(Box<dyn Attached>, Streams)>;

    /// Hands the proxy the text of a new policy, which it follows from the next [`Request::Reload`].
    async fn take_policy(&self, text: &str) -> Result<()>;

    /// Replaces the values of these secrets, each whole or not at all. The proxy notices by itself.
    async fn take_secrets(&self, secrets: &Secrets) -> Result<()>;

    /// Sends the proxy a control message, and gives its answer.
    async fn control(&self, request: &Request) -> Result<Response>;

    /// Opens a pipe that carries [`ringwall_protocol::tunnel`].
    async fn tunnel(&self, tunnel: Tunnel) -> Result<Box<dyn Pipe>>;

    /// Keeps the proxy running and its siblings in reach. It fails when the sandbox is beyond
    /// repair, as when its wall has ended. Only the runner that started the sandbox calls this.
    async fn supervise(&self, policy: watch::Receiver<Snapshot>) -> Result<Infallible>;

    /// The code with which the proxy last ended, if [`Instance::supervise`] has had to restart it.
    fn proxy_exit(&self) -> Option<u8>;

    /// The last lines that a part printed, if the engine has kept them.
    async fn last_lines(&self, part: Part) -> Result<String>;

    /// Whether the kernel killed one of the agent's processes for lack of memory.
    async fn ran_out_of_memory(&self) -> Result<bool>;

    /// How many processes and threads the agent has.
    async fn process_count(&self) -> Result<u64>;

    /// How a copy of a service was killed, if one was. A copy that ended by itself does not count.
    async fn killed_copy(&self) -> Result<Option<Kill>>;
}

/// A confined place with no network, in which a clone that an agent has had can be read. It must not
/// outlive the runner.
#[async_trait]
pub trait Offline: Send + Sync {
    /// Runs a command to its end. It fails with [`TooMuchOutput`] if that prints more than `limit`
    /// bytes. After a cut connection the engine may run the command again from its start.
    async fn run(&self, command: Command, limit: u64) -> Result<Finished>;

    /// Ends the place, which then removes itself. After success, each writable [`Share`] holds what
    /// was written there.
    async fn stop(self: Box<Self>) -> Result<()>;
}

/// A running sandbox, as an engine finds it again.
pub struct Found {
    pub id: String,
    pub labels: Labels,
    pub instance: Arc<dyn Instance>,
}

/// What only an engine on the user's own machine can be expected to have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum Feature {
    #[strum(to_string = "work in place")]
    InPlace,
    #[strum(to_string = "`--mount`")]
    ExtraMounts,
    #[strum(to_string = "`publish`")]
    Publish,
    #[strum(to_string = "a `host:` service")]
    HostServices,
    #[strum(to_string = "`--network`, or a service in a container beside the sandbox,")]
    Siblings,
    /// While a sandbox runs, this machine sees its [`Description::live_files`], and an [`Offline`] place
    /// sees what it has written to a [`Share`].
    #[strum(to_string = "a refreshing login, or landing from a running sandbox,")]
    LiveShares,
}

/// How a call to an engine failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The engine answered with an error.
    Refused,
    /// The connection broke, so the call may or may not have had its effect.
    Cut,
}

/// Where the far end of a tunnel is.
#[derive(Clone, Copy, Debug)]
pub enum Tunnel {
    /// The proxy asks the runner for ports of this machine.
    HostPorts,
    /// The runner opens ports of the cell's loopback, from where the agent cannot interfere.
    Cell,
    /// The runner opens ports of the proxy's own loopback.
    Proxy,
}

#[derive(Clone, Copy, Debug)]
pub enum Part {
    Agent,
    Proxy,
}

#[derive(Clone, Copy, Debug)]
pub enum Kill {
    OutOfMemory,
    FromOutside,
}
