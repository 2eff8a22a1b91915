//! This module reads the output of `opencode run --format json`.

use serde_json::Value;

use super::json::{count, dollars, text};
use super::{StreamState, Tokens, Usage};

pub(super) fn read(event: &Value, stream: &mut StreamState) {
    stream.session(&event["sessionID"], &Value::Null);
    let part = &event["part"];
    match text(&event["type"]) {
        "text" => stream.say(&format!("{}\n", text(&part["text"]))),
        "tool_use" => {
            let state = &part["state"];
            stream.call(text(&part["tool"]), &state["input"]);
            let ok = state["status"] == "completed" && count(&state["metadata"]["exit"]) == 0;
            stream.result(ok, state.get("error").unwrap_or(&state["output"]));
        }
        "step_finish" => {
            let used = &part["tokens"];
            let tokens = Tokens {
                input: count(&used["input"]).saturating_add(count(&used["cache"]["write"])),
                cached: count(&used["cache"]["read"]),
                output: count(&used["output"]).saturating_add(count(&used["reasoning"])),
            };
            // OpenCode reports 0 for a model whose price it does not know.
            let cost = dollars(&part["cost"]).filter(|&cost| cost > 0.0);
            stream.usage = stream.usage + Usage { tokens: Some(tokens), cost };
            stream.finished = part["reason"] == "stop";
        }
        "error" => {
            let name = &event["error"]["name"];
            let data = &event["error"]["data"];
            stream.fail(data["statusCode"].as_u64(), text(data.get("message").unwrap_or(name)));
        }
        _ => {}
    }
}
