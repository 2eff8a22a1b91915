//! This module defines `[secret.NAME]`.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use ringwall_rules::{Pattern, RequestRule};

use super::secret_places::{
    FIELD_PLACE, PATH_PLACE, PathPlace, SPECIFIC_REQUEST, TEMPLATE, Template,
};
use crate::error::Error;
use crate::keys::forms::{COMMAND, DURATION, LINE, variable_name};
use crate::keys::shapes::{defined, text};
use crate::keys::{Declared, Keys, List, Named, Plain, Referring, table};
use crate::reader::Value;

table! {
    /// A secret is a credential that the proxy puts into requests. Only the upstream proxy's login
    /// has no hosts.
    #[derive(Clone, Debug, Default, PartialEq, Eq)]
    pub struct Secret;
    SecretKeys for "secret.NAME",
        about: "One secret. Its value is the runner's variable of this name, unless `file` or `command` is given.";

    field source: Source = read_source;
    key hosts: Vec<Pattern> {
        about: "The only hosts that get it. They are inspected.",
        form: List(Plain(|| defined("hosts"), read_hosts)),
        examples: [["api.example.com"]],
    }
    part file: Option<String> {
        about: "A file outside the project that holds the value.",
        form: LINE,
        examples: ["~/.config/example/key"],
    }
    part command: Option<Vec<String>> {
        about: "A command, run on the host, that prints the value.",
        form: COMMAND,
        examples: [["pass", "show", "api-key"]],
    }
    key refresh: Option<Duration> {
        about: "How often `command` runs again while a sandbox lives.",
        form: DURATION,
        examples: ["45m"],
    }
    key placeholder: Option<String> {
        about: "What the agent holds in its place, for a client that checks a key's shape.",
        form: Plain(text, read_placeholder),
        examples: ["sk-example-0000000000000000"],
    }
    key header: Option<String> {
        about: "A header that carries it, besides the usual ones.",
        form: Plain(text, read_header),
        examples: ["X-Service-Token"],
    }
    key template: Option<Template> {
        about: "The whole text of a credential header, with {} where the secret goes.",
        form: TEMPLATE,
        examples: ["Token token={}"],
    }
    key user: Option<String> {
        about: "The user name that goes with it in a Basic login. Git offers this name.",
        form: Plain(text, read_user),
        examples: ["gitlab+deploy-token-42"],
    }
    key query: BTreeMap<String, Vec<RequestRule>> {
        about: "Query parameters that carry it, each with the only requests in which it does.",
        form: Named(text, FIELD_PLACE),
        examples: [{ "key": ["GET /maps/api/**"] }],
    }
    key form: BTreeMap<String, Vec<RequestRule>> {
        about: "Form fields that carry it, each with the only requests in which it does.",
        form: Named(text, FIELD_PLACE),
        examples: [{ "client_secret": ["POST /oauth/token"] }],
    }
    key path: Vec<PathPlace> {
        about: "Requests whose path carries it, with {} where it goes.",
        form: List(PATH_PLACE),
        examples: [["POST /bot{}/sendMessage"]],
    }
    key plain_query: Vec<String> {
        about: "Query parameters that are no credential at these hosts, whatever their names suggest.",
        form: List(LINE),
        examples: [["token"]],
    }
    key token_requests: Vec<RequestRule> {
        about: "Where these hosts issue OAuth or registry tokens, besides the usual paths.",
        form: List(SPECIFIC_REQUEST),
        examples: [["POST /identity/v1/oauth2/token"]],
    }
    key aws_services: Vec<String> {
        about: "Makes it a set of AWS keys, with which the proxy signs requests to these services.",
        form: List(Plain(text, read_aws_name)),
        examples: [["bedrock"]],
    }
    key aws_regions: Vec<String> {
        about: "The only regions for which the proxy signs.",
        form: List(Plain(text, read_aws_name)),
        examples: [["us-east-1"]],
    }
}

impl Secret {
    /// Says whether this secret is a set of AWS keys, which sign requests and are never sent.
    pub fn is_aws(&self) -> bool {
        !self.aws_services.is_empty()
    }
}

/// A source says where the runner finds a secret's value.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Source {
    /// The value is in the runner's variable of the secret's name.
    #[default]
    Environment,
    File(String),
    /// This program is run on the host. A string in the policy becomes `sh -c STRING`.
    Command(Vec<String>),
}

/// A shorter placeholder could be met by chance.
const MIN_PLACEHOLDER_BYTES: usize = 8;

/// These headers route or frame a request. A value put there would not stay a credential.
const NOT_FOR_SECRETS: [&str; 8] = [
    "host",
    "connection",
    "content-length",
    "content-type",
    "transfer-encoding",
    "upgrade",
    "te",
    "trailer",
];

