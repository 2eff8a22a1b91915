//! This module implements `ringwall prove`.

use anyhow::{Result, bail};
use ringwall_base::error::{Exit, Failure};
use ringwall_base::interrupts::Interrupts;
use ringwall_base::project::Project;
use ringwall_base::text::Table;
use ringwall_protocol::page::Report;
use ringwall_sandbox::accept::{self, Consent};
use ringwall_sandbox::engine::{Access, Feature, Share, Stdio, Streams};
use ringwall_sandbox::{Options, Sandbox, WORKSPACE};
use ringwall_work::in_place::InPlace;

use crate::engine;
use crate::terminal;

/// The limit has room for a proof's report that names a hundred thousand hosts.
const MAX_REPORT_BYTES: usize = 32 << 20;

/// Start a sandbox, prove that it holds, and stop it
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  ringwall prove\n  ringwall prove --json | jq .ok")]
pub(super) struct Args {
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    options: Options,
}

impl Args {
    pub(super) async fn run(self) -> Result<Exit> {
        let project = Project::current()?;
        let accepted = accept::load(&project, self.consent)?;
        let launcher = engine::prepared_launcher(&project, self.options).await?;
        // No agent starts here, and the proof holds for clones too.
        let plan = if launcher.engine().offers(Feature::InPlace) {
            let (_, plan, refusal) = InPlace::plan_or_refuse(&launcher, "prove", accepted).await?;
            if let Some(refusal) = refusal {
                ringwall_base::ui::warn(format_args!("no agent can work in place: {refusal}"));
            }
            plan
        } else {
            let [home, workspace] =
                ["home", "workspace"].map(|name| project.state().path().join("prove").join(name));
            launcher.user().make_folder(&workspace)?;
            let mut plan = launcher.plan("prove", accepted, home).await?;
            plan.shares.push(Share::new(workspace, WORKSPACE, Access::Write));
            plan
        };

        let mut interrupts = Interrupts::catch()?;
        let (sandbox, streams) = launcher.start(plan, &["prove", "--json"], Stdio::Pipes).await?;
        let exit = tokio::select! {
            report = read_report(&sandbox, streams) => report.and_then(|report| show(&report, self.json)),
            interrupt = interrupts.next() => Ok(interrupt.exit),
        };
        sandbox.stop().await?;
        exit
    }
}

async fn read_report(sandbox: &Sandbox, streams: Streams) -> Result<Report> {
    let (stdout, stderr) = streams.output.collect(MAX_REPORT_BYTES).await?;
    let code = sandbox.wait().await?;
    if code != 0 {
        sandbox.explain_failed_start().await?;
    }
    let Ok(report) = serde_json::from_slice(&stdout) else {
        let message = String::from_utf8_lossy(&stderr);
        bail!(Failure::no(format!("the proof did not finish (code {code})\n{}", message.trim())));
    };
    Ok(report)
}

fn show(report: &Report, json: bool) -> Result<Exit> {
    if json {
        terminal::print_json(report)?;
    } else {
        let mut table = Table::new(["STATUS", "CHECK", "DETAIL"]);
        for check in &report.checks {
            table.row([&format!("{:?}", check.status).to_lowercase(), &check.id, &check.detail]);
        }
        terminal::print(table)?;
    }
    if !report.ok {
        bail!(Failure::no("the sandbox did not pass its proof"));
    }
    Ok(Exit::SUCCESS)
}
