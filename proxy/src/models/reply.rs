//! Reads a model's reply as it passes, and says what to charge for it.
//!
//! A reply that reports all of its usage is charged that. Any other is charged what it has reported,
//! and for the rest no less than it can have used.

use std::time::Duration;

use ringwall_policy::Api;

use super::MAX_BODY_BYTES;
use super::json::Json;
use super::judge::Asked;
use super::usage::Usage;
use crate::room::Buffer;

/// Thinking is not shown, so an unreported reply is charged this many tokens for each second
/// of each answer.
const HIDDEN_TOKENS_A_SECOND: u64 = 300;

/// The text under these keys describes an event, and is none of the model's output.
const LABELS: [&str; 13] = [
    "type",
    "id",
    "item_id",
    "object",
    "model",
    "modelVersion",
    "responseId",
    "role",
    "obfuscation",
    "system_fingerprint",
    "service_tier",
    "finish_reason",
    "finishReason",
];

/// An event with one of these types is the last of its reply.
const LAST_EVENTS: [&str; 4] =
    ["message_stop", "response.completed", "response.incomplete", "response.failed"];

/// The type of a call to one of the provider's own tools starts with one of these.
const PROVIDERS_CALLS: [&str; 4] =
    ["server_tool_use", "web_search_call", "mcp_", "code_interpreter"];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Stage {
    #[default]
    Waiting,
    /// The provider answered with an error, and the model has not run.
    Rejected,
    Running,
    /// An error broke the reply off.
    Broken,
    Ended,
}

pub(crate) struct ReplyReader {
    api: Api,
    stage: Stage,
    /// The first byte that is not white space says whether the reply is one JSON document.
    is_document: Option<bool>,
    /// This is the document so far, or the data of the present event and then the present line.
    pending: Buffer,
    line_start: usize,
    reported: Option<Usage>,
    /// This many bytes of text have come since any output was last reported.
    unreported_bytes: u64,
    searches: u64,
    pub(crate) has_used_tools: bool,
    is_unreadable: bool,
}

impl ReplyReader {
    pub(crate) fn new(api: Api) -> Self {
        Self {
            api,
            stage: Stage::Waiting,
            is_document: None,
            pending: Buffer::default(),
            line_start: 0,
            reported: None,
            unreported_bytes: 0,
            searches: 0,
            has_used_tools: false,
            is_unreadable: false,
        }
    }

    pub(crate) fn stage(&self) -> Stage {
        self.stage
    }

    pub(crate) fn set_stage(&mut self, stage: Stage) {
        self.stage = stage;
    }

