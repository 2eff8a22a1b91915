//! This module implements `ringwall reopen`.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use ringwall_base::error::{Exit, Failure};
use ringwall_base::project::Project;
use ringwall_base::ui;
use ringwall_forge::delivery::{ForgeAccess, ForgeDelivery};
use ringwall_sandbox::Options;
use ringwall_sandbox::accept::{self, Consent};
use ringwall_sandbox::engine::Access;
use ringwall_work::pipeline::{self, Batch, Job, Progress, ProjectContext};
use ringwall_work::store::Store;
use ringwall_work::workspace::Workspace;

use crate::{engine, terminal};

/// Continue a step's conversation in its own harness, to ask it why
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ringwall reopen 7              # the last conversation of the unit's latest run
  ringwall reopen r12 review
  ringwall reopen r12 3          # the step with this number in `ringwall status r12`

The workspace is read-only, and nothing that is said changes the run.")]
pub(super) struct Args {
    /// A run such as r12, a unit or a branch
    run: String,
    /// The step's number or name
    step: Option<String>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    options: Options,
}

impl Args {
    pub(super) async fn run(self) -> Result<Exit> {
        Ok(self.reopen().await.unwrap_or_else(|error| terminal::report_own(&error)))
    }

    async fn reopen(self) -> Result<Exit> {
        let project = Project::current()?;
        let store = Store::open()?;
        let progress =
            Progress::load(&store, pipeline::find_run(&store, &project, Some(&self.run))?.id)?;
        let named = progress
            .steps
            .iter()
            .filter(|step| self.step.as_ref().is_none_or(|wanted| step.answers_to(wanted)));
        let found = named.rev().find_map(|step| Some((step, step.session.as_ref()?)));
        let (step, session) = found.with_context(|| {
            Failure::usage(format!("{} has no such step with a conversation", progress.id)).hint(
                format!("only the built-in harnesses have one; `ringwall logs {}` shows what any step did", progress.id),
            )
        })?;
        if !step.is_over() {
            bail!(Failure::usage("that step is not over, and would go on with what you said"));
        }
        let start = &step.start;
        let home = pipeline::step_folder(&project, progress.id, start).join("home");
        let accepted = accept::load(&project, self.consent)?;
        let context = Arc::new(ProjectContext::new(project, accepted)?);
        let agent = context.roles().load(&start.stage.role)?.agent;
        let launch = agent
            .reopening(session)
            .filter(|_| start.harness.as_ref() == Some(&agent.name) && home.exists());
        let launch = launch.context(Failure::usage(
            "that step's home is gone, or its role now has another harness",
        ))?;

        let job = Job {
            subject: progress.subject.clone(),
            stages: vec![start.stage.clone()],
            after: Vec::new(),
            run: None,
        };
        let delivery = ForgeDelivery::new(&ForgeAccess::new(context.clone()));
        let launcher = engine::launcher(&context.project, self.options);
        let batch = Batch::new(context, delivery, launcher, &[job], false).await?;
        let workspace = Workspace::named(
            &batch.context.project,
            &format!("{} reopened {}", progress.id, start.step),
        )?;
        workspace.discard(batch.sandboxes.launcher.engine()).await?;
        let commit =
            step.report.as_ref().and_then(|report| report.head.as_ref()).unwrap_or(&start.commit);
        let commit = batch.context.upstream.for_reading(commit)?;
        workspace.make(&batch.context.repository, &progress.subject.branch, &commit)?;
        let mut plan = batch.sandboxes.plan(&start.stage.role, &workspace, Access::Read, home);
        plan.env.extend(launch.env);
        ui::note(format_args!(
            "Reopening step {}, {}, of {}.",
            start.step,
            start.stage.name,
            progress.label()
        ));
        let attended =
            terminal::attend_quietly(&batch.sandboxes.launcher, plan, &launch.command).await;
        workspace.discard(batch.sandboxes.launcher.engine()).await?;
        attended
    }
}
