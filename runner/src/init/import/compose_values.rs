//! This module reads the values of a Compose file that is being imported.

use ringwall_base::yaml::Yaml;

/// Reads variables in either form that Compose takes: a map, or a list of `NAME=value`.
pub(super) fn variables(setting: &Yaml) -> Vec<(String, String)> {
    let mapped = setting.entries().iter();
    let mapped = mapped.filter_map(|(name, text)| Some((name.to_string(), scalar(text)?)));
    let listed = setting.list().into_iter().flatten().filter_map(scalar).map(|entry| {
        let (name, text) = entry.split_once('=').unwrap_or((&entry, ""));
        (name.to_owned(), text.to_owned())
    });
    mapped.chain(listed).collect()
}

pub(super) fn scalar(node: &Yaml) -> Option<String> {
    node.text().or((*node == Yaml::Null).then_some("")).map(str::to_owned)
}

/// Returns the default in `${NAME:-default}`. The variable itself is not read, because a policy is
/// shared between users.
pub(super) fn with_default(text: &str) -> &str {
    let mut text = text.trim();
    while let Some(inner) = text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}'))
        && let Some((name, default)) = inner.split_once('-')
        && name
            .trim_end_matches(':')
            .chars()
            .all(|letter| letter.is_alphanumeric() || letter == '_')
    {
        text = default.trim();
    }
    text
}
