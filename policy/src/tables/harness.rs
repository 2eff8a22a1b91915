//! This module defines `[harness.NAME]`, and lists the built-in harnesses.

use ringwall_rules::HostName;

use crate::error::Error;
use crate::keys::forms::{COMMAND, VARIABLE, plain_name};
use crate::keys::shapes::text;
use crate::keys::{Choice, Declared, Keys, Plain, Referring, table};
use crate::reader::{Value, nearest};

table! {
    /// This is a harness of the project's own, or a built-in one with another provider. An empty
    /// `command` stands for the program of `base`.
    #[derive(Clone, Debug, Default, PartialEq, Eq)]
    pub struct Harness;
    HarnessKeys for "harness.NAME", about: "One harness.";

    /// The harness has the flags and output of this one. With none, it is a plain command.
    field base: Option<HarnessKind> = read_base;
    key command: Vec<String> {
        about: "The program and its first arguments. It gets the prompt on stdin.",
        form: COMMAND,
        examples: [["my-agent", "--yes"]],
    }
    part base: Option<HarnessKind> {
        about: "The built-in harness whose flags and output it has.",
        form: Choice(&HarnessKind::ALL),
    }
    key url: Option<String> {
        about: "Another provider's API.",
        form: Plain(text, read_url),
        examples: ["https://gateway.example.com/v1"],
    }
    key key: Option<String> {
        about: "The variable that holds the key for `url`.",
        form: VARIABLE,
        examples: ["API_KEY"],
    }
    check check_provider;
}

impl Harness {
    /// Returns the host or the service in `url`.
    pub fn host(&self) -> Option<HostName> {
        let (_, rest) = self.url.as_ref()?.split_once("://")?;
        rest.split([':', '/']).next()?.parse().ok()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HarnessKind {
    Claude,
    Codex,
    OpenCode,
    Gemini,
}

impl HarnessKind {
    pub const ALL: [(&str, Self); 4] = [
        ("claude", Self::Claude),
        ("codex", Self::Codex),
        ("opencode", Self::OpenCode),
        ("gemini", Self::Gemini),
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().find(|(own, _)| *own == name).map(|&(_, kind)| kind)
    }

    /// Returns the harness's name, which is also the name of its program.
    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].0
    }
}

pub(super) const NAMED_HARNESS: Referring<(String, Harness)> =
    Referring(HarnessKeys::shape, read_named);

/// This form reads the name of a built-in harness, or of one that the file defines.
pub(super) const HARNESS_NAME: Referring<String> = Referring(text, read_name);

fn read_named(value: Value, declared: &Declared) -> Result<(String, Harness), Error> {
    Ok((plain_name(value, value.key)?, Harness::read(value, declared)?))
}

fn read_name(value: Value, declared: &Declared) -> Result<String, Error> {
    let name = value.line()?.to_lowercase();
    let own = declared.harnesses.iter().map(String::as_str);
    let known = HarnessKind::ALL.iter().map(|&(name, _)| name).chain(own);
    if known.clone().any(|known| known == name) {
        return Ok(name);
    }
    let fix = match nearest(&name, known) {
        Some(near) => format!("write {near:?}"),
        None => format!("use claude, codex, opencode or gemini, or add [harness.{name}]"),
    };
    Err(value.error(format!("there is no harness {name:?}"), fix))
}

/// A table that is named after a built-in harness has that one as its base, unless it says
/// otherwise.
fn read_base(keys: HarnessKeys) -> Result<Option<HarnessKind>, Error> {
    Ok(keys.base().read()?.or(HarnessKind::named(keys.table.key())))
}

/// Refuses a `url` or a `key` that nothing would use, and a harness with nothing to run.
fn check_provider(keys: HarnessKeys) -> Result<(), Error> {
    let url = keys.url().written();
    match (read_base(keys)?, url.or(keys.key().written())) {
        (None, Some(stray)) => Err(stray.error(
            format!("`{}` needs a harness that knows how to use it", stray.key),
            "add base = \"opencode\", or set the command's variables in `env` under [sandbox]",
        )),
        (None, None) => keys.command().require().map(drop),
        (Some(_), Some(key)) if url.is_none() => {
            Err(key.error("`key` has no provider to go to", "add url = \"https://example.com/v1\""))
        }
        (Some(_), _) => Ok(()),
    }
}

fn read_url(value: Value) -> Result<String, Error> {
    let url = value.line()?;
    let rest = url.strip_prefix("https://").or(url.strip_prefix("http://"));
    if rest.is_none_or(|rest| rest.is_empty() || rest.contains(['@', ' ', '"', '\\', '{'])) {
        return Err(value.expected("a URL with no login", "\"https://openrouter.ai/api/v1\""));
    }
    Ok(url.trim_end_matches('/').to_owned())
}
