//! Runs the keeper's command, feeds it its input, and turns its output into frames.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use ringwall_protocol::resumable::{Frame, MAX_FRAME_BYTES, WINDOW_BYTES};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::{Errno, ioctl_fionbio, read, write};

use super::connection::Kept;
use crate::sys::Signals;

/// A process that the command left behind may hold its pipes open. They are read for this long after
/// the command has ended, as Docker does.
const LINGER: Duration = Duration::from_secs(2);

/// Once the command has ended, this much more may be kept, so that a slow runner loses none of what
/// is still in the pipes. It is more than two pipes can be made to hold.
const LAST_BYTES: usize = 4 << 20;

/// Nothing wakes the keeper when the command ends, so it looks this often while a pipe is open.
const LOOK: Timespec = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };

/// The keeper looks this often once both pipes are closed, since the command is then about to end.
const LOOK_SOON: Timespec = Timespec { tv_sec: 0, tv_nsec: 5_000_000 };

/// A command that runs on after this many quick looks has only redirected its output.
const MAX_QUICK_LOOKS: u32 = 100;

/// Makes the frame for some bytes of one pipe.
type Wrap = fn(&[u8]) -> Frame<'_>;

pub(super) struct KeptCommand {
    child: Child,
    /// This is the command's standard input, with what is still to be written to it.
    input: Option<(OwnedFd, Vec<u8>)>,
    /// These are the command's output pipes that are still open.
    outputs: Vec<(Wrap, OwnedFd)>,
    /// This is the command's exit code, and when its end was noticed.
    exit: Option<(u8, Instant)>,
    quick_looks: u32,
}

impl KeptCommand {
    pub(super) fn start(command: &mut Command, input: Vec<u8>) -> io::Result<KeptCommand> {
        // A script that cleans up with `kill 0` or `kill -TERM -1` must not end the keeper. No
        // signal is passed on either, since the runner ends a command by stopping its sandbox.
        Signals::hold().start_as_job(command, false);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn()?;
        let input = child.stdin.take().map(|stdin| (stdin.into(), input));
        let wraps: [Wrap; 2] = [|bytes| Frame::Stdout(bytes), |bytes| Frame::Stderr(bytes)];
        let pipes =
            [child.stdout.take().map(OwnedFd::from), child.stderr.take().map(OwnedFd::from)];
        let outputs: Vec<_> = wraps.into_iter().zip(pipes.into_iter().flatten()).collect();
        let pipes = outputs.iter().map(|(_, pipe)| pipe);
        for pipe in pipes.chain(input.iter().map(|(pipe, _)| pipe)) {
            ioctl_fionbio(pipe, true)?;
        }
        Ok(KeptCommand { child, input, outputs, exit: None, quick_looks: 0 })
    }

    /// Does all that is possible without waiting. Gives the exit code once all output is kept.
    pub(super) fn advance(&mut self, kept: &mut Kept) -> io::Result<Option<u8>> {
        self.feed();
        // The time is read first, so that the pipes are emptied once more after it has run out.
        let has_lingered = self.exit.is_some_and(|(_, ended)| ended.elapsed() > LINGER);
        let room = self.room();
        self.outputs.retain(|(wrap, pipe)| {
            // The last read takes all that a pipe can hold, however much is kept already.
            let room = if has_lingered { kept.len() + LAST_BYTES } else { room };
            keep_output(*wrap, pipe, kept, room)
        });
        self.quick_looks = self.quick_looks.saturating_add(self.outputs.is_empty().into());
        // The pipes take turns to go first, or one that is always full would starve the other.
        self.outputs.reverse();
        if self.exit.is_none()
            && let Some(status) = self.child.try_wait()?
        {
            let code = status.code().or(status.signal().map(|signal| 128 + signal));
            self.exit = Some((code.map_or(u8::MAX, |code| code as u8), Instant::now()));
        }
        Ok(self.exit.map(|(code, _)| code).filter(|_| self.outputs.is_empty() || has_lingered))
    }

    pub(super) fn awaited(&self, kept: &Kept) -> Vec<PollFd<'_>> {
        let outputs = self.outputs.iter().filter(|_| kept.len() < self.room());
        let outputs = outputs.map(|(_, pipe)| PollFd::new(pipe, PollFlags::IN));
        outputs
            .chain(self.input.iter().map(|(pipe, _)| PollFd::new(pipe, PollFlags::OUT)))
            .collect()
    }

    /// Says how long the keeper may sleep before it must look at the command again.
    pub(super) fn patience(&self) -> Timespec {
        if (1..MAX_QUICK_LOOKS).contains(&self.quick_looks) { LOOK_SOON } else { LOOK }
    }

    /// How many bytes may be kept.
    fn room(&self) -> usize {
        WINDOW_BYTES + self.exit.map_or(0, |_| LAST_BYTES)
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

/// Keeps what `pipe` has, until `room` bytes are kept, and says whether the pipe is still open.
fn keep_output(wrap: Wrap, pipe: &OwnedFd, kept: &mut Kept, room: usize) -> bool {
    let mut buffer = [0; MAX_FRAME_BYTES];
    while kept.len() < room {
        match read(pipe, &mut buffer) {
            Ok(length @ 1..) => kept.push(wrap(&buffer[..length])),
            result => return result == Err(Errno::AGAIN),
        }
    }
    true
}
