//! This module implements `ringwall address`.

use anyhow::{Context, Result, bail};
use ringwall_base::error::{Exit, Failure};
use ringwall_base::interrupts::Interrupts;
use ringwall_base::text::escape;
use ringwall_base::ui;
use ringwall_forge::api::blocking;
use ringwall_forge::delivery::{ForgeAccess, ForgeDelivery, RequestedChanges, ThreadRequest};
use ringwall_sandbox::Options;
use ringwall_sandbox::accept::Consent;
use ringwall_work::pipeline::{Batch, ProjectContext, Receipt};
use ringwall_work::store::{Stop, Store};

use super::opening::open;
use super::review::pull_number;
use crate::{engine, terminal};

const EXAMPLES: &str = "Examples:
  ringwall address 42            # make a plan, show it, and ask
  ringwall address 42 --dry-run  # list the threads, and pay no model
  ringwall address 42 --only comment-311 --yes

The planner reads the threads and the code, once for the same threads and commit. After your yes the
fixes pass the gates and the review, and are pushed. Then each thread is answered, and none is resolved.
--yes takes the words of people without write access only from a plan that was shown.";

/// Fix what a pull request's open review threads ask for, and answer each
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, mut_arg("yes", |flag| flag.help("Accept the plan, and what ringwall.toml widens, without asking")))]
pub(super) struct Args {
    /// The pull request's number or address
    #[arg(value_name = "PR")]
    pull: String,
    /// Only these threads
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    only: Vec<String>,
    /// List the threads, and start nothing
    #[arg(long)]
    dry_run: bool,
    /// Print the run's receipt; with --dry-run, the threads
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
        let wrong =
            || Failure::usage(format!("{:?} is not a pull request's number or address", self.pull));
        let mut address = RequestedChanges::of(
            &access,
            &store,
            pull_number(&access, &self.pull)?.with_context(wrong)?,
        )?;
        self.choose(&mut address, &context, &store)?;
        let planning = address.recall(&context, &store)?.filter(|_| !address.plan.is_empty());
        if self.dry_run && self.json {
            return terminal::print_json(&address.plan).map(|()| Exit::SUCCESS);
        }
        if address.plan.is_empty() && (self.dry_run || !address.is_unfinished) {
            let url = &address.pull.url;
            ui::note(format_args!("{url} has no thread that waits for an answer."));
            return Ok(Exit::SUCCESS);
        }
        if self.dry_run {
            return terminal::print(plan(&address)).map(|()| Exit::SUCCESS);
        }
        let jobs: Vec<_> = planning.iter().chain([&address.job]).cloned().collect();
        let launcher = engine::launcher(&context.project, self.options);
        let batch =
            Batch::new(context, ForgeDelivery::new(&access), launcher, &jobs, false).await?;
        let mut interrupts = Interrupts::catch()?;
        if let Some(job) = planning {
            let stop = address.make_plan(&batch, job).await?;
            if stop != Stop::Done {
                return Ok(batch.halts.signal().unwrap_or(stop.exit()));
            }
        }
        if !address.plan.is_empty() {
            ui::note(plan(&address));
            let consent = self.consent;
            tokio::select! {
                biased;
                interrupt = interrupts.next() => return Ok(interrupt.exit),
                asked = blocking(move || ask(consent)) => asked?,
            }
        }
        let progress = address.run(&batch).await?;
        if self.json {
            terminal::print_json(&Receipt::of(&store, &progress)?)?;
        }
        Ok(batch.halts.signal().unwrap_or(progress.stop.as_ref().map_or(Exit::NO, Stop::exit)))
    }

    /// Drops from the plan the threads that must not be worked on. No agent reads a dropped thread.
    fn choose(
        &self,
        address: &mut RequestedChanges,
        context: &ProjectContext,
        store: &Store,
    ) -> Result<()> {
        if let Some(id) =
            self.only.iter().find(|id| address.plan.iter().all(|request| request.id != **id))
        {
            let message = format!("no thread {id:?} waits for an answer");
            bail!(Failure::usage(message).hint("--dry-run lists them"));
        }
        if !self.only.is_empty() {
            address.plan.retain(|request| self.only.contains(&request.id));
        }
        if self.consent.yes && address.recall(context, store)?.is_some() {
            for ThreadRequest { id, .. } in
                address.plan.extract_if(.., |request| request.has_strangers)
            {
                ui::warn(format_args!(
                    "{id} is left out, since someone without write access wrote in it; run this \
                     without --yes first"
                ));
            }
        }
        Ok(())
    }
}

fn ask(consent: Consent) -> Result<()> {
    match if consent.yes { Some(true) } else { ui::confirm("Go ahead?")? } {
        Some(true) => Ok(()),
        Some(false) => bail!(Failure::no("the plan was not accepted")),
        None => bail!(Failure::decide("the plan needs your yes").hint("pass --yes")),
    }
}

/// Renders the plan with all the text that the implementer will be given, since anyone may have
/// written that text.
fn plan(address: &RequestedChanges) -> String {
    let lines = |lead: &str, text: &str| -> String {
        text.lines()
            .map(|line| format!("\n   {lead} {}", escape(&line.replace('\t', "    "))))
            .collect()
    };
    let mut text = escape(&format!("The open threads of {}:", address.pull.url));
    for (request, number) in address.plan.iter().zip(1..) {
        let who =
            if request.has_strangers { " (not only by people with write access)" } else { "" };
        text += &format!("\n\n{number}. {}{who}", escape(&request.heading()));
        text += &lines("|", &request.text);
        text += &lines("plan:", request.step.as_deref().unwrap_or("none; to be fixed or declined"));
    }
    text
}
