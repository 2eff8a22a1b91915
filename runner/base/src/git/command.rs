//! This module runs the `git` program on the machine.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process_group};

use crate::error::Failure;

/// This much output lists about two million paths. A tree that repeats itself could list paths
/// without end.
const OUTPUT_BYTES: u64 = 256 << 20;

/// This much of git's error output is enough to show the cause.
const MESSAGE_BYTES: u64 = 4096;

/// A running git is checked this often. A fast network brings only a few megabytes in that time.
const POLL: std::time::Duration = std::time::Duration::from_millis(20);

/// These variables are set when a git hook calls Ringwall, and they would point git at another
/// repository.
const LOCATION_VARIABLES: [&str; 9] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_QUARANTINE_PATH",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
];

/// Every git command gets these settings. Hooks are off because they often run scripts in the
/// checkout, which a landing may have just changed.
const SETTINGS: &[&str] = &[
    // Without this, files at the top of a checkout could pass for a repository, and git would obey
    // their configuration.
    "safe.bareRepository=explicit",
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "submodule.recurse=false",
    "maintenance.auto=false",
    "gc.auto=0",
];

#[must_use]
pub struct Git {
    command: Command,
    verb: String,
    input: Option<Vec<u8>>,
}

/// This error means that git was stopped after it printed [`OUTPUT_BYTES`].
#[derive(Debug, thiserror::Error)]
#[error("git {verb} printed more than {} MiB", OUTPUT_BYTES >> 20)]
pub struct TooMuchOutput {
    verb: String,
}

/// A `GitOutput` holds the exit code, the output and the error message of one git command.
pub struct GitOutput {
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub message: String,
}

