//! This module reads the output of `gemini -o stream-json`.

use serde_json::Value;

use super::{HarnessFault, Seen, Tokens, count, text};

pub(super) fn read(event: &Value, seen: &mut Seen) {
    if event["type"] == "message" && event["role"] == "assistant" {
        return seen.say_piece(text(&event["content"]).as_bytes());
    }
    seen.end_pieces();
    match text(&event["type"]) {
        "init" => seen.session(&event["session_id"], &event["model"]),
        "tool_use" => seen.call(text(&event["tool_name"]), &event["parameters"]),
        "tool_result" => {
            seen.result(
                event["status"] == "success",
                event.get("error").unwrap_or(&event["output"]),
            );
        }
        "result" => {
            let used = |key: &str| count(&event["stats"][key]);
            let cached = used("cached");
            let input = used("input_tokens").saturating_sub(cached);
            seen.usage.tokens = Some(Tokens { input, cached, output: used("output_tokens") });
            seen.finished = true;
            if event["status"] != "success" {
                seen.fail(None, text(&event["error"]["message"]));
            }
        }
        _ => {}
    }
}

/// Classifies a fault by Gemini's exit code. The stream has no HTTP status, but the exit code is
/// that status modulo 256.
pub(super) fn by_exit(fault: HarnessFault, exit_code: u8) -> HarnessFault {
    const NO_LOGIN: u16 = 41;
    match (fault, u16::from(exit_code)) {
        (HarnessFault::Other(message), code)
            if [NO_LOGIN, 401 % 256, 403 % 256].contains(&code) =>
        {
            HarnessFault::Login(message)
        }
        (HarnessFault::Other(message), code) if code == 429 % 256 => {
            HarnessFault::RateLimit(message)
        }
        (HarnessFault::Other(message), code) if (500 % 256..=504 % 256).contains(&code) => {
            HarnessFault::Provider(message)
        }
        (fault, _) => fault,
    }
}
