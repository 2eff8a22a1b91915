//! Runs a scripted model server for real harnesses. It speaks Anthropic's Messages API and OpenAI's
//! Responses API, and accepts one key.

use std::sync::Arc;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::CONTENT_TYPE;
use hyper::{HeaderMap, Method, Request};
use serde_json::{Value, json};

use crate::reply::{self, Reply};
use crate::{NewOrigin, Origin};

/// Says what the model does next.
#[derive(Clone, Debug)]
pub enum Turn {
    /// The model has the harness run a shell command.
    Shell(String),
    /// The model calls the tool of this name, with no arguments.
    Tool(String),
    /// The model answers with text, which ends the task.
    Say(String),
    /// The server answers with this HTTP status, and asks the harness not to retry.
    Fail(u16),
}

/// Holds what the model has been told so far.
#[derive(Debug)]
pub struct Conversation {
    pub model: String,
    /// This joins every text of the request: the system prompt, the user's messages and earlier
    /// turns.
    pub text: String,
    /// These are the outputs of the commands so far, as the harness passed them on.
    pub results: Vec<String>,
}

pub fn shell(command: impl Into<String>) -> Turn {
    Turn::Shell(command.into())
}

pub fn say(text: impl Into<String>) -> Turn {
    Turn::Say(text.into())
}

/// Makes a script that takes `turns` in order, in every conversation. The last turn repeats.
pub fn in_order(turns: impl Into<Vec<Turn>>) -> impl Fn(&Conversation) -> Turn {
    let turns = turns.into();
    move |conversation| turns[conversation.results.len().min(turns.len() - 1)].clone()
}

impl NewOrigin<'_> {
    /// Answers as a model that follows `script`, and with 401 to any credential but `key`.
    pub fn model(
        self,
        key: &str,
        script: impl Fn(&Conversation) -> Turn + Send + Sync + 'static,
    ) -> Origin {
        let shared = Arc::new((key.to_owned(), script));
        self.serve(move |request| {
            let shared = shared.clone();
            async move { answer(request, &shared.0, &shared.1).await }
        })
    }
}

async fn answer(
    request: Request<Incoming>,
    key: &str,
    script: impl Fn(&Conversation) -> Turn,
) -> Reply {
    let (head, body) = request.into_parts();
    let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    if !has_only(&head.headers, key) {
        return failure(401);
    }
    let events = match (&head.method, head.uri.path()) {
        (&Method::POST, "/v1/messages") => messages,
        (&Method::POST, "/v1/responses") => responses,
        // Codex tries a WebSocket first, and only this status makes it give up at once.
        (&Method::GET, "/v1/responses") => return failure(426),
        _ => return failure(404),
    };
    let Ok(request) = serde_json::from_slice::<Value>(&body) else { return failure(400) };
    let mut conversation = Conversation {
        model: request["model"].as_str().unwrap_or_default().into(),
        text: text_of(&request),
        results: Vec::new(),
    };
    collect_results(&request, &mut conversation.results);
    let events = match script(&conversation) {
        Turn::Fail(status) => return failure(status),
        turn => events(&conversation, turn),
    };
    let event =
        |data: &Value| format!("event: {}\ndata: {data}\n\n", data["type"].as_str().unwrap());
    let stream: String = events.iter().map(event).collect();
    reply::with(reply::text(200, stream), CONTENT_TYPE, "text/event-stream")
}

fn has_only(headers: &HeaderMap, key: &str) -> bool {
    let sent = ["x-api-key", "authorization"].into_iter().flat_map(|name| headers.get_all(name));
    let sent: Vec<_> = sent.map(|value| value.to_str().unwrap_or_default()).collect();
    !sent.is_empty() && sent.iter().all(|value| value.trim_start_matches("Bearer ") == key)
}

fn failure(status: u16) -> Reply {
    let error = json!({ "type": "error", "error": { "type": "scripted", "message": format!("scripted {status}") } });
    let reply =
        reply::with(reply::text(status, error.to_string()), CONTENT_TYPE, "application/json");
    reply::with(reply, "x-should-retry", "false")
}

fn messages(conversation: &Conversation, turn: Turn) -> Vec<Value> {
    let number = conversation.results.len();
    let (block, delta, stop) = match turn {
        Turn::Shell(command) => (
            json!({ "type": "tool_use", "id": format!("toolu_{number}"), "name": "Bash", "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": json!({ "command": command }).to_string() }),
            "tool_use",
        ),
        Turn::Tool(name) => (
            json!({ "type": "tool_use", "id": format!("toolu_{number}"), "name": name, "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": "{}" }),
            "tool_use",
        ),
        Turn::Say(text) => (
            json!({ "type": "text", "text": "" }),
            json!({ "type": "text_delta", "text": text }),
            "end_turn",
        ),
        Turn::Fail(_) => unreachable!("a failure has no events"),
    };
    let message = json!({
        "id": format!("msg_{number}"), "type": "message", "role": "assistant",
        "model": conversation.model, "content": [],
        "usage": { "input_tokens": 100, "output_tokens": 1 },
    });
    vec![
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": stop }, "usage": { "output_tokens": 20 } }),
        json!({ "type": "message_stop" }),
    ]
}

fn responses(conversation: &Conversation, turn: Turn) -> Vec<Value> {
    let number = conversation.results.len();
    let item = match turn {
        Turn::Shell(command) => json!({
            "type": "function_call", "call_id": format!("call_{number}"), "name": "exec_command",
            // After this long Codex would answer with what a slow command has printed so far.
            "arguments": json!({ "cmd": command, "yield_time_ms": 30_000 }).to_string(),
        }),
        Turn::Tool(name) => json!({
            "type": "function_call", "call_id": format!("call_{number}"), "name": name, "arguments": "{}",
        }),
        Turn::Say(text) => json!({
            "type": "message", "role": "assistant", "id": format!("msg_{number}"),
            "content": [{ "type": "output_text", "text": text }],
        }),
        Turn::Fail(_) => unreachable!("a failure has no events"),
    };
    let id = format!("resp_{number}");
    let usage = json!({ "input_tokens": 100, "output_tokens": 20, "total_tokens": 120 });
    vec![
        json!({ "type": "response.created", "response": { "id": id } }),
        json!({ "type": "response.output_item.done", "item": item }),
        json!({ "type": "response.completed", "response": { "id": id, "usage": usage } }),
    ]
}

fn collect_results(value: &Value, results: &mut Vec<String>) {
    match value["type"].as_str() {
        Some("tool_result") => results.push(text_of(&value["content"])),
        Some("function_call_output") => results.push(text_of(&value["output"])),
        _ => children(value).for_each(|child| collect_results(child, results)),
    }
}

fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => format!("{text}\n"),
        _ => children(value).map(text_of).collect(),
    }
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    let fields = value.as_object().into_iter().flat_map(|fields| fields.values());
    fields.chain(value.as_array().into_iter().flatten())
}
