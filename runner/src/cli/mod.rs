//! This module is the command line. Each command has a file, with its `Args` and its `run`.

mod address;
mod agent;
mod allow;
mod analyze;
mod attach;
mod audit;
mod claim;
mod clean;
mod completions;
mod connect;
mod doctor;
mod export;
mod groups;
mod image;
mod inbox;
mod init;
mod knowledge;
mod kubernetes;
mod land;
mod learn;
mod login;
mod logs;
mod man;
mod metrics;
mod opening;
mod policy;
mod portal;
mod prove;
mod reopen;
mod report;
mod review;
mod run;
mod skills;
mod span;
mod ssh;
mod status;
mod stop;
mod sweep;
mod unit;
mod watch;
mod work;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use ringwall_base::error::{Exit, Failure};
use ringwall_base::sweeper;
use ringwall_policy::EngineKind;

use crate::{session, terminal};

/// Run coding agents unattended, in a sandbox that proves itself.
#[derive(Parser)]
#[command(name = "ringwall", version, after_help = include_str!("help.txt"))]
struct Cli {
    /// Act as if started in this folder
    #[arg(short = 'C', long, global = true, value_name = "FOLDER", display_order = 900)]
    directory: Option<PathBuf>,
    /// Where sandboxes start [default: the user's settings, or else docker]
    #[arg(
        long,
        global = true,
        env = "RINGWALL_ENGINE",
        value_name = "ENGINE",
        display_order = 901
    )]
    #[arg(value_parser = EngineKind::ALL.map(|(name, _)| name))]
    engine: Option<String>,
    /// This is the process that `run --detach` started
    #[arg(long, hide = true)]
    in_background: bool,
    #[command(subcommand)]
    command: Command,
}

// `--help` lists a command only if `groups` has it.
#[derive(Subcommand)]
enum Command {
    Init(init::Args),
    Doctor(doctor::Args),
    Login(login::Args),
    Run(run::Args),
    Connect(connect::Args),
    Attach(attach::Args),
    SshConfig(ssh::ConfigArgs),
    Stop(stop::Args),
    Prove(prove::Args),
    Allow(allow::Args),
    Learn(learn::Args),
    #[command(subcommand)]
    Policy(policy::Command),
    Inbox(inbox::Args),
    Audit(audit::Args),
    Report(report::Args),
    Metrics(metrics::Args),
    #[command(subcommand)]
    Unit(unit::Command),
    Work(work::Args),
    Agent(agent::Args),
    Review(review::Args),
    Address(address::Args),
    Watch(watch::Args),
    Land(land::Args),
    Status(status::Args),
    Logs(logs::Args),
    Reopen(reopen::Args),
    Portal(portal::Args),
    Analyze(analyze::Args),
    Export(export::Args),
    Knowledge(knowledge::Args),
    #[command(subcommand)]
    Skills(skills::Command),
    #[command(subcommand)]
    Image(image::Command),
    #[command(subcommand)]
    Kubernetes(kubernetes::Command),
    Clean(clean::Args),
    Claim(claim::Args),
    Completions(completions::Args),
    Man(man::Args),
    #[command(hide = true)]
    Sweep(sweep::Args),
    #[command(hide = true)]
    SshServe(ssh::ServeArgs),
}

impl Command {
    async fn run(self) -> Result<Exit> {
        match self {
            Command::Run(args) => args.run().await,
            Command::Connect(args) => args.run().await,
            Command::Attach(args) => args.run().await,
            Command::SshConfig(args) => args.run(),
            Command::SshServe(args) => args.run().await,
            Command::Land(args) => args.run().await,
            Command::Status(args) => args.run().await,
            Command::Stop(args) => args.run().await,
            Command::Clean(args) => args.run().await,
            Command::Claim(args) => args.run().await,
            Command::Init(args) => args.run().await,
            Command::Allow(args) => args.run().await,
            Command::Inbox(args) => args.run().await,
            Command::Metrics(args) => args.run().await,
            Command::Prove(args) => args.run().await,
            Command::Work(args) => args.run().await,
            Command::Agent(args) => args.run().await,
            Command::Review(args) => args.run().await,
            Command::Address(args) => args.run().await,
            Command::Watch(args) => args.run().await,
            Command::Logs(args) => args.run().await,
            Command::Reopen(args) => args.run().await,
            Command::Knowledge(args) => args.run(),
            Command::Skills(command) => command.run().await,
            Command::Audit(args) => args.run().await,
            Command::Learn(args) => args.run().await,
            Command::Login(args) => args.run().await,
            Command::Doctor(args) => args.run().await,
            Command::Image(command) => command.run().await,
            Command::Kubernetes(command) => command.run().await,
            Command::Policy(command) => command.run().await,
            Command::Unit(command) => command.run().await,
            Command::Portal(args) => args.run().await,
            Command::Analyze(args) => args.run(),
            Command::Export(args) => args.run(),
            Command::Report(args) => args.run().await,
            Command::Completions(args) => args.run(),
            Command::Man(args) => args.run(),
            Command::Sweep(args) => args.run().await,
        }
    }
}

/// Returns the parser, with every command's help.
pub fn command() -> clap::Command {
    groups::with_groups(Cli::command())
}

/// Runs the command line, with sandboxes on the engine that `engine` gives.
pub fn main(engine: crate::engine::EngineChoice) -> ExitCode {
    crate::engine::choose(engine);
    ringwall_base::ui::install(&terminal::Stderr);
    let cli = Cli::from_arg_matches(&command().get_matches()).unwrap_or_else(|error| error.exit());
    let asked = EngineKind::ALL.into_iter().find(|(name, _)| cli.engine.as_deref() == Some(name));
    asked.into_iter().for_each(|(_, kind)| crate::engine::ask_for(kind));
    // Removal is what these two are for, so they leave none of it to another process.
    if !matches!(cli.command, Command::Sweep(_) | Command::Clean(_)) {
        sweeper::enable();
    }
    let exit = run(cli).unwrap_or_else(|error| terminal::report(&error));
    sweeper::start();
    ExitCode::from(exit.0)
}

fn run(cli: Cli) -> Result<Exit> {
    let detaches = matches!(&cli.command, Command::Run(run) if run.detach) && !cli.in_background;
    // The runner in the background gets the same arguments, and so must start in the same folder.
    if let Some(folder) = cli.directory.as_ref().filter(|_| !detaches) {
        std::env::set_current_dir(folder)
            .with_context(|| Failure::usage(format!("cannot enter {}", folder.display())))?;
    }
    let runtime = tokio::runtime::Runtime::new()?;
    let result = match detaches {
        true => runtime.block_on(session::start_in_background()),
        false => runtime.block_on(cli.command.run()),
    };
    // A read of stdin cannot be cancelled, and must not keep the process alive.
    runtime.shutdown_background();
    result
}
