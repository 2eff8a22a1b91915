//! This module defines `[sandbox]`. The module `setup` reads its `setup` keys.

use std::collections::BTreeMap;

use ringwall_rules::Entry;
use serde_json::{Value as Json, json};

use super::harness::HarnessKind;
use crate::error::Error;
use crate::keys::forms::{
    ENTRY, FLAG, LINE, PATHS, PORT, VARIABLE, read_command, read_script, read_size, variable_name,
};
use crate::keys::shapes::{defined, list_of, one_of, table_of, text};
use crate::keys::{
    Choice, Count, Declared, List, Named, Plain, Referring, read_empty_table, table,
};
use crate::paths::PathPattern;
use crate::reader::Value;

/// Below this a shell hardly starts, so a smaller figure has most likely lost its unit.
const MIN_MEMORY: u64 = 16 << 20;

/// This is the kernel's own limit on process ids.
const MAX_PIDS: u64 = 1 << 22;

const MIN_CPUS: f64 = 0.01;
const MAX_CPUS: u32 = 4096;

pub(super) const IMAGE: Plain<String> = Plain(text, read_image);
pub(super) const CPUS: Plain<f64> = Plain(cpus_shape, read_cpus);

table! {
    /// These settings describe the agent's container. The default limits leave room for a
    /// compiler, a test suite and a browser at once.
    #[derive(Clone, Debug, PartialEq)]
    pub struct Sandbox;
    SandboxKeys for "sandbox";

    check check_outline;
    key image: Option<String> {
        about: "The image to run, in place of Ringwall's agent image.",
        form: IMAGE,
        examples: ["node:22"],
    }
    key dockerfile: Option<String> {
        about: "A Dockerfile to build the image from. Its steps run outside the wall.",
        form: LINE,
        examples: ["Dockerfile.agent"],
    }
    key browser: bool {
        about: "Add Chromium to Ringwall's agent image.",
        form: FLAG,
        default: false,
    }
    key packages: Vec<String> {
        about: "Debian packages to add to the image. Of \"a | b\", the first that exists is added.",
        form: List(Plain(text, read_package)),
        examples: [["postgresql-client", "cargo-web | cargo"]],
    }
    key harnesses: Option<BTreeMap<String, Option<String>>> {
        about: "The harnesses to install, or each with its version. By default, those of the presets.",
        form: Plain(harnesses_shape, read_harnesses),
        examples: [["claude"]],
    }
    key memory: u64 {
        about: "The memory limit.",
        form: Plain(|| defined("size"), read_memory),
        default: "8 GiB",
    }
    key cpus: f64 {
        about: "The CPU limit. It is lowered to what the engine has.",
        form: CPUS,
        default: 4,
    }
    key pids: u64 {
        about: "The most processes and threads.",
        form: Count { least: 16, most: MAX_PIDS, example: 4096 },
        default: 4096,
    }
    part setup: Option<Vec<String>> {
        about: "Readies a workspace before the agent starts, in a sandbox of its own.",
        form: Plain(|| defined("command"), read_setup_command),
        examples: ["npm ci"],
    }
    part setup_inputs: Option<Vec<PathPattern>> {
        about: "The files that setup depends on. Its result is reused until one of them changes.",
        form: List(PATHS),
        examples: [["package.json", "package-lock.json"]],
    }
    part setup_allow: Vec<Entry> {
        about: "What setup may connect to, and the agent may not.",
        form: List(ENTRY),
        examples: [["mirror.example.com"]],
    }
    part setup_secrets: Vec<String> {
        about: "Secrets that setup has, and the agent has not.",
        form: List(VARIABLE),
        examples: [["API_KEY"]],
    }
    key env: BTreeMap<String, String> {
        about: "Variables for the agent, which can read them.",
        form: Named(|| defined("variable"), Referring(variable_shape, read_variable)),
        examples: [{"NODE_ENV": "test"}],
    }
    key publish: Vec<u16> {
        about: "Ports of the agent to show on the host's loopback.",
        form: List(PORT),
        examples: [[3000]],
    }
    key compose_files: Vec<String> {
        about: "The Compose files that define the copies of services. By default, those that Compose loads.",
        form: List(Plain(text, read_project_path)),
        examples: [[".devcontainer/compose.yaml"]],
    }
    key landlock as landlock_optional: bool {
        about: "Whether the start stops where Landlock is missing, or cannot work on a folder.",
        form: Choice(&[("required", false), ("optional", true)]),
        default: "required",
    }
    key covers as covers_optional: bool {
        about: "Whether work in place is refused on a disk that ignores case, where no cover holds.",
        form: Choice(&[("required", false), ("optional", true)]),
        default: "required",
    }
}

impl Default for Sandbox {
    fn default() -> Self {
        read_empty_table(Self::read)
    }
}

/// Refuses a table with two sources for its image, or with an `env` that is no table.
fn check_outline(keys: SandboxKeys) -> Result<(), Error> {
    if let (Some(_), Some(dockerfile)) = (keys.image().written(), keys.dockerfile().written()) {
        return Err(
            dockerfile.error("the sandbox has both an image and a Dockerfile", "keep one of them")
        );
    }
    keys.env().written().map(Value::pairs).transpose().map(drop)
}

