//! This module implements `ringwall run`.

use std::io::{self, Write};

use anyhow::{Result, bail};
use ringwall_base::error::{self, Exit, Failure};
use ringwall_base::git::{Branch, Repository};
use ringwall_base::interrupts::Interrupts;
use ringwall_base::project::Project;
use ringwall_base::ui;
use ringwall_forge::forge::web_remote;
use ringwall_policy::Policy;
use ringwall_sandbox::accept::{self, Consent, Snapshot};
use ringwall_sandbox::engine::{Feature, Stdio};
use ringwall_sandbox::secrets::{MissingCredentials, login};
use ringwall_sandbox::{Launcher, Options, Plan};
use ringwall_work::home::{self, HomeFiles};
use ringwall_work::in_place::InPlace;
use ringwall_work::on_branch::{BranchTarget, OnBranch};
use ringwall_work::setup::{self, Notice, Readied};
use ringwall_work::skills::Installed;
use ringwall_work::unit::Variant;
use ringwall_work::workspace;

use crate::engine;
use crate::mounts::extra::{self, ExtraMount};
use crate::mounts::status_line;
use crate::moved;
use crate::session::Session;
use crate::terminal;

const EXAMPLES: &str = "Examples:
  ringwall run 7                 # a shell on a clone of unit 7's branch; commits land on exit
  ringwall run 7 --variant b -- codex
  ringwall run --branch fix --mount ~/datasets:ro -- claude
  ringwall run -- npm test       # on this checkout
  ringwall run --detach --branch fix -- claude    # then: ringwall attach
  git diff | ringwall run -- claude -p 'Review this'

The exit code is the command's own, or 125 if the sandbox or the landing failed.";

/// Run a shell or a command in a proven sandbox
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[command(group = clap::ArgGroup::new("clone").args(["unit", "branch"]).conflicts_with("in_place"))]
pub(super) struct Args {
    /// Work on a clone of this unit's branch: its number, name or folder
    unit: Option<String>,
    /// Work on a clone of this branch, which is cut if need be
    #[arg(long, short, value_name = "NAME")]
    branch: Option<Branch>,
    /// Work on the checkout itself (the default)
    #[arg(long)]
    in_place: bool,
    /// Make another attempt beside the first, on BRANCH--NAME
    #[arg(long, value_name = "NAME", requires = "clone")]
    variant: Option<Variant>,
    /// Add a folder of this machine, at /mnt/NAME. May be repeated
    #[arg(long, value_name = "PATH[:ro]")]
    mount: Vec<ExtraMount>,
    /// Go to the background once the sandbox is proven, and print its id. `ringwall attach` shows it
    #[arg(long, short)]
    pub(super) detach: bool,
    /// Do not run the policy's `setup` first
    #[arg(long)]
    no_setup: bool,
    /// Delete setup's stored results, and run it anew
    #[arg(long, conflicts_with = "no_setup")]
    fresh_setup: bool,
    /// Show only the proof's warnings and failures
    #[arg(long, short)]
    quiet: bool,
    #[command(flatten)]
    consent: Consent,
    /// The command and its arguments; a shell if there is none
    #[arg(last = true)]
    command: Vec<String>,
    #[command(flatten)]
    options: Options,
}

impl Args {
    pub(super) async fn run(self) -> Result<Exit> {
        let mut session = None;
        let exit =
            self.start(&mut session).await.unwrap_or_else(|error| terminal::report_own(&error));
        let Some(session) = session else { return Ok(exit) };
        Ok(session.end(exit).await.map_or_else(|error| terminal::report_own(&error), |()| exit))
    }

    async fn start(self, session: &mut Option<Session>) -> Result<Exit> {
        let project = Project::current()?;
        let target = self.target(&project).map_err(|error| self.with_hints_for_non_unit(error))?;
        let branch = target.as_ref().map(|(_, target)| target.branch.to_string());
        *session = self.detach.then(|| Session::new(&project, branch));
        moved::warn_of_unclaimed(&project);
        let accepted = accept::load(&project, self.consent)?;
        self.warn_of_missing_login(&project, &accepted).await;
        if self.detach || terminal::stdio() == Stdio::Terminal {
            home::offer()?;
        }
        let files = &HomeFiles::of_user(project.root(), accepted.policy())?;
        let mut mounts = extra::mounts(&project, &self.mount)?;
        mounts.extend(status_line::mounts(&project));
        let launcher = engine::prepared_launcher(&project, self.options.clone()).await?;

        if !self.mount.is_empty() {
            launcher.require(Feature::ExtraMounts)?;
        }
        // Ports are published only after setup, which would be too late to say this.
        if !accepted.policy().sandbox.publish.is_empty() {
            launcher.require(Feature::Publish)?;
        }

        if let Some((repository, target)) = target {
            // A unit's new branch may start with a commit of Ringwall's, which later runs build on.
            let repository = repository.with_signing(&accepted.policy().forge);
            let (branch, mut plan) =
                OnBranch::plan(&launcher, repository, &target, accepted).await?;
            plan.shares.extend(mounts);
            let exit = self.attend(&launcher, plan, Some(&branch), files, session).await;
            let exit = exit.unwrap_or_else(|error| terminal::report_own(&error));
            return branch.finish().await.map(|()| exit);
        }
        if self.in_place {
            offer_branch(&project)?;
        }
        let (checkout, mut plan) = InPlace::plan(&launcher, "run", accepted).await?;
        plan.working_dir = checkout.current_folder()?;
        plan.shares.extend(mounts);
        if !self.quiet {
            checkout.warn_before();
        }
        let exit = self.attend(&launcher, plan, None, files, session).await;
        checkout.warn_after();
        exit
    }

