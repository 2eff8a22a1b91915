//! This module defines what a harness is shown to be doing. Activities are stored in the event log.

use ringwall_base::excerpt::clip;
use serde::{Deserialize, Serialize};

/// This much of each activity is enough to follow along. The harness's own transcript has the rest.
pub(super) const MAX_ACTIVITY_BYTES: usize = 2000;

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

/// Shortens `text` to fit in an activity.
pub(super) fn excerpt(text: &str) -> String {
    clip(text.trim_end(), MAX_ACTIVITY_BYTES)
}
