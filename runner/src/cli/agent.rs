//! This module implements `ringwall agent`.

use std::io::Read;

use anyhow::{Context, Result, bail};
use ringwall_base::error::{Exit, Failure};
use ringwall_base::git::Branch;
use ringwall_base::text::escape;
use ringwall_policy::{SPECIFIER_ROLE, STEPS};
use ringwall_sandbox::Options;
use ringwall_sandbox::accept::Consent;
use ringwall_work::pipeline::{self, Batch, Job, LeaveOnBranch, ProjectContext, Receipt, Run};
use ringwall_work::{role, unit};

use super::opening::open;
use crate::{engine, terminal};

/// The limit has room for a long issue with its comments. A longer task would leave a model no room
/// to work.
const MAX_TASK_BYTES: u64 = 1 << 20;

/// A branch is named after this many of its task's first words, which are enough to recognise it.
const BRANCH_WORDS: usize = 6;

const EXAMPLES: &str = "Examples:
  ringwall agent planner 7
  ringwall agent reviewer --branch fix-login
  ringwall agent implementer 7 --task 'Only the migration, for now'
  ringwall agent --task 'Why is the first search slow?'

The answer goes to stdout. Commits within the role's scope land on the branch, with no gate or review.
A blocking finding exits 1.";

/// Run one role, or a free task
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// Such as planner, implementer, tester, reviewer, gates, or one of the project's own
    #[arg(required_unless_present = "task")]
    role: Option<String>,
    /// The unit to work on
    #[arg(conflicts_with = "branch")]
    unit: Option<String>,
    /// What to do, besides or in place of a unit's spec; - reads it from stdin
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true)]
    task: Option<String>,
    /// The branch to work on. By default a reviewer gets the current one, and a task a new one
    #[arg(long)]
    branch: Option<Branch>,
    /// Print the run's receipt
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    options: Options,
}

impl Args {
    pub(super) async fn run(self) -> Result<Exit> {
        let (context, store) = open(self.consent)?;
        let role = role_named(self.role.as_deref())?;
        let task = self.task.map(read_task).transpose()?;
        let unit = self.unit.map(|name| unit::find(&context.repository, &name)).transpose()?;
        if role == SPECIFIER_ROLE {
            let unit = unit.context(
                Failure::usage("the specifier needs a unit")
                    .hint("or run `ringwall unit new --draft IDEA`"),
            )?;
            let launcher = engine::launcher(&context.project, self.options);
            return pipeline::draft(
                context,
                launcher,
                &unit,
                &task.unwrap_or_default(),
                terminal::attend_quietly,
            )
            .await;
        }
        let job = match (&unit, self.branch) {
            (Some(unit), _) => Job::of_role(&context, &store, &role, Ok(unit), task),
            (None, Some(branch)) => Job::of_role(&context, &store, &role, Err(branch), task),
            (None, None) => {
                let branch = usual_branch(&context, &role, task.as_deref())?;
                Job::of_role(&context, &store, &role, Err(branch), task)
            }
        }?;
        let launcher = engine::launcher(&context.project, self.options);
        let batch =
            Batch::new(context, LeaveOnBranch, launcher, std::slice::from_ref(&job), false).await?;
        let run = Run::queue(&batch, job)?;
        let stop = run.drive().await?;
        let progress = run.log.progress();
        if self.json {
            terminal::print_json(&Receipt::of(&store, &progress)?)?;
        } else if let Some(step) = progress.steps.iter().rfind(|step| step.launches > 0) {
            let reply = step.reply(&batch.context.project, progress.id)?.unwrap_or_default();
            reply
                .lines()
                .try_for_each(|line| terminal::print(escape(&line.replace('\t', "    "))))?;
        }
        Ok(batch.halts.signal().unwrap_or(stop.exit()))
    }
}

/// Returns the role that the argument names. A stage's name stands for that stage's role.
fn role_named(argument: Option<&str>) -> Result<String> {
    let name = argument.unwrap_or(role::FREE).trim().to_lowercase();
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c)) {
        bail!(Failure::usage(format!("{name:?} is not a role")).hint("give a task with --task"));
    }
    Ok(STEPS.iter().find(|(step, _)| *step == name).map_or(name, |(_, role)| (*role).to_owned()))
}

fn read_task(mut task: String) -> Result<String> {
    if task == "-" {
        task.clear();
        let read = std::io::stdin().take(MAX_TASK_BYTES + 1).read_to_string(&mut task);
        read.context(Failure::usage("cannot read the task as text"))?;
    }
    if task.trim().is_empty() || task.len() as u64 > MAX_TASK_BYTES {
        bail!(Failure::usage(format!(
            "the task is empty, or longer than {} MiB",
            MAX_TASK_BYTES >> 20
        )));
    }
    Ok(task.trim().to_owned())
}

/// Returns the branch to work on when none was named. The same task always gets the same branch, so
/// that repeating a command resumes its run.
fn usual_branch(context: &ProjectContext, role: &str, task: Option<&str>) -> Result<Branch> {
    let stage = pipeline::stage_of_role(role, &context.policy().work);
    if pipeline::Scope::of(&stage, None, context.policy(), &[]).is_none() {
        let detached = || Failure::usage("no branch is checked out").hint("name one with --branch");
        return context.repository.current_branch()?.with_context(detached);
    }
    let task =
        task.with_context(|| Failure::usage(format!("the {role} needs a unit or a --task")))?;
    let words = task
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| (1..=20).contains(&word.len()));
    let hash = ring::digest::digest(&ring::digest::SHA256, task.as_bytes());
    let parts: Vec<_> = words
        .take(BRANCH_WORDS)
        .map(str::to_lowercase)
        .chain([hex::encode(&hash.as_ref()[..2])])
        .collect();
    Ok(format!("agent/{}", parts.join("-")).parse()?)
}