    fn target(&self, project: &Project) -> Result<Option<(Repository, BranchTarget)>> {
        if self.unit.is_none() && self.branch.is_none() {
            return Ok(None);
        }
        let repository = Repository::around(project.root())?;
        let target = match &self.branch {
            Some(branch) => BranchTarget::of_branch(&repository, branch.clone()),
            None => BranchTarget::of_unit(&repository, self.unit.as_deref().unwrap_or_default())?,
        };
        Ok(Some((repository, target.variant(self.variant.as_ref())?)))
    }

    /// Adds hints to an error about a unit that may have been meant as a command or a branch.
    /// People write `ringwall run claude`, as they would for `docker run`.
    fn with_hints_for_non_unit(&self, error: anyhow::Error) -> anyhow::Error {
        let argument =
            self.unit.as_ref().filter(|argument| argument.starts_with(char::is_alphabetic));
        let (Some(argument), Exit::USAGE) = (argument, error::exit_of(&error)) else {
            return error;
        };
        let failure = Failure::usage(format!("{argument:?} was taken for a unit"));
        let mut failure = error::hints(&error).iter().fold(failure, Failure::hint);
        if self.command.is_empty() {
            failure = failure.hint(format!("for a command, write `ringwall run -- {argument}`"));
        }
        error.context(failure.hint("for a branch, use --branch"))
    }

    /// Warns if the command is a harness that has no key or login. The harness would offer its own
    /// login, which leaves the real credential in the agent's home.
    async fn warn_of_missing_login(&self, project: &Project, accepted: &Snapshot) {
        let Some(program) =
            self.command.first().filter(|name| login::names().contains(&name.as_str()))
        else {
            return;
        };
        // An error is ignored here, because starting the sandbox reports a credential that cannot
        // be used.
        let lacking = MissingCredentials::find(project.root(), accepted).await;
        if lacking.is_ok_and(|lacking| lacking.presets.iter().any(|(name, _)| name == program)) {
            ui::warn(format_args!(
                "you have no key or login for {program}. Run `ringwall login {program}` out here: \
                 the agent could read a login that is made inside"
            ));
        }
    }

    async fn attend(
        &self,
        launcher: &Launcher,
        mut plan: Plan,
        branch: Option<&OnBranch>,
        files: &HomeFiles,
        session: &mut Option<Session>,
    ) -> Result<Exit> {
        let skills = Installed::in_checkout(launcher.project())?.supply(launcher.project())?;
        skills.iter().for_each(|skills| skills.add_to(&mut plan));
        let mut interrupts = Interrupts::catch()?;
        if self.fresh_setup {
            setup::forget(launcher.project())?;
        }
        if !self.no_setup {
            let clone = branch.map(OnBranch::for_setup);
            let ended = tokio::select! {
                readied = setup::ready(launcher, &plan, clone, show_setup) => Ok(readied?),
                interrupt = interrupts.next() => Err(interrupt),
            };
            match ended {
                Ok(Readied { code: 0, added }) => {
                    workspace::describe_setup_files(&added).iter().for_each(ui::note);
                }
                Ok(Readied { code, .. }) => bail!(
                    Failure::no(format!("setup failed with exit code {code}"))
                        .hint("`ringwall audit --denied` shows any host that it was refused")
                        .hint("--no-setup starts without it")
                ),
                Err(interrupt) => {
                    workspace::sweep(launcher.engine(), launcher.project()).await?;
                    return Ok(interrupt.exit);
                }
            }
        }
        // These come after setup, whose result may go to the pipeline too.
        files.furnish(launcher, &mut plan, branch.is_none()).await?;
        if let Some(branch) = branch {
            offer_remote(launcher.project(), branch, plan.accepted.policy()).await?;
        }
        let Args { command, quiet, .. } = self;
        Ok(terminal::attend(launcher, plan, command, *quiet, &mut interrupts, session.as_mut())
            .await?
            .0)
    }
}

async fn offer_remote(project: &Project, branch: &OnBranch, policy: &Policy) -> Result<()> {
    match web_remote(&Repository::around(project.root())?, &policy.forge)? {
        Some((name, url)) => branch.offer_remote(policy, &name, &url).await,
        None => Ok(()),
    }
}

fn show_setup(notice: Notice) -> Result<()> {
    match notice {
        Notice::Waiting => ui::note("Waiting for a setup that another command is running."),
        Notice::Starting => ui::note("Running setup."),
        Notice::Started(_) => {}
        // Setup's output goes to stderr, so that stdout holds only the command's output.
        Notice::Output(bytes) => drop(io::stderr().write_all(bytes)),
        Notice::Reused(sandbox) => ui::note(format_args!(
            "Reusing the setup of sandbox {sandbox}; --fresh-setup runs it anew."
        )),
    }
    Ok(())
}

/// Offers to leave the default branch. In place, the agent's commits go straight onto whatever
/// branch is checked out.
fn offer_branch(project: &Project) -> Result<()> {
    let Ok(repository) = Repository::around(project.root()) else { return Ok(()) };
    let Some(current) = repository.current_branch()? else { return Ok(()) };
    if repository.default_branch()? != current {
        return Ok(());
    }
    let name = format!("work-{}", jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"));
    match ui::confirm(format_args!("You are on {current}. Switch to {name} first?"))? {
        Some(true) => repository.git(["switch", "--quiet", "--create", &name]).run()?,
        Some(false) => {}
        None => ui::warn(format_args!(
            "the agent will commit on {current}; `git switch -c NAME` first gives it a branch"
        )),
    }
    Ok(())
}
