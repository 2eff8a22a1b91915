//! This module derives the JSON Schema of `ringwall.toml` from the definitions of its tables.

use serde_json::json;

use crate::keys::{Keys, json, shapes};
use crate::tables::root::RootKeys;
use crate::tables::snapshot::SnapshotKeys;

/// Returns the JSON Schema of a project's file, for editors.
pub fn schema() -> String {
    let mut root = RootKeys::shape();
    if let Some(tables) = root["properties"].as_object_mut() {
        // Only the runner may write this table.
        tables.shift_remove(SnapshotKeys::PATH);
    }
    let heading = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "ringwall.toml",
        "description":
            "A project's Ringwall policy. `ringwall policy check` also checks what a schema cannot.",
    });
    json::indented(&json::merged([heading, root, json!({ "definitions": shapes::definitions() })]))
}
