//! Runs the keeper's command, feeds it its input, and turns its output into frames.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use ringwall_protocol::resumable::{Kind, MAX_FRAME_BYTES, WINDOW_BYTES};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::{Errno, ioctl_fionbio, read, write};

use super::connection::Kept;

/// A process that the command left behind may hold its pipes open. They are read for this long after
/// the command has ended, as Docker does.
const LINGER: Duration = Duration::from_secs(2);

/// Once the command has ended, this much more may be kept, so that a slow runner loses none of what
/// is still in the pipes. It is more than two pipes can be made to hold.
const LAST_BYTES: usize = 4 << 20;

/// Nothing wakes the keeper when the command ends, so it looks this often while a pipe is open.
const LOOK: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };

/// The keeper looks this often once both pipes are closed, since the command is then nearly always
/// about to end.
const LOOK_SOON: Timespec = Timespec { tv_sec: 0, tv_nsec: 5_000_000 };

pub(super) struct Job {
    child: Child,
    /// This is the command's standard input, with what is still to be written to it.
    input: Option<(OwnedFd, Vec<u8>)>,
    /// These are the command's output pipes that are still open.
    outputs: Vec<(Kind, OwnedFd)>,
    /// This is the command's exit code, and the time at which its end was noticed.
    exit: Option<(u8, Instant)>,
    has_last_frame: bool,
}

impl Job {
    pub(super) fn start(command: &mut Command, input: Vec<u8>) -> io::Result<Job> {
        // With a group of its own, a script's `kill 0` does not reach the keeper.
        command
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn()?;
        let input = child.stdin.take().map(|stdin| (stdin.into(), input));
        let stdout = child.stdout.take().map(|pipe| (Kind::Stdout, pipe.into()));
        let stderr = child.stderr.take().map(|pipe| (Kind::Stderr, pipe.into()));
        let outputs: Vec<(Kind, OwnedFd)> = stdout.into_iter().chain(stderr).collect();
        let pipes = outputs.iter().map(|(_, pipe)| pipe);
        for pipe in pipes.chain(input.iter().map(|(pipe, _)| pipe)) {
            ioctl_fionbio(pipe, true)?;
        }
        Ok(Job { child, input, outputs, exit: None, has_last_frame: false })
    }

    /// Does all that is possible without waiting. Gives the exit code once the last frame is kept.
    pub(super) fn advance(&mut self, kept: &mut Kept) -> io::Result<Option<u8>> {
        self.feed();
        if self.has_room(kept) {
            self.outputs.retain(|(kind, pipe)| keep_output(*kind, pipe, kept));
        }
        if self.exit.is_none()
            && let Some(status) = self.child.try_wait()?
        {
            let code = status.code().or(status.signal().map(|signal| 128 + signal));
            self.exit = Some((code.map_or(u8::MAX, |code| code as u8), Instant::now()));
        }
        let Some((code, ended)) = self.exit else { return Ok(None) };
        if !self.has_last_frame && (self.outputs.is_empty() || ended.elapsed() > LINGER) {
            self.outputs.clear();
            self.input = None;
            kept.push(Kind::End, &[]);
            self.has_last_frame = true;
        }
        Ok(self.has_last_frame.then_some(code))
    }

    pub(super) fn awaited(&self, kept: &Kept) -> Vec<PollFd<'_>> {
        let outputs = self.outputs.iter().filter(|_| self.has_room(kept));
        let outputs = outputs.map(|(_, pipe)| PollFd::new(pipe, PollFlags::IN));
        outputs
            .chain(self.input.iter().map(|(pipe, _)| PollFd::new(pipe, PollFlags::OUT)))
            .collect()
    }

    /// Says how long the keeper may sleep before it must look at the command again.
    pub(super) fn patience(&self) -> Option<Timespec> {
        (!self.has_last_frame).then_some(if self.outputs.is_empty() { LOOK_SOON } else { LOOK })
    }

    fn has_room(&self, kept: &Kept) -> bool {
        kept.len() < WINDOW_BYTES + self.exit.map_or(0, |_| LAST_BYTES)
    }

    /// A command need not read its input, so a pipe that it has closed is no error.
    fn feed(&mut self) {
        let Some((pipe, left)) = &mut self.input else { return };
        match write(&*pipe, left) {
            Ok(length) if length < left.len() => drop(left.drain(..length)),
            Err(Errno::AGAIN) => {}
            _ => self.input = None,
        }
    }
}

/// Keeps what `pipe` has, and says whether it is still open.
fn keep_output(kind: Kind, pipe: &OwnedFd, kept: &mut Kept) -> bool {
    let mut buffer = [0; MAX_FRAME_BYTES];
    match read(pipe, &mut buffer) {
        Ok(length @ 1..) => {
            kept.push(kind, &buffer[..length]);
            true
        }
        result => result == Err(Errno::AGAIN),
    }
}
