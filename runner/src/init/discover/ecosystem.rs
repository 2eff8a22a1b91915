//! This module loads the table of package managers in `ecosystems.toml`, and finds URLs with its
//! patterns.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex_lite::Regex;
use ringwall_policy::{Entry, RequestRule};
use serde::Deserialize;
use url::{Host, Url};

use crate::init::files::pattern;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Ecosystem {
    pub(super) reads: Vec<String>,
    pub(super) markers: Vec<String>,
    pub(super) files: Vec<(String, String)>,
    pub(super) settings: Vec<(String, String)>,
    pub(super) variables: Vec<String>,
    pub(super) chosen: Vec<(String, String)>,
    pub(super) default: Option<(Vec<String>, String)>,
    pub(super) together: Vec<String>,
    ignore: Option<String>,
}

pub(super) fn all() -> BTreeMap<String, Ecosystem> {
    toml_edit::de::from_str(include_str!("ecosystems.toml")).expect("a valid table")
}

impl Ecosystem {
    /// Returns the URLs in the parts of `text` that the pattern `wanted` captures.
    pub(super) fn urls(&self, text: &str, wanted: &str) -> Vec<String> {
        static URL: LazyLock<Regex> =
            LazyLock::new(|| pattern(r#"(?i)(?:^|[^+\w])(https?://[^\s"'<>,|)\]]+)"#));
        let is_comment =
            |line: &&str| ["#", ";", "//"].iter().any(|mark| line.trim().starts_with(mark));
        let lines = text.lines().filter(|line| !is_comment(line));
        // JSON may escape a slash, and Java's properties a colon.
        let mut text = lines.collect::<Vec<_>>().join("\n").replace("\\/", "/").replace("\\:", ":");
        if let Some(ignore) = &self.ignore {
            text = pattern(ignore).replace_all(&text, "").into_owned();
        }
        let wanted = pattern(wanted);
        let parts = wanted.captures_iter(&text).filter_map(|found| found.get(1));
        let urls = parts.flat_map(|part| URL.captures_iter(part.as_str()));
        urls.map(|url| url[1].to_owned()).collect()
    }

    /// Gives the requests, besides GET and HEAD, that reading from `url` takes. Git fetches with a POST.
    pub(super) fn reads_at(&self, url: &str) -> Vec<String> {
        let url = Url::parse(url).ok();
        let repository = url.as_ref().map(Url::path).filter(|path| path.ends_with(".git"));
        let fetch = repository.map(|path| format!("POST {path}/git-upload-pack"));
        fetch
            .filter(|rule| rule.parse::<RequestRule>().is_ok())
            .map_or(self.reads.clone(), |rule| vec![rule])
    }
}

/// Turns a URL into an allow entry. Only the scheme, the host and the port are kept, so no login or
/// token in the URL is ever copied.
pub(super) fn entry(url: &str) -> Option<Entry> {
    // A password that contains one of `/?#` ends the URL's authority early, so part of the login
    // would be taken for the host.
    let (scheme, rest) = url.split_once("://")?;
    let url = Url::parse(url).ok()?;
    let has_login = !url.username().is_empty() || url.password().is_some();
    let path_start = rest.find(['/', '?', '#']).unwrap_or(rest.len());
    let (authority, tail) = rest.split_at(path_start);
    if !has_login && tail.contains('@') && !authority.split(':').next()?.contains('.') {
        return None;
    }
    let Host::Domain(host) = url.host()? else { return None };
    format!("{}://{host}:{}", scheme.to_lowercase(), url.port_or_known_default()?).parse().ok()
}
