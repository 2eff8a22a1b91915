//! This module implements `ringwall knowledge`.

use anyhow::{Context, Result, bail};
use ringwall_base::error::{Exit, Failure};
use ringwall_base::excerpt::clip;
use ringwall_base::file_tree::FileTree;
use ringwall_base::git::Repository;
use ringwall_base::project::Project;
use ringwall_base::text::{Table, escape};
use ringwall_base::ui;
use ringwall_policy::Work;
use ringwall_sandbox::accept;
use ringwall_work::knowledge::{self, Knowledge, KnowledgeEntry, KnowledgeKind};
use ringwall_work::pipeline::{self, Lessons};
use ringwall_work::store::Store;
use ringwall_work::{role, skills};

use crate::terminal;

/// A table shows this much of a title.
const SHOWN_BYTES: usize = 70;

const EXAMPLES: &str = "Examples:
  ringwall knowledge                            # all entries
  ringwall knowledge list --role implementer    # what one role is told
  ringwall knowledge add 'Money is in cents' 'Never use a float for it.'
  ringwall knowledge add 'Check migrations' --role reviewer
  ringwall knowledge show 3fa85f64c2d1
  ringwall knowledge accept 3fa85f64c2d1        # make a recurring finding a rule
  ringwall knowledge remove 9c41d07be5a2

Rules count once they are committed on the default branch.";

/// List, add, accept and remove what agents are told of this project
#[derive(clap::Args)]
#[command(after_help = EXAMPLES, args_conflicts_with_subcommands = true)]
pub(super) struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    list: ListArgs,
}

#[derive(clap::Args)]
struct ListArgs {
    /// Only what concerns this role
    #[arg(long)]
    role: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the rules, and the notes from files and from recent runs
    #[command(after_help = EXAMPLES)]
    List(ListArgs),
    /// Print one entry whole
    #[command(after_help = EXAMPLES)]
    Show {
        /// Its id, as `ringwall knowledge` lists it
        id: String,
    },
    /// Write a rule or a note
    #[command(after_help = EXAMPLES)]
    Add {
        /// The gist, in one line
        title: String,
        /// The rest of it
        #[arg(allow_hyphen_values = true)]
        text: Option<String>,
        /// For this role alone
        #[arg(long)]
        role: Option<String>,
        /// A rule is committed and obeyed. A failure or a pattern is a note, and stays on this machine
        #[arg(long, value_enum, default_value = "rule")]
        kind: KnowledgeKind,
    },
    /// Make a note, such as a recurring finding, a standing rule for its role
    #[command(after_help = EXAMPLES)]
    Accept {
        /// Its id, as `ringwall knowledge` lists it
        id: String,
        /// Your own words for the rule, in place of the note's
        #[arg(long, value_name = "TEXT")]
        text: Option<String>,
        /// Write a security finding's own words into the committed file
        #[arg(long)]
        publish: bool,
    },
    /// Delete an entry from its file, or forget one from runs until it recurs
    #[command(after_help = EXAMPLES)]
    Remove {
        /// Its id, as `ringwall knowledge` lists it
        id: String,
    },
}

/// This is all of a project's knowledge, with the checkout's rules as well as the default branch's.
struct ProjectKnowledge {
    project: Project,
    work: Work,
    all: Knowledge,
}

impl Args {
    pub(super) fn run(self) -> Result<Exit> {
        let known = ProjectKnowledge::read(Project::current()?)?;
        match self.command.unwrap_or(Command::List(self.list)) {
            Command::List(list) => known.list(&list),
            Command::Show { id } => show(known.find(&id)?),
            Command::Add { title, text, role, kind } => {
                let roles = role.map(|role| known.role(&role)).transpose()?;
                known.add(kind, roles.as_slice(), &title, &text.unwrap_or_default())
            }
            Command::Accept { id, text, publish } => known.accept(known.find(&id)?, text, publish),
            Command::Remove { id } => known.remove(known.find(&id)?),
        }?;
        Ok(Exit::SUCCESS)
    }
}

impl ProjectKnowledge {
    fn read(project: Project) -> Result<ProjectKnowledge> {
        let repository = Repository::around(project.root())?;
        let work = accept::accepted(&project)?
            .map(|snapshot| snapshot.policy().work.clone())
            .unwrap_or_default();
        let default_branch = repository.default_branch()?;
        let checkout = FileTree::Folder(project.root().to_owned());
        let mut all = Knowledge::default();
        let mut in_checkout = Knowledge::default();
        if let Some(tip) = repository.tip(&default_branch)? {
            all.read_rules(&FileTree::Commit(repository.clone(), tip))?;
        }
        in_checkout.read_rules(&checkout)?;
        let committed: std::collections::BTreeSet<_> =
            all.entries.iter().map(|entry| entry.id.clone()).collect();
        let new = in_checkout.entries.into_iter().filter(|entry| !committed.contains(&entry.id));
        all.entries.extend(new.map(|entry| KnowledgeEntry {
            withheld: Some(format!("it is not committed on {default_branch}")),
            ..entry
        }));
        all.read_notes(&checkout)?;
        all.entries.extend(Lessons::of(&Store::open()?, &project)?.entries(&work, &repository));
        let faults = all.faults.iter().chain(&in_checkout.faults);
        faults.collect::<std::collections::BTreeSet<_>>().into_iter().for_each(ui::warn);
        Ok(ProjectKnowledge { project, work, all })
    }

