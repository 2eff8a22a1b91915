//! This module reads the output of `gemini -o stream-json`.

use serde_json::Value;

use super::json::{count, text};
use super::{HarnessFault, StreamState, Tokens};

pub(super) fn read(event: &Value, stream: &mut StreamState) {
    if event["type"] == "message" && event["role"] == "assistant" {
        return stream.say_piece(text(&event["content"]).as_bytes());
    }
    stream.end_pieces();
    match text(&event["type"]) {
        "init" => stream.session(&event["session_id"], &event["model"]),
        "tool_use" => stream.call(text(&event["tool_name"]), &event["parameters"]),
        "tool_result" => {
            stream.result(
                event["status"] == "success",
                event.get("error").unwrap_or(&event["output"]),
            );
        }
        "result" => {
            let used = |key: &str| count(&event["stats"][key]);
            let cached = used("cached");
            let input = used("input_tokens").saturating_sub(cached);
            stream.usage.tokens = Some(Tokens { input, cached, output: used("output_tokens") });
            stream.finished = true;
            if event["status"] != "success" {
                stream.fail(None, text(&event["error"]["message"]));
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
