//! This module turns what any harness prints into activities and an ending. All of it comes from
//! the agent, so none of it is trusted.

mod activity;
mod claude;
mod codex;
mod fault;
mod gemini;
mod json;
mod lines;
mod opencode;
mod state;
mod usage;

use std::io::BufRead;

use ringwall_base::excerpt::Tail;
use ringwall_policy::HarnessKind;

pub use self::activity::Activity;
use self::activity::{MAX_ACTIVITY_BYTES, excerpt};
pub use self::fault::HarnessFault;
use self::lines::Lines;
use self::state::StreamState;
pub use self::usage::{Tokens, Usage};

/// This limit leaves room for a line that carries an image. A longer line is skipped.
const MAX_LINE_BYTES: usize = 8 << 20;

/// An ending holds the reply or the fault with which one start of a harness ended.
#[derive(Clone, Debug, PartialEq)]
pub struct Ending {
    pub reply: String,
    pub fault: Option<HarnessFault>,
}

#[derive(Debug)]
pub struct Decoder {
    kind: Option<HarnessKind>,
    line: Vec<u8>,
    stderr: Tail,
    stderr_lines: Lines,
    stream: StreamState,
}

impl Decoder {
    pub fn new(kind: Option<HarnessKind>) -> Self {
        let mut stream = StreamState::new();
        // A plain command has no event that ends its reply.
        stream.finished = kind.is_none();
        Decoder {
            kind,
            line: Vec::new(),
            stderr: Tail::new(MAX_ACTIVITY_BYTES),
            stderr_lines: Lines::default(),
            stream,
        }
    }

    pub fn stdout(&mut self, mut bytes: &[u8]) -> Vec<Activity> {
        if self.kind.is_none() {
            self.stream.say_piece(bytes);
            return std::mem::take(&mut self.stream.activities);
        }
        while bytes.read_until(b'\n', &mut self.line).is_ok_and(|read| read > 0) {
            if self.line.ends_with(b"\n") {
                self.read_line();
            }
            self.line.truncate(MAX_LINE_BYTES);
        }
        std::mem::take(&mut self.stream.activities)
    }

    pub fn stderr(&mut self, bytes: &[u8]) -> Vec<Activity> {
        self.stderr.push(bytes);
        Vec::from_iter(self.stderr_lines.push(bytes).map(|text| Activity::Stderr { text }))
    }

    /// Returns the activities that were waiting for the end of their line. Call this once no more
    /// output will come.
    pub fn rest(&mut self) -> Vec<Activity> {
        self.stream.end_pieces();
        let stderr = self.stderr_lines.rest().map(|text| Activity::Stderr { text });
        self.stream.activities.drain(..).chain(stderr).collect()
    }

    /// Returns whether the provider refused the key. The harness should then be stopped, since no
    /// further try can succeed.
    pub fn key_is_refused(&self) -> bool {
        self.stream.retries_refused_key
    }

    pub fn usage(&self) -> Usage {
        self.stream.usage
    }

    pub fn has_answered(&self) -> bool {
        self.stream.finished
    }

    /// Works out how the harness ended. Both the stream and the exit code are needed, because
    /// harnesses exit with 0 after an error, and some streams just stop.
    pub fn finish(&mut self, exit_code: u8) -> Ending {
        self.read_line();
        let reply = self.stream.reply.text();
        let stderr = self.stderr.text();
        let said = excerpt(if stderr.trim().is_empty() { &reply } else { &stderr });
        let fault = self.stream.fault.take().or(match exit_code {
            0 if self.stream.finished => None,
            0 => {
                Some(HarnessFault::Other(format!("its output ended before its answer did: {said}")))
            }
            // This is EX_TEMPFAIL of sysexits.h, by which any command can ask for a wait.
            75 if self.kind.is_none() => Some(HarnessFault::RateLimit(said)),
            code => Some(HarnessFault::Other(format!("it exited with {code}: {said}"))),
        });
        let fault = match (self.kind, fault) {
            (Some(HarnessKind::Gemini), Some(fault)) => Some(gemini::by_exit(fault, exit_code)),
            (_, fault) => fault,
        };
        Ending { reply, fault }
    }

    fn read_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        if !line.starts_with(b"{") {
            return;
        }
        let (Some(kind), Ok(event)) = (self.kind, serde_json::from_slice(&line)) else { return };
        match kind {
            HarnessKind::Claude => claude::read(&event, &mut self.stream),
            HarnessKind::Codex => codex::read(&event, &mut self.stream),
            HarnessKind::OpenCode => opencode::read(&event, &mut self.stream),
            HarnessKind::Gemini => gemini::read(&event, &mut self.stream),
        }
    }
}

#[cfg(test)]
mod tests;
