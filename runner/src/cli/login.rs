//! This module implements `ringwall login`.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use clap::builder::PossibleValuesParser;
use ringwall_base::error::{self, Exit, Failure};
use ringwall_base::project::Project;
use ringwall_base::ui;
use ringwall_sandbox::accept::{self, Consent};
use ringwall_sandbox::engine::{Access, Share};
use ringwall_sandbox::secrets::login::{self, HarnessLogin, StoredCredential};
use ringwall_sandbox::{Options, WORKSPACE};
use ringwall_work::workspace::discard_folder;

use crate::engine;
use crate::terminal;

const EXAMPLES: &str = "Examples:
  ringwall login claude
  pass show openai | ringwall login codex  # a key or a long-lived token
  cat auth.json | ringwall login codex     # a login that the harness made elsewhere
  ringwall login codex --forget";

/// Log in to a harness once, for all projects, roles and runs
///
/// Takes a pasted key, or runs the harness's own login in a sandbox with an empty workspace. If stdin
/// is not a terminal, a key or a login's file is read from it instead. What is kept already stays
/// unless the new one passes its checks.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The harness to log in to
    #[arg(value_parser = PossibleValuesParser::new(login::names()))]
    harness: String,
    /// Run the harness's own login, even if stdin is not a terminal
    #[arg(long)]
    device: bool,
    /// Remove what is kept
    #[arg(long, conflicts_with = "device")]
    forget: bool,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    options: Options,
}

impl Args {
    pub(super) async fn run(self) -> Result<Exit> {
        let name = &self.harness;
        let harness = HarnessLogin::find(&self.harness)?;
        if self.forget {
            let done = if harness.forget()? { "Forgot the" } else { "There was no" };
            ui::note(format_args!("{done} {name} login."));
            return Ok(Exit::SUCCESS);
        }
        match self.log_in(&harness).await? {
            StoredCredential::Key(variable) => ui::note(format_args!(
                "Kept on this machine. In sandboxes with the {name} preset, {variable} holds its \
                 placeholder."
            )),
            StoredCredential::LoginOnHost => ui::note(format_args!(
                "Logged in. The tokens stay on this machine, and sandboxes with the {name} preset \
                 hold placeholders."
            )),
            StoredCredential::Login => ui::note(format_args!(
                "Logged in. Sandboxes with the {name} preset get a copy of this login, which \
                 their agents can read. A key would stay on the host."
            )),
        }
        Ok(Exit::SUCCESS)
    }

    async fn log_in(&self, harness: &HarnessLogin) -> Result<StoredCredential> {
        let is_terminal = io::stdin().is_terminal();
        let Some(advice) = harness.advice().filter(|_| is_terminal || self.device) else {
            return if is_terminal {
                harness.keep_key(&terminal::paste::read(
                    "Paste a key, and press Enter. It is not shown.",
                )?)
            } else {
                harness.keep_input(io::stdin())
            };
        };
        ui::note(advice);
        if !self.device {
            let key = terminal::paste::read(
                "Paste a key and press Enter; it is not shown. Or press Enter alone for that login.",
            )?;
            if !key.is_empty() {
                return harness.keep_key(&key);
            }
        }
        self.own_login(harness).await
    }

    async fn own_login(&self, harness: &HarnessLogin) -> Result<StoredCredential> {
        let project = Project::current()?;
        let folder = tempfile::tempdir_in(project.state().folder("login")?)?.keep();
        let kept = self.log_in_at(&project, &folder, harness).await;
        // The home holds the real credential in whatever form the harness left it, so the folder is
        // always deleted.
        discard_folder(&project, &folder).and(kept)
    }

    async fn log_in_at(
        &self,
        project: &Project,
        folder: &Path,
        harness: &HarnessLogin,
    ) -> Result<StoredCredential> {
        let accepted = accept::load(project, self.consent)?;
        let launcher = engine::prepared_launcher(project, self.options.clone()).await?;
        let home = folder.join("home");
        let workspace = folder.join("workspace");
        launcher.user().make_folder(&workspace)?;

        let name = self.harness.clone();
        let mut plan =
            launcher.plan("login", login::policy(&name, &accepted)?, home.clone()).await?;
        plan.accepted = accepted;
        plan.adjust = Arc::new(move |accepted| login::policy(&name, &accepted));
        plan.shares.push(Share::new(workspace, WORKSPACE, Access::Write));

        let command = harness.command()?;
        let exit = terminal::attend_quietly(&launcher, plan, &command).await?;
        if exit != Exit::SUCCESS {
            let name = &self.harness;
            bail!(
                Failure::no(format!(
                    "the login of {name} ended with code {}, so nothing was kept",
                    exit.0
                ))
                .hint(format!("`ringwall login {name}` also takes a key"))
            );
        }
        match harness.file() {
            Some(file) => harness.keep_login(&home, file, launcher.user()),
            None if io::stdin().is_terminal() => ask_for_printed_key(harness),
            None => harness.keep_input(io::stdin()),
        }
    }
}

/// Asks for the token that the harness printed. The harness shows it only once, so a bad paste is
/// asked for again.
fn ask_for_printed_key(harness: &HarnessLogin) -> Result<StoredCredential> {
    loop {
        let token =
            terminal::paste::read("Paste the token from above, and press Enter. It is not shown.")?;
        if token.is_empty() {
            bail!(Failure::usage("no token was pasted, so nothing was kept"));
        }
        match harness.keep_printed_key(&token) {
            Err(refusal) if error::exit_of(&refusal) == Exit::USAGE => ui::warn(refusal),
            kept => return kept,
        }
    }
}
