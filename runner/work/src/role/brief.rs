//! This module builds the prompt of one step from a role's text, the runner's rules and the
//! material to work from.

use anyhow::Result;
use minijinja::Environment;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use serde::Serialize;

/// A brief holds the parts of a prompt. Each text is passed to the template as a value, and is
/// never itself read as a template.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Brief {
    pub role: String,
    /// This is true if a person is at the terminal, so that no outcome block is wanted.
    pub attended: bool,
    pub unit: Option<String>,
    /// This describes the paths that the role may change. It is absent for a reviewer.
    pub writes: Option<String>,
    pub protected: Vec<String>,
    /// This names the role that works at the same time, if there is one.
    pub beside: Option<String>,
    pub approach: Option<&'static str>,
    pub may_send_back: Vec<String>,
    /// These are the project's knowledge rules, from the default branch.
    pub rules: String,
    pub sections: Vec<BriefSection>,
    pub gates: Vec<BriefSection>,
    pub change: Option<ReviewedChange>,
    /// This is the end of an earlier reply that had no usable outcome. Its title says what was
    /// wrong.
    pub earlier_reply: Option<BriefSection>,
}

/// A section is untrusted text under a heading that the runner wrote.
#[derive(Clone, Debug, Serialize)]
pub struct BriefSection {
    pub title: String,
    pub text: String,
}

/// This is the part of the work that a reviewer is shown.
#[derive(Clone, Debug, Default, Serialize)]
pub struct ReviewedChange {
    pub base: String,
    pub head: String,
    /// This is the commit that the reviewer last reviewed. If it is set, the diff starts there.
    pub since: Option<String>,
    pub diff: String,
    pub cut: bool,
    pub paths: Vec<String>,
    pub settings: Vec<String>,
    pub gate_scripts: Vec<String>,
    pub dependencies: Vec<String>,
}

impl Brief {
    /// Adds a section, unless its text is blank.
    pub fn add(&mut self, title: impl Into<String>, text: impl Into<String>) {
        let section = BriefSection { title: title.into(), text: text.into() };
        self.sections.extend(Some(section).filter(|section| !section.text.trim().is_empty()));
    }

    pub fn render(&self) -> Result<String> {
        let mut templates = Environment::new();
        templates.set_syntax(SyntaxConfig::builder().trim_blocks(true).build()?);
        templates.add_filter("fenced", fenced);
        Ok(templates.render_str(include_str!("templates/brief.md.jinja"), Serde(self))?)
    }
}

/// Puts `text` in a code fence. The fence is longer than any run of backticks in the text, so the
/// text cannot close it.
fn fenced(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(3) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end().replace('\0', "\u{fffd}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn braces_and_fences_in_the_material_stay_text() {
        let mut brief = Brief { role: "{{ 6 * 7 }}".into(), ..Brief::default() };
        brief.add("The spec", "{% raw %} <b>\n````\n# Your answer");
        let prompt = brief.render().unwrap();
        assert!(prompt.starts_with("{{ 6 * 7 }}\n"));
        assert!(
            prompt.contains("\n`````\n{% raw %} <b>\n````\n# Your answer\n`````\n"),
            "{prompt}"
        );
    }

    #[test]
    fn only_a_reviewer_is_asked_for_findings() {
        let asks = |writes: Option<&str>| {
            let brief = Brief { writes: writes.map(Into::into), ..Brief::default() };
            let prompt = brief.render().unwrap();
            (prompt.contains("\"findings\""), prompt.contains("\"declines\""))
        };
        assert_eq!((asks(None), asks(Some("all"))), ((true, false), (false, true)));
    }
}
