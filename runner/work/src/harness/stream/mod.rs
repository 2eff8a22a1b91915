//! This module turns what any harness prints into activities and an ending. All of it comes from
//! the agent, so none of it is trusted.

mod claude;
mod codex;
mod gemini;
mod lines;
mod opencode;

use std::io::BufRead;
use std::ops::Add;

use ringwall_base::excerpt::{Tail, clip};
use ringwall_policy::HarnessKind;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::lines::Lines;

/// This limit leaves room for a line that carries an image. A longer line is skipped.
const MAX_LINE_BYTES: usize = 8 << 20;

/// This limit is several times the longest reply that a model gives. Only the end of a longer reply
/// is kept.
const MAX_REPLY_BYTES: usize = 1 << 20;

/// This much of each activity is enough to follow along. The harness's own transcript has the rest.
const MAX_ACTIVITY_BYTES: usize = 2000;

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Activity {
    Session {
        id: String,
        model: Option<String>,
    },
    Text {
        text: String,
    },
    Tool {
        name: String,
        input: String,
    },
    ToolResult {
        ok: bool,
        output: String,
    },
    /// The harness is trying the model again by itself.
    Retry {
        message: String,
        rate_limited: bool,
        delay_ms: Option<u64>,
    },
    Stderr {
        text: String,
    },
}

/// Usage is what a harness says that it spent. A figure that it did not report is unknown, and not
/// zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub tokens: Option<Tokens>,
    /// The cost is in US dollars.
    pub cost: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tokens {
    /// This count leaves out the tokens that were read from a cache.
    pub input: u64,
    pub cached: u64,
    pub output: u64,
}

/// A fault says why a harness gave no reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HarnessFault {
    Login(String),
    RateLimit(String),
    Budget,
    /// The provider answered with an error of its own, which may be temporary.
    Provider(String),
    Other(String),
}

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
    seen: Seen,
}

/// This holds what a harness's output has said so far.
#[derive(Debug)]
struct Seen {
    activities: Vec<Activity>,
    reply: Tail,
    /// This collects what a plain command prints, or what a model says in pieces.
    pieces: Lines,
    usage: Usage,
    has_session: bool,
    finished: bool,
    /// This is true once the harness has said that it will try a refused key again.
    retries_refused_key: bool,
    fault: Option<HarnessFault>,
}

impl Decoder {
    pub fn new(kind: Option<HarnessKind>) -> Self {
        let seen = Seen {
            activities: Vec::new(),
            reply: Tail::new(MAX_REPLY_BYTES),
            pieces: Lines::default(),
            usage: Usage::default(),
            has_session: false,
            finished: kind.is_none(),
            retries_refused_key: false,
            fault: None,
        };
        Decoder {
            kind,
            line: Vec::new(),
            stderr: Tail::new(MAX_ACTIVITY_BYTES),
            stderr_lines: Lines::default(),
            seen,
        }
    }

    pub fn stdout(&mut self, mut bytes: &[u8]) -> Vec<Activity> {
        if self.kind.is_none() {
            self.seen.say_piece(bytes);
            return std::mem::take(&mut self.seen.activities);
        }
        while bytes.read_until(b'\n', &mut self.line).is_ok_and(|read| read > 0) {
            if self.line.ends_with(b"\n") {
                self.read_line();
            }
            self.line.truncate(MAX_LINE_BYTES);
        }
        std::mem::take(&mut self.seen.activities)
    }

    pub fn stderr(&mut self, bytes: &[u8]) -> Vec<Activity> {
        self.stderr.push(bytes);
        Vec::from_iter(self.stderr_lines.push(bytes).map(|text| Activity::Stderr { text }))
    }

    /// Returns the activities that were waiting for the end of their line. Call this once no more
    /// output will come.
    pub fn rest(&mut self) -> Vec<Activity> {
        self.seen.end_pieces();
        let stderr = self.stderr_lines.rest().map(|text| Activity::Stderr { text });
        self.seen.activities.drain(..).chain(stderr).collect()
    }

    /// Returns whether the provider refused the key. The harness should then be stopped, since no
    /// further try can succeed.
    pub fn key_is_refused(&self) -> bool {
        self.seen.retries_refused_key
    }

    pub fn usage(&self) -> Usage {
        self.seen.usage
    }

    pub fn has_answered(&self) -> bool {
        self.seen.finished
    }

    /// Works out how the harness ended. Both the stream and the exit code are needed, because
    /// harnesses exit with 0 after an error, and some streams just stop.
    pub fn finish(&mut self, exit_code: u8) -> Ending {
        self.read_line();
        let reply = self.seen.reply.text();
        let stderr = self.stderr.text();
        let said = excerpt(if stderr.trim().is_empty() { &reply } else { &stderr });
        let fault = self.seen.fault.take().or(match exit_code {
            0 if self.seen.finished => None,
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
            HarnessKind::Claude => claude::read(&event, &mut self.seen),
            HarnessKind::Codex => codex::read(&event, &mut self.seen),
            HarnessKind::OpenCode => opencode::read(&event, &mut self.seen),
            HarnessKind::Gemini => gemini::read(&event, &mut self.seen),
        }
    }
}

impl Seen {
    /// Notes the harness's session. The id later becomes a command's argument, so only a plain id
    /// is accepted.
    fn session(&mut self, id: &Value, model: &Value) {
        let id = text(id);
        let is_plain = id.starts_with(char::is_alphanumeric)
            && id.len() <= 128
            && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        if is_plain && !std::mem::replace(&mut self.has_session, true) {
            let model = model.as_str().map(excerpt);
            self.activities.push(Activity::Session { id: id.to_owned(), model });
        }
    }

