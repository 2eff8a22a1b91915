//! This module implements `ringwall completions`.

use anyhow::Result;
use clap_complete::Shell;
use ringwall_base::error::Exit;

use crate::terminal;

/// Print a script that completes Ringwall's commands and flags in your shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ringwall completions bash > ~/.local/share/bash-completion/completions/ringwall
  ringwall completions zsh > ~/.zfunc/_ringwall     # any folder in $fpath
  ringwall completions fish > ~/.config/fish/completions/ringwall.fish

Make the folder first, if it is missing. The script takes effect in the next shell.")]
pub(super) struct Args {
    /// The shell to write it for
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Args {
    pub(super) fn run(self) -> Result<Exit> {
        // The script goes to a buffer first, because the generator panics when a write to stdout
        // fails.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut super::command(), "ringwall", &mut script);
        terminal::print(String::from_utf8(script)?.trim_end())?;
        Ok(Exit::SUCCESS)
    }
}
