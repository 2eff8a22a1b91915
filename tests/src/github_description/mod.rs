//! Holds Ringwall's requests, and the scripted GitHub's replies, to GitHub's published description
//! of its REST API.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::{Api, Call, Program, repository};

/// `tests/install` puts the description in this Python's packages.
const PYTHON: &str = "/opt/ringwall-lab/github/bin/python";

/// Panics with a list of each way in which the REST exchanges of `api` depart from the description.
///
/// A reply is checked only if it is a success in JSON, and it may leave out any field. A parameter
/// of a path is one segment, so a slash in a branch's name must be encoded.
#[track_caller]
pub fn check_against_github_description(api: &Api) {
    let exchanges: BTreeSet<_> = api.calls().iter().filter_map(exchange_line).collect();
    let script = repository().join("tests/src/github_description/check.py");
    let check = Program::new(PYTHON).arg("-B").arg(script);
    let faults = check.input(String::from_iter(exchanges)).ok();
    assert!(faults.is_empty(), "GitHub's description of its API disagrees:\n{faults}");
}

fn exchange_line(call: &Call) -> Option<String> {
    let path = call.path.strip_prefix("/api/v3").filter(|path| path.starts_with('/'))?;
    let reply = call.reply.as_ref();
    let exchange = json!({
        "method": call.method,
        "path": path,
        "query": call.query,
        "request": call.body,
        "status": reply.map(|(status, _)| status),
        "reply": reply.and_then(|(_, body)| serde_json::from_str::<Value>(body).ok()),
    });
    Some(format!("{exchange}\n"))
}
