//! This module defines `[models]`.

use std::collections::BTreeMap;
use std::fmt;

use ringwall_rules::{HostName, Pattern, RequestRule, reserved};
use serde_json::json;

use crate::error::Error;
use crate::keys::forms::{DOLLARS, LINE, REQUEST, amount_of_dollars};
use crate::keys::shapes::{one_of, text};
use crate::keys::{Choice, Count, Declared, Keys, List, Named, Plain, Referring, table};
use crate::presets;
use crate::reader::Value;

table! {
    /// With these settings the proxy reads each call to a model, and measures what it costs.
    #[derive(Clone, Debug, PartialEq)]
    pub struct Models;
    ModelsKeys for "models";

    key web: Web {
        about: "What the provider may do on the web for the agent: nothing, search, or anything.",
        form: Choice(&Web::ALL),
        default: "search",
    }
    key allow: Option<Vec<ModelPattern>> {
        about: "The only models that may be called. A star stands for any text.",
        form: List(Plain(text, |value| value.line().map(ModelPattern))),
        examples: [["claude-sonnet-*"]],
    }
    key budget: Option<f64> {
        about: "The US dollars that one sandbox may spend.",
        form: DOLLARS,
        examples: [20.0],
    }
    key tokens: Option<u64> {
        about: "The tokens that one sandbox may use, in and out together.",
        form: Count { least: 1, most: MAX_TOKENS, example: 5_000_000 },
        examples: [5_000_000],
    }
    key hosts: BTreeMap<String, Api> {
        about: "Further hosts and services that are a model's API, each with the API that it speaks.",
        form: Named(text, Plain(|| one_of(Api::ALL.map(|(word, _)| word)), read_host)),
        examples: [{ "llm.example.com": "openai" }],
    }
    key prices: BTreeMap<String, Price> {
        about: "Prices by the model's name, in place of those that Ringwall knows.",
        form: Named(text, Referring(PriceKeys::shape, read_named_price)),
        examples: [{ "my-model": { "input": 3.0, "output": 15.0 } }],
    }
    key pass: Vec<String> {
        about: "Fields, types and headers that the proxy does not know, and passes on unread.",
        form: List(LINE),
        examples: [["x-team-name"]],
    }
    key requests: Vec<RequestRule> {
        about: "Requests besides inference that pass to a model's host, unread and unmeasured.",
        form: List(REQUEST),
        examples: [["POST /v1/embeddings"]],
    }
}

table! {
    /// A price is in US dollars for a million tokens.
    #[derive(Clone, Debug, PartialEq)]
    pub struct Price;
    PriceKeys for "models.prices.NAME", about: "One model's US dollars for a million tokens.";

    key input: f64 {
        about: "The price of the tokens that are sent.",
        form: RATE,
        required: true,
        examples: [3.0],
    }
    key output: f64 {
        about: "The price of the tokens that come back, thinking included.",
        form: RATE,
        required: true,
        examples: [15.0],
    }
    key cached: Option<f64> {
        about: "The price of input that is read from a cache, if it is not `input`.",
        form: RATE,
        examples: [0.3],
    }
    key cache_write: Option<f64> {
        about: "The price of input that is written to a cache, if it is not `input`.",
        form: RATE,
        examples: [3.75],
    }
}

/// JSON holds no larger whole number exactly.
const MAX_TOKENS: u64 = 1 << 53;

/// A rate can be 0, which is that of a local model.
const RATE: Plain<f64> = Plain(
    || json!({ "type": ["number", "string"], "minimum": 0 }),
    |value| {
        amount_of_dollars(value).ok_or_else(|| value.expected("an amount of US dollars", "3.0"))
    },
);

/// Each of these permits all that those before it do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Web {
    None,
    Search,
    Any,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    Anthropic,
    OpenAi,
    Gemini,
}

/// This is a model's name, in which each star stands for any text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ModelPattern(String);

