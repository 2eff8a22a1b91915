//! This module holds the forms that keys of several tables share.

use std::time::Duration;

use bytesize::ByteSize;
use ringwall_rules::{Entry, HostName, Pattern, RequestRule};
use serde_json::json;

use super::declared::Declared;
use super::form::{Count, Form, Plain, Referring};
use super::shapes::{defined, text};
use crate::error::Error;
use crate::paths::PathPattern;
use crate::reader::Value;

/// A name becomes part of file names, variables and container labels.
const MAX_NAME_BYTES: usize = 64;

pub(crate) const FLAG: Plain<bool> = Plain(|| json!({ "type": "boolean" }), |value| value.flag());
/// This form takes any text, exactly as it is written.
pub(crate) const TEXT: Plain<String> = Plain(text, |value| value.text().map(str::to_owned));
/// This form takes one line of text that is not blank.
pub(crate) const LINE: Plain<String> = Plain(text, |value| value.line());
pub(crate) const ARGUMENT: Plain<String> = Plain(text, read_argument);
pub(crate) const COMMAND: Plain<Vec<String>> = Plain(|| defined("command"), read_command);
pub(crate) const VARIABLE: Plain<String> =
    Plain(|| defined("variable"), |value| variable_name(value, value.text()?));
pub(crate) const PORT: Referring<u16> = Referring(|| defined("port"), read_port);
pub(crate) const SIZE: Plain<u64> = Plain(|| defined("size"), read_size);
pub(crate) const DURATION: Plain<Duration> = Plain(|| defined("time"), read_duration);
pub(crate) const DOLLARS: Plain<f64> = Plain(|| defined("dollars"), read_dollars);
pub(crate) const ENTRY: Plain<Entry> = Plain(|| defined("entry"), |value| value.parse());
pub(crate) const HOSTS: Plain<Pattern> = Plain(|| defined("hosts"), |value| value.parse());
pub(crate) const REQUEST: Plain<RequestRule> = Plain(|| defined("request"), |value| value.parse());
pub(crate) const PATHS: Plain<PathPattern> = Plain(text, |value| value.parse());
pub(crate) const SERVICE_NAME: Referring<HostName> = Referring(text, read_service_name);

/// Checks the name of a role, a harness or a skill. An error points at `at`.
pub(crate) fn plain_name(at: Value, name: &str) -> Result<String, Error> {
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.len() <= MAX_NAME_BYTES
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_'));
    if !is_plain {
        return Err(at.error(
            format!("{name:?} is not a name"),
            "use up to 64 lower-case letters, digits and hyphens, as in security-reviewer",
        ));
    }
    Ok(name.to_owned())
}

/// Checks the name of a variable, which for a secret is also the name of a file.
pub(crate) fn variable_name(at: Value, name: &str) -> Result<String, Error> {
    let is_valid = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if !is_valid {
        // The text may be a secret that was pasted in place of a name, so it is not repeated.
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

/// Reads a shell command, or a program and its arguments.
pub(crate) fn read_command(value: Value) -> Result<Vec<String>, Error> {
    if value.plain().is_some_and(toml_edit::Value::is_str) {
        return Ok(vec!["sh".to_owned(), "-c".to_owned(), value.line()?]);
    }
    let arguments = value
        .list()?
        .into_iter()
        .map(|argument| argument.text().map(str::to_owned))
        .collect::<Result<Vec<_>, _>>()?;
    if arguments.is_empty() {
        return Err(
            value.expected("a program and its arguments", "[\"pass\", \"show\", \"api-key\"]")
        );
    }
    Ok(arguments)
}

/// Reads a shell script, which may have many lines and may have been saved with CRLF.
pub(crate) fn read_script(value: Value, what: &str, example: &str) -> Result<String, Error> {
    match value.text()?.trim() {
        script if script.is_empty() || script.contains('\0') => Err(value.expected(what, example)),
        script => Ok(script.replace("\r\n", "\n")),
    }
}

/// Reads a number of bytes. A unit of one letter is binary, as Docker reads it: `8g` is `8 GiB`.
pub(crate) fn read_size(value: Value) -> Result<u64, Error> {
    let size = value.unsigned().or_else(|| {
        let text = value.plain()?.as_str()?;
        let mut text = text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
        if text.ends_with(['k', 'm', 'g', 't']) {
            text.push_str("ib");
        }
        text.parse::<ByteSize>().ok().map(|size| size.as_u64())
    });
    size.filter(|&size| i64::try_from(size).is_ok())
        .ok_or_else(|| value.expected("a size with its unit", "\"8 GiB\""))
}

pub(crate) fn read_duration(value: Value) -> Result<Duration, Error> {
    let parsed = value.text().ok().and_then(|text| humantime::parse_duration(text.trim()).ok());
    parsed
        .filter(|time| !time.is_zero())
        .ok_or_else(|| value.expected("a time with its unit", "\"2m\""))
}

fn read_port(value: Value, declared: &Declared) -> Result<u16, Error> {
    Count { least: 1, most: u16::MAX, example: 8080 }.read(value, declared)
}

/// Reads an amount of 0 or more, which may be written as text with a dollar sign.
pub(crate) fn amount_of_dollars(value: Value) -> Option<f64> {
    let amount = value.plain().and_then(|plain| match plain {
        toml_edit::Value::Integer(amount) => Some(*amount.value() as f64),
        toml_edit::Value::String(text) => text.value().trim().trim_start_matches('$').parse().ok(),
        other => other.as_float(),
    });
    amount.filter(|amount| amount.is_finite() && *amount >= 0.0)
}

fn read_dollars(value: Value) -> Result<f64, Error> {
    amount_of_dollars(value)
        .filter(|amount| *amount > 0.0)
        .ok_or_else(|| value.expected("an amount of US dollars above 0", "2.50"))
}

/// Reads text that becomes one argument of a harness, where a leading dash would make it a flag.
fn read_argument(value: Value) -> Result<String, Error> {
    match value.line()? {
        argument if argument.starts_with('-') => {
            Err(value.expected("a name, not a flag", "\"name\""))
        }
        argument => Ok(argument),
    }
}

fn read_service_name(value: Value, declared: &Declared) -> Result<HostName, Error> {
    let name = value.line()?.parse::<HostName>().ok();
    name.filter(|name| declared.services.contains(name)).ok_or_else(|| {
        value.error("no [[service]] has this name", "use the `name` of one, or remove it")
    })
}
