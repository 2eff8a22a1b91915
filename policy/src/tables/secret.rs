//! This module defines `[secret.NAME]`.

use ringwall_rules::Pattern;

use crate::error::Error;
use crate::keys::forms::{COMMAND, LINE, variable_name};
use crate::keys::shapes::{defined, text};
use crate::keys::{Declared, Keys, List, Plain, Referring, table};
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
    key header: Option<String> {
        about: "A header that carries it, besides the usual ones.",
        form: Plain(text, read_header),
        examples: ["X-Service-Token"],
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
