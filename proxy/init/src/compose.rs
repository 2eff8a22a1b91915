//! Does under Compose what the runner would: it lets a start go on only if each step before it went
//! well, and waits for the copies of services. [`ringwall_protocol::compose`] says how steps report.

use std::ffi::OsString;
use std::path::Path;
use std::process::{self, Command};
use std::time::{Duration, Instant};
use std::{env, fmt, fs, thread};

use anyhow::{Context, Result, bail};
use ringwall_protocol::compose::{Outcome, exit, read_text};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};

use crate::sys::Signals;
use crate::{confinement, render, supervise};

/// This file is there once the agent's container is proven and ready.
const READY: &str = "/tmp/.ringwall-ready";

/// A step's output is gathered here, if it is meant for the user.
const TOLD: &str = "/tmp/.ringwall-told";

/// These are the times that the runner gives to setup, and to a copy.
const STEP_DEADLINE: Duration = Duration::from_secs(60 * 60);
const COPY_DEADLINE: Duration = Duration::from_secs(180);
const COPY_POLL: Duration = Duration::from_millis(100);

/// The kernel's table of sockets shows this state for a listener.
const LISTENING: &str = "0A";

#[derive(clap::Subcommand)]
pub(crate) enum ComposeAction {
    /// Run a command, and leave its outcome for the services that start after it
    Step(Step),
    /// Exit with 0 if this container is proven and ready, else with 1
    Ready,
    /// Exit with 0 if something listens on each of these ports, else with 1
    Listening { ports: Vec<u16> },
}

#[derive(clap::Args)]
pub(crate) struct Step {
    service: String,
    /// If the command fails, the agent's container exits with this code
    #[arg(long)]
    code: u8,
    /// Run the command only if these steps went well
    #[arg(long, value_delimiter = ',')]
    after: Vec<String>,
    /// Have the agent's container show the command's output
    #[arg(long)]
    tell: bool,
    /// The command is a server, so any end is a failure
    #[arg(long)]
    lasting: bool,
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

/// The agent's start waits for these.
#[derive(clap::Args)]
pub(crate) struct Awaited {
    /// Start only if these steps went well
    #[arg(long, hide = true, value_delimiter = ',')]
    after: Vec<String>,
    /// Start once this copy listens
    #[arg(long, hide = true, value_name = "SERVICE:PORT")]
    copy: Vec<String>,
}

/// The container exits with this code, since something before its command failed.
#[derive(Debug)]
pub(crate) struct NotStarted(pub(crate) u8);

impl fmt::Display for NotStarted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("nothing was started")
    }
}

impl ComposeAction {
    pub(crate) fn perform(self) -> Result<u8> {
        match self {
            ComposeAction::Step(step) => step.run(),
            ComposeAction::Ready => Ok(u8::from(!Path::new(READY).exists())),
            ComposeAction::Listening { ports } => {
                Ok(u8::from(!ports.into_iter().all(has_listener)))
            }
        }
    }
}

impl Step {
    fn run(self) -> Result<u8> {
        set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
        let went_well = |step: &&String| Outcome::read(step).is_some_and(|ended| ended.code == 0);
        if let Some(step) = self.after.iter().find(|step| !went_well(step)) {
            let notes = format!("{} did not run, since {step} failed", self.service);
            return leave(&self.service, &Outcome { code: self.code, notes }).map(|()| 0);
        }
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        if self.tell {
            let told = fs::File::create(TOLD)?;
            command.stdout(told.try_clone()?).stderr(told);
        }
        if !self.lasting {
            self.set_deadline()?;
        }
        let ended = supervise::run_and(command, confinement::confine_first_process)?;
        let mut notes =
            if self.tell { read_text(TOLD.as_ref()).unwrap_or_default() } else { String::new() };
        let code = match ended {
            0 if !self.lasting => 0,
            exit::PROOF => exit::PROOF,
            _ => self.code,
        };
        if code != 0 && notes.is_empty() {
            notes =
                format!("{} ended with exit code {ended}: {}", self.service, logs(&self.service));
        }
        leave(&self.service, &Outcome { code, notes })?;
        Ok(if self.lasting { ended } else { 0 })
    }

    /// When a container's first process exits, the kernel kills all its others.
    fn set_deadline(&self) -> Result<()> {
        // The new thread must take none of the signals that the first one waits for.
        Signals::hold();
        let (service, code) = (self.service.clone(), self.code);
        thread::Builder::new().spawn(move || {
            thread::sleep(STEP_DEADLINE);
            let notes = format!("{service} took more than an hour, so start no server in it");
            process::exit(leave(&service, &Outcome { code, notes }).is_err().into());
        })?;
        Ok(())
    }
}

impl Awaited {
    /// Shows what the steps have to say, and fails at the first that did not go well.
    pub(crate) fn check_steps(&self) -> Result<()> {
        self.after.iter().try_for_each(|step| {
            obey(&Outcome::read(step).with_context(|| format!("{step} has not run"))?)
        })
    }

    /// Waits for the copies, and then lets the container's health check pass.
    pub(crate) fn finish(&self) -> Result<()> {
        let began = Instant::now();
        for copy in &self.copy {
            let (service, port) = copy.split_once(':').context("a copy needs a port")?;
            let port = port.parse()?;
            while !has_listener(port) {
                Outcome::read(service).as_ref().map(obey).transpose()?;
                if began.elapsed() > COPY_DEADLINE {
                    render::note(&format!(
                        "{service} does not listen on {port}: {}",
                        logs(service)
                    ));
                    bail!(NotStarted(exit::COPY));
                }
                thread::sleep(COPY_POLL);
            }
        }
        if self.after.is_empty() { Ok(()) } else { Ok(fs::write(READY, "")?) }
    }
}

/// Asks the kernel, since some databases log or count each connection that says nothing.
fn has_listener(port: u16) -> bool {
    let address_end = format!(":{port:04X}");
    let listens = |socket: &str| {
        let fields: Vec<_> = socket.split_whitespace().collect();
        matches!(fields[..], [_, address, _, LISTENING, ..] if address.ends_with(&address_end))
    };
    let mut tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(fs::read_to_string);
    tables.any(|table| table.lines().any(listens))
}

fn obey(outcome: &Outcome) -> Result<()> {
    outcome.notes.lines().for_each(render::note);
    if outcome.code == 0 { Ok(()) } else { bail!(NotStarted(outcome.code)) }
}

fn leave(service: &str, outcome: &Outcome) -> Result<()> {
    outcome.notes.lines().for_each(render::note);
    outcome.write(service).context("cannot leave this step's outcome")
}

/// Gives the command with which the user reaches this Compose project.
pub(crate) fn command() -> String {
    env::var("RINGWALL_COMPOSE").unwrap_or_else(|_| "docker compose".into())
}

fn logs(service: &str) -> String {
    format!("see `{} logs {service}`", command())
}