    fn say(&mut self, words: &str) {
        self.reply.push(words.as_bytes());
        self.activities.push(Activity::Text { text: excerpt(words) });
    }

    fn say_piece(&mut self, bytes: &[u8]) {
        self.reply.push(bytes);
        self.activities.extend(self.pieces.push(bytes).map(|text| Activity::Text { text }));
    }

    fn end_pieces(&mut self) {
        self.activities.extend(self.pieces.rest().map(|text| Activity::Text { text }));
    }

    /// Notes that the harness is trying the model again. A 403 may be a temporary limit, but a 401
    /// never is.
    fn retry(&mut self, status: Option<u64>, message: &str, delay_ms: Option<u64>) {
        if status == Some(401) {
            self.retries_refused_key = true;
            return self.fail(status, message);
        }
        let rate_limited = matches!(status, Some(429 | 529));
        self.activities.push(Activity::Retry { message: excerpt(message), rate_limited, delay_ms });
    }

    /// Notes a tool call, and clears the reply, which is only what the model says after its last
    /// call.
    fn call(&mut self, name: &str, input: &Value) {
        self.reply.clear();
        let main = ["command", "file_path", "filePath", "pattern", "url"];
        let input = main.iter().find_map(|key| input.get(key)).unwrap_or(input);
        self.activities.push(Activity::Tool { name: excerpt(name), input: describe(input) });
    }

    fn result(&mut self, ok: bool, output: &Value) {
        self.activities.push(Activity::ToolResult { ok, output: describe(output) });
    }

    fn fail(&mut self, status: Option<u64>, message: &str) {
        let message = excerpt(message);
        self.fault = Some(match status.or_else(|| status_in(&message)) {
            Some(401 | 403) => HarnessFault::Login(message),
            // Anthropic answers with 529 when it is overloaded.
            Some(429 | 529) => HarnessFault::RateLimit(message),
            Some(500..=599) => HarnessFault::Provider(message),
            _ => HarnessFault::Other(message),
        });
    }
}

/// Finds the HTTP status in an error message, since some harnesses give it only there.
fn status_in(message: &str) -> Option<u64> {
    let lower = message.to_lowercase();
    [("401 unauthorized", 401), ("403 forbidden", 403), ("429 too many", 429)]
        .into_iter()
        .chain([("500 internal server", 500), ("502 bad gateway", 502)])
        .chain([("503 service unavailable", 503), ("504 gateway time", 504)])
        .chain([("rate limit", 429), ("usage limit", 429), ("not logged in", 401)])
        .find_map(|(words, status)| lower.contains(words).then_some(status))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

/// Reads a cost in US dollars. An implausible one is ignored, since a cost below zero would give a
/// run more budget.
fn dollars(value: &Value) -> Option<f64> {
    value.as_f64().filter(|cost| (0.0..1e6).contains(cost))
}

fn describe(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(words) => excerpt(words),
        other => excerpt(&other.to_string()),
    }
}

fn excerpt(words: &str) -> String {
    clip(words.trim_end(), MAX_ACTIVITY_BYTES)
}

impl Add for Usage {
    type Output = Usage;