impl Web {
    const ALL: [(&str, Self); 3] =
        [("none", Self::None), ("search", Self::Search), ("any", Self::Any)];

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].0
    }
}

impl Api {
    pub(crate) const ALL: [(&str, Self); 3] =
        [("anthropic", Self::Anthropic), ("openai", Self::OpenAi), ("gemini", Self::Gemini)];
}

impl Models {
    /// Returns the API of `host`, if it is a model's host.
    pub fn api_of(&self, host: &HostName) -> Option<Api> {
        let known = || presets::account_hosts().get(host)?.api;
        self.hosts.get(host.as_str()).copied().or_else(known)
    }

    pub fn allows(&self, model: &str) -> bool {
        self.allow.as_ref().is_none_or(|allow| allow.iter().any(|pattern| pattern.matches(model)))
    }

    /// Returns every model's host, whether or not a rule allows it.
    pub(crate) fn all_hosts(&self) -> impl Iterator<Item = HostName> {
        let known = presets::account_hosts().iter().filter(|(_, host)| host.api.is_some());
        known.map(|(name, _)| name.clone()).chain(self.hosts.keys().flat_map(|name| name.parse()))
    }
}

impl ModelPattern {
    pub fn matches(&self, model: &str) -> bool {
        let mut parts = self.0.split('*');
        let Some(rest) = model.strip_prefix(parts.next().unwrap_or_default()) else { return false };
        let Some(last) = parts.next_back() else { return rest.is_empty() };
        let rest = parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1));
        rest.is_some_and(|rest| rest.ends_with(last))
    }

    /// Says whether this pattern is seen to match every name that `other` matches.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        self.matches(&other.0)
    }
}

impl fmt::Display for ModelPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

fn read_host(value: Value) -> Result<(String, Api), Error> {
    if value.pairs().is_ok() {
        return Err(unquoted(value, "\"llm.example.com\" = \"openai\""));
    }
    match value.key.parse() {
        Ok(Pattern::Exact(name)) if !reserved::contains(&name) => {
            Ok((name.to_string(), value.choice(&Api::ALL)?))
        }
        _ => Err(value.error(
            format!("{:?} is not the name of one host or service", value.key),
            "write it with no port or path, as in \"llm.example.com\" = \"openai\"",
        )),
    }
}

fn read_named_price(value: Value, declared: &Declared) -> Result<(String, Price), Error> {
    if value.pairs()?.iter().any(|inner| inner.pairs().is_ok()) {
        return Err(unquoted(value, "prices.\"gpt-5.5\""));
    }
    Ok((value.key.trim().to_owned(), Price::read(value, declared)?))
}

/// TOML takes each dot of a bare name for the start of a table.
fn unquoted(value: Value, example: &str) -> Error {
    let cause = format!("the name that starts with {:?} has a dot, and so needs quotes", value.key);
    value.error(cause, format!("write it as in {example}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_with_a_dot_and_no_quotes_is_told_so() {
        let parse = |line: &str| crate::Policy::parse(&format!("version = 1\n[models]\n{line}"));
        for line in ["hosts.'llm.test' = 'openai'", "prices.'gpt-5.5' = { input = 1, output = 2 }"]
        {
            assert!(parse(line).is_ok());
            let error = parse(&line.replacen('\'', "", 2)).unwrap_err().to_string();
            assert!(error.contains("needs quotes"), "{error}");
        }
    }

    #[test]
    fn a_star_stands_for_any_text_and_nothing_else_does() {
        for (pattern, matched, other) in [
            ("gpt-5.5", "gpt-5.5", "gpt-5.5-pro"),
            ("claude-sonnet-*", "claude-sonnet-5-6", "x/claude-sonnet-5-6"),
            ("*/claude-*-5", "anthropic/claude-opus-5", "anthropic/claude-5"),
            ("a*a", "aa", "a"),
        ] {
            let pattern = ModelPattern(pattern.into());
            assert!(pattern.matches(matched) && !pattern.matches(other), "{pattern}");
        }
    }
}
