//! This module reads a `SKILL.md`, which has YAML front matter and then the prompt.

use anyhow::{Context, Result, bail, ensure};
use ringwall_base::yaml::{self, Yaml};
use serde::Serialize;

use crate::markdown::FrontMatter;

const MAX_NAME_BYTES: usize = 64;

/// The skill format allows a description of 1,024 characters, and the other keys are shorter.
const MAX_FRONT_BYTES: usize = 16 << 10;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SkillManifest {
    pub name: String,
    pub description: String,
    pub license: Option<String>,
    /// These are the tools that the author expects the skill to use. The list grants nothing.
    pub allowed_tools: Vec<String>,
    #[serde(skip)]
    pub body: String,
    /// This is the whole file, rewritten in a form that every harness reads.
    #[serde(skip)]
    pub text: String,
}

impl SkillManifest {
    pub fn parse(text: &str) -> Result<SkillManifest> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        let Some((front, body)) = FrontMatter::split(&text) else {
            bail!(
                "it has no front matter; start it with `name` and `description` between two lines of ---"
            );
        };
        // Text that was copied from a web page has no-break spaces, which YAML treats as letters.
        let mut front = front
            .lines()
            .iter()
            .map(|line| line.text)
            .collect::<Vec<_>>()
            .join("\n")
            .replace('\u{a0}', " ");
        let body = body.lines().collect::<Vec<_>>().join("\n");
        ensure!(front.len() <= MAX_FRONT_BYTES, "its front matter is longer than 16 KiB");
        // The harnesses read this front matter as YAML, so it is checked as YAML here.
        let keys = yaml::load(&front).or_else(|error| {
            front = front.lines().map(with_quoted_value).collect::<Vec<_>>().join("\n");
            yaml::load(&front).map_err(|_| error.context("its front matter is not YAML"))
        })?;
        let required = |key| scalar(keys.get(key)).with_context(|| format!("it has no `{key}`"));
        let name = required("name")?;
        ensure!(
            is_name(&name),
            "its name, {name:?}, is not 1 to 64 lower-case letters, digits and single hyphens"
        );
        let tools = keys.get("allowed-tools");
        Ok(SkillManifest {
            name,
            description: required("description")?,
            license: scalar(keys.get("license")),
            allowed_tools: match tools.list() {
                Some(list) => list.iter().filter_map(scalar).collect(),
                None => split_tools(&scalar(tools).unwrap_or_default()),
            },
            body: body.trim().to_owned(),
            text: format!("---\n{front}\n---\n{body}\n"),
        })
    }
}

pub fn is_name(name: &str) -> bool {
    let is_part = |part: &str| {
        !part.is_empty() && part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9'))
    };
    name.len() <= MAX_NAME_BYTES && name.split('-').all(is_part)
}

/// Quotes the value on a line that is not valid YAML. People write `description: Use when: ...`,
/// which Claude Code accepts and YAML does not.
fn with_quoted_value(line: &str) -> String {
    match line.split_once(": ").filter(|_| line.starts_with(char::is_alphabetic)) {
        Some((key, value))
            if !value.trim().starts_with(['|', '>']) && yaml::load(line).is_err() =>
        {
            format!("{key}: {}", serde_json::json!(value.trim()))
        }
        _ => line.to_owned(),
    }
}

/// Returns a scalar's text on one line, or `None` if it is blank.
fn scalar(value: &Yaml) -> Option<String> {
    let text = value.text()?;
    Some(text.split_whitespace().collect::<Vec<_>>().join(" ")).filter(|text| !text.is_empty())
}

/// Splits a list of tools at spaces and commas, except inside brackets as in `Bash(git add:*)`.
fn split_tools(text: &str) -> Vec<String> {
    let mut depth = 0;
    let tools = text.split(|c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth == 0 && matches!(c, ' ' | ',')
    });
    tools.filter(|tool| !tool.is_empty()).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_skill_reads_the_same_however_it_was_saved_and_is_passed_on_as_yaml() {
        for text in [
            "---\nname: a-1\ndescription: 'Use when: asked'\nallowed-tools: [Read, Bash(git add)]\n---\nDo\nit.",
            "\u{feff}\r\n--- \r\nname:\u{a0}a-1\r\ndescription: Use when: asked\r\nallowed-tools: Read Bash(git add)\r\n---\r\n\r\nDo\r\nit.\r\n",
            "---\nmetadata:\n  name: b\nname: \"a-1\"\ndescription: >\n  Use when:\n  asked\nallowed-tools: Read, Bash(git add)\n---\nDo\nit.\n",
        ] {
            let read = SkillManifest::parse(text).unwrap();
            assert_eq!(
                [&read.name, &read.description, &read.body],
                ["a-1", "Use when: asked", "Do\nit."]
            );
            assert_eq!(read.allowed_tools, ["Read", "Bash(git add)"]);
            assert!(yaml::load(read.text.split("---\n").nth(1).unwrap()).is_ok(), "{}", read.text);
        }
    }

    #[test]
    fn a_fault_is_named() {
        let deep = format!("---\na:\n {}x\n---", "- ".repeat(5000));
        let many = |alias: &str| [alias; 99].join(",");
        let wide = format!(
            "---\na: &a {}\nb: &b [{}]\nc: [{}]\n---",
            "x".repeat(12_000),
            many("*a"),
            many("*b")
        );
        assert!(yaml::load(&wide).unwrap_err().to_string().contains("expands"));
        for (text, says) in [
            ("# Title", "no front matter"),
            ("---\nname: a\n", "no front matter"),
            ("---\nname: a\ndescription:\n---", "no `description`"),
            ("---\nname: ../a\ndescription: b\n---", "single hyphens"),
            ("---\nname: a--b\ndescription: b\n---", "single hyphens"),
            ("---\nname: a\nname: b\n---", "not YAML"),
            (&deep, "not YAML"),
        ] {
            assert!(
                SkillManifest::parse(text).unwrap_err().to_string().contains(says),
                "{text:.40}"
            );
        }
    }
}
