//! `ringwall-init` confines itself, proves the sandbox, and only then runs the command.
//!
//! Init is linked statically and runs inside any image, so it must not call `getaddrinfo` or
//! `getpwuid`. To answer them, glibc would load the image's own code.

mod command;
mod compose;
mod confinement;
mod dns;
mod environment;
mod features;
mod files;
mod git_login;
mod keeper;
mod page;
mod pod;
mod proof;
mod render;
mod supervise;
mod sys;
mod trust;

use std::env;
use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::Context;
use clap::Parser;
use rustix::fs::FileType;

use confinement::Confinement;
use features::Features;

/// Init exits with this code on any failure of its own, as `docker run` does.
const FAILED: u8 = 125;

/// Confines a sandbox's processes, and proves the sandbox before any of them starts.
#[derive(Parser)]
#[command(version, after_help = include_str!("help.txt"))]
enum Action {
    /// Prove the sandbox, print the result, and exit
    #[command(after_help = "Example:\n  ringwall-init prove --json")]
    Prove {
        /// Print the result as JSON
        #[arg(long)]
        json: bool,
    },
    /// Prove the sandbox, then run a command in it (default: a shell)
    #[command(after_help = "Example:\n  ringwall-init run --quiet -- npm test")]
    Run(StartOptions),
    /// As `run`, but with no command and no input, wait to be entered
    #[command(after_help = "Example:\n  ringwall-init wait")]
    Wait(StartOptions),
    /// Run a further command in a sandbox that is already proven (default: a shell)
    #[command(after_help = "Example:\n  ringwall-init enter -- git status")]
    Enter {
        #[command(flatten)]
        output: OutputOptions,
        #[arg(trailing_var_arg = true)]
        command: Vec<OsString>,
    },
    /// Run one of Ringwall's own tools, confined, in a container that has no network and no proxy
    #[command(
        after_help = "Example:\n  ringwall-init confine -- git bundle create work.bundle HEAD"
    )]
    Confine {
        #[command(flatten)]
        output: OutputOptions,
        program: OsString,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<OsString>,
    },
    /// Print, as JSON, which kinds of confinement work in this container
    #[command(after_help = "Example:\n  ringwall-init features")]
    Features,
    /// Join the runner again to a command that was started with --keep-output
    #[command(hide = true)]
    Resume { name: String },
    /// Act as git's credential helper, which offers a secret's placeholder
    #[command(hide = true)]
    GitLogin { operation: String },
    /// Work for the runner in a Kubernetes pod
    #[command(hide = true, subcommand)]
    Pod(pod::PodAction),
    /// Work for a Compose file
    #[command(hide = true, subcommand)]
    Compose(compose::ComposeAction),
}

#[derive(clap::Args)]
struct OutputOptions {
    /// Keep the command's output under this name until the runner has confirmed it
    #[arg(long, hide = true, value_name = "NAME")]
    keep_output: Option<String>,
}

#[derive(clap::Args)]
struct StartOptions {
    /// Print only warnings and failures
    #[arg(long)]
    quiet: bool,
    /// Run the command in this folder
    #[arg(long, hide = true)]
    folder: Option<PathBuf>,
    #[command(flatten)]
    awaited: compose::Awaited,
    #[arg(trailing_var_arg = true)]
    command: Vec<OsString>,
}

fn main() -> ExitCode {
    sys::exit_on_interruption();
    let result = match Action::try_parse() {
        Ok(_) if confinement::must_stay_root() => start_again(),
        Ok(action) => perform(action),
        Err(usage) => {
            let code = if usage.use_stderr() { FAILED } else { 0 };
            usage.print().map(|()| code).map_err(Into::into)
        }
    };
    ExitCode::from(result.unwrap_or_else(|error| {
        render::note(&format!("{error:#}"));
        error.downcast_ref::<compose::NotStarted>().map_or(FAILED, |refusal| refusal.0)
    }))
}

