//! Runs commands on this machine, with a folder of its own in place of each share's target.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{Seek, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Mutex;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use futures_util::{TryStreamExt, stream};
use ringwall_base::error::Exit;
use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;
use tokio::process::Child;
use tokio_util::io::ReaderStream;

use super::lock;
use crate::engine::{Access, Chunk, Command, Output, Process, Share};

#[derive(Debug)]
pub(super) struct Place {
    /// Each share, with the path at which commands find it.
    shares: Vec<(Share, PathBuf)>,
    env: BTreeMap<String, OsString>,
    scratch: TempDir,
    /// Each command leads a process group of its own.
    groups: Mutex<Vec<Pid>>,
}

struct LocalProcess {
    child: Child,
    output: Output,
}

impl Place {
    /// Makes a place whose commands work on the shares' own files.
    pub(super) fn sharing(shares: Vec<Share>, env: BTreeMap<String, OsString>) -> Result<Place> {
        let shares = shares.into_iter().map(|share| (share.clone(), share.source)).collect();
        Ok(Place { shares, env, scratch: TempDir::new()?, groups: Mutex::default() })
    }

    /// Makes a place whose commands work on copies.
    pub(super) fn copying(shares: Vec<Share>, env: BTreeMap<String, OsString>) -> Result<Place> {
        let mut place = Place::sharing(shares, env)?;
        for (index, (share, path)) in place.shares.iter_mut().enumerate() {
            *path = place.scratch.path().join(format!("share-{index}"));
            copy(&share.source, path)?;
            if share.access == Access::Read {
                // This stops an honest write, though a command could change the modes back.
                change_modes("a-w", path)?;
            }
        }
        Ok(place)
    }

    /// Replaces each writable share with its copy, and lets the other copies be deleted.
    pub(super) fn give_back(&self) -> Result<()> {
        for (share, path) in &self.shares {
            if share.access == Access::Read {
                change_modes("u+w", path)?;
                continue;
            }
            fs::remove_dir_all(&share.source)?;
            copy(path, &share.source)?;
        }
        Ok(())
    }

    pub(super) fn run(&self, command: Command, folder: &str) -> Result<Box<dyn Process>> {
        let mut input = tempfile::tempfile()?;
        input.write_all(&command.input)?;
        input.rewind()?;
        let (child, output) = self.spawn(&command, folder, input.into())?;
        Ok(Box::new(LocalProcess { child, output }))
    }

    /// Starts `command` with `stdin` as its input.
    pub(super) fn spawn(
        &self,
        command: &Command,
        folder: &str,
        stdin: Stdio,
    ) -> Result<(Child, Output)> {
        // As under init, a program that is missing ends with the code 127.
        let mut child = tokio::process::Command::new("/usr/bin/env")
            .args(command.arguments.iter().map(|argument| self.local(argument)))
            .current_dir(self.local(folder))
            .env_clear()
            .envs(env::var_os("PATH").map(|path| ("PATH", path)))
            .envs(["HOME", "TMPDIR"].map(|name| (name, self.scratch.path())))
            .envs(command.env.iter().map(|(name, value)| (name, self.local(value))))
            .envs(&self.env)
            .stdin(stdin)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn()?;
        lock(&self.groups).extend(child.id().and_then(|id| Pid::from_raw(id as i32)));
        let stdout = ReaderStream::new(child.stdout.take().context("no stdout")?);
        let stderr = ReaderStream::new(child.stderr.take().context("no stderr")?);
        let chunks = stream::select(stdout.map_ok(Chunk::Stdout), stderr.map_ok(Chunk::Stderr));
        Ok((child, Output::new(chunks)))
    }

    pub(super) fn kill_commands(&self) {
        for group in lock(&self.groups).drain(..) {
            // This fails for a group that has ended.
            let _ = kill_process_group(group, Signal::KILL);
        }
    }

    /// Turns an argument or a value that is a path in a share into this machine's path for it.
    fn local(&self, text: &str) -> OsString {
        let below = |(share, path): &(Share, PathBuf)| {
            let rest = Path::new(text).strip_prefix(&share.target).ok()?;
            Some((rest.components().count(), path.iter().chain(rest).collect::<PathBuf>()))
        };
        self.shares.iter().filter_map(below).min().map_or(text.into(), |(_, path)| path.into())
    }
}

#[async_trait]
impl Process for LocalProcess {
    async fn output(&mut self) -> Result<Option<Chunk>> {
        Ok(self.output.next().await?)
    }

    async fn exit_code(&mut self) -> Result<u8> {
        exit_code(&mut self.child).await
    }
}

pub(super) async fn exit_code(child: &mut Child) -> Result<u8> {
    let status = child.wait().await?;
    let by_signal = status.signal().map(|signal| Exit::by_signal(signal as u8).0);
    status.code().map(|code| code as u8).or(by_signal).context("the command has no exit code")
}

fn change_modes(change: &str, path: &Path) -> Result<()> {
    let status = std::process::Command::new("chmod").args(["-R", change]).arg(path).status()?;
    ensure!(status.success(), "cannot change the modes of {}", path.display());
    Ok(())
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    let status = std::process::Command::new("cp").arg("-a").args([from, to]).status()?;
    ensure!(status.success(), "cannot copy {}", from.display());
    Ok(())
}
