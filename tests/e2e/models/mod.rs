//! These tests check `[models]`, the presets' hosts, and the login that stays on the host.

mod budget;
mod harnesses;
mod login;
mod meter;
mod presets;
mod requests;

use ringwall_lab::{Cell, Hosts, Program, Site};
use ringwall_protocol::audit::{Record, Spend};
use serde_json::Value;

/// `tests/install` makes this Python, which has the providers' SDKs.
const SDK_PYTHON: &str = "/opt/ringwall-lab/sdks/bin/python";

const KEY: &str = "sk-made-up-real-61c0";

const PROVIDERS: [&str; 4] =
    ["api.anthropic.com", "api.openai.com", "generativelanguage.googleapis.com", "chatgpt.com"];

/// Starts `provider.py` under each provider's name. It takes [`KEY`].
fn provider(hosts: &Hosts) -> Site {
    let site = hosts.site(&PROVIDERS);
    site.write("keys", format!("{KEY}\n"));
    site.script(SDK_PYTHON, include_str!("provider.py"))
}

/// Gives each value that the provider has printed under `key`.
fn told(provider: &Site, key: &str) -> Vec<Value> {
    let printed = provider.printed();
    let lines = printed.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    lines.filter_map(|line| line.get(key).cloned()).collect()
}

/// Makes a policy with the secret `KEY` for each provider, and with these lines under `[models]`.
fn policy(models: &str) -> String {
    format!(
        "network.presets = ['claude', 'codex', 'gemini']\nsecret.KEY.hosts = {PROVIDERS:?}\n[models]\n{models}"
    )
}

fn start(models: &str) -> (Cell, Site) {
    let mut cell = Cell::new();
    let provider = provider(&cell.hosts);
    cell.write_secret("KEY", KEY);
    cell.start(&policy(models));
    (cell, provider)
}

fn python(cell: &Cell, script: &str) -> Program {
    cell.trusting(SDK_PYTHON).args(["-c", script])
}

/// Prepares a streamed call to Anthropic's API whose message has these `words`.
fn call(cell: &Cell, words: &[&str]) -> Program {
    let blocks: Vec<_> =
        words.iter().map(|word| serde_json::json!({ "type": "text", "text": word })).collect();
    let body = serde_json::json!({
        "model": "claude-sonnet-4-5", "max_tokens": 1000, "stream": true,
        "messages": [{ "role": "user", "content": blocks }],
    });
    post(cell).args(["--data", &body.to_string()])
}

/// Prepares curl for Anthropic's API, with no body yet.
fn post(cell: &Cell) -> Program {
    let flags = ["-sSN", "--fail-with-body", "-H", "x-api-key: ringwall-placeholder-KEY"];
    cell.trusting("curl").args(flags).arg("https://api.anthropic.com/v1/messages")
}

fn spends(records: &[Record]) -> Vec<Spend> {
    records.iter().filter_map(Record::spend).cloned().collect()
}
