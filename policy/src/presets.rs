//! This module holds the presets, which are maintained sets of hosts for harnesses and forges.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use ringwall_rules::Rule;
use toml_edit::DocumentMut;

/// These presets are for forges. The others are for models.
pub(crate) const OF_FORGES: [&str; 2] = ["github", "gitlab"];

static PRESETS: LazyLock<BTreeMap<String, Vec<Rule>>> = LazyLock::new(|| {
    let document: DocumentMut = include_str!("../presets/hosts.toml").parse().expect("valid TOML");
    let mut presets = BTreeMap::<_, Vec<_>>::new();
    for (name, lists) in document.iter() {
        for (list, optional) in [("needed", false), ("optional", true)] {
            for host in lists[list].as_array().expect("a list") {
                let entry =
                    host.as_str().and_then(|host| host.parse().ok()).expect("an allow entry");
                let rule = Rule { preset: Some(name.to_owned()), optional, ..Rule::plain(entry) };
                presets.entry(name.to_owned()).or_default().push(rule);
            }
        }
    }
    presets
});

/// Returns the presets that the gates keep. Gates run the agent's code and no harness, so a model's
/// host would only be a way out.
pub(crate) fn of_gates() -> Vec<String> {
    OF_FORGES.map(String::from).into()
}

pub fn names() -> impl Iterator<Item = &'static str> {
    PRESETS.keys().map(String::as_str)
}

/// Returns the rules of the preset called `name`.
pub fn rules(name: &str) -> Option<&'static [Rule]> {
    PRESETS.get(name).map(Vec::as_slice)
}
