//! Measures what `[models]` adds to a call, beside a proxy that only puts the key in.

use http_body_util::BodyExt;
use ringwall_lab::{Cell, reply};
use serde_json::json;
use tokio::sync::Notify;

use crate::Size;
use crate::inspect::{STREAM_END, exchange};
use crate::table::Better::Less;
use crate::table::{compare, quantile};

const NAME: &str = "model.test";

const EVENTS: [&str; 3] = [
    r#"data: {"type":"message_start","message":{"usage":{"input_tokens":9,"output_tokens":1}}}"#,
    r#"data: {"type":"message_delta","usage":{"output_tokens":2}}"#,
    r#"data: {"type":"message_stop"}"#,
];

/// A model goes on long after its first event, so the origin waits until the client has seen that.
static FIRST_EVENT_SEEN: Notify = Notify::const_new();

pub(crate) fn run(size: Size) {
    let table = format!("[models]\nbudget = 1e6\nhosts = {{ '{NAME}' = 'anthropic' }}");
    let mut subjects = [("With [models]", start(&table)), ("Without", start(""))];
    let columns = [
        ("Time to the first event of a short call, µs", Less),
        ("Time to the first event of a call of 100 KB, µs", Less),
    ];
    let requests = [request(0), request(100_000)];
    compare(size.finer(), &mut subjects, 1, columns, |cell| {
        let mut stream = cell.tls(NAME);
        requests.each_ref().map(|request| {
            let first_event = |_| {
                exchange(&mut stream, request, ["message_start", STREAM_END], || {
                    FIRST_EVENT_SEEN.notify_one()
                })
            };
            let mut times: Vec<_> = (0..size.of(100)).map(first_event).collect();
            quantile(&mut times, 0.5)
        })
    });
}

fn start(models: &str) -> Cell {
    let mut cell = Cell::new();
    cell.hosts.origin(&[NAME]).http1().serve(|request| async move {
        request.into_body().collect().await.unwrap();
        let (events, reply) = reply::stream();
        let [first, rest] = [&EVENTS[..1], &EVENTS[1..]].map(|part| part.join("\n\n") + "\n\n");
        events.send(first.into()).await.unwrap();
        tokio::spawn(async move {
            FIRST_EVENT_SEEN.notified().await;
            events.send(rest.into()).await.unwrap();
        });
        reply
    });
    cell.write_secret("KEY", "made-up-key");
    cell.start(&format!("network.allow = ['{NAME}']\nsecret.KEY.hosts = ['{NAME}']\n{models}"));
    cell
}

/// Makes a conversation of some `bytes`, in which an agent reads source files of about 1 KB each.
fn request(bytes: usize) -> String {
    let source = "    let name = \"value\";\n".repeat(36);
    let turn = [
        json!({ "role": "assistant", "content": [
            { "type": "tool_use", "id": "one", "name": "Read", "input": { "file_path": "/a.rs" } },
        ] }),
        json!({ "role": "user", "content": [
            { "type": "tool_result", "tool_use_id": "one", "content": source },
        ] }),
    ];
    let mut messages = vec![json!({ "role": "user", "content": "Hello" })];
    for _ in 0..bytes.div_ceil(json!(turn).to_string().len()) {
        messages.extend(turn.clone());
    }
    let body = json!({
        "model": "claude-sonnet-4-5", "max_tokens": 1000, "stream": true, "messages": messages,
    })
    .to_string();
    format!(
        "POST /v1/messages HTTP/1.1\r\nHost: {NAME}\r\nX-Api-Key: ringwall-placeholder-KEY\r\n\
         Content-Length: {}\r\n\r\n{body}",
        body.len()
    )
}
