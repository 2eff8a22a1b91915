//! This module reads the output of `opencode run --format json`.

use serde_json::Value;

use super::{Seen, Tokens, Usage, count, dollars, text};

pub(super) fn read(event: &Value, seen: &mut Seen) {
    seen.session(&event["sessionID"], &Value::Null);
    let part = &event["part"];
    match text(&event["type"]) {
        "text" => seen.say(&format!("{}\n", text(&part["text"]))),
        "tool_use" => {
            let state = &part["state"];
            seen.call(text(&part["tool"]), &state["input"]);
            let ok = state["status"] == "completed" && count(&state["metadata"]["exit"]) == 0;
            seen.result(ok, state.get("error").unwrap_or(&state["output"]));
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
            seen.usage = seen.usage + Usage { tokens: Some(tokens), cost };
            seen.finished = part["reason"] == "stop";
        }
        "error" => {
            let (name, data) = (&event["error"]["name"], &event["error"]["data"]);
            seen.fail(data["statusCode"].as_u64(), text(data.get("message").unwrap_or(name)));
        }
        _ => {}
    }
}
