//! This module is a session's runner. It keeps the command's screen, and joins it to the terminal that
//! attached last.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use jiff::Timestamp;
use ringwall_base::error::Exit;
use ringwall_base::project::Project;
use ringwall_base::state::write_whole;
use ringwall_base::ui;
use ringwall_sandbox::Sandbox;
use ringwall_sandbox::engine::{Chunk, Input, Streams};
use tokio::io::AsyncWriteExt;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc;
use tokio::time::interval;

use super::background::leave_terminal;
use super::folder::{SessionFolder, SessionRecord};
use super::screen::Screen;
use super::viewer::Viewer;
use super::wire::Frame;
use crate::terminal::{self, Diverted};

const USUAL_SIZE: (u16, u16) = (80, 24);

/// This often the runner looks whether the command waits, and whether a terminal has caught up.
const TICK: Duration = Duration::from_millis(500);

/// A few bytes can repeat a character 65,535 times. So output is drawn in pieces, between which history is
/// cut and signals are heard.
const PIECE_BYTES: usize = 256;

/// Keys wait for a command that reads none, up to a paste of some megabytes.
const MAX_QUEUED_KEYS: usize = 1024;

/// A terminal that attaches is told the last few of the notices that nobody has seen.
const MAX_UNSEEN: usize = 3;

pub struct Session {
    project: Project,
    screen: Screen,
    record: SessionRecord,
    /// This is present once the sandbox is proven.
    published: Option<Published>,
    viewer: Option<Viewer>,
    unseen: VecDeque<String>,
    /// These notes go to the log at the end.
    notes: Vec<String>,
}

struct Published {
    folder: SessionFolder,
    listener: UnixListener,
    _lock: File,
}

impl Session {
    pub fn new(project: &Project, branch: Option<String>) -> Session {
        Session {
            project: project.clone(),
            screen: Screen::new(first_size()),
            record: SessionRecord::new(branch),
            published: None,
            viewer: None,
            unseen: VecDeque::new(),
            notes: Vec::new(),
        }
    }

    /// Is the command's terminal until its output ends.
    pub async fn serve(
        &mut self,
        sandbox: &Sandbox,
        Streams { input, mut output }: Streams,
    ) -> Result<()> {
        let init = sandbox.instance().init();
        // Resizing fails once the command has ended, which its output shows too.
        let _ = init.resize(first_size()).await;
        let keyboard = keyboard(input);
        let mut notices = Diverted::start();
        let mut proof = pin!(sandbox.await_proof());
        let mut ticks = interval(TICK);
        loop {
            tokio::select! {
                chunk = output.next() => match chunk.context("the engine hung up")? {
                    Some(Chunk::Stdout(bytes) | Chunk::Stderr(bytes)) => self.show(bytes, &keyboard).await,
                    None => break,
                },
                passed = &mut proof, if self.published.is_none() => passed.and_then(|_| self.publish(sandbox))?,
                Ok(socket) = accept(&self.published) => self.replace_viewer(Some(Viewer::new(socket))),
                frame = Viewer::next(&mut self.viewer) => match frame {
                    Some(Frame::Bytes(keys)) => {
                        self.screen.note_keys();
                        let _ = keyboard.try_send(keys);
                    }
                    Some(Frame::Size(columns, rows)) => {
                        let size = usable((columns, rows));
                        self.screen.resize(size);
                        self.catch_up().await;
                        let _ = init.resize(size).await;
                    }
                    Some(Frame::Notice(_)) | None => self.replace_viewer(None),
                },
                notice = notices.next() => {
                    self.notes.extend(notice.lasts.then(|| notice.text.clone()));
                    self.unseen.push_back(notice.text);
                    self.unseen.drain(..self.unseen.len().saturating_sub(MAX_UNSEEN));
                    self.catch_up().await;
                }
                _ = ticks.tick() => {
                    self.note_waiting();
                    self.catch_up().await;
                }
            }
        }
        // A short command may end before its proof is seen here. The engine has the whole log at its end.
        if self.published.is_none()
            && init.wait().await.is_ok()
            && sandbox.passed_proof()?.is_some()
        {
            self.publish(sandbox)?;
        }
        Ok(())
    }