    fn list(&self, ListArgs { role, json }: &ListArgs) -> Result<()> {
        let mut entries = self.all.entries.clone();
        if let Some(role) = role.as_ref().map(|role| self.role(role)).transpose()? {
            let writes = pipeline::writes(&pipeline::stage_of_role(&role, &self.work));
            let share = self.all.select(&role, writes, self.work.pipeline.knowledge as usize);
            let unfit: std::collections::BTreeSet<_> =
                share.left_out.iter().map(|entry| &entry.id).collect();
            entries.retain(|entry| entry.concerns(&role, writes));
            for entry in entries.iter_mut().filter(|entry| unfit.contains(&entry.id)) {
                entry.withheld = Some("it does not fit `knowledge` under [pipeline]".into());
            }
        }
        if *json {
            return terminal::print_json(&entries);
        }
        if entries.is_empty() {
            ui::note("Nothing is known yet. `ringwall knowledge add TITLE` writes a rule.");
            return Ok(());
        }
        let mut table = Table::new(["ID", "KIND", "FOR", "RUNS", "TITLE", "WITHHELD"]);
        for entry in &entries {
            let runs =
                if entry.runs.is_empty() { "-".to_owned() } else { entry.runs.len().to_string() };
            let title = clip(&entry.title, SHOWN_BYTES);
            let why = entry.withheld.clone();
            table.row([
                &entry.id,
                &entry.kind,
                &audience(entry),
                &runs,
                &title,
                &why.unwrap_or_default(),
            ]);
        }
        terminal::print(table)
    }

    fn add(&self, kind: KnowledgeKind, roles: &[String], title: &str, text: &str) -> Result<()> {
        if let Some(why) = KnowledgeEntry::new(kind, roles.to_vec(), title, text).withheld {
            bail!(
                Failure::usage(format!("no role would be told this note: {why}"))
                    .hint("an instruction is a rule; leave out --kind")
            );
        }
        let path = knowledge::add(self.project.root(), kind, roles, title, text)?;
        report("Added it to", &path, kind);
        Ok(())
    }

    fn accept(
        &self,
        entry: &KnowledgeEntry,
        own_wording: Option<String>,
        publish: bool,
    ) -> Result<()> {
        let reword = "give your own words with --text";
        let screened = KnowledgeEntry::new(entry.kind, Vec::new(), &entry.title, &entry.text);
        match (&own_wording, &screened.withheld) {
            _ if entry.kind == KnowledgeKind::Rule => {
                bail!(Failure::usage("that is a rule already"))
            }
            (None, _) if entry.security && !publish => bail!(
                Failure::decide(
                    "that is a security finding, and a rule is committed for all to read"
                )
                .hint(format!("{reword}, or add --publish"))
            ),
            (None, Some(why)) => {
                bail!(Failure::decide(format!("that note is withheld: {why}")).hint(reword))
            }
            _ => {}
        }
        let (title, text) = match &own_wording {
            Some(wording) => wording.trim().split_once('\n').unwrap_or((wording, "")),
            None => (entry.title.as_str(), entry.text.as_str()),
        };
        let mut roles =
            entry.roles.iter().map(|role| self.role(role)).collect::<Result<Vec<_>>>()?;
        // A note with no role is for authors only, but a rule with no role would reach reviewers
        // too.
        roles.extend(roles.is_empty().then(|| "implementer".to_owned()));
        roles.chunks(1).try_for_each(|role| self.add(KnowledgeKind::Rule, role, title, text))?;
        print_lines(&format!("## {title}\n{text}"))?;
        self.remove(entry)
    }

    fn remove(&self, entry: &KnowledgeEntry) -> Result<()> {
        match &entry.file {
            Some(path) => {
                knowledge::remove(self.project.root(), entry, path)?;
                report("Removed it from", path, entry.kind);
            }
            None => {
                Lessons::forget(&self.project, entry)?;
                ui::note("The note is forgotten, unless it recurs in later runs.");
            }
        }
        Ok(())
    }

    fn find(&self, id: &str) -> Result<&KnowledgeEntry> {
        let found = self.all.entries.iter().find(|entry| entry.id.eq_ignore_ascii_case(id.trim()));
        found.with_context(|| {
            Failure::usage(format!("there is no entry {id:?}"))
                .hint("`ringwall knowledge` lists them; an id changes when the entry's words do")
        })
    }

    fn role(&self, argument: &str) -> Result<String> {
        let name = knowledge::role_named(argument);
        let skills = skills::Installed::in_checkout(&self.project)?;
        let has_file = skills::is_name(&name)
            && self.project.root().join(role::path(&name, &self.work)).exists();
        if role::is_built_in(&name)
            || self.work.roles.contains_key(&name)
            || has_file
            || skills.named(&name).is_some()
        {
            return Ok(name);
        }
        bail!(
            Failure::usage(format!("there is no role {argument:?}"))
                .hint("such as planner, implementer, tester or reviewer")
        )
    }
}

fn show(entry: &KnowledgeEntry) -> Result<()> {
    let runs: Vec<_> = entry.runs.iter().map(ToString::to_string).collect();
    let from = entry.file.clone().unwrap_or(runs.join(", "));
    ui::note(format_args!("A {} for {}, from {from}.", entry.kind, audience(entry)));
    entry.withheld.iter().for_each(|why| ui::note(format_args!("No role is told it: {why}.")));
    print_lines(&entry.prompt_text())
}

fn print_lines(text: &str) -> Result<()> {
    text.trim_end()
        .lines()
        .try_for_each(|line| terminal::print(escape(&line.replace('\t', "    "))))
}

fn audience(entry: &KnowledgeEntry) -> String {
    match (&entry.roles[..], entry.kind) {
        ([], KnowledgeKind::Rule) => "all".to_owned(),
        ([], _) => "authors".to_owned(),
        (roles, _) => roles.join(", "),
    }
}

fn report(did: &str, path: &str, kind: KnowledgeKind) {
    let then = if kind == KnowledgeKind::Rule { " Commit that on the default branch." } else { "" };
    ui::note(format_args!("{did} {path}.{then}"));
}
