//! This module implements `ringwall man`.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};
use ringwall_base::error::Exit;

/// Write a man page for each command into a folder
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ringwall man ~/.local/share/man/man1     # then: man ringwall, man ringwall-policy-check")]
pub(super) struct Args {
    /// Where to write them. It is made if it is missing
    folder: PathBuf,
}

impl Args {
    pub(super) fn run(self) -> Result<Exit> {
        let mut command = super::command().disable_help_subcommand(true);
        command.build();
        fs::create_dir_all(&self.folder)
            .and_then(|()| write_pages(&command, &self.folder))
            .with_context(|| format!("cannot write man pages in {}", self.folder.display()))?;
        Ok(Exit::SUCCESS)
    }
}

fn write_pages(command: &clap::Command, folder: &Path) -> io::Result<()> {
    let man = Man::new(command.clone())
        .source(concat!("Ringwall ", env!("CARGO_PKG_VERSION")))
        // The date is a zero-width character, because roff drops an empty argument, which would
        // move the source into the date's place.
        .date("\\&");
    let mut page = Vec::new();
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_description_section(&mut page)?;
    man.render_options_section(&mut page)?;
    if command.has_subcommands() {
        man.render_subcommands_section(&mut page)?;
    }
    examples(command).to_writer(&mut page)?;
    fs::write(folder.join(man.get_filename()), page)?;
    command.get_subcommands().try_for_each(|command| write_pages(command, folder))
}

/// Renders the examples and notes at the end of `--help`. clap_mangen would reflow their commands
/// as prose.
fn examples(command: &clap::Command) -> Roff {
    let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let (commands, notes) = help.split_once("\n\n").unwrap_or((&help, ""));
    let mut roff = Roff::new();
    roff.control("SH", ["EXAMPLES"]).control("nf", []);
    for line in commands.lines().skip(1) {
        roff.text([roman(line.trim_start())]);
    }
    roff.control("fi", []);
    if !notes.is_empty() {
        roff.control("SH", ["NOTES"]).text([roman(notes)]);
    }
    roff
}
