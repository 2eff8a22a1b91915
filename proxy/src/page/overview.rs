//! Writes the text that an agent reads to learn why something did not work.

use std::fmt::Write;

use ringwall_policy::{Mode, Policy};
use ringwall_protocol::page;

pub(super) fn overview(policy: &Policy, recent_refusals: Vec<String>) -> String {
    let network = &policy.network;
    let allowed = network.allow.iter().map(|rule| match &rule.requests {
        Some(requests) => format!(
            "{}, only: {}",
            rule.entry,
            requests.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
        ),
        None => rule.entry.to_string(),
    });
    let services =
        policy.services.iter().map(|service| format!("{}:{}", service.name, service.port));
    let mut page = include_str!("overview.txt").replace("{proxy}", page::PROXY_URL);
    if network.mode == Mode::Ask {
        page.push_str("A connection to a host that is not listed waits for a person's answer.\n");
    }
    for (title, lines) in [
        ("Latest refusals", recent_refusals),
        ("Allowed", allowed.chain(services).collect()),
        ("Denied", network.deny.iter().map(ToString::to_string).collect()),
    ] {
        let lines = if lines.is_empty() { "nothing".to_owned() } else { lines.join("\n  ") };
        let _ = write!(page, "\n{title}:\n  {lines}\n");
    }
    page
}
