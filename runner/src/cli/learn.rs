//! This module implements `ringwall learn`.

use std::io;
use std::sync::Arc;

use anyhow::Result;
use ringwall_base::error::Exit;
use ringwall_base::interrupts::Interrupts;
use ringwall_base::policy_file;
use ringwall_base::project::{POLICY_FILE, Project};
use ringwall_base::ui;
use ringwall_policy::edit;
use ringwall_sandbox::Options;
use ringwall_sandbox::accept::{self, Consent};
use ringwall_sandbox::audit;
use ringwall_work::in_place::InPlace;
use similar::TextDiff;
use toml_edit::value;

use crate::engine;
use crate::learn::Learned;
use crate::terminal;

const EXAMPLES: &str = "Examples:
  ringwall learn -- npm ci
  ringwall learn -- cargo fetch | git apply

The command's own output goes to stderr. The exit code is the command's own, or 125 if the
sandbox failed.";

const WARNING: &str = "learning: this command can reach every public host and your private_ranges, \
    and can send them your checkout. Only `deny` holds. Learn from commands that you trust, never \
    from an agent";

/// Run a command that you trust with the network open, and print the policy that it needs as a diff
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    consent: Consent,
    /// The command and its arguments
    #[arg(last = true, required = true)]
    command: Vec<String>,
    #[command(flatten)]
    options: Options,
}

impl Args {
    pub(super) async fn run(self) -> Result<Exit> {
        Ok(self.learn().await.unwrap_or_else(|error| terminal::report_own(&error)))
    }

    async fn learn(self) -> Result<Exit> {
        let project = Project::current()?;
        let accepted = accept::load(&project, self.consent)?;
        // The policy file is read first, because the command could create one where there was none.
        let file = policy_file::read_if_present(&project.policy_path())?;
        let launcher = engine::prepared_launcher(&project, self.options).await?;
        let (checkout, mut plan) = InPlace::plan(&launcher, "learn", accepted).await?;
        plan.working_dir = checkout.current_folder()?;
        plan.adjust =
            Arc::new(|policy| policy.edit(|text| text["snapshot"]["learn"] = value(true)));

        ui::warn(WARNING);
        let mut interrupts = Interrupts::catch()?;
        let attended = on_stderr(terminal::attend(
            &launcher,
            plan,
            &self.command,
            true,
            &mut interrupts,
            None,
        ))
        .await;
        checkout.warn_after();
        let (exit, folder) = attended?;

        let mut learned = Learned::default();
        let mut log = audit::AuditReader::open(&folder.audit_path());
        while let Some(record) = log.next_record()? {
            learned.add(&record);
        }
        propose(&learned, file.as_deref(), self.json)?;
        Ok(exit)
    }
}

/// Redirects stdout to stderr while `work` runs, so that stdout holds only the proposal.
async fn on_stderr<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let stdout = rustix::io::fcntl_dupfd_cloexec(io::stdout(), 0)?;
    rustix::stdio::dup2_stdout(io::stderr())?;
    let result = work.await;
    rustix::stdio::dup2_stdout(stdout)?;
    result
}

fn propose(learned: &Learned, file: Option<&str>, json: bool) -> Result<()> {
    for (target, error) in learned.unreached() {
        ui::note(format_args!("Left out, as it was never reached: {target} ({error})"));
    }
    let entries = learned.entries();
    let names: Vec<_> = entries.iter().map(ToString::to_string).collect();
    let mut diff = String::new();
    if !entries.is_empty() {
        let wider =
            edit::allow(file, &entries).map_err(|error| policy_file::fault(POLICY_FILE, &error))?;
        let old = file.map_or("/dev/null".into(), |_| format!("a/{POLICY_FILE}"));
        let lines = TextDiff::from_lines(file.unwrap_or_default(), wider.as_str());
        diff = lines.unified_diff().header(&old, &format!("b/{POLICY_FILE}")).to_string();
    }

    if json {
        terminal::print_json(&serde_json::json!({ "allow": names, "diff": diff }))
    } else if let Some(diff) = diff.strip_suffix('\n') {
        terminal::print(diff)?;
        ui::note(format_args!(
            "Nothing was changed. To take this: ringwall allow {}",
            names.join(" ")
        ));
        Ok(())
    } else {
        ui::note("The command reached no host that the policy lacks.");
        Ok(())
    }
}