    fn add(self, other: Usage) -> Usage {
        let tokens = self.tokens.into_iter().chain(other.tokens).reduce(|a, b| Tokens {
            input: a.input.saturating_add(b.input),
            cached: a.cached.saturating_add(b.cached),
            output: a.output.saturating_add(b.output),
        });
        Usage { tokens, cost: self.cost.into_iter().chain(other.cost).reduce(f64::add) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(kind: HarnessKind, stream: &[u8], exit: u8) -> (Vec<Activity>, Usage, Ending) {
        let mut decoder = Decoder::new(Some(kind));
        let activities = stream.chunks(7).flat_map(|chunk| decoder.stdout(chunk)).collect();
        let ending = decoder.finish(exit);
        (activities, decoder.usage(), ending)
    }

    fn recording(kind: HarnessKind, case: &str) -> Vec<u8> {
        let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/src/harness/recordings");
        std::fs::read(format!("{folder}/{}-{case}.jsonl", kind.name())).unwrap()
    }

    #[test]
    fn one_exchange_reads_the_same_from_every_harness() {
        let costs = [Some(12.0), None, Some(12.0), None];
        for ((name, kind), cost) in HarnessKind::ALL.into_iter().zip(costs) {
            let (activities, usage, ending) = decode(kind, &recording(kind, "ok"), 0);
            let [
                Activity::Session { .. },
                Activity::Tool { input, .. },
                Activity::ToolResult { ok: true, .. },
                Activity::Text { text },
            ] = &activities[..]
            else {
                panic!("{name}: {activities:?}");
            };
            assert!(input.contains("echo hello > hello.txt") && text == "Done.", "{name}");
            assert_eq!((ending.reply.trim(), ending.fault), ("Done.", None), "{name}");
            assert_eq!(usage.tokens, Some(Tokens { input: 200, cached: 0, output: 40 }), "{name}");
            assert_eq!(usage.cost.map(|cost| (cost * 1e4).round()), cost, "{name}");
        }
    }

    #[test]
    fn a_refused_key_is_told_from_other_faults() {
        for ((name, kind), exit) in HarnessKind::ALL.into_iter().zip([1, 1, 1, 145]) {
            let (.., ending) = decode(kind, &recording(kind, "unauthorized"), exit);
            let named =
                matches!(&ending.fault, Some(HarnessFault::Login(why)) if why.contains("api key"));
            assert!(named, "{name}: {ending:?}");
        }
    }

    #[test]
    fn a_rate_limit_is_told_from_other_faults() {
        for ((name, kind), exit) in HarnessKind::ALL.into_iter().zip([1, 1, 1, 173]) {
            let stream = String::from_utf8(recording(kind, "unauthorized")).unwrap();
            let stream = stream.replace("401 Unauthorized", "429 Too Many").replace(":401", ":429");
            let (.., ending) = decode(kind, stream.as_bytes(), exit);
            assert!(matches!(ending.fault, Some(HarnessFault::RateLimit(_))), "{name}: {ending:?}");
        }
    }

    #[test]
    fn a_harness_is_stopped_at_its_first_retry_of_a_401_and_of_no_other_status() {
        for (kind, first_retry) in [(HarnessKind::Claude, 1), (HarnessKind::Codex, 2)] {
            let stream = String::from_utf8(recording(kind, "unauthorized")).unwrap();
            let stopped = |status: &str| {
                let stream = stream.replace("401 Unauthorized", status);
                let stream = stream.replace(":401", &format!(":{}", &status[..3]));
                let mut decoder = Decoder::new(Some(kind));
                let line = stream.split_inclusive('\n').position(|line| {
                    decoder.stdout(line.as_bytes());
                    decoder.key_is_refused()
                });
                (line, decoder.finish(1).fault.unwrap())
            };
            let (line, fault) = stopped("401 Unauthorized");
            assert!(
                line == Some(first_retry) && matches!(fault, HarnessFault::Login(_)),
                "{fault:?}"
            );
            assert!(matches!(stopped("429 Too Many"), (None, HarnessFault::RateLimit(_))));
            assert!(matches!(
                stopped("503 Service Unavailable"),
                (None, HarnessFault::Provider(_))
            ));
        }
    }

    #[test]
    fn words_that_come_in_pieces_are_one_activity() {
        let mut decoder = Decoder::new(Some(HarnessKind::Gemini));
        let piece = |text| format!(r#"{{"type":"message","role":"assistant","content":"{text}"}}"#);
        let stream = [piece("Do"), piece("ne."), r#"{"type":"result"}"#.into(), String::new()];
        let text = Activity::Text { text: "Done.".into() };
        assert_eq!(decoder.stdout(stream.join("\n").as_bytes()), [text]);
        assert_eq!([decoder.stderr(b"."), decoder.stderr(b".")], [[], []]);
        assert_eq!(decoder.rest(), [Activity::Stderr { text: "..".into() }]);
    }

    #[test]
    fn exit_0_is_a_fault_after_an_error_or_in_mid_stream() {
        for (name, kind) in HarnessKind::ALL {
            assert!(decode(kind, &recording(kind, "unauthorized"), 0).2.fault.is_some(), "{name}");
            let whole = recording(kind, "ok");
            assert!(decode(kind, &whole[..whole.len() - 20], 0).2.fault.is_some(), "{name}");
        }
    }

    #[test]
    fn a_fault_at_boot_shows_what_the_harness_said() {
        let mut decoder = Decoder::new(Some(HarnessKind::Codex));
        decoder.stderr(b"codex: not found\n");
        let fault = decoder.finish(127).fault;
        assert_eq!(fault, Some(HarnessFault::Other("it exited with 127: codex: not found".into())));
    }

    #[test]
    fn an_endless_line_or_rubbish_is_skipped_in_bounded_memory() {
        let mut decoder = Decoder::new(Some(HarnessKind::Codex));
        for _ in 0..3 {
            decoder.stdout(&vec![b'{'; MAX_LINE_BYTES / 2]);
            assert!(decoder.line.len() <= MAX_LINE_BYTES);
        }
        decoder.stdout(b"\n\xff\n{\"type\":7}\n");
        decoder.stdout(&recording(HarnessKind::Codex, "ok"));
        assert_eq!(decoder.finish(0).fault, None);
    }
}
