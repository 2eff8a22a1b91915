//! Runs `ringwall-proxy serve`. It reads what it needs, sheds every privilege, and then serves one
//! cell until it is told to stop.

mod accept;
mod cell;
mod confine;
mod control;
mod handover;
mod health;
mod monitor;
mod options;
mod parts;
mod sandbox;

use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tracing::{error, info};

pub use self::options::Options;
use self::parts::Parts;
use crate::admission::NearbyAddresses;
use crate::policy::{BadPolicy, Follower, GivenSecrets, LoadedPolicy, Sources};
use crate::secrets::SecretValues;
use crate::state::StateFolder;

/// The memory of a burst of connections outlasts the burst by this long at most.
const TRIM_INTERVAL: Duration = Duration::from_secs(5);

const POLICY_PAUSE: Duration = Duration::from_millis(250);

/// Serves until a signal comes. `trim_heap` gives freed memory back to the system.
pub fn run(options: Options, trim_heap: fn()) -> anyhow::Result<()> {
    let given = options
        .without_runner
        .then(|| GivenSecrets::read(&options.preset_key, options.logins.as_deref()));
    let sources = Sources::new(&options.policy, options.secrets.as_deref(), given)?;
    let loaded = match load(&sources) {
        Err(_) if options.without_runner => match await_policy(&sources)? {
            Some(loaded) => loaded,
            None => return Ok(()),
        },
        loaded => loaded?,
    };
    let metrics_listener = monitor::listen(options.metrics)?;
    let control_socket = options.control_socket();
    confine::confine(&options, &sources, &loaded.policy)?;

    crate::crypto::warm_up()?;
    let state = StateFolder::open(&options.state)?;
    let Parts { cell, control, monitor, follower, log } =
        parts::assemble(state, sources, loaded, NearbyAddresses::new(options.never))?;

    // One thread serves one agent with room to spare. While there is no second thread, the kernel
    // and the allocator skip their locks.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        tokio::spawn(control.serve(control::listen(&control_socket)?));
        if let Some(listener) = metrics_listener {
            tokio::spawn(monitor.serve(tokio::net::TcpListener::from_std(listener)?));
        }
        tokio::spawn(Follower::poll_regularly(follower));
        tokio::spawn(log.flush_regularly());
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(TRIM_INTERVAL).await;
                trim_heap();
            }
        });
        tokio::select! {
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
            error = Follower::await_refusal(follower), if options.exit_on_refusal => Err(error.into()),
            outcome = tokio::spawn(cell.serve(options.socket)) => outcome?,
        }
    });
    // Dropping the tasks closes each connection, which writes its last record.
    drop(runtime);
    log.stop();
    info!("stopped");
    outcome
}

fn load(sources: &Sources) -> Result<LoadedPolicy, BadPolicy> {
    sources.load(sources.read()?, &SecretValues::default())
}

/// Waits until the policy can be used, or a signal comes. If the proxy ended instead, the engine would
/// pause for longer and longer between its starts, and the next agent would not find it.
fn await_policy(sources: &Sources) -> anyhow::Result<Option<LoadedPolicy>> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut last_logged = None;
        loop {
            match load(sources) {
                Ok(loaded) => return Ok(Some(loaded)),
                Err(fault) if last_logged.as_ref() == Some(&fault) => {}
                Err(fault) => error!("{}", last_logged.insert(fault)),
            }
            if tokio::time::timeout(POLICY_PAUSE, terminate.recv()).await.is_ok() {
                return Ok(None);
            }
        }
    })
}
