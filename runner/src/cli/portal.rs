//! This module implements `ringwall portal`.

use std::path::PathBuf;

use anyhow::Result;
use ringwall_base::error::Exit;
use ringwall_base::interrupts::Interrupts;
use ringwall_base::state;
use ringwall_base::ui;
use ringwall_sandbox::Options;

use crate::portal::{self, PortalServer};
use crate::terminal;

/// Serve one page on all your runs: what needs you, what is in flight, and trends
///
/// It listens on 127.0.0.1, and prints a link with a token that lasts until it ends. Runs that you
/// resume from the page get this command's environment and proxy options.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ringwall portal
  ringwall portal --port 7800        # for `ssh -L 7800:127.0.0.1:7800`
  ringwall portal --export runs.html")]
pub(super) struct Args {
    /// Listen on this port, not a free one
    #[arg(long, conflicts_with = "export")]
    port: Option<u16>,
    /// Write the page to a file that needs no server, and exit
    #[arg(long, value_name = "FILE")]
    export: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

impl Args {
    pub(super) async fn run(self) -> Result<Exit> {
        if let Some(file) = &self.export {
            state::write_output(file, portal::export().await?)?;
            return Ok(Exit::SUCCESS);
        }
        let server = PortalServer::bind(self.port.unwrap_or(0), self.options).await?;
        let mut interrupts = Interrupts::catch()?;
        terminal::print(server.link())?;
        ui::note("Whoever has this link can answer for you. Ctrl-C ends the portal, and no run.");
        tokio::select! {
            _ = interrupts.next() => Ok(Exit::SUCCESS),
            failed = server.serve() => match failed? {},
        }
    }
}
