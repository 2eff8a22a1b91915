//! This module implements `ringwall work`.

mod detach;
mod dry_run;
mod summary;

use anyhow::{Result, bail};
use ringwall_base::error::{Exit, Failure};
use ringwall_base::project::Project;
use ringwall_base::ui;
use ringwall_forge::delivery::{ForgeAccess, ForgeDelivery, Intake, choose_delivery};
use ringwall_forge::tracker::Selection;
use ringwall_sandbox::Options;
use ringwall_sandbox::accept::{self, Consent};
use ringwall_work::pipeline::{self, Batch, Job};
use ringwall_work::store::{RunId, Store};
use ringwall_work::{setup, unit};

use super::opening::{open, open_under};
use crate::engine;

/// Each variant is paid for in full, and few people compare more than this many.
const MAX_VARIANTS: i64 = 16;

const EXAMPLES: &str = "Examples:
  ringwall work 7                # plan, implement, gate, review and land one unit
  ringwall work 7 --dry-run      # show each step's harness, scope and hosts
  ringwall work 7 8 9 --parallel 2 --detach
  ringwall work 7 --variants 3   # three attempts, ranked
  ringwall work '#42'            # an issue, through to a pull request
  ringwall work '#10..14' ABC-7 idea.md --label ready

After a crash, Ctrl-C or a failure, the same command goes on at the unfinished step.
Exit codes: 0 all landed; 1 work failed; 3 a person must decide (see `ringwall inbox`).";

/// Take approved units through the pipeline, unattended
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// A unit's number or name; a run, such as r12; an issue's '#number', range, key or address;
    /// or a Markdown file. Naming an issue or a file approves it
    #[arg(required_unless_present = "label", value_name = "UNIT")]
    units: Vec<String>,
    /// Every open issue with this label. jira@PROJECT:LABEL and linear@TEAM:LABEL search one
    /// project or team of those trackers; jira:LABEL and linear:LABEL search them all
    #[arg(long, value_name = "LABEL")]
    label: Vec<String>,
    /// Push the work and open a pull request, as for issues and in a project with a [forge] table
    #[arg(long, overrides_with = "no_pr", conflicts_with = "variants")]
    pr: bool,
    /// Leave the work on its local branch
    #[arg(long)]
    no_pr: bool,
    /// Work on this many units at once
    #[arg(long, short = 'j', value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..))]
    parallel: u16,
    /// Try one unit this many ways, each on a branch of its own, and rank the results
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MAX_VARIANTS))]
    variants: Option<u16>,
    /// Start a new run from the branch, and leave the unfinished one behind
    #[arg(long)]
    restart: bool,
    /// Delete the stored results of setup and of baselines, and run them anew
    #[arg(long, conflicts_with = "dry_run")]
    fresh_setup: bool,
    /// Show each step's harness, scope and hosts, and start nothing
    #[arg(long, conflicts_with_all = ["step", "detach"])]
    dry_run: bool,
    /// Ask before each further step; with no terminal, stop after one
    #[arg(long, conflicts_with_all = ["detach", "parallel"])]
    step: bool,
    /// Go on in the background, and leave a summary
    #[arg(long, short)]
    detach: bool,
    /// This is the process that --detach started
    #[arg(long, hide = true)]
    detached: bool,
    /// Print each run's receipt
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    options: Options,
}

