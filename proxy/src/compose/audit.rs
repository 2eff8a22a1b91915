//! Reads the audit log for someone who has no runner.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;
use ringwall_protocol::audit::lines::{self, Lines};
use ringwall_protocol::audit::{self, Head, Record, Refused};

use super::print;

/// An agent can invent names without end. Past this many, the others are one row.
const MAX_ROWS: usize = 10_000;

#[derive(clap::Args)]
#[command(override_usage = "docker compose run --rm audit [COMMAND]")]
pub struct Options {
    /// The state folder of the agent's proxy.
    #[arg(long, hide = true)]
    state: PathBuf,
    /// The same for setup's proxy.
    #[arg(long, hide = true)]
    setup_state: Option<PathBuf>,
    #[command(subcommand)]
    question: Option<Question>,
}

#[derive(clap::Subcommand)]
enum Question {
    /// Show what was refused, the latest first. This is the default.
    Denied,
    /// Check that the log is as its proxy wrote it, and exit with 1 if it is not.
    Verify {
        /// A record that the agent's log must reach.
        #[arg(long, value_name = "SEQ:HASH")]
        head: Option<Head>,
    },
    /// Print the agent's whole log, one JSON object a line.
    Records,
}

impl Options {
    pub(super) fn run(self) -> Result<u8> {
        let agents = self.state.join(audit::FILE);
        let setups = self.setup_state.map(|state| state.join(audit::FILE));
        if lines::files(&agents)?.is_empty() {
            return print("There is no log yet.").map(|()| 2).map_err(Into::into);
        }
        let setups = setups.filter(|log| log.exists());
        match self.question.unwrap_or(Question::Denied) {
            Question::Denied => {
                show_refusals("The agent", &agents)?;
                setups.map(|log| show_refusals("Setup", &log)).transpose()?;
                Ok(0)
            }
            Question::Verify { head } => {
                let is_intact = verify("The agent's log", &agents, head)?;
                let of_setup = setups.map(|log| verify("Setup's log", &log, None)).transpose()?;
                Ok(u8::from(!is_intact || of_setup == Some(false)))
            }
            Question::Records => print_records(&agents).map(|()| 0),
        }
    }
}

fn show_refusals(who: &str, log: &Path) -> Result<()> {
    let mut rows = HashMap::<String, (Timestamp, u64)>::new();
    let mut lines = Lines::open(log);
    while let Some(line) = lines.next_line()? {
        let record = serde_json::from_slice::<Record>(line);
        let record = record.with_context(|| format!("{} is not an audit record", lines.place()))?;
        let Some(Refused { decision, target, request }) = Refused::of(&record) else { continue };
        let request = request.map_or(String::new(), |request| format!(" {request}"));
        let why = decision.detail.as_ref().unwrap_or(&decision.reason);
        let row = Some(format!("{target}{request}: {why}"));
        let row = row.filter(|row| rows.len() < MAX_ROWS || rows.contains_key(row));
        let (last, count) = rows.entry(row.unwrap_or("others".into())).or_default();
        *last = record.time;
        *count = count.saturating_add(decision.count.unwrap_or(1));
    }
    print(&format!("{who} was refused{}", if rows.is_empty() { " nothing." } else { ":" }))?;
    let mut rows = Vec::from_iter(rows);
    rows.sort_by_key(|(_, (last, _))| Reverse(*last));
    for (row, (last, count)) in rows {
        print(&format!("  {last:.0}  {count:>4} times  {row}"))?;
    }
    Ok(())
}

fn verify(name: &str, log: &Path, head: Option<Head>) -> Result<bool> {
    let walked = Lines::open(log).verify(head, |_| {})?;
    match &walked {
        Ok(intact) => {
            let state =
                if intact.torn_bytes.is_some() { "torn at its last line" } else { "intact" };
            print(&format!("{name} is {state}, with the head {}", intact.head))?;
            if head.is_none() {
                print("  With no --head, a cut tail or a rewritten log would not show.")?;
            }
        }
        Err(fault) => print(&format!("{name} is ALTERED: {fault}"))?,
    }
    Ok(walked.is_ok())
}

/// The bytes are those of the log, so that `ringwall audit verify` can check the copy.
fn print_records(log: &Path) -> Result<()> {
    anyhow::ensure!(
        !io::IsTerminal::is_terminal(&io::stdout()),
        "the records may hold an agent's text, so send them to a file, and pass -T to `run`"
    );
    let mut lines = Lines::open(log);
    while let Some(line) = lines.next_line()? {
        io::stdout().write_all(line)?;
    }
    Ok(())
}
