//! This module knows hosts at which anyone can receive data, and the narrow rule for each.

use std::sync::LazyLock;

use ringwall_rules::{Entry, Index, Pattern, Protocol, RequestRule};
use toml_edit::DocumentMut;

use crate::presets::{self, members};

/// Every message about such a host says this.
pub const WARNING: &str = "anyone can receive data there";

struct Receivers {
    forges: Vec<Pattern>,
    others: Vec<Pattern>,
}

static RECEIVERS: LazyLock<Receivers> = LazyLock::new(|| {
    let document: DocumentMut =
        include_str!("../presets/receivers.toml").parse().expect("valid TOML");
    let list = |name| members(document.as_item(), name);
    Receivers { forges: list("forges"), others: list("others") }
});

/// Returns the part of each of the `known` hosts that `pattern` lets through under `index`.
pub fn reached<'a>(
    known: impl IntoIterator<Item = &'a Pattern>,
    pattern: &'a Pattern,
    index: &Index,
) -> impl Iterator<Item = &'a Pattern> {
    let shared = known.into_iter().filter_map(move |host| match host.covers(pattern) {
        true => Some(pattern),
        false => pattern.covers(host).then_some(host),
    });
    shared.filter(|shared| index.covering(shared).denial().is_none())
}

/// Says whether allowing `pattern` under `index` lets the agent write to a stranger. Reading a
/// stranger's page tells the stranger next to nothing, but a write to any path does.
pub fn is_open(pattern: &Pattern, index: &Index) -> bool {
    let takes_writes = |host| {
        let requests = index.covering(host).requests();
        requests.is_none_or(|(_, rules)| rules.rules().iter().any(RequestRule::writes_anywhere))
    };
    reached(RECEIVERS.forges.iter().chain(&RECEIVERS.others), pattern, index).any(takes_writes)
}

/// Says whether `pattern` covers a host where anyone can receive data.
pub fn is_known(pattern: &Pattern) -> bool {
    let mut known = RECEIVERS.forges.iter().chain(&RECEIVERS.others);
    known.any(|host| host.covers(pattern) || pattern.covers(host))
}

/// Returns a sentence that offers the narrow rule in place of `entry`, if anyone can receive data
/// there.
pub fn advice(entry: &Entry) -> Option<String> {
    let has_it = |preset: &&str| {
        let rules = presets::rules(preset).unwrap_or_default();
        rules.iter().any(|rule| rule.entry == *entry)
            && presets::account_hosts().contains_key(entry.pattern.name())
    };
    if let Some(preset) = presets::names().find(|name| presets::login_hosts(name).contains(entry)) {
        return Some(format!(
            "{WARNING}; it is for logging in, which `ringwall login {preset}` does apart from any agent"
        ));
    } else if let Some(preset) = presets::names().find(has_it) {
        return Some(format!(
            "{WARNING}, under their own account; narrower is the preset \"{preset}\", with your own key or login"
        ));
    }
    let keys = match entry.protocol {
        _ if !is_known(&entry.pattern) => return None,
        Protocol::Tcp => {
            return Some(format!("{WARNING}, and raw TCP cannot be narrowed; use HTTPS"));
        }
        _ if RECEIVERS.forges.contains(&entry.pattern) => "repositories = [\"OWNER/NAME\"]",
        _ => "requests = [\"GET /YOUR/PATH/**\"]",
    };
    Some(format!("{WARNING}; narrower is a [[network.rule]] with host = \"{entry}\" and {keys}"))
}
