//! This module renders HTML pages and Markdown documents, with one look and one way of escaping.
//!
//! A page extends `layout.html` and imports from `parts.html`. It has no outside asset and no
//! `style` attribute, so its content security policy permits one stylesheet, at most one script,
//! and nothing else. Every value that a template prints is text, unless a filter here says otherwise.

mod text;

use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytesize::ByteSize;
use jiff::Timestamp;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, UndefinedBehavior, Value};
use ring::digest::{SHA256, digest};
use serde::Serialize;

use self::text::{as_text, code, lines, prose};

const STYLE: &str = include_str!("style.css");

const SHARED: [(&str, &str); 2] =
    [("layout.html", include_str!("layout.html")), ("parts.html", include_str!("parts.html"))];

pub struct Templates {
    environment: Environment<'static>,
    policy: String,
}

impl Templates {
    /// Takes templates by name. Those that end in `.html` are HTML, and the others Markdown.
    pub fn new(own: &[(&'static str, &'static str)]) -> Result<Templates> {
        Self::with_assets(own, "", None)
    }

    /// Works like [`Templates::new`], for pages with further style rules, and perhaps a script that
    /// calls their server.
    pub fn with_assets(
        own: &[(&'static str, &'static str)],
        style: &str,
        script: Option<&str>,
    ) -> Result<Templates> {
        let style = format!("{STYLE}{style}");
        let policy = content_security_policy(&style, script);
        let mut environment = Environment::new();
        environment
            .set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
        environment.set_formatter(|out, state, value| {
            let text = match value.as_str().filter(|_| !value.is_safe()) {
                Some(text) => as_text(state, text),
                None if value.is_none() => return Ok(()),
                None => return minijinja::escape_formatter(out, state, value),
            };
            Ok(out.write_str(&text)?)
        });
        environment.add_global("style", Value::from_safe_string(style));
        environment.add_global("script", Value::from_safe_string(script.unwrap_or("").to_owned()));
        environment.add_global("policy_header", Value::from_safe_string(policy.clone()));
        environment.add_filter("code", code);
        environment.add_filter("prose", prose);
        environment.add_filter("lines", lines);
        environment.add_filter("bytes", |bytes: u64| ByteSize(bytes).to_string());
        environment.add_filter("number", number);
        environment.add_filter("count", |count: u64, noun: &str| {
            format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
        });
        environment.add_filter("seconds", |seconds: u64| {
            humantime::format_duration(Duration::from_secs(seconds)).to_string()
        });
        environment.add_filter("time", |time: &str| {
            let shown =
                time.parse().map(|time: Timestamp| time.strftime("%Y-%m-%d %H:%M:%S").to_string());
            shown.unwrap_or_else(|_| time.to_owned())
        });
        for (name, source) in SHARED.iter().chain(own) {
            environment.add_template(name, source)?;
        }
        Ok(Templates { environment, policy })
    }

    /// Returns the environment, so that a caller can add filters that only its pages need.
    pub fn environment(&mut self) -> &mut Environment<'static> {
        &mut self.environment
    }

    /// Returns the content security policy of each page.
    pub fn policy(&self) -> &str {
        &self.policy
    }

    pub fn render(&self, name: &str, values: &impl Serialize) -> Result<String> {
        let rendered =
            self.environment.get_template(name).and_then(|template| template.render(Serde(values)));
        rendered.with_context(|| format!("cannot render {name}"))
    }
}

fn content_security_policy(style: &str, script: Option<&str>) -> String {
    let hash = |text: &str| BASE64_STANDARD.encode(digest(&SHA256, text.as_bytes()));
    let script =
        script.map(|script| format!("; script-src 'sha256-{}'; connect-src 'self'", hash(script)));
    format!(
        "default-src 'none'; style-src 'sha256-{}'; img-src data:; base-uri 'none'; form-action 'none'{}",
        hash(style),
        script.unwrap_or_default()
    )
}

fn number(number: u64) -> String {
    let digits = number.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_stays_text_in_both_forms() {
        let source = "{{ value }} {{ value|code }} {{ 1234567|number }}";
        let templates = Templates::new(&[("a.html", source), ("a.md", source)]).unwrap();
        let values = serde_json::json!({ "value": "<b>|`[x]\n\u{202e}" });
        assert_eq!(
            templates.render("a.html", &values).unwrap(),
            r"&lt;b&gt;|`[x]\n\u{202e} <code>&lt;b&gt;|`[x]\n\u{202e}</code> 1,234,567"
        );
        assert_eq!(
            templates.render("a.md", &values).unwrap(),
            r"\<b\>\|\`\[x\]\\n\\u{202e} `<b>\u{7c}\u{60}[x]\n\u{202e}` 1,234,567"
        );
    }
}
