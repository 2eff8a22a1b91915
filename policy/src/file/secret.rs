//! `[secret.NAME]`.

use std::collections::BTreeMap;

use super::reader::{Table, Value};
use crate::{Error, Network, Pattern, Secret, Source};

pub(super) const KEYS: &[&str] = &["hosts", "file", "command", "header"];

/// Headers that route or frame a request. A value put there would not stay a credential.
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

pub(super) fn read(root: &Table, network: &Network) -> Result<BTreeMap<String, Secret>, Error> {
    let login = network.upstream.as_ref().and_then(|upstream| upstream.login.as_ref());
    let mut secrets = BTreeMap::new();
    if let Some(name) = login {
        secrets.insert(
            name.clone(),
            Secret { hosts: Vec::new(), source: Source::Environment, header: None },
        );
    }
    for value in root.read("secret", Value::pairs)?.into_iter().flatten() {
        let name = variable_name(value, value.key)?;
        let secret = read_secret(&value.table("secret.NAME")?)?;
        match (login == Some(&name), secret.hosts.is_empty()) {
            (false, true) => {
                return Err(value.error(
                    format!("the secret {name} has no hosts"),
                    "add hosts = [\"api.example.com\"]",
                ));
            }
            (true, false) => {
                return Err(value.error(
                    format!("{name} is the upstream proxy's login, and goes nowhere else"),
                    "remove its `hosts`",
                ));
            }
            _ => secrets.insert(name, secret),
        };
    }
    Ok(secrets)
}

/// Checks the name of a variable, which for a secret is also the name of a file.
pub(super) fn variable_name(at: Value, name: &str) -> Result<String, Error> {
    let is_valid = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if !is_valid {
        // It may be a value that was pasted in place of a name, so it is not repeated.
        return Err(at.error(
            "this is not a variable's name",
            "use letters, digits and underscores, as in API_KEY",
        ));
    }
    if name.starts_with("RINGWALL_") {
        return Err(at.error(
            format!("{name} starts with RINGWALL_, like Ringwall's own variables"),
            "choose another name",
        ));
    }
    Ok(name.to_owned())
}

fn read_secret(table: &Table) -> Result<Secret, Error> {
    let source = match (table.get("file"), table.get("command")) {
        (None, None) => Source::Environment,
        (Some(file), None) => Source::File(file.word()?),
        (None, Some(command)) => Source::Command(read_command(command)?),
        (Some(_), Some(command)) => {
            return Err(command.error("a secret has one source", "keep `file` or `command`"));
        }
    };
    let hosts = table.each("hosts", |value| {
        if value.text()?.trim().to_ascii_lowercase().starts_with("http://") {
            return Err(value.error(
                "a secret travels only over verified TLS",
                "name the host without http://",
            ));
        }
        value.parse::<Pattern>()?.refuse_public_suffix().map_err(|invalid| value.locate(invalid))
    })?;
    Ok(Secret { hosts, source, header: table.read("header", read_header)? })
}

pub(super) fn read_command(value: Value) -> Result<Vec<String>, Error> {
    if value.plain().is_some_and(toml_edit::Value::is_str) {
        return Ok(vec!["sh".to_owned(), "-c".to_owned(), value.word()?]);
    }
    let words = value
        .list()?
        .into_iter()
        .map(|word| word.text().map(str::to_owned))
        .collect::<Result<Vec<_>, _>>()?;
    if words.is_empty() {
        return Err(
            value.expected("a program and its arguments", "[\"pass\", \"show\", \"api-key\"]")
        );
    }
    Ok(words)
}

fn read_header(value: Value) -> Result<String, Error> {
    let name = value.word()?.to_ascii_lowercase();
    let is_token = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if !is_token || NOT_FOR_SECRETS.contains(&name.as_str()) {
        return Err(
            value.expected("the name of a header that carries a credential", "\"X-Service-Token\"")
        );
    }
    Ok(name)
}
