//! This module implements `ringwall inbox`.

use anyhow::{Context, Result, bail};
use ringwall_base::error::{Exit, Failure};
use ringwall_base::project::Project;
use ringwall_base::text::Table;
use ringwall_base::ui;
use ringwall_sandbox::Options;
use ringwall_work::pipeline;
use ringwall_work::store::Store;

use crate::inbox::{self, InboxItem, InboxKind};
use crate::terminal;

const EXAMPLES: &str = "Examples:
  ringwall inbox
  ringwall inbox yes docs.example.com
  ringwall inbox answer r12 Use the newer API
  ringwall inbox no 3fa91c07be/tcp://git.example.com:22
  ringwall inbox read";

/// List all that waits for a person, and answer it
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, args_conflicts_with_subcommands = true)]
pub(super) struct Args {
    /// Print the items as JSON
    #[arg(long)]
    json: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Agree. For a connection, this covers one name, port and protocol until that sandbox ends
    #[command(visible_aliases = ["allow", "approve"], after_help = EXAMPLES)]
    Yes(AnswerArgs),
    /// Refuse
    #[command(visible_alias = "deny", after_help = EXAMPLES)]
    No(AnswerArgs),
    /// Answer a run's question in words
    #[command(after_help = EXAMPLES)]
    Answer(AnswerArgs),
    /// Mark all flagged choices as read
    #[command(after_help = EXAMPLES)]
    Read,
}

#[derive(clap::Args)]
struct AnswerArgs {
    /// The item, as `ringwall inbox` lists it
    id: String,
    /// For a run: what its agents should know
    words: Vec<String>,
    /// Let the run go on in the background
    #[arg(long, short)]
    detach: bool,
    /// Only note the answer; `ringwall work` goes on with the run
    #[arg(long, conflicts_with = "detach")]
    later: bool,
    #[command(flatten)]
    options: Options,
}

impl Args {
    pub(super) async fn run(self) -> Result<Exit> {
        let project = Project::current()?;
        let items = inbox::list(&project).await?;
        match self.command {
            None if self.json => terminal::print_json(&items)?,
            None => show(&items)?,
            Some(Command::Yes(reply)) => return reply.give(project, &items, Some(true)).await,
            Some(Command::No(reply)) => return reply.give(project, &items, Some(false)).await,
            Some(Command::Answer(reply)) => return reply.give(project, &items, None).await,
            Some(Command::Read) => {
                for item in
                    items.iter().filter(|item| matches!(item.kind, InboxKind::Choices { .. }))
                {
                    item.answer(true).await?;
                }
            }
        }
        Ok(Exit::SUCCESS)
    }
}

fn show(items: &[InboxItem]) -> Result<()> {
    if items.is_empty() {
        ui::note("Nothing waits for you.");
        return Ok(());
    }
    let mut table = Table::new(["ID", "SINCE", "QUESTION"]);
    for item in items {
        let mut lines = item.summary.lines();
        table.row([&item.id, &format!("{:.0}", item.since), &lines.next().unwrap_or_default()]);
        lines.for_each(|line| table.row([&"", &"", &line]));
    }
    terminal::print(table)?;
    ui::note(
        "Answer with `ringwall inbox yes ID`, `ringwall inbox no ID` or `ringwall inbox answer ID WORDS`.",
    );
    Ok(())
}

impl AnswerArgs {
    async fn give(self, project: Project, items: &[InboxItem], yes: Option<bool>) -> Result<Exit> {
        let item = find(items, &self.id)?;
        let text = self.words.join(" ");
        let yes = yes.or(match text.trim().to_lowercase().as_str() {
            "yes" | "y" => Some(true),
            "no" | "n" => Some(false),
            _ => None,
        });
        let InboxKind::Decision(decision) = &item.kind else {
            let yes =
                yes.with_context(|| Failure::usage(format!("{} takes a yes or a no", item.id)))?;
            return answer(item, yes).await.map(|()| Exit::SUCCESS);
        };
        pipeline::answer(&Store::open()?, decision.run, decision.step, yes, &text)?;
        if self.later {
            ui::note(format_args!("`ringwall work {}` goes on from here.", decision.run));
            return Ok(Exit::SUCCESS);
        }
        super::work::resume(project, decision.run, self.options, self.detach).await
    }
}

async fn answer(item: &InboxItem, yes: bool) -> Result<()> {
    item.answer(yes).await?;
    ui::note(format_args!("{}: {}.", item.id, if yes { "yes" } else { "no" }));
    Ok(())
}

fn find<'a>(items: &'a [InboxItem], name: &str) -> Result<&'a InboxItem> {
    let hint = "`ringwall inbox` lists what waits, with each item's whole id";
    match items.iter().filter(|item| item.is_named(name)).collect::<Vec<_>>()[..] {
        [item] => Ok(item),
        [] => bail!(Failure::usage(format!("nothing called `{name}` waits")).hint(hint)),
        _ => bail!(Failure::usage(format!("several items are called `{name}`")).hint(hint)),
    }
}
