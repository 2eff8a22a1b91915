//! This module runs a sandbox with a person or a pipe at the other end.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use ringwall_base::error::{Exit, Failure};
use ringwall_base::interrupts::{Interrupt, Interrupts};
use ringwall_base::state::SandboxFolder;
use ringwall_base::ui;
use ringwall_sandbox::audit::{Refusals, Spent};
use ringwall_sandbox::engine::{Stdio, Streams};
use ringwall_sandbox::services::Published;
use ringwall_sandbox::{Launcher, Plan, Sandbox, remove_abandoned};
use tokio::time::{sleep, timeout};

use super::alerts;
use crate::session::{self, Session};

/// A command has this long to end after a signal. A second signal ends it at once.
const GRACE: Duration = Duration::from_secs(10);

/// This pause is longer than the engine takes to create a container.
const SETTLE: Duration = Duration::from_secs(1);

/// Returns the variables that describe the user's terminal, if the sandbox is to get a terminal.
pub fn terminal_env(stdio: Stdio) -> BTreeMap<String, String> {
    let names = ["TERM", "COLORTERM", "NO_COLOR"].into_iter().filter(|_| stdio == Stdio::Terminal);
    names.filter_map(|name| Some((name.to_owned(), std::env::var(name).ok()?))).collect()
}

/// Proves a sandbox, runs `command` in it (or a shell, if that is empty) on this process's
/// terminal or pipes, stops it, and says what it was refused and what it spent. Signals are passed on.
/// With a `session`, the command has that session's terminal instead.
pub async fn attend(
    launcher: &Launcher,
    mut plan: Plan,
    command: &[String],
    quiet: bool,
    interrupts: &mut Interrupts,
    session: Option<&mut Session>,
) -> Result<(Exit, SandboxFolder)> {
    let stdio = if session.is_some() { Stdio::Terminal } else { super::stdio() };
    if session.is_some() {
        plan.env.insert("TERM".to_owned(), session::USUAL_TERMINAL.to_owned());
    }
    plan.env.extend(terminal_env(stdio));
    let mut init = if quiet { vec!["run", "--quiet", "--"] } else { vec!["run", "--"] };
    init.extend(command.iter().map(String::as_str));

    let published = Published::bind(launcher, &plan.accepted.policy().sandbox.publish).await?;
    let (sandbox, streams) = tokio::select! {
        started = launcher.start(plan, &init, stdio) => started?,
        interrupt = interrupts.next() => return Err(abandon_start(launcher, interrupt).await),
    };
    let exit = tokio::select! {
        exit = join(&sandbox, streams, stdio, interrupts, session) => exit,
        Err(error) = published.serve(sandbox.instance()) => Err(error),
    };
    let policy = sandbox.policy();
    let folder = sandbox.stop().await?;
    let refusals = Refusals::read(&folder.audit_path())?;
    if !refusals.is_empty() {
        ui::note(refusals.summary(policy.policy()));
    }
    if let Some(spent) = Spent::read(&folder.audit_path())?.if_any() {
        ui::note(format_args!("Models: {spent}."));
    }
    Ok((exit?, folder))
}

/// Works like [`attend`], but does not print the proof's lines.
pub async fn attend_quietly(launcher: &Launcher, plan: Plan, command: &[String]) -> Result<Exit> {
    Ok(attend(launcher, plan, command, true, &mut Interrupts::catch()?, None).await?.0)
}

async fn abandon_start(launcher: &Launcher, interrupt: Interrupt) -> anyhow::Error {
    // The engine finishes calls whose caller has gone. The pause lets it do so, so that what they
    // make can be found and removed.
    sleep(SETTLE).await;
    let removed = remove_abandoned(launcher.engine(), launcher.project()).await;
    removed.err().unwrap_or_else(|| Failure::interrupted(interrupt).into())
}

async fn join(
    sandbox: &Sandbox,
    streams: Streams,
    stdio: Stdio,
    interrupts: &mut Interrupts,
    session: Option<&mut Session>,
) -> Result<Exit> {
    let instance = sandbox.instance();
    let command = async {
        match session {
            Some(session) => session.serve(sandbox, streams).await?,
            None => super::relay(streams, stdio, |size| instance.init().resize(size)).await?,
        }
        sandbox.wait().await.map(Exit)
    };
    let interrupted = async {
        let interrupt = interrupts.next().await;
        instance.signal(interrupt.name).await?;
        let _ = timeout(GRACE, interrupts.next()).await;
        anyhow::Ok(interrupt.exit)
    };
    let exit = tokio::select! {
        exit = command => exit?,
        exit = interrupted => return exit,
        Err(error) = alerts::follow(sandbox, stdio == Stdio::Terminal) => return Err(error),
    };
    if exit == Exit::SANDBOX {
        sandbox.explain_failed_start().await?;
    }
    if exit != Exit::SUCCESS && instance.ran_out_of_memory().await? {
        ui::warn("the sandbox ran out of memory; `memory` under [sandbox] sets its limit");
    }
    Ok(exit)
}
