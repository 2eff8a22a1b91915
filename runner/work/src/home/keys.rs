//! This module takes the keys out of a harness's settings. It knows a key by its name or by its form.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex_lite::Regex;
use ringwall_policy::Policy;
use ringwall_protocol::page::placeholder;
use serde_json::Value;

use crate::store::replace_keys;

/// Every value of a table with one of these names goes to a program or a server as it is.
const PASSED_ON: [&str; 4] = ["env", "environment", "headers", "http_headers"];

/// The values of these settings are names of variables, whatever they are called.
const NAMES_OF_VARIABLES: [&str; 2] = ["env_key", "env_http_headers"];

/// The settings of each MCP server or provider are under its name, in a table with one of these names.
const LISTS_OF_SERVERS: [&str; 5] =
    ["mcpServers", "mcp_servers", "mcp", "provider", "model_providers"];

static KEYS_NAME: LazyLock<Regex> = LazyLock::new(|| {
    let words = "key|apikey|token|secret|password|passwd|pass|pwd|pat|auth|authorization|credentials?|cookie|dsn";
    pattern(&format!(
        "(?:^|[-_.])(?i:{words})$|[a-z](?:Key|Token|Secret|Password|Auth)$|PASSWORD|PASSPHRASE|SECRET|TOKEN$"
    ))
});

/// A harness fills these in from the sandbox's variables.
static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(?:\w+ )?(?:\$\w+|\$\{\w+(?::-)?\}|\{(?:env|file):[^}]+\})$"));

/// A run of letters and digits as long as this is no word, and no part of a path.
static RANDOM: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"[A-Za-z0-9]{24,}|[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
});

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

/// Removes keys, and notes the secrets that would replace them.
pub(super) struct KeyRemover<'a> {
    pub(super) policy: &'a Policy,
    /// Each secret that the policy lacks maps to its server's host, if the settings name one.
    pub(super) wanted: BTreeMap<String, Option<String>>,
}

/// This says where a value is.
#[derive(Clone, Copy, Default)]
struct Context<'a> {
    server: &'a str,
    host: Option<&'a str>,
    /// This is the name of the table that has the value.
    table: &'a str,
    /// This is the value's own name, or the flag that it follows.
    name: &'a str,
    is_passed_on: bool,
}

impl KeyRemover<'_> {
    pub(super) fn remove(&mut self, settings: &mut Value) {
        self.keeps(settings, Context { server: "API", ..Context::default() });
    }

    /// Puts placeholders in place of the keys in `value`. Returns false if all of it is a key for which
    /// the policy has no secret, since a placeholder would then displace the sandbox's own login.
    fn keeps(&mut self, value: &mut Value, at: Context) -> bool {
        match value {
            _ if NAMES_OF_VARIABLES.contains(&at.name) => {}
            Value::String(text) => return self.keeps_text(text, at),
            Value::Array(items) => {
                let mut flag = String::new();
                for item in items {
                    let next =
                        item.as_str().filter(|text| text.starts_with('-')).map(str::to_owned);
                    let name = if next.is_some() {
                        ""
                    } else if flag.is_empty() {
                        at.name
                    } else {
                        &flag
                    };
                    let is_passed_on = ["args", "command"].contains(&at.name);
                    self.keeps(item, Context { table: "", name, is_passed_on, ..at });
                    flag = next.unwrap_or_default();
                }
            }
            Value::Object(fields) => {
                let url = ["url", "httpUrl", "base_url", "baseURL"]
                    .iter()
                    .find_map(|name| fields.get(*name));
                let url = url.and_then(|url| url::Url::parse(url.as_str()?).ok());
                let host = url.as_ref().and_then(url::Url::host_str).or(at.host);
                fields.retain(|name, field| {
                    let server = if LISTS_OF_SERVERS.contains(&at.name) { name } else { at.server };
                    let is_passed_on = PASSED_ON.contains(&at.name)
                        || name == "command"
                        || name.to_lowercase().ends_with("url");
                    self.keeps(field, Context { server, host, table: at.name, name, is_passed_on })
                });
            }
            _ => {}
        }
        true
    }

    fn keeps_text(&mut self, text: &mut String, at: Context) -> bool {
        let is_variable = ["env", "environment"].contains(&at.table);
        let secret = if is_variable { at.name.to_owned() } else { format!("{}_TOKEN", at.server) };
        let secret =
            secret.to_uppercase().replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
        let declared = self.policy.secrets.get(&secret);
        let stand_in =
            placeholder(&secret, declared.and_then(|secret| secret.placeholder.as_deref()));

        let is_plain = ["", "0", "1", "true", "false"].contains(&text.as_str());
        let is_whole = KEYS_NAME.is_match(at.name) && !is_plain && !REFERENCE.is_match(text);
        let without = match text
            .split_once(' ')
            .filter(|(scheme, _)| ["Bearer", "Basic", "Token", "token"].contains(scheme))
        {
            Some((scheme, _)) if is_whole => format!("{scheme} {stand_in}"),
            None if is_whole => stand_in,
            _ => without_keys(text, &stand_in, at.is_passed_on),
        };
        if without == *text {
            return true;
        }
        *text = without;
        if declared.is_none() {
            self.wanted.insert(secret, at.host.map(str::to_owned));
        }
        declared.is_some() || !is_whole
    }
}

fn without_keys(text: &str, stand_in: &str, is_passed_on: bool) -> String {
    // The patterns would take one replacement for part of the next key.
    const MARK: &str = "$\u{1}";
    let is_key = |found: &str| found != "git" && found != MARK && !REFERENCE.is_match(found);
    let mut text = replace_keys(text, MARK, is_key);
    if is_passed_on {
        let replace = |found: &regex_lite::Captures| {
            let has_digit = found[0].contains(|letter: char| letter.is_ascii_digit());
            if has_digit { MARK.to_owned() } else { found[0].to_owned() }
        };
        text = RANDOM.replace_all(&text, replace).into_owned();
    }
    text.replace(MARK, stand_in)
}

/// Says whether a file's text seems to hold a key.
pub(super) fn seems_to_hold_key(text: &str) -> bool {
    without_keys(text, "", false) != text
}
