//! This module collects what a harness's output has said. The reader for each harness reports to
//! it.

use ringwall_base::excerpt::Tail;
use serde_json::Value;

use super::activity::{Activity, excerpt};
use super::fault::HarnessFault;
use super::json::{describe, text};
use super::lines::Lines;
use super::usage::Usage;

/// This limit is several times the longest reply that a model gives. Only the end of a longer reply
/// is kept.
const MAX_REPLY_BYTES: usize = 1 << 20;

/// This holds what a harness's output has said so far.
#[derive(Debug)]
pub(super) struct StreamState {
    pub(super) activities: Vec<Activity>,
    pub(super) reply: Tail,
    /// This collects what a plain command prints, or what a model says in pieces.
    pieces: Lines,
    pub(super) usage: Usage,
    has_session: bool,
    pub(super) finished: bool,
    /// This is true once the harness has said that it will try a refused key again.
    pub(super) retries_refused_key: bool,
    pub(super) fault: Option<HarnessFault>,
}

impl StreamState {
    pub(super) fn new() -> StreamState {
        StreamState {
            activities: Vec::new(),
            reply: Tail::new(MAX_REPLY_BYTES),
            pieces: Lines::default(),
            usage: Usage::default(),
            has_session: false,
            finished: false,
            retries_refused_key: false,
            fault: None,
        }
    }

    /// Notes the harness's session. The id later becomes a command's argument, so only a plain id
    /// is accepted.
    pub(super) fn session(&mut self, id: &Value, model: &Value) {
        let id = text(id);
        let is_plain = id.starts_with(char::is_alphanumeric)
            && id.len() <= 128
            && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        if is_plain && !std::mem::replace(&mut self.has_session, true) {
            let model = model.as_str().map(excerpt);
            self.activities.push(Activity::Session { id: id.to_owned(), model });
        }
    }

    pub(super) fn say(&mut self, message: &str) {
        self.reply.push(message.as_bytes());
        self.activities.push(Activity::Text { text: excerpt(message) });
    }

    pub(super) fn say_piece(&mut self, bytes: &[u8]) {
        self.reply.push(bytes);
        self.activities.extend(self.pieces.push(bytes).map(|text| Activity::Text { text }));
    }

    pub(super) fn end_pieces(&mut self) {
        self.activities.extend(self.pieces.rest().map(|text| Activity::Text { text }));
    }

    /// Notes that the harness is trying the model again. A 403 may be a temporary limit, but a 401
    /// never is.
    pub(super) fn retry(&mut self, status: Option<u64>, message: &str, delay_ms: Option<u64>) {
        if status == Some(401) {
            self.retries_refused_key = true;
            return self.fail(status, message);
        }
        let rate_limited = matches!(status, Some(429 | 529));
        self.activities.push(Activity::Retry { message: excerpt(message), rate_limited, delay_ms });
    }

    /// Notes a tool call, and clears the reply, which is only what the model says after its last
    /// call.
    pub(super) fn call(&mut self, name: &str, input: &Value) {
        self.reply.clear();
        let main = ["command", "file_path", "filePath", "pattern", "url"];
        let input = main.iter().find_map(|key| input.get(key)).unwrap_or(input);
        self.activities.push(Activity::Tool { name: excerpt(name), input: describe(input) });
    }

    pub(super) fn result(&mut self, ok: bool, output: &Value) {
        self.activities.push(Activity::ToolResult { ok, output: describe(output) });
    }

    pub(super) fn fail(&mut self, status: Option<u64>, message: &str) {
        self.fault = Some(HarnessFault::from_provider(status, excerpt(message)));
    }
}
