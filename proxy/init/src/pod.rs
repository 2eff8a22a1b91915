//! Does in a Kubernetes pod what an engine would do from outside: it holds a start back, sets
//! variables, sends signals, and ends the container. [`ringwall_protocol::pod`] has the orders.
//!
//! The work itself is left to a second init, which confines and proves as it does anywhere. A runtime
//! kills only the first process of an exec whose connection is cut, so that second one lives on.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use ringwall_confine::links;
use ringwall_protocol::pod::{self, Orders, Standing, order};
use rustix::process::{DumpableBehavior, Signal, getpid, kill_process, set_dumpable_behavior};

use crate::sys::Signals;
use crate::{confinement, supervise};

/// The wall starts beside this container, and has this long to take the link.
const WALL_PATIENCE: Duration = Duration::from_secs(30);

/// This is the exit code of a process that `SIGKILL` has ended.
const KILLED: i32 = 137;

/// No account file or settings file of an image is this large.
const MAX_SHOWN_BYTES: u64 = 1 << 20;

#[derive(clap::Subcommand)]
pub(crate) enum PodAction {
    /// Run init with these arguments, under the runner's orders
    Attend(Attendance),
    /// Print, as JSON, each of these files in Base64, or null
    Show { paths: Vec<PathBuf> },
    /// Print how many processes and threads this container has
    Count,
}

#[derive(clap::Args)]
pub(crate) struct Attendance {
    /// First wait for this order
    #[arg(long)]
    after: Option<String>,
    /// If init succeeds, keep the container open
    #[arg(long)]
    stay: bool,
    /// Give init this variable
    #[arg(long, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// With none, the container is only kept open
    #[arg(last = true)]
    arguments: Vec<OsString>,
}

impl PodAction {
    pub(crate) fn perform(self) -> Result<u8> {
        match self {
            PodAction::Attend(attendance) => return attendance.run(),
            PodAction::Show { paths } => {
                let files: Vec<_> = paths.iter().map(|path| encoded(path)).collect();
                serde_json::to_writer(io::stdout(), &files)?;
            }
            PodAction::Count => {
                let is_process = |entry: &fs::DirEntry| {
                    entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_digit)
                };
                let processes = fs::read_dir("/proc")?.flatten().filter(is_process);
                let threads = processes.flat_map(|entry| fs::read_dir(entry.path().join("task")));
                write!(io::stdout(), "{}", threads.flatten().count())?;
            }
        }
        Ok(io::stdout().flush().map(|()| 0)?)
    }
}

impl Attendance {
    fn run(self) -> Result<u8> {
        set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
        if self.arguments.is_empty() {
            Signals::hold();
            confinement::confine_first_process()?;
            thread::Builder::new().spawn(|| follow(false))?;
            return supervise::idle();
        }
        self.await_start();
        let mut init = Command::new(env::current_exe()?);
        init.args(&self.arguments).envs(self.env.iter().filter_map(|pair| pair.split_once('=')));
        let code = supervise::run_and(init, || {
            confinement::confine_first_process()?;
            Ok(thread::Builder::new().spawn(|| follow(true)).map(drop)?)
        })?;
        if self.stay && code == 0 { supervise::idle() } else { Ok(code) }
    }

    /// If the link stays, init is started all the same, and refuses to go on with the reason.
    fn await_start(&self) {
        let mut orders = Orders::at(pod::ORDERS_IN_CELL);
        let began = Instant::now();
        loop {
            exit_if_over(&mut orders);
            if self.after.as_ref().is_none_or(|order| orders.has(order))
                && (links::leaving().is_ok_and(|links| links.is_empty())
                    || began.elapsed() > WALL_PATIENCE)
            {
                return;
            }
            thread::sleep(pod::POLL);
        }
    }
}

/// Carries out the orders. A signal is sent to this process, whose first thread passes it on.
fn follow(takes_signals: bool) {
    let mut orders = Orders::at(pod::ORDERS_IN_CELL);
    let mut last = orders.read(order::SIGNAL);
    loop {
        exit_if_over(&mut orders);
        let now = orders.read(order::SIGNAL);
        if takes_signals && now != last {
            let number = now.as_ref().and_then(|text| text.split(' ').next()?.parse().ok());
            // A process may always signal itself.
            let _ = number
                .and_then(Signal::from_named_raw)
                .map(|signal| kill_process(getpid(), signal));
        }
        last = now;
        thread::sleep(pod::POLL);
    }
}

/// When a container's first process exits, the kernel kills all its others.
fn exit_if_over(orders: &mut Orders) {
    if orders.has(order::END) || orders.standing() == Standing::Over {
        process::exit(KILLED);
    }
}

fn encoded(path: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    let file = path.is_file().then(|| fs::File::open(path))?;
    file.and_then(|file| file.take(MAX_SHOWN_BYTES).read_to_end(&mut bytes)).ok()?;
    Some(BASE64_STANDARD.encode(bytes))
}