impl Args {
    pub(super) async fn run(self) -> Result<Exit> {
        if self.detached {
            rustix::process::setsid()?;
        }
        let (context, store) = match self.dry_run {
            true => open_under(Project::current()?, dry_run::proposed)?,
            false => open(self.consent)?,
        };
        let access = ForgeAccess::new(context.clone());
        let (jobs, held) = self.jobs(&access, &store)?;
        let jobs = pipeline::in_order(jobs)?;
        held.iter().for_each(|reason| ui::note(format_args!("Not started: {reason}.")));
        let unless_held =
            |exit| if exit == Exit::SUCCESS && !held.is_empty() { Exit::DECIDE } else { exit };
        if self.dry_run {
            return dry_run::show(&context, &store, &jobs, self.json).await;
        }
        if jobs.is_empty() {
            return summary::show(&store, Vec::new(), self.json).map(unless_held);
        }
        if self.fresh_setup {
            setup::forget(&context.project)?;
        }
        let launcher = engine::launcher(&context.project, self.options);
        let batch =
            Batch::new(context, ForgeDelivery::new(&access), launcher, &jobs, self.step).await?;
        if self.detach {
            return detach::start(&batch, jobs, self.parallel, self.json).await;
        }
        let ended = pipeline::work(&batch, jobs, self.parallel.into()).await?;
        let exit = unless_held(summary::show(&store, ended, self.json)?);
        Ok(batch.halts.signal().unwrap_or(exit))
    }

    /// Returns the jobs that the arguments name, and the reasons why some issues get no job.
    fn jobs(&self, access: &ForgeAccess, store: &Store) -> Result<(Vec<Job>, Vec<String>)> {
        let context = &access.context;
        if self.variants.is_some() && self.units.len() + self.label.len() > 1 {
            bail!(Failure::usage("--variants takes one unit"));
        }
        let variants: Vec<_> = match self.variants {
            Some(count) => (1..=count).map(|number| Some(format!("v{number}"))).collect(),
            None => vec![None],
        };
        let mut jobs = Vec::new();
        let mut units = Vec::new();
        let mut held = Vec::new();
        let mut issues: Vec<_> = self.label.iter().map(|label| Selection::label(label)).collect();
        for argument in &self.units {
            if let Some(selection) = Selection::parse(argument)? {
                issues.push(selection);
                continue;
            }
            if argument.parse::<RunId>().is_ok() {
                if self.restart || self.variants.is_some() {
                    bail!(Failure::usage("--restart and --variants take a unit, not a run"));
                }
                let run = pipeline::find_run(store, &context.project, Some(argument))?;
                jobs.push(Job::resuming(context, store, run.id)?);
                continue;
            }
            units.push(unit::find(&context.repository, argument)?);
        }
        let pull = (self.pr || self.no_pr).then_some(self.pr);
        if let Some(pull) = pull.filter(|_| !self.dry_run) {
            let runs = jobs.iter().map(|job| &job.subject.branch);
            for branch in units.iter().map(|unit| &unit.branch).chain(runs) {
                choose_delivery(&context.repository, branch, pull)?;
            }
        }
        if !issues.is_empty() {
            let intake = Intake::of(access, &issues)?;
            held = intake.held().to_vec();
            let (known, new) =
                if self.dry_run { intake.preview()? } else { (intake.adopt(pull)?, Vec::new()) };
            units.extend(known);
            jobs.extend(new);
        }
        for unit in units {
            for variant in &variants {
                match Job::of_unit(context, store, &unit, variant.as_deref(), self.restart)? {
                    Some(job) => jobs.push(job),
                    None => ui::note(format_args!("{} is implemented already.", unit.id)),
                }
            }
        }
        let mut seen = std::collections::BTreeSet::new();
        jobs.retain(|job| seen.insert(job.subject.branch.clone()));
        Ok((jobs, held))
    }
}

/// Resumes one run, as `ringwall work RUN` does, under the policy that is already accepted.
pub(super) async fn resume(
    project: Project,
    run: RunId,
    options: Options,
    detach: bool,
) -> Result<Exit> {
    let (context, store) = open_under(project, |project| {
        accept::accepted(project)?.map_or_else(|| accept::Snapshot::of(project, None), Ok)
    })?;
    let jobs = vec![Job::resuming(&context, &store, run)?];
    let delivery = ForgeDelivery::new(&ForgeAccess::new(context.clone()));
    let launcher = engine::launcher(&context.project, options);
    let batch = Batch::new(context, delivery, launcher, &jobs, false).await?;
    if detach {
        return detach::start(&batch, jobs, 1, false).await;
    }
    let exit = summary::show(&store, pipeline::work(&batch, jobs, 1).await?, false)?;
    Ok(batch.halts.signal().unwrap_or(exit))
}