/// Runs init once more, as a child with the same arguments.
fn start_again() -> anyhow::Result<u8> {
    let mut again = Command::new(env::current_exe()?);
    again.args(env::args_os().skip(1));
    supervise::run_and(again, confinement::confine_first_process)
}

fn perform(action: Action) -> anyhow::Result<u8> {
    match action {
        Action::Prove { json } => prove(json),
        Action::Wait(options) if options.command.is_empty() && !has_input() => {
            start(&options).and_then(|_| wait())
        }
        Action::Run(options) | Action::Wait(options) => supervise::run(start(&options)?),
        Action::Enter { output, command } => output.start(enter(&command)?),
        Action::Confine { output, program, arguments } => {
            let mut command = Command::new(program);
            command.args(arguments);
            confine(&output, command)
        }
        Action::Features => features(),
        Action::GitLogin { operation } => git_login::answer(&operation),
        Action::Resume { name } => resume(&name),
        Action::Pod(action) => action.perform(),
        Action::Compose(action) => action.perform(),
    }
}

fn prove(json: bool) -> anyhow::Result<u8> {
    let proof = proof::full(&Confinement::apply()?);
    if json {
        writeln!(io::stdout(), "{}", serde_json::to_string(&proof.report)?)?;
    } else {
        render::table(io::stdout(), &proof.report)?;
    }
    Ok(if proof.report.ok { 0 } else { FAILED })
}

/// Proves the sandbox, and gives its command once all is ready for that.
fn start(options: &StartOptions) -> anyhow::Result<Command> {
    let confinement = Confinement::apply()?;
    options.awaited.check_steps()?;
    let proof = proof::full(&confinement);
    let show = if options.quiet { render::problems } else { render::table };
    show(io::stderr(), &proof.report)?;
    if let Some(folder) = &options.folder {
        env::set_current_dir(folder)
            .with_context(|| format!("cannot enter {}", folder.display()))?;
    }
    let command = command::build(&options.command, &proof.passed()?);
    options.awaited.finish().map(|()| command)
}

fn wait() -> anyhow::Result<u8> {
    let service = env::var("RINGWALL_SERVICE").unwrap_or_else(|_| "agent".into());
    let compose = compose::command();
    let program = env::current_exe()?;
    render::note(&format!(
        "the sandbox is ready. Enter it with: {compose} exec {service} {} enter",
        program.display()
    ));
    supervise::idle()
}

fn enter(command_line: &[OsString]) -> anyhow::Result<Command> {
    let proof = proof::on_entry(&Confinement::apply()?);
    if !proof.report.ok {
        render::problems(io::stderr(), &proof.report)?;
    }
    Ok(command::build(command_line, &proof.passed()?))
}

fn confine(output: &OutputOptions, command: Command) -> anyhow::Result<u8> {
    let report = proof::offline(&Confinement::apply()?);
    if !report.ok {
        render::problems(io::stderr(), &report)?;
        return Ok(FAILED);
    }
    output.start(command)
}

impl OutputOptions {
    /// Runs the command under the keeper, or else replaces init with it.
    fn start(&self, mut command: Command) -> anyhow::Result<u8> {
        if let Some(name) = &self.keep_output {
            return keeper::run(name, command);
        }
        let error = command.exec();
        Ok(command::not_started(&command, &error))
    }
}

fn features() -> anyhow::Result<u8> {
    let features = Features::of_machine(&Confinement::apply()?)?;
    writeln!(io::stdout(), "{}", serde_json::to_string(&features)?)?;
    Ok(0)
}

fn resume(name: &str) -> anyhow::Result<u8> {
    Confinement::apply()?;
    files::limit(false)?;
    keeper::resume(name)
}

/// Tells whether standard input is a terminal or a pipe, as `docker compose run` gives, and not
/// /dev/null, as `docker compose up` gives.
fn has_input() -> bool {
    let is_device = rustix::fs::fstat(io::stdin())
        .is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode) == FileType::CharacterDevice);
    io::stdin().is_terminal() || !is_device
}
