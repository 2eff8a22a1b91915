//! Implements the small services of a Compose file, which do what the runner otherwise would.

mod audit;
mod committed;
mod in_place;
mod publish;

use std::fs;
use std::io::{self, Write};

use ringwall_protocol::compose::{CHECKOUT, COPY, Outcome, STEPS};
use ringwall_protocol::text::escape;

/// The proxy's policy is in this folder, under the name that the project's has.
const POLICY_FOLDER: &str = "/policy";
const POLICY_FILE: &str = "ringwall.toml";

#[derive(clap::Subcommand)]
pub enum Service {
    /// Ready the checkout for a sandbox that works in it.
    InPlace(in_place::Options),
    /// Check whose the checkout is, and give the proxies its policy.
    Committed(committed::Options),
    /// Take connections to these ports, and pass each to the bridge.
    Publish(publish::Options),
    /// Join those connections to the cell's loopback.
    Bridge(publish::Options),
    /// Read the sandbox's audit log.
    Audit(audit::Options),
}

impl Service {
    /// Gives the process's exit code.
    pub fn run(self) -> anyhow::Result<u8> {
        match self {
            Service::InPlace(options) => options.run(),
            Service::Committed(options) => options.run(),
            Service::Publish(options) => options.publish().map(|()| 0),
            Service::Bridge(options) => options.bridge().map(|()| 0),
            Service::Audit(options) => options.run(),
        }
    }
}

/// Leaves the outcome of a start's first step. If `notes` is an error, the agent's container exits with
/// `code`.
fn conclude(service: &str, notes: anyhow::Result<String>, code: u8) -> anyhow::Result<u8> {
    // A copy that ended earlier is about to be started again.
    for step in fs::read_dir(STEPS)?.flatten() {
        if step.file_name().to_string_lossy().contains(COPY) {
            let _ = fs::remove_file(step.path());
        }
    }
    let outcome = match notes {
        Ok(notes) => Outcome { code: 0, notes },
        Err(error) => Outcome { code, notes: format!("{error:#}") },
    };
    outcome.notes.lines().try_for_each(print)?;
    outcome.write(service)?;
    Ok(0)
}

/// Prints one line, in which an agent may have chosen any text.
fn print(line: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{}", escape(line))
}

/// Reads a file of the checkout that is no larger than a policy may be. A link or a pipe is refused.
fn read_in_checkout(path: &std::path::Path) -> anyhow::Result<String> {
    let found = path.symlink_metadata()?;
    anyhow::ensure!(found.is_file(), "it is not a regular file");
    anyhow::ensure!(found.len() <= ringwall_policy::MAX_FILE_BYTES as u64, "it is too large");
    Ok(fs::read_to_string(path)?)
}
