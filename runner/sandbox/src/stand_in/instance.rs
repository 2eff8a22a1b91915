//! A stand-in's sandbox. It has no wall and no proxy, and its log holds only a proof that passed.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ffi::OsString;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use ringwall_base::error::Exit;
use ringwall_protocol::audit::{Fields, Head, ProofFields, Record};
use ringwall_protocol::control::{Request, Response};
use ringwall_protocol::page::Report;
use tokio::process::Child;
use tokio::sync::{Mutex, watch};

use super::place::{Place, exit_code};
use crate::accept::Snapshot;
use crate::engine::{
    Attached, Command, Description, Instance, Kill, Part, Pipe, Process, Stdio, Streams, Tunnel,
};
use crate::faults::COUNTS_SCRIPT;
use crate::secrets::Secrets;

#[derive(Debug)]
pub(super) struct StandInInstance {
    pub(super) description: Description,
    place: Place,
    /// This is the command that init was given, if it was given one.
    first: Option<Mutex<Child>>,
    has_ended: watch::Sender<bool>,
}

impl StandInInstance {
    pub(super) fn start(
        description: &Description,
        env: BTreeMap<String, OsString>,
    ) -> Result<(Self, Streams)> {
        let place = Place::copying(description.shares.clone(), env)?;
        let fields = Fields::Proof(ProofFields {
            digest: ringwall_base::sha256::hex(description.policy.text()),
            reported: Report { ok: true, checks: Vec::new() },
            seen: Box::default(),
        });
        let mut line = Vec::new();
        Record { seq: 1, time: jiff::Timestamp::now(), fields }.seal(Head::default(), &mut line)?;
        std::fs::write(description.folder.audit_path(), line)?;
        let (first, streams) = match description.stdio {
            Stdio::Logged => (None, Streams::empty()),
            Stdio::Pipes => {
                let (child, streams) = start_first(description, &place)?;
                (Some(Mutex::new(child)), streams)
            }
            Stdio::Terminal => bail!("a stand-in has no terminal"),
        };
        let description = description.clone();
        let has_ended = watch::Sender::new(false);
        Ok((StandInInstance { description, place, first, has_ended }, streams))
    }

    /// Kills every command, and brings the writable shares back.
    pub(super) fn end(&self) -> Result<()> {
        self.kill();
        self.place.give_back()
    }

    fn kill(&self) {
        self.has_ended.send_replace(true);
        self.place.kill_commands();
    }
}

/// Starts the command that follows `--` in init's arguments.
fn start_first(description: &Description, place: &Place) -> Result<(Child, Streams)> {
    let arguments = description.init_arguments.iter().skip_while(|argument| *argument != "--");
    let command = Command { env: description.env.clone(), ..Command::new(arguments.skip(1)) };
    let (mut child, output) =
        place.spawn(&command, &description.working_dir, std::process::Stdio::piped())?;
    let input = Box::new(child.stdin.take().context("no stdin")?);
    Ok((child, Streams { input, output }))
}

#[async_trait]
impl Instance for StandInInstance {
    fn init(&self) -> &dyn Attached {
        self
    }

    async fn signal(&self, _: &str) -> Result<()> {
        self.kill();
        Ok(())
    }

    async fn run(&self, mut command: Command) -> Result<Box<dyn Process>> {
        if *self.has_ended.borrow() {
            bail!("the sandbox has ended");
        }
        // The kernel's counts here are the whole machine's, and a stand-in has no limits to meet.
        if command.arguments.iter().any(|argument| argument == COUNTS_SCRIPT) {
            command = Command::new(["true"]);
        }
        command.env = self.description.env.clone().into_iter().chain(command.env).collect();
        self.place.run(command, &self.description.working_dir)
    }

    async fn enter(&self, _: Command, _: Stdio) -> Result<(Box<dyn Attached>, Streams)> {
        bail!("nobody can enter a stand-in")
    }

    async fn take_policy(&self, _: &str) -> Result<()> {
        Ok(())
    }

    async fn take_secrets(&self, _: &Secrets) -> Result<()> {
        bail!("a stand-in has no proxy")
    }

    async fn control(&self, _: &Request) -> Result<Response> {
        bail!("a stand-in has no proxy")
    }

    async fn tunnel(&self, _: Tunnel) -> Result<Box<dyn Pipe>> {
        bail!("a stand-in has no proxy")
    }

    async fn supervise(&self, _: watch::Receiver<Snapshot>) -> Result<Infallible> {
        std::future::pending().await
    }

    fn proxy_exit(&self) -> Option<u8> {
        None
    }

    async fn last_lines(&self, _: Part) -> Result<String> {
        Ok(String::new())
    }

    async fn ran_out_of_memory(&self) -> Result<bool> {
        Ok(false)
    }

    async fn process_count(&self) -> Result<u64> {
        Ok(0)
    }

    async fn killed_copy(&self) -> Result<Option<Kill>> {
        Ok(None)
    }
}

#[async_trait]
impl Attached for StandInInstance {
    async fn wait(&self) -> Result<u8> {
        if let Some(first) = &self.first {
            return exit_code(&mut *first.lock().await).await;
        }
        self.has_ended.subscribe().wait_for(|&has_ended| has_ended).await?;
        Ok(Exit::KILLED.0)
    }

    async fn resize(&self, _: (u16, u16)) -> Result<()> {
        Ok(())
    }
}
