//! This module implements `ringwall attach`.

use anyhow::{Context, Result, bail};
use futures_util::StreamExt;
use ringwall_base::error::{Exit, Failure};
use ringwall_base::interrupts::Interrupts;
use ringwall_base::project::Project;
use ringwall_base::state::read_stored;
use ringwall_base::text::escape;
use ringwall_base::ui;
use ringwall_sandbox::engine::{Chunk, Output, Stdio, Streams};
use ringwall_work::on_branch::choose;
use tokio::io::AsyncReadExt;

use crate::session::{self, Frame, Phase, SessionFolder, SessionState};
use crate::terminal;

/// Keys are passed on in pieces of at most this size.
const KEYS_BYTES: usize = 4096;

/// Show a command that `run --detach` started, or how it ended. Ctrl-\ leaves it running
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ringwall attach
  ringwall attach fix-login

The exit code is 0 if you leave it running, and otherwise the one that `ringwall run` would have had.")]
pub(super) struct Args {
    /// A unit, a branch or a sandbox's id. Not needed when only one runs
    target: Option<String>,
}

impl Args {
    pub(super) async fn run(self) -> Result<Exit> {
        Ok(self.attach().await.unwrap_or_else(|error| terminal::report_own(&error)))
    }

    async fn attach(self) -> Result<Exit> {
        let all = SessionFolder::all(&Project::current()?)?;
        let running = all.iter().filter(|session| !session.is_over()).cloned().collect();
        let pick =
            |among| choose(among, self.target.as_deref(), "detached sandbox", SessionState::names);
        let session = pick(running).or_else(|_| pick(all))?;
        let mut is_drawn = false;
        if !session.is_over() {
            if terminal::stdio() != Stdio::Terminal {
                bail!(Failure::usage("attaching needs a terminal").hint("over ssh, pass -t"));
            }
            let mut interrupts = Interrupts::catch()?;
            tokio::select! {
                shown = show(&session.folder, &mut is_drawn) => shown?,
                interrupt = interrupts.next() => return Ok(interrupt.exit),
            }
        }
        let now = session.folder.state()?.context("the session has been removed")?;
        if now.is_over() {
            return show_end(&now, is_drawn);
        }
        ui::note(format_args!("\nDetached. `ringwall attach {}` shows it again.", now.sandbox));
        Ok(Exit::SUCCESS)
    }
}

/// Joins this terminal to the session, until its runner closes the connection.
async fn show(folder: &SessionFolder, is_drawn: &mut bool) -> Result<()> {
    let connection = match session::connect(folder) {
        Err(_) if folder.state()?.is_some_and(|now| now.is_over()) => return Ok(()),
        connection => connection.context("cannot reach the session's runner")?,
    };
    let outgoing = &connection.outgoing;
    let (input, mut typed) = tokio::io::duplex(KEYS_BYTES);
    let keys = async {
        let mut keys = [0; KEYS_BYTES];
        while let Ok(length @ 1..) = typed.read(&mut keys).await {
            let _ = outgoing.send(Frame::Bytes(keys[..length].to_vec().into())).await;
        }
    };
    let mut incoming = connection.incoming.peekable();
    let resize =
        |(columns, rows)| async move { Ok(outgoing.send(Frame::Size(columns, rows)).await?) };
    let _ = resize(terminal::size_of(std::io::stdout()).unwrap_or_default()).await;
    *is_drawn = std::pin::Pin::new(&mut incoming).peek().await.is_some();
    let output = Output::new(incoming.filter_map(async |frame| match frame {
        Frame::Bytes(bytes) => Some(Ok(Chunk::Stdout(bytes))),
        Frame::Notice(text) => {
            terminal::alert(text);
            None
        }
        Frame::Size(..) => None,
    }));
    tokio::select! {
        shown = terminal::relay(Streams { input: Box::new(input), output }, Stdio::Terminal, resize) => shown,
        () = keys => Ok(()),
    }
}

/// Shows what the session has left, and then removes it.
fn show_end(session: &SessionState, is_drawn: bool) -> Result<Exit> {
    if let Some(screen) = read_stored(&session.folder.screen_path())?.filter(|_| !is_drawn) {
        screen.lines().try_for_each(|line| terminal::print(escape(line)))?;
    }
    read_stored(&session.folder.log_path())?.iter().flat_map(|log| log.lines()).for_each(ui::note);
    session.folder.remove()?;
    if session.state == Phase::Abandoned {
        bail!(
            Failure::system(format!("the runner of sandbox {} was killed", session.sandbox))
                .hint("`ringwall status` shows what it has left")
        );
    }
    Ok(session.exit.map_or(Exit::SANDBOX, Exit))
}