impl Git {
    /// Prepares to run git in `folder`, which must be one that no agent could write.
    pub fn new(folder: &Path, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Git {
        let mut command = Command::new("git");
        // Git gets its own process group, so that a Ctrl-C cannot stop it between two files of the
        // user's checkout.
        command.current_dir(folder).process_group(0).stdin(Stdio::null());
        command.env("GIT_TERMINAL_PROMPT", "0").env("GIT_NO_REPLACE_OBJECTS", "1");
        for variable in LOCATION_VARIABLES {
            command.env_remove(variable);
        }
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).args(args);
        let verb = command.get_args().nth(SETTINGS.len() * 2).unwrap_or_default();
        Git { verb: verb.to_string_lossy().into_owned(), command, input: None }
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Git {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Git {
        self.command.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Git {
        self.command.env(name, value);
        self
    }

    /// Sets configuration for this command and the programs that it starts. A second call replaces
    /// the first.
    pub fn settings(mut self, settings: &[(&str, &str)]) -> Git {
        for (index, (key, value)) in settings.iter().enumerate() {
            self.command.env(format!("GIT_CONFIG_KEY_{index}"), key);
            self.command.env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        self.env("GIT_CONFIG_COUNT", settings.len().to_string())
    }

    /// Forbids ssh to prompt on the terminal. Git is not in the foreground, so a prompt would stop
    /// it for ever.
    pub fn without_ssh_prompts(self) -> Git {
        let asker = std::env::var_os("SSH_ASKPASS").unwrap_or_else(|| "false".into());
        self.env("SSH_ASKPASS", asker).env("SSH_ASKPASS_REQUIRE", "force")
    }

    pub fn input(mut self, bytes: impl Into<Vec<u8>>) -> Git {
        self.input = Some(bytes.into());
        self
    }

    /// Gives git `file` as its stdin. A lock on the file then lasts until git ends, even if
    /// Ringwall dies.
    pub fn stdin(mut self, file: File) -> Git {
        self.command.stdin(file);
        self
    }

    pub(super) fn run_by(mut self, (uid, gid): (u32, u32)) -> Git {
        self.command.uid(uid).gid(gid);
        self
    }

    /// Runs git, and returns its output without the final line end. Any exit code but 0 is an
    /// error.
    pub fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.bytes()?).trim_end_matches('\n').to_owned())
    }

    pub fn run(self) -> Result<()> {
        self.bytes().map(drop)
    }

    pub fn bytes(self) -> Result<Vec<u8>> {
        let verb = self.verb.clone();
        self.attempt()?.succeeded(&verb)
    }

    /// Runs a query that git answers with exit code 1 for "no" or "nothing", and returns `None` in
    /// that case.
    pub fn answer(self) -> Result<Option<String>> {
        let verb = self.verb.clone();
        let output = self.attempt()?;
        if output.code == Some(1) {
            return Ok(None);
        }
        Ok(Some(
            String::from_utf8_lossy(&output.succeeded(&verb)?).trim_end_matches('\n').to_owned(),
        ))
    }

    /// Runs git, and leaves its exit code to the caller.
    pub fn attempt(mut self) -> Result<GitOutput> {
        let (child, messages) = self.spawn()?;
        self.finish(child, messages)
    }

    /// Runs a git command that prints at most a line, and leaves its exit code to the caller. As soon as
    /// `may_continue` returns an error, git is killed with everything that it started.
    pub fn attempt_while(mut self, may_continue: impl Fn() -> Result<()>) -> Result<GitOutput> {
        let (mut child, messages) = self.spawn()?;
        while child.try_wait()?.is_none() {
            if let Err(error) = may_continue() {
                // The kill fails if git has just ended, which does no harm.
                let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
                child.wait()?;
                return Err(error);
            }
            std::thread::sleep(POLL);
        }
        may_continue().and(self.finish(child, messages))
    }

    /// Runs this command and `reader`, with this command's output as the reader's input.
    pub fn pipe_into(mut self, mut reader: Git) -> Result<()> {
        let (mut child, messages) = self.spawn()?;
        reader.command.stdin(child.stdout.take().context("git has no output")?);
        let read = reader.run();
        let written = self.finish(child, messages)?;
        // If a signal ended the writer, it only lost its reader, and the reader's error is the
        // cause.
        if written.code.is_some() {
            written.succeeded(&self.verb)?;
        }
        read
    }

    /// Starts git. Its input and its error output go through files, so that no pipe can fill while
    /// another is being read.
    fn spawn(&mut self) -> Result<(Child, File)> {
        if let Some(input) = &self.input {
            let mut file = tempfile::tempfile()?;
            file.write_all(input)?;
            file.rewind()?;
            self.command.stdin(file);
        }
        let messages = tempfile::tempfile()?;
        let child = self.command.stdout(Stdio::piped()).stderr(messages.try_clone()?).spawn();
        if let (Err(_), Some(folder)) = (&child, self.command.get_current_dir()) {
            require_folder(folder)?;
        }
        let failure = || Failure::system("cannot run git").hint("install git 2.31 or later");
        Ok((child.with_context(failure)?, messages))
    }

    fn finish(&self, mut child: Child, mut messages: File) -> Result<GitOutput> {
        let mut stdout = Vec::new();
        if let Some(output) = child.stdout.take() {
            output.take(OUTPUT_BYTES + 1).read_to_end(&mut stdout)?;
        }
        if stdout.len() as u64 > OUTPUT_BYTES {
            child.kill()?;
            child.wait()?;
            bail!(TooMuchOutput { verb: self.verb.clone() });
        }
        let code = child.wait()?.code();
        let mut message = Vec::new();
        messages.rewind()?;
        messages.take(MESSAGE_BYTES).read_to_end(&mut message)?;
        Ok(GitOutput { code, stdout, message: String::from_utf8_lossy(&message).trim().to_owned() })
    }
}

/// Fails if a checkout is no longer in its place.
pub(super) fn require_folder(top: &Path) -> Result<()> {
    if !top.exists() {
        let hint = format!("if you moved it, run `{}` in its new place", claim_command(top));
        bail!(Failure::system(format!("{} is gone", top.display())).hint(hint));
    }
    Ok(())
}

/// Returns the command that brings along the work of a checkout that has moved from `old_place`.
pub fn claim_command(old_place: &Path) -> String {
    format!("ringwall claim {}", super::shell_word(&old_place.to_string_lossy()))
}

impl GitOutput {
    fn succeeded(self, verb: &str) -> Result<Vec<u8>> {
        if self.code != Some(0) {
            bail!("git {verb} failed: {}", self.message);
        }
        Ok(self.stdout)
    }
}
