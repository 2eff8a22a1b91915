//! This module reads the output of `claude -p --output-format stream-json`.

use serde_json::Value;

use super::json::{count, dollars, text};
use super::{HarnessFault, StreamState, Tokens, Usage};

pub(super) fn read(event: &Value, stream: &mut StreamState) {
    match (text(&event["type"]), text(&event["subtype"])) {
        ("system", "init") => stream.session(&event["session_id"], &event["model"]),
        ("system", "api_retry") => {
            let status = &event["error_status"];
            let delay_ms = &event["retry_delay_ms"];
            stream.retry(status.as_u64(), text(&event["error"]), delay_ms.as_u64());
        }
        (author @ ("assistant" | "user"), _) => {
            for block in event["message"]["content"].as_array().into_iter().flatten() {
                match text(&block["type"]) {
                    "text" if author == "assistant" => stream.say(text(&block["text"])),
                    "tool_use" => stream.call(text(&block["name"]), &block["input"]),
                    "tool_result" => stream.result(block["is_error"] != true, &block["content"]),
                    _ => {}
                }
            }
        }
        ("result", subtype) => read_result(event, subtype, stream),
        _ => {}
    }
}

fn read_result(event: &Value, subtype: &str, stream: &mut StreamState) {
    let used = |key: &str| count(&event["usage"][key]);
    let tokens = Tokens {
        input: used("input_tokens").saturating_add(used("cache_creation_input_tokens")),
        cached: used("cache_read_input_tokens"),
        output: used("output_tokens"),
    };
    stream.usage = Usage { tokens: Some(tokens), cost: dollars(&event["total_cost_usd"]) };
    stream.finished = true;
    stream.reply.clear();
    stream.reply.push(text(&event["result"]).as_bytes());
    if subtype == "error_max_budget_usd" {
        stream.fault = Some(HarnessFault::Budget);
    // After an error from the API, the subtype still says "success".
    } else if event["is_error"] == true || subtype != "success" {
        stream
            .fail(event["api_error_status"].as_u64(), event["result"].as_str().unwrap_or(subtype));
    }
}
