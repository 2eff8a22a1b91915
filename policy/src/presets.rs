//! This module holds the presets, which are maintained sets of hosts for harnesses and forges.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::LazyLock;

use ringwall_rules::{Entry, HostName, RequestRule, Rule};
use toml_edit::{DocumentMut, Item};

use crate::tables::models::Api;

/// These presets are for forges. The others are for models.
pub const OF_FORGES: [&str; 2] = ["github", "gitlab"];

struct Preset {
    rules: Vec<Rule>,
    login: Vec<Entry>,
}

/// This is a host of a preset at which anyone can have an account. `hosts.toml` explains the fields.
pub struct AccountHost {
    pub api: Option<Api>,
    pub requests: Vec<RequestRule>,
    pub(crate) is_site: bool,
}

static DOCUMENT: LazyLock<DocumentMut> =
    LazyLock::new(|| include_str!("../presets/hosts.toml").parse().expect("valid TOML"));

static PRESETS: LazyLock<BTreeMap<&str, Preset>> = LazyLock::new(|| {
    let read = |(name, table): (&'static str, &Item)| {
        let rules = |list, optional| {
            let rule =
                move |entry| Rule { preset: Some(name.into()), optional, ..Rule::plain(entry) };
            members(table, list).into_iter().map(rule)
        };
        let rules = rules("needed", false).chain(rules("optional", true)).collect();
        (name, Preset { rules, login: members(table, "login") })
    };
    DOCUMENT["presets"].as_table().expect("a table").iter().map(read).collect()
});

static ACCOUNT_HOSTS: LazyLock<BTreeMap<HostName, AccountHost>> = LazyLock::new(|| {
    let read = |(name, table): (&str, &Item)| {
        let api = table.get("api").and_then(Item::as_str);
        let host = AccountHost {
            api: Api::ALL.iter().find(|(word, _)| Some(*word) == api).map(|&(_, api)| api),
            requests: members(table, "requests"),
            is_site: table.get("is_site").is_some(),
        };
        (name.parse().expect("a host name"), host)
    };
    DOCUMENT["accounts"].as_table().expect("a table").iter().map(read).collect()
});

/// Parses a list in one of this crate's own files.
pub(crate) fn members<T: FromStr>(table: &Item, list: &str) -> Vec<T> {
    let members = table.get(list).and_then(Item::as_array).into_iter().flatten();
    members.map(|text| text.as_str().and_then(|text| text.parse().ok()).expect("valid")).collect()
}

/// Returns the presets that the gates keep. Gates run the agent's code and no harness, so a model's
/// host would only be a way out.
pub(crate) fn of_gates() -> Vec<String> {
    OF_FORGES.map(String::from).into()
}

pub fn names() -> impl Iterator<Item = &'static str> {
    PRESETS.keys().copied()
}

/// Returns the rules of the preset called `name`.
pub fn rules(name: &str) -> Option<&'static [Rule]> {
    PRESETS.get(name).map(|preset| &preset.rules[..])
}

/// Returns the hosts that only `ringwall login` reaches for the preset called `name`.
pub fn login_hosts(name: &str) -> &'static [Entry] {
    PRESETS.get(name).map_or(&[], |preset| &preset.login)
}

pub fn account_hosts() -> &'static BTreeMap<HostName, AccountHost> {
    &ACCOUNT_HOSTS
}
