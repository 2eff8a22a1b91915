//! A role's prompt is a Markdown file that says how to do the role's job well. It has no say in
//! what the role may do, which the policy decides.

mod brief;
mod wrappers;

use anyhow::{Context, Result, bail};
use ringwall_base::error::Failure;
use ringwall_policy::Work;

pub use self::brief::{Brief, BriefSection, ReviewedChange};
pub use self::wrappers::write_wrappers;
use crate::markdown::FrontMatter;

/// A project keeps the roles that it replaces or adds in this folder.
pub const FOLDER: &str = ".ringwall/roles";

/// This role does what the user's task says, and has no method of its own.
pub const FREE: &str = "assistant";

const BUILT_IN: [(&str, &str); 11] = [
    ("specifier", include_str!("prompts/specifier.md")),
    ("spec-reviewer", include_str!("prompts/spec-reviewer.md")),
    ("planner", include_str!("prompts/planner.md")),
    ("plan-reviewer", include_str!("prompts/plan-reviewer.md")),
    ("implementer", include_str!("prompts/implementer.md")),
    ("tester", include_str!("prompts/tester.md")),
    ("security-reviewer", include_str!("prompts/security-reviewer.md")),
    ("test-auditor", include_str!("prompts/test-auditor.md")),
    ("simplicity-reviewer", include_str!("prompts/simplicity-reviewer.md")),
    ("reviewer", include_str!("prompts/reviewer.md")),
    (FREE, include_str!("prompts/assistant.md")),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RolePrompt {
    pub description: String,
    pub body: String,
}

/// Returns the path at which the project has, or could have, its own prompt for a role.
pub fn path(name: &str, work: &Work) -> String {
    let named = work.roles.get(name).and_then(|role| role.prompt.clone());
    named.unwrap_or_else(|| format!("{FOLDER}/{name}.md"))
}

/// Returns the sentence that asks a variant to differ from the others. `number` counts the variants
/// from 1.
pub fn approach(number: usize) -> Option<&'static str> {
    include_str!("prompts/approaches.txt").lines().cycle().nth(number.checked_sub(1)?)
}

impl RolePrompt {
    /// Loads the project's prompt for a role through `read`, or else the built-in one.
    pub fn load(
        name: &str,
        work: &Work,
        read: impl FnOnce(&str) -> Result<Option<String>>,
    ) -> Result<RolePrompt> {
        let path = path(name, work);
        let is_named = work.roles.get(name).is_some_and(|role| role.prompt.is_some());
        let text = read(&path)?.or(built_in(name).filter(|_| !is_named).map(str::to_owned));
        let text = text.with_context(|| {
            let names = BUILT_IN.map(|(name, _)| name).join(", ");
            Failure::usage(format!("the role {name} needs the file {path}"))
                .hint(format!("commit it on the default branch; the built-in roles are {names}"))
        })?;
        let role = RolePrompt::parse(&text);
        if role.body.is_empty() {
            bail!(Failure::usage(format!("{path} has no text after its front matter")));
        }
        Ok(role)
    }

    /// Reads a role's file. Front matter is optional, and only its `description` is used.
    fn parse(text: &str) -> RolePrompt {
        let text = text.trim_start_matches('\u{feff}');
        let (front, body) = FrontMatter::split(text).unzip();
        let description =
            front.and_then(|front| Some(front.top_level("description").next()?.paragraph()));
        let body = body.unwrap_or(text).lines().collect::<Vec<_>>().join("\n");
        RolePrompt { description: description.unwrap_or_default(), body: body.trim().to_owned() }
    }
}

pub fn is_built_in(name: &str) -> bool {
    built_in(name).is_some()
}

fn built_in(name: &str) -> Option<&'static str> {
    BUILT_IN.iter().find(|(own, _)| *own == name).map(|&(_, text)| text)
}

#[cfg(test)]
mod tests {
    use ringwall_policy::{GATES_ROLE, Policy, STEPS};

    use super::*;

    #[test]
    fn every_step_has_a_described_role() {
        for (_, name) in STEPS.into_iter().filter(|&(_, role)| role != GATES_ROLE) {
            let role = RolePrompt::load(name, &Work::default(), |_| Ok(None)).unwrap();
            assert!(!role.description.is_empty() && role.body.starts_with("You "), "{name}");
        }
    }

    #[test]
    fn a_projects_file_replaces_a_role_however_it_was_saved() {
        for text in [
            "---\ndescription: Checks: all\n---\nBe\nharsh.\n",
            "\u{feff}---\r\nname: r\r\ndescription: \"Checks: all\"\r\n--- \r\n\r\nBe\r\nharsh.",
            "---\ndescription: >-\n  Checks:\n  all\ntools: x\n---\nBe\nharsh.",
        ] {
            let role =
                RolePrompt::load("reviewer", &Work::default(), |_| Ok(Some(text.into()))).unwrap();
            assert_eq!((&*role.description, &*role.body), ("Checks: all", "Be\nharsh."));
        }
    }

    #[test]
    fn a_named_file_that_is_missing_is_not_replaced_by_the_built_in_role() {
        let policy = Policy::parse("version = 1\nrole.reviewer.prompt = 'r.md'").unwrap();
        let error = RolePrompt::load("reviewer", &policy.work, |_| Ok(None)).unwrap_err();
        assert!(error.to_string().contains("needs the file r.md"));
    }
}
