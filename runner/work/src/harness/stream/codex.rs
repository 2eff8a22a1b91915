//! This module reads the output of `codex exec --json`.

use serde_json::Value;

use super::fault::status_in;
use super::json::{count, text};
use super::{StreamState, Tokens};

pub(super) fn read(event: &Value, stream: &mut StreamState) {
    let item = &event["item"];
    match (text(&event["type"]), text(&item["type"])) {
        ("thread.started", _) => stream.session(&event["thread_id"], &Value::Null),
        ("item.started", "command_execution") => stream.call("shell", item),
        ("item.completed", "command_execution") => {
            stream.result(item["status"] == "completed", &item["aggregated_output"]);
        }
        ("item.completed", "file_change") => stream.call("patch", &item["changes"]),
        ("item.completed", "agent_message") => {
            stream.reply.clear();
            stream.say(text(&item["text"]));
        }
        // Codex tries again after an `error`. Only `turn.failed` means that it has given up.
        ("error", _) => {
            let message = text(&event["message"]);
            stream.retry(status_in(message), message, None);
        }
        ("turn.failed", _) => stream.fail(None, text(&event["error"]["message"])),
        ("turn.completed", _) => {
            let used = |key: &str| count(&event["usage"][key]);
            let cached = used("cached_input_tokens");
            let input = used("input_tokens").saturating_sub(cached);
            stream.usage.tokens = Some(Tokens { input, cached, output: used("output_tokens") });
            stream.finished = true;
        }
        _ => {}
    }
}
