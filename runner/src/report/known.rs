//! This module loads `risks.toml`, which has the wording of each risk and the hosts that are known
//! to be risky.

use std::sync::LazyLock;

use ringwall_policy::Pattern;
use toml_edit::{DocumentMut, Item};

use super::RiskSeverity;

pub(super) struct RiskKind {
    pub(super) id: String,
    pub(super) severity: RiskSeverity,
    pub(super) title: String,
    pub(super) why: String,
    pub(super) fix: String,
    pub(super) hosts: Vec<Pattern>,
}

/// The kinds are in the order in which a report shows risks of one severity.
pub(super) static KINDS: LazyLock<Vec<RiskKind>> = LazyLock::new(|| {
    let document: DocumentMut = include_str!("risks.toml").parse().expect("valid TOML");
    let read = |(id, table): (&str, &Item)| {
        let text = |key| table[key].as_str().expect("text").trim().replace('\n', " ");
        let hosts = table.get("hosts").and_then(Item::as_array).into_iter().flatten();
        RiskKind {
            id: id.to_owned(),
            severity: clap::ValueEnum::from_str(&text("severity"), false).expect("a severity"),
            title: text("title"),
            why: text("why"),
            fix: text("fix"),
            hosts: hosts
                .map(|host| host.as_str().and_then(|host| host.parse().ok()).expect("a pattern"))
                .collect(),
        }
    };
    document.iter().map(read).collect()
});
