//! This module reads single values from a harness's JSON, in which any field may be missing or have
//! the wrong type.

use serde_json::Value;

use super::activity::excerpt;

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}

/// Reads a cost in US dollars. An implausible one is ignored, since a cost below zero would give a
/// run more budget.
pub(super) fn dollars(value: &Value) -> Option<f64> {
    value.as_f64().filter(|cost| (0.0..1e6).contains(cost))
}

pub(super) fn describe(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => excerpt(text),
        other => excerpt(&other.to_string()),
    }
}