pub(super) const NAMED_SECRET: Referring<(String, Secret)> =
    Referring(SecretKeys::shape, read_named);

fn read_named(value: Value, declared: &Declared) -> Result<(String, Secret), Error> {
    let name = variable_name(value, value.key)?;
    let secret = Secret::read(value, declared)?;
    check_keys_agree(SecretKeys::open(value, declared)?, &secret)?;
    let is_login = declared.upstream_login.as_ref() == Some(&name);
    match (is_login, secret.hosts.is_empty()) {
        (false, true) => Err(value
            .error(format!("the secret {name} has no hosts"), "add hosts = [\"api.example.com\"]")),
        (true, false) => Err(value.error(
            format!("{name} is the upstream proxy's login, and goes nowhere else"),
            "remove its `hosts`",
        )),
        _ => Ok((name, secret)),
    }
}

fn check_keys_agree(keys: SecretKeys, secret: &Secret) -> Result<(), Error> {
    if let (Some(refresh), None) = (keys.refresh().written(), keys.command().written()) {
        return Err(refresh.error("`refresh` has no command to run", "add `command`, or remove it"));
    }
    if secret.aws_services.is_empty() != secret.aws_regions.is_empty() {
        return Err(keys.table.error(
            "AWS keys sign only for listed services and regions",
            "write both, as in aws_services = [\"bedrock\"] and aws_regions = [\"us-east-1\"]",
        ));
    }
    let mut places = ["header", "template", "user", "query", "form", "path"].into_iter();
    match places.find_map(|key| keys.table.get(key)).filter(|_| secret.is_aws()) {
        Some(place) => Err(place.error("AWS keys only sign, and are never sent", "remove it")),
        None => Ok(()),
    }
}

/// Refuses two secrets with one placeholder, since the proxy could not tell which one is meant.
pub(crate) fn check_placeholders(table: Value) -> Result<(), Error> {
    let mut seen = HashSet::new();
    for secret in table.pairs()? {
        for value in secret.pairs()?.into_iter().filter(|value| value.key == "placeholder") {
            if !seen.insert(value.line()?) {
                return Err(value.error("another secret has this placeholder", "change one"));
            }
        }
    }
    Ok(())
}

fn read_source(keys: SecretKeys) -> Result<Source, Error> {
    if let (Some(_), Some(command)) = (keys.file().written(), keys.command().written()) {
        return Err(command.error("a secret has one source", "keep `file` or `command`"));
    }
    let file = keys.file().read()?.map(Source::File);
    let command = keys.command().read()?.map(Source::Command);
    Ok(file.or(command).unwrap_or_default())
}

fn read_hosts(value: Value) -> Result<Pattern, Error> {
    if value.text()?.trim().to_ascii_lowercase().starts_with("http://") {
        return Err(
            value.error("a secret travels only over verified TLS", "name the host without http://")
        );
    }
    value.parse::<Pattern>()?.refuse_public_suffix().map_err(|invalid| value.locate(invalid))
}

/// Reads the name of a header, in lower case.
fn read_header(value: Value) -> Result<String, Error> {
    let name = value.line()?.to_ascii_lowercase();
    let is_token = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if !is_token || NOT_FOR_SECRETS.contains(&name.as_str()) {
        return Err(
            value.expected("the name of a header that carries a credential", "\"X-Service-Token\"")
        );
    }
    Ok(name)
}

/// Reads a placeholder. It has only characters that no header, URL, JSON or shell treats specially.
fn read_placeholder(value: Value) -> Result<String, Error> {
    let placeholder = value.line()?;
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:+/=~".contains(&byte);
    if placeholder.len() < MIN_PLACEHOLDER_BYTES || !placeholder.bytes().all(is_plain) {
        return Err(value.error(
            "a placeholder has 8 or more letters, digits and any of -_.:+/=~",
            "make one up in the shape of the real key, as in \"sk-example-0000000000000000\"",
        ));
    }
    if placeholder.starts_with("ringwall-placeholder-") {
        return Err(value.error("only Ringwall's own placeholders start so", "remove it"));
    }
    Ok(placeholder)
}

fn read_user(value: Value) -> Result<String, Error> {
    match value.line()? {
        // What follows a colon may be a password, so the text is not repeated.
        user if user.contains(':') => {
            Err(value.error("a Basic user name has no colon", "write the name alone"))
        }
        user => Ok(user),
    }
}

fn read_aws_name(value: Value) -> Result<String, Error> {
    let name = value.line()?;
    match name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte)) {
        true => Ok(name),
        false => Err(value.expected("one name, as it is in a signature", "\"bedrock\"")),
    }
}
