//! This module tells a person's agent about its sandbox, in each harness's file of instructions.

use anyhow::Result;
use minijinja::syntax::SyntaxConfig;
use minijinja::{Environment, context};
use ringwall_base::excerpt::listed;
use ringwall_base::ui;
use ringwall_policy::{Mode, Policy, Rule};
use ringwall_sandbox::secrets::AgentHome;

use super::places::PLACES;

/// Ringwall's part of a file is between these lines. The rest is the user's and the agent's.
const START: &str = "<!-- ringwall: start -->\n";
const END: &str = "<!-- ringwall: end -->\n";

/// More hosts than this would crowd the user's own instructions. The sandbox's page has them all.
const MAX_HOSTS: usize = 40;

/// No model could read more instructions than this.
const MAX_FILE_BYTES: u64 = 4 << 20;

/// This is where an agent works.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Workplace {
    Checkout,
    Clone,
    /// A committed Compose file made the clone. Its user may have no runner, and its hosts may change.
    Shared,
}

pub fn write(home: &AgentHome, policy: &Policy, place: Workplace) -> Result<()> {
    let services =
        policy.services.iter().map(|service| format!("{}:{}", service.name, service.port));
    let hosts =
        listed(policy.network.allow.iter().map(|rule| describe(rule)).chain(services), MAX_HOSTS);
    let asks = policy.network.mode == Mode::Ask;
    let mut templates = Environment::new();
    templates.set_syntax(SyntaxConfig::builder().trim_blocks(true).build()?);
    let values = context! { hosts, asks, place => place.to_string() };
    let briefing = templates.render_str(include_str!("briefing.md.jinja"), values)?;

    for path in PLACES.harness.iter().map(|harness| &harness.instructions) {
        let old = home.contents(path, MAX_FILE_BYTES).unwrap_or_default();
        let text = String::from_utf8_lossy(&old);
        let (before, rest) = text.split_once(START).unwrap_or((&text, ""));
        let after = rest.split_once(END).map_or("", |(_, after)| after);
        let gap = if before.is_empty() || before.ends_with("\n\n") { "" } else { "\n\n" };
        let new = format!("{before}{gap}{START}{}\n{END}{after}", briefing.trim_end());
        if new != text
            && let Err(error) = home.write(path, new.as_bytes())
        {
            ui::warn(format_args!("an agent may not learn of its sandbox: {error:#}"));
        }
    }
    Ok(())
}

fn describe(rule: &Rule) -> String {
    let Some(requests) = &rule.requests else { return rule.entry.to_string() };
    let mut rights: Vec<_> =
        requests.iter().filter_map(|request| Some(request.right()?.to_string())).collect();
    rights.dedup();
    let limit = if rights.is_empty() {
        "for some requests".into()
    } else {
        format!("to {}", rights.join(", "))
    };
    format!("{}, only {limit}", rule.entry)
}
