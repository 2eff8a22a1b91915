//! This module implements `ringwall status`.

use anyhow::Result;
use jiff::Timestamp;
use ringwall_base::error::Exit;
use ringwall_base::git::Repository;
use ringwall_base::project::Project;
use ringwall_base::text::{Table, escape};
use ringwall_base::ui;
use ringwall_sandbox::Live;
use ringwall_sandbox::audit::Spent;
use ringwall_work::on_branch::BRANCH_LABEL;
use ringwall_work::pipeline::{self, Progress, Receipt, RunErrors};
use ringwall_work::store::{RunFilter, RunState, RunSummary, Store};
use ringwall_work::workspace::{self, KeptClone, Parked};
use serde::Serialize;

use crate::moved;
use crate::session::{Phase, SessionFolder, SessionState};
use crate::terminal;

/// This many runs are enough to show what happened overnight.
const USUAL_RUNS: u32 = 20;

/// List runs, the last one's errors, sandboxes and commits that wait, or show one run's receipt
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ringwall status
  ringwall status --state failed --all-projects -n 50
  ringwall status r12           # steps, gates, findings, cost, proofs and hosts
  ringwall status 7 --json      # the same for the latest run of a unit")]
pub(super) struct Args {
    /// A run such as r12, or a unit or a branch for its latest run
    run: Option<String>,
    /// List this many of the latest runs
    #[arg(long, short = 'n', value_name = "N", default_value_t = USUAL_RUNS, conflicts_with = "run")]
    limit: u32,
    /// List only runs in these states
    #[arg(long, value_delimiter = ',', ignore_case = true, conflicts_with = "run")]
    state: Vec<RunState>,
    /// List the runs of every project
    #[arg(long, short, conflicts_with = "run")]
    all_projects: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct StatusListing {
    runs: Vec<RunSummary>,
    /// These are the errors of the first run in `runs`, if it had any.
    errors: Option<RunErrors>,
    sandboxes: Vec<SandboxRow>,
    /// These were started by `run --detach`. One that has ended stays until someone attaches.
    detached: Vec<SessionState>,
    /// These are the kept clones that no run is using.
    clones: Vec<KeptClone>,
    parked: Vec<Parked>,
}

#[derive(Serialize)]
struct SandboxRow {
    id: String,
    purpose: String,
    /// A sandbox that works in place has no branch.
    branch: Option<String>,
    started: Timestamp,
    /// The sandbox's runner was killed. The next start, `stop` or `clean` removes the sandbox.
    abandoned: bool,
    /// The proxy has measured this of the sandbox's calls to models.
    spent: Option<Spent>,
}

impl Args {
    pub(super) async fn run(self) -> Result<Exit> {
        let project = Project::current()?;
        let store = Store::open()?;
        if self.run.is_some() {
            let run = pipeline::find_run(&store, &project, self.run.as_deref())?;
            let progress = Progress::load(&store, run.id)?;
            let receipt = Receipt::of(&store, &progress)?;
            if self.json { terminal::print_json(&receipt) } else { terminal::print(receipt) }?;
            return Ok(Exit::SUCCESS);
        }
        moved::warn_of_unclaimed(&project);
        let runs = store.runs(&RunFilter {
            project: Some(project.key()).filter(|_| !self.all_projects),
            states: &self.state,
            limit: Some(self.limit),
            ..RunFilter::default()
        })?;
        let newest = runs.first().map(|run| Progress::load(&store, run.id)).transpose()?;
        let running = ringwall_sandbox::running_if_any(&*crate::engine::chosen(), &project).await?;
        let repository = Repository::around(project.root()).ok();
        let status = StatusListing {
            errors: newest.as_ref().and_then(RunErrors::of),
            runs,
            sandboxes: running.iter().map(SandboxRow::of).collect::<Result<_>>()?,
            detached: SessionFolder::all(&project)?,
            clones: KeptClone::idle(&project)?,
            parked: repository.as_ref().map(workspace::parked).transpose()?.unwrap_or_default(),
        };
        if self.json { terminal::print_json(&status) } else { status.show(self.all_projects) }?;
        Ok(Exit::SUCCESS)
    }
}

impl SandboxRow {
    fn of(live: &Live) -> Result<SandboxRow> {
        let record = live.folder.record()?;
        Ok(SandboxRow {
            id: live.folder.id().to_owned(),
            purpose: record.purpose,
            branch: live.labels.get(BRANCH_LABEL).cloned(),
            started: record.started,
            abandoned: !live.folder.is_compose() && live.folder.claim()?.is_some(),
            // A damaged log must not hide a sandbox that runs.
            spent: Spent::read(&live.folder.audit_path()).ok().and_then(Spent::if_any),
        })
    }
}

fn runs_table(runs: &[RunSummary], with_projects: bool) -> Table<8> {
    let mut table =
        Table::new(["RUN", "STARTED", "BRANCH", "STATE", "STEP", "ROUND", "COST", "DETAIL"]);
    for run in runs {
        let project = if with_projects { format!("{}: ", run.project()) } else { String::new() };
        let cost = (run.cost.is_some() || run.unpriced > 0)
            .then(|| pipeline::cost(run.cost, run.unpriced));
        table.row([
            &run.id,
            &run.started.strftime("%F %RZ"),
            &format!("{project}{}", run.branch),
            &run.state.name(),
            &run.stage.as_deref().unwrap_or("-"),
            &run.round,
            &cost.as_deref().unwrap_or("-"),
            &run.reason.as_deref().and_then(|reason| reason.lines().next()).unwrap_or(""),
        ]);
    }
    table
}

impl StatusListing {
    fn show(&self, with_projects: bool) -> Result<()> {
        if !self.runs.is_empty() {
            terminal::print(format_args!("{}\n", runs_table(&self.runs, with_projects)))?;
        }
        if let Some(errors) = &self.errors {
            terminal::print(errors)?;
        }
        let counts =
            [self.sandboxes.len(), self.detached.len(), self.clones.len(), self.parked.len()];
        if counts == [0; 4] {
            ui::note(if self.runs.is_empty() {
                "Nothing runs, and nothing waits."
            } else {
                "No sandbox runs."
            });
            return Ok(());
        }
        let mut table = Table::new(["BRANCH", "STATE", "DETAIL"]);
        for SandboxRow { id, purpose, branch, started, abandoned, spent } in &self.sandboxes {
            let session = self.detached.iter().find(|session| session.sandbox == *id);
            let state = match session.map(|session| session.state) {
                _ if *abandoned => "abandoned",
                Some(Phase::Waiting) => "waits for input",
                Some(_) => "detached",
                None => "running",
            };
            let minutes = Timestamp::now().duration_since(*started).as_mins();
            let spent = spent.as_ref().map(|spent| format!("; {spent}")).unwrap_or_default();
            let detail = format!("{purpose}, for {minutes} min, in sandbox {id}{spent}");
            table.row([&branch.as_deref().unwrap_or("(in place)"), &state, &detail]);
        }
        let runs = |id: &str| self.sandboxes.iter().any(|row| row.id == id);
        for SessionState { sandbox, branch, exit, .. } in
            self.detached.iter().filter(|session| !runs(&session.sandbox))
        {
            let code = exit.map(|code| format!("with exit code {code}; ")).unwrap_or_default();
            let detail = format!("{code}`ringwall attach {sandbox}` shows how");
            table.row([&branch.as_deref().unwrap_or("(in place)"), &"ended", &detail]);
        }
        for KeptClone { branch, command, damaged, .. } in &self.clones {
            let detail = command.as_ref().map(|command| format!("`{command}` resumes its clone"));
            let state = if *damaged { "damaged" } else { "kept" };
            table.row([branch, &state, &detail.unwrap_or_default()]);
        }
        for Parked { branch, reason, command, .. } in &self.parked {
            table.row([branch, &"parked", &format!("{reason}; to merge: {command}")]);
        }
        terminal::print(table)?;
        for kept in self.clones.iter().filter(|kept| kept.damaged || !kept.holds.is_empty()) {
            let lines: Vec<_> = kept.to_string().lines().map(escape).collect();
            terminal::print(format_args!("\n{}", lines.join("\n")))?;
        }
        Ok(())
    }
}