    /// Reads the next bytes of an HTTP body.
    pub(crate) fn bytes(&mut self, bytes: &[u8]) {
        let bytes = if self.is_document.is_none() { bytes.trim_ascii_start() } else { bytes };
        self.is_document = self.is_document.or(bytes.first().map(|first| b"{[".contains(first)));
        if self.is_document == Some(true) {
            return self.keep(bytes);
        }
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.keep(piece);
            if piece.ends_with(b"\n") {
                self.end_line();
            }
        }
    }

    /// Notes that an HTTP body has come whole.
    pub(crate) fn end(&mut self) {
        if self.is_document != Some(true) {
            self.end_line();
        }
        self.read_pending();
        if self.stage != Stage::Broken {
            self.stage = Stage::Ended;
        }
    }

    /// Reads one event, one message of a WebSocket, or a whole reply.
    pub(crate) fn event(&mut self, data: &[u8]) {
        match Json::parse(data) {
            Ok(Json::List(events)) => events.iter().for_each(|event| self.parsed(event)),
            Ok(event) => self.parsed(&event),
            Err(_) if data.trim_ascii() == b"[DONE]" => self.stage = Stage::Ended,
            Err(_) => self.give_up(data.len()),
        }
    }

    /// Returns what to charge, and whether that is an estimate. The call can use `most`, and has
    /// lasted `elapsed`.
    pub(crate) fn charge(&self, asked: &Asked, most: Usage, elapsed: Duration) -> (Usage, bool) {
        let mut usage = self.reported.unwrap_or_default();
        usage.searches = usage.searches.max(self.searches);
        let has_ended = self.stage == Stage::Ended;
        let unreported = self.unreported_bytes + self.pending.len() as u64;
        if self.stage == Stage::Rejected || has_ended && unreported == 0 && self.reported.is_some()
        {
            return (usage, false);
        }
        if usage.all_input() == 0 || self.has_used_tools {
            usage.input =
                usage.input.max(most.input.saturating_sub(usage.all_input() - usage.input));
        }
        // A provider finishes a reply that is not streamed, even if nobody waits for it.
        let hidden = match self.is_unreadable || !asked.is_streamed && !has_ended {
            true => most.output,
            false => (elapsed.as_millis() as u64 * HIDDEN_TOKENS_A_SECOND / 1000)
                .saturating_mul(asked.copies),
        };
        let room = most.output.saturating_sub(usage.output);
        usage.output = usage
            .output
            .saturating_add(unreported.max(unreported.saturating_add(hidden).min(room)));
        (usage, true)
    }

    fn keep(&mut self, bytes: &[u8]) {
        if self.pending.len() + bytes.len() > MAX_BODY_BYTES || self.pending.extend(bytes).is_err()
        {
            let lost = std::mem::take(&mut self.pending).len() + bytes.len();
            self.line_start = 0;
            self.give_up(lost);
        }
    }

    /// Reads a line of server-sent events. An event's data may have many lines, up to an empty one.
    fn end_line(&mut self) {
        let line = &mut self.pending[self.line_start..];
        if line.trim_ascii().is_empty() {
            return self.read_pending();
        } else if let Some(name) = line.get_mut(..5).filter(|name| *name == b"data:") {
            name.fill(b' ');
            self.line_start = self.pending.len();
            return;
        }
        let names: [&[u8]; 4] = [b"event:", b"id:", b"retry:", b":"];
        let unknown = (!names.iter().any(|name| line.starts_with(name))).then_some(line.len());
        self.pending.truncate(self.line_start);
        if let Some(length) = unknown {
            self.give_up(length);
        }
    }

    fn read_pending(&mut self) {
        let data = std::mem::take(&mut self.pending);
        self.line_start = 0;
        if !data.trim_ascii().is_empty() {
            self.event(&data);
        }
    }

    fn give_up(&mut self, bytes: usize) {
        self.is_unreadable = true;
        self.unreported_bytes += bytes as u64;
    }

    fn parsed(&mut self, event: &Json) {
        let kind = event.get("type").text().unwrap_or_default();
        self.stage = match self.stage {
            _ if LAST_EVENTS.contains(&kind) => Stage::Ended,
            Stage::Waiting if kind == "error" => Stage::Rejected,
            Stage::Running if kind == "error" => Stage::Broken,
            // A WebSocket may first tell of other things, such as rate limits.
            Stage::Waiting if kind.starts_with("response.") => Stage::Running,
            stage => stage,
        };
        self.count_tools(kind, event);
        // In OpenAI's events, `response` only repeats the request and what other events have had.
        let is_output = self.api != Api::OpenAi
            || (kind.is_empty() || kind.starts_with("response."))
                && *event.get("response") == Json::Null;
        if is_output {
            self.unreported_bytes += text_bytes(event);
        }
        if let Some(later) = Usage::in_event(self.api, event) {
            let earlier = self.reported.unwrap_or_default();
            if later.output > 0 && later.output >= earlier.output {
                self.unreported_bytes = 0;
            }
            self.reported = Some(earlier.updated(self.api, later));
        }
    }

    fn count_tools(&mut self, kind: &str, event: &Json) {
        let is_search = |item: &&Json| item.get("type").text() == Some("web_search_call");
        let item = event.get("item");
        self.searches += u64::from(kind == "response.output_item.done" && is_search(&item));
        for reply in [event, event.get("response")] {
            let candidates = reply.get("candidates").members().iter();
            let queries = candidates
                .flat_map(|one| one.get("groundingMetadata").get("webSearchQueries").members());
            let calls = reply.get("output").members().iter().filter(is_search);
            self.searches = self.searches.max(calls.chain(queries).count() as u64);
        }
        let kinds = [item, event.get("content_block")].map(|call| call.get("type").text());
        self.has_used_tools |= (kinds.into_iter().flatten())
            .any(|kind| PROVIDERS_CALLS.iter().any(|start| kind.starts_with(start)));
    }
}

fn text_bytes(value: &Json) -> u64 {
    match value {
        Json::Text(text) => text.len() as u64,
        Json::List(members) => members.iter().map(text_bytes).sum(),
        Json::Object(fields) => {
            let output = fields.iter().filter(|(key, _)| !LABELS.contains(&&**key));
            output.map(|(_, value)| text_bytes(value)).sum()
        }
        Json::Null | Json::Bool(_) | Json::Number(_) => 0,
    }
}
