//! This module implements `ringwall review`.

use anyhow::{Context, Result};
use ringwall_base::error::{Exit, Failure};
use ringwall_base::interrupts::Interrupts;
use ringwall_base::text::escape;
use ringwall_base::ui;
use ringwall_forge::delivery::{FinishedReview, ForgeAccess, ForgeDelivery, PendingReview};
use ringwall_forge::forge::TokenUse;
use ringwall_sandbox::Options;
use ringwall_sandbox::accept::Consent;
use ringwall_work::pipeline::Batch;
use ringwall_work::store::Store;
use serde_json::json;

use super::opening::open;
use crate::{engine, terminal};

const EXAMPLES: &str = "Examples:
  ringwall review                # the branch that is checked out
  ringwall review fix-login --base release
  ringwall review 42             # a pull request; the review is posted there
  ringwall review 42 --no-post

A commit is reviewed and posted once, however often this is run. It never approves.
Exit codes: 0 nothing blocks; 1 a finding blocks; 4 the forge or the engine failed.";

/// Review a branch or a pull request with the read-only roles
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// A pull request's number or address, or a branch
    #[arg(value_name = "PR|BRANCH")]
    target: Option<String>,
    /// What a branch is compared with, if not the default branch
    #[arg(long, value_name = "REVISION")]
    base: Option<String>,
    /// Keep the review here
    #[arg(long)]
    no_post: bool,
    /// Review it again, even if this commit has a review
    #[arg(long)]
    again: bool,
    /// Print the findings as JSON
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
        let access = ForgeAccess::new(context.clone());
        let mut reviewing = self.target(&access, &store)?.afresh(self.again);
        let jobs = reviewing.jobs();
        let mut interrupts = None;
        if !jobs.is_empty() {
            if reviewing.pull.is_some() && !self.no_post {
                access.forge()?.require(TokenUse::Post)?;
            }
            let launcher = engine::launcher(&context.project, self.options);
            let batch =
                Batch::new(context.clone(), ForgeDelivery::new(&access), launcher, &jobs, false)
                    .await?;
            if let Some(stop) = reviewing.run(&batch).await? {
                return Ok(batch.halts.signal().unwrap_or(stop.exit()));
            }
            interrupts = Some(Interrupts::catch()?);
        }
        let reviewed = reviewing.finish();
        ui::note(format_args!("The review is saved in {}", reviewed.save(&context)?.display()));
        show(&reviewed, self.json)?;
        let exit = reviewed.exit();
        if self.no_post {
            return Ok(exit);
        }
        let posting =
            ringwall_forge::api::blocking(move || Ok(reviewed.post(&access)?.map(str::to_owned)));
        let posted = match &mut interrupts {
            None => posting.await,
            Some(interrupts) => tokio::select! {
                posted = posting => posted,
                interrupt = interrupts.next() => return Ok(interrupt.exit),
            },
        };
        posted?.inspect(|url| ui::note(format_args!("It is posted on {url}")));
        Ok(exit)
    }

    fn target(&self, access: &ForgeAccess, store: &Store) -> Result<PendingReview> {
        if let Some(number) =
            self.target.as_deref().map(|target| pull_number(access, target)).transpose()?.flatten()
        {
            if self.base.is_some() {
                anyhow::bail!(Failure::usage("--base takes a branch: a pull request has its own"));
            }
            return PendingReview::of_pull(
                access,
                store,
                access.forge()?.require_pull(number)?,
                None,
            );
        }
        let detached = || Failure::usage("no branch is checked out").hint("name one");
        let branch = match &self.target {
            Some(name) => name.trim().parse()?,
            None => access.context.repository.current_branch()?.with_context(detached)?,
        };
        PendingReview::of_branch(&access.context, store, branch, self.base.as_deref())
    }
}

/// Returns the number in `42`, `#42`, `!42` or a link to one of this repository's pull requests.
pub(super) fn pull_number(access: &ForgeAccess, argument: &str) -> Result<Option<u64>> {
    let argument = argument.trim();
    if !argument.contains("://") {
        return Ok(argument.trim_start_matches(['#', '!']).parse().ok());
    }
    let forge = access.forge()?;
    let own = forge
        .site
        .link(argument)
        .filter(|(repository, _)| forge.is_own(repository) && !argument.contains("/issues/"));
    let foreign =
        || Failure::usage(format!("{argument} is not a pull request of {}", forge.site.repository));
    Ok(Some(own.with_context(foreign)?.1))
}

fn show(reviewed: &FinishedReview, json: bool) -> Result<()> {
    let reviewers = reviewed.runs.iter().filter_map(|run| {
        let step = run.steps.last()?;
        Some((run.id, &step.start.stage.role, &step.report.as_ref()?.summary))
    });
    if json {
        let reviewers = reviewers
            .map(|(run, role, summary)| json!({ "run": run, "role": role, "summary": summary }));
        return terminal::print_json(&json!({
            "base": reviewed.tips.base,
            "head": reviewed.tips.head,
            "ok": reviewed.exit() == Exit::SUCCESS,
            "reviewers": reviewers.collect::<Vec<_>>(),
            "findings": reviewed.findings(),
        }));
    }
    let summaries = reviewers.map(|(_, role, summary)| format!("{role}: {summary}"));
    let findings = reviewed.findings().into_iter().map(|finding| format!("- {finding}"));
    summaries.chain(findings).try_for_each(|line| terminal::print(escape(&line)))
}
