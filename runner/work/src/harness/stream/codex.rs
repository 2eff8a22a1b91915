//! This module reads the output of `codex exec --json`.

use serde_json::Value;

use super::{Seen, Tokens, count, status_in, text};

pub(super) fn read(event: &Value, seen: &mut Seen) {
    let item = &event["item"];
    match (text(&event["type"]), text(&item["type"])) {
        ("thread.started", _) => seen.session(&event["thread_id"], &Value::Null),
        ("item.started", "command_execution") => seen.call("shell", item),
        ("item.completed", "command_execution") => {
            seen.result(item["status"] == "completed", &item["aggregated_output"]);
        }
        ("item.completed", "file_change") => seen.call("patch", &item["changes"]),
        ("item.completed", "agent_message") => {
            seen.reply.clear();
            seen.say(text(&item["text"]));
        }
        // Codex tries again after an `error`. Only `turn.failed` means that it has given up.
        ("error", _) => {
            let message = text(&event["message"]);
            seen.retry(status_in(message), message, None);
        }
        ("turn.failed", _) => seen.fail(None, text(&event["error"]["message"])),
        ("turn.completed", _) => {
            let used = |key: &str| count(&event["usage"][key]);
            let cached = used("cached_input_tokens");
            let input = used("input_tokens").saturating_sub(cached);
            seen.usage.tokens = Some(Tokens { input, cached, output: used("output_tokens") });
            seen.finished = true;
        }
        _ => {}
    }
}