/// An image's name must be plain, because it goes into the engine's URL paths and into a
/// Dockerfile.
fn read_image(value: Value) -> Result<String, Error> {
    let image = value.line()?;
    let is_plain =
        image.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-/:@".contains(&byte));
    if !is_plain
        || !image.starts_with(|first: char| first.is_ascii_alphanumeric())
        || image.contains("..")
        || image.contains("//")
    {
        return Err(value.expected("an image's name", "\"node:22\""));
    }
    Ok(image)
}

/// A package's name must be as Debian's policy has it, because it goes to apt, as root and outside
/// the wall.
fn read_package(value: Value) -> Result<String, Error> {
    let line = value.line()?;
    let names: Vec<_> = line.split('|').map(str::trim).collect();
    let is_word = |character: char| character.is_ascii_lowercase() || character.is_ascii_digit();
    let is_name = |name: &&str| {
        name.starts_with(is_word)
            && name.chars().all(|character| is_word(character) || "+-.".contains(character))
    };
    if !names.iter().all(is_name) {
        return Err(value.expected("the name of one Debian package", "\"postgresql-client\""));
    }
    Ok(names.join(" | "))
}

fn read_project_path(value: Value) -> Result<String, Error> {
    let is_inside =
        |path: &String| !path.starts_with('/') && !path.split('/').any(|name| name == "..");
    Some(value.line()?).filter(is_inside).ok_or_else(|| {
        value.expected("a path below the project's folder", "\".devcontainer/compose.yaml\"")
    })
}

fn harnesses_shape() -> Json {
    let name = || one_of(HarnessKind::ALL.map(|(name, _)| name));
    json!({ "anyOf": [list_of(name()), table_of(name(), text())] })
}

/// Reads the harnesses to install, each with its pinned version if it has one.
fn read_harnesses(value: Value) -> Result<BTreeMap<String, Option<String>>, Error> {
    let Ok(pins) = value.pairs() else {
        return value
            .list()?
            .into_iter()
            .map(|name| Ok((name.choice(&HarnessKind::ALL)?.name().to_owned(), None)))
            .collect();
    };
    let read_pin = |pin: Value| {
        if HarnessKind::named(pin.key).is_none() {
            return Err(pin.error(
                format!("there is no harness {:?}", pin.key),
                "use claude, codex, opencode or gemini",
            ));
        }
        let version = pin.line()?;
        if version == "host" {
            return Ok((pin.key.to_owned(), None));
        }
        let is_plain =
            version.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte));
        if !is_plain || !version.starts_with(|first: char| first.is_ascii_digit()) {
            return Err(pin.expected("one exact version, or \"host\"", "\"1.2.3\""));
        }
        Ok((pin.key.to_owned(), Some(version)))
    };
    pins.into_iter().map(read_pin).collect()
}

fn read_memory(value: Value) -> Result<u64, Error> {
    match read_size(value)? {
        ..MIN_MEMORY => Err(value.expected("a size of 16 MiB or more, with its unit", "\"8 GiB\"")),
        size => Ok(size),
    }
}

fn cpus_shape() -> Json {
    json!({ "type": ["number", "string"], "minimum": MIN_CPUS, "maximum": MAX_CPUS })
}

fn read_cpus(value: Value) -> Result<f64, Error> {
    let cpus = value.plain().and_then(|plain| match plain {
        toml_edit::Value::Integer(cpus) => Some(*cpus.value() as f64),
        // Compose files quote this figure, and people copy it from there.
        toml_edit::Value::String(cpus) => cpus.value().trim().parse().ok(),
        other => other.as_float(),
    });
    cpus.filter(|cpus| (MIN_CPUS..=MAX_CPUS.into()).contains(cpus))
        .ok_or_else(|| value.expected(&format!("a number from {MIN_CPUS} to {MAX_CPUS}"), "4"))
}

/// Reads a shell script that stops at its first failure, or a program and its arguments.
fn read_setup_command(value: Value) -> Result<Vec<String>, Error> {
    if !value.plain().is_some_and(toml_edit::Value::is_str) {
        return read_command(value);
    }
    Ok(vec!["sh".into(), "-ec".into(), read_script(value, "a command", "\"npm ci\"")?])
}

fn variable_shape() -> Json {
    json!({ "type": ["string", "integer", "boolean"] })
}

fn read_variable(value: Value, declared: &Declared) -> Result<(String, String), Error> {
    let name = variable_name(value, value.key)?;
    if declared.secrets.contains(&name) {
        return Err(value.error(
            format!("{name} is a secret, so it holds a placeholder"),
            "remove it from `env`",
        ));
    }
    let text = match value.plain() {
        Some(toml_edit::Value::Integer(number)) => number.value().to_string(),
        Some(toml_edit::Value::Boolean(flag)) => flag.value().to_string(),
        _ => value.text()?.to_owned(),
    };
    if text.contains('\0') {
        return Err(value
            .error(format!("{name} holds a NUL character, which no variable can"), "remove it"));
    }
    Ok((name, text))
}

#[cfg(test)]
mod tests {
    use crate::Policy;

    #[test]
    fn a_package_is_only_ever_a_name() {
        let read =
            |name: &str| Policy::parse(&format!("version = 1\nsandbox.packages = [{name:?}]"));
        assert_eq!(read("g++|libc6.1-dev").unwrap().sandbox.packages, ["g++ | libc6.1-dev"]);
        for name in ["-oa", "a b", "a; id", "./a.deb", "a\nb", "a |", ""] {
            assert!(read(name).is_err(), "{name}");
        }
    }
}