    /// Stores how the session has ended, for whoever attaches. Call it once the commits have landed.
    pub async fn end(mut self, exit: Exit) -> Result<()> {
        self.notes.iter().for_each(ui::note);
        let Some(Published { folder, .. }) = &self.published else {
            // The start has failed, and the screen says why.
            let screen = self.screen.text();
            (!screen.is_empty()).then(|| ui::note(screen));
            return Ok(());
        };
        write_whole(&folder.screen_path(), self.screen.text())?;
        self.record.exit = Some(exit.0);
        folder.write(&self.record)?;
        self.catch_up().await;
        if let Some(viewer) = self.viewer {
            viewer.close().await;
        }
        Ok(())
    }

    fn publish(&mut self, sandbox: &Sandbox) -> Result<()> {
        let id = sandbox.folder().id();
        let (folder, lock) = SessionFolder::create(&self.project, id)?;
        let listener =
            folder.with_socket(UnixListener::bind).context("cannot make the session's socket")?;
        folder.write(&self.record)?;
        leave_terminal(id, &folder.log_path())?;
        self.published = Some(Published { folder, listener, _lock: lock });
        Ok(())
    }

    async fn show(&mut self, output: Bytes, keyboard: &mpsc::Sender<Bytes>) {
        let mut answers = String::new();
        for piece in output.chunks(PIECE_BYTES) {
            answers += &self.screen.draw(piece);
            tokio::task::yield_now().await;
        }
        match self.viewer.as_mut().filter(|viewer| viewer.is_current) {
            Some(viewer) => viewer.send(Frame::Bytes(output)).await,
            None if answers.is_empty() => {}
            None => drop(keyboard.try_send(answers.into())),
        }
    }

    /// The terminal of a lost connection may still seem attached, so a new one always takes its place.
    fn replace_viewer(&mut self, viewer: Option<Viewer>) {
        std::mem::replace(&mut self.viewer, viewer).map(|old| tokio::spawn(old.close()));
    }

    /// Sends the attached terminal the screen and the notices that it lacks.
    async fn catch_up(&mut self) {
        let Some(viewer) = &mut self.viewer else { return };
        if viewer.needs_redraw() {
            viewer.is_current = true;
            viewer.send(Frame::Bytes(self.screen.redraw().into())).await;
        }
        while viewer.is_current
            && let Some(text) = self.unseen.pop_front()
        {
            viewer.send(Frame::Notice(text)).await;
        }
    }

    fn note_waiting(&mut self) {
        let waits = self.screen.seems_to_wait();
        if let Some(Published { folder, .. }) = &self.published
            && waits != self.record.waiting_since.is_some()
        {
            self.record.waiting_since = waits.then(Timestamp::now);
            // A full disk must not end the agent for the sake of a listing.
            let _ = folder.write(&self.record);
        }
    }
}

fn first_size() -> (u16, u16) {
    usable(terminal::size_of(io::stderr()).unwrap_or_default())
}

/// A terminal that does not know its size says that it is zero.
fn usable((columns, rows): (u16, u16)) -> (u16, u16) {
    if columns == 0 || rows == 0 { USUAL_SIZE } else { (columns, rows) }
}

async fn accept(published: &Option<Published>) -> io::Result<UnixStream> {
    match published {
        Some(published) => Ok(published.listener.accept().await?.0),
        None => std::future::pending().await,
    }
}

/// Writes keys from a task of its own, so that a command which reads none cannot hold its output up.
fn keyboard(mut input: Input) -> mpsc::Sender<Bytes> {
    let (keyboard, mut queue) = mpsc::channel::<Bytes>(MAX_QUEUED_KEYS);
    tokio::spawn(async move {
        while let Some(keys) = queue.recv().await {
            input.write_all(&keys).await?;
            input.flush().await?;
        }
        io::Result::Ok(())
    });
    keyboard
}
